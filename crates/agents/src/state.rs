//! What a task's events add up to. The process that runs a task and those that watch it fold the same way.

use std::collections::{BTreeMap, VecDeque};

use ledger::{Ledger, Recorded, TaskId};
use miette::{Result, miette};
use serde::Serialize;
use tools::Status;

use crate::chat::Usage;
use crate::contract::Report;
use crate::conversation::{Conversation, Step};
use crate::event::{CapFlags, Event, FORMAT, Order};
use crate::outcome::Ending;
use crate::package::Package;
use crate::patch::{Patch, PatchState, Purpose};
use crate::plan::PlanStep;
use crate::question::{Answer, Question};

#[derive(Clone, Debug)]
pub struct State {
    pub id: TaskId,
    pub order: Order,
    pub caps: CapFlags,
    pub conversations: BTreeMap<String, Conversation>,
    pub spent: BTreeMap<String, Spent>,
    pub delegations: Vec<Delegation>,
    pub questions: Vec<(Question, Option<Answer>)>,
    /// By name: the description and the snapshot.
    pub sandboxes: BTreeMap<String, (String, String)>,
    pub lessons: Vec<String>,
    pub plan: Vec<PlanStep>,
    /// The user's messages that the orchestrator has yet to hear.
    pub queued: VecDeque<String>,
    pub stop_asked: bool,
    stop_seq: i64,
    pub crossed: Vec<(String, String)>,
    pub patches: Vec<(Patch, PatchState)>,
    /// `None` while it runs, and after a process that ran it died.
    pub ending: Option<Ending>,
    /// The last ending at which the work was reckoned up. Its verdicts are those of the newest patch, whatever has
    /// failed or been stopped since.
    pub reckoned: Option<Ending>,
    /// Milliseconds of running, up to the last event.
    pub worked: i64,
    pub last_time: i64,
    last_seq: i64,
}

#[derive(Clone, Debug)]
pub struct Delegation {
    pub key: String,
    pub agent: String,
    pub package: Package,
    pub report: Option<Report>,
}

/// One agent's use of its model. What any reply left unknown is unknown in the sum.
#[derive(Clone, Debug, Serialize)]
pub struct Spent {
    pub turns: u32,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
    /// The part of the cost that is known, which is what the cap sees.
    pub known_cost: f64,
    /// The tokens of the other replies, which the cap on tokens sees.
    pub unpriced_tokens: u64,
}

impl Default for Spent {
    fn default() -> Spent {
        let zero = Some(0);
        Spent {
            turns: 0,
            input_tokens: zero,
            output_tokens: zero,
            cached_tokens: zero,
            cost: Some(0.0),
            known_cost: 0.0,
            unpriced_tokens: 0,
        }
    }
}

impl Spent {
    fn add(&mut self, usage: &Usage) {
        let sum = |total: Option<u64>, more: Option<u64>| Some(total?.saturating_add(more?));
        self.input_tokens = sum(self.input_tokens, usage.input_tokens);
        self.output_tokens = sum(self.output_tokens, usage.output_tokens);
        self.cached_tokens = sum(self.cached_tokens, usage.cached_tokens);
        self.cost = self.cost.zip(usage.cost).map(|(total, more)| total + more);
        self.known_cost += usage.cost.unwrap_or(0.0);
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(usage.unpriced_tokens());
    }
}

impl State {
    pub fn load(ledger: &Ledger, id: TaskId) -> Result<State> {
        State::replay(ledger, id, &|_, _| {})
    }

    /// As [`Self::load`], showing each event after the first to `observe`.
    pub fn replay(ledger: &Ledger, id: TaskId, observe: &dyn Fn(TaskId, &Event)) -> Result<State> {
        State::fold(id, ledger.events(id, 0), observe)
    }

    /// Its order, questions, patches and ending alone, which take little time however long the task is.
    pub fn outline(ledger: &Ledger, id: TaskId) -> Result<State> {
        let kinds = ["created", "running", "asked", "answered", "patch_proposed", "patch_decided", "stopped"];
        State::fold(id, ledger.events_of(id, &kinds), &|_, _| {})
    }

