//! Turns the functions of an indexed target into disassembly, pseudocode and compilable C.

mod blocks;
mod compilable;
mod exact;
mod listing;
mod program;
mod readable;
mod stated;

use std::collections::HashMap;
use std::path::PathBuf;

use decompiler::{Engine, Inferred, Output, Prototype, Request, Style, Table};
use miette::{Result, miette};
use serde::{Deserialize, Serialize};

use crate::declarations::Declared;
use crate::decode::{Flow, Use, method_calls, truncating_stores};
use crate::discover::trace::{Body, Extent, Tracer};
use crate::{Address, Annotations, Data, DebugTypes, Function, FunctionKind, Memory, Processor, Summary, Switch};
pub use exact::{Exact, Piece, support};
use program::{Knowledge, View};

/// The parts of an index that decompiling needs, with the target's memory.
pub struct Subject {
    pub summary: Summary,
    pub memory: Memory,
    pub functions: Vec<Function>,
    pub data: Vec<Data>,
    pub types: DebugTypes,
    pub landmarks: Vec<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pseudocode {
    pub source: String,
    /// The lines of `source` that come from instructions.
    pub lines: Vec<Line>,
    /// Each variable's name, and the key to annotate it by.
    pub variables: Vec<(String, String)>,
    pub constants: Vec<Constant>,
    /// `source` is disassembly, because decompiling failed or took too long.
    pub is_disassembly: bool,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Counted from 1.
    pub line: usize,
    pub addresses: Vec<Address>,
}

/// A number that a function uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constant {
    pub value: String,
    /// Such as `u32` or `f64`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Where its bytes are; nothing if they are spread over an instruction's bits.
    pub address: Option<Address>,
    /// The first instruction that uses it.
    pub used_at: Address,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    pub address: Address,
    pub bytes: String,
    pub text: String,
    /// What it refers to, and any annotated comment.
    pub comment: Option<String>,
}

/// Self-contained C for one function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilable {
    pub source: String,
    pub limitations: Vec<String>,
}

impl Compilable {
    pub fn refusal(function: &Function, cause: impl std::fmt::Display) -> miette::Report {
        let help = "read it with `decompile`, and write the rebuild by hand";
        miette!(code = "not_compilable", help = help, "cannot turn {} into C: {cause}", function.name)
    }

    /// Refuses a function that needs so many others, or so many bytes of data.
    pub fn check_size(function: &Function, functions: usize, bytes: u64) -> Result<()> {
        const MOST_FUNCTIONS: usize = 400;
        const MOST_MEBIBYTES: u64 = 16;
        if functions > MOST_FUNCTIONS {
            return Err(Self::refusal(function, format!("it leads to more than {MOST_FUNCTIONS} other functions")));
        }
        if bytes > MOST_MEBIBYTES << 20 {
            return Err(Self::refusal(function, format!("it needs more than {MOST_MEBIBYTES} MiB of data")));
        }
        Ok(())
    }
}

/// How far into its callees a function's interface is worked out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Depth {
    /// Callees up to this many calls away, within a budget. Keeps reading quick.
    Near(u8),
    All,
}

/// Decompiles the functions of one target.
pub struct Workbench {
    known: Knowledge,
    scratch: PathBuf,
    engine: Option<Engine>,
    /// `None` while it is being worked out, and when that failed.
    inferred: HashMap<(u64, Depth), Option<Inferred>>,
}

impl Workbench {
    /// `scratch` is a folder for the engine's own files.
    pub fn new(subject: Subject, scratch: PathBuf) -> Self {
        Self { known: Knowledge::new(subject), scratch, engine: None, inferred: HashMap::new() }
    }

    pub fn subject(&self) -> &Subject {
        &self.known.subject
    }

    pub fn annotations(&self) -> &Annotations {
        &self.known.annotations
    }

