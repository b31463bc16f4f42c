//! Creating a task, and running it until it stops.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ledger::{TaskId, TaskLock};
use miette::{Report, Result, miette};
use settings::Endpoint;
use tools::{Catalog, Context, Failure, Status};

use crate::event::{CapFlags, Event, FORMAT, Order};
use crate::findings::{Memory, Notes};
use crate::halt::Halt;
use crate::next::Functions;
use crate::outcome::{Ending, Outcome};
use crate::patch::{Change, Purpose};
use crate::proposal::{propose, propose_annotations};
use crate::reckoning::Reckoning;
use crate::run::{Front, Run};
use crate::state::State;
use crate::subject::Subject;
use crate::{claude, clean_room, orchestrator};

const MAX_REQUEST_BYTES: usize = 100_000;

/// What the user asks for.
pub struct Request {
    /// `None` is the project's target.
    pub target: Option<String>,
    pub text: String,
    pub into: Option<PathBuf>,
    pub clean_room: bool,
    pub allow_names: Vec<String>,
    /// Work through this many of the project's next functions. `text` may then be empty.
    pub next: Option<usize>,
}

/// How one process runs a task.
pub struct Manner {
    pub catalog: Catalog,
    pub front: Arc<dyn Front>,
    pub caps: CapFlags,
    /// Whether technical questions take their defaults.
    pub auto: bool,
}

/// Creates a task, for [`resume`] to run. Whatever can be known to be wrong fails before the task exists.
pub fn create(context: &Context, request: Request) -> Result<TaskId> {
    let functions = request.next.map(Functions::Next);
    create_for(context, request, functions)
}

/// As [`create`]. With `functions`, the task rebuilds those in the project, and the request's text may be empty.
pub fn create_for(context: &Context, request: Request, functions: Option<Functions>) -> Result<TaskId> {
    let mut order = order(context, request, functions.is_some())?;
    if let Some(functions) = functions {
        order.into = Some(real_path(context.project())?);
        crate::next::plan(context, &mut order, functions)?;
    }
    models(context)?;
    Memory::load(context, None, &Subject::of(context, &order)?)?;
    context.ledger.create_task(&Event::Created { format: FORMAT, order })
}

/// Creates a task and runs it until it stops.
pub fn start(context: &Context, request: Request, manner: Manner) -> Result<Outcome> {
    resume(context, create(context, request)?, manner)
}

/// Runs a task on from its last event. A finished task only gives its outcome again, unless the user has said more.
pub fn resume(context: &Context, task: TaskId, manner: Manner) -> Result<Outcome> {
    resume_since(context, task, context.ledger.last_event(task)?, manner)
}

/// As [`resume`], for a run that was asked for when `since` was the task's newest event. It heeds any later [`crate::stop`].
pub fn resume_since(context: &Context, task: TaskId, since: i64, manner: Manner) -> Result<Outcome> {
    let _lock = lock(context, task)?;
    let state = State::load(&context.ledger, task)?;
    if state.is_finished() && state.queued.is_empty() {
        return Ok(Outcome::of(&state, false));
    }
    let mut run = open(context, state, &manner)?;
    run.record(Event::Running { caps: manner.caps, since: Some(since) })?;
    let worked = run.stoppably(|| run.may_use_projects_models()).and_then(|may| {
        if !may {
            let mut own = context.clone();
            own.settings = Arc::new(context.settings.with_own_models());
            run = open(&own, State::load(&context.ledger, task)?, &manner)?;
        }
        run.stoppably(|| if run.order.clean_room { clean_room::work(&run) } else { orchestrator::work(&run) })
    });
    let ending = end(&run, worked)?;
    run.record(Event::Stopped { ending })?;
    let state = run.state();
    Ok(Outcome::of(&state, false))
}

fn open(context: &Context, state: State, manner: &Manner) -> Result<Arc<Run>> {
    let subject = Subject::of(context, &state.order)?;
    let memory = Memory::load(context, Some(state.id), &subject)?;
    let (orchestrator, specialist) = models(context)?;
    let mut context = context.clone();
    context.annotation_drafts = Some(context.ledger.task_folder(state.id)?.join("annotations"));
    Ok(Arc::new(Run {
        context,
        catalog: manner.catalog.clone(),
        order: state.order.clone(),
        subject,
        memory,
        orchestrator,
        specialist,
        auto: manner.auto,
        front: manner.front.clone(),
        state: Mutex::new(state),
        halted: Mutex::default(),
    }))
}

