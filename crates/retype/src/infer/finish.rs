//! The last steps, once the classes are settled.

use std::collections::BTreeMap;

use super::uses::{Spot, Usage, Uses};
use super::{Flow, Link, Solver};
use crate::types::Type;

impl Solver<'_> {
    /// A parameter or a result that is only handed on has its callers' type, if they all have one.
    pub(super) fn adopt_callers(&mut self) {
        let mut others = BTreeMap::<usize, Vec<usize>>::new();
        for Flow { to, from, link } in &self.flows {
            let Some(base) = from.base else { continue };
            if !self.nodes.is_pointer(*to) || *link == Link::Copy {
                continue;
            }
            let [own, other] = if *link == Link::Argument { [*to, base] } else { [base, *to] };
            if !self.nodes.class(own).has_shape() && self.nodes.class(other).has_shape() {
                let is_plain = from.is_copy() && !self.nodes.values[other].is_object;
                others.entry(self.nodes.leader(own)).or_default().push(if is_plain { other } else { own });
            }
        }
        for (own, others) in others {
            if others.iter().all(|other| self.nodes.leader(*other) == self.nodes.leader(others[0])) {
                self.nodes.merge(own, others[0]);
            }
        }
    }

    /// What is used through a pointer into something is a part of that.
    pub(super) fn add_inner_uses(&mut self) {
        for Flow { to, from, .. } in std::mem::take(&mut self.flows) {
            let Some(base) = from.base else { continue };
            let is_copy = from.is_copy() && !self.nodes.values[base].is_object;
            if is_copy || self.nodes.leader(base) == self.nodes.leader(to) || self.nodes.class(base).known.is_some() {
                continue;
            }
            if from.terms.is_empty() && self.add_part(base, from.constant, to) {
                continue;
            }
            let inner = &self.nodes.class(to).uses;
            let outline = inner.outline();
            let period = outline.period();
            let is_scalar =
                outline.spots.iter().all(|spot| period.map_or(spot.offset == 0, |period| spot.size == period));
            let mut added = Uses::default();
            added.mark(from.constant);
            if is_scalar || !from.terms.is_empty() {
                let inner = period.map_or_else(|| inner.clone(), |period| inner.folded(period));
                for (spot, usage) in inner.spots.into_iter().filter(|(_, usage)| usage.is_firm) {
                    let strides = spot.strides.iter().chain(&period).map(|stride| stride.cast_signed());
                    let spot =
                        Spot::new(from.constant.wrapping_add(spot.offset), from.factors().chain(strides), spot.sort);
                    // One value speaks for all, so that the work stays in step with the code.
                    added.spots.insert(spot, Usage { nodes: usage.nodes[..1].to_vec(), ..usage });
                }
            }
            if self.nodes.values[base].is_object || self.nodes.class(base).uses.outline().period().is_none() {
                self.nodes.class_mut(base).uses.absorb(&added);
            }
        }
    }

    /// Puts the struct that `pointer` is known to point to in a local. False if the local is used otherwise there.
    fn add_part(&mut self, local: usize, offset: i64, pointer: usize) -> bool {
        let Some(kind @ Type::Record(_)) = self.nodes.class(pointer).known.clone() else { return false };
        let size = self.types().size(&kind).cast_signed();
        let mut within = Uses::default();
        for (spot, usage) in &self.nodes.class(local).uses.spots {
            if (0..size).contains(&spot.offset.wrapping_sub(offset)) {
                within.spots.insert(Spot { offset: spot.offset - offset, ..spot.clone() }, usage.clone());
            }
        }
        let is_part = self.locals.contains(&local) && offset >= 0 && size > 0 && self.fits(&within, &kind);
        if is_part {
            self.nodes.class_mut(local).parts.entry(offset.cast_unsigned()).or_insert(kind);
        }
        is_part
    }

    /// A number that nothing reads by its sign takes that of its neighbours. Names go the same way.
    pub(super) fn spread_votes(&mut self) {
        const ROUNDS: usize = 3;
        for _ in 0..ROUNDS {
            let before: Vec<_> = self.nodes.values.iter().map(|value| value.votes).collect();
            for [a, b] in self.neighbours.iter().copied() {
                for [to, from] in [[a, b], [b, a]] {
                    if before[to] == 0 {
                        self.nodes.values[to].votes += before[from].signum();
                    }
                }
                if self.nodes.values[b].is_tied && self.nodes.values[a].name.is_none() {
                    self.nodes.values[a].name = self.nodes.values[b].name.clone();
                }
            }
        }
    }
}
