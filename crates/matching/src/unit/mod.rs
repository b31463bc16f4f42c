//! A compiled rebuild, in one shape for ELF and COFF: sections, symbols, and the sites where they refer to each other.

mod decode;
mod meanings;
mod pieces;
mod read;
mod relocations;

use std::collections::HashMap;
use std::ops::Range;

pub(crate) use decode::{AARCH64_NOP, padding_length};
use native::{Processor, sign_extend};
pub(crate) use pieces::{Landing, Piece};

pub(crate) struct Unit {
    pub processor: Processor,
    pub coff: bool,
    /// By the file's own numbers, as are the symbols.
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
    /// The code may reach all of a section's data from one address, as GCC's does on AArch64.
    pub anchored: bool,
    pub by_clang: bool,
    /// Every site that means named data says which.
    pub is_told: bool,
    /// An assembler's source made it, and no compiler.
    pub assembled: bool,
    /// By section and start.
    pub bodies: HashMap<(usize, u64), Body>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Content {
    Code,
    Constant,
    Variable,
    Thread,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Merge {
    #[default]
    No,
    /// With the width of a character.
    Strings(u64),
    /// With their size.
    Entries(u64),
}

#[derive(Default)]
pub(crate) struct Section {
    pub name: String,
    pub content: Content,
    pub merge: Merge,
    pub size: u64,
    pub alignment: u64,
    /// What it lacks of `size` is zero.
    pub bytes: Vec<u8>,
    /// Sorted, as are the lists below.
    pub sites: Vec<Site>,
    /// Its functions, or its named data.
    pub pieces: Vec<Piece>,
    /// Where references from anywhere in the unit arrive.
    pub landings: Vec<u64>,
    /// Where data with no name is known to start, which ends named data of unknown size.
    pub cuts: Vec<u64>,
    /// Its symbols, by offset.
    pub labels: Vec<(u64, usize)>,
}

#[derive(Clone, Default)]
pub(crate) struct Symbol {
    pub name: String,
    /// Section and offset.
    pub place: Option<(usize, u64)>,
    /// Zero when unknown.
    pub size: u64,
    pub global: bool,
    pub function: bool,
    pub is_section: bool,
    /// The code at its place is run at load, and gives the function that the name stands for.
    pub is_chosen: bool,
}

/// A field that the assembler or the linker fills with an address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub offset: u64,
    pub width: u8,
    pub form: Form,
    pub via: Via,
    pub target: Target,
    /// What is meant lies this far past the target, once any bias of the encoding is taken out.
    pub addend: i64,
    /// A relative field counts from this far past itself.
    pub origin: i64,
    pub access: Access,
    /// Where its instruction starts; for data, its own offset.
    pub instruction: u64,
    /// The linker may rewrite the instruction.
    pub relaxable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Symbol(usize),
    Section(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Absolute,
    Relative,
    FromImage,
    FromGot,
    /// The distance to the global offset table.
    GotBase,
    FromThreadStart,
    FromThreadEnd,
    /// AArch64's `adrp`.
    Page,
    /// AArch64's high part of an offset in thread-local storage, which then acts as a page.
    ThreadPage,
    /// AArch64's offset in a page, scaled.
    Low {
        shift: u8,
    },
    /// AArch64's relative fields, which count instructions.
    Words {
        low: u8,
        bits: u8,
    },
    Adr,
    /// With the type of the relocation.
    Unknown(u32),
}

/// What the field's address holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Via {
    /// The target itself.
    Direct,
    /// A pointer to it.
    Slot,
    /// The loader's description of a thread-local variable.
    ThreadSlot,
    /// The loader's description of this module's thread-local storage.
    ModuleSlot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Branch,
    /// This many bytes at the very address.
    Exact(u64),
    /// The address is taken or indexed, so the code alone does not say which bytes are used.
    Open,
}

/// What decoding a function showed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    /// Where its tables start; its end if it has none.
    pub code_end: u64,
    /// Whether control can pass its last instruction.
    pub runs_on: bool,
    pub paddings: Vec<Range<u64>>,
}

impl Section {
    pub(crate) fn byte(&self, offset: u64) -> u8 {
        self.bytes.get(offset as usize).copied().unwrap_or(0)
    }

    /// The stored part of `range`.
    pub(crate) fn stored(&self, range: Range<u64>) -> &[u8] {
        let end = (range.end as usize).min(self.bytes.len());
        self.bytes.get(range.start as usize..end).unwrap_or_default()
    }

    /// The places in `sites` of those that start in `range`.
    pub(crate) fn sites_in(&self, range: Range<u64>) -> Range<usize> {
        let start = self.sites.partition_point(|site| site.offset < range.start);
        start..self.sites.partition_point(|site| site.offset < range.end).max(start)
    }

    pub(crate) fn is_exception_table(&self) -> bool {
        [".gcc_except_table", ".xdata"].iter().any(|name| self.name.starts_with(name))
    }
}

impl Site {
    pub(crate) fn end(&self) -> u64 {
        self.offset + u64::from(self.width)
    }
}

impl Symbol {
    /// A name that the assembler or the compiler made up, and that stands for no object of the source.
    pub(crate) fn is_label(&self) -> bool {
        self.is_section || self.name.is_empty() || (!self.global && self.name.starts_with(['.', '$']))
    }
}

/// The largest power of two that divides an address or an offset.
pub(crate) fn natural_alignment(place: u64) -> u64 {
    1 << place.trailing_zeros().min(u64::BITS - 1)
}

/// The little-endian number in up to eight bytes.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The distance that an `adr` holds, or in pages an `adrp`.
pub(crate) fn adr_distance(word: u64) -> i64 {
    sign_extend(word >> 5, 19) << 2 | (word >> 29 & 3).cast_signed()
}
