//! Puts cases in rough circumstances. The original sets the standard: what it does not cope with is asked of no rebuild.

use miette::Result;

use super::circumstance::{self, Circumstance};
use super::outcome;
use super::run::{Run, Stop};
use super::side::USUAL;
use super::signature::BEFORE;
use super::value::Value;

/// A circumstance is tried no further once the original has failed in it so often, since each failure is slow.
const MOST_FAILURES: u32 = 8;
const ROUGH_ONE_IN: u32 = 6;
const SEEDS: usize = 80;
const LARGEST_SEED: usize = 200;

impl Run<'_> {
    /// Small and plain cases to build on. The first are those that reached furthest.
    fn seeds(&self) -> Vec<Value> {
        let mut seeds: Vec<Value> = Vec::new();
        for case in self.corpus.iter().rev().chain(&self.first) {
            let case = circumstance::calm(case).without(BEFORE);
            if case.count() <= LARGEST_SEED && !seeds.contains(&case) {
                seeds.push(case);
            }
        }
        seeds
    }

    fn is_worth_trying(&self, circumstance: Circumstance) -> bool {
        let is_possible = match circumstance {
            Circumstance::ThrowingCall => self.sides.iter().any(|side| !side.noted("call").is_empty()),
            // One array's elements become another's, whose domain they may be outside.
            Circumstance::ViewOverlap => self.signature.fields == self.signature.unbounded,
            Circumstance::OneObject | Circumstance::ViewOffset => true,
            Circumstance::LongInput => false,
        };
        is_possible && self.troubles.uncoped.get(&circumstance).is_none_or(|failures| *failures < MOST_FAILURES)
    }

    fn in_circumstances(&mut self, case: &Value) -> Vec<Value> {
        let signature = self.signature;
        let mut cases = Vec::new();
        for circumstance in Circumstance::ALL {
            if self.is_worth_trying(circumstance) {
                cases.extend(circumstance.apply(case, &mut self.generator.rng, |case| signature.holds(case)));
            }
        }
        cases
    }

    /// Now and then, puts a generated case in a circumstance.
    pub(super) fn roughened(&mut self, mut case: Value) -> Value {
        for circumstance in Circumstance::of(&case) {
            if !self.is_worth_trying(circumstance) {
                case = case.without(circumstance.key());
            }
        }
        if !self.generator.chance(ROUGH_ONE_IN) {
            return case;
        }
        let rough = self.in_circumstances(&case);
        self.generator.rng.choice(rough).unwrap_or(case)
    }

    /// Whether a circumstance is too much for the original: it does not finish, or the engine stops it, and only there.
    pub(super) fn is_too_rough(&mut self, case: &Value, original: &str) -> Result<bool> {
        if Circumstance::of(case).is_empty() {
            return Ok(false);
        }
        if !outcome::is_finished(original) {
            return Ok(true);
        }
        if !outcome::is_engine_error(original) {
            return Ok(false);
        }
        let calm = self.sides[0].alone(&circumstance::calm(case), USUAL)?;
        Ok(!outcome::is_engine_error(&calm))
    }

    /// What every check tries once its search is over, however short that was.
    pub(super) fn try_rough_inputs(&mut self) -> Result<(), Stop> {
        let seeds = self.seeds();
        self.try_circumstances(&seeds)?;
        self.try_second_calls(&seeds)?;
        self.try_numbers(&seeds)?;
        self.try_characters(&seeds)?;
        self.try_long_inputs(&seeds)
    }

    fn try_circumstances(&mut self, seeds: &[Value]) -> Result<(), Stop> {
        for seeds in seeds[..seeds.len().min(SEEDS)].chunks(MOST_FAILURES as usize * 2) {
            let cases: Vec<_> = seeds.iter().flat_map(|seed| self.in_circumstances(seed)).collect();
            self.compare(&cases, false)?;
        }
        Ok(())
    }

    /// Calls in a row, which show an object that two results share, and a result that a later call changes.
    fn try_second_calls(&mut self, seeds: &[Value]) -> Result<(), Stop> {
        let seeds = &seeds[..seeds.len().min(SEEDS)];
        let mut cases = Vec::new();
        for (index, seed) in seeds.iter().enumerate() {
            let other = &seeds[(index + 1) % seeds.len()];
            cases.push(seed.with(BEFORE, Value::Array(vec![seed.clone(), other.clone()])));
        }
        self.compare_together(&cases, false)
    }
}
