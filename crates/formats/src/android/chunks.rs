//! The chunks and pools of strings that Android's compiled resources are made of, as in its `ResourceTypes.h`.

use crate::text;

pub(super) const POOL: u16 = 1;
const IS_UTF8: u32 = 0x100;
const POOL_HEADER: usize = 28;

pub(super) fn half(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub(super) fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[derive(Clone, Copy, Default)]
pub(super) struct Chunk<'a> {
    pub kind: u16,
    /// With its header.
    pub bytes: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// The one that `bytes` starts with.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let header = usize::from(half(bytes, 2)?).max(8);
        let bytes = bytes.get(..word(bytes, 4)? as usize)?;
        Some(Self { kind: half(bytes, 0)?, bytes, body: bytes.get(header..)? })
    }

    pub fn children(self) -> impl Iterator<Item = Chunk<'a>> {
        let mut rest = self.body;
        std::iter::from_fn(move || {
            let chunk = Self::first(rest)?;
            rest = &rest[chunk.bytes.len()..];
            Some(chunk)
        })
    }

    /// A string of a pool.
    pub fn string(self, place: u32) -> Option<String> {
        let start = word(self.bytes, 20)? as usize + word(self.body, 4 * place as usize)? as usize;
        let stored = self.bytes.get(start..)?;
        if word(self.bytes, 16)? & IS_UTF8 == 0 {
            let (length, at) = match usize::from(half(stored, 0)?) {
                short @ ..0x8000 => (short, 2),
                high => ((high & 0x7fff) << 16 | usize::from(half(stored, 2)?), 4),
            };
            return Some(text::from_utf16(stored.get(at..at + 2 * length)?));
        }
        let counted = |bytes: &'a [u8]| match *bytes {
            [short @ ..0x80, ref rest @ ..] => Some((usize::from(short), rest)),
            [high, low, ref rest @ ..] => Some((usize::from(high & 0x7f) << 8 | usize::from(low), rest)),
            _ => None,
        };
        // Its length in characters comes first.
        let (length, rest) = counted(counted(stored)?.1)?;
        Some(text::from_bytes(rest.get(..length)?))
    }
}

/// Binary XML with its strings as well-formed UTF-16. The XML's decoder loses what is not that, or plain UTF-8.
pub(super) fn with_plain_strings(xml: &[u8]) -> Option<Vec<u8>> {
    let pool = Chunk::first(xml.get(8..)?).filter(|chunk| chunk.kind == POOL)?;
    let count = word(pool.bytes, 8)?;
    let mut offsets = Vec::new();
    let mut strings = Vec::new();
    for place in 0..count {
        let units: Vec<u16> = pool.string(place)?.encode_utf16().collect();
        offsets.extend((strings.len() as u32).to_le_bytes());
        let length = [(units.len() >> 16) as u16 | 0x8000, units.len() as u16];
        strings.extend(length.into_iter().chain(units).chain([0]).flat_map(u16::to_le_bytes));
        // Strings that overlap could make a small file into a great deal.
        if strings.len() > 16 * xml.len() {
            return None;
        }
    }
    strings.resize(strings.len().next_multiple_of(4), 0);
    let start = POOL_HEADER + offsets.len();
    let size = start + strings.len();
    let rest = &xml[8 + pool.bytes.len()..];
    let header = [8 + size + rest.len(), POOL_HEADER << 16 | usize::from(POOL), size, count as usize, 0, 0, start, 0];
    let header = header.map(|field| (field as u32).to_le_bytes());
    Some([&xml[..4], header.as_flattened(), &offsets, &strings, rest].concat())
}
