//! A project's memory: what its tasks found, what they left open, and the sandboxes that they prepared.
//!
//! A task's notes are offered to the repository as `findings/NAME.toml`. Until the user decides,
//! they are read from the ledger; from then on only the repository counts, edits and deletions included.

use std::collections::{BTreeMap, BTreeSet};

use miette::{IntoDiagnostic, Result, miette};
use serde::{Deserialize, Serialize};
use tools::Context;

use crate::contract::{Checked, Label};
use crate::package::section;
use crate::patch::{PatchState, Purpose};
use crate::state::State;
use crate::subject::Subject;

pub const FOLDER: &str = "findings";
/// Bytes of each list that an agent is shown. Newer notes come first.
const SHOWN_BYTES: usize = 12 * 1024;

/// One file in `findings/`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notes {
    format: Option<u32>,
    request: String,
    /// Questions that the analysis left open.
    pub open: Vec<String>,
    /// The ids of earlier open questions that it answered.
    closes: Vec<String>,
    lessons: Vec<String>,
    /// The SHA-256 of each file that the findings are about.
    files: BTreeMap<String, String>,
    #[serde(rename = "finding", skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    pub kind: Label,
    pub text: String,
    #[serde(default)]
    pub evidence: Vec<String>,
}

/// An open question's id follows from its words, so it is the same in every checkout.
fn question_id(text: &str) -> String {
    format!("U{}", &ledger::sha256(text.trim().as_bytes())[..6])
}

impl Notes {
    /// What a task's checked reports hold.
    pub fn of(state: &State) -> Notes {
        let format = Some(settings::FORMAT);
        let request = state.order.request.clone();
        let mut notes = Notes { format, request, lessons: state.lessons.clone(), ..Notes::default() };
        let reports = state.delegations.iter().filter_map(|it| Some((&it.package, it.report.as_ref()?)));
        for (package, report) in reports.filter(|(_, report)| report.checked == Checked::Yes) {
            let Some(contract) = &report.contract else { continue };
            notes.files.extend(report.files.clone());
            let mut add = |kind, text, evidence: &[String]| {
                notes.findings.push(Finding { kind, text, evidence: evidence.into() })
            };
            for function in &contract.functions {
                add(Label::Inference, function.describe(), &function.evidence);
            }
            for constant in &contract.constants {
                add(if constant.estimated { Label::Inference } else { Label::Observation }, constant.describe(), &[]);
            }
            for claim in contract.claims.iter().filter(|claim| claim.kind != Label::Unknown) {
                add(claim.kind, claim.text.clone(), &claim.evidence);
            }
            for closed in &contract.closes {
                // An answer such as "yes" says nothing to a later task without its question.
                let asked = package.numbered_questions().into_iter().find(|(id, _)| *id == closed.question);
                let asked = asked.filter(|_| !package.questions.is_empty()).map(|(_, text)| format!("{text} "));
                add(Label::Inference, asked.unwrap_or_default() + &closed.answer, &closed.evidence);
            }
            let unknown = contract.claims.iter().filter(|claim| claim.kind == Label::Unknown).map(|claim| &claim.text);
            notes.open.extend(contract.unknowns.iter().chain(unknown).cloned());
            notes
                .closes
                .extend(contract.closes.iter().map(|closed| closed.question.clone()).filter(|id| id.starts_with('U')));
        }
        notes
    }

    /// The path and text of the file to offer, if there is anything to keep.
    pub fn file(&self) -> Result<Option<(String, String)>> {
        if self.findings.is_empty() && self.open.is_empty() && self.lessons.is_empty() {
            return Ok(None);
        }
        let text = toml::to_string_pretty(self).into_diagnostic()?;
        let words =
            self.request.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let slug = words.take(5).map(|word| format!("{word:.16}-").to_lowercase()).collect::<String>();
        Ok(Some((format!("{FOLDER}/{slug}{}.toml", &ledger::sha256(text.as_bytes())[..8]), text)))
    }

