//! What the host and a sandbox's process 1 say to each other.

use std::io;

use miette::{Result, miette};
use serde::{Deserialize, Serialize};

use crate::{Command, Exit, Limits, Process};

/// The most of one stream in one [`Down`] or [`Up`].
pub(crate) const CHUNK_BYTES: usize = 64 << 10;
/// Where reprove's binary is, inside.
pub(crate) const PROGRAM: &str = "/reprove/reprove";

/// Process 1's first message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub limits: Limits,
    /// False where the engine counts the processes, since a user id there is shared between sandboxes.
    pub count_processes: bool,
    pub environment: Vec<(String, String)>,
}

/// The outer error is the sandbox's own failure; the inner one says why the command could not start.
pub(crate) type Submitted = io::Result<Result<Process, String>>;

pub(crate) fn explain(command: &Command, submitted: Submitted) -> Result<Process> {
    let name = command.name();
    submitted
        .map_err(|error| miette!(code = "sandbox", "the sandbox has ended, so {name} cannot start: {error}"))?
        .map_err(|why| miette!(code = "cannot_start", "cannot start {name} in the sandbox: {why}"))
}

/// Over a Docker engine, from the host, each with its job's number. Stream 0 is stdout and 1 is stderr.
#[derive(Serialize, Deserialize)]
pub(crate) enum Down {
    Spawn(Command),
    Input(Vec<u8>),
    CloseInput,
    Taken(u8),
    CloseOutput(u8),
    Kill,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Up {
    Started(Result<(), String>),
    /// Empty at the stream's end.
    Output(u8, Vec<u8>),
    Exited(Exit),
}
