//! One interface over every format: resolves names, runs the workers, caches.
//!
//! The host hashes a target and reads caches. Everything that parses it runs in a sandboxed worker.

mod apps;
mod cache;
mod debug_files;
mod diff;
mod graph;
mod hashing;
mod locate;
mod names;
mod notebook;
mod search;
mod session;
mod symbol_list;
mod target;
mod translation;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub use apps::{
    App, AppFunction, AppPairing, Hit, Origin, Outside, Written, files_below, format_of, number_test,
    outside_decompilers, worker as apps_worker,
};
pub use diff::{Change, Pairing};
pub use formats;
pub use hashing::file_hash;
pub use locate::{locate, locate_from};
use miette::Result;
pub use names::Function;
pub use native::declarations::{Declarations, Declared};
pub use native::{
    Address, Annotations, Compilable, Constant, Encoding, Format, FunctionKind, Instruction, Line, Load, Note,
    Processor, Pseudocode, Reference, ReferenceKind, Region, RegionKind, Summary, Text,
};
pub use notebook::{Draft, Notebook, parse_annotations};
use sandbox::Sandboxes;
pub use search::Pattern;
use session::Analysis;
pub use symbol_list::parse_symbols;
pub use target::{DECOMPILE_DEADLINE, Target};
pub use translate::{Form, Listed, Meanings, Rest, Written as WrittenFunction};
pub use translation::Typed;
pub use worker::worker;

/// How many targets keep their worker and their index in memory. Others reopen from the cache.
const KEPT: usize = 8;

/// Told what slow work is going on.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

/// Opens targets. Clones share their workers.
#[derive(Clone)]
pub struct Targets {
    sandboxes: Sandboxes,
    cache_dir: PathBuf,
    /// The most recently opened comes last.
    recent: Arc<Mutex<Vec<Arc<Analysis>>>>,
    apps: Arc<Mutex<Vec<Arc<App>>>>,
}

impl Targets {
    pub fn new(sandboxes: Sandboxes, cache_dir: PathBuf) -> Self {
        Self { sandboxes, cache_dir, recent: Arc::default(), apps: Arc::default() }
    }

    /// The target at `path`, with annotations such as those of a [`Notebook`]. It is indexed unless the cache has it.
    pub fn open_with(&self, path: &Path, annotations: Annotations, progress: Progress) -> Result<Arc<Target>> {
        let wanted = Analysis::new(self, path, annotations.load)?;
        let analysis = reuse(&self.recent, wanted, Analysis::is_same);
        Target::new(analysis, annotations, progress).map(Arc::new)
    }

    /// The SHA-256 of the file at `path`, in hexadecimal. A large file is read again only when it has changed.
    pub fn sha256(&self, path: &Path) -> Result<String> {
        file_hash(path, &self.cache_dir)
    }
}

/// The one of `recent` that is the same as `wanted`, or else `wanted`. Either becomes the most recent.
fn reuse<T>(recent: &Mutex<Vec<Arc<T>>>, wanted: T, is_same: impl Fn(&T, &T) -> bool) -> Arc<T> {
    let mut recent = recent.lock().unwrap_or_else(PoisonError::into_inner);
    let place = recent.iter().position(|kept| is_same(kept, &wanted));
    let chosen = place.map_or_else(|| Arc::new(wanted), |place| recent.remove(place));
    recent.push(chosen.clone());
    let excess = recent.len().saturating_sub(KEPT);
    recent.drain(..excess);
    chosen
}
