//! The runtime oracle: takes both whole programs through one scenario, and compares what a user would see.

mod file;
mod frame;
mod keys;
mod picture;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
pub(crate) mod runner;
mod search;
mod side;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod window;
mod wire;

use miette::Result;

pub use self::file::Scenario;
use self::search::Run;
use self::side::Side;
use crate::search::Known;
use crate::verdict::Record;
use crate::{Original, Rebuild, Search, Session, program};

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    scenario: &Scenario,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let mut known = Known::read(search, |json| scenario.read_case(json))?;
    let (sandbox, start) = program::set_up_original(session, original, &scenario.libraries)?;
    let ours = Side::start(session, "the original", scenario, sandbox, &start)?;
    let (sandbox, start, built) =
        program::set_up_rebuild(session, (original, &ours.sandbox), &scenario.libraries, rebuild)?;
    let theirs = Side::start(session, "the rebuild", scenario, sandbox, &start)?;
    let mut run = Run::new(session, scenario, search.seed, [ours, theirs], built);
    if let stale @ 1.. = std::mem::take(&mut known.outside).len() {
        run.limitations.push(format!("{stale} cases were made with other arguments or files, and were passed over."));
    }
    crate::search::run(session, search, known, run)
}
