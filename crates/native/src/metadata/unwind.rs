//! Function bounds from unwind tables: `.eh_frame`, ARM's index and PE's exception directory.

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, RunTimeEndian, UnwindSection};

use crate::image::{Image, Rank};
use crate::memory::sign_extend;
use crate::{Memory, Processor, RegionKind};

pub(crate) fn read(image: &mut Image, memory: &Memory) {
    let mut table = |name: &str| {
        let place = image.symbols.iter().position(|symbol| symbol.rank == Rank::Derived && symbol.name == name)?;
        let symbol = image.symbols.swap_remove(place);
        let bytes = memory.from(symbol.address);
        Some((symbol.address, &bytes[..bytes.len().min(symbol.size as usize)]))
    };
    let header = table(".eh_frame_hdr");
    let index = table(".ARM.exidx");
    let directory = table(".pdata");
    let before = image.starts.len();
    // ARM's frames do not say whether code is Thumb, so there they add nothing to calls and pointers.
    if !memory.processor.is_arm() {
        let frames = read_frames(image, memory, header);
        image.attempt("the unwind table", frames);
    }
    if let Some((address, bytes)) = index {
        for (entry, place) in bytes.chunks_exact(8).zip((address..).step_by(8)) {
            let start = place.wrapping_add_signed(sign_extend(memory.processor.number(&entry[..4]), 31)) & 0xffff_fffe;
            // The index does not say either, but most functions open by saving registers.
            match (memory.number(start, 2), memory.number(start, 4)) {
                (Some(0xb500..=0xb5ff | 0xe92d), _) => image.starts.push((start | 1, 0)),
                (_, Some(0xe92d_0000..=0xe92d_ffff)) => image.starts.push((start, 0)),
                _ => {}
            }
        }
    }
    if let Some((_, bytes)) = directory {
        read_directory(image, memory, bytes);
    }
    // One entry covers a whole table of stubs.
    let found = image.starts.split_off(before);
    image.starts.extend(
        found
            .into_iter()
            .filter(|(start, _)| memory.region(*start).is_some_and(|region| region.kind == RegionKind::Code)),
    );
}

fn read_frames(image: &mut Image, memory: &Memory, header: Option<(u64, &[u8])>) -> gimli::Result<()> {
    let endian = if memory.processor.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let word = memory.processor.word();
    let section = memory.regions.iter().find(|region| region.name.ends_with("eh_frame"));
    let address = match (section, header) {
        (Some(section), _) => section.address,
        (None, Some((address, bytes))) => {
            let bases = BaseAddresses::default().set_eh_frame_hdr(address);
            EhFrameHdr::new(bytes, endian).parse(&bases, word)?.eh_frame_ptr().direct()?
        }
        (None, None) => return Ok(()),
    };
    let mut frames = EhFrame::new(memory.from(address), endian);
    frames.set_address_size(word);
    let bases = BaseAddresses::default().set_eh_frame(address).set_got(image.got.unwrap_or(0));
    let mut entries = frames.entries(&bases);
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(partial) = entry {
            let frame = partial.parse(EhFrame::cie_from_offset)?;
            // A signal handler's return path is described from one byte early, for the unwinder's sake.
            let early = u64::from(frame.is_signal_trampoline() && frame.initial_address() % 16 == 15);
            image.starts.push((frame.initial_address().wrapping_add(early), frame.len().saturating_sub(early)));
            image.handling.extend(frame.lsda().map(|_| frame.initial_address()));
        }
    }
    Ok(())
}

fn read_directory(image: &mut Image, memory: &Memory, bytes: &[u8]) {
    let base = image.base;
    let field =
        |entry: &[u8], place: usize| base.wrapping_add(memory.processor.number(&entry[4 * place..4 * place + 4]));
    if memory.processor != Processor::X86_64 {
        return image.starts.extend(bytes.chunks_exact(8).map(|entry| (field(entry, 0), 0)));
    }
    for entry in bytes.chunks_exact(12) {
        let start = field(entry, 0);
        let end = field(entry, 1);
        let flags = memory.number(field(entry, 2), 1).unwrap_or(0);
        let has_handler = flags & 0x18 != 0;
        let is_chained = flags & 0x20 != 0;
        image.handling.extend(has_handler.then_some(start));
        match image.starts.last_mut() {
            Some((first, size)) if is_chained && first.wrapping_add(*size) == start => {
                *size = end.saturating_sub(*first)
            }
            _ if is_chained => {}
            _ => image.starts.push((start, end.saturating_sub(start))),
        }
    }
}
