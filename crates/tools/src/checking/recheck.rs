//! `recheck`: runs the saved checks whose verdicts are stale.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checked::Checked;
use super::junit;
use super::saved::{self, Saved};
use super::status::{self, Standing, State};
use super::verify::{self, Effort, Verify};
use crate::{Audience, Context, Effect, Output, Status, Tool, gate};

pub struct Recheck;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// Only these checks
    #[serde(default)]
    names: Vec<String>,
    /// Rerun those that are not stale too, with fresh cases
    #[arg(long)]
    #[serde(default)]
    all: bool,
    /// Take the Kth of N equal shares of the checks, counting from 1
    #[arg(long, value_name = "K/N")]
    shard: Option<String>,
    /// Write the results here as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Rechecked {
    checks: Vec<Standing>,
    counts: BTreeMap<State, usize>,
    /// The names of those that were run.
    rerun: Vec<String>,
    /// The names of those that were verified before, and are not now.
    reopened: Vec<String>,
}

/// One saved check as a call of its own, so that it passes the gate and gets its own evidence.
struct Rerun;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Named {
    check: String,
}

impl Tool for Rerun {
    type Input = Named;
    type Output = Checked;
    const NAME: &str = Verify::NAME;
    const DESCRIPTION: &str = Verify::DESCRIPTION;
    const EFFECT: Effect = Verify::EFFECT;
    const AUDIENCES: &[Audience] = &[];

    fn call(&self, context: &Context, input: Named) -> Result<Checked> {
        let mut saved = Saved::open(context, &input.check)?;
        let (check, searching) = saved.check(context)?;
        let (prepared, effort) = (check.prepare(context)?, Effort { seconds: searching.seconds, ..Effort::default() });
        // What is in the project is the user's, whoever asks for the run.
        let cases = saved.cases_and_counterexamples(context, &prepared)?;
        let mut checked = verify::run(context, &prepared, &cases, &effort, searching.generate, false)?;
        if !context.caller.is_model() {
            saved.add_cases("found before", cases.into_iter().map(|case| case.json))?;
        }
        saved.adopt(context, &prepared, searching, &mut checked)?;
        Ok(checked)
    }
}

fn select(context: &Context, input: &Input) -> Result<Vec<String>> {
    let mut names = saved::names(context)?;
    if let Some(unknown) = input.names.iter().find(|name| !names.contains(name)) {
        return Err(miette!(
            code = "unknown_check",
            help = "`reprove status` lists the checks",
            "there is no checks/{unknown}.toml"
        ));
    }
    if names.is_empty() {
        let (help, project) =
            ("save one with `reprove verify … --save NAME`, or run this in the project", context.project().display());
        return Err(miette!(code = "unknown_check", help = help, "{project} has no checks"));
    }
    names.retain(|name| input.names.is_empty() || input.names.contains(name));
    let Some(shard) = &input.shard else { return Ok(names) };
    let parsed = shard
        .split_once('/')
        .and_then(|(share, of)| share.trim().parse::<usize>().ok().zip(of.trim().parse::<usize>().ok()));
    let (share, of) = parsed.filter(|(share, of)| (1..=*of).contains(share)).ok_or_else(|| {
        miette!(code = "usage", help = "write K/N with K from 1 to N, such as 2/4", "{shard:?} is not a shard")
    })?;
    Ok(names.into_iter().skip(share - 1).step_by(of).collect())
}

impl Tool for Recheck {
    type Input = Input;
    type Output = Rechecked;
    const NAME: &str = "recheck";
    const DESCRIPTION: &str = "Rerun the saved checks that are stale, and exit by the worst result among all of them.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = &[Audience::User, Audience::Client];
    const USER_ONLY: &[&str] = &["junit"];

    fn call(&self, context: &Context, input: Input) -> Result<Rechecked> {
        let mut checks = status::standings(context, &select(context, &input)?)?;
        let (mut rerun, mut reopened, mut seconds) = (Vec::new(), Vec::new(), BTreeMap::new());
        for check in
            checks.iter_mut().filter(|check| check.state == State::Stale || (input.all && check.state != State::Failed))
        {
            let (name, started, progress) = (check.name.clone(), Instant::now(), context.on_progress.clone());
            let mut context = context.clone();
            context.on_progress = std::sync::Arc::new(move |message| progress(&format!("{name}: {message}")));
            let was = check.last_verdict;
            match gate::pass(&Rerun, &context, Named { check: check.name.clone() }) {
                Ok(answer) => {
                    let verdict = serde_json::from_value(answer.json["verdict"].clone()).unwrap_or_default();
                    (check.state, check.reason) = status::outcome(verdict, &answer.json);
                    (check.last_verdict, check.last_evidence) = (Some(verdict), Some(answer.evidence.to_string()));
                }
                Err(error) => (check.state, check.reason) = (State::Failed, Some(error.to_string())),
            }
            context.cancel.check()?;
            seconds.insert(check.name.clone(), started.elapsed().as_secs_f64());
            reopened.extend(
                (was == Some(ledger::Verdict::Verified) && check.state != State::Verified).then(|| check.name.clone()),
            );
            rerun.push(check.name.clone());
        }
        if let Some(path) = &input.junit {
            std::fs::write(path, junit::render(&checks, &seconds)).map_err(|error| {
                miette!(
                    code = "unwritable_file",
                    help = "choose another path; the verdicts are recorded",
                    "cannot write {}: {error}",
                    path.display()
                )
            })?;
        }
        Ok(Rechecked { counts: status::count(&checks), checks, rerun, reopened })
    }
}

impl Output for Rechecked {
    fn render(&self) -> String {
        let reopened = if self.reopened.is_empty() {
            String::new()
        } else {
            format!("no longer verified: {}\n", self.reopened.join(", "))
        };
        let table = if self.checks.is_empty() {
            "this shard has no checks\n".into()
        } else {
            status::table(&self.checks, &self.counts)
        };
        format!("{table}{} rerun\n{reopened}", self.rerun.len())
    }

    fn status(&self) -> Status {
        match self.counts.keys().max() {
            None | Some(State::Verified) => Status::Done,
            Some(State::Weak | State::Stale) => Status::Inconclusive,
            Some(State::Failed) => Status::Failed,
            Some(State::Differs) => Status::Differs,
        }
    }
}
