//! The symbol map: one `name = 0x401000` on each line.

use std::collections::HashMap;

use miette::{Result, miette};
use native::Address;

use crate::Pin;

#[derive(Clone, Debug, Default)]
pub struct SymbolMap {
    pub pins: Vec<Pin>,
    /// The addresses that are marked as library code.
    pub library: Vec<u64>,
}

fn hex(text: &str) -> Option<u64> {
    text.parse().ok().map(|Address(number)| number)
}

/// The size that a word of a remark gives, or the text that should be one.
fn size(word: &str) -> Option<Result<u64, &str>> {
    let (key, value) = word.split_once([':', '='])?;
    let size = hex(value).or(value.parse().ok()).ok_or(value);
    // A remark may be prose, so only the documented spelling must have a number.
    (word.starts_with("size:") || key.eq_ignore_ascii_case("size") && size.is_ok()).then_some(size)
}

pub fn parse_map(file: &str, bytes: &[u8]) -> Result<SymbolMap> {
    let text = super::decode(bytes);
    let mut map = SymbolMap::default();
    let mut addresses = HashMap::new();
    let mut sizes = HashMap::new();
    for (number, line) in (1..).zip(text.lines()) {
        let malformed = |why: String| {
            let help = "each line is `name = 0x401000`, and may end in `// size:0x10` or `// library`";
            miette!(code = "bad_symbol_map", help = help, "{file}, line {number}: {why}")
        };
        let (entry, remark) = line.split_once("//").unwrap_or((line, ""));
        // Files that were joined keep their byte-order marks.
        let entry = entry.trim_start_matches('\u{feff}').trim().trim_end_matches(';').trim_end();
        if entry.is_empty() || entry.starts_with('#') {
            continue;
        }
        let parsed = entry.rsplit_once('=').and_then(|(name, address)| Some((name.trim(), hex(address.trim())?)));
        let shown: String = entry.chars().take(80).collect();
        let (name, address) = parsed
            .filter(|(name, _)| !name.is_empty() && !name.contains(';') && !name.starts_with('"'))
            .ok_or_else(|| malformed(format!("{shown:?} is not a name and an address")))?;
        let mut words = remark.split(|c: char| c.is_whitespace() || ",;".contains(c)).filter(|word| !word.is_empty());
        let size = words.clone().find_map(size).transpose();
        let size = size.map_err(|text| malformed(format!("{text:?} is not a size")))?;
        let (other, line) = *addresses.entry(name).or_insert((address, number));
        if other != address {
            return Err(malformed(format!(
                "{name} is at {address:#x}, and on line {line} at {other:#x}; one name must mean one address"
            )));
        }
        if let Some(size) = size
            && let (other, line) = *sizes.entry(name).or_insert((size, number))
            && other != size
        {
            return Err(malformed(format!("{name} has {size} bytes, and on line {line} it has {other}")));
        }
        map.library.extend((words.find(|word| !word.contains([':', '='])) == Some("library")).then_some(address));
        map.pins.push(Pin { name: name.to_owned(), address, size, ..Pin::default() });
    }
    Ok(map)
}
