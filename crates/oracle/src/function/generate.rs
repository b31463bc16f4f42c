//! Makes the batches of a search: fresh cases, changes to the corpus, probes and the cases they aim.
//!
//! Nothing here reads a clock, so a seed always gives the same batches.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::case::{self, Case, Shape};
use super::corpus::Corpus;
use super::mutate;
use super::pair::{Exchange, Pair};
use super::signature::Kind;
use super::solve::Probe;
use super::values::Values;
use super::wire::{self, Batch, Constants};

const FIRST_SIZE: usize = 32;
const LARGEST_SIZE: usize = 1024;
/// A plain batch has this many times the cases and bytes of a traced one.
const PLAIN_FACTOR: usize = 4;
const BATCH_BYTES: usize = 96 << 10;
const BATCH_FUEL: u64 = 200_000;
/// The first batches are all traced, to find the hangs while fuel makes them cheap.
const TRACED_AT_FIRST: u64 = 12;
const CASES_PER_PROBE: usize = 96;
const LARGEST_WALKED: usize = 2048;

pub(super) struct Planned {
    pub batch: Batch,
    pub traced: bool,
    /// Each with the index of its first case.
    probes: Vec<(usize, Probe)>,
}

impl Planned {
    pub(super) fn given(batch: Batch) -> Self {
        Self { batch, traced: true, probes: Vec::new() }
    }
}

pub(super) struct Generator {
    pub shape: Shape,
    pub corpus: Corpus,
    values: Values,
    aimed: Vec<Case>,
    walking: Vec<Case>,
    size: usize,
    made: u64,
    /// For a parameter and a size of number: how many cases with it were too slow, and how many not.
    slowness: BTreeMap<(usize, i32), (u32, u32)>,
    /// Plain batches teach nothing, so a script, which is slow either way, gets none.
    traced_only: bool,
}

/// The sign and bit length of each integer argument.
fn sizes<'a>(shape: &'a Shape, case: &'a Case) -> impl Iterator<Item = (usize, i32)> + 'a {
    case.iter().enumerate().filter_map(|(index, value)| {
        let Kind::Value(scalar) = shape.kind(index) else { return None };
        let rank = if scalar.is_float() {
            scalar.rank(value.bits) >> (scalar.size() * 8 - 8)
        } else {
            scalar.rank(value.bits)
        };
        let size =
            if scalar.is_float() { rank.unsigned_abs() as u32 } else { 128 - rank.unsigned_abs().leading_zeros() };
        Some((index, rank.signum() as i32 * size as i32))
    })
}

impl Generator {
    pub(super) fn new(pair: &Pair, literals: &Constants, seed: u64) -> Self {
        let mut values = Values::new(seed);
        values.add_constants(literals);
        for side in pair.sides.iter() {
            values.add_constants(&side.constants);
        }
        Self {
            shape: Shape::new(&pair.signature),
            corpus: Corpus::default(),
            values,
            aimed: Vec::new(),
            walking: Vec::new(),
            size: FIRST_SIZE,
            made: 0,
            slowness: BTreeMap::new(),
            traced_only: pair.sides.iter().any(|side| side.is_script()),
        }
    }

    pub(super) fn next(&mut self) -> Planned {
        self.made += 1;
        self.plan(
            self.traced_only
                || self.made <= TRACED_AT_FIRST
                || self.made.is_multiple_of(2)
                || !self.slowness.is_empty(),
        )
    }

