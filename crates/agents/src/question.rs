//! Questions for the user: how one is put, who may answer it, and how the task waits.

use std::time::Duration;

use ledger::TaskId;
use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Approval, Context};

use crate::event::Event;
use crate::halt::Halt;
use crate::run::Run;
use crate::state::State;
use crate::{orchestrator, wording};

const POLL: Duration = Duration::from_millis(100);
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Question {
    /// `q1`, `q2` and so on within a task.
    pub id: String,
    /// Names the step that asked, so that a resumed task finds the question again.
    pub key: String,
    pub agent: String,
    pub kind: Kind,
    pub text: String,
    /// Only a technical question has one.
    pub default: Option<String>,
    /// What a yes approves beyond this task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Technical,
    /// Authorisation, ownership or purpose.
    Authorisation,
    Refusal,
    /// A file beside the target, a process, or what a mounted engine has open.
    Target,
    Network,
    /// Names from the original in a clean-room specification.
    Names,
    /// A further delegation, after the user had a refused step skipped.
    Delegation,
    /// The models that the project's file chooses.
    Models,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Answer {
    pub text: String,
    pub by: Answerer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answerer {
    User,
    /// `--auto` took the default.
    Default,
    /// The orchestrator's model, from the package.
    Orchestrator,
}

impl Kind {
    /// Whether no model may be sent anything while such a question is open.
    pub fn halts_everyone(self) -> bool {
        matches!(self, Kind::Refusal | Kind::Authorisation)
    }

    fn is_yes_or_no(self) -> bool {
        matches!(self, Kind::Target | Kind::Network | Kind::Names | Kind::Delegation | Kind::Models)
    }
}

impl Answer {
    pub fn is_yes(&self) -> bool {
        self.text == "yes"
    }
}

impl Question {
    /// The forms that an answer may take.
    pub fn choices(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Refusal => &["stop", "skip", "approach TEXT"],
            kind if kind.is_yes_or_no() => &["yes", "no"],
            _ => &["TEXT"],
        }
    }

    pub fn is_stopped_by(&self, answer: &Answer) -> bool {
        self.kind == Kind::Refusal && answer.text == "stop"
    }

    /// `text` in the form that is stored, or why it is no answer.
    fn accept(&self, text: &str) -> Result<String> {
        let text = text.trim();
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let accepted = match (self.kind, word.trim_end_matches(':').to_lowercase().as_str(), rest.trim()) {
            _ if text.len() > MAX_ANSWER_BYTES => return Err(miette!(code = "too_large", "an answer may have 64 KiB")),
            (Kind::Refusal, word @ ("stop" | "skip"), "") => Some(word.to_owned()),
            (Kind::Refusal, "approach", how) if !how.is_empty() => Some(format!("approach {how}")),
            (kind, "y" | "yes", "") if kind.is_yes_or_no() => Some("yes".to_owned()),
            (kind, "n" | "no", "") if kind.is_yes_or_no() => Some("no".to_owned()),
            (Kind::Technical | Kind::Authorisation, "", _) => self.default.clone(),
            (Kind::Technical | Kind::Authorisation, ..) => Some(text.to_owned()),
            _ => None,
        };
        accepted.ok_or_else(|| {
            let help = format!("answer with: {}", self.choices().join(", or "));
            miette!(code = "bad_answer", help = help, "{text:?} does not answer {}", self.id)
        })
    }
}

/// Records the user's answer. The process that runs the task, if any, sees it in the ledger.
pub fn answer(context: &Context, task: TaskId, question: &str, text: &str) -> Result<()> {
    let state = State::load(&context.ledger, task)?;
    let Some(asked) = state.pending_questions().find(|asked| asked.id == question) else {
        let open: Vec<&str> = state.pending_questions().map(|asked| asked.id.as_str()).collect();
        let help = if open.is_empty() { "it waits for no answer".into() } else { format!("open: {}", open.join(", ")) };
        return Err(miette!(code = "unknown_question", help = help, "task {task} has no open question {question:?}"));
    };
    let answer = Answer { text: asked.accept(text)?, by: Answerer::User };
    if answer.is_yes()
        && let Some(approval) = &asked.approval
    {
        approval.store(&context.settings.folders)?;
    }
    context.ledger.append_event(task, &Event::Answered { question: question.to_owned(), answer })
}

impl Run {
    pub fn was_asked(&self, key: &str) -> bool {
        self.state().questions.iter().any(|(question, _)| question.key == key)
    }

    /// Records a question, unless this step has asked it before.
    pub fn put(&self, key: String, agent: &str, kind: Kind, text: String, default: Option<String>) -> Result<Question> {
        // A default that the user lets stand is passed on as their answer, so it may not speak of their authority.
        let default = default.filter(|default| kind == Kind::Technical && !wording::concerns_authority(default));
        self.put_once(Question { id: String::new(), key, agent: agent.to_owned(), kind, text, default, approval: None })
    }

    /// Gives the question its id.
    fn put_once(&self, question: Question) -> Result<Question> {
        let mut state = self.state();
        if let Some((asked, _)) = state.questions.iter().find(|(asked, _)| asked.key == question.key) {
            return Ok(asked.clone());
        }
        let question = Question { id: format!("q{}", state.questions.len() + 1), ..question };
        self.record_in(&mut state, Event::Asked { question: question.clone() })?;
        Ok(question)
    }

    /// Whether the task may use the models that the project's file chooses. It asks until the user has approved them.
    pub fn may_use_projects_models(&self) -> Result<bool> {
        let settings = &self.context.settings;
        self.close_overtaken_questions()?;
        while let Some(approval) = Approval::lacking_for_models(&self.context)? {
            // A yes that was given in this task and has been revoked since does not count.
            let is_yes = |(asked, answer): &(&Question, &Answer)| asked.kind == Kind::Models && answer.is_yes();
            let revoked = self.state().answered().filter(is_yes).count();
            let chosen: Vec<String> = settings.project_models().iter().map(ToString::to_string).collect();
            let question = self.put_once(Question {
                id: String::new(),
                key: format!("models/{}/{revoked}", approval.id()),
                agent: orchestrator::NAME.to_owned(),
                kind: Kind::Models,
                text: format!(
                    "This project's reprove.toml chooses {}. The model decides which company gets your code and the \
                     target. Allow that in this project from now on? With no, this task uses your own models.",
                    chosen.join(", and ")
                ),
                default: None,
                approval: Some(approval),
            })?;
            if !self.await_answer(&question)?.is_yes() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Since a question on the models was put, the user may have approved them elsewhere, or the choice may have changed.
    fn close_overtaken_questions(&self) -> Result<()> {
        let lacking = Approval::lacking_for_models(&self.context)?;
        let stored = || Approval::stored(&self.context.settings.folders);
        let pending: Vec<Question> = self.state().pending_questions().cloned().collect();
        for question in pending.into_iter().filter(|asked| asked.approval != lacking) {
            let Some(approval) = question.approval else { continue };
            let answer = if stored()?.contains(&approval) {
                Answer { text: "yes".into(), by: Answerer::User }
            } else {
                Answer { text: "no".into(), by: Answerer::Default }
            };
            self.record(Event::Answered { question: question.id, answer })?;
        }
        Ok(())
    }

    /// Asks the user something that has no default.
    pub fn ask_user(&self, key: String, agent: &str, kind: Kind, text: String) -> Result<Answer> {
        self.await_answer(&self.put(key, agent, kind, text, None)?)
    }

    /// There is no timeout: the answer comes, or the task stops and waits in the ledger.
    pub fn await_answer(&self, question: &Question) -> Result<Answer> {
        let mut presented = false;
        loop {
            let mut state = self.fresh_state()?;
            if let Some((_, answer)) = state.answered().find(|(asked, _)| asked.id == question.id) {
                return Ok(answer.clone());
            }
            if let Some(text) = question.default.clone().filter(|_| self.auto) {
                let answer = Answer { text, by: Answerer::Default };
                self.record_in(&mut state, Event::Answered { question: question.id.clone(), answer })?;
                continue;
            }
            let task = state.id;
            drop(state);
            if !presented && !self.front.present(task, question) {
                return Err(Halt::Waiting.into());
            }
            presented = true;
            self.context.cancel.check().map_err(|_| Halt::Waiting)?;
            std::thread::sleep(POLL);
        }
    }
}
