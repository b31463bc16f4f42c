//! Which line of a function's source goes with a place in the target.

use std::collections::HashMap;

use crate::function::{FunctionView, InstructionRow};
use crate::links::{Callee, Place};
use crate::naming::word_for;
use crate::text::{Line, Token};

/// An instruction that only feeds another has no line of its own, and takes that of the next one this close.
const NEARBY: u64 = 48;

fn text_of(line: &Line) -> String {
    line.iter().map(|span| span.text.as_str()).collect()
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_$".contains(letter)
}

fn has_word(text: &str, word: &str) -> bool {
    let mut places = text.match_indices(word);
    places.any(|(at, _)| !text[..at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name))
}

fn address(at: &str) -> Option<u64> {
    u64::from_str_radix(at.strip_prefix("0x")?, 16).ok()
}

/// The line and the column in a script.
fn position(at: &str) -> Option<(u32, u32)> {
    let (line, column) = at.split_once(':')?;
    Some((line.parse().ok()?, column.parse().ok()?))
}

/// Whether the source only lists the instructions, as it does where there is no decompiler.
pub(crate) fn is_listing(source: &[Line], instructions: &[InstructionRow]) -> bool {
    let mut lines = source.iter().map(text_of);
    instructions.iter().map(|row| text_of(&row.text)).all(|text| lines.any(|line| line.contains(text.trim())))
}

/// The string, method, field or class that an instruction of bytecode names, as source would write it.
fn mention(instruction: &InstructionRow) -> Option<String> {
    if let Some(string) = instruction.text.iter().find(|span| span.token == Token::String) {
        return Some(string.text.clone());
    }
    let text = text_of(&instruction.text);
    let (_, operands) = text.split_once(' ')?;
    let name = operands.split('(').next()?.rsplit(' ').next()?;
    let word = word_for(name);
    (name.contains('.') && word.starts_with(|letter: char| !letter.is_ascii_digit())).then(|| word.to_owned())
}

/// For a decompiler that does not say where its lines come from. Where a name occurs as often on both sides, the
/// occurrences pair up in order. Otherwise each line that has it goes with each instruction that does.
pub(crate) fn tie_by_names(source: &[Line], instructions: &[InstructionRow]) -> Vec<Vec<String>> {
    let mut mentions: HashMap<String, Vec<&String>> = HashMap::new();
    for instruction in instructions {
        if let Some(mention) = mention(instruction) {
            mentions.entry(mention).or_default().push(&instruction.address);
        }
    }
    let lines: Vec<String> = source.iter().map(text_of).collect();
    let body = lines.iter().position(|line| line.contains('{')).map_or(0, |head| head + 1);
    let mut addresses = vec![Vec::new(); lines.len()];
    for (mention, places) in mentions {
        let having: Vec<usize> = (body..lines.len()).filter(|line| has_word(&lines[*line], &mention)).collect();
        for (nth, line) in having.iter().enumerate() {
            let own = if having.len() == places.len() { &places[nth..=nth] } else { &places[..] };
            addresses[*line].extend(own.iter().map(|place| (*place).clone()));
        }
    }
    addresses
}

impl FunctionView {
    fn places(&self) -> impl Iterator<Item = (&String, usize)> {
        self.addresses.iter().enumerate().flat_map(|(line, places)| places.iter().map(move |at| (at, line)))
    }

    /// The first address that has a line, from `wanted` on, with that line.
    pub(crate) fn line_near(&self, wanted: u64) -> Option<(u64, usize)> {
        let places = self.places().filter_map(|(at, line)| Some((address(at)?, line)));
        places.filter(|(at, _)| (wanted..wanted.saturating_add(NEARBY)).contains(at)).min()
    }

    fn line_at(&self, at: &str) -> Option<usize> {
        let Some(wanted) = position(at) else { return Some(self.line_near(address(at)?)?.1) };
        let places = self.places().filter_map(|(at, line)| Some((position(at)?, line)));
        places.filter(|(at, _)| *at <= wanted).max().map(|(_, line)| line)
    }

    /// The line that a link leads to, counted from 0. A decompiler may move an expression far from its instruction, so
    /// the nearest line that spells out what is sought wins.
    pub fn line_of(&self, place: &Place) -> Option<usize> {
        let by_position = self.line_at(&place.at);
        let holds = |line: String| place.text.lines().any(|spelling| !spelling.is_empty() && line.contains(spelling));
        let having = (0..self.source.len()).filter(|line| holds(text_of(&self.source[*line])));
        having.min_by_key(|line| line.abs_diff(by_position.unwrap_or(0))).or(by_position)
    }

    /// The instruction that a link leads to.
    pub fn instruction_of(&self, place: &Place) -> Option<usize> {
        self.instructions.iter().position(|row| !row.address.is_empty() && row.address == place.at)
    }

    /// The functions that a line of the source calls. Of overloads, only those that are known to be called there.
    pub fn called_on(&self, line: usize) -> Vec<&Callee> {
        let text = self.source.get(line).map(text_of).unwrap_or_default();
        let named: Vec<&Callee> = self.callees.iter().filter(|callee| has_word(&text, &callee.word)).collect();
        let is_here = |callee: &&Callee| {
            let is_alone = named.iter().filter(|other| other.word == callee.word).count() == 1;
            // A script's methods are not among its callees, and one of them may have the same name.
            let is_in_script = callee.calls.iter().any(|at| position(at).is_some());
            let is_at_line = |at: &String| self.addresses[line].contains(at) || self.line_at(at) == Some(line);
            (is_alone && !is_in_script) || callee.calls.iter().any(is_at_line)
        };
        named.iter().copied().filter(is_here).collect()
    }

    /// The functions that an instruction calls.
    pub fn called_by(&self, instruction: usize) -> Vec<&Callee> {
        let Some(row) = self.instructions.get(instruction) else { return Vec::new() };
        self.callees.iter().filter(|callee| callee.calls.contains(&row.address)).collect()
    }
}

/// The one of `called` that a word on their line stands for.
pub fn callee_named<'a>(called: &[&'a Callee], word: &str) -> Option<&'a Place> {
    let mut named = called.iter().filter(|callee| callee.word == word);
    let first = named.next()?;
    if named.next().is_some() { None } else { first.link.place.as_ref() }
}
