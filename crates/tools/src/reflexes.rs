//! The reflexes at the gate, for reprove's own agents. One that fails says nothing; approvals do not depend on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ledger::{Ledger, Verdict, VerdictRecord};
use miette::{Result, miette};
use reflex::{Call, Decision, Facts, Hold, Session, Standing};
use serde_json::Value;

use crate::checking::Present;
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
        standings(&self.ledger, &[self.project()], &self.settings.folders.cache)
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

/// Whether it is a verdict on bytes that another version of the oracle gave.
pub fn is_outdated(record: &VerdictRecord) -> bool {
    record.result.get("followed").is_some() && record.result["fingerprint"]["oracle"] != matching::VERSION
}

/// Where each rebuild that was ever checked stands, by the hashes of its files and of the original. Their paths are
/// taken from each of `folders`. A verdict on bytes also needs the project's flags and names to be what they were.
/// This starts no sandbox, so unlike `status` it does not see a new compiler.
pub fn standings(ledger: &Ledger, folders: &[&Path], cache: &Path) -> Result<Vec<Standing>> {
    let mut hashes = BTreeMap::new();
    let mut is = |path: PathBuf, sha256: &str| {
        hashes.entry(path).or_insert_with_key(|path| target::file_hash(path, cache).ok()).as_deref() == Some(sha256)
    };
    let mut all: BTreeMap<(String, String, String), Option<(Verdict, bool)>> = BTreeMap::new();
    let mut present = Present::default();
    for record in ledger.verdicts()? {
        let by_bytes = record.result.get("followed").is_some();
        let is_upheld =
            by_bytes && !is_outdated(&record) && folders.iter().any(|folder| present.upholds(&record, folder));
        let VerdictRecord { verdict, original, original_sha256, function, rebuild, rebuild_files, result, .. } = record;
        let by_this_oracle = is_upheld
            || !by_bytes && (verdict == Verdict::Differs || result["fingerprint"]["oracle"] == oracle::VERSION);
        let is_current = by_this_oracle
            && is(original.clone().into(), &original_sha256)
            && folders.iter().any(|folder| rebuild_files.iter().all(|(path, sha256)| is(folder.join(path), sha256)));
        let program = || result["original"].as_str().unwrap_or(&original).to_owned();
        let slot = all.entry((function.unwrap_or_else(program), original_sha256, rebuild)).or_default();
        // A difference in behaviour is a fact about these files, and no later check with fewer cases takes its place.
        // One in bytes may be the flags', and says nothing against the behaviour.
        match *slot {
            Some((Verdict::Differs, false)) => {}
            Some((Verdict::Verified, _)) if by_bytes && verdict != Verdict::Exact => {}
            _ if is_current => *slot = Some((verdict, by_bytes)),
            _ => {}
        }
    }
    Ok(all.into_iter().map(|((name, ..), slot)| Standing { name, verdict: slot.map(|(verdict, _)| verdict) }).collect())
}
