//! Self-contained C for a function, with prototypes as the decompiler infers them.
//!
//! It serves the kinds of file that the `translate` crate does not take.

use std::collections::{BTreeMap, BTreeSet};

use decompiler::{Prototype, Style, Type};
use miette::Result;

use super::blocks::Blocks;
use super::exact::{is_supported, statements, support};
use super::readable::{HANDLERS, limitations};
use super::{Compilable, Depth, Workbench};
use crate::declarations::spell;
use crate::decode::Use;
use crate::{Address, Function, FunctionKind, ReferenceKind};

/// A function as printed, with the marks of `shim/compilable.cc` still in it.
struct Printed {
    function: Function,
    c_type: String,
    text: String,
}

#[derive(Default)]
struct Unit {
    /// Its callees and data are the original's, and count among its imports.
    is_in_place: bool,
    functions: Vec<Printed>,
    wanted: Vec<u64>,
    seen: BTreeSet<u64>,
    /// Each import's C type, once a call has shown it.
    imports: BTreeMap<u64, Option<String>>,
    blocks: Blocks,
    limitations: Vec<String>,
}

/// The marks in `text`, each as its words.
fn marks(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.split(['\u{1}', '\u{2}']).skip(1).step_by(2).map(|mark| mark.splitn(3, ' ').collect())
}

fn identifier(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("_{name}") } else { name }
}

fn string_literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b'\n' => "\\n".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

/// `name` declared with a type such as `u64(u64, f32)`.
fn declare(name: &str, c_type: &str) -> String {
    c_type.replacen('(', &format!(" {name}("), 1)
}

impl Workbench {
    /// C that defines `function` under its own name. `prototype` is its C prototype, where known.
    pub fn compilable(&mut self, function: &Function, prototype: Option<&str>) -> Result<Compilable> {
        self.check_processor(function)?;
        let prototype = prototype.map(|text| self.read_prototype(text)).transpose()?;
        self.check_reach(function)?;
        let mut unit = Unit::default();
        unit.seen.insert(function.address);
        self.print(&mut unit, function, prototype.as_ref())?;
        while let Some(address) = unit.wanted.pop() {
            self.take_in(&mut unit, address)?;
            Compilable::check_size(function, unit.functions.len(), unit.blocks.bytes())?;
        }
        self.assemble(unit, prototype.as_ref()).map_err(|cause| Compilable::refusal(function, cause))
    }

    /// C that defines `function` alone. It names its callees and data, which a check in place finds in the original.
    pub fn compilable_in_place(&mut self, function: &Function) -> Result<Compilable> {
        self.check_processor(function)?;
        let mut unit = Unit { is_in_place: true, ..Unit::default() };
        self.print(&mut unit, function, None)?;
        for address in std::mem::take(&mut unit.wanted) {
            match self.function_for(address) {
                Some(other) if other.address == function.address => {}
                Some(other) => _ = unit.imports.entry(other.address).or_default(),
                None if self.is_data(address) => _ = unit.imports.entry(address).or_default(),
                None => {}
            }
        }
        self.assemble(unit, None).map_err(|cause| Compilable::refusal(function, cause))
    }

    fn check_processor(&self, function: &Function) -> Result<()> {
        let processor = self.known.subject.memory.processor;
        if processor.is_big_endian() || processor.word() == 2 {
            return Err(Compilable::refusal(function, format!("compilable C is not available for {processor}")));
        }
        Ok(())
    }

    /// Whether `address` is in the target's data, or just past some.
    fn is_data(&self, address: u64) -> bool {
        let holds = |address: u64| self.known.subject.memory.region(address).is_some_and(|region| !region.is_code());
        holds(address) || holds(address.wrapping_sub(1))
    }

    /// The name by which a check in place finds what is at `address`.
    fn outside_name(&self, address: u64) -> String {
        match self.known.function(address) {
            Some(function) if function.kind == FunctionKind::Import || function.is_exported => {
                identifier(self.known.symbol_of(function))
            }
            Some(_) => format!("sub_{address:x}"),
            None => format!("data_{address:x}"),
        }
    }

    /// Refuses at once a function that calls most of a large program.
    fn check_reach(&self, function: &Function) -> Result<()> {
        let mut pending = vec![function.clone()];
        let mut seen = BTreeSet::new();
        while let Some(next) = pending.pop() {
            let callees = self.survey(&next).1.into_iter().filter_map(|callee| self.known.function(callee));
            pending.extend(callees.filter(|callee| callee.is_own() && seen.insert(callee.address)).cloned());
            Compilable::check_size(function, seen.len(), 0)?;
        }
        Ok(())
    }

