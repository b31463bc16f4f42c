//! A source file and the files that it includes. Only these are shown to the compiler, so they are all that
//! a verdict can depend on.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use miette::{Result, miette};

use super::command::Recipe;
use super::tokens::{Class, tokens};

const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 256 << 20;
const UNITS: [&str; 6] = ["c", "cc", "cpp", "cxx", "c++", "cp"];
const HEADERS: [&str; 9] = ["h", "hh", "hpp", "hxx", "inl", "inc", "ipp", "tcc", "def"];

fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a file is compiled by itself.
pub fn is_unit(path: &str) -> bool {
    UNITS.contains(&extension(path).as_str())
}

/// Whether a file is C or C++, headers included.
pub fn is_source(path: &str) -> bool {
    is_unit(path) || HEADERS.contains(&extension(path).as_str())
}

/// One file, read once however many include it.
#[derive(Debug)]
pub struct Source {
    pub bytes: Vec<u8>,
    pub sha256: String,
    /// What it may include.
    named: Vec<String>,
}

type ByPath<'a, T> = Box<dyn Fn(&str) -> T + 'a>;

/// The caller's files, by paths relative to one folder.
pub struct Folder<'a> {
    read: ByPath<'a, Result<Vec<u8>>>,
    /// Finds a file whose path differs only in case, as a compiler under Wine would.
    respell: ByPath<'a, Option<String>>,
    known: BTreeMap<String, Option<Arc<Source>>>,
}

#[derive(Clone, Debug)]
pub struct Sources {
    pub main: String,
    pub files: BTreeMap<String, Arc<Source>>,
}

impl Source {
    fn new(path: &str, bytes: Vec<u8>) -> Self {
        use sha2::Digest;
        let is_text = !["o", "obj"].contains(&extension(path).as_str());
        let text = if is_text { super::decode(&bytes) } else { String::new() };
        let mut named = Vec::new();
        for directive in tokens(&text).iter().filter(|token| token.class == Class::Directive) {
            let text = directive.text.trim_start();
            let name = text.split(['"', '<', '>']).nth(1).unwrap_or_default().replace("\\\\", "/").replace('\\', "/");
            // A macro may name a header for a later `#include MACRO`.
            if text.starts_with("include")
                || (["define", "if", "elif"].iter().any(|it| text.starts_with(it)) && is_source(&name))
            {
                named.push(name);
            }
        }
        named.retain(|name| !name.is_empty() && !name.starts_with('/'));
        Self { sha256: hex::encode(sha2::Sha256::digest(&bytes)), bytes, named }
    }
}

/// Without `.`, and without any `..` that can be taken back.
pub(super) fn tidy(path: &Path) -> String {
    let mut parts = Vec::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match (part, parts.last()) {
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    host::slashed(parts.into_iter().collect::<PathBuf>())
}

impl<'a> Folder<'a> {
    pub fn new(read: impl Fn(&str) -> Result<Vec<u8>> + 'a, respell: impl Fn(&str) -> Option<String> + 'a) -> Self {
        Self { read: Box::new(read), respell: Box::new(respell), known: BTreeMap::new() }
    }

    pub fn file(&mut self, path: &str) -> Result<Arc<Source>> {
        if let Some(Some(known)) = self.known.get(path) {
            return Ok(known.clone());
        }
        let read = (self.read)(path).map(|bytes| Arc::new(Source::new(path, bytes)));
        self.known.insert(path.to_owned(), read.as_ref().ok().cloned());
        read
    }

    /// What is not there is the toolchain's, or is for the compiler to complain of.
    fn find(&mut self, path: &str) -> Option<(String, Arc<Source>)> {
        let is_missing = self.known.get(path).is_some_and(Option::is_none);
        let exact = if is_missing { None } else { self.file(path).ok() };
        exact.map(|source| (path.to_owned(), source)).or_else(|| {
            let other = (self.respell)(path)?;
            self.file(&other).ok().map(|source| (other, source))
        })
    }

    pub fn gather(&mut self, main: &str, recipe: &Recipe) -> Result<Sources> {
        let main = tidy(Path::new(main));
        let folders: Vec<String> = recipe.folders().into_iter().filter(|folder| !folder.starts_with('/')).collect();
        let first = self.file(&main)?;
        let mut sources = Sources { files: BTreeMap::from([(main.clone(), first.clone())]), main: main.clone() };
        let forced = recipe.forced().into_iter().filter(|name| !name.starts_with('/')).collect();
        let mut pending = vec![(main.clone(), first.named.clone()), (String::new(), forced)];
        let mut size = 0;
        // Microsoft's compiler also looks beside the files that did the including.
        let outermost = Path::new(&main).parent().unwrap_or(Path::new(""));
        while let Some((file, named)) = pending.pop() {
            let beside = Path::new(&file).parent().unwrap_or(Path::new(""));
            let places = [beside, outermost].into_iter().chain(folders.iter().map(Path::new));
            for path in places.flat_map(|place| named.iter().map(move |name| tidy(&place.join(name)))) {
                let Some((real, source)) = self.find(&path) else { continue };
                if sources.files.insert(real.clone(), source.clone()).is_none() {
                    size += source.bytes.len();
                    pending.push((real, source.named.clone()));
                }
            }
            if sources.files.len() > MAX_FILES || size > MAX_BYTES {
                let help = "move the compiler's own headers to a toolchain folder";
                return Err(miette!(
                    code = "too_large",
                    help = help,
                    "{main} includes over {MAX_FILES} files or 256 MiB"
                ));
            }
        }
        Ok(sources)
    }
}
