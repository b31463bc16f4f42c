//! Notes on changes to the user's files that are under way. One that outlives its process tells the next what to mend.

use std::path::PathBuf;

use miette::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Ledger, TaskId, failure};

const FOLDER: &str = "unfinished";

impl Ledger {
    fn unfinished_file(&self, task: TaskId) -> PathBuf {
        self.folder.join(FOLDER).join(task.to_string())
    }

    /// The note is on the disk when this returns, which a row of the ledger need not be.
    pub fn note_unfinished(&self, task: TaskId, note: &impl Serialize) -> Result<()> {
        let text = serde_json::to_vec(note).map_err(|error| failure(&self.folder, error))?;
        host::write_file(&self.unfinished_file(task), text).map_err(|error| failure(&self.folder, error))
    }

    pub fn unfinished<T: DeserializeOwned>(&self, task: TaskId) -> Result<Option<T>> {
        match std::fs::read_to_string(self.unfinished_file(task)) {
            Ok(text) => self.decode(&text).map(Some),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failure(&self.folder, error)),
        }
    }

    pub fn finish(&self, task: TaskId) -> Result<()> {
        std::fs::remove_file(self.unfinished_file(task)).map_err(|error| failure(&self.folder, error))
    }

    /// The scope's tasks that have a note.
    pub fn unfinished_tasks(&self) -> Result<Vec<TaskId>> {
        let entries = self.folder.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let mut noted: Vec<TaskId> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        if !noted.is_empty() {
            let own = self.tasks()?;
            noted.retain(|task| own.contains(task));
        }
        Ok(noted)
    }
}
