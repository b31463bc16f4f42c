//! A file's SHA-256, remembered while the file stays as it is.

use std::fs::File;
use std::path::Path;

pub(crate) use host::{is_settled, stamp};
use miette::{Report, Result, miette};
use sha2::{Digest, Sha256};

use crate::cache::write_whole;

/// Smaller files are hashed faster than anyone would notice.
const WORTH_REMEMBERING: u64 = 4 << 20;

pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

pub(crate) fn unreadable(path: &Path, error: impl std::fmt::Display) -> Report {
    miette!(
        code = "unreadable_file",
        help = "check the path and its permissions",
        "cannot read {}: {error}",
        path.display()
    )
}

/// The SHA-256 of a plain file, in hexadecimal.
pub fn file_hash(path: &Path, cache_dir: &Path) -> Result<String> {
    let status = std::fs::metadata(path).map_err(|error| unreadable(path, error))?;
    if !status.is_file() {
        return Err(miette!(
            code = "unreadable_file",
            help = "name one file",
            "{} is not a plain file",
            path.display()
        ));
    }
    let memo = cache_dir.join("hashes").join(stamp(&status));
    let remembered = (status.len() >= WORTH_REMEMBERING).then(|| std::fs::read_to_string(&memo).ok());
    if let Some(hash) = remembered.flatten().filter(|hash| hash.len() == 64) {
        return Ok(hash);
    }
    let is_settled = is_settled(&status);
    let mut hasher = Sha256::new();
    File::open(path)
        .and_then(|mut file| std::io::copy(&mut file, &mut hasher))
        .map_err(|error| unreadable(path, error))?;
    let hash = hex::encode(hasher.finalize());
    if status.len() >= WORTH_REMEMBERING && is_settled {
        // Without the memo, the next call is only slower.
        write_whole(&memo, hash.as_bytes()).ok();
    }
    Ok(hash)
}
