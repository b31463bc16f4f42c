//! For one pass over many checks: each original is hashed and opened once, and not again for each check of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use miette::Result;
use target::Target;

use crate::Context;

/// An open target holds its whole index.
const MOST_KEPT: usize = 16;

#[derive(Default)]
pub(crate) struct Steady {
    hashes: Kept<String>,
    targets: Kept<Arc<Target>>,
}

type Kept<T> = Mutex<HashMap<PathBuf, T>>;

fn once<T: Clone>(kept: Option<&Kept<T>>, path: &Path, make: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(kept) = kept else { return make() };
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = kept.get(path) {
        return Ok(known.clone());
    }
    if kept.len() >= MOST_KEPT {
        kept.clear();
    }
    let made = make()?;
    kept.insert(path.to_owned(), made.clone());
    Ok(made)
}

impl Context {
    /// A context that takes targets and their annotations to stay as it first finds them.
    pub(crate) fn steady(&self) -> Context {
        let mut context = self.clone();
        context.steady = Some(Arc::default());
        context
    }

    pub(crate) fn sha256(&self, path: &Path) -> Result<String> {
        once(self.steady.as_ref().map(|steady| &steady.hashes), path, || self.targets.sha256(path))
    }

    /// The target at `path`, indexed, with the caller's annotations.
    pub(crate) fn open_path(&self, path: &Path) -> Result<Arc<Target>> {
        once(self.steady.as_ref().map(|steady| &steady.targets), path, || {
            let annotations = self.notebook().read(&self.sha256(path)?)?;
            self.targets.open_with(path, annotations, self.on_progress.clone())
        })
    }
}
