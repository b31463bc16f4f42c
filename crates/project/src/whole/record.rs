//! `generated.toml`: what reprove last wrote in a project, so that it can tell what a person has changed since.

use std::collections::BTreeMap;
use std::path::Path;

use miette::{Result, miette};
use retype::Sources;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use target::Annotations;

use super::tree::HEADER;
use super::unwritable;

pub(super) const RECORD: &str = "generated.toml";
const FORMAT: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    format: u32,
    /// A digest of the sources, for as long as they hold nothing but what the annotations give.
    pub sources: String,
    /// A digest of the annotated types and variables that the sources show.
    pub annotations: String,
    /// What the header declared, in its order.
    pub names: Vec<String>,
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.replace("\r\n", "\n"));
        hash.update([0]);
    }
    hex::encode(hash.finalize())
}

pub(super) fn sources_digest(sources: &Sources) -> String {
    digest(sources.files.iter().flat_map(|(path, text)| [path, text]).chain([&sources.header]))
}

/// Of what only writing the sources anew can show. A new name reaches them at once.
pub(super) fn annotations_digest(annotations: &Annotations) -> String {
    let mut parts = annotations.types.clone();
    for (address, note) in &annotations.at {
        parts.extend(note.kind.iter().map(|kind| format!("{address} {kind}")));
        parts.extend(note.variables.iter().map(|(key, name)| format!("{address} {key} {name}")));
    }
    digest(&parts)
}

pub(super) fn names_in(sources: &Sources) -> Result<Vec<String>> {
    let names = sources.declared().map_err(|error| miette!(code = "bad_annotation", "in {HEADER}, {error}"))?;
    Ok(names.iter().map(ToString::to_string).collect())
}

/// `files` are by their paths in the project. Those outside `src` are left out.
pub(super) fn sources_of(mut files: BTreeMap<String, String>) -> Sources {
    files.retain(|path, _| path.starts_with("src/"));
    Sources { header: files.remove(HEADER).unwrap_or_default(), files }
}

pub(super) fn read_sources(folder: &Path) -> Result<Sources> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder.join("src")) {
        let entry = entry.map_err(|error| miette!(code = "unreadable_file", "{error}"))?;
        let path = entry.path();
        if entry.file_type().is_dir() || path.extension().is_none_or(|end| end != "c" && end != "h") {
            continue;
        }
        let text = std::fs::read(path).and_then(|bytes| Ok(host::text(&bytes)?.into_owned()));
        let text =
            text.map_err(|error| miette!(code = "unreadable_file", "cannot read {}: {error}", path.display()))?;
        files.insert(host::slashed(path.strip_prefix(folder).unwrap_or(path)), text);
    }
    Ok(sources_of(files))
}

impl Record {
    pub fn new(sources: &Sources, annotations: &Annotations) -> Result<Self> {
        let annotations = annotations_digest(annotations);
        Ok(Self { format: FORMAT, sources: sources_digest(sources), annotations, names: names_in(sources)? })
    }

    /// `None` if the project has none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(RECORD);
        if path.exists() { settings::read_toml(&path).map(Some) } else { Ok(None) }
    }

    pub fn text(&self) -> String {
        let fields = toml::to_string_pretty(self).unwrap_or_default();
        format!("# reprove keeps this file. It tells by it what was renamed or edited.\n{fields}")
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(RECORD);
        host::write_file(&path, self.text()).map_err(|error| unwritable(&path, error))
    }
}
