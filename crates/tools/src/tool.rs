//! How a tool is declared.

use ledger::{Verdict, VerdictRecord};
use miette::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Context;

pub trait Tool: Send + Sync + 'static {
    /// Doc comments on its fields are both the flags' help and the JSON Schema's descriptions.
    /// A field that may be left out needs a serde default that equals its clap default.
    type Input: DeserializeOwned + Serialize + JsonSchema;
    /// Must serialize as a JSON object.
    type Output: Output;

    const NAME: &'static str;
    /// For people and models alike. The first line is the summary in `--help`.
    const DESCRIPTION: &'static str;
    const EFFECT: Effect;
    const AUDIENCES: &'static [Audience];
    /// Input fields that models neither see nor may set, such as a path to write to.
    const USER_ONLY: &'static [&'static str] = &[];

    fn call(&self, context: &Context, input: Self::Input) -> Result<Self::Output>;
}

pub trait Output: Serialize {
    /// The result as people and models read it. The gate adds the limitations and the evidence id.
    fn render(&self) -> String;

    /// An output that holds its JSON already can give that up, and save a copy.
    fn into_json(self) -> serde_json::Result<serde_json::Value>
    where
        Self: Sized,
    {
        serde_json::to_value(self)
    }

    /// What this result does not show. The gate adds them to the JSON as `limitations`.
    fn limitations(&self) -> Vec<String> {
        Vec::new()
    }

    /// The verdict for the gate to write to the ledger, once it knows the evidence id.
    fn verdict(&self) -> Option<VerdictRecord> {
        None
    }

    fn status(&self) -> Status {
        self.verdict().map_or(Status::Done, |record| record.verdict.into())
    }
}

/// The most that a call can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Reads files or records.
    Read,
    /// Runs code in a sandbox.
    Execute,
    /// Changes files or records.
    Write,
}

/// Who is offered a tool.
pub type Audience = project::Caller;

/// How a command or a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Done,
    Differs,
    Failed,
    Inconclusive,
    Waiting,
}

impl Status {
    pub fn exit_code(self) -> u8 {
        match self {
            Status::Done => 0,
            Status::Differs => 1,
            Status::Failed => 2,
            Status::Inconclusive => 3,
            Status::Waiting => 4,
        }
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Status {
        match verdict {
            Verdict::Verified | Verdict::Exact => Status::Done,
            Verdict::Differs => Status::Differs,
            Verdict::Weak | Verdict::Unchecked => Status::Inconclusive,
        }
    }
}
