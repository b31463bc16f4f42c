//! Whether a difference in one run is the rebuild's doing. A made-up state may be one that no caller could bring about.

use native::Type;
use rustc_hash::FxHashMap;

use super::check::Check;
use super::naming::Naming;
use crate::run::pair::{Difference, End, Ignored, Manner, Observed, Pair};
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
    /// What differs is among these, which the original leaves undefined.
    Ignore(Ignored),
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

    /// What a case comes to as it is, past what the original leaves undefined.
    pub(super) fn judge_case(&self, case: &Case, fuel: u64) -> Judgement {
        let mut ignored = Ignored::default();
        loop {
            let (End::Differs(difference) | End::Strays(difference, _)) =
                self.replay(case, Manner { ignored, ..self.manner(fuel) }).0
            else {
                return Judgement::Void;
            };
            match self.judge(case, fuel, difference) {
                Judgement::Ignore(more) => ignored = more,
                judgement => return judgement,
            }
        }
    }

    pub(super) fn judge(&self, case: &Case, fuel: u64, mut difference: Box<Difference>) -> Judgement {
        // The original must come as far by itself, in one way. The state holds nothing for what follows.
        let rehearsal = Manner { rehearses_up_to: Some(difference.calls), ..self.manner(fuel) };
        let (End::Same, Manner { ignored, .. }) = self.replay(case, rehearsal) else { return Judgement::Void };
        if ignored.covers(&difference) {
            return Judgement::Ignore(ignored);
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
        if difference.excuse.is_none() && self.is_unsteady(case, fuel, &difference) {
            difference.excuse = Some(
                "the original used the address of its own frame, or a register that a call may only have left behind",
            );
        }
        Judgement::Differs(Found { case: case.clone(), fuel, difference })
    }

    /// Whether the original does otherwise there too, when only what it can hardly rely on is changed.
    fn is_unsteady(&self, case: &Case, fuel: u64, difference: &Difference) -> bool {
        let moved = Manner { rehearses_up_to: Some(difference.calls), is_disturbed: true, ..self.manner(fuel) };
        match self.replay(case, moved) {
            (End::Same, moved) => moved.ignored.covers(difference),
            _ => true,
        }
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
            let named = [first, cell].map(|cell| naming.name(cell.place, cell.call));
            let is_named = |(function, name): &(u64, String)| {
                *function == world.rebuilt.entry && named.iter().any(|it| it.name == *name)
            };
            if world.rebuilt.linked.described.restricted.iter().any(is_named) {
                return true;
            }
            match named.map(|named| named.kind) {
                [Some(Type::Pointer(a)), Some(Type::Pointer(b))] if world.size_of(&a) > 1 && world.size_of(&b) > 1 => {
                    let is_integer = |kind: &Type| matches!(kind, Type::Signed(_) | Type::Unsigned(_));
                    let is_alike = a == b || is_integer(&a) && is_integer(&b) && world.size_of(&a) == world.size_of(&b);
                    !is_alike || !(first.value.abs_diff(cell.value) as u64).is_multiple_of(world.size_of(&a))
                }
                _ => false,
            }
        })
    }

    /// Notes if the rebuild reads just past all that the original reads of an object, and past what it declares there.
    pub(super) fn look_for_overread(&mut self, case: &Case, reach: &[FxHashMap<u64, (u64, u64)>; 2]) {
        const NEAR: u64 = 16;
        if self.notes.overread.is_some() {
            return;
        }
        for (object, (lowest, highest)) in &reach[REBUILD] {
            let Some((start, end)) = reach[ORIGINAL].get(object) else {
                continue;
            };
            let is_past = highest > end && highest - end <= NEAR;
            let naming = Naming { world: &self.world, cells: &case.cells };
            let Some(pointer) = naming.pointer_to(*object) else { continue };
            let is_before = lowest < start && *lowest < pointer.value as u64 && start - lowest <= NEAR;
            if !is_past && !is_before || self.has_forbidden_overlap(case) {
                continue;
            }
            let named = naming.name(pointer.place, pointer.call);
            let stride = match &named.kind {
                Some(Type::Pointer(kind)) => self.world.size_of(kind).max(1),
                _ => self.world.instructions.convention.word.into(),
            };
            // The original may read only the part of an element that it needs.
            let whole = (pointer.value as u64)
                .wrapping_add(end.wrapping_sub(pointer.value as u64).wrapping_add(stride - 1) / stride * stride);
            if is_before || *highest > whole && *end > pointer.value as u64 {
                let [lowest, highest, start, end] =
                    [lowest, highest, start, end].map(|at| at.wrapping_sub(pointer.value as u64).cast_signed());
                let name = named.name;
                self.notes.overread = Some(format!(
                    "through {name} the rebuild reads bytes {lowest} to {}, where the original reads {start} to {}; they may not be there",
                    highest - 1,
                    end - 1
                ));
            }
        }
    }
}
