//! Where each rebuild that was ever checked stands, whether or not its check was saved.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use miette::Result;
use reflex::Standing;

use crate::{Context, Present, Recorded};

/// A record's relative paths are taken from each of `folders`. This must answer at once, so it asks no compiler.
pub fn standings(context: &Context, folders: &[&Path]) -> Result<Vec<Standing>> {
    let history = Recorded::all(context.ledger.verdicts()?);
    let latest: HashMap<Option<&str>, usize> =
        history.iter().enumerate().map(|(place, recorded)| (recorded.report.check(), place)).collect();
    let mut present = Present::new(context, folders).without_compilers();
    let mut all: BTreeMap<(&str, &str, &str), Option<&Recorded>> = BTreeMap::new();
    for (place, recorded) in history.iter().enumerate() {
        let Recorded { record, report } = recorded;
        let is_current = if recorded.is_a_fact() {
            present.change_in_files(recorded).is_none()
        } else {
            let is_replaced = report.check().is_some() && latest[&report.check()] != place;
            !is_replaced && present.change(recorded).is_none()
        };
        let name = record.function.as_deref().unwrap_or(report.original());
        let slot = all.entry((name, &record.original_sha256, &record.rebuild)).or_default();
        if is_current && !slot.is_some_and(|earlier| earlier.outlasts(recorded)) {
            *slot = Some(recorded);
        }
    }
    let mut standings = Vec::new();
    for ((name, ..), current) in all {
        standings.push(Standing { name: name.to_owned(), verdict: current.map(|recorded| recorded.record.verdict) });
    }
    Ok(standings)
}
