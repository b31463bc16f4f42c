//! What loading needs to know of an ELF or PE file. Addresses are the file's own.

use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::read::pe::{ImageNtHeaders, Import, PeFile};
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationKind, RelocationTarget, SymbolKind, pe,
};

const MAX_IMAGE_BYTES: u64 = 512 << 20;

pub(crate) struct Segment<'a> {
    pub range: Range<u64>,
    pub data: &'a [u8],
    pub executable: bool,
    pub writable: bool,
}

/// A word that the loader sets to a symbol's address.
pub(crate) struct Slot {
    pub address: u64,
    pub name: String,
    /// Whether the file leaves the symbol to others; and whether it can do without.
    pub imported: bool,
    pub weak: bool,
}

/// A program's own copy of a library's variable, such as `stderr`.
pub(crate) struct Copied {
    pub range: Range<u64>,
    pub name: String,
}

#[derive(Default)]
pub(crate) struct File<'a> {
    pub(crate) segments: Vec<Segment<'a>>,
    pub slots: Vec<Slot>,
    pub copied: Vec<Copied>,
    pub exports: BTreeMap<String, u64>,
    pub(crate) names: BTreeMap<u64, String>,
    /// By an ELF file's unwind tables.
    pub(crate) functions: Vec<Range<u64>>,
    /// Exports that only the loader can settle.
    pub(crate) chosen: BTreeMap<u64, String>,
    /// Writable memory that holds the loader's tables, and no globals.
    pub(crate) tables: Vec<Range<u64>>,
    /// Writable only while it is loaded, as constants that hold addresses are.
    pub(crate) relro: Range<u64>,
    pub(crate) got: Option<u64>,
    /// The words to change when a PE file is not at its own base.
    pub(crate) relocations: Vec<u64>,
    pub(crate) base: u64,
    /// A copy that the system's loader will open, whatever it lacks; `None` if the file is mapped by hand.
    pub(crate) openable: Option<Vec<u8>>,
}

/// Whether a symbol is `name` as some compiler spells it: decorated for Windows, or mangled for C++.
pub(crate) fn spells(symbol: &str, name: &str) -> bool {
    let parts: Vec<&str> = name.split("::").collect();
    let itanium: String = parts.iter().map(|part| format!("{}{part}", part.len())).collect();
    let microsoft: String = parts.iter().rev().map(|part| format!("{part}@")).collect();
    let mangled = match parts.len() {
        1 => vec![format!("_Z{itanium}")],
        _ => vec![format!("_ZN{itanium}E"), format!("_ZNK{itanium}E")],
    };
    let decorated = symbol.rsplit_once('@').filter(|(_, bytes)| bytes.parse::<u16>().is_ok());
    symbol == name
        || decorated.is_some_and(|(stem, _)| stem == name || stem.strip_prefix(['_', '@']) == Some(name))
        || symbol.starts_with(&format!("?{microsoft}@"))
        || mangled.iter().any(|start| symbol.starts_with(start))
}

impl<'a> File<'a> {
    pub(crate) fn parse(data: &'a [u8]) -> Result<Self, String> {
        let parsed = object::File::parse(data).map_err(|error| error.to_string())?;
        let mut file = Self::default();
        for segment in parsed.segments().filter(|segment| segment.permissions().readable() && segment.size() > 0) {
            let rights = segment.permissions();
            let data = segment.data().map_err(|error| error.to_string())?;
            let range = segment.address()..segment.address().saturating_add(segment.size());
            let data = &data[..data.len().min(segment.size() as usize)];
            file.segments.push(Segment { range, data, executable: rights.executable(), writable: rights.writable() });
        }
        if !file.segments.iter().any(|segment| segment.executable) {
            return Err("it holds no code".into());
        }
        if file.extent().end - file.extent().start > MAX_IMAGE_BYTES {
            return Err("it is over the limit of 512 MiB in memory".into());
        }
        let tables =
            parsed.sections().filter(|it| matches!(it.name(), Ok(".got" | ".got.plt" | ".idata" | ".dynamic")));
        file.tables = tables.map(|it| it.address()..it.address().saturating_add(it.size())).collect();
        match &parsed {
            object::File::Elf32(elf) => file.read_elf(elf, data),
            object::File::Elf64(elf) => file.read_elf(elf, data),
            object::File::Pe32(pe) => file.read_pe(pe, data).map_err(|error| error.to_string())?,
            object::File::Pe64(pe) => file.read_pe(pe, data).map_err(|error| error.to_string())?,
            _ => return Err("it is neither ELF nor PE".into()),
        }
        Ok(file)
    }

