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
    fn only_a_whole_first_tilde_is_the_home_folder() {
        let base = Path::new("/base");
        assert_eq!(typed_path(base, "~/x"), std::env::home_dir().unwrap().join("x"));
        assert_eq!(typed_path(base, "~x"), base.join("~x"));
        assert_eq!(typed_path(base, "./~/x"), base.join("~/x"));
    }
}
