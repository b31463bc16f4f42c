//! One function as exact C, with prototypes that its caller has settled. The caller also names what it refers to.

use std::collections::{BTreeSet, HashMap};

use decompiler::{Shape, Style};

use super::Workbench;
use super::program::View;
use super::readable::limitations;
use crate::Function;

/// Definitions that the C may need, separated by empty lines. Each opens with a comment that names it.
const SUPPORT: &str = include_str!("support.h");

/// Addresses are the target's own.
pub enum Piece {
    Text(String),
    /// The function's own name.
    Own,
    Address(u64),
    /// The callee of a call, with the call's type, such as `u64(u64, f32)`.
    Callee(u64, String),
}

pub struct Exact {
    pub pieces: Vec<Piece>,
    /// What may make it differ from the original.
    pub doubts: Vec<String>,
}

impl Workbench {
    /// `calls` has the shape of each call, by the address of its instruction.
    pub fn exact(&mut self, function: &Function, shape: Shape, calls: Vec<(u64, Shape)>) -> Result<Exact, String> {
        let bias = self.known.bias;
        let (mut request, _) = self.survey(function);
        request.style = Style::Compilable;
        request.exact = true;
        request.shape = Some(shape);
        // Their types are given later, so that none changes what the decompiler makes of the code.
        let named = self.known.variables.get(&function.address).into_iter().flatten();
        request.variables = named.map(|(key, name, _)| (key.clone(), name.clone(), None)).collect();
        request.calls = calls.into_iter().map(|(site, shape)| (site + bias, shape)).collect();
        let view = View {
            known: &self.known,
            subject: Some((function, None)),
            interfaces: HashMap::new(),
            exact: true,
            is_solved: true,
        };
        let body = self.trace(function);
        let engine = Self::engine(&mut self.engine, &view, &self.scratch)?;
        let mut output = super::decompile(engine, &view, &mut request, &body)?;
        // Every conversion is spelled out, so the C is exact whatever types were found.
        output.warnings.retain(|(_, text)| !text.contains("not settling"));
        let mut doubts = limitations(&output.warnings, bias);
        doubts.extend(output.notes);

        let mut pieces = Vec::new();
        for (place, piece) in statements(output.lines).split(['\u{1}', '\u{2}']).enumerate() {
            let words: Vec<_> = piece.splitn(3, ' ').collect();
            let number = words.get(1).and_then(|number| number.parse::<u64>().ok());
            let address = number.unwrap_or(0).wrapping_sub(bias);
            pieces.push(match words[..] {
                _ if place % 2 == 0 => Piece::Text(piece.to_owned()),
                ["self"] => Piece::Own,
                ["operation", name] if is_supported(name) => Piece::Text(name.to_owned()),
                ["operation", name] => return Err(format!("the instruction {name} has no C form")),
                ["call", _, c_type] => Piece::Callee(address, c_type.to_owned()),
                _ => Piece::Address(address),
            });
        }
        Ok(Exact { pieces, doubts })
    }
}

/// The printer's lines as one text that compiles.
pub(super) fn statements(lines: Vec<(String, Vec<u64>)>) -> String {
    let mut lines: Vec<_> = lines.into_iter().map(|(line, _)| line).filter(|line| !line.is_empty()).collect();
    for place in 1..lines.len() {
        if lines[place - 1].ends_with(':') && lines[place].trim_start() == "}" {
            lines[place - 1].push(';');
        }
    }
    lines.join("\n").replace("while( true )", "while (1)") + "\n"
}

pub(super) fn is_supported(operation: &str) -> bool {
    SUPPORT.contains(&format!("// {operation}\n"))
}

/// The definitions that `code` uses, and those that they use.
pub fn support(code: &str) -> String {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
    }
    let mut used: BTreeSet<&str> = words(code).chain(["always"]).collect();
    let mut kept = Vec::new();
    for (name, definition) in SUPPORT.rsplit("\n\n").filter_map(|section| section.strip_prefix("// ")?.split_once('\n'))
    {
        if used.contains(name) {
            used.extend(words(definition));
            kept.push(format!("{}\n", definition.trim_end()));
        }
    }
    kept.into_iter().rev().collect()
}
