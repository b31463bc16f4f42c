//! The binding to Ghidra's decompiler.
//!
//! The engine knows nothing of file formats. It asks a [`Program`] for bytes, symbols and types as it needs them.
//! Ghidra keeps global state and cannot be interrupted, so an [`Engine`] belongs in a worker process with a deadline.

mod engine;
mod lifter;
mod protocol;
mod types;

use std::ops::Range;

pub use engine::Engine;
pub use lifter::{Lifter, Node, Pcode, Space};
pub use types::{Definition, Field, Prototype, Type};

/// The target, as the engine sees it. Addresses include [`Layout::bias`].
pub trait Program {
    /// Fills `bytes` from `address` on, as far as memory goes. False if nothing is mapped there.
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool;
    /// The function that starts at `address`, or the data that covers it.
    fn symbol(&self, address: u64) -> Option<Symbol>;
    /// The struct, union or enum called `name`.
    fn definition(&self, name: &str) -> Option<Definition>;
    /// The arguments that the format string at `address` calls for.
    fn format_arguments(&self, address: u64, style: FormatStyle) -> Option<Vec<Type>>;
}

/// The processor and memory map of a target.
pub struct Layout {
    /// A Ghidra language and compiler, such as `x86:LE:64:default:gcc`.
    pub language: String,
    /// Added to every address, so that none looks like a small number. Printed names leave it out.
    pub bias: u64,
    /// As on Apple's ARM processors.
    pub variadics_on_stack: bool,
    pub mapped: Vec<Range<u64>>,
    /// Memory that never changes, whose values are folded into the code.
    pub constant: Vec<Range<u64>>,
}

/// Something with a name.
pub enum Symbol {
    Function(Callee),
    Data { name: String, address: u64, kind: Type },
}

/// Which family a variadic function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatStyle {
    Print,
    Scan,
}

/// What is known about a function without looking into it.
#[derive(Default)]
pub struct Callee {
    pub name: String,
    /// Where a call ends up: past the thunk, if this is one.
    pub target: u64,
    pub imported: bool,
    pub never_returns: bool,
    /// Decompile its body in place of each call.
    pub inline: bool,
    /// Bytes that a return takes off the stack, where the callee decides that.
    pub pops: Option<u32>,
    pub declared: Option<Prototype>,
    pub inferred: Option<Inferred>,
    /// The position of its format parameter.
    pub format: Option<(FormatStyle, usize)>,
}

/// A function's interface as read off its code. It means something only to the engine that made it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inferred {
    storage: Option<String>,
    writes: Option<String>,
    /// It makes calls of unknown shape, so it may pass on parameters that it was not seen to read.
    pub open: bool,
    pub variadic: bool,
    /// It has parameters that the pseudocode, printed without it, shows as stray registers.
    pub revised: bool,
}

impl Inferred {
    /// A function that changes no register, such as a stack probe.
    pub fn inert() -> Self {
        Self { storage: Some("default void 0".into()), writes: Some("0".into()), ..Self::default() }
    }
}

/// What to print.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// Nothing: only [`Output::inferred`] is wanted.
    #[default]
    Silent,
    Readable,
    /// Exact C, with marks for the caller to fill in; see `shim/compilable.cc`.
    Compilable,
}

/// One function to decompile, with what the engine cannot find out alone.
#[derive(Clone, Default)]
pub struct Request {
    pub address: u64,
    pub style: Style,
    /// Keep what only matters to a compiler, such as tests for NaN.
    pub exact: bool,
    /// Jumps that are calls.
    pub tail_calls: Vec<u64>,
    /// Indirect calls whose destination is known.
    pub resolved_calls: Vec<(u64, u64)>,
    /// x87 stores that run with rounding toward zero.
    pub truncations: Vec<u64>,
    /// Virtual calls that pass their object in ECX.
    pub method_calls: Vec<u64>,
    pub context: Option<Context>,
    /// Registers whose value on entry is known.
    pub registers: Vec<(&'static str, u64)>,
    /// The key of a [`Variable`], its name, and perhaps its type.
    pub variables: Vec<(String, String, Option<Type>)>,
    /// What the function takes and gives, where that has been settled for the whole program.
    pub shape: Option<Shape>,
    /// The same for each call, by the address of its instruction.
    pub calls: Vec<(u64, Shape)>,
    /// Jump tables that the engine need not recover.
    pub tables: Vec<Table>,
}

#[derive(Clone)]
pub struct Table {
    /// The jump.
    pub site: u64,
    /// The first entry, and the distance to each next one.
    pub start: u64,
    pub stride: u64,
    /// Where each entry leads.
    pub targets: Vec<u64>,
}

/// Where an argument or a part of a result is.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    pub is_stack: bool,
    /// Among SLEIGH's registers, or from the callee's first stack pointer.
    pub offset: u64,
    pub size: u8,
    pub is_float: bool,
}

/// A prototype in terms of places, which leaves the engine nothing to guess.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub parameters: Vec<Storage>,
    /// The least significant part first.
    pub result: Vec<Storage>,
    pub never_returns: bool,
    /// Bytes of arguments that the callee takes off the stack.
    pub pops: u64,
    /// The only registers that the callee changes, where that is known.
    pub writes: Option<Vec<Storage>>,
}

/// A processor mode, such as Thumb, that holds from `start` up to `end`.
#[derive(Clone, Copy)]
pub struct Context {
    pub name: &'static str,
    pub value: u64,
    pub start: u64,
    pub end: u64,
}

/// A local variable or parameter.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// Says where it is stored and first set.
    pub key: String,
}

/// A decompiled function.
#[derive(Debug, Default)]
pub struct Output {
    /// Each line, with the addresses of its instructions.
    pub lines: Vec<(String, Vec<u64>)>,
    pub variables: Vec<Variable>,
    pub inferred: Inferred,
    /// For compilable C, the function's type, such as `u64(u64, f32)`.
    pub c_type: String,
    /// Ghidra's warnings, by address.
    pub warnings: Vec<(u64, String)>,
    pub notes: Vec<String>,
}
