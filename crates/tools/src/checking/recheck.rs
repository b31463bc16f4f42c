//! `recheck`: runs the saved checks whose verdicts are stale.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bytes::Found;
use super::checked::Checked;
use super::contradiction::contradict;
use super::junit;
use super::saved::Saved;
use super::standing::{self, Checks, Standing, State, Way};
use super::verify::{self, Effort, Verify};
use crate::{Audience, Context, Effect, Output, Status, Tool, gate};

/// Past this many checks, the text leaves out those that pass, and `status` lists the worst first.
pub(super) const LISTED_WHOLE: usize = 100;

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
    /// The names of those that passed before, and do not now.
    reopened: Vec<String>,
    #[serde(skip)]
    seconds: BTreeMap<String, f64>,
    #[serde(skip)]
    shows_passes: bool,
}

/// One saved check as a call of its own, so that it passes the gate and gets its own evidence.
struct Rerun;

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
pub(super) struct Named {
    pub check: String,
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
        saved.adopt(context, &prepared, &mut checked)?;
        Ok(checked)
    }
}

fn select(context: &Context, mut names: Vec<String>, input: &Input) -> Result<Vec<String>> {
    if let Some(unknown) = input.names.iter().find(|name| !names.contains(name)) {
        return Err(miette!(
            code = "unknown_check",
            help = "`reprove status` lists the checks",
            "there is no checks/{unknown}.toml"
        ));
    }
    if names.is_empty() {
        let (help, project) = (
            "save one with `--save NAME` on `reprove verify` or `reprove match`, or run this in the project",
            context.project().display(),
        );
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
        let mut checks = Checks::of_project(context)?;
        let names = select(context, checks.names.clone(), &input)?;
        let rechecked = run(context, &mut checks, &names, input.all)?;
        if let Some(path) = &input.junit {
            host::write_file(path, junit::render(&rechecked.checks, &rechecked.seconds)).map_err(|error| {
                miette!(
                    code = "unwritable_file",
                    help = "choose another path; the verdicts are recorded",
                    "cannot write {}: {error}",
                    path.display()
                )
            })?;
        }
        Ok(rechecked)
    }
}

/// Runs those of `names` that are stale or, with `all`, that can be run.
pub(super) fn run(context: &Context, checks: &mut Checks, names: &[String], all: bool) -> Result<Rechecked> {
    let mut standings = checks.standings(context, names)?;
    let is_due = |check: &&mut Standing| {
        check.state == State::Stale || check.about.was_contradicted || (all && check.state != State::Failed)
    };
    let due = standings.iter_mut().filter(is_due).map(|check| Ok((checks.way(context, &check.name)?, check)));
    let due: Vec<(Way, &mut Standing)> = due.collect::<Result<_>>()?;
    for (place, workshop) in checks.workshops.all.iter_mut().enumerate() {
        let (mut comments, mut saved) = (Vec::new(), Vec::new());
        for (way, _) in &due {
            match way {
                Way::Comment(shop, comment) if *shop == place => comments.push(*comment),
                Way::Bytes(shop, check) if *shop == place => saved.push(&**check),
                _ => {}
            }
        }
        if !all {
            workshop.reuse_objects();
        }
        // Each check that this was for meets the same error again, and reports it.
        workshop.warm(&comments, &saved).ok();
    }
    let (mut rerun, mut seconds, total) = (Vec::new(), BTreeMap::new(), due.len());
    let passes = [Some(ledger::Verdict::Verified), Some(ledger::Verdict::Exact)];
    let mut passed = HashSet::new();
    for (way, check) in due {
        let (name, started, progress) = (check.name.clone(), Instant::now(), context.on_progress.clone());
        context.progress(&format!("{name} ({} of {total})", rerun.len() + 1));
        let mut context = context.clone();
        context.on_progress = std::sync::Arc::new(move |message| progress(&format!("{name}: {message}")));
        passed.extend(passes.contains(&check.last_verdict).then(|| check.name.clone()));
        let named = Named { check: check.name.clone() };
        let earlier = context.ledger.latest_verdict(&check.name)?;
        let found = |matched| gate::pass_again(&Found(matched), &context, named.clone(), earlier.as_ref());
        let answer = match way {
            Way::Behaviour => gate::pass_again(&Rerun, &context, named.clone(), earlier.as_ref()),
            Way::Bytes(shop, saved) => checks.workshops.all[shop].check(&saved).and_then(found),
            Way::Comment(shop, place) => checks.workshops.all[shop].comment(place).and_then(found),
        };
        match answer {
            Ok(answer) => {
                let verdict = serde_json::from_value(answer.json["verdict"].clone()).unwrap_or_default();
                check.adopt(verdict, &answer.json);
                (check.last_verdict, check.last_evidence) = (Some(verdict), Some(answer.evidence.to_string()));
            }
            Err(error) => {
                (check.state, check.reason) = (State::Failed, Some(error.to_string()));
                (check.about.bindings, check.about.was_contradicted) = (Vec::new(), false);
            }
        }
        context.cancel.check()?;
        seconds.insert(check.name.clone(), started.elapsed().as_secs_f64());
        rerun.push(check.name.clone());
    }
    // A check that was not selected may contradict one that was.
    if standings.iter().any(|check| !check.about.bindings.is_empty()) && names.len() < checks.names.len() {
        let selected: HashSet<&String> = names.iter().collect();
        let others: Vec<String> = checks.names.iter().filter(|name| !selected.contains(name)).cloned().collect();
        standings.extend(checks.standings(context, &others)?);
    }
    contradict(&mut standings);
    standings.truncate(names.len());
    let has_lapsed = |check: &&Standing| {
        check.state > State::Verified && (passed.contains(&check.name) || passes.contains(&check.last_verdict))
    };
    let reopened = standings.iter().filter(has_lapsed).map(|check| check.name.clone()).collect();
    Ok(Rechecked {
        counts: standing::count(&standings),
        checks: standings,
        rerun,
        reopened,
        seconds,
        shows_passes: true,
    })
}

impl Rechecked {
    /// For a long list, in which only the rest need attention.
    pub(super) fn without_passes(self) -> Self {
        Self { shows_passes: false, ..self }
    }
}

impl Output for Rechecked {
    fn render(&self) -> String {
        if self.checks.is_empty() {
            return "this shard has no checks\n0 rerun\n".into();
        }
        let shows_passes = self.shows_passes && self.checks.len() <= LISTED_WHOLE;
        let shown: Vec<_> = self.checks.iter().filter(|check| shows_passes || check.state > State::Verified).collect();
        let mut text = standing::table(shown.iter().copied(), &self.counts) + &format!("{} rerun\n", self.rerun.len());
        if !self.reopened.is_empty() {
            text += &format!("no longer verified: {}\n", self.reopened.join(", "));
        }
        let is_told =
            |check: &&&Standing| check.about.by_bytes && matches!(check.state, State::Differs | State::Unchecked);
        if let Some(evidence) = shown.iter().find(is_told).and_then(|check| check.last_evidence.as_ref()) {
            text += &format!("`reprove evidence show {evidence}` has the first one's details, and --json every id\n");
        }
        text
    }

    fn status(&self) -> Status {
        match self.counts.keys().max() {
            None | Some(State::Exact | State::Verified) => Status::Done,
            Some(State::Weak | State::Unchecked | State::Stale) => Status::Inconclusive,
            Some(State::Failed) => Status::Failed,
            Some(State::Differs) => Status::Differs,
        }
    }
}
