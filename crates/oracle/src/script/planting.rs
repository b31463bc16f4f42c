//! Plants each fault in the original's source, and hunts for a case that shows it.

use super::run::{Run, Stop};
use super::source::Role;
use super::value::Value;
use crate::verdict::Fate;

const ROUNDS: usize = 5;
const ROUND_CASES: usize = 400;
const FOCUS: usize = 4;

/// A mark, and whether it is in code that runs while loading.
pub(super) type Fault = (usize, bool);

/// Constants that often stand for no more than a truth, a sign or a start, so that another may do as well.
const PLAIN: [&str; 8] = ["0", "1", "true", "false", "!0", "!1", "''", "\"\""];

impl Run<'_> {
    /// Cases near those on which a fault acted, or came close to acting.
    fn pursue(&mut self, cases: &[Value], planted: &super::side::Planted) -> Vec<Value> {
        let of = self.case_type();
        let mut next = Vec::new();
        for _ in 0..ROUND_CASES / 20 {
            let hint = self.generator.rng.choice(&planted.hints).filter(|hint| hint.0 < cases.len());
            next.extend(hint.map(|hint| self.bent(&cases[hint.0], hint)).unwrap_or_default().into_iter().take(12));
        }
        while next.len() < ROUND_CASES {
            let acted = self.generator.rng.choice(&planted.acted).and_then(|index| cases.get(*index));
            let parent = acted.filter(|_| !self.generator.chance(4)).or(self.generator.rng.choice(&self.corpus));
            next.push(match parent.filter(|_| !self.generator.chance(4)).cloned() {
                Some(parent) => self.varied(&of, &parent),
                None => self.fresh(&of),
            });
        }
        next.retain(|case| self.signature.holds(case));
        next
    }

    /// A case that catches a fault is tried on the rebuild too, whose mistake may be that very one.
    pub(super) fn fate(&mut self, (mark, loaded): Fault, hunt: bool) -> Result<Fate, Stop> {
        let mut cases = self.corpus.clone();
        // A limit or a needle is read by every case, and matters to few. It has not acted until a result shows it.
        let own = &self.sides[0].probed.marks[mark];
        let must_show = loaded || (own.role == Role::Literal && !PLAIN.contains(&self.sides[0].quote(own.place)));
        let is_literal = own.role == Role::Literal;
        let mut fate = if is_literal { Fate::Undecided("no result showed this constant") } else { Fate::UNEXERCISED };
        for round in 0..=if hunt { ROUNDS } else { 0 } {
            self.session.check()?;
            let Some(planted) = self.sides[0].plant(mark, loaded, &cases)? else { return Ok(Fate::Caught) };
            if let Some(case) = planted.caught.and_then(|index| cases.get(index)) {
                if round > 0 {
                    self.compare(std::slice::from_ref(case), false)?;
                    self.hunted.push(case.clone());
                    self.corpus.push(case.clone());
                }
                return Ok(Fate::Caught);
            }
            if !planted.acted.is_empty() && !must_show {
                fate = Fate::Harmless;
            }
            if round == 0 {
                let probed = &self.sides[0].probed;
                let at = probed.constants.partition_point(|(at, _)| *at < probed.marks[mark].place.0);
                let around = probed.constants.iter().skip(at.saturating_sub(FOCUS / 2)).take(FOCUS);
                self.generator.focus = around.map(|(_, constant)| constant.clone()).collect();
            }
            let sweeps = round == 0 && must_show && !self.swept.is_empty();
            cases = if sweeps { self.swept.clone() } else { self.pursue(&cases, &planted) };
        }
        Ok(fate)
    }
}
