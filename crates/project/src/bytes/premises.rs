//! What a verdict took from the project besides its sources: flags and names. They can be read again with no sandbox.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use matching::{Comment, Marker, SymbolMap, name_key};
use miette::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use settings::Project;

use super::units::command;
use super::{Matched, project};
use crate::HostFiles;
use crate::fingerprint::{Fingerprint, digest};
use crate::staleness::GONE;

/// Where a comparison's names came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Naming {
    /// The symbol map that was given in place of the project's.
    pub symbols: Option<String>,
    /// The project's map and comments are about this original.
    pub project: bool,
    /// Its comments are those of a folder that no project declares.
    pub undeclared: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Premises {
    /// The command was given, so the project's does not count.
    pub cc: bool,
    pub naming: Naming,
}

/// What the map and the comments say of each name, by the last part of it.
pub(super) struct Said(HashMap<String, Vec<String>>);

/// What is left of a name when any spelling of its scope or its uniqueness is taken off.
pub(super) fn stem(name: &str) -> String {
    let key = name_key(name);
    let last = key.trim_end_matches("::`vftable'").rsplit("::").next().unwrap_or_default();
    last.rsplit('.').find(|part| part.parse::<u32>().is_err()).unwrap_or_default().to_owned()
}

/// Without its line, so that an edit elsewhere in its file does not change what it says.
pub(super) fn describe(comment: &Comment) -> String {
    format!("{:?}", Comment { line: 0, marker: Marker::Function, ..comment.clone() })
}

impl Said {
    pub(super) fn new(map: &SymbolMap, comments: &[Comment]) -> Self {
        let mut said = HashMap::<_, Vec<_>>::new();
        for pin in map.pins.iter() {
            said.entry(stem(&pin.name)).or_default().push(format!("{pin:?}"));
        }
        for comment in comments.iter() {
            said.entry(stem(&comment.name)).or_default().push(describe(comment));
        }
        Self(said)
    }

    /// Changes when anything that is said of these names does.
    pub(super) fn digest(&self, consulted: &[String]) -> String {
        digest(json!(consulted.iter().filter_map(|name| self.0.get(name)).collect::<Vec<_>>()))
    }

    fn read(project: &Project, naming: &Naming) -> Result<Self> {
        let files = HostFiles::new(&project.folder);
        let root = project::root(project);
        let folders = if naming.project && project.declared { project::sources(project) } else { Vec::new() };
        let comments = project::comments(project, &files, &root, &project::list(project, &root, &folders)?)?;
        Ok(Self::new(&project::symbol_map(project, &files, naming.symbols.as_deref(), naming.project)?, &comments))
    }
}

/// The projects as they are now, each read once.
#[derive(Default)]
pub(crate) struct Projects {
    projects: HashMap<PathBuf, Option<Project>>,
    said: HashMap<(PathBuf, Naming), Option<Said>>,
}

impl Projects {
    /// The flags and the names that a comparison would be given now in the project of `folder`.
    pub(crate) fn parts(&mut self, matched: &Matched, folder: &Path) -> Fingerprint {
        let Some(project) = self.projects.entry(folder.to_owned()).or_insert_with(|| Project::find(folder).ok()) else {
            return Fingerprint::from([("project".into(), GONE.into())]);
        };
        let Premises { cc, naming } = &matched.premises;
        let recipe = matched.cc.as_deref().map(|used| project::recipe(project, &matched.rebuild, cc.then_some(used)));
        let mut parts = Fingerprint::from([("build command".into(), command(recipe.as_ref()))]);
        if !naming.undeclared {
            let key = (project.folder.clone(), naming.clone());
            let said = self.said.entry(key).or_insert_with(|| Said::read(project, naming).ok());
            let symbols = said.as_ref().map_or(GONE.into(), |said| said.digest(&matched.report.consulted));
            parts.insert("symbols".into(), symbols);
        }
        parts
    }
}
