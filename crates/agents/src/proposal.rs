//! A task's patches as events: how one is offered, and how the user decides on it.

use std::path::Path;

use ledger::TaskId;
use miette::{Result, miette};
use target::Draft;
use tools::{Context, Failure};

use crate::event::Event;
use crate::patch::{Applying, Change, Patch, PatchState, Purpose};
use crate::run::Run;
use crate::state::State;
use crate::task::lock;

/// Offers `changes`, less what the user has applied from an earlier stop of the same task.
/// Changes that the user has rejected are not offered again, and a limitation that says so is returned.
pub fn propose(run: &Run, purpose: Purpose, root: &Path, mut changes: Vec<Change>) -> Result<Option<String>> {
    let mut state = run.fresh_state()?;
    let earlier = || state.patches.iter().filter(|(patch, _)| patch.purpose == purpose);
    let applied = earlier().filter(|(_, state)| *state == PatchState::Applied).flat_map(|(patch, _)| &patch.changes);
    let mut on_disk = std::collections::BTreeMap::new();
    for done in applied {
        if !changes.iter().any(|change| change.path == done.path) {
            changes.push(Change { after: done.before.clone(), ..done.clone() });
        }
        on_disk.insert(&done.path, done);
    }
    changes.retain_mut(|change| {
        let Some(done) = on_disk.get(&change.path) else { return true };
        change.before.clone_from(&done.after);
        (&change.after, change.executable) != (&done.after, done.executable)
    });
    let rejected = earlier().find(|(patch, state)| *state == PatchState::Rejected && patch.changes == changes);
    let withheld = rejected.map(|(patch, _)| {
        format!("no patch is offered, since it would be the same as {}, which you rejected", patch.id)
    });
    if withheld.is_some() {
        changes.clear();
    }
    let pending = earlier().find(|(_, state)| *state == PatchState::Pending).map(|(patch, _)| patch.clone());
    let event = match pending {
        Some(patch) if patch.changes == changes => return Ok(None),
        Some(patch) if changes.is_empty() => Event::PatchDecided { patch: patch.id, state: PatchState::Superseded },
        None if changes.is_empty() => return Ok(withheld),
        _ => {
            let id = format!("{}.{}", state.id, state.patches.len() + 1);
            Event::PatchProposed {
                patch: Patch { id, purpose, root: root.to_owned(), has_root: root.is_dir(), changes },
            }
        }
    };
    run.record_in(&mut state, event).map(|()| withheld)
}

/// Offers what the task's agents have annotated.
pub fn propose_annotations(run: &Run) -> Result<Option<String>> {
    let notebook = run.context.notebook();
    let mut changes = Vec::new();
    for Draft { name, text } in notebook.drafts()? {
        let after = Some(run.context.ledger.put_blob(text.as_bytes())?);
        changes.push(Change { path: name, after, ..Change::default() });
    }
    propose(run, Purpose::Annotations, notebook.own_folder(), changes)
}

fn take_annotations(context: &Context, patch: &Patch) -> Result<()> {
    for change in &patch.changes {
        let Some(hash) = &change.after else { continue };
        let text = host::lossy_text(&context.ledger.blob(hash)?).into_owned();
        context.notebook().take(&Draft { name: change.path.clone(), text })?;
    }
    Ok(())
}

/// Every patch of the project's tasks, oldest first.
pub fn patches(context: &Context) -> Result<Vec<(TaskId, Patch, PatchState)>> {
    let mut patches = Vec::new();
    for task in context.ledger.tasks()? {
        patches
            .extend(State::load(&context.ledger, task)?.patches.into_iter().map(|(patch, state)| (task, patch, state)));
    }
    Ok(patches)
}

