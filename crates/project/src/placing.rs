//! Checks many compiled functions in place, on every core. A function whose code is as it was keeps its verdict.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use miette::Result;
use oracle::{Budget, Compiled, Indexed, Name, Original, Placer, Report, Search, Verdict};
use serde_json::json;
use target::Target;

use crate::fingerprint::digest;
use crate::placed::Opened;
use crate::{Context, Failure, cache, parallel, verify, with_session};

/// The first states, and then those that the search and the solver aim at what is still unmet.
const QUICK_CASES: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Always the same cases, with little effort. An earlier verdict on the same code will do.
    Quick,
    /// As `verify` searches, with fresh cases.
    Thorough,
}

struct Placing<'a> {
    context: &'a Context,
    target: &'a Arc<Target>,
    names: &'a [Name],
    depth: Depth,
}

/// A report for each of `functions`, in their order.
pub(crate) fn check_all(
    context: &Context,
    target: &Arc<Target>,
    names: &[Name],
    functions: &[Compiled],
    depth: Depth,
) -> Result<Vec<Result<Report, Failure>>> {
    let placing = Placing { context, target, names, depth };
    let started = AtomicUsize::new(1);
    parallel::map(&context.cancel, functions, |placer: &mut Option<Placer>, function| {
        let number = started.fetch_add(1, Ordering::Relaxed);
        context.progress(&format!("checking {} ({number} of {})", function.symbol, functions.len()));
        let report = placing.check(placer, function);
        if report.is_err() {
            // Its worker may be gone.
            *placer = None;
        }
        report.map_err(|error| Failure::from(&error))
    })
}

impl Placing<'_> {
    fn start(&self) -> Result<Placer> {
        let Target { path, name, sha256, .. } = &**self.target;
        let original = Original { path: path.clone(), name: name.clone(), sha256: sha256.clone() };
        let opened = Opened(self.target.clone());
        with_session(self.context, |session| Placer::start(session, &original, &opened.index()?, self.names.to_vec()))
    }

    fn check(&self, placer: &mut Option<Placer>, function: &Compiled) -> Result<Report> {
        let placer = match placer {
            Some(placer) => placer,
            None => placer.insert(self.start()?),
        };
        let key = json!([self.target.sha256, function.address, placer.digest(function)?, oracle::FUNCTION_VERSION]);
        let path = self.context.settings.folders.cache.join("verdicts").join(digest(key));
        let earlier = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Report>(&json).ok());
        // A difference is a fact about the code, which no other search undoes.
        if let Some(earlier) = earlier.filter(|it| self.depth == Depth::Quick || it.verdict == Verdict::Differs) {
            return Ok(earlier);
        }

        let (seed, budget) = match self.depth {
            Depth::Quick => (1, Budget::Count(QUICK_CASES)),
            Depth::Thorough => (verify::fresh_seed(), Budget::Time(Duration::from_secs_f64(verify::FUNCTION_SECONDS))),
        };
        let search = Search {
            cases: Vec::new(),
            remembered: Vec::new(),
            generate: true,
            seed,
            budget,
            unapproved: Vec::new(),
            solvable: None,
        };
        let session = oracle::Session {
            sandboxes: &self.context.sandboxes,
            progress: &|_| {},
            cancel: self.context.cancel.flag(),
        };
        let report = placer.verify(session, function, &search, self.depth == Depth::Quick)?;
        // Its lines may be others by the time that it is read again.
        let mut kept = report.clone();
        for spot in kept.spots_mut() {
            spot.line = None;
        }
        cache::keep(&path, &serde_json::to_vec(&kept).unwrap_or_default());
        Ok(report)
    }
}
