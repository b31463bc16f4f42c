//! Writes members to a folder, and nowhere else.
//!
//! The folder starts empty and no link is ever made, so a name with no `..` cannot lead out of it.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use formats::{MAX_ENTRIES, MAX_EXPANDED_BYTES, is_safe};
use miette::{Result, miette};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub path: String,
    pub executable: bool,
    /// Why it has no bytes.
    pub problem: Option<String>,
}

#[derive(Default)]
pub struct Written {
    pub files: Vec<String>,
    pub bytes: u64,
    /// Each member that was left out, and why.
    pub skipped: Vec<(String, String)>,
}

fn create(path: &Path, executable: bool, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    host::create_new(path, executable)?.write_all(bytes)
}

/// `members` is given a function to call with each one.
pub(super) fn into_folder(
    folder: &Path,
    members: impl FnOnce(&mut dyn FnMut(Entry, &[u8]) -> Result<()>) -> Result<()>,
) -> Result<Written> {
    let unwritable = |error: &dyn std::fmt::Display| {
        let help = "name a new or empty folder, on a disk with room";
        miette!(code = "unwritable_file", help = help, "cannot extract into {}: {error}", folder.display())
    };
    match fs::read_dir(folder).map(|mut entries| entries.next().is_none()) {
        Ok(false) => return Err(unwritable(&"it is not empty")),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(unwritable(&error)),
        _ => {}
    }
    let mut written = Written::default();
    members(&mut |Entry { path, executable, problem }, bytes| {
        // The worker has its own limits, but it has parsed the target and is not believed.
        if written.bytes > 4 * MAX_EXPANDED_BYTES || written.files.len() + written.skipped.len() > 2 * MAX_ENTRIES {
            return Err(unwritable(&"the target is past the limits on size and entries"));
        }
        // On Windows a colon names a drive or a hidden stream, in any part of a path.
        let outside = (!is_safe(&path) || cfg!(windows) && path.contains([':', '\\']))
            .then(|| "its name leads outside the folder".to_owned());
        match outside.or(problem).map_or_else(|| Ok(create(&folder.join(&path), executable, bytes)), Err) {
            Ok(Ok(())) => {
                written.bytes += bytes.len() as u64;
                written.files.push(path);
            }
            Ok(Err(error)) => match error.kind() {
                ErrorKind::AlreadyExists
                | ErrorKind::NotADirectory
                | ErrorKind::IsADirectory
                | ErrorKind::InvalidFilename => {
                    written.skipped.push((path, error.to_string()));
                }
                _ => return Err(unwritable(&error)),
            },
            Err(why) => written.skipped.push((path, why)),
        }
        Ok(())
    })?;
    Ok(written)
}
