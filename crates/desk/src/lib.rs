//! What the terminal UI and the app both show and do. They lay it out and take keys; every decision is made here or below.
//!
//! Methods block, some for seconds. Whatever comes from [`text`] is harmless already; pass every other string
//! through [`text::harmless`] before it is drawn.

mod browser;
mod entry;
mod evidence;
mod excerpt;
mod function;
mod hints;
mod jobs;
mod lines;
mod links;
mod mounts;
mod naming;
mod picture;
mod preferences;
mod runner;
mod task_view;
pub mod text;
mod waiting;
mod workbench;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agents::{Outcome, PatchState, State};
use miette::{Result, miette};
use settings::{Folders, Secret};
use tools::{Catalog, Context};

pub use agents::{Checked, Delegation, Earned, Finding, Kind as QuestionKind, Label, PlanStep, Question, Spent};
pub use browser::{Explored, Listing, StringRow, Summary};
pub use entry::{Entry, EntryKind};
pub use evidence::EvidenceView;
pub use excerpt::Excerpt;
pub use function::{FunctionView, InstructionRow};
pub use hints::failure;
pub use jobs::JobView;
pub use ledger::{TaskId, Verdict};
pub use lines::callee_named;
pub use links::{Callee, Link, Place};
pub use mounts::{MountView, ToolToggles, warnings};
pub use naming::FunctionRow;
pub use picture::{Counterexample, Mark, MarkedFunction, MarkedLine, Picture, Spot};
pub use preferences::{Check, KeyKept, PROVIDERS, Setting};
pub use project::{FunctionState, Standing, State as CheckState, Tracked};
pub use runner::{Handed, NewTask, worker};
pub use settings::{SECTIONS, Takes};
pub use task_view::{Card, PatchCard, TaskView, Usage, label_of};
pub use tools::Failure;
pub use waiting::Waiting;
pub use workbench::{Progress, Stand, Subject, Workbench};

/// One project, as one launch of a face sees it. Clones share everything.
#[derive(Clone)]
pub struct Desk {
    folder: PathBuf,
    catalog: Catalog,
    loaded: Arc<Mutex<Loaded>>,
    launch: Arc<Mutex<Launch>>,
    elsewhere: Arc<Mutex<waiting::Elsewhere>>,
}

/// A context, with the files of settings as they were when it was made.
struct Loaded {
    context: Context,
    files: Vec<Option<Vec<u8>>>,
}

impl Loaded {
    fn at(folder: &Path) -> Result<Loaded> {
        // Read first, so that a change made meanwhile is noticed next time.
        let files = settings_files(&Folders::locate()?, folder);
        Ok(Loaded { context: Context::for_user(folder)?, files })
    }
}

/// The content of each file that could hold settings for `folder`.
fn settings_files(folders: &Folders, folder: &Path) -> Vec<Option<Vec<u8>>> {
    let projects = folder.ancestors().map(|above| above.join(settings::PROJECT_FILE));
    let read = |path: PathBuf| if path.is_file() { std::fs::read(path).ok() } else { None };
    projects.chain([folders.config_file()]).map(read).collect()
}

/// What lasts as long as the face does, whichever project it shows.
#[derive(Default)]
struct Launch {
    /// The key that was last entered, with the origin that it is for.
    key: Option<(String, Secret)>,
    runners: runner::Runners,
    /// By the project's folder.
    jobs: HashMap<PathBuf, jobs::Jobs>,
    /// By the working folder, from which a target's name may start.
    explored: HashMap<PathBuf, Explored>,
}

#[derive(Clone, Debug)]
pub struct Project {
    pub folder: PathBuf,
    pub name: String,
    pub target: Option<String>,
    pub goal: Option<String>,
}

#[derive(Clone, Debug)]
pub struct TaskRow {
    pub id: TaskId,
    /// `running`, `waiting`, `interrupted`, `done`, `differs`, `inconclusive` or `failed`.
    pub status: String,
    pub target: String,
    pub request: String,
    /// The part of the request that the user typed.
    pub typed: String,
    /// How many questions and patches wait for the user.
    pub cards: usize,
}

