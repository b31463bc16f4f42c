//! What a citation opens.

use agents::BUILDER;
use ledger::{Evidence, Scope};
use miette::Result;

use crate::Desk;
use crate::text::{Line, highlight};

pub struct EvidenceView {
    pub id: String,
    pub tool: String,
    /// Each field of the input, with its value.
    pub input: Vec<(String, String)>,
    /// Each target's name and SHA-256.
    pub targets: Vec<(String, String)>,
    pub lines: Vec<Line>,
    pub limitations: Vec<String>,
    /// Whether [`Desk::picture`] has a picture of it.
    pub is_verdict: bool,
}

impl Desk {
    pub fn evidence(&self, id: &str) -> Result<EvidenceView> {
        let Evidence { tool, input, targets, output, text, limitations } = self.recorded(id)?;
        let field = |(name, value): (&String, &serde_json::Value)| {
            (name.clone(), value.as_str().map_or_else(|| value.to_string(), String::from))
        };
        let is_set = |(_, value): &(String, String)| !["[]", "false"].contains(&value.as_str());
        let language = if ["decompile", "disassemble", "read_file"].contains(&tool.as_str()) { "c" } else { "text" };
        Ok(EvidenceView {
            id: id.to_owned(),
            input: input.as_object().into_iter().flatten().map(field).filter(is_set).collect(),
            targets: targets.into_iter().collect(),
            lines: highlight(&text, language),
            limitations,
            is_verdict: project::Report::read(&output).is_some(),
            tool,
        })
    }

    /// The user may read a clean-room builder's evidence too, which no other agent may.
    pub(crate) fn recorded(&self, id: &str) -> Result<Evidence> {
        let ledger = self.context().ledger.clone();
        ledger.evidence(id).or_else(|unknown| {
            let builders =
                ledger.tasks()?.into_iter().map(|task| ledger.within(Scope::private(&format!("{task}/{BUILDER}"))));
            builders.filter_map(|builder| builder.find_evidence(id).transpose()).next().unwrap_or(Err(unknown))
        })
    }
}
