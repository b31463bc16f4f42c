//! `reprove patch`: the user's decision on what a task proposes.

use agents::{Keeping, Mended, Outcome, Patch, PatchState, PatchView, Purpose};
use ledger::TaskId;
use miette::{Result, miette};
use serde_json::json;
use tools::{Context, Paging};

use crate::reply::Reply;
use crate::{outcome, terminal};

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
    /// A patch's id, such as t3.1, or its task's [default: the one pending patch, or the one task's rebuild]
    id: Option<String>,
}

/// Finishes or undoes what a kill left half applied, and says so.
pub fn mend(context: &Context, may_finish: bool) -> Result<Vec<Mended>> {
    let mended = agents::mend(context, may_finish)?;
    for Mended { message, .. } in &mended {
        terminal::note(message);
    }
    Ok(mended)
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    let mended = mend(context, !matches!(command, Command::Reject(_)))?;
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
            let view = PatchView::of(&patch, state);
            let diff = patch.diff(&context.ledger)?;
            let mut reply = Reply::done(&view, &diff)?;
            reply.json["diff"] = diff.into();
            Ok(Reply { footer: Some(summary(context, task, &view)?), ..reply })
        }
        Command::Apply(which) => {
            // The command that was killed, given again, has nothing left to do.
            if let Some(id) = mended.iter().find_map(|mended| which.among(mended)) {
                let (task, patch, state) = Which { id: Some(id.clone()) }.find(context)?;
                return decided(context, task, &patch, state);
            }
            decide(context, &which, true)
        }
        Command::Reject(which) => decide(context, &which, false),
    }
}

fn decide(context: &Context, which: &Which, apply: bool) -> Result<Reply> {
    let (task, patch, _) = which.find(context)?;
    decided(context, task, &patch, agents::decide(context, task, &patch.id, apply)?)
}

fn decided(context: &Context, task: TaskId, patch: &Patch, state: PatchState) -> Result<Reply> {
    let view = PatchView::of(patch, state);
    let mut reply = Reply::done(&view, summary(context, task, &view)?)?;
    let mut commands = Vec::new();
    if state == PatchState::Applied && patch.purpose == Purpose::Rebuild {
        let verdicts = Outcome::load(&context.ledger, task)?.verdicts;
        let checks = Keeping::all(context, patch, &verdicts, &crate::working_folder()?);
        commands.extend(checks.into_iter().map(|check| check.command));
    }
    if !commands.is_empty() {
        reply.text += &format!("\nto keep the check in this project, as your own:\n  {}", commands.join("\n  "));
    }
    reply.json["next"] = commands.into();
    Ok(reply)
}

/// The patch, and what the ledger says of the rebuild in it.
fn summary(context: &Context, task: TaskId, view: &PatchView) -> Result<String> {
    let mut text = format!("patch {}", outcome::patch(view));
    if view.purpose == Purpose::Rebuild && view.state != PatchState::Superseded {
        let Outcome { status, verdicts, patches, .. } = Outcome::load(&context.ledger, task)?;
        let verdicts: Vec<_> =
            verdicts.iter().map(|earned| format!("{} is {}", earned.rebuild, earned.verdict)).collect();
        let verdicts = if verdicts.is_empty() {
            "no verdict".into()
        } else {
            verdicts.join(", ").replace("is differs", "differs")
        };
        text += &format!("\ntask {task}: {status}; {verdicts}");
        let is_with_it = |other: &&PatchView| other.purpose == Purpose::Annotations && other.state == view.state;
        if view.state != PatchState::Rejected
            && let Some(annotations) = patches.iter().rfind(is_with_it)
        {
            text += &format!(
                "\nthe task's annotations go with it: patch {} ({}). Where you have said something else, yours stands",
                annotations.id, annotations.state
            );
        }
    }
    Ok(text)
}

impl Which {
    /// The id of the patch that mending applied, if that is the one that is meant.
    fn among<'a>(&self, mended: &'a Mended) -> Option<&'a String> {
        let is_meant =
            |patch: &&String| self.id.as_ref().is_none_or(|id| id == *patch || *id == mended.task.to_string());
        mended.applied.as_ref().filter(is_meant)
    }

    fn find(&self, context: &Context) -> Result<(TaskId, Patch, PatchState)> {
        let mut found = agents::patches(context)?;
        found.retain(|(task, patch, state)| match &self.id {
            Some(id) => patch.id == *id || (task.to_string() == *id && *state == PatchState::Pending),
            None => *state == PatchState::Pending,
        });
        // Annotations go with their task's rebuild, and otherwise wait their turn.
        if found.iter().any(|(_, patch, _)| patch.purpose != Purpose::Annotations) {
            found.retain(|(_, patch, _)| patch.purpose != Purpose::Annotations);
        }
        // A task's findings wait for its rebuild.
        let is_one_task = found.windows(2).all(|pair| pair[0].0 == pair[1].0);
        if is_one_task && found.iter().any(|(_, patch, _)| patch.purpose == Purpose::Rebuild) {
            found.retain(|(_, patch, _)| patch.purpose == Purpose::Rebuild);
        }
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
