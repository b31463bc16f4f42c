//! The files that a task may study: the target, or the files in it when it is a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use miette::{Result, miette};
use settings::secrets;
use target::formats::Format;
use tools::Context;

use crate::event::Order;
use crate::workspace::{MAX_IMPORTED_FILE_BYTES, relative};

const MAX_PACKAGE_FILES: usize = 20_000;
const MAX_FOLDER_ENTRIES: usize = 100_000;
/// Keys are kept in small files, such as `.env`.
const SEARCHED_FOR_KEYS_BYTES: u64 = 1 << 20;

pub struct Subject {
    /// The target's folder: the target itself, or the folder that it is in.
    folder: PathBuf,
    /// By the names that agents use.
    pub files: BTreeMap<String, PathBuf>,
    /// The `--into` folder, where the target is a folder too. They may share files.
    into: Option<PathBuf>,
}

/// Whether a file only goes with another of `files`: a script's source map, or an asar's unpacked member.
pub fn is_companion(name: &str, files: &BTreeMap<String, PathBuf>) -> bool {
    let owner = name.split_once(".unpacked/").map(|(archive, _)| archive).or(name.strip_suffix(".map"));
    owner.is_some_and(|owner| files.contains_key(owner))
}

impl Subject {
    pub fn of(context: &Context, order: &Order) -> Result<Subject> {
        let path = &order.target_path;
        if !path.exists() || context.file_hash(path) != order.target_sha256 {
            let help = "start a new task: this one's evidence is about the old file";
            return Err(miette!(code = "target_changed", help = help, "{} has changed or is gone", path.display()));
        }
        if order.target_sha256.is_some() {
            let folder = path.parent().unwrap_or(path).to_owned();
            let mut files = BTreeMap::from([(order.target.clone(), path.clone())]);
            let beside = |end| Some(path.with_added_extension(end)).filter(|path| !path.is_symlink());
            match target::format_of(path) {
                Format::JavaScript => {
                    files.extend(
                        beside("map").filter(|map| map.is_file()).map(|map| (format!("{}.map", order.target), map)),
                    );
                }
                Format::Asar => {
                    let unpacked =
                        beside("unpacked").and_then(|folder| target::files_below(&folder).ok()).unwrap_or_default();
                    files.extend(
                        unpacked.into_iter().map(|(name, file)| (format!("{}.unpacked/{name}", order.target), file)),
                    );
                }
                _ => {}
            }
            return Ok(Subject { folder, files, into: None });
        }
        let mut files = BTreeMap::new();
        let walk = walkdir::WalkDir::new(path)
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !host::is_bookkeeping(entry.file_name()));
        for (count, entry) in walk.enumerate() {
            let entry =
                entry.map_err(|error| miette!(code = "unreadable_file", help = "check its permissions", "{error}"))?;
            if count > MAX_FOLDER_ENTRIES {
                let help = "give a smaller folder, or one file";
                let path = path.display();
                return Err(miette!(code = "too_large", help = help, "{path} holds over {MAX_FOLDER_ENTRIES} files"));
            }
            let name =
                entry.path().strip_prefix(path).ok().and_then(Path::to_str).filter(|_| entry.file_type().is_file());
            files.extend(name.map(|name| (host::slashed(name), entry.path().to_owned())));
        }
        if files.is_empty() {
            return Err(miette!(code = "unreadable_file", help = "check the path", "{} holds no file", path.display()));
        }
        Ok(Subject { folder: path.clone(), files, into: order.into.clone() })
    }

    /// The files that a package's `names` stand for. A folder stands for the files in it.
    /// A member stands for its archive, and a file brings its companions. The user's secrets are left out.
    pub fn select(&self, names: &[String]) -> Result<BTreeMap<String, PathBuf>> {
        let mut selected = BTreeMap::new();
        for given in names {
            let mut name = relative(given);
            let archive =
                name.match_indices('!').map(|(end, _)| end).find(|end| self.files.contains_key(&name[..*end]));
            name.truncate(archive.filter(|_| !self.files.contains_key(&name)).unwrap_or(usize::MAX));
            let is_own =
                |rest: &str| ["", ".map"].contains(&rest) || rest.starts_with('/') || rest.starts_with(".unpacked/");
            let within = |file: &&String| name.is_empty() || file.strip_prefix(&name).is_some_and(is_own);
            let found: Vec<_> = self.files.iter().filter(|(file, _)| within(file)).collect();
            if found.is_empty() {
                selected.insert(name.clone(), self.neighbour(&name)?);
            }
            selected.extend(found.into_iter().map(|(name, path)| (name.clone(), path.clone())));
        }
        if selected.is_empty() || selected.len() > MAX_PACKAGE_FILES {
            let count = selected.len();
            return Err(miette!(code = "bad_package", "a package takes 1 to {MAX_PACKAGE_FILES} files, not {count}"));
        }
        let unignored = self.unignored();
        selected.retain(|name, path| !self.is_withheld(name, path, &unignored));
        if selected.is_empty() {
            return Err(miette!(
                code = "bad_package",
                "those files hold the user's secrets, which no sandbox may have"
            ));
        }
        Ok(selected)
    }

    /// The `--into` folder, if it is the user's work. A target that lies below it is not that.
    fn users_folder(&self) -> Option<&PathBuf> {
        self.into.as_ref().filter(|into| into.starts_with(&self.folder))
    }

    /// The user's files that git does not ignore.
    fn unignored(&self) -> BTreeSet<PathBuf> {
        let Some(folder) = self.users_folder() else { return BTreeSet::new() };
        crate::workspace::unignored(folder).flatten().map(|entry| entry.into_path()).collect()
    }

    /// A secret in a target is there to be studied, unless it is a key that reprove knows, or is in the user's folder.
    /// The user's texts that git ignores are withheld too. A program among those is a target's.
    fn is_withheld(&self, name: &str, path: &Path, unignored: &BTreeSet<PathBuf>) -> bool {
        if self.into.as_ref().is_some_and(|into| path.starts_with(into)) && secrets::is_file_name(name) {
            return true;
        }
        let is_users = self.users_folder().is_some_and(|folder| path.starts_with(folder));
        let most = if is_users { MAX_IMPORTED_FILE_BYTES } else { SEARCHED_FOR_KEYS_BYTES };
        if !path.metadata().is_ok_and(|file| file.len() <= most) {
            return false;
        }
        let Ok(bytes) = std::fs::read(path) else { return false };
        if !is_users {
            return settings::holds_key(&bytes);
        }
        let is_ignored_text = !unignored.contains(path) && !bytes.contains(&0);
        is_ignored_text || secrets::in_file(name, &bytes).is_some()
    }

    /// Whether the user's choice of target covers `path`. Any other file needs their approval.
    pub fn covers(&self, path: &Path) -> bool {
        let name = path.strip_prefix(&self.folder).ok().map(host::slashed);
        name.and_then(|name| self.files.get(&name)).into_iter().chain(self.files.values()).any(|file| file == path)
    }

    /// A plain file in the target's folder, with links followed.
    fn neighbour(&self, name: &str) -> Result<PathBuf> {
        let plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let real = self.folder.join(name).canonicalize().ok();
        real.filter(|real| plain && real.starts_with(&self.folder) && real.is_file()).ok_or_else(|| {
            let help = format!("name files relative to the target's folder:\n{}", self.listing());
            miette!(code = "bad_package", help = help, "{name:?} is not a file in the target's folder")
        })
    }

    /// The names and sizes of the first files, for a prompt.
    pub fn listing(&self) -> String {
        const SHOWN: usize = 100;
        let line = |(name, path): (&String, &PathBuf)| {
            format!("- {name} ({} bytes)\n", path.metadata().map_or(0, |metadata| metadata.len()))
        };
        let more = self.files.len().checked_sub(SHOWN + 1).map(|more| format!("- and {} more\n", more + 1));
        self.files.iter().take(SHOWN).map(line).chain(more).collect()
    }
}
