//! The tools that check a rebuild against its original, and keep such checks. `project` does their work.

mod bytes;
mod rebuild;
mod recheck;
mod status;
mod verify;

use crate::Catalog;

pub(crate) fn register(catalog: &mut Catalog) {
    catalog.add(rebuild::Rebuild);
    catalog.add(verify::Verify);
    catalog.add(bytes::Match);
    catalog.add(status::Status);
    catalog.add(recheck::Recheck);
}
