//! A caller's view of files: the host's for the user, its own sandbox's for an agent.

use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{Report, Result, miette};

/// The most that [`Files::read`] returns.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

pub trait Files: Send + Sync {
    /// The host path of the target called `name`, if the caller may read it.
    fn target(&self, name: &str) -> Result<PathBuf>;

    /// The files that the caller may read in the target called `name`, if that is a folder, by their paths in it.
    fn folder(&self, name: &str) -> Result<Vec<(String, PathBuf)>> {
        target::files_below(&self.target(name)?)
    }

    /// The content of one of the caller's own files.
    fn read(&self, path: &str) -> Result<Vec<u8>>;

    /// The plain files in `folder` and below, as sorted paths relative to it.
    fn list(&self, folder: &str) -> Result<Vec<String>>;
}

/// The user's own files, with relative paths taken from one folder.
pub struct HostFiles {
    working_folder: PathBuf,
}

impl HostFiles {
    pub fn new(working_folder: &Path) -> HostFiles {
        HostFiles { working_folder: working_folder.to_owned() }
    }

    /// Where a path that the caller gave leads.
    pub fn path(&self, given: impl AsRef<Path>) -> PathBuf {
        host::typed_path(&self.working_folder, given)
    }
}

impl Files for HostFiles {
    fn target(&self, name: &str) -> Result<PathBuf> {
        target::locate_from(&self.working_folder, name)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let file = std::fs::File::open(self.path(path)).map_err(|error| unreadable(path, error))?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(miette!(code = "too_large", "{path} is larger than {} MiB", MAX_FILE_BYTES >> 20));
        }
        Ok(bytes)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let root = self.path(folder);
        let mut paths = Vec::new();
        let is_wanted = |entry: &walkdir::DirEntry| entry.depth() == 0 || !host::is_bookkeeping(entry.file_name());
        for entry in walkdir::WalkDir::new(&root).into_iter().filter_entry(is_wanted) {
            let entry = entry.map_err(|error| unreadable(folder, error))?;
            if let Some(path) = entry.path().strip_prefix(&root).ok().and_then(Path::to_str)
                && entry.file_type().is_file()
            {
                paths.push(host::slashed(path));
            }
        }
        paths.sort();
        Ok(paths)
    }
}

fn unreadable(path: &str, error: impl std::fmt::Display) -> Report {
    miette!(code = "unreadable_file", help = "check the path and its permissions", "cannot read {path}: {error}")
}
