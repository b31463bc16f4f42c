//! One function in the browser: its source beside its instructions, and what it uses and is used by.

use std::collections::BTreeMap;

use miette::{Result, miette};
use serde::Deserialize;
use serde_json::json;
use target::FunctionKind;

use crate::Desk;
use crate::browser::{Opened, Paged};
use crate::lines;
use crate::links::{self, Callee, Link};
use crate::naming::FunctionRow;
use crate::text::{Line, highlight};

const MOST_INSTRUCTIONS: usize = 20_000;
const MOST_USES: usize = 5000;

#[derive(Clone, Debug)]
pub struct InstructionRow {
    /// In hexadecimal, with `0x`. Empty for a line that declares something.
    pub address: String,
    pub text: Line,
    pub comment: Option<String>,
}

#[derive(Default)]
pub struct FunctionView {
    pub function: FunctionRow,
    pub source: Vec<Line>,
    /// For each line of `source`, where it is in the target, in the form of [`crate::Place::at`].
    pub addresses: Vec<Vec<String>>,
    /// Empty where `source` is the instructions.
    pub instructions: Vec<InstructionRow>,
    /// The places that call it or hold its address.
    pub callers: Vec<Link>,
    pub callees: Vec<Callee>,
    pub can_be_renamed: bool,
    pub limitations: Vec<String>,
}

/// What `decompile` says of a function.
#[derive(Deserialize)]
struct Dossier {
    #[serde(flatten)]
    function: FunctionRow,
    source: String,
    language: String,
    /// Of machine code.
    #[serde(default)]
    lines: Vec<Mapped>,
    /// Of an app, by the number of each line.
    #[serde(default)]
    positions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Mapped {
    line: usize,
    addresses: Vec<String>,
}

#[derive(Deserialize)]
struct Instruction {
    address: Option<String>,
    offset: Option<u32>,
    text: String,
    comment: Option<String>,
}

impl Instruction {
    fn row(self) -> InstructionRow {
        let offset = self.offset.map(|offset| format!("{offset:#06x}"));
        let is_declaration = offset.is_some() && self.text.starts_with('.');
        InstructionRow {
            address: if is_declaration { String::new() } else { self.address.or(offset).unwrap_or_default() },
            text: highlight(&self.text, "assembly").concat(),
            comment: self.comment,
        }
    }
}

impl Opened {
    /// The one function that a name, an address or an id means.
    pub(crate) fn function(&self, wanted: &str) -> Result<FunctionRow> {
        match self {
            Opened::Native(target) => Ok(FunctionRow::native(&target.function(wanted)?)),
            Opened::App(app) => FunctionRow::in_app(app, app.function(wanted)?),
        }
    }
}

impl Desk {
    /// By name, address or id. A name that several functions have is an error that lists them.
    pub fn function(&self, target: &str, wanted: &str) -> Result<FunctionView> {
        let opened = self.opened(target)?;
        let row = opened.function(wanted)?;
        let mut view = match self.pseudocode(target, &row.id) {
            Ok(view) => view,
            // It has no code here, but it has users.
            Err(report) if report.code().is_some_and(|code| code.to_string() == "imported_function") => {
                FunctionView { limitations: vec![report.to_string()], ..FunctionView::default() }
            }
            Err(report) => return Err(report),
        };
        view.function = row;
        let mut has_instructions = !view.source.is_empty();
        match &opened {
            Opened::Native(native) => {
                let function = native.function(&view.function.id)?;
                view.can_be_renamed = function.kind != FunctionKind::Import;
                view.callers = links::native_callers(native, &function)?;
                view.callees = links::native_callees(native, &function)?;
                opened.describe(std::slice::from_mut(&mut view.function))?;
            }
            Opened::App(app) => {
                let function = app.function(&view.function.id)?;
                view.can_be_renamed = app.note_key(function).is_ok() && has_instructions;
                let input = json!({"target": target, "to": view.function.id, "limit": MOST_USES});
                let uses = view.take(self.page("xrefs", &input), "uses");
                view.callers = links::app_callers(app, &view.function, &uses)?;
                view.callees = links::app_callees(app, function)?;
                has_instructions &= app.file(function).is_ok_and(|(_, format)| !format.is_script());
            }
        }
        if has_instructions {
            let input = json!({"target": target, "function": view.function.id, "limit": MOST_INSTRUCTIONS});
            let instructions: Vec<Instruction> = view.take(self.page("disassemble", &input), "instructions");
            view.set_instructions(instructions.into_iter().map(Instruction::row).collect());
        }
        Ok(view)
    }

    /// A function's own name and its signature.
    pub fn title_of(&self, target: &str, function: &str) -> Result<String> {
        Ok(self.opened(target)?.function(function)?.title())
    }

    /// A view with the source alone.
    pub(crate) fn pseudocode(&self, target: &str, function: &str) -> Result<FunctionView> {
        let input = json!({"target": target, "functions": [function], "limit": 0});
        let Paged { rows, mut limitations, .. } = self.page::<Dossier>("decompile", &input)?;
        let found = rows.into_iter().next().ok_or_else(|| miette!("{function} has no source"))?;
        let source = highlight(&found.source, &found.language);
        let mut addresses = vec![Vec::new(); source.len()];
        let positions = found.positions.into_iter().filter_map(|(line, at)| Some((line.parse().ok()?, vec![at])));
        for (line, places) in found.lines.into_iter().map(|mapped| (mapped.line, mapped.addresses)).chain(positions) {
            if let Some(slot) = addresses.get_mut(line.wrapping_sub(1)) {
                slot.extend(places);
            }
        }
        // The lists that the tool cuts short are not the ones that a face shows.
        limitations.retain(|line| !line.contains(": Only its first "));
        Ok(FunctionView { function: found.function, source, addresses, limitations, ..FunctionView::default() })
    }
}

impl FunctionView {
    /// The rows of a list. A format may lack it, and the source is worth showing without.
    fn take<T>(&mut self, page: Result<Paged<T>>, what: &str) -> Vec<T> {
        match page {
            Ok(Paged { rows, total, .. }) => {
                if rows.len() < total {
                    self.limitations.push(format!("There are {total} {what}; only {} are shown.", rows.len()));
                }
                rows
            }
            Err(report) => {
                self.limitations.push(report.to_string());
                Vec::new()
            }
        }
    }

    fn set_instructions(&mut self, instructions: Vec<InstructionRow>) {
        if lines::is_listing(&self.source, &instructions) {
            return;
        }
        if self.addresses.iter().all(Vec::is_empty) {
            self.addresses = lines::tie_by_names(&self.source, &instructions);
            let note = "Lines are tied to instructions only by the names and strings that they share.";
            self.limitations.push(note.into());
        }
        self.instructions = instructions;
    }
}
