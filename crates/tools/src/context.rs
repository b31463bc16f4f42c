//! What a tool is given besides its input: the project as its caller sees it, and what the gate and the mounts add.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use ledger::Ledger;
use miette::Result;
use settings::Settings;

use crate::mounts::Connections;
use crate::{Approval, Watched};

type Ask = Arc<dyn Fn(&Approval) -> Result<bool> + Send + Sync>;

#[derive(Clone)]
pub struct Context {
    seen: project::Context,
    /// Asks the user to approve a target, where somebody can be asked.
    pub ask: Ask,
    /// Set for reprove's own agents, whose calls the reflexes see at the gate.
    pub watched: Option<Watched>,
    pub(crate) connections: Connections,
}

impl Context {
    /// The context of the user at the command line, in `working_folder`.
    pub fn for_user(working_folder: &Path) -> Result<Context> {
        project::Context::for_user(working_folder).map(Self::around)
    }

    pub fn new(settings: Settings, working_folder: &Path, ledger: Ledger) -> Result<Context> {
        project::Context::new(settings, working_folder, ledger).map(Self::around)
    }

    fn around(seen: project::Context) -> Context {
        Context { seen, ask: Arc::new(|_| Ok(false)), watched: None, connections: Connections::default() }
    }

    pub(crate) fn seeing(&self, seen: project::Context) -> Context {
        Context { seen, ..self.clone() }
    }
}

impl Deref for Context {
    type Target = project::Context;

    fn deref(&self) -> &project::Context {
        &self.seen
    }
}

impl DerefMut for Context {
    fn deref_mut(&mut self) -> &mut project::Context {
        &mut self.seen
    }
}
