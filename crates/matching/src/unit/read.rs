//! Reads an ELF or COFF object.

use std::collections::HashMap;

use native::Processor;
use object::{
    Architecture, BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags,
    SectionKind, SymbolFlags, SymbolIndex, SymbolKind,
};

use super::meanings::Meanings;
use super::{Content, Merge, Section, Symbol, Target, Unit, relocations};

/// No section of a real program is larger, and sums of offsets below it cannot overflow.
const MAX_SECTION_BYTES: u64 = 1 << 40;

impl Unit {
    /// The error completes "the rebuild …".
    pub(crate) fn read(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |error: object::Error| format!("is not an ELF or COFF object, or is damaged: {error}");
        let (meanings, bytes) = Meanings::split(bytes);
        if bytes.starts_with(b"BC\xc0\xde") {
            return Err("holds no machine code: compile it without -flto".into());
        }
        let file = object::File::parse(bytes).map_err(damaged)?;
        let coff = file.format() == BinaryFormat::Coff;
        if file.kind() != ObjectKind::Relocatable || !(coff || file.format() == BinaryFormat::Elf) {
            return Err("is not an ELF or COFF object: give the source, or what the compiler makes with -c".into());
        }
        let processor = match (file.architecture(), file.is_little_endian()) {
            (Architecture::I386, true) => Processor::X86,
            (Architecture::X86_64, true) => Processor::X86_64,
            (Architecture::Aarch64, true) => Processor::Aarch64,
            (other, _) => return Err(format!("is for {other:?}, and only x86, x86-64 and AArch64 are matched")),
        };
        let comment = file.section_by_name(".comment").and_then(|section| section.data().ok()).unwrap_or_default();
        let by_clang =
            comment.windows(5).any(|word| word == b"clang") || file.section_by_name(".llvm_addrsig").is_some();
        let mut unit = Unit {
            processor,
            coff,
            sections: Vec::new(),
            symbols: Vec::new(),
            anchored: processor == Processor::Aarch64 && !coff && !by_clang,
            by_clang,
            is_told: false,
            assembled: is_assembled(&file, coff, comment),
            bodies: HashMap::new(),
        };
        let mut stored = 0;
        for section in file.sections() {
            let read = read_section(&section).map_err(damaged)?;
            stored += read.bytes.len();
            if read.size > MAX_SECTION_BYTES || stored > bytes.len() {
                return Err(format!("is damaged: {:?} is larger than it can be", read.name));
            }
            unit.sections.resize_with(section.index().0, Section::default);
            unit.sections.push(read);
        }
        unit.read_symbols(&file);
        if unit.symbols.iter().any(|symbol| symbol.name.ends_with("__gnu_lto_slim")) {
            return Err("holds no machine code: compile it without -flto".into());
        }
        for section in file.sections() {
            let ours = &mut unit.sections[section.index().0];
            for (offset, relocation) in section.relocations().filter(|_| ours.content != Content::Other) {
                let target = match relocation.target() {
                    RelocationTarget::Symbol(index) => match unit.symbols.get(index.0) {
                        Some(Symbol { is_section: true, place: Some((section, _)), .. }) => Target::Section(*section),
                        Some(_) => Target::Symbol(index.0),
                        None => return Err("is damaged: a relocation names no symbol".into()),
                    },
                    // The first symbol is a nameless one in ELF.
                    _ if !unit.symbols.is_empty() => Target::Symbol(0),
                    _ => return Err("is damaged: it has no symbols".into()),
                };
                let field = ours.bytes.get(offset as usize..).unwrap_or_default();
                let Some(site) = relocations::site(processor, offset, &relocation, target, field) else { continue };
                if usize::from(site.width) > field.len() || site.addend.unsigned_abs() > MAX_SECTION_BYTES {
                    return Err(format!("is damaged: a relocation is out of range in {:?}", ours.name));
                }
                ours.sites.push(site);
            }
            ours.sites.sort_by_key(|site| site.offset);
        }
        unit.adopt(&meanings);
        unit.cut_into_pieces();
        Ok(unit)
    }

