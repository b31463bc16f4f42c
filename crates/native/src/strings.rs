//! Finds UTF-8 and UTF-16 text.

use serde::{Deserialize, Serialize};

use crate::{Memory, Region, RegionKind};

const MIN_LENGTH: usize = 4;
/// Longer runs are cut into several.
const MAX_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "utf-16")]
    Utf16,
}

/// A run of text in a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub address: u64,
    /// In bytes, without a terminator.
    pub size: u32,
    pub encoding: Encoding,
    pub text: String,
}

fn is_text(letter: char) -> bool {
    !letter.is_control() && !matches!(letter, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..='\u{ffff}')
        || matches!(letter, '\t' | '\n' | '\r' | '\x1b')
}

/// All text, in order of address. `used` are the sorted addresses that code or data refers to.
pub(crate) fn find(memory: &Memory, used: &[u64]) -> Vec<Text> {
    let has_constants = memory.regions.iter().any(|region| region.kind == RegionKind::Constant);
    let mut texts = Vec::new();
    for region in &memory.regions {
        if region.is_data() || region.kind == RegionKind::Code && (!has_constants || region.name.starts_with("segment"))
        {
            let start = texts.len();
            narrow(memory.contents(region), region.address, used, &mut texts);
            wide(memory, region, used, &mut texts);
            texts[start..].sort_by_key(|text| text.address);
        }
    }
    // An address that the loader wrote may happen to be printable.
    texts.retain(|text| {
        text.size > 8
            || memory.patches_in(text.address.saturating_sub(3)..text.address + u64::from(text.size)).is_empty()
    });
    texts
}

fn narrow(bytes: &[u8], mut address: u64, used: &[u64], texts: &mut Vec<Text>) {
    for run in bytes.split(|byte| *byte == 0) {
        let mut at = address;
        address += run.len() as u64 + 1;
        // Short text counts only where something points at it.
        if run.is_empty() || run.len() < MIN_LENGTH && (run.len() < 2 || used.binary_search(&at).is_err()) {
            continue;
        }
        for chunk in run.utf8_chunks() {
            for piece in chunk.valid().split(|letter| !is_text(letter)) {
                let is_whole = piece.len() == run.len() && piece.is_ascii();
                if is_whole || piece.len() >= MIN_LENGTH && piece.chars().count() >= MIN_LENGTH {
                    push_pieces(
                        piece,
                        at + (piece.as_ptr().addr() - chunk.valid().as_ptr().addr()) as u64,
                        used,
                        texts,
                    );
                }
            }
            at += (chunk.valid().len() + chunk.invalid().len()) as u64;
        }
    }
}

/// Go and Rust store their strings end to end, so a long run is cut where the code points into it.
fn push_pieces(mut text: &str, mut address: u64, used: &[u64], texts: &mut Vec<Text>) {
    let is_long = text.len() > 256;
    // The last bytes of a number just before the text may happen to be printable.
    let stray = used.get(used.partition_point(|used| *used < address)).map_or(0, |start| start - address);
    if let Some(rest) = text.get(stray as usize..).filter(|rest| {
        stray < 3
            && rest.len() >= MIN_LENGTH
            && (address + stray).is_multiple_of(4)
            && used.binary_search(&(address & !3)).is_ok()
    }) {
        (text, address) = (rest, address + stray);
    }
    while !text.is_empty() {
        let next = used.get(used.partition_point(|used| *used <= address)).filter(|_| is_long);
        let length = next.map_or(MAX_BYTES, |next| (next - address).min(MAX_BYTES as u64) as usize);
        let (piece, rest) = text.split_at(text.ceil_char_boundary(length));
        texts.push(Text { address, size: piece.len() as u32, encoding: Encoding::Utf8, text: piece.to_owned() });
        (text, address) = (rest, address + piece.len() as u64);
    }
}

/// Almost any bytes are valid UTF-16. So text counts if it is Latin, or if it is terminated and pointed at.
fn wide(memory: &Memory, region: &Region, used: &[u64], texts: &mut Vec<Text>) {
    let bytes = memory.contents(region);
    let unit = |place: usize| bytes.get(place..place + 2).map(|pair| memory.processor.number(pair) as u16);
    let is_latin = |unit: u16| unit < 0x100 && is_text(char::from(unit as u8));
    let mut pointed = used[used.partition_point(|used| *used < region.address)..].iter().peekable();
    let mut place = (region.address % 2) as usize;
    while let Some(first) = unit(place) {
        let address = region.address + place as u64;
        while pointed.next_if(|used| **used < address).is_some() {}
        let is_used = pointed.peek() == Some(&&address);
        let mut length = 0;
        if is_used || is_latin(first) {
            let units = || (place..place + MAX_BYTES).step_by(2).map_while(unit);
            let whole = units().position(|unit| unit == 0).filter(|_| is_used);
            let whole = whole.filter(|length| is_one_script(units().take(*length)));
            length = whole.unwrap_or_else(|| units().take_while(|unit| is_latin(*unit)).count());
            let text = (length >= MIN_LENGTH)
                .then(|| String::from_utf16(&units().take(length).collect::<Vec<_>>()).ok())
                .flatten();
            // The last letter of UTF-8 text and its terminator look like the first letter of UTF-16 text.
            let steals = !is_used && place > 0 && bytes[place - 1].is_ascii_graphic();
            match text.filter(|text| text.chars().all(is_text) && text.chars().any(char::is_alphabetic)) {
                Some(text) if !steals => {
                    texts.push(Text { address, size: 2 * length as u32, encoding: Encoding::Utf16, text })
                }
                _ => length = 0,
            }
        }
        place += 2 * length.max(1);
    }
}

/// Whether the units are ASCII mixed with one other script, and are not really narrow text.
fn is_one_script(units: impl Iterator<Item = u16>) -> bool {
    let mut script = None;
    let mut narrow = 0;
    let mut count = 0;
    for unit in units {
        count += 1;
        narrow += usize::from(unit.to_le_bytes().iter().all(|byte| (9..0x7f).contains(byte)));
        let own = match unit {
            0..=0x24f | 0x2010..=0x2122 => continue,
            0x370..=0x6ff | 0x900..=0xe7f => unit >> 8,
            0x3000..=0x30ff | 0x4e00..=0x9fff | 0xff01..=0xff5e => 0x30,
            0xac00..=0xd7a3 => 0xac,
            _ => return false,
        };
        if *script.get_or_insert(own) != own {
            return false;
        }
    }
    narrow + 1 < count
}
