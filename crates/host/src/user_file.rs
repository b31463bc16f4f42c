//! The one way to write a file of the user's: in turn with other writers, and whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::system::{lock_folder, set_mode};

/// The most links in a row that are followed, as on Linux.
const MOST_LINKS: usize = 40;

/// A file that no other thread or reprove writes until this is dropped, so it can be read, changed and replaced.
///
/// The lock is on the file's folder, and leaves nothing behind. Hold one at a time: a second in the same folder would
/// wait for the first.
pub struct UserFile {
    path: PathBuf,
    _turn: File,
}

impl UserFile {
    /// Waits for its turn, and makes the folder if need be. A link stays a link, and its file is the one that changes.
    pub fn lock(path: &Path) -> io::Result<UserFile> {
        let path = past_links(path)?;
        let folder = path.parent().ok_or_else(|| io::Error::from(io::ErrorKind::IsADirectory))?;
        fs::create_dir_all(folder)?;
        Ok(UserFile { _turn: lock_folder(folder)?, path })
    }

    /// `None` if there is no such file yet.
    pub fn read(&self) -> io::Result<Option<Vec<u8>>> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// The file keeps its mode and its owner. After a full disk or a kill it is as it was.
    pub fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        self.stage(bytes)?.commit()
    }

    /// As [`Self::replace`], and the file gets `mode`.
    pub fn replace_with_mode(&self, bytes: &[u8], mode: u32) -> io::Result<()> {
        let staged = self.stage(bytes)?;
        set_mode(staged.as_file(), mode)?;
        staged.commit()
    }

    /// The file that an entry of its folder may have been about to replace. New content has such a name for an instant
    /// before it takes the file's, and a kill can leave it there. The name alone proves nothing: `.a.backup` has the form.
    pub fn staged_for(entry: &str) -> Option<&str> {
        const RANDOM_LETTERS: usize = 6;
        let (name, random) = entry.strip_prefix('.')?.rsplit_once('.')?;
        (random.len() == RANDOM_LETTERS && random.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(name)
    }

    fn stage(&self, bytes: &[u8]) -> io::Result<AtomicWriteFile> {
        let mut staged = AtomicWriteFile::open(&self.path)?;
        staged.write_all(bytes)?;
        Ok(staged)
    }
}

/// Writes a file whose new content does not depend on the old. A device or a pipe, such as `/dev/stdout`, is written to.
pub fn write_file(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return fs::write(path, bytes);
    }
    UserFile::lock(path)?.replace(bytes.as_ref())
}

/// Where `path` leads, even if nothing is there yet.
fn past_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(next) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("its links go round in a circle"))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn writers_at_once_lose_nothing_and_leave_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("list");
        std::thread::scope(|scope| {
            for byte in 0..16 {
                let path = &path;
                scope.spawn(move || {
                    let file = UserFile::lock(path).unwrap();
                    let mut bytes = file.read().unwrap().unwrap_or_default();
                    bytes.push(byte);
                    file.replace(&bytes).unwrap();
                });
            }
        });
        let mut bytes = fs::read(&path).unwrap();
        bytes.sort();
        assert_eq!(bytes, Vec::from_iter(0..16));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_link_stays_and_its_file_keeps_its_mode() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("real", &link).unwrap();
        UserFile::lock(&link).unwrap().replace_with_mode(b"old", 0o640).unwrap();
        write_file(&link, "new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(folder.path().join("real")).unwrap(), b"new");
        assert_eq!(crate::mode(&link.metadata().unwrap()) & 0o777, 0o640);
    }
}