    /// The symbol that a linker knows `function` by.
    pub fn symbol_of<'a>(&self, function: &'a Function) -> &'a str {
        self.known.symbol_of(function)
    }

    /// The data that code may reach from `address`, which is a guess. Nothing if that is not data.
    pub fn extent(&self, address: u64) -> Option<std::ops::Range<u64>> {
        blocks::extent(&self.known, address)
    }

    pub fn read_prototype(&mut self, text: &str) -> Result<Prototype> {
        let help = "write it as in C: int f(int x)";
        match self.known.declarations.one(text) {
            Ok((_, Declared::Function(prototype))) => Ok(prototype),
            Ok(_) => Err(miette!(code = "bad_signature", help = help, "{text:?} is not a prototype")),
            Err(error) => Err(miette!(code = "bad_signature", help = help, "in the prototype, {error}")),
        }
    }

    /// Replaces the annotations that later results reflect.
    pub fn annotate(&mut self, annotations: Annotations) -> Result<()> {
        if annotations != self.known.annotations {
            // The engine keeps the types that it has seen.
            self.engine = None;
            self.inferred.clear();
            self.known
                .annotate(annotations)
                .map_err(|error| miette!(code = "bad_annotation", help = "correct it with `annotate`", "{error}"))?;
        }
        Ok(())
    }

    fn engine<'a>(
        slot: &'a mut Option<Engine>,
        view: &View,
        scratch: &std::path::Path,
    ) -> Result<&'a mut Engine, String> {
        match slot {
            Some(engine) => Ok(engine),
            None => Ok(slot.insert(Engine::new(&view.known.layout(), view, scratch)?)),
        }
    }

    fn trace(&self, function: &Function) -> Body {
        let is_found = function.size > 0;
        let next = self
            .known
            .subject
            .functions
            .iter()
            .map(|other| other.address)
            .find(|other| !is_found && *other > function.address);
        let limit = if is_found { function.end() } else { next.unwrap_or(u64::MAX) };
        let extent =
            Extent { start: function.address, limit, sized: is_found, thumb: function.thumb, entries: Vec::new() };
        Tracer::new(self.known.decoder(), &self.known, &extent).detailed().run()
    }

    /// What the engine needs to know of `function`, and its callees. Moved parts count as the function's own.
    fn survey(&self, function: &Function) -> (Request, Vec<u64>) {
        let known = &self.known;
        let bias = self.known.bias;
        let memory = &known.subject.memory;
        let mut request = Request { address: function.address + bias, ..Request::default() };
        let mut callees = Vec::new();
        let mut parts = vec![function.clone()];
        let mut done = 0;
        while let Some(part) = parts.get(done).cloned() {
            done += 1;
            let body = self.trace(&part);
            for (site, step, uses) in &body.steps {
                let leaves = body.exits.iter().any(|exit| exit.from == *site);
                let to = match step.flow {
                    Flow::Call(Some(to)) => to,
                    Flow::Jump(to) | Flow::Branch(to) if leaves => to,
                    // The call that asks DOS to end the program.
                    Flow::Stop if memory.processor == Processor::X86_16 && memory.number(*site, 1) == Some(0xcd) => {
                        request.tail_calls.push(*site);
                        continue;
                    }
                    _ => continue,
                };
                let to = memory.processor.split(to).0;
                match known.function(to) {
                    Some(callee) if leaves && callee.kind == FunctionKind::Fragment => {
                        let is_new = parts.len() < 16 && parts.iter().all(|part| part.address != to);
                        parts.extend(is_new.then(|| callee.clone()));
                    }
                    Some(callee) if !leaves || to != function.address => {
                        request.tail_calls.extend(leaves.then_some(site + bias));
                        // The trace saw one path to a call through a register or a table. Ghidra follows them all.
                        let is_slot = |to: u64| memory.region(to).is_some_and(|region| region.name.starts_with(".got"));
                        let is_bound = uses.iter().any(|used| matches!(used, Use::Memory { to, .. } if is_slot(*to)));
                        let is_guess = memory.processor.is_x86() && !is_bound && callee.is_own();
                        if step.indirect && !is_guess {
                            request.resolved_calls.push((site + bias, to + bias));
                        }
                        callees.push(callee.leads_to.unwrap_or(to));
                    }
                    _ => {}
                }
            }
            if memory.processor.is_x86() {
                request.truncations.extend(
                    truncating_stores(memory, body.steps.iter().map(|(site, ..)| *site)).iter().map(|site| site + bias),
                );
            }
            if memory.processor == Processor::X86 && known.subject.summary.machine.windows {
                request.method_calls.extend(method_calls(memory, body.steps.iter().map(|(site, ..)| *site)));
            }
        }
        request.context = known.mode(function);
        request.registers.extend(match memory.processor {
            Processor::PowerPc64Little => Some(("r12", request.address)),
            Processor::PowerPc64 => known.subject.summary.got.map(|table| ("r2", table + bias + 0x8000)),
            processor if processor.is_mips() => Some(("t9", request.address)),
            _ => None,
        });
        let mut seen = std::collections::HashSet::new();
        callees.retain(|callee| seen.insert(*callee));
        (request, callees)
    }

    /// The interface of the function at `address`, as read off its code.
    fn infer(&mut self, address: u64, depth: Depth) -> Option<Inferred> {
        if let Some(known) = self.inferred.get(&(address, depth)) {
            return known.clone();
        }
        let function =
            self.known.function(address).filter(|function| function.is_own() && function.helper.is_none())?.clone();
        self.inferred.insert((address, depth), None);
        let mut inferred = self.run(&function, Style::Silent, depth, None).ok()?.inferred;
        inferred.open &= depth != Depth::All;
        self.inferred.insert((address, depth), Some(inferred.clone()));
        Some(inferred)
    }

    fn run(
        &mut self,
        function: &Function,
        style: Style,
        depth: Depth,
        prototype: Option<&Prototype>,
    ) -> Result<Output, String> {
        /// Instructions of callees that are decompiled for the sake of one function, and the most in any one.
        const BUDGET: u32 = 1500;
        const LARGEST: u32 = 400;
        /// A function this small is likely a wrapper, whose parameters are those of its own callee.
        const WRAPPER: u32 = 24;
        let (mut request, callees) = self.survey(function);
        let mut interfaces = HashMap::new();
        let mut budget = BUDGET;
        for callee in callees.into_iter().filter(|callee| *callee != function.address) {
            let size = self.known.function(callee).map_or(0, |callee| callee.instructions);
            let deeper = match depth {
                Depth::All => Depth::All,
                Depth::Near(left) if left == 0 || size > LARGEST.min(budget) => continue,
                Depth::Near(left) => Depth::Near(if size <= WRAPPER { left - 1 } else { 0 }),
            };
            budget = budget.saturating_sub(size);
            interfaces.extend(self.infer(callee, deeper).map(|inferred| (callee, inferred)));
        }
        if style == Style::Compilable {
            interfaces.extend(self.infer(function.address, depth).map(|inferred| (function.address, inferred)));
        }
        request.style = style;
        request.exact = depth == Depth::All;
        if !request.exact {
            request.variables = self.known.variables.get(&function.address).cloned().unwrap_or_default();
        }
        let mut view = View {
            known: &self.known,
            subject: Some((function, prototype)),
            interfaces,
            exact: request.exact,
            is_solved: false,
        };
        let body = self.trace(function);
        let engine = Self::engine(&mut self.engine, &view, &self.scratch)?;
        let mut output = decompile(engine, &view, &mut request, &body)?;
        if style == Style::Readable && output.inferred.revised {
            output.inferred.open = false;
            view.interfaces.insert(function.address, output.inferred);
            output = decompile(engine, &view, &mut request, &body)?;
        }
        Ok(output)
    }
}

