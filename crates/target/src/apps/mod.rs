//! Targets that are not one file of machine code: folders, archives, scripts and bytecode.

mod diff;
mod dispatch;
mod find;
mod notes;
mod numbers;
mod origin;
mod outside;
mod session;
mod worker;
mod writing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use formats::{Code, Entrance, Format, FunctionKind, Instruction, Position, Reference, Source, Summary, Topic};
use miette::{IntoDiagnostic, Result, miette};
use sandbox::Sandbox;
use serde::de::DeserializeOwned;

pub use diff::AppPairing;
pub use find::AppFunction;
pub use numbers::number_test;
pub use origin::{Origin, files_below, format_of};
pub use outside::{Outside, outside_decompilers};
pub use worker::{Hit, worker};
pub use writing::Written;

use crate::cache::Cache;
use crate::{Load, Pattern, Progress, Targets, reuse};
use session::Session;
use worker::Request;

/// How many members may end a worker each before the target is given up on.
const MAX_FATAL_MEMBERS: usize = 20;

pub struct App {
    pub name: String,
    /// A file's own hash. For a folder, the hash of its files' names and hashes.
    pub sha256: String,
    cache: Cache,
    session: Session,
    is_outline: bool,
    notes: Notes,
    summary: OnceLock<Summary>,
    code: OnceLock<Code>,
}

type Notes = BTreeMap<crate::Address, native::Note>;

impl Targets {
    /// Nothing is parsed until the first question.
    pub fn app(&self, origin: Origin) -> Result<Arc<App>> {
        self.annotated_app(origin, |_| Ok(Notes::new()))
    }

    /// `notes` gives those for a target's hash.
    pub fn annotated_app(&self, origin: Origin, notes: impl FnOnce(&str) -> Result<Notes>) -> Result<Arc<App>> {
        let key = origin.key(&self.cache_dir);
        let sha256 = self.file_of(&origin)?.map_or_else(|| Ok(key.clone()), |file| self.sha256(&file))?;
        let wanted = App { notes: notes(&sha256)?, ..self.unread(origin, sha256, &key) };
        Ok(reuse(&self.apps, wanted, |one, other| {
            one.cache == other.cache && one.notes == other.notes && one.session.is_same(&other.session)
        }))
    }

    fn unread(&self, origin: Origin, sha256: String, key: &str) -> App {
        let name = origin.name.clone();
        let cache = Cache::new(&self.cache_dir, key, Load::default());
        let session = Session::new(self.sandboxes.clone(), origin);
        App {
            name,
            sha256,
            cache,
            session,
            is_outline: false,
            notes: Notes::new(),
            summary: OnceLock::new(),
            code: OnceLock::new(),
        }
    }

    /// A file on the host with the bytes of the origin's target, unless that is a folder.
    /// A member of an archive is taken out into the cache.
    pub fn file_of(&self, origin: &Origin) -> Result<Option<PathBuf>> {
        if origin.scope.is_empty() || origin.own_file().is_some() {
            return Ok(origin.own_file().map(Path::to_owned));
        }
        let app = self.unread(origin.clone(), String::new(), &origin.key(&self.cache_dir));
        let name = origin.scope.rsplit(['/', '!']).next().filter(|name| formats::is_safe(name) && *name != ".");
        let part = format!("member/{:.200}", name.unwrap_or("member"));
        if !app.cache.path(&part).is_file() {
            let Some(bytes) = app.session.ask(&Request::Whole)?.pop() else { return Ok(None) };
            app.cache.write(&part, &bytes)?;
            app.cache.sweep();
        }
        Ok(Some(app.cache.path(&part)))
    }

    /// What a program carries besides its machine code: an app, trailing data, or Go's record of its build.
    pub fn carried(&self, origin: Origin) -> Result<Vec<formats::Fact>> {
        let key = origin.key(&self.cache_dir);
        let app = self.unread(origin, String::new(), &key);
        if let Some(known) = app.cache.read("carried") {
            return Ok(known);
        }
        let facts = app.session.value(&Request::Carried)?;
        app.cache.write("carried", &postcard::to_stdvec(&facts).into_diagnostic()?)?;
        Ok(facts)
    }

