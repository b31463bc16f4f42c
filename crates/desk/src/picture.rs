//! A verdict as a picture: its branches on the original's pseudocode, its planted faults, its counterexample.

use std::collections::BTreeMap;
use std::path::Path;

use ledger::{Verdict, VerdictRecord};
use miette::{Result, miette};
use serde_json::Value;

use crate::Desk;
use crate::browser::{FunctionView, items, text_of};
use crate::text::{Line, Token, highlight};

/// Besides the function that was checked.
const MOST_CALLEES: usize = 3;
/// An instruction that only feeds another has no line of its own, and takes that of the next one this close.
const NEARBY: u64 = 48;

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
    pub meaning: &'static str,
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
        let (recorded, context) = (self.recorded(evidence)?, self.context());
        let result = &recorded.output;
        let verdict: Verdict = serde_json::from_value(result["verdict"].clone())
            .map_err(|_| miette!(code = "usage", "{evidence} is not a verdict"))?;
        let is_it = |record: &VerdictRecord| record.evidence.as_str() == evidence;
        let of_tasks = context.ledger.tasks()?.into_iter().map(|task| context.ledger.task_verdicts(task));
        let of_task = of_tasks.collect::<Result<Vec<_>>>()?.into_iter().flatten().rfind(is_it);
        // A task's rebuild is in its workspace, and the task itself says whether it has changed.
        let is_of_task = of_task.is_some();
        let earned = of_task.or(context.ledger.verdicts()?.into_iter().rfind(is_it));
        let (is_earned, record) = (earned.is_some(), earned.unwrap_or_default());
        let holds_rebuild = |folder: &Path| {
            let mut files = record.rebuild_files.iter();
            files.all(|(path, sha256)| context.file_hash(&folder.join(path)).as_ref() == Some(sha256))
        };
        let is_same = context.file_hash(record.original.as_ref()).is_some_and(|now| now == record.original_sha256);
        let number = |pointer: &str| result.pointer(pointer).and_then(Value::as_u64);
        let faults = || {
            let (caught, harmless, total) =
                (number("/planted/caught")?, number("/planted/harmless").unwrap_or(0), number("/planted/total")?);
            (total > 0).then_some((caught, harmless, total.saturating_sub(caught + harmless)))
        };
        let counterexample = result.get("counterexample").filter(|found| found.is_object());
        let mut picture = Picture {
            verdict,
            subject: format!(
                "{} against {}",
                text_of(&recorded.input["rebuild"]).filter(|_| !is_earned).unwrap_or(record.rebuild.clone()),
                record.function.clone().or(text_of(&result["original"])).unwrap_or_default()
            ),
            meaning: match verdict {
                _ if !is_earned => {
                    "This record was not earned here, and counts for nothing until its check is run again."
                }
                _ if !is_same => "This verdict is stale: the original has changed or moved since.",
                _ if !(is_of_task || holds_rebuild(&self.folder) || holds_rebuild(context.project())) => {
                    "This verdict is stale: the rebuild has changed or moved since."
                }
                _ if tools::is_outdated(&record) => "This verdict is stale: another version of the oracle gave it.",
                Verdict::Verified => {
                    "No case separates them, and the cases passed their own test. This is evidence, not proof."
                }
                Verdict::Exact => "It compiles to the original's bytes, and every reference leads to the same thing.",
                Verdict::Weak => "No case separates them, but the cases have a blind spot.",
                Verdict::Unchecked => "Something could not be compared.",
                Verdict::Differs => "The rebuild is not the same as the original.",
            },
            cases: number("/cases"),
            branches: number("/coverage/taken").zip(number("/coverage/total")).filter(|(_, total)| *total > 0),
            faults: faults(),
            counterexample: counterexample.map(|found| Counterexample {
                input: fields(&found["input"])
                    .into_iter()
                    .chain(found["when"].as_str().map(|it| format!("when: {it}")))
                    .collect(),
                original: fields(&found["original"]),
                rebuild: fields(&found["rebuild"]),
            }),
            functions: Vec::new(),
            spots: Vec::new(),
            account: highlight(&recorded.text, "text"),
            limitations: recorded.limitations.clone(),
        };
        // Pseudocode of a file that has changed since would put the marks on other code.
        let open = |function: &str| self.pseudocode(&record.original, function).ok().filter(|_| is_same);
        picture.mark(result, record.function.as_deref().filter(|_| result["coverage"].is_object()), &open);
        Ok(picture)
    }
}

impl Picture {
    fn mark(&mut self, result: &Value, function: Option<&str>, open: &dyn Fn(&str) -> Option<FunctionView>) {
        let mut views: Vec<FunctionView> = function.and_then(open).into_iter().collect();
        let mut marks: BTreeMap<(usize, usize), Vec<(Mark, String)>> = BTreeMap::new();
        let blind = items(&result["blind_spots"])
            .map(|spot| (if spot["kind"] == "undecided" { Mark::Survived } else { Mark::Missed }, spot));
        let mut all_placed = ["blind_spots", "excused"]
            .iter()
            .all(|list| result[format!("{list}_total")] == items(&result[list]).count());
        for (mark, spot) in blind.chain(items(&result["excused"]).map(|spot| (Mark::Excused, spot))) {
            let (what, line) = (text_of(&spot["what"]).unwrap_or_default(), text_of(&spot["line"]));
            let address = spot["address"].as_str().and_then(parse).filter(|_| spot["kind"] != "rebuild_condition");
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
                        ["rebuild_condition", "undecided", "stack_protector"].iter().any(|kind| spot["kind"] == *kind);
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
