//! The linked original, as a comparison asks about it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use native::{
    Data, Format, Function, FunctionKind, Memory, Patch, Processor, Reference, ReferenceKind, RegionKind, Summary,
    sign_extend,
};
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, SectionKind, SymbolKind,
};
use serde::{Deserialize, Serialize};

use crate::frames::Frames;
use crate::names;
use crate::unit::{adr_distance, number};

/// Thread-local variables have no address, so they are given ones from here on.
pub(crate) const THREAD: u64 = 1 << 62;

/// No library is loaded this high in 32 bits.
const OTHER_IMPORTS: u64 = 0xff00_0000;

/// A linker's names for the edges of sections, which name nothing that happens to start there.
const BOUNDARIES: [&str; 10] = [
    "__bss_start",
    "__bss_start__",
    "__bss_end__",
    "_bss_end__",
    "__data_start",
    "data_start",
    "_edata",
    "_end",
    "__end__",
    "__TMC_END__",
];

/// What the index of the original holds.
#[derive(Serialize, Deserialize)]
pub struct Index<'a> {
    pub summary: std::borrow::Cow<'a, Summary>,
    pub functions: std::borrow::Cow<'a, [Function]>,
    pub data: std::borrow::Cow<'a, [Data]>,
    pub patches: std::borrow::Cow<'a, [Patch]>,
    pub references: std::borrow::Cow<'a, [Reference]>,
}

/// What the loader is told to write somewhere.
pub(crate) struct Bound {
    pub name: Option<String>,
    pub addend: i64,
    pub is_import: bool,
    /// It gives a module, and the next word an offset in that module's thread-local storage.
    pub is_pair: bool,
    /// It says where something is in thread-local storage.
    pub is_thread: bool,
}

/// The first content of thread-local storage.
#[derive(Default)]
pub(crate) struct Thread {
    /// Where the file keeps the part that is not zero.
    pub stored: Range<u64>,
    pub size: u64,
    pub align: u64,
}

pub(crate) struct Original {
    pub memory: Memory,
    pub summary: Summary,
    pub functions: Vec<Function>,
    pub references: Vec<Reference>,
    pub data: Vec<Data>,
    /// The file's own global names, which are no guess, with their sizes where known.
    pub stated: BTreeMap<u64, (String, u64)>,
    /// Each name's addresses, and whether the file states them.
    addresses: HashMap<String, Vec<(u64, bool)>>,
    pub bound: HashMap<u64, Bound>,
    pub thread: Thread,
    /// Every address in it has a relocation, so a number without one is no address.
    pub relocatable: bool,
    /// Where the headers say that tables start.
    directories: Vec<u64>,
    pub exceptions: Range<u64>,
    /// The alignment of each ELF section, by its address.
    alignments: HashMap<u64, u64>,
    landmarks: OnceCell<Vec<u64>>,
    frames: OnceCell<Frames>,
}

impl Original {
    pub(crate) fn new(file: Vec<u8>, index: Index<'_>) -> Self {
        let summary = index.summary.into_owned();
        let processor = summary.machine.processor;
        let mut original = Self {
            memory: Memory::new(processor, Vec::new(), Vec::new(), Vec::new()),
            relocatable: summary.position_independent,
            summary,
            functions: index.functions.into_owned(),
            references: index.references.into_owned(),
            data: index.data.into_owned(),
            stated: BTreeMap::new(),
            addresses: HashMap::new(),
            bound: HashMap::new(),
            thread: Thread::default(),
            directories: Vec::new(),
            exceptions: 0..0,
            alignments: HashMap::new(),
            landmarks: OnceCell::new(),
            frames: OnceCell::new(),
        };
        match object::File::parse(&*file) {
            Ok(ref parsed @ object::File::Pe32(ref pe)) => original.read_pe(parsed, pe.data_directories()),
            Ok(ref parsed @ object::File::Pe64(ref pe)) => original.read_pe(parsed, pe.data_directories()),
            Ok(parsed) => original.read_elf(&parsed, &file),
            // The index says what could be read of such a file.
            Err(_) => {}
        }
        original.memory = Memory::new(processor, file, original.summary.regions.clone(), index.patches.into_owned());
        original.name_from_index();
        original.name_other_imports();
        original
    }

    fn state(&mut self, name: &str, address: u64, size: u64) {
        if size > 0 || !BOUNDARIES.contains(&name) {
            self.stated.entry(address).or_insert_with(|| (name.to_owned(), size));
        }
        self.addresses.entry(name.to_owned()).or_default().push((address, true));
    }

