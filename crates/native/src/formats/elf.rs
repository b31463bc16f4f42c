//! Linked ELF files. Imports and relocations come from the dynamic segment, as they do for the loader,
//! so a file whose section table is missing or false is still read.

use std::collections::HashMap;

use miette::Result;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSection, SectionFlags};

use super::{add_symbols, android, damaged, linked, unsupported};
use crate::image::{Format, Image, MAX_ENTRIES, Rank, Symbol};
use crate::{Processor, Region, RegionKind};

// Tags of the dynamic segment.
const NEEDED: u64 = 1;
const PLTRELSZ: u64 = 2;
const PLTGOT: u64 = 3;
const HASH: u64 = 4;
const STRTAB: u64 = 5;
const SYMTAB: u64 = 6;
const RELA: u64 = 7;
const RELASZ: u64 = 8;
const INIT: u64 = 12;
const FINI: u64 = 13;
const REL: u64 = 17;
const RELSZ: u64 = 18;
const PLTREL: u64 = 20;
const JMPREL: u64 = 23;
const RELRSZ: u64 = 35;
const RELR: u64 = 36;
const ANDROID_REL: u64 = 0x6000_000f;
const ANDROID_RELA: u64 = 0x6000_0011;
const ANDROID_RELR: u64 = 0x6fff_e000;
const ANDROID_RELRSZ: u64 = 0x6fff_e001;
const GNU_HASH: u64 = 0x6fff_fef5;
const MIPS_LOCAL_GOTNO: u64 = 0x7000_000a;
const MIPS_SYMTABNO: u64 = 0x7000_0011;
const MIPS_GOTSYM: u64 = 0x7000_0013;

pub(super) fn load(name: &str, parsed: object::Result<object::File>, file: &[u8]) -> Result<Image> {
    if file.get(4) == Some(&2) {
        load_as::<FileHeader64<Endianness>>(name, parsed, file)
    } else {
        load_as::<FileHeader32<Endianness>>(name, parsed, file)
    }
}

fn load_as<Elf: FileHeader>(name: &str, parsed: object::Result<object::File>, file: &[u8]) -> Result<Image> {
    let header = Elf::parse(file).map_err(|error| damaged(name, error))?;
    let endian = header.endian().map_err(|error| damaged(name, error))?;
    let processor = match (header.e_machine(endian), header.is_class_64(), header.is_little_endian()) {
        (elf::EM_386, false, true) => Processor::X86,
        (elf::EM_X86_64, true, true) => Processor::X86_64,
        (elf::EM_AARCH64, true, true) => Processor::Aarch64,
        (elf::EM_ARM, false, true) => Processor::Arm,
        (elf::EM_MIPS, false, little) => [Processor::Mips, Processor::MipsLittle][usize::from(little)],
        (elf::EM_MIPS, true, little) => [Processor::Mips64, Processor::Mips64Little][usize::from(little)],
        (elf::EM_PPC, false, false) => Processor::PowerPc,
        (elf::EM_PPC64, true, little) => [Processor::PowerPc64, Processor::PowerPc64Little][usize::from(little)],
        (other, ..) => return Err(unsupported(name, format!("with ELF machine number {}", other.0))),
    };
    let mut image = Image::new(Format::Elf, "executable", processor);
    let segments = image.attempt("the program headers", header.program_headers(endian, file)).unwrap_or_default();
    let find = |kind| {
        let segment = segments.iter().find(|segment| segment.p_type(endian) == kind)?;
        let start: u64 = segment.p_vaddr(endian).into();
        Some(start..start.saturating_add(segment.p_memsz(endian).into()))
    };
    let loaded = segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD).enumerate();
    let loaded = loaded.map(|(place, segment)| Region {
        name: format!("segment {place}"),
        kind: match segment.p_flags(endian).0 {
            flags if flags & 1 != 0 => RegionKind::Code,
            flags if flags & 2 != 0 => RegionKind::Variable,
            _ => RegionKind::Constant,
        },
        address: segment.p_vaddr(endian).into(),
        size: segment.p_memsz(endian).into(),
        file_offset: segment.p_offset(endian).into(),
        file_size: segment.p_filesz(endian).into(),
    });
    image.regions = loaded.collect();
    image.settle_regions(file.len());
    if image.regions.is_empty() {
        let cause = parsed.err().map_or("it has no segment to load".to_owned(), |error| error.to_string());
        return Err(damaged(name, cause));
    }
    image.base = image.regions[0].address;
    image.position_independent = header.e_type(endian) == elf::ET_DYN;
    image.entry = Some(header.e_entry(endian).into()).filter(|entry| *entry != 0);
    if image.position_independent && (find(elf::PT_INTERP).is_none() || name.contains(".so")) {
        image.kind = "library";
    }
    if let Some(dynamic) = find(elf::PT_DYNAMIC) {
        Dynamic::read(&mut image, file, dynamic.start).load();
    }
    let relro = find(elf::PT_GNU_RELRO).unwrap_or_default();
    match image.attempt("the section table", parsed) {
        Some(parsed) => {
            use_sections(&mut image, &parsed, relro);
            add_symbols(&mut image, &parsed, linked);
            image.build_id = parsed.build_id().ok().flatten().map(hex::encode);
        }
        None => image.limit("Segments stand in for sections, so code and data may be confused."),
    }
    for (kind, name) in [(elf::PT_GNU_EH_FRAME, ".eh_frame_hdr"), (elf::PT_ARM_EXIDX, ".ARM.exidx")] {
        if let Some(table) = find(kind).filter(|table| !table.is_empty()) {
            image.symbols.push(Symbol::data(table.start, table.end - table.start, name, Rank::Derived));
        }
    }
    Ok(image)
}

