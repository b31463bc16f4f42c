//! Two JavaScript functions, as the search sees them.

use std::time::{Duration, Instant};

use miette::Result;

use super::outcome::{self, Likeness, is_finished};
use super::planting::Fault;
use super::run::{BATCH, Difference, MOST_STALLS, Run, Stop, is_sequence};
use super::side::{Side, USUAL};
use super::survey::{Survey, holds};
use super::value::Value;
use super::{circumstance, findings, long, solve};
use crate::rebuild::Built;
use crate::search::{Count, Extent, Planting, REPLAY_PLANTING_TIME, Shrunk, Sides};
use crate::verdict::{Answer, Audit, Fate, Found};
use crate::{Budget, Counterexample, SpotKind};

/// After this many cases, what has run is looked at again.
const LOOKS: [u64; 2] = [100, 3000];
/// A batch has this many cases more than all before it, so that what the first cases show is soon put to use.
const FIRST_BATCH: usize = 25;
const MOST_EMPTY_BATCHES: u32 = 3;
/// When a batch waits this long for a processor, the machine has paused, and the search has not had that time.
const PAUSE: Duration = Duration::from_secs(1);
/// Of a batch of simpler cases, so many that differ there are tried alone.
const TRIED_ALONE: usize = 4;
const LEAST_PLANTING_TIME: Duration = Duration::from_secs(60);
const MOST_LOADED_FAULTS: usize = 200;
/// Shorter code may well be written twice in the same words.
const COPIED_BYTES: usize = 200;

impl Run<'_> {
    fn spent(&self) -> Duration {
        self.sides.iter().map(|side| side.spent).sum()
    }

    /// The faults in the original's tables that are too many to plant.
    fn too_many(&mut self) -> Vec<Fault> {
        let mut loaded: Vec<Fault> = self.surveyed.faults.iter().copied().filter(|(_, loaded)| *loaded).collect();
        let all = loaded.len();
        if all <= MOST_LOADED_FAULTS {
            return Vec::new();
        }
        self.limitations
            .push(format!("Faults went into {MOST_LOADED_FAULTS} of the {all} constants in the original's tables."));
        self.generator.rng.shuffle(&mut loaded);
        loaded.split_off(MOST_LOADED_FAULTS)
    }

    /// Whether most of the code that ran in the original is in the rebuild's files, letter for letter.
    fn is_copied(&self, survey: &Survey) -> bool {
        let ran = &survey.reach.ran;
        let theirs = self.rebuild.squeezed();
        let outermost = ran.iter().filter(|place| !ran.iter().any(|outer| outer != *place && holds(*outer, **place)));
        let lines = outermost.map(|place| crate::rebuild::squeeze(self.sides[0].quote(*place)));
        let mut copied = 0;
        let mut all = 0;
        for text in lines {
            for piece in text.as_bytes().chunks(40) {
                all += piece.len();
                copied += if theirs.contains(&*String::from_utf8_lossy(piece)) { piece.len() } else { 0 };
            }
        }
        copied >= COPIED_BYTES && copied * 10 >= all * 9
    }
}

