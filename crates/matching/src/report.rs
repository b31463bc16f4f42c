//! What a comparison found.

use std::collections::BTreeMap;
use std::fmt;

use native::Address;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Exact,
    #[default]
    Unchecked,
    Differs,
}

/// The kinds of thing that are compared. The self-test plants a fault in each kind that it met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Instruction,
    Constant,
    String,
    Table,
    Variable,
    /// An address inside data.
    Pointer,
    JumpTable,
    Addend,
    /// A function or data that a name settles.
    Name,
    /// A function that is matched in turn.
    Callee,
    ExceptionTable,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Instruction => "instruction",
            Self::Constant => "constant",
            Self::String => "string",
            Self::Table => "table",
            Self::Variable => "variable",
            Self::Pointer => "pointer",
            Self::JumpTable => "jump table",
            Self::Addend => "addend",
            Self::Name => "name",
            Self::Callee => "callee",
            Self::ExceptionTable => "exception table",
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    /// The rebuild's symbol that was compared.
    pub symbol: String,
    pub bytes: u64,
    pub difference: Option<Difference>,
    pub unsettled: Vec<Unsettled>,
    pub unsettled_total: usize,
    /// How many things of each kind were reached.
    pub followed: BTreeMap<Kind, usize>,
    pub planted: Planted,
    /// The original's other functions that were matched in turn.
    pub matched: Vec<Address>,
    /// The addresses that this comparison gave to global names that had none.
    pub bindings: Vec<Binding>,
    /// The names that were looked up in the symbol map. The verdict depends on no other entry.
    pub consulted: Vec<String>,
    pub notes: Vec<String>,
}

impl Report {
    /// Whether two comparisons of one function found the same, and rest on the same names.
    pub fn finds_the_same(&self, other: &Self) -> bool {
        self.verdict == other.verdict
            && self.difference == other.difference
            && self.unsettled == other.unsettled
            && self.bindings == other.bindings
            && self.consulted == other.consulted
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// What the rebuild does, then what the original does.
    pub what: String,
    /// The original's instruction that differs, or that leads to what differs.
    pub address: Address,
    /// The rebuild's function that the listing shows.
    pub within: String,
    pub listing: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub address: Option<Address>,
    pub original: String,
    pub rebuild: String,
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Same,
    Changed,
    /// The difference that is explained.
    First,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsettled {
    /// The original's instruction that leads to it.
    pub address: Address,
    pub what: String,
    /// The line of the symbol map that would settle it, if the user agrees.
    pub entry: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Planted {
    pub caught: usize,
    pub total: usize,
    pub kinds: Vec<Kind>,
    pub survivors: Vec<Kind>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub address: Address,
    /// No other variable can be at its address.
    pub variable: bool,
}
