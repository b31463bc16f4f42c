//! An agent's sandbox. It is saved after each change, so a task outlives the process that ran it.

mod snapshot;
mod transfer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use miette::{Result, miette};
use sandbox::{EntryKind, Sandbox, Spec};
use tools::{Context, Files};

pub use snapshot::{Item, MAX_IMPORTED_FILE_BYTES, Snapshot, left_out, left_out_path, unignored};
pub use transfer::worker;

pub struct Workspace {
    context: Context,
    spec: Spec,
    /// The targets that this agent's tools may name, with their paths on the host.
    targets: BTreeMap<String, PathBuf>,
    /// Whether the sandbox holds copies of them. Copies are made afresh, and are no part of a snapshot.
    with_copies: bool,
    open: Mutex<(Arc<Sandbox>, Snapshot)>,
}

impl Workspace {
    pub fn open(
        context: &Context,
        spec: Spec,
        targets: BTreeMap<String, PathBuf>,
        with_copies: bool,
        snapshot: Snapshot,
    ) -> Result<Workspace> {
        let sandbox = fill(context, spec.clone(), targets.iter().filter(|_| with_copies), &snapshot)?;
        Ok(Workspace { context: context.clone(), spec, targets, with_copies, open: Mutex::new((sandbox, snapshot)) })
    }

    pub fn sandbox(&self) -> Arc<Sandbox> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// Stores the workspace as it is now.
    pub fn save(&self) -> Result<Snapshot> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.1 = transfer::fetch(&open.0, &self.context.ledger, &open.1, self.copies().map(|(name, _)| name.clone()))?;
        Ok(open.1.clone())
    }

    /// Moves the workspace into a sandbox that has the network.
    pub fn connect(&self) -> Result<()> {
        let snapshot = self.save()?;
        let sandbox = fill(&self.context, Spec { network: true, ..self.spec.clone() }, self.copies(), &snapshot)?;
        self.open.lock().unwrap_or_else(PoisonError::into_inner).0 = sandbox;
        Ok(())
    }

    fn copies(&self) -> impl Iterator<Item = (&String, &PathBuf)> {
        self.targets.iter().filter(|_| self.with_copies)
    }
}

fn fill<'a>(
    context: &Context,
    spec: Spec,
    copies: impl Iterator<Item = (&'a String, &'a PathBuf)>,
    snapshot: &Snapshot,
) -> Result<Arc<Sandbox>> {
    let sandbox = context.sandboxes.open(spec)?;
    transfer::send(&sandbox, &context.ledger, snapshot)?;
    transfer::send_copies(&sandbox, copies)?;
    Ok(Arc::new(sandbox))
}

/// `path` as a snapshot names it, where it is in the workspace.
pub fn relative(path: &str) -> String {
    let inside = path.strip_prefix(sandbox::WORK).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let mut parts = Vec::new();
    for part in inside.unwrap_or(path).split('/').filter(|part| !part.is_empty() && *part != ".") {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    format!("{}{}", if inside.is_none() && path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

impl Files for Workspace {
    /// Always the host's file, so an agent that changes its copy does not change what the evidence is about.
    fn target(&self, name: &str) -> Result<PathBuf> {
        self.targets.get(&relative(name)).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.targets.keys().take(20).map(String::as_str).collect();
            let help = format!("your targets: {}", known.join(", "));
            miette!(code = "unknown_target", help = help, "{name:?} is not one of your targets")
        })
    }

    /// Just the agent's own targets in it.
    fn folder(&self, name: &str) -> Result<Vec<(String, PathBuf)>> {
        let prefix =
            Some(relative(name)).filter(|folder| !folder.is_empty()).map_or(String::new(), |folder| folder + "/");
        let inside = |(name, path): (&String, &PathBuf)| Some((name.strip_prefix(&prefix)?.to_owned(), path.clone()));
        let files: Vec<_> = self.targets.iter().filter_map(inside).collect();
        if files.is_empty() { self.target(name).and(Err(miette!("{name} is not a folder"))) } else { Ok(files) }
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.sandbox().get(path, tools::MAX_FILE_BYTES as usize)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let entries = self.sandbox().list(if folder.is_empty() { "." } else { folder })?;
        // What a snapshot leaves out is in no patch, so no verdict may rest on it.
        let caches: Vec<&str> =
            entries.iter().filter_map(|entry| entry.path.strip_suffix(transfer::CACHE_TAG)).collect();
        let is_saved = |path: &str| {
            !path.split('/').any(transfer::is_unsaved_name) && !caches.iter().any(|cache| path.starts_with(cache))
        };
        let files = entries.iter().filter(|entry| entry.kind == EntryKind::File && is_saved(&entry.path));
        Ok(files.map(|entry| entry.path.clone()).collect())
    }
}
