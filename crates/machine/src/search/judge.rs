//! Whether a difference in one run is the rebuild's doing. A made-up state may be one that no caller could bring about.

use std::collections::BTreeSet;

use native::Type;

use super::check::Check;
use super::naming::Naming;
use crate::run::pair::{Difference, End, Manner, Observed, Pair};
use crate::run::side::{ORIGINAL, REBUILD};
use crate::run::state::{Case, Place, State};
use crate::run::watcher::Nobody;
use crate::world::layout::Area;

/// A state that separates the sides.
#[derive(Clone)]
pub struct Found {
    pub case: Case,
    pub fuel: u64,
    pub difference: Box<Difference>,
}

pub enum Judgement {
    /// What differs is only what the original leaves undefined.
    Same(BTreeSet<(u32, Observed)>),
    Differs(Found),
    /// The state does not count.
    Void,
    /// These callees must be run, and not compared as calls.
    Enter(Vec<u64>),
}

impl Check {
    /// Runs a case as it is, with nothing made up.
    pub(super) fn replay(&self, case: &Case, manner: Manner) -> (End, Manner) {
        let mut nobody = Nobody;
        let mut pair = Pair::new(&self.world, &self.plan, State::new(&self.world, case, None), &mut nobody, manner);
        (pair.run(), pair.manner)
    }

    pub(super) fn judge(&self, case: &Case, fuel: u64, mut difference: Box<Difference>) -> Judgement {
        let (rehearsed, manner) = self.replay(case, Manner { is_rehearsal: true, ..self.manner(fuel) });
        // The original must come through the state by itself, in one way.
        if !matches!(rehearsed, End::Same) {
            return Judgement::Void;
        }
        if manner.ignored.contains(&(difference.calls, difference.what)) {
            difference = match self.replay(case, Manner { is_rehearsal: false, ..manner.clone() }).0 {
                End::Same => return Judgement::Same(manner.ignored),
                End::Differs(difference) => difference,
                _ => return Judgement::Void,
            };
        }
        if self.has_forbidden_overlap(case) || difference.what == Observed::Action && self.has_wild_pointer(case) {
            return Judgement::Void;
        }
        let mut entered = self.is_inlined(&difference);
        if entered.is_empty() {
            entered = self.is_seen_through(case, fuel, &difference);
        }
        if !entered.is_empty() && self.plan.entered.len() + entered.len() <= crate::run::plan::MOST_ENTERED {
            return Judgement::Enter(entered);
        }
        Judgement::Differs(Found { case: case.clone(), fuel, difference })
    }

    fn can_enter(&self, callee: u64) -> bool {
        self.world.is_function(callee) && !self.plan.entered.contains(&callee) && !self.world.is_stack_check(callee)
    }

    /// The callees of a run that one side calls from fewer places than the other. It may have inlined some of the calls.
    fn is_inlined(&self, difference: &Difference) -> Vec<u64> {
        let is_uneven = |callee: &u64| self.plan.calls[ORIGINAL].get(callee) != self.plan.calls[REBUILD].get(callee);
        difference
            .callees
            .iter()
            .copied()
            .filter(|callee| self.can_enter(*callee) && is_uneven(callee))
            .take(1)
            .collect()
    }

    /// A compiler that has a callee's source knows what it cannot read or change, and moves loads and stores past it.
    /// These are the callees in the rebuild's own file, if the difference may come of that.
    fn is_seen_through(&self, case: &Case, fuel: u64, difference: &Difference) -> Vec<u64> {
        let is_beside = |callee: &u64| self.can_enter(*callee) && self.world.rebuilt.bodies.contains_key(callee);
        let callees: Vec<_> = difference.callees.iter().copied().filter(is_beside).collect();
        if callees.is_empty() {
            return callees;
        }
        let mut unchanged = case.clone();
        unchanged.cells.retain(|cell| cell.call == 0 || !matches!(cell.place, Place::Memory { .. }));
        let is_at_call = matches!(difference.what, Observed::Memory { .. }) && difference.moment != "returns";
        let needs_changes = || {
            unchanged.cells.len() < case.cells.len()
                && !matches!(self.replay(&unchanged, self.manner(fuel)).0, End::Differs(_))
        };
        if is_at_call || needs_changes() { callees } else { Vec::new() }
    }

    /// Whether what the rebuild declares as a pointer is neither null nor points anywhere.
    /// The original's compiler may have dropped an access through it that the source has.
    fn has_wild_pointer(&self, case: &Case) -> bool {
        let naming = Naming { world: &self.world, cells: &case.cells };
        case.cells.iter().any(|cell| {
            let address = cell.value as u64;
            let is_wild = match self.world.layout.area(address) {
                Area::Forbidden => address != 0,
                Area::Elsewhere => {
                    self.world.instructions.convention.word == 8 && self.world.content(address, 1).is_none()
                }
                _ => false,
            };
            is_wild && matches!(naming.name(cell.place, cell.call).kind, Some(Type::Pointer(to)) if *to != Type::Void)
        })
    }

    /// Whether two pointers lead to one object, where the rebuild's types say that they cannot. A compiler relies on that.
    pub(super) fn has_forbidden_overlap(&self, case: &Case) -> bool {
        let world = &*self.world;
        let naming = Naming { world, cells: &case.cells };
        case.cells.iter().any(|cell| {
            let first = world.layout.object_of(cell.value).and_then(|object| naming.pointer_to(object));
            let Some(first) = first.filter(|first| first.place != cell.place) else { return false };
            match [first, cell].map(|cell| naming.name(cell.place, cell.call).kind) {
                [Some(Type::Pointer(a)), Some(Type::Pointer(b))] if world.size_of(&a) > 1 && world.size_of(&b) > 1 => {
                    let is_integer = |kind: &Type| matches!(kind, Type::Signed(_) | Type::Unsigned(_));
                    let is_alike = a == b || is_integer(&a) && is_integer(&b) && world.size_of(&a) == world.size_of(&b);
                    !is_alike || !(first.value.abs_diff(cell.value) as u64).is_multiple_of(world.size_of(&a))
                }
                _ => false,
            }
        })
    }
}
