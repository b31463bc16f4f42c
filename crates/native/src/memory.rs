//! A target's bytes at their virtual addresses.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Processor;

/// What a region holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegionKind {
    Code,
    /// Code that only passes calls on to other libraries.
    Stubs,
    /// Data that does not change once the program is loaded.
    Constant,
    Variable,
    /// Tables for the loader and the unwinder.
    Tables,
    /// Made-up addresses, one for each import.
    Imports,
}

/// A section, or a segment where the file has no sections. Regions never overlap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub kind: RegionKind,
    pub address: u64,
    pub size: u64,
    pub file_offset: u64,
    /// The rest of the region is zero.
    pub file_size: u64,
}

impl Region {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, RegionKind::Code | RegionKind::Stubs)
    }

    pub fn is_data(&self) -> bool {
        matches!(self.kind, RegionKind::Constant | RegionKind::Variable)
    }

    /// The one of `regions`, which are sorted, that holds `address`.
    pub fn holding(regions: &[Region], address: u64) -> Option<&Region> {
        let after = regions.partition_point(|region| region.address <= address);
        regions[..after].last().filter(|region| address - region.address < region.size)
    }
}

/// A value that the loader writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub address: u64,
    pub value: u64,
    pub size: u8,
    /// The value is an address, and moves with the image.
    pub is_pointer: bool,
    /// The program cannot change it afterwards, whatever its region.
    pub is_fixed: bool,
}

/// A loaded target.
pub struct Memory {
    pub processor: Processor,
    pub regions: Vec<Region>,
    /// Sorted by address, and already applied.
    pub patches: Vec<Patch>,
    file: Vec<u8>,
}

impl Memory {
    /// Loads `file`. Regions and patches must be sorted.
    pub fn new(processor: Processor, mut file: Vec<u8>, regions: Vec<Region>, patches: Vec<Patch>) -> Self {
        // An object file's table of addresses lies just past its end.
        let end = regions.iter().map(|region| region.file_offset.saturating_add(region.file_size)).max().unwrap_or(0);
        if let Some(more @ 1..=0x100_0000) = end.checked_sub(file.len() as u64) {
            file.resize(file.len() + more as usize, 0);
        }
        for patch in &patches {
            let Some(region) = Region::holding(&regions, patch.address) else { continue };
            let within = patch.address - region.address;
            let start = region.file_offset.saturating_add(within) as usize;
            if within + u64::from(patch.size) <= region.file_size
                && let Some(bytes) = file.get_mut(start..start.saturating_add(patch.size.min(8).into()))
            {
                bytes.copy_from_slice(&processor.bytes(patch.value, patch.size));
            }
        }
        Self { processor, regions, patches, file }
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        Region::holding(&self.regions, address)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| region.is_code() && address - region.address < region.file_size)
    }

    pub fn is_import(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| region.kind == RegionKind::Imports)
    }

    /// The bytes that the file gives for `region`.
    pub fn contents(&self, region: &Region) -> &[u8] {
        let rest = self.file.get(region.file_offset as usize..).unwrap_or_default();
        &rest[..rest.len().min(region.file_size as usize)]
    }

    /// The file's bytes from `address` to the end of its region.
    pub fn from(&self, address: u64) -> &[u8] {
        let bytes = |region| self.contents(region).get((address - region.address) as usize..);
        self.region(address).and_then(bytes).unwrap_or_default()
    }

    /// The unsigned number of `size` bytes at `address`.
    pub fn number(&self, address: u64, size: u8) -> Option<u64> {
        self.from(address).get(..size.into()).map(|bytes| self.processor.number(bytes))
    }

    pub fn signed(&self, address: u64, size: u8) -> Option<i64> {
        self.number(address, size).map(|number| sign_extend(number, u32::from(size) * 8))
    }

    pub fn pointer(&self, address: u64) -> Option<u64> {
        self.number(address, self.processor.word())
    }

    /// The number at `address`, if the program cannot change it.
    pub fn constant(&self, address: u64, size: u8) -> Option<u64> {
        let fixed = match self.region(address)?.kind {
            RegionKind::Variable => self.patch(address).is_some_and(|patch| patch.is_fixed),
            _ => true,
        };
        self.number(address, size).filter(|_| fixed)
    }

    pub fn patch(&self, address: u64) -> Option<&Patch> {
        self.patches.binary_search_by_key(&address, |patch| patch.address).ok().map(|place| &self.patches[place])
    }

    /// The patches that start in `range`.
    pub fn patches_in(&self, range: Range<u64>) -> &[Patch] {
        let rest = &self.patches[self.patches.partition_point(|patch| patch.address < range.start)..];
        &rest[..rest.partition_point(|patch| patch.address < range.end)]
    }

    /// The UTF-8 text at `address`, if a zero ends it within 4 KiB.
    pub fn text(&self, address: u64) -> Option<&str> {
        let bytes = self.from(address);
        std::ffi::CStr::from_bytes_until_nul(&bytes[..bytes.len().min(4096)]).ok()?.to_str().ok()
    }

    /// The whole file, with the patches applied.
    pub fn file(&self) -> &[u8] {
        &self.file
    }
}

/// The low `bits` of `number`, as a signed value.
pub fn sign_extend(number: u64, bits: u32) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    (number << unused).cast_signed() >> unused
}
