//! Cuts one method out of the Java or C# that a decompiler gave for its class.

use crate::{Function, FunctionKind};

/// The types of a list of parameters, with what is in brackets left out.
fn parameters(list: &str) -> Vec<String> {
    let mut all = vec![String::new()];
    let mut depth = 0;
    for letter in list.chars() {
        match letter {
            ')' if depth == 0 => break,
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth -= 1,
            ',' if depth == 0 => all.push(String::new()),
            _ => {}
        }
        if depth == 0
            && !",>)".contains(letter)
            && let Some(last) = all.last_mut()
        {
            last.push(letter);
        }
    }
    all.retain(|one| !one.trim().is_empty());
    all
}

/// A type's own name, and how many dimensions it has.
fn shape(parameter: &str) -> (String, usize) {
    let modifiers = ["final", "ref", "out", "in", "params", "this"];
    let word = parameter.split_whitespace().find(|word| !modifiers.contains(word) && !word.starts_with(['@', ']']));
    let word = word.unwrap_or_default().replace("...", "]");
    let name = word.trim_end_matches([']', '&', '?']).rsplit(['.', '$', '/']).next().unwrap_or_default();
    (name.split('`').next().unwrap_or_default().to_owned(), word.matches(']').count())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The declaration that starts on the first of `lines`, to its closing brace or its semicolon.
fn declaration<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let is_last = |line: &&str| indent(line) == indent(lines[0]) && line.trim_end().ends_with([';', '}']);
    &lines[..lines.iter().position(is_last).map_or(lines.len(), |last| last + 1)]
}

/// The declarations directly inside one, each by the lines from its start on.
fn members<'a>(block: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    let inner = block.iter().skip(1).filter(|line| !line.trim().is_empty()).map(|line| indent(line));
    let level = inner.filter(|level| *level > indent(block[0])).min();
    (1..block.len()).filter(move |at| Some(indent(block[*at])) == level).map(move |at| &block[at..])
}

fn declares_type(line: &str, name: &str) -> bool {
    let words: Vec<_> = line.split([' ', '\t', '<', ':', '(', '{']).collect();
    let keywords = ["class", "interface", "@interface", "enum", "struct", "record"];
    !line.trim_start().starts_with(['/', '*'])
        && words.windows(2).any(|two| keywords.contains(&two[0]) && two[1] == name)
}

/// The text of `function` in the source of its outermost class. Where the overloads cannot be told apart, it has each.
pub fn cut_method(source: &str, function: &Function) -> Option<String> {
    let (class, name) = match function.kind {
        FunctionKind::Type => (&*function.name, None),
        _ => {
            let cut = function.name.find("..").or_else(|| function.name.rfind('.'))?;
            (&function.name[..cut], Some(&function.name[cut + 1..]))
        }
    };
    let nesting: Vec<_> = class.rsplit('.').next()?.split(['$', '/']).filter_map(|one| one.split('`').next()).collect();
    if name.is_none() && nesting.len() == 1 {
        return Some(source.to_owned());
    }
    let lines: Vec<&str> = source.lines().collect();
    let mut block = declaration(&lines[lines.iter().position(|line| declares_type(line, nesting[0]))?..]);
    for inner in &nesting[1..] {
        block = declaration(members(block).find(|member| declares_type(member[0], inner))?);
    }
    let found = match name {
        None => vec![block],
        Some("<clinit>") => members(block).filter(|member| member[0].trim() == "static {").map(declaration).collect(),
        Some(name) => {
            let name = if ["<init>", ".ctor", ".cctor"].contains(&name) { nesting[nesting.len() - 1] } else { name };
            overloads(block, name, function)?
        }
    };
    let unindented = |lines: &[&str]| -> String {
        lines
            .iter()
            .map(|line| format!("{}\n", line.get(indent(lines[0]).min(indent(line))..).unwrap_or(line)))
            .collect()
    };
    (!found.is_empty()).then(|| found.into_iter().map(unindented).collect::<Vec<_>>().join("\n"))
}

fn overloads<'a>(block: &'a [&'a str], name: &str, function: &Function) -> Option<Vec<&'a [&'a str]>> {
    let wanted: Vec<_> = parameters(function.signature.split_once('(')?.1).iter().map(|one| shape(one)).collect();
    let fit = |member: &'a [&'a str]| {
        let (head, list) = member[0].split_once('(')?;
        let head = if head.ends_with('>') { head.rsplit_once('<')?.0 } else { head };
        let is_it = head.split_whitespace().next_back() == Some(name) && !head.contains('=');
        let is_right_kind = function.name.ends_with("..cctor") == (head.trim_start() == format!("static {name}"));
        let given: Vec<_> = parameters(list).iter().map(|one| shape(one)).collect();
        // A type variable has one or two letters, and its erasure is some class.
        let is_variable = |given: &str, wanted: &str| {
            given.len() <= 2 && (wanted.starts_with(char::is_uppercase) || wanted.starts_with('!'))
        };
        let score = |(given, wanted): (&(String, usize), &(String, usize))| match given.1 == wanted.1 {
            true if given.0 == wanted.0 => Some(2),
            true if is_variable(&given.0, &wanted.0) => Some(1),
            _ => None,
        };
        let score = given.iter().zip(&wanted).map(score).sum::<Option<usize>>()?;
        (is_it && is_right_kind && given.len() == wanted.len()).then(|| (score, declaration(member)))
    };
    let fitting: Vec<_> = members(block).filter_map(fit).collect();
    let best = fitting.iter().map(|(score, _)| *score).max()?;
    Some(fitting.into_iter().filter(|(score, _)| *score == best).map(|(_, lines)| lines).collect())
}
