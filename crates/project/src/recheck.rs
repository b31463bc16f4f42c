//! Runs the saved checks whose verdicts are stale.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use ledger::{EvidenceId, VerdictRecord};
use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contradiction::contradict;
use crate::link::Link;
use crate::placing::Depth;
use crate::standing::{self, Checks, LISTED_WHOLE, Standing, State, Way};
use crate::{Context, Report, Workload, junit};

#[derive(Default, clap::Args, Deserialize, Serialize, JsonSchema)]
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
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<Box<Link>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<Workload>,
    #[serde(skip)]
    seconds: BTreeMap<String, f64>,
    #[serde(skip)]
    shows_passes: bool,
}

/// One check that is due.
pub struct Due {
    pub check: String,
    /// A check that shares a workshop with others has been run already. With it comes the original, as it was named.
    pub found: Option<(Report, String)>,
    pub earlier: Option<VerdictRecord>,
}

/// Makes a check a call of its own, so that it gets its own evidence.
pub type Gate<'a> = &'a dyn Fn(Context, Due) -> Result<(EvidenceId, Report)>;

fn select(context: &Context, mut names: Vec<String>, input: &Input) -> Result<Vec<String>> {
    if let Some(unknown) = input.names.iter().find(|name| !names.contains(name)) {
        return Err(miette!(
            code = "unknown_check",
            help = "`reprove status` lists the checks",
            "there is no checks/{unknown}.toml"
        ));
    }
    if names.is_empty() {
        let help = "save one with `--save NAME` on `reprove verify` or `reprove match`, or run this in the project";
        let project = context.project().display();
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

pub fn call(context: &Context, input: Input, gate: Gate<'_>) -> Result<Rechecked> {
    let mut checks = Checks::of_project(context)?;
    let names = select(context, checks.names.clone(), &input)?;
    let mut rechecked = run(context, &mut checks, &names, input.all, gate)?;
    // A whole rebuild has a check for each function, however few those are.
    rechecked.shows_passes = !(input.names.is_empty() && context.settings.project.matching.in_place);
    let is_first_share = input.shard.as_ref().is_none_or(|shard| shard.trim().starts_with("1/"));
    if input.names.is_empty() && is_first_share {
        if let Some(workshop) = checks.workshops.all.iter_mut().find(|workshop| workshop.checks_in_place()) {
            rechecked.link = Link::check(context, workshop, input.all)?.map(Box::new);
        }
        rechecked.workload = Workload::run(context, &rechecked.checks, &rechecked.rerun, input.all)?;
    }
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

/// Runs those of `names` that are stale or, with `all`, that can be run.
pub(crate) fn run(
    context: &Context,
    checks: &mut Checks,
    names: &[String],
    all: bool,
    gate: Gate<'_>,
) -> Result<Rechecked> {
    let mut standings = checks.standings(context, names)?;
    let is_due = |check: &&mut Standing| {
        check.state == State::Stale || check.about.was_contradicted || (all && check.state != State::Failed)
    };
    let due = standings.iter_mut().filter(is_due).map(|check| Ok((checks.way(context, &check.name)?, check)));
    let due: Vec<(Way, &mut Standing)> = due.collect::<Result<_>>()?;
    for (place, workshop) in checks.workshops.all.iter_mut().enumerate() {
        let mut comments = Vec::new();
        let mut saved = Vec::new();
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
        workshop.place(&comments, if all { Depth::Thorough } else { Depth::Quick })?;
    }
    let mut rerun = Vec::new();
    let mut seconds = BTreeMap::new();
    let total = due.len();
    let passes = [Some(ledger::Verdict::Verified), Some(ledger::Verdict::Exact)];
    let mut passed = HashSet::new();
    for (way, check) in due {
        let started = Instant::now();
        context.progress(&format!("{} ({} of {total})", check.name, rerun.len() + 1));
        if passes.contains(&check.last_verdict) {
            passed.insert(check.name.clone());
        }
        let earlier = context.ledger.latest_verdict(&check.name)?;
        let found = match way {
            Way::Behaviour => Ok(None),
            Way::Bytes(shop, saved) => {
                let workshop = &mut checks.workshops.all[shop];
                workshop.check(&saved).map(|matched| Some((Report::Bytes(matched.into()), workshop.original.clone())))
            }
            Way::Comment(shop, place) => {
                let workshop = &mut checks.workshops.all[shop];
                workshop.verdict(place).map(|report| Some((report, workshop.original.clone())))
            }
        };
        let due = found.map(|found| Due { check: check.name.clone(), found, earlier });
        match due.and_then(|due| gate(speaking_for(context, &check.name), due)) {
            Ok((evidence, report)) => {
                check.last_verdict = Some(report.verdict());
                check.last_evidence = Some(evidence.to_string());
                check.adopt(report.verdict(), report);
            }
            Err(error) => {
                check.state = State::Failed;
                check.reason = Some(error.to_string());
                check.about.bindings.clear();
                check.about.was_contradicted = false;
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
        link: None,
        workload: None,
        seconds,
        shows_passes: true,
    })
}

/// A context whose messages of progress start with a check's name.
fn speaking_for(context: &Context, name: &str) -> Context {
    let name = name.to_owned();
    let progress = context.on_progress.clone();
    let mut context = context.clone();
    context.on_progress = std::sync::Arc::new(move |message| progress(&format!("{name}: {message}")));
    context
}

impl Rechecked {
    pub fn worst(&self) -> Option<State> {
        let whole = [self.link.as_deref().map(Link::state), self.workload.as_ref().map(Workload::state)];
        self.counts.keys().copied().chain(whole.into_iter().flatten()).max()
    }

    pub(crate) fn standings(&self) -> &[Standing] {
        &self.checks
    }

    /// For a long list, in which only the rest need attention.
    pub(crate) fn without_passes(self) -> Self {
        Self { shows_passes: false, ..self }
    }
}

impl fmt::Display for Rechecked {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        if self.checks.is_empty() {
            return writeln!(text, "this shard has no checks\n0 rerun");
        }
        let shows_passes = self.shows_passes && self.checks.len() <= LISTED_WHOLE;
        let shown: Vec<_> = self.checks.iter().filter(|check| shows_passes || check.state > State::Verified).collect();
        writeln!(text, "{}{} rerun", standing::table(shown.iter().copied(), &self.counts), self.rerun.len())?;
        if !self.reopened.is_empty() {
            writeln!(text, "no longer verified: {}", self.reopened.join(", "))?;
        }
        if let Some(link) = &self.link {
            writeln!(text, "{link}")?;
        }
        if let Some(workload) = &self.workload {
            writeln!(text, "{workload}")?;
        }
        let is_told =
            |check: &&&Standing| check.about.by_bytes && matches!(check.state, State::Differs | State::Unchecked);
        if let Some(evidence) = shown.iter().find(is_told).and_then(|check| check.last_evidence.as_ref()) {
            writeln!(text, "`reprove evidence show {evidence}` has the first one's details, and --json every id")?;
        }
        Ok(())
    }
}
