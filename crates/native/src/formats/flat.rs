//! Files with little or no header: raw images and DOS programs.

use miette::{Result, miette};

use super::damaged;
use crate::image::{Format, Image};
use crate::{Patch, Processor, Region, RegionKind};

/// The paragraph that DOS programs are loaded at.
const DOS_SEGMENT: u64 = 0x1000;

fn flat(format: Format, processor: Processor, file: &[u8], header: u64, base: u64, size: u64) -> Image {
    let mut image = Image::new(format, if format == Format::Raw { "image" } else { "executable" }, processor);
    let name = "image".to_owned();
    image.regions.push(Region {
        name,
        kind: RegionKind::Code,
        address: base,
        size,
        file_offset: header,
        file_size: size,
    });
    image.settle_regions(file.len());
    image.base = base;
    image.entry = Some(base | u64::from(processor == Processor::Thumb));
    image.limit("The file does not say what is code; functions that no call leads to can be decompiled by address.");
    image
}

pub(super) fn raw(name: &str, file: &[u8], base: u64, processor: Option<Processor>) -> Result<Image> {
    let help = "add it with `annotate --processor`";
    let processor =
        processor.ok_or_else(|| miette!(code = "bad_input", help = help, "{name} has a base but no processor"))?;
    let mut image = flat(Format::Raw, processor, file, 0, base, file.len() as u64);
    if image.regions.is_empty() {
        let help = "give a lower base with `annotate --base`";
        return Err(miette!(
            code = "bad_input",
            help = help,
            "at {base:#x}, {name} does not fit the addresses of {processor}"
        ));
    }
    // A Cortex-M image opens with its stack pointer and a table of handlers, not with code.
    let handler = |place: u64| {
        let pointer = image.stored(file, base + 4 * place, 4)?;
        (pointer & 1 == 1 && image.regions[0].range().contains(&pointer)).then_some(pointer)
    };
    if let Some(reset) = handler(1).filter(|_| processor == Processor::Thumb) {
        let slots = (1..256)
            .take_while(|place| handler(*place).is_some() || image.stored(file, base + 4 * place, 4) == Some(0));
        image.starts = slots.filter_map(|place| Some((handler(place)?, 0))).collect();
        image.entry = Some(reset);
    }
    Ok(image)
}

pub(super) fn com(file: &[u8]) -> Image {
    flat(Format::Dos, Processor::X86_16, file, 0, DOS_SEGMENT * 16 + 0x100, (file.len() as u64).min(0xff00))
}

pub(super) fn dos(name: &str, file: &[u8]) -> Result<Image> {
    let field = |offset: u64| {
        let bytes = file.get(offset as usize..offset as usize + 2);
        bytes.map(|bytes| Processor::X86_16.number(bytes)).ok_or_else(|| damaged(name, "its DOS header is cut short"))
    };
    // A DOS stub with its relocations this late has a newer header after it, which could not be read.
    let extended = field(0x18)? >= 0x40 && field(0x3c)? >= 0x40;
    let signature = file.get(field(0x3c).unwrap_or(0) as usize..).unwrap_or_default();
    if extended && (signature.len() < 2 || signature.starts_with(b"PE")) {
        return Err(damaged(name, "its PE header is cut short or invalid"));
    }
    let header = field(8)? * 16;
    let length = (field(4)? * 512).saturating_sub((512 - field(2)? % 512) % 512);
    let base = DOS_SEGMENT * 16;
    let mut image = flat(Format::Dos, Processor::X86_16, file, header, base, length.saturating_sub(header));
    if image.regions.is_empty() {
        return Err(damaged(name, "its DOS header leaves no room for a program"));
    }
    if extended && [b"NE", b"LE", b"LX"].iter().any(|newer| signature.starts_with(*newer)) {
        image.limit("This is an NE, LE or LX program; only its DOS stub was read.");
    }
    image.entry = Some((DOS_SEGMENT + field(0x16)?) % 0x1_0000 * 16 + field(0x14)?);
    for place in 0..field(6)? {
        let entry = field(0x18)? + 4 * place;
        let address = base + field(entry + 2)? * 16 + field(entry)?;
        if let Some(segment) = image.stored(file, address, 2) {
            image.patches.push(Patch {
                address,
                value: segment + DOS_SEGMENT,
                size: 2,
                is_pointer: false,
                is_fixed: false,
            });
        }
    }
    Ok(image)
}
