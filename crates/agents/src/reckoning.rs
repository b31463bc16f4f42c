//! What a task has earned, by the ledger alone. Nothing that a model says counts here.

use std::collections::BTreeSet;
use std::path::Path;

use ledger::{Ledger, Verdict, VerdictRecord};
use miette::Result;
use project::{Recorded, Report};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::Status;

use crate::clean_room::SPECIFICATION;
use crate::contract::Checked;
use crate::next::{self, Planned};
use crate::patch::{self, Change};
use crate::run::Run;
use crate::state::State;
use crate::workspace::{Snapshot, left_out_path, relative};

const SOURCE_EXTENSIONS: &str =
    "asm c c++ cc cjs cpp cs cts cxx go h hh hpp hxx inc inl java js jsx kt mjs mts py rs s swift ts tsx wat zig";

const MOST_NAMED_LEFT_OUT: usize = 200;

/// A verdict on the rebuild as it was left.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Earned {
    pub verdict: Verdict,
    pub original: String,
    pub function: Option<String>,
    pub rebuild: String,
    pub signature: Option<String>,
    pub domains: Vec<String>,
    pub evidence: String,
    /// As the agent gave it, with paths in its workspace.
    pub check: project::Check,
    /// The check's own account, with its numbers.
    pub text: String,
    /// Its report, as it is stored and shown. [`Earned::report`] reads it.
    result: Value,
}

impl Earned {
    pub fn report(&self) -> Option<Report> {
        Report::read(&self.result)
    }
}

impl State {
    /// Why one of the task's verdicts is not on the files that it holds now, in its patch or in any agent's workspace.
    pub fn change_since(&self, ledger: &Ledger, recorded: &Recorded) -> Result<Option<String>> {
        let mut earned = self.reckoned.iter().flat_map(|ending| &ending.verdicts);
        if earned.any(|earned| earned.evidence == recorded.record.evidence.as_str()) {
            return Ok(None);
        }
        let mut change = None;
        for conversation in self.conversations.values() {
            change = change_in(&Snapshot::load(ledger, conversation.snapshot.as_deref())?, recorded);
            if change.is_none() {
                break;
            }
        }
        Ok(change)
    }
}

fn change_in(workspace: &Snapshot, recorded: &Recorded) -> Option<String> {
    recorded.change_in_workspace(|path, sha256| workspace.hash(&relative(path)) == Some(sha256))
}

pub struct Reckoning {
    pub status: Status,
    pub verdicts: Vec<Earned>,
    pub changes: Vec<Change>,
    /// For the user.
    pub limitations: Vec<String>,
    /// The limitations that the agent could still mend, in words for it.
    pub reminders: Vec<String>,
}

