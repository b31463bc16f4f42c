//! What reading an app yields, whatever its formats. These types cross from the worker to the host.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Format;

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub summary: Summary,
    pub code: Code,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub format: Format,
    /// Such as `Electron app`.
    pub kind: String,
    pub size: u64,
    pub functions: usize,
    /// How many members there are of each format.
    pub contents: BTreeMap<Format, usize>,
    pub facts: BTreeMap<Topic, Vec<Fact>>,
    pub limitations: Vec<String>,
}

/// The lists that `inspect` gives, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    StartAt,
    Packages,
    Unparsed,
    Windows,
    Preloads,
    Bridges,
    Ipc,
    Permissions,
    Components,
    Assemblies,
    Libraries,
    NativeLibraries,
    Jni,
    Pinvoke,
    Imports,
    Exports,
    Urls,
    Routes,
    Storage,
    Embedded,
    Bundles,
    Modules,
    Sources,
    Types,
    Fields,
    Properties,
    Events,
    Resources,
    Members,
}

/// One row of a topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub details: Vec<(String, Detail)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    Text(String),
    Number(u64),
    Flag(bool),
    List(Vec<String>),
}

impl Fact {
    pub(crate) fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), details: Vec::new() }
    }

    /// The detail of this name, if it is text.
    pub fn detail(&self, name: &str) -> Option<&str> {
        self.details.iter().find_map(|(key, detail)| match detail {
            Detail::Text(text) if key == name => Some(text.as_str()),
            _ => None,
        })
    }

    /// Empty text is left out.
    pub(crate) fn text(self, key: &str, value: impl Into<String>) -> Self {
        let value = value.into();
        if value.is_empty() { self } else { self.with(key, Detail::Text(value)) }
    }

    /// An empty list is left out.
    pub(crate) fn list(self, key: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let values: Vec<String> = values.into_iter().map(Into::into).collect();
        if values.is_empty() { self } else { self.with(key, Detail::List(values)) }
    }

    pub(crate) fn number(self, key: &str, value: usize) -> Self {
        self.with(key, Detail::Number(value as u64))
    }

    pub(crate) fn with(mut self, key: &str, value: Detail) -> Self {
        self.details.push((key.to_owned(), value));
        self
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Code {
    /// The members that hold code.
    pub files: Vec<(String, Format)>,
    pub functions: Vec<Function>,
    /// Sorted by the function that they come from.
    pub references: Vec<Reference>,
    /// The strings, numbers and names that references lead to.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionKind {
    #[default]
    Function,
    /// Abstract, or implemented in machine code.
    Declaration,
    /// The top level of a script, or one module of a bundle.
    Module,
    /// A class, which can be shown but is not listed as a function.
    Type,
    /// Called, and defined outside the target.
    Import,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Function {
    pub id: String,
    pub name: String,
    /// Such as the name that a minifier gave it.
    pub aliases: Vec<String>,
    pub signature: String,
    pub kind: FunctionKind,
    /// Its place in [`Code::files`]. An import has none.
    pub file: Option<u32>,
    /// By which its format finds it again: a token, or an index.
    pub token: u32,
    /// The bytes of a script or a WebAssembly module that it takes up.
    pub start: u32,
    pub size: u32,
    /// In a script, its first character and the one after its last.
    pub extent: [Position; 2],
    pub address: Option<u64>,
    /// The module of a bundle that holds it.
    pub module: Option<u32>,
    /// Where a source map says that it came from, as `file:line:column`.
    pub original: Option<String>,
    pub exported: bool,
    /// Equal for functions whose own code is the same.
    pub fingerprint: u64,
}

impl Function {
    pub fn is_listed(&self) -> bool {
        !matches!(self.kind, FunctionKind::Type | FunctionKind::Import)
    }
}

/// In a script, a line and a column from 1, in UTF-16 units as V8 and source maps count them.
/// In bytecode the line is 0, and the column is the instruction's offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => out.pad(&format!("{:#06x}", self.column)),
            line => out.pad(&format!("{line}:{}", self.column)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceKind {
    Call,
    /// Handed to a call as an argument, or made into a delegate or a lambda.
    Callback,
    /// A message to the handler of an Electron channel.
    Ipc,
    /// Named, but not called there.
    Address,
    /// A call of a method of this name on an object of unknown type, or through a table of a function of this signature.
    PossibleCall,
    Read,
    Write,
    Type,
    Text,
    Number,
}

impl ReferenceKind {
    pub fn is_call(self) -> bool {
        self <= Self::Ipc
    }

    /// Whether it leads to a function, and not to a word.
    pub fn is_to_function(self) -> bool {
        self <= Self::Address
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    pub from: u32,
    pub at: Position,
    pub kind: ReferenceKind,
    pub to: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    pub offset: u32,
    pub text: String,
}

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:04x}  {}", self.offset, self.text)
    }
}

/// A function as text to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub text: String,
    pub language: String,
    /// For lines of `text`, counted from 1, where they are in the target.
    pub lines: Vec<(u32, Position)>,
    pub original: Option<Original>,
    pub limitations: Vec<String>,
}

/// Where a debugger can see the arguments of a script's function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entrance {
    /// An expression for the array of them.
    pub arguments: String,
    /// The name of each parameter. One that is a pattern has an empty name.
    pub parameters: Vec<String>,
    /// Before anything in the function has run.
    pub at: Position,
    /// Where the function is left, if a loop comes back to `at`.
    pub exits: Vec<Position>,
}

/// The lines that a source map has for a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Original {
    pub file: String,
    pub first_line: u32,
    pub source: String,
}
