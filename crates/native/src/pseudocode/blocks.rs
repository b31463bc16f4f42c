//! The data that compilable C carries with it.
//!
//! Machine code does not say where a table ends. A block runs from an address in use to the next address
//! that any code uses, and somewhat further where that cannot drag more code in.

use std::collections::BTreeMap;
use std::ops::Range;

use super::program::Knowledge;
use crate::RegionKind;
use crate::memory::Patch;

/// Sections up to this size are taken whole.
const SMALL: u64 = 1024;
/// Other code may point into the middle of a table, so the next use ends it only beyond this distance.
const REACH: u64 = 1024;

/// The data that code may reach from `address`. Nothing if that is not data.
pub(super) fn extent(known: &Knowledge, address: u64) -> Option<Range<u64>> {
    let memory = &known.subject.memory;
    let landmarks = &known.subject.landmarks;
    let holds = |address: u64| memory.region(address).filter(|region| region.is_data());
    let region = holds(address).or_else(|| holds(address.checked_sub(1)?))?;
    let next =
        |from: u64| landmarks.get(landmarks.partition_point(|mark| *mark <= from)).map_or(u64::MAX, |mark| *mark);
    let within = |range: Range<u64>| range.start.max(region.address)..range.end.min(region.range().end);
    let is_plain = |range: &Range<u64>| memory.patches_in(range.clone()).is_empty();
    let text_end = address + memory.text(address).map_or(0, |text| text.len() as u64 + 1);
    let tight = within(address & !7..next(address).max(text_end).saturating_add(7) & !7);
    let wide = within(if region.size <= SMALL { 0..u64::MAX } else { address & !15..next(address + REACH) });
    let is_string = known.literal(address).is_some_and(|text| text.len() >= 4);
    Some(match known.data(address).filter(|data| data.size > 0) {
        Some(data) => within(data.address..data.address.saturating_add(data.size)),
        None if is_plain(&wide) && !is_string => wide,
        None if is_string => tight,
        None => {
            // A table of names and values. Its later rows drag in only text.
            let is_name = |patch: &&Patch| patch.is_pointer && known.literal(patch.value).is_some();
            let patches = memory.patches_in(tight.start..wide.end);
            let names = patches.iter().take_while(is_name).count();
            let end = if names == 0 { 0 } else { patches.get(names).map_or(wide.end, |other| other.address) };
            tight.start..tight.end.max(end)
        }
    })
}

/// Ranges of the target's data, by start; they neither overlap nor touch within a section.
#[derive(Default)]
pub(super) struct Blocks(BTreeMap<u64, u64>);

impl Blocks {
    /// Takes in the data at `address`, and gives its range. Nothing if that is not data.
    pub fn add(&mut self, known: &Knowledge, address: u64) -> Option<Range<u64>> {
        let range = extent(known, address)?;
        let region = known.subject.memory.region(range.start)?;
        let mut merged = range.clone();
        while let Some((&start, &end)) = self
            .0
            .range(region.address..=merged.end.min(region.range().end - 1))
            .next_back()
            .filter(|(_, end)| **end >= merged.start)
        {
            self.0.remove(&start);
            merged = start.min(merged.start)..end.max(merged.end);
        }
        self.0.insert(merged.start, merged.end);
        Some(range)
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    /// C for `address`, as an offset from the block that holds it or else the nearest.
    pub fn locate(&self, address: u64) -> Option<String> {
        let holder = self.0.range(..=address).next_back().filter(|(_, end)| address <= **end);
        let (start, _) = holder.or(self.0.range(address..).next())?;
        Some(match address.wrapping_sub(*start).cast_signed() {
            0 => format!("(uptr)data_{start:x}"),
            offset @ 1.. => format!("((uptr)data_{start:x} + {offset:#x})"),
            offset => format!("((uptr)data_{start:x} - {:#x})", offset.unsigned_abs()),
        })
    }

    /// The declarations and the definitions. `pointer` spells an address that the data holds.
    pub fn write(&self, known: &Knowledge, pointer: impl Fn(u64) -> String) -> (String, String) {
        let memory = &known.subject.memory;
        let mut declarations = String::new();
        let mut definitions = String::new();
        for (&start, &end) in &self.0 {
            let has_pointers = memory.patches_in(start..end).iter().any(|patch| patch.is_pointer);
            let (kind, width, row) = if has_pointers { ("uptr", memory.processor.word(), 4) } else { ("u8", 1, 16) };
            let is_constant = memory.region(start).is_some_and(|region| region.kind == RegionKind::Constant);
            let length = (end - start).div_ceil(width.into()).max(1);
            let qualifier = if is_constant { "const " } else { "" };
            let declaration = format!("static {qualifier}{kind} data_{start:x}[{length}] __attribute__((aligned(32)))");
            let element = |address: u64| match memory.patch(address).filter(|patch| patch.is_pointer) {
                Some(patch) => pointer(patch.value),
                None => format!("{:#04x}", memory.number(address, width).unwrap_or(0)),
            };
            let stored = end.min(start + memory.from(start).len() as u64);
            let elements: Vec<_> = (start..stored).step_by(width.into()).map(element).collect();
            let rows: String = elements.chunks(row).map(|row| format!("    {},\n", row.join(", "))).collect();
            declarations += &format!("{declaration};\n");
            if !rows.is_empty() {
                definitions += &format!("\n{declaration} = {{\n{rows}}};\n");
            }
        }
        (declarations, definitions)
    }
}