/// Replaces segments by the sections that agree with them, which tell code from data.
fn use_sections(image: &mut Image, file: &object::File, relro: std::ops::Range<u64>) {
    let mut sections: Vec<Region> = Vec::new();
    let mut false_ones = 0;
    for section in file.sections() {
        let SectionFlags::Elf { sh_type, sh_flags } = section.flags() else { continue };
        let address = section.address();
        let size = section.size();
        let name = section.name().unwrap_or_default();
        let thread_local_zeros = sh_flags.0 & 0x400 != 0 && section.file_range().is_none();
        if sh_flags.0 & 2 == 0 || size == 0 || thread_local_zeros {
            continue;
        }
        let segment = Region::holding(&image.regions, address);
        let Some(segment) = segment.filter(|segment| size <= segment.range().end - address) else {
            false_ones += 1;
            continue;
        };
        let within = address - segment.address;
        let is_table = !matches!(sh_type.0, 1 | 8 | 14..=16) || name.starts_with(".eh_frame");
        let kind = match () {
            _ if sh_flags.0 & 4 != 0 && (name.starts_with(".plt") || name == ".iplt") => RegionKind::Stubs,
            _ if sh_flags.0 & 4 != 0 => RegionKind::Code,
            _ if is_table || [".gcc_except_table", ".ARM.extab", ".interp"].contains(&name) => RegionKind::Tables,
            _ if sh_flags.0 & 1 == 0 || relro.contains(&address) && relro.contains(&(address + size - 1)) => {
                RegionKind::Constant
            }
            _ => RegionKind::Variable,
        };
        let file_offset = segment.file_offset + within.min(segment.file_size);
        let file_size = segment.file_size.saturating_sub(within).min(size);
        sections.push(Region { name: name.to_owned(), kind, address, size, file_offset, file_size });
    }
    sections.sort_by_key(|section| section.address);
    let overlap = sections.windows(2).any(|pair| pair[0].range().end > pair[1].address);
    if false_ones > 0 || overlap {
        image.limit("The sections disagree with the segments, so the segments were used.");
    } else if sections.iter().any(Region::is_code) {
        image.regions = sections;
    }
}

struct DynamicSymbol<'a> {
    name: &'a str,
    address: u64,
    size: u64,
    kind: u8,
    is_defined: bool,
}

const FUNCTION: u8 = 2;
const OBJECT: u8 = 1;
const INDIRECT_FUNCTION: u8 = 10;

struct Dynamic<'a> {
    image: &'a mut Image,
    file: &'a [u8],
    tags: Vec<(u64, u64)>,
    /// The names of functions that are chosen at load time, by their resolver.
    resolvers: HashMap<u64, &'a str>,
}

impl<'a> Dynamic<'a> {
    fn read(image: &'a mut Image, file: &'a [u8], start: u64) -> Self {
        let word = image.word();
        let value = |place: u64| image.stored(file, start.checked_add(place * u64::from(word))?, word);
        let tags =
            (0..10_000).map_while(|place| Some((value(2 * place).filter(|tag| *tag != 0)?, value(2 * place + 1)?)));
        Self { tags: tags.collect(), image, file, resolvers: HashMap::new() }
    }

