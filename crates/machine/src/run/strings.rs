//! The C library's functions on memory and text, carried out here, so that a call equals its inlined work.

use super::side::{Halt, Side};
use super::state::State;
use super::watcher::Watcher;
use crate::code::lift::number;
use crate::code::op::{Operand, Slot};

/// What one side's library calls work with.
pub struct Library<'s, 'a, 'w, W> {
    pub side: &'s mut Side<'a>,
    pub state: &'s mut State<'w>,
    pub watcher: &'s mut W,
}

impl<W: Watcher> Library<'_, '_, '_, W> {
    fn scratch(&self, size: u8) -> Slot {
        Slot { at: self.side.world.instructions.registers.temporaries.end - 16, size }
    }

    fn pointer(&self, address: u64) -> Operand {
        number(address, self.side.world.instructions.convention.word)
    }

    fn spend(&mut self, fuel: u64) -> Result<(), Halt> {
        self.side.fuel = self.side.fuel.checked_sub(fuel).ok_or(Halt::OutOfFuel)?;
        Ok(())
    }

    fn load(&mut self, address: u64, size: u8) -> Result<Slot, Halt> {
        self.spend(2)?;
        let out = self.scratch(size);
        let site = self.side.address();
        self.side.load(out, self.pointer(address), site + u64::from(size), Some(site), self.state, self.watcher)?;
        Ok(out)
    }

    fn store(&mut self, address: u64, value: Operand) -> Result<(), Halt> {
        self.spend(2)?;
        let site = self.side.address();
        self.side.store(self.pointer(address), value, Some(site), self.state, self.watcher)
    }

    fn byte(&mut self, address: u64) -> Result<u8, Halt> {
        let out = self.load(address, 1)?;
        Ok(self.side.get(out) as u8)
    }

    /// The bytes at `address` up to the first that is `end`, and at most `most` of them.
    pub fn bytes(&mut self, address: u64, most: u64, end: Option<u8>) -> Result<Vec<u8>, Halt> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < most {
            let byte = self.byte(address.wrapping_add(bytes.len() as u64))?;
            if Some(byte) == end {
                break;
            }
            bytes.push(byte);
        }
        Ok(bytes)
    }

    pub fn length(&mut self, address: u64, most: u64) -> Result<u64, Halt> {
        Ok(self.bytes(address, most, Some(0))?.len() as u64)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Halt> {
        (address..=u64::MAX).zip(bytes).try_for_each(|(address, byte)| self.store(address, number((*byte).into(), 1)))
    }

    /// Each piece of `size` bytes, by its offset and size.
    fn pieces(&mut self, size: u64) -> Result<Vec<(u64, u8)>, Halt> {
        if size > self.side.fuel {
            return Err(Halt::OutOfFuel);
        }
        let word = self.side.world.instructions.convention.word;
        let whole = size - size % u64::from(word);
        Ok((0..whole)
            .step_by(word.into())
            .map(|offset| (offset, word))
            .chain((whole..size).map(|offset| (offset, 1)))
            .collect())
    }

    pub fn copy(&mut self, to: u64, from: u64, size: u64, may_overlap: bool) -> Result<(), Halt> {
        if !may_overlap && to != from && to.abs_diff(from) < size {
            return Err(Halt::Crash("copies between buffers that overlap, where only memmove may".into()));
        }
        let mut pieces = self.pieces(size)?;
        if to > from && to - from < size {
            pieces.reverse();
        }
        for (offset, size) in pieces {
            let value = self.load(from.wrapping_add(offset), size)?;
            self.store(to.wrapping_add(offset), value.into())?;
        }
        Ok(())
    }

    pub fn fill(&mut self, to: u64, byte: u8, size: u64) -> Result<(), Halt> {
        for (offset, size) in self.pieces(size)? {
            self.store(to.wrapping_add(offset), number(u64::from_le_bytes([byte; 8]), size))?;
        }
        Ok(())
    }

    fn compare(&mut self, [a, b]: [u64; 2], most: u64, ends_at_zero: bool) -> Result<u64, Halt> {
        for offset in 0..most {
            let x = self.byte(a.wrapping_add(offset))?;
            let y = self.byte(b.wrapping_add(offset))?;
            if x != y {
                for (address, other, byte) in [(a, b, y), (b, a, x)] {
                    let text = self.side.world.constant_text(other + offset).map(|text| [text, &[0]].concat());
                    self.watcher.missed(self.state.renewed, address + offset, &text.unwrap_or(vec![byte]));
                }
                if !ends_at_zero {
                    // It may read all of both.
                    for start in [a, b] {
                        self.side.admit(start, most.min(1 << 16), "reads", None, self.state)?;
                    }
                }
                return Ok(if x < y { u64::MAX } else { 1 });
            }
            if x == 0 && ends_at_zero {
                break;
            }
        }
        Ok(0)
    }

    /// The result of the function `name`.
    pub fn carry_out(&mut self, name: &str, [a, b, c]: [u64; 3]) -> Result<u64, Halt> {
        let find = |start: u64, place: Option<usize>| place.map_or(0, |place| start + place as u64);
        Ok(match name {
            "memcpy" | "memmove" | "mempcpy" => {
                self.copy(a, b, c, name == "memmove")?;
                if name == "mempcpy" { a.wrapping_add(c) } else { a }
            }
            "memset" => self.fill(a, b as u8, c).map(|()| a)?,
            "bzero" => self.fill(a, 0, b).map(|()| 0)?,
            "strcpy" | "stpcpy" | "strcat" => {
                let start = if name == "strcat" { a + self.length(a, u64::MAX)? } else { a };
                let length = self.length(b, u64::MAX)?;
                self.copy(start, b, length + 1, false)?;
                if name == "stpcpy" { a + length } else { a }
            }
            "strncpy" => {
                let length = self.length(b, c)?;
                self.copy(a, b, length, false)?;
                self.fill(a + length, 0, c - length).map(|()| a)?
            }
            "strlen" => self.length(a, u64::MAX)?,
            "strnlen" => self.length(a, b)?,
            "strcmp" => self.compare([a, b], u64::MAX, true)?,
            "strncmp" => self.compare([a, b], c, true)?,
            "memcmp" => self.compare([a, b], c, false)?,
            "memchr" => {
                let before = self.bytes(a, c, Some(b as u8))?.len();
                self.watcher.missed(self.state.renewed, a, &[b as u8]);
                find(a, Some(before).filter(|before| (*before as u64) < c))
            }
            _ => {
                let text = [self.bytes(a, u64::MAX, Some(0))?, vec![0]].concat();
                let is_wanted = |byte: &u8| *byte == b as u8;
                self.watcher.missed(self.state.renewed, a, &[b as u8]);
                find(
                    a,
                    if name == "strchr" { text.iter().position(is_wanted) } else { text.iter().rposition(is_wanted) },
                )
            }
        })
    }
}