impl Reckoning {
    /// `agent` is the one who writes the rebuild. A task that was halted has no `answer`.
    pub fn of(run: &Run, agent: &str, answer: Option<&String>) -> Result<Reckoning> {
        let ledger = &run.context.ledger;
        let mut state = run.state().clone();
        let conversation = state.conversation(agent).clone();
        let first = Snapshot::load(ledger, conversation.first_snapshot.as_deref())?;
        let last = Snapshot::load(ledger, conversation.snapshot.as_deref())?;
        let (mut changes, mut unpatched) = patch::changes(ledger, &first, &last)?;
        // The specification goes with a clean-room rebuild, as it crossed and not as room B left it.
        if let Some((path, text)) = state.crossed.iter().find(|(what, _)| what == SPECIFICATION) {
            let before = first.hash(path).map(str::to_owned);
            let after = Some(ledger.put_blob(text.as_bytes())?);
            changes.retain(|change| change.path != *path);
            changes.extend((before != after).then(|| Change {
                path: path.clone(),
                before,
                after,
                ..Change::default()
            }));
        }
        // The agent never saw these files, so what it wrote under their names is no change to them.
        let withheld: BTreeSet<&str> = conversation.left_out.iter().map(|record| left_out_path(record)).collect();
        let barred = changes.extract_if(.., |change| withheld.contains(change.path.as_str()));
        let barred: Vec<String> = barred.map(|change| change.path).collect();
        unpatched.extend(barred.iter().cloned());

        let records = Recorded::all(ledger.task_verdicts(state.id)?);
        let current = standing(records.iter().filter(|recorded| change_in(&last, recorded).is_none()));
        let mut reckoning = Reckoning {
            status: Status::Done,
            verdicts: Vec::new(),
            changes,
            limitations: Vec::new(),
            reminders: Vec::new(),
        };

        let subject = |record: &VerdictRecord| record.function.clone().unwrap_or_else(|| "the whole program".into());
        let lapsed =
            records.iter().map(|old| &old.record).filter(|old| !current.iter().any(|record| same_subject(record, old)));
        for (name, rebuild) in lapsed.map(|record| (subject(record), &record.rebuild)).collect::<BTreeSet<_>>() {
            // A rebuild that was thrown away takes its verdict with it.
            let is_there = last.0.keys().any(|path| Path::new(path).starts_with(relative(rebuild)));
            if current.is_empty() || is_there {
                let why =
                    if is_there { "has changed since, or the oracle has" } else { "is gone, or is outside /work" };
                reckoning.doubt(format!("the verdict of {name} is stale: {rebuild} {why}"), true);
            }
        }
        let wants_rebuild = run.order.into.is_some() || run.order.clean_room || !reckoning.changes.is_empty();
        if records.is_empty() && wants_rebuild {
            reckoning.doubt("no rebuild was checked against the original: the ledger holds no verdict".into(), true);
        }
        let checked: BTreeSet<String> =
            current.iter().flat_map(|record| record.rebuild_files.keys()).map(|path| relative(path)).collect();
        let unchecked =
            reckoning.changes.iter().filter(|change| change.after.is_some() && !checked.contains(&change.path));
        let unchecked: Vec<&str> =
            unchecked.map(|change| change.path.as_str()).filter(|path| is_source(path)).collect();
        if !unchecked.is_empty() && !current.is_empty() {
            reckoning.doubt(format!("the patch holds source that no verdict covers: {}", some_of(&unchecked)), true);
        }
        let (uncarried, mut litter): (Vec<&str>, Vec<&str>) =
            unpatched.iter().map(String::as_str).partition(|path| checked.contains(*path));
        if !uncarried.is_empty() {
            reckoning.doubt(
                format!("a verdict is on files that a patch cannot carry, not on source: {}", some_of(&uncarried)),
                true,
            );
        }
        litter.retain(|path| !withheld.contains(path));
        if !litter.is_empty() {
            reckoning
                .limitations
                .push(format!("changed, but not in the patch, which carries only text files: {}", some_of(&litter)));
        }
        if !conversation.left_out.is_empty() {
            let named = tools::some_of(conversation.left_out.iter().map(String::as_str), MOST_NAMED_LEFT_OUT);
            reckoning.limitations.push(format!("not copied from your folder: {named}"));
        }
        if !barred.is_empty() {
            let text =
                format!("not in the patch, which would overwrite a file that was not copied: {}", some_of(&barred));
            reckoning.limitations.push(text);
        }

        // The builder's evidence is private, and it is asked to cite none.
        let cited = answer.filter(|_| !run.order.clean_room).map(|answer| reflex::citations(answer));
        for id in cited.iter().flatten() {
            if ledger.find_evidence(id)?.is_none() {
                reckoning.doubt(format!("the answer cites {id}, which is not in the ledger"), true);
            }
        }
        if cited.is_some_and(|cited| cited.is_empty()) && current.is_empty() && !wants_rebuild {
            reckoning.doubt("the answer cites no evidence".into(), true);
        }
        let standings =
            current.iter().map(|record| reflex::Standing { name: subject(record), verdict: Some(record.verdict) });
        let unearned = answer.and_then(|answer| reflex::unearned(answer, &standings.collect::<Vec<_>>()));
        match (unearned, run.context.settings.values.reflex.mode) {
            (Some(text), settings::Mode::Enforce) => reckoning.doubt(text, true),
            (Some(text), settings::Mode::Advise) => reckoning.limitations.push(text),
            _ => {}
        }
        for delegation in &state.delegations {
            if delegation.report.as_ref().is_some_and(|report| report.checked == Checked::No) {
                reckoning.doubt(
                    format!("the report of {} is unchecked: its contract kept failing", delegation.agent),
                    false,
                );
            }
        }
        for agent in crate::refusal::skipped(&state) {
            reckoning.doubt(format!("a step that {agent} declined was skipped"), false);
        }

        for record in current {
            match Status::from(record.verdict) {
                Status::Differs => {
                    reckoning.status = Status::Differs;
                    reckoning.reminders.push(format!(
                        "{} differs from the original; `recall` {} shows on what",
                        record.rebuild, record.evidence
                    ));
                }
                Status::Inconclusive if reckoning.status == Status::Done => reckoning.status = Status::Inconclusive,
                _ => {}
            }
            let evidence = ledger.evidence(record.evidence.as_str())?;
            let new: Vec<_> =
                evidence.limitations.into_iter().filter(|it| !reckoning.limitations.contains(it)).collect();
            reckoning.limitations.extend(new);
            let check: project::Check = serde_json::from_value(evidence.input).unwrap_or_default();
            reckoning.verdicts.push(Earned {
                verdict: record.verdict,
                original: record.original.clone(),
                function: record.function.clone(),
                rebuild: relative(&record.rebuild),
                signature: record.signature.clone(),
                domains: record.domains.clone(),
                evidence: record.evidence.to_string(),
                check,
                // After a blank line come the blind spots, with the original's pseudocode.
                text: match evidence.text.split_once("\n\n").filter(|_| run.order.clean_room) {
                    Some((numbers, _)) => {
                        format!("{numbers}\n  The evidence has the details, which quote the original's code.")
                    }
                    None => evidence.text,
                },
                result: record.result.clone(),
            });
        }
        let is_checked = |planned: &&Planned| reckoning.verdicts.iter().any(|earned| planned.is_about(earned));
        let left: Vec<&str> =
            run.order.functions.iter().filter(|it| !is_checked(it)).map(|it| it.name.as_str()).collect();
        if !left.is_empty() && reckoning.status != Status::Differs {
            reckoning.doubt(format!("these functions have no current verdict: {}", some_of(&left)), true);
        }
        reckoning.changes.extend(next::checks(ledger, run.context.project(), &run.order, &reckoning.verdicts, &last)?);
        Ok(reckoning)
    }

