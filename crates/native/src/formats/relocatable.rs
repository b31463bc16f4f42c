//! Object files. They have no addresses, so this lays their sections out and links them.

use std::collections::HashMap;

use miette::Result;
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationKind, RelocationTarget, SectionIndex,
    SectionKind, SymbolKind,
};

use super::{add_symbols, begin, undecorated};
use crate::image::{Format, Image, MAX_ENTRIES};
use crate::memory::sign_extend;
use crate::{Patch, Placement, Processor, Referent, Region, RegionKind};

/// Where the first section goes: far from the round numbers that code uses as constants.
const BASE: u64 = 0x123_0000;

/// A part of an instruction that a relocation fills.
#[derive(Clone, Copy)]
enum Field {
    Page,
    PageOffset,
    Branch26,
    ArmBranch,
    ThumbBranch,
    ArmMove {
        shift: u32,
    },
    ThumbMove {
        shift: u32,
    },
    MipsJump,
    PowerPcBranch,
    /// The low half of an address, and the high half that allows for its sign.
    MipsLow,
    MipsHigh,
}

/// An object with its sections placed and its relocations applied.
pub(crate) struct Laid {
    pub image: Image,
    /// What to add to a section's own addresses.
    pub shifts: HashMap<SectionIndex, u64>,
    /// Each relocation's place, and where its referent was laid out.
    pub uses: Vec<(u64, u64)>,
    pub unapplied: Vec<u64>,
}

impl Laid {
    pub(crate) fn address_of(&self, symbol: &object::Symbol) -> Option<u64> {
        Some(symbol.address().wrapping_add(*self.shifts.get(&symbol.section_index()?)?))
    }
}

struct Linker<'a> {
    image: Image,
    file: &'a object::File<'a>,
    bytes: &'a [u8],
    /// What to add to a section's own addresses.
    shifts: HashMap<SectionIndex, u64>,
    table: u64,
    slots: HashMap<u64, u64>,
    placement: &'a Placement<'a>,
    uses: Vec<(u64, u64)>,
}

pub(super) fn load(name: &str, file: &object::File, bytes: &[u8]) -> Result<Image> {
    let placement = Placement { base: BASE, gap: 0, thread_pointer: 0, meant: &|_| None };
    let Laid { mut image, unapplied, .. } = lay_out(name, file, bytes, &placement)?;
    let in_code = |place: &&u64| Region::holding(&image.regions, **place).is_some_and(Region::is_code);
    let count = unapplied.iter().filter(in_code).count();
    if count > 0 {
        image.limit(format!("{count} relocations in code were not applied; the addresses there are wrong."));
    }
    Ok(image)
}

pub(crate) fn lay_out(name: &str, file: &object::File, bytes: &[u8], placement: &Placement<'_>) -> Result<Laid> {
    let base = placement.base;
    let mut image = begin(name, file)?;
    image.base = base;
    let mut shifts = HashMap::new();
    let mut end = base;
    for section in file.sections() {
        let name = section.name().unwrap_or_default().to_owned();
        // The rest of its name may be a function's.
        let stem = name.trim_start_matches('.').split(['.', '$']).next().unwrap_or_default();
        let kind = match section.kind() {
            _ if ["debug", "eh_frame", "unwind"].iter().any(|table| stem.contains(table)) => continue,
            _ if section.size() > 1 << 30 || end - base > 1 << 30 => continue,
            SectionKind::Text => RegionKind::Code,
            SectionKind::ReadOnlyData | SectionKind::ReadOnlyString | SectionKind::ReadOnlyDataWithRel => {
                RegionKind::Constant
            }
            SectionKind::Data if name.starts_with(".data.rel.ro") => RegionKind::Constant,
            SectionKind::Data | SectionKind::UninitializedData => RegionKind::Variable,
            SectionKind::Tls | SectionKind::UninitializedTls => RegionKind::Variable,
            _ => continue,
        };
        // Mach-O sections already have places relative to each other, and the code relies on them.
        let address = match image.format {
            Format::MachO => base + section.address() % (1 << 30),
            _ => (end + placement.gap).next_multiple_of(section.align().clamp(64, 1 << 16)),
        };
        shifts.insert(section.index(), address.wrapping_sub(section.address()));
        end = end.max(address + section.size());
        let (file_offset, file_size) = section.file_range().unwrap_or_default();
        image.regions.push(Region { name, kind, address, size: section.size(), file_offset, file_size });
    }
    // The table of addresses that a linker would build. It has at most a slot for each symbol.
    let table = end.next_multiple_of(64);
    let size = 8 * (file.symbols().count() as u64 + 1).min(1 << 20);
    let name = ".got".to_owned();
    let file_offset = bytes.len() as u64;
    image.regions.push(Region { name, kind: RegionKind::Tables, address: table, size, file_offset, file_size: 0 });
    image.settle_regions(bytes.len());
    for region in image.regions.iter_mut().filter(|region| region.address == table) {
        region.file_size = size;
    }
    add_symbols(&mut image, file, |symbol| Some(symbol.address().wrapping_add(*shifts.get(&symbol.section_index()?)?)));

    let mut linker = Linker { image, file, bytes, shifts, table, slots: HashMap::new(), placement, uses: Vec::new() };
    let mut unapplied = Vec::new();
    for section in file.sections() {
        let Some(start) = linker.shifts.get(&section.index()).map(|shift| shift.wrapping_add(section.address())) else {
            continue;
        };
        let room = MAX_ENTRIES.saturating_sub(linker.image.patches.len() + unapplied.len());
        let relocations: Vec<_> = section.relocations().take(room).collect();
        for (index, (offset, relocation)) in relocations.iter().enumerate() {
            let address = start.wrapping_add(*offset);
            let low_half = linker.low_half(start, &relocations[index..]);
            if linker.apply(address, relocation, low_half).is_none() {
                unapplied.push(address);
            }
        }
    }
    Ok(Laid { image: linker.image, shifts: linker.shifts, uses: linker.uses, unapplied })
}