    fn fold(id: TaskId, events: Result<Vec<Recorded<Event>>>, observe: &dyn Fn(TaskId, &Event)) -> Result<State> {
        let unreadable = |why: &dyn std::fmt::Display| {
            miette!(code = "newer_format", help = "upgrade reprove", "cannot read task {id}: {why}")
        };
        let mut events = events.map_err(|error| unreadable(&error))?.into_iter();
        let Some(Recorded { seq, time, event: Event::Created { format: FORMAT, order } }) = events.next() else {
            return Err(unreadable(&format!("its events are not of format {FORMAT}")));
        };
        let mut state = State {
            id,
            order,
            caps: CapFlags::default(),
            conversations: BTreeMap::new(),
            spent: BTreeMap::new(),
            delegations: Vec::new(),
            questions: Vec::new(),
            sandboxes: BTreeMap::new(),
            lessons: Vec::new(),
            plan: Vec::new(),
            queued: VecDeque::new(),
            stop_asked: false,
            stop_seq: 0,
            crossed: Vec::new(),
            patches: Vec::new(),
            ending: None,
            reckoned: None,
            worked: 0,
            last_time: time,
            last_seq: seq,
        };
        for recorded in events {
            observe(id, &recorded.event);
            state.apply(recorded);
        }
        Ok(state)
    }

    /// Folds in the events that any process has added since, and shows each to `observe`.
    pub fn catch_up(&mut self, ledger: &Ledger, observe: &dyn Fn(TaskId, &Event)) -> Result<()> {
        for recorded in ledger.events::<Event>(self.id, self.last_seq)? {
            observe(self.id, &recorded.event);
            self.apply(recorded);
        }
        Ok(())
    }

    pub fn conversation(&mut self, agent: &str) -> &mut Conversation {
        self.conversations.entry(agent.to_owned()).or_default()
    }

    pub fn delegation(&self, agent: &str) -> Option<&Delegation> {
        self.delegations.iter().find(|delegation| delegation.agent == agent)
    }

