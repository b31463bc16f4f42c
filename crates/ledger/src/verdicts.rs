//! Verdicts, each stored with what produced it.

use std::collections::BTreeMap;
use std::fmt;

use miette::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{EvidenceId, Ledger, TaskId, moving, now};

// Each repeats the expressions of an index in the schema, without which it would read every verdict.
pub(crate) const LATEST: &str =
    "SELECT body FROM verdicts WHERE scope = ? AND body ->> '$.result.check' = ? ORDER BY seq DESC LIMIT 1";
pub(crate) const DIFFERENCES: &str = "SELECT body FROM verdicts INDEXED BY differences WHERE scope = ? \
    AND body ->> 'verdict' = 'differs' AND body ->> 'original_sha256' = ? AND body ->> 'function' IS ? ORDER BY seq";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Exact,
    Weak,
    #[default]
    Unchecked,
    Differs,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Verdict::Verified => "verified",
            Verdict::Exact => "exact",
            Verdict::Weak => "weak",
            Verdict::Unchecked => "unchecked",
            Verdict::Differs => "differs",
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct VerdictRecord {
    pub verdict: Verdict,
    /// The original's path on the host.
    pub original: String,
    pub original_sha256: String,
    /// `None` for a whole program.
    pub function: Option<String>,
    /// The rebuild as the caller named it.
    pub rebuild: String,
    /// The SHA-256 of each file that went into the rebuild, by a path that the caller's `Files::read` accepts.
    pub rebuild_files: BTreeMap<String, String>,
    pub signature: Option<String>,
    pub domains: Vec<String>,
    pub domains_from_model: bool,
    /// The gate fills in `evidence` and `result`.
    pub evidence: EvidenceId,
    /// The report, as the caller got it. `project` reads it.
    pub result: Value,
}

impl Ledger {
    pub fn record_verdict(&self, task: Option<TaskId>, record: &VerdictRecord) -> Result<()> {
        let body = self.encode(record)?;
        self.at_once(|connection| self.insert_verdict(connection, task, body))?;
        self.mark_if_due()
    }

    /// Records a saved check's verdict in place of its latest, which has the same evidence.
    pub fn renew_verdict(&self, record: &VerdictRecord) -> Result<()> {
        let body = self.encode(record)?;
        let statement = "DELETE FROM verdicts WHERE task IS NULL AND body ->> 'evidence' = ? AND seq = \
            (SELECT seq FROM verdicts WHERE scope = ? AND body ->> '$.result.check' = ? ORDER BY seq DESC LIMIT 1)";
        self.at_once(|connection| {
            let keys = params![record.evidence.as_str(), self.scope.0, record.result["check"].as_str()];
            connection.prepare(statement)?.execute(keys)?;
            self.insert_verdict(connection, None, body)
        })
    }

    fn insert_verdict(&self, connection: &Connection, task: Option<TaskId>, body: String) -> rusqlite::Result<()> {
        let body = self.placed(connection, body, moving::IN_VERDICTS)?;
        let row = params![self.scope.0, task.map(|task| task.to_string()), now(), body];
        connection.execute("INSERT INTO verdicts (scope, task, time, body) VALUES (?, ?, ?, ?)", row).map(drop)
    }

    /// The scope's verdicts, oldest first.
    pub fn verdicts(&self) -> Result<Vec<VerdictRecord>> {
        self.select_verdicts("SELECT body FROM verdicts WHERE scope = ? ORDER BY seq", [&self.scope.0])
    }

    /// The verdict that was last given to a saved check.
    pub fn latest_verdict(&self, check: &str) -> Result<Option<VerdictRecord>> {
        Ok(self.select_verdicts(LATEST, [&self.scope.0, check])?.pop())
    }

    /// The scope's `differs` verdicts on one function of an original, or on it as a whole, oldest first.
    pub fn differences(&self, original_sha256: &str, function: Option<&str>) -> Result<Vec<VerdictRecord>> {
        self.select_verdicts(DIFFERENCES, params![self.scope.0, original_sha256, function])
    }

    /// The saved checks that have ever given one of these names an address other than the one beside it, or that
    /// address to a variable of another name.
    pub fn checks_that_place(&self, names: &[(String, String)]) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT body ->> '$.result.check' \
            FROM verdicts, json_each(body, '$.result.bindings') AS bound, json_each(?) AS given \
            WHERE scope = ? AND body ->> '$.result.check' IS NOT NULL \
            AND (bound.value ->> 'name' = given.value ->> 0) != (bound.value ->> 'address' = given.value ->> 1) \
            AND (bound.value ->> 'name' = given.value ->> 0 OR bound.value ->> 'variable')";
        let names = self.encode(&names)?;
        self.with(|connection| {
            connection.prepare(query)?.query_map([&names, &self.scope.0], |row| row.get(0))?.collect()
        })
    }

    /// The verdicts that a task's agents obtained, oldest first, in whichever scope they worked.
    pub fn task_verdicts(&self, task: TaskId) -> Result<Vec<VerdictRecord>> {
        self.select_verdicts("SELECT body FROM verdicts WHERE task = ? ORDER BY seq", [task.to_string()])
    }

    fn select_verdicts(&self, query: &str, keys: impl rusqlite::Params) -> Result<Vec<VerdictRecord>> {
        let bodies: Vec<String> =
            self.with(|connection| connection.prepare(query)?.query_map(keys, |row| row.get(0))?.collect())?;
        bodies.iter().map(|body| self.decode(body)).collect()
    }
}