    fn doubt(&mut self, text: String, mendable: bool) {
        if self.status != Status::Differs {
            self.status = Status::Inconclusive;
        }
        self.reminders.extend(mendable.then(|| text.clone()));
        self.limitations.push(text);
    }
}

fn is_source(path: &str) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default();
    SOURCE_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

fn same_subject(one: &VerdictRecord, other: &VerdictRecord) -> bool {
    (&one.original_sha256, &one.function) == (&other.original_sha256, &other.function)
}

/// The newest verdict of each check, unless an earlier one outlasts it.
fn standing<'a>(history: impl Iterator<Item = &'a Recorded>) -> Vec<&'a VerdictRecord> {
    let mut standing: Vec<&Recorded> = Vec::new();
    for new in history {
        let same = |old: &&mut &Recorded| {
            same_subject(&old.record, &new.record) && relative(&old.record.rebuild) == relative(&new.record.rebuild)
        };
        match standing.iter_mut().find(same) {
            Some(old) if old.outlasts(new) => {}
            Some(old) => *old = new,
            None => standing.push(new),
        }
    }
    standing.into_iter().map(|recorded| &recorded.record).collect()
}

fn some_of(items: &[impl AsRef<str>]) -> String {
    tools::some_of(items.iter().map(AsRef::as_ref), 8)
}
