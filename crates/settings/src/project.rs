//! A project: the nearest folder with a `reprove.toml`, else the working folder.

use std::path::{Path, PathBuf};

use miette::Result;
use serde::{Deserialize, Serialize};

use crate::{Effort, Matching, SpecialistKind};

pub const PROJECT_FILE: &str = "reprove.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub folder: PathBuf,
    /// Whether the folder has a `reprove.toml`.
    #[serde(skip)]
    pub declared: bool,
    pub format: Option<u32>,
    /// A file or folder relative to the project, or the name of a program or system library.
    pub target: Option<String>,
    pub goal: Option<String>,
    /// Names from the original that a clean-room specification may use.
    pub allow_names: Vec<String>,
    #[serde(rename = "match")]
    pub matching: Matching,
    pub(crate) orchestrator: ModelChoice,
    pub(crate) specialist: ModelChoice,
}

/// What a project may say about a role. A repository comes from anyone, so it names no address
/// that a key would be sent to and no program to start.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelChoice {
    /// The specialist that the model and the effort are meant for. It selects none.
    pub kind: Option<SpecialistKind>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

impl Project {
    pub fn find(working_folder: &Path) -> Result<Project> {
        let Some(folder) = working_folder.ancestors().find(|folder| folder.join(PROJECT_FILE).is_file()) else {
            return Ok(Project { folder: working_folder.to_owned(), ..Project::default() });
        };
        let file = folder.join(PROJECT_FILE);
        let project = crate::read_toml(&file)?;
        Ok(Project { folder: folder.to_owned(), declared: true, ..project })
    }
}
