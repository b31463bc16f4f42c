//! What a tool is given besides its input.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use ledger::{Ledger, TaskId};
use miette::{Result, miette};
use sandbox::{Engine, Sandboxes};
use settings::{Backend, Settings};

use crate::mounts::Connections;
use crate::steady::Steady;
use crate::{Approval, Audience, Files, HostFiles, Watched};

/// Who is calling.
pub type Caller = Audience;

impl Audience {
    /// What a model chose, such as a domain, does not carry the user's authority.
    pub fn is_model(self) -> bool {
        self != Audience::User
    }
}

type Ask = Arc<dyn Fn(&Approval) -> Result<bool> + Send + Sync>;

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
    /// Asks the user to approve a target, where somebody can be asked.
    pub ask: Ask,
    /// Set for reprove's own agents, whose calls the reflexes see at the gate.
    pub watched: Option<Watched>,
    pub(crate) connections: Connections,
    named: Arc<Mutex<BTreeMap<String, PathBuf>>>,
    /// The hashes of the apps that a call opened, which need not be files.
    pub(crate) hashed: Arc<Mutex<BTreeMap<String, String>>>,
    pub(crate) steady: Option<Arc<Steady>>,
}

impl Context {
    /// The context of the user at the command line, in `working_folder`.
    pub fn for_user(working_folder: &Path) -> Result<Context> {
        let settings = Settings::load(working_folder)?;
        let ledger = Ledger::of_project(&settings)?;
        Context::new(settings, working_folder, ledger)
    }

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
            caller: Audience::User,
            task: None,
            files: Arc::new(HostFiles::new(working_folder)),
            annotation_drafts: None,
            on_progress: Arc::new(|_| {}),
            cancel: Cancel::default(),
            ask: Arc::new(|_| Ok(false)),
            watched: None,
            connections: Connections::default(),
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

    /// The SHA-256 of a host file. `None` for what is not a plain file that can be read.
    pub fn file_hash(&self, path: &Path) -> Option<String> {
        self.targets.sha256(path.is_file().then_some(path)?).ok()
    }

    /// Says what the tool is doing now. Each message replaces the one before.
    pub fn progress(&self, message: &str) {
        (self.on_progress)(message);
    }

    pub(crate) fn for_one_call(&self) -> Context {
        Context { named: Arc::default(), hashed: Arc::default(), ..self.clone() }
    }

    pub(crate) fn targets_named(&self) -> BTreeMap<String, PathBuf> {
        self.named.lock().unwrap_or_else(PoisonError::into_inner).clone()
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
