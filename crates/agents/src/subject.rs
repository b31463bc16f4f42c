//! The files that a task may study: the target, or the files in it when it is a folder.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use miette::{Result, miette};
use tools::{Context, Files, HostFiles};

use crate::event::Order;
use crate::workspace::relative;

const MAX_PACKAGE_FILES: usize = 500;

pub struct Subject {
    /// The target's folder: the target itself, or the folder that it is in.
    folder: PathBuf,
    /// By the names that agents use.
    pub files: BTreeMap<String, PathBuf>,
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
            return Ok(Subject { folder, files: [(order.target.clone(), path.clone())].into() });
        }
        let names = HostFiles::new(path).list(".")?;
        Ok(Subject {
            files: names.into_iter().map(|name| (name.clone(), path.join(name))).collect(),
            folder: path.clone(),
        })
    }

    /// The files that a package's `names` stand for. A folder stands for the files in it.
    pub fn select(&self, names: &[String]) -> Result<BTreeMap<String, PathBuf>> {
        let mut selected = BTreeMap::new();
        for given in names {
            let name = relative(given);
            let within = |file: &&String| name.is_empty() || **file == name || file.starts_with(&format!("{name}/"));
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
        Ok(selected)
    }

    /// Whether the user's choice of target covers `path`. Any other file needs their approval.
    pub fn covers(&self, path: &Path) -> bool {
        self.files.values().any(|file| file == path)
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
