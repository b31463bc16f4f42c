//! The search for a case that separates two JavaScript functions.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use miette::Result;

use super::circumstance::Circumstance;
use super::generate::Generator;
use super::long::{self, Reached};
use super::outcome::{self, Likeness, UNFINISHED, is_finished};
use super::side::{Hint, PATIENT, Side, USUAL};
use super::signature::{BEFORE, Signature};
use super::solve;
use super::source::Constant;
use super::types::Type;
use super::value::Value;
use crate::{Budget, Session};

pub(super) const BATCH: usize = 400;
const FIRST: usize = 200;
const MOST_QUEUED: usize = 20_000;
/// A case larger than this is compared, and is too slow to build on.
const LARGEST_PARENT: usize = 3000;
const SHRINK_TIME: Duration = Duration::from_secs(10);
/// Each costs seconds, and the verdict is already weak.
const MOST_STALLS: u32 = 4;
/// When a batch waits this long for a processor, the machine has paused, and the search has not had that time.
const PAUSE: Duration = Duration::from_secs(1);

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
}

pub(super) struct Run<'a> {
    pub session: Session<'a>,
    pub signature: &'a Signature,
    pub sides: [Side<'a>; 2],
    pub generator: Generator<'a>,
    pub started: Instant,
    pub tried: u64,
    pub compared: u64,
    /// Cases on which the original returned, and did not throw.
    pub returned: u64,
    /// The first two different outcomes of the original.
    pub outcomes: Vec<String>,
    /// Cases that were the first to reach a mark on either side.
    pub corpus: Vec<Value>,
    /// The first cases. V8 counts them too, for code that no mark leads to, such as what follows a `try`.
    pub first: Vec<Value>,
    /// A case for each constant. Few reach a new mark, yet one of them may be all that shows a fault in a table.
    pub swept: Vec<Value>,
    /// Cases that came nearest to a comparison's other way.
    pub near: Vec<Value>,
    pub queue: VecDeque<Value>,
    pub troubles: Troubles,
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

fn is_sequence(case: &Value) -> bool {
    case.field(BEFORE).is_some()
}

fn runs_alone(case: &Value) -> bool {
    is_sequence(case) || long::is_long(case)
}

impl Run<'_> {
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
    pub(super) fn compare(&mut self, cases: &[Value], counted: bool) -> Result<Option<Difference>> {
        for part in cases.chunk_by(|a, b| !runs_alone(a) && !runs_alone(b)).flat_map(|part| part.chunks(BATCH)) {
            let found = match part {
                [case] if long::is_long(case) => {
                    self.tried += u64::from(counted);
                    self.compared += u64::from(counted);
                    self.compare_long(case)?
                }
                _ => self.compare_together(part, counted)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The same, with all of them in one realm on each side.
    pub(super) fn compare_together(&mut self, cases: &[Value], counted: bool) -> Result<Option<Difference>> {
        self.session.check()?;
        let ran = Side::run_both(&mut self.sides, cases, counted)?;
        let answered = ran.iter().map(|ran| ran.outcomes.len()).min().unwrap_or(0).min(cases.len());
        let mut finished = vec![false; cases.len()];
        for (index, case) in cases.iter().enumerate().take(answered.max(usize::from(cases.len() == 1))) {
            let outcomes = ran.each_ref().map(|ran| ran.outcomes.get(index).map_or(UNFINISHED, String::as_str));
            self.tried += u64::from(counted);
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
                    self.compared += u64::from(counted);
                    return self.shrink(found).map(Some);
                }
            }
            finished[index] = true;
            self.first.extend((counted && self.first.len() < FIRST).then(|| case.clone()));
            if counted && self.outcomes.len() < 2 && self.outcomes.iter().all(|known| known != outcomes[0]) {
                self.outcomes.push(outcomes[0].into());
            }
            self.compared += u64::from(counted);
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
                self.tried += rest.len() as u64 * u64::from(counted);
                self.troubles.unfinished.get_or_insert_with(|| rest[0].clone());
            } else if cases.len() > 1 {
                for part in rest.chunks(if answered == 0 { rest.len().div_ceil(2) } else { rest.len() }) {
                    if let found @ Some(_) = self.compare(part, counted)? {
                        return Ok(found);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Each side alone, with no probes, and the original twice. Only this can call a difference.
    fn differs(&mut self, case: &Value, limit: Duration) -> Result<Option<Difference>> {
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

    fn shrink(&mut self, mut best: Difference) -> Result<Difference> {
        (self.session.progress)("shrinking the counterexample");
        let (started, kinds) =
            (Instant::now(), |outcomes: [&str; 2]| outcomes.map(|it| it.split(':').next().map(str::to_owned)));
        let kind = kinds(best.outcomes.each_ref().map(String::as_str));
        'rounds: while started.elapsed() < SHRINK_TIME && is_finished(&best.outcomes[1]) {
            let mut simpler = solve::simpler(&best.case);
            simpler.retain(|case| self.signature.holds(case));
            for part in simpler
                .chunks(if is_sequence(&best.case) { 1 } else { BATCH })
                .take_while(|_| started.elapsed() < SHRINK_TIME)
            {
                self.session.check()?;
                let [ours, theirs] = Side::run_both(&mut self.sides, part, false)?;
                let all = part.iter().zip(ours.outcomes.iter().zip(&theirs.outcomes));
                let apart =
                    all.filter(|(_, (a, b))| kinds([a, b]) == kind && outcome::compare(a, b) == Likeness::Different);
                for (case, _) in apart.take(4) {
                    if let Some(smaller) = self.differs(case, USUAL)?.filter(|it| is_finished(&it.outcomes[1])) {
                        best = smaller;
                        continue 'rounds;
                    }
                }
            }
            break;
        }
        Ok(best)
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

    fn generate(&mut self, of: &Type) -> Value {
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

    fn spent(&self) -> Duration {
        self.sides.iter().map(|side| side.spent).sum()
    }

    /// Goes on until the budget is spent, or `until` cases have been tried.
    pub(super) fn search(&mut self, budget: Budget, until: u64) -> Result<Option<Difference>> {
        while let (left @ 1.., true) = (budget.left(self.started, self.tried), self.tried < until) {
            let began = Instant::now();
            let spent = self.spent();
            let of = self.case_type();
            // Small at first, so that what the first cases show is soon put to use.
            let mut batch: Vec<_> = (0..(self.tried as usize + 25).min(BATCH)).map(|_| self.generate(&of)).collect();
            batch.retain(|case| self.signature.holds(case));
            batch.truncate(left);
            let difference = self.compare(&batch, true)?;
            let waited = began.elapsed().saturating_sub(self.spent() - spent);
            if waited > PAUSE {
                self.started += waited;
            }
            if difference.is_some() || batch.is_empty() || self.troubles.stalls > MOST_STALLS {
                return Ok(difference);
            }
            let (seconds, ways) =
                (self.started.elapsed().as_secs_f64(), self.sides[0].seen.iter().filter(|it| **it).count());
            (self.session.progress)(&format!(
                "{seconds:.1} s: {} cases, {ways} marks reached, no difference",
                self.compared
            ));
        }
        Ok(None)
    }
}
