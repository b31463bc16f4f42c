//! A project's mark: a random secret, kept in its folder and in the ledger, that goes along wherever the folder does.
//!
//! Each ledger has a file of its own, since several may know one folder. A repository comes from anyone, so no link is
//! followed: one could lead to the mark of the project next door.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use host::MARK_FOLDER;
use rusqlite::Connection;

/// The start of a mark names its file. The rest is secret from whoever only sees a listing.
const NAME_DIGITS: usize = 12;

pub(crate) fn draw(connection: &Connection) -> rusqlite::Result<String> {
    connection.query_row("SELECT lower(hex(randomblob(24)))", [], |row| row.get(0))
}

fn file(project: &Path, mark: &str) -> PathBuf {
    project.join(MARK_FOLDER).join(mark.get(..NAME_DIGITS).unwrap_or(mark))
}

pub(crate) fn is_in(project: &Path, mark: &str) -> bool {
    let file = file(project, mark);
    let fits = file.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == mark.len() as u64);
    fits && !project.join(MARK_FOLDER).is_symlink() && fs::read(file).is_ok_and(|held| held == mark.as_bytes())
}

pub(crate) fn put(project: &Path, mark: &str) -> io::Result<()> {
    let folder = project.join(MARK_FOLDER);
    let ignore = folder.join(".gitignore");
    let file = file(project, mark);
    if folder.is_symlink() || ignore.is_symlink() || file.is_symlink() {
        return Err(io::Error::other("it is behind a link"));
    }
    if !ignore.exists() {
        host::write_file(
            &ignore,
            "# reprove knows this project by the other files here. They are not for sharing.\n*\n",
        )?;
    }
    host::write_file(&file, mark)
}

pub(crate) fn remove(project: &Path, mark: &str) -> io::Result<()> {
    fs::remove_file(file(project, mark))
}
