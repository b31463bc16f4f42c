//! A side's loads and stores: what each address holds, and which of them no right program makes.

use super::side::{Halt, REBUILD, Side};
use super::state::State;
use super::watcher::{Access, Watcher};
use crate::code::op::{Operand, Slot, mask};
use crate::world::Content;
use crate::world::layout::Area;

fn crash(verb: &str, address: u64) -> Halt {
    Halt::Crash(format!("{verb} address {address:#x}"))
}

impl Side<'_> {
    /// `indexer` names the instruction, unless it is known to work on a fixed place in the frame.
    #[inline]
    pub fn load<W: Watcher>(
        &mut self,
        out: Slot,
        pointer: Operand,
        reader: u64,
        indexer: Option<u64>,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<(), Halt> {
        let address = self.get(pointer) as u64;
        self.admit(address, out.size.into(), "reads", indexer, state)?;
        let (value, source) = self.read(address, out.size, reader, state)?;
        if indexer.is_some() && self.code != REBUILD {
            self.has_read_junk |= self.is_junk(address, out.size);
        }
        self.set(out, value);
        watcher.loaded(&Access { side: self.place, pointer, address, size: out.size, value, source }, out, state);
        Ok(())
    }

    /// A value, for a comparison and not for the side's own use.
    pub fn peek<W: Watcher>(&mut self, address: u64, size: u8, state: &mut State<'_>, _: &mut W) -> Result<u128, Halt> {
        Ok(self.read(address, size, address, state)?.0)
    }

    /// The number at `address`, and where its cells are if it comes from the state.
    fn read(
        &mut self,
        address: u64,
        size: u8,
        reader: u64,
        state: &mut State<'_>,
    ) -> Result<(u128, Option<(u32, u64)>), Halt> {
        let area = self.world.layout.area(address);
        let own = if matches!(area, Area::Frame | Area::Arguments) { &self.frame } else { &self.written };
        let (written, present) = own.read(address, size);
        let whole = mask(u32::from(size) * 8);
        if present == whole {
            return Ok((state.in_order(written, size), None));
        }
        let constant = |value: u128, state: &State<'_>| {
            Ok((state.in_order(written | state.in_order(value & whole, size) & !present, size), None))
        };
        let source = match area {
            Area::Object(_) => (state.renewed, address),
            Area::Arguments => (0, address),
            Area::Frame => match self.lent_at(address) {
                lent if size > 1 && lent != self.lent_at(address + u64::from(size) - 1) => {
                    return Ok((self.read_by_bytes(address, size, reader, state)?, None));
                }
                Some((call, start, original)) => (call, original + (address - start)),
                None => return constant(self.junk_at(address), state),
            },
            Area::Thread => match self.world.thread_constant(address) {
                Some(value) => return constant(value.into(), state),
                None if address == self.world.layout.errno() => (state.calls, address),
                None => (state.renewed, address),
            },
            Area::Forbidden => return Err(crash("reads", address)),
            Area::Elsewhere => match self.world.content(address, size) {
                Some(Content::Constant(value) | Content::Own(value)) => return constant(value, state),
                Some(Content::Variable) => (state.renewed, address),
                None if self.world.instructions.convention.word == 4 => (state.renewed, address),
                Some(Content::Gap) if self.world.is_rebuilds(address) => {
                    return Err(Halt::Stray("a constant".into(), 1));
                }
                Some(Content::Gap) | None => return Err(crash("reads", address)),
            },
        };
        let bytes = written | state.read(source.0, source.1, size, reader) & !present;
        Ok((self.own_view(state.in_order(bytes, size))?, Some(source)))
    }

    /// For a local that a call may have changed: the last such call, where the local starts, and where the original's does.
    fn lent_at(&self, address: u64) -> Option<(u32, u64, u64)> {
        let holders = self.lent.iter().filter(|lent| lent.call > 0 && lent.own.contains(&address));
        holders.max_by_key(|lent| lent.call).map(|lent| (lent.call, lent.own.start, lent.original))
    }

    /// For a number that lies only partly in such a local.
    fn read_by_bytes(&mut self, address: u64, size: u8, reader: u64, state: &mut State<'_>) -> Result<u128, Halt> {
        let mut bytes = 0;
        for offset in (0..u64::from(size)).rev() {
            bytes = bytes << 8 | self.read(address + offset, 1, reader, state)?.0;
        }
        Ok(state.in_order(bytes, size))
    }

    /// The state knows a local by the original's address for it. It may hold no other address in the frame.
    fn own_view(&self, value: u128) -> Result<u128, Halt> {
        if !self.world.layout.is_frame(value) {
            return Ok(value);
        }
        let address = value as u64;
        let lent = self.lent.iter().rev().find(|lent| (lent.original..=lent.original + lent.size()).contains(&address));
        let lent = lent.ok_or(Halt::Forged)?;
        Ok((lent.own.start + (address - lent.original)).into())
    }

    #[inline]
    pub fn store<W: Watcher>(
        &mut self,
        pointer: Operand,
        from: Operand,
        indexer: Option<u64>,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<(), Halt> {
        let address = self.get(pointer) as u64;
        let value = self.get(from);
        let size = from.size();
        self.admit(address, size.into(), "writes", indexer, state)?;
        let bytes = state.in_order(value, size);
        match self.world.layout.area(address) {
            Area::Arguments if indexer.is_some() => return Err(Halt::Smash),
            Area::Frame | Area::Arguments => self.frame.write(address, size, bytes),
            Area::Object(_) | Area::Thread => self.written.write(address, size, bytes),
            Area::Forbidden if self.world.layout.is_near_stack(address) => return Err(Halt::Smash),
            Area::Forbidden => return Err(crash("writes", address)),
            Area::Elsewhere => match self.world.content(address, size) {
                Some(Content::Variable | Content::Own(_)) => self.written.write(address, size, bytes),
                None if self.world.instructions.convention.word == 4 => self.written.write(address, size, bytes),
                _ => return Err(crash("writes", address)),
            },
        }
        if self.plan.copies_arguments && indexer.is_some() && self.world.layout.is_frame(address.into()) {
            self.copied.write(address, size, bytes);
        }
        watcher.stored(&Access { side: self.place, pointer, address, size, value, source: None }, from);
        Ok(())
    }

    /// Checks an access against what is known of the bounds of its object.
    #[inline]
    pub fn admit(
        &mut self,
        address: u64,
        size: u64,
        verb: &str,
        indexer: Option<u64>,
        state: &mut State<'_>,
    ) -> Result<(), Halt> {
        match (self.world.layout.area(address), indexer) {
            (Area::Object(number), _) => {
                let end = address + size;
                let (lowest, highest) = state.reach[self.place].entry(number).or_insert((address, end));
                *lowest = address.min(*lowest);
                *highest = end.max(*highest);
                let range = self.world.layout.object_range(number);
                match self.blocks.iter().rev().find(|block| range.contains(&block.start)) {
                    Some(block) if block.is_freed => Err(Halt::Crash(format!("{verb} memory that it has freed"))),
                    Some(block) if address < block.start || end - block.start > block.size => {
                        let offset = address.wrapping_sub(block.start).cast_signed();
                        Err(Halt::Crash(format!("{verb} {size} bytes at offset {offset} of a block of {}", block.size)))
                    }
                    _ => Ok(()),
                }
            }
            (Area::Frame, Some(indexer)) if self.code == REBUILD => self.stay_in_local(address, size, indexer),
            _ => Ok(()),
        }
    }
}
