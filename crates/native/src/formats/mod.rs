//! Reads each file format into an [`Image`].

mod android;
mod elf;
mod flat;
mod macho;
mod pe;
pub(crate) mod relocatable;

use miette::{Report, Result, miette};
use object::{Architecture, FileKind, Object, ObjectKind, ObjectSymbol, SymbolKind};

use crate::image::{Format, Image, MAX_ENTRIES, Rank, Symbol};
use crate::{Load, Processor, Region};

/// Whether a file that starts with `head` is in a format that this crate reads without being told how.
pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"MZ") || head.starts_with(b"\x7fELF") || FileKind::parse(head).is_ok_and(is_read)
}

fn is_read(kind: FileKind) -> bool {
    use FileKind::*;
    matches!(kind, Elf32 | Elf64 | Pe32 | Pe64 | Coff | CoffBig | MachO32 | MachO64 | MachOFat32 | MachOFat64)
}

pub(crate) fn load(name: &str, file: &[u8], load: Load) -> Result<Image> {
    let whole = 0..file.len();
    let mut image = match (load.base, FileKind::parse(file)) {
        _ if file.is_empty() => return Err(miette!(code = "empty_file", help = "check the path", "{name} is empty")),
        (Some(base), _) => flat::raw(name, file, base.0, load.processor)?,
        (_, Ok(FileKind::MachOFat32 | FileKind::MachOFat64)) => macho::universal(name, file, load.processor)?,
        (_, Ok(kind)) if is_read(kind) => single(name, file, whole.clone())?,
        _ if file.starts_with(b"\x7fELF") => return Err(damaged(name, "its ELF header is cut short")),
        _ if file.starts_with(b"MZ") => flat::dos(name, file)?,
        _ if name.to_lowercase().ends_with(".com") => flat::com(file),
        _ => {
            let help = format!(
                "if it is raw machine code, say how it loads: reprove annotate {name} --base ADDRESS --processor NAME"
            );
            return Err(miette!(code = "unknown_format", help = help, "{name} is not an ELF, PE, Mach-O or DOS file"));
        }
    };
    image.finish();
    Ok(image)
}

/// The program in `file[slice]`.
fn single(name: &str, file: &[u8], slice: std::ops::Range<usize>) -> Result<Image> {
    let bytes = &file[slice.clone()];
    let mut image = match object::File::parse(bytes) {
        Ok(parsed) if parsed.kind() == ObjectKind::Relocatable => relocatable::load(name, &parsed, bytes)?,
        Ok(ref parsed @ object::File::Pe32(ref pe)) => pe::load(name, parsed, pe, bytes)?,
        Ok(ref parsed @ object::File::Pe64(ref pe)) => pe::load(name, parsed, pe, bytes)?,
        Ok(ref parsed @ object::File::MachO32(ref macho)) => macho::load(name, parsed, macho, bytes)?,
        Ok(ref parsed @ object::File::MachO64(ref macho)) => macho::load(name, parsed, macho, bytes)?,
        parsed if bytes.starts_with(b"\x7fELF") => elf::load(name, parsed, bytes)?,
        Ok(_) => return Err(damaged(name, "it holds a format that reprove does not read")),
        Err(error) => return Err(damaged(name, error)),
    };
    for region in image.regions.iter_mut() {
        region.file_offset += slice.start as u64;
    }
    image.slice = slice;
    Ok(image)
}

fn damaged(name: &str, cause: impl std::fmt::Display) -> Report {
    let help = "get a whole copy, or read it as a raw image with `annotate --base --processor`";
    miette!(code = "damaged_file", help = help, "{name} is truncated or damaged: {cause}")
}

fn unsupported(name: &str, processor: impl std::fmt::Display) -> Report {
    let help = "reprove reads x86, ARM, AArch64, MIPS and PowerPC";
    miette!(code = "unsupported_processor", help = help, "{name} is for the processor {processor}")
}

/// An empty image with the file's format, kind and processor.
fn begin(name: &str, file: &object::File) -> Result<Image> {
    let processor = match (file.architecture(), file.is_little_endian()) {
        (Architecture::I386, true) => Processor::X86,
        (Architecture::X86_64, true) => Processor::X86_64,
        (Architecture::Aarch64, true) => Processor::Aarch64,
        (Architecture::Arm, true) => Processor::Arm,
        (Architecture::Mips, little) => [Processor::Mips, Processor::MipsLittle][usize::from(little)],
        (Architecture::Mips64, little) => [Processor::Mips64, Processor::Mips64Little][usize::from(little)],
        (Architecture::PowerPc, false) => Processor::PowerPc,
        (Architecture::PowerPc64, little) => [Processor::PowerPc64, Processor::PowerPc64Little][usize::from(little)],
        (other, _) => return Err(unsupported(name, format!("{other:?}"))),
    };
    let format = match file.format() {
        object::BinaryFormat::Elf => Format::Elf,
        object::BinaryFormat::MachO => Format::MachO,
        object::BinaryFormat::Pe => Format::Pe,
        _ => Format::Coff,
    };
    let kind = match file.kind() {
        ObjectKind::Relocatable => "object",
        ObjectKind::Dynamic => "library",
        _ => "executable",
    };
    let mut image = Image::new(format, kind, processor);
    if image.machine.windows && processor == Processor::Arm {
        image.machine.processor = Processor::Thumb;
    }
    Ok(image)
}

