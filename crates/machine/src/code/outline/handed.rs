//! Structs that a call passes on the stack.
//!
//! What is written at the bottom of the frame, and is neither read again nor passed by its address, is there for the
//! callee. So pointers into the frame are followed, to tell the ones that are only written through.

use native::Processor;

use super::{Byte, Facts, Reader, Site};
use crate::code::convention::{Convention, Passed};
use crate::code::op::{Kind, Operand};

/// Only a run shows how much was copied.
#[derive(Clone, Debug)]
pub struct Copied {
    /// How many bytes there are from the first argument to the first local.
    pub room: u64,
    /// Those of them that were written at known places, counted from the first.
    pub stored: Vec<u64>,
}

impl Facts {
    /// Where the local starts that `operand` may point into.
    pub(super) fn local_of(&self, operand: Operand) -> Option<i64> {
        self.offset(operand).or_else(|| self.within.get(&Byte::Register(operand.slot()?.at as usize)).copied())
    }

    pub(super) fn local_of_result(&self, kind: Kind, [a, b]: [Operand; 2]) -> Option<i64> {
        match kind {
            Kind::Copy | Kind::And | Kind::Or => self.local_of(a),
            Kind::Add => self.local_of(a).or(self.local_of(b)),
            Kind::Subtract if self.local_of(b).is_none() => self.local_of(a),
            _ => None,
        }
    }

    pub(super) fn point(&mut self, place: Byte, local: Option<i64>) {
        match local {
            Some(local) => self.within.insert(place, local),
            None => self.within.remove(&place),
        };
    }

    /// `destination` is the local that the callee has copied to, if that is all that it does.
    pub(super) fn return_from_call(&mut self, convention: &Convention, destination: Option<i64>) {
        let Some(destination) = destination else {
            self.stored.clear();
            return self.filled.clear();
        };
        self.stored.retain(|offset| *offset >= destination);
        self.filled.insert(destination);
        self.point(Byte::Register(convention.results[0].at as usize), Some(destination));
    }
}

impl Reader<'_> {
    pub(super) fn join_pointers(&mut self, joined: &mut Facts, more: &Facts) {
        let mut pointers: Vec<_> = more.within.iter().map(|(place, local)| (*place, *local)).collect();
        for (register, offset) in joined.frame.iter().chain(&more.frame) {
            let is_lost = joined.frame.get(register) != more.frame.get(register);
            let is_scratch = self.world.instructions.registers.is_scratch(*register);
            if is_lost && !is_scratch && *register != self.convention.stack {
                pointers.push((Byte::Register(register.at as usize), *offset));
            }
        }
        joined.frame.retain(|register, offset| more.frame.get(register) == Some(offset));
        for (place, local) in pointers {
            // A pointer that moves through a local starts at its lowest place.
            let known = joined.within.entry(place).or_insert(local);
            *known = local.min(*known);
        }
        joined.filled.extend(&more.filled);
    }

    /// Notes the locals whose addresses a callee may get. Gives the one that it only copies to.
    pub(super) fn pass_pointers(&mut self, facts: &mut Facts, callee: Option<u64>) -> Option<i64> {
        let import = callee.and_then(|callee| self.world.import(callee));
        let copier = import.filter(|import| ["memcpy", "memmove", "memset"].contains(&import.name.as_str()));
        let first = copier.and_then(|import| import.parameters.first()?.first().copied());
        let mut destination = None;
        if let Some(Passed::Stack { offset, .. }) = first
            && let Some(stack) = facts.frame.get(&self.convention.stack)
        {
            destination = facts.within.remove(&Byte::Stack(stack + offset.cast_signed()));
        }
        for register in &self.convention.arguments {
            let Some(local) = facts.local_of((*register).into()) else { continue };
            let is_left_by_copy = facts.filled.contains(&local) && facts.marks[register].offered == 0;
            if first == Some(Passed::Register(*register)) {
                destination = Some(local);
            } else if !is_left_by_copy {
                self.outline.addressed.insert(local);
            }
        }
        let in_frame = facts.within.iter().filter(|(place, _)| matches!(place, Byte::Stack(_)));
        self.outline.addressed.extend(in_frame.map(|(_, local)| *local));
        destination
    }

    /// Says what the call at `site` finds at the bottom of the frame.
    pub(super) fn find_structs(&self, facts: &Facts, site: &mut Site) {
        let start = self.convention.first_stack_argument;
        let Some(stack) = facts.frame.get(&self.convention.stack) else { return };
        let first = stack + start.cast_signed();
        let locals = [&self.outline.addressed, &self.held].map(|places| places.range(first..).next().copied());
        let end = locals.into_iter().flatten().fold(0, i64::min).max(first);
        let room = end.abs_diff(first);
        if facts.filled.range(first..end).next().is_some() {
            let stored = facts.stored.range(first..end).map(|offset| offset.abs_diff(first)).collect();
            site.copied = Some(Copied { room, stored });
        }
        let machine = self.convention.machine;
        let written = site.pushed.min(room);
        // One word alone may only align the stack.
        if machine.processor != Processor::X86_64 || machine.windows || written < 16 {
            return;
        }
        // A number that is pushed, for want of registers, may have junk in its upper half.
        let fills_registers = self.convention.integers[4..].iter().any(|register| site.marks[register].offered > 0);
        let may_be_numbers = site.pushed_at_most >= written && fills_registers;
        for offset in (0..written).step_by(8) {
            let is_whole = !may_be_numbers && facts.stored.contains(&(first + offset.cast_signed() + 7));
            site.handed.push(Passed::Stack { offset: start + offset, size: if is_whole { 8 } else { 4 } });
        }
    }
}
