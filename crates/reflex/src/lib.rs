//! Four small decisions, made alike for reprove's own agents and for Claude Code: route, gate, score and stop.
//!
//! Code establishes what it can. Only what it is unsure of goes to Jev, and only if the user has turned that on.
//! A reflex can add a note, ask or refuse. It never allows, so losing one loses no protection but its own.

mod call;
mod gate;
mod jev;
mod journal;
mod pattern;
mod rank;
mod redaction;
mod route;
mod score;
mod sniff;
mod stop;
mod wording;

use std::path::{Path, PathBuf};
use std::time::Instant;

use ledger::Verdict;
use miette::Result;
use serde_json::Value;
use settings::{Mode, Settings};

pub use call::Call;
pub use jev::{Answer, Jev, Question, Usage};
use journal::{Journal, Record};
pub use journal::{Stats, stats};
use pattern::{Test, find, matches, pattern, replace};
pub use rank::rank_by_words;
pub use redaction::fit;
pub use stop::{citations, unearned};

/// What a reflex needs to know of the machine and the ledger.
pub trait Facts {
    /// The file or folder that a tool would take this name for.
    fn locate(&self, name: &str) -> Option<PathBuf>;
    /// Whether the user has approved this target in another way than by a prompt or the project.
    fn is_approved(&self, name: &str) -> bool;
    fn has_evidence(&self, id: &str) -> Result<bool>;
    /// Where each function or program that was ever checked stands now.
    fn standings(&self) -> Result<Vec<Standing>>;
    /// The user's request in full, given the hash that the journal keeps of it.
    fn request(&self, hash: &str) -> Option<String>;
}

pub struct Standing {
    /// The function's name, or a whole program's.
    pub name: String,
    /// `None` once it is stale.
    pub verdict: Option<Verdict>,
}

/// What a reflex does about one event, in the mode that the user chose.
#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Worded as facts, because a model distrusts orders that arrive beside a result.
    pub notes: Vec<String>,
    pub hold: Option<(Hold, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// The user decides.
    Ask,
    /// The call is not made, or the agent may not stop yet.
    Deny,
}

/// What one rule found.
struct Finding {
    rule: &'static str,
    text: String,
    /// What it does in `enforce`.
    hold: Option<Hold>,
    /// Whether it does so in `advise` too.
    always: bool,
}

impl Finding {
    fn note(rule: &'static str, text: impl Into<String>) -> Finding {
        Finding { rule, text: text.into(), hold: None, always: false }
    }

    fn hold(self, hold: Hold) -> Finding {
        Finding { hold: Some(hold), always: true, ..self }
    }

    fn hold_if_enforced(self, hold: Hold) -> Finding {
        Finding { hold: Some(hold), always: false, ..self }
    }
}

/// One agent in one conversation.
pub struct Session<'a> {
    pub settings: &'a Settings,
    pub facts: &'a dyn Facts,
    /// Names the conversation.
    pub id: &'a str,
    /// Empty for the main agent. Another has not seen its results.
    pub agent: &'a str,
}

/// One event while it is decided.
struct Moment<'a> {
    session: &'a Session<'a>,
    past: Journal,
    record: Record,
    findings: Vec<Finding>,
}