    fn tag(&self, wanted: u64) -> Option<u64> {
        self.tags.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| *value)
    }

    fn number(&self, table: u64, offset: u64, size: u8) -> Option<u64> {
        self.image.stored(self.file, table.checked_add(offset)?, size)
    }

    /// The rest of the file, from what is loaded at `address`.
    fn from(&self, address: u64) -> Option<&'a [u8]> {
        let region = Region::holding(&self.image.regions, address)?;
        self.file.get(region.file_offset.checked_add(address - region.address)? as usize..)
    }

    fn text(&self, offset: u64) -> Option<&'a str> {
        let bytes = self.from(self.tag(STRTAB)?.checked_add(offset)?)?;
        std::ffi::CStr::from_bytes_until_nul(&bytes[..bytes.len().min(16_384)]).ok()?.to_str().ok()
    }

    fn symbol(&self, place: u64) -> Option<DynamicSymbol<'a>> {
        let word = self.image.word();
        let (stride, value, size, info, section) = if word == 8 { (24, 8, 16, 4, 6) } else { (16, 4, 8, 12, 14) };
        let entry = self.tag(SYMTAB)?.checked_add(place.checked_mul(stride)?)?;
        Some(DynamicSymbol {
            name: self.text(self.number(entry, 0, 4)?)?,
            address: self.number(entry, value, word)?,
            size: self.number(entry, size, word)?,
            kind: self.number(entry, info, 1)? as u8 & 0xf,
            is_defined: !matches!(self.number(entry, section, 2)?, 0 | 0xfff1),
        })
    }

    /// The symbol table does not state its length; the hash tables imply it.
    fn symbol_count(&self) -> Option<u64> {
        let Some(table) = self.tag(GNU_HASH) else { return self.number(self.tag(HASH)?, 4, 4) };
        let buckets = self.number(table, 0, 4)?;
        let first = self.number(table, 4, 4)?;
        let start = 16 + self.number(table, 8, 4)? * u64::from(self.image.word());
        let last = (0..buckets).map_while(|bucket| self.number(table, start + 4 * bucket, 4)).max()?;
        let chain = start + 4 * (buckets + last.checked_sub(first)?);
        let ends = (0..).map_while(|step| self.number(table, chain + 4 * step, 4)).position(|hash| hash & 1 == 1)?;
        Some(last + ends as u64 + 1)
    }

    fn load(mut self) {
        let needed = self.tags.iter().filter(|(tag, _)| *tag == NEEDED);
        self.image.libraries = needed.filter_map(|(_, name)| Some(self.text(*name)?.to_owned())).collect();
        self.image.got = self.tag(PLTGOT);
        let routines: Vec<_> = [INIT, FINI].iter().filter_map(|tag| Some((self.tag(*tag)?, 0))).collect();
        self.image.starts.extend(routines);
        let mut name_bytes = 0;
        for place in 1..self.symbol_count().unwrap_or(0).min(MAX_ENTRIES as u64) {
            let Some(symbol) = self.symbol(place).filter(|_| name_bytes < 4 * self.file.len()) else {
                self.image.limit("The dynamic symbol table is damaged; some exports are missing.");
                break;
            };
            name_bytes += symbol.name.len();
            if symbol.is_defined && matches!(symbol.kind, OBJECT | FUNCTION | INDIRECT_FUNCTION) {
                let DynamicSymbol { address, size, name, kind, .. } = symbol;
                let exported = Symbol::function(address, size, name, Rank::Exported);
                self.image.symbols.push(Symbol { is_function: kind != OBJECT, ..exported });
                if kind == INDIRECT_FUNCTION && self.resolvers.get(&address).is_none_or(|old| old.starts_with('_')) {
                    self.resolvers.insert(address, name);
                }
            }
        }
        self.relocate(RELA, RELASZ, true);
        self.relocate(REL, RELSZ, false);
        self.relocate(JMPREL, PLTRELSZ, self.tag(PLTREL) == Some(RELA));
        self.relocate_packed(RELR, RELRSZ);
        self.relocate_packed(ANDROID_RELR, ANDROID_RELRSZ);
        self.relocate_android(ANDROID_RELA, true);
        self.relocate_android(ANDROID_REL, false);
        if self.image.machine.processor.is_mips() {
            self.fill_mips_table();
        }
    }

    fn address_of(&mut self, place: u64) -> Option<u64> {
        let symbol = self.symbol(place)?;
        Some(if symbol.is_defined && symbol.kind != INDIRECT_FUNCTION {
            symbol.address
        } else {
            self.image.import(symbol.name)
        })
    }

    fn relocate(&mut self, table: u64, size: u64, has_addends: bool) -> Option<()> {
        let table = self.tag(table)?;
        let word = self.image.word();
        let field = u64::from(word);
        let stride = field * if has_addends { 3 } else { 2 };
        for offset in (0..self.tag(size)? / stride).map(|place| place * stride) {
            let Some((address, info)) = self.number(table, offset, word).zip(self.number(table, offset + field, word))
            else {
                self.image.limit("A relocation table runs past the end of its segment.");
                break;
            };
            self.apply(address, info, self.number(table, offset + 2 * field, word).filter(|_| has_addends))?;
        }
        Some(())
    }

    fn relocate_android(&mut self, table: u64, has_addends: bool) -> Option<()> {
        let table = self.from(self.tag(table)?).unwrap_or_default();
        let Some(relocations) = android::unpack(table, self.file.len()) else {
            self.image.limit("The packed relocations are damaged, so pointers and imports are missing.");
            return None;
        };
        let top = u64::MAX >> (64 - 8 * self.image.word());
        for [address, info, addend] in relocations {
            self.apply(address & top, info & top, has_addends.then_some(addend & top))?;
        }
        Some(())
    }

    /// One relocation. With no addend of its own, it has the word that is stored at `address`.
    fn apply(&mut self, address: u64, info: u64, addend: Option<u64>) -> Option<()> {
        // The types: a symbol's address, a table slot, a call slot, an own address, a resolver's answer.
        let [absolute, slot, call, relative, resolved] = match self.image.machine.processor {
            Processor::X86_64 => [1, 6, 7, 8, 37],
            Processor::X86 => [1, 6, 7, 8, 42],
            Processor::Aarch64 => [257, 1025, 1026, 1027, 1032],
            Processor::Arm => [2, 21, 22, 23, 160],
            Processor::PowerPc => [1, 20, 21, 22, 248],
            Processor::PowerPc64 | Processor::PowerPc64Little => [38, 20, 21, 22, 248],
            _ => return None,
        };
        let word = self.image.word();
        let (symbol, kind) = if word == 8 { (info >> 32, info & 0xffff_ffff) } else { (info >> 8, info & 0xff) };
        let addend = addend.or_else(|| self.number(address, 0, word)).unwrap_or(0);
        let value = match kind {
            _ if kind == relative => Some(addend),
            _ if kind == absolute => self.address_of(symbol).map(|value| value.wrapping_add(addend)),
            _ if kind == slot || kind == call => self.address_of(symbol),
            _ if kind == resolved => {
                self.image.starts.push((addend, 0));
                let name = self.resolvers.get(&addend).map_or(format!("chosen_by_{addend:x}"), |name| (*name).into());
                Some(self.image.import(&name))
            }
            _ => None,
        };
        if let Some(value) = value {
            self.image.point(address, value, kind != relative && kind != absolute);
        }
        Some(())
    }

    /// Packed relative relocations: an address, then bitmaps of the words that follow it.
    fn relocate_packed(&mut self, table: u64, size: u64) -> Option<()> {
        let table = self.tag(table)?;
        let word = self.image.word();
        let field = u64::from(word);
        let mut next = 0;
        for place in 0..self.tag(size)? / field {
            let entry = self.number(table, place * field, word)?;
            let (start, bitmap, span) = if entry & 1 == 0 { (entry, 1, 1) } else { (next, entry >> 1, field * 8 - 1) };
            for bit in (0..span).filter(|bit| bitmap >> bit & 1 == 1) {
                let value = self.number(start, bit * field, word)?;
                self.image.point(start + bit * field, value, false);
            }
            next = start.checked_add(span * field)?;
        }
        Some(())
    }

    /// MIPS has no relocations for its table of addresses: the table follows the symbols' order.
    fn fill_mips_table(&mut self) -> Option<()> {
        let table = self.tag(PLTGOT)?;
        let word = self.image.word();
        let locals = self.tag(MIPS_LOCAL_GOTNO)?;
        let first = self.tag(MIPS_GOTSYM)?;
        for place in 2..locals.checked_add(self.tag(MIPS_SYMTABNO)?.checked_sub(first)?)? {
            let own = self.number(table, place * u64::from(word), word)?;
            let value = if place < locals { own } else { self.address_of(first + (place - locals))? };
            self.image.point(table + place * u64::from(word), value, true);
        }
        Some(())
    }
}
