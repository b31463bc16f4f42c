//! Tasks: the orchestrator, its specialists, the clean room, and the patches that come of them.
//!
//! A task is its events in the ledger. One process holds its lock and runs it, with [`start`] or
//! [`resume`]; any process may [`answer`] its questions and follow its [`Event`]s.

mod agent;
mod asking;
mod chat;
#[cfg_attr(windows, path = "claude/windows.rs")]
mod claude;
mod clean_room;
mod contract;
mod conversation;
mod draft;
mod event;
mod findings;
mod halt;
mod hands;
mod keeping;
mod line;
mod next;
mod orchestrator;
mod outcome;
mod package;
mod patch;
mod plan;
mod probe;
mod proposal;
mod question;
mod reckoning;
mod refusal;
mod run;
mod seat;
mod second_look;
mod specialist;
mod state;
mod steering;
mod subject;
mod task;
mod vectors;
mod wording;
mod workspace;

pub use chat::{models, try_model};
pub use claude::check_installed;
#[cfg(unix)]
pub use claude::tether;
pub use clean_room::BUILDER;
pub use contract::{Checked, Label, Report};
pub use draft::drafts;
pub use event::{CapFlags, Event};
pub use findings::{FOLDER as FINDINGS_FOLDER, Finding, Notes};
pub use keeping::Keeping;
pub use next::Functions;
pub use orchestrator::NAME as ORCHESTRATOR;
pub use outcome::{Ending, Outcome, PatchView};
pub use package::Package;
pub use patch::{Patch, PatchState, Purpose};
pub use plan::PlanStep;
pub use proposal::{Mended, decide, mend, patches};
pub use question::{Answerer, Kind, Question, answer};
pub use reckoning::Earned;
pub use run::Front;
pub use state::{Delegation, Spent, State};
pub use steering::{say, stop};
pub use task::{Manner, Request, create, create_for, resume, resume_since, start};
pub use workspace::worker;
