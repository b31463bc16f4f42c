//! Splits C text into lines of tokens, for the preprocessor.

use std::sync::Arc;

use crate::{Error, Origin};

const OPERATORS: [&str; 10] = ["...", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "##"];

#[derive(Debug)]
pub(crate) struct File {
    pub name: String,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub text: Arc<str>,
    pub file: Arc<File>,
    pub line: usize,
    pub follows_space: bool,
    /// The `#pragma pack` in force.
    pub packing: Option<u8>,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(|first: char| is_in_word(first) && !first.is_ascii_digit())
    }

    /// Other text at the same place.
    pub fn with(&self, text: &str) -> Self {
        Self { text: text.into(), ..self.clone() }
    }

    pub fn error(&self, cause: impl Into<String>) -> Error {
        Error { file: self.file.name.clone(), line: self.line, cause: cause.into() }
    }

    /// As a message shows it.
    pub fn quoted(&self) -> String {
        format!("{:?}", &self.text[..self.text.floor_char_boundary(40)])
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

/// Joins each line that ends in a backslash to the next, and keeps the numbers of the lines after them.
fn spliced(text: &str) -> String {
    let mut whole = String::new();
    let mut joined = 0;
    for line in text.replace("\r\n", "\n").split(['\n', '\r']) {
        joined += 1;
        if let Some(start) = line.trim_end().strip_suffix('\\') {
            whole += start;
        } else {
            whole += line;
            whole += &"\n".repeat(std::mem::take(&mut joined));
        }
    }
    whole + "\n"
}

/// The length of the token that `text` starts with.
fn token_length(text: &str, first: char) -> usize {
    if first == '"' || first == '\'' {
        let mut escaped = false;
        for (at, letter) in text.char_indices().skip(1) {
            // A quote that never closes, as in prose under `#if 0`, takes the rest of its line.
            if letter == '\n' {
                return at;
            }
            if letter == first && !escaped {
                return at + 1;
            }
            escaped = !escaped && letter == '\\';
        }
    }
    if !is_in_word(first) {
        return OPERATORS.iter().find(|operator| text.starts_with(**operator)).map_or(first.len_utf8(), |it| it.len());
    }
    // A C++ name such as `Runner::update` is one word.
    let mut length = 0;
    loop {
        length += text[length..].find(|letter| !is_in_word(letter)).unwrap_or(text.len() - length);
        match text[length..].strip_prefix("::") {
            Some(rest) if rest.starts_with(is_in_word) => length += 2,
            _ => return length,
        }
    }
}

/// The lines that hold any token, without comments.
pub(crate) fn lines(file: &Arc<File>, text: &str) -> Result<Vec<Vec<Token>>, Error> {
    let text = spliced(text);
    let mut rest = text.as_str();
    let mut lines = Vec::new();
    let mut tokens = Vec::new();
    let mut line = 1;
    let mut follows_space = true;
    while let Some(first) = rest.chars().next() {
        let mut is_token = false;
        let length = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let endless = || Error { file: file.name.clone(), line, cause: "a comment never ends".into() };
            comment.find("*/").ok_or_else(endless)? + "/**/".len()
        } else if first.is_whitespace() || first == '\u{feff}' {
            first.len_utf8()
        } else {
            is_token = true;
            token_length(rest, first)
        };
        let (piece, after) = rest.split_at(length);
        if is_token {
            tokens.push(Token { text: piece.into(), file: file.clone(), line, follows_space, packing: None });
        } else if first == '\n' && !tokens.is_empty() {
            lines.push(std::mem::take(&mut tokens));
        }
        line += piece.matches('\n').count();
        follows_space = !is_token;
        rest = after;
    }
    Ok(lines)
}

/// Splits what follows a `(` at its commas, up to the `)` that closes it. `None` if there is none.
pub(crate) fn arguments<T>(items: impl Iterator<Item = T>, token: impl Fn(&T) -> &Token) -> Option<Vec<Vec<T>>> {
    let mut all = Vec::new();
    let mut current = Vec::new();
    let mut depth = 0_usize;
    for item in items {
        match &*token(&item).text {
            ")" if depth == 0 => {
                all.push(current);
                return Some(all);
            }
            "," if depth == 0 => {
                all.push(std::mem::take(&mut current));
                continue;
            }
            "(" => depth += 1,
            ")" => depth -= 1,
            _ => {}
        }
        current.push(item);
    }
    None
}
