//! The one rule for staleness: a verdict is stale once any part of its fingerprint is other than it was.
//!
//! A saved check gives every part again. Of any other verdict, only the parts that its record leads to can be seen.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::bytes::Projects;
use crate::fingerprint::Fingerprint;
use crate::standing::{Checks, Standing};
use crate::{Context, Recorded, Report};

/// The value of a part that cannot be found or worked out any more. No fingerprint has it.
pub(crate) const GONE: &str = "gone";

impl Recorded {
    /// Why it is stale, if it is. `now` has each part that the caller can see.
    pub(crate) fn change(&self, now: &Fingerprint) -> Option<String> {
        let then = self.report.fingerprint();
        let changed = now.iter().filter(|(part, value)| then.get(*part) != Some(value));
        let changed: Vec<&str> = changed.map(|(part, _)| part.as_str()).collect();
        (!changed.is_empty()).then(|| format!("the {} changed", changed.join(" and the ")))
    }

    /// Why it is stale in a task's workspace. `holds` says whether a file there has a SHA-256.
    pub fn change_in_workspace(&self, holds: impl FnMut(&str, &str) -> bool) -> Option<String> {
        self.change(&Fingerprint::from([self.oracle_now(), self.rebuild_now(self.is_rebuilt_from(holds))]))
    }

    fn is_rebuilt_from(&self, mut holds: impl FnMut(&str, &str) -> bool) -> bool {
        let files = &self.record.rebuild_files;
        !files.is_empty() && files.iter().all(|(path, sha256)| holds(path, sha256))
    }

    fn then(&self, part: &str) -> &str {
        self.report.fingerprint().get(part).map_or("", String::as_str)
    }

    fn oracle_now(&self) -> (String, String) {
        let version = match self.report {
            Report::Bytes(_) => matching::VERSION,
            Report::Behaviour(_) => oracle::current_version(self.then("oracle")).unwrap_or(GONE),
        };
        ("oracle".into(), version.into())
    }

    fn rebuild_now(&self, is_as_it_was: bool) -> (String, String) {
        ("rebuild".into(), if is_as_it_was { self.then("rebuild") } else { GONE }.into())
    }
}

/// A project as it is now, to hold any of its ledger's verdicts to. Each thing in it is read once.
pub struct Present<'a> {
    context: Context,
    /// Where a record's relative paths may start.
    folders: &'a [&'a Path],
    hashes: HashMap<PathBuf, Option<String>>,
    projects: Projects,
    /// Read when a verdict first names one. `None` inside if they cannot be.
    checks: Option<Option<(Checks, HashSet<String>)>>,
}

impl<'a> Present<'a> {
    pub fn new(context: &Context, folders: &'a [&'a Path]) -> Self {
        Self { context: context.steady(), folders, hashes: HashMap::new(), projects: Projects::default(), checks: None }
    }

    /// One that asks no compiler for its version, and so does not notice a new one.
    pub(crate) fn without_compilers(mut self) -> Self {
        self.context.asks_compilers = false;
        self
    }

    /// Why a verdict is stale, if it is. For a saved check's, this is what `status` says.
    pub fn change(&mut self, recorded: &Recorded) -> Option<String> {
        let Some(name) = recorded.report.check() else { return self.change_in_files(recorded) };
        // A new oracle or a new original would have to index the original first, which takes long.
        let mut early = Fingerprint::from([recorded.oracle_now()]);
        if let Some(sha256) = self.hash(recorded.record.original.as_ref()) {
            early.insert("original".into(), sha256.into());
        }
        if let Some(change) = recorded.change(&early) {
            return Some(change);
        }
        let context = &self.context;
        let checks = self.checks.get_or_insert_with(|| {
            let checks = Checks::of_project(context).ok()?;
            let names = checks.names.iter().cloned().collect();
            Some((checks, names))
        });
        match checks {
            Some((checks, names)) if names.contains(name) => checks
                .changes(context, &mut Standing::stale(name), Some(recorded))
                .unwrap_or_else(|error| Some(format!("its check cannot be read: {error}"))),
            _ => self.change_in_files(recorded),
        }
    }

    /// As [`Self::change`], by the files that its record names, whatever has become of its check.
    pub(crate) fn change_in_files(&mut self, recorded: &Recorded) -> Option<String> {
        let mut change = None;
        for folder in self.folders {
            let mut now = self.oracle_and_original(recorded);
            let is_as_it_was = recorded.is_rebuilt_from(|path, sha256| self.hash(&folder.join(path)) == Some(sha256));
            now.extend([recorded.rebuild_now(is_as_it_was)]);
            if let Some(matched) = recorded.report.bytes() {
                now.extend(self.projects.parts(matched, folder));
            }
            // It is current if it is so from any one folder.
            change = Some(recorded.change(&now)?);
        }
        change
    }

    /// As [`Self::change`], for a task's verdict. Its rebuild is in the workspace, which the task itself watches.
    pub fn change_outside_workspace(&mut self, recorded: &Recorded) -> Option<String> {
        recorded.change(&self.oracle_and_original(recorded))
    }

    fn oracle_and_original(&mut self, recorded: &Recorded) -> Fingerprint {
        let original = self.hash(recorded.record.original.as_ref()).unwrap_or(GONE);
        Fingerprint::from([recorded.oracle_now(), ("original".into(), original.into())])
    }

    fn hash(&mut self, path: &Path) -> Option<&str> {
        self.hashes.entry(path.to_owned()).or_insert_with(|| self.context.file_hash(path)).as_deref()
    }
}
