//! What the host and a scenario's runner say to each other.

use serde::{Deserialize, Serialize};

use super::file::{Setting, Step};
use super::frame::Frame;
use crate::function::wire::Fault;
use crate::program::invocation::Ran;
use crate::program::wire::Event;
use crate::program::world::Drawn;

/// The fact that a frame has when its step was a wait that came to nothing.
pub(super) const IN_VAIN: &str = "waited in vain for";

/// Times in milliseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pace {
    /// How long everything must sleep before the screen is taken.
    pub quiet: u64,
    /// The processor time after which it is taken anyway.
    pub busy: u64,
    /// How long a wait goes on, counting only the time in which the program sleeps or runs.
    pub patience: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// No answer comes.
    Begin { setting: Setting, trace: bool, fault: Option<Fault> },
    /// The answer is a [`Seen`]. With no step, it is of how things stand. Without `look` it has no
    /// screen, and bells and scrolled rows are kept for the next.
    Act { step: Option<Step>, pace: Pace, look: bool },
    /// The answer is a [`Left`]. Without `keep`, what tracing saw is dropped.
    Stop { keep: bool },
    /// The answer is a `Reached`.
    Survey,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Seen {
    pub frame: Frame,
    pub waited_ms: u64,
    pub ended: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Left {
    pub ran: Ran,
    pub drawn: Drawn,
    pub news: Vec<(u64, Event)>,
    pub unknown: Vec<String>,
}
