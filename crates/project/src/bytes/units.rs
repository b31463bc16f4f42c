//! Compiles a workshop's files, each once, and keeps a tree's objects between runs.

use std::collections::HashMap;
use std::path::PathBuf;

use matching::{Compiler, Recipe, Sources};
use miette::{Result, miette};
use sandbox::{Spec, Toolchain};
use serde_json::json;

use crate::fingerprint::digest;
use crate::{Context, Failure, cache, parallel};

/// A rebuild's files, and how they are compiled. An object has no recipe.
#[derive(Clone)]
pub(super) struct Unit {
    pub sources: Sources,
    pub recipe: Option<Recipe>,
}

pub(super) type Key = (String, Option<Recipe>);

pub(super) fn command(recipe: Option<&Recipe>) -> String {
    digest(json!(recipe.map(|recipe| (recipe.cc.trim(), &recipe.flags, &recipe.include))))
}

/// An error again, for each check that it holds up.
pub(super) fn again(Failure { code, message, hint }: Failure) -> miette::Report {
    match hint {
        Some(hint) => miette!(code = code, help = hint, "{message}"),
        None => miette!(code = code, "{message}"),
    }
}

impl Unit {
    pub(super) fn key(&self) -> Key {
        (self.sources.main.clone(), self.recipe.clone())
    }

    /// With the paths, which `__FILE__` and the order of includes depend on.
    pub(super) fn content(&self) -> String {
        digest(self.sources.files.iter().map(|(path, source)| json!([path, source.sha256])).collect())
    }

    pub(super) fn command(&self) -> String {
        command(self.recipe.as_ref())
    }
}

#[derive(Default)]
pub(super) struct Builder {
    /// With what the toolchains hold.
    compiler: Option<(Compiler, String)>,
    identities: HashMap<String, String>,
    /// Objects that were made ahead of their use.
    ready: HashMap<Key, Result<Vec<u8>, Failure>>,
    /// Whether an object from an earlier run will do.
    pub reuses: bool,
}

impl Builder {
    fn compiler(&mut self, context: &Context) -> Result<&(Compiler, String)> {
        let opened = match self.compiler.take() {
            Some(opened) => opened,
            None => {
                let folders = context.settings.toolchains()?;
                let prefix = folders
                    .contains_key(settings::WINE_PREFIX)
                    .then(|| format!("/toolchain/{}", settings::WINE_PREFIX));
                // Wine changes its prefix whenever it runs.
                let lasting = folders.iter().filter(|(name, _)| *name != settings::WINE_PREFIX);
                let files = lasting.flat_map(|(_, folder)| walkdir::WalkDir::new(folder).sort_by_file_name()).flatten();
                let stamp = |entry: walkdir::DirEntry| {
                    let status = entry.metadata().ok().filter(|status| status.is_file())?;
                    Some(json!([entry.file_name().to_string_lossy(), status.len(), status.modified().ok()]))
                };
                let held = digest(files.filter_map(stamp).collect());
                let toolchains = folders.into_iter().map(|(name, folder)| Toolchain { name, folder }).collect();
                (Compiler::open(&context.sandboxes, Spec { toolchains, ..Spec::default() }, prefix.as_deref())?, held)
            }
        };
        Ok(self.compiler.insert(opened))
    }

    /// Changes when the unit's compiler, or anything in a toolchain, does.
    pub(super) fn identity(&mut self, context: &Context, unit: &Unit) -> Result<String> {
        let Some(recipe) = &unit.recipe else { return Ok(String::new()) };
        if !self.identities.contains_key(&recipe.cc) {
            let (compiler, held) = self.compiler(context)?;
            let identity = digest(json!([compiler.identity(recipe)?, held]));
            self.identities.insert(recipe.cc.clone(), identity);
        }
        Ok(self.identities[&recipe.cc].clone())
    }

    /// Where the unit's last object is kept, and what must start that file for it to be current.
    fn kept(&mut self, context: &Context, unit: &Unit) -> Result<(PathBuf, String)> {
        let name = digest(json!([context.ledger.scope_name(), unit.sources.main]));
        let stamp = digest(json!([unit.content(), unit.command(), self.identity(context, unit)?, matching::VERSION]));
        Ok((context.settings.folders.cache.join("objects").join(name), stamp))
    }

    /// Compiles those that are not at hand, side by side.
    pub(super) fn prepare(&mut self, context: &Context, units: &[Unit]) -> Result<()> {
        let mut waiting = Vec::new();
        for unit in units {
            let Some(recipe) = unit.recipe.as_ref().filter(|_| !self.ready.contains_key(&unit.key())) else { continue };
            let (path, stamp) = self.kept(context, unit)?;
            let kept = self.reuses.then(|| std::fs::read(&path).ok()).flatten();
            match kept.as_deref().and_then(|kept| kept.strip_prefix(stamp.as_bytes())) {
                Some(object) => drop(self.ready.insert(unit.key(), Ok(object.to_vec()))),
                None => waiting.push((unit, recipe, path, stamp)),
            }
        }
        if waiting.is_empty() {
            return Ok(());
        }
        let keeps = self.reuses;
        let compiler = &self.compiler(context)?.0;
        let built = parallel::map(&context.cancel, &waiting, |(): &mut (), (unit, recipe, path, stamp)| {
            context.progress(&format!("compiling {}", unit.sources.main));
            let object = compiler.compile(&unit.sources, recipe);
            if let (Ok(object), true) = (&object, keeps) {
                cache::keep(path, &[stamp.as_bytes(), object].concat());
            }
            (unit.key(), object.map_err(|error| Failure::from(&error)))
        })?;
        self.ready.extend(built);
        Ok(())
    }

    pub(super) fn object(&mut self, context: &Context, unit: &Unit) -> Result<Vec<u8>> {
        if unit.recipe.is_none() {
            return Ok(unit.sources.files[&unit.sources.main].bytes.clone());
        }
        self.prepare(context, std::slice::from_ref(unit))?;
        let made = self
            .ready
            .remove(&unit.key())
            .ok_or_else(|| miette!(code = "worker_failed", "{} was not compiled", unit.sources.main))?;
        made.map_err(again)
    }
}
