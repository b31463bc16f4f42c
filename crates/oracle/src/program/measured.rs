//! What breakpoints and planted faults showed of two whole programs, as answers to a verdict's questions.

use super::tracing::REMEDY;
use super::wire::{FILE_SHIFT, Measure, Reached};
use crate::function::surveyed::{self, Ways};
use crate::function::wire::Standing;
use crate::search::Extent;
use crate::verdict::Fate;
use crate::{Coverage, Original, Spot, SpotKind};

const OUTSIDE: &str = "the passing of time, other environments, the order of writes between streams, the times of \
    files, files beyond /tmp and the program's folder, and table entries and branch-free callbacks that no case used";

pub(crate) struct Measured<'a> {
    pub ours: &'a Reached,
    /// `None` if the rebuild was not traced.
    pub theirs: Option<&'a Reached>,
    /// The original's, then the rebuild's.
    pub measures: [&'a Measure; 2],
    pub libraries: &'a [Original],
}

impl Measured<'_> {
    pub(crate) fn extent(&self, limitations: Vec<String>) -> Extent {
        let Ways { mut coverage, mut excused, .. } = Ways::of(&self.ours.survey);
        coverage.total += self.ours.unreached * 2;
        for &address in &self.ours.start_up {
            excused.push(Spot::at(SpotKind::StartUp, address, "a condition of the toolchain's start-up code"));
        }
        Extent { coverage, excused: self.placed(excused), limitations }
    }

    /// What the original does that was not followed.
    pub(crate) fn uncompared(&self) -> Vec<Spot> {
        let mut spots = Vec::new();
        if !self.ours.other_libraries.is_empty() {
            spots.push(Spot::unmeasured(format!(
                "the original also loads {}: name a library with --library to measure it and keep it from the rebuild",
                self.ours.other_libraries.join(", ")
            )));
        }
        spots.extend(self.placed(surveyed::uncompared(&self.ours.survey)));
        spots
    }

    /// Two thin programs over one library agree, whether or not anything was rebuilt.
    pub(crate) fn shared_libraries(&self) -> Vec<Spot> {
        let theirs = self.theirs.map_or(&[][..], |theirs| &theirs.other_libraries);
        let shared = self.ours.other_libraries.iter().filter(|name| theirs.contains(name));
        let what =
            |name| format!("both sides load {name}, so what it does for them was not rebuilt; --library refuses that");
        shared.map(what).map(Spot::unmeasured).collect()
    }

    /// The ways of either side that no case took.
    pub(crate) fn unexercised(&self) -> Vec<Spot> {
        let mut spots = Vec::new();
        for &(address, count) in &self.ours.unreached_runs {
            let what = format!("{count} conditions in a row were never reached, of {} in all", self.ours.unreached);
            spots.push(Spot::at(SpotKind::Condition, address, what));
        }
        spots.extend(Ways::of(&self.ours.survey).missed);
        let mut spots = self.placed(spots);
        for (address, what) in self.theirs.iter().flat_map(|theirs| &theirs.survey.unmeasured) {
            spots.push(Spot::unmeasured(format!("in the rebuild at {address:#x}, {what}")));
        }
        let of_rebuild = match (self.rebuild_coverage(), self.measures[1]) {
            (Some(Coverage { taken, total }), _) if taken == total => return spots,
            (Some(Coverage { taken, total }), _) => {
                let what = format!("{} ways of the rebuild's conditions were never taken", total - taken);
                Spot::new(SpotKind::RebuildCondition, what)
            }
            (None, Measure::NoPtrace(why)) => Spot::unmeasured(format!(
                "ptrace does not work in the sandbox ({why}), so the rebuild's coverage is not measured"
            )),
            (None, _) => Spot::unmeasured("the coverage of a whole rebuild that is not native is not measured"),
        };
        spots.insert(0, of_rebuild);
        spots
    }

    pub(crate) fn rebuild_coverage(&self) -> Option<Coverage> {
        let theirs = self.theirs?;
        let count = |standing| theirs.survey.ways.iter().filter(|way| way.standing == standing).count();
        let taken = count(Standing::Seen);
        Some(Coverage { taken, total: taken + count(Standing::Missed) + theirs.unreached * 2 })
    }

    /// Each fate comes with its fault's index in the survey.
    pub(crate) fn noticed(&self, fates: &[(usize, Fate)]) -> Result<Vec<(Spot, Fate)>, String> {
        match self.measures[0] {
            Measure::NotNative => {
                Err("the original is not a native program, so it has no coverage and no planted faults".into())
            }
            Measure::NoPtrace(why) => Err(format!(
                "ptrace does not work in the sandbox ({why}), so there is no coverage and no planted fault"
            )),
            Measure::Traced => {
                let spots = fates.iter().map(|(which, _)| surveyed::fault(&self.ours.survey.faults[*which])).collect();
                Ok(self.placed(spots).into_iter().zip(fates.iter().map(|(_, fate)| *fate)).collect())
            }
        }
    }

    pub(crate) fn limitations(&self) -> Vec<String> {
        let mut limitations = Vec::from_iter(surveyed::limitation(&self.ours.survey));
        if self.measures.iter().any(|measure| matches!(measure, Measure::NoPtrace(_))) {
            limitations.push(format!("To measure a whole program, and to fix its clock, id and randomness, {REMEDY}."));
        } else {
            limitations.push("Both sides had the same time of day, process id and random bytes.".into());
        }
        limitations.push(format!("Outside this verdict: {OUTSIDE}."));
        let names: Vec<_> = self.libraries.iter().map(|library| library.name.as_str()).collect();
        limitations.push(match names.join(", ") {
            names if names.is_empty() => {
                "Coverage and planted faults are those of the program's own file, not of its libraries.".into()
            }
            names => format!("Coverage and planted faults are those of the program's own file and of {names}."),
        });
        limitations
    }

    /// A spot's `address` is in the original's own file, so a place in a library goes into its text.
    fn placed(&self, mut spots: Vec<Spot>) -> Vec<Spot> {
        for spot in &mut spots {
            let number = spot.address.map_or(0, |address| address >> FILE_SHIFT) as usize;
            if let Some(library) = number.checked_sub(1).and_then(|index| self.libraries.get(index)) {
                let address = spot.address.take().unwrap_or_default() & ((1 << FILE_SHIFT) - 1);
                spot.what = format!("{} {address:#x}: {}", library.name, spot.what);
            }
        }
        spots
    }
}