    pub(super) fn plan(&mut self, traced: bool) -> Planned {
        let mut batch = Batch::default();
        let mut probes = Vec::new();
        let (size, bytes) =
            if traced { (self.size, BATCH_BYTES) } else { (self.size * PLAIN_FACTOR, BATCH_BYTES * PLAIN_FACTOR) };
        let signature = &self.shape.signature;
        let mut case = Case::new();
        if traced {
            for _ in 0..(size / CASES_PER_PROBE).max(1) {
                let fresh = self.corpus.fresh.pop().filter(|_| batch.bytes.len() < bytes / 4);
                let Some(base) = fresh.as_deref().or_else(|| self.corpus.pick(&mut self.values.rng)) else { break };
                if case::size(base) <= bytes / 16 || batch.len() == 0 && self.values.chance(4) {
                    let probe = Probe::new(&mut self.values, &self.shape, base);
                    let first = batch.len();
                    for case in probe.cases.iter() {
                        batch.push(signature, case, wire::LOG);
                    }
                    probes.push((first, probe));
                }
            }
            self.values.rng.shuffle(&mut self.aimed);
            // Levelling one comparison may upset an earlier one, which a second probe can then mend.
            self.corpus.fresh.extend(self.aimed.iter().take(size / CASES_PER_PROBE / 3).cloned().map(Rc::new));
            let room = batch.len() + size / 2;
            let space = batch.bytes.len() + bytes / 2;
            for case in std::mem::take(&mut self.aimed) {
                if batch.len() < room && batch.bytes.len() < space && !self.is_likely_slow(&case) {
                    batch.push(signature, &case, 0);
                }
            }
        }
        let room = batch.len() + size / 4;
        let space = batch.bytes.len() + bytes / 4;
        while batch.len() < room && batch.bytes.len() < space {
            match self.walking.pop() {
                Some(case) if self.is_likely_slow(&case) => {}
                Some(case) => batch.push(signature, &case, 0),
                None => match self.corpus.unwalked.pop_front() {
                    Some(case) if case::size(&case) <= LARGEST_WALKED => {
                        self.walking = mutate::walk(&self.shape, &case)
                    }
                    Some(_) => {}
                    None => break,
                },
            }
        }
        let size = size.max(batch.len() + size / 4);
        let bytes = bytes.max(batch.bytes.len() + bytes / 4);
        while batch.len() < size && batch.bytes.len() < bytes {
            let rng = &mut self.values.rng;
            match (rng.u32(..if traced { 5 } else { 3 }), self.corpus.pick(rng)) {
                (1.., Some(parent)) => {
                    case.clone_from(parent);
                    let other = self.corpus.pick(rng).unwrap_or(parent);
                    self.values.mutate(&self.shape, &mut case, other);
                }
                _ => self.values.fresh_case(&self.shape, &mut case),
            }
            if !self.is_likely_slow(&case) || self.values.chance(2000) {
                batch.push(signature, &case, 0);
            }
        }
        Planned { batch, traced, probes }
    }

    fn is_likely_slow(&self, case: &Case) -> bool {
        let slow = |key| self.slowness.get(&key).is_some_and(|(slow, quick)| *slow >= 2 && slow / 2 > *quick);
        !self.slowness.is_empty() && sizes(&self.shape, case).any(slow)
    }

    /// Learns from a batch that has been run.
    pub(super) fn absorb(&mut self, planned: &Planned, exchange: &Exchange) {
        let batch = &planned.batch;
        let signature = &self.shape.signature;
        if !exchange.slow.is_empty() || !self.slowness.is_empty() {
            // After its last slow case a runner may have run no more.
            for index in 0..exchange.slow.last().map_or(batch.len().min(64), |last| last + 1) {
                for key in sizes(&self.shape, &batch.case(signature, index)) {
                    let (slow, quick) = self.slowness.entry(key).or_default();
                    *if exchange.slow.contains(&index) { slow } else { quick } += 1;
                }
            }
        }
        if !planned.traced {
            return;
        }
        let fuel = exchange.feedback.iter().map(|feedback| feedback.fuel).max().unwrap_or(0);
        let affordable = (batch.len() as u64 * BATCH_FUEL / fuel.max(1)) as usize;
        self.size = ((self.size + affordable.min(self.size * 3)) / 2).clamp(FIRST_SIZE, LARGEST_SIZE);
        for (side, feedback) in exchange.feedback.iter().enumerate() {
            self.corpus.credit(side, &feedback.claims, |index| batch.case(signature, index));
            let logs: BTreeMap<_, _> = feedback.logs.iter().map(|(index, log)| (*index, &log[..])).collect();
            for (first, probe) in &planned.probes {
                let logs: Vec<_> = (0..probe.cases.len()).map(|offset| logs.get(&(first + offset)).copied()).collect();
                probe.aim(&mut self.values, &self.shape, &logs, &mut self.aimed);
            }
        }
    }
}
