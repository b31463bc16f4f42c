//! Evidence: what one tool call was given and what it saw, named by its content.

use std::fmt;

use miette::{Result, miette};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Ledger, now, sha256};

pub(crate) const ID_PREFIX: &str = "ev_";
pub(crate) const ID_DIGITS: usize = 16;

/// `ev_` and 16 hex digits of the record's SHA-256.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(transparent)]
pub struct EvidenceId(String);

impl EvidenceId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EvidenceId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Evidence {
    pub tool: String,
    pub input: Value,
    /// The files that the call named as targets, each with its SHA-256.
    pub targets: std::collections::BTreeMap<String, String>,
    pub output: Value,
    /// The output as people and models read it.
    pub text: String,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct EvidenceSummary {
    pub id: EvidenceId,
    pub tool: String,
    pub input: Value,
    pub time: i64,
}

pub(crate) fn id_of(sha256: &str) -> String {
    format!("{ID_PREFIX}{}", &sha256[..ID_DIGITS])
}

impl Ledger {
    /// Stores `evidence`. The same content always gets the same id and is stored once.
    pub fn record_evidence(&self, evidence: &Evidence) -> Result<EvidenceId> {
        let body = self.encode(evidence)?;
        let id = id_of(&sha256(body.as_bytes()));
        self.with(|connection| {
            connection.execute(
                "INSERT OR IGNORE INTO evidence VALUES (?, ?, ?, ?, ?)",
                params![self.scope.0, id, now(), evidence.tool, body],
            )
        })?;
        self.mark_if_due()?;
        Ok(EvidenceId(id))
    }

    pub fn find_evidence(&self, id: &str) -> Result<Option<Evidence>> {
        let body: Option<String> = self.with(|connection| {
            let query = "SELECT body FROM evidence WHERE scope = ? AND id = ?";
            connection.query_row(query, [&self.scope.0, id], |row| row.get(0)).optional()
        })?;
        body.map(|body| self.decode(&body)).transpose()
    }

    pub fn evidence(&self, id: &str) -> Result<Evidence> {
        self.find_evidence(id)?.ok_or_else(|| {
            miette!(
                code = "unknown_evidence",
                help = "evidence belongs to the project it was recorded in; `reprove evidence list` shows this one's",
                "there is no evidence {id:?}"
            )
        })
    }

    /// The scope's evidence, newest first.
    pub fn list_evidence(&self) -> Result<Vec<EvidenceSummary>> {
        let rows: Vec<(String, String, String, i64)> = self.with(|connection| {
            connection
                .prepare("SELECT id, tool, body -> 'input', time FROM evidence WHERE scope = ? ORDER BY rowid DESC")?
                .query_map([&self.scope.0], |row| row.try_into())?
                .collect()
        })?;
        rows.into_iter()
            .map(|(id, tool, input, time)| {
                Ok(EvidenceSummary { id: EvidenceId(id), tool, input: self.decode(&input)?, time })
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scope;

    #[test]
    fn evidence_is_named_by_content_masked_and_confined_to_its_scope() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), Scope::private("a")).unwrap();
        settings::Secret::new("sk-made-up-key");
        let saying = |text: &str| Evidence {
            tool: "strings".into(),
            input: Value::Null,
            targets: Default::default(),
            output: Value::Null,
            text: text.into(),
            limitations: vec![],
        };
        let id = ledger.record_evidence(&saying("sk-made-up-key")).unwrap();
        assert_eq!(ledger.record_evidence(&saying("sk-made-up-key")).unwrap(), id);
        assert_ne!(ledger.record_evidence(&saying("other")).unwrap(), id);
        assert_eq!(ledger.evidence(id.as_str()).unwrap(), saying("[redacted]"));
        assert_eq!(ledger.list_evidence().unwrap().len(), 2);
        assert_eq!(ledger.within(Scope::private("b")).find_evidence(id.as_str()).unwrap(), None);
    }
}
