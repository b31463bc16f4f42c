//! What a check found, in words: its counterexample, or its faults, blind spots and assumptions.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::goals::{Aim, Goal};
use super::judge::Found;
use super::naming::Naming;
use super::solve::fails_stack_check;
use super::text::{self, CaseText};
use crate::code::op::{Kind, Op};
use crate::proof::Gap;
use crate::run::pair::{Difference, Observed};
use crate::run::side::{Halt, ORIGINAL, REBUILD};
use crate::run::state::Place;
use crate::world::names::OtherFirstValue;

const MOST_KEPT: usize = 200;

/// What the runs showed besides goals.
#[derive(Default)]
pub(super) struct Notes {
    /// Names of the rebuild's, each with the address of the original's that it likely means.
    pub unsettled: BTreeMap<String, u64>,
    pub first_value: Option<OtherFirstValue>,
    pub unknown: BTreeSet<u64>,
    pub invalid: Option<Halt>,
    /// The first state in which the rebuild left a local. It is no fault of the rebuild's if the original goes wild too.
    pub stray: Option<Found>,
    pub goes_wild: bool,
    pub has_strayed: bool,
    pub doubtful: Option<Box<Difference>>,
    pub overread: Option<String>,
    pub guesses: BTreeMap<u64, usize>,
    pub domains_met: BTreeSet<String>,
    /// Time ran out among the rough states.
    pub is_cut_short: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spot {
    /// In the original's file.
    pub address: Option<u64>,
    /// `file:line` in the rebuild.
    pub line: Option<String>,
    pub what: String,
}

/// Which of the verdict's questions a blind spot bears on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    Compared,
    NothingMore,
    Exercised,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubt {
    pub question: Question,
    /// For a way that no state took, whether it is the rebuild's.
    pub way_of: Option<bool>,
    pub spot: Spot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub number: usize,
    pub spot: Spot,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Counterexample {
    pub state: CaseText,
    pub when: String,
    pub what: String,
    /// What the original has there, and the rebuild.
    pub values: [String; 2],
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Findings {
    /// For each side, the ways that were taken, and all that are not excused.
    pub ways: [(usize, usize); 2],
    pub doubts: Vec<Doubt>,
    /// Each with whether it is the stack protector's.
    pub excused: Vec<(Spot, bool)>,
    /// Why there is no proof, if one was tried.
    pub gap: Option<Gap>,
    pub is_proved: bool,
    pub assumptions: Vec<String>,
    pub kept: Vec<CaseText>,
}

impl Check {
    pub(super) fn spot(&self, address: u64, what: String) -> Spot {
        if self.world.is_rebuilds(address) {
            return Spot { address: None, line: self.world.rebuilt.line(address), what };
        }
        Spot { address: Some(self.world.original.shown(address)), line: None, what }
    }

    fn describe(&self, goal: &Goal) -> Spot {
        let instruction = self.world.text(goal.address());
        let what = match (goal.aim, goal.body.ops[goal.index]) {
            (Aim::Way(way), Op::Switch { table, .. }) => {
                format!(
                    "`{instruction}` never went to {:#x}",
                    self.world.original.shown(goal.body.tables[table].cases[way].0)
                )
            }
            (Aim::Way(way), Op::Branch { when, to, .. }) => {
                // SLEIGH jumps past the work of an instruction whose condition fails.
                let skips =
                    to == goal.body.instruction(goal.index).end && !matches!(goal.body.ops[goal.index + 1..to], []);
                format!(
                    "the condition of `{instruction}` never {}",
                    if ((way == 1) == when) != skips { "held" } else { "failed" }
                )
            }
            (Aim::Acts(Op::Nothing), _) => format!("`{instruction}` never ran"),
            _ => format!("`{instruction}` never met the edge of its comparison"),
        };
        self.spot(goal.address(), what)
    }

    pub fn counterexample(&self) -> Option<Counterexample> {
        if let Some(OtherFirstValue { name, original, rebuild }) = &self.notes.first_value {
            let values = [original.clone(), rebuild.clone()];
            return Some(Counterexample {
                state: Vec::new(),
                when: "the program starts".into(),
                what: name.clone(),
                values,
            });
        }
        let Found { case, difference, .. } = self.found.as_ref()?;
        let local = difference.local.as_deref().unwrap_or("a local");
        let what = match difference.what {
            Observed::Action => "next".into(),
            Observed::Argument(_) => format!("argument {}", difference.position + 1),
            Observed::Stacked(offset) => {
                let convention = &self.world.instructions.convention;
                let within = offset - convention.first_stack_argument;
                format!("the word at {:#x} of the arguments on the stack", within - within % u64::from(convention.word))
            }
            Observed::Result(register) => format!("result in {}", self.world.instructions.registers.name(register)),
            Observed::Popped => "bytes taken off the stack".into(),
            Observed::Memory { address, size } => {
                Naming { world: &self.world, cells: &case.cells }.name(Place::Memory { address, size }, 0).name
            }
            Observed::Local(_) => local.into(),
            Observed::LocalSize => format!("size of {local}"),
        };
        let moment = match (difference.what, difference.calls) {
            (Observed::Action, 0) => String::new(),
            (Observed::Action, calls) => format!(", after call {calls}"),
            (_, 0) => format!(", as the original {}", difference.moment),
            (_, calls) => format!(", after call {calls}, as the original {}", difference.moment),
        };
        let address = difference.addresses[REBUILD];
        let line = if self.world.is_rebuilds(address) { self.world.rebuilt.line(address) } else { None };
        let place = line.map(|line| format!(" (near {line})")).unwrap_or_default();
        let when = format!(
            "in this made-up state{moment}{place}. What is not shown is 0; if no caller can bring it about, rule it out with a domain"
        );
        Some(Counterexample { state: text::write(&self.world, case), when, what, values: difference.texts.clone() })
    }

    pub fn ways_taken(&self) -> usize {
        self.ways(ORIGINAL).0
    }

    fn ways(&self, side: usize) -> (usize, usize) {
        let is_way =
            |goal: &&Goal| goal.side == side && goal.is_required && !goal.is_excused && matches!(goal.aim, Aim::Way(_));
        let ways = || self.goals.all.iter().filter(is_way);
        (ways().filter(|goal| goal.met_by.is_some()).count(), ways().count())
    }

    fn doubts(&self) -> Vec<Doubt> {
        let notes = &self.notes;
        let mut doubts = Vec::new();
        let mut doubt = |question, spot| doubts.push(Doubt { question, way_of: None, spot });
        let plain = |what: String| Spot { address: None, line: None, what };
        for (name, address) in &notes.unsettled {
            let what = format!(
                "nothing says what {name} is in the original; if it is the one at {address:#x}, add this line to symbols.txt: {name} = {address:#x}"
            );
            doubt(Question::Compared, plain(what));
        }
        for address in &notes.unknown {
            doubt(
                Question::Compared,
                self.spot(
                    *address,
                    format!("`{}` cannot be run, or where it goes cannot be followed", self.world.text(*address)),
                ),
            );
        }
        if let Some(difference) = &notes.doubtful {
            let [ours, theirs] = &difference.texts;
            let what =
                format!("the sides differed after {}: {ours} and {theirs}", difference.excuse.unwrap_or_default());
            doubt(Question::Compared, self.spot(difference.addresses[ORIGINAL], what));
        }
        if self.corpus.is_empty() && !self.is_settled() {
            doubt(Question::Exercised, plain(self.why_no_state_counts()));
        }
        if let Some(what) = &notes.overread {
            doubt(Question::NothingMore, plain(what.clone()));
        }
        for goal in self.goals.all.iter().filter(|goal| goal.is_required && goal.is_open() && !self.is_settled()) {
            // The original's other goals are planted faults, and are reported as those.
            let is_way = matches!(goal.aim, Aim::Way(_));
            if is_way || goal.side == REBUILD && goal.aim != Aim::Acts(Op::Nothing) {
                doubts.push(Doubt {
                    question: Question::Exercised,
                    way_of: Some(goal.side == REBUILD),
                    spot: self.describe(goal),
                });
            }
        }
        if notes.is_cut_short {
            let what = "time ran out before long and overlapping objects were all tried; give it more seconds";
            doubts.push(Doubt { question: Question::Exercised, way_of: None, spot: plain(what.into()) });
        }
        doubts
    }

    fn why_no_state_counts(&self) -> String {
        let failed = |what: &str| format!("the original came through no state; in the last it {what}");
        match &self.notes.invalid {
            _ if self.notes.has_strayed => {
                "the rebuild left a local in each state that the original came through, or else the original did".into()
            }
            Some(Halt::Crash(what)) => failed(what),
            Some(Halt::Smash) => failed("overwrites its own stack frame"),
            Some(_) => failed("does not finish"),
            None if self.tried == 0 => "no state was tried; give it more seconds or cases".into(),
            None => "each state was outside a domain, or led to what cannot be compared".into(),
        }
    }

    fn assumptions(&self) -> Vec<String> {
        let world = &self.world;
        let proof = self.proof.as_ref().and_then(|proof| proof.as_ref().ok());
        let mut said = Vec::new();
        if self.plan.calls[ORIGINAL].keys().any(|callee| !self.plan.entered.contains(callee)) {
            said.push("Each callee is the original's. It gets its own check.".to_owned());
        }
        let guesses = proof.map_or(&self.notes.guesses, |proof| &proof.guesses);
        let guesses: Vec<_> = guesses
            .iter()
            .map(|(address, count)| format!("{count} at {:#x}", world.original.shown(*address)))
            .collect();
        if !guesses.is_empty() {
            said.push(format!(
                "Where a callee's code does not show how many arguments it takes, the call's own code decided: {}.",
                guesses.join(", ")
            ));
        }
        for position in &world.dropped().positions {
            let number = position + 1;
            said.push(format!(
                "The original's compiler dropped parameter {number}. The checks of its callers show whether that holds."
            ));
        }
        if let Some(register) = self.plan.doubtful_result {
            let name = world.instructions.registers.name(register);
            said.push(format!("No caller reads {name} afterwards. If one does, declare a result in the rebuild."));
        }
        let promises = |callee: &u64| world.import(*callee).is_some_and(|import| import.promise.is_some());
        if proof.is_none() && self.plan.calls[ORIGINAL].keys().any(promises) {
            said.push("The C library's results are in the ranges that it promises, such as -1 to 255 for getc.".into());
        }
        if self.plan.has_private_heap {
            said.push("Only one side allocates, and frees it all again. That allocation does not fail.".into());
        }
        if self.notes.goes_wild && self.notes.has_strayed {
            said.push("No index leaves a local array. In some states the original's own does.".into());
        }
        let is_float = |op: &Op| matches!(op, Op::Compute { kind: Kind::Float(_), .. });
        if self.plan.bodies[ORIGINAL].iter().any(|address| world.body(*address).ops.iter().any(is_float)) {
            said.push("Floating point rounds to nearest, and no caller tells one NaN from another.".into());
        }
        if let Some(proof) = proof {
            said.push("No pointer that it is given or reads leads into its own stack frame.".into());
            said.extend(
                proof.reads_constants.then(|| "An index into a constant table stays among the constants.".into()),
            );
            said.extend(
                proof.lends_locals.then(|| "A callee that gets a local's address keeps within that local.".into()),
            );
            said.extend(self.domains.iter().map(|it| format!("{} is from {} to {}.", it.name, it.least, it.greatest)));
        }
        said
    }

    pub fn findings(&self) -> Findings {
        let is_excused_way = |goal: &&Goal| {
            goal.is_required && goal.is_excused && goal.side == ORIGINAL && matches!(goal.aim, Aim::Way(_))
        };
        let excuse = |goal: &Goal| {
            let is_protector = fails_stack_check(&self.world, goal);
            let mut spot = self.describe(goal);
            spot.what +=
                if is_protector { ": it is the stack protector's" } else { ", and the solver shows that it cannot" };
            (spot, is_protector)
        };
        let kept = self.corpus.iter().filter(|entry| !entry.is_given && entry.case.cells.len() <= 200).take(MOST_KEPT);
        Findings {
            ways: [ORIGINAL, REBUILD].map(|side| self.ways(side)),
            doubts: self.doubts(),
            excused: self.goals.all.iter().filter(is_excused_way).map(excuse).collect(),
            gap: self.proof.as_ref().and_then(|proof| proof.as_ref().err().copied()),
            is_proved: self.is_proved(),
            assumptions: self.assumptions(),
            kept: kept.map(|entry| text::write(&self.world, &entry.case)).collect(),
        }
    }
}
