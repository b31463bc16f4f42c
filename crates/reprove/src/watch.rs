//! `reprove match --watch`: runs again whenever a file that the last run read is saved.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use clap::ArgMatches;
use miette::Result;
use tools::{Catalog, Context, Files};

use crate::reply::{self, Reply};
use crate::terminal;

/// Asking the files, unlike inotify, also sees a folder that is shared with a virtual machine or over a network.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Changes when a file is written, replaced, made or removed.
type Stamp = Option<String>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().as_ref().map(host::stamp)
}

/// Notes how each file stood just before it was read, so that a save during a run is not missed.
struct Noting {
    files: Arc<dyn Files>,
    folder: PathBuf,
    seen: Mutex<BTreeMap<PathBuf, Stamp>>,
}

impl Noting {
    fn note(&self, path: &Path) {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.entry(self.folder.join(path)).or_insert_with_key(|path| stamp(path));
    }
}

impl Files for Noting {
    fn target(&self, name: &str) -> Result<PathBuf> {
        self.note(name.as_ref());
        self.files.target(name).inspect(|path| self.note(path))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.note(path.as_ref());
        self.files.read(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.files.list(folder)
    }
}

pub fn run(first: &Context, catalog: &Catalog, arguments: &ArgMatches, folder: &Path) -> Result<Reply> {
    let json = arguments.get_flag("json");
    loop {
        let noting = Arc::new(Noting { files: first.files.clone(), folder: folder.to_owned(), seen: Mutex::default() });
        for file in [settings::PROJECT_FILE, "symbols.txt"].iter() {
            noting.note(&first.project().join(file));
        }
        let answer = settings::Settings::load(folder).and_then(|settings| {
            let mut context = first.clone();
            (context.settings, context.files) = (Arc::new(settings), noting.clone());
            catalog.call_with_arguments(&context, "match", arguments)
        });
        first.cancel.check()?;
        if !json && std::io::stdout().is_terminal() {
            print!("\x1b[H\x1b[2J");
        }
        reply::deliver(answer.map(Reply::from), json);
        terminal::note("watching; Ctrl-C stops");
        let seen = std::mem::take(&mut *noting.seen.lock().unwrap_or_else(PoisonError::into_inner));
        while seen.iter().all(|(path, then)| stamp(path) == *then) {
            std::thread::sleep(LOOK_EVERY);
            first.cancel.check()?;
        }
        // An editor may save in several steps.
        std::thread::sleep(LOOK_EVERY / 2);
    }
}
