//! The tools that check a rebuild against its original, and keep such checks.

mod bytes;
mod check;
mod checked;
mod contradiction;
mod fingerprint;
mod history;
mod javascript;
mod junit;
mod layout;
mod listing;
mod paths;
mod progress;
mod rebuild;
mod recheck;
mod runtime;
mod saved;
mod saving;
mod standing;
mod state;
mod status;
mod verify;

pub use bytes::ByteCheck;
pub use check::{Check, Prepared, with_session};
pub use checked::Checked;
pub use history::{is_outdated, standings};
pub use progress::{FunctionState, Overview, Progress, Tally, Tracked, overview};
pub use saving::Comparison;
pub use standing::{Standing, State};
pub use verify::Verify;

use crate::Catalog;

pub(crate) fn register(catalog: &mut Catalog) {
    catalog.add(rebuild::Rebuild);
    catalog.add(verify::Verify);
    catalog.add(bytes::Match);
    catalog.add(status::Status);
    catalog.add(recheck::Recheck);
}
