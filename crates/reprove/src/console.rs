//! A running task on the plain command line: its activity on stderr, and its questions on the terminal.

use std::io::IsTerminal;
use std::sync::Once;
use std::sync::mpsc::{self, Sender};

use agents::{Answerer, Checked, Event, Front, Question, State};
use ledger::TaskId;
use tools::{Context, Failure};

use crate::terminal;

pub struct Console {
    /// `None` when nobody is at a terminal.
    questions: Option<Sender<(TaskId, Question)>>,
}

impl Console {
    pub fn new(context: &Context) -> Console {
        if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
            return Console { questions: None };
        }
        let (questions, queue) = mpsc::channel();
        let context = context.clone();
        std::thread::spawn(move || {
            for (task, question) in queue {
                prompt(&context, task, &question);
            }
        });
        Console { questions: Some(questions) }
    }
}

impl Front for Console {
    fn observe(&self, task: TaskId, event: &Event) {
        static UNPRICED: Once = Once::new();
        if let Event::Replied { usage: Some(usage), .. } = event
            && usage.cost.is_none()
        {
            let warning = "the provider reports no cost, so the cap on tokens stands in for it, until you set prices";
            UNPRICED.call_once(|| terminal::note(warning));
        }
        let is_prompted = self.questions.is_some() && matches!(event, Event::Asked { .. });
        if let Some(line) = describe(task, event).filter(|_| !is_prompted) {
            terminal::note(&line);
        }
    }

    fn present(&self, task: TaskId, question: &Question) -> bool {
        self.questions.as_ref().is_some_and(|questions| questions.send((task, question.clone())).is_ok())
    }

    fn abandon(&self) -> ! {
        terminal::note("the task was stopped from another window");
        std::process::exit(tools::Status::Failed.exit_code().into())
    }
}

fn prompt(context: &Context, task: TaskId, question: &Question) {
    let Ok(mut state) = State::load(&context.ledger, task) else { return context.cancel.request() };
    // Several agents may wait on one question, and another terminal may answer it.
    let mut is_open = || {
        state.catch_up(&context.ledger, &|_, _| {}).is_ok()
            && state.pending_questions().any(|open| open.id == question.id)
    };
    let text = format!("\n{}\nAnswer with: {}", crate::outcome::question(question), question.choices().join(" | "));
    while is_open() {
        match terminal::ask(&text, &mut is_open) {
            Some(line) => {
                if let Err(report) = agents::answer(context, task, &question.id, &line) {
                    terminal::note(&Failure::from(&report).to_string());
                }
            }
            // The end of input leaves the question open, for `reprove answer`.
            None if is_open() => return context.cancel.request(),
            None => {}
        }
    }
}

/// One line or a few on what happened, for the events that a person follows.
pub fn describe(task: TaskId, event: &Event) -> Option<String> {
    let brief = |text: &str| format!("{:.160}", text.split_whitespace().collect::<Vec<_>>().join(" "));
    Some(match event {
        Event::Running { .. } => format!("task {task}"),
        Event::Replied { agent, reply, .. } if !reply.calls.is_empty() => {
            let said = Some(brief(&reply.content)).filter(|said| !said.is_empty());
            let calls = reply.calls.iter().map(|call| format!("{} {}", brief(&call.name), call.summary()));
            said.into_iter().chain(calls).map(|line| format!("{agent}: {line}\n")).collect()
        }
        Event::Called { agent, tool, result, .. } if result.evidence.is_none() || tool == "verify" => {
            format!("{agent}:   {}", brief(result.text.lines().next().unwrap_or_default()))
        }
        Event::Told { agent, text, correction: true } => {
            let points = text.lines().filter(|line| line.starts_with("- ")).take(5);
            format!("{agent}: sent back\n{}", points.map(|point| format!("  {}\n", brief(point))).collect::<String>())
        }
        Event::Furnished { left_out, .. } if !left_out.is_empty() => {
            left_out.iter().map(|file| format!("not copied: {file}\n")).collect()
        }
        Event::Messaged { text } => format!("you: {}", brief(text)),
        Event::Compacted { agent, .. } => format!("{agent}: old results compacted to their evidence ids"),
        Event::ReasoningDropped { agent, why } => format!("{agent}: goes on without its reasoning: {}", brief(why)),
        Event::Paused { agent, why, seconds } => format!("{agent}: trying again in {seconds:.1} s: {}", brief(why)),
        Event::Reported { agent, report } => match report.checked {
            Checked::Yes => format!("{agent}: reported, and the contract holds"),
            Checked::No => format!("{agent}: reported, but the report is unchecked"),
            Checked::Skipped => format!("{agent}: skipped"),
        },
        Event::Asked { question } => format!("{}: question {}: {}", question.agent, question.id, brief(&question.text)),
        Event::Answered { question, answer } => {
            let by = match answer.by {
                Answerer::User => "was answered",
                Answerer::Default => "took its default",
                Answerer::Orchestrator => "was answered from the package",
            };
            format!("{question} {by}: {}", brief(&answer.text))
        }
        Event::Crossed { what, text } => format!("to room B: {what} ({} bytes)", text.len()),
        _ => return None,
    })
}
