//! Tasks: an ordered log of events for each, its lock, and its agents' raw output.

use std::fmt;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use miette::{Report, Result, miette};
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Ledger, failure, moving, now};

/// Written `t1`, `t2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct TaskId(pub(crate) i64);

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("t{}", self.0))
    }
}

impl FromStr for TaskId {
    type Err = Report;

    fn from_str(text: &str) -> Result<TaskId> {
        text.strip_prefix('t').and_then(|number| number.parse().ok()).map(TaskId).ok_or_else(|| unknown(text))
    }
}

impl TryFrom<String> for TaskId {
    type Error = Report;

    fn try_from(text: String) -> Result<TaskId> {
        text.parse()
    }
}

impl From<TaskId> for String {
    fn from(task: TaskId) -> String {
        task.to_string()
    }
}

fn unknown(task: impl fmt::Display) -> Report {
    miette!(code = "unknown_task", help = "`reprove tasks` lists this project's tasks", "there is no task \"{task}\"")
}

/// An event with its place in the log.
#[derive(Clone, Debug, Serialize)]
pub struct Recorded<E> {
    pub seq: i64,
    pub time: i64,
    #[serde(flatten)]
    pub event: E,
}

/// The right to run a task. The system releases it when the process ends, however it ends.
pub struct TaskLock {
    _file: File,
}

impl Ledger {
    /// Creates a task together with its first event.
    pub fn create_task(&self, first: &impl Serialize) -> Result<TaskId> {
        let body = self.encode(first)?;
        let task = self.at_once(|connection| {
            connection.execute("INSERT INTO tasks (scope, time) VALUES (?, ?)", params![self.scope.0, now()])?;
            let task = TaskId(connection.last_insert_rowid());
            self.insert_event(connection, task, body).map(|()| task)
        })?;
        self.mark_if_due()?;
        Ok(task)
    }

    fn insert_event(&self, connection: &Connection, task: TaskId, body: String) -> rusqlite::Result<()> {
        let row = params![task.0, now(), self.placed(connection, body, moving::IN_EVENTS)?];
        connection.execute("INSERT INTO events (task, time, body) VALUES (?, ?, ?)", row).map(drop)
    }

    /// The scope's tasks, oldest first.
    pub fn tasks(&self) -> Result<Vec<TaskId>> {
        self.with(|connection| {
            connection
                .prepare("SELECT seq FROM tasks WHERE scope = ? ORDER BY seq")?
                .query_map([&self.scope.0], |row| row.get(0).map(TaskId))?
                .collect()
        })
    }

    /// The scope's task of this name.
    pub fn task(&self, name: &str) -> Result<TaskId> {
        let task = name.parse()?;
        if self.tasks()?.contains(&task) { Ok(task) } else { Err(unknown(name)) }
    }

    pub fn append_event(&self, task: TaskId, event: &impl Serialize) -> Result<()> {
        let body = self.encode(event)?;
        self.at_once(|connection| self.insert_event(connection, task, body))
    }

    /// The `seq` of the task's newest event.
    pub fn last_event(&self, task: TaskId) -> Result<i64> {
        let query = "SELECT coalesce(max(seq), 0) FROM events WHERE task = ?";
        self.with(|connection| connection.query_row(query, [task.0], |row| row.get(0)))
    }

    /// The task's events whose `seq` is above `after`, in order.
    pub fn events<E: DeserializeOwned>(&self, task: TaskId, after: i64) -> Result<Vec<Recorded<E>>> {
        self.select_events(task, after, "")
    }

    /// The task's events whose first field, `type`, is one of `kinds`.
    pub fn events_of<E: DeserializeOwned>(&self, task: TaskId, kinds: &[&'static str]) -> Result<Vec<Recorded<E>>> {
        let tests: Vec<_> = kinds.iter().map(|kind| format!(r#"body GLOB '{{"type":"{kind}"*'"#)).collect();
        self.select_events(task, 0, &format!("AND ({})", tests.join(" OR ")))
    }

    fn select_events<E: DeserializeOwned>(&self, task: TaskId, after: i64, test: &str) -> Result<Vec<Recorded<E>>> {
        let rows: Vec<(i64, i64, String)> = self.with(|connection| {
            connection
                .prepare(&format!("SELECT seq, time, body FROM events WHERE task = ? AND seq > ? {test} ORDER BY seq"))?
                .query_map([task.0, after], |row| row.try_into())?
                .collect()
        })?;
        rows.into_iter().map(|(seq, time, body)| Ok(Recorded { seq, time, event: self.decode(&body)? })).collect()
    }

    pub(crate) fn task_path(&self, task: TaskId) -> PathBuf {
        self.folder.join("tasks").join(task.to_string())
    }

    /// The folder for the task's own files, created if need be.
    pub fn task_folder(&self, task: TaskId) -> Result<PathBuf> {
        let folder = self.task_path(task);
        std::fs::create_dir_all(&folder).map_err(|error| failure(&folder, error))?;
        Ok(folder)
    }

    /// Takes the task's lock, or returns `None` while another process holds it.
    pub fn lock_task(&self, task: TaskId) -> Result<Option<TaskLock>> {
        let folder = self.task_folder(task)?;
        let file = File::create(folder.join("lock")).map_err(|error| failure(&folder, error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(TaskLock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(failure(&folder, error)),
        }
    }

    /// Fails if one of them is running.
    pub(crate) fn check_idle(&self, tasks: &[TaskId]) -> Result<()> {
        for task in tasks {
            if self.lock_task(*task)?.is_none() {
                let help = "wait until it stops, or stop it";
                return Err(miette!(code = "task_running", help = help, "another process is running task {task}"));
            }
        }
        Ok(())
    }

    /// Adds one line to `AGENT.jsonl`: what the agent's model sent, before reprove interpreted it.
    pub fn append_raw(&self, task: TaskId, agent: &str, raw: &Value) -> Result<()> {
        let line = self.encode(&json!({"format": 1, "time": now(), "raw": raw}))? + "\n";
        let path = self.task_folder(task)?.join(format!("{agent}.jsonl"));
        let file = OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(|error| failure(&path, error))
    }
}
