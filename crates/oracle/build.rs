//! Derives an oracle's version from its source, so that any change to it makes earlier verdicts stale.
//! The byte oracle's crate uses this script too.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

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
    // The byte oracle sees an original through `native`, so that is part of it.
    let reader = (env!("CARGO_PKG_NAME") == "reprove-matching").then_some("../native/src");
    for folder in ["src"].into_iter().chain(reader) {
        digest(Path::new(folder), &mut hasher)?;
        println!("cargo:rerun-if-changed={folder}");
    }
    println!("cargo:rustc-env=ORACLE_SOURCE={:016x}", hasher.finish());
    Ok(())
}
