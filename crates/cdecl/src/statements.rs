//! Cuts a header into its declarations, without their bodies and first values.

use std::ops::Range;

use crate::marks::Word;
use crate::{Error, MAX_DEPTH, TOO_DEEP};

pub(crate) struct Statement {
    /// The last is its `;`.
    pub words: Vec<Word>,
    /// Whether it had a body or a first value.
    pub is_defined: bool,
    /// Its tokens, as [`Word::place`] counts them.
    pub places: Range<usize>,
}

fn closer(opener: &str) -> Option<&'static str> {
    match opener {
        "(" => Some(")"),
        "[" => Some("]"),
        "{" => Some("}"),
        _ => None,
    }
}

/// The length of the word that `words` starts with, or if that is a bracket, of all up to its match.
fn group(words: &[Word]) -> Result<usize, Error> {
    let mut open: Vec<&Word> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let token = &word.token;
        if closer(&token.text).is_some() {
            open.push(word);
        } else if [")", "]", "}"].contains(&&*token.text) {
            match open.pop().and_then(|opener| closer(&opener.token.text)) {
                Some(wanted) if token.is(wanted) => {}
                Some(wanted) => {
                    return Err(token.error(format!("{} stands where {wanted:?} should be", token.quoted())));
                }
                None => return Err(token.error(format!("{} closes nothing", token.quoted()))),
            }
        }
        if open.len() > MAX_DEPTH {
            return Err(token.error(TOO_DEEP));
        }
        if open.is_empty() {
            return Ok(index + 1);
        }
    }
    let opener = &open.last().unwrap_or(&&words[0]).token;
    Err(opener.error(format!("this {} is never closed", opener.quoted())))
}

/// The last word must be a `;`.
pub(crate) fn split(mut words: &[Word]) -> Result<Vec<Statement>, Error> {
    let mut statements = Vec::new();
    let mut start = 0;
    while let Some(first) = words.first() {
        // What `extern "C" { … }` holds is read as if it stood alone.
        let passed = match &*first.token.text {
            ";" | "}" => 1,
            "\"C\"" | "\"C++\"" => 1 + usize::from(words[1].token.is("{")),
            _ => 0,
        };
        let (kept, is_defined, length) = if passed > 0 { (Vec::new(), false, passed) } else { statement(words)? };
        let end = words[length - 1].place + 1;
        if passed == 0 && !first.token.is("_Static_assert") && !first.token.is("static_assert") {
            statements.push(Statement { words: kept, is_defined, places: start..end });
        }
        start = end;
        words = &words[length..];
    }
    Ok(statements)
}

/// The words of the first declaration, whether it is a definition, and how many of `words` it took.
fn statement(words: &[Word]) -> Result<(Vec<Word>, bool, usize), Error> {
    let mut kept: Vec<Word> = Vec::new();
    let mut is_defined = false;
    // The `=` of the first value that is being passed over.
    let mut equals: Option<&Word> = None;
    let mut at = 0;
    loop {
        let word = &words[at];
        let end = at + group(&words[at..])?;
        let is_body = word.token.is("{") && equals.is_none() && kept.last().is_some_and(|last| last.token.is(")"));
        if is_body || word.token.is(";") || word.token.is(",") {
            let token = if is_body { word.token.with(";") } else { word.token.clone() };
            kept.push(Word { token, ..equals.take().unwrap_or(word).clone() });
            if !word.token.is(",") {
                return Ok((kept, is_defined || is_body, end));
            }
        } else if word.token.is("=") {
            is_defined = true;
            equals.get_or_insert(word);
        } else if equals.is_none() {
            kept.extend_from_slice(&words[at..end]);
        }
        at = end;
    }
}
