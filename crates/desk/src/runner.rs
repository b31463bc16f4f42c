//! Starting, steering and answering tasks. Each runs in a child process, which stops when the face has gone.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use agents::{CapFlags, Event, Front, Functions, Manner, Question, Request, State};
use ledger::TaskId;
use miette::{IntoDiagnostic, Result, miette};
use serde::Deserialize;
use tools::{Context, Failure};

use crate::browser::Opened;
use crate::jobs::Jobs;
use crate::text::grouped;
use crate::{Desk, locked};

const POLL: Duration = Duration::from_millis(200);
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct NewTask {
    /// Empty for the project's own.
    pub target: String,
    pub request: String,
    /// The folder that a rebuild is for. Empty for none.
    pub into: String,
    pub clean_room: bool,
    /// With these the rebuild goes into the project, and the request may be empty.
    pub functions: Option<Handed>,
}

/// The functions of its target that a task is to rebuild.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handed {
    /// So many of the next ones, callees first.
    Next(usize),
    /// As [`Desk::function`] takes it.
    One(String),
}

impl Handed {
    /// From a number that the user typed.
    pub fn next(typed: &str) -> Result<Handed> {
        match typed.trim().parse() {
            Ok(count @ 1..) => Ok(Handed::Next(count)),
            _ => {
                Err(miette!(code = "usage", help = "give a whole number from 1", "{typed:?} is no number of functions"))
            }
        }
    }
}

/// Each task that this launch has run: `None` while its process lives, then why it failed, if the ledger cannot say.
pub(crate) type Runners = BTreeMap<TaskId, Option<Result<(), Failure>>>;

/// What a command prints with `--json` when it fails.
#[derive(Deserialize)]
struct Failed {
    error: Failure,
}

impl Desk {
    pub fn start(&self, NewTask { target, mut request, into, clean_room, functions }: NewTask) -> Result<TaskId> {
        let context = self.fresh_context()?;
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let target = given(&target);
        let mut into = given(&into).map(|folder| self.path(folder));
        let clean_room = clean_room && functions.is_none();
        let mut planned = None;
        match functions {
            None => {}
            Some(Handed::Next(count)) => planned = Some(Functions::Next(count)),
            Some(Handed::One(function)) => {
                let opened = self.opened(&target.clone().or_else(|| self.own_target()).unwrap_or_default())?;
                if let Opened::Native(native) = &opened {
                    planned = Some(Functions::At(native.function(&function)?.address.0));
                } else {
                    // Only machine code has a plan. The id is the target's own text, and so is quoted.
                    request =
                        format!("Rebuild the function {:?}, and verify it. {request}", opened.function(&function)?.id);
                    into = Some(context.project().to_owned());
                }
            }
        }
        let request = Request { target, text: request, into, clean_room, allow_names: Vec::new(), next: None };
        let task = agents::create_for(&context, request, planned)?;
        self.run(task, CapFlags::default()).map(|()| task)
    }

    /// Sends a message. It waits while a turn is in progress, and it wakes a task that has stopped.
    pub fn say(&self, task: TaskId, text: &str) -> Result<()> {
        agents::say(&self.context(), task, text)?;
        self.carry_on(task)
    }

    /// `text` has one of the forms in [`Question::choices`]. A task that stopped to wait goes on.
    pub fn answer(&self, task: TaskId, question: &str, text: &str) -> Result<()> {
        agents::answer(&self.context(), task, question, text)?;
        self.carry_on(task)
    }

    pub fn stop(&self, task: TaskId) -> Result<()> {
        agents::stop(&self.context(), task)
    }

    fn is_ours(&self, task: TaskId) -> bool {
        matches!(locked(&self.launch).runners.get(&task), Some(None))
    }

    /// A task that stopped at a cap gets as much again.
    pub fn resume(&self, task: TaskId) -> Result<()> {
        let state = State::outline(&self.context().ledger, task)?;
        self.run(task, self.raised(&state).map(|(caps, _)| caps).unwrap_or_default())
    }

