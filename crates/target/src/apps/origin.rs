//! The host's files that an app is read from.

use std::io::Read;
use std::path::{Path, PathBuf};

use formats::{Format, HEAD_BYTES, MAX_ENTRIES};
use miette::{Result, miette};
use sha2::{Digest, Sha256};

use crate::cache::write_whole;
use crate::hashing::{file_hash, is_settled, stamp, unreadable};

#[derive(Clone, PartialEq, Eq)]
pub struct Origin {
    /// What answers call the target.
    pub name: String,
    /// All that the worker may have, by the paths that it knows them by.
    pub files: Vec<(String, PathBuf)>,
    /// The target among them, as `file`, `folder/file` or `archive!member`. Empty for all of them.
    pub scope: String,
}

impl Origin {
    /// The host's file that is the target, if there is one.
    pub fn own_file(&self) -> Option<&Path> {
        self.files.iter().find(|(name, _)| *name == self.scope).map(|(_, path)| path.as_path())
    }

    /// Differs whenever an answer could.
    pub(super) fn key(&self, cache_dir: &Path) -> String {
        let hash = |of: &dyn Fn(&Path) -> String| {
            let mut hasher = Sha256::new_with_prefix(&self.scope);
            for (name, path) in self.files.iter() {
                hasher.update(format!("\0{name}\0{}", of(path)));
            }
            hex::encode(hasher.finalize())
        };
        let all_settled = std::cell::Cell::new(true);
        let stamped = |path: &Path| {
            let status = path.metadata().ok();
            all_settled.set(all_settled.get() && status.as_ref().is_some_and(is_settled));
            status.as_ref().map(stamp).unwrap_or_default()
        };
        let memo = cache_dir.join("hashes").join(hash(&stamped));
        std::fs::read_to_string(&memo).ok().filter(|key| key.len() == 64).unwrap_or_else(|| {
            // A file that cannot be read is listed as that by the index.
            let key = hash(&|path| file_hash(path, cache_dir).unwrap_or_default());
            if all_settled.get() {
                // Without the memo, the next call is only slower.
                write_whole(&memo, key.as_bytes()).ok();
            }
            key
        })
    }
}

/// The plain files in a folder and below, by their relative paths. Links are not followed.
pub fn files_below(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    if !folder.is_dir() {
        return Err(unreadable(folder, "it is not a folder"));
    }
    let mut files = Vec::new();
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    for (count, entry) in
        walk.filter_entry(|entry| entry.depth() == 0 || !host::is_bookkeeping(entry.file_name())).enumerate()
    {
        let entry = entry.map_err(|error| unreadable(folder, error))?;
        if count > MAX_ENTRIES {
            let help = "name a folder further in";
            let folder = folder.display();
            return Err(miette!(
                code = "too_large",
                help = help,
                "{folder} holds more than the limit of {MAX_ENTRIES} entries"
            ));
        }
        if let (true, Ok(name)) = (entry.file_type().is_file(), entry.path().strip_prefix(folder)) {
            files.push((host::slashed(name), entry.path().to_owned()));
        }
    }
    Ok(files)
}

/// A file's format, by its name and first bytes.
pub fn format_of(path: &Path) -> Format {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    // Opening a pipe would wait for ever. Whoever goes on to read such a file says what is wrong with it.
    if path.is_file() {
        std::fs::File::open(path).and_then(|file| file.take(HEAD_BYTES as u64).read_to_end(&mut head)).ok();
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match Format::of(&name, &head) {
        Format::Data if native::recognises(&head) || name.to_lowercase().ends_with(".com") => Format::Native,
        format => format,
    }
}
