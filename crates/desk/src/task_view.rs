//! A task as the user follows it, whichever process runs it.

use std::cell::RefCell;
use std::collections::VecDeque;

use agents::{
    Delegation, Earned, Event, Finding, Keeping, Notes, Outcome, PatchState, PlanStep, Purpose, Question, Spent, State,
};
use ledger::TaskId;
use miette::Result;
use settings::Caps;
use tools::Failure;

use crate::Desk;
use crate::entry::{Entry, EntryKind, describe};
use crate::hints::for_a_face;
use crate::text::{DiffLine, diff};

/// Something that waits for the user.
#[derive(Clone, Debug)]
pub enum Card {
    /// A question, a refusal or an approval, by its `kind`.
    Question(Question),
    Patch(PatchCard),
}

#[derive(Clone, Debug)]
pub struct PatchCard {
    pub id: String,
    /// The folder that it changes.
    pub root: String,
    pub files: Vec<String>,
    /// What the ledger says of it.
    pub standing: String,
    pub lines: Vec<DiffLine>,
}

impl Card {
    /// Unique within its task.
    pub fn id(&self) -> &str {
        match self {
            Card::Question(question) => &question.id,
            Card::Patch(patch) => &patch.id,
        }
    }

    pub fn title(&self) -> &'static str {
        use agents::Kind;
        match self {
            Card::Patch(_) => "Patch",
            Card::Question(question) => match question.kind {
                Kind::Technical => "Question",
                Kind::Authorisation => "Question on authorisation",
                Kind::Refusal => "Refusal",
                Kind::Target => "Target approval",
                Kind::Network => "Network access",
                Kind::Names => "Names for the clean room",
                Kind::Delegation => "Further delegation",
                Kind::Models => "The project's models",
            },
        }
    }
}

/// The words on the button for one of [`Question::choices`].
pub fn label_of(choice: &str) -> &str {
    match choice {
        "yes" => "Allow",
        "no" => "Deny",
        "stop" => "End the task",
        "skip" => "Skip this step",
        "approach TEXT" => "Another approach",
        "TEXT" => "Answer",
        other => other,
    }
}

/// A process that only waits for an answer is not running, as the user sees it.
pub(crate) fn status(status: String, questions: &[Question]) -> String {
    if status == "running" && !questions.is_empty() { "waiting".into() } else { status }
}

/// What the task has used, over all agents.
#[derive(Clone, Debug)]
pub struct Usage {
    pub turns: u32,
    pub tokens_in: u64,
    pub tokens_out: u64,
    /// US dollars.
    pub cost: f64,
    /// Whether some provider reported no cost, so that `cost` is too low.
    pub cost_is_partial: bool,
    pub minutes: f64,
    pub caps: Caps,
}

pub struct TaskView {
    desk: Desk,
    state: State,
    pub id: TaskId,
    pub target: String,
    pub request: String,
    /// As in [`crate::TaskRow`].
    pub status: String,
    pub running: bool,
    pub entries: Vec<Entry>,
    /// Each agent that waits for its model, with what has streamed in so far.
    drafts: Vec<(String, String)>,
    pub cards: Vec<Card>,
    /// Why the task stopped or could not start.
    pub failure: Option<Failure>,
    /// Grows with every change.
    pub revision: u64,
}

impl Desk {
    pub fn watch(&self, id: TaskId) -> Result<TaskView> {
        let entries = RefCell::new(Vec::new());
        let queue = RefCell::new(VecDeque::new());
        let state = State::replay(&self.context().ledger, id, &|_, event| {
            describe(event, &mut queue.borrow_mut(), &mut entries.borrow_mut())
        })?;
        let target = state.order.target.clone();
        let request = crate::headline(&state, &state.order.request);
        let first = Entry { agent: String::new(), kind: EntryKind::User, text: request.clone(), evidence: None };
        let entries = [first].into_iter().chain(entries.take()).collect();
        let (status, drafts, cards) = Default::default();
        let mut view = TaskView {
            desk: self.clone(),
            state,
            id,
            target,
            request,
            status,
            running: false,
            entries,
            drafts,
            cards,
            failure: None,
            revision: 0,
        };
        view.refresh()?;
        Ok(view)
    }
}

