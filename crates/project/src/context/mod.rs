//! A project as one caller sees it: its settings and records, and the files and targets that the caller may read.

mod files;
mod opening;
mod steady;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use ledger::{Ledger, TaskId};
use miette::{Result, miette};
use sandbox::{Engine, Sandboxes};
use settings::{Backend, Settings};
use target::{Notebook, Target};

pub use self::files::{Files, HostFiles, MAX_FILE_BYTES};
pub use self::opening::within;
use self::steady::Steady;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    User,
    /// An outside agent, over MCP.
    Client,
    Orchestrator,
    Specialist,
    /// The clean room's second agent, which must learn nothing of the original's code.
    Builder,
}

impl Caller {
    /// Those who may look inside a target.
    pub const ANALYSTS: &[Caller] = &[Caller::User, Caller::Client, Caller::Specialist];
    /// Those who may check a rebuild.
    pub const CHECKERS: &[Caller] = &[Caller::User, Caller::Client, Caller::Orchestrator, Caller::Specialist];

    /// What a model chose, such as a domain, does not carry the user's authority.
    pub fn is_model(self) -> bool {
        self != Caller::User
    }
}

#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    /// The ledger, within the caller's scope.
    pub ledger: Ledger,
    pub sandboxes: Sandboxes,
    pub targets: target::Targets,
    pub caller: Caller,
    /// The task whose agent is calling.
    pub task: Option<TaskId>,
    /// The caller's view of files. Resolve targets with [`Context::target`], so that the evidence names them.
    pub files: Arc<dyn Files>,
    /// Where a task's annotations go. They are the user's only once a patch has been applied.
    pub annotation_drafts: Option<PathBuf>,
    pub on_progress: Arc<dyn Fn(&str) + Send + Sync>,
    pub cancel: Cancel,
    /// Whether a fingerprint has the versions of compilers and emulators. Asking for one starts a sandbox.
    pub(crate) asks_compilers: bool,
    named: Arc<Mutex<BTreeMap<String, PathBuf>>>,
    /// The hashes of the apps that a call opened, which need not be files.
    hashed: Arc<Mutex<BTreeMap<String, String>>>,
    steady: Option<Arc<Steady>>,
}

impl Context {
    /// The context of the user at the command line, in `working_folder`.
    pub fn for_user(working_folder: &Path) -> Result<Context> {
        let settings = Settings::load(working_folder)?;
        let ledger = Ledger::of_project(&settings)?;
        Context::new(settings, working_folder, ledger)
    }

    /// The user's context in `working_folder`.
    pub fn new(settings: Settings, working_folder: &Path, ledger: Ledger) -> Result<Context> {
        let sandboxes = Sandboxes::new(match settings.values.sandbox.backend {
            Backend::Bubblewrap => Engine::Bubblewrap,
            Backend::Container => Engine::Container,
            Backend::Docker => {
                let image = settings.values.sandbox.image.clone();
                let image = image.unwrap_or_else(|| concat!("reprove-sandbox:", env!("CARGO_PKG_VERSION")).into());
                Engine::Docker { host: None, image, version: oracle::VERSION.into() }
            }
        })?;
        Ok(Context {
            targets: target::Targets::new(sandboxes.clone(), settings.folders.cache.clone()),
            sandboxes,
            ledger,
            caller: Caller::User,
            task: None,
            files: Arc::new(HostFiles::new(working_folder)),
            annotation_drafts: None,
            on_progress: Arc::new(|_| {}),
            cancel: Cancel::default(),
            asks_compilers: true,
            named: Arc::default(),
            hashed: Arc::default(),
            steady: None,
            settings: Arc::new(settings),
        })
    }

    /// The project's folder.
    pub fn project(&self) -> &Path {
        &self.settings.project.folder
    }

    /// The host path of a target that the caller may read, which may be `outer!inner`. The call's evidence records
    /// its hash.
    pub fn target(&self, name: &str) -> Result<PathBuf> {
        let path = self.files.target(name).or_else(|error| self.member(name)?.ok_or(error))?;
        self.named.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), path.clone());
        Ok(path)
    }

    /// The target called `name`, indexed, with the caller's annotations.
    pub fn open_target(&self, name: &str) -> Result<Arc<Target>> {
        self.open_path(&self.target(name)?)
    }

    /// The annotations as the caller sees them.
    pub fn notebook(&self) -> Notebook {
        Notebook::new(self.project(), self.ledger.annotations_folder()).drafting_in(self.annotation_drafts.clone())
    }

    /// The SHA-256 of a host file. `None` for what is not a plain file that can be read.
    pub fn file_hash(&self, path: &Path) -> Option<String> {
        self.targets.sha256(path.is_file().then_some(path)?).ok()
    }

    /// Says what the tool is doing now. Each message replaces the one before.
    pub fn progress(&self, message: &str) {
        (self.on_progress)(message);
    }

    /// A context that has opened no target yet.
    pub fn for_one_call(&self) -> Context {
        Context { named: Arc::default(), hashed: Arc::default(), ..self.clone() }
    }

    /// The SHA-256 of each target that has been opened, by the name that it was given.
    pub fn targets_opened(&self) -> BTreeMap<String, String> {
        let named = self.named.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let apps = self.hashed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let files = named.into_iter().filter_map(|(name, path)| Some((name, self.targets.sha256(&path).ok()?)));
        files.chain(apps).collect()
    }
}

/// A request to stop, which long work checks as it goes. Clones share the flag.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// The flag itself, for the crates below this one.
    pub fn flag(&self) -> &Arc<AtomicBool> {
        &self.0
    }

    pub fn check(&self) -> Result<()> {
        if self.requested() { Err(miette!(code = "cancelled", "interrupted")) } else { Ok(()) }
    }
}
