//! A target's strings as text, with nothing lost. What is no character is written as an escape.

use std::fmt::Write;

/// UTF-16 that need not be well formed. A lone surrogate becomes `\ud800`.
pub(crate) fn from_units(units: impl IntoIterator<Item = u16>) -> String {
    let mut text = String::new();
    for decoded in char::decode_utf16(units) {
        match decoded {
            Ok(letter) => text.push(letter),
            Err(lone) => drop(write!(text, "\\u{:04x}", lone.unpaired_surrogate())),
        }
    }
    text
}

pub(crate) fn from_utf16(bytes: &[u8]) -> String {
    from_units(bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)))
}

/// UTF-8, or Java's form of it, in which a surrogate takes three bytes and NUL takes two. Any other byte becomes `\xff`.
pub(crate) fn from_bytes(mut bytes: &[u8]) -> String {
    let mut text = String::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text += chunk.valid();
        bytes = &bytes[chunk.valid().len()..];
        let mut surrogates = Vec::new();
        while let [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, rest @ ..] = bytes {
            surrogates.push(0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f));
            bytes = rest;
        }
        if !surrogates.is_empty() {
            text += &from_units(surrogates);
        } else if let [0xc0, 0x80, rest @ ..] = bytes {
            text.push('\0');
            bytes = rest;
        } else if let [stray, rest @ ..] = bytes {
            let _ = write!(text, "\\x{stray:02x}");
            bytes = rest;
        }
    }
    text
}

/// The value of a JavaScript string with lone surrogates. oxc writes each as U+FFFD and four hexadecimal digits.
pub(crate) fn from_marked(value: &str) -> String {
    let mut pieces = value.split(char::REPLACEMENT_CHARACTER);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.strip_prefix("fffd") {
            Some(rest) => text += &format!("\u{fffd}{rest}"),
            None => text += &format!("\\u{piece}"),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_strings_are_shown_alike() {
        assert_eq!(from_bytes(b"a\xed\xa0\xbc\xed\xbc\x9e\xc0\x80\xe9\xed\xa0\x80"), "a🌞\0\\xe9\\ud800");
        let pieces: [&[u8]; 8] = [b"a", "é".as_bytes(), b"\xed", b"\xa0", b"\xbc", b"\xff", b"\xc0", b"\xed\xb0\x80"];
        let mut shown = std::collections::HashMap::new();
        for seed in 0..1 << 15 {
            let bytes = [0, 3, 6, 9, 12].map(|by| pieces[seed >> by & 7]).concat();
            let earlier = shown.insert(from_bytes(&bytes), bytes.clone());
            assert!(earlier.is_none_or(|earlier| earlier == bytes), "{bytes:x?}");
        }
    }
}