impl Linker<'_> {
    /// The address of the symbol that the relocation at `address` names.
    fn target(&mut self, address: u64, relocation: &Relocation) -> Option<u64> {
        let symbol = match relocation.target() {
            RelocationTarget::Section(section) => return self.shifts.get(&section).copied(),
            RelocationTarget::Symbol(symbol) => self.file.symbol_by_index(symbol).ok()?,
            _ => return None,
        };
        let name = symbol.name().ok()?;
        if let Some(section) = symbol.section_index() {
            let own = symbol.address().wrapping_add(*self.shifts.get(&section)?);
            let within =
                if symbol.kind() == SymbolKind::Section { self.offset_meant(address, relocation, own) } else { 0 };
            let referent = own.wrapping_add(within);
            self.uses.push((address, referent));
            // A jump within a function may name its section.
            let is_own_code =
                Region::holding(&self.image.regions, address).is_some_and(|it| it.is_code() && it.address == own);
            if is_own_code && symbol.kind() == SymbolKind::Section {
                return Some(own);
            }
            let meant = (self.placement.meant)(Referent::Own(referent));
            return Some(meant.map_or(own, |meant| meant.wrapping_sub(within)));
        }
        if name == "_GLOBAL_OFFSET_TABLE_" {
            return Some(self.table);
        }
        let bare = undecorated(&self.image, name.trim_start_matches("__imp_"));
        let found = (self.placement.meant)(Referent::Undefined(bare)).unwrap_or_else(|| self.image.import(bare));
        self.uses.push((address, found));
        Some(if name.starts_with("__imp_") { self.slot(found) } else { found })
    }

    /// Which byte of the section at `start` a plain address means: one string of many, or a label in a function.
    /// Any other section holds one variable, and an address near it is an index that a compiler has worked out.
    fn offset_meant(&self, address: u64, relocation: &Relocation, start: u64) -> u64 {
        let has_parts = |region: &Region| region.is_code() || region.name.contains(".str1.");
        if relocation.kind() != RelocationKind::Absolute
            || !Region::holding(&self.image.regions, start).is_some_and(has_parts)
        {
            return 0;
        }
        let size = (relocation.size() / 8).min(8);
        let stored = if relocation.has_implicit_addend() { self.image.stored(self.bytes, address, size) } else { None };
        stored.unwrap_or(0).wrapping_add_signed(relocation.addend())
    }

    /// MIPS keeps an addend in two instructions. If the first of `relocations` has the high half, this is the low one.
    fn low_half(&self, start: u64, relocations: &[(u64, Relocation)]) -> u64 {
        let (_, first) = &relocations[0];
        if !matches!(self.field(first.flags()), Some((Field::MipsHigh, _))) {
            return 0;
        }
        let is_partner = |(_, other): &&(u64, Relocation)| {
            other.target() == first.target() && matches!(self.field(other.flags()), Some((Field::MipsLow, _)))
        };
        let word = relocations
            .iter()
            .take(64)
            .find(is_partner)
            .and_then(|(offset, _)| self.image.stored(self.bytes, start.wrapping_add(*offset), 4));
        sign_extend(word.unwrap_or(0), 16).cast_unsigned()
    }

    /// For a relocation that gives a thread-local variable's distance from the thread pointer: the usual kind that
    /// it is like, and whether that distance goes through the table.
    fn thread_local(&self, flags: RelocationFlags) -> Option<(RelocationKind, bool)> {
        let RelocationFlags::Elf { r_type } = flags else { return None };
        match (self.image.machine.processor, r_type.0) {
            (Processor::X86_64, 22) => Some((RelocationKind::GotRelative, false)),
            (Processor::X86_64, 23) | (Processor::X86, 17) => Some((RelocationKind::Absolute, false)),
            (Processor::X86, 15) => Some((RelocationKind::Absolute, true)),
            (Processor::X86, 16) => Some((RelocationKind::Got, false)),
            (Processor::Aarch64, 541 | 542) => Some((RelocationKind::Unknown, false)),
            _ => None,
        }
    }

    /// The address of the table's slot for `address`.
    fn slot(&mut self, address: u64) -> u64 {
        let next = self.table + 8 * self.slots.len() as u64;
        let slot = *self.slots.entry(address).or_insert(next);
        self.image.point(slot, address, true);
        slot
    }

    /// The instruction field that a relocation fills, and whether it goes through the table.
    fn field(&self, flags: RelocationFlags) -> Option<(Field, bool)> {
        let kind = match flags {
            RelocationFlags::Elf { r_type } => r_type.0,
            RelocationFlags::MachO { r_type, .. } => r_type.0.into(),
            RelocationFlags::Coff { typ } => typ.0.into(),
            _ => return None,
        };
        use {Format::*, Processor::*};
        Some(match (self.image.format, self.image.machine.processor, kind) {
            (Elf, Aarch64, 275 | 276) | (MachO, Aarch64, 3) | (Coff, Aarch64, 4) => (Field::Page, false),
            (Elf, Aarch64, 277 | 278 | 284..=286 | 299) | (MachO, Aarch64, 4) | (Coff, Aarch64, 6 | 7) => {
                (Field::PageOffset, false)
            }
            (Elf, Aarch64, 282 | 283) | (MachO, Aarch64, 2) | (Coff, Aarch64, 3) => (Field::Branch26, false),
            (Elf, Aarch64, 311 | 541) | (MachO, Aarch64, 5) => (Field::Page, true),
            (Elf, Aarch64, 312 | 542) | (MachO, Aarch64, 6) => (Field::PageOffset, true),
            (Elf, Arm, 28 | 29) => (Field::ArmBranch, false),
            (Elf, Arm, 10 | 30) => (Field::ThumbBranch, false),
            (Elf, Arm, 43 | 44) => (Field::ArmMove { shift: (kind - 43) * 16 }, false),
            (Elf, Arm, 47 | 48) => (Field::ThumbMove { shift: (kind - 47) * 16 }, false),
            (Elf, Mips | MipsLittle, 4) => (Field::MipsJump, false),
            (Elf, Mips | MipsLittle, 5) => (Field::MipsHigh, false),
            (Elf, Mips | MipsLittle, 6) => (Field::MipsLow, false),
            (Elf, PowerPc | PowerPc64 | PowerPc64Little, 10 | 18) => (Field::PowerPcBranch, false),
            _ => return None,
        })
    }

    fn apply(&mut self, address: u64, relocation: &Relocation, low_half: u64) -> Option<()> {
        let mut target = self.target(address, relocation)?;
        let mut addend = relocation.addend().cast_unsigned().wrapping_add(low_half);
        let thread_local = self.thread_local(relocation.flags());
        if let Some((_, through_table)) = thread_local {
            target = target.wrapping_sub(self.placement.thread_pointer);
            if through_table {
                target = self.slot(target);
            }
        }
        if let Some((field, through_table)) = self.field(relocation.flags()) {
            if through_table {
                target = self.slot(target);
            }
            let value = fill(field, self.image.stored(self.bytes, address, 4)?, address, target.wrapping_add(addend));
            self.image.patches.push(Patch { address, value, size: 4, is_pointer: false, is_fixed: false });
            return Some(());
        }
        let mut kind = relocation.kind();
        let mut size = relocation.size() / 8;
        match (relocation.flags(), self.image.machine.processor) {
            (RelocationFlags::Elf { r_type }, Processor::X86_64) if matches!(r_type.0, 41 | 42) => {
                (kind, size) = (RelocationKind::GotRelative, 4)
            }
            (RelocationFlags::MachO { r_type, .. }, Processor::X86_64) if matches!(r_type.0, 6..=8) => {
                (kind, size, addend) = (RelocationKind::Relative, 4, 4_u64.wrapping_neg());
            }
            (RelocationFlags::Elf { r_type }, Processor::X86) if r_type.0 == 43 => {
                (kind, size) = (RelocationKind::Got, 4)
            }
            (RelocationFlags::Elf { r_type }, Processor::Arm) if r_type.0 == 3 => {
                (kind, size) = (RelocationKind::Relative, 4)
            }
            (RelocationFlags::Elf { r_type }, Processor::Arm) if r_type.0 == 96 => {
                (kind, size) = (RelocationKind::GotRelative, 4)
            }
            // The low half of an address, its high half, and the high half that allows for the low one's sign.
            (RelocationFlags::Elf { r_type }, Processor::PowerPc) if matches!(r_type.0, 4..=6) => {
                let whole = target.wrapping_add(addend);
                let value = [whole, whole >> 16, whole.wrapping_add(0x8000) >> 16][r_type.0 as usize - 4];
                self.image.patches.push(Patch { address, value, size: 2, is_pointer: false, is_fixed: false });
                return Some(());
            }
            _ => {}
        }
        if let Some((like, _)) = thread_local {
            (kind, size) = (like, 4);
        }
        let stored = self.image.stored(self.bytes, address, Some(size).filter(|size| (1..=8).contains(size))?)?;
        let implicit = if relocation.has_implicit_addend() { sign_extend(stored, u32::from(size) * 8) } else { 0 };
        let value = match kind {
            // Within a Mach-O object, distances are already right.
            RelocationKind::Relative if matches!(relocation.target(), RelocationTarget::Section(_)) => return Some(()),
            RelocationKind::Absolute => target,
            RelocationKind::Relative | RelocationKind::PltRelative => target.wrapping_sub(address),
            RelocationKind::GotRelative => self.slot(target).wrapping_sub(address),
            RelocationKind::Got => self.slot(target) - self.table,
            RelocationKind::GotBaseRelative => self.table.wrapping_sub(address),
            RelocationKind::GotBaseOffset => target.wrapping_sub(self.table),
            RelocationKind::ImageOffset => target.wrapping_sub(self.placement.base),
            _ => return None,
        };
        let value = value.wrapping_add(addend).wrapping_add_signed(implicit);
        let is_pointer = kind == RelocationKind::Absolute && size == self.image.word();
        self.image.patches.push(Patch { address, value, size, is_pointer, is_fixed: false });
        Some(())
    }
}

