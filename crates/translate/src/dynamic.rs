//! What the loader is told: libraries, exports with their versions, copied variables, and thread-local storage.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use miette::Result;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, Sym};
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SymbolKind, SymbolSection, elf};

use crate::refusal;

/// The linker and the start-up code define these anew.
const TOOLCHAINS: [&str; 4] = ["_init", "_fini", "_start", "_IO_stdin_used"];

#[derive(Clone, Default)]
pub struct Export {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    pub is_weak: bool,
    pub version: Option<String>,
    /// Only an alias that names its version can give it: it is an older one, or shares its name and address with one.
    pub is_superseded: bool,
    /// New programs are linked against it.
    pub is_default: bool,
}

impl Export {
    /// As an assembler writes it: `name@@VERSION` for the default, and `name@VERSION` for an older one.
    pub fn versioned(&self) -> String {
        match &self.version {
            Some(version) => format!("{}{}{version}", self.name, if self.is_default { "@@" } else { "@" }),
            None => self.name.clone(),
        }
    }
}

/// The first values of the thread-local variables.
pub struct ThreadBlock {
    pub address: u64,
    pub stored: u64,
    pub size: u64,
    pub align: u64,
}

#[derive(Default)]
pub struct Dynamic {
    pub is_program: bool,
    pub soname: Option<String>,
    pub search_path: Option<String>,
    pub needed: Vec<String>,
    /// What the loader calls before the constructors, and after the destructors.
    pub init: Option<u64>,
    pub fini: Option<u64>,
    /// Sorted by address. At one address, the name that new programs link to comes first.
    pub exports: Vec<Export>,
    /// Every version that it defines, whether or not a symbol has it.
    pub versions: Vec<String>,
    pub weak_imports: BTreeSet<String>,
    /// Another library's variables, of which a program holds a copy.
    pub copies: Vec<(Range<u64>, String)>,
    /// Of each section, by its address.
    pub alignments: BTreeMap<u64, u64>,
    pub thread_block: Option<ThreadBlock>,
    /// The table slots that `__tls_get_addr` takes the address of.
    pub thread_modules: BTreeSet<u64>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Dynamic {
    /// `bias` is added to every address.
    pub fn read(file: &[u8], bias: u64) -> Result<Self> {
        let mut dynamic = Self::default();
        let read = match object::File::parse(file) {
            Ok(object::File::Elf32(file)) => dynamic.read_elf(&file, bias),
            Ok(object::File::Elf64(file)) => dynamic.read_elf(&file, bias),
            Ok(_) => return Err(refusal("it is not an ELF file")),
            Err(error) => Err(error),
        };
        match read {
            Ok(None) => Ok(dynamic),
            Ok(Some(what)) => Err(refusal(&what)),
            Err(error) => Err(refusal(&format!("its dynamic section is damaged ({error})"))),
        }
    }

    /// Gives what a rebuild could not have, if there is anything.
    fn read_elf<Elf: FileHeader>(&mut self, file: &ElfFile<Elf>, bias: u64) -> object::Result<Option<String>> {
        let endian = file.endian();
        let table = file.elf_dynamic_table()?;
        for entry in table.iter() {
            match entry.tag {
                elf::DT_NEEDED => self.needed.push(text(table.string(entry)?)),
                elf::DT_SONAME => self.soname = Some(text(table.string(entry)?)),
                elf::DT_RUNPATH | elf::DT_RPATH => self.search_path = Some(text(table.string(entry)?)),
                elf::DT_INIT => self.init = Some(entry.val.wrapping_add(bias)),
                elf::DT_FINI => self.fini = Some(entry.val.wrapping_add(bias)),
                elf::DT_TEXTREL => return Ok(Some("the loader changes its code".into())),
                _ => {}
            }
        }
        for segment in file.elf_program_headers() {
            self.is_program |= segment.p_type(endian) == elf::PT_INTERP && self.soname.is_none();
            if segment.p_type(endian) == elf::PT_TLS {
                self.thread_block = Some(ThreadBlock {
                    address: bias.wrapping_add(segment.p_vaddr(endian).into()),
                    stored: segment.p_filesz(endian).into(),
                    size: segment.p_memsz(endian).into(),
                    align: segment.p_align(endian).into(),
                });
            }
        }
        for section in file.sections().filter(|section| section.size() > 0) {
            self.alignments.insert(section.address().wrapping_add(bias), section.align());
        }
        if let Some(what) = self.read_relocations(file, bias)? {
            return Ok(Some(what));
        }
        self.read_symbols(file, bias)
    }

    fn read_relocations<Elf: FileHeader>(&mut self, file: &ElfFile<Elf>, bias: u64) -> object::Result<Option<String>> {
        let [copy, module, chosen, descriptor] = match file.architecture() {
            object::Architecture::X86_64 => [5, 16, 37, 36],
            object::Architecture::I386 => [5, 35, 42, 41],
            _ => [1024, 1028, 1032, 1031],
        };
        let symbols = file.elf_dynamic_symbol_table();
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
            let address = address.wrapping_add(bias);
            if r_type.0 == chosen {
                return Ok(Some("the loader chooses among versions of a function (IFUNC)".into()));
            } else if r_type.0 == descriptor {
                return Ok(Some("it reaches thread-local variables through descriptors".into()));
            } else if r_type.0 == module {
                self.thread_modules.insert(address);
            } else if r_type.0 == copy
                && let RelocationTarget::Symbol(index) = relocation.target()
            {
                let symbol = symbols.symbol(index)?;
                let end = address.saturating_add(symbol.st_size(file.endian()).into());
                self.copies.push((address..end, text(symbols.symbol_name(file.endian(), symbol)?)));
            }
        }
        Ok(None)
    }

