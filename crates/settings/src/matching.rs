//! The `[match]` table of `reprove.toml`: how a project's sources are compiled for the byte oracle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{Report, Result, miette};
use serde::Deserialize;

use crate::Settings;

/// The name among the toolchains under which the Wine prefix is shown.
pub const WINE_PREFIX: &str = "wine-prefix";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Matching {
    /// The compiler's command. It runs in a sandbox.
    pub cc: Option<String>,
    /// A function whose bytes differ is checked in its place.
    pub in_place: bool,
    /// Which address comments count, where the tree has several modules.
    pub module: Option<String>,
    /// The folders that hold address comments; the whole project unless given.
    pub sources: Vec<String>,
    pub include: Vec<String>,
    /// The symbol map; `symbols.txt` unless given.
    pub symbols: Option<String>,
    /// Functions that are not to be rebuilt: names with `*`, addresses, and ranges `0x1000..0x2000`.
    pub library: Vec<String>,
    /// Reached only through [`Settings::toolchains`], which checks them.
    toolchains: BTreeMap<String, String>,
    wine_prefix: Option<String>,
    pub file: Vec<FileFlags>,
}

/// For the files whose path fits a pattern.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileFlags {
    pub path: String,
    pub cc: Option<String>,
    #[serde(default)]
    pub flags: String,
    #[serde(default)]
    pub include: Vec<String>,
}

fn home() -> Option<PathBuf> {
    dirs::home_dir().map(|home| home.canonicalize().unwrap_or(home))
}

impl Matching {
    /// Where the toolchains are said to be. No sandbox may be shown these without a check.
    pub fn toolchain_places(&self, project: &Path) -> Vec<PathBuf> {
        self.toolchains.values().chain(&self.wine_prefix).map(|path| host::typed_path(project, path)).collect()
    }
}

impl Settings {
    /// The folders that the project shows its compiler, by name, with links resolved.
    ///
    /// A repository comes from anyone. So it may show only its own visible folders and the system's, unless the
    /// user's own settings allow more; and never a folder that holds the home folder or reprove's files.
    pub fn toolchains(&self) -> Result<BTreeMap<String, PathBuf>> {
        let matching = &self.project.matching;
        let prefix = matching.wine_prefix.iter().map(|path| (WINE_PREFIX, path));
        let named = matching.toolchains.iter().map(|(name, path)| (name.as_str(), path)).chain(prefix);
        named.map(|(name, path)| Ok((name.to_owned(), self.toolchain(name, path)?))).collect()
    }

    fn toolchain(&self, name: &str, path: &str) -> Result<PathBuf> {
        let refuse = |why: String, help: String| -> Report {
            miette!(code = "bad_setting", help = help, "reprove.toml: the toolchain {name:?} {why}")
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(refuse(
                "has a name that cannot be a folder's".into(),
                "use letters, digits, '_' and '-'".into(),
            ));
        }
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let project = real(&self.project.folder);
        let folder = host::typed_path(&project, path).canonicalize().ok().filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| {
            refuse(format!("is not a folder: {path}"), "install it there, or correct the path".into())
        })?;
        let ours = [&self.folders.config, &self.folders.data, &self.folders.cache].map(|folder| real(folder));
        let holds = |inner: &PathBuf| inner.starts_with(&folder);
        if home().iter().chain(&ours).chain([&project]).any(holds) || ours.iter().any(|ours| folder.starts_with(ours)) {
            let why = format!(
                "is {}, which would show the sandbox your home folder, the whole project or reprove's own files",
                folder.display()
            );
            return Err(refuse(why, "name the folder that holds only the compiler".into()));
        }
        let is_hidden = |inner: &Path| inner.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_home = home().is_some_and(|home| home.starts_with(&project));
        let allowed = self.values.sandbox.toolchains.as_deref().unwrap_or_default();
        let allowed: Vec<_> = std::env::split_paths(allowed).filter(|entry| !entry.as_os_str().is_empty()).collect();
        let is_allowed = |entry: &PathBuf| {
            let entry = host::typed_path(Path::new(""), entry);
            entry.is_absolute() && folder.starts_with(real(&entry))
        };
        if (folder.strip_prefix(&project).is_ok_and(|inner| !is_hidden(inner)) && !is_home)
            || folder.starts_with("/usr")
            || allowed.iter().any(is_allowed)
        {
            return Ok(folder);
        }
        let list = std::env::join_paths(allowed.iter().chain([&folder])).unwrap_or_default();
        let help = format!("if it holds nothing secret, allow it: reprove config set sandbox.toolchains {list:?}");
        Err(refuse(format!("is {}, which you have not allowed projects to show the sandbox", folder.display()), help))
    }
}
