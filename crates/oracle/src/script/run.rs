//! Makes cases for two JavaScript functions, runs them, and judges where the two disagree.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use miette::Result;

use super::circumstance::Circumstance;
use super::generate::Generator;
use super::long::{self, Reached};
use super::original::Map;
use super::outcome::{self, Likeness, UNFINISHED, is_finished};
use super::planting::Fault;
use super::side::{Hint, PATIENT, Side};
use super::signature::{BEFORE, Signature};
use super::solve;
use super::source::Constant;
use super::survey::{self, Survey, holds};
use super::types::Type;
use super::value::Value;
use crate::search::{Count, stop_at};
use crate::{Rebuild, Search, Session, Spot};

pub(super) const BATCH: usize = 400;
const FIRST: usize = 200;
const MOST_QUEUED: usize = 20_000;
/// A case larger than this is compared, and is too slow to build on.
const LARGEST_PARENT: usize = 3000;
/// In a longer script most constants are of other functions, and are learnt only once their code has run.
const SHORT_SCRIPT: usize = 12 << 10;
/// Each costs seconds, and the verdict is already weak.
pub(super) const MOST_STALLS: u32 = 4;

pub(super) type Stop = crate::search::Stop<Difference>;

#[derive(Clone)]
pub(super) struct Difference {
    pub case: Value,
    pub outcomes: [String; 2],
}

/// A case for each thing that went amiss.
#[derive(Default)]
pub(super) struct Troubles {
    pub unfinished: Option<Value>,
    pub unstable: [Option<Value>; 2],
    pub reordered: Option<Value>,
    pub stalls: u32,
    /// A long case that only the original finished.
    pub slow: Option<Value>,
    /// How often each circumstance was too much for the original.
    pub uncoped: BTreeMap<Circumstance, u32>,
    /// The inputs whose greatest length was too much for it.
    pub shortened: Vec<Reached>,
    /// The paths of those that were too many to be made long.
    pub never_long: Vec<String>,
    /// Given cases that do not fit the signature.
    pub untyped: Option<Spot>,
    /// Batches in which no case fitted the signature.
    pub empty_batches: u32,
}

pub(super) struct Run<'a> {
    pub session: Session<'a>,
    pub search: &'a Search,
    pub signature: &'a Signature,
    pub map: Map,
    pub rebuild: &'a Rebuild,
    pub sides: [Side<'a>; 2],
    pub generator: Generator<'a>,
    pub count: Count,
    /// How often the code that has run was looked at for constants.
    pub looks: usize,
    /// Cases on which the original returned, and did not throw.
    pub returned: u64,
    /// The first two different outcomes of the original.
    pub outcomes: Vec<String>,
    /// Cases that were the first to reach a mark on either side.
    pub corpus: Vec<Value>,
    /// How many of those were given.
    pub from_given: usize,
    /// The first cases. V8 counts them too, for code that no mark leads to, such as what follows a `try`.
    pub first: Vec<Value>,
    /// A case for each constant. Few reach a new mark, yet one of them may be all that shows a fault in a table.
    pub swept: Vec<Value>,
    /// Cases that came nearest to a comparison's other way.
    pub near: Vec<Value>,
    pub queue: VecDeque<Value>,
    pub troubles: Troubles,
    /// Cases that a hunt found, and that have yet to leave their marks.
    pub hunted: Vec<Value>,
    /// Faults in tables that were too many to plant. `None` until faults are first asked for.
    pub unplanted: Option<Vec<Fault>>,
    /// What the original had reached when faults were last asked for.
    pub surveyed: Survey,
    pub limitations: Vec<String>,
}

/// The case, after all the calls that some others make.
fn after(earlier: &[Value], case: &Value) -> Value {
    let calls_before = |case: &Value| match case.field(BEFORE) {
        Some(Value::Array(calls)) => calls.clone(),
        _ => Vec::new(),
    };
    let mut calls = Vec::new();
    for other in earlier {
        calls.extend(calls_before(other));
        calls.push(other.without(BEFORE));
    }
    calls.extend(calls_before(case));
    case.with(BEFORE, Value::Array(calls))
}

pub(super) fn is_sequence(case: &Value) -> bool {
    case.field(BEFORE).is_some()
}

fn runs_alone(case: &Value) -> bool {
    is_sequence(case) || long::is_long(case)
}

