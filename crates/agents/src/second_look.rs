//! Every input that ever separated a rebuild from the original is tried on the final one, and so is every vector.
//!
//! Without this, an agent could touch a wrong rebuild and then check it with a signature, a domain or
//! command lines that leave the input out. And a search may miss an input that the specialist knew to matter.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ledger::Verdict;
use miette::{IntoDiagnostic, Result};
use project::{Check, Recorded};
use serde_json::Value;
use tools::{Context, Files, Status};

use crate::probe::{self, Callee};
use crate::reckoning::{Earned, Reckoning};
use crate::seat::Seat;
use crate::vectors;

/// The name under which `verify` is handed cases that are in no file.
pub const CASES: &str = "/cases";

/// Adds a `differs` to the task's verdicts for each rebuild that an old counterexample or a vector still separates.
/// `context` must reach both the targets and the files of `seat`.
pub fn retry_known_inputs(seat: &Seat, context: &Context) -> Result<()> {
    let run = &seat.run;
    let ledger = &context.ledger;
    let task = run.state().id;
    let history = Recorded::all(ledger.task_verdicts(task)?);
    let vectors = vectors::checked(run)?;
    for earned in
        Reckoning::of(run, &seat.name, None)?.verdicts.iter().filter(|earned| earned.verdict != Verdict::Differs)
    {
        let on_rebuild = |check: Check| {
            let Check { rebuild, symbol, build, mask, .. } = earned.check.clone();
            Check { rebuild, symbol, build, mask, ..check }
        };
        let mut trials = Vec::new();
        for Recorded { record: old, report } in &history {
            let Some(found) = report.counterexample() else { continue };
            if old.original != earned.original || old.function != earned.function {
                continue;
            }
            let then = serde_json::from_value(ledger.evidence(old.evidence.as_str())?.input).into_diagnostic()?;
            trials.push((on_rebuild(then), vec![found.input.clone()]));
        }
        for group in vectors.chunk_by(|one, next| one.0 == next.0).filter(|it| is_about(context, &it[0].0, earned)) {
            let theirs = Check { function: earned.check.function.clone(), ..group[0].0.check() };
            let check =
                if theirs.signature == earned.check.signature { earned.check.clone() } else { on_rebuild(theirs) };
            trials.push((check, group.iter().map(|(_, vector)| vector.input.clone()).collect()));
        }
        for (check, inputs) in trials {
            let mut request = serde_json::to_value(check).into_diagnostic()?;
            (request["cases"], request["no_generate"]) = (CASES.into(), true.into());

            // A few cases that agree are only `weak`, and must not take the place of the agent's own verdict.
            let mut context = with_cases(context, &inputs);
            context.task = None;
            // An error means that the other signature does not fit this rebuild at all.
            if run.catalog.call(&context, "verify", &request).is_ok_and(|answer| answer.status == Status::Differs) {
                context.task = Some(task);
                run.catalog.call(&context, "verify", &request)?;
                break;
            }
            context.cancel.check()?;
        }
    }
    Ok(())
}

fn is_about(context: &Context, callee: &Callee, earned: &Earned) -> bool {
    let path = context.files.target(&callee.original).ok().and_then(|path| path.canonicalize().ok());
    let address = |name: &str| probe::function_address(context, &callee.original, name).ok();
    path.is_some_and(|path| path == Path::new(&earned.original))
        && match (&callee.function, &earned.check.function) {
            (Some(name), Some(own)) => name == own || address(name).is_some_and(|at| address(own) == Some(at)),
            (None, None) => earned.check.runtime.scenario.is_none() && earned.check.state.driver.is_none(),
            _ => false,
        }
}

/// `context`, with `cases` readable as the file [`CASES`].
pub fn with_cases(context: &Context, cases: &[Value]) -> Context {
    let mut context = context.clone();
    let cases = cases.iter().map(|case| format!("{case}\n")).collect();
    context.files = Arc::new(WithCases { files: context.files.clone(), cases });
    context
}

struct WithCases {
    files: Arc<dyn Files>,
    cases: String,
}

impl Files for WithCases {
    fn target(&self, name: &str) -> Result<PathBuf> {
        self.files.target(name)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        if path == CASES { Ok(self.cases.clone().into_bytes()) } else { self.files.read(path) }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.files.list(folder)
    }
}
