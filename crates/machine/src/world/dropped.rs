//! A compiler that sees every call of a static function drops the parameters that it never reads, and moves the rest up.

use native::{ReferenceKind, Type};

use super::World;
use crate::code::op::Slot;

#[derive(Default)]
pub struct Dropped {
    /// The positions of those parameters among the rebuild's.
    pub positions: Vec<usize>,
    /// For each integer that is left: the original's register, and the rebuild's.
    pub moves: Vec<(Slot, Slot)>,
}

impl World {
    pub fn dropped(&self) -> &Dropped {
        self.known.dropped.get_or_init(|| self.find_dropped().unwrap_or_default())
    }

    /// The rebuild's parameters that the original has too.
    pub fn parameters(&self) -> impl Iterator<Item = &(String, Type)> {
        let prototype = self.rebuilt.linked.described.types.prototypes.get(&self.rebuilt.entry);
        let declared = prototype.into_iter().flat_map(|prototype| &prototype.parameters).enumerate();
        declared.filter(|(position, _)| !self.dropped().positions.contains(position)).map(|(_, parameter)| parameter)
    }

    /// Where the rebuild takes what the original takes in `part`. `None` if it takes nothing in that place.
    pub fn moved(&self, part: Slot) -> Option<Slot> {
        let moves = &self.dropped().moves;
        if moves.is_empty() || !self.instructions.convention.integers.iter().any(|it| it.overlaps(part)) {
            return Some(part);
        }
        let (from, to) = moves.iter().find(|(from, _)| from.overlaps(part))?;
        Some(Slot { at: to.at + (part.at - from.at), ..part })
    }

    /// Only where both functions are private, and the original's code and its callers show that it has fewer parameters.
    fn find_dropped(&self) -> Option<Dropped> {
        let convention = &self.instructions.convention;
        let original = self.rebuilt.original;
        let prototype = self.rebuilt.linked.described.types.prototypes.get(&self.rebuilt.entry)?;
        if !self.are_both_private() || prototype.variadic || convention.machine.windows {
            return None;
        }
        let reads = |address: u64, register: Slot| self.interface(address).reads.iter().any(|it| it.is_in(register));
        let mut dropped = Dropped::default();
        let mut theirs = convention.integers.iter();
        let mut ours = convention.integers.iter();
        for (position, (_, kind)) in prototype.parameters.iter().enumerate() {
            if matches!(kind, Type::Float(_)) {
                continue;
            }
            convention.scalar_size(kind).filter(|size| *size <= convention.word)?;
            let register = *theirs.next()?;
            if reads(self.rebuilt.entry, register) {
                dropped.moves.push((*ours.next()?, register));
            } else {
                dropped.positions.push(position);
            }
        }
        let is_moved = dropped.moves.iter().any(|(from, to)| from != to);
        let reads_all = dropped.moves.iter().all(|(from, _)| reads(original, *from));
        let mut freed = ours.take(dropped.positions.len());
        (is_moved && reads_all && !freed.any(|it| reads(original, *it) || self.is_offered(original, *it)))
            .then_some(dropped)
    }

    fn are_both_private(&self) -> bool {
        let rebuilt = &self.rebuilt;
        let is_static = rebuilt.defined(rebuilt.entry).is_some_and(|defined| !defined.is_global);
        let is_exported = self.original.function(rebuilt.original).is_none_or(|function| function.is_exported);
        let mut uses = self.original.references.iter().filter(|reference| reference.to == rebuilt.original);
        is_static
            && !rebuilt.stands_alone
            && !is_exported
            && !self.original.callers(rebuilt.original).is_empty()
            && uses.all(|reference| reference.kind <= ReferenceKind::Jump)
    }
}
