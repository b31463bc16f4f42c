//! The files that hold a target's index and pseudocode.

use std::io::Write;
use std::path::{Path, PathBuf};

use native::Load;
use serde::de::DeserializeOwned;

use crate::hashing::{digest, stamp};

/// The parts of an index, in the order that the worker sends them.
pub(crate) const PARTS: [&str; 8] =
    ["functions", "data", "references", "strings", "patches", "types", "landmarks", "summary"];
/// The parts that a worker needs to go on from the cache.
pub(crate) const RESUMED: [&str; 6] = ["summary", "functions", "data", "patches", "types", "landmarks"];

/// Writes a file so that no reader sees half of it.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut partial = tempfile::Builder::new().make_in(folder, |path| host::create_new(path, false))?;
    partial.write_all(bytes)?;
    partial.persist(path).map(drop).map_err(|error| error.error)
}

/// One target's folder in the cache.
#[derive(PartialEq, Eq)]
pub(crate) struct Cache(PathBuf);

impl Cache {
    /// Each build of reprove has its own folder, which is the format version of what is in it.
    pub fn new(cache_dir: &Path, sha256: &str, load: Load) -> Self {
        let program =
            std::env::current_exe().and_then(std::fs::metadata).map(|status| stamp(&status)).unwrap_or_default();
        let version = digest(format!("{} {program} {load:?}", env!("CARGO_PKG_VERSION")));
        Self(cache_dir.join("targets").join(sha256).join(version))
    }

    pub fn within(&self, folder: &str) -> Self {
        Self(self.0.join(folder))
    }

    pub fn path(&self, part: &str) -> PathBuf {
        self.0.join(part)
    }

    pub fn bytes(&self, part: &str) -> Option<Vec<u8>> {
        std::fs::read(self.0.join(part)).ok()
    }

    pub fn read<T: DeserializeOwned>(&self, part: &str) -> Option<T> {
        postcard::from_bytes(&self.bytes(part)?).ok()
    }

    pub fn write(&self, part: &str, bytes: &[u8]) -> miette::Result<()> {
        write_whole(&self.0.join(part), bytes).map_err(|error| {
            let help = "free some space, or move REPROVE_HOME";
            miette::miette!(code = "cache", help = help, "cannot write the cache in {}: {error}", self.0.display())
        })
    }

    /// Removes what other builds left for this target more than a day ago.
    pub fn sweep(&self) {
        let is_old = |entry: &std::fs::DirEntry| {
            let age = entry.metadata().and_then(|status| status.modified()).ok().and_then(|time| time.elapsed().ok());
            entry.path() != self.0 && age.is_some_and(|age| age.as_secs() > 24 * 3600)
        };
        let others = self.0.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        for entry in others.filter(is_old) {
            drop(std::fs::remove_dir_all(entry.path()));
        }
    }
}
