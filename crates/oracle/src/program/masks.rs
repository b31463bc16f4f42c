//! The parts of a program's output that the user leaves out of the comparison.

use miette::{Result, miette};
use regex::bytes::Regex;

/// Opens a mask that is for stderr alone. No regular expression can start so.
const FOR_STDERR: &str = "(?stderr)";
const EVERYTHING: &str = "(?s-u).+";
const MARK: &[u8] = b"<masked>";

#[derive(Clone, Default)]
pub(crate) struct Masks {
    pub everywhere: Vec<Regex>,
    stderr: Vec<Regex>,
}

impl Masks {
    pub(crate) fn read(patterns: &[String]) -> Result<Self> {
        let mut masks = Self::default();
        for mask in patterns {
            let (list, pattern) = match mask.strip_prefix(FOR_STDERR) {
                Some("") => (&mut masks.stderr, EVERYTHING),
                Some(pattern) => (&mut masks.stderr, pattern),
                None => (&mut masks.everywhere, mask.as_str()),
            };
            let help = "a mask is a regular expression, such as '[0-9]+ ms'";
            let malformed = |error| miette!(code = "bad_mask", help = help, "the mask {mask:?} is malformed: {error}");
            list.push(Regex::new(pattern).map_err(malformed)?);
        }
        Ok(masks)
    }

    /// Puts one mark in the place of each match.
    pub(crate) fn cover(&self, bytes: &mut Vec<u8>) {
        for mask in &self.everywhere {
            *bytes = mask.replace_all(bytes, MARK).into_owned();
        }
    }

    /// A mask for stderr leaves no mark, so that a message agrees with none.
    pub(crate) fn cover_stderr(&self, bytes: &mut Vec<u8>) {
        for mask in &self.stderr {
            *bytes = mask.replace_all(bytes, &b""[..]).into_owned();
        }
        self.cover(bytes);
    }

    pub(crate) fn cover_text(&self, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        self.cover(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// What a result says of a mask.
pub(crate) fn describe(mask: &str) -> String {
    match mask.strip_prefix(FOR_STDERR) {
        Some("") => "stderr".into(),
        Some(pattern) => format!("text on stderr that matches {pattern}"),
        None => format!("text that matches {mask}"),
    }
}
