//! Derives an oracle's versions from its source, so that a change to it makes earlier verdicts stale.
//! The byte oracle's crate uses this script too.

mod versions;

use std::io;
use std::path::Path;

use versions::{KINDS, Source};

fn main() -> io::Result<()> {
    let is_by_bytes = env!("CARGO_PKG_NAME") == "reprove-matching";
    let mut source = Source::default();
    source.add("", Path::new("src"))?;
    println!("cargo:rerun-if-changed=src");
    // The crates through which an oracle sees an original are part of it.
    let crates: &[&str] = if is_by_bytes { &["native"] } else { &["cdecl", "machine"] };
    for name in crates {
        let folder = format!("../{name}/src");
        if Path::new(&folder).is_dir() {
            source.add(name, Path::new(&folder))?;
            println!("cargo:rerun-if-changed={folder}");
        }
    }
    println!("cargo:rustc-env=ORACLE_SOURCE={:016x}", source.whole());
    if !is_by_bytes {
        for (kind, folders) in KINDS {
            println!("cargo:rustc-env=ORACLE_SOURCE_{kind}={:016x}", source.of_kind(folders));
        }
    }
    Ok(())
}
