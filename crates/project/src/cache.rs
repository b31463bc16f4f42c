//! Files in the cache that spare work. Without one, the next run is only slower.

use std::io::Write;
use std::path::Path;

/// No reader sees half of it.
pub(crate) fn keep(path: &Path, bytes: &[u8]) {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;
        partial.write_all(bytes)?;
        partial.persist(path).map_err(std::io::Error::from)
    };
    write().ok();
}
