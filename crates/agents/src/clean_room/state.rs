//! A counterexample of a check in place, as room B may see it.
//!
//! It may hold registers, and the original's names, strings and addresses. So a word crosses only if room B's own
//! source has it, or it is a number or one of the check's own words.

use std::collections::HashSet;

use oracle::Counterexample;
use regex::Captures;
use serde_json::Value;

use super::filter::{Filter, WORD};

const OWN_WORDS: &str = "a address after allocated allocates allocation argument at block blocks bytes call calls does \
    errno fails finish frees goes next not of offset other outside prints reads result returns size with writes";

pub fn describe(found: &Counterexample, source: &str, filter: &Filter) -> String {
    let known: HashSet<&str> =
        [source, OWN_WORDS].iter().flat_map(|it| WORD.find_iter(it)).map(|it| it.as_str()).collect();
    let may_cross = |word: &str| match word.starts_with(|first: char| first.is_ascii_digit()) {
        true => !filter.is_address(word),
        false => known.contains(word) || known.contains(word.trim_end_matches(|last: char| last.is_ascii_digit())),
    };
    let screened = |fields: &Value| {
        let screen = |word: &Captures| if may_cross(&word[0]) { word[0].to_owned() } else { "…".into() };
        WORD.replace_all(&listed(fields), screen).into_owned()
    };
    format!(
        "In this made-up state. What is not shown is 0, and … is withheld.\ninput:    {}\noriginal: {}\nrebuild:  {}",
        screened(&found.input),
        screened(&found.original),
        screened(&found.rebuild)
    )
}

/// Each name without the register or the address that follows it.
fn listed(fields: &Value) -> String {
    let mut texts = Vec::new();
    for (key, value) in fields.as_object().into_iter().flatten() {
        let name = if key.starts_with("result in ") { "result" } else { key.split(" @").next().unwrap_or(key) };
        texts.push(format!("{name} = {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    }
    texts.join(", ")
}