    /// For a task that stopped at a cap: what resuming makes of that cap, as flags and in words.
    pub(crate) fn raised(&self, state: &State) -> Option<(CapFlags, String)> {
        let more = self.context().settings.values.caps;
        let now = state.caps.over(more);
        let mut raised = CapFlags::default();
        let words = match state.ending.as_ref()?.cap.as_deref()? {
            "--max-cost" => format!("${:.2}", raised.cost.insert(now.cost + more.cost)),
            "--max-tokens" => {
                format!("{} tokens", grouped(*raised.tokens.insert(now.tokens.saturating_add(more.tokens))))
            }
            "--max-turns" => format!("{} turns", raised.turns.insert(now.turns.saturating_add(more.turns))),
            "--max-minutes" => format!("{} minutes", raised.minutes.insert(now.minutes + more.minutes)),
            _ => {
                let turns = raised.builder_turns.insert(now.builder_turns.saturating_add(more.builder_turns));
                format!("{turns} turns of the builder")
            }
        };
        Some((raised, words))
    }

    /// Applies or rejects a pending patch.
    pub fn decide(&self, task: TaskId, patch: &str, apply: bool) -> Result<()> {
        agents::decide(&self.context(), task, patch, apply).map(drop)
    }

    /// Runs the checks of an applied rebuild as the user's own and saves them. Returns a line for each.
    pub fn save_checks(&self, task: TaskId) -> Result<Vec<String>> {
        let save = |keeping: &agents::Keeping| {
            let mut command = self.own_program()?;
            let output =
                command.args(keeping.arguments()).arg("--json").stdin(Stdio::null()).output().into_diagnostic()?;
            let said: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            if let Some(report) = project::Report::read(&said) {
                return Ok(format!("checks/{}.toml: {}", keeping.name, report.verdict()));
            }
            let why = Failed::deserialize(&said).map_or("its run gave no result".into(), |failed| failed.error.message);
            Err(miette!("cannot save {}: {why}", keeping.name))
        };
        match &self.watch(task)?.checks_to_keep()[..] {
            [] => Err(miette!(code = "usage", help = "apply its patch first", "task {task} has no check to save")),
            checks => checks.iter().map(save).collect(),
        }
    }

    /// How many tasks would stop if the face were closed now.
    pub fn running_here(&self) -> usize {
        locked(&self.launch).runners.values().filter(|ended| ended.is_none()).count()
    }

    /// Whether a rebuild or a check would.
    pub fn has_jobs(&self) -> bool {
        locked(&self.launch).jobs.values().any(Jobs::is_busy)
    }

    pub(crate) fn is_running(&self, state: &State) -> Result<bool> {
        Ok(self.is_ours(state.id) || state.ending.is_none() && self.context().ledger.lock_task(state.id)?.is_none())
    }

    /// Why the task's process could not begin, or died.
    pub(crate) fn trouble(&self, task: TaskId) -> Option<Failure> {
        locked(&self.launch).runners.get(&task).cloned()??.err()
    }

    /// For when some process has run the task to a stop since.
    pub(crate) fn forget_trouble(&self, task: TaskId) {
        locked(&self.launch).runners.retain(|known, ended| *known != task || ended.is_none());
    }

    /// Runs the task unless a process does. One that does may be just ending, and so miss what the user has added.
    fn carry_on(&self, task: TaskId) -> Result<()> {
        let desk = self.clone();
        let ledger = self.context().ledger.clone();
        if !self.is_running(&State::outline(&ledger, task)?)? {
            return self.run(task, CapFlags::default());
        }
        std::thread::spawn(move || -> Result<()> {
            let mut state = State::load(&ledger, task)?;
            let was_stopping = state.stop_asked;
            let is_stopped_since = Cell::new(false);
            let note = |_, event: &Event| is_stopped_since.update(|is| is || matches!(event, Event::StopAsked));
            while desk.is_running(&state)? {
                std::thread::sleep(POLL);
                state.catch_up(&ledger, &note)?;
            }
            state.catch_up(&ledger, &note)?;
            let waits = state.ending.as_ref().is_some_and(|ending| ending.status == tools::Status::Waiting);
            let was_missed = (state.is_finished() || was_stopping) && !state.queued.is_empty()
                || waits && !was_stopping && state.pending_questions().next().is_none();
            if was_missed && !is_stopped_since.get() { desk.run(task, CapFlags::default()) } else { Ok(()) }
        });
        Ok(())
    }

