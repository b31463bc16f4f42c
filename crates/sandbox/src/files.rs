//! The inner half of `put`, `get` and `list`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::frame;

const MAX_ENTRIES: usize = 100_000;

/// One thing below a listed folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub kind: EntryKind,
    pub size: u64,
    pub executable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Other,
}

pub(crate) fn serve(args: &[&str]) -> io::Result<()> {
    let number = |text, radix| u64::from_str_radix(text, radix).map_err(io::Error::other);
    match *args {
        ["put", path, mode, size] => put(Path::new(path), number(mode, 8)? as u32, number(size, 10)?),
        ["get", path, max_bytes] => get(Path::new(path), number(max_bytes, 10)?),
        ["list", folder] => {
            let mut entries = Vec::new();
            list(Path::new(folder), "", &mut entries)?;
            entries.sort_by(|a, b| a.path.cmp(&b.path));
            frame::write(&mut io::stdout(), &entries)
        }
        _ => Err(io::Error::other(format!("unknown request {args:?}"))),
    }
}

fn put(path: &Path, mode: u32, size: u64) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // By rename, so that a failed write keeps the old file, and a pipe or link there is replaced.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if io::copy(&mut io::stdin().take(size), file.as_file_mut())? < size {
        return Err(io::Error::other("its contents were cut short"));
    }
    host::set_mode(file.as_file(), mode)?;
    file.persist(path)?;
    Ok(())
}

fn get(path: &Path, max_bytes: u64) -> io::Result<()> {
    let about = fs::metadata(path)?;
    if !about.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if about.len() > max_bytes {
        return Err(io::Error::other(format!("it has {} bytes, and the limit is {max_bytes}", about.len())));
    }
    io::copy(&mut File::open(path)?, &mut io::stdout()).map(drop)
}

fn list(folder: &Path, prefix: &str, entries: &mut Vec<Entry>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let about = entry.metadata()?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        let kind = match about.file_type() {
            kind if kind.is_file() => EntryKind::File,
            kind if kind.is_dir() => EntryKind::Folder,
            kind if kind.is_symlink() => EntryKind::Link,
            _ => EntryKind::Other,
        };
        if kind == EntryKind::Folder {
            list(&entry.path(), &format!("{path}/"), entries)?;
        }
        if entries.len() == MAX_ENTRIES {
            return Err(io::Error::other(format!("it holds more than {MAX_ENTRIES} entries")));
        }
        entries.push(Entry { path, kind, size: about.len(), executable: host::is_executable(&about) });
    }
    Ok(())
}
