//! Splits C declarations into tokens. Of the preprocessor, `#define` with no arguments, `#pragma pack` and
//! conditions on what the text itself defines count.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

const MAX_TOKENS: usize = 1 << 20;
const MAX_CONDITIONS: usize = 64;

// Compiled once, since `status` reads the signature of every check.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)/\*.*?\*/|//[^\n]*"));
static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r#"[A-Za-z0-9_]+(?:::[A-Za-z0-9_]+)*|"[^"]*"|\.\.\.|\S"#));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns here are valid")
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub text: String,
    pub line: usize,
    /// The `#pragma pack` in force.
    pub packing: Option<usize>,
}

pub(super) type Defines = HashMap<String, Vec<String>>;

/// Whether a condition holds, if that can be told without a compiler.
fn holds(directive: &str, words: &[&str], defines: &Defines) -> Option<bool> {
    match (directive, words) {
        ("ifdef", [name]) | ("if" | "elif", ["defined", name] | ["defined", "(", name, ")"]) => {
            Some(defines.contains_key(*name))
        }
        ("ifndef", _) => holds("ifdef", words, defines).map(|held| !held),
        (_, ["!", rest @ ..]) if rest.len() < 5 => holds(directive, rest, defines).map(|held| !held),
        (_, ["0"]) => Some(false),
        (_, ["1"]) | ("else", _) => Some(true),
        _ => None,
    }
}

/// An open `#if`: whether its present branch is taken, and whether any has been. `None` if that is not known.
type Branch = (Option<bool>, Option<bool>);

fn branch(open: &mut Vec<Branch>, directive: &str, held: Option<bool>) {
    let before = if directive.starts_with('e') { open.pop().map_or(Some(false), |(_, any)| any) } else { Some(false) };
    match before {
        _ if directive == "endif" => {}
        Some(false) => open.push((held, held)),
        Some(true) => open.push((Some(false), before)),
        None => open.push((None, None)),
    }
}

pub(super) fn split(text: &str, defines: &mut Defines) -> Result<Vec<Token>, (usize, String)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let blank = |found: &regex::Captures<'_>| " ".to_owned() + &"\n".repeat(found[0].matches('\n').count());
    let text = COMMENT.replace_all(&text, blank);
    let (mut tokens, mut packings, mut continued) = (Vec::new(), vec![None], false);
    let mut open: Vec<Branch> = Vec::new();
    for (line, text) in (1..).zip(text.lines()) {
        if std::mem::replace(&mut continued, text.ends_with('\\')) {
            continue;
        }
        let words: Vec<&str> = WORD.find_iter(text).map(|found| found.as_str()).collect();
        let expand = |words: &[&str], defines: &Defines| -> Vec<String> {
            let each = words.iter().flat_map(|word| defines.get(*word).cloned().unwrap_or(vec![(*word).into()]));
            each.take(MAX_TOKENS).collect()
        };
        match words[..] {
            ["#", "if" | "ifdef" | "ifndef", ..] if open.len() == MAX_CONDITIONS => {
                return Err((line, "it is nested too deeply".into()));
            }
            ["#", directive @ ("if" | "ifdef" | "ifndef" | "elif" | "else" | "endif"), ref rest @ ..] => {
                branch(&mut open, directive, holds(directive, rest, defines));
            }
            _ if open.iter().any(|(taken, _)| *taken == Some(false)) => {}
            // reprove's own words keep their meaning, though a header defines them away for other compilers.
            ["#", "define", name, ..] if name.starts_with('_') => {}
            [] | ["#", "include" | "error", ..] => {}
            _ if open.iter().any(|(taken, _)| taken.is_none()) => {
                return Err((line, "it is under an #if that only a compiler can settle; keep one branch".into()));
            }
            ["#", "undef", name] => drop(defines.remove(name)),
            ["#", "define", name, ref rest @ ..] if !continued && !text.contains(&format!("{name}(")) => {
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
