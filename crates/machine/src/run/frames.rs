//! Locals. The two frames differ, so a local whose address a callee gets is known by its content.

use std::ops::Range;

use native::{FrameBase, Local, Type};

use super::compare::runs;
use super::side::{Halt, Side};
use crate::code::op::{Op, mask};
use crate::code::outline::Copied;
use crate::world::layout::Area;
use crate::world::{CANARY, World};

/// A local of the original's may be followed by this much padding.
pub const PADDING: u64 = 31;

/// A local that a callee, or memory, has the address of.
#[derive(Clone, Debug)]
pub struct Lent {
    pub own: Range<u64>,
    /// Where it starts in the original's frame.
    pub original: u64,
    /// The last call that may have changed it, or zero.
    pub call: u32,
    /// Its address is in memory, so every call can reach it.
    pub is_kept: bool,
}

impl Lent {
    pub fn size(&self) -> u64 {
        self.own.end - self.own.start
    }
}

/// A function under way: its address, its first stack pointer, and its stack and frame pointers now.
pub type Frame = (u64, u64, [u64; 2]);

/// The rebuild's locals in these frames, by its debug information.
pub fn locals(world: &World, frames: impl Iterator<Item = Frame>) -> Vec<(&Local, Range<u64>)> {
    let convention = &world.instructions.convention;
    let mut found = Vec::new();
    for (function, stack, pointers) in frames {
        for local in world.rebuilt.linked.described.locals.iter().filter(|local| local.function == function) {
            let base = match local.base {
                FrameBase::Caller => stack + convention.pushed(),
                FrameBase::Register(number) => {
                    let Some(which) = convention.numbered.iter().position(|(known, _)| *known == number) else {
                        continue;
                    };
                    pointers[which]
                }
            };
            let start = base.wrapping_add_signed(local.offset);
            found.push((local, start..start.wrapping_add(world.size_of(&local.kind))));
        }
    }
    found
}