    pub(crate) fn extent(&self) -> Range<u64> {
        let ends = || self.segments.iter().flat_map(|segment| [segment.range.start, segment.range.end]);
        ends().min().unwrap_or(0) / 4096 * 4096..ends().max().unwrap_or(0)
    }

    pub(crate) fn export(&self, name: &str) -> Option<u64> {
        let spelt = || self.exports.iter().find(|(symbol, _)| spells(symbol, name)).map(|(_, address)| address);
        self.exports.get(name).or_else(spelt).copied()
    }

    pub(crate) fn is_c_library(&self) -> bool {
        self.exports.contains_key("__libc_start_main")
    }

    fn read_elf<Header: FileHeader>(&mut self, elf: &ElfFile<'a, Header>, data: &[u8]) {
        let defined =
            |symbol: &object::read::elf::ElfSymbol<'_, '_, Header>| !symbol.is_undefined() && symbol.address() != 0;
        for symbol in elf.dynamic_symbols().filter(defined).filter(|it| it.kind() != SymbolKind::Tls) {
            let name = symbol.name().unwrap_or_default().to_owned();
            if object::read::elf::Sym::st_type(symbol.elf_symbol()) == object::elf::STT_GNU_IFUNC {
                self.chosen.insert(symbol.address(), name.clone());
            }
            self.exports.insert(name, symbol.address());
        }
        let functions = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.kind() == SymbolKind::Text);
        self.names = functions.filter(defined).filter_map(|it| Some((it.address(), it.name().ok()?.into()))).collect();
        for (address, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let symbol = elf.dynamic_symbol_table().and_then(|table| table.symbol_by_index(index).ok());
            let Some(symbol) = symbol.filter(|it| it.kind() != SymbolKind::Tls) else { continue };
            if is_copy(elf.architecture(), relocation.flags()) {
                let name = symbol.name().unwrap_or_default().into();
                self.copied.push(Copied { range: address..address.saturating_add(symbol.size()), name });
            } else if relocation.kind() != RelocationKind::Relative && relocation.addend() == 0 {
                let name = symbol.name().unwrap_or_default().into();
                self.slots.push(Slot { address, name, imported: symbol.is_undefined(), weak: symbol.is_weak() });
            }
        }
        self.got = [".got.plt", ".got"].iter().find_map(|name| elf.section_by_name(name)).map(|got| got.address());
        let header = |kind| elf.elf_program_headers().iter().find(|it| it.p_type(elf.endian()) == kind);
        if let Some(relro) = header(object::elf::PT_GNU_RELRO) {
            let start: u64 = relro.p_vaddr(elf.endian()).into();
            self.relro = start..start.saturating_add(relro.p_memsz(elf.endian()).into());
        }
        if let Some(index) = header(object::elf::PT_GNU_EH_FRAME) {
            self.functions = self.unwound(index.p_vaddr(elf.endian()).into()).unwrap_or_default();
        }
        self.openable = header(object::elf::PT_DYNAMIC).map(|dynamic| {
            let symbols = elf.section_by_name(".dynsym").and_then(|section| section.file_range());
            openable(data, elf.is_64(), dynamic.file_range(elf.endian()), symbols.unwrap_or_default())
        });
    }

    fn word(&self, address: u64) -> Option<i32> {
        let segment = self.segments.iter().find(|segment| segment.range.contains(&address))?;
        let bytes = segment.data.get((address - segment.range.start) as usize..)?;
        bytes.first_chunk().copied().map(i32::from_le_bytes)
    }

    /// The functions in the `index` of the unwind tables, if that is encoded as linkers do it.
    fn unwound(&self, index: u64) -> Option<Vec<Range<u64>>> {
        const USUAL_ENCODINGS: i32 = 0x3b03_1b01;
        /// Offsets in the index, and in a function's record.
        const COUNT: u64 = 8;
        const ENTRIES: u64 = 12;
        const SIZE: u64 = 12;
        if self.word(index)? != USUAL_ENCODINGS {
            return None;
        }
        let pointed_to = |at: u64| Some(index.wrapping_add_signed(self.word(index.wrapping_add(at))?.into()));
        let function = |entry: u64| {
            let start = pointed_to(entry)?;
            let size = self.word(pointed_to(entry + 4)?.wrapping_add(SIZE))?;
            Some(start..start.wrapping_add_signed(size.into()))
        };
        let count = usize::try_from(self.word(index.wrapping_add(COUNT))?).ok()?;
        (ENTRIES..).step_by(8).take(count).map(function).collect()
    }

    fn read_pe<Headers: ImageNtHeaders>(&mut self, pe: &PeFile<'a, Headers>, data: &[u8]) -> object::Result<()> {
        self.base = pe.relative_address_base();
        for export in pe.exports()?.map_while(Result::ok) {
            if let (object::ExportTarget::Address { address }, Some(name)) =
                (export.target(), export.name().into_name())
            {
                self.exports.insert(String::from_utf8_lossy(name).into_owned(), address);
            }
        }
        for block in pe.data_directories().relocation_blocks(data, &pe.section_table())?.into_iter().flatten() {
            let whole = block?.filter(|it| [pe::IMAGE_REL_BASED_HIGHLOW, pe::IMAGE_REL_BASED_DIR64].contains(&it.typ));
            self.relocations.extend(whole.map(|it| self.base.wrapping_add(it.virtual_address.into())));
        }
        // The two kinds of table have the same methods, and no trait in common.
        macro_rules! bind {
            ($table:ident, $library:expr, $names:expr, $slots:expr) => {
                let library = String::from_utf8_lossy($table.name($library.get(LittleEndian))?).to_lowercase();
                let (mut names, mut address) =
                    ($table.thunks($names)?, self.base.wrapping_add($slots.get(LittleEndian).into()));
                while let Some(thunk) = names.next::<Headers>()? {
                    let name = match $table.import::<Headers>(thunk)? {
                        Import::Name(_, name) => String::from_utf8_lossy(name).into_owned(),
                        Import::Ordinal(ordinal) => format!("{}_{ordinal}", library.trim_end_matches(".dll")),
                    };
                    self.slots.push(Slot { address, name, imported: true, weak: false });
                    address = address.wrapping_add(if pe.is_64() { 8 } else { 4 });
                }
            };
        }
        if let Some(table) = pe.import_table()? {
            let mut libraries = table.descriptors()?;
            while let Some(library) = libraries.next()? {
                let names = Some(library.original_first_thunk.get(LittleEndian)).filter(|names| *names != 0);
                bind!(table, library.name, names.unwrap_or(library.first_thunk.get(LittleEndian)), library.first_thunk);
            }
        }
        if let Some(table) = pe.delay_load_import_table()? {
            let mut libraries = table.descriptors()?;
            while let Some(library) = libraries.next()? {
                let names = library.import_name_table_rva.get(LittleEndian);
                bind!(table, library.dll_name_rva, names, library.import_address_table_rva);
            }
        }
        Ok(())
    }
}

