//! A project's checks, saved or written as address comments, and where each stands.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use ledger::{Verdict, VerdictRecord};
use matching::{Binding, Marker};
use miette::Result;
use serde::Serialize;
use serde_json::Value;
use target::Address;

use super::bytes::{ByteCheck, Workshop, Workshops, project_target};
use super::fingerprint::{self, Fingerprint, Known};
use super::listing;
use super::saved::{LACKED, Saved};
use crate::Context;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Exact,
    Verified,
    Stale,
    Weak,
    Unchecked,
    /// The check cannot be read or run.
    Failed,
    Differs,
}

#[derive(Clone, Serialize)]
pub struct Standing {
    pub name: String,
    pub state: State,
    /// What changed, what went wrong, the difference or the first blind spot.
    pub reason: Option<String>,
    /// The verdict last given, current or not.
    pub last_verdict: Option<Verdict>,
    pub last_evidence: Option<String>,
    /// The function or the data that it is about.
    pub function: Option<String>,
    #[serde(skip)]
    pub(super) about: About,
}

#[derive(Clone, Default)]
pub(super) struct About {
    /// The original's path, and the function's address.
    pub place: Option<(String, u64)>,
    pub by_bytes: bool,
    /// The other functions that its verdict covers.
    pub matched: Vec<Address>,
    pub bindings: Vec<Binding>,
    /// Its verdict was given because of another check's.
    pub was_contradicted: bool,
}

/// How a check is run. Each number is a place among the workshops.
#[derive(Clone)]
pub(super) enum Way {
    Behaviour,
    Bytes(usize, Box<ByteCheck>),
    /// With the comment's place in the workshop.
    Comment(usize, usize),
}

pub(super) struct Checks {
    /// The saved ones by name, then the comments by address.
    pub names: Vec<String>,
    pub workshops: Workshops,
    comments: HashMap<String, Way>,
    known: Known,
}

impl Checks {
    fn saved(names: Vec<String>) -> Self {
        Self { names, workshops: Workshops::default(), comments: HashMap::new(), known: Known::default() }
    }

    pub(super) fn of_project(context: &Context) -> Result<Self> {
        let mut checks = Self::saved(listing::names(context)?);
        // A target may be an archive or a folder, or not be at hand, in a project that has no use for bytes.
        let is_native = project_target(context).is_some_and(|target| context.open_target(&target).is_ok());
        if is_native || (project_target(context).is_some() && context.settings.project.matching.cc.is_some()) {
            checks.add_comments(context, &ByteCheck::default())?;
        }
        context.cancel.check().map(|()| checks)
    }

    /// The address comments alone, below the check's `rebuild` if it has one.
    pub(super) fn of_tree(context: &Context, check: &ByteCheck) -> Result<Self> {
        let mut checks = Self::saved(Vec::new());
        checks.add_comments(context, check).map(|()| checks)
    }

    fn add_comments(&mut self, context: &Context, check: &ByteCheck) -> Result<()> {
        let inside = Workshop::inside(context, check.rebuild.as_deref())?;
        let shop = self.workshops.place(context, check, Some(&inside))?;
        let comments = &self.workshops.all[shop].comments;
        let mut order: Vec<usize> = (0..comments.len()).collect();
        order.retain(|place| matches!(comments[*place].marker, Marker::Function | Marker::Global | Marker::Vtable));
        order.sort_by_key(|place| comments[*place].address);
        let mut counts = HashMap::new();
        for (place, comment) in order.into_iter().map(|place| (place, &comments[place])) {
            // A linker may have folded several functions into one.
            let count = *counts.entry(comment.address).and_modify(|count| *count += 1).or_insert(1);
            let name = format!(
                "{}:{:#x}{}",
                comment.module,
                comment.address,
                if count > 1 { format!("#{count}") } else { String::new() }
            );
            if Path::new(&comment.file).starts_with(&inside) {
                self.comments.insert(name.clone(), Way::Comment(shop, place));
                self.names.push(name);
            }
        }
        Ok(())
    }

    pub(super) fn way(&mut self, context: &Context, name: &str) -> Result<Way> {
        if let Some(way) = self.comments.get(name) {
            return Ok(way.clone());
        }
        Ok(match ByteCheck::of(context, &Saved::named(context, name))? {
            Some(check) => Way::Bytes(self.workshops.place(context, &check, None)?, Box::new(check)),
            None => Way::Behaviour,
        })
    }

    /// Where each stands by itself. [`super::contradiction::contradict`] then holds them to each other.
    pub(super) fn standings(&mut self, context: &Context, names: &[String]) -> Result<Vec<Standing>> {
        let context = &context.steady();
        let standing = |name: &String| {
            context.cancel.check()?;
            let record = context.ledger.latest_verdict(name)?;
            let (last_verdict, last_evidence) = record.as_ref().map(|it| (it.verdict, it.evidence.to_string())).unzip();
            let function = record.as_ref().and_then(|record| record.function.clone());
            let (name, state, about) = (name.clone(), State::Stale, About::default());
            let mut standing = Standing { name, state, reason: None, last_verdict, last_evidence, function, about };
            match (self.changes(context, &mut standing, record.as_ref()), record) {
                (Ok(None), Some(record)) => standing.adopt(record.verdict, &record.result),
                (Ok(change), _) => standing.reason = change.or(Some("it has not been run here".into())),
                (Err(error), _) => (standing.state, standing.reason) = (State::Failed, Some(error.to_string())),
            }
            Ok(standing)
        };
        names.iter().map(standing).collect()
    }

