//! How a task stands, in the form that every front end shows.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ledger::{Ledger, TaskId};
use miette::Result;
use serde::{Deserialize, Serialize};
use tools::{Failure, Status};

use crate::contract::Checked;
use crate::patch::{Patch, PatchState, Purpose};
use crate::question::Question;
use crate::reckoning::Earned;
use crate::state::{Spent, State};

/// Why a run stopped, and what it had earned by then.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Ending {
    pub status: Status,
    /// Whether the task is over. Any other can be resumed.
    pub finished: bool,
    pub answer: String,
    pub verdicts: Vec<Earned>,
    pub limitations: Vec<String>,
    /// The flag that raises the cap that stopped it.
    pub cap: Option<String>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub task: TaskId,
    /// A [`Status`], or for a task that has not stopped, `running` or `interrupted`.
    pub status: String,
    #[serde(skip)]
    pub exit: Status,
    pub target: String,
    pub request: String,
    /// The model's words. Only `verdicts` says whether a rebuild matches.
    pub answer: String,
    pub verdicts: Vec<Earned>,
    pub patches: Vec<PatchView>,
    pub delegations: Vec<DelegationView>,
    /// The questions that wait for the user.
    pub questions: Vec<Question>,
    pub usage: BTreeMap<String, Spent>,
    pub limitations: Vec<String>,
    /// The commands that take the task further.
    pub next: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PatchView {
    pub id: String,
    pub state: PatchState,
    pub purpose: Purpose,
    pub root: PathBuf,
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DelegationView {
    pub agent: String,
    pub objective: String,
    /// `None` until it has reported.
    pub contract: Option<Checked>,
    pub problems: Vec<String>,
}

impl PatchView {
    pub fn of(patch: &Patch, state: PatchState) -> PatchView {
        let files = patch.changes.iter().map(|change| change.path.clone()).collect();
        PatchView { id: patch.id.clone(), state, purpose: patch.purpose, root: patch.root.clone(), files }
    }
}

impl Outcome {
    pub fn load(ledger: &Ledger, task: TaskId) -> Result<Outcome> {
        let state = State::load(ledger, task)?;
        let running = state.ending.is_none() && ledger.lock_task(task)?.is_none();
        Ok(Outcome::of(&state, running))
    }

    pub fn of(state: &State, running: bool) -> Outcome {
        let task = state.id;
        let ending = state.ending.as_ref();
        let finished = state.is_finished();
        let questions: Vec<Question> = state.pending_questions().filter(|_| !finished).cloned().collect();
        let patches: Vec<_> = state.patches.iter().map(|(patch, state)| PatchView::of(patch, *state)).collect();

        let mut next = Vec::new();
        for question in &questions {
            next.extend(
                question.choices().iter().map(|choice| format!("reprove answer {task} {} {choice}", question.id)),
            );
        }
        if !finished && !running {
            let raise = ending.and_then(|ending| ending.cap.as_ref()).map(|flag| format!(" {flag} N"));
            next.push(format!("reprove resume {task}{}", raise.unwrap_or_default()));
        }
        for patch in patches.iter().filter(|patch| patch.state == PatchState::Pending) {
            next.extend(["show", "apply"].map(|verb| format!("reprove patch {verb} {}", patch.id)));
        }
        let delegations = state.delegations.iter().map(|delegation| DelegationView {
            agent: delegation.agent.clone(),
            objective: delegation.package.objective.clone(),
            contract: delegation.report.as_ref().map(|report| report.checked),
            problems: delegation.report.iter().flat_map(|report| report.problems.clone()).collect(),
        });
        Outcome {
            task,
            status: match ending {
                None if running => "running".into(),
                Some(ending) if ending.failure.as_ref().is_none_or(|failure| failure.code != "cancelled") => {
                    ending.status.to_string()
                }
                _ => "interrupted".into(),
            },
            exit: ending.map_or(Status::Inconclusive, |ending| ending.status),
            target: state.order.target.clone(),
            request: state.order.request.clone(),
            answer: ending.map(|ending| ending.answer.clone()).unwrap_or_default(),
            verdicts: ending.map(|ending| ending.verdicts.clone()).unwrap_or_default(),
            patches,
            delegations: delegations.collect(),
            questions,
            usage: state.spent.clone(),
            limitations: ending.map(|ending| ending.limitations.clone()).unwrap_or_default(),
            next,
            error: ending.and_then(|ending| ending.failure.clone()),
        }
    }
}
