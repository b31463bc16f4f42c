//! The content of a workspace at one moment, as paths and blobs in the ledger.

use std::collections::BTreeMap;
use std::path::Path;

use ledger::Ledger;
use miette::{IntoDiagnostic, Result, miette};
use serde::{Deserialize, Serialize};

use super::transfer::{MAX_BYTES, MAX_FILES, is_kept};

/// Larger files in the user's folder are data or build output, and are not copied.
pub const MAX_IMPORTED_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Snapshot(pub BTreeMap<String, Item>);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    File { sha256: String, executable: bool },
    Link(String),
}

/// How a file that was not copied is recorded and shown.
pub fn left_out(path: &str, reason: &str) -> String {
    // The last " (" ends the path.
    format!("{path} ({})", reason.replace(" (", " ["))
}

/// The path in what [`left_out`] gave.
pub fn left_out_path(record: &str) -> &str {
    record.rsplit_once(" (").map_or(record, |(path, _)| path)
}

/// What git would not ignore in `folder`. Outside a repository, only the `.gitignore` files within it count.
pub fn unignored(folder: &Path) -> ignore::Walk {
    let is_in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .parents(is_in_repository)
        .require_git(is_in_repository);
    walk.filter_entry(|entry| is_kept(entry.path())).sort_by_file_name(Ord::cmp).build()
}

impl Snapshot {
    pub fn load(ledger: &Ledger, id: Option<&str>) -> Result<Snapshot> {
        id.map_or(Ok(Snapshot::default()), |id| serde_json::from_slice(&ledger.blob(id)?).into_diagnostic())
    }

    /// Returns the id that [`Snapshot::load`] takes.
    pub fn store(&self, ledger: &Ledger) -> Result<String> {
        ledger.put_blob(&serde_json::to_vec(self).into_diagnostic()?)
    }

    pub fn hash(&self, path: &str) -> Option<&str> {
        match self.0.get(path)? {
            Item::File { sha256, .. } => Some(sha256),
            Item::Link(_) => None,
        }
    }

    /// Copies the user's `folder`, without secrets and what its `.gitignore` files name. `withhold` may give a
    /// reason to leave out a file, from its path and hash. Also returns what was left out, and why.
    pub fn import(
        ledger: &Ledger,
        folder: &Path,
        withhold: impl Fn(&str, &str) -> Option<&'static str>,
    ) -> Result<(Snapshot, Vec<String>)> {
        if !folder.exists() {
            return Ok((Snapshot::default(), Vec::new()));
        }
        let unreadable = |error: &dyn std::fmt::Display| {
            miette!(
                code = "unreadable_file",
                help = "check its permissions",
                "cannot copy {}: {error}",
                folder.display()
            )
        };
        let mut files = Vec::new();
        let mut unfit = Vec::new();
        let mut total = 0;
        for entry in unignored(folder) {
            let entry = entry.map_err(|error| unreadable(&error))?;
            let metadata = entry.metadata().map_err(|error| unreadable(&error))?;
            let path = entry.path().strip_prefix(folder).into_diagnostic()?;
            match path.to_str() {
                _ if metadata.is_dir() => {}
                Some(name) if metadata.is_file() && metadata.len() <= MAX_IMPORTED_FILE_BYTES => {
                    total += metadata.len();
                    files.push((host::slashed(name), host::is_executable(&metadata)));
                }
                _ => unfit.push(left_out(&host::slashed(path), "not a plain file of at most 8 MiB with a UTF-8 name")),
            }
            if total > MAX_BYTES / 2 || files.len() > MAX_FILES / 2 {
                let path = folder.display();
                let megabytes = MAX_BYTES >> 21;
                let files = MAX_FILES / 2;
                let help = "give --into a smaller folder, or list what is not source in its .gitignore";
                return Err(miette!(
                    code = "too_large",
                    help = help,
                    "{path} holds over {megabytes} MiB or {files} files"
                ));
            }
        }
        let mut snapshot = Snapshot::default();
        let mut withheld = Vec::new();
        for (name, executable) in files {
            let bytes = std::fs::read(folder.join(&name)).map_err(|error| unreadable(&format!("{name}: {error}")))?;
            let secret = settings::secrets::in_file(&name, &bytes);
            match secret.as_deref().or_else(|| withhold(&name, &ledger::sha256(&bytes))) {
                Some(reason) => withheld.push(left_out(&name, reason)),
                None => drop(snapshot.0.insert(name, Item::File { sha256: ledger.put_blob(&bytes)?, executable })),
            }
        }
        Ok((snapshot, [withheld, unfit].concat()))
    }
}
