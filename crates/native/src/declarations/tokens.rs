//! Splits C text into tokens, and does as much of the preprocessor's work as one header alone allows.

use std::collections::HashMap;

const MAX_BYTES: usize = 16 << 20;
const MAX_TOKENS: usize = 4_000_000;

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub text: String,
    pub line: usize,
}

/// Which branch of an `#if` is being read.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    Waiting,
    Done,
}

/// Macros without parameters are expanded, `#ifdef` and plain `#if` are followed, and `#include` is passed over.
/// `#pragma pack` comes out as the tokens `#pack ( … )`.
pub(super) fn tokens(text: &str) -> Result<Vec<Token>, String> {
    if text.len() > MAX_BYTES {
        return Err("the text is over 16 MiB".into());
    }
    let mut macros: HashMap<String, Vec<Token>> = HashMap::new();
    let (mut branches, mut out) = (Vec::new(), Vec::new());
    for line in lines(text)? {
        let words: Vec<&str> = line.iter().map(|token| token.text.as_str()).collect();
        let is_live = branches.iter().all(|branch| *branch == Branch::Taken);
        let choose = |holds: bool| if holds { Branch::Taken } else { Branch::Waiting };
        match words[..] {
            ["#", "if" | "ifdef" | "ifndef", ..] if !is_live => branches.push(Branch::Done),
            ["#", "ifdef", name] => branches.push(choose(macros.contains_key(name))),
            ["#", "ifndef", name] => branches.push(choose(!macros.contains_key(name))),
            ["#", "if", ..] => branches.push(choose(condition(&words[2..], &macros, line[0].line)?)),
            ["#", "elif" | "else" | "endif", ..] => {
                let last = branches.pop().ok_or(format!("line {}: #{} has no #if", line[0].line, words[1]))?;
                match words[1] {
                    "endif" => {}
                    _ if last != Branch::Waiting => branches.push(Branch::Done),
                    "else" => branches.push(Branch::Taken),
                    _ => branches.push(choose(condition(&words[2..], &macros, line[0].line)?)),
                }
            }
            _ if !is_live => {}
            ["#", "define", name, ..] if words.get(3) != Some(&"#(") => {
                let mut body = Vec::new();
                expand(&line[3..], &macros, &mut body)?;
                macros.insert(name.to_owned(), body);
            }
            ["#", "undef", name] => drop(macros.remove(name)),
            ["#", "pragma", "pack", ..] => {
                out.push(Token { text: "#pack".into(), line: line[0].line });
                expand(&line[3..], &macros, &mut out)?;
            }
            ["#", ..] => {}
            _ => expand(&line, &macros, &mut out)?,
        }
    }
    if branches.is_empty() { Ok(out) } else { Err("an #if has no #endif".into()) }
}

fn expand(line: &[Token], macros: &HashMap<String, Vec<Token>>, out: &mut Vec<Token>) -> Result<(), String> {
    for token in line {
        let body = macros.get(&token.text).map_or(std::slice::from_ref(token), Vec::as_slice);
        if body.len() > 1024 || out.len() > MAX_TOKENS {
            return Err(format!("line {}: macros expand to too much text", token.line));
        }
        out.extend(body.iter().map(|part| Token { text: part.text.clone(), line: token.line }));
    }
    Ok(())
}

fn condition(words: &[&str], macros: &HashMap<String, Vec<Token>>, line: usize) -> Result<bool, String> {
    match words {
        ["!", rest @ ..] if rest.len() < 5 => condition(rest, macros, line).map(|holds| !holds),
        ["defined", name] | ["defined", "(", name, ")"] => Ok(macros.contains_key(*name)),
        [number] if number.parse::<u64>().is_ok() => Ok(*number != "0"),
        _ => Err(format!("line {line}: cannot tell whether this #if holds; run the header through `cc -E` first")),
    }
}

/// The tokens of each logical line, without comments.
fn lines(text: &str) -> Result<Vec<Vec<Token>>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut line) = (text.as_str(), 1);
    let (mut lines, mut current) = (Vec::new(), Vec::<Token>::new());
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '$';
    let mut touches = false;
    while let Some(first) = rest.chars().next() {
        let (length, is_token) = match first {
            '\n' => {
                lines.push(std::mem::take(&mut current));
                (1, false)
            }
            _ if rest.starts_with("\\\n") => (2, false),
            _ if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            _ if rest.starts_with("/*") => {
                (rest[2..].find("*/").ok_or(format!("line {line}: a comment never ends"))? + 4, false)
            }
            _ if first.is_whitespace() => (first.len_utf8(), false),
            '"' | '\'' => {
                let mut escaped = false;
                let ends = |letter| {
                    let ends = !escaped && (letter == first || letter == '\n');
                    escaped = !escaped && letter == '\\';
                    ends
                };
                let end = rest[1..].find(ends).filter(|end| rest[1 + end..].starts_with(first));
                (end.map_or(1, |end| end + 2), true)
            }
            _ if is_word(first) => (rest.find(|letter| !is_word(letter)).unwrap_or(rest.len()), true),
            _ => (
                ["...", "<<", ">>"]
                    .iter()
                    .find(|symbol| rest.starts_with(**symbol))
                    .map_or(first.len_utf8(), |symbol| symbol.len()),
                true,
            ),
        };
        let (piece, after) = rest.split_at(length);
        if is_token {
            // A parenthesis that touches a macro's name opens its parameters.
            let opens_parameters =
                piece == "(" && touches && current.len() == 3 && current[0].text == "#" && current[1].text == "define";
            current.push(Token { text: if opens_parameters { "#(" } else { piece }.to_owned(), line });
        }
        (touches, rest) = (is_token, after);
        line += piece.matches('\n').count();
    }
    lines.push(current);
    Ok(lines)
}
