//! The symbol map: one `name = 0x401000` on each line.

use std::collections::HashMap;

use miette::{Result, miette};

use crate::Pin;

#[derive(Clone, Debug, Default)]
pub struct SymbolMap {
    pub pins: Vec<Pin>,
    /// The addresses that are marked as library code.
    pub library: Vec<u64>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").or(text.strip_prefix("0X")).filter(|it| !it.starts_with('+'))?, 16).ok()
}

pub fn parse_map(file: &str, bytes: &[u8]) -> Result<SymbolMap> {
    let (text, mut map, mut first) = (super::decode(bytes), SymbolMap::default(), HashMap::new());
    for (number, line) in (1..).zip(text.lines()) {
        let malformed = |why: String| {
            let help = "each line is `name = 0x401000`, and may end in `// size:0x10` or `// library`";
            miette!(code = "bad_symbol_map", help = help, "{file}, line {number}: {why}")
        };
        let (entry, remark) = line.split_once("//").unwrap_or((line, ""));
        let entry = entry.trim().trim_end_matches(';').trim_end();
        if entry.is_empty() || entry.starts_with('#') {
            continue;
        }
        let parsed = entry.rsplit_once('=').and_then(|(name, address)| Some((name.trim(), hex(address.trim())?)));
        let shown: String = entry.chars().take(80).collect();
        let (name, address) = parsed
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| malformed(format!("{shown:?} is not a name and an address")))?;
        let size = remark.split_whitespace().find_map(|word| word.strip_prefix("size:"));
        let size = size
            .map(|size| hex(size).or(size.parse().ok()).ok_or_else(|| malformed(format!("{size:?} is not a size"))))
            .transpose()?;
        let (other, line) = *first.entry(name).or_insert((address, number));
        if other != address {
            return Err(malformed(format!(
                "{name} is at {address:#x}, and on line {line} at {other:#x}; one name must mean one address"
            )));
        }
        map.library
            .extend((remark.split_whitespace().find(|word| !word.contains(':')) == Some("library")).then_some(address));
        map.pins.push(Pin { name: name.to_owned(), address, size, ..Pin::default() });
    }
    Ok(map)
}
