//! A project's checks: running and saving them, whether their verdicts still hold, and how far the rebuild has come.
//!
//! Nothing here records a verdict. The gate in `tools` does, and [`Report::read`] gives it back with its types.

mod bytecode;
mod bytes;
mod cache;
mod check;
mod checked;
mod context;
mod contradiction;
mod failure;
mod fingerprint;
mod history;
mod javascript;
mod junit;
mod layout;
mod link;
mod listing;
mod parallel;
mod paths;
mod placed;
mod placing;
mod progress;
pub mod rebuild;
pub mod recheck;
mod report;
mod runtime;
mod saved;
mod saving;
mod staleness;
mod standing;
mod state;
pub mod verify;
pub mod whole;
mod workload;

pub use bytes::{ByteCheck, Matched};
pub use check::{Check, Prepared, with_session};
pub use checked::Checked;
pub use context::{Caller, Cancel, Context, Files, HostFiles, MAX_FILE_BYTES, within};
pub use failure::Failure;
pub use history::standings;
pub use progress::{FunctionState, Overview, Progress, Tally, Tracked, overview};
pub use report::{Recorded, Report};
pub use saving::Comparison;
pub use staleness::Present;
pub use standing::{LISTED_WHOLE, Standing, State, table};
pub use workload::Workload;
