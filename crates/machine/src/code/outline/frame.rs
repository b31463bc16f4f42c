//! The places in its frame that a function works on, and what it pushes.

use super::{Byte, Facts, Reader};
use crate::code::op::{Kind, Op, Operand, Slot};

/// A frame that is aligned anew lies at no known distance from the old one, so its offsets are kept this far apart.
const REALIGNED: i64 = 1 << 28;
/// No more bytes than this are counted as pushed for one call.
const MOST_PUSHED: u64 = 512;

impl Reader<'_> {
    /// The place in the frame that a computation gives the address of.
    pub(super) fn locate(
        &mut self,
        facts: &mut Facts,
        index: usize,
        kind: Kind,
        out: Slot,
        [a, b]: [Operand; 2],
    ) -> Option<i64> {
        let body = self.body;
        let number =
            |operand: Operand| body.number(index, operand).map(|value| native::sign_extend(value, operand.bits()));
        let offset = match (kind, facts.offset(a), facts.offset(b)) {
            (Kind::Copy, offset, _) if out.size == self.convention.word => offset,
            (Kind::Add | Kind::Or, Some(offset), _) => number(b).map(|more| offset.wrapping_add(more)),
            (Kind::Add, _, Some(offset)) => number(a).map(|more| offset.wrapping_add(more)),
            (Kind::Subtract, Some(offset), _) => number(b).map(|less| offset.wrapping_sub(less)),
            (Kind::And, Some(offset), _) => number(b).map(|_| offset.wrapping_sub(REALIGNED)),
            _ => None,
        };
        self.outline.is_framed[index] = offset.is_some();
        if out == self.convention.stack && facts.pushed > 0 {
            let lowered = match kind {
                Kind::Subtract => number(b),
                Kind::Add => number(b).map(i64::wrapping_neg),
                _ => None,
            };
            let pushed = lowered.map_or(0, |lowered| facts.pushed.saturating_add_signed(lowered));
            facts.pushed = pushed.min(MOST_PUSHED);
        }
        let Some(offset) = offset else {
            if kind == Kind::Add {
                self.outline.local_starts.extend(facts.offset(a).or(facts.offset(b)));
            }
            return None;
        };
        // Unoptimised code has locals that it never reads. It reaches them from its frame pointer.
        let frame_pointer = self.convention.numbered[1].1.into();
        if out == self.convention.stack {
            facts.stored.retain(|stored| *stored >= offset);
        } else if kind != Kind::Copy && [a, b].contains(&frame_pointer) {
            self.held.insert(offset);
        }
        self.note_place(out, offset);
        Some(offset)
    }

    fn note_place(&mut self, out: Slot, offset: i64) {
        self.outline.frame_offsets.insert(offset);
        if out == self.convention.stack && offset < 0 {
            self.outline.frame_size = self.outline.frame_size.max(offset.unsigned_abs() % REALIGNED as u64);
        }
        if self.world.instructions.registers.is_scratch(out) {
            return;
        }
        self.outline.local_starts.insert(offset);
        if self.convention.numbered.iter().all(|(_, register)| *register != out) {
            self.takes_frame_address = true;
        }
        if out != self.convention.stack && offset >= self.convention.first_stack_argument.cast_signed() {
            // Where there is a link register, a frame pointer may hold the address of the first argument.
            self.outline.takes_argument_address |=
                out != self.convention.numbered[1].1 || self.convention.link.is_none();
        }
    }

    /// The top of the stack is a known place even where the frame's size is not.
    fn note_access(&mut self, facts: &Facts, index: usize, address: Operand) {
        self.uses(facts, address);
        self.outline.is_framed[index] = facts.offset(address).is_some() || address == self.convention.stack.into();
    }

    pub(super) fn load(&mut self, facts: &mut Facts, index: usize, out: Slot, address: Operand) {
        self.note_access(facts, index, address);
        let Some(start) = facts.offset(address) else {
            self.outline.addressed.extend(facts.local_of(address));
            return facts.write(out, &[], None);
        };
        let offsets = self.stack_bytes(start, out.size);
        let popped_by = self.popped_by(index);
        // A pop whose value nothing reads only takes an argument or padding off the stack.
        if popped_by.is_none_or(|writer| self.body.live.is_used_here[writer]) {
            self.loaded.extend(&offsets);
        }
        if popped_by.is_none() {
            self.held.extend(&offsets);
        }
        let mut arguments = Vec::new();
        for offset in offsets {
            let is_argument = offset >= self.convention.first_stack_argument as i64;
            let carried = facts.carried.get(&Byte::Stack(offset)).copied();
            arguments.push(carried.or(is_argument.then_some(Byte::Stack(offset))));
        }
        facts.write(out, &arguments, None);
        facts.point(Byte::Register(out.at as usize), facts.within.get(&Byte::Stack(start)).copied());
    }

    /// If the load at `index` is part of an x86 `pop`, the op that fills its register.
    fn popped_by(&self, index: usize) -> Option<usize> {
        let stack = self.convention.stack;
        let instruction = self.body.instruction(index);
        let raises = self.body.ops[instruction.clone()].iter().any(|op| op.output() == Some(stack));
        if self.convention.link.is_some() || !raises {
            return None;
        }
        let is_register = |out: Slot| out != stack && !self.world.instructions.registers.is_scratch(out);
        instruction.rev().find(|writer| self.body.ops[*writer].output().is_some_and(is_register))
    }

    /// The offsets of a value's bytes, the least significant first.
    fn stack_bytes(&self, start: i64, size: u8) -> Vec<i64> {
        let mut offsets: Vec<_> = (0..size).map(|place| start.wrapping_add(place.into())).collect();
        if self.convention.is_big_endian() {
            offsets.reverse();
        }
        offsets
    }

    pub(super) fn store(&mut self, facts: &mut Facts, index: usize, address: Operand, value: Operand) {
        self.note_access(facts, index, address);
        let is_saved = facts.is_untouched(value);
        let is_at_top = address == self.convention.stack.into();
        let calls = self.body.ops[self.body.instruction(index)].iter().any(|op| matches!(op, Op::Call { .. }));
        if is_at_top && !is_saved && !calls && self.follows_lowering(index) {
            facts.pushed = facts.pushed.max(u64::from(value.size()).next_multiple_of(self.convention.word.into()));
        }
        let local = facts.local_of(value);
        let Some(start) = facts.offset(address) else {
            self.outline.has_effects = true;
            self.outline.addressed.extend(local);
            facts.filled.extend(facts.local_of(address));
            return self.uses(facts, value);
        };
        self.outline.local_starts.insert(start);
        facts.point(Byte::Stack(start), local);
        let arguments = facts.carried_by(value);
        self.spilled.extend(arguments.iter().flatten());
        let is_padding = self.is_padding(facts, index);
        for (place, offset) in self.stack_bytes(start, value.size()).into_iter().enumerate() {
            facts.carry(Byte::Stack(offset), arguments.get(place).copied().flatten());
            if is_saved {
                self.held.insert(offset);
            } else if !is_padding {
                facts.stored.insert(offset);
            }
        }
    }

    /// Whether the store at `index` pushes a register that holds nothing, which only aligns the stack.
    fn is_padding(&self, facts: &Facts, index: usize) -> bool {
        let ops = &self.body.ops[self.body.instruction(index)];
        let is_empty = |input: Slot| facts.marks.get(&input).is_some_and(|mark| !mark.is_defined);
        self.convention.word == 8 && ops.iter().flat_map(Op::inputs).any(is_empty)
    }

    /// Whether the store at `index` is a push: it, or one of the few instructions before it, has just made room.
    fn follows_lowering(&self, index: usize) -> bool {
        const NEAR: u64 = 16;
        let start = self.body.addresses.partition_point(|address| address + NEAR < self.body.addresses[index]);
        self.convention.pushed() > 0
            && self.body.ops[start..index].iter().any(|op| {
                matches!(*op, Op::Compute { kind: Kind::Subtract, out, b, .. }
                    if out == self.convention.stack && b.number().is_some_and(|room| room <= NEAR))
            })
    }
}
