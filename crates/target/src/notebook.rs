//! Where annotations are kept, and their form as text.
//!
//! A project's `annotations/*.toml` are the user's files and are only read. What `annotate` adds goes into a
//! file of reprove's own and lies over them, until the user exports it. What a task's agents add is a draft, which
//! lies over both for them alone, until the user takes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use host::UserFile;
use miette::{IntoDiagnostic, Report, Result, miette};
use native::{Address, Annotations, Load, Note, Processor};
use serde::{Deserialize, Serialize};

use crate::hashing::unreadable;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    format: u32,
    /// The target's name, for the reader.
    target: Option<String>,
    sha256: String,
    processor: Option<Processor>,
    base: Option<Address>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    types: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    at: BTreeMap<String, Note>,
}

fn bad(source: &str, cause: impl std::fmt::Display) -> Report {
    miette!(code = "bad_annotation", help = "correct the file; docs/targets.md shows its form", "in {source}: {cause}")
}

/// The hash of the target that an annotations file is for, and what it says. `source` names the file.
pub fn parse_annotations(source: &str, text: &str) -> Result<(String, Annotations)> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let mistake = |error: toml::de::Error| {
        bad(source, host::mistake_at(text, error.span().unwrap_or_default().start, error.message()))
    };
    let Version { format } = toml::from_str(text).map_err(mistake)?;
    if format != FORMAT {
        return Err(miette!(
            code = "newer_format",
            help = "use a newer reprove",
            "{source} has format {format}, and this version reads {FORMAT}"
        ));
    }
    let document: Document = toml::from_str(text).map_err(mistake)?;
    let types = document.types.iter().map(|text| text.replace("\r\n", "\n")).collect();
    let mut annotations =
        Annotations { load: Load { processor: document.processor, base: document.base }, types, at: BTreeMap::new() };
    for (address, mut note) in document.at {
        note.comment = note.comment.map(|comment| comment.replace("\r\n", "\n"));
        if annotations.at.insert(address.parse().map_err(|error| bad(source, error))?, note).is_some() {
            return Err(bad(source, format!("{address} is annotated twice")));
        }
    }
    Ok((document.sha256.to_lowercase(), annotations))
}

/// The annotations of one project.
pub struct Notebook {
    /// The project's `annotations` folder.
    shared: PathBuf,
    own: PathBuf,
    /// Where additions go, if they are not to be the user's own.
    drafts: Option<PathBuf>,
}

/// What a task's agents have said of one target.
pub struct Draft {
    /// A name for its file.
    pub name: String,
    pub text: String,
}

impl Notebook {
    /// `own` is the folder for the annotations that have not been exported.
    pub fn new(project: &Path, own: PathBuf) -> Self {
        Self { shared: project.join("annotations"), own, drafts: None }
    }

    /// Keeps additions as drafts in `folder`, if one is given.
    pub fn drafting_in(self, folder: Option<PathBuf>) -> Self {
        Self { drafts: folder, ..self }
    }

    /// The folder of the annotations that the user has not exported.
    pub fn own_folder(&self) -> &Path {
        &self.own
    }

    fn draft_file(&self, sha256: &str) -> Option<PathBuf> {
        Some(self.drafts.as_ref()?.join(format!("{sha256}.toml")))
    }