    /// reprove itself, in this project, with any key that was entered for this launch alone.
    pub(crate) fn own_program(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe().into_diagnostic()?);
        let base_url = self.fresh_context()?.settings.values.orchestrator.base_url.clone().unwrap_or_default();
        let provider = settings::Provider::parse(&base_url);
        let key = locked(&self.launch)
            .key
            .clone()
            .filter(|(origin, _)| matches!(&provider, Ok(now) if now.origin == *origin));
        if let Some((_, key)) = key {
            // The child reads the settings afresh, and they may name another provider by now.
            command.env("REPROVE_API_KEY", key.expose()).env("REPROVE_BASE_URL", base_url);
        }
        host::in_own_group(&mut command).current_dir(&self.folder).stdout(Stdio::piped()).stderr(Stdio::null());
        Ok(command)
    }

    fn run(&self, task: TaskId, caps: CapFlags) -> Result<()> {
        let mut command = self.own_program()?;
        command.args(["__worker", "task", &task.to_string(), &serde_json::to_string(&caps).into_diagnostic()?]);
        command.arg(self.context().ledger.last_event(task)?.to_string());
        let mut launch = locked(&self.launch);
        if matches!(launch.runners.get(&task), Some(None)) {
            return Ok(());
        }
        let mut child =
            command.stdin(Stdio::piped()).spawn().map_err(|error| miette!("cannot start task {task}: {error}"))?;
        launch.runners.insert(task, None);
        let launch = self.launch.clone();
        let lifeline = child.stdin.take();
        std::thread::spawn(move || {
            let ended = match child.wait_with_output() {
                Ok(output) if output.status.success() => Ok(()),
                Ok(output) => Err(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
                    Failure::from(&miette!(
                        help = "resume it",
                        "the process of task {task} ended with {}",
                        output.status
                    ))
                })),
                Err(error) => Err(Failure::from(&miette!("task {task} was lost sight of: {error}"))),
            };
            drop(lifeline);
            locked(&launch).runners.insert(task, Some(ended));
        });
        Ok(())
    }
}

/// The face reads the ledger, so there is nothing to show here.
struct Attended;

impl Front for Attended {
    fn observe(&self, _: TaskId, _: &Event) {}

    fn present(&self, _: TaskId, _: &Question) -> bool {
        true
    }

    fn abandon(&self) -> ! {
        std::process::exit(0)
    }
}

/// The entry of `reprove __worker task TASK CAPS SINCE`.
pub fn worker(arguments: &[String]) -> ExitCode {
    let work = || {
        let [task, caps, since] = arguments else { return Err(miette!("a task, its caps and an event are needed")) };
        let context = Context::for_user(&std::env::current_dir().into_diagnostic()?)?;
        let cancel = context.cancel.clone();
        std::thread::spawn(move || {
            drop(std::io::stdin().read(&mut [0]));
            cancel.request();
            std::thread::sleep(GRACE);
            Attended.abandon()
        });
        let caps = serde_json::from_str(caps).into_diagnostic()?;
        let manner = Manner { catalog: tools::catalog(), front: Arc::new(Attended), caps, auto: false };
        agents::resume_since(&context, context.ledger.task(task)?, since.parse().into_diagnostic()?, manner)
    };
    work().map_or_else(
        |report| {
            println!("{}", serde_json::json!(Failure::from(&report)));
            ExitCode::FAILURE
        },
        |_| ExitCode::SUCCESS,
    )
}
