//! Builds a whole rebuild with its own Makefile, and compares how that file is linked with how the original is.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use matching::Marker;
use miette::{Result, miette};
use sandbox::{Command, Spec, WORK};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use target::Meanings;

use crate::bytes::Workshop;
use crate::fingerprint::digest;
use crate::whole::built_name;
use crate::{Context, State, cache};

const DEADLINE: Duration = Duration::from_secs(1800);
const LARGEST_BUILT: usize = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    outcome: Outcome,
    /// The first difference, or why nothing could be compared.
    reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Agrees,
    Differs,
    Failed,
}

impl Outcome {
    pub(crate) fn state(self) -> State {
        match self {
            Self::Agrees => State::Exact,
            Self::Differs => State::Differs,
            Self::Failed => State::Failed,
        }
    }
}

/// What `make` and a workload may read: the project's visible files, without what was built.
pub(crate) struct Files(pub BTreeMap<String, Vec<u8>>);

impl Files {
    /// Links are not followed.
    pub(crate) fn read(context: &Context) -> Result<Self> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || entry.depth() == 1 && name == "build")
        };
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(context.project()).into_iter().filter_entry(is_wanted) {
            let entry =
                entry.map_err(|error| miette!(code = "unreadable_file", help = "check its permissions", "{error}"))?;
            let Ok(path) = entry.path().strip_prefix(context.project()) else { continue };
            if !entry.file_type().is_file() {
                continue;
            }
            let bytes = context.files.read(&entry.path().to_string_lossy())?;
            if !settings::holds_key(&bytes) {
                files.insert(host::slashed(path), bytes);
            }
        }
        Ok(Self(files))
    }

    /// Where the cache keeps what was found for these files and `asked`.
    pub(crate) fn kept(&self, context: &Context, asked: serde_json::Value) -> std::path::PathBuf {
        let hashes: Vec<_> = self.0.iter().map(|(path, bytes)| (path, ledger::sha256(bytes))).collect();
        context.settings.folders.cache.join("workloads").join(digest(json!([asked, hashes, oracle::VERSION])))
    }

    /// The file `build/NAME`, or what `make` said. `objects` are compiled already, by the paths of their sources.
    pub(crate) fn make(
        &self,
        context: &Context,
        name: &str,
        objects: &[(String, Vec<u8>)],
    ) -> Result<Result<Vec<u8>, String>> {
        let sandbox = context.sandboxes.open(Spec::default())?;
        for (path, bytes) in &self.0 {
            sandbox.put(&format!("{WORK}/{path}"), bytes, false)?;
        }
        for (source, object) in objects {
            if let Some(stem) = source.strip_prefix("src/").and_then(|rest| rest.strip_suffix(".c")) {
                sandbox.put(&format!("{WORK}/build/objects/{stem}.o"), object, false)?;
            }
        }
        let script =
            "make -s -j\"$(nproc)\" && if ! test -f \"$BUILT\"; then echo \"it gives no $BUILT\" >&2; false; fi";
        let command = Command::shell(script).env("BUILT", format!("build/{name}")).timeout(DEADLINE);
        let output = sandbox.run(&command, &[])?;
        context.cancel.check()?;
        if !output.success() {
            return Ok(Err(format!("`make` fails: {}", output.complaint())));
        }
        Ok(Ok(sandbox.get(&format!("{WORK}/build/{name}"), LARGEST_BUILT)?))
    }
}

pub(crate) fn earlier<T: DeserializeOwned>(path: &std::path::Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

impl Link {
    /// `None` unless the project is a whole rebuild. Unless `afresh`, it is built only when a file has changed.
    pub(crate) fn check(context: &Context, workshop: &mut Workshop, afresh: bool) -> Result<Option<Self>> {
        if context.settings.project.sha256.is_none() || !context.project().join("Makefile").exists() {
            return Ok(None);
        }
        let files = Files::read(context)?;
        let path =
            files.kept(context, json!(["link", workshop.target.sha256, workshop.names(), env!("CARGO_PKG_VERSION")]));
        if !afresh
            && let Some(earlier) = earlier::<Self>(&path)
            && earlier.outcome != Outcome::Failed
        {
            return Ok(Some(earlier));
        }
        context.progress("linking the project");
        let link = match files.make(context, &built_name(&workshop.original), &workshop.objects())? {
            Ok(built) => Self::compare(workshop, built),
            Err(said) => Self { outcome: Outcome::Failed, reason: Some(said) },
        };
        context.cancel.check()?;
        cache::keep(&path, &serde_json::to_vec(&link).unwrap_or_default());
        Ok(Some(link))
    }

    fn compare(workshop: &Workshop, built: Vec<u8>) -> Self {
        let checked = workshop.comments.iter().filter(|it| matches!(it.marker, Marker::Function | Marker::Global));
        let names = Meanings {
            checked: checked.map(|comment| (comment.name.clone(), comment.address)).collect(),
            given: workshop.names().into_iter().map(|name| (name.name, name.address)).collect(),
        };
        match workshop.target.link_difference(built, names) {
            Ok(None) => Self { outcome: Outcome::Agrees, reason: None },
            Ok(reason) => Self { outcome: Outcome::Differs, reason },
            Err(error) => Self { outcome: Outcome::Failed, reason: Some(error.to_string()) },
        }
    }

    pub(crate) fn state(&self) -> State {
        self.outcome.state()
    }
}

impl fmt::Display for Link {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let reason = self.reason.as_deref().unwrap_or_default();
        match self.outcome {
            Outcome::Agrees => write!(text, "it links with the original's exports, constructors and thread-locals"),
            Outcome::Differs => write!(text, "the link differs: {reason}"),
            Outcome::Failed => write!(text, "the link was not compared: {reason}"),
        }
    }
}
