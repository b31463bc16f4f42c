//! Inputs as rough as callers' are, which a search for speed leaves out: very long ones, buffers that overlap, and
//! memory that forgives nothing.
//!
//! The original sets the standard. The rebuild must cope only with what the original copes with.

use std::borrow::Cow;
use std::collections::BTreeMap;

use miette::Result;

use super::case::{self, Case, NULL, Shape};
use super::pair::{Difference, ORIGINAL, PATIENT_MS, Pair, REBUILD, USUAL_MS};
use super::search::Stop;
use super::signature::{Domain, Kind, MAX_PARAMS, Signature};
use super::wire::{Batch, Edge, Manner, Mode, Outcomes, Status};
use crate::harness::seen::is_behind;

/// Past a 16-bit count, past a megabyte of stack, and past where a 32-bit sum of bytes wraps.
const LONG_BYTES: [usize; 3] = [70_001, 1_200_007, 17_000_003];
/// For a driver, whose bytes choose calls: past an 8-bit count of them, and twice past a 16-bit one.
const LONG_SERIES: [usize; 3] = [4_099, 70_001, 600_011];
/// Processor time for a long input. The next length is tried only if the last took less than a tenth of it.
const LONG_MS: u64 = 1000;
/// How many of the search's cases are made long, at the first length. Later lengths get fewer.
const LENGTHENED: usize = 6;
/// For a list or an array of structs: past an 8-bit count, and past a 16-bit one; and how many cases get each.
const LONG_COUNTS: [usize; 2] = [300, 70_001];
const REPEATED: [usize; 2] = [96, 12];

impl Pair {
    /// Whether both sides can be called in a [`Manner`].
    pub(super) fn takes_manners(&self) -> bool {
        self.sides.iter().all(|side| side.takes_manners())
    }

    /// `cases` are ones on which the two agree, the shortest first.
    pub(super) fn compare_strictly(&mut self, cases: &[Case], with_errno: bool) -> Result<(), Stop> {
        let usual = self.run_in(ORIGINAL, Manner::Usual, cases)?;
        for manner in [Manner::Strict(Edge::End), Manner::Strict(Edge::Start)] {
            let ours = self.run_in(ORIGINAL, manner, cases)?;
            let coped = (0..cases.len()).filter(|index| ours.get(*index) == usual.get(*index));
            self.compare_in(manner, &coped.map(|index| cases[index].clone()).collect::<Vec<_>>())?;
        }
        if with_errno {
            self.compare_in(Manner::Errno { is_set: false }, cases)?;
            self.compare_in(Manner::Errno { is_set: true }, cases)?;
            self.notes.compared_errno = true;
        }
        Ok(())
    }

    /// Compares what each declared global holds before any call, where both sides define it.
    pub(super) fn compare_first_values(&mut self, shape: &Shape) -> Result<(), Stop> {
        let mut case = vec![case::Value::default(); shape.ranges.len()];
        shape.settle(&mut case);
        let cases = [case];
        for global in 0..self.sides[REBUILD].guest().map_or(0, |start| start.harness.globals.len()) {
            let manner = Manner::FirstValue { global };
            let outcomes = [self.run_in(ORIGINAL, manner, &cases)?, self.run_in(REBUILD, manner, &cases)?];
            let [ours, theirs] = [outcomes[ORIGINAL].get(0), outcomes[REBUILD].get(0)];
            let is_defined = [ours, theirs].iter().all(|it| it.status() == Status::Returned && !it.rest().is_empty());
            if is_defined && ours != theirs {
                return Err(Stop::Differs(Difference { case: cases[0].clone(), outcomes, manner }.into()));
            }
        }
        Ok(())
    }

    /// The original copes with an overlap if it gives what it gives for separate copies, on every case.
    pub(super) fn compare_overlapping(&mut self, shape: &Shape, cases: &[Case]) -> Result<(), Stop> {
        for (written, other, shift) in overlaps(&self.signature) {
            let manner = Manner::Overlap { written, other, shift };
            let cases: Vec<Case> =
                cases.iter().filter_map(|case| overlaid(shape, case, written, other, shift)).collect();
            let apart = self.run_in(ORIGINAL, Manner::Usual, &cases)?;
            let together = self.run_in(ORIGINAL, manner, &cases)?;
            let returned: Vec<usize> =
                (0..cases.len()).filter(|it| apart.get(*it).status() == Status::Returned).collect();
            if returned.iter().all(|index| apart.get(*index) == together.get(*index)) {
                self.compare_in(manner, &cases)?;
            }
        }
        Ok(())
    }

