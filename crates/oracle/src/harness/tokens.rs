//! Splits C declarations into tokens. Of the preprocessor, only `#define` with no arguments and `#pragma pack` count.

use std::collections::HashMap;

use regex::Regex;

const MAX_TOKENS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub text: String,
    pub line: usize,
    /// The `#pragma pack` in force.
    pub packing: Option<usize>,
}

pub(super) type Defines = HashMap<String, Vec<String>>;

pub(super) fn split(text: &str, defines: &mut Defines) -> Result<Vec<Token>, (usize, String)> {
    let regex = |pattern| Regex::new(pattern).expect("the patterns here are valid");
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let blank = |found: &regex::Captures<'_>| " ".to_owned() + &"\n".repeat(found[0].matches('\n').count());
    let text = regex(r"(?s)/\*.*?\*/|//[^\n]*").replace_all(&text, blank);
    let word = regex(r#"[A-Za-z0-9_]+(?:::[A-Za-z0-9_]+)*|"[^"]*"|\.\.\.|\S"#);
    let (mut tokens, mut packings, mut continued) = (Vec::new(), vec![None], false);
    for (line, text) in (1..).zip(text.lines()) {
        if std::mem::replace(&mut continued, text.ends_with('\\')) {
            continue;
        }
        let words: Vec<&str> = word.find_iter(text).map(|found| found.as_str()).collect();
        let expand = |words: &[&str], defines: &Defines| -> Vec<String> {
            let each = words.iter().flat_map(|word| defines.get(*word).cloned().unwrap_or(vec![(*word).into()]));
            each.take(MAX_TOKENS).collect()
        };
        match words[..] {
            // reprove's own words keep their meaning, though a header defines them away for other compilers.
            ["#", "define", name, ref rest @ ..]
                if !name.starts_with('_') && !continued && !text.contains(&format!("{name}(")) =>
            {
                defines.insert(name.into(), expand(rest, defines).into_iter().take(64).collect());
            }
            ["#", "pragma", "pack", ref rest @ ..] => {
                if rest.contains(&"pop") {
                    packings.truncate((packings.len() - 1).max(1));
                    continue;
                }
                let packing = rest.iter().find_map(|word| word.parse().ok());
                if rest.contains(&"push") {
                    packings.push(packing.or(packings[packings.len() - 1]));
                } else {
                    packings.pop();
                    packings.push(packing);
                }
            }
            ["#", ..] => {}
            _ => {
                continued = false;
                let packing = packings[packings.len() - 1];
                tokens.extend(expand(&words, defines).into_iter().map(|text| Token { text, line, packing }));
            }
        }
        if tokens.len() > MAX_TOKENS {
            return Err((line, format!("it holds more than {MAX_TOKENS} words")));
        }
    }
    Ok(tokens)
}
