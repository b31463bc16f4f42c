//! Everything that is worked out about a target once, and then cached.

mod build;
mod functions;

use std::collections::BTreeMap;

pub use build::index;
use decompiler::{Definition, Prototype, Type};
use serde::{Deserialize, Serialize};

use crate::{Format, Machine, Patch, Processor, Region, Text};

/// Each list is sorted by address.
pub struct Index {
    pub summary: Summary,
    pub functions: Vec<Function>,
    pub data: Vec<Data>,
    /// Sorted by where they come from.
    pub references: Vec<Reference>,
    pub strings: Vec<Text>,
    pub patches: Vec<Patch>,
    pub types: DebugTypes,
    /// Addresses in data that something refers to. They hint at where one table ends and the next begins.
    pub landmarks: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub format: Format,
    /// `executable`, `library`, `object` or `image`.
    pub kind: String,
    pub machine: Machine,
    /// Every processor that a universal binary has a program for.
    pub processors: Vec<Processor>,
    pub base: u64,
    pub position_independent: bool,
    pub entry: Option<u64>,
    pub got: Option<u64>,
    pub build_id: Option<String>,
    /// The kind of debug information that was read.
    pub debug: Option<String>,
    pub libraries: Vec<String>,
    pub regions: Vec<Region>,
    pub limitations: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionKind {
    Function,
    /// Code that the compiler moved out of another function, which jumps to it.
    Fragment,
    /// A stub that only passes a call on.
    Thunk,
    /// In another library. Its address is made up.
    Import,
}

/// A compiler's own routine, which follows no calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Helper {
    ProgramCounter,
    StackProbe,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub address: u64,
    pub size: u64,
    /// Demangled; `sub_` and the address when the file gives none.
    pub name: String,
    /// Other symbols at this address. If the name was mangled, that form comes first.
    pub aliases: Vec<String>,
    pub kind: FunctionKind,
    pub is_named: bool,
    pub is_exported: bool,
    pub never_returns: bool,
    /// The unwinder may enter it, at code that no instruction leads to.
    pub has_handlers: bool,
    pub thumb: bool,
    /// Where a thunk leads.
    pub leads_to: Option<u64>,
    pub helper: Option<Helper>,
    /// Bytes of arguments that it takes off the stack.
    pub pops: u16,
    pub instructions: u32,
    /// Equal for two functions whose code differs only in addresses.
    pub fingerprint: u64,
}

impl Function {
    /// A function that nothing is known about.
    pub fn unnamed(address: u64, size: u64, thumb: bool) -> Self {
        Self {
            address,
            size,
            name: format!("sub_{address:x}"),
            aliases: Vec::new(),
            kind: FunctionKind::Function,
            is_named: false,
            is_exported: false,
            never_returns: false,
            has_handlers: false,
            thumb,
            leads_to: None,
            helper: None,
            pops: 0,
            instructions: 0,
            fingerprint: 0,
        }
    }

    /// Whether it is the target's own code, and not a way into another library.
    pub fn is_own(&self) -> bool {
        matches!(self.kind, FunctionKind::Function | FunctionKind::Fragment)
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }
}

/// The one of `functions`, which are sorted, that starts at `address`.
pub fn function_at(functions: &[Function], address: u64) -> Option<&Function> {
    function_containing(functions, address).filter(|function| function.address == address)
}

/// The one of `functions`, which are sorted, that holds `address`.
pub fn function_containing(functions: &[Function], address: u64) -> Option<&Function> {
    let after = functions.partition_point(|function| function.address <= address);
    functions[..after].last().filter(|function| address - function.address < function.size.max(1))
}

/// A named variable or table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Data {
    pub address: u64,
    /// Zero when unknown.
    pub size: u64,
    pub name: String,
}

/// The one of `data`, which is sorted, that covers `address`.
pub fn data_containing(data: &[Data], address: u64) -> Option<&Data> {
    let after = data.partition_point(|data| data.address <= address);
    data[..after].last().filter(|data| address - data.address < data.size.max(1))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceKind {
    Call,
    /// A jump out of a function, such as a tail call.
    Jump,
    Read,
    Write,
    /// Code takes the address.
    Address,
    /// Data holds the address.
    Pointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    pub from: u64,
    pub to: u64,
    pub kind: ReferenceKind,
}

/// Types from DWARF or a PDB.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DebugTypes {
    pub prototypes: BTreeMap<u64, Prototype>,
    pub variables: BTreeMap<u64, Type>,
    pub definitions: BTreeMap<String, Definition>,
}
