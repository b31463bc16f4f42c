//! The ledger: evidence, verdicts and each task's events, in one SQLite file that processes share.
//!
//! Only the host writes it. Keys are masked on the way in, and every read is confined to one scope.

mod blobs;
mod bundle;
mod evidence;
mod mark;
mod moving;
mod projects;
mod pruning;
mod schema;
mod tasks;
mod unfinished;
mod verdicts;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use miette::{Report, Result, miette};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub use evidence::{Evidence, EvidenceId, EvidenceSummary};
pub use projects::{Arrival, ProjectSummary};
pub use pruning::{Pruned, Pruning};
pub use tasks::{Recorded, TaskId, TaskLock};
pub use verdicts::{Verdict, VerdictRecord};

/// Whose records these are: a project's, or a private set that the project's tools cannot read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(String);

impl Scope {
    pub fn private(name: &str) -> Scope {
        Scope(format!("private:{name}"))
    }
}

/// A handle on the ledger, within one scope. Clones share a connection.
#[derive(Clone)]
pub struct Ledger {
    connection: Arc<Mutex<Connection>>,
    folder: PathBuf,
    scope: Scope,
    home: Option<Arc<projects::Home>>,
}

impl Ledger {
    /// Opens the ledger in `folder`, creating or migrating it as needed.
    pub fn open(folder: &Path, scope: Scope) -> Result<Ledger> {
        host::create_private_folder(folder).map_err(|error| failure(folder, error))?;
        let connection = schema::open(folder)?;
        Ok(Ledger { connection: Arc::new(Mutex::new(connection)), folder: folder.to_owned(), scope, home: None })
    }

    /// Opens the ledger of `settings`, in the scope of their project.
    pub fn of_project(settings: &settings::Settings) -> Result<Ledger> {
        let project = &settings.project;
        Ledger::open(&settings.folders.data, Scope::private(""))?.in_project(&project.folder, project.declared)
    }

    /// Names this handle's scope, for what is stored beside the ledger.
    pub fn scope_name(&self) -> &str {
        &self.scope.0
    }

    /// The same ledger, seen from another scope.
    pub fn within(&self, scope: Scope) -> Ledger {
        Ledger { scope, ..self.clone() }
    }

    /// The folder for the annotations that this scope has not exported.
    pub fn annotations_folder(&self) -> PathBuf {
        self.annotations_of(&self.scope)
    }

    fn annotations_of(&self, scope: &Scope) -> PathBuf {
        const NAME_DIGITS: usize = 16;
        self.folder.join("annotations").join(&sha256(scope.0.as_bytes())[..NAME_DIGITS])
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection()).map_err(|error| failure(&self.folder, error))
    }

    /// Does all of `work` or none of it, with no other writer in between.
    fn at_once<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|connection| {
            let all = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            let done = work(&all)?;
            all.commit().map(|()| done)
        })
    }

    fn encode(&self, record: &impl Serialize) -> Result<String> {
        let mut value = serde_json::to_value(record).map_err(|error| failure(&self.folder, error))?;
        settings::redact_json(&mut value);
        Ok(value.to_string())
    }

    fn decode<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        serde_json::from_str(text).map_err(|error| failure(&self.folder, error))
    }
}

/// The SHA-256 of `bytes` in lower-case hex, as every record writes it.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Milliseconds since 1970.
pub fn now() -> i64 {
    millis(SystemTime::now())
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}

fn failure(folder: &Path, error: impl std::fmt::Display) -> Report {
    miette!(
        code = "ledger",
        help = "check that the folder is writable and the disk has room, or set REPROVE_HOME to another folder",
        "cannot use the ledger in {}: {error}",
        folder.display()
    )
}
