//! The command with which the user repeats an agent's check on the applied files, saves it, and so approves its domain.

use std::path::Path;

use miette::IntoDiagnostic;
use serde::Deserialize;
use serde_json::{Value, json};
use tools::{ByteCheck, Context};

use crate::{Earned, Patch};

/// The fields of a check that name something in the agent's workspace.
const PATHS: [&str; 6] = ["rebuild", "header", "driver", "samples", "scenario", "symbols"];

#[derive(Clone, Debug)]
pub struct Keeping {
    /// The name under which it is saved.
    pub name: String,
    /// For a shell.
    pub command: String,
}

impl Keeping {
    /// With paths as seen from the folder `here`.
    pub fn of(context: &Context, patch: &Patch, earned: &Earned, here: &Path) -> Option<Keeping> {
        let evidence = context.ledger.find_evidence(&earned.evidence).ok()?;
        let (verb, mut check) = match evidence.filter(|evidence| evidence.tool == "match") {
            Some(evidence) => ("match", json!(ByteCheck::deserialize(evidence.input).ok()?)),
            None => ("verify", json!(earned.check)),
        };
        let given = check["original"].as_str().unwrap_or(&earned.original).to_owned();
        let by_name = context.files.target(&given).and_then(|path| path.canonicalize().into_diagnostic());
        if !by_name.is_ok_and(|path| path == Path::new(&earned.original)) {
            check["original"] = json!(earned.original);
        }
        (check["function"], check["rebuild"]) = (json!(earned.function), json!(earned.rebuild));
        let name = earned.function.as_ref().unwrap_or(&given).replace(|mark: char| !mark.is_ascii_alphanumeric(), "_");
        check["save"] = json!(name);
        let applied = |path: &str| {
            let path = patch.root.join(path.strip_prefix("/work/").unwrap_or(path));
            let path = path.strip_prefix(here).unwrap_or(&path).display().to_string();
            if path.is_empty() { ".".into() } else { path }
        };
        let mut command = format!("reprove {verb}");
        for (field, value) in check.as_object()? {
            let flag = field.replace('_', "-");
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                command += &match value {
                    Value::Null | Value::Bool(false) => continue,
                    Value::Bool(true) => format!(" --{flag}"),
                    Value::String(path) if PATHS.contains(&field.as_str()) => {
                        format!(" --{flag}={}", shlex::try_quote(&applied(path)).ok()?)
                    }
                    Value::String(text) => format!(" --{flag}={}", shlex::try_quote(text).ok()?),
                    number => format!(" --{flag}={number}"),
                };
            }
        }
        Some(Keeping { name, command })
    }

    /// The command's words after `reprove`.
    pub fn arguments(&self) -> Vec<String> {
        shlex::Shlex::new(&self.command).skip(1).collect()
    }
}