    /// Why the check's last verdict no longer belongs to it, if it does not. Also says what the check is about.
    fn changes(
        &mut self,
        context: &Context,
        standing: &mut Standing,
        record: Option<&VerdictRecord>,
    ) -> Result<Option<String>> {
        let consulted =
            record.and_then(|record| serde_json::from_value::<Vec<String>>(record.result["consulted"].clone()).ok());
        let consulted = consulted.unwrap_or_default();
        let mut about = |workshop: &Workshop, (function, address): (String, u64)| {
            standing.about.place = Some((workshop.target.path.display().to_string(), address));
            (standing.about.by_bytes, standing.function) = (true, Some(function));
        };
        let now = match self.way(context, &standing.name.clone())? {
            Way::Behaviour => return self.behaviour_changes(context, standing, record),
            Way::Bytes(shop, check) => {
                let workshop = &mut self.workshops.all[shop];
                about(workshop, workshop.function(&check)?);
                workshop.check_fingerprint(&check, &consulted)?
            }
            Way::Comment(shop, place) => {
                let workshop = &mut self.workshops.all[shop];
                about(workshop, (workshop.comments[place].name.clone(), workshop.comments[place].address));
                let Some(record) = record else { return Ok(None) };
                match workshop.comment_fingerprint(place, &record.rebuild, &consulted) {
                    Ok(now) => now,
                    Err(_) => return Ok(Some("the file that defined it, or its compiler, is gone".into())),
                }
            }
        };
        Ok(record.and_then(|record| changed(&now, record)))
    }

    fn behaviour_changes(
        &mut self,
        context: &Context,
        standing: &mut Standing,
        record: Option<&VerdictRecord>,
    ) -> Result<Option<String>> {
        let saved = Saved::open(context, &standing.name)?;
        let (check, searching) = saved.check(context)?;
        let (original, subject) = check.locate(context)?;
        let mut now = self.known.of_named_rebuild(context, &check)?;
        if let oracle::Subject::Function(function) = &subject {
            standing.about.place = Some((original.path.display().to_string(), function.address));
            standing.function = Some(function.name.clone());
        }
        let Some(record) = record else { return Ok(None) };
        now.extend(self.known.of_the_rest(context, &check, &original, &subject, searching)?);
        now.extend([fingerprint::of_cases(&saved.cases)]);
        let change = changed(&now, record);
        let is_untried = |lacked: String| record.result["fingerprint"][LACKED] != lacked;
        if change.is_none()
            && record.verdict != Verdict::Differs
            && saved.lacked_digest(check.remembered(context, &original, &subject)?).is_some_and(is_untried)
        {
            return Ok(Some("a counterexample was found that its cases lack".into()));
        }
        Ok(change)
    }
}

fn changed(now: &Fingerprint, record: &VerdictRecord) -> Option<String> {
    let changed = now.iter().filter(|(part, value)| record.result["fingerprint"][part] != **value);
    let changed: Vec<&str> = changed.map(|(part, _)| part.as_str()).collect();
    (!changed.is_empty()).then(|| format!("the {} changed", changed.join(" and the ")))
}

impl Standing {
    /// Takes its state from a current verdict and the JSON of its result.
    pub(super) fn adopt(&mut self, verdict: Verdict, result: &Value) {
        let reason = match result.get("counterexample").filter(|found| found.is_object()) {
            Some(found) => Some(format!(
                "on {} the original gives {} and the rebuild {}",
                found["input"], found["original"], found["rebuild"]
            )),
            None => ["/difference/what", "/unsettled/0/what", "/blind_spots/0/what"]
                .iter()
                .find_map(|place| result.pointer(place)?.as_str())
                .map(str::to_owned),
        };
        self.state = match verdict {
            Verdict::Exact => State::Exact,
            Verdict::Verified => State::Verified,
            Verdict::Weak => State::Weak,
            Verdict::Unchecked => State::Unchecked,
            Verdict::Differs => State::Differs,
        };
        self.reason = reason.map(|reason| reason.chars().take(400).collect());
        self.about.matched = serde_json::from_value(result["matched"].clone()).unwrap_or_default();
        self.about.bindings = serde_json::from_value(result["bindings"].clone()).unwrap_or_default();
        self.about.was_contradicted = result["contradicted"] == true;
    }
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

/// A row for each check, then the counts.
pub(super) fn table<'a>(standings: impl IntoIterator<Item = &'a Standing>, counts: &BTreeMap<State, usize>) -> String {
    // An address says little by itself.
    let label = |standing: &Standing| match standing.function.as_ref().filter(|_| standing.name.contains(':')) {
        Some(function) => format!("{} {function}", standing.name),
        None => standing.name.clone(),
    };
    let standings: Vec<_> = standings.into_iter().collect();
    let width = standings.iter().map(|standing| label(standing).chars().count()).max().unwrap_or(0).min(56);
    let row = |standing: &&Standing| {
        let reason = standing.reason.as_deref().unwrap_or_default().replace('\n', &format!("\n{:1$}", "", width + 12));
        format!("{:<9} {:<width$}  {reason}", standing.state, label(standing)).trim_end().to_owned() + "\n"
    };
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    format!("{}{}\n", standings.iter().map(row).collect::<String>(), counts.join(", "))
}