impl Side<'_> {
    fn frames(&self) -> impl Iterator<Item = Frame> {
        self.calls.iter().map(|call| (call.body.address, call.stack, call.pointers))
    }

    /// The rebuild's local at `address`: its name, and where it ends.
    pub fn local_at(&self, address: u64) -> Option<(String, u64)> {
        let locals = locals(self.world, self.frames());
        let (local, range) = locals.iter().find(|(_, range)| range.contains(&address))?;
        Some((crate::world::names::offset_from(&local.name, address - range.start), range.end))
    }

    /// An instruction that indexes one local must stay in it.
    pub fn stay_in_local(&mut self, address: u64, size: u64, indexer: u64) -> Result<(), Halt> {
        if !self.world.is_rebuilds(indexer) {
            return Ok(());
        }
        let convention = &self.world.instructions.convention;
        let numbered = &convention.numbered;
        let pointers = [0, 1].map(|which| self.get(numbered[which].1) as u64);
        let mut frames: Vec<_> = self.frames().collect();
        if self.here().is_some_and(|(call, _)| call.body.addresses[call.index] != indexer)
            && let Some(frame) = frames.last_mut()
        {
            frame.2 = pointers;
        }
        let locals = locals(self.world, frames.into_iter());
        let before = self.indexed.iter().find(|(known, _)| *known == indexer).map(|(_, start)| *start);
        let holder = locals.iter().find(|(_, range)| range.contains(&address));
        let arrays = locals.iter().filter(|(local, _)| matches!(local.kind, Type::Array(..)));
        let nearest = arrays.min_by_key(|(_, range)| address.abs_diff(range.end).min(address.abs_diff(range.start)));
        // Outside x86, one instruction may reach two neighbouring numbers.
        let is_paired = |range: &Range<u64>| range.end - range.start <= 8 && convention.link.is_some();
        let is_passed = |range: &Range<u64>| Some(range.start) == before && address == range.end && !is_paired(range);
        let earlier = locals.iter().find(|(_, range)| is_passed(range));
        // `va_arg` reads saved registers, which no local names.
        let prototypes = &self.world.rebuilt.linked.described.types.prototypes;
        let is_variadic =
            || self.calls.iter().any(|call| prototypes.get(&call.body.address).is_some_and(|it| it.variadic));
        let (local, range) = match (earlier, holder, nearest) {
            (Some(overrun), ..) => overrun,
            (_, Some((_, range)), _) if address + size <= range.end => {
                self.indexed.retain(|(known, _)| *known != indexer);
                self.indexed.push((indexer, range.start));
                return Ok(());
            }
            (_, None, _) if is_variadic() => return Ok(()),
            (_, Some(overrun), _) | (_, _, Some(overrun)) => overrun,
            (_, None, None) => return Ok(()),
        };
        let distance = (address + size).saturating_sub(range.end).max(range.start.saturating_sub(address));
        Err(Halt::Stray(format!("`{}`, which has {} bytes", local.name, range.end - range.start), distance))
    }

    /// Whether the word at `place` is a saved register, the stack protector's secret or the return address.
    fn is_compilers(&self, place: u64) -> bool {
        let convention = &self.world.instructions.convention;
        let (bytes, _) = self.frame.read(place, convention.word);
        let value = if convention.is_big_endian() { (bytes as u32).swap_bytes().into() } else { bytes };
        convention.kept.iter().any(|register| self.junk_of(*register) == value)
            || value == (CANARY & self.world.layout.top).into()
            || value == self.world.layout.caller().into()
    }

    /// Whether these bytes are on the stack, and some hold no value of the program's. Another frame has others there.
    pub fn is_junk(&self, address: u64, size: u8) -> bool {
        let convention = &self.world.instructions.convention;
        let word = u64::from(convention.word);
        let Some(first) = self.calls.first() else { return false };
        match self.world.layout.area(address) {
            Area::Frame => {
                let makes_calls =
                    || self.calls.last().is_some_and(|it| it.body.ops.iter().any(|op| matches!(op, Op::Call { .. })));
                let is_lent = || self.lent.iter().any(|lent| lent.call > 0 && lent.own.contains(&address));
                let is_unset = self.frame.read(address, size).1 != mask(u32::from(size) * 8) && !is_lent();
                let is_saved =
                    || [address, address + u64::from(size) - 1].iter().any(|at| self.is_compilers(at - at % word));
                // Elsewhere than on x86, registers are restored by loads that look like any others.
                is_unset || convention.link.is_none() && (is_saved() || address < self.stack_pointer() && makes_calls())
            }
            Area::Arguments => !first.outline.reaches_arguments(convention),
            _ => false,
        }
    }

    /// Where the locals above `address` end: at something of the compiler's, or at the frame's top.
    pub fn end_of_locals(&self, address: u64) -> u64 {
        let word = self.world.instructions.convention.word;
        let holder = self.calls.iter().rev().find(|call| call.stack > address);
        let top = holder.map_or(self.world.layout.stack(), |call| call.stack);
        let words = self.frame.places().flat_map(|place| (place..place + 8).step_by(word.into()));
        let ends = words.filter(|place| *place > address && *place < top && self.is_compilers(*place));
        ends.min().unwrap_or(top).max(address)
    }

    /// The offset and size of each piece of the arguments that it has copied for the call at hand.
    /// They end at a local whose address the call gets. Those are `shown`.
    pub fn copied_arguments(&self, known: &Copied, shown: &[usize]) -> Vec<(u64, u8)> {
        let convention = &self.world.instructions.convention;
        let first = self.stack_pointer() + convention.first_stack_argument;
        let locals = shown.iter().filter_map(|number| self.lent[*number].own.start.checked_sub(first));
        let room = locals.fold(known.room, u64::min);
        let mut written = self.copied.clone();
        for offset in &known.stored {
            written.write(first + offset, 1, 0);
        }
        let mut pieces = Vec::new();
        for word in (0..room).step_by(convention.word.into()) {
            let (_, present) = written.read(first + word, (room - word).min(convention.word.into()) as u8);
            for (within, size) in runs(present, convention.word) {
                pieces.push((convention.first_stack_argument + word + within, size));
            }
        }
        pieces
    }

    /// The most bytes that the original's local at `address` can have.
    pub fn extent_at(&self, address: u64) -> u64 {
        let Some(holder) = self.calls.iter().rev().find(|call| call.stack > address) else { return 0 };
        let extent = holder.outline.extent_at(address.wrapping_sub(holder.stack).cast_signed());
        extent.min(self.end_of_locals(address) - address)
    }

    /// As [`crate::code::outline::Outline::room_at`].
    pub fn room_at(&self, address: u64) -> Option<u64> {
        let holder = self.calls.iter().rev().find(|call| call.stack > address)?;
        let room = holder.outline.room_at(address.wrapping_sub(holder.stack).cast_signed())?;
        Some(room.min(self.end_of_locals(address) - address))
    }
}
