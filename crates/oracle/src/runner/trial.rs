//! Tries planted faults against a batch of cases.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Runner;
use super::cache::LOG_ENTRIES;
use super::faults::faulty_fuel;
use crate::function::wire::{Argument, Change, Fate, Fault, Outcomes, Status};

/// What the original did on one case, with no fault.
pub(super) struct Clean<'a> {
    index: usize,
    arguments: Vec<Argument<'a>>,
    outcome: Outcomes,
    decisions: u64,
    fuel: u64,
}

struct Run {
    outcome: Outcomes,
    decisions: u64,
    probe: u64,
    fuel: u64,
    read_entry: bool,
}

impl Runner {
    /// Runs each case twice. One that hangs, or disagrees with itself, could catch anything, and is left out.
    pub(super) fn run_clean<'a>(
        &mut self,
        cases: Vec<Vec<Argument<'a>>>,
        fuel: u64,
    ) -> std::io::Result<Vec<Clean<'a>>> {
        let mut clean = Vec::new();
        for (index, arguments) in cases.into_iter().enumerate() {
            let mut outcome = Outcomes::default();
            self.run_traced(&arguments, fuel, &mut outcome)?;
            self.forget_reads(None);
            let again = self.attempt(&arguments, fuel, None);
            if outcome.get(0).status() != Status::Hung && outcome.bytes == again.outcome.bytes {
                clean.push(Clean { index, arguments, outcome, decisions: again.decisions, fuel: again.fuel });
            }
        }
        clean.sort_by_key(|case| case.fuel);
        Ok(clean)
    }

    pub(super) fn try_fault(&mut self, fault: &Fault, cases: &[Clean<'_>]) -> Fate {
        let base = self.traced.module.base;
        let entry = if let Change::TableEntry { address } = fault.change { Some(base + address) } else { None };
        let Some(planted) = self.traced.plant(base + fault.address, fault.change, true) else {
            return Fate::Unexercised;
        };
        let (mut fate, mut probes) = (Fate::Unexercised, Vec::new());
        for case in cases {
            let run = self.attempt(&case.arguments, faulty_fuel(case.fuel), entry);
            if !run.outcome.get(0).agrees(case.outcome.get(0)) {
                fate = Fate::Caught(Some(case.index));
                break;
            }
            if fate == Fate::Unexercised && (run.decisions != case.decisions || run.read_entry) {
                fate = Fate::Harmless(case.index);
            }
            probes.push(run.probe);
        }
        self.traced.remove(planted);
        self.traced.module.restore_globals();
        let watched = matches!(fault.change, Change::Immediate | Change::Data) && fate == Fate::Unexercised;
        if let Some(probe) = watched.then(|| self.traced.plant(base + fault.address, fault.change, false)).flatten() {
            let differs = |(case, faulty): &(&Clean<'_>, u64)| {
                self.attempt(&case.arguments, case.fuel + 2, None).probe != *faulty
            };
            fate = cases.iter().zip(probes).find(differs).map_or(fate, |(case, _)| Fate::Harmless(case.index));
            self.traced.remove(probe);
        }
        fate
    }

    /// A traced call that teaches nothing: a jump to code with no copy is a crash.
    fn attempt(&mut self, arguments: &[Argument<'_>], fuel: u64, entry: Option<u64>) -> Run {
        let mark = entry.map(|entry| (entry, std::mem::take(self.traced.mark(entry))));
        let mut outcome = Outcomes::default();
        let ended = self.call_traced(arguments, fuel);
        self.arena.record(ended, arguments, "", &mut outcome);
        let read_entry = self.forget_reads(entry);
        if let Some((entry, mark)) = mark {
            *self.traced.mark(entry) = mark;
        }
        let (ways, mut hasher) = (self.traced.ways.len(), DefaultHasher::new());
        let cells = self.traced.cache.cells();
        // Only those that ran, so that finding more code later changes nothing.
        cells.counters[..ways]
            .iter()
            .enumerate()
            .filter(|(_, times)| **times > 0)
            .for_each(|way| way.hash(&mut hasher));
        Run { outcome, decisions: hasher.finish(), probe: cells.probe, fuel: fuel - cells.fuel, read_entry }
    }

    /// Unmarks the constants that the last call was the first to read, and says if `entry` is one.
    pub(super) fn forget_reads(&mut self, entry: Option<u64>) -> bool {
        let (start, mut found) = (self.traced.module.constants.start, false);
        for index in 0..(self.traced.cache.cells().first_reads as usize).min(LOG_ENTRIES) {
            let address = start + u64::from(self.traced.cache.cells().reads[index][1]);
            *self.traced.mark(address) = 0;
            found |= Some(address) == entry;
        }
        found
    }
}