fn order(context: &Context, request: Request, has_functions: bool) -> Result<Order> {
    if (request.text.trim().is_empty() && !has_functions) || request.text.len() > MAX_REQUEST_BYTES {
        let help = "say in a few sentences what to explain or rebuild";
        return Err(miette!(
            code = "usage",
            help = help,
            "the request must have 1 to {MAX_REQUEST_BYTES} bytes of text"
        ));
    }
    let project = &context.settings.project;
    let name = request.target.or_else(|| project.located_target()).ok_or_else(|| {
        let help = "give both: reprove run TARGET REQUEST, or set `target` in reprove.toml";
        miette!(code = "usage", help = help, "no target was given")
    })?;
    let target_path = real_path(&context.target(&name)?)?;
    let target_sha256 = context.file_hash(&target_path);
    if !target_path.is_dir() && (target_sha256.is_none() || target_path.metadata().is_ok_and(|file| file.len() == 0)) {
        return Err(miette!(
            code = "unreadable_file",
            help = "give a program, a library or a folder",
            "{name} is empty or cannot be read"
        ));
    }
    let into = request.into.map(|into| real_path(&host::typed_path(Path::new("."), into))).transpose()?;
    if let Some(file) = into.as_ref().filter(|into| into.exists() && !into.is_dir()) {
        return Err(miette!(code = "usage", help = "give --into a folder", "{} is a file", file.display()));
    }
    let base_name = Path::new(&name).file_name().or(target_path.file_name()).unwrap_or_default();
    Ok(Order {
        target: base_name.to_string_lossy().into_owned(),
        target_path,
        target_sha256,
        request: request.text,
        into,
        clean_room: request.clean_room,
        allow_names: [request.allow_names, project.allow_names.clone()].concat(),
        functions: Vec::new(),
    })
}

/// `path` with links resolved as far as it exists.
fn real_path(path: &Path) -> Result<PathBuf> {
    let unusable =
        |error| miette!(code = "unreadable_file", help = "check the path", "cannot use {}: {error}", path.display());
    let absolute = std::path::absolute(path).map_err(unusable)?;
    match (absolute.canonicalize(), absolute.parent(), absolute.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(real_path(parent)?.join(name))
        }
        (real, ..) => real.map_err(unusable),
    }
}

fn models(context: &Context) -> Result<(Endpoint, Option<Endpoint>)> {
    let models = (context.settings.orchestrator()?, context.settings.specialist()?);
    if models.1.is_none() {
        claude::check_installed(&context.settings.values.specialist)?;
    }
    Ok(models)
}

pub fn lock(context: &Context, task: TaskId) -> Result<TaskLock> {
    // `reprove tasks` takes the lock for an instant, to see whether it is free.
    for _ in 0..10 {
        match context.ledger.lock_task(task)? {
            Some(lock) => return Ok(lock),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    let help = format!("`reprove tasks {task}` shows how it stands");
    Err(miette!(code = "task_running", help = help, "another process is running task {task}"))
}

fn end(run: &Run, worked: Result<String>) -> Result<Ending> {
    let as_halt =
        |report: Report| report.downcast_ref().cloned().unwrap_or_else(|| Halt::Failed(Failure::from(&report)));
    let (answer, halt) = worked.map_or_else(|report| (String::new(), Some(as_halt(report))), |answer| (answer, None));
    let mut ending = Ending {
        status: Status::Waiting,
        finished: false,
        answer,
        verdicts: Vec::new(),
        limitations: Vec::new(),
        cap: None,
        failure: None,
    };
    match &halt {
        Some(Halt::Waiting) => return Ok(ending),
        Some(Halt::Failed(failure)) => {
            let resume = format!("`reprove resume {}` carries on", run.state().id);
            let hint = Some(failure.hint.as_ref().map_or(resume.clone(), |hint| format!("{hint}. Then {resume}")));
            return Ok(Ending { status: Status::Failed, failure: Some(Failure { hint, ..failure.clone() }), ..ending });
        }
        Some(Halt::Cap(_, flag)) => ending.cap = Some((*flag).to_owned()),
        Some(Halt::Stopped) | None => ending.finished = true,
    }
    let writer = if run.order.clean_room { clean_room::BUILDER } else { orchestrator::NAME };
    let reckoning = Reckoning::of(run, writer, halt.is_none().then_some(&ending.answer))?;
    ending.status =
        if halt.is_some() && reckoning.status == Status::Done { Status::Inconclusive } else { reckoning.status };
    ending.limitations = halt.iter().map(Halt::to_string).chain(reckoning.limitations).collect();
    ending.verdicts = reckoning.verdicts;
    if run.state().spent.values().any(|spent| spent.cost.is_none()) {
        let text = "some cost is unknown, so the cap on tokens stood in for it; input_price and output_price supply it";
        ending.limitations.push(text.into());
    }

    let project = real_path(run.context.project())?;
    let into = run.order.into.as_ref().unwrap_or(&project);
    ending.limitations.extend(propose(run, Purpose::Rebuild, into, reckoning.changes)?);
    let notes = Notes::of(&run.state());
    // Room A's findings hold addresses and names, which must not reach the repository that room B writes in.
    let offered = ending.finished && run.context.settings.project.declared && !run.order.clean_room;
    if let Some((path, text)) = notes.file()?.filter(|_| offered) {
        let after = Some(run.context.ledger.put_blob(text.as_bytes())?);
        let changes = vec![Change { path, after, ..Change::default() }];
        ending.limitations.extend(propose(run, Purpose::Findings, &project, changes)?);
    }
    ending.limitations.extend(propose_annotations(run)?);
    Ok(ending)
}
