//! Which exception tables belong to which function, in the original and in the rebuild.

use std::collections::HashMap;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, Pointer, UnwindSection};
use native::Processor;

use crate::original::Original;
use crate::unit::{Piece, Site, Unit, number};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    pub size: u64,
    /// DWARF's language-specific data, or Windows' unwind information.
    pub table: Option<u64>,
    /// DWARF's personality routine, or the pointer to it.
    pub personality: Option<u64>,
    /// Whether an exception runs any of the function's code.
    pub handles: bool,
}

#[derive(Default)]
pub(crate) struct Frames(HashMap<u64, Frame>);

/// Whether Windows' unwind information, which starts with this word, names a handler.
fn names_handler(processor: Processor, first: u64) -> bool {
    first & if processor == Processor::Aarch64 { 1 << 20 } else { 0x18 } != 0
}

impl Frames {
    pub(crate) fn read(original: &Original) -> Self {
        let mut frames = Self::default();
        let memory = &original.memory;
        let base = original.summary.base;
        let is_arm = original.processor() == Processor::Aarch64;
        let directory = memory.from(original.exceptions.start);
        let directory =
            &directory[..directory.len().min((original.exceptions.end - original.exceptions.start) as usize)];
        for entry in directory.chunks_exact(if is_arm { 8 } else { 12 }) {
            let field = |place: usize| number(&entry[4 * place..4 * place + 4]);
            let table = Some(field(entry.len() / 4 - 1)).filter(|table| table & 3 == 0).map(|it| base.wrapping_add(it));
            let first = table.and_then(|table| memory.number(table, 4)).unwrap_or(0);
            let size = if is_arm { 0 } else { field(1).saturating_sub(field(0)) };
            let frame = Frame { size, table, personality: None, handles: names_handler(original.processor(), first) };
            frames.0.insert(base.wrapping_add(field(0)), frame);
        }
        // A stripped PE file keeps eight letters of a section's name.
        let section = memory.regions.iter().find(|region| [".eh_frame", ".eh_fram"].contains(&region.name.as_str()));
        if let Some(section) = section {
            // What precedes a damaged entry still counts.
            frames.read_dwarf(original, section.address).ok();
        }
        frames
    }

    fn read_dwarf(&mut self, original: &Original, address: u64) -> gimli::Result<()> {
        let mut section = EhFrame::new(original.memory.from(address), LittleEndian);
        section.set_address_size(original.processor().word());
        let bases = BaseAddresses::default().set_eh_frame(address).set_got(original.summary.got.unwrap_or(0));
        let mut entries = section.entries(&bases);
        let place = |(Pointer::Direct(address) | Pointer::Indirect(address))| original.wrap(address);
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                let found = partial.parse(EhFrame::cie_from_offset)?;
                let table = found.lsda().map(place);
                let personality = found.personality().map(place);
                let frame = Frame { size: found.len(), table, personality, handles: table.is_some() };
                self.0.insert(original.wrap(found.initial_address()), frame);
            }
        }
        Ok(())
    }

    pub(crate) fn of(&self, function: u64) -> Option<Frame> {
        self.0.get(&function).copied()
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = u64> {
        self.0.values().filter_map(|frame| frame.table)
    }
}

/// The sites that lead to a function's exception table, and to its personality routine.
pub(crate) type Handlers = HashMap<(usize, u64), (Site, Option<Site>)>;

/// Only the functions that handle exceptions are listed.
pub(crate) fn handlers(unit: &Unit) -> Handlers {
    let mut handlers = Handlers::new();
    let function = |site: &Site| {
        let landing = unit.landing(site);
        landing.piece.filter(|_| landing.offset == 0).as_ref().map(Piece::key)
    };
    for section in &unit.sections {
        let sites = |start: u64, end: u64| &section.sites[section.sites_in(start..end)];
        let word = |at: u64| number(section.stored(at..at + 4));
        if section.name.starts_with(".pdata") {
            let size = if unit.processor == Processor::Aarch64 { 8 } else { 12 };
            for at in (0..section.bytes.len() as u64).step_by(size as usize) {
                let ([start], [table]) = (sites(at, at + 4), sites(at + size - 4, at + size)) else { continue };
                let first = unit
                    .landing(table)
                    .piece
                    .map(|it| number(unit.sections[it.section].stored(it.start..it.start + 4)));
                if let Some(function) = function(start).filter(|_| names_handler(unit.processor, first.unwrap_or(0))) {
                    handlers.insert(function, (*table, None));
                }
            }
        }
        let mut at = 0;
        while section.name.starts_with(".eh_frame") && at < section.bytes.len() as u64 {
            let end = at + 4 + word(at);
            let back = word(at + 4);
            if let ([start, table], Some(common), 1..) = (sites(at, end), (at + 4).checked_sub(back), back) {
                let personality = sites(common, common + 4 + word(common)).first().copied();
                handlers.extend(function(start).map(|function| (function, (*table, personality))));
            }
            at = end;
        }
    }
    handlers
}
