//! A reply while it streams in. It is no event yet, so other processes read it from a file that goes when it is whole.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ledger::{Ledger, TaskId};

use crate::run::Run;

const ENDING: &str = "draft";
const PACE: Duration = Duration::from_millis(40);

pub struct Draft {
    file: Option<PathBuf>,
    written: Option<Instant>,
}

impl Draft {
    pub fn new(run: &Run, agent: &str) -> Draft {
        let folder = run.context.ledger.task_folder(run.state().id).ok();
        let mut draft = Draft { file: folder.map(|folder| folder.join(format!("{agent}.{ENDING}"))), written: None };
        draft.show("");
        draft
    }

    /// If this fails the user only sees the reply later.
    pub fn show(&mut self, text: &str) {
        if let Some(file) = self.file.as_ref().filter(|_| self.written.is_none_or(|then| then.elapsed() >= PACE)) {
            drop(replace(file, &settings::redact(text)));
            self.written = (!text.is_empty()).then(Instant::now).or(self.written);
        }
    }
}

/// No reader sees half of it. Unlike a user's file it need not outlast a crash, so this does not wait for the disk.
fn replace(file: &Path, text: &str) -> std::io::Result<()> {
    let partial = file.with_added_extension("partial");
    std::fs::write(&partial, text)?;
    std::fs::rename(partial, file)
}

impl Drop for Draft {
    fn drop(&mut self) {
        drop(self.file.as_ref().map(std::fs::remove_file));
    }
}

/// Each agent of a running task that waits for its model, with what the model has said so far.
pub fn drafts(ledger: &Ledger, task: TaskId) -> Vec<(String, String)> {
    let files = ledger.task_folder(task).ok().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let read = |file: PathBuf| {
        let agent = file.file_name()?.to_str()?.strip_suffix(ENDING)?.strip_suffix('.')?.to_owned();
        Some((agent, std::fs::read_to_string(file).ok()?))
    };
    let mut drafts: Vec<_> = files.filter_map(|entry| read(entry.path())).collect();
    drafts.sort();
    drafts
}
