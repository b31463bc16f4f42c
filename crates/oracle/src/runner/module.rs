//! An ELF file loaded into the runner by the system's loader, so that relocations, IFUNCs and
//! constructors work as they do in use.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char, c_void};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{
    Endianness, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind,
};

use super::memory::{self, PAGE};
use crate::function::wire::Entry;
use crate::spelling::suggestion;

type Elf<'a> = ElfFile64<'a, Endianness>;

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: u64,
    name: *const c_char,
}

unsafe extern "C" {
    /// libgcc's look-up in the unwind tables. The last of the three words is the function's start.
    fn _Unwind_Find_FDE(address: u64, bases: *mut [u64; 3]) -> *const c_void;
}

/// All addresses are those in memory. The file's own are `base` lower.
pub(super) struct Module {
    pub base: u64,
    pub entry: u64,
    pub text: Range<u64>,
    /// Spans every segment that is not writable.
    pub constants: Range<u64>,
    readable: Vec<Range<u64>>,
    /// Writable data, with its contents just after loading. Empty for a library that the runner uses too.
    globals: Vec<(u64, Vec<u8>)>,
    /// The symbol that the loader put in each relocated slot.
    pub slots: BTreeMap<u64, String>,
    /// The linker's own slots. Any other that the loader fills is a variable's first value.
    pub linkage: BTreeSet<u64>,
    /// Whether it is the C library that the runner itself lives on.
    is_shared: bool,
    /// Function names, where the file has them.
    pub names: BTreeMap<u64, String>,
}

