//! Compares what the two sides hold at one moment: arguments, results, memory, and the locals that those lead to.

use std::collections::BTreeSet;

use super::frames::{Lent, PADDING};
use super::pair::{End, Observed, Pair};
use super::side::{ORIGINAL, REBUILD, Side};
use super::watcher::{Held, Watcher};
use crate::code::convention::Passed;
use crate::code::op::{Kind, Slot, mask};
use crate::world::library::Import;

impl<W: Watcher> Pair<'_, '_, W> {
    pub(super) fn compare_argument(&mut self, what: Observed, part: Passed) -> Result<(), End> {
        let part = self.widened(part);
        let values = self.both(|side, state, watcher| side.argument(&[part], state, watcher))?;
        let held = [ORIGINAL, REBUILD].map(|side| match part {
            Passed::Register(slot) => Held::Register(slot),
            Passed::Stack { offset, size } => Held::Memory { address: self.sides[side].stack_pointer() + offset, size },
        });
        self.compare(what, values, held, false)?;
        if values.iter().all(|value| self.world.layout.is_frame(*value)) {
            self.compare_reach(part, values.map(|value| value as u64))?;
        }
        Ok(())
    }

    /// A local must have room for what the callee is seen to do with it, if the original's may have.
    fn compare_reach(&mut self, place: Passed, [a, b]: [u64; 2]) -> Result<(), End> {
        let [ours, theirs] = &self.sides;
        let Some((call, _)) = ours.here() else { return Ok(()) };
        let needed = self.world.reach(call.body.address, call.index, place);
        if needed == 0 || needed > ours.extent_at(a) {
            return Ok(());
        }
        match theirs.local_at(b) {
            Some((name, end)) if end - b < needed => self.differ_in_size(name, needed, end - b),
            _ => Ok(()),
        }
    }

    fn differ_in_size(&mut self, name: String, needed: u64, size: u64) -> Result<(), End> {
        self.local = Some(name);
        self.differ(Observed::LocalSize, [format!("at least {needed} bytes"), format!("{size} bytes")])
    }