    pub(super) fn run_in(&mut self, side: usize, manner: Manner, cases: &[Case]) -> Result<Outcomes> {
        let side = &mut self.sides[side];
        side.manner = manner;
        let outcomes = side.run(Mode::Plain { patience_ms: USUAL_MS }, &Batch::of(&self.signature, cases));
        side.manner = Manner::Usual;
        outcomes
    }

    fn compare_in(&mut self, manner: Manner, cases: &[Case]) -> Result<(), Stop> {
        let differ = |[ours, theirs]: &[Outcomes; 2], index: usize| {
            let finished = !matches!(theirs.get(index).status(), Status::Hung | Status::Skipped);
            ours.get(index).status() == Status::Returned && finished && ours.get(index) != theirs.get(index)
        };
        let all = [self.run_in(ORIGINAL, manner, cases)?, self.run_in(REBUILD, manner, cases)?];
        for index in (0..cases.len()).filter(|index| differ(&all, *index)) {
            let alone = &cases[index..=index];
            let outcomes = [self.run_in(ORIGINAL, manner, alone)?, self.run_in(REBUILD, manner, alone)?];
            if differ(&outcomes, 0)
                && outcomes[ORIGINAL].get(0) == all[ORIGINAL].get(index)
                && !self.rounding_may_explain(&cases[index], &outcomes)?
            {
                return Err(Stop::Differs(Difference { case: cases[index].clone(), outcomes, manner }.into()));
            }
        }
        Ok(())
    }

    /// Makes each length and string of some of `cases` very long, for as long as both sides keep up.
    pub(super) fn compare_long(&mut self, cases: &[Case]) -> Result<(), Stop> {
        for index in 0..self.signature.params.len() {
            let mut cases = Cow::Borrowed(cases);
            let lengths = if self.signature.repeats(index).is_some() {
                cases = self.most_varied(index, &cases)?.into();
                &LONG_COUNTS[..]
            } else if self.signature.is_driven {
                &LONG_SERIES[..]
            } else if self.takes_manners() && self.signature.params.len() <= MAX_PARAMS {
                &LONG_BYTES[..]
            } else {
                // A script takes a hundred times as long, and a large state has many buffers.
                &LONG_BYTES[..1]
            };
            for (round, bytes) in lengths.iter().enumerate() {
                let Some(long) = Long::new(&self.signature, index, *bytes) else { break };
                let patience_ms = if round + 1 < lengths.len() { LONG_MS / 10 } else { LONG_MS };
                if !self.compare_at(&long, &cases, round, patience_ms)? {
                    break;
                }
                self.notes.longest.insert(index, long.count);
            }
        }
        Ok(())
    }

    /// `cases`, with those first that give the original different results when a list or an array is long.
    fn most_varied(&mut self, index: usize, cases: &[Case]) -> Result<Vec<Case>> {
        let Some(long) = Long::new(&self.signature, index, LONG_COUNTS[0]) else { return Ok(Vec::new()) };
        let lengthened: Vec<Case> =
            cases.iter().map(|case| long.lengthened(case, Fill::Repeated, long.count)).collect();
        let outcomes = self.run_in(ORIGINAL, Manner::Usual, &lengthened)?;
        let mut times_given = BTreeMap::new();
        let mut ranked = Vec::new();
        for (number, case) in cases.iter().enumerate().rev() {
            let outcome = super::case_text::write_outcome(&self.signature, &lengthened[number], outcomes.get(number));
            let times = times_given.entry(outcome["result"].to_string()).or_insert(0);
            *times += 1;
            ranked.push((*times, case));
        }
        ranked.sort_by_key(|(times, _)| *times);
        Ok(ranked.into_iter().map(|(_, case)| case.clone()).collect())
    }

