//! Finds text, bytes and numbers in a target's memory.

use memchr::memmem;
use miette::{Result, miette};
use native::{Processor, RegionKind};

use crate::hashing::unreadable;
use crate::{Address, Target};

/// The most places that one search returns.
pub(crate) const MAX_HITS: usize = 10_000;
/// The file is read this much at a time, into one buffer that stays in the cache.
const PIECE_BYTES: usize = 1 << 20;

/// Bytes to look for; `None` matches any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The form that the sought thing has here, such as `utf-16` or `f32`.
    pub form: &'static str,
    pub(crate) bytes: Vec<Option<u8>>,
}

fn bad(what: &str, text: &str, example: &str) -> miette::Report {
    miette!(code = "bad_input", help = format!("write it like {example}"), "{text:.80?} is not {what}")
}

impl Pattern {
    pub fn exact(form: &'static str, bytes: impl IntoIterator<Item = u8>) -> Self {
        Self { form, bytes: bytes.into_iter().map(Some).collect() }
    }

    pub fn text(text: &str, processor: Processor) -> Result<Vec<Self>> {
        let wide = text.encode_utf16().flat_map(|unit| processor.bytes(unit.into(), 2));
        if text.is_empty() {
            return Err(bad("text to look for", text, "\"out of memory\""));
        }
        Ok(vec![Self::exact("utf-8", text.bytes()), Self::exact("utf-16", wide)])
    }

    /// Pairs of hexadecimal digits, with `??` for any byte.
    pub fn bytes(text: &str) -> Result<Vec<Self>> {
        let digits: Vec<u8> = text.bytes().filter(|digit| !digit.is_ascii_whitespace()).collect();
        let byte =
            |pair: &[u8]| if pair == b"??" { Some(None) } else { hex::decode(pair).ok().map(|byte| Some(byte[0])) };
        let bytes =
            digits.chunks(2).map(byte).collect::<Option<Vec<_>>>().filter(|bytes| bytes.iter().any(Option::is_some));
        Ok(vec![Self { form: "bytes", bytes: bytes.ok_or_else(|| bad("a byte pattern", text, "\"48 8b ?? 05\""))? }])
    }

    /// An integer in its narrowest form of four or eight bytes, and any number as both kinds of float.
    pub fn number(text: &str, processor: Processor) -> Result<Vec<Self>> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        let integer = digits
            .strip_prefix("0x")
            .map_or_else(|| digits.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok());
        let real = text.parse::<f64>().ok();
        let mut patterns = Vec::new();
        if let Some(value) = integer.map(|magnitude| sign * i128::from(magnitude)) {
            let (form, size) =
                if (i128::from(i32::MIN)..=u32::MAX.into()).contains(&value) { ("u32", 4) } else { ("u64", 8) };
            patterns.push(Self::exact(form, processor.bytes(value as u64, size)));
        }
        if let Some(value) = real.filter(|value| *value != 0.0 || integer.is_none()) {
            patterns.push(Self::exact("f64", processor.bytes(value.to_bits(), 8)));
            let single = text.parse::<f32>().ok().filter(|single| single.is_normal() || !value.is_normal());
            patterns.extend(single.map(|single| Self::exact("f32", processor.bytes(single.to_bits().into(), 4))));
        }
        if patterns.is_empty() { Err(bad("a number", text, "65521, 0xedb88320 or 0.5")) } else { Ok(patterns) }
    }

    /// Each place in `bytes` where this starts.
    pub fn places<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let lead = self.bytes.iter().position(Option::is_some).unwrap_or(0);
        let finder =
            memmem::Finder::new(&self.bytes[lead..].iter().map_while(|byte| *byte).collect::<Vec<_>>()).into_owned();
        let next = move |from: usize| finder.find(bytes.get(from..)?).map(|found| from + found);
        let anchors = std::iter::successors(next(lead), move |found| next(found + 1));
        anchors.map(move |anchor| anchor - lead).filter(move |start| {
            let window = bytes.get(*start..*start + self.bytes.len());
            window.is_some_and(|window| {
                self.bytes.iter().zip(window).all(|(wanted, byte)| wanted.is_none_or(|wanted| wanted == *byte))
            })
        })
    }

    /// The instructions of a fixed-width processor that build this number in a register, or compare with it.
    fn built_by(&self, processor: Processor, code: &[u8]) -> Vec<usize> {
        let value = processor.number(&self.bytes.iter().flatten().copied().collect::<Vec<_>>());
        let mut registers = [0_u64; 32];
        let step = if processor == Processor::Aarch64 { 4 } else { 2 };
        let mut builds = |word: u64| {
            let bits = |low: u32, count: u32| word >> low & ((1 << count) - 1);
            let thumb = bits(0, 4) << 12 | bits(10, 1) << 11 | bits(28, 3) << 8 | bits(16, 8);
            // The register, the sixteen bits, where they go, and whether the other bits stay.
            let (register, half, shift, keeps) = match processor {
                Processor::Aarch64 if word & 0x5f80_0000 == 0x5280_0000 => {
                    (bits(0, 5), bits(5, 16), 16 * bits(21, 2), bits(29, 1) == 1)
                }
                Processor::Aarch64 => {
                    return word & 0x1f80_0000 == 0x1100_0000
                        && bits(5, 5) != 31
                        && bits(10, 12) << (12 * bits(22, 1)) == value
                        && bits(29, 2) == 3;
                }
                Processor::Arm | Processor::Thumb if word & 0xffb0_0000 == 0xe300_0000 => {
                    (bits(12, 4), bits(16, 4) << 12 | bits(0, 12), 16 * bits(22, 1), bits(22, 1) == 1)
                }
                Processor::Arm | Processor::Thumb if word & 0x8000_fb70 == 0xf240 => {
                    (bits(24, 4), thumb, 16 * bits(7, 1), bits(7, 1) == 1)
                }
                _ => return false,
            };
            let register = &mut registers[register as usize];
            *register = if keeps { *register & !(0xffff << shift) } else { 0 } | half << shift;
            *register == value
        };
        let words = code.windows(4).enumerate().step_by(step);
        words.filter(|(_, word)| builds(processor.number(word))).map(|(place, _)| place).take(MAX_HITS + 1).collect()
    }
}