/// A symbol's name as its source spelled it, without the marks that some toolchains add.
pub(crate) fn undecorated<'a>(image: &Image, name: &'a str) -> &'a str {
    match image.format {
        Format::MachO => name.strip_prefix('_').unwrap_or(name),
        Format::Pe | Format::Coff if image.word() == 4 && name.starts_with(['_', '@']) => {
            name[1..].split('@').next().unwrap_or_default()
        }
        Format::Elf => name.split('@').next().unwrap_or_default(),
        _ => name,
    }
}

/// Adds the file's symbol table. `place` gives each symbol's address.
pub(crate) fn add_symbols(image: &mut Image, file: &object::File, place: impl Fn(&object::Symbol) -> Option<u64>) {
    for symbol in file.symbols().take(MAX_ENTRIES) {
        let (Ok(name), Some(mut address)) = (symbol.name(), place(&symbol)) else { continue };
        let Some(region) = Region::holding(&image.regions, address) else { continue };
        let is_label = name.is_empty() || name.starts_with(['$', '.']) || name.starts_with("ltmp");
        let is_function = region.is_code() && (symbol.kind() == SymbolKind::Text || symbol.is_global());
        let is_data = symbol.kind() == SymbolKind::Data && !region.is_code();
        if is_label || !(is_function || is_data) || name == "__mh_execute_header" {
            continue;
        }
        let marked_thumb = matches!(symbol.flags(), object::SymbolFlags::MachO { n_desc, .. } if n_desc.0 & 8 != 0);
        if is_function && (image.machine.processor == Processor::Thumb || marked_thumb) {
            address |= 1;
        }
        let rank = if image.kind == "object" && symbol.is_global() { Rank::Exported } else { Rank::Listed };
        let name = undecorated(image, name).to_owned();
        let is_function = is_function && !(image.format == Format::Elf && symbol.kind() == SymbolKind::Data);
        image.symbols.push(Symbol { address, size: symbol.size(), name, is_function, rank });
    }
}

/// The address of a symbol that a linked file defines.
pub(crate) fn linked(symbol: &object::Symbol) -> Option<u64> {
    symbol.section_index().filter(|_| symbol.kind() != SymbolKind::Tls).map(|_| symbol.address())
}

/// Adds what a PE or Mach-O file exports, and the libraries it needs.
fn add_exports(image: &mut Image, file: &object::File) {
    let spelled = |name: object::NameOrOrdinal<&[u8]>| match name {
        object::NameOrOrdinal::Name(name) => String::from_utf8_lossy(name).into_owned(),
        object::NameOrOrdinal::Ordinal(ordinal) => format!("ordinal_{ordinal}"),
    };
    let mut forwarded = Vec::new();
    for export in image.attempt("the exports", file.exports()).into_iter().flatten().take(MAX_ENTRIES) {
        let Some(export) = image.attempt("the exports", export) else { break };
        let name = spelled(export.name());
        if let object::ExportTarget::Reexport { library, name: theirs } = export.target() {
            forwarded.push(format!("{name:.80} is {:.80}.{:.80}", String::from_utf8_lossy(library), spelled(theirs)));
        }
        let object::ExportTarget::Address { address } = export.target() else { continue };
        let Some(region) = Region::holding(&image.regions, address) else { continue };
        let name = if image.format == Format::MachO { undecorated(image, &name).to_owned() } else { name };
        image.symbols.push(Symbol { address, size: 0, name, is_function: region.is_code(), rank: Rank::Exported });
    }
    if !forwarded.is_empty() {
        const SHOWN: usize = 20;
        let count = forwarded.len();
        let list = forwarded[..count.min(SHOWN)].join(", ") + if count > SHOWN { ", …" } else { "" };
        image.limit(format!("Exports that are forwarded to other libraries have no code here ({count}): {list}."));
    }
    for library in file.import_libraries().into_iter().flatten().map_while(Result::ok).take(10_000) {
        image.libraries.push(String::from_utf8_lossy(library.name()).into_owned());
    }
}
