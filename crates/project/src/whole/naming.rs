//! Carries a new name, from `annotate` or from the header, to every use in a whole rebuild.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use matching::Marker;
use miette::{Result, miette};
use retype::{Name, Sources};
use similar::{Algorithm, DiffOp};
use target::{Address, Annotations, Note};

use super::record::{Record, annotations_digest, names_in, read_sources, sources_digest};
use super::tree::HEADER;
use super::unwritable;
use crate::Context;

/// The linker's files have the names that other programs know.
const LINKERS: [&str; 2] = ["versions.map", "link_flags.txt"];

/// A whole rebuild's sources, with the new names in memory until they are saved.
pub struct Naming {
    folder: PathBuf,
    record: Record,
    sources: Sources,
    stored: Sources,
    /// Each of its names is kept as an annotation too.
    is_annotated: bool,
}

fn refusal(cause: impl std::fmt::Display) -> miette::Report {
    miette!(code = "bad_annotation", help = "choose another name; nothing was changed", "{cause}")
}

/// Each name in `before` that another has taken the place of in `now`, with that one.
fn renamed<'a>(before: &'a [Name], now: &'a [Name]) -> Result<Vec<(&'a Name, &'a Name)>> {
    // A struct's new name does not make its fields new.
    let without_tag = |name: &Name| match name {
        Name::Field(_, word) => Name::Field(String::new(), word.clone()),
        other => other.clone(),
    };
    let [old, new] = [before, now].map(|names| names.iter().map(without_tag).collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for change in similar::capture_diff_slices(Algorithm::Patience, &old, &new) {
        let DiffOp::Replace { .. } = change else { continue };
        let gone = &before[change.old_range()];
        let come = &now[change.new_range()];
        if gone.len() != come.len() || gone.iter().zip(come).any(|(a, b)| discriminant(a) != discriminant(b)) {
            let help = "rename first and import the header, then add and remove declarations";
            return Err(miette!(
                code = "bad_annotation",
                help = help,
                "it cannot be told what became of `{}`",
                gone[0]
            ));
        }
        pairs.extend(gone.iter().zip(come));
    }
    Ok(pairs)
}

impl Naming {
    /// `None` unless the user is in a whole rebuild of the file with that hash. A model changes no file of the user's.
    pub fn open(context: &Context, sha256: &str) -> Result<Option<Self>> {
        let folder = context.project().to_owned();
        if context.caller.is_model() || context.settings.project.sha256.as_deref() != Some(sha256) {
            return Ok(None);
        }
        let Some(record) = Record::read(&folder)? else { return Ok(None) };
        let sources = read_sources(&folder)?;
        Ok(Some(Self { stored: sources.clone(), sources, folder, record, is_annotated: true }))
    }

    pub fn is_header(&self, path: &Path) -> bool {
        let [ours, theirs] = [&self.folder.join(HEADER), path].map(|path| path.canonicalize().ok());
        ours.is_some() && ours == theirs
    }

    /// Renames a struct or a field. False if `place` is spelled as neither: `struct NAME`, or `NAME.FIELD` for such a struct.
    pub fn rename_type(&mut self, place: &str, word: &str) -> Result<bool> {
        let name = Name::read(place);
        let is_type = match &name {
            Name::Symbol(_) => false,
            Name::Struct(_) => true,
            Name::Field(tag, _) => names_in(&self.sources)?.contains(&Name::Struct(tag.clone()).to_string()),
        };
        if is_type {
            self.rename([(name, word.to_owned())].into())?;
        }
        Ok(is_type)
    }

    /// Renames each function and global that `addition` names.
    pub fn take(&mut self, addition: &Annotations) -> Result<()> {
        let symbols = self.symbols();
        let mut words = BTreeMap::new();
        for (address, note) in &addition.at {
            if let Some((old, new)) = symbols.get(address).zip(note.name.as_ref()).filter(|(_, new)| !new.is_empty()) {
                words.insert(Name::Symbol(old.clone()), new.clone());
            }
        }
        self.rename(words)
    }