    /// Notes about other files, or other versions of them, say nothing about this target.
    fn are_about(&self, context: &Context, subject: &Subject) -> bool {
        let shared: Vec<_> =
            self.files.iter().filter_map(|(name, hash)| Some((subject.files.get(name)?, hash))).collect();
        (self.files.is_empty() || !shared.is_empty())
            && shared
                .iter()
                .all(|(path, hash)| context.file_hash(path).is_some_and(|found| found.eq_ignore_ascii_case(hash)))
    }
}

#[derive(Default)]
pub struct Memory {
    notes: Vec<Notes>,
    lessons: Vec<String>,
    /// By name: the description and the snapshot.
    pub sandboxes: BTreeMap<String, (String, String)>,
}

impl Memory {
    /// What the project knew apart from `task`.
    pub fn load(context: &Context, task: Option<ledger::TaskId>, subject: &Subject) -> Result<Memory> {
        let mut memory = Memory::default();
        let folder = context.project().join(FOLDER);
        // Without a reprove.toml, a folder of this name is somebody else's.
        if context.settings.project.declared && folder.is_dir() {
            let unreadable = |error| miette!(code = "unreadable_file", "cannot read {}: {error}", folder.display());
            let entries = folder.read_dir().map_err(unreadable)?.map(|entry| entry.map(|entry| entry.path()));
            for path in entries.collect::<std::io::Result<BTreeSet<_>>>().map_err(unreadable)? {
                if path.extension().is_some_and(|extension| extension == "toml") {
                    memory.notes.push(settings::read_toml(&path)?);
                }
            }
        }
        for other in context.ledger.tasks()?.into_iter().filter(|other| Some(*other) != task) {
            let state = State::load(&context.ledger, other)?;
            let decided = state.patches.iter().any(|(patch, state)| {
                patch.purpose == Purpose::Findings && matches!(state, PatchState::Applied | PatchState::Rejected)
            });
            memory.notes.extend((!decided).then(|| Notes::of(&state)));
            memory.sandboxes.extend(state.sandboxes);
        }
        memory.notes.reverse();
        memory.lessons = memory.notes.iter().flat_map(|notes| notes.lessons.clone()).collect();
        memory.notes.retain(|notes| notes.are_about(context, subject));
        Ok(memory)
    }

    /// Every question that an analysis left open, this task's included, by id.
    pub fn all_questions(&self, state: &State) -> BTreeMap<String, String> {
        let own = Notes::of(state);
        self.notes
            .iter()
            .chain([&own])
            .flat_map(|notes| &notes.open)
            .map(|text| (question_id(text), text.clone()))
            .collect()
    }

    /// Those that no analysis has closed since.
    pub fn open_questions(&self, state: &State) -> BTreeMap<String, String> {
        let own = Notes::of(state);
        let mut open = self.all_questions(state);
        open.retain(|id, _| !self.notes.iter().chain([&own]).any(|notes| notes.closes.contains(id)));
        open
    }

    /// For the orchestrator's first message.
    pub fn render(&self, state: &State) -> String {
        let findings = self.notes.iter().flat_map(|notes| &notes.findings);
        let findings =
            findings.map(|finding| format!("[{}] {} {}", finding.kind, finding.text, finding.evidence.join(" ")));
        let sandboxes = self.sandboxes.iter().map(|(name, (description, _))| format!("{name}: {description}"));
        section(
            "Findings of earlier tasks (checked when they were made; the user may have edited them)",
            &list(findings),
        ) + &section("Open questions (each specialist is handed these)", &list_questions(&self.open_questions(state)))
            + &section("Lessons of earlier tasks", &list(self.lessons.iter().cloned()))
            + &section("Saved sandboxes", &list(sandboxes))
    }
}

pub fn list_questions(questions: &BTreeMap<String, String>) -> String {
    list(questions.iter().map(|(id, text)| format!("{id}: {text}")))
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    let mut seen = BTreeSet::new();
    let mut left_out = 0;
    for item in items.filter(|item| seen.insert(item.clone())) {
        if text.len() + item.len() <= SHOWN_BYTES { text += &format!("- {}\n", item.trim()) } else { left_out += 1 }
    }
    if left_out > 0 { format!("{text}- and {left_out} more\n") } else { text }
}
