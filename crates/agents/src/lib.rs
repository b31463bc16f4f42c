//! Tasks: the orchestrator, its specialists, the clean room, and the patches that come of them.
//!
//! A task is its events in the ledger. One process holds its lock and runs it, with [`start`] or
//! [`resume`]; any process may [`answer`] its questions and follow its [`Event`]s.

mod agent;
mod asking;
mod chat;
mod claude;
mod clean_room;
mod contract;
mod conversation;
mod event;
mod findings;
mod halt;
mod hands;
mod orchestrator;
mod outcome;
mod package;
mod patch;
mod probe;
mod question;
mod reckoning;
mod refusal;
mod run;
mod seat;
mod second_look;
mod specialist;
mod state;
mod subject;
mod task;
mod vectors;
mod wording;
mod workspace;

pub use claude::{check_installed, tether};
pub use contract::Checked;
pub use event::{CapFlags, Event};
pub use outcome::{Outcome, PatchView};
pub use patch::{Patch, PatchState, Purpose};
pub use question::{Answerer, Question, answer};
pub use reckoning::Earned;
pub use run::Front;
pub use state::{Spent, State};
pub use task::{Manner, Request, decide, patches, resume, start};
pub use workspace::worker;