impl TaskView {
    /// Takes in what has happened since, and returns whether anything has. It is cheap enough for ten times a second.
    pub fn refresh(&mut self) -> Result<bool> {
        let ledger = self.desk.context().ledger.clone();
        // Asked first, so that a task never seems to have stopped without its last events.
        let was_running = self.desk.is_running(&self.state)?;
        let new = RefCell::new((false, self.state.queued.clone(), &mut self.entries));
        let desk = &self.desk;
        let id = self.id;
        self.state.catch_up(&ledger, &|_, event| {
            let (any, queue, entries) = &mut *new.borrow_mut();
            *any = true;
            if matches!(event, Event::Stopped { .. }) {
                desk.forget_trouble(id);
            }
            describe(event, queue, entries);
        })?;
        let has_events = new.into_inner().0;
        let running = was_running || has_events && self.desk.is_running(&self.state)?;
        let drafts = if running { agents::drafts(&ledger, self.id) } else { Vec::new() };
        let trouble = if running { None } else { self.desk.trouble(self.id).map(for_a_face) };
        let has_trouble = trouble.is_some() && trouble != self.failure;
        if !(has_events || has_trouble || running != self.running || drafts != self.drafts || self.revision == 0) {
            return Ok(false);
        }
        let Outcome { status, questions, error, .. } = Outcome::of(&self.state, running);
        let error = error.filter(|failure| failure.code != "cancelled" && !running).map(with_resuming);
        self.status = self::status(if running { "running".into() } else { status }, &questions);
        (self.running, self.drafts, self.failure) = (running, drafts, trouble.or(error));
        let mut old = std::mem::replace(&mut self.cards, questions.into_iter().map(Card::Question).collect());
        // A running task may still change its patch, and holds the lock that applying needs.
        for (patch, _) in self.state.patches.iter().filter(|(_, state)| *state == PatchState::Pending && !running) {
            let shown = old.iter().position(|card| card.id() == patch.id).map(|place| old.swap_remove(place));
            let card = match shown {
                // The same changes may have earned another verdict since.
                Some(Card::Patch(shown)) => Card::Patch(PatchCard { standing: self.standing(patch.purpose), ..shown }),
                _ => Card::Patch(PatchCard {
                    id: patch.id.clone(),
                    root: self.desk.shorten(&patch.root.display().to_string()),
                    files: patch.changes.iter().map(|change| change.path.clone()).collect(),
                    standing: self.standing(patch.purpose),
                    lines: diff(&patch.diff(&ledger)?),
                }),
            };
            self.cards.push(card);
        }
        self.revision += 1;
        Ok(true)
    }

    fn standing(&self, purpose: Purpose) -> String {
        let tell = |Earned { function, rebuild, verdict, .. }: &Earned| match function {
            Some(function) if self.verdicts().len() > 1 => format!("{function} in {rebuild}: {verdict}"),
            _ => format!("{rebuild}: {verdict}"),
        };
        let verdicts: Vec<_> = self.verdicts().iter().map(tell).collect();
        match purpose {
            Purpose::Findings => "The task's findings, for the project's later tasks".into(),
            Purpose::Annotations => {
                "The task's names, comments and types. Applying its rebuild applies them too, unless you reject them first"
                    .into()
            }
            Purpose::Rebuild if verdicts.is_empty() => "No verdict covers it".into(),
            Purpose::Rebuild => {
                let is_as_it_ended = matches!(self.status.as_str(), "done" | "differs" | "inconclusive");
                match is_as_it_ended {
                    true => format!("{}; the task is {}", verdicts.join(", "), self.status.replace("differs", "not right yet")),
                    false => format!("{}; what the task has done since is not in it", verdicts.join(", ")),
                }
            }
        }
    }