    fn read_elf(&mut self, file: &object::File, bytes: &[u8]) {
        let is_placed = |it: &object::Section| it.size() > 0 && it.kind() != SectionKind::UninitializedTls;
        self.alignments = file.sections().filter(is_placed).map(|it| (it.address(), it.align().max(1))).collect();
        let local = file.sections().filter(|it| matches!(it.kind(), SectionKind::Tls | SectionKind::UninitializedTls));
        let mut start = None;
        for section in local {
            let offset = section.address().wrapping_sub(*start.get_or_insert(section.address()));
            self.thread.size = offset.saturating_add(section.size()).min(1 << 32);
            self.thread.align = self.thread.align.max(section.align()).min(1 << 16);
            if offset == 0 && section.kind() == SectionKind::Tls {
                self.thread.stored = section.address()..section.address().saturating_add(section.size());
            }
        }
        for symbol in file.dynamic_symbols().chain(file.symbols()) {
            if let (Ok(name), true) = (symbol.name(), symbol.is_global() && symbol.section_index().is_some()) {
                let offset = if symbol.kind() == SymbolKind::Tls { THREAD } else { 0 };
                self.state(name.split('@').next().unwrap_or(name), offset | symbol.address(), symbol.size());
            }
        }
        self.addresses.insert("_TLS_MODULE_BASE_".into(), vec![(THREAD, true)]);
        let table = file.dynamic_symbol_table();
        let word = self.processor().word();
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let symbol = match (relocation.target(), &table) {
                (RelocationTarget::Symbol(index), Some(table)) => table.symbol_by_index(index).ok(),
                _ => None,
            };
            let stored = || {
                let region = native::Region::holding(&self.summary.regions, address)?;
                let bytes = bytes.get(region.file_offset.checked_add(address - region.address)? as usize..)?;
                Some(sign_extend(number(bytes.get(..word.into())?), u32::from(word) * 8))
            };
            let name = symbol.as_ref().and_then(|symbol| symbol.name().ok()).filter(|name| !name.is_empty());
            let is_import = symbol.as_ref().is_some_and(ObjectSymbol::is_undefined);
            let kind = if let RelocationFlags::Elf { r_type } = relocation.flags() { r_type.0 } else { 0 };
            // What a call's slot holds in the file is only the way to the loader.
            let is_implicit = relocation.has_implicit_addend() && (self.processor(), kind) != (Processor::X86, 7);
            let addend = if is_implicit { stored().unwrap_or(0) } else { relocation.addend() };
            let is_pair = matches!((self.processor(), kind), (Processor::X86_64, 16) | (Processor::X86, 35));
            let is_thread = matches!(
                (self.processor(), kind),
                (Processor::X86_64, 16..=18 | 36)
                    | (Processor::X86, 14 | 35..=37 | 41)
                    | (Processor::Aarch64, 1028..=1031)
            );
            self.bound.insert(address, Bound { name: name.map(str::to_owned), addend, is_import, is_pair, is_thread });
        }
    }

    fn read_pe(&mut self, file: &object::File, directories: object::read::pe::DataDirectories) {
        let base = self.summary.base;
        for export in file.exports().into_iter().flatten().map_while(Result::ok) {
            if let (object::ExportTarget::Address { address }, object::NameOrOrdinal::Name(name)) =
                (export.target(), export.name())
            {
                self.state(&String::from_utf8_lossy(name), address, 0);
            }
        }
        let range = |entry: usize| {
            let (start, size) = directories.get(entry).map(|it| it.address_range()).unwrap_or_default();
            let start = base.wrapping_add(start.into());
            start..start.saturating_add(size.into())
        };
        self.directories = (0..16).map(|entry| range(entry).start).collect();
        self.exceptions = range(object::pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION);
        self.relocatable = !range(object::pe::IMAGE_DIRECTORY_ENTRY_BASERELOC).is_empty();
        self.addresses.insert("__ImageBase".into(), vec![(base, true)]);
    }

    fn name_from_index(&mut self) {
        for function in std::mem::take(&mut self.functions) {
            if function.kind == FunctionKind::Import {
                let symbol = function.aliases.first().unwrap_or(&function.name);
                self.state(symbol, function.address, 0);
            } else if function.is_named && function.kind != FunctionKind::Thunk {
                for name in function.aliases.iter().chain([&function.name]) {
                    self.addresses.entry(name.clone()).or_default().push((function.address, false));
                }
            }
            self.functions.push(function);
        }
        for data in &self.data {
            self.addresses.entry(data.name.clone()).or_default().push((data.address, false));
        }
        // Two variables of the runtime that PE's headers point to.
        let word = u64::from(self.processor().word());
        let cookie = if word == 8 { 0x58 } else { 0x3c };
        for (name, directory, field) in [("_tls_index", 9, 2 * word), ("__security_cookie", 10, cookie)] {
            let table = self.directories.get(directory).filter(|table| **table != self.summary.base);
            if let Some(address) = table.and_then(|table| self.memory.pointer(table.wrapping_add(field))) {
                self.addresses.entry(name.into()).or_default().push((address, false));
            }
        }
    }

    /// An import that the loader writes into code has no slot, and so no address in the index.
    fn name_other_imports(&mut self) {
        let imports = self.bound.values().filter(|bound| bound.is_import && !bound.is_thread);
        let names = imports.filter_map(|bound| bound.name.as_ref()).filter(|name| self.addresses(name).is_empty());
        for (name, address) in names.cloned().collect::<BTreeSet<_>>().iter().zip((OTHER_IMPORTS..).step_by(64)) {
            self.state(name, address, 0);
        }
    }

    pub(crate) fn processor(&self) -> Processor {
        self.summary.machine.processor
    }

    pub(crate) fn is_pe(&self) -> bool {
        self.summary.format == Format::Pe
    }

    /// Within the processor's addresses.
    pub(crate) fn wrap(&self, address: u64) -> u64 {
        let is_thread = address.wrapping_sub(THREAD - (1 << 32)) < 1 << 33;
        if self.processor().word() == 4 && !is_thread { address & 0xffff_ffff } else { address }
    }

    /// The addresses of a name, and whether the file states each.
    pub(crate) fn addresses(&self, name: &str) -> &[(u64, bool)] {
        self.addresses.get(name).map_or(&[], Vec::as_slice)
    }

    /// Where the loader finds the first value of what is at `address`. Only for a thread-local variable is that elsewhere.
    pub(crate) fn kept_at(&self, address: u64) -> u64 {
        let place = address.checked_sub(THREAD).map(|offset| self.thread.stored.start.wrapping_add(offset));
        place.filter(|place| self.thread.stored.contains(place)).unwrap_or(address)
    }

    /// The function that the loader runs to learn where a call of `address` goes, if it does so.
    pub(crate) fn chooser(&self, address: u64) -> Option<u64> {
        let (name, _) = self.stated.get(&self.through(address).pop()?)?;
        u64::from_str_radix(name.strip_prefix("chosen_by_")?, 16).ok()
    }

    /// Whether it is certain that a function starts there.
    pub(crate) fn starts_function(&self, address: u64) -> bool {
        let is_called = || self.references.iter().any(|it| it.to == address && it.kind == ReferenceKind::Call);
        self.memory.is_code(address) && (self.frames().of(address).is_some() || is_called())
    }

    /// The stored bytes from `address` on, and the room to the end of its region. The rest of that room is zero.
    pub(crate) fn view(&self, address: u64) -> Option<(&[u8], u64)> {
        if let Some(offset) = address.checked_sub(THREAD).filter(|offset| *offset < self.thread.size) {
            let place = self.kept_at(address);
            let stored = &self.thread.stored;
            let bytes = if stored.contains(&place) { self.memory.from(place) } else { &[] };
            let length = bytes.len().min(stored.end.saturating_sub(place) as usize);
            return Some((&bytes[..length], self.thread.size - offset));
        }
        let region = self.memory.region(address).filter(|region| region.kind != RegionKind::Imports)?;
        Some((self.memory.from(address), region.range().end - address))
    }

    /// Up to `length` bytes.
    pub(crate) fn read(&self, address: u64, length: u64) -> Vec<u8> {
        let (stored, room) = self.view(address).unwrap_or_default();
        stored.iter().copied().chain(std::iter::repeat(0)).take(length.min(room) as usize).collect()
    }

    /// `address`, and each place that a linker's thunks pass a call on to.
    pub(crate) fn through(&self, address: u64) -> Vec<u64> {
        std::iter::successors(Some(address), |address| self.hop(*address)).take(6).collect()
    }

    fn hop(&self, address: u64) -> Option<u64> {
        let region = self.memory.region(address).filter(|region| region.is_code())?;
        let is_stub = region.kind == RegionKind::Stubs;
        // The index knows the stubs that are called, and not one whose address is only taken.
        let indexed = native::function_at(&self.functions, address).and_then(|function| function.leads_to);
        if indexed.is_some() && (is_stub || (self.is_pe() && self.processor() == Processor::Aarch64)) {
            return indexed;
        }
        // A function of the source that only jumps on is no thunk: calling past it is calling another function.
        let is_jump = |at: u64| self.memory.number(at, 1) == Some(0xe9);
        let after =
            |length: u64| Some((address + length).wrapping_add_signed(self.memory.signed(address + length - 4, 4)?));
        match (self.is_pe() || is_stub, self.memory.from(address)) {
            (true, [0xe9, ..]) if !is_stub && (is_jump(address + 5) || is_jump(address.wrapping_sub(5))) => {
                Some(self.wrap(after(5)?))
            }
            _ if self.stated.contains_key(&address) => None,
            (_, [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, ..]) if is_stub => self.hop(address + 4),
            (_, [0xf2, 0xff, 0x25, ..]) if is_stub => self.hop(address + 1),
            (true, [0xff, 0x25, ..]) => {
                let slot =
                    if self.processor() == Processor::X86 { self.memory.number(address + 2, 4) } else { after(6) };
                self.memory
                    .pointer(slot?)
                    .filter(|to| self.memory.is_import(*to) || (is_stub && self.memory.is_code(*to)))
            }
            (false, code) if self.processor() == Processor::Aarch64 => {
                // A veneer for a call that is out of range: adrp x16, add x16, br x16.
                let [page, low, jump] = [0, 4, 8].map(|at| code.get(at..at + 4).map_or(0, number));
                let fits = page & 0x9f00_001f == 0x9000_0010 && low & 0xffc0_03ff == 0x9100_0210 && jump == 0xd61f_0200;
                fits.then(|| (address & !0xfff).wrapping_add_signed(adr_distance(page) << 12) | (low >> 10 & 0xfff))
            }
            _ => None,
        }
    }

    /// The stated name that covers `address`, with its start.
    pub(crate) fn stated_around(&self, address: u64) -> Option<(&str, u64)> {
        let (start, (name, size)) = self.stated.range(..=address).next_back()?;
        let size = if self.memory.is_import(*start) { 64 } else { *size };
        (address - start < size.max(1)).then_some((name, *start))
    }

    /// A name for `address`, perhaps with an offset.
    pub(crate) fn label(&self, address: u64) -> Option<String> {
        let address = self.through(address).pop()?;
        let function = || native::function_containing(&self.functions, address).map(|it| (&*it.name, it.address));
        let data = || native::data_containing(&self.data, address).map(|it| (&*it.name, it.address));
        let (name, start) = self.stated_around(address).or_else(function).or_else(data)?;
        Some(crate::explain::offset_from(&names::plain(name), (address - start).cast_signed()))
    }

    /// The first address from `address` on that is named, or that something refers to.
    pub(crate) fn next_landmark(&self, address: u64) -> u64 {
        self.landmarks_in(address..u64::MAX).first().copied().unwrap_or(u64::MAX)
    }

    pub(crate) fn landmarks_in(&self, range: Range<u64>) -> &[u64] {
        let landmarks = self.landmarks.get_or_init(|| {
            let referred = self.references.iter().map(|reference| reference.to);
            let named = self.data.iter().map(|data| data.address).chain(self.stated.keys().copied());
            let tables = self.directories.iter().copied().chain(self.frames().tables());
            let mut all: Vec<u64> = referred.chain(named).chain(tables).collect();
            all.sort_unstable();
            all.dedup();
            all
        });
        let rest = &landmarks[landmarks.partition_point(|landmark| *landmark < range.start)..];
        &rest[..rest.partition_point(|landmark| *landmark < range.end)]
    }

    /// The greatest alignment of anything in the ELF section that holds `address`.
    pub(crate) fn section_alignment(&self, address: u64) -> Option<u64> {
        let region = self.memory.region(address).filter(|region| !region.name.starts_with("segment"))?;
        self.alignments.get(&region.address).copied()
    }

    /// The variables of the toolchain's start-up code, which are those that its finaliser uses.
    pub(crate) fn start_up_data(&self) -> Vec<u64> {
        let finalisers = self.memory.regions.iter().find(|region| region.name == ".fini_array");
        let first = finalisers.and_then(|region| self.memory.pointer(region.address));
        let Some(finaliser) = first.and_then(|address| native::function_containing(&self.functions, address)) else {
            return Vec::new();
        };
        let code = finaliser.address..finaliser.end();
        self.references.iter().filter(|it| code.contains(&it.from)).map(|it| it.to).collect()
    }

    /// Whether this word points to a personality routine or a type's information. Compilers leave such words among
    /// the variables, for exception tables alone to refer to.
    pub(crate) fn is_for_unwinding(&self, address: u64) -> bool {
        let name = |address: u64| self.bound.get(&address).and_then(|bound| bound.name.as_deref());
        name(address).is_some_and(|name| name.starts_with("_ZTI") || name.ends_with("_personality_v0"))
            || self.memory.pointer(address).and_then(name).is_some_and(|name| name.starts_with("_ZTVN10__cxxabiv1"))
    }

    pub(crate) fn frames(&self) -> &Frames {
        self.frames.get_or_init(|| Frames::read(self))
    }
}
