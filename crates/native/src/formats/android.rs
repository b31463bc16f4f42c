//! Android's packed relocations: groups of signed LEB128 numbers, in which a field that is shared is given once.

use gimli::{EndianSlice, LittleEndian, Reader};

use crate::image::MAX_ENTRIES;

// The flags of a group.
const SHARES_INFO: u64 = 1;
const SHARES_STEP: u64 = 2;
const SHARES_ADDEND: u64 = 4;
const HAS_ADDENDS: u64 = 8;

/// Each relocation's address, info and addend. Nothing if the table is damaged, or has more than `most`.
pub(super) fn unpack(table: &[u8], most: usize) -> Option<Vec<[u64; 3]>> {
    let mut rest = EndianSlice::new(table.strip_prefix(b"APS2")?, LittleEndian);
    let mut next = || rest.read_sleb128().ok().map(i64::cast_unsigned);
    let count = usize::try_from(next()?).ok().filter(|count| *count <= most.min(MAX_ENTRIES))?;
    let mut address = next()?;
    let mut addend = 0u64;
    let mut relocations = Vec::new();
    while relocations.len() < count {
        let size = next().filter(|size| *size <= (count - relocations.len()) as u64)?;
        let flags = next()?;
        let has = |flag: u64| flags & flag != 0;
        let step = if has(SHARES_STEP) { next() } else { None };
        let info = if has(SHARES_INFO) { next() } else { None };
        if !has(HAS_ADDENDS) {
            addend = 0;
        } else if has(SHARES_ADDEND) {
            addend = addend.wrapping_add(next()?);
        }
        for _ in 0..size {
            address = address.wrapping_add(step.or_else(&mut next)?);
            let info = info.or_else(&mut next)?;
            if has(HAS_ADDENDS) && !has(SHARES_ADDEND) {
                addend = addend.wrapping_add(next()?);
            }
            relocations.push([address, info, addend]);
        }
    }
    Some(relocations)
}