    pub fn origin_hash(&self, origin: &Origin) -> Result<String> {
        self.file_of(origin)?.map_or_else(|| Ok(origin.key(&self.cache_dir)), |file| self.sha256(&file))
    }
}

impl App {
    /// Indexes the target, again without each member that ends the worker. Gives the summary and the code.
    fn index(&self) -> Result<Vec<Vec<u8>>> {
        let mut fatal = BTreeMap::new();
        let parts = loop {
            match (self.session.ask(&Request::Index(self.is_outline, fatal.clone())), self.session.take_casualty()) {
                (Err(_), Some((member, cause))) if fatal.len() < MAX_FATAL_MEMBERS => drop(fatal.insert(member, cause)),
                (parts, _) => break parts?,
            }
        };
        // A member that ran out of time or memory may be read on a quieter machine.
        if fatal.values().all(|cause| cause == session::TOO_DEEP) {
            ["summary", "code"].iter().zip(&parts).try_for_each(|(name, part)| self.cache.write(name, part))?;
            if !self.is_outline {
                self.cache.sweep();
            }
        }
        Ok(parts)
    }

    fn part<'a, T: DeserializeOwned>(&self, slot: &'a OnceLock<T>, name: &str, place: usize) -> Result<&'a T> {
        if let Some(part) = slot.get() {
            return Ok(part);
        }
        let indexed = || postcard::from_bytes(self.index()?.get(place).map_or(&[], Vec::as_slice)).into_diagnostic();
        let part = self.cache.read(name).map_or_else(indexed, Ok)?;
        Ok(slot.get_or_init(|| part))
    }

    /// The same app with its functions and nothing of their code, if that is much quicker to read.
    pub fn outline(&self) -> Option<App> {
        let Session { sandboxes, origin, .. } = &self.session;
        let format = format_of(origin.own_file().filter(|_| !self.cache.path("code").is_file())?);
        matches!(format, Format::Dotnet | Format::Dex | Format::Apk | Format::Jar).then(|| App {
            name: self.name.clone(),
            sha256: self.sha256.clone(),
            cache: self.cache.within("outline"),
            session: Session::new(sandboxes.clone(), origin.clone()),
            is_outline: true,
            notes: self.notes.clone(),
            summary: OnceLock::new(),
            code: OnceLock::new(),
        })
    }

    /// Says what is going on, if the target is large and not yet indexed.
    pub fn announce(&self, progress: &Progress) {
        if !self.cache.path("summary").is_file() && self.session.size() > 8 << 20 {
            progress(&format!("indexing {}", self.name));
        }
    }

    pub fn summary(&self) -> Result<&Summary> {
        self.part(&self.summary, "summary", 0)
    }

    /// What to tell a reader who may be looking for the functions of a native member.
    pub fn machine_code(&self) -> Result<Option<String>> {
        let first = self.summary()?.facts.get(&Topic::NativeLibraries).and_then(|all| all.first());
        Ok(first
            .map(|one| format!("Machine code is read one file at a time, as in '{}!{:.200}'.", self.name, one.name)))
    }

    pub fn code(&self) -> Result<&Code> {
        self.part(&self.code, "code", 1)
    }

    pub fn record(&self, function: u32) -> Result<&formats::Function> {
        self.code()?.functions.get(function as usize).ok_or_else(|| miette!(code = "cache", "the index is damaged"))
    }

    pub fn references_from(&self, function: u32) -> Result<&[Reference]> {
        let all = &self.code()?.references;
        let rest = &all[all.partition_point(|reference| reference.from < function)..];
        Ok(&rest[..rest.partition_point(|reference| reference.from == function)])
    }

    /// The member that holds a function's code.
    pub fn file(&self, function: u32) -> Result<&(String, Format)> {
        let record = self.record(function)?;
        let files = &self.code()?.files;
        record.file.and_then(|file| files.get(file as usize)).ok_or_else(|| {
            let help = "`xrefs` shows its users";
            let name = &self.name;
            miette!(code = "imported_function", help = help, "{name} calls {} and has no code for it", record.name)
        })
    }

    pub fn disassemble(&self, function: u32) -> Result<Vec<Instruction>> {
        self.session.value(&Request::Listing(self.file(function)?.clone(), self.record(function)?.clone()))
    }

    pub fn entrance(&self, function: u32) -> Result<Entrance> {
        self.session.value(&Request::Entrance(self.file(function)?.clone(), self.record(function)?.clone()))
    }

    /// The most readable form: from an outside decompiler if one is installed, and else from reprove's own.
    pub fn source(&self, function: u32) -> Result<Source> {
        let note = match self.decompile_outside(function) {
            Ok(source) => return Ok(source),
            Err(note) => note,
        };
        let mut source = self.own_source(function)?;
        if self.record(function)?.kind == FunctionKind::Declaration {
            source.limitations.push("It is abstract or in machine code, and has no body here.".into());
        } else {
            source.limitations.extend(note);
        }
        Ok(source)
    }

    /// As [`Self::source`], with no outside program.
    pub fn own_source(&self, function: u32) -> Result<Source> {
        let file = self.file(function)?;
        let record = self.record(function)?;
        let files = vec![file.clone()];
        self.session.value(&Request::Source(files, formats::Function { file: Some(0), ..record.clone() }))
    }

    pub fn bytes(&self, member: &str) -> Result<Vec<u8>> {
        Ok(self.session.ask(&Request::Bytes(member.to_owned()))?.pop().unwrap_or_default())
    }

    /// A member as text, with Android's binary XML and WebAssembly decoded. `None` for other binary files.
    pub fn text(&self, member: &str) -> Result<Option<String>> {
        self.session.value(&Request::Text(member.to_owned()))
    }

    /// The target's name as a member, if it is one file that is no archive.
    pub fn single(&self) -> Result<Option<String>> {
        self.session.value(&Request::Single)
    }

    /// Where the patterns are in the bytes of every member, and whether there are more.
    pub fn search(&self, patterns: &[Pattern]) -> Result<(Vec<Hit>, bool)> {
        self.session.value(&Request::Search(patterns.iter().map(|pattern| pattern.bytes.clone()).collect()))
    }

    /// The SHA-256 of each member that is no archive.
    pub fn hashes(&self) -> Result<BTreeMap<String, [u8; 32]>> {
        self.session.value(&Request::Hashes)
    }

    /// Writes the members below `folder`, which must be new or empty. With `sources`, a script's originals
    /// and a bundle's modules go in folders beside it.
    pub fn extract(&self, folder: &Path, sources: bool) -> Result<Written> {
        let mut modules = Vec::new();
        if sources {
            let code = self.code()?;
            let is_bundled = |one: &&formats::Function| {
                one.kind == FunctionKind::Module && one.file.is_some_and(|file| code.files[file as usize].0 != one.name)
            };
            modules.extend(code.functions.iter().filter(is_bundled).cloned());
        }
        let sources = sources.then(|| self.code().map(|code| (code.files.clone(), modules))).transpose()?;
        writing::into_folder(folder, |write| self.session.stream(&Request::Extract(sources), write))
    }

    /// Writes the members into the workspace of a sandbox, where they can be run.
    pub fn unpack(&self, sandbox: &Sandbox) -> Result<()> {
        self.session.ask_in(sandbox, &Request::Unpack)
    }

    /// The innermost function of a script at this position.
    pub fn function_at(&self, file: &str, at: Position) -> Result<Option<u32>> {
        let code = self.code()?;
        let file = code.files.iter().position(|(path, _)| path == file).map(|file| file as u32);
        let holds = |(_, one): &(u32, &formats::Function)| {
            one.file == file && one.kind != FunctionKind::Type && (one.extent[0]..one.extent[1]).contains(&at)
        };
        let innermost = |(_, one): &(u32, &formats::Function)| (one.size, one.kind == FunctionKind::Module);
        Ok((0..).zip(&code.functions).filter(holds).min_by_key(innermost).map(|(place, _)| place))
    }
}
