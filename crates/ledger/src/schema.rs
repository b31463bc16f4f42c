//! The tables, and the migrations that bring an older ledger up to date.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use miette::{Result, miette};
use rusqlite::Connection;

use crate::{failure, projects};

/// Entry N takes the schema from version N to N + 1. Append; never edit a released entry.
const MIGRATIONS: [&str; 3] = [
    "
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
",
    "
    CREATE INDEX verdicts_by_check ON verdicts (scope, body ->> '$.result.check', seq);
    CREATE INDEX differences ON verdicts (scope, body ->> 'original_sha256', body ->> 'function')
        WHERE body ->> 'verdict' = 'differs';
",
    "
    CREATE TABLE projects (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL UNIQUE, folder TEXT NOT NULL,
        identity TEXT, mark TEXT, former TEXT, since INTEGER NOT NULL);
    INSERT INTO projects (scope, folder, since)
        SELECT scope, substr(scope, 9), 0
        FROM (SELECT scope FROM evidence UNION SELECT scope FROM tasks UNION SELECT scope FROM verdicts)
        WHERE scope GLOB 'project:*';
",
];
/// The version before which a project was known by its path.
const WITH_PROJECTS: usize = 3;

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
        if from + 1 == WITH_PROJECTS {
            projects::identify_all(&step).map_err(failed)?;
        }
        step.commit().map_err(failed)?;
    }
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use crate::verdicts::{DIFFERENCES, LATEST};
    use crate::{Ledger, Scope, Verdict};

    #[test]
    fn a_ledger_of_the_first_version_keeps_its_verdicts_and_finds_them_by_index() {
        let folder = tempfile::tempdir().unwrap();
        let old = rusqlite::Connection::open(folder.path().join("ledger.sqlite")).unwrap();
        old.execute_batch(&format!("{} PRAGMA user_version = 1;", super::MIGRATIONS[0])).unwrap();
        for (scope, verdict, function, check) in [
            ("private:a", "differs", Some("f"), Some("one")),
            ("private:a", "verified", Some("f"), Some("one")),
            ("private:a", "differs", None, None),
            ("private:b", "differs", Some("f"), Some("one")),
        ] {
            let body = serde_json::json!({
                "verdict": verdict, "original_sha256": "aa", "function": function, "result": {"check": check},
            });
            old.execute("INSERT INTO verdicts (scope, time, body) VALUES (?, 0, ?)", [scope, &body.to_string()])
                .unwrap();
        }
        drop(old);

        let ledger = Ledger::open(folder.path(), Scope::private("a")).unwrap();
        assert_eq!(ledger.verdicts().unwrap().len(), 3);
        assert_eq!(ledger.latest_verdict("one").unwrap().map(|record| record.verdict), Some(Verdict::Verified));
        assert!(ledger.latest_verdict("two").unwrap().is_none());
        let found = |original, function| ledger.differences(original, function).unwrap().len();
        assert_eq!(
            [found("aa", Some("f")), found("aa", None), found("aa", Some("g")), found("bb", None)],
            [1, 1, 0, 0]
        );
        for (query, index) in [(LATEST, "verdicts_by_check"), (DIFFERENCES, "differences")] {
            let query = format!("EXPLAIN QUERY PLAN {}", query.replace('?', "'x'"));
            let plan: String = ledger.with(|connection| connection.query_row(&query, [], |row| row.get(3))).unwrap();
            assert!(plan.contains(index), "{plan}");
        }
    }

    #[test]
    fn a_ledger_from_a_newer_version_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        super::open(folder.path()).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
        assert!(super::open(folder.path()).unwrap_err().to_string().contains("has version 99"));
    }
}
