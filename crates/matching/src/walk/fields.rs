//! Reads the address that the original holds where the rebuild has a site, however the linker rewrote the instruction.

use std::ops::Range;

use native::{Processor, sign_extend};

use super::Walk;
use crate::original::{Bound, THREAD};
use crate::unit::{AARCH64_NOP, Form, Site, Via, adr_distance, number};

#[derive(Clone, Copy, Debug)]
pub(super) enum Seen {
    Address(u64, Via),
    /// From the global offset table, whose place is known only once the whole function is read.
    FromGot(i64, Via),
    Got(u64),
    Page(u64),
    Low(u64, Via),
    /// The linker removed the instruction, and the next one does its work.
    Nothing,
    /// A number that the loader does not move, where the rebuild has an address.
    Number(u64),
    Unknown(&'static str),
}

/// A site, with each side's bytes from the start of its piece.
pub(super) struct Field<'a> {
    pub site: &'a Site,
    /// The site's offset in the piece.
    pub at: usize,
    pub ours: &'a [u8],
    pub theirs: &'a [u8],
    pub base: u64,
}

impl Field<'_> {
    fn place(&self) -> u64 {
        self.base.wrapping_add(self.at as u64)
    }

    fn value(&self, at: usize, width: usize) -> Option<i64> {
        Some(sign_extend(number(self.theirs.get(at..at + width)?), width as u32 * 8))
    }
}

