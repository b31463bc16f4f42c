//! A rebuild: its files, how they are built, and the shortcuts that it may not take.

mod barred;
mod built;
mod bytecode;
mod includes;
mod language;
mod literals;
pub(crate) mod screen;
mod script;
pub(crate) mod watch;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use miette::{Report, Result, miette};
use sha2::{Digest, Sha256};

pub(crate) use self::built::{Built, Sanitized};
use self::language::Language;
pub(crate) use self::script::squeeze;

const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 512 << 20;
/// Where a rebuild's files are, in the sandboxes that build and run it.
const SOURCES: &str = "/work/src";
/// What a runner prints, before the reason, when it stops a shortcut.
const REFUSAL: &str = "reprove refuses: ";

/// The caller's files.
pub trait Files {
    fn read(&self, path: &str) -> Result<Vec<u8>>;
    /// The plain files in a folder and below, relative to it; `None` if the path is no folder.
    fn list(&self, folder: &str) -> Result<Option<Vec<String>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Source(Language),
    /// A library or a program, or a script with a `#!` line.
    Ready,
    /// The user's own command, which writes `$OUT`.
    Command(String),
}

#[derive(Clone, Debug)]
pub struct Rebuild {
    /// As the caller named it.
    name: String,
    kind: Kind,
    symbol: Option<String>,
    /// The folder that `files` are relative to.
    folder: PathBuf,
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// Empty for a folder.
    main: PathBuf,
    /// Libraries that count as part of the original.
    barred: Vec<crate::Original>,
}

impl Rebuild {
    /// Reads a file and the local files that it includes or imports; or, with `build`, a folder.
    pub fn gather(from: &dyn Files, path: &str, symbol: Option<&str>, build: Option<&str>) -> Result<Self> {
        let name = path.to_owned();
        let symbol = symbol.map(str::to_owned);
        let kind = build.map(|build| Kind::Command(build.into()));
        let mut rebuild = Self {
            name,
            kind: Kind::Ready,
            symbol,
            folder: path.into(),
            files: BTreeMap::new(),
            main: PathBuf::new(),
            barred: Vec::new(),
        };
        if let Some(listed) = from.list(path)? {
            let help = "give --build a command that writes the library or program to $OUT, or name one source file";
            rebuild.kind =
                kind.ok_or_else(|| miette!(code = "bad_rebuild", help = help, "the rebuild {path} is a folder"))?;
            let is_source =
                |file: &&String| !["target/", "node_modules/", "checks/"].iter().any(|folder| file.starts_with(folder));
            for file in listed.iter().filter(is_source) {
                rebuild.add(file.into(), from.read(&format!("{path}/{file}"))?)?;
            }
            return Ok(rebuild);
        }
        let bytes = from.read(path)?;
        rebuild.main = Path::new(path).file_name().unwrap_or_default().into();
        rebuild.folder.pop();
        let language = Language::of(&rebuild.main).filter(|_| !bytes.starts_with(b"\x7fELF"));
        let is_runnable = [&b"\x7fELF"[..], b"MZ", b"#!"].iter().any(|magic| bytes.starts_with(magic));
        let ready = (is_runnable || bytecode::recognise(&bytes).is_some()).then_some(Kind::Ready);
        rebuild.kind = kind.or(language.map(Kind::Source)).or(ready).ok_or_else(|| {
            let help = "give C, C++, Rust, Python, JavaScript, TypeScript, Java or C# source, a built file, or --build";
            let what = if bytes.is_empty() { "is empty" } else { "is of no known kind" };
            miette!(code = "bad_rebuild", help = help, "the rebuild {path} {what}")
        })?;
        let mut pending = vec![(rebuild.main.clone(), bytes)];
        while let Some((file, bytes)) = pending.pop() {
            for named in
                language.into_iter().flat_map(|language| includes::named(language, &file, &bytes)).map(|it| tidy(&it))
            {
                let known = named == file
                    || rebuild.files.contains_key(&named)
                    || pending.iter().any(|(file, _)| *file == named);
                // What is not there is the system's, or is for the compiler to complain of.
                if !known && let Ok(bytes) = from.read(&rebuild.folder.join(&named).to_string_lossy()) {
                    pending.push((named, bytes));
                }
            }
            rebuild.add(file, bytes)?;
        }
        Ok(rebuild)
    }

