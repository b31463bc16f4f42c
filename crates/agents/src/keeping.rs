//! The command with which the user repeats an agent's check on the applied files, saves it, and so approves its domain.

use std::path::Path;

use miette::IntoDiagnostic;
use project::{ByteCheck, Check};
use serde::Deserialize;
use serde_json::{Value, json};
use tools::Context;

use crate::{Earned, Patch};

/// The fields of a check that name something in the agent's workspace.
const PATHS: [&str; 6] = ["rebuild", "header", "driver", "samples", "scenario", "symbols"];

const MOST_NAME_LETTERS: usize = 180;
/// Past this, something other than a taken name is in the way, and saving will say what.
const MOST_NUMBER: usize = 100;

#[derive(Clone, Debug)]
pub struct Keeping {
    /// The name under which it is saved.
    pub name: String,
    /// For a shell.
    pub command: String,
}

impl Keeping {
    /// One for each verdict, with paths as seen from the folder `here`. None has the name of another check.
    pub fn all(context: &Context, patch: &Patch, verdicts: &[Earned], here: &Path) -> Vec<Keeping> {
        let mut all = Vec::new();
        for earned in verdicts {
            all.extend(Keeping::of(context, patch, earned, here, &all));
        }
        all
    }

    fn of(context: &Context, patch: &Patch, earned: &Earned, here: &Path, others: &[Keeping]) -> Option<Keeping> {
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
        for field in PATHS {
            if let Some(Value::String(path)) = check.get_mut(field) {
                let applied = patch.root.join(path.strip_prefix("/work/").unwrap_or(path));
                let applied = applied.strip_prefix(here).unwrap_or(&applied).display().to_string();
                *path = if applied.is_empty() { ".".into() } else { applied };
            }
        }
        let comparison = match verb {
            "match" => ByteCheck::deserialize(&check).ok()?.comparison(context),
            _ => Check::deserialize(&check).ok()?.comparison(),
        };
        let subject =
            earned.function.as_ref().unwrap_or(&given).replace(|mark: char| !mark.is_ascii_alphanumeric(), "_");
        let plain = format!("{subject:.MOST_NAME_LETTERS$}");
        let numbered = (2..=MOST_NUMBER).map(|number| format!("{plain}-{number}"));
        let is_free =
            |name: &String| others.iter().all(|other| other.name != *name) && comparison.may_be_saved_as(context, name);
        let name = [plain.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_else(|| plain.clone());
        check["save"] = json!(name);
        let mut command = format!("reprove {verb}");
        for (field, value) in check.as_object()? {
            let flag = field.replace('_', "-");
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                command += &match value {
                    Value::Null | Value::Bool(false) => continue,
                    Value::Bool(true) => format!(" --{flag}"),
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
