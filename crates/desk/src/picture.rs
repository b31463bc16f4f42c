//! A verdict as a picture: its branches on the original's pseudocode, its planted faults, its counterexample.

use std::collections::BTreeMap;

use agents::State;
use ledger::{Verdict, VerdictRecord};
use miette::{Result, miette};
use oracle::SpotKind;
use project::{Present, Recorded, Report, Standing};
use serde_json::Value;

use crate::Desk;
use crate::function::FunctionView;
use crate::hints::reworded;
use crate::text::{Line, Token, counted, highlight};

/// Besides the function that was checked.
const MOST_CALLEES: usize = 3;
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
    id: String,
    pub name: String,
    pub lines: Vec<MarkedLine>,
}

/// A blind spot, or a way that is excused, with its line where that is known.
pub struct Spot {
    pub mark: Mark,
    pub text: String,
}

/// Each as `name: value` lines.
pub struct Counterexample {
    pub input: Vec<String>,
    pub original: Vec<String>,
    pub rebuild: Vec<String>,
    /// Where long results first part.
    pub first_difference: Option<String>,
}

pub struct Picture {
    /// As it was given.
    pub verdict: Verdict,
    /// What it counts for now: the verdict, or a word such as `stale` in its place.
    pub state: String,
    pub proved: bool,
    /// What the verdict takes for granted.
    pub assumptions: Vec<String>,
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
        let (mut picture, report) = self.unmarked(evidence)?;
        match self.earned(evidence, &report)? {
            Some((record, change)) => {
                if let Some(change) = change {
                    picture.overrule("stale", format!("This verdict is stale: {change}."));
                }
                self.mark(&mut picture, &report, &record, record.function.as_deref());
            }
            None => picture.overrule("unearned", NOT_EARNED.into()),
        }
        Ok(picture)
    }

    /// The picture of a check's last verdict, as that stands in the project. `function` is its function's id.
    pub(crate) fn picture_of_check(&self, check: &Standing, function: Option<&str>) -> Result<Option<Picture>> {
        let Some(record) = self.context().ledger.latest_verdict(&check.name)? else { return Ok(None) };
        let (mut picture, report) = self.unmarked(record.evidence.as_str())?;
        let state = check.state.to_string();
        let reason = self.without_folder(check.reason.as_deref().unwrap_or_default());
        match check.state {
            project::State::Stale => picture.overrule(&state, format!("This verdict is stale: {reason}.")),
            project::State::Failed => picture.overrule(&state, "The check cannot be run as it is now.".into()),
            _ if state != picture.state => picture.overrule(&state, reason),
            _ => self.mark(&mut picture, &report, &record, function),
        }
        Ok(Some(picture))
    }

    fn unmarked(&self, evidence: &str) -> Result<(Picture, Report)> {
        let seen = self.recorded(evidence)?;
        let report =
            Report::read(&seen.output).ok_or_else(|| miette!(code = "usage", "{evidence} is not a verdict"))?;
        let mut picture = Picture::of(&report);
        picture.subject = self.without_folder(&picture.subject);
        picture.account = highlight(&self.without_folder(&seen.text), "text");
        picture.limitations = seen.limitations.iter().map(|line| reworded(line)).collect();
        Ok((picture, report))
    }

    fn mark(&self, picture: &mut Picture, report: &Report, record: &VerdictRecord, function: Option<&str>) {
        // Pseudocode of a file that has changed since would put the marks on other code.
        let now = self.context().file_hash(record.original.as_ref());
        if let Some(checked) = report.behaviour()
            && now.as_ref() == Some(&record.original_sha256)
        {
            picture.mark(&checked.report, function, &|function| self.pseudocode(&record.original, function).ok());
        }
    }

    /// The verdict that was earned here with this evidence, and why it is stale if it is.
    fn earned(&self, evidence: &str, report: &Report) -> Result<Option<(VerdictRecord, Option<String>)>> {
        let context = self.context();
        let ledger = &context.ledger;
        let folders = [context.project(), &self.folder];
        let mut present = Present::new(&context, &folders);
        let find = |records: Vec<VerdictRecord>| {
            records.into_iter().rfind(|record| record.evidence.as_str() == evidence).and_then(Recorded::read)
        };
        for task in ledger.tasks()?.into_iter().rev() {
            if let Some(recorded) = find(ledger.task_verdicts(task)?) {
                let mut change = present.change_outside_workspace(&recorded);
                // That an earlier draft differed stays true, and misleads nobody.
                if change.is_none() && recorded.record.verdict != Verdict::Differs {
                    change = State::load(ledger, task)?.change_since(ledger, &recorded)?;
                }
                return Ok(Some((recorded.record, change)));
            }
        }
        let latest = report.check().map(|check| ledger.latest_verdict(check)).transpose()?.flatten();
        let recorded = match find(Vec::from_iter(latest)) {
            Some(recorded) => Some(recorded),
            None => find(ledger.verdicts()?),
        };
        let Some(recorded) = recorded else { return Ok(None) };
        let change = present.change(&recorded);
        Ok(Some((recorded.record, change)))
    }
}

fn meaning(verdict: Verdict, proved: bool) -> &'static str {
    match verdict {
        Verdict::Verified if proved => {
            "It is proved to do what the original does, in every state that the assumptions allow."
        }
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
        let first_difference = found.first_difference();
        Self { input, original: fields(&found.original), rebuild: fields(&found.rebuild), first_difference }
    }
}