impl Module {
    pub(super) fn load(path: &str, entry: &Entry) -> Result<Self, String> {
        let path = &*sandbox::inside(path).to_string_lossy().into_owned();
        let data = std::fs::read(path).map_err(|error| error.to_string())?;
        let elf = Elf::parse(&*data).ok().filter(|elf| elf.architecture() == object::Architecture::X86_64);
        let elf = elf.ok_or("it is not an x86-64 ELF file, which is the only kind that can be run")?;
        let shared = already_loaded(&elf, &data);
        let handle = match shared {
            None if header(&elf, libc::PT_DYNAMIC).is_none() => None,
            None => {
                // The sanitizers' library must come first for every symbol that it has.
                let binding = if super::is_sanitized() { 0 } else { libc::RTLD_DEEPBIND };
                Some(open(&as_library(path, &elf, &data)?, libc::RTLD_NOW | binding)?)
            }
            shared => shared,
        };
        let base = match handle {
            Some(handle) => link_map(handle).base,
            None => map_by_hand(&elf)?,
        };
        copy_variables(&elf, base);

        let (mut text, mut constants, mut readable, mut globals) = (None, None, Vec::new(), Vec::new());
        let widen = |hull: &mut Option<Range<u64>>, part: &Range<u64>| {
            *hull = Some(hull.take().map_or(part.clone(), |hull| hull.start.min(part.start)..hull.end.max(part.end)));
        };
        let relro = header(&elf, libc::PT_GNU_RELRO).map_or(0, |(address, _, size)| base + address + size);
        for segment in elf.segments().filter(|segment| segment.permissions().readable()) {
            let range = base + segment.address()..base + segment.address() + segment.size();
            if segment.permissions().executable() {
                widen(&mut text, &range);
            }
            let start = range.start.max(relro);
            if !segment.permissions().writable() {
                widen(&mut constants, &range);
            } else if shared.is_none() && start < range.end && !super::is_sanitized() {
                // The sanitizers would object to a copy of the gaps that they put between globals.
                // SAFETY: part of a loaded segment.
                globals.push((start, unsafe { memory::bytes(start, (range.end - start) as usize) }.to_vec()));
            }
            readable.push(range);
        }
        let text = text.ok_or("it holds no code")?;
        let functions = || {
            elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined())
        };
        let names = functions().filter_map(|it| Some((base + it.address(), it.name().ok()?.to_owned()))).collect();
        let entry = match entry {
            // By name where that is the same symbol, since only the loader can settle an IFUNC.
            Entry::Original { name, address } => functions()
                .any(|it| {
                    it.address() == *address
                        && it.name() == Ok(name)
                        && it.elf_symbol().st_type() == object::elf::STT_GNU_IFUNC
                })
                .then(|| symbol(handle?, name))
                .flatten()
                .unwrap_or(base + address),
            Entry::Rebuild { names, guess } => base + rebuilt_function(&elf, names, *guess)?,
        };
        if !text.contains(&entry) {
            return Err(format!("{:#x} is not in its code", entry.wrapping_sub(base)));
        }
        // A constant that holds a pointer is writable until it is relocated.
        if let Some(tables) = elf.section_by_name(".data.rel.ro").filter(|it| base + it.address() + it.size() <= relro)
        {
            widen(&mut constants, &(base + tables.address()..base + tables.address() + tables.size()));
        }
        let constants = constants.unwrap_or(text.clone());
        let is_shared = shared.is_some();
        let linked = [object::elf::R_X86_64_IRELATIVE, object::elf::R_X86_64_JUMP_SLOT, object::elf::R_X86_64_GLOB_DAT]
            .map(|r_type| object::RelocationFlags::Elf { r_type });
        let relocations = elf.dynamic_relocations().into_iter().flatten();
        let linkage = relocations.filter(|(_, it)| linked.contains(&it.flags())).map(|(slot, _)| base + slot).collect();
        Ok(Self {
            base,
            entry,
            text,
            constants,
            readable,
            globals,
            slots: slots(&elf, base),
            linkage,
            is_shared,
            names,
        })
    }

    /// Up to `length` loaded bytes.
    pub(super) fn read(&self, address: u64, length: usize) -> &[u8] {
        let Some(range) = self.readable.iter().find(|range| range.contains(&address)) else { return &[] };
        // SAFETY: inside a loaded segment, and no foreign code runs while `self` is borrowed for reading.
        unsafe { std::slice::from_raw_parts(address as *const u8, length.min((range.end - address) as usize)) }
    }

    pub(super) fn pointer(&self, address: u64) -> Option<u64> {
        self.read(address, 8).try_into().ok().map(u64::from_le_bytes)
    }

    /// The start of the function that holds `address`, by the unwind tables.
    pub(super) fn function_start(&self, address: u64) -> Option<u64> {
        let mut bases = [0; 3];
        // SAFETY: it reads the loader's tables, and writes three words.
        (!unsafe { _Unwind_Find_FDE(address, &mut bases) }.is_null()).then_some(bases[2])
    }

    pub(super) fn is_global(&self, address: u64) -> bool {
        self.globals.iter().any(|(start, loaded)| (*start..start + loaded.len() as u64).contains(&address))
    }

    /// Whether any global differs from when the file was loaded.
    pub(super) fn globals_changed(&self) -> bool {
        self.globals.iter().any(|(start, loaded)| self.read(*start, loaded.len()) != loaded)
    }

    /// Changes whenever a global does.
    pub(super) fn globals_hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (start, loaded) in &self.globals {
            hasher.write(self.read(*start, loaded.len()));
        }
        hasher.finish()
    }

    /// Whether a word among the globals is an address in `range`.
    pub(super) fn points_into(&self, range: &Range<u64>) -> bool {
        let mut words = self.globals.iter().flat_map(|(start, loaded)| {
            (start.next_multiple_of(8)..start + loaded.len() as u64).step_by(8).filter_map(|at| self.pointer(at))
        });
        words.any(|word| word == range.start || range.contains(&word))
    }

    /// Points each import that `stand_in` has a function for at that. Gives the slots, with what they held.
    pub(super) fn replace_imports(&self, stand_in: fn(&str) -> Option<u64>) -> Vec<(u64, u64)> {
        let mut replaced = Vec::new();
        for (slot, name) in &self.slots {
            if let (Some(new), Some(old)) = (stand_in(name), self.pointer(*slot))
                && !self.is_shared
                && !self.text.contains(&old)
            {
                memory::unprotect(*slot);
                self.put_back(&[(*slot, new)]);
                replaced.push((*slot, old));
            }
        }
        replaced
    }

    /// Undoes [`Self::replace_imports`].
    pub(super) fn put_back(&self, slots: &[(u64, u64)]) {
        for (slot, function) in slots {
            // SAFETY: a slot of this module that was made writable, and no foreign code is running.
            unsafe { memory::bytes(*slot, 8) }.copy_from_slice(&function.to_le_bytes());
        }
    }

    pub(super) fn restore_globals(&self) {
        for (start, loaded) in &self.globals {
            // SAFETY: a writable segment of this module, which the runner itself does not use.
            unsafe { memory::bytes(*start, loaded.len()) }.copy_from_slice(loaded);
        }
    }
}

/// The address, file offset and size in memory of a program header.
fn header(elf: &Elf<'_>, kind: u32) -> Option<(u64, u64, u64)> {
    let endian = elf.endian();
    let found = elf.elf_program_headers().iter().find(|header| header.p_type(endian).0 == kind)?;
    Some((found.p_vaddr(endian), found.p_offset(endian), found.p_memsz(endian)))
}

fn open(path: &str, flags: i32) -> Result<*mut c_void, String> {
    let name = CString::new(path).map_err(|error| error.to_string())?;
    // SAFETY: it runs the file's constructors, which is what this sandbox is for.
    let handle = unsafe { libc::dlopen(name.as_ptr(), flags) };
    if !handle.is_null() {
        return Ok(handle);
    }
    // SAFETY: the loader's message, if any, is a C string that lasts until its next call.
    let why = unsafe { libc::dlerror().as_ref().map(|message| CStr::from_ptr(message).to_string_lossy()) }
        .unwrap_or_default();
    Err(format!("it cannot be loaded: {}", why.trim_start_matches(path).trim_start_matches(": ")))
}

fn link_map(handle: *mut c_void) -> &'static LinkMap {
    let mut map: *const LinkMap = std::ptr::null();
    // SAFETY: the handle is open and never closed, and this request cannot fail.
    unsafe {
        libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        &*map
    }
}

