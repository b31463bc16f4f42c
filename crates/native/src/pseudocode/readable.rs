//! Pseudocode for reading.

use decompiler::Style;

use super::{Depth, Line, Pseudocode, Workbench};
use crate::{Address, Function};

/// Ghidra's warnings that mean the pseudocode may be wrong, and what to say instead.
const WARNINGS: &[(&str, &str)] = &[
    ("Could not recover jumptable", "An indirect jump is shown as a call; if it is a switch, its cases are missing"),
    ("Bad instruction", "Control reaches bytes that are not an instruction"),
    ("Unimplemented instruction", "The decompiler has no meaning for an instruction"),
    ("Unable to track spacebase", "The stack pointer could not be followed, so local variables may be wrong"),
    ("Type propagation algorithm not settling", "Types did not settle, so some may be wrong"),
    ("Read-only address", "The code writes to memory that was taken to be constant"),
];

pub(super) const HANDLERS: &str =
    "It has code that only an exception reaches, such as a catch block or a destructor's call. That is left out.";

/// What Ghidra's warnings mean for the reader.
pub(super) fn limitations(warnings: &[(u64, String)], bias: u64) -> Vec<String> {
    let explain = |(address, text): &(u64, String)| {
        let (_, meaning) = WARNINGS.iter().find(|(mark, _)| text.contains(mark))?;
        Some(format!("{meaning} ({}).", Address(address.wrapping_sub(bias))))
    };
    warnings.iter().filter_map(explain).take(8).collect()
}

impl Workbench {
    /// The pseudocode of `function`, or why there is none.
    pub fn decompile(&mut self, function: &Function) -> Result<Pseudocode, String> {
        let output = self.run(function, Style::Readable, Depth::Near(3), None)?;
        let bias = self.known.bias;
        let mut limitations = limitations(&output.warnings, bias);
        limitations.extend(output.notes);
        limitations.extend(function.has_handlers.then(|| HANDLERS.into()));
        let notes = self
            .known
            .annotations
            .at
            .range(Address(function.address)..Address(function.end().max(function.address + 1)));
        let mut comments: Vec<_> =
            notes.filter_map(|(address, note)| Some((*address, note.comment.as_deref()?))).collect();

        // Each comment goes above the line of the first instruction at or after its address.
        let mut placed: Vec<_> = output
            .lines
            .iter()
            .flat_map(|(_, addresses)| addresses)
            .map(|address| Address(address.wrapping_sub(bias)))
            .collect();
        placed.sort_unstable();
        for (address, _) in comments.iter_mut().filter(|(address, _)| address.0 != function.address) {
            *address = placed
                .get(placed.partition_point(|placed| placed < address))
                .copied()
                .unwrap_or(Address(function.address));
        }
        let mut text = Vec::new();
        let mut lines = Vec::new();
        for (line, addresses) in output.lines.into_iter().skip_while(|(line, _)| line.is_empty()) {
            let addresses: Vec<_> = addresses.iter().map(|address| Address(address.wrapping_sub(bias))).collect();
            let indent = &line[..line.len() - line.trim_start().len()];
            let is_first = text.is_empty();
            let belongs = |(address, _): &mut (Address, &str)| {
                addresses.contains(address) || is_first && address.0 == function.address
            };
            for (_, comment) in comments.extract_if(.., belongs) {
                text.extend(comment.lines().map(|part| format!("{indent}// {}", part.trim_end_matches('\\'))));
            }
            text.push(line);
            if !addresses.is_empty() {
                lines.push(Line { line: text.len(), addresses });
            }
        }
        if output.variables.iter().any(|variable| variable.name.starts_with("extraout_")) {
            limitations.push("A variable named extraout_… is what a callee left in a register; that callee's prototype may be wrong.".into());
        }
        Ok(Pseudocode {
            source: text.join("\n") + "\n",
            lines,
            variables: output.variables.into_iter().map(|variable| (variable.name, variable.key)).collect(),
            constants: self.constants(function),
            is_disassembly: false,
            limitations,
        })
    }
}
