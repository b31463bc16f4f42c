//! The tables, and the migrations that bring an older ledger up to date.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use miette::{Result, miette};
use rusqlite::Connection;

use crate::failure;

/// Entry N takes the schema from version N to N + 1. Append; never edit a released entry.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE evidence (
        scope TEXT NOT NULL, id TEXT NOT NULL, time INTEGER NOT NULL, tool TEXT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (scope, id));
    CREATE TABLE verdicts (
        seq INTEGER PRIMARY KEY, scope TEXT NOT NULL, task TEXT, time INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX verdicts_by_scope ON verdicts (scope);
    CREATE INDEX verdicts_by_task ON verdicts (task);
    CREATE TABLE tasks (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, time INTEGER NOT NULL);
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, time INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX events_by_task ON events (task, seq);
"];

pub(crate) fn open(folder: &Path) -> Result<Connection> {
    let failed = |error: rusqlite::Error| failure(folder, error);
    // SQLite does not wait when two processes switch a new file to WAL at once, so they take turns.
    let turn = File::create(folder.join("ledger.lock")).map_err(|error| failure(folder, error))?;
    turn.lock().map_err(|error| failure(folder, error))?;

    let mut connection = Connection::open(folder.join("ledger.sqlite")).map_err(failed)?;
    connection.busy_timeout(Duration::from_secs(30)).map_err(failed)?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;").map_err(failed)?;
    let version: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0)).map_err(failed)?;
    if version as usize > MIGRATIONS.len() {
        return Err(miette!(
            code = "newer_format",
            help = "upgrade reprove, or set REPROVE_HOME to another folder",
            "the ledger in {} has version {version}, and this reprove reads up to {}",
            folder.display(),
            MIGRATIONS.len()
        ));
    }
    for (from, migration) in MIGRATIONS.iter().enumerate().skip(version as usize) {
        let step = connection.transaction().map_err(failed)?;
        step.execute_batch(&format!("{migration} PRAGMA user_version = {};", from + 1)).map_err(failed)?;
        step.commit().map_err(failed)?;
    }
    Ok(connection)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_ledger_from_a_newer_version_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        super::open(folder.path()).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
        assert!(super::open(folder.path()).unwrap_err().to_string().contains("has version 99"));
    }
}
