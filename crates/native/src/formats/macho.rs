//! Linked Mach-O files, and universal binaries.

use miette::{Result, miette};
use object::macho::{self, FatArch32, FatArch64};
use object::read::macho::{FatArch, Fixup, MachHeader, MachOFatFile, MachOFile};
use object::{Architecture, Object, ObjectSection, ObjectSegment, SectionFlags};

use super::{add_exports, add_symbols, begin, damaged, linked, single, undecorated};
use crate::image::{Image, MAX_ENTRIES};
use crate::{Processor, Region, RegionKind};

/// One program of a universal binary: the one for `wanted`, or else the first.
pub(super) fn universal(name: &str, file: &[u8], wanted: Option<Processor>) -> Result<Image> {
    let slices = slices::<FatArch32>(file).or_else(|error| slices::<FatArch64>(file).map_err(|_| error));
    let slices = slices.map_err(|error| damaged(name, error))?;
    let processors: Vec<_> = slices.iter().map(|(processor, _)| *processor).collect();
    let names = processors.iter().map(Processor::to_string).collect::<Vec<_>>().join(", ");
    let Some((chosen, slice)) = slices.into_iter().find(|(found, _)| wanted.is_none_or(|wanted| wanted == *found))
    else {
        let help = format!("it has: {names}");
        let wanted = wanted.map_or("a known processor".into(), String::from);
        return Err(miette!(code = "unsupported_processor", help = help, "{name} has no program for {wanted}"));
    };
    if slice.end > file.len() {
        return Err(damaged(name, format!("it ends inside its {chosen} program")));
    }
    let mut image = single(name, file, slice)?;
    if wanted.is_none() && processors.len() > 1 {
        image.limit(format!("This is the {chosen} program of {names}; choose with `annotate --processor`."));
    }
    image.processors = processors;
    Ok(image)
}

fn slices<Fat: FatArch>(file: &[u8]) -> object::Result<Vec<(Processor, std::ops::Range<usize>)>> {
    let slice = |entry: &Fat| {
        let processor = match entry.architecture() {
            Architecture::I386 => Processor::X86,
            Architecture::X86_64 => Processor::X86_64,
            Architecture::Aarch64 => Processor::Aarch64,
            Architecture::Arm => Processor::Arm,
            Architecture::PowerPc => Processor::PowerPc,
            _ => return None,
        };
        let (start, size) = entry.file_range();
        Some((processor, start as usize..start.checked_add(size)? as usize))
    };
    Ok(MachOFatFile::<Fat>::parse(file)?.arches().iter().filter_map(slice).take(64).collect())
}

pub(super) fn load<Mach: MachHeader>(
    name: &str,
    parsed: &object::File,
    macho: &MachOFile<Mach>,
    file: &[u8],
) -> Result<Image> {
    let mut image = begin(name, parsed)?;
    image.position_independent = true;
    let text = macho.segments().find(|segment| segment.name() == Ok(Some("__TEXT")));
    image.base = text.map_or(0, |text| text.address());
    // The newer entry command holds an offset, and the older an address.
    image.entry = Some(macho.entry())
        .filter(|entry| *entry != 0)
        .map(|entry| if entry < image.base { entry + image.base } else { entry });
    image.build_id = macho.mach_uuid().ok().flatten().map(hex::encode);
    for section in macho.sections() {
        let SectionFlags::MachO { flags, .. } = section.flags() else { continue };
        let name = section.name().unwrap_or_default().to_owned();
        let kind = match section.segment_name().ok().flatten().unwrap_or_default() {
            "__DWARF" => continue,
            _ if name.contains("stub") => RegionKind::Stubs,
            _ if flags.0 & 0x8000_0400 != 0 => RegionKind::Code,
            _ if ["__unwind_info", "__eh_frame", "__gcc_except_tab"].contains(&&*name) => RegionKind::Tables,
            "__TEXT" | "__DATA_CONST" => RegionKind::Constant,
            _ if ["__const", "__got", "__objc_selrefs", "__objc_classrefs"].contains(&&*name) => RegionKind::Constant,
            _ => RegionKind::Variable,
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
    let linked_up = follow_commands(&mut image, macho, file);
    image.attempt("the loader's commands", linked_up);
    add_exports(&mut image, parsed);
    add_symbols(&mut image, parsed, linked);
    Ok(image)
}

fn bind(image: &mut Image, slot: u64, symbol: &[u8], addend: i64) {
    let name = String::from_utf8_lossy(&symbol[..symbol.len().min(4096)]);
    let address = image.import(undecorated(image, &name));
    let is_table = Region::holding(&image.regions, slot).is_some_and(|region| region.name.ends_with("symbol_ptr"));
    image.point(slot, address.wrapping_add_signed(addend), is_table);
}

fn follow_commands<Mach: MachHeader>(image: &mut Image, macho: &MachOFile<Mach>, file: &[u8]) -> object::Result<()> {
    let endian = macho.endian();
    let word = image.word();
    let segments: Vec<_> = macho.segments().collect();
    let place = |segment: u8, offset| {
        segments.get(usize::from(segment)).map_or(0, |found| found.address().wrapping_add(offset))
    };
    // A short program of opcodes can ask for any number of fixups.
    let most = file.len().min(MAX_ENTRIES);
    let mut commands = macho.macho_load_commands()?;
    let mut seen = Vec::new();
    while let Some(command) = commands.next()? {
        if seen.contains(&command.cmd()) {
            continue;
        }
        seen.push(command.cmd());
        if let Some(info) = command.dyld_info()? {
            for rebase in info.rebases(endian, file, word)?.take(most) {
                let rebase = rebase?;
                let slot = place(rebase.segment_index, rebase.segment_offset);
                if let Some(value) = image.stored(file, slot, word) {
                    image.point(slot, value, false);
                }
            }
            for import in info.binds(endian, file, word)?.chain(info.lazy_binds(endian, file, word)?).take(most) {
                let import = import?;
                bind(image, place(import.segment_index, import.segment_offset), import.symbol, import.addend);
            }
        } else if let Some(chains) = command.dyld_chained_fixups()? {
            let chains = chains.chained_fixups(endian, file)?;
            let imports = chains.imports(endian)?.take(most).collect::<object::Result<Vec<_>>>()?;
            for chain in chains.segments(endian)?.take(256) {
                let chain = chain?;
                let Some(segment) = segments.get(chain.index() as usize) else { continue };
                for fixup in chain.fixups(endian, image.base, segment.data()?).take(most) {
                    let (offset, fixup) = fixup?;
                    let slot = segment.address().wrapping_add(offset);
                    match fixup {
                        Fixup::Rebase(own) => image.point(slot, image.base.wrapping_add(own.target_offset), false),
                        Fixup::Bind(bound) => {
                            if let Some(import) = imports.get(bound.ordinal as usize) {
                                bind(image, slot, import.name, import.addend.wrapping_add(bound.addend.into()));
                            }
                        }
                        _ => image.limit("The kernel cache's pointers were not applied."),
                    }
                }
            }
        } else if command.cmd() == macho::LC_FUNCTION_STARTS {
            let table: &macho::LinkeditDataCommand<_> = command.data()?;
            for start in table.function_starts(endian, file, image.base)?.take(most) {
                image.starts.push((start?, 0));
            }
        } else if [macho::LC_ENCRYPTION_INFO, macho::LC_ENCRYPTION_INFO_64].contains(&command.cmd())
            && command.raw_data().get(16..20).is_some_and(|method| method != [0; 4])
        {
            image.limit("The code is encrypted, so what is shown of it means nothing.");
        }
    }
    Ok(())
}
