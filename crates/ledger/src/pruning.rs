//! Removes records that the user no longer wants, and gives their room back.

use std::collections::HashSet;
use std::path::PathBuf;

use miette::Result;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use serde::Serialize;

use crate::evidence::{ID_DIGITS, ID_PREFIX};
use crate::{Ledger, ProjectSummary, Scope, TaskId, failure};

const HASH_DIGITS: usize = 64;

/// The newest verdict on each thing stays, and so do a task's and every counterexample.
const OUTDATED_VERDICTS: &str = "scope = ?1 AND time <= ?2 AND task IS NULL \
    AND NOT (body ->> 'verdict' = 'differs' AND body -> '$.result.followed' IS NULL) \
    AND seq NOT IN (SELECT max(seq) FROM verdicts WHERE scope = ?1 GROUP BY body ->> '$.result.check', \
        body ->> 'original_sha256', body ->> 'function', body ->> 'rebuild', body -> '$.result.followed' IS NULL)";
const UNCITED_EVIDENCE: &str = "scope = ?1 AND time <= ?2 AND id NOT IN (SELECT value FROM json_each(?3)) \
    AND id NOT IN (SELECT coalesce(body ->> 'evidence', '') FROM verdicts WHERE scope = ?1)";

/// What may go.
pub struct Pruning {
    /// Nothing later than this time does.
    pub until: i64,
    pub tasks: Vec<TaskId>,
    /// Texts outside the ledger, whose evidence stays.
    pub citing: Vec<String>,
    /// Only counts.
    pub dry_run: bool,
}

/// What went.
#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub evidence: usize,
    pub verdicts: usize,
    pub tasks: usize,
    pub blobs: usize,
    pub bytes: u64,
    /// Blobs were left alone, since a task that is running may be about to name one.
    pub blobs_in_use: bool,
}

/// The rows that go in one transaction.
struct Pass<'a> {
    ledger: &'a Ledger,
    connection: &'a Connection,
    pruned: Pruned,
    /// They go once it has been committed.
    folders: Vec<PathBuf>,
}

impl Ledger {
    /// Removes the scope's outdated verdicts, the evidence that nothing cites, and the blobs that no task names.
    pub fn prune(&self, pruning: &Pruning) -> Result<Pruned> {
        self.remove(&pruning.tasks, pruning.dry_run, |pass| {
            pass.pruned.verdicts += pass.delete("verdicts", OUTDATED_VERDICTS, params![self.scope.0, pruning.until])?;
            let mut cited = HashSet::new();
            for text in &pruning.citing {
                cited.extend(citations(text));
            }
            let query = "SELECT body FROM tasks JOIN events ON task = tasks.seq WHERE scope = ?";
            for body in pass.connection.prepare(query)?.query_map([&self.scope.0], |row| row.get::<_, String>(0))? {
                cited.extend(citations(&body?));
            }
            let keys = params![self.scope.0, pruning.until, serde_json::json!(cited).to_string()];
            pass.pruned.evidence += pass.delete("evidence", UNCITED_EVIDENCE, keys)?;
            Ok(())
        })
    }

    /// Removes all of a project's records, its annotations included.
    pub fn forget(&self, project: &ProjectSummary) -> Result<Pruned> {
        self.remove(&self.within(project.scope.clone()).tasks()?, false, |pass| {
            pass.connection.execute("DELETE FROM projects WHERE scope = ?", [&project.scope.0])?;
            pass.delete_scope(&project.scope)
        })
    }