    /// The whole word, if each side has a local's address in it. Half of such an address says nothing.
    fn widened(&self, part: Passed) -> Passed {
        let word = self.world.instructions.convention.word;
        let whole = match part {
            _ if part.size() >= word => return part,
            Passed::Register(slot) => Passed::Register(Slot { size: word, ..slot }),
            Passed::Stack { offset, .. } => Passed::Stack { offset, size: word },
        };
        let value = |side: &Side<'_>| match whole {
            Passed::Register(slot) => side.get(slot),
            Passed::Stack { offset, size } => side.frame.read(side.stack_pointer() + offset, size).0,
        };
        if word == 8 && self.sides.iter().all(|side| self.world.layout.is_frame(value(side))) { whole } else { part }
    }

    /// A local that a library function fills must have room for that, if the original's has.
    pub(super) fn compare_room(&mut self, imports: [&Import; 2]) -> Result<(), End> {
        let Some(filled) = imports[0].fills else { return Ok(()) };
        if imports[0].name != imports[1].name {
            return Ok(());
        }
        let values = self.both(|side, state, watcher| side.parameters(imports[side.place], state, watcher))?;
        let [a, b] = values.map(|arguments| arguments[filled.at] as u64);
        let needed = filled.size(|position| values[ORIGINAL][position] as u64);
        let Some((name, end)) = self.sides[REBUILD].local_at(b).filter(|(_, end)| end - b < needed) else {
            return Ok(());
        };
        if self.sides[ORIGINAL].room_at(a).is_none_or(|room| room < needed) {
            return Ok(());
        }
        self.differ_in_size(name, needed, end - b)
    }

    pub(super) fn compare_results(&mut self) -> Result<(), End> {
        let convention = &self.world.instructions.convention;
        for result in &self.plan.results {
            let mut values = [ORIGINAL, REBUILD].map(|side| self.sides[side].get(result.register));
            if let Some((size, is_signed)) = result.narrow
                && values[0] != values[1]
            {
                let bits = u32::from(size) * 8;
                let kind = if is_signed { Kind::SignExtend } else { Kind::Copy };
                values[1] = kind.apply(values[1] & mask(bits), 0, bits, u32::from(result.register.size) * 8);
            }
            self.compare(Observed::Result(result.register), values, [Held::Register(result.register); 2], false)?;
        }
        if convention.pushed() > 0 && self.sides[REBUILD].code == REBUILD {
            let start = self.world.layout.stack() + convention.pushed();
            let popped =
                [ORIGINAL, REBUILD].map(|side| u128::from(self.sides[side].stack_pointer().wrapping_sub(start)));
            self.compare(Observed::Popped, popped, [Held::Register(convention.stack.low(4)); 2], false)?;
        }
        Ok(())
    }

    /// Compares every byte that either side has written since the last time, or only those of the word at `only`.
    pub(super) fn compare_memory(&mut self, only: Option<u64>) -> Result<(), End> {
        let places: BTreeSet<u64> = match only {
            Some(place) => [place].into(),
            None => self.sides.iter().flat_map(|side| side.written.places()).collect(),
        };
        let word = self.world.instructions.convention.word;
        for address in places.into_iter().flat_map(|place| (place..place + 8).step_by(word.into())) {
            let present = self.sides.iter().fold(0, |all, side| all | side.written.read(address, word).1);
            for (offset, size) in runs(present, word) {
                let address = address + offset;
                let values = self.both(|side, state, watcher| side.peek(address, size, state, watcher))?;
                self.compare(Observed::Memory { address, size }, values, [Held::Memory { address, size }; 2], true)?;
            }
        }
        Ok(())
    }

    /// Compares the locals that this call can reach. One of them may lead to another.
    pub(super) fn compare_locals(&mut self) -> Result<(), End> {
        let word = self.world.instructions.convention.word;
        for number in 0..self.sides[ORIGINAL].lent.len() {
            if self.sides.iter().all(|side| side.lent[number].is_kept) && !self.shown.contains(&number) {
                self.shown.push(number);
            }
        }
        let mut done = 0;
        while let Some(number) = self.shown.get(done).copied() {
            done += 1;
            let [ours, theirs] = [ORIGINAL, REBUILD].map(|side| self.sides[side].lent[number].clone());
            let mut offsets = BTreeSet::new();
            for (side, lent) in self.sides.iter().zip([&ours, &theirs]) {
                let bytes =
                    side.frame.places().flat_map(|place| place..place + 8).filter(|byte| lent.own.contains(byte));
                offsets.extend(bytes.map(|byte| (byte - lent.own.start) / u64::from(word) * u64::from(word)));
            }
            for start in offsets {
                let size = (ours.size() - start).min(word.into()) as u8;
                let mut present = self.sides[ORIGINAL].frame.read(ours.own.start + start, size).1;
                // What the original never set, no callee may read.
                if ours.call > 0 {
                    present |= self.sides[REBUILD].frame.read(theirs.own.start + start, size).1;
                }
                for (offset, size) in runs(present, word) {
                    let addresses = [&ours, &theirs].map(|lent| lent.own.start + start + offset);
                    let values =
                        self.both(|side, state, watcher| side.peek(addresses[side.place], size, state, watcher))?;
                    let held = addresses.map(|address| Held::Memory { address, size });
                    self.compare(Observed::Local(addresses[0]), values, held, ours.is_kept)?;
                }
            }
        }
        Ok(())
    }

    /// With `is_kept`, a local that the values point to stays within every later call's reach.
    pub(super) fn compare(
        &mut self,
        what: Observed,
        values: [u128; 2],
        held: [Held; 2],
        is_kept: bool,
    ) -> Result<(), End> {
        let size = match held[0] {
            Held::Register(slot) => slot.size,
            Held::Memory { size, .. } => size,
        };
        let [a, b] = values;
        let layout = self.world.layout;
        let is_word = size == self.world.instructions.convention.word;
        // A number may fall below the stack pointer by chance.
        let is_number = a == b && a < self.sides[ORIGINAL].stack_pointer().into();
        if is_word && layout.is_frame(a) && layout.is_frame(b) && !is_number {
            return self.lend([a as u64, b as u64], is_kept);
        }
        if a == b {
            self.watcher.agreed(held, a, &self.state);
            return Ok(());
        }
        if is_word && self.world.is_same_text(a as u64, b as u64) {
            return Ok(());
        }
        let own = self.world.rebuilt.defined(b as u64 & !u64::from(self.world.is_thumb(b as u64)));
        if let Some(own) = own
            && is_word
            && self.world.original.memory.region(a as u64).is_some()
            && self.is_unnamed(a as u64, own)
        {
            return Err(End::Unsettled(
                own.name.clone(),
                self.world.original.shown(a as u64 - (b as u64 - own.address)),
            ));
        }
        let what = match what {
            Observed::Local(_) => {
                let Held::Memory { address, .. } = held[REBUILD] else { return Ok(()) };
                self.local = self.sides[REBUILD].local_at(address).map(|(name, _)| name);
                what
            }
            _ => what,
        };
        let texts = values.map(|value| {
            if layout.is_frame(value) { "a local's address".into() } else { self.world.value_text(value, size) }
        });
        let differing = (0..size).filter(|byte| (a ^ b) >> (8 * byte) & 0xff != 0);
        self.differ_in(what, differing.fold(0, |bytes, byte| bytes | 1 << byte), texts)
    }

    /// Whether a function or table of the rebuild's own could be what the original has at `address`.
    fn is_unnamed(&self, address: u64, own: &native::Defined) -> bool {
        let label = self.world.label(self.world.resolve(address));
        let has_pointers = !self.world.rebuilt.linked.memory.patches_in(own.address..own.address + own.size).is_empty();
        if own.is_function { label.starts_with("sub_") } else { label.starts_with("data_") && has_pointers }
    }

    fn lend(&mut self, addresses: [u64; 2], is_kept: bool) -> Result<(), End> {
        let [a, b] = addresses;
        let [ours, theirs] = &self.sides;
        let is_same = |(x, y): (&Lent, &Lent)| x.own.start == a && y.own.start == b;
        let number = match ours.lent.iter().zip(&theirs.lent).rposition(is_same) {
            Some(number) => number,
            None => {
                let local = theirs.local_at(b);
                let end = local.as_ref().map_or_else(|| theirs.end_of_locals(b), |(_, end)| *end);
                let size = (end - b).min(ours.end_of_locals(a) - a);
                if let Some(((name, _), room)) =
                    local.clone().zip(ours.room_at(a)).filter(|(_, room)| *room > end - b + PADDING)
                {
                    self.local = Some(name);
                    self.differ(Observed::LocalSize, [format!("about {room} bytes"), format!("{} bytes", end - b)])?;
                }
                self.has_unknown_local |= local.is_none() && self.sides[REBUILD].code == REBUILD;
                for (side, start) in self.sides.iter_mut().zip(addresses) {
                    side.lent.push(Lent { own: start..start + size, original: a, call: 0, is_kept: false });
                }
                self.sides[ORIGINAL].lent.len() - 1
            }
        };
        for side in &mut self.sides {
            side.lent[number].is_kept |= is_kept;
        }
        if !self.shown.contains(&number) {
            self.shown.push(number);
        }
        Ok(())
    }

    /// The call may have changed memory, and each local that it could reach.
    pub(super) fn renew(&mut self) {
        self.state.remember(&self.sides[ORIGINAL].written);
        self.state.renewed = self.state.calls;
        for side in &mut self.sides {
            side.written.clear();
            side.copied.clear();
            for number in &self.shown {
                let taken = side.frame.take(&side.lent[*number].own);
                if side.place == ORIGINAL {
                    self.state.remember(&taken);
                }
                side.lent[*number].call = self.state.calls;
            }
        }
        self.shown.clear();
        self.watcher.renewed();
    }
}

/// The runs of bytes in a word that `present` marks, each of a size that a number can have: offset and size.
pub(super) fn runs(present: u128, word: u8) -> Vec<(u64, u8)> {
    let mut runs = Vec::new();
    let mut offset = 0;
    while offset < word {
        let length = ((present >> (offset * 8)).trailing_ones() / 8) as u8;
        if length > 0 {
            runs.push((offset.into(), 1 << length.ilog2()));
        }
        offset += 1 << length.max(1).ilog2();
    }
    runs
}
