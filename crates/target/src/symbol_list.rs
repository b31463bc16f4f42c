//! Lists of addresses and names, as `nm`, a linker script or a spreadsheet has them.

use crate::Address;

/// Each line's address and name, which may come in either order. An error names the line.
pub fn parse_symbols(text: &str) -> Result<Vec<(Address, &str)>, String> {
    let mut symbols = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with(['#', '/'])) {
        let words: Vec<_> = line
            .split(|letter: char| letter.is_whitespace() || ",;=\"".contains(letter))
            .filter(|word| !word.is_empty())
            .collect();
        let is_kind = |word: &str| word.len() == 1 && !word.starts_with(|letter: char| letter.is_ascii_digit());
        // A word such as `add` or `face` is a number only if the other word cannot be one.
        let rank = |word: &str| (hexadecimal(word).is_some(), word.starts_with(|digit: char| digit.is_ascii_digit()));
        let (address, name) = match words[..] {
            [] | ["U" | "w" | "v", _] => continue,
            // `nm`, with or without sizes. A demangled name may have spaces and parameters.
            [address, kind, .., last] | [address, _, kind, .., last] if is_kind(kind) => {
                let name = line.split_once(&format!(" {kind} ")).map_or(last, |(_, name)| name);
                (hexadecimal(address), name.split(['(', '@']).next().unwrap_or_default().trim())
            }
            [first, second] if rank(first) > rank(second) => (hexadecimal(first), second),
            [first, second] if rank(first) < rank(second) => (hexadecimal(second), first),
            [first, _] if rank(first).0 => return Err(format!("line {number}: either word could be the address")),
            _ => (None, ""),
        };
        match address.filter(|_| !name.is_empty()) {
            Some(address) => symbols.push((address, name)),
            // A table's first row may name its columns.
            None if symbols.is_empty() && words.iter().any(|word| word.eq_ignore_ascii_case("address")) => {}
            None => {
                return Err(format!(
                    "line {number}: {:?} is not an address and a name",
                    line.chars().take(80).collect::<String>()
                ));
            }
        }
    }
    Ok(symbols)
}

fn hexadecimal(word: &str) -> Option<Address> {
    word.parse().ok().or_else(|| format!("0x{word}").parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_layout_gives_the_same_symbol() {
        let layouts = [
            "0x11a0 add",
            "add = 0x11a0;",
            "Name,Address\n\"add\",11A0",
            "00000000000011a0 T add\n  U puts",
            "11a0 0010 t add(int, int)",
        ];
        for text in layouts {
            assert_eq!(parse_symbols(text), Ok(vec![(Address(0x11a0), "add")]), "{text}");
        }
        assert_eq!(parse_symbols("\nface add"), Err("line 2: either word could be the address".into()));
    }
}