impl Target {
    /// Where each pattern is, in order of address, and whether there are more than were returned.
    pub fn search(&self, patterns: &[Pattern]) -> Result<(Vec<(Address, &'static str)>, bool)> {
        let file = self.analysis.file()?;
        let processor = self.summary.machine.processor;
        // Pieces overlap by enough for any pattern, and for the instructions that build a number.
        let overlap = patterns.iter().map(|pattern| pattern.bytes.len()).max().unwrap_or(0) + 4096;
        let mut hits = Vec::new();
        let mut piece = vec![0; PIECE_BYTES + overlap];
        for region in self.summary.regions.iter().filter(|region| region.kind != RegionKind::Imports) {
            let stored = region.file_size.min(self.size.saturating_sub(region.file_offset)) as usize;
            for start in (0..stored).step_by(PIECE_BYTES) {
                let bytes = &mut piece[..(stored - start).min(PIECE_BYTES + overlap)];
                host::read_exact_at(&file, bytes, region.file_offset + start as u64)
                    .map_err(|error| unreadable(&self.path, error))?;
                for pattern in patterns {
                    let is_number = ["u32", "u64", "f32", "f64"].contains(&pattern.form);
                    if is_number && region.kind == RegionKind::Tables || hits.len() > MAX_HITS {
                        continue;
                    }
                    let at = |place: usize| Address(region.address + (start + place) as u64);
                    let places = pattern.places(bytes).take_while(|place| *place < PIECE_BYTES);
                    hits.extend(places.take(MAX_HITS + 1).map(|place| (at(place), pattern.form)));
                    if is_number
                        && region.is_code()
                        && matches!(processor, Processor::Aarch64 | Processor::Arm | Processor::Thumb)
                    {
                        hits.extend(
                            pattern.built_by(processor, bytes).into_iter().map(|place| (at(place), "instruction")),
                        );
                    }
                }
            }
        }
        hits.sort_unstable();
        hits.dedup();
        let has_more = hits.len() > MAX_HITS;
        hits.truncate(MAX_HITS);
        Ok((hits, has_more))
    }
}

impl Target {
    /// The offsets at which each pattern is in the parts of the file that are not loaded, such as appended data.
    pub fn search_unloaded(&self, patterns: &[Pattern]) -> Result<Vec<(u64, &'static str)>> {
        let file = self.analysis.file()?;
        let stored = self.summary.regions.iter().filter(|region| region.kind != RegionKind::Imports);
        let mut loaded: Vec<_> = stored.map(|region| (region.file_offset, region.file_size)).collect();
        loaded.sort_unstable();
        loaded.push((self.size, 0));
        let overlap = patterns.iter().map(|pattern| pattern.bytes.len()).max().unwrap_or(0);
        let mut piece = vec![0; PIECE_BYTES + overlap];
        let mut hits = Vec::new();
        let mut from = 0;
        for (offset, size) in loaded {
            let end = offset.min(self.size);
            for start in (from..end).step_by(PIECE_BYTES) {
                let bytes = &mut piece[..((end - start) as usize).min(PIECE_BYTES + overlap)];
                host::read_exact_at(&file, bytes, start).map_err(|error| unreadable(&self.path, error))?;
                for pattern in patterns {
                    let places = pattern.places(bytes).take_while(|place| *place < PIECE_BYTES);
                    let room = MAX_HITS - hits.len();
                    hits.extend(places.take(room).map(|place| (start + place as u64, pattern.form)));
                }
            }
            from = from.max(offset.saturating_add(size));
        }
        hits.sort_unstable();
        Ok(hits)
    }
}