    /// Whether both sides finished.
    fn compare_at(&mut self, long: &Long, cases: &[Case], round: usize, patience_ms: u64) -> Result<bool, Stop> {
        let mut finished = false;
        for (short, fill) in long.chosen(cases, round) {
            let case = long.lengthened(short, fill, long.count);
            let ours = self.run_one(ORIGINAL, &case, patience_ms)?;
            match ours.get(0).status() {
                Status::Hung => return Ok(false),
                Status::Returned => {}
                _ => continue,
            }
            let theirs = self.run_one(REBUILD, &case, PATIENT_MS)?;
            if theirs.get(0).status() == Status::Hung {
                return Ok(false);
            }
            if ours.get(0) != theirs.get(0) && self.run_one(ORIGINAL, &case, PATIENT_MS)?.get(0) == ours.get(0) {
                let found = Difference { case, outcomes: [ours, theirs], manner: Manner::Usual };
                if !self.rounding_may_explain(&found.case, &found.outcomes)? {
                    return Err(Stop::Differs(self.shorten(long, short, fill, found)?.into()));
                }
            }
            finished = true;
        }
        Ok(finished)
    }

    /// Halves its way to a length at which the two only just differ.
    fn shorten(&mut self, long: &Long, short: &Case, fill: Fill, mut found: Difference) -> Result<Difference> {
        let mut agreeing = 0;
        let mut differing = long.count;
        while differing - agreeing > 1 {
            let count = agreeing.midpoint(differing);
            let case = long.lengthened(short, fill, count);
            let outcomes = [self.run_one(ORIGINAL, &case, PATIENT_MS)?, self.run_one(REBUILD, &case, PATIENT_MS)?];
            let [ours, theirs] = [outcomes[ORIGINAL].get(0), outcomes[REBUILD].get(0)];
            if ours.status() == Status::Returned && theirs.status() != Status::Hung && ours != theirs {
                differing = count;
                found = Difference { case, outcomes, manner: Manner::Usual };
            } else {
                agreeing = count;
            }
        }
        Ok(found)
    }
}

/// Each writable buffer with each other buffer of its type: at one address, and one element apart either way.
fn overlaps(signature: &Signature) -> Vec<(usize, usize, i64)> {
    let buffers = signature.params.iter().enumerate();
    let buffers: Vec<_> =
        buffers.filter(|(index, it)| it.kind.is_pointer() && !signature.restricted.contains(index)).collect();
    let mut overlaps = Vec::new();
    for (written, first) in buffers.iter().filter(|(_, param)| param.kind.is_writable()) {
        let size = first.kind.scalar().size() as i64;
        for (other, second) in &buffers {
            let is_new = !second.kind.is_writable() || other > written;
            if is_new && second.kind.scalar().size() as i64 == size {
                overlaps.extend([0, size, -size].map(|shift| (*written, *other, shift)));
            }
        }
    }
    overlaps
}

/// `case` with the bytes that the two buffers share made the same in both.
fn overlaid(shape: &Shape, case: &Case, written: usize, other: usize, shift: i64) -> Option<Case> {
    if case[written].bits == NULL || case[other].bits == NULL {
        return None;
    }
    let mut theirs = case[other].bytes.clone();
    if matches!(shape.kind(other), Kind::Text { .. }) {
        theirs.push(0);
    }
    let mut case = case.clone();
    for (place, byte) in (shift..).zip(theirs) {
        if let Some(shared) = usize::try_from(place).ok().and_then(|place| case[written].bytes.get_mut(place)) {
            *shared = byte;
        }
    }
    super::case_text::outside_domain(&shape.signature, &case).is_none().then_some(case)
}

/// What a long buffer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fill {
    /// The largest element, with which a sum wraps soonest.
    Highest,
    /// The element that the short case has most of, which its loop is likely to go on past.
    Commonest,
    Repeated,
}

/// One length or string, and how long it can be made.
struct Long {
    shape: Shape,
    index: usize,
    count: usize,
}

