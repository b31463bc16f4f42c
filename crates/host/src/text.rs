//! Text and paths as people save and type them.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

/// The text of a file: UTF-8, or UTF-16 where a byte-order mark says so. The mark is not part of the text.
pub fn text(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    let (text, encoding, malformed) = UTF_8.decode(bytes);
    if !malformed {
        return Ok(text);
    }
    let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let why = format!("line {line} is not {}; save the file as UTF-8", encoding.name());
    Err(io::Error::new(io::ErrorKind::InvalidData, why))
}

/// As [`text`], with U+FFFD for what is malformed. It is for source that is shown or searched, and never written back.
pub fn lossy_text(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// What a parser `said` of the mistake at `offset`, with its line, and with the cause where the parser cannot know it.
pub fn mistake_at(text: &str, offset: usize, said: &str) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    match pasted_in(line) {
        Some(cause) => format!("line {number}: {cause} ({said})"),
        None => format!("line {number}: {said}"),
    }
}

/// What a line brought from a web page, a chat or another language, and neither JSON nor TOML allows.
fn pasted_in(line: &str) -> Option<String> {
    if line.trim_start().starts_with("```") {
        return Some("remove the Markdown fence".into());
    }
    let mut quote = None;
    let mut escaped = false;
    for (column, (at, letter)) in (1..).zip(line.char_indices()) {
        if quote.is_some() {
            if quote == Some(letter) && !escaped {
                quote = None;
            }
            escaped = letter == '\\' && !escaped;
            continue;
        }
        let (what, plain) = match letter {
            '"' | '\'' => {
                quote = Some(letter);
                continue;
            }
            '#' => return None,
            '/' if line[at..].starts_with("//") || line[at..].starts_with("/*") => {
                return Some(format!("a comment is a line that starts with #, not {}", &line[at..at + 2]));
            }
            '\u{a0}' | '\u{202f}' => ("a no-break space", "type a plain space"),
            '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => ("an invisible character", "delete it"),
            '\u{2018}'..='\u{201f}' => ("a curly quote", "type a straight one"),
            '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typographic dash", "type a plain -"),
            _ if letter.is_whitespace() && !letter.is_ascii() => ("a typographic space", "type a plain space"),
            _ => continue,
        };
        return Some(format!("column {column} has {what}, U+{:04X}; {plain}", u32::from(letter)));
    }
    None
}

/// A path that somebody typed, where no shell has seen it: `~` is the home folder, and the rest is taken from `base`.
pub fn typed_path(base: &Path, typed: impl AsRef<Path>) -> PathBuf {
    let typed = typed.as_ref();
    match (typed.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(typed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let wide: Vec<u8> = "\u{feff}größe".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["größe".as_bytes(), "\u{feff}größe".as_bytes(), &wide] {
            assert_eq!(text(bytes).unwrap(), "größe");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert_eq!(text(b"a\ngr\xf6\xdfe").unwrap_err().to_string(), "line 2 is not UTF-8; save the file as UTF-8");
        assert_eq!(lossy_text(b"gr\xf6e"), "gr\u{fffd}e");
    }

    #[test]
    fn what_was_pasted_in_is_named_unless_it_is_in_a_string() {
        for (line, said) in [
            ("a =\u{a0}1", "line 2: column 4 has a no-break space, U+00A0; type a plain space (bad)"),
            ("a = “b”", "line 2: column 5 has a curly quote, U+201C; type a straight one (bad)"),
            ("{} // mine", "line 2: a comment is a line that starts with #, not // (bad)"),
            ("```json", "line 2: remove the Markdown fence (bad)"),
            ("a = \"http://x\u{a0}\\\"“\" b # ”", "line 2: bad"),
        ] {
            assert_eq!(mistake_at(&format!("é\n{line}\n“"), 4, "bad"), said);
        }
    }

    #[test]
    fn only_a_whole_first_tilde_is_the_home_folder() {
        let base = Path::new("/base");
        assert_eq!(typed_path(base, "~/x"), std::env::home_dir().unwrap().join("x"));
        assert_eq!(typed_path(base, "~x"), base.join("~x"));
        assert_eq!(typed_path(base, "./~/x"), base.join("~/x"));
    }
}