    pub fn drafts(&self) -> Result<Vec<Draft>> {
        let entries = self.drafts.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let mut drafts = Vec::new();
        for path in entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "toml")) {
            let text = std::fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?;
            let Document { target, sha256, .. } = toml::from_str(&text).map_err(|error| unreadable(&path, error))?;
            let target = target.unwrap_or_default().replace(|mark: char| !mark.is_alphanumeric() && mark != '.', "_");
            drafts.push(Draft { name: format!("{target}-{sha256:.8}.toml"), text });
        }
        drafts.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(drafts)
    }

    /// Adds the text of a draft. Where the user has said something else, theirs stands.
    pub fn take(&self, Draft { name, text }: &Draft) -> Result<()> {
        let Document { target, .. } = toml::from_str(text).map_err(|error| bad(name, error))?;
        let (sha256, mut annotations) = parse_annotations(name, text)?;
        for (address, theirs) in self.read(&sha256)?.at {
            let Some(note) = annotations.at.get_mut(&address) else { continue };
            for (said, own) in
                [(&mut note.name, theirs.name), (&mut note.comment, theirs.comment), (&mut note.kind, theirs.kind)]
            {
                if own.is_some() {
                    *said = None;
                }
            }
            note.variables.retain(|key, _| !theirs.variables.contains_key(key));
        }
        self.add(&target.unwrap_or_default(), &sha256, annotations)
    }

    fn own_file(&self, sha256: &str) -> PathBuf {
        self.own.join(format!("{sha256}.toml"))
    }

    fn read_file(path: &Path, sha256: &str) -> Result<Annotations> {
        match path.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Annotations::default()),
            Ok(status) if !status.is_file() || status.len() > MAX_BYTES => {
                return Err(unreadable(path, "it is not a plain file of at most 64 MiB"));
            }
            _ => {}
        }
        let bytes = std::fs::read(path).map_err(|error| unreadable(path, error))?;
        let text = host::text(&bytes).map_err(|error| unreadable(path, error))?;
        // A file about another target is none of this one's business, even when it is broken.
        if !text.to_lowercase().contains(sha256) {
            return Ok(Annotations::default());
        }
        let (owner, annotations) = parse_annotations(&path.display().to_string(), &text)?;
        Ok(if owner == sha256 { annotations } else { Annotations::default() })
    }

    /// All that is known of the target with this hash, with `addition` laid over it.
    pub fn read_with(&self, sha256: &str, addition: Annotations) -> Result<Annotations> {
        let mut files: Vec<_> =
            self.shared.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        files.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        files.sort();
        let mut annotations = Annotations::default();
        for path in files.into_iter().chain([self.own_file(sha256)]).chain(self.draft_file(sha256)) {
            annotations.merge(Self::read_file(&path, sha256)?);
        }
        annotations.merge(addition);
        annotations.settle();
        Ok(annotations)
    }

    pub fn read(&self, sha256: &str) -> Result<Annotations> {
        self.read_with(sha256, Annotations::default())
    }

    pub fn add(&self, name: &str, sha256: &str, addition: Annotations) -> Result<()> {
        let path = self.draft_file(sha256).unwrap_or_else(|| self.own_file(sha256));
        let file = UserFile::lock(&path).map_err(|error| unwritable(&path, error))?;
        let mut annotations = Self::read_file(&path, sha256)?;
        annotations.merge(addition);
        file.replace(Self::text(name, sha256, annotations)?.as_bytes()).map_err(|error| unwritable(&path, error))
    }

    /// Adds what `other` holds and has not exported. Where both say something of one address, this one's stands.
    pub fn take_from(&self, other: &Notebook) -> Result<()> {
        for entry in other.own.read_dir().into_iter().flatten().flatten() {
            let entry_name = entry.file_name().to_string_lossy().into_owned();
            let Some(sha256) = entry_name.strip_suffix(".toml") else { continue };
            let path = self.own_file(sha256);
            let file = UserFile::lock(&path).map_err(|error| unwritable(&path, error))?;
            let mut annotations = Self::read_file(&entry.path(), sha256)?;
            annotations.merge(Self::read_file(&path, sha256)?);
            file.replace(Self::text(sha256, sha256, annotations)?.as_bytes())
                .map_err(|error| unwritable(&path, error))?;
        }
        Ok(())
    }

    /// Writes all annotations to `path`. If the project reads that file, it becomes their only home.
    pub fn export(&self, name: &str, sha256: &str, path: &Path) -> Result<()> {
        let failed = |error| unwritable(path, error);
        if path.extension().is_none_or(|extension| extension != "toml") {
            return host::write_file(path, Self::text(name, sha256, self.read(sha256)?)?).map_err(failed);
        }
        // Read in turn with other exports, so that the last one to be written has the most.
        let file = UserFile::lock(path).map_err(failed)?;
        let own_path = self.own_file(sha256);
        let exported = std::fs::read(&own_path).ok();
        file.replace(Self::text(name, sha256, self.read(sha256)?)?.as_bytes()).map_err(failed)?;
        drop(file);

        let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        if exported.is_some() && folder.is_some() && folder == self.shared.canonicalize().ok() {
            let own = UserFile::lock(&own_path).map_err(|error| unwritable(&own_path, error))?;
            // What was added meanwhile is not in the export.
            if own.read().is_ok_and(|now| now == exported) {
                std::fs::remove_file(&own_path).ok();
            }
        }
        Ok(())
    }

    /// Annotations in the form of a file.
    pub fn text(name: &str, sha256: &str, Annotations { load, types, at }: Annotations) -> Result<String> {
        let at = at.into_iter().map(|(address, note)| (address.to_string(), note)).collect();
        let target = Some(name.to_owned());
        let sha256 = sha256.to_owned();
        toml::to_string(&Document {
            format: FORMAT,
            target,
            sha256,
            processor: load.processor,
            base: load.base,
            types,
            at,
        })
        .into_diagnostic()
    }
}

fn unwritable(path: &Path, error: std::io::Error) -> Report {
    miette!(
        code = "unwritable_file",
        help = "check the folder and its permissions",
        "cannot write {}: {error}",
        path.display()
    )
}
