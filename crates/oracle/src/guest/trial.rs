//! Tries planted faults, each against the cases that can reach it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::ops::Range;

use super::isa::{Step, Variant};
use super::process::{Detail, How, Job, LOGGED, READ_WRITE, Trace};
use super::{Runner, TRACED_PATIENCE_MS};
use crate::function::wire::{Change, Fate, Fault, Status};

/// A driver's cases are slow, so one batch's faults share about this many runs, and each has the least.
const DRIVER_RUNS: usize = 16_000;
const LEAST_RUNS: usize = 6;
const DRIVER_PATIENCE_MS: u64 = 200;

/// The fuel past which a faulty run has hung, given what the clean one used.
fn faulty_fuel(clean: u64) -> u64 {
    clean * 32 + 50_000
}

/// What the original did on one case, with no fault.
struct Clean {
    index: usize,
    bytes: Range<usize>,
    trace: Trace,
    ways: BTreeSet<usize>,
    read: BTreeSet<u64>,
}

enum Edge {
    From(u64),
    Way(usize),
}

pub(super) struct Trial {
    clean: Vec<Clean>,
    /// How control comes to each instruction.
    edges: HashMap<u64, Vec<Edge>>,
    runs: usize,
    how: How,
}

impl Runner {
    fn run_all(&mut self, jobs: &[Job], how: How) -> io::Result<Vec<Option<Trace>>> {
        let mut traces = Vec::new();
        while traces.len() < jobs.len() {
            let ran = self.run_some(&jobs[traces.len()..], how)?;
            let finished = |(index, trace)| (ran.outcomes.get(index).status() != Status::Hung).then_some(trace);
            traces.extend(ran.traces.into_iter().enumerate().map(finished));
        }
        Ok(traces)
    }

    /// Runs each case twice. One that hangs, or disagrees with itself, could catch anything, and is left out.
    pub(super) fn prepare_trial(&mut self, batch: &[u8], fuel: u64, faults: usize) -> io::Result<Trial> {
        self.traced.image.guest.cases(batch)?;
        let (runs, patience) = match self.is_driven() {
            true => ((DRIVER_RUNS / faults.max(1)).max(LEAST_RUNS), DRIVER_PATIENCE_MS),
            false => (usize::MAX, TRACED_PATIENCE_MS),
        };
        let jobs: Vec<Job> =
            self.cases(batch).into_iter().map(|case| Job { cases: case.bytes, fuel, expected: 0 }).collect();
        let how = self.how(Some(Detail::Quiet), patience);
        // With less time than a faulty run gets, so that a slow case is not taken for one that a fault hung.
        let first = self.run_all(&jobs, How { patience_ms: how.patience_ms / 4, ..how })?;
        let second = self.run_all(&jobs, How { traced: Some(Detail::AllReads), ..how })?;
        let mut clean = Vec::new();
        for (index, (first, second)) in first.into_iter().zip(second).enumerate() {
            let Some(trace) = second.filter(|second| first.is_some_and(|first| first.outcome == second.outcome)) else {
                continue;
            };
            let ways = trace.ways.iter().map(|(way, _)| *way).collect();
            let read = trace.reads.iter().map(|(_, at)| *at).collect();
            clean.push(Clean { index, bytes: jobs[index].cases.clone(), trace, ways, read });
        }
        clean.sort_by_key(|case| case.trace.fuel);

        let numbers: HashMap<_, _> = self.traced.ways.iter().enumerate().map(|(number, way)| (*way, number)).collect();
        let mut edges: HashMap<u64, Vec<Edge>> = HashMap::new();
        for (&address, node) in &self.traced.flow.nodes {
            let chooses = matches!(node.instruction.step, Step::Branch(_) | Step::Table { .. });
            for (way, to) in (0..).zip(node.successors().into_iter().chain(node.callee)) {
                let number = numbers.get(&(address, way)).filter(|_| chooses);
                edges.entry(to).or_default().push(number.map_or(Edge::From(address), |number| Edge::Way(*number)));
            }
        }
        Ok(Trial { clean, edges, runs, how })
    }

    /// The ways, one of which a case must take to reach `address`; `None` if it need take none.
    fn ways_to(&self, address: u64, trial: &Trial) -> Option<BTreeSet<usize>> {
        let mut ways = BTreeSet::new();
        let mut seen = BTreeSet::from([address]);
        let mut pending = vec![address];
        while let Some(address) = pending.pop() {
            (!self.traced.flow.roots.contains(&address)).then_some(())?;
            for edge in trial.edges.get(&address).into_iter().flatten() {
                match *edge {
                    Edge::Way(way) => drop(ways.insert(way)),
                    Edge::From(from) => pending.extend(seen.insert(from).then_some(from)),
                }
            }
        }
        Some(ways)
    }