    fn print(&mut self, unit: &mut Unit, function: &Function, prototype: Option<&Prototype>) -> Result<()> {
        let output = self
            .run(function, Style::Compilable, Depth::All, prototype)
            .map_err(|cause| Compilable::refusal(function, cause))?;
        let bias = self.known.bias;
        let mut text = statements(output.lines);
        if unit.is_in_place {
            text = text.replace("THREAD_BLOCK", "(uptr)__builtin_thread_pointer()");
        }
        let mut notes = limitations(&output.warnings, bias);
        notes.extend(function.has_handlers.then(|| HANDLERS.into()));
        notes.extend(output.notes);
        notes.extend(
            output
                .inferred
                .variadic
                .then(|| "It takes a variable number of arguments; those on the stack are lost.".into()),
        );
        notes.extend(
            text.contains("THREAD_BLOCK")
                .then(|| "It reads thread-local memory, which the C replaces with zeros.".into())
                .filter(|_| !unit.is_in_place && !self.only_checks_stack(function)),
        );
        for mark in marks(&text) {
            let Some(address) =
                mark.get(1).and_then(|number| number.parse::<u64>().ok()).map(|address| address.wrapping_sub(bias))
            else {
                continue;
            };
            if let ("call", Some(import)) =
                (mark[0], self.known.function(address).filter(|callee| callee.kind == FunctionKind::Import))
            {
                unit.imports.entry(address).or_default().get_or_insert(mark[2].to_owned());
                notes.extend(
                    self.known
                        .prototype(import)
                        .is_none()
                        .then(|| format!("The arguments of {} were guessed.", import.name)),
                );
            }
            if mark[0] == "call" && unit.is_in_place && address != function.address {
                unit.imports.entry(address).or_default().get_or_insert(mark[2].to_owned());
            }
            if mark[0] == "call" && self.known.function(address).is_none() {
                return Err(Compilable::refusal(
                    function,
                    format!("it calls {}, where no function was found", Address(address)),
                ));
            }
            if mark[0] != "string" || self.known.literal(address).is_none() {
                unit.wanted.push(address);
                // A table that is indexed from 1 or more shows as an address before its start.
                let uses = self
                    .trace(function)
                    .steps
                    .into_iter()
                    .flat_map(|(_, _, uses)| uses)
                    .filter(|_| mark[0] == "address");
                unit.wanted.extend(uses.filter_map(|used| match used {
                    Use::Memory { to, kind: ReferenceKind::Address, .. }
                        if to > address && to - address < 1024 && !self.known.subject.memory.is_code(to) =>
                    {
                        Some(to)
                    }
                    _ => None,
                }));
            }
        }
        for note in notes.into_iter().map(|note| format!("{}: {note}", function.name)) {
            if !unit.limitations.contains(&note) {
                unit.limitations.push(note);
            }
        }
        unit.functions.push(Printed { function: function.clone(), c_type: output.c_type, text });
        Ok(())
    }

    fn only_checks_stack(&self, function: &Function) -> bool {
        self.survey(function)
            .1
            .iter()
            .filter_map(|callee| self.known.function(*callee))
            .any(|callee| callee.name.contains("stack_chk_fail"))
    }

    /// The function that an address stands for: past any thunk, and for an import at any offset.
    fn function_for(&self, address: u64) -> Option<&Function> {
        let functions = &self.known.subject.functions;
        let memory = &self.known.subject.memory;
        if memory.is_import(address) {
            return functions[..functions.partition_point(|function| function.address <= address)].last();
        }
        let function = self.known.function(memory.processor.split(address).0)?;
        function.leads_to.map_or(Some(function), |to| self.known.function(to))
    }

    fn take_in(&mut self, unit: &mut Unit, address: u64) -> Result<()> {
        let function = self.function_for(address).cloned();
        if !unit.seen.insert(function.as_ref().map_or(address, |function| function.address)) {
            return Ok(());
        }
        match function {
            Some(import) if import.kind == FunctionKind::Import => _ = unit.imports.entry(import.address).or_default(),
            Some(function) => self.print(unit, &function, None)?,
            None => {
                let patches = unit
                    .blocks
                    .add(&self.known, address)
                    .map_or(&[][..], |range| self.known.subject.memory.patches_in(range));
                unit.wanted.extend(patches.iter().filter(|patch| patch.is_pointer).map(|patch| patch.value));
            }
        }
        Ok(())
    }

