//! The members of a target, with archives opened as they are needed. `outer!inner` is a member of an archive.

mod archives;
mod asar;
pub(crate) mod carried;
pub(crate) mod cursor;
mod squashfs;
mod zstd;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::ops::{Deref, Range};
use std::rc::Rc;

use miette::{Report, Result, miette};
use serde::{Deserialize, Serialize};

use crate::{Format, HEAD_BYTES, folder_of};

/// For all the archives of one target together.
pub const MAX_EXPANDED_BYTES: u64 = 2 << 30;
pub const MAX_MEMBER_BYTES: u64 = 1 << 30;
pub const MAX_ENTRIES: usize = 200_000;
/// Archives within archives.
const MAX_DEPTH: usize = 8;
const MAX_LINKS: usize = 8;

/// A file that the host will hand over if it is asked to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostFile {
    pub path: String,
    pub size: u64,
    pub format: Format,
    pub executable: bool,
}

/// Gives the bytes of the host's file at this place in its list.
pub type Fetch = Box<dyn Fn(usize) -> Result<Vec<u8>>>;

/// A shared piece of a buffer.
#[derive(Clone)]
pub struct Bytes(Rc<Vec<u8>>, Range<usize>);

impl Bytes {
    pub(crate) fn slice(&self, start: u64, size: u64) -> Option<Self> {
        let end = start.checked_add(size).filter(|end| *end <= self.len() as u64)?;
        Some(Self(self.0.clone(), self.1.start + start as usize..self.1.start + end as usize))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        let whole = 0..bytes.len();
        Self(Rc::new(bytes), whole)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[derive(Clone)]
enum Content {
    Host(usize),
    Held(Bytes),
    Zipped(Rc<RefCell<zip::ZipArchive<Cursor<Bytes>>>>, Bytes, usize),
    /// To this path, from the member's own folder.
    Link(String),
    /// Listed, but not to be had, for this reason.
    Missing(String),
}

#[derive(Clone)]
pub struct Member {
    pub size: u64,
    pub format: Format,
    pub executable: bool,
    depth: usize,
    content: Content,
}

impl Member {
    fn new(size: u64, format: Format, content: Content) -> Self {
        Self { size, format, executable: false, depth: 0, content }
    }

    pub(crate) fn holding(name: &str, bytes: Bytes) -> Self {
        Self::new(bytes.len() as u64, Format::of(name, &bytes[..bytes.len().min(HEAD_BYTES)]), Content::Held(bytes))
    }

    fn link(to: String) -> Self {
        Self::new(0, Format::Link, Content::Link(to))
    }

    pub fn leads_to(&self) -> Option<&str> {
        if let Content::Link(to) = &self.content { Some(to) } else { None }
    }

    pub(crate) fn why_missing(&self) -> Option<&str> {
        if let Content::Missing(why) = &self.content { Some(why) } else { None }
    }
}

/// What the archives of one target have expanded to so far.
#[derive(Default)]
struct Budget {
    bytes: u64,
    entries: usize,
}

fn too_large(what: String) -> Report {
    miette!(code = "too_large", help = "take out the part to study with another tool", "{what}")
}

impl Budget {
    /// Counts an entry by the size that it declares, before any of it is expanded.
    fn admit(&mut self, size: u64) -> Result<()> {
        (self.bytes, self.entries) = (self.bytes.saturating_add(size), self.entries + 1);
        Err(too_large(match () {
            () if self.entries > MAX_ENTRIES => format!("it holds more than the limit of {MAX_ENTRIES} entries"),
            () if size > MAX_MEMBER_BYTES => "a member expands to more than the limit of 1 GiB".into(),
            () if self.bytes > MAX_EXPANDED_BYTES => "it expands to more than the limit of 2 GiB".into(),
            () => return Ok(()),
        }))
    }
}

pub struct Tree {
    members: BTreeMap<String, Member>,
    opened: BTreeSet<String>,
    budget: Budget,
    fetch: Fetch,
    last_fetched: Option<(usize, Bytes)>,
    /// What opening archives has to disclose.
    pub notes: Vec<String>,
}

impl Tree {
    pub fn new(files: Vec<HostFile>, fetch: Fetch) -> Self {
        let member = |(place, HostFile { path, size, format, executable })| {
            (path, Member { executable, ..Member::new(size, format, Content::Host(place)) })
        };
        let members = files.into_iter().enumerate().map(member).collect();
        Self {
            members,
            opened: BTreeSet::new(),
            budget: Budget::default(),
            fetch,
            last_fetched: None,
            notes: Vec::new(),
        }
    }

    /// A member of what is open already.
    pub fn get(&self, path: &str) -> Option<&Member> {
        self.members.get(path)
    }

    /// The members of what is open already whose paths start with `prefix`.
    pub fn below<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a Member)> {
        self.members.range(prefix.to_owned()..).take_while(move |(path, _)| path.starts_with(prefix))
    }

    /// Opens the archives on the way to `path`.
    pub fn reach(&mut self, path: &str) -> Result<()> {
        for (end, _) in path.match_indices('!') {
            if self.members.contains_key(&path[..end]) {
                self.open(&path[..end])?;
            }
        }
        Ok(())
    }

    /// The path of the member that `path` is, or that it is a link to.
    pub fn follow(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            match self.members.get(&path)?.leads_to() {
                Some(to) => path = join(folder_of(&path), to)?,
                None => return Some(path),
            }
        }
        None
    }

