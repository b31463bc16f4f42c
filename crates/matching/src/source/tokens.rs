//! Splits C and C++ into just enough tokens to find declarations and assembly.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    /// A string or a character, with its quotes.
    Literal,
    /// A `//` comment, without the slashes.
    Comment,
    /// A whole line for the preprocessor, without the `#`.
    Directive,
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub line: usize,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

/// The length of a line, with the lines that backslashes join to it.
fn logical_line(text: &str) -> usize {
    text.match_indices('\n').map(|(at, _)| at).find(|at| !text[..*at].ends_with('\\')).unwrap_or(text.len())
}

/// An unclosed literal ends with its line.
fn literal(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() && bytes[at] != bytes[0] && bytes[at] != b'\n' {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    text.ceil_char_boundary((at + usize::from(bytes.get(at) == Some(&bytes[0]))).min(text.len()))
}

/// `text` starts at the quote after an `R`.
fn raw_literal(text: &str) -> Option<usize> {
    let open = text.bytes().take(18).position(|byte| byte == b'(')?;
    let close = format!("){}\"", &text[1..open]);
    Some(open + text[open..].find(&close)? + close.len())
}

pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::<Token>::new();
    let mut at = 0;
    let mut line = 1;
    let mut opens_line = true;
    while let Some(&first) = text.as_bytes().get(at) {
        let rest = &text[at..];
        let is_raw = || {
            text[..at].ends_with('R')
                && tokens.last().is_some_and(|last| ["R", "LR", "uR", "UR", "u8R"].contains(&last.text))
        };
        let (class, skipped, length) = match first {
            _ if first.is_ascii_whitespace() || first == b'\\' => (None, 0, 1),
            b'/' if rest.starts_with("/*") => (None, 0, rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
            b'/' if rest.starts_with("//") => (Some(Class::Comment), 2, logical_line(rest)),
            b'#' if opens_line => {
                let end = logical_line(rest);
                // A comment may go on past the line.
                let open = rest[..end]
                    .rfind("/*")
                    .filter(|open| !rest[*open..end].contains("*/") && !rest[..*open].contains('"'));
                (Some(Class::Directive), 1, open.unwrap_or(end))
            }
            b'"' if is_raw() => (Some(Class::Literal), 0, raw_literal(rest).unwrap_or_else(|| literal(rest))),
            b'"' | b'\'' => (Some(Class::Literal), 0, literal(rest)),
            _ if is_word(first) => {
                let goes_on = |byte: &u8| is_word(*byte) || (*byte == b'\'' && first.is_ascii_digit());
                (Some(Class::Word), 0, rest.bytes().take_while(goes_on).count())
            }
            _ => (Some(Class::Mark), 0, if rest.starts_with("::") { 2 } else { 1 }),
        };
        tokens.extend(class.map(|class| Token { class, text: &rest[skipped..length], line }));
        opens_line = first == b'\n' || (opens_line && class.is_none());
        line += rest[..length].bytes().filter(|byte| *byte == b'\n').count();
        at += length;
    }
    tokens
}

/// The place of the bracket that closes the one at `open`, or the end.
pub(super) fn closing(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += i32::from(["(", "[", "{"].contains(&token.text)) - i32::from([")", "]", "}"].contains(&token.text));
        depth <= 0
    };
    tokens[open..].iter().position(closes).map_or(tokens.len(), |length| open + length)
}
