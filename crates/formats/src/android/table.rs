//! `resources.arsc`, read where it lies. Only each resource's default value is kept, and as a place in the file.

use std::collections::BTreeMap;

use miette::Result;

use super::chunks::{Chunk, POOL, half, word};
use crate::damaged;

const TABLE: u16 = 2;
const PACKAGE: u16 = 0x200;
const TYPE: u16 = 0x201;
/// The flags of a type's chunk.
const SPARSE: u8 = 1;
const SHORT_OFFSETS: u8 = 2;
/// The flags of an entry.
const COMPLEX: u16 = 1;
const COMPACT: u16 = 8;
const REFERENCE: u8 = 1;
const MAX_REFERENCES: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    package: usize,
    key: u32,
    /// Its type and its bits. A style, an array or a plural has none.
    value: Option<(u8, u32)>,
}

struct Package<'a> {
    types: Chunk<'a>,
    keys: Chunk<'a>,
    /// What its types' ids are ahead of their names' places.
    type_offset: u32,
}

#[derive(Default)]
pub(super) struct Table<'a> {
    strings: Chunk<'a>,
    packages: Vec<Package<'a>>,
    entries: BTreeMap<u32, Entry>,
}

/// The index and the offset of each entry of a type's chunk.
fn offsets(chunk: Chunk<'_>, flags: u8, count: u32) -> impl Iterator<Item = (u32, usize)> {
    let at = move |place: u32| match place as usize {
        at if flags & SPARSE != 0 => {
            Some((half(chunk.body, 4 * at)?.into(), 4 * usize::from(half(chunk.body, 4 * at + 2)?)))
        }
        at if flags & SHORT_OFFSETS != 0 => {
            Some((place, 4 * usize::from(half(chunk.body, 2 * at).filter(|it| *it != u16::MAX)?)))
        }
        at => Some((place, word(chunk.body, 4 * at).filter(|it| *it != u32::MAX)? as usize)),
    };
    (0..count.min(1 << 16).min(chunk.body.len() as u32 / 2)).filter_map(at)
}

fn entry(bytes: &[u8], package: usize) -> Option<Entry> {
    let size = half(bytes, 0)?;
    let flags = half(bytes, 2)?;
    if flags & COMPACT != 0 {
        return Some(Entry { package, key: size.into(), value: Some(((flags >> 8) as u8, word(bytes, 4)?)) });
    }
    let mut value = None;
    if flags & COMPLEX == 0 {
        value = Some((*bytes.get(usize::from(size) + 3)?, word(bytes, usize::from(size) + 4)?));
    }
    Some(Entry { package, key: word(bytes, 4)?, value })
}

fn measure(bits: u32, scale: f32, units: &[&str]) -> String {
    let fraction_bits = [0, 7, 15, 23][bits as usize >> 4 & 3];
    let size = (bits.cast_signed() >> 8) as f32 / (1 << fraction_bits) as f32;
    format!("{}{}", size * scale, units.get(bits as usize & 15).unwrap_or(&""))
}

impl<'a> Table<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let whole = Chunk::first(bytes).filter(|chunk| chunk.kind == TABLE);
        let whole = whole.ok_or_else(|| damaged("it is truncated, or is no table of resources"))?;
        let mut table = Self::default();
        for chunk in whole.children() {
            match chunk.kind {
                POOL if table.strings.bytes.is_empty() => table.strings = chunk,
                PACKAGE => table.add_package(chunk).ok_or_else(|| damaged("a package in it is cut short"))?,
                _ => {}
            }
        }
        Ok(table)
    }

    fn add_package(&mut self, chunk: Chunk<'a>) -> Option<()> {
        let header = &chunk.bytes[..chunk.bytes.len() - chunk.body.len()];
        let pool = |at: usize| Chunk::first(chunk.bytes.get(word(header, at)? as usize..)?);
        let package = self.packages.len();
        self.packages.push(Package {
            types: pool(268)?,
            keys: pool(276)?,
            type_offset: word(header, 284).unwrap_or(0),
        });
        for kind in chunk.children().filter(|child| child.kind == TYPE) {
            let first = word(header, 8)? << 24 | u32::from(*kind.bytes.get(8)?) << 16;
            let configuration = kind.bytes.get(24..kind.bytes.len() - kind.body.len())?;
            let is_default = configuration.iter().all(|byte| *byte == 0);
            let entries = kind.bytes.get(word(kind.bytes, 16)? as usize..)?;
            for (index, offset) in offsets(kind, *kind.bytes.get(9)?, word(kind.bytes, 12)?) {
                if (is_default || !self.entries.contains_key(&(first | index)))
                    && let Some(entry) = entries.get(offset..).and_then(|bytes| entry(bytes, package))
                {
                    self.entries.insert(first | index, entry);
                }
            }
        }
        Some(())
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.entries.keys().copied()
    }

    /// Such as `string/app_name`.
    pub fn name(&self, id: u32) -> Option<String> {
        let entry = self.entries.get(&id)?;
        let package = &self.packages[entry.package];
        let kind = package.types.string((id >> 16 & 0xff).checked_sub(package.type_offset.checked_add(1)?)?)?;
        Some(format!("{kind}/{}", package.keys.string(entry.key)?))
    }

    pub fn value(&self, id: u32) -> Option<String> {
        let (mut kind, mut bits) = self.entries.get(&id)?.value?;
        for _ in 0..MAX_REFERENCES {
            match self.entries.get(&bits).and_then(|entry| entry.value) {
                Some(value) if kind == REFERENCE => (kind, bits) = value,
                _ => break,
            }
        }
        let named = || self.name(bits).unwrap_or(format!("{bits:08x}"));
        Some(match kind {
            0 => return None,
            REFERENCE | 7 => format!("@{}", named()),
            2 | 8 => format!("?{}", named()),
            3 => self.strings.string(bits)?,
            4 => f32::from_bits(bits).to_string(),
            5 => measure(bits, 1.0, &["px", "dip", "sp", "pt", "in", "mm"]),
            6 => measure(bits, 100.0, &["%", "%p"]),
            0x10 => bits.cast_signed().to_string(),
            0x12 => (bits != 0).to_string(),
            0x1c..=0x1f => format!("#{bits:08x}"),
            _ => format!("{bits:#010x}"),
        })
    }
}