/// Decompiles, and does so again with each jump table that the engine missed and the tracing of `body` found.
fn decompile(engine: &mut Engine, view: &View, request: &mut Request, body: &Body) -> Result<Output, String> {
    let bias = view.known.bias;
    let is_missed = |output: &Output, site: u64| {
        output.warnings.iter().any(|(at, text)| *at == site + bias && text.contains("jumptable"))
    };
    let mut output = engine.decompile(view, request)?;
    // The cases of one table may hold another.
    loop {
        let is_given = |site: u64| request.tables.iter().any(|table| table.site == site + bias);
        let missed = body.switches.iter().filter(|switch| is_missed(&output, switch.site) && !is_given(switch.site));
        let tables: Vec<_> = missed
            .map(|Switch { site, entries, targets }| Table {
                site: site + bias,
                start: entries.start + bias,
                stride: (entries.end - entries.start) / targets.len() as u64,
                targets: targets.iter().map(|target| target + bias).collect(),
            })
            .collect();
        if tables.is_empty() {
            break;
        }
        let known = request.tables.len();
        request.tables.extend(tables);
        match engine.decompile(view, request) {
            Ok(better) => output = better,
            Err(_) => {
                request.tables.truncate(known);
                break;
            }
        }
    }
    let is_plain = |site: u64| body.likely_tail_calls.contains(&site.wrapping_sub(bias));
    output.warnings.retain(|(site, text)| !text.contains("jumptable") || !is_plain(*site));
    Ok(output)
}