    pub fn bytes(&mut self, path: &str) -> Result<Bytes> {
        self.reach(path)?;
        let member = self.follow(path).and_then(|path| self.members.get(&path));
        let member = member.ok_or_else(|| miette!(code = "unknown_member", "there is no such member"))?;
        match &member.content {
            Content::Host(place) => {
                let kept = self.last_fetched.take().filter(|(last, _)| last == place);
                let fetched = kept.map_or_else(|| (self.fetch)(*place).map(|bytes| (*place, bytes.into())), Ok)?;
                Ok(self.last_fetched.insert(fetched).1.clone())
            }
            Content::Held(bytes) => Ok(bytes.clone()),
            Content::Zipped(zip, whole, place) => archives::unzip(&mut zip.borrow_mut(), whole, *place),
            Content::Link(why) | Content::Missing(why) => Err(miette!(code = "unreadable_file", "{why}")),
        }
    }

    /// Adds the members of an archive, the originals in a script's source map, an assembly's resources, a
    /// module's memory, or what a program carries.
    pub fn open(&mut self, path: &str) -> Result<()> {
        let Some(&Member { format, depth, .. }) = self.members.get(path).filter(|_| !self.opened.contains(path)) else {
            return Ok(());
        };
        if depth >= MAX_DEPTH {
            return Err(too_large(format!("its archives are nested more than the limit of {MAX_DEPTH} deep")));
        }
        let bytes = self.bytes(path)?;
        let held = |files: Vec<(String, Vec<u8>)>| {
            let member = |(name, bytes): (String, Vec<u8>)| {
                let member = Member::holding(&name, bytes.into());
                (name, member)
            };
            files.into_iter().map(member).collect()
        };
        let found: Vec<(String, Member)> = match format {
            Format::Asar => asar::members(&bytes, &mut self.budget, |name| {
                self.members.get(&format!("{path}.unpacked/{name}")).cloned()
            })?,
            Format::JavaScript => {
                let modules =
                    crate::javascript::embedded_wasm(&bytes).into_iter().map(|(name, _, module)| (name, module));
                held(crate::javascript::originals(self, path, &bytes)?.into_iter().chain(modules).collect())
            }
            Format::Native => carried::members(&bytes, &mut self.budget)?,
            Format::Wasm => held(crate::wasm::memory(&bytes)?),
            Format::Dotnet => held(crate::dotnet::resources(&bytes)?),
            _ if format.is_archive() => archives::members(format, path, bytes, &mut self.budget)?,
            _ => Vec::new(),
        };
        let mut repeated = 0;
        for (name, member) in found {
            let name = format!("{path}!{}", name.trim_start_matches("./"));
            repeated += usize::from(self.members.insert(name, Member { depth: depth + 1, ..member }).is_some());
        }
        if repeated > 0 {
            self.notes.push(format!("{path} repeats {repeated} names; the last entry of each is the one read."));
        }
        self.opened.insert(path.to_owned());
        Ok(())
    }
}

/// The member that `relative` names from `folder`, unless it leads out of their archive or of the target.
pub fn join(folder: &str, relative: &str) -> Option<String> {
    let (root, within) = folder.split_at(folder.rfind('!').map_or(0, |at| at + 1));
    let mut parts = Vec::new();
    for part in if relative.starts_with('/') { "" } else { within }.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    Some(format!("{root}{}", parts.join("/")))
}

/// Whether a member's name stays below the folder that it is written to, on any system.
pub fn is_safe(name: &str) -> bool {
    let has_drive = name.as_bytes().get(1) == Some(&b':') && name[2..].starts_with(['/', '\\']);
    !name.is_empty()
        && !name.starts_with(['/', '\\'])
        && !has_drive
        && !name.contains('\0')
        && name.split(['/', '\\']).all(|part| part != "..")
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use super::*;

    #[test]
    fn a_safe_name_has_only_plain_parts_and_a_join_stays_in_its_archive() {
        let pieces = ["a", "/", "..", ".", "\\", "é", "c:", "!"];
        for seed in 0..40_000_usize {
            let name: String = (0..5).map(|place| pieces[seed >> (3 * place) & 7]).collect();
            let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            assert!(!is_safe(&name) || Path::new(&name).components().all(is_plain), "{name}");
            assert!(join("x.zip!lib/", &name).is_none_or(|path| path.starts_with("x.zip!")), "{name}");
        }
        assert!(is_safe("a/..b/c.."));
    }
}