impl MarkedFunction {
    pub(crate) fn plain(view: FunctionView) -> Self {
        let lines = view.source.into_iter().map(|spans| MarkedLine { spans, mark: None, notes: Vec::new() });
        Self { id: view.function.id, name: view.function.name, lines: lines.collect() }
    }
}

impl Picture {
    /// What a report says by itself, with no pseudocode and no account.
    pub fn of(report: &Report) -> Picture {
        let behaviour = report.behaviour();
        let proved = behaviour.is_some_and(|checked| checked.report.proved);
        let function = match report {
            Report::Behaviour(checked) => checked.function.as_deref(),
            Report::Bytes(matched) => Some(matched.function.as_str()),
        };
        let mut picture = Picture {
            verdict: report.verdict(),
            state: report.verdict().to_string(),
            proved,
            assumptions: Vec::new(),
            subject: format!("{} against {}", report.rebuild(), function.unwrap_or(report.original())),
            meaning: meaning(report.verdict(), proved).into(),
            cases: None,
            branches: None,
            faults: faults(report),
            counterexample: report.counterexample().map(Counterexample::of),
            functions: Vec::new(),
            spots: Vec::new(),
            account: Vec::new(),
            limitations: Vec::new(),
        };
        match report {
            Report::Bytes(matched) => picture.account = highlight(&matched.to_string(), "text"),
            Report::Behaviour(checked) => {
                let oracle::Coverage { taken, total } = checked.report.coverage;
                picture.cases = Some(checked.report.cases);
                picture.branches = (total > 0).then_some((taken as u64, total as u64));
                picture.assumptions.clone_from(&checked.report.assumptions);
                picture.mark(&checked.report, None, &|_| None);
            }
        }
        picture
    }

    /// Whether the verdict still counts as it was given.
    pub fn is_current(&self) -> bool {
        self.state == self.verdict.to_string()
    }

    fn overrule(&mut self, state: &str, meaning: String) {
        self.state = state.to_owned();
        self.meaning = meaning;
        self.proved = false;
    }

    /// Takes out one function's marked pseudocode, to be shown elsewhere.
    pub(crate) fn take_function(&mut self, id: &str) -> Option<MarkedFunction> {
        let place = self.functions.iter().position(|function| function.id == id)?;
        Some(self.functions.remove(place))
    }

    fn mark(&mut self, report: &oracle::Report, function: Option<&str>, open: &dyn Fn(&str) -> Option<FunctionView>) {
        self.spots.clear();
        let mut views: Vec<FunctionView> = function.and_then(open).into_iter().collect();
        let mut marks: BTreeMap<(usize, usize), Vec<(Mark, String)>> = BTreeMap::new();
        let blind = report.blind_spots.iter();
        let blind =
            blind.map(|spot| (if spot.kind == SpotKind::Undecided { Mark::Survived } else { Mark::Missed }, spot));
        let mut all_placed =
            report.blind_spots_total == report.blind_spots.len() && report.excused_total == report.excused.len();
        for (mark, spot) in blind.chain(report.excused.iter().map(|spot| (Mark::Excused, spot))) {
            let oracle::Spot { kind, mut what, line, .. } = spot.clone();
            if kind == SpotKind::RebuildCondition && !what.contains("rebuild") {
                what = format!("in the rebuild, {what}");
            }
            let address = if kind == SpotKind::RebuildCondition { None } else { spot.address };
            let owner = line
                .as_ref()
                .and_then(|line| line.split(':').next())
                .filter(|_| address.is_some() && views.len() <= MOST_CALLEES);
            if let Some(owner) = owner.filter(|owner| views.iter().all(|view| view.function.name != *owner)) {
                views.extend(open(owner).filter(|new| views.iter().all(|view| view.function.id != new.function.id)));
            }
            match address.and_then(|address| place(&views, address)) {
                Some((view, number)) => {
                    let text = format!("{what} ({}, line {})", views[view].function.name, number + 1);
                    self.spots.push(Spot { mark, text });
                    marks.entry((view, number)).or_default().push((mark, what));
                }
                None => {
                    all_placed &=
                        matches!(kind, SpotKind::RebuildCondition | SpotKind::Undecided | SpotKind::StackProtector);
                    self.spots.push(Spot { mark, text: line.map_or(what.clone(), |line| format!("{what} ({line})")) });
                }
            }
        }
        let unlisted = report.blind_spots_total.saturating_sub(report.blind_spots.len());
        if unlisted > 0 {
            let text =
                format!("and {}, which the oracle lists as these are closed", counted(unlisted, "more blind spot"));
            self.spots.insert(report.blind_spots.len(), Spot { mark: Mark::Missed, text });
        }
        // The oracle names the ways that were missed, unless a proof has made them moot. The rest were taken only if
        // every one of those is shown.
        let named = report.blind_spots.iter().filter(|spot| spot.kind == SpotKind::Condition).count();
        let all_named = self.branches.is_some_and(|(taken, total)| taken + named as u64 >= total);
        let rest_were_taken = all_placed && all_named && self.verdict != Verdict::Differs;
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
                id: view.function.id,
                name: view.function.name,
                lines: view.source.into_iter().enumerate().map(line).collect(),
            });
        }
    }
}

/// The view and the line that hold an address.
fn place(views: &[FunctionView], address: u64) -> Option<(usize, usize)> {
    let near = views.iter().enumerate().filter_map(|(index, view)| Some((view.line_near(address)?, index)));
    near.min().map(|((_, line), index)| (index, line))
}

fn fields(value: &Value) -> Vec<String> {
    match value.as_object() {
        Some(fields) => fields.iter().map(|(name, value)| format!("{name}: {value}")).collect(),
        None => vec![value.to_string()],
    }
}