fn is_copy(architecture: Architecture, flags: RelocationFlags) -> bool {
    let r_type = match architecture {
        Architecture::Aarch64 => object::elf::R_AARCH64_COPY,
        Architecture::I386 => object::elf::R_386_COPY,
        _ => object::elf::R_X86_64_COPY,
    };
    flags == RelocationFlags::Elf { r_type }
}

/// A copy that does not say it is a program, and whose imports are all weak. The ranges are offsets and sizes.
fn openable(data: &[u8], wide: bool, dynamic: (u64, u64), symbols: (u64, u64)) -> Vec<u8> {
    const TYPE_OFFSET: usize = 16;
    const DT_FLAGS_1: [u8; 4] = 0x6fff_fffb_u32.to_le_bytes();
    /// In the fourth byte of the flags.
    const DF_1_PIE: u8 = 8;
    const WEAK: u8 = 0x20;
    fn part(copy: &mut [u8], (offset, size): (u64, u64)) -> &mut [u8] {
        copy.get_mut(offset as usize..offset.saturating_add(size) as usize).unwrap_or_default()
    }
    let mut copy = data.to_vec();
    let (word, symbol, info) = if wide { (8, 24, 4) } else { (4, 16, 12) };
    copy[TYPE_OFFSET] = object::elf::ET_DYN.0 as u8;
    for entry in part(&mut copy, dynamic).chunks_exact_mut(2 * word).filter(|entry| entry[..4] == DT_FLAGS_1) {
        entry[word + 3] &= !DF_1_PIE;
    }
    let undefined = |entry: &&mut [u8]| entry[info + 2..info + 4] == [0, 0] && entry[info] >> 4 == 1;
    for entry in part(&mut copy, symbols).chunks_exact_mut(symbol).filter(undefined) {
        entry[info] = entry[info] & 0xf | WEAK;
    }
    copy
}

#[cfg(test)]
mod tests {
    use super::spells;

    #[test]
    fn a_name_is_found_under_each_compilers_spelling_and_no_other_is() {
        for symbol in ["tick", "tick@8", "_tick@8", "@tick@8", "_Z4ticki", "?tick@@YAXH@Z"] {
            assert!(spells(symbol, "tick") && !spells(symbol, "tic") && !spells(symbol, "Game::tick"), "{symbol}");
        }
        for symbol in ["_ZN4Game4tickEf", "_ZNK4Game4tickEv", "?tick@Game@@QAEXM@Z"] {
            assert!(spells(symbol, "Game::tick") && !spells(symbol, "tick"), "{symbol}");
        }
    }
}