    /// The user's messages that wait for the turn in progress.
    pub fn queued(&self) -> impl Iterator<Item = &String> {
        self.state.queued.iter()
    }

    pub fn plan(&self) -> &[PlanStep] {
        &self.state.plan
    }

    /// Each with its package and, once it has ended, its report. Its activity is the entries of its `agent`.
    pub fn delegations(&self) -> &[Delegation] {
        &self.state.delegations
    }

    pub fn delegation(&self, agent: &str) -> Option<&Delegation> {
        self.delegations().iter().find(|delegation| delegation.agent == agent)
    }

    /// Who is writing, and what has streamed in so far: in the activity of `agent`, or with none in the chat.
    pub fn drafts(&self, agent: Option<&str>) -> impl Iterator<Item = &(String, String)> {
        self.drafts.iter().filter(move |(by, _)| agent.map_or(self.delegation(by).is_none(), |agent| by == agent))
    }

    /// Those of its newest patch, once it has stopped. A follow-up that failed or was stopped takes none away.
    pub fn verdicts(&self) -> &[Earned] {
        match &self.state.reckoned {
            Some(ending) if self.state.ending.is_some() || !self.running => &ending.verdicts,
            _ => &[],
        }
    }

    /// The task's checks as the user can save them, once its newest rebuild has been applied.
    pub fn checks_to_keep(&self) -> Vec<Keeping> {
        let newest = self.state.patches.iter().rfind(|(patch, _)| patch.purpose == Purpose::Rebuild);
        let Some((patch, PatchState::Applied)) = newest else { return Vec::new() };
        let context = self.desk.context();
        Keeping::all(&context, patch, self.verdicts(), &self.desk.folder)
    }

    /// What the checked reports found, and the questions that they left open.
    pub fn findings(&self) -> (Vec<Finding>, Vec<String>) {
        let notes = Notes::of(&self.state);
        (notes.findings, notes.open)
    }

    pub fn spent(&self) -> impl Iterator<Item = (&String, &Spent)> {
        self.state.spent.iter()
    }

    pub fn usage(&self) -> Usage {
        let all = || self.state.spent.values();
        Usage {
            turns: all().map(|spent| spent.turns).sum(),
            tokens_in: all().filter_map(|spent| spent.input_tokens).sum(),
            tokens_out: all().filter_map(|spent| spent.output_tokens).sum(),
            cost: all().fold(0.0, |cost, spent| cost + spent.known_cost),
            cost_is_partial: all().any(|spent| spent.cost.is_none()),
            minutes: self.state.worked as f64 / 60_000.0,
            caps: self.state.caps.over(self.desk.context().settings.values.caps),
        }
    }

    pub fn can_resume(&self) -> bool {
        !self.running && (!self.state.is_finished() || !self.state.queued.is_empty())
    }

    /// Whether resuming is the next step. A patch may wait meanwhile, and a question may not.
    pub fn offers_resume(&self) -> bool {
        self.can_resume() && !self.cards.iter().any(|card| matches!(card, Card::Question(_)))
    }

    /// If it stopped at a cap, what resuming raises that to, such as `400 turns`.
    pub fn raised_cap(&self) -> Option<String> {
        self.desk.raised(&self.state).map(|(_, words)| words)
    }

    pub fn takes_messages(&self) -> bool {
        !self.state.order.clean_room
    }

    /// The target as the browser takes it.
    pub fn target_path(&self) -> String {
        self.state.order.target_path.display().to_string()
    }
}

/// A stored hint ends with the command that resumes, which a face has a key for.
fn with_resuming(failure: Failure) -> Failure {
    let own = failure.hint.as_deref().and_then(|hint| hint.rsplit_once(". Then `reprove resume"));
    let failure = for_a_face(Failure { hint: own.map(|(own, _)| own.to_owned()), ..failure.clone() });
    let hint = failure.hint.as_ref().map_or("resume the task".into(), |hint| format!("{hint}. Then resume the task"));
    Failure { hint: Some(hint), ..failure }
}
