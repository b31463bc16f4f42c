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
use crate::program::side::Setting;
use crate::search::Known;
use crate::verdict::Record;
use crate::{Original, Rebuild, Search, Session};

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    scenario: &Scenario,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let mut known = Known::read(search, |json| scenario.read_case(json))?;
    let help = "a scenario needs an x86-64 Linux program or a script, and a sandbox with terminals and local sockets, \
                which REPROVE_SANDBOX=container lacks";
    let Scenario { libraries, masks, .. } = scenario;
    let (runners, built) =
        Setting { session, original, libraries, masks, worker: "scenario", help }.start_both(rebuild)?;
    let sides = runners.map(|runner| Side {
        session,
        scenario,
        runner,
        world: Default::default(),
        unknown: Default::default(),
    });
    let mut run = Run::new(session, scenario, search.seed, sides, built);
    if let stale @ 1.. = std::mem::take(&mut known.outside).len() {
        run.limitations.push(format!("{stale} cases were made with other arguments or files, and were passed over."));
    }
    crate::search::run(session, search, known, run)
}
