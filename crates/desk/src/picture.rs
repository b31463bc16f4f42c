//! A verdict as a picture: its branches on the original's pseudocode, its planted faults, its counterexample.

use std::collections::BTreeMap;

use ledger::{Verdict, VerdictRecord};
use miette::{Result, miette};
use oracle::SpotKind;
use project::{Present, Recorded, Report};
use serde_json::Value;

use crate::Desk;
use crate::browser::FunctionView;
use crate::text::{Line, Token, highlight};

/// Besides the function that was checked.
const MOST_CALLEES: usize = 3;
/// An instruction that only feeds another has no line of its own, and takes that of the next one this close.
const NEARBY: u64 = 48;
const NOT_EARNED: &str = "This record was not earned here, and counts for nothing until its check is run again.";

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// A condition that went both ways.
    Taken,
    /// The signature or the domain rules a way out.
    Excused,
    /// A planted fault here was neither caught nor shown to be harmless.
    Survived,
    /// No case took one of its ways, or it could not be measured.
    Missed,
}

pub struct MarkedLine {
    pub spans: Line,
    pub mark: Option<Mark>,
    pub notes: Vec<String>,
}

pub struct MarkedFunction {
    pub name: String,
    pub lines: Vec<MarkedLine>,
}

/// Something that the verdict must mention, and that has no place in the pseudocode.
pub struct Spot {
    pub mark: Mark,
    pub text: String,
}

/// Each as `name: value` lines.
pub struct Counterexample {
    pub input: Vec<String>,
    pub original: Vec<String>,
    pub rebuild: Vec<String>,
}

pub struct Picture {
    pub verdict: Verdict,
    /// What was compared with what.
    pub subject: String,
    /// What the verdict means, in a sentence.
    pub meaning: String,
    pub cases: Option<u64>,
    /// Ways of conditions: taken, and in all.
    pub branches: Option<(u64, u64)>,
    /// Planted faults: caught, harmless, and survived.
    pub faults: Option<(u64, u64, u64)>,
    pub counterexample: Option<Counterexample>,
    pub functions: Vec<MarkedFunction>,
    pub spots: Vec<Spot>,
    /// The oracle's own account. For a comparison of bytes it has the two listings.
    pub account: Vec<Line>,
    pub limitations: Vec<String>,
}

impl Desk {
    pub fn picture(&self, evidence: &str) -> Result<Picture> {
        let seen = self.recorded(evidence)?;
        let context = self.context();
        let report =
            Report::read(&seen.output).ok_or_else(|| miette!(code = "usage", "{evidence} is not a verdict"))?;
        let (record, meaning) = match self.earned(evidence)? {
            Some((record, Some(change))) => (record, format!("This verdict is stale: {change}.")),
            Some((record, None)) => (record, meaning(report.verdict()).into()),
            None => (VerdictRecord::default(), NOT_EARNED.into()),
        };
        let mut picture = Picture {
            verdict: report.verdict(),
            subject: format!(
                "{} against {}",
                report.rebuild(),
                record.function.as_deref().unwrap_or(report.original())
            ),
            meaning,
            cases: None,
            branches: None,
            faults: faults(&report),
            counterexample: report.counterexample().map(Counterexample::of),
            functions: Vec::new(),
            spots: Vec::new(),
            account: highlight(&seen.text, "text"),
            limitations: seen.limitations,
        };
        if let Some(checked) = report.behaviour() {
            let oracle::Coverage { taken, total } = checked.report.coverage;
            picture.cases = Some(checked.report.cases);
            picture.branches = (total > 0).then_some((taken as u64, total as u64));
            // Pseudocode of a file that has changed since would put the marks on other code.
            let is_same = context.file_hash(record.original.as_ref()).is_some_and(|now| now == record.original_sha256);
            let open = |function: &str| if is_same { self.pseudocode(&record.original, function).ok() } else { None };
            picture.mark(&checked.report, record.function.as_deref(), &open);
        }
        Ok(picture)
    }

    /// The verdict that was earned here with this evidence, and why it is stale if it is.
    fn earned(&self, evidence: &str) -> Result<Option<(VerdictRecord, Option<String>)>> {
        let context = self.context();
        let folders = [context.project(), &self.folder];
        let mut present = Present::new(&context, &folders);
        let find = |records: Vec<VerdictRecord>| {
            records.into_iter().rfind(|record| record.evidence.as_str() == evidence).and_then(Recorded::read)
        };
        for task in context.ledger.tasks()?.into_iter().rev() {
            if let Some(recorded) = find(context.ledger.task_verdicts(task)?) {
                let change = present.change_outside_workspace(&recorded);
                return Ok(Some((recorded.record, change)));
            }
        }
        let Some(recorded) = find(context.ledger.verdicts()?) else { return Ok(None) };
        let change = present.change(&recorded);
        Ok(Some((recorded.record, change)))
    }
}

