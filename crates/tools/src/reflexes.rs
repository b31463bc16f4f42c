//! The reflexes at the gate, for reprove's own agents. One that fails says nothing; approvals do not depend on them.

use std::path::PathBuf;

use miette::{Result, miette};
use reflex::{Call, Decision, Facts, Hold, Session, Standing};
use serde_json::Value;

use crate::{Approval, Context};

/// The agent that is calling.
#[derive(Clone)]
pub struct Watched {
    pub conversation: String,
    pub agent: String,
    pub request: String,
}

impl Facts for Context {
    fn locate(&self, name: &str) -> Option<PathBuf> {
        self.files.target(name).ok()
    }

    /// An agent reaches only the files of its task.
    fn is_approved(&self, _: &str) -> bool {
        true
    }

    fn has_evidence(&self, id: &str) -> Result<bool> {
        Ok(self.ledger.find_evidence(id)?.is_some())
    }

    fn standings(&self) -> Result<Vec<Standing>> {
        project::standings(self, &[self.project()])
    }

    fn request(&self, _: &str) -> Option<String> {
        self.watched.as_ref().map(|watched| watched.request.clone())
    }
}

impl Context {
    fn reflex(&self, decide: impl FnOnce(&Session) -> Result<Decision>) -> Decision {
        let Some(Watched { conversation, agent, .. }) = &self.watched else { return Decision::default() };
        decide(&Session { settings: &self.settings, facts: self, id: conversation, agent }).unwrap_or_default()
    }

    /// What the route reflex makes of a request.
    pub fn route(&self, request: &str) -> String {
        self.reflex(|session| session.route(request)).notes.join("\n")
    }

    /// Fails if the call may not be made. Otherwise gives the notes on it.
    pub(crate) fn before(&self, tool: &str, input: &Value) -> Result<Vec<String>> {
        let Decision { notes, hold } = self.reflex(|session| session.gate(&Call::ours(tool, input)));
        match hold {
            Some((Hold::Ask, why))
                if (self.ask)(&Approval::new(
                    tool,
                    "call",
                    [("input", input.to_string()), ("doubt", why.clone())],
                ))? =>
            {
                Ok(notes)
            }
            Some((Hold::Ask, _)) => {
                Err(miette!(code = "denied", help = "work without it", "the user did not allow this call"))
            }
            Some((Hold::Deny, why)) => Err(miette!(code = "denied", "{why}")),
            None => Ok(notes),
        }
    }

    pub(crate) fn after(&self, tool: &str, input: &Value, result: &str, failed: bool) -> Vec<String> {
        self.reflex(|session| session.score(&Call::ours(tool, input), result, failed)).notes
    }
}
