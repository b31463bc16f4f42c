//! Which files in `checks/` are checks: every `.toml`, however deep, that no check names as one of its own files.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use miette::Result;
use walkdir::WalkDir;

use crate::Context;
use crate::saved::{FOLDER, Saved, malformed};

/// The keys whose file may be TOML, or whose folder may hold some.
const NAMING_KEYS: [&str; 4] = ["scenario", "samples", "rebuild", "original"];

/// The names of the project's checks, sorted. That of `checks/sub/a.toml` is `sub/a`.
pub(crate) fn names(context: &Context) -> Result<Vec<String>> {
    let folder = context.project().join(FOLDER);
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let is_visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut names = Vec::new();
    for entry in WalkDir::new(&folder).min_depth(1).into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| malformed(FOLDER, error))?;
        let path = host::slashed(entry.path().strip_prefix(&folder).unwrap_or(entry.path()));
        if let Some(name) = path.strip_suffix(".toml") {
            names.push(name.to_owned());
        } else if entry.path_is_symlink() && entry.path().is_dir() {
            // It is not followed. Whatever it holds fails as one check, which says so.
            names.push(format!("{path}/*"));
        }
    }
    if names.iter().any(|name| name.contains('/')) {
        let named = named_files(context, &names, &folder);
        names.retain(|name| !folder.join(format!("{name}.toml")).ancestors().any(|path| named.contains(path)));
    }
    names.sort();
    Ok(names)
}

/// The files and folders inside `folder` that these checks name.
fn named_files(context: &Context, names: &[String], folder: &Path) -> BTreeSet<PathBuf> {
    let mut named = BTreeSet::new();
    for name in names {
        let Ok(document) = Saved::named(context, name).document() else { continue };
        for typed in NAMING_KEYS.iter().filter_map(|key| document.get(key)?.as_str()) {
            let path = host::typed_path(context.project(), typed);
            let is_plain = path.components().all(|part| part != Component::ParentDir);
            if is_plain && path.starts_with(folder) && path != folder {
                named.insert(path);
            }
        }
    }
    named
}
