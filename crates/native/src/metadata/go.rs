//! The table of functions that Go's runtime needs, and that stripping therefore leaves.

use crate::Memory;
use crate::image::{Image, Rank, Symbol};

/// The low byte of the magic number, for Go 1.2, 1.16, 1.18 and 1.20.
const VERSIONS: [u64; 4] = [0xfb, 0xfa, 0xf0, 0xf1];

pub(crate) fn read(image: &mut Image, memory: &Memory) {
    let named = memory.regions.iter().find(|region| region.name.ends_with("gopclntab")).map(|region| region.address);
    let searched =
        memory.regions.iter().filter(|region| named.is_none() && region.file_size > 1 << 16 && !region.is_code());
    let candidates = searched.flat_map(|region| {
        let opens = |header: &[u8]| {
            header[1..3] == [0xff, 0xff] && header[4..6] == [0, 0] && header[7] == memory.processor.word()
        };
        let headers = memory.contents(region).chunks_exact(8).zip((region.address..).step_by(8));
        headers.filter(move |(header, _)| opens(header)).map(|(_, address)| address)
    });
    if let Some(symbols) = named.into_iter().chain(candidates).take(4096).find_map(|table| functions(memory, table)) {
        image.machine.go = true;
        image.symbols.extend(symbols);
    }
}

fn functions(memory: &Memory, table: u64) -> Option<Vec<Symbol>> {
    let magic = memory.number(table, 4)?;
    let version = VERSIONS.iter().position(|version| magic == 0xffff_ff00 | version)?;
    let word = memory.processor.word();
    let header = |place: u64| memory.pointer(table + 8 + place * u64::from(word));
    let at = |place: u64| table.checked_add(header(place)?);
    let first_code = || memory.regions.iter().find(|region| region.name.ends_with("text")).map(|region| region.address);
    // The width of an entry's fields, what addresses count from, the names, the entries, and what they point into.
    let (width, text, names, entries, records) = match version {
        0 => (word, 0, table, table + 8 + u64::from(word), table),
        1 => (word, 0, at(2)?, at(6)?, at(6)?),
        _ => (4, header(2).filter(|text| *text != 0).or_else(first_code)?, at(3)?, at(7)?, at(7)?),
    };
    let field = |place: u64| memory.number(entries.checked_add(place * u64::from(width))?, width);
    let function = |place: u64| {
        let start = field(2 * place)?;
        let end = field(2 * place + 2)?;
        let name = memory.number(records.checked_add(field(2 * place + 1)?)?.checked_add(width.into())?, 4)?;
        let name = memory.text(names.checked_add(name)?)?;
        let address = text.checked_add(start).filter(|address| memory.is_code(*address))?;
        Some(Symbol::function(address, end.checked_sub(start).filter(|size| *size > 0)?, name, Rank::Listed))
    };
    let symbols: Vec<_> = (0..header(0)?.min(1 << 20)).map_while(function).collect();
    (!symbols.is_empty()).then_some(symbols)
}