impl Long {
    /// `None` for any other parameter, and for one that the search already takes as far as it can go.
    fn new(signature: &Signature, index: usize, bytes: usize) -> Option<Long> {
        let Domain::Int(_, usual) = signature.generated(index)? else { return None };
        let param = &signature.params[index];
        let (size, most) = match (param.kind, signature.measures(index)) {
            _ if param.domain.is_some() => return None,
            (Kind::Text { .. }, _) => (1, i128::MAX),
            (kind, _) if signature.repeats(index).is_some() => (1, kind.scalar().limits().1),
            (kind, size) => (size?, kind.scalar().limits().1),
        };
        let count = most.min((bytes / size) as i128);
        let mut shape = Shape::new(signature);
        shape.ranges[index] = Some(Domain::Int(0, count));
        (most > usual).then_some(Long { shape, index, count: count as usize })
    }

    /// The cases to make long in a round, each with how.
    fn chosen<'a>(&self, cases: &'a [Case], round: usize) -> Vec<(&'a Case, Fill)> {
        if self.shape.signature.repeats(self.index).is_some() {
            return cases.iter().take(REPEATED[round]).map(|case| (case, Fill::Repeated)).collect();
        }
        let mut chosen = Vec::new();
        // The longest are the likeliest to have got past the checks and into the loops.
        for case in cases.iter().rev().take((LENGTHENED >> (2 * round)).max(1)) {
            chosen.extend([Fill::Highest, Fill::Commonest].map(|fill| (case, fill)));
            if round == 0 {
                chosen.push((case, Fill::Repeated));
            }
        }
        chosen
    }

    fn lengthened(&self, short: &Case, fill: Fill, count: usize) -> Case {
        let mut case = short.clone();
        let signature = &self.shape.signature;
        for share in &signature.shares {
            case[share.param].bits = 0;
        }
        for &guard in &signature.guards {
            if is_behind(&signature.params[self.index].name, &signature.params[guard].name) {
                case[guard].bits = 1;
            }
        }
        for (index, value) in case.iter_mut().enumerate().filter(|(index, _)| self.grows(*index)) {
            let element = self.shape.kind(index).scalar();
            if value.bits == NULL {
                value.bits = 0;
            }
            let highest = if element.is_float() { element.float_bits(1e6) } else { element.limits().1 as u64 };
            let bits = match commonest(value, element.size()) {
                Some(bytes) if fill == Fill::Commonest => element.load(bytes),
                _ => highest,
            };
            if fill != Fill::Repeated || value.bytes.is_empty() {
                value.bytes = bits.to_le_bytes()[..element.size()].to_vec();
            }
            case::repeat_to(&mut value.bytes, count * element.size());
        }
        if !self.shape.kind(self.index).is_pointer() {
            case[self.index].bits = count as u64;
        }
        self.shape.settle(&mut case);
        case
    }

    fn grows(&self, index: usize) -> bool {
        match self.shape.kind(index) {
            Kind::Buffer { length, .. } => length == super::signature::Length::Argument(self.index),
            Kind::Text { .. } => index == self.index,
            Kind::Value(_) => false,
        }
    }
}

fn commonest(value: &case::Value, size: usize) -> Option<&[u8]> {
    let mut elements: Vec<&[u8]> = value.bytes.chunks_exact(size).collect();
    elements.sort_unstable();
    elements.chunk_by(|one, next| one == next).max_by_key(|run| run.len()).map(|run| run[0])
}

/// The circumstances of a difference, for people.
pub(super) fn describe(signature: &Signature, manner: Manner) -> Option<String> {
    let name = |index: usize| &signature.params[index].name;
    Some(match manner {
        Manner::Usual | Manner::Errno { is_set: false } | Manner::Apart | Manner::X87 { .. } => return None,
        Manner::Errno { is_set: true } => "an earlier call has left errno at ENOTTY".into(),
        Manner::FirstValue { .. } => {
            "the file has just been loaded; give the global the original's first value, or declare it extern".into()
        }
        Manner::Strict(edge) => format!(
            "each buffer and heap block {} unmapped memory, fresh memory is not zero, and the locale is Latin-1",
            if edge == Edge::End { "ends at" } else { "starts after" }
        ),
        Manner::Overlap { written, other, shift } => {
            let place = match shift {
                0 => "is".to_owned(),
                1.. => format!("starts {shift} bytes after"),
                _ => format!("starts {} bytes before", -shift),
            };
            format!("{} {place} {}; `restrict` in the signature rules that out", name(other), name(written))
        }
    })
}
