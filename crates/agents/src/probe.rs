//! What reprove finds out for itself about a target, to check a model against it.

use std::fmt;
use std::ops::Range;

use miette::Result;
use project::{Check, Prepared, with_session};
use serde_json::Value;
use target::{Address, Processor};
use tools::Context;

/// The errors for a file that is no program or library.
const NOT_CODE: [&str; 2] = ["unknown_format", "empty_file"];

/// What a vector runs, or a check compares.
#[derive(Clone, PartialEq, Eq)]
pub struct Callee {
    pub original: String,
    /// A name or an address. `None` is the whole program.
    pub function: Option<String>,
    /// A function that has none is checked in place, and has no vectors.
    pub signature: Option<String>,
    /// The structs, globals and stubs that go with the signature.
    pub declare: Vec<String>,
}

impl fmt::Display for Callee {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.function {
            Some(function) => formatter.pad(function),
            None => write!(formatter, "the whole program {} (those that name no `function`)", self.original),
        }
    }
}

/// The names and addresses of a file of machine code.
pub struct Layout {
    pub symbols: Vec<(String, u64)>,
    pub mapped: Vec<Range<u64>>,
}

/// `None` for a file of no known format.
pub fn layout(context: &Context, file: &str) -> Result<Option<Layout>> {
    let target = match context.open_target(file) {
        Err(error) if error.code().is_some_and(|code| NOT_CODE.contains(&code.to_string().as_str())) => {
            return Ok(None);
        }
        target => target?,
    };
    let own = target.functions(false, |_| true)?.into_iter().map(|function| (function.name, function.address.0));
    Ok(Some(Layout {
        symbols: own.collect(),
        mapped: target.summary.regions.iter().map(|region| region.range()).collect(),
    }))
}

pub fn bytes(context: &Context, file: &str, address: u64, length: usize) -> Result<Vec<u8>> {
    context.open_target(file)?.read(Address(address), length)
}

pub fn processor(context: &Context, file: &str) -> Result<Processor> {
    Ok(context.open_target(file)?.summary.machine.processor)
}

/// The text of the instruction that covers `address`, if it is in a function.
pub fn instruction(context: &Context, file: &str, address: u64) -> Option<String> {
    let target = context.open_target(file).ok()?;
    let instructions = target.disassemble(&target.function_around(Address(address)).ok()??).ok()?;
    instructions
        .into_iter()
        .filter(|found| found.address.0 <= address)
        .max_by_key(|found| found.address)
        .map(|found| found.text)
}

/// Where the function of this name starts, or the one that holds this address.
pub fn function_address(context: &Context, file: &str, name: &str) -> Result<u64> {
    let target = context.open_target(file)?;
    let around = name.parse().ok().map(|address| target.function_around(address)).transpose()?.flatten();
    Ok(around.map_or_else(|| target.function(name), Ok)?.address.0)
}

/// Whether every field of `claimed` is as `observed` has it, however it spells numbers and bytes.
pub fn confirms(context: &Context, callee: &Callee, observed: &Value, claimed: &Value) -> Result<bool> {
    callee.check().locate(context)?.1.confirms(observed, claimed)
}

pub fn run_original(context: &Context, callee: &Callee, inputs: &[Value]) -> Result<Vec<Value>> {
    let (original, subject) = callee.check().locate(context)?;
    with_session(context, |session| oracle::observe_original(session, &original, &subject, inputs))
}

pub fn run_rebuild(context: &Context, check: &Check, inputs: &[Value]) -> Result<Vec<Value>> {
    let Prepared { original, subject, rebuild, .. } = check.prepare(context)?;
    with_session(context, |session| oracle::observe_rebuild(session, &original, &subject, &rebuild, inputs))
}

impl Callee {
    pub fn program(original: String) -> Self {
        Self { original, function: None, signature: None, declare: Vec::new() }
    }

    /// A check of this, with no rebuild yet.
    pub fn check(&self) -> Check {
        let Callee { original, function, signature, declare } = self.clone();
        let mut check = Check { original, function, signature, ..Check::default() };
        check.state.declare = declare;
        check
    }
}
