//! Joins classes that no flow connects, where they have many fields in common.
//!
//! A library's exported functions each get the same struct from outside, and nothing but its layout shows that.

use std::collections::{BTreeMap, BTreeSet};

use super::Solver;
use super::classes::Nature;
use super::solve::Refused;
use crate::tree::Sort;

/// So many fields in common are no chance.
const FEWEST_SHARED: usize = 3;
/// A field that more structs than this have does not help to find one.
const COMMONEST: usize = 64;

const ALIKE_FOR_ONE_UNLIKE: usize = 4;

/// An offset and a size.
type Slot = (i64, u64);

impl Solver<'_> {
    /// True if any were joined.
    pub(super) fn join_alike(&mut self, refused: &mut Refused) -> bool {
        let mut structs = Vec::new();
        for node in (0..self.nodes.values.len()).filter(|node| self.nodes.leader(*node) == *node) {
            let class = self.nodes.class(node);
            if class.uses.spots.len() < FEWEST_SHARED
                || class.known.is_some()
                || class.is_open_record
                || self.nodes.values[node].is_object
            {
                continue;
            }
            let outline = class.uses.outline();
            if outline.period().is_none() {
                structs
                    .push((node, outline.spots.iter().map(|spot| (spot.offset, spot.size)).collect::<BTreeSet<_>>()));
            }
        }
        structs.sort_by_key(|(_, slots)| usize::MAX - slots.len());

        let mut is_changed = false;
        let mut holders = BTreeMap::<Slot, Vec<usize>>::new();
        for (node, slots) in structs {
            let mut shared = BTreeMap::<usize, Vec<Slot>>::new();
            for slot in &slots {
                for holder in holders.get(slot).into_iter().flatten().take(COMMONEST) {
                    shared.entry(*holder).or_default().push(*slot);
                }
            }
            let mut candidates: Vec<_> =
                shared.into_iter().filter(|(_, common)| is_telling(common, slots.len())).collect();
            candidates.sort_by_key(|(_, common)| usize::MAX - common.len());
            if candidates.iter().any(|(holder, _)| self.unite([*holder, node], 0, refused)) {
                is_changed = true;
                continue;
            }
            for slot in slots {
                holders.entry(slot).or_default().push(node);
            }
        }
        is_changed
    }

    /// Whether the fields that both have hold alike things: both numbers, or pointers to what agrees.
    pub(super) fn have_like_fields(&self, pair: [usize; 2]) -> bool {
        let word = Sort::Integer(self.types().word);
        let mut pair = pair.map(|node| &self.nodes.class(node).uses.spots);
        pair.sort_by_key(|spots| spots.len());
        let mut alike = 0;
        let mut unlike = 0;
        for (spot, ours) in pair[0].iter().filter(|(spot, _)| spot.sort == word) {
            let Some(theirs) = pair[1].get(spot) else { continue };
            match [ours, theirs].map(|usage| self.typical(&usage.nodes)) {
                [Some(ours), Some(theirs)] if self.is_alike([ours, theirs]) => alike += 1,
                [Some(_), Some(_)] => unlike += 1,
                _ => {}
            }
        }
        ALIKE_FOR_ONE_UNLIKE * unlike <= alike
    }

    /// The best known of a field's values. A union has none.
    fn typical(&self, nodes: &[usize]) -> Option<usize> {
        let known = || nodes.iter().copied().filter(|node| self.nodes.nature(*node) != Nature::Unknown).take(COMMONEST);
        let best = known().max_by_key(|node| self.nodes.class(*node).uses.spots.len())?;
        known().all(|node| self.nodes.nature(node) == self.nodes.nature(best)).then_some(best)
    }

    fn is_alike(&self, pair: [usize; 2]) -> bool {
        match pair.map(|node| self.nodes.is_pointer(node)) {
            _ if self.nodes.leader(pair[0]) == self.nodes.leader(pair[1]) => true,
            [true, true] => self.agree(pair.map(|node| self.nodes.class(node)), 0),
            [a, b] => a == b,
        }
    }
}

/// Nearly every struct starts with a few words, so those say little.
fn is_telling(common: &[Slot], own: usize) -> bool {
    const USUAL_START: i64 = 32;
    let reaches_far = common.iter().any(|(offset, _)| *offset >= USUAL_START);
    common.len() >= FEWEST_SHARED && 3 * common.len() >= 2 * own && reaches_far
}
