//! `reprove patch`: the user's decision on what a task proposes.

use std::path::Path;

use agents::{Earned, Outcome, Patch, PatchState, PatchView, Purpose};
use ledger::TaskId;
use miette::{IntoDiagnostic, Result, miette};
use serde::Deserialize;
use serde_json::{Value, json};
use tools::{ByteCheck, Context, Paging};

use crate::outcome;
use crate::reply::Reply;

/// The fields of a check that name something in the agent's workspace.
const PATHS: [&str; 6] = ["rebuild", "header", "driver", "samples", "scenario", "symbols"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List this project's patches
    List(Paging),
    /// Print a patch as a unified diff
    Show(Which),
    /// Write a patch to your files: all of it, or nothing
    Apply(Which),
    /// Turn a patch down
    Reject(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// A patch's id, such as t3.1, or its task's [default: the one pending patch]
    id: Option<String>,
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    match command {
        Command::List(paging) => {
            let views =
                agents::patches(context)?.iter().map(|(_, patch, state)| PatchView::of(patch, *state)).collect();
            let (patches, page) = paging.page(context, views)?;
            let text = patches.iter().map(|view| outcome::patch(view) + "\n").collect::<String>() + &page.render();
            let text = if page.total == 0 { "this project has no patches".into() } else { text };
            Reply::done(json!({"patches": patches, "total": page.total, "next": page.next}), text)
        }
        Command::Show(which) => {
            let (task, patch, state) = which.find(context)?;
            let (view, diff) = (PatchView::of(&patch, state), patch.diff(&context.ledger)?);
            let mut reply = Reply::done(&view, &diff)?;
            reply.json["diff"] = diff.into();
            Ok(Reply { footer: Some(summary(context, task, &view)?), ..reply })
        }
        Command::Apply(which) => decide(context, &which, true),
        Command::Reject(which) => decide(context, &which, false),
    }
}

fn decide(context: &Context, which: &Which, apply: bool) -> Result<Reply> {
    let (task, patch, _) = which.find(context)?;
    let view = PatchView::of(&patch, agents::decide(context, task, &patch.id, apply)?);
    let mut reply = Reply::done(&view, summary(context, task, &view)?)?;
    let verdicts = Outcome::load(&context.ledger, task)?.verdicts;
    let checks = verdicts.iter().filter(|_| apply && patch.purpose == Purpose::Rebuild);
    let commands: Vec<String> = checks.filter_map(|earned| check_command(context, &patch, earned)).collect();
    if !commands.is_empty() {
        reply.text += &format!("\nto keep the check in this project, as your own:\n  {}", commands.join("\n  "));
    }
    reply.json["next"] = commands.into();
    Ok(reply)
}

/// The command with which the user repeats an agent's check on the applied files, and so approves its domain.
fn check_command(context: &Context, patch: &Patch, earned: &Earned) -> Option<String> {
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
    check["save"] =
        json!(earned.function.as_ref().unwrap_or(&given).replace(|mark: char| !mark.is_ascii_alphanumeric(), "_"));
    let here = std::env::current_dir().ok()?;
    let applied = |path: &str| {
        let path = patch.root.join(path.strip_prefix("/work/").unwrap_or(path));
        let path = path.strip_prefix(&here).unwrap_or(&path).display().to_string();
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
    Some(command)
}

/// The patch, and what the ledger says of the rebuild in it.
fn summary(context: &Context, task: TaskId, view: &PatchView) -> Result<String> {
    let mut text = format!("patch {}", outcome::patch(view));
    if view.purpose == Purpose::Rebuild && view.state != PatchState::Superseded {
        let Outcome { status, verdicts, .. } = Outcome::load(&context.ledger, task)?;
        let verdicts: Vec<_> =
            verdicts.iter().map(|earned| format!("{} is {}", earned.rebuild, earned.verdict)).collect();
        let verdicts = if verdicts.is_empty() {
            "no verdict".into()
        } else {
            verdicts.join(", ").replace("is differs", "differs")
        };
        text += &format!("\ntask {task}: {status}; {verdicts}");
    }
    Ok(text)
}

impl Which {
    fn find(&self, context: &Context) -> Result<(TaskId, Patch, PatchState)> {
        let mut found = agents::patches(context)?;
        found.retain(|(task, patch, state)| match &self.id {
            Some(id) => patch.id == *id || (task.to_string() == *id && *state == PatchState::Pending),
            None => *state == PatchState::Pending,
        });
        if found.len() > 1 {
            let ids: Vec<&str> = found.iter().map(|(_, patch, _)| patch.id.as_str()).collect();
            return Err(miette!(
                code = "unknown_patch",
                help = "name one of them",
                "several patches are pending: {}",
                ids.join(", ")
            ));
        }
        found.pop().ok_or_else(|| {
            let which = self.id.as_ref().map_or("pending patch".into(), |id| format!("patch {id:?}"));
            miette!(
                code = "unknown_patch",
                help = "`reprove patch list` shows this project's patches",
                "there is no {which}"
            )
        })
    }
}
