//! `reprove prune`: removes this project's old records.

use agents::{PatchState, State};
use ledger::{Pruned, Pruning, TaskId};
use miette::{Result, miette};
use tools::Context;

use crate::reply::Reply;

const MILLISECONDS_A_DAY: i64 = 24 * 60 * 60 * 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep everything from the last N days
    #[arg(long, value_name = "N", default_value_t = 30)]
    days: u32,
    /// Also remove finished tasks that have no pending patch
    #[arg(long)]
    tasks: bool,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<Reply> {
    let until = ledger::now() - i64::from(arguments.days) * MILLISECONDS_A_DAY;
    let tasks = if arguments.tasks { settled_tasks(context, until)? } else { Vec::new() };
    let dry_run = arguments.dry_run;
    let pruned = context.ledger.prune(&Pruning { until, tasks, citing: findings(context)?, dry_run })?;
    let text = format!("{} {}", if dry_run { "would remove" } else { "removed" }, describe(&pruned));
    Reply::done(serde_json::json!({"removed": pruned, "dry_run": dry_run}), text)
}

fn settled_tasks(context: &Context, until: i64) -> Result<Vec<TaskId>> {
    let mut settled = Vec::new();
    for task in context.ledger.tasks()? {
        let state = State::load(&context.ledger, task)?;
        let has_pending = state.patches.iter().any(|(_, state)| *state == PatchState::Pending);
        if state.is_finished() && state.queued.is_empty() && !has_pending && state.last_time <= until {
            settled.push(task);
        }
    }
    Ok(settled)
}

/// The texts of the project's findings, which cite evidence.
fn findings(context: &Context) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in context.project().join(agents::FINDINGS_FOLDER).read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if path.is_file() && path.extension().is_some_and(|extension| extension == "toml") {
            let unreadable = |error| miette!(code = "unreadable_file", "cannot read {}: {error}", path.display());
            texts.push(host::lossy_text(&std::fs::read(&path).map_err(unreadable)?).into_owned());
        }
    }
    Ok(texts)
}

pub fn describe(pruned: &Pruned) -> String {
    let Pruned { evidence, verdicts, tasks, blobs, bytes, .. } = pruned;
    let megabytes = *bytes as f64 / 1e6;
    let waiting = if pruned.blobs_in_use { "\na task is running, so blobs were left for another time" } else { "" };
    format!("{megabytes:.1} MB (evidence {evidence}, verdicts {verdicts}, tasks {tasks}, blobs {blobs}){waiting}")
}
