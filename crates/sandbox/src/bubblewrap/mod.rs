//! The back end for Linux hosts: one bubblewrap per sandbox, with reprove's own process 1 inside.
//!
//! The host holds one end of a socket and process 1 the other. When the host's end closes, for
//! whatever reason, process 1 exits and the kernel kills the rest.

pub(crate) mod init;
mod launch;

use std::io::{self, IoSlice, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use miette::{Report, Result, miette};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::sys::stat::{Mode, fchmod};
use serde::{Deserialize, Serialize};

use crate::process::Control;
use crate::workspace::Backend;
use crate::{Command, Exit, Handle, Limits, Process, Spec, frame};

/// Where reprove's binary is, inside.
const PROGRAM: &str = "/reprove/reprove";

/// The host's first message.
#[derive(Serialize, Deserialize)]
struct Setup {
    limits: Limits,
    environment: Vec<(String, String)>,
}

pub(crate) struct Bubblewrap {
    control: UnixStream,
    child: Child,
}

pub(crate) fn start(program: &Path, spec: &Spec) -> Result<Bubblewrap> {
    let (mut control, inner) = UnixStream::pair().map_err(unavailable)?;
    let setup = Setup { limits: spec.limits, environment: spec.environment() };
    frame::write(&mut control, &setup).map_err(unavailable)?;
    let mut child = launch::launch(program, spec, inner).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => unavailable("bubblewrap (bwrap) is not installed"),
        _ => unavailable(error),
    })?;
    if frame::read::<()>(&mut control).is_err() {
        let _ = child.kill();
        let said = child.wait_with_output().map_err(unavailable)?.stderr;
        return Err(unavailable(String::from_utf8_lossy(&said).trim()));
    }
    Ok(Bubblewrap { control, child })
}

fn unavailable(why: impl std::fmt::Display) -> Report {
    miette!(
        code = "no_sandbox",
        help = "install bubblewrap 0.8 or later (apt install bubblewrap) and allow unprivileged user namespaces",
        "cannot start a sandbox: {why}"
    )
}

impl Bubblewrap {
    /// Hands process 1 three pipes and a socket for this one job, then the command on that socket.
    fn submit(&self, command: &Command) -> io::Result<Result<Process, String>> {
        let (mut job, inner) = UnixStream::pair()?;
        let ((their_in, stdin), (stdout, their_out), (stderr, their_err)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        // Inside may be another user, who must still be able to open /dev/stdin and its kin.
        for pipe in [their_in.as_fd(), their_out.as_fd(), their_err.as_fd()] {
            fchmod(pipe, Mode::from_bits_truncate(0o666))?;
        }
        let fds = [inner.as_raw_fd(), their_in.as_raw_fd(), their_out.as_raw_fd(), their_err.as_raw_fd()];
        let rights = [ControlMessage::ScmRights(&fds)];
        sendmsg::<()>(self.control.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        drop(inner);
        frame::write(&mut job, command)?;
        let started: Result<(), String> = frame::read(&mut job)?;
        Ok(started.map(|()| Process {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            handle: Handle(Arc::new(Job { socket: job, exit: OnceLock::new() })),
        }))
    }
}

impl Backend for Bubblewrap {
    fn spawn(&self, command: &Command) -> Result<Process> {
        let name = command.name();
        self.submit(command)
            .map_err(|error| miette!(code = "sandbox", "the sandbox has ended, so {name} cannot start: {error}"))?
            .map_err(|why| miette!(code = "cannot_start", "cannot start {name} in the sandbox: {why}"))
    }
}

impl Drop for Bubblewrap {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Write);
        // The socket closes once process 1 is gone, and bubblewrap follows it at once.
        let _ = self.control.set_read_timeout(Some(Duration::from_secs(5)));
        if self.control.read(&mut [0]).is_err() {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}

/// Process 1 writes the exit on the job's socket, and kills the job when the host's half closes.
struct Job {
    socket: UnixStream,
    exit: OnceLock<Exit>,
}

impl Control for Job {
    fn kill(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    fn wait(&self) -> Exit {
        *self.exit.get_or_init(|| frame::read(&mut &self.socket).unwrap_or(Exit::KILLED))
    }
}
