//! The user's files and text, and what differs between Linux, macOS and Windows: files' modes and stamps, process
//! groups, signals and typed lines.
//!
//! `unix.rs` and `windows.rs` offer the same items, and the first says what each is for.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod text;
mod user_file;

use std::ffi::OsStr;
use std::fs::Metadata;
use std::path::{MAIN_SEPARATOR, Path};

pub use system::*;
pub use text::{lossy_text, mistake_at, text, typed_path};
pub use user_file::{UserFile, write_file};

/// The folder in a project that holds its mark, by which the ledger knows the project wherever it is moved.
pub const MARK_FOLDER: &str = ".reprove";

/// Whether an entry of a folder is git's or reprove's own, and so no part of a target, a rebuild or a patch.
pub fn is_bookkeeping(name: impl AsRef<OsStr>) -> bool {
    let name = name.as_ref();
    name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case(MARK_FOLDER)
}

pub fn is_executable(file: &Metadata) -> bool {
    mode(file) & 0o100 != 0
}

/// A path as sandboxes and stored files spell it, with `/` between its parts.
pub fn slashed(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().replace(MAIN_SEPARATOR, "/")
}