    fn remove(
        &self,
        tasks: &[TaskId],
        dry_run: bool,
        more: impl FnOnce(&mut Pass) -> rusqlite::Result<()>,
    ) -> Result<Pruned> {
        self.check_idle(tasks)?;
        let connection = self.connection();
        let failed = |error: rusqlite::Error| failure(&self.folder, error);
        let begin = || Transaction::new_unchecked(&connection, TransactionBehavior::Immediate).map_err(failed);
        let mut writing = begin()?;
        let mut pass = Pass { ledger: self, connection: &connection, pruned: Pruned::default(), folders: Vec::new() };
        for task in tasks {
            pass.delete_task(*task).map_err(failed)?;
        }
        more(&mut pass).map_err(failed)?;
        let Pass { mut pruned, folders, .. } = pass;
        if !dry_run {
            writing.commit().map_err(failed)?;
            for folder in folders {
                std::fs::remove_dir_all(folder).ok();
            }
            // A task records that it runs before it stores a blob, so none can begin to while this is held.
            writing = begin()?;
        }
        let unnamed = self.unnamed_blobs(&connection)?;
        pruned.blobs_in_use = unnamed.is_none();
        for blob in unnamed.unwrap_or_default() {
            pruned.blobs += 1;
            pruned.bytes += blob.metadata().map_or(0, |blob| blob.len());
            if !dry_run {
                std::fs::remove_file(&blob).map_err(|error| failure(&self.folder, error))?;
            }
        }
        writing.rollback().map_err(failed)?;
        if !dry_run {
            connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);").map_err(failed)?;
        }
        Ok(pruned)
    }

    /// Those that no event names, nor a snapshot that one names. `None` while any task is running.
    fn unnamed_blobs(&self, connection: &Connection) -> Result<Option<Vec<PathBuf>>> {
        let mut tasks = Vec::new();
        let mut named = HashSet::new();
        let mut read = || {
            tasks = connection
                .prepare("SELECT seq FROM tasks")?
                .query_map([], |row| row.get(0).map(TaskId))?
                .collect::<Result<_, _>>()?;
            for body in connection.prepare("SELECT body FROM events")?.query_map([], |row| row.get::<_, String>(0))? {
                named.extend(hashes(&body?));
            }
            Ok(())
        };
        read().map_err(|error: rusqlite::Error| failure(&self.folder, error))?;
        for task in tasks {
            if self.lock_task(task)?.is_none() {
                return Ok(None);
            }
        }
        for hash in named.clone() {
            match std::fs::read(self.blob_path(&hash)) {
                Ok(bytes) => named.extend(hashes(&String::from_utf8_lossy(&bytes))),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(failure(&self.folder, error)),
            }
        }
        let stored = self.blob_folder().read_dir().into_iter().flatten().flatten();
        let unnamed = stored.filter(|blob| !named.contains(&*blob.file_name().to_string_lossy()));
        Ok(Some(unnamed.map(|blob| blob.path()).collect()))
    }
}

impl Pass<'_> {
    /// Returns how many rows went.
    fn delete(&mut self, table: &str, test: &str, keys: impl rusqlite::Params) -> rusqlite::Result<usize> {
        let mut statement =
            self.connection.prepare(&format!("DELETE FROM {table} WHERE {test} RETURNING octet_length(body)"))?;
        let mut count = 0;
        for size in statement.query_map(keys, |row| row.get::<_, u32>(0))? {
            self.pruned.bytes += u64::from(size?);
            count += 1;
        }
        Ok(count)
    }

    fn delete_scope(&mut self, scope: &Scope) -> rusqlite::Result<()> {
        self.pruned.evidence += self.delete("evidence", "scope = ?", [&scope.0])?;
        self.pruned.verdicts += self.delete("verdicts", "scope = ?", [&scope.0])?;
        self.folders.push(self.ledger.annotations_of(scope));
        Ok(())
    }

    /// What its agents recorded in the project's own scope is left to the rules for any record.
    fn delete_task(&mut self, task: TaskId) -> rusqlite::Result<()> {
        let private = Scope::private(&format!("{task}/*"));
        let mut query = self.connection.prepare("SELECT DISTINCT scope FROM evidence WHERE scope GLOB ?")?;
        let scopes: Vec<Scope> =
            query.query_map([&private.0], |row| row.get(0).map(Scope))?.collect::<Result<_, _>>()?;
        for scope in &scopes {
            self.delete_scope(scope)?;
        }
        self.connection.execute("UPDATE verdicts SET task = NULL WHERE task = ?", [task.to_string()])?;
        self.delete("events", "task = ?", [task.0])?;
        self.pruned.tasks += self.connection.execute("DELETE FROM tasks WHERE seq = ?", [task.0])?;
        self.folders.push(self.ledger.task_path(task));
        Ok(())
    }
}

fn citations(text: &str) -> impl Iterator<Item = String> {
    text.match_indices(ID_PREFIX)
        .filter_map(|(at, _)| text.get(at..at + ID_PREFIX.len() + ID_DIGITS))
        .map(str::to_owned)
}

/// The strings of a JSON text that have the form of a hash.
fn hashes(json: &str) -> impl Iterator<Item = String> {
    let is_hash = |text: &&str| text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    json.split('"').filter(is_hash).map(str::to_owned)
}
