//! `reprove project`: the projects that the ledger knows, and whose records are whose.

use ledger::{Arrival, Ledger, ProjectSummary};
use miette::Result;
use serde_json::json;
use target::Notebook;
use tools::{Context, Paging};

use crate::reply::Reply;
use crate::{prune, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every project that has records, and where it was last seen
    List(Paging),
    /// Move another project's annotations, tasks, verdicts and evidence to this one
    Adopt(Which),
    /// Delete a project's annotations, tasks, verdicts and evidence. Its own files stay
    Forget(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// A project's id, such as p3
    id: String,
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    let ledger = &context.ledger;
    match command {
        Command::List(paging) => {
            let (projects, page) = paging.page(context, ledger.list_projects()?)?;
            let text = projects.iter().map(line).collect::<String>() + &page.render();
            let text = if page.total == 0 { "no project has records".into() } else { text };
            Reply::done(json!({"projects": projects, "total": page.total, "next": page.next}), text)
        }
        Command::Adopt(Which { id }) => {
            let other = ledger.project(&id)?;
            let theirs = Notebook::new(other.folder.as_ref(), ledger.within(other.scope.clone()).annotations_folder());
            ledger.adopt(&other, || context.notebook().take_from(&theirs))?;
            Reply::done(json!({"adopted": other}), format!("this project now has the records of {}", other.folder))
        }
        Command::Forget(Which { id }) => {
            let project = ledger.project(&id)?;
            let pruned = ledger.forget(&project)?;
            let text = format!("forgot {}: {}", project.folder, prune::describe(&pruned));
            Reply::done(json!({"forgotten": project, "removed": pruned}), text)
        }
    }
}

fn line(project: &ProjectSummary) -> String {
    let ProjectSummary { id, folder, tasks, verdicts, evidence, .. } = project;
    let place = match (project.current, project.present) {
        (true, _) => "here",
        (_, true) => "",
        _ => "gone",
    };
    format!("{id:5} {place:4}  {folder}  (tasks {tasks}, verdicts {verdicts}, evidence {evidence})\n")
}

/// Says so if the project's folder has just been found to have moved, or to be a copy.
pub fn announce(ledger: &Ledger) {
    match ledger.arrival() {
        Some(Arrival::Moved { from }) => {
            terminal::note(&format!("note: this project was in {}; its records have come along", from.display()));
        }
        Some(Arrival::Copied { id, from }) => terminal::note(&format!(
            "note: this is a copy of {}, which keeps its records; `reprove project adopt {id}` moves them here",
            from.display()
        )),
        None => {}
    }
}
