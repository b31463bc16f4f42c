//! A whole file as a project in C.
//!
//! It is drafted in memory, where each function's C is tried before it is chosen. Only then is the folder written.

mod draft;
mod naming;
mod outcome;
mod record;
mod tree;

use std::path::{Path, PathBuf};

use miette::{Result, miette};
use settings::{PROJECT_FILE, Project};
use target::Target;

use self::draft::Draft;
pub use self::naming::Naming;
pub use self::outcome::Whole;
use self::record::{RECORD, Record, annotations_digest, read_sources, sources_digest};
pub(crate) use self::tree::built_name;
use self::tree::{MAKEFILE, Tree};
use crate::Context;

pub struct Asked {
    pub target: String,
    pub out: PathBuf,
    pub workload: Option<String>,
}

fn unwritable(path: &Path, why: impl std::fmt::Display) -> miette::Report {
    miette!(
        code = "unwritable_file",
        help = "give --out a new or empty folder",
        "cannot write {}: {why}",
        path.display()
    )
}

/// Writes the project, unless an earlier run has. No file that a person has changed is replaced.
pub fn write(context: &Context, asked: &Asked) -> Result<()> {
    let mut target = context.open_target(&asked.target)?;
    let mut is_renewed = false;
    if is_begun(asked, &target)? {
        asked.workload.iter().try_for_each(|command| set_workload(&asked.out, command))?;
        // It is written last.
        if asked.out.join(MAKEFILE).exists() {
            // From now on it has annotations of its own.
            let folder = asked.out.canonicalize().map_err(|error| unwritable(&asked.out, error))?;
            target = Context::for_user(&folder)?.open_path(&context.target(&asked.target)?)?;
            is_renewed = has_new_types(&asked.out, &target)?;
            if !is_renewed {
                return Ok(());
            }
        }
    }
    context.progress(&format!("working out the prototypes of {}", target.name));
    let tree = Tree::new(&asked.target, &target)?;
    let draft = Draft::settle(context, &target, &tree).map_err(|error| match context.cancel.requested() {
        true => miette!(code = "cancelled", help = "run it again; it keeps the verdicts that it has", "interrupted"),
        false => error,
    })?;
    let files = tree.files(&target, &draft, asked.workload.as_deref())?;
    // A person may have edited them meanwhile.
    if is_renewed {
        has_new_types(&asked.out, &target)?;
        return renew(&asked.out, &files);
    }
    for (path, text) in files {
        let path = asked.out.join(path);
        if !path.exists() {
            let folder = std::fs::create_dir_all(path.parent().unwrap_or(&asked.out));
            folder.and_then(|()| host::write_file(&path, text)).map_err(|error| unwritable(&path, error))?;
        }
    }
    Ok(())
}

/// Whether types were annotated since the sources were written. Sources that hold a person's work are not written anew.
fn has_new_types(folder: &Path, target: &Target) -> Result<bool> {
    let Some(record) = Record::read(folder)? else { return Ok(false) };
    if record.annotations == annotations_digest(&target.annotations) {
        return Ok(false);
    }
    if record.sources != sources_digest(&read_sources(folder)?) {
        let help = "give --out a new folder and carry the edits over, or give the types in src/program.h";
        return Err(miette!(
            code = "unwritable_file",
            help = help,
            "the new types would replace edits in {}",
            folder.display()
        ));
    }
    Ok(true)
}

/// Replaces the sources, which are as reprove wrote them, with those among `files`. The old ones go last.
fn renew(folder: &Path, files: &[(String, String)]) -> Result<()> {
    let old = read_sources(folder)?;
    for (path, text) in files.iter().filter(|(path, _)| path.starts_with("src/") || path == RECORD) {
        let path = folder.join(path);
        host::write_file(&path, text).map_err(|error| unwritable(&path, error))?;
    }
    for path in old.files.keys().filter(|path| files.iter().all(|(new, _)| new != *path)) {
        let path = folder.join(path);
        std::fs::remove_file(&path).map_err(|error| unwritable(&path, error))?;
    }
    Ok(())
}

/// Whether the folder holds a rebuild of this file. One that holds anything else is refused.
fn is_begun(asked: &Asked, target: &Target) -> Result<bool> {
    let mut entries = match std::fs::read_dir(&asked.out) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(false),
        entries => entries.map_err(|error| unwritable(&asked.out, error))?,
    };
    if entries.next().is_none() {
        return Ok(false);
    }
    let file = asked.out.join(PROJECT_FILE);
    if file.exists() && settings::read_toml::<Project>(&file)?.sha256.as_ref() == Some(&target.sha256) {
        return Ok(true);
    }
    Err(unwritable(&asked.out, format!("it holds files, and no rebuild of {}", target.name)))
}

fn set_workload(folder: &Path, command: &str) -> Result<()> {
    let path = folder.join(PROJECT_FILE);
    let change = || {
        let file = host::UserFile::lock(&path)?;
        let bytes = file.read()?.unwrap_or_default();
        let mut document: toml_edit::DocumentMut = host::text(&bytes)?.parse().map_err(std::io::Error::other)?;
        document["workload"] = toml_edit::value(command);
        file.replace(document.to_string().as_bytes())
    };
    change().map_err(|error: std::io::Error| unwritable(&path, error))
}