    fn assemble(&self, unit: Unit, prototype: Option<&Prototype>) -> Result<Compilable, String> {
        let known = &self.known;
        let root = &unit.functions[0];
        let exported = identifier(known.symbol_of(&root.function));
        let wrapper = prototype.and_then(|prototype| wrapper(&exported, prototype, &root.c_type));
        let mut names = BTreeMap::new();
        let mut declarations = String::new();
        for (address, c_type) in &unit.imports {
            let name = self.outside_name(*address);
            declarations += &format!(
                "extern {};\n",
                c_type.as_ref().map_or(format!("u8 {name}[]"), |c_type| declare(&name, c_type))
            );
            names.insert(*address, (name, c_type.clone().unwrap_or_default()));
        }
        for Printed { function, c_type, .. } in &unit.functions {
            let is_exported = function.address == root.function.address && wrapper.is_none();
            let name = match identifier(known.name_of(function)) {
                _ if is_exported => exported.clone(),
                name if function.is_named => format!("{name}_{:x}", function.address),
                // The wrapper takes the function's own name.
                _ if function.address == root.function.address => format!("sub_{:x}_body", function.address),
                _ => format!("sub_{:x}", function.address),
            };
            declarations += &format!("{}{};\n", if is_exported { "" } else { "static " }, declare(&name, c_type));
            names.insert(function.address, (name, c_type.clone()));
        }
        let pointer = |address: u64| match self
            .function_for(address)
            .and_then(|function| Some((function, &names.get(&function.address)?.0)))
        {
            Some((import, name)) if address > import.address && import.kind == FunctionKind::Import => {
                format!("((uptr){name} + {})", address - import.address)
            }
            Some((_, name)) => format!("(uptr){name}"),
            None if names.contains_key(&address) => format!("(uptr){}", names[&address].0),
            // An address in code, such as a return address, is only ever a number here.
            None if known.subject.memory.is_code(address) => format!("(uptr){address:#x}"),
            None => unit.blocks.locate(address).unwrap_or(format!("(uptr){address:#x}")),
        };
        let mut bodies = String::new();
        for Printed { function, text, .. } in &unit.functions {
            let own = &names[&function.address].0;
            bodies += if *own == exported { "\n" } else { "\nstatic " };
            for (place, piece) in text.split(['\u{1}', '\u{2}']).enumerate() {
                let words: Vec<_> = piece.splitn(3, ' ').collect();
                let address =
                    words.get(1).and_then(|number| number.parse::<u64>().ok()).unwrap_or(0).wrapping_sub(known.bias);
                bodies += &match words[..] {
                    _ if place % 2 == 0 => piece.to_owned(),
                    ["self"] => own.clone(),
                    ["operation", name] if is_supported(name) => name.to_owned(),
                    ["operation", name] => {
                        return Err(format!("the instruction {name} in {} has no C form", function.name));
                    }
                    ["call", _, c_type] => {
                        match self.function_for(address).and_then(|callee| names.get(&callee.address)) {
                            Some((name, declared)) if declared == c_type => name.clone(),
                            _ => format!("CALL({}, {})", c_type.replacen('(', " (*)(", 1), pointer(address)),
                        }
                    }
                    ["string", _] => known
                        .literal(address)
                        .map_or_else(|| pointer(address), |text| format!("(uptr){}", string_literal(text))),
                    _ => pointer(address),
                };
            }
        }
        if let Some((head, call)) = wrapper {
            bodies += &format!("\n{head}\n{{\n    {}\n}}\n", call.replacen("()", &names[&root.function.address].0, 1));
        }
        let (data, contents) = unit.blocks.write(known, pointer);
        let code = format!("{declarations}{data}{bodies}{contents}");
        Ok(Compilable { source: format!("{}\n{code}", support(&code)), limitations: unit.limitations })
    }
}

/// The head of a function with the given prototype, and its one statement, where `()` stands for the callee.
fn wrapper(name: &str, prototype: &Prototype, c_type: &str) -> Option<(String, String)> {
    let count = if c_type.ends_with("(void)") { 0 } else { c_type.matches(',').count() + 1 };
    (count == prototype.parameters.len() && !prototype.variadic).then_some(())?;
    let mut parameters = Vec::new();
    let mut arguments = Vec::new();
    for (place, (name, kind)) in prototype.parameters.iter().enumerate() {
        let name = if name.is_empty() { format!("param_{}", place + 1) } else { name.clone() };
        parameters.push(spell(kind, &name)?);
        arguments.push(if matches!(kind, Type::Pointer(_)) { format!("(uptr){name}") } else { name });
    }
    let head = spell(
        &prototype.result,
        &format!("{name}({})", if count == 0 { "void".into() } else { parameters.join(", ") }),
    )?;
    let result = if prototype.result == Type::Void {
        String::new()
    } else {
        format!("return ({})", spell(&prototype.result, "")?)
    };
    Some((head, format!("{result}()({});", arguments.join(", "))))
}
