//! A bundle: one scope's evidence as lines of JSON, to carry to another machine.
//!
//! Hashes show damage, not who wrote a record. So a bundle carries no verdict that would count as current: what a
//! check saw can be read and cited, and `recheck` earns the verdict again.

use miette::{Report, Result, miette};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evidence::id_of;
use crate::{Evidence, Ledger, sha256};

const FORMAT: u32 = 1;

/// The first line.
#[derive(Deserialize, Serialize)]
struct Head {
    format: u32,
    records: usize,
    /// Of the records' hashes, joined in order.
    sha256: String,
}

#[derive(Deserialize, Serialize)]
struct Record {
    id: String,
    time: i64,
    /// Of `evidence` as compact JSON.
    sha256: String,
    evidence: Value,
}

fn head_of(records: &[Record]) -> Head {
    let hashes: String = records.iter().map(|record| record.sha256.as_str()).collect();
    Head { format: FORMAT, records: records.len(), sha256: sha256(hashes.as_bytes()) }
}

fn damaged(line: usize, why: impl std::fmt::Display) -> Report {
    let help = "nothing was imported; make the bundle again with `reprove evidence export`";
    miette!(code = "bad_bundle", help = help, "line {line} of the bundle {why}")
}

fn read(bundle: &str) -> Result<Vec<Record>> {
    let mut lines = (1..).zip(bundle.lines()).filter(|(_, line)| !line.trim().is_empty());
    let first: Value = lines.next().and_then(|(_, line)| serde_json::from_str(line).ok()).unwrap_or_default();
    if let Some(format) = first["format"].as_u64().filter(|format| *format > FORMAT.into()) {
        let message = format!("the bundle has format {format}, and this reprove reads up to {FORMAT}");
        return Err(miette!(code = "newer_format", help = "upgrade reprove", "{message}"));
    }
    let head = Head::deserialize(first).map_err(|_| damaged(1, "is not the head of an evidence bundle"))?;
    let record = |(number, line)| {
        let unreadable = |error| damaged(number, format!("is not a record: {error}"));
        let record: Record = serde_json::from_str(line).map_err(unreadable)?;
        Evidence::deserialize(&record.evidence).map_err(unreadable)?;
        let hash = sha256(record.evidence.to_string().as_bytes());
        if hash != record.sha256 || id_of(&hash) != record.id {
            return Err(damaged(number, "does not match its hash"));
        }
        Ok(record)
    };
    let records = lines.map(record).collect::<Result<Vec<_>>>()?;
    match head_of(&records) {
        found if found.records != head.records => {
            Err(damaged(1, format!("promises {} records, and there are {}", head.records, found.records)))
        }
        found if found.sha256 != head.sha256 => Err(damaged(1, "has the hash of other records")),
        _ => Ok(records),
    }
}

impl Ledger {
    /// The scope's evidence, oldest first, and how many records that is.
    pub fn export(&self) -> Result<(String, usize)> {
        let rows: Vec<(String, i64, String)> = self.with(|connection| {
            let mut query = connection.prepare("SELECT id, time, body FROM evidence WHERE scope = ? ORDER BY rowid")?;
            query.query_map([&self.scope.0], |row| row.try_into())?.collect()
        })?;
        let record = |(id, time, body): (String, i64, String)| {
            Ok(Record { id, time, sha256: sha256(body.as_bytes()), evidence: self.decode(&body)? })
        };
        let records = rows.into_iter().map(record).collect::<Result<Vec<_>>>()?;
        let lines = records.iter().map(|record| serde_json::json!(record));
        let lines = [serde_json::json!(head_of(&records))].into_iter().chain(lines);
        Ok((lines.map(|line| format!("{line}\n")).collect(), records.len()))
    }

    /// Takes in all of a bundle, or nothing. Returns how many records it has, and how many of them are new here.
    pub fn import(&self, bundle: &str) -> Result<(usize, usize)> {
        let records = read(bundle)?;
        let new = self.at_once(|connection| {
            let mut new = 0;
            for Record { id, time, evidence, .. } in &records {
                let row = params![self.scope.0, id, time, evidence["tool"].as_str(), evidence.to_string()];
                new += connection.execute("INSERT OR IGNORE INTO evidence VALUES (?, ?, ?, ?, ?)", row)?;
            }
            Ok(new)
        })?;
        self.mark_if_due()?;
        Ok((records.len(), new))
    }
}
