//! Which source a version stands for. `build.rs` applies this rule.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// Each kind of side, with the folders that are its own. A folder that no kind names counts for all of them.
pub const KINDS: [(&str, &[&str]); 5] = [
    ("function", &["function", "harness", "guest", "placed", "machine", "cdecl"]),
    ("program", &["program"]),
    ("scenario", &["scenario"]),
    ("script", &["script"]),
    ("bytecode", &["bytecode"]),
];

/// Files by their paths, whose first part is the folder in `src`, or the name of another crate.
#[derive(Clone, Default)]
pub struct Source(pub BTreeMap<String, Vec<u8>>);

impl Source {
    /// Takes in what is at `path`, under `name`.
    pub fn add(&mut self, name: &str, path: &Path) -> io::Result<()> {
        if path.is_file() {
            self.0.insert(name.to_owned(), fs::read(path)?);
            return Ok(());
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let inner = format!("{name}/{}", entry.file_name().to_string_lossy());
            self.add(inner.trim_start_matches('/'), &entry.path())?;
        }
        Ok(())
    }

    /// Changes with any file.
    pub fn whole(&self) -> u64 {
        self.digest(|_| true)
    }

    /// Changes with the shared files, with the `own` folders, and with any other kind's folder that those use.
    pub fn of_kind(&self, own: &[&'static str]) -> u64 {
        let mut used: BTreeSet<&str> = own.iter().copied().collect();
        let mut waiting = own.to_vec();
        while let Some(user) = waiting.pop() {
            for folder in named_folders() {
                if self.uses(user, folder) && used.insert(folder) {
                    waiting.push(folder);
                }
            }
        }
        self.digest(|folder| used.contains(folder) || named_folders().all(|named| named != folder))
    }

    /// Whether the code in one folder has a path through another.
    fn uses(&self, user: &str, folder: &str) -> bool {
        let start = format!("{folder}::");
        let mut code = self.0.iter().filter(|(path, _)| folder_of(path) == user && path.ends_with(".rs"));
        code.any(|(_, bytes)| {
            let text = String::from_utf8_lossy(bytes);
            let is_whole_word = |at: usize| !text[..at].ends_with(|last: char| last.is_alphanumeric() || last == '_');
            text.contains(&format!("crate::{folder}")) || text.match_indices(&start).any(|(at, _)| is_whole_word(at))
        })
    }

    fn digest(&self, counts: impl Fn(&str) -> bool) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (path, bytes) in &self.0 {
            if counts(folder_of(path)) {
                (path, bytes).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

fn named_folders() -> impl Iterator<Item = &'static str> {
    KINDS.into_iter().flat_map(|(_, folders)| folders.iter().copied())
}

fn folder_of(path: &str) -> &str {
    path.split('/').next().unwrap_or(path)
}
