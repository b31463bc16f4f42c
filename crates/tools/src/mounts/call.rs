//! `call_mounted`: one call of a mounted tool, if it is turned on for the caller and its target is approved.

use std::path::{Path, PathBuf};

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::presets::Identify;
use super::{Connection, Mount, Roster, ida};
use crate::{Approval, Audience, Context, Effect, Output, Tool};

pub struct CallMounted;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Input {
    mount: String,
    tool: String,
    /// Name files as you do to other tools
    #[serde(default)]
    arguments: Map<String, Value>,
}

#[derive(Serialize)]
pub struct Relayed {
    mount: String,
    tool: String,
    /// What the engine had open.
    targets: Vec<Approval>,
    text: String,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for CallMounted {
    type Input = Input;
    type Output = Relayed;
    const NAME: &str = "call_mounted";
    const DESCRIPTION: &str = "Call a tool that find_mounted found. The user approves each target.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::CHECKERS;

    fn call(&self, context: &Context, Input { mount: name, tool, arguments }: Input) -> Result<Relayed> {
        let roster = Roster::load(&context.settings.folders)?;
        let mount = roster.enabled(&name)?;
        if !mount.tools(context.caller).contains(&tool) {
            let help = "find_mounted lists those that are; only the user can turn on more, with `reprove mount allow`";
            return Err(miette!(code = "denied", help = help, "{tool:?} of {name} is not turned on for you"));
        }
        let mut arguments = Value::Object(arguments);
        let mut named = Vec::new();
        match mount.preset.map(|preset| preset.identify) {
            // IDA's headless server would answer from another database than the one that was approved.
            Some(Identify::IdaDatabase) if arguments.get(ida::DATABASE).is_some() => {
                return Err(miette!(code = "denied", help = "leave it out", "a call may not choose its `database`"));
            }
            Some(Identify::IdaDatabase | Identify::AttachedProcess) => {}
            Some(Identify::NamedFiles) | None => resolve_files(context, "", &mut arguments, &mut named)?,
        }
        mount.connected(context, |connection| {
            // The status tool needs no approval, so it gets no arguments and tells only whether the engine is well.
            if mount.status_tool() == Some(&tool) && context.caller.is_model() {
                let failed = mount.call(&mut connection.link, &tool, Map::new().into(), &context.cancel)?.failed;
                let text = format!("{name} {}", if failed { "reports a fault" } else { "is well" });
                return Ok(Relayed { mount: name, tool, targets: Vec::new(), text, limitations: Vec::new() });
            }
            let targets = approved(context, mount, connection, &named)?;
            connection.files =
                named.iter().chain(connection.files.iter().filter(|file| !named.contains(file))).cloned().collect();
            context.progress(&format!("{name}: {tool}"));
            let said = mount.call(&mut connection.link, &tool, arguments, &context.cancel)?;
            // The user may have opened something else meanwhile. Then the result is not passed on.
            if targets != looked_at(context, mount, connection, &named)? {
                let help = "call again";
                return Err(miette!(
                    code = "not_approved",
                    help = help,
                    "the target of {name} changed during the call"
                ));
            }
            if said.failed {
                return Err(miette!(code = "mount_error", "{tool} of {name} failed: {:.4000}", said.text));
            }
            let mut limitations = said.limitations;
            limitations.push(format!("This is what {name} said. reprove has not checked it against the target."));
            Ok(Relayed { mount: name, tool, targets, text: said.text, limitations })
        })
    }
}

/// All that the engine can see in this call: what it has open, and each file that it has been given.
fn looked_at(
    context: &Context,
    mount: &Mount,
    connection: &mut Connection,
    named: &[PathBuf],
) -> Result<Vec<Approval>> {
    let files: std::collections::BTreeSet<_> = connection.files.iter().chain(named).collect();
    let files = files.into_iter().map(|path| mount.file(context, path)).collect::<Result<Vec<_>>>()?;
    Ok(mount.identify(context, &mut connection.link)?.into_iter().chain(files).collect())
}

fn approved(context: &Context, mount: &Mount, connection: &mut Connection, named: &[PathBuf]) -> Result<Vec<Approval>> {
    let targets = looked_at(context, mount, connection, named)?;
    for target in &targets {
        let file = if target.kind == "file" { " FILE" } else { "" };
        context.require(target, &format!("mount {}{file}", mount.name))?;
    }
    Ok(targets)
}

/// Turns each argument that names a file into the host path of one of the caller's targets, or fails.
fn resolve_files(context: &Context, key: &str, value: &mut Value, named: &mut Vec<PathBuf>) -> Result<()> {
    match value {
        Value::Object(fields) => {
            fields.iter_mut().try_for_each(|(key, value)| resolve_files(context, key, value, named))
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| resolve_files(context, key, item, named)),
        Value::String(text) => {
            let key = key.to_lowercase();
            let by_key = ["path", "file", "filename", "dir", "directory", "folder"]
                .iter()
                .any(|end| key.trim_end_matches('s').ends_with(end));
            // The server's folder is empty, so any other way to a file starts at the root or climbs.
            let by_value = text.starts_with("file:")
                || text.starts_with("~/")
                || text.starts_with("../")
                || text.contains("/../")
                || text.len() > 1 && text.starts_with('/') && Path::new(text).exists();
            if by_key || by_value {
                let path = context.target(text)?;
                let path = path.canonicalize().unwrap_or(path);
                *text = path.display().to_string();
                named.push(path);
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

impl Output for Relayed {
    fn render(&self) -> String {
        self.text.clone()
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