fn meaning(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Verified => {
            "No case separates them, and the cases passed their own test. This is evidence, not proof."
        }
        Verdict::Exact => "It compiles to the original's bytes, and every reference leads to the same thing.",
        Verdict::Weak => "No case separates them, but the cases have a blind spot.",
        Verdict::Unchecked => "Something could not be compared.",
        Verdict::Differs => "The rebuild is not the same as the original.",
    }
}

fn faults(report: &Report) -> Option<(u64, u64, u64)> {
    let (caught, harmless, total) = match report {
        Report::Behaviour(checked) => {
            let planted = &checked.report.planted;
            (planted.caught, planted.harmless, planted.total)
        }
        Report::Bytes(matched) => (matched.report.planted.caught, 0, matched.report.planted.total),
    };
    let survived = total.saturating_sub(caught.saturating_add(harmless));
    (total > 0).then_some((caught as u64, harmless as u64, survived as u64))
}

impl Counterexample {
    fn of(found: &oracle::Counterexample) -> Self {
        let mut input = fields(&found.input);
        if let Some(when) = &found.when {
            input.push(format!("when: {when}"));
        }
        Self { input, original: fields(&found.original), rebuild: fields(&found.rebuild) }
    }
}

impl Picture {
    fn mark(&mut self, report: &oracle::Report, function: Option<&str>, open: &dyn Fn(&str) -> Option<FunctionView>) {
        let mut views: Vec<FunctionView> = function.and_then(open).into_iter().collect();
        let mut marks: BTreeMap<(usize, usize), Vec<(Mark, String)>> = BTreeMap::new();
        let blind = report.blind_spots.iter();
        let blind =
            blind.map(|spot| (if spot.kind == SpotKind::Undecided { Mark::Survived } else { Mark::Missed }, spot));
        let mut all_placed =
            report.blind_spots_total == report.blind_spots.len() && report.excused_total == report.excused.len();
        for (mark, spot) in blind.chain(report.excused.iter().map(|spot| (Mark::Excused, spot))) {
            let oracle::Spot { kind, what, line, .. } = spot.clone();
            let address = if kind == SpotKind::RebuildCondition { None } else { spot.address };
            let owner = line
                .as_ref()
                .and_then(|line| line.split(':').next())
                .filter(|_| address.is_some() && views.len() <= MOST_CALLEES);
            if let Some(owner) = owner.filter(|owner| views.iter().all(|view| view.function.name != *owner)) {
                views.extend(open(owner).filter(|new| views.iter().all(|view| view.function.id != new.function.id)));
            }
            match address.and_then(|address| place(&views, address)) {
                Some(place) => marks.entry(place).or_default().push((mark, what)),
                None => {
                    all_placed &=
                        matches!(kind, SpotKind::RebuildCondition | SpotKind::Undecided | SpotKind::StackProtector);
                    self.spots.push(Spot { mark, text: line.map_or(what.clone(), |line| format!("{what} ({line})")) });
                }
            }
        }
        // The oracle names the ways that were missed. The rest were taken only if every one of those is shown.
        let rest_were_taken = all_placed && self.verdict != Verdict::Differs && self.branches.is_some();
        for (index, view) in views.into_iter().enumerate() {
            let line = |(number, spans): (usize, Line)| {
                let here = marks.remove(&(index, number)).unwrap_or_default();
                let chooses = spans.iter().any(|span| {
                    span.token == Token::Keyword && ["if", "while", "for", "switch"].contains(&span.text.as_str())
                });
                let is_endless =
                    spans.iter().map(|span| span.text.replace(' ', "")).collect::<String>().contains("while(true)");
                let mark = here
                    .iter()
                    .map(|(mark, _)| *mark)
                    .max()
                    .or((chooses && !is_endless && rest_were_taken).then_some(Mark::Taken));
                MarkedLine { spans, mark, notes: here.into_iter().map(|(_, what)| what).collect() }
            };
            self.functions.push(MarkedFunction {
                name: view.function.name,
                lines: view.source.into_iter().enumerate().map(line).collect(),
            });
        }
    }
}

fn parse(address: &str) -> Option<u64> {
    u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()
}

/// The view and the line that hold an address.
fn place(views: &[FunctionView], address: u64) -> Option<(usize, usize)> {
    let lines = views.iter().enumerate().flat_map(|(index, view)| {
        view.addresses.iter().enumerate().map(move |(line, addresses)| (index, line, addresses))
    });
    let places = lines
        .flat_map(|(index, line, addresses)| addresses.iter().filter_map(move |at| Some((parse(at)?, index, line))));
    places.filter(|(at, ..)| (address..address + NEARBY).contains(at)).min().map(|(_, index, line)| (index, line))
}

fn fields(value: &Value) -> Vec<String> {
    match value.as_object() {
        Some(fields) => fields.iter().map(|(name, value)| format!("{name}: {:.2000}", value.to_string())).collect(),
        None => vec![format!("{:.2000}", value.to_string())],
    }
}
