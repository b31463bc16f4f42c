//! Derives the byte oracle's version from its source, so that any change to it makes earlier verdicts stale.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// The oracle sees an original through `native`, so that is part of it.
const SOURCES: [&str; 2] = ["src", "../native/src"];

fn digest(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| digest(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in SOURCES {
        digest(Path::new(folder), &mut hasher)?;
        println!("cargo:rerun-if-changed={folder}");
    }
    println!("cargo:rustc-env=MATCHING_SOURCE={:016x}", hasher.finish());
    Ok(())
}