    pub fn is_finished(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.finished)
    }

    pub fn pending_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|(_, answer)| answer.is_none()).map(|(question, _)| question)
    }

    pub fn answered(&self) -> impl Iterator<Item = (&Question, &Answer)> {
        self.questions.iter().filter_map(|(question, answer)| Some((question, answer.as_ref()?)))
    }

    fn apply(&mut self, Recorded { seq, time, event }: Recorded<Event>) {
        self.last_seq = seq;
        match event {
            // The task may be in the middle of a reply or a wait, whose time the next event counts.
            Event::Messaged { .. } | Event::StopAsked => {}
            // The time before these was the user's, or no process was running.
            Event::Answered { .. } | Event::PatchDecided { .. } | Event::Running { .. } => self.last_time = time,
            _ => {
                self.worked += (time - self.last_time).max(0);
                self.last_time = time;
            }
        }
        match event {
            Event::Created { .. } | Event::Paused { .. } => {}
            Event::Running { caps, since } => {
                self.ending = None;
                self.stop_asked &= since.is_some_and(|since| self.stop_seq > since);
                self.caps = CapFlags {
                    cost: caps.cost.or(self.caps.cost),
                    tokens: caps.tokens.or(self.caps.tokens),
                    turns: caps.turns.or(self.caps.turns),
                    minutes: caps.minutes.or(self.caps.minutes),
                    builder_turns: caps.builder_turns.or(self.caps.builder_turns),
                };
            }
            Event::Briefed { agent, system, opening } => self.conversation(&agent).brief = Some((system, opening)),
            Event::Told { agent, text, correction } => {
                self.conversation(&agent).steps.push(Step::Told { text, correction });
            }
            Event::Messaged { text } => self.queued.push_back(text),
            Event::Heard { agent } => {
                let heard = self.queued.pop_front().map(Step::Heard);
                self.conversation(&agent).steps.extend(heard);
            }
            Event::StopAsked => (self.stop_asked, self.stop_seq) = (true, seq),
            Event::Planned { steps } => self.plan = steps,
            Event::Replied { agent, reply, usage } => {
                let spent = self.spent.entry(agent.clone()).or_default();
                spent.turns += 1;
                for usage in usage.iter() {
                    spent.add(usage);
                }
                self.conversation(&agent).push_reply(reply, usage.and_then(|usage| usage.input_tokens));
            }
            Event::Spent { agent, usage } => self.spent.entry(agent).or_default().add(&usage),
            Event::Called { agent, index, result, snapshot, .. } => {
                let conversation = self.conversation(&agent);
                conversation.set_result(index, result);
                conversation.snapshot = snapshot.or(conversation.snapshot.take());
            }
            Event::Compacted { agent, steps } => self.conversation(&agent).compact(steps),
            Event::ReasoningDropped { agent, .. } => self.conversation(&agent).drop_reasoning(),
            Event::Furnished { agent, snapshot, left_out } => {
                let conversation = self.conversation(&agent);
                conversation.first_snapshot = Some(snapshot.clone());
                conversation.snapshot = Some(snapshot);
                conversation.left_out = left_out;
            }
            Event::Delegated { key, agent, package } => {
                self.delegations.push(Delegation { key, agent, package, report: None });
            }
            Event::Reported { agent, report } => {
                if let Some(delegation) = self.delegations.iter_mut().find(|delegation| delegation.agent == agent) {
                    delegation.report = Some(report);
                }
            }
            Event::Asked { question } => self.questions.push((question, None)),
            Event::Answered { question, answer } => {
                // Two terminals may answer at once; the first answer stands.
                if let Some((_, slot @ None)) = self.questions.iter_mut().find(|(asked, _)| asked.id == question) {
                    *slot = Some(answer);
                }
            }
            Event::SandboxSaved { name, description, snapshot } => {
                self.sandboxes.insert(name, (description, snapshot));
            }
            Event::LessonNoted { lesson } => self.lessons.push(lesson),
            Event::Crossed { what, text } => self.crossed.push((what, text)),
            Event::PatchProposed { patch } => {
                if patch.purpose == Purpose::Rebuild {
                    self.reckoned = None;
                }
                for (earlier, state) in &mut self.patches {
                    if *state == PatchState::Pending && earlier.purpose == patch.purpose {
                        *state = PatchState::Superseded;
                    }
                }
                self.patches.push((patch, PatchState::Pending));
            }
            Event::PatchDecided { patch, state } => {
                for (_, slot) in self.patches.iter_mut().filter(|(known, _)| known.id == patch) {
                    *slot = state;
                }
            }
            Event::Stopped { ending } => {
                if !matches!(ending.status, Status::Failed | Status::Waiting) {
                    self.reckoned = Some(ending.clone());
                }
                self.ending = Some(ending);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_run_forgets_only_a_request_to_stop_that_is_older_than_itself() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), ledger::Scope::private("test")).unwrap();
        let order = json!({"target": "a", "target_path": "/a", "request": "", "clean_room": false, "allow_names": []});
        let task = ledger.create_task(&json!({"type": "created", "format": FORMAT, "order": order})).unwrap();
        let stops_after = |running: Value| {
            ledger.append_event(task, &running).unwrap();
            State::load(&ledger, task).unwrap().stop_asked
        };
        let running = |since: i64| json!(Event::Running { caps: CapFlags::default(), since: Some(since) });

        let before = ledger.last_event(task).unwrap();
        ledger.append_event(task, &Event::StopAsked).unwrap();
        assert!(stops_after(running(before)));
        assert!(!stops_after(running(ledger.last_event(task).unwrap())));
        ledger.append_event(task, &Event::StopAsked).unwrap();
        assert!(!stops_after(json!({"type": "running", "caps": {}})));
    }
}