    /// Carries the names that were changed in the header to their uses. Gives those that have an address.
    pub fn follow_header(&mut self) -> Result<Annotations> {
        let before: Vec<_> = self.record.names.iter().map(|name| Name::read(name)).collect();
        let now = self.sources.declared().map_err(refusal)?;
        let mut undone = BTreeMap::new();
        let mut words = BTreeMap::new();
        for (old, new) in renamed(&before, &now)? {
            if now.iter().filter(|name| *name == new).count() > 1 {
                return Err(refusal(format!("`{}` is taken", new.word())));
            }
            let is_carried = !matches!(old, Name::Field(..)) && !self.is_used(old.word()) && self.is_used(new.word());
            if !is_carried {
                undone.insert(new.clone(), old.word().to_owned());
                words.insert(old.clone(), new.word().to_owned());
            }
        }
        // The header gets its old names back, and is then renamed with the rest.
        self.sources.redeclare(&undone).map_err(refusal)?;
        self.record.names = names_in(&self.sources)?;
        let mut addition = Annotations::default();
        for (address, symbol) in self.symbols() {
            if let Some(word) = words.get(&Name::Symbol(symbol)) {
                addition.at.insert(address, Note { name: Some(word.clone()), ..Note::default() });
            }
        }
        self.stored.header.clone_from(&self.sources.header);
        self.rename(words)?;
        Ok(addition)
    }

    /// Whether a file other than the header has that word. If only a new name is there, it was carried by hand.
    fn is_used(&self, word: &str) -> bool {
        let is_boundary = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
        self.sources.files.values().any(|text| text.split(is_boundary).any(|own| own == word))
    }

    /// The names of the functions and globals.
    fn symbols(&self) -> BTreeMap<Address, String> {
        let mut symbols = BTreeMap::new();
        for (path, text) in &self.sources.files {
            let comments = matching::comments(path, text.as_bytes()).into_iter();
            symbols
                .extend(comments.filter(|it| it.marker == Marker::Function).map(|it| (Address(it.address), it.name)));
        }
        for line in self.sources.header.lines().filter_map(|line| line.strip_prefix("#define ")) {
            let Some((name, field)) =
                line.split_once(' ').and_then(|(name, body)| Some((name, body.split_once(".at_")?.1)))
            else {
                continue;
            };
            let digits = field.trim_end().trim_end_matches("[0])");
            symbols.extend(u64::from_str_radix(digits, 16).ok().map(|address| (Address(address), name.to_owned())));
        }
        symbols
    }

    fn rename(&mut self, mut words: BTreeMap<Name, String>) -> Result<()> {
        words.retain(|name, word| name.word() != word);
        if words.is_empty() {
            return Ok(());
        }
        let linked: String = LINKERS.iter().flat_map(|file| std::fs::read_to_string(self.folder.join(file))).collect();
        for name in words.keys() {
            let is_known = |word: &str| word == name.word();
            if matches!(name, Name::Symbol(_))
                && (is_known("main") || linked.split([' ', ';', '=', '\n']).any(is_known))
            {
                let help = "other programs know it by that name";
                return Err(miette!(
                    code = "bad_annotation",
                    help = help,
                    "`{name}` is exported, so it keeps its name"
                ));
            }
            self.is_annotated &= matches!(name, Name::Symbol(_));
        }
        self.sources.rename(&words).map_err(refusal)?;
        for name in &mut self.record.names {
            *name = Name::read(name).after(&words).to_string();
        }
        Ok(())
    }

    /// What to do about the types and variables that the sources do not show.
    pub fn what_is_left(&self, annotations: &Annotations, target: &str) -> Option<String> {
        let command = format!("reprove rebuild {target} --out {}", self.folder.display());
        (self.record.annotations != annotations_digest(annotations))
            .then(|| format!("The project's sources get the annotated types and variables from `{command}`."))
    }

    /// Writes the files that changed, and gives their number.
    pub fn save(mut self) -> Result<usize> {
        let header = (&HEADER.to_owned(), &self.sources.header, &self.stored.header);
        let files = self.sources.files.iter().map(|(path, text)| (path, text, &self.stored.files[path]));
        let mut count = 0;
        for (path, text, _) in files.chain([header]).filter(|(_, text, stored)| text != stored) {
            let path = self.folder.join(path);
            host::write_file(&path, text).map_err(|error| unwritable(&path, error))?;
            count += 1;
        }
        if self.is_annotated && self.record.sources == sources_digest(&self.stored) {
            self.record.sources = sources_digest(&self.sources);
        }
        if Record::read(&self.folder)?.as_ref() != Some(&self.record) {
            self.record.write(&self.folder)?;
        }
        Ok(count)
    }
}
