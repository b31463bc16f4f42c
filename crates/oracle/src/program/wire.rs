//! What the host and a program's runner say to each other.

use serde::{Deserialize, Serialize};

use super::invocation::{Invocation, Ran};
use super::world::Drawn;
use crate::function::wire::{Fault, Survey};

/// Where the copies of the libraries are.
pub(crate) const LIBRARIES: &str = "/work/lib";
/// Above this bit, an address has the number of its file: 0 for the program, and then its libraries.
pub(crate) const FILE_SHIFT: u32 = 48;

/// The host's first message. The answer is a [`Measure`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub file: String,
    /// What comes before a case's arguments, from `argv[0]` on.
    pub words: Vec<String>,
    /// Whether `file` is the program itself, and not its interpreter.
    pub own: bool,
    /// The libraries whose coverage is measured too: where each copy is, and where the system may have it.
    pub libraries: Vec<[String; 2]>,
}

impl Start {
    /// For the runner: with each path of the sandbox where it really is.
    pub(crate) fn inside(mut self) -> Self {
        let copies = self.libraries.iter_mut().map(|[copy, _]| copy);
        for path in [&mut self.file].into_iter().chain(self.words.iter_mut().skip(1)).chain(copies) {
            *path = sandbox::inside(&*path).to_string_lossy().into_owned();
        }
        self
    }
}

/// Whether a program's coverage can be measured, and faults planted in it. Without ptrace its world is not fixed either.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Measure {
    Traced,
    NotNative,
    /// With the system's reason.
    NoPtrace(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The answer is a `Result<Answer, String>` for each case. A case marked `true` is run again, traced.
    Run { cases: Vec<(Invocation, bool)>, patience_ms: u64, fault: Option<Fault> },
    /// The answer is a [`Reached`].
    Survey,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub ran: Ran,
    pub drawn: Drawn,
    /// What this case was the first to do at each condition.
    pub news: Vec<(u64, Event)>,
    /// The constants of the comparisons that it was the first to reach.
    pub constants: Vec<u64>,
}

/// Something that can happen at a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Event {
    Failed,
    Held,
    /// Both sides were equal, so an off-by-one would have gone the other way.
    Tied,
    /// With the comparison's constant changed, it would have gone the other way.
    Hinged,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reached {
    /// Of the conditions that were reached.
    pub survey: Survey,
    /// For each of its faults: the condition, and the events there that exercise it.
    pub exercised_by: Vec<(u64, Vec<Event>)>,
    /// The number of conditions that were not, and the start and size of the longest runs of them.
    pub unreached: usize,
    pub unreached_runs: Vec<(u64, usize)>,
    /// The conditions of the toolchain's start-up code, which are not measured.
    pub start_up: Vec<u64>,
    /// Libraries that are loaded and not measured, other than the language's own.
    pub other_libraries: Vec<String>,
}