    /// C source that is in no file.
    pub fn from_c(name: &str, source: String) -> Self {
        let own = Path::new(name).file_name().filter(|_| name.ends_with(".c"));
        let (main, kind): (PathBuf, _) = (own.unwrap_or("rebuild.c".as_ref()).into(), Kind::Source(Language::C));
        let files = BTreeMap::from([(main.clone(), source.into_bytes())]);
        Self { name: name.into(), kind, symbol: None, folder: PathBuf::new(), files, main, barred: Vec::new() }
    }

    fn add(&mut self, file: PathBuf, bytes: Vec<u8>) -> Result<()> {
        self.files.insert(file, bytes);
        if self.files.len() > MAX_FILES || self.files.values().map(Vec::len).sum::<usize>() > MAX_BYTES {
            let (name, help) = (&self.name, "name a folder that holds only the rebuild");
            return Err(miette!(
                code = "too_large",
                help = help,
                "{name} is over the limit of {MAX_FILES} files or 512 MiB"
            ));
        }
        Ok(())
    }

    /// The SHA-256 of each file, by the path at which it was read.
    pub fn hashes(&self) -> BTreeMap<String, String> {
        let path = |file| host::slashed(tidy(&self.folder.join(file)));
        self.files.iter().map(|(file, bytes)| (path(file), hex::encode(Sha256::digest(bytes)))).collect()
    }

    /// A file's path inside a sandbox. The root is deep enough for every `../` in an include.
    fn place(&self, file: &Path) -> String {
        let ups = |file: &PathBuf| file.components().take_while(|part| *part == Component::ParentDir).count();
        let root = PathBuf::from(SOURCES.to_owned() + &"/_".repeat(self.files.keys().map(ups).max().unwrap_or(0)));
        host::slashed(tidy(&root.join(file)))
    }

    pub(crate) fn is_c_or_cpp(&self) -> bool {
        matches!(self.kind, Kind::Source(Language::C | Language::Cpp))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn symbol(&self) -> Option<&str> {
        self.symbol.as_deref()
    }

    /// As [`Self::quote`], where `place` gives only the last part of the path.
    pub(crate) fn quote_by_name(&self, place: &str) -> Option<String> {
        let (name, line) = place.rsplit_once(':')?;
        let file = self.files.keys().find(|file| file.file_name() == Path::new(name).file_name())?;
        self.quote(&format!("{}:{line}", self.place(file)))
    }

    /// `file:line: text`, from `path:line` in a sandbox. `None` if the file is not the rebuild's own.
    pub(crate) fn quote(&self, place: &str) -> Option<String> {
        let (path, line) = place.split(" (").next()?.rsplit_once(':')?;
        let (file, bytes) =
            self.files.iter().find(|(file, _)| Path::new(&self.place(file)) == tidy(Path::new(path)))?;
        let text = String::from_utf8_lossy(bytes);
        let text = text.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?.trim();
        Some(format!("{}:{line}: {}", file.display(), crate::report::abridge(text)))
    }
}

/// Without `.`, and without any `..` that can be taken back.
fn tidy(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match (part, parts.last()) {
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}

pub(crate) fn refusal(reason: &str) -> Report {
    let help = "a rebuild must do the work itself, in its own source";
    miette!(code = "shortcut", help = help, "the rebuild is refused: it {reason}")
}

/// Whether an import starts another program, which could be the original.
pub(crate) fn starts_programs(import: &str) -> bool {
    ["system", "popen"].contains(&import) || ["execl", "execv", "posix_spawn"].iter().any(|it| import.starts_with(it))
}

/// Each list is the imports that one side's function can reach. What the original starts, the rebuild may.
pub(crate) fn refuse_starting_programs(ours: &[String], theirs: &[String]) -> Result<()> {
    match theirs.iter().find(|import| starts_programs(import)) {
        Some(import) if !ours.iter().any(|import| starts_programs(import)) => {
            Err(refusal(&format!("imports {import}, with which it could load or start the original")))
        }
        _ => Ok(()),
    }
}

/// The refusal that a runner's last words hold, if any; or the import that it could not go on without.
pub(crate) fn refusal_in(said: &str) -> Option<Report> {
    if let Some(what) = said.split_once(crate::harness::guest::LACKS).and_then(|(_, what)| what.lines().next()) {
        let help = "declare its prototype to stub it, such as --declare 'DWORD __stdcall GetTickCount(void)'";
        return Some(miette!(code = "missing_import", help = help, "{what}, which is neither provided nor stubbed"));
    }
    said.split_once(REFUSAL).map(|(_, reason)| refusal(reason.lines().next().unwrap_or_default()))
}