impl Session<'_> {
    /// A conversation starts, or has been compacted. Either way, earlier results may be out of sight.
    pub fn start(&self) -> Result<Decision> {
        self.decide("start", |moment| {
            let settings = self.settings;
            let reflex = &self.settings.values.reflex;
            let target =
                settings.project.target.as_ref().map_or("none declared".into(), |name| format!("{name:.120?}"));
            let jev = if reflex.jev.is_some() { "on" } else { "off" };
            let line = format!("reprove is ready: reflexes in {} mode, Jev {jev}, target {target}.", reflex.mode);
            moment.record.forgets = true;
            moment.findings.push(Finding::note("status", line));
            Ok(())
        })
    }

    pub fn route(&self, prompt: &str) -> Result<Decision> {
        self.decide("route", |moment| moment.route(prompt))
    }

    pub fn gate(&self, call: &Call) -> Result<Decision> {
        self.decide("gate", |moment| moment.gate(call))
    }

    /// Of a shell command, which is looked at only for the decisions that are the user's.
    pub fn gate_command(&self, command: &str) -> Result<Decision> {
        if !command.contains("reprove") {
            return Ok(Decision::default());
        }
        self.decide("gate", |moment| moment.gate_command(command))
    }

    pub fn score(&self, call: &Call, result: &str, failed: bool) -> Result<Decision> {
        self.decide("score", |moment| moment.score(call, result, failed))
    }

    /// `continuing` is whether a stop has just been refused.
    pub fn stop(&self, message: &str, continuing: bool) -> Result<Decision> {
        self.decide("stop", |moment| moment.stop(message, continuing))
    }

    fn decide(&self, reflex: &str, rules: impl FnOnce(&mut Moment) -> Result<()>) -> Result<Decision> {
        let started = Instant::now();
        let mode = self.settings.values.reflex.mode;
        if mode == Mode::Off {
            return Ok(Decision::default());
        }
        let past = Journal::open(&self.settings.folders.data, self.id);
        let mut moment = Moment { session: self, past, record: Record::new(reflex, self.agent), findings: Vec::new() };
        rules(&mut moment)?;
        let Moment { past, mut record, findings, .. } = moment;
        record.rules = findings.iter().map(|finding| finding.rule.to_owned()).collect();
        let mut decision = Decision::default();
        for finding in findings.into_iter().filter(|_| mode != Mode::Shadow) {
            match (finding.hold.filter(|_| finding.always || mode == Mode::Enforce), &mut decision.hold) {
                (None, _) => decision.notes.push(finding.text),
                (Some(hold), Some((held, why))) => (*held, *why) = (hold.max(*held), format!("{why} {}", finding.text)),
                (Some(hold), None) => decision.hold = Some((hold, finding.text)),
            }
        }
        record.decision = match (&decision.hold, decision.notes.is_empty()) {
            (Some((Hold::Deny, _)), _) => "deny",
            (Some((Hold::Ask, _)), _) => "ask",
            (None, false) => "note",
            (None, true) => "silent",
        }
        .into();
        record.microseconds = started.elapsed().as_micros() as u64;
        past.append(&record)?;
        Ok(decision)
    }
}

impl Moment<'_> {
    /// Jev's answers, in the order of the questions. `None` when it is off, or fails in any way.
    fn consult<const N: usize>(
        &mut self,
        state: impl FnOnce(&Self) -> Value,
        questions: [Question; N],
    ) -> Option<[Answer; N]> {
        let jev = Jev::of(self.session.settings).ok()?;
        let answered = jev.ask(state(self), &questions);
        self.record.jev =
            Some(answered.as_ref().map_or(Usage { failed: true, ..Usage::default() }, |(_, usage)| *usage));
        answered.ok()?.0.try_into().ok()
    }

    /// The user's latest request, as it may leave the machine.
    fn request(&self) -> String {
        let routed = self.past.records.iter().rfind(|record| record.reflex == "route" && !record.excerpt.is_empty());
        let request = self.session.facts.request(routed.map_or("", |record| &record.key));
        fit(&request.or(routed.map(|record| record.excerpt.clone())).unwrap_or_default(), redaction::REQUEST)
    }

    fn thresholds(&self) -> &settings::Reflex {
        &self.session.settings.values.reflex
    }
}

/// What a record keeps in place of a text.
pub fn hash(text: &str) -> String {
    ledger::sha256(text.as_bytes())[..16].to_owned()
}

fn hash_path(path: &Path) -> String {
    hash(&path.canonicalize().unwrap_or_else(|_| path.to_owned()).to_string_lossy())
}
