//! The tools that check a rebuild against its original, and keep such checks.

mod check;
mod checked;
mod javascript;
mod junit;
mod rebuild;
mod recheck;
mod runtime;
mod saved;
mod state;
mod status;
mod verify;

pub use check::{Check, Prepared, with_session};
pub use checked::Checked;
pub use verify::Verify;

use crate::Catalog;

pub(crate) fn register(catalog: &mut Catalog) {
    catalog.add(rebuild::Rebuild);
    catalog.add(verify::Verify);
    catalog.add(status::Status);
    catalog.add(recheck::Recheck);
}