fn symbol(handle: *mut c_void, name: &str) -> Option<u64> {
    let name = CString::new(name).ok()?;
    // SAFETY: an open handle and a C string.
    Some(unsafe { libc::dlsym(handle, name.as_ptr()) } as u64).filter(|address| *address != 0)
}

/// A process can have only one C library, so if that is the file, the runner's own copy is used.
fn already_loaded(elf: &Elf<'_>, data: &[u8]) -> Option<*mut c_void> {
    elf.dynamic_symbols().find(|it| it.name() == Ok("__libc_start_main") && !it.is_undefined())?;
    let handle = open("libc.so.6", libc::RTLD_NOW | libc::RTLD_NOLOAD).ok()?;
    // SAFETY: the loader keeps this name as long as the library.
    let path = unsafe { CStr::from_ptr(link_map(handle).name) }.to_str().ok()?;
    (std::fs::read(path).ok()? == data).then_some(handle)
}

/// The loader refuses to open a program. This gives the path of a copy that does not say it is one.
fn as_library(path: &str, elf: &Elf<'_>, data: &[u8]) -> Result<String, String> {
    const TYPE_OFFSET: usize = 16;
    const DT_FLAGS_1: u64 = 0x6fff_fffb;
    const DF_1_PIE: u64 = 0x0800_0000;
    let mut copy = data.to_vec();
    copy[TYPE_OFFSET] = libc::ET_DYN as u8;
    let (_, offset, size) = header(elf, libc::PT_DYNAMIC).unwrap_or_default();
    let table = copy.get_mut(offset as usize..).unwrap_or_default();
    for [tag, value] in table.as_chunks_mut::<8>().0.as_chunks_mut().0.iter_mut().take(size as usize / 16) {
        if u64::from_le_bytes(*tag) == DT_FLAGS_1 {
            *value = (u64::from_le_bytes(*value) & !DF_1_PIE).to_le_bytes();
        }
    }
    if copy == data {
        return Ok(path.into());
    }
    let path = format!("{path}.as-library");
    std::fs::write(&path, copy).map_err(|error| error.to_string())?;
    Ok(path)
}

/// For a static program, which the loader cannot open. Its C library is not started.
fn map_by_hand(elf: &Elf<'_>) -> Result<u64, String> {
    let start = elf.segments().map(|segment| segment.address()).min().unwrap_or(0) / PAGE * PAGE;
    let end = elf.segments().map(|segment| segment.address().saturating_add(segment.size())).max().unwrap_or(0);
    let mapped = memory::map(start, end - start, true).map_err(|error| format!("it cannot be mapped: {error}"))?;
    for segment in elf.segments() {
        let data = segment.data().map_err(|error| error.to_string())?;
        let data = &data[..data.len().min(segment.size() as usize)];
        // SAFETY: inside the mapping just made.
        unsafe { memory::bytes(mapped + segment.address() - start, data.len()) }.copy_from_slice(data);
    }
    Ok(mapped - start)
}

/// A program has its own copies of variables such as `stderr`. Opened as a library, it copied each from itself.
fn copy_variables(elf: &Elf<'_>, base: u64) {
    for (slot, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        let is_copy = relocation.flags() == object::RelocationFlags::Elf { r_type: object::elf::R_X86_64_COPY };
        if let RelocationTarget::Symbol(index) = relocation.target()
            && is_copy
            && let Some(variable) = elf.dynamic_symbol_table().and_then(|table| table.symbol_by_index(index).ok())
            && let Some(real) = variable.name().ok().and_then(|name| symbol(libc::RTLD_DEFAULT, name))
        {
            let size = variable.size() as usize;
            memory::unprotect(base + slot);
            // SAFETY: the loader has copied this many bytes to the same place, from a variable of the same name.
            unsafe { memory::bytes(base + slot, size).copy_from_slice(memory::bytes(real, size)) };
        }
    }
}

fn slots(elf: &Elf<'_>, base: u64) -> BTreeMap<u64, String> {
    let named = |(slot, relocation): (u64, object::Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        Some((base + slot, elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?.to_owned()))
    };
    elf.dynamic_relocations().into_iter().flatten().filter_map(named).collect()
}

fn rebuilt_function(elf: &Elf<'_>, names: &[String], guess: bool) -> Result<u64, String> {
    let exported: BTreeMap<&str, u64> = elf
        .dynamic_symbols()
        .filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined())
        .filter_map(|it| Some((it.name().ok()?, it.address())))
        .collect();
    let defined = |name: &String| {
        let mangled = format!("_Z{}{name}", name.len());
        exported
            .get(name.as_str())
            .or_else(|| exported.iter().find(|(it, _)| it.starts_with(&mangled)).map(|(_, at)| at))
    };
    let only = exported.values().next().filter(|_| guess && exported.len() == 1);
    names.iter().find_map(defined).or(only).copied().ok_or_else(|| {
        let known: Vec<_> = exported.keys().take(12).collect();
        let has = if known.is_empty() { "it exports none".into() } else { format!("it exports {known:?}") };
        format!("it has no function {}: {has}{}", names[0], suggestion(&names[0], &known))
    })
}