impl<'a> Run<'a> {
    pub(super) fn new(
        session: Session<'a>,
        search: &'a Search,
        signature: &'a Signature,
        sides: [Side<'a>; 2],
        map: Map,
        rebuild: &'a Rebuild,
    ) -> Self {
        Self {
            session,
            search,
            signature,
            limitations: super::findings::limitations(&map),
            map,
            rebuild,
            sides,
            generator: Generator::new(search.seed, &signature.names),
            count: Count::default(),
            looks: 0,
            returned: 0,
            outcomes: Vec::new(),
            corpus: Vec::new(),
            from_given: 0,
            first: Vec::new(),
            swept: Vec::new(),
            near: Vec::new(),
            queue: VecDeque::new(),
            troubles: Troubles::default(),
            hunted: Vec::new(),
            unplanted: None,
            surveyed: Survey::default(),
        }
    }

    pub(super) fn survey(&mut self, side: usize, trust_domains: bool) -> Result<Survey> {
        let cases = [&self.corpus[..], &self.first].concat();
        survey::survey(&mut self.sides[side], self.signature, &cases, trust_domains)
    }

    /// Learns the constants of the code that has run, and of the tables that it reads.
    pub(super) fn learn(&mut self, first: bool) -> Result<()> {
        for side in 0..2 {
            let is_short = self.sides[side].text.len() <= SHORT_SCRIPT;
            let places = match (first, is_short) {
                (true, true) => vec![(0, u32::MAX)],
                (false, false) => {
                    let reach = self.survey(side, false)?.reach;
                    reach.ran.into_iter().chain(reach.loaded.into_iter().map(|(place, _)| place)).collect()
                }
                _ => Vec::new(),
            };
            let constants = self.sides[side].probed.constants.iter();
            let relevant = constants.filter(|(at, _)| places.iter().any(|place| holds(*place, (*at, *at))));
            for (_, constant) in relevant {
                self.generator.learn(constant);
            }
        }
        let of = self.case_type();
        let mut cases = self.generator.sweep(&of);
        cases.retain(|case| self.signature.holds(case));
        self.queue.extend(cases.iter().cloned());
        self.swept.extend(cases);
        Ok(())
    }

    /// The clock and the random numbers are varied once a side has been seen to use them.
    pub(super) fn case_type(&self) -> Type {
        let uses = |kind| self.sides.iter().any(|side| !side.noted(kind).is_empty());
        self.signature.case(uses("clock"), uses("random"))
    }

    /// Cases that may bring a comparison out otherwise.
    pub(super) fn bent(&mut self, case: &Value, (.., a, b): &Hint) -> Vec<Value> {
        let (Ok(a), Ok(b)) = (Value::read(a), Value::read(b)) else { return Vec::new() };
        let mut cases = solve::candidates(case, &[a, b], &mut self.generator.rng);
        cases.retain(|case| self.signature.holds(case));
        self.generator.rng.shuffle(&mut cases);
        cases.truncate(40);
        cases
    }

    /// Compares some cases. Unless `counted`, they leave no other mark on the run.
    pub(super) fn compare(&mut self, cases: &[Value], counted: bool) -> Result<(), Stop> {
        for part in cases.chunk_by(|a, b| !runs_alone(a) && !runs_alone(b)).flat_map(|part| part.chunks(BATCH)) {
            match part {
                [case] if long::is_long(case) => {
                    self.count.tried += u64::from(counted);
                    self.count.compared += u64::from(counted);
                    self.compare_long(case)?;
                }
                _ => self.compare_together(part, counted)?,
            }
        }
        Ok(())
    }

    /// The same, with all of them in one realm on each side.
    pub(super) fn compare_together(&mut self, cases: &[Value], counted: bool) -> Result<(), Stop> {
        self.session.check()?;
        let ran = Side::run_both(&mut self.sides, cases, counted)?;
        let answered = ran.iter().map(|ran| ran.outcomes.len()).min().unwrap_or(0).min(cases.len());
        let mut finished = vec![false; cases.len()];
        for (index, case) in cases.iter().enumerate().take(answered.max(usize::from(cases.len() == 1))) {
            let outcomes = ran.each_ref().map(|ran| ran.outcomes.get(index).map_or(UNFINISHED, String::as_str));
            self.count.tried += u64::from(counted);
            let likeness = outcome::compare(outcomes[0], outcomes[1]);
            let is_amiss = outcomes[0] == UNFINISHED || likeness == Likeness::Different;
            if is_amiss && self.is_too_rough(case, outcomes[0])? {
                for circumstance in Circumstance::of(case) {
                    *self.troubles.uncoped.entry(circumstance).or_default() += 1;
                }
                continue;
            }
            if outcomes[0] == UNFINISHED {
                self.troubles.unfinished.get_or_insert_with(|| case.clone());
                continue;
            }
            match likeness {
                Likeness::Same => {}
                Likeness::Reordered => drop(self.troubles.reordered.get_or_insert_with(|| case.clone())),
                Likeness::Different => {
                    let Some(found) = self.judge(&cases[..index], case, outcomes[1] == UNFINISHED)? else { continue };
                    self.count.compared += u64::from(counted);
                    return stop_at(Some(found));
                }
            }
            finished[index] = true;
            self.first.extend((counted && self.first.len() < FIRST).then(|| case.clone()));
            if self.outcomes.len() < 2 && self.outcomes.iter().all(|known| known != outcomes[0]) {
                self.outcomes.push(outcomes[0].into());
            }
            self.count.compared += u64::from(counted);
            self.returned += u64::from(counted && !outcomes[0].starts_with("{\"threw\""));
        }
        for (side, ran) in ran.iter().enumerate() {
            self.troubles.unstable[side] =
                self.troubles.unstable[side].take().or(ran.unstable.and_then(|it| cases.get(it).cloned()));
            let mut firsts: Vec<_> =
                ran.news.iter().map(|(index, _)| *index).filter(|it| finished.get(*it) == Some(&true)).collect();
            firsts.dedup();
            self.corpus.extend(firsts.into_iter().map(|index| cases[index].clone()));
            for hint in ran
                .hints
                .iter()
                .filter(|hint| finished.get(hint.0) == Some(&true) && cases[hint.0].count() < LARGEST_PARENT)
            {
                let bent = self.bent(&cases[hint.0], hint);
                self.queue.extend(bent.into_iter().take(MOST_QUEUED.saturating_sub(self.queue.len())));
                self.near.push(cases[hint.0].clone());
                match hint.3.as_str() {
                    Some(text) => self.generator.learn(&Constant::Text(text.into())),
                    None => self.generator.learn(&Constant::Number(hint.3.as_f64().unwrap_or(0.0))),
                }
            }
        }
        // A side ran out of time or memory. What it did not get to is tried again, in halves if it is not known where it fell.
        if answered < cases.len() {
            self.troubles.stalls += 1;
            let rest = &cases[answered..];
            if self.troubles.stalls > MOST_STALLS * 8 || (answered > 0 && self.troubles.stalls > MOST_STALLS) {
                self.count.tried += rest.len() as u64 * u64::from(counted);
                self.troubles.unfinished.get_or_insert_with(|| rest[0].clone());
            } else if cases.len() > 1 {
                for part in rest.chunks(if answered == 0 { rest.len().div_ceil(2) } else { rest.len() }) {
                    self.compare(part, counted)?;
                }
            }
        }
        Ok(())
    }

    /// Each side alone, with no probes, and the original twice. Only this can call a difference.
    pub(super) fn differs(&mut self, case: &Value, limit: Duration) -> Result<Option<Difference>> {
        let outcomes = [self.sides[0].alone(case, limit)?, self.sides[1].alone(case, limit)?];
        let differs = is_finished(&outcomes[0])
            && outcome::compare(&outcomes[0], &outcomes[1]) == Likeness::Different
            && !self.is_too_rough(case, &outcomes[0])?;
        if differs && self.sides[0].alone(case, limit)? != outcomes[0] {
            self.troubles.unstable[0].get_or_insert_with(|| case.clone());
            return Ok(None);
        }
        Ok(differs.then(|| Difference { case: case.clone(), outcomes }))
    }

    /// A difference that the case alone does not show may come from what earlier cases left behind.
    fn judge(&mut self, earlier: &[Value], case: &Value, slow: bool) -> Result<Option<Difference>> {
        if self.troubles.unstable[0].is_some() && self.generator.rng.u32(..50) > 0 {
            return Ok(None);
        }
        let mut found = self.differs(case, PATIENT)?;
        if found.is_none() && !slow && !earlier.is_empty() && self.troubles.unfinished.is_none() {
            found = self.differs(&after(earlier, case), PATIENT)?;
        }
        if found.is_none() && !slow && self.troubles.unstable[0].is_none() {
            self.troubles.unstable[1].get_or_insert_with(|| case.clone());
        }
        // A rebuild that is merely slow has now been compared, but its probes did not see the whole case.
        if found.is_none() && slow {
            self.troubles.unfinished.get_or_insert_with(|| case.clone());
        }
        Ok(found)
    }

    pub(super) fn varied(&mut self, of: &Type, parent: &Value) -> Value {
        let mut case = parent.clone();
        for _ in 0..[1, 1, 1, 2, 2, 4][self.generator.rng.usize(..6)] {
            self.generator.mutate(of, &mut case, 0);
        }
        self.roughened(case)
    }

    pub(super) fn fresh(&mut self, of: &Type) -> Value {
        let case = self.generator.fresh(of, 0);
        self.roughened(case)
    }

    pub(super) fn generate(&mut self, of: &Type) -> Value {
        let rng = &mut self.generator.rng;
        let parent = match rng.u32(..8) {
            0..=2 if let Some(case) = self.queue.pop_front() => return case,
            0 | 3 | 4 => rng.choice(&self.corpus),
            5 => rng.choice(&self.near),
            _ => None,
        };
        match parent.filter(|parent| parent.count() < LARGEST_PARENT && !is_sequence(parent)).cloned() {
            Some(parent) => self.varied(of, &parent),
            None => self.fresh(of),
        }
    }
}
