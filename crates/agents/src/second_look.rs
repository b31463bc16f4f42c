//! Every input that ever separated a rebuild from the original is tried on the final one.
//!
//! Without this, an agent could touch a wrong rebuild and then check it with a signature, a domain or
//! command lines that leave the input out.

use std::path::PathBuf;
use std::sync::Arc;

use ledger::Verdict;
use miette::{IntoDiagnostic, Result};
use serde_json::Value;
use tools::{Check, Context, Files};

use crate::reckoning::Reckoning;
use crate::seat::Seat;

/// The name under which `verify` is handed cases that are in no file.
pub const CASES: &str = "/cases";

/// Adds a `differs` to the task's verdicts for each old counterexample that still holds.
/// `context` must reach both the targets and the files of `seat`.
pub fn retry_counterexamples(seat: &Seat, context: &Context) -> Result<()> {
    let (run, ledger) = (&seat.run, &context.ledger);
    let task = run.state().id;
    let history = ledger.task_verdicts(task)?;
    for earned in
        Reckoning::of(run, &seat.name, None)?.verdicts.iter().filter(|earned| earned.verdict != Verdict::Differs)
    {
        for old in history.iter().filter(|old| old.original == earned.original && old.function == earned.function) {
            let Some(input) = old.result.pointer("/counterexample/input") else { continue };
            let then: Check =
                serde_json::from_value(ledger.evidence(old.evidence.as_str())?.input).into_diagnostic()?;
            let Check { rebuild, symbol, build, mask, .. } = earned.check.clone();
            let mut request = serde_json::to_value(Check { rebuild, symbol, build, mask, ..then }).into_diagnostic()?;
            (request["cases"], request["no_generate"]) = (CASES.into(), true.into());

            // One case that agrees is only `weak`, and must not take the place of the agent's own verdict.
            let mut context = with_cases(context, std::slice::from_ref(input));
            context.task = None;
            // An error means that the old signature does not fit this rebuild at all.
            if run.catalog.call(&context, "verify", &request).is_ok_and(|answer| answer.json["verdict"] == "differs") {
                context.task = Some(task);
                run.catalog.call(&context, "verify", &request)?;
                break;
            }
            context.cancel.check()?;
        }
    }
    Ok(())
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