/// Applies or rejects a pending patch. This is the user's decision, and no tool leads here.
pub fn decide(context: &Context, task: TaskId, id: &str, apply: bool) -> Result<PatchState> {
    let _lock = lock(context, task)?;
    context.ledger.check_at_home()?;
    if let Some(mended) = mend_task(context, task, apply)?
        && mended.applied.as_deref() == Some(id)
        && apply
    {
        return Ok(PatchState::Applied);
    }
    let patches = State::load(&context.ledger, task)?.patches;
    let patch = match patches.iter().find(|(patch, _)| patch.id == id) {
        Some((patch, PatchState::Pending)) => patch,
        found => {
            let state = found.map_or("unknown".into(), |(_, state)| state.to_string());
            return Err(miette!(
                code = "patch_decided",
                help = "`reprove patch list` shows what is pending",
                "patch {id} is {state}"
            ));
        }
    };
    if !apply {
        context
            .ledger
            .append_event(task, &Event::PatchDecided { patch: id.to_owned(), state: PatchState::Rejected })?;
        return Ok(PatchState::Rejected);
    }
    if patch.purpose == Purpose::Annotations {
        record_applied(context, task, patch, &patches)?;
    } else {
        patch.apply(&context.ledger, task)?;
        record_applied(context, task, patch, &patches)?;
        context.ledger.finish(task)?;
    }
    Ok(PatchState::Applied)
}

/// A rebuild brings the task's annotations with it, unless they were rejected: its checks may use their names.
fn record_applied(context: &Context, task: TaskId, patch: &Patch, patches: &[(Patch, PatchState)]) -> Result<()> {
    let record = |patch: &Patch| {
        context.ledger.append_event(task, &Event::PatchDecided { patch: patch.id.clone(), state: PatchState::Applied })
    };
    let annotations =
        patches.iter().find(|(other, state)| other.purpose == Purpose::Annotations && *state == PatchState::Pending);
    if patch.purpose != Purpose::Findings
        && let Some((annotations, _)) = annotations
    {
        take_annotations(context, annotations)?;
        if annotations.id != patch.id {
            record(annotations)?;
        }
    }
    record(patch)
}

/// What became of a patch that a kill left half applied.
pub struct Mended {
    pub task: TaskId,
    /// Its id, if it is applied now.
    pub applied: Option<String>,
    /// For the user.
    pub message: String,
}

/// Finishes each patch of the project that was interrupted. It is undone where that fails, or unless `may_finish`.
pub fn mend(context: &Context, may_finish: bool) -> Result<Vec<Mended>> {
    let mut all = Vec::new();
    for task in context.ledger.unfinished_tasks()? {
        // The process that holds it is still at work.
        let Ok(_lock) = lock(context, task) else { continue };
        match mend_task(context, task, may_finish) {
            Ok(mended) => all.extend(mended),
            Err(stuck) => all.push(Mended { task, applied: None, message: Failure::from(&stuck).to_string() }),
        }
    }
    Ok(all)
}

fn mend_task(context: &Context, task: TaskId, may_finish: bool) -> Result<Option<Mended>> {
    let ledger = &context.ledger;
    let Some(applying) = ledger.unfinished::<Applying>(task)? else { return Ok(None) };
    let patches = State::load(ledger, task)?.patches;
    let Some((patch, state)) = patches.iter().find(|(patch, _)| patch.id == applying.patch) else {
        return ledger.finish(task).map(|()| None);
    };
    patch.remove_staged(ledger, &applying).map_err(|stuck| patch.half_applied(&stuck))?;
    let hindrance = match state {
        PatchState::Applied => None,
        PatchState::Pending if may_finish => patch.carry_out(ledger, &applying).err().map(|why| format!(": {why}")),
        _ => Some(String::new()),
    };
    let mended = if let Some(why) = hindrance {
        patch.undo(ledger, &applying).map_err(|stuck| patch.half_applied(&stuck))?;
        Mended { task, applied: None, message: format!("patch {} was interrupted, and has been undone{why}", patch.id) }
    } else {
        if *state == PatchState::Pending {
            record_applied(context, task, patch, &patches)?;
        }
        let message = format!("patch {} was interrupted, and has now been applied", patch.id);
        Mended { task, applied: Some(patch.id.clone()), message }
    };
    ledger.finish(task)?;
    Ok(Some(mended))
}