    fn read_symbols(&mut self, file: &object::File) {
        for symbol in file.symbols() {
            let within = |section: usize| self.sections.get(section).is_some_and(|it| symbol.address() <= it.size);
            let mut place = symbol.section_index().filter(|it| within(it.0)).map(|it| (it.0, symbol.address()));
            let size = symbol.size().min(MAX_SECTION_BYTES);
            if symbol.is_common() {
                place = Some((self.sections.len(), 0));
                // ELF gives a common symbol's alignment as its value.
                let alignment = if self.coff { 1 } else { symbol.address().min(MAX_SECTION_BYTES) };
                self.sections.push(Section { content: Content::Variable, size, alignment, ..Section::default() });
            }
            let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()).into_owned();
            // GNU as gives the first function of a COFF file the extra record that otherwise marks a section.
            let names_section = place.is_some_and(|(section, at)| at == 0 && self.sections[section].name == name);
            let is_marked = symbol.kind() == SymbolKind::Section;
            self.symbols.resize_with(symbol.index().0, Symbol::default);
            self.symbols.push(Symbol {
                name,
                place,
                size: if self.coff && !symbol.is_common() { 0 } else { size },
                global: symbol.is_global(),
                function: symbol.kind() == SymbolKind::Text || (self.coff && is_marked && !names_section),
                is_chosen: matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.0 & 15 == 10),
                is_section: if self.coff { names_section } else { is_marked },
            });
        }
        for symbol in file.symbols().filter(|symbol| self.coff && symbol.is_weak()) {
            let fallback = weak_default(file, symbol.index()).and_then(|index| self.symbols.get(index.0));
            if let Some(&Symbol { place: place @ Some(_), function, .. }) = fallback {
                let weak = &mut self.symbols[symbol.index().0];
                (weak.place, weak.function) = (place, function);
            }
        }
    }
}

fn weak_default(file: &object::File, index: SymbolIndex) -> Option<SymbolIndex> {
    let record = match file {
        object::File::Coff(file) => file.coff_symbol_table().aux_weak_external(index),
        object::File::CoffBig(file) => file.coff_symbol_table().aux_weak_external(index),
        _ => return None,
    };
    record.ok().map(|record| record.default_symbol())
}

fn is_assembled(file: &object::File, coff: bool, comment: &[u8]) -> bool {
    let sources = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File);
    let sources: Vec<String> = sources.filter_map(|symbol| Some(symbol.name().ok()?.to_lowercase())).collect();
    // GNU as calls a COFF file's source "fake" unless it is told a name, as a compiler tells it.
    let is_assembly = |name: &String| name == "fake" || name.ends_with(".s") || name.ends_with(".asm");
    let is_signed = !comment.is_empty() || (coff && file.symbol_by_name("@comp.id").is_some());
    sources.iter().any(is_assembly) || (sources.is_empty() && !is_signed)
}

fn read_section(section: &object::Section) -> object::Result<Section> {
    let name = String::from_utf8_lossy(section.name_bytes()?).into_owned();
    let (mut content, merges) = match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => {
            let has = |bit: u64| sh_flags.0 & bit != 0;
            let content = match () {
                _ if !has(2) => Content::Other,
                _ if has(4) => Content::Code,
                _ if has(0x400) => Content::Thread,
                _ if has(1) && !name.starts_with(".data.rel.ro") => Content::Variable,
                _ => Content::Constant,
            };
            (content, has(0x10))
        }
        SectionFlags::Coff { characteristics } => match characteristics.0 {
            flags if flags & 0x0200_0a00 != 0 => (Content::Other, false),
            flags if flags & 0x2000_0020 != 0 => (Content::Code, false),
            flags if flags & 0x8000_0000 != 0 => (Content::Variable, false),
            _ => (Content::Constant, false),
        },
        _ => (Content::Other, false),
    };
    if name.starts_with(".debug") {
        content = Content::Other;
    }
    let after =
        |mark: &str| name.rsplit_once(mark)?.1.split('.').next()?.parse().ok().filter(|size| (1..=64).contains(size));
    let merge = after(".str").map(Merge::Strings).or(after(".cst").map(Merge::Entries)).filter(|_| merges);
    let is_stored = content != Content::Other && section.kind() != SectionKind::UninitializedData;
    let bytes = if is_stored { section.data()?.to_vec() } else { Vec::new() };
    let size = if content == Content::Code { bytes.len() as u64 } else { section.size() };
    let alignment = section.align().min(MAX_SECTION_BYTES);
    Ok(Section { name, content, merge: merge.unwrap_or_default(), size, alignment, bytes, ..Section::default() })
}
