//! Configuration: `REPROVE_*` variables over the project's `reprove.toml` over the user's `config.toml`.

mod described;
mod edit;
mod layers;
mod matching;
mod project;
mod provider;
mod redact;
pub mod secrets;
mod values;
mod web;

use std::path::{Path, PathBuf};

use miette::{Result, miette};

pub use described::{DESCRIBED, Described, SECTIONS, Takes};
pub use edit::edit_toml;
pub use matching::{FileFlags, Matching, WINE_PREFIX};
pub use project::{PROJECT_FILE, Project};
pub use provider::{Endpoint, Provider, Service};
pub use redact::{Secret, holds_key, redact, redact_json};
pub use values::{Backend, Caps, DataCollection, Effort, Mode, Model, Reflex, SandboxSettings, SpecialistKind, Values};
pub use web::{is_loopback, web_client};

/// The version of `config.toml` and `reprove.toml` that this build reads and writes.
pub const FORMAT: u32 = 1;

/// Reads a versioned TOML file that people edit. A missing file is an empty one.
pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    layers::parse(path, &layers::read(path)?)
}

/// Where reprove keeps its own files.
#[derive(Clone, Debug)]
pub struct Folders {
    /// Holds `config.toml`.
    pub config: PathBuf,
    /// Holds the ledger and each task's files.
    pub data: PathBuf,
    /// Holds what can be computed again.
    pub cache: PathBuf,
}

impl Folders {
    /// `REPROVE_HOME`, or else the platform's usual folders.
    pub fn locate() -> Result<Folders> {
        if let Some(home) = std::env::var_os("REPROVE_HOME").filter(|home| !home.is_empty()) {
            let home = std::path::absolute(host::typed_path(Path::new(""), &home))
                .map_err(|error| miette!(code = "bad_setting", "REPROVE_HOME is not usable: {error}"))?;
            return Ok(Folders { config: home.clone(), cache: home.join("cache"), data: home });
        }
        let ours = |base: Option<PathBuf>| {
            base.map(|base| base.join("reprove")).ok_or_else(|| {
                miette!(code = "no_home", help = "set REPROVE_HOME to a folder", "this user has no home folder")
            })
        };
        Ok(Folders {
            config: ours(dirs::config_dir())?,
            data: ours(dirs::data_dir())?,
            cache: ours(dirs::cache_dir())?,
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }
}

/// Everything that is configured for one run of reprove.
#[derive(Clone, Debug)]
pub struct Settings {
    pub folders: Folders,
    pub project: Project,
    pub values: Values,
}

impl Settings {
    /// Reads the settings that apply in `working_folder`.
    pub fn load(working_folder: &Path) -> Result<Settings> {
        redact::learn_environment();
        let folders = Folders::locate()?;
        let mut project = Project::find(working_folder)?;
        let values = layers::resolve(&folders.config_file(), &mut project)?;
        Ok(Settings { folders, project, values })
    }
}