/// The instruction `word` at `address`, made to refer to `target`.
fn fill(field: Field, word: u64, address: u64, target: u64) -> u64 {
    let distance = target.wrapping_sub(address);
    let put = |word: u64, shift: u32, bits: u32, value: u64| {
        word & !(((1 << bits) - 1) << shift) | (value & ((1 << bits) - 1)) << shift
    };
    match field {
        Field::Page => {
            let pages = (target >> 12).wrapping_sub(address >> 12);
            put(put(word, 29, 2, pages), 5, 19, pages >> 2)
        }
        Field::PageOffset => {
            let is_access = word & 0x3b00_0000 == 0x3900_0000;
            let scale = if !is_access {
                0
            } else if word & 0x0480_0000 == 0x0480_0000 {
                4
            } else {
                word >> 30
            };
            put(word, 10, 12, (word >> 10 & 0xfff) + ((target & 0xfff) >> scale))
        }
        Field::Branch26 => put(word, 0, 26, distance >> 2),
        Field::ArmBranch if target & 1 == 1 && word >> 24 == 0xeb => {
            put(0xfa00_0000 | (distance & 2) << 23, 0, 24, distance.wrapping_sub(8) >> 2)
        }
        Field::ArmBranch => put(word, 0, 24, (distance >> 2).wrapping_add(word)),
        Field::ThumbBranch => {
            let offset = distance.wrapping_sub(4) >> 1;
            let sign = offset >> 23 & 1;
            let word = put(put(put(word, 0, 10, offset >> 11), 10, 1, sign), 16, 11, offset);
            put(put(word, 29, 1, !(offset >> 22) ^ sign), 27, 1, !(offset >> 21) ^ sign)
        }
        Field::ArmMove { shift } => {
            let half = target.wrapping_add_signed(sign_extend(word >> 4 & 0xf000 | word & 0xfff, 16)) >> shift;
            put(put(word, 0, 12, half), 16, 4, half >> 12)
        }
        Field::ThumbMove { shift } => {
            let addend = (word & 0xf) << 12 | (word & 0x400) << 1 | word >> 20 & 0x700 | word >> 16 & 0xff;
            let half = target.wrapping_add_signed(sign_extend(addend, 16)) >> shift;
            put(put(put(put(word, 16, 8, half), 28, 3, half >> 8), 10, 1, half >> 11), 0, 4, half >> 12)
        }
        Field::MipsJump => put(word, 0, 26, (target >> 2).wrapping_add(word)),
        Field::MipsLow => put(word, 0, 16, target.wrapping_add(word)),
        Field::MipsHigh => put(word, 0, 16, target.wrapping_add(word << 16).wrapping_add(0x8000) >> 16),
        Field::PowerPcBranch => put(word, 2, 24, distance >> 2),
    }
}