impl Sides for Run<'_> {
    type Case = Value;
    type Difference = Difference;
    type Fault = Fault;

    fn try_remembered(&mut self, cases: &[Value]) -> Result<(), Stop> {
        self.compare(cases, false)
    }

    fn try_given(&mut self, cases: Vec<Value>) -> Result<(), Stop> {
        self.compare(&cases, true)?;
        self.near.extend(cases.into_iter().take(1000));
        self.from_given = self.corpus.len();
        Ok(())
    }

    fn try_batch(&mut self, most: usize) -> Result<(), Stop> {
        if LOOKS.get(self.looks).is_some_and(|look| self.count.tried >= *look) {
            let began = Instant::now();
            self.looks += 1;
            self.learn(false)?;
            self.count.paused += began.elapsed();
        }
        let began = Instant::now();
        let spent = self.spent();
        let of = self.case_type();
        let size = BATCH.min(self.count.tried as usize + FIRST_BATCH);
        let mut batch: Vec<_> = (0..size).map(|_| self.generate(&of)).collect();
        batch.retain(|case| self.signature.holds(case));
        batch.truncate(most);
        self.troubles.empty_batches += u32::from(batch.is_empty());
        self.compare(&batch, true)?;
        let waited = began.elapsed().saturating_sub(self.spent() - spent);
        if waited > PAUSE {
            self.count.paused += waited;
        }
        Ok(())
    }

    fn is_settled(&self) -> bool {
        self.troubles.stalls > MOST_STALLS || self.troubles.empty_batches >= MOST_EMPTY_BATCHES
    }

    fn try_rough(&mut self) -> Result<(), Stop> {
        self.try_rough_inputs()
    }

    fn count(&self) -> Count {
        self.count
    }

    fn ways_taken(&self) -> usize {
        self.sides[0].seen.iter().filter(|seen| **seen).count()
    }

    fn simpler(&mut self, found: &Difference) -> Result<Vec<Value>> {
        if !is_finished(&found.outcomes[1]) {
            return Ok(Vec::new());
        }
        let mut cases =
            if long::is_long(&found.case) { long::simpler(&found.case) } else { solve::simpler(&found.case) };
        cases.retain(|case| self.signature.holds(case));
        Ok(cases)
    }

    /// Each side must end as it did, by returning or by throwing.
    fn try_simpler(&mut self, cases: &[Value], found: &Difference) -> Result<Shrunk<Difference>> {
        if long::is_long(&found.case) {
            return Ok(self.differs_at_length(&cases[0])?.map_or(Shrunk::Not(1), Shrunk::To));
        }
        let batch = &cases[..cases.len().min(if is_sequence(&found.case) { 1 } else { BATCH })];
        let [ours, theirs] = Side::run_both(&mut self.sides, batch, false)?;
        let ends_as = |now: &str, side: usize| now.split(':').next() == found.outcomes[side].split(':').next();
        let is_apart = |ours: &str, theirs: &str| {
            ends_as(ours, 0) && ends_as(theirs, 1) && outcome::compare(ours, theirs) == Likeness::Different
        };
        let all = batch.iter().zip(ours.outcomes.iter().zip(&theirs.outcomes));
        for (case, _) in all.filter(|(_, (ours, theirs))| is_apart(ours, theirs)).take(TRIED_ALONE) {
            if let Some(smaller) = self.differs(case, USUAL)?
                && is_finished(&smaller.outcomes[1])
            {
                return Ok(Shrunk::To(smaller));
            }
        }
        Ok(Shrunk::Not(batch.len()))
    }

    fn counterexample(&mut self, Difference { case, outcomes }: Difference) -> Result<Found> {
        let [original, rebuild] = outcomes.map(|it| outcome::parse(&it));
        let counterexample = Counterexample {
            input: case.write(),
            when: circumstance::describe(&case),
            original: outcome::abridged(&original, &rebuild),
            rebuild: outcome::abridged(&rebuild, &original),
        };
        Ok(counterexample.into())
    }

    fn planting(&self, budget: Budget) -> Planting {
        let time = if let Budget::Time(time) = budget { time.max(LEAST_PLANTING_TIME) } else { REPLAY_PLANTING_TIME };
        Planting { time, most: usize::MAX, at_once: 1, hunts: true }
    }

    fn faults(&mut self) -> Result<Vec<Fault>, Stop> {
        if self.count.compared == 0 {
            return Ok(Vec::new());
        }
        // The cases that hunting found may take ways of their own. They are not of the search, which a count replays.
        let count = self.count;
        let hunted = std::mem::take(&mut self.hunted);
        let known = self.corpus.len();
        let compared = self.compare(&hunted, true);
        self.count = count;
        self.corpus.truncate(known);
        compared?;

        self.surveyed = self.survey(0, self.search.trusts_domains())?;
        if self.is_copied(&self.surveyed) {
            return Err(crate::rebuild::refusal("holds the original's own code, letter for letter").into());
        }
        let unplanted = self.unplanted.take().unwrap_or_else(|| self.too_many());
        let faults = self.surveyed.faults.iter().copied().filter(|fault| !unplanted.contains(fault)).collect();
        self.unplanted = Some(unplanted);
        Ok(faults)
    }

    fn plant(&mut self, faults: &mut [(Fault, Fate)], _: Instant) -> Result<(), Stop> {
        for (fault, fate) in faults {
            fate.raise(self.fate(*fault, false)?);
        }
        Ok(())
    }

    fn hunt(&mut self, faults: &mut [(Fault, Fate)], _: Instant) -> Result<(), Stop> {
        for (fault, fate) in faults {
            fate.raise(self.fate(*fault, true)?);
        }
        Ok(())
    }

    fn audit(&mut self, fates: Vec<(Fault, Fate)>) -> Result<Audit, Stop> {
        let has_run = self.count.compared > 0;
        let [our_wasm, their_wasm] = self.measure_wasm()?;
        our_wasm.add_to(&mut self.surveyed.coverage);
        let mut theirs = if has_run { self.survey(1, self.search.trusts_domains())? } else { Survey::default() };
        let side = &mut self.sides[1];
        let missed = findings::in_rebuild(side, self.rebuild, SpotKind::RebuildCondition, &theirs.missed)?;
        let unfollowed = findings::in_rebuild(side, self.rebuild, SpotKind::Unmeasured, &theirs.reach.unmeasured)?;
        their_wasm.add_to(&mut theirs.coverage);
        let in_wasm = [our_wasm.missed(SpotKind::Condition), their_wasm.missed(SpotKind::RebuildCondition)].concat();
        Ok(Audit {
            compared: Answer::Measured(findings::uncompared(self)),
            nothing_more: Answer::Measured([findings::more(self), unfollowed].concat()),
            exercised: Answer::Measured([findings::unexercised(self), missed, in_wasm].concat()),
            noticed: findings::noticed(self, &fates).map(|own| own.into_iter().chain(our_wasm.fates()).collect()),
            rough: if self.search.generate {
                Answer::Measured(findings::tame(self))
            } else {
                Answer::Unclaimed("inputs rougher than the given cases, since none were generated".into())
            },
            rebuild_coverage: Some(theirs.coverage),
            kept: self.corpus[self.from_given..].iter().map(Value::write).collect(),
        })
    }

    fn extent(&mut self) -> Result<Extent> {
        let limitations = std::mem::take(&mut self.limitations);
        Ok(Extent { coverage: self.surveyed.coverage, excused: findings::excused(self), limitations })
    }

    fn built(&mut self) -> Option<&mut Built> {
        None
    }
}
