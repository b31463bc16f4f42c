//! What waits for the user in other projects.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use agents::{Outcome, PatchState, State};
use ledger::{Ledger, TaskId};
use miette::Result;

use crate::{Desk, Project, describe, locked};

#[derive(Clone, Debug)]
pub struct Waiting {
    pub project: Project,
    pub task: TaskId,
    pub request: String,
}

/// Faces ask every second or two, so a task is read again only when it has a new event.
#[derive(Default)]
pub(crate) struct Elsewhere {
    projects: HashMap<PathBuf, (Project, Ledger)>,
    tasks: BTreeMap<TaskId, Seen>,
}

struct Seen {
    last_event: i64,
    request: String,
    asks: bool,
    has_patch: bool,
}

impl Seen {
    fn read(ledger: &Ledger, task: TaskId, last_event: i64) -> Result<Seen> {
        let state = State::outline(ledger, task)?;
        let Outcome { request, questions, patches, .. } = Outcome::of(&state, false);
        let has_patch = patches.iter().any(|patch| patch.state == PatchState::Pending);
        Ok(Seen { last_event, request: crate::headline(&state, &request), asks: !questions.is_empty(), has_patch })
    }
}

impl Desk {
    /// Every other project's tasks that have a question. A patch counts too, if this launch ran its task: it holds
    /// nothing up, and old ones would never go away.
    pub fn waiting_elsewhere(&self) -> Result<Vec<Waiting>> {
        let own = self.context().ledger.clone();
        let ran: Vec<TaskId> = locked(&self.launch).runners.keys().copied().collect();
        let mut known = locked(&self.elsewhere);
        let mut waiting = Vec::new();
        for folder in own.projects()? {
            if !known.projects.contains_key(&folder) {
                let Ok(project) = settings::Project::find(&folder) else { continue };
                // Its folder has since come to lie in a declared project, and opens as that.
                if project.folder != folder {
                    continue;
                }
                let ledger = own.in_project(&folder, project.declared)?;
                known.projects.insert(folder.clone(), (describe(project), ledger));
            }
            let (project, ledger) = known.projects[&folder].clone();
            for task in ledger.tasks()?.into_iter().rev() {
                let last_event = ledger.last_event(task)?;
                if known.tasks.get(&task).is_none_or(|seen| seen.last_event != last_event) {
                    // Its own project says why it cannot be read.
                    let Ok(seen) = Seen::read(&ledger, task, last_event) else { continue };
                    known.tasks.insert(task, seen);
                }
                let seen = &known.tasks[&task];
                if seen.asks || (seen.has_patch && ran.contains(&task)) {
                    waiting.push(Waiting { project: project.clone(), task, request: seen.request.clone() });
                }
            }
        }
        Ok(waiting)
    }
}