/// A panic in one call of a face does not take the others with it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Desk {
    pub fn open(working_folder: &Path) -> Result<Desk> {
        let loaded = Arc::new(Mutex::new(Loaded::at(working_folder)?));
        Ok(Desk {
            folder: working_folder.to_owned(),
            catalog: tools::catalog(),
            loaded,
            launch: Arc::default(),
            elsewhere: Arc::default(),
        })
    }

    /// The desk of the project in another folder. Tasks that this one started run on.
    pub fn at(&self, folder: &Path) -> Result<Desk> {
        let real = self.path(folder).canonicalize().ok().filter(|real| real.is_dir());
        let real = real.ok_or_else(|| {
            miette!(
                code = "unreadable_file",
                help = "name a folder that exists",
                "{} is not a folder",
                folder.display()
            )
        })?;
        let desk = Desk { launch: self.launch.clone(), ..Desk::open(&real)? };
        // Its task shows the patch as applied, or its card as still waiting.
        agents::mend(&desk.context(), true)?;
        Ok(desk)
    }

    /// With the settings as they are now. Another project's desk, a command or an editor may have changed them.
    fn fresh_context(&self) -> Result<Context> {
        let mut loaded = locked(&self.loaded);
        if loaded.files != settings_files(&loaded.context.settings.folders, &self.folder) {
            *loaded = Loaded::at(&self.folder)?;
        }
        Ok(loaded.context.clone())
    }

    /// For showing things. While a file of settings is broken, this has the last ones that loaded.
    fn context(&self) -> Context {
        self.fresh_context().unwrap_or_else(|_| locked(&self.loaded).context.clone())
    }

    /// Where a path that the user typed leads.
    pub fn path(&self, typed: impl AsRef<Path>) -> PathBuf {
        host::typed_path(&self.folder, typed)
    }

    /// A target as the user typed it, in a form that means the same from any folder.
    pub fn locate(&self, name: &str) -> String {
        let path = self.path(name);
        if name.is_empty() || !path.exists() { name.to_owned() } else { path.display().to_string() }
    }

    /// The reverse of [`Desk::locate`], for showing.
    pub fn shorten(&self, target: &str) -> String {
        let inside = Path::new(target).strip_prefix(&self.folder).ok().filter(|rest| *rest != Path::new(""));
        inside.map_or(target.to_owned(), |rest| rest.display().to_string())
    }

    /// A message, with the paths in it as short as [`Desk::shorten`] makes them.
    fn without_folder(&self, text: &str) -> String {
        match self.folder.parent() {
            Some(_) => text.replace(&self.folder.join("").display().to_string(), ""),
            None => text.to_owned(),
        }
    }

    /// The target that the project names, as the browser takes it.
    pub fn own_target(&self) -> Option<String> {
        self.context().settings.project.located_target()
    }

    pub fn project(&self) -> Project {
        describe(self.context().settings.project.clone())
    }

    /// This project, then the others that have tasks.
    pub fn projects(&self) -> Result<Vec<Project>> {
        let own = self.project();
        let others = self.context().ledger.projects()?.into_iter();
        let others: Vec<_> = others.filter_map(|folder| settings::Project::find(&folder).ok()).map(describe).collect();
        Ok([own].into_iter().chain(others).collect())
    }

    /// The newest first.
    pub fn tasks(&self) -> Result<Vec<TaskRow>> {
        let ledger = self.context().ledger.clone();
        let row = |id: TaskId| {
            let state = State::outline(&ledger, id)?;
            let Outcome { status, target, request, questions, patches, .. } =
                Outcome::of(&state, self.is_running(&state)?);
            let cards = questions.len() + patches.iter().filter(|patch| patch.state == PatchState::Pending).count();
            let status = task_view::status(status, &questions);
            let request = headline(&state, &request);
            Ok(TaskRow { id, status, target, request, typed: state.order.typed().to_owned(), cards })
        };
        ledger.tasks()?.into_iter().rev().map(row).collect()
    }

    /// This project's task of that name, such as `t3`.
    pub fn task(&self, name: &str) -> Result<TaskId> {
        self.context().ledger.task(name)
    }
}

/// A task's request, with the prompt for its functions put in a few words.
fn headline(state: &State, request: &str) -> String {
    let functions = &state.order.functions;
    if functions.is_empty() {
        return request.to_owned();
    }
    let names = tools::some_of(functions.iter().map(|function| function.name.as_str()), 8);
    format!("Rebuild {names}. {}", state.order.typed()).trim_end().to_owned()
}

fn describe(project: settings::Project) -> Project {
    let name = project.folder.file_name().unwrap_or(project.folder.as_os_str()).to_string_lossy().into_owned();
    Project { name, folder: project.folder, target: project.target, goal: project.goal }
}
