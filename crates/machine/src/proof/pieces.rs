//! Terms at offsets, for a register file or a frame. The least significant byte of each has the lowest offset.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::run::side::mix;
use crate::terms::{Term, Terms};

#[derive(Clone, PartialEq)]
pub struct Pieces {
    pieces: BTreeMap<u64, Term>,
    /// Names the variables that stand for what has not been written.
    pub unwritten: u64,
}

impl Pieces {
    pub fn new(unwritten: u64) -> Self {
        Self { pieces: BTreeMap::new(), unwritten }
    }

    pub fn read(&self, terms: &mut Terms, start: u64, size: u8) -> Term {
        let end = start + u64::from(size);
        let mut at = start;
        let mut value = None;
        while at < end {
            let holder = self.pieces.range(..=at).next_back().map(|(from, term)| (*from, *term));
            let (from, term, stop) = match holder.filter(|(from, term)| at < from + u64::from(terms.bits(*term) / 8)) {
                Some((from, term)) => (from, term, from + u64::from(terms.bits(term) / 8)),
                None => {
                    let next = self.pieces.range(at..).next().map_or(u64::MAX, |(next, _)| *next);
                    (at & !7, terms.variable(mix(self.unwritten, at & !7), 64), next.min((at & !7) + 8))
                }
            };
            let part = terms.extract(term, (at - from) as u32 * 8, (stop.min(end) - at) as u32 * 8);
            value = Some(value.map_or(part, |low| terms.concat(part, low)));
            at = stop;
        }
        value.unwrap_or(Terms::FALSE)
    }

    pub fn write(&mut self, terms: &mut Terms, start: u64, term: Term) {
        self.erase(terms, start..start + u64::from(terms.bits(term) / 8));
        self.pieces.insert(start, term);
    }

    pub fn erase(&mut self, terms: &mut Terms, range: Range<u64>) {
        let touched: Vec<_> =
            self.pieces.range(range.start.saturating_sub(15)..range.end).map(|(at, term)| (*at, *term)).collect();
        for (at, term) in touched {
            let end = at + u64::from(terms.bits(term) / 8);
            if end <= range.start {
                continue;
            }
            self.pieces.remove(&at);
            if at < range.start {
                self.pieces.insert(at, terms.extract(term, 0, (range.start - at) as u32 * 8));
            }
            if end > range.end {
                self.pieces
                    .insert(range.end, terms.extract(term, (range.end - at) as u32 * 8, (end - range.end) as u32 * 8));
            }
        }
    }

    /// The bytes of each piece.
    pub fn ranges<'a>(&'a self, terms: &'a Terms) -> impl Iterator<Item = Range<u64>> + 'a {
        self.pieces.iter().map(|(at, term)| *at..at + u64::from(terms.bits(*term) / 8))
    }

    /// The bytes of the pieces that only one of the two has.
    pub fn changes(&self, other: &Self, terms: &Terms) -> Vec<Range<u64>> {
        let mut changes = Vec::new();
        for (one, another) in [(self, other), (other, self)] {
            let own = one.pieces.iter().filter(|(at, term)| another.pieces.get(at) != Some(term));
            changes.extend(own.map(|(at, term)| *at..at + u64::from(terms.bits(*term) / 8)));
        }
        changes
    }

    /// Makes these `self` where `condition` holds, and `other` elsewhere. `fresh` is a number that no variable has.
    pub fn merge(&mut self, terms: &mut Terms, condition: Term, other: &Self, fresh: u64) {
        let bytes: BTreeSet<u64> = self.changes(other, terms).into_iter().flatten().collect();
        let mut runs: Vec<Range<u64>> = Vec::new();
        for byte in bytes {
            match runs.last_mut() {
                Some(run) if run.end == byte && !byte.is_multiple_of(8) => run.end += 1,
                _ => runs.push(byte..byte + 1),
            }
        }
        for run in runs {
            let [a, b] = [&*self, other].map(|pieces| pieces.read(terms, run.start, (run.end - run.start) as u8));
            let merged = terms.choose(condition, a, b);
            self.write(terms, run.start, merged);
        }
        if self.unwritten != other.unwritten {
            self.unwritten = fresh;
        }
    }
}
