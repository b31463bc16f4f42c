//! The contract: the JSON block that ends a specialist's report, and what came of checking it.

mod app;
mod check;
mod constant;
mod source;

use std::collections::BTreeMap;
use std::fmt;

use miette::miette;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tools::Context;

pub use check::check;
pub use constant::Constant;
pub use source::{Source, file_among};

use crate::vectors::Vector;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Contract {
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    pub claims: Vec<Claim>,
    #[serde(deserialize_with = "one_or_many")]
    pub unknowns: Vec<String>,
    pub closes: Vec<Closed>,
    pub vectors: Vec<Vector>,
    /// For a whole program: command lines worth comparing, as `verify` takes them in `args`.
    pub command_lines: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Function {
    pub name: String,
    #[serde(flatten)]
    pub source: Source,
    pub signature: Option<String>,
    /// In a clean room: it is to be rebuilt, though it has no signature.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rebuild: bool,
    #[serde(default, deserialize_with = "one_or_many")]
    pub domain: Vec<String>,
    /// Structs, globals and stubs, in C.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub declare: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub inputs: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub outputs: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub side_effects: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub evidence: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Claim {
    pub kind: Label,
    pub text: String,
    #[serde(flatten)]
    pub source: Source,
    #[serde(default, deserialize_with = "one_or_many")]
    pub evidence: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    Observation,
    Inference,
    Unknown,
}

/// The answer to one question of the package, or to one that the project had open.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Closed {
    pub question: String,
    pub answer: String,
    #[serde(default, deserialize_with = "one_or_many")]
    pub evidence: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    /// The prose before the contract.
    pub text: String,
    /// `None` when there was none, or it did not parse.
    pub contract: Option<Contract>,
    pub checked: Checked,
    pub problems: Vec<String>,
    /// The package's questions that the contract does not close.
    pub unanswered: Vec<String>,
    /// The SHA-256 of each file in the package.
    pub files: BTreeMap<String, String>,
    /// In a clean room, the specification as it was screened.
    pub specification: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum Checked {
    #[serde(rename = "checked")]
    Yes,
    /// It still failed after its corrections.
    #[default]
    #[serde(rename = "unchecked")]
    No,
    /// The specialist declined, and the user had the step skipped.
    #[serde(rename = "skipped")]
    Skipped,
}

/// A string without its quotes, and anything else as JSON.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A list of texts, for a field where a model may as well write one text, or structure of its own.
pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(plain).collect(),
        one => vec![plain(&one)],
    })
}

impl Contract {
    /// Splits a report into its prose and its contract.
    pub fn parse<'a>(context: &Context, report: &'a str) -> (&'a str, miette::Result<Contract>) {
        // A fence opens a line, which no text inside a JSON string can.
        let opens_line = |(at, _): &(usize, &str)| *at == 0 || report[..*at].trim_end_matches(' ').ends_with('\n');
        let Some((at, fence)) = report.rmatch_indices("```json").find(opens_line) else {
            return (report, Err(miette!("the report does not end with a contract in a ```json block")));
        };
        let read = || {
            let mut json = Value::deserialize(&mut serde_json::Deserializer::from_str(&report[at + fence.len()..]))
                .map_err(|error| miette!("the contract is not JSON: {error}"))?;
            if let Some(fields) = json.as_object_mut() {
                fields.retain(|_, field| !field.is_null());
            }
            if let Some(Value::Array(vectors)) = json.get_mut("vectors") {
                crate::vectors::expand(context, vectors)?;
            }
            serde_path_to_error::deserialize(json).map_err(|error| miette!("the contract is malformed: {error}"))
        };
        (report[..at].trim_end(), read())
    }
}

impl Function {
    pub fn describe(&self) -> String {
        let parts = [
            ("Inputs", &self.inputs),
            ("Outputs", &self.outputs),
            ("Side effects", &self.side_effects),
            ("Domain", &self.domain),
            ("Declare", &self.declare),
        ];
        let parts = parts
            .iter()
            .filter(|(_, items)| !items.is_empty())
            .map(|(title, items)| format!(" {title}: {}.", items.join("; ")));
        let signature = self.signature.as_ref().map(|signature| format!(", called as `{signature}`"));
        format!("{}{}{}.{}", self.name, self.source, signature.unwrap_or_default(), parts.collect::<String>())
    }
}

impl Report {
    pub fn list_problems(&self) -> String {
        self.problems.iter().take(40).map(|problem| format!("- {problem:.1500}\n")).collect()
    }

    /// For the orchestrator.
    pub fn render(&self, agent: &str) -> String {
        let heading = match self.checked {
            Checked::Skipped => {
                return format!(
                    "{agent} declined, and the user chose to skip this step. Do not delegate it again in any words."
                );
            }
            Checked::Yes => format!(
                "Report of {agent}. reprove checked its contract against the target: evidence ids, addresses, \
                 constants and vectors hold. Its prose and claims are the specialist's own."
            ),
            Checked::No => format!(
                "Report of {agent}, UNCHECKED: its contract still fails these checks, so tell the user and rely \
                 on nothing in it.\n{}",
                self.list_problems()
            ),
        };
        let mut contract = serde_json::to_value(&self.contract).unwrap_or_default();
        prune(&mut contract);
        let unanswered: String =
            self.unanswered.iter().map(|question| format!("\nNot answered in the contract: {question}")).collect();
        format!("{heading}{unanswered}\n\n{}\n\nContract: {contract}", self.text)
    }
}

/// Drops the fields that say nothing. Vectors are left as they are.
fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                prune(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && *field != false && field.as_array().is_none_or(|items| !items.is_empty())
            });
            for (_, field) in fields.iter_mut().filter(|(name, _)| *name != "vectors") {
                prune(field);
            }
        }
        _ => {}
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}
