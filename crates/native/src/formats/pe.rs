//! Linked PE files.

use miette::Result;
use object::read::pe::{ImageNtHeaders, Import, PeFile};
use object::{LittleEndian, Object, ObjectSection, SectionFlags, pe};

use super::{add_exports, add_symbols, begin, linked};
use crate::image::{Image, MAX_ENTRIES, Rank, Symbol};
use crate::{Region, RegionKind};

pub(super) fn load<Pe: ImageNtHeaders>(
    name: &str,
    parsed: &object::File,
    pe: &PeFile<Pe>,
    file: &[u8],
) -> Result<Image> {
    let mut image = begin(name, parsed)?;
    image.base = pe.relative_address_base();
    image.entry = Some(pe.entry()).filter(|entry| *entry != image.base);
    for section in pe.sections() {
        let SectionFlags::Coff { characteristics } = section.flags() else { continue };
        let name = section.name().unwrap_or_default().to_owned();
        let kind = match characteristics.0 {
            flags if flags & 0x2000_0020 != 0 => RegionKind::Code,
            _ if name.starts_with(".debug") => continue,
            _ if [".reloc", ".pdata", ".xdata", ".idata", ".edata", ".eh_frame"].contains(&&*name) => {
                RegionKind::Tables
            }
            flags if flags & 0x8000_0000 != 0 => RegionKind::Variable,
            _ => RegionKind::Constant,
        };
        let (file_offset, file_size) = section.file_range().unwrap_or_default();
        image.regions.push(Region {
            name,
            kind,
            address: section.address(),
            size: section.size(),
            file_offset,
            file_size,
        });
    }
    image.settle_regions(file.len());
    let relocated = relocate(&mut image, pe, file);
    image.attempt("the base relocations", relocated);
    let imported = add_imports(&mut image, pe);
    image.attempt("the imports", imported);
    add_exports(&mut image, parsed);
    add_symbols(&mut image, parsed, linked);
    if let Some((start, size)) =
        pe.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION).map(|table| table.address_range())
    {
        image.symbols.push(Symbol::data(image.base.wrapping_add(start.into()), size.into(), ".pdata", Rank::Derived));
    }
    if pe.data_directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_some() {
        image.limit("This is a .NET assembly; only its native code was read.");
    }
    Ok(image)
}

fn relocate<Pe: ImageNtHeaders>(image: &mut Image, pe: &PeFile<Pe>, file: &[u8]) -> object::Result<()> {
    for block in pe.data_directories().relocation_blocks(file, &pe.section_table())?.into_iter().flatten() {
        for relocation in block? {
            let address = image.base.wrapping_add(relocation.virtual_address.into());
            if [pe::IMAGE_REL_BASED_HIGHLOW, pe::IMAGE_REL_BASED_DIR64].contains(&relocation.typ)
                && let Some(value) = image.stored(file, address, image.word())
            {
                image.point(address, value, false);
            }
        }
    }
    Ok(())
}

fn add_imports<Pe: ImageNtHeaders>(image: &mut Image, pe: &PeFile<Pe>) -> object::Result<()> {
    // The two kinds of table have the same methods, and no trait in common.
    macro_rules! bind {
        ($table:ident, $library:expr, $names:expr, $slots:expr) => {
            let library = String::from_utf8_lossy($table.name($library.get(LittleEndian))?).to_lowercase();
            let mut names = $table.thunks($names)?;
            let mut slot = image.base.wrapping_add($slots.get(LittleEndian).into());
            while let Some(thunk) = names.next::<Pe>()?.filter(|_| image.patches.len() < MAX_ENTRIES) {
                let name = match $table.import::<Pe>(thunk)? {
                    Import::Name(_, name) => String::from_utf8_lossy(&name[..name.len().min(4096)]).into_owned(),
                    Import::Ordinal(ordinal) => format!("{:.64}_{ordinal}", library.trim_end_matches(".dll")),
                };
                let address = image.import(&name);
                image.point(slot, address, true);
                slot = slot.wrapping_add(image.word().into());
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
