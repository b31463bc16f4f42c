//! A project: the nearest folder with a `reprove.toml`, else the working folder.

use std::fmt;
use std::path::{Path, PathBuf};

use miette::Result;
use serde::{Deserialize, Serialize};

use crate::{Effort, Matching, Settings, SpecialistKind, Values};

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
    /// Of the target. With it, another file at that path is refused.
    pub sha256: Option<String>,
    /// A shell command that must do the same with the rebuild in the target's place.
    pub workload: Option<String>,
    pub goal: Option<String>,
    /// Names from the original that a clean-room specification may use.
    pub allow_names: Vec<String>,
    #[serde(rename = "match")]
    pub matching: Matching,
    pub(crate) orchestrator: ModelChoice,
    pub(crate) specialist: ModelChoice,
    /// The user's own settings, which the two choices above lie over.
    #[serde(skip)]
    pub(crate) beneath: Values,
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

/// A model that a role has only because the project's file names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectModel {
    pub role: &'static str,
    pub model: String,
    /// As the user named it.
    pub provider: String,
}

impl fmt::Display for ProjectModel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Quoted, because the repository wrote it.
        write!(formatter, "{:?} at {} as the {}", self.model, self.provider, self.role)
    }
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

    /// A target as the project's files name it, in a form that means the same from any folder: a whole path, or a name
    /// that the system knows.
    pub fn locate(&self, name: &str) -> String {
        let path = host::typed_path(&self.folder, name);
        let is_path = name.contains(std::path::is_separator) || path.exists();
        if is_path { path.display().to_string() } else { name.to_owned() }
    }

    pub fn located_target(&self) -> Option<String> {
        self.target.as_deref().map(|name| self.locate(name))
    }
}

impl Settings {
    /// The user's own settings, from `config.toml` and variables, with nothing of the project's file.
    pub fn own(&self) -> &Values {
        &self.project.beneath
    }

    /// Where the project's file gives a role another model than the user's own settings would.
    pub fn project_models(&self) -> Vec<ProjectModel> {
        let own = models(self.own());
        models(&self.values).into_iter().filter(|model| !own.contains(model)).collect()
    }

    /// These settings, without the models and efforts that the project's file names.
    pub fn with_own_models(&self) -> Settings {
        Settings { values: self.own().clone(), ..self.clone() }
    }
}

/// The model of each role that has one. The built-in specialist takes from the orchestrator what it lacks.
fn models(values: &Values) -> Vec<ProjectModel> {
    let Values { orchestrator, specialist, .. } = values;
    let mut models = Vec::new();
    let mut add = |role, model: Option<&String>, provider: Option<&str>| {
        if let (Some(model), Some(provider)) = (model, provider) {
            models.push(ProjectModel { role, model: model.clone(), provider: provider.to_owned() });
        }
    };
    add("orchestrator", orchestrator.model.as_ref(), orchestrator.base_url.as_deref());
    match specialist.kind {
        SpecialistKind::Claude => add("specialist", specialist.model.as_ref(), Some("Claude Code")),
        SpecialistKind::Builtin => add(
            "specialist",
            specialist.model.as_ref().or(orchestrator.model.as_ref()),
            specialist.base_url.as_deref().or(orchestrator.base_url.as_deref()),
        ),
    }
    models
}
