//! Links one object file beside another program, so that its names can mean that program's functions and variables.

use std::ops::Range;

use miette::{Result, miette};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::formats::{relocatable, undecorated};
use crate::metadata::dwarf;
use crate::{DebugTypes, Machine, Memory, Region};

/// What a relocation refers to.
#[derive(Clone, Copy, Debug)]
pub enum Referent<'a> {
    Undefined(&'a str),
    /// Something that the object defines, by where it was laid out.
    Own(u64),
}

/// Where an object goes, and what its references mean.
pub struct Placement<'a> {
    pub base: u64,
    /// Room that is left between sections.
    pub gap: u64,
    pub thread_pointer: u64,
    /// The address that a reference gets, where that is not the usual one.
    pub meant: &'a dyn Fn(Referent<'_>) -> Option<u64>,
}

/// A function or variable that an object defines.
#[derive(Clone, Debug)]
pub struct Defined {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    pub is_global: bool,
    pub thumb: bool,
}

/// What a local variable's offset is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBase {
    /// The stack pointer as it was before the call of the function.
    Caller,
    /// By its number in DWARF.
    Register(u16),
}

/// A variable in a function's stack frame.
#[derive(Clone, Debug)]
pub struct Local {
    pub function: u64,
    pub name: String,
    pub base: FrameBase,
    pub offset: i64,
    pub kind: crate::Type,
}

/// What an object's debug information says.
#[derive(Default)]
pub struct Described {
    pub types: DebugTypes,
    pub locals: Vec<Local>,
    /// Each parameter that is `restrict`: its function, and its name.
    pub restricted: Vec<(u64, String)>,
    /// Where each line's code starts, with its file and number. Sorted.
    pub lines: Vec<(u64, String, u64)>,
}

pub struct Linked {
    pub machine: Machine,
    pub memory: Memory,
    /// Sorted by address.
    pub defined: Vec<Defined>,
    /// Each undefined name that was given no meaning, with its made-up address.
    pub undefined: Vec<(String, u64)>,
    /// Sections that hold only terminated strings.
    pub strings: Vec<Range<u64>>,
    /// Each relocation's place, and where its referent was laid out.
    pub uses: Vec<(u64, u64)>,
    /// The places of relocations that could not be applied.
    pub unapplied: Vec<u64>,
    pub described: Described,
}

pub fn link(name: &str, bytes: &[u8], placement: &Placement<'_>) -> Result<Linked> {
    let file = object::File::parse(bytes).ok().filter(|file| file.kind() == ObjectKind::Relocatable);
    let file = file.ok_or_else(|| miette!(code = "bad_rebuild", "{name} is not an object file"))?;
    let mut laid = relocatable::lay_out(name, &file, bytes, placement)?;
    laid.image.finish();
    let processor = laid.image.machine.processor;

    let mut defined = Vec::new();
    for symbol in file.symbols() {
        let (Ok(name), Some(pointer)) = (symbol.name(), laid.address_of(&symbol)) else { continue };
        let is_named = !name.is_empty() && !name.starts_with(['.', '$']);
        if !is_named || !matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data | SymbolKind::Tls) {
            continue;
        }
        let Some(region) = Region::holding(&laid.image.regions, pointer) else { continue };
        let is_function = region.is_code();
        let (address, thumb) = if is_function { processor.split(pointer) } else { (pointer, false) };
        let size = if symbol.size() > 0 { symbol.size() } else { region.range().end - address };
        let name = undecorated(&laid.image, name).to_owned();
        defined.push(Defined { name, address, size, is_function, is_global: symbol.is_global(), thumb });
    }
    defined.sort_by_key(|it| it.address);

    let mut strings = Vec::new();
    for section in file.sections() {
        let is_narrow = section.name().is_ok_and(|name| name.contains(".str1."));
        if let Some(start) = laid.shifts.get(&section.index())
            && section.kind() == SectionKind::ReadOnlyString
            && is_narrow
        {
            strings.push(*start..start + section.size());
        }
    }
    let described = dwarf::read_object(&mut laid.image, &file, &laid.shifts);
    let image = laid.image;
    let undefined = image.imports.iter().enumerate().map(|(place, name)| (name.clone(), image.import_address(place)));
    Ok(Linked {
        machine: image.machine,
        undefined: undefined.collect(),
        memory: Memory::new(processor, bytes.to_vec(), image.regions, image.patches),
        defined,
        strings,
        uses: laid.uses,
        unapplied: laid.unapplied,
        described,
    })
}
