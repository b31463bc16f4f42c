//! What every check tries once its search is over, however short that was: edges, the characters of Unicode, one
//! object given twice, long inputs, and cases that take many steps.

use super::generate::{parts, resized, weight, with};
use super::outcome::Outcome;
use super::run::{Difference, HEAVY_FUEL, MOST_FUEL, Rebuilt, Run, Stop, is_small};
use super::shape::{Case, Type, UNIT, Value};
use crate::function::scalar::Scalar;
use crate::function::signature::Domain;
use crate::search::stop_at;

const STEERED: usize = 40;
const SEEDS: usize = 4;
const SWEPT_PARTS: usize = 6;
/// Of the strings and `char`s in a case, so many are given each character.
const SWEPT_TEXTS: usize = 3;
/// Past a byte's count, the usual sizes of a buffer, and a short's count.
const LENGTHS: [usize; 3] = [300, 4200, 66_000];
const LONG_CASES: usize = 9;
/// Of the heavy cases, so many are given more fuel.
const REFUELLED: usize = 12;
/// Of those that only the rebuild finishes, so many are waited for.
const AWAITED: usize = 2;

/// The ends of its range and of each narrower width, and every small number.
fn edges(scalar: Scalar, domain: Option<Domain>) -> Vec<u64> {
    let powers = (0..64).flat_map(|by| [-1, 0, 1].map(|near| (1_i128 << by) + near)).flat_map(|edge| [edge, -edge]);
    let mut all: Vec<u64> = if scalar.is_float() {
        let odd = [0.0, 0.5, 1.5, 2.5, 0.499_999_999_999_999_94, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
        odd.into_iter()
            .flat_map(|it| [it, -it])
            .chain(powers.map(|it| it as f64))
            .map(|it| scalar.float_bits(it))
            .collect()
    } else {
        (-130..260).chain(powers).map(|it| scalar.wrap(it as u64)).collect()
    };
    match domain {
        Some(Domain::Int(low, high)) => all.extend([low, high].map(|end| scalar.wrap(end as u64))),
        Some(Domain::Float(low, high)) => all.extend([low, high].map(|end| scalar.float_bits(end))),
        None => {}
    }
    all.sort_unstable();
    all.dedup();
    all
}

/// A library tells characters apart by tables that no probe sees. Ideographs, syllables and the like are sampled.
fn characters() -> impl Iterator<Item = Vec<u16>> {
    let is_tried = |code: &u32| matches!(code, ..0x3400 | 0xa480..0xac00 | 0xfb00..0x1_0000) || code.is_multiple_of(29);
    (0..0x2_0000).filter(is_tried).map(|code| match char::from_u32(code) {
        Some(character) => character.encode_utf16(&mut [0; 2]).to_vec(),
        None => vec![code as u16],
    })
}

impl Run<'_> {
    /// Small cases on which the original returned, those that reached furthest first.
    fn seeds(&self) -> Vec<Case> {
        let all = self.corpus.iter().rev().chain(&self.first);
        let all = all.filter(|kept| kept.outcome.threw.is_none() && kept.fuel <= self.fuel && is_small(&kept.case));
        all.map(|kept| kept.case.clone()).collect()
    }

    fn try_all(&mut self, mut cases: Vec<Case>, fuel: i64) -> Result<(), Stop> {
        cases.retain(|case| self.shape.holds(case));
        self.compare(&cases, fuel).map(drop)
    }

    pub(super) fn steer_all(&mut self) -> Result<(), Stop> {
        let waiting = self.queue.drain(..).collect();
        self.try_all(waiting, self.fuel)?;
        for _ in 0..STEERED {
            let Some(seed) = self.unsteered.pop_back() else { break };
            let cases = self.steered(&seed)?;
            self.try_all(cases, self.fuel)?;
        }
        Ok(())
    }

    pub(super) fn try_rough_inputs(&mut self) -> Result<(), Stop> {
        self.steer_all()?;
        let shape = self.shape;
        let mut seeds = self.seeds();
        let mut cases = Vec::new();
        let mut long = Vec::new();
        for seed in seeds.iter().take(10 * SEEDS) {
            for later in 0..seed.len() {
                let sharing = (0..later).filter(|earlier| shape.can_share(*earlier, later));
                cases.extend(sharing.map(|earlier| with(shape, seed, &[later], Value::Same(earlier))));
            }
            for (path, of, value) in parts(shape, seed, seed.len() + SWEPT_PARTS) {
                let Type::List { lengths: (least, most), .. } = of else { continue };
                if long.iter().filter(|(known, _)| *known == path).count() < LONG_CASES {
                    let lists = LENGTHS.iter().filter_map(|length| resized(value, *length.clamp(least, most)));
                    long.extend(lists.map(|list| (path.clone(), with(shape, seed, &path, list))));
                }
                cases.extend(resized(value, *least).map(|list| with(shape, seed, &path, list)));
            }
        }
        seeds.retain(|seed| weight(shape, seed).0 < 100);
        for seed in seeds.iter().take(SEEDS) {
            let numbers = parts(shape, seed, seed.len() + SWEPT_PARTS);
            for (path, of, _) in numbers {
                let Type::Number { scalar, domain, .. } = of else { continue };
                cases.extend(
                    edges(*scalar, *domain).into_iter().map(|edge| with(shape, seed, &path, Value::Bits(edge))),
                );
            }
        }
        self.try_all(cases, self.fuel)?;
        self.try_characters(&seeds)?;
        for (_, case) in long {
            self.try_all(vec![case], HEAVY_FUEL)?;
        }
        self.try_heavy()
    }

    /// Gives each character as a `char`, as a whole string, and in place of a string's last.
    fn try_characters(&mut self, seeds: &[Case]) -> Result<(), Stop> {
        let shape = self.shape;
        let Some(seed) = seeds.iter().find(|seed| !seed.contains(&Value::Null)).or(seeds.first()) else {
            return Ok(());
        };
        let mut texts = parts(shape, seed, seed.len() + SWEPT_PARTS);
        texts.retain(|(path, of, _)| match of {
            Type::Number { is_char, .. } => *is_char && path.len() == 1,
            _ => of.scalar() == Some(UNIT),
        });
        for (path, of, value) in texts.into_iter().take(SWEPT_TEXTS) {
            let mut start = value.units();
            start.pop();
            let mut values = Vec::new();
            for units in characters() {
                if matches!(of, Type::Number { .. }) {
                    values.push(Value::Bits(units[0].into()));
                    continue;
                }
                if !start.is_empty() {
                    values.push(Value::of_units([&start[..], &units].concat()));
                }
                values.push(Value::of_units(units));
            }
            self.try_all(values.into_iter().map(|value| with(shape, seed, &path, value)).collect(), self.fuel)?;
        }
        Ok(())
    }

    /// Runs the lightest and the most promising to their ends. On the rest, the rebuild must not finish either.
    fn try_heavy(&mut self) -> Result<(), Stop> {
        let shape = self.shape;
        let mut heavy = std::mem::take(&mut self.heavy);
        heavy.sort_by_cached_key(|(case, is_promising)| (!is_promising, weight(shape, case)));
        heavy.dedup();
        let mut heavy: Vec<Case> = heavy.into_iter().map(|(case, _)| case).collect();
        // They are ever further apart, so that some are past a limit that the lightest are not.
        let places = (0..REFUELLED).map(|turn| turn * turn / 2 + turn.min(1));
        let refuelled = places.filter_map(|place| heavy.get(place).cloned()).collect();
        self.try_all(refuelled, HEAVY_FUEL)?;

        let is_probed = matches!(self.theirs, Rebuilt::Probed(_));
        if !is_probed {
            heavy = heavy.iter().rev().step_by(heavy.len() / 3 + 1).cloned().collect();
        }
        let mut alone = Vec::new();
        for cases in heavy.chunks(if is_probed { heavy.len().max(1) } else { 1 }) {
            let ran = self.theirs.run(shape, cases, self.fuel / 2)?;
            alone.extend(
                cases
                    .iter()
                    .zip(ran)
                    .filter(|(_, ran)| !ran.outcome.unfinished)
                    .map(|(case, ran)| (case.clone(), ran.outcome)),
            );
        }
        alone.sort_by_cached_key(|(case, _)| weight(shape, case));
        let lightest: Vec<Case> = alone.iter().take(REFUELLED).map(|(case, _)| case.clone()).collect();
        let compared = self.compare(&lightest, HEAVY_FUEL)?;
        let is_settled = |place: usize| compared.get(place).is_some_and(Option::is_some);
        let unsettled = alone.into_iter().enumerate().filter(|(place, _)| !is_settled(*place));
        self.await_original(unsettled.map(|(_, one)| one).take(AWAITED).collect())
    }

    /// Runs the original at full speed on cases that the rebuild has finished.
    fn await_original(&mut self, finished: Vec<(Case, Outcome)>) -> Result<(), Stop> {
        for (case, theirs) in finished {
            let ours = self.ours.plainly(|side| side.run(self.shape, std::slice::from_ref(&case), MOST_FUEL))?;
            let found = Difference { case, outcomes: [ours.into_iter().next().unwrap_or_default().outcome, theirs] };
            if found.outcomes[0].unfinished {
                self.troubles.finished_alone[1] = Some(found.case);
                break;
            }
            stop_at(self.is_apart(&found).then_some(found))?;
        }
        Ok(())
    }
}