impl Walk<'_> {
    /// What the original has there, and the bytes that this accounts for. `None` if its instruction is another.
    pub(super) fn read_field(&self, field: &Field) -> Option<(Seen, Range<usize>)> {
        let site = field.site;
        let at = field.at;
        let span = at..at + usize::from(site.width);
        if site.relaxable && at >= 2 && field.ours.get(at - 2..at) != field.theirs.get(at - 2..at) {
            return self.read_relaxed(field);
        }
        // In a program the linker rewrites the whole sequence that would call __tls_get_addr.
        let is_rewritten = || field.ours.get(at.saturating_sub(3)..at) != field.theirs.get(at.saturating_sub(3)..at);
        if matches!(site.via, Via::ThreadSlot | Via::ModuleSlot)
            && self.is_program()
            && self.scene.unit.is_x86()
            && is_rewritten()
        {
            let call =
                if self.scene.unit.processor == Processor::X86_64 && site.via == Via::ThreadSlot { 8 } else { 6 };
            let start = at.saturating_sub((site.offset - site.instruction) as usize);
            return Some((
                Seen::Unknown("the linker rewrote this use of a thread-local variable"),
                start..span.end + call,
            ));
        }
        let value = field.value(at, site.width.into())?;
        let seen = match site.form {
            Form::Absolute => self.absolute(field.place(), value, site.width, site.via),
            Form::Relative => self.relative(field.place(), value, site),
            Form::FromImage => self.address(self.scene.original.summary.base.wrapping_add_signed(value), site.via),
            Form::FromGot => Seen::FromGot(value, site.via),
            Form::GotBase => {
                Seen::Got(self.scene.original.wrap(field.place().wrapping_add_signed(value.wrapping_sub(site.addend))))
            }
            Form::FromThreadStart if self.scene.unit.coff => {
                match self.scene.original.memory.regions.iter().find(|region| region.name == ".tls") {
                    Some(region) => self.address(region.address.wrapping_add_signed(value), Via::Direct),
                    None => Seen::Unknown("the original has no section of thread-local data"),
                }
            }
            // In a program this becomes an offset from the end, and those are below zero.
            Form::FromThreadStart if value >= 0 => Seen::Address(THREAD.wrapping_add_signed(value), Via::Direct),
            Form::FromThreadStart | Form::FromThreadEnd => self.before_thread_end(value),
            Form::Unknown(_) => Seen::Unknown("reprove does not follow this type of relocation"),
            _ => self.read_aarch64(field)?,
        };
        Some((seen, span))
    }

    fn is_program(&self) -> bool {
        self.scene.original.summary.kind == "executable"
    }

    fn address(&self, address: u64, via: Via) -> Seen {
        Seen::Address(self.scene.original.wrap(address), via)
    }

    fn relative(&self, place: u64, value: i64, site: &Site) -> Seen {
        let original = self.scene.original;
        // A library that was compiled without -fPIC leaves its calls to the loader.
        let Some(Bound { name: Some(name), addend, .. }) = original.bound.get(&place) else {
            return self.address(place.wrapping_add_signed(site.origin.wrapping_add(value)), site.via);
        };
        match original.addresses(name).iter().find(|(_, is_stated)| *is_stated) {
            Some((address, _)) => self.address(address.wrapping_add_signed(addend.wrapping_add(site.origin)), site.via),
            None => Seen::Unknown("the loader fills it in from a name that has no address"),
        }
    }

    fn absolute(&self, place: u64, value: i64, width: u8, via: Via) -> Seen {
        let original = self.scene.original;
        let value = if width == 4 { value.cast_unsigned() & 0xffff_ffff } else { value.cast_unsigned() };
        if original.relocatable && original.memory.patch(original.kept_at(place)).is_none() {
            return Seen::Number(value);
        }
        // A 64-bit instruction extends its field by its sign, which a biased address may need.
        let is_negative = width == 4 && value >> 31 == 1 && original.memory.region(value).is_none();
        self.address(if is_negative { sign_extend(value, 32).cast_unsigned() } else { value }, via)
    }

    fn before_thread_end(&self, value: i64) -> Seen {
        let thread = &self.scene.original.thread;
        Seen::Address(
            (THREAD + thread.size.next_multiple_of(thread.align.max(1))).wrapping_add_signed(value),
            Via::Direct,
        )
    }

    /// The rewrites of a load from the global offset table that the x86 supplements allow a linker.
    fn read_relaxed(&self, field: &Field) -> Option<(Seen, Range<usize>)> {
        let at = field.at;
        let site = field.site;
        let (&[opcode, operands], theirs) = (field.ours.get(at - 2..at)?, field.theirs.get(at - 2..at + 4)?) else {
            return None;
        };
        let register = operands >> 3 & 7;
        let value = field.value(at, 4)?;
        let span = at - 2..at + 4;
        let relative = |end: usize, value: i64| field.base.wrapping_add(end as u64).wrapping_add_signed(value);
        let is_slot = site.via == Via::Slot;
        let branch = match (opcode, register) {
            (0xff, 2) => Some(0xe8),
            (0xff, 4) => Some(0xe9),
            _ => None,
        };
        match (branch, theirs) {
            (Some(branch), [0x67 | 0x90, second, ..]) if *second == branch && is_slot => {
                return Some((self.address(relative(at + 4, value), Via::Direct), span));
            }
            (Some(branch), [first, .., 0x90]) if *first == branch && is_slot => {
                return Some((self.address(relative(at + 3, field.value(at - 1, 4)?), Via::Direct), span));
            }
            (None, [0x8d, same, ..]) if opcode == 0x8b && *same == operands && is_slot => {
                let seen = match site.form {
                    Form::FromGot => Seen::FromGot(value, Via::Direct),
                    Form::Absolute => self.absolute(field.place(), value, 4, Via::Direct),
                    _ => self.address(relative(at + 4, value), Via::Direct),
                };
                return Some((seen, span));
            }
            _ => {}
        }
        let immediate = match opcode {
            0x8b => [0xc7, 0xc0 | register],
            0x85 => [0xf7, 0xc0 | register],
            _ if opcode & 0xc7 == 3 => [0x81, 0xc0 | opcode & 0x38 | register],
            _ => return None,
        };
        (theirs[..2] == immediate).then_some(())?;
        let seen =
            if is_slot { self.absolute(field.place(), value, 4, Via::Direct) } else { self.before_thread_end(value) };
        if site.offset - site.instruction < 3 || self.scene.unit.processor != Processor::X86_64 {
            return Some((seen, span));
        }
        // The register moves to another field, and its high bit with it. A move need not be wide any more.
        let prefix = *field.ours.get(at.checked_sub(3)?)?;
        let now = field.theirs[at - 3];
        let moved = prefix & !5 | (prefix & 4) >> 2;
        (prefix >> 4 == 4 && (now == moved || (opcode == 0x8b && is_slot && now == moved & !8)))
            .then_some((seen, at - 3..at + 4))
    }

    fn read_aarch64(&self, field: &Field) -> Option<Seen> {
        let site = field.site;
        let place = field.place();
        let word = |bytes: &[u8], at: usize| bytes.get(at..at.checked_add(4)?).map(number);
        let ours = word(field.ours, field.at)?;
        let theirs = word(field.theirs, field.at)?;
        let same = |bits: u64| ours & !bits == theirs & !bits;
        let is_adr = |word: u64, like: u64| word & 0x9f00_001f == 0x1000_0000 | like & 0x1f;
        let adr = place.wrapping_add_signed(adr_distance(theirs));
        let low = theirs >> 10 & 0xfff;
        Some(match site.form {
            Form::Words { low, bits } if same(((1 << bits) - 1) << low) => {
                Seen::Address(place.wrapping_add_signed(sign_extend(theirs >> low, bits.into()) * 4), site.via)
            }
            Form::Adr if same(0x60ff_ffe0) => Seen::Address(adr, site.via),
            Form::Page if same(0x60ff_ffe0) => {
                Seen::Page((place & !0xfff).wrapping_add_signed(adr_distance(theirs) << 12))
            }
            Form::ThreadPage if same(0x003f_fc00) => {
                let original = self.scene.original;
                // In ELF the thread's own record comes first.
                let start = match original.memory.regions.iter().find(|region| region.name == ".tls") {
                    Some(region) if original.is_pe() => region.address,
                    _ => THREAD - original.thread.align.max(16),
                };
                Seen::Page(start.wrapping_add(low << 12))
            }
            Form::Low { shift } if same(0x003f_fc00) => Seen::Low(low << shift, site.via),
            _ if site.via == Via::ThreadSlot && self.is_program() => {
                Seen::Unknown("the linker rewrote this use of a thread-local variable")
            }
            // GNU ld's way round an erratum of the Cortex-A53.
            Form::Page if is_adr(theirs, ours) && adr & 0xfff == 0 => Seen::Page(adr),
            // lld turns a load from the table into an add, and a page and an add into one adr.
            Form::Page if theirs == AARCH64_NOP && is_adr(word(field.theirs, field.at + 4)?, ours) => Seen::Nothing,
            Form::Low { .. } if site.via == Via::Slot && theirs & 0xffc0_03ff == 0x9100_0000 | ours & 0x3ff => {
                Seen::Low(low, Via::Direct)
            }
            Form::Low { .. }
                if (site.via == Via::Slot || ours & 0xffc0_0000 == 0x9100_0000)
                    && is_adr(theirs, ours)
                    && word(field.theirs, field.at.checked_sub(4)?)? == AARCH64_NOP =>
            {
                Seen::Address(adr, Via::Direct)
            }
            _ => return None,
        })
    }
}
