//! The user's own command, run once with the original and once with the rebuild in its place.
//!
//! It covers what no check of one function does: the functions together. It measures no
//! coverage, so it can take a pass away and never gives one.

use std::fmt;
use std::time::Duration;

use miette::Result;
use sandbox::{Command, Output, Sandbox, Spec, WORK};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bytes::project_target;
use crate::link::{Files, Outcome, earlier};
use crate::whole::built_name;
use crate::{Context, Standing, State, cache};

const DEADLINE: Duration = Duration::from_secs(1800);
/// The rebuild may take so many times as long as the original, and so much longer again.
const PATIENCE: (u32, Duration) = (20, Duration::from_secs(10));
/// The command starts in a copy of this folder of the project's.
const INPUTS: &str = "workload";
const MOST_SUSPECTS: usize = 10;

/// What is left in the folder, for the comparison.
const LIST_FILES: &str = "cd run && find . -type f -exec sha256sum {} + | LC_ALL=C sort -k 2";

#[derive(Clone, Serialize, Deserialize)]
pub struct Workload {
    outcome: Outcome,
    /// The first difference, or why nothing could be compared.
    reason: Option<String>,
    /// The functions that are likeliest to be at fault.
    suspects: Vec<String>,
}

/// What a run showed, by the name of each part.
type Shown = [(&'static str, Vec<u8>); 4];

impl Workload {
    /// `None` if the project has none. Unless `afresh`, it is run only when a file has changed.
    pub(crate) fn run(context: &Context, checks: &[Standing], rerun: &[String], afresh: bool) -> Result<Option<Self>> {
        let (Some(command), Some(target)) = (&context.settings.project.workload, project_target(context)) else {
            return Ok(None);
        };
        let original = context.open_target(&target)?;
        let files = Files::read(context)?;
        let path = files.kept(context, json!([command, original.sha256]));
        if !afresh
            && let Some(earlier) = earlier::<Self>(&path)
            && earlier.outcome != Outcome::Failed
        {
            return Ok(Some(earlier));
        }

        let runner = Runner { context, command, name: built_name(&target), files };
        let (outcome, reason) = runner.compare(&original.bytes()?)?;
        let suspects = if outcome == Outcome::Differs { suspects(checks, rerun) } else { Vec::new() };
        let workload = Self { outcome, reason, suspects };
        cache::keep(&path, &serde_json::to_vec(&workload).unwrap_or_default());
        Ok(Some(workload))
    }

    pub(crate) fn state(&self) -> State {
        self.outcome.state()
    }
}

/// Those that differ; or else those that are weak, in the files that have just changed.
fn suspects(checks: &[Standing], rerun: &[String]) -> Vec<String> {
    let differing: Vec<_> = checks.iter().filter(|check| check.state == State::Differs).collect();
    let weak = checks.iter().filter(|check| check.state > State::Verified && rerun.contains(&check.name));
    let likeliest = if differing.is_empty() { weak.collect() } else { differing };
    let names = likeliest.iter().map(|check| check.function.clone().unwrap_or(check.name.clone()));
    if likeliest.len() <= MOST_SUSPECTS { names.collect() } else { Vec::new() }
}

struct Runner<'a> {
    context: &'a Context,
    command: &'a str,
    name: String,
    files: Files,
}

impl Runner<'_> {
    fn compare(&self, original: &[u8]) -> Result<(Outcome, Option<String>)> {
        self.context.progress("building the project for its workload");
        let rebuild = match self.files.make(self.context, &self.name, &[])? {
            Ok(rebuild) => rebuild,
            Err(said) => return Ok((Outcome::Failed, Some(said))),
        };
        self.context.progress("running the workload");
        let started = std::time::Instant::now();
        let (ours, output) = self.run(original, DEADLINE)?;
        let deadline = started.elapsed() * PATIENCE.0 + PATIENCE.1;
        if !output.success() {
            return Ok((Outcome::Failed, Some(format!("it fails with the original: {}", output.complaint()))));
        }
        let Some(difference) = first_difference(&ours, &self.run(&rebuild, deadline)?.0) else {
            // The same without either shows that the command never used the file.
            let is_unused = first_difference(&ours, &self.run(b"#!/bin/false\n", deadline)?.0).is_none();
            let reason = format!(
                "it does the same with a broken {0}, so it does not use it; call it as `{0}`, not by a path",
                self.name
            );
            return Ok(if is_unused { (Outcome::Failed, Some(reason)) } else { (Outcome::Agrees, None) });
        };
        Ok(match first_difference(&ours, &self.run(original, DEADLINE)?.0) {
            Some(unsteady) => (Outcome::Failed, Some(format!("two runs with the original differ: {unsteady}"))),
            None => (Outcome::Differs, Some(difference)),
        })
    }

    fn place(&self, file: &[u8]) -> Result<Sandbox> {
        let sandbox = self.context.sandboxes.open(Spec::default())?;
        sandbox.put(&format!("{WORK}/place/{}", self.name), file, true)?;
        for (path, bytes) in &self.files.0 {
            if let Some(inside) = path.strip_prefix(&format!("{INPUTS}/")) {
                sandbox.put(&format!("{WORK}/run/{inside}"), bytes, true)?;
            }
        }
        Ok(sandbox)
    }

    /// With `file` first on the paths of programs and of libraries.
    fn run(&self, file: &[u8], deadline: Duration) -> Result<(Shown, Output)> {
        let sandbox = self.place(file)?;
        let script = format!(
            "mkdir -p run && cd run && PATH={WORK}/place:$PATH LD_LIBRARY_PATH={WORK}/place exec /bin/bash -c \"$WORKLOAD\""
        );
        let output = sandbox.run(&Command::shell(script).env("WORKLOAD", self.command).timeout(deadline), &[])?;
        self.context.cancel.check()?;
        let shown = [
            ("output", output.stdout.clone()),
            ("error output", output.stderr.clone()),
            ("end", output.exit.to_string().into_bytes()),
            ("list of files", sandbox.run(&Command::shell(LIST_FILES), &[])?.stdout),
        ];
        Ok((shown, output))
    }
}

fn first_difference(ours: &Shown, theirs: &Shown) -> Option<String> {
    const SHOWN_BYTES: usize = 120;
    let ((part, a), (_, b)) = ours.iter().zip(theirs).find(|(a, b)| a != b)?;
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let start = a[..same]
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(0, |end| end + 1)
        .max(same.saturating_sub(SHOWN_BYTES / 2));
    let line = 1 + a[..same].iter().filter(|byte| **byte == b'\n').count();
    let [a, b] = [a, b].map(|bytes| {
        let shown: Vec<u8> =
            bytes[start..].iter().copied().take_while(|byte| *byte != b'\n').take(SHOWN_BYTES).collect();
        shown.escape_ascii().to_string()
    });
    Some(format!("line {line} of its {part} is \"{a}\", and then \"{b}\""))
}

impl fmt::Display for Workload {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let reason = self.reason.as_deref().unwrap_or_default();
        match self.outcome {
            Outcome::Agrees => write!(text, "the workload does the same with the rebuild in the original's place"),
            Outcome::Differs => {
                write!(text, "the workload differs, with the original and then with the rebuild: {reason}")
            }
            Outcome::Failed => write!(text, "the workload was not compared: {reason}"),
        }?;
        if self.suspects.is_empty() {
            Ok(())
        } else {
            write!(text, "\nlikeliest at fault: {}", self.suspects.join(", "))
        }
    }
}
