//! What the reflexes remember: one file of JSON lines for each conversation.
//!
//! Hooks run side by side and must not wait for the ledger, so each appends one line and takes no lock.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use miette::{Result, miette};
use serde::{Deserialize, Serialize};

use crate::{Usage, hash};

const FORMAT: u32 = 1;
const FOLDER: &str = "reflexes";
/// A hook reads this much of the end of a journal, so that a long conversation does not slow it.
const RECENT_BYTES: u64 = 512 << 10;
pub(crate) const MOST_IDS: usize = 64;
pub(crate) const EXCERPT: usize = 200;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Record {
    format: u32,
    time: i64,
    pub reflex: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub agent: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tool: String,
    /// The hash of the prompt, the message, or the call with the state of its files.
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub excerpt: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// Hashes of the paths that a prompt named as targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub declared: Vec<String>,
    /// Hashes of a prompt's words, or of the functions that a call named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// Inspections before this one may be made again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forgets: bool,
    /// The result may have held evidence ids that are not here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// `failed`, `empty`, `unjudged` or `ok`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub outcome: String,
    /// The rules that fired, whether or not the mode let them act.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    pub decision: String,
    pub microseconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jev: Option<Usage>,
}

impl Record {
    pub fn new(reflex: &str, agent: &str) -> Record {
        let agent = if agent.is_empty() { String::new() } else { hash(agent) };
        Record { format: FORMAT, time: ledger::now(), reflex: reflex.into(), agent, ..Record::default() }
    }
}

pub(crate) struct Journal {
    file: PathBuf,
    pub records: Vec<Record>,
    /// Whether older records were left unread.
    pub is_cut: bool,
}

impl Journal {
    pub fn open(data: &Path, session: &str) -> Journal {
        let file = data.join(FOLDER).join(format!("{}.jsonl", hash(session)));
        let start = file.metadata().map_or(0, |about| about.len().saturating_sub(RECENT_BYTES));
        Journal { records: read(&file, start), file, is_cut: start > 0 }
    }

    pub fn append(&self, record: &Record) -> Result<()> {
        let write = || -> std::io::Result<()> {
            self.file.parent().map(host::create_private_folder).transpose()?;
            let line = serde_json::to_string(record)? + "\n";
            File::options().create(true).append(true).open(&self.file)?.write_all(line.as_bytes())
        };
        write().map_err(|error| miette!(code = "ledger", "cannot write {}: {error}", self.file.display()))
    }
}

/// A line that was cut, or that a later version wrote, is passed over.
fn read(file: &Path, start: u64) -> Vec<Record> {
    let Ok(file) = File::open(file).and_then(|mut file| file.seek(SeekFrom::Start(start)).map(|_| file)) else {
        return Vec::new();
    };
    let records =
        BufReader::new(file).split(b'\n').map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok());
    records.filter(|record: &Record| record.format == FORMAT).collect()
}

/// One reflex's decisions so far.
#[derive(Default, Serialize)]
pub struct Stats {
    pub events: usize,
    pub decisions: BTreeMap<String, usize>,
    pub rules: BTreeMap<String, usize>,
    pub median_ms: f64,
    pub p95_ms: f64,
    pub jev_calls: usize,
    pub jev_failures: usize,
    /// US dollars.
    pub cost: f64,
}

/// Over every conversation, by reflex.
pub fn stats(data: &Path) -> BTreeMap<String, Stats> {
    let mut all: BTreeMap<String, (Stats, Vec<u64>)> = BTreeMap::new();
    for record in data.join(FOLDER).read_dir().into_iter().flatten().flatten().flat_map(|entry| read(&entry.path(), 0))
    {
        let (stats, times) = all.entry(record.reflex).or_default();
        times.push(record.microseconds);
        *stats.decisions.entry(record.decision).or_default() += 1;
        for rule in record.rules {
            *stats.rules.entry(rule).or_default() += 1;
        }
        if let Some(usage) = record.jev {
            stats.jev_calls += 1;
            stats.jev_failures += usize::from(usage.failed);
            stats.cost += usage.cost;
        }
    }
    let finish = |(reflex, (stats, mut times)): (String, (Stats, Vec<u64>))| {
        times.sort_unstable();
        let at = |percent: usize| times[times.len() * percent / 100] as f64 / 1000.0;
        (reflex, Stats { events: times.len(), median_ms: at(50), p95_ms: at(95), ..stats })
    };
    all.into_iter().map(finish).collect()
}
