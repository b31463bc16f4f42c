//! Runs a check of behaviour.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use miette::{Result, miette};
use oracle::cases::Given;
use oracle::{Budget, Search};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::check::{Check, Prepared, with_session};
use crate::checked::Checked;
use crate::saved::{Saved, Searching};
use crate::saving::{filled, joined_domains};

pub(crate) const FUNCTION_SECONDS: f64 = 3.0;
const PROGRAM_SECONDS: f64 = 20.0;
const MOST_SECONDS: f64 = 86_400.0;
/// A model's call holds up its task.
const MOST_SECONDS_FOR_MODELS: f64 = 300.0;
const MOST_COUNT_FOR_MODELS: u64 = 100_000_000;

#[derive(Clone, Debug, Default, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Effort {
    /// How long to search: 3 for a function, 20 for a program, unless given. Building and planting are extra
    #[arg(long)]
    pub seconds: Option<f64>,
    /// With `count`, replays an earlier run
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Try this many cases, however long it takes
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
}

#[derive(Clone, Debug, Default, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    #[command(flatten)]
    #[serde(flatten)]
    pub check: Check,
    #[command(flatten)]
    #[serde(flatten)]
    pub effort: Effort,
    /// A file of cases to try first, one on each line: {"n": 2, "in": {"hex": "00ff"}}, or {"args": ["-d"], "stdin": "text"}
    #[arg(long, value_name = "FILE")]
    pub cases: Option<String>,
    /// Try only the given cases, to learn what they miss
    #[arg(long)]
    #[serde(default)]
    pub no_generate: bool,
    /// Keep the check and its cases in the project, as checks/NAME.toml
    #[arg(long, value_name = "NAME")]
    pub save: Option<String>,
}

/// Runs the check, and saves it if that is asked.
pub fn call(context: &Context, mut input: Input) -> Result<Checked> {
    let comparison = input.check.comparison();
    let mut saved = input.save.as_deref().map(|name| Saved::for_saving(context, name, &comparison)).transpose()?;
    let mut check = input.check.clone();
    if let Some(saved) = &saved
        && saved.exists()?
    {
        let (kept, searching) = saved.check(context)?;
        input.effort.seconds = input.effort.seconds.or(searching.seconds);
        input.check.domain = joined_domains(&input.check.domain, &kept.domain);
        check = filled(&input.check, &kept)?;
        check.runtime.diff_image.clone_from(&input.check.runtime.diff_image);
    }
    let searching = Searching { seconds: input.effort.seconds, generate: !input.no_generate };
    let prepared = check.prepare(context)?;
    let mut cases = saved
        .as_ref()
        .map(|saved| saved.cases_and_counterexamples(context, &prepared))
        .transpose()?
        .unwrap_or_default();
    if let Some(file) = &input.cases {
        if file.trim_start().starts_with(['{', '[']) && context.files.read(file).is_err() {
            let help = "write the cases to a file, one on each line, and give its path";
            return Err(miette!(code = "unreadable_file", help = help, "`cases` takes a path, and this is JSON"));
        }
        cases.extend(prepared.subject.settle(oracle::cases::parse(file, &context.files.read(file)?)?)?);
    }
    if cases.is_empty() && input.no_generate && !check.runtime.brings_cases() {
        return Err(miette!(
            code = "usage",
            help = "give a file of cases, or let them be generated",
            "there are no cases to try"
        ));
    }
    let mut checked = run(context, &prepared, &cases, &input.effort, searching.generate, context.caller.is_model())?;
    if let Some(saved) = &mut saved {
        saved.write(context, &input.check, searching)?;
        saved.add_cases("given, or found before", cases.iter().map(|case| case.json.clone()))?;
        saved.add_cases("generated", std::mem::take(&mut checked.report.kept))?;
        saved.adopt(context, &prepared, &mut checked)?;
    }
    Ok(checked)
}

/// Runs the saved check called `name`.
pub fn saved(context: &Context, name: &str) -> Result<Checked> {
    let mut saved = Saved::open(context, name)?;
    let (check, searching) = saved.check(context)?;
    let prepared = check.prepare(context)?;
    let effort = Effort { seconds: searching.seconds, ..Effort::default() };
    // What is in the project is the user's, whoever asks for the run.
    let cases = saved.cases_and_counterexamples(context, &prepared)?;
    let mut checked = run(context, &prepared, &cases, &effort, searching.generate, false)?;
    if !context.caller.is_model() {
        saved.add_cases("found before", cases.into_iter().map(|case| case.json))?;
    }
    saved.adopt(context, &prepared, &mut checked)?;
    Ok(checked)
}

/// Each part of a check that leaves inputs untried, or output uncompared.
fn narrowings(check: &Check) -> Vec<String> {
    let domains = check.domain.iter().map(|domain| format!("the domain {domain}"));
    let masks = check.mask.iter().map(|mask| format!("the mask {mask}"));
    domains.chain(masks).chain(check.runtime.loose_rejects.then(|| "loose_rejects".into())).collect()
}

/// Short enough to type, and exact as a JSON number.
pub(crate) fn fresh_seed() -> u64 {
    RandomState::new().hash_one(()) % 1_000_000_000_000
}

pub(crate) fn run(
    context: &Context,
    prepared: &Prepared,
    cases: &[Given],
    effort: &Effort,
    generate: bool,
    by_model: bool,
) -> Result<Checked> {
    let seconds =
        effort.seconds.unwrap_or(if prepared.check.function.is_some() { FUNCTION_SECONDS } else { PROGRAM_SECONDS });
    let (most, most_count) = if context.caller.is_model() {
        (MOST_SECONDS_FOR_MODELS, MOST_COUNT_FOR_MODELS)
    } else {
        (MOST_SECONDS, u64::MAX)
    };
    if !(seconds > 0.0 && seconds <= most) || effort.count.is_some_and(|count| count > most_count) {
        let help = format!("give more than 0 and at most {most} seconds");
        return Err(miette!(code = "usage", help = help, "the search cannot be as long, or as short, as was asked"));
    }
    let domains_from_model = by_model && !prepared.check.domain.is_empty();
    let search = Search {
        cases: prepared.subject.settle(cases.to_vec())?,
        // A replay, and an audit of given cases, must not depend on what the ledger holds.
        remembered: if generate && effort.count.is_none() { prepared.remembered(context)? } else { Vec::new() },
        generate,
        seed: effort.seed.unwrap_or_else(fresh_seed),
        budget: effort.count.map_or(Budget::Time(Duration::from_secs_f64(seconds)), Budget::Count),
        unapproved: if by_model { narrowings(&prepared.check) } else { Vec::new() },
        solvable: crate::placed::solvable(context, prepared),
    };
    let Prepared { original, subject, rebuild, .. } = prepared;
    let mut report = with_session(context, |session| oracle::verify(session, original, subject, rebuild, &search))?;
    prepared.check.runtime.write_image(&mut report);
    let searching = Searching { seconds: effort.seconds, generate };
    let fingerprint = prepared.fingerprint(context, cases, searching)?;
    Ok(Checked::new(context, prepared, report, domains_from_model, fingerprint))
}
