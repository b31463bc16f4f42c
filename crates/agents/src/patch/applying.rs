//! Writes a patch to the user's files. What it is about to do is noted first, so that a later process can finish or
//! undo what a kill left half done.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use host::UserFile;
use ledger::{Ledger, TaskId};
use miette::{Report, Result, miette};
use serde::{Deserialize, Serialize};

use super::{Change, Patch, is_allowed};

const NEW_FILE_MODE: u32 = 0o644;
/// A file's time can be this much behind the clock.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// The note.
#[derive(Deserialize, Serialize)]
pub(crate) struct Applying {
    pub patch: String,
    began: SystemTime,
    /// Without the files that were as the patch wants them already, which undoing must leave so.
    steps: Vec<Step>,
}

#[derive(Deserialize, Serialize)]
struct Step {
    change: Change,
    before: Option<Content>,
    after: Option<Content>,
    /// How many of the folders above the file are yet to be made.
    new_folders: usize,
}

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
struct Content {
    sha256: String,
    mode: u32,
}

impl Content {
    fn at(path: &Path) -> io::Result<Option<Content>> {
        match std::fs::read(path) {
            Ok(bytes) => {
                Ok(Some(Content { sha256: ledger::sha256(&bytes), mode: host::mode(&path.metadata()?) & 0o777 }))
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn hash(content: &Option<Content>) -> Option<&str> {
        content.as_ref().map(|content| content.sha256.as_str())
    }
}

impl Patch {
    /// Writes every change, or none. The task's note stays until the caller has recorded that and [`Ledger::finish`]es.
    pub(crate) fn apply(&self, ledger: &Ledger, task: TaskId) -> Result<()> {
        if self.has_root && !self.root.is_dir() {
            let help = format!("put it back, or in its new place run `reprove patch show {} | patch -p1`", self.id);
            let root = self.root.display();
            return Err(miette!(
                code = "patch_conflict",
                help = help,
                "{root}, which the patch is for, has been moved or deleted"
            ));
        }
        let mut steps = Vec::new();
        for change in &self.changes {
            steps.extend(self.plan(ledger, change)?);
        }
        let applying = Applying { patch: self.id.clone(), began: SystemTime::now(), steps };
        ledger.note_unfinished(task, &applying)?;
        let Err(error) = self.carry_out(ledger, &applying) else { return Ok(()) };
        self.undo(ledger, &applying).map_err(|stuck| self.half_applied(&stuck))?;
        ledger.finish(task)?;
        Err(error)
    }

    fn plan(&self, ledger: &Ledger, change: &Change) -> Result<Option<Step>> {
        let path = self.admit(&change.path)?;
        let before = Content::at(&path).map_err(|error| unwritable(&path, error))?;
        let found = Content::hash(&before);
        if found != change.before.as_deref() && found != change.after.as_deref() {
            return Err(self.conflict(&path, change));
        }
        for hash in change.after.iter().chain(&change.before) {
            ledger.blob(hash)?;
        }
        let mode = before.as_ref().map_or(NEW_FILE_MODE, |content| content.mode);
        let mode = if change.executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 };
        let after = change.after.clone().map(|sha256| Content { sha256, mode });
        let new_folders = path.ancestors().skip(1).take_while(|folder| !folder.is_dir()).count();
        Ok((before != after).then(|| Step { change: change.clone(), before, after, new_folders }))
    }

    /// Takes each step that has not been taken.
    pub(crate) fn carry_out(&self, ledger: &Ledger, applying: &Applying) -> Result<()> {
        for Step { change, before, after, .. } in &applying.steps {
            let path = self.admit(&change.path)?;
            if !exchange(ledger, &path, before, after)? {
                return Err(self.conflict(&path, change));
            }
        }
        Ok(())
    }

    /// Takes back each step that has been taken. A file that the user has edited since stays as it is.
    pub(crate) fn undo(&self, ledger: &Ledger, applying: &Applying) -> Result<()> {
        for Step { change, before, after, new_folders } in applying.steps.iter().rev() {
            let Ok(path) = self.admit(&change.path) else { continue };
            exchange(ledger, &path, after, before)?;
            for folder in path.ancestors().skip(1).take(*new_folders) {
                // One that still holds something stays.
                std::fs::remove_dir(folder).ok();
            }
        }
        Ok(())
    }

    /// Removes new content that a kill caught before it had taken its file's place.
    pub(crate) fn remove_staged(&self, ledger: &Ledger, applying: &Applying) -> Result<()> {
        let admitted = applying.steps.iter().filter_map(|step| Some((self.admit(&step.change.path).ok()?, step)));
        let steps: BTreeMap<PathBuf, &Step> = admitted.collect();
        let folders: BTreeSet<&Path> = steps.keys().filter_map(|path| path.parent()).collect();
        for entry in folders.into_iter().flat_map(std::fs::read_dir).flatten().flatten() {
            let stray = entry.path();
            let name = entry.file_name();
            let staged_for = name.to_str().and_then(UserFile::staged_for);
            let Some(step) = staged_for.and_then(|name| steps.get(&stray.with_file_name(name))) else { continue };
            let is_recent = |time: SystemTime| time + COARSEST_TICK >= applying.began;
            if !entry.metadata().is_ok_and(|file| file.is_file() && file.modified().is_ok_and(is_recent)) {
                continue;
            }
            let held = std::fs::read(&stray).map_err(|error| unwritable(&stray, error))?;
            for content in step.after.iter().chain(&step.before) {
                if ledger.blob(&content.sha256)?.starts_with(&held) {
                    std::fs::remove_file(&stray).map_err(|error| unwritable(&stray, error))?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// The host path of `name`, if the way to it is plain folders from the file system's root.
    fn admit(&self, name: &str) -> Result<PathBuf> {
        let refuse = |why: String| miette!(code = "patch_refused", help = "nothing was written", "{why}");
        let path = self.root.join(name);
        if !is_allowed(name) || self.root.components().any(|part| part.as_os_str() == ".git") {
            return Err(refuse(format!("a patch may not write {name:?} in {}", self.root.display())));
        }
        if let Some(link) = path.ancestors().find(|part| part.is_symlink()) {
            return Err(refuse(format!("{} is a link, and a patch never writes through one", link.display())));
        }
        if path.exists() && !path.is_file() {
            return Err(refuse(format!("{} is not a plain file", path.display())));
        }
        Ok(path)
    }

    fn conflict(&self, path: &Path, change: &Change) -> Report {
        let what = if change.before.is_some() { "has changed since the task copied it" } else { "already exists" };
        let help = format!("nothing was written; `reprove patch show {}` prints the diff, to merge by hand", self.id);
        miette!(code = "patch_conflict", help = help, "{} {what}", path.display())
    }

    pub(crate) fn half_applied(&self, why: &Report) -> Report {
        let help = "once that is mended, the next command in this project finishes the patch or undoes it";
        miette!(code = "patch_half_applied", help = help, "patch {} is half applied: {why}", self.id)
    }
}

/// If the file at `path` is `from`, makes it `to` in one step. Returns false if it is neither.
fn exchange(ledger: &Ledger, path: &Path, from: &Option<Content>, to: &Option<Content>) -> Result<bool> {
    let failed = |error| unwritable(path, error);
    // Taking the turn would make the folder.
    if to.is_none() && !path.exists() {
        return Ok(true);
    }
    let file = UserFile::lock(path).map_err(failed)?;
    let found = Content::at(path).map_err(failed)?;
    // Not every file system keeps modes, so they decide only where nothing else changes.
    let differs_in_mode_alone = Content::hash(from) == Content::hash(to);
    if found == *to || (Content::hash(&found) == Content::hash(to) && !differs_in_mode_alone) {
        return Ok(true);
    }
    if Content::hash(&found) != Content::hash(from) {
        return Ok(false);
    }
    match to {
        Some(content) => file.replace_with_mode(&ledger.blob(&content.sha256)?, content.mode).map_err(failed)?,
        None => std::fs::remove_file(path).map_err(failed)?,
    }
    Ok(true)
}

fn unwritable(path: &Path, error: io::Error) -> Report {
    miette!(code = "patch_refused", help = "nothing was changed", "cannot write {}: {error}", path.display())
}
