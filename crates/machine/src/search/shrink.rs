//! Simpler states than one that separates the sides. A cell that is left out is zero, or as it was before the call.

use super::check::Check;
use super::judge::{Found, Judgement};
use crate::run::state::Case;

/// One change to a state.
#[derive(Clone, Copy)]
pub enum Change {
    /// Leave out so many cells, from this one on.
    Drop(usize, usize),
    Set(usize, u128),
}

impl Check {
    /// The most promising first.
    pub(super) fn changes(&self, case: &Case) -> Vec<Change> {
        let count = case.cells.len();
        let mut changes = Vec::new();
        let mut length = count;
        while length > 0 {
            changes
                .extend((0..count).step_by(length).rev().map(|start| Change::Drop(start, length.min(count - start))));
            length /= 2;
        }
        for (index, cell) in case.cells.iter().enumerate() {
            let own_object =
                self.world.layout.object_of(cell.value).map(|object| self.world.layout.object(object).into());
            let smaller = [
                1,
                cell.value & 0xff,
                cell.value >> 8,
                cell.value / 2,
                cell.value - cell.value / 8,
                cell.value.saturating_sub(1),
            ];
            match own_object {
                Some(start) if start != cell.value => changes.push(Change::Set(index, start)),
                Some(_) => changes.push(Change::Set(index, 1)),
                None => changes.extend(
                    smaller.into_iter().filter(|value| *value < cell.value).map(|value| Change::Set(index, value)),
                ),
            }
        }
        changes
    }

    pub(super) fn try_change(&self, found: &Found, change: Change) -> Option<Found> {
        let mut case = found.case.clone();
        match change {
            Change::Drop(start, length) => _ = case.cells.drain(start..start + length),
            Change::Set(index, value) => case.cells[index].value = value,
        }
        let Judgement::Differs(smaller) = self.judge_case(&case, found.fuel) else { return None };
        let is_alike = |it: &Found| (std::mem::discriminant(&it.difference.what), it.difference.is_stray);
        (is_alike(&smaller) == is_alike(found) && !self.outside_domains(&case, found.fuel)).then_some(smaller)
    }
}