    fn read_symbols<Elf: FileHeader>(&mut self, file: &ElfFile<Elf>, bias: u64) -> object::Result<Option<String>> {
        let versions = file.elf_section_table().versions(file.endian(), file.data())?.unwrap_or_default();
        for symbol in file.dynamic_symbols().filter(ObjectSymbol::is_global) {
            let name = text(symbol.name_bytes()?);
            let address = symbol.address().wrapping_add(bias);
            let index = versions.version_index(file.endian(), symbol.index());
            let version = versions.version(index.index())?.filter(|it| it.file().is_none()).map(|it| text(it.name()));
            self.versions.extend(version.clone().filter(|version| !self.versions.contains(version)));
            if symbol.elf_symbol().st_type() == elf::STT_GNU_IFUNC && !symbol.is_undefined() {
                return Ok(Some(format!("the loader chooses among versions of {name} (IFUNC)")));
            }
            if symbol.kind() == SymbolKind::Tls {
                return Ok(Some(format!("it shares the thread-local variable {name} with other files")));
            }
            if symbol.is_undefined() && symbol.is_weak() {
                self.weak_imports.insert(name);
                continue;
            }
            let is_copy = self.copies.iter().any(|(range, _)| range.start == address);
            let is_placed = matches!(symbol.section(), SymbolSection::Section(_));
            let is_thing = matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data);
            if is_placed && is_thing && !is_copy && !TOOLCHAINS.contains(&name.as_str()) {
                self.exports.push(Export {
                    name,
                    address,
                    size: symbol.size(),
                    is_function: symbol.kind() == SymbolKind::Text,
                    is_weak: symbol.is_weak(),
                    version,
                    is_superseded: index.is_hidden(),
                    is_default: !index.is_hidden(),
                });
            }
        }
        // The linker takes a plain symbol for an older version of itself that has the same address.
        let older = self.exports.iter().filter(|export| !export.is_default);
        let older: BTreeSet<_> = older.map(|export| (export.address, export.name.clone())).collect();
        for export in self.exports.iter_mut().filter(|export| export.version.is_some()) {
            export.is_superseded |= older.contains(&(export.address, export.name.clone()));
        }
        self.exports.sort_by_key(|export| (export.address, export.is_superseded, export.is_weak, export.name.clone()));
        let mut names = self.exports.iter().map(|export| &export.name).chain(&self.versions);
        let odd =
            names.find(|name| !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.".contains(letter)));
        Ok(odd.map(|name| format!("C cannot spell its symbol {name:?}")))
    }

    /// The copied variable that holds `address`.
    pub fn copy_at(&self, address: u64) -> Option<&(Range<u64>, String)> {
        self.copies.iter().find(|(range, _)| range.contains(&address))
    }

    pub fn exports_at(&self, address: u64) -> &[Export] {
        let rest = &self.exports[self.exports.partition_point(|export| export.address < address)..];
        &rest[..rest.partition_point(|export| export.address == address)]
    }
}