    /// Runs the cases up to the first whose outcome changes.
    fn attempt(&mut self, cases: &[&Clean], how: How) -> io::Result<Vec<Trace>> {
        let job = |case: &&Clean| Job {
            cases: case.bytes.clone(),
            fuel: faulty_fuel(case.trace.fuel),
            expected: case.trace.outcome,
        };
        let (jobs, mut traces): (Vec<Job>, Vec<Trace>) = (cases.iter().map(job).collect(), Vec::new());
        while traces.len() < jobs.len()
            && traces.last().is_none_or(|last| last.outcome == jobs[traces.len() - 1].expected)
        {
            traces.extend(self.traced.image.guest.run(&jobs[traces.len()..], how)?.traces);
        }
        Ok(traces)
    }

    pub(super) fn try_fault(&mut self, fault: &Fault, trial: &Trial) -> io::Result<Fate> {
        let at = |address: u64| address.wrapping_add(self.traced.image.base);
        let address = at(fault.address);
        let entry = match (fault.change, self.traced.flow.nodes.get(&address)) {
            (Change::TableEntry { address }, _) => Some(at(address)),
            (Change::Data, Some(node)) => node.instruction.refers.map(|(constant, _)| constant),
            _ => None,
        };
        // Any load may read a table's entry. A constant is changed for the sake of one instruction.
        let ways = if matches!(fault.change, Change::TableEntry { .. }) { None } else { self.ways_to(address, trial) };
        let reaches = |case: &&Clean| {
            let reads = entry.is_none_or(|entry| case.read.contains(&entry) || case.trace.reads.len() == LOGGED);
            reads && ways.as_ref().is_none_or(|ways| !ways.is_disjoint(&case.ways))
        };
        let cases: Vec<&Clean> = trial.clean.iter().filter(reaches).collect();
        let cases: Vec<&Clean> =
            cases.iter().copied().rev().step_by(cases.len().div_ceil(trial.runs).max(1)).rev().collect();
        let variant = match fault.change {
            Change::SwapBranches => Variant::Swapped,
            Change::OffByOne => Variant::OffByOne,
            _ => Variant::Immediate,
        };
        let traces = match entry.and_then(|entry| Some((entry, *self.traced.image.read(entry, 1).first()?))) {
            _ if cases.is_empty() => return Ok(Fate::Unexercised),
            Some((entry, byte)) => {
                self.traced.image.guest.poke(entry, READ_WRITE, &[byte ^ 1])?;
                let traces = self.attempt(&cases, trial.how)?;
                self.traced.image.guest.poke(entry, READ_WRITE, &[byte]).map(|()| traces)?
            }
            None => self.diverted(address, variant, &cases, trial.how)?,
        };
        let runs = || cases.iter().zip(&traces);
        if let Some((case, _)) = runs().find(|(case, trace)| trace.outcome != case.trace.outcome) {
            return Ok(Fate::Caught(Some(case.index)));
        }
        // A constant that is only compared with acts differently when a decision changes; any other, when it is read.
        let compares = self.traced.flow.nodes.get(&address).is_none_or(|node| node.instruction.compared.is_some());
        let read = |case: &Clean| !compares && entry.is_some_and(|entry| case.read.contains(&entry));
        if let Some((case, _)) = runs().find(|(case, trace)| trace.decisions != case.trace.decisions || read(case)) {
            return Ok(Fate::Harmless(case.index));
        }
        if fault.change != Change::Immediate {
            return Ok(Fate::Unexercised);
        }
        let watched = self.diverted(address, Variant::Same, &cases, trial.how)?;
        let acted = runs().zip(&watched).find(|((_, faulty), clean)| faulty.watched != clean.watched);
        Ok(acted.map_or(Fate::Unexercised, |((case, _), _)| Fate::Harmless(case.index)))
    }

    fn diverted(&mut self, address: u64, variant: Variant, cases: &[&Clean], how: How) -> io::Result<Vec<Trace>> {
        if !self.traced.divert(address, variant)? {
            return Ok(Vec::new());
        }
        let traces = self.attempt(cases, how)?;
        self.traced.restore(address).map(|()| traces)
    }
}
