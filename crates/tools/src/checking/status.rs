//! `status`: where each saved check stands.

use std::collections::BTreeMap;

use ledger::{Verdict, VerdictRecord};
use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Compilers;
use super::saved::{self, Saved};
use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

pub struct Status;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    #[command(flatten)]
    #[serde(flatten)]
    paging: Paging,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Verified,
    Stale,
    Weak,
    /// The check cannot be read or run.
    Failed,
    Differs,
}

#[derive(Serialize)]
pub(super) struct Standing {
    pub name: String,
    pub state: State,
    /// What changed, what went wrong, the counterexample or the first blind spot.
    pub reason: Option<String>,
    /// The verdict last given, current or not.
    pub last_verdict: Option<Verdict>,
    pub last_evidence: Option<String>,
}

#[derive(Serialize)]
pub struct Standings {
    checks: Vec<Standing>,
    counts: BTreeMap<State, usize>,
    #[serde(flatten)]
    page: Page,
}

impl Tool for Status {
    type Input = Input;
    type Output = Standings;
    const NAME: &str = "status";
    const DESCRIPTION: &str = "Show each saved check as verified, differs, weak or stale.\n\
        A verdict is stale once the original, the rebuild, the compiler, the check, its cases or the oracle has changed.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = &[Audience::User, Audience::Client];

    fn call(&self, context: &Context, input: Input) -> Result<Standings> {
        let all = standings(context, &saved::names(context)?)?;
        let counts = count(&all);
        let (checks, page) = input.paging.page(context, all)?;
        Ok(Standings { checks, counts, page })
    }
}

pub(super) fn standings(context: &Context, names: &[String]) -> Result<Vec<Standing>> {
    let mut compilers = Compilers::new();
    let standing = |name: &String| {
        context.cancel.check()?;
        let record = context.ledger.latest_verdict(name)?;
        let record = record.as_ref();
        let (state, reason) = match changes(context, name, record, &mut compilers) {
            Ok(Some(change)) => (State::Stale, Some(change)),
            Ok(None) => record.map_or((State::Stale, None), |record| outcome(record.verdict, &record.result)),
            Err(error) => (State::Failed, Some(error.to_string())),
        };
        let (last_verdict, last_evidence) = record.map(|record| (record.verdict, record.evidence.to_string())).unzip();
        Ok(Standing { name: name.clone(), state, reason, last_verdict, last_evidence })
    };
    names.iter().map(standing).collect()
}

/// Why the check's last verdict no longer belongs to it, if it does not.
fn changes(
    context: &Context,
    name: &str,
    record: Option<&VerdictRecord>,
    compilers: &mut Compilers,
) -> Result<Option<String>> {
    let saved = Saved::open(context, name)?;
    let (check, searching) = saved.check(context)?;
    let prepared = check.prepare(context)?;
    let Some(record) = record else { return Ok(Some("it has not been run here".into())) };
    let now = prepared.fingerprint(context, &saved.cases, searching, compilers)?;
    let changed: Vec<_> = now
        .into_iter()
        .filter(|(part, value)| record.result["fingerprint"][part] != **value)
        .map(|(part, _)| part)
        .collect();
    if changed.is_empty() && record.verdict != Verdict::Differs && !saved.lacks(context, &prepared)?.is_empty() {
        return Ok(Some("a counterexample was found that its cases lack".into()));
    }
    Ok((!changed.is_empty()).then(|| format!("the {} changed", changed.join(" and the "))))
}

/// From a verdict and the JSON of its result.
pub(super) fn outcome(verdict: Verdict, result: &serde_json::Value) -> (State, Option<String>) {
    let reason = match result.get("counterexample").filter(|found| found.is_object()) {
        Some(found) => Some(format!(
            "on {} the original gives {} and the rebuild {}",
            found["input"], found["original"], found["rebuild"]
        )),
        None => result["blind_spots"][0]["what"].as_str().map(str::to_owned),
    };
    let state = match verdict {
        Verdict::Verified | Verdict::Exact => State::Verified,
        Verdict::Weak | Verdict::Unchecked => State::Weak,
        Verdict::Differs => State::Differs,
    };
    (state, reason.map(|reason| reason.chars().take(400).collect()))
}

pub(super) fn count(standings: &[Standing]) -> BTreeMap<State, usize> {
    let mut counts = BTreeMap::new();
    standings.iter().for_each(|standing| *counts.entry(standing.state).or_default() += 1);
    counts
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

pub(super) fn table(standings: &[Standing], counts: &BTreeMap<State, usize>) -> String {
    if counts.is_empty() {
        return "no checks; `reprove verify … --save NAME` saves one\n".into();
    }
    let width = standings.iter().map(|standing| standing.name.chars().count()).max().unwrap_or(0);
    let row = |Standing { name, state, reason, .. }: &Standing| {
        let reason = reason.as_deref().unwrap_or_default().replace('\n', &format!("\n{:1$}", "", width + 12));
        format!("{state:<9} {name:<width$}  {reason}").trim_end().to_owned() + "\n"
    };
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    format!("{}{}\n", standings.iter().map(row).collect::<String>(), counts.join(", "))
}

impl Output for Standings {
    fn render(&self) -> String {
        table(&self.checks, &self.counts) + &self.page.render()
    }
}
