//! Changes a case so that a value inside the code becomes a wanted one: the other operand of a condition, the key of
//! a switch's arm, or an edge of a product's width.
//!
//! An input is moved a little. If the value moves in step, the line is followed, modulo the value's width too.

use std::collections::HashSet;

use super::generate::{Path, parts, resized, with};
use super::run::{Run, Stop};
use super::shape::{Case, Type, Value};
use crate::probes::wire::{Event, Kind};

/// Of a case, the parts that are moved, and those that are looked for among operands.
const MOVED: usize = 12;
const MATCHED: usize = 64;
const MOST_CASES: usize = 600;
/// A product's edges are aimed at only so many times.
const PRODUCT_AIMS: u32 = 12;
/// A quotient does not move when its input moves by one.
const STEPS: [i128; 2] = [1, 65_537];

/// How far a value of one event is from where it should be.
struct Aim {
    side: usize,
    event: Event,
    bits: u32,
    /// What the first operand should be, if not the second.
    wanted: Option<i64>,
}

impl Aim {
    fn gap(&self, [a, b]: [i64; 2]) -> i128 {
        i128::from(self.wanted.unwrap_or(b)) - i128::from(a)
    }

    fn real_gap([a, b]: [i64; 2]) -> f64 {
        f64::from_bits(b.cast_unsigned()) - f64::from_bits(a.cast_unsigned())
    }
}

/// The `x` for which `slope * x` is `gap` in so many bits, or as near as an even slope allows.
fn quotient_modulo(gap: u64, slope: u64, bits: u32) -> Option<u64> {
    let twos = slope.trailing_zeros();
    if twos >= bits {
        return None;
    }
    let odd = slope >> twos;
    // Each round of Newton's method doubles the bits that are right.
    let inverse = (0..5).fold(odd, |inverse, _| inverse.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(inverse))));
    Some((gap >> twos).wrapping_mul(inverse) & u64::MAX >> (64 - bits + twos))
}

/// A number's value, or a list's length.
fn position(of: &Type, value: &Value) -> Option<i128> {
    match (of, value) {
        (Type::Number { scalar, .. }, Value::Bits(bits)) if !scalar.is_float() => Some(scalar.int(*bits)),
        (Type::List { .. }, Value::List(items)) => Some(items.len() as i128),
        _ => None,
    }
}

fn moved_to(of: &Type, value: &Value, position: i128) -> Option<Value> {
    match of {
        Type::Number { scalar, .. } => Some(Value::Bits(scalar.wrap(position as u64))),
        _ => resized(value, usize::try_from(position).ok()?),
    }
}

fn float_of(of: &Type, value: &Value) -> Option<f64> {
    if let Type::Number { scalar, .. } = of { Some(scalar.float(value.bits())) } else { None }
}

/// The value nearest to `float`, and its neighbours.
fn near_float(of: &Type, float: f64) -> Vec<Value> {
    let around = |scalar: crate::function::scalar::Scalar| {
        [0, 1, -1].map(|by| Value::Bits(scalar.step(scalar.float_bits(float), by)))
    };
    of.scalar().into_iter().flat_map(around).collect()
}

/// Guesses from the operands alone: a part that is one of them is made the other.
fn matched(aim: &Aim, of: &Type, value: &Value) -> Vec<Value> {
    let [a, b] = aim.event.operands;
    let b = aim.wanted.unwrap_or(b);
    let mut values = Vec::new();
    for (from, to) in [(a, b), (b, a)] {
        if aim.bits == 0 && float_of(of, value) == Some(f64::from_bits(from.cast_unsigned())) {
            values.extend(near_float(of, f64::from_bits(to.cast_unsigned())));
        } else if let Some(own) = position(of, value)
            && aim.bits > 0
            && (own as i64 == from
                || i64::from(own as i32) == from
                || own as u8 == from as u8 && of.scalar().is_some_and(|it| it.size() == 1))
        {
            values.extend([0, 1, -1].into_iter().filter_map(|by| moved_to(of, value, i128::from(to) + by)));
        }
    }
    values
}

/// Guesses from how the operands became `after` when a part became `moved`.
fn followed(aim: &Aim, after: [i64; 2], of: &Type, value: &Value, moved: &Value) -> Vec<Value> {
    let before = aim.event.operands;
    if aim.bits == 0 || position(of, value).is_none() {
        let [gap, next] = [before, after].map(|it| if aim.bits == 0 { Aim::real_gap(it) } else { aim.gap(it) as f64 });
        let Some((own, moved)) = float_of(of, value).zip(float_of(of, moved)) else { return Vec::new() };
        let guess = own + (moved - own) * gap / (gap - next);
        let tidied = format!("{guess:.9e}").parse().unwrap_or(guess);
        return if guess.is_finite() { [near_float(of, guess), near_float(of, tidied)].concat() } else { Vec::new() };
    }
    let Some((own, moved)) = position(of, value).zip(position(of, moved)) else { return Vec::new() };
    let gap = aim.gap(before);
    let slope = gap - aim.gap(after);
    let mut positions = Vec::new();
    if let Some(distance) = gap.checked_mul(moved - own).and_then(|far| far.checked_div(slope)) {
        positions.extend([0, 1, -1].map(|by| own + distance + by));
    }
    if moved - own == 1 && slope.abs() > 1 {
        positions
            .extend(quotient_modulo(gap as u64, slope as u64, aim.bits).map(|distance| own + i128::from(distance)));
    }
    positions.into_iter().filter_map(|position| moved_to(of, value, position)).collect()
}

impl Run<'_> {
    fn aims(&mut self, traces: &[Vec<Event>; 2]) -> Vec<Aim> {
        let mut aims = Vec::new();
        for (side, events) in traces.iter().enumerate() {
            for event in events {
                let site = &self.sites(side)[event.site];
                let Some(bits) = site.bits else { continue };
                let seen = &self.seen[side];
                let wanted: Vec<Option<i64>> = match site.kind {
                    Kind::Test | Kind::Order if seen[event.site].is_open(site) => vec![None],
                    Kind::Switch => {
                        let arms = self.sites(side).iter().zip(seen).skip(event.site + 1);
                        let arms = arms.take_while(|(arm, _)| arm.parent == Some(event.site));
                        arms.filter(|(_, seen)| !seen.is_reached())
                            .map(|(arm, _)| arm.constant.as_i64().or(Some(-1)))
                            .collect()
                    }
                    Kind::Index => vec![event.operands[0].checked_add(1), event.operands[0].checked_sub(1)],
                    Kind::Product
                        if self.aimed_at.get(&(side, event.site)).is_none_or(|count| *count < PRODUCT_AIMS) =>
                    {
                        let least = i64::MIN >> (64 - bits.clamp(1, 64));
                        [0, 1, -1, -2, least, least + 1, !least, !least - 1].map(Some).into()
                    }
                    _ => Vec::new(),
                };
                aims.extend(wanted.into_iter().map(|wanted| Aim { side, event: *event, bits: bits.min(64), wanted }));
                *self.aimed_at.entry((side, event.site)).or_default() += 1;
            }
        }
        aims
    }

    /// Cases near `seed` that may take the code further.
    pub(super) fn steered(&mut self, seed: &Case) -> Result<Vec<Case>, Stop> {
        let shape = self.shape;
        let Some(Some(traces)) =
            self.compare(std::slice::from_ref(seed), self.fuel)?.pop().map(|it| it.map(|it| it.traces))
        else {
            return Ok(Vec::new());
        };
        let aims = self.aims(&traces);
        if aims.is_empty() {
            return Ok(Vec::new());
        }
        let mut all = parts(shape, seed, MATCHED);
        let mut guesses: Vec<(Path, Value)> = Vec::new();
        for (path, of, value) in &all {
            guesses.extend(aims.iter().flat_map(|aim| matched(aim, of, value)).map(|guess| (path.clone(), guess)));
        }

        let outermost = seed.len().min(all.len());
        self.generator.values.rng.shuffle(&mut all[outermost..]);
        let mut moves = Vec::new();
        for (path, of, value) in all.iter().take(MOVED) {
            let moved: Vec<Value> = match position(of, value) {
                Some(own) if matches!(of, Type::List { .. }) => moved_to(of, value, own + 1).into_iter().collect(),
                Some(own) => STEPS.iter().filter_map(|step| moved_to(of, value, own + step)).collect(),
                None => float_of(of, value)
                    .into_iter()
                    .flat_map(|own| near_float(of, own * 1.03125 + 1.0).into_iter().take(1))
                    .collect(),
            };
            moves.extend(
                moved.into_iter().map(|moved| (with(shape, seed, path, moved.clone()), path, *of, *value, moved)),
            );
        }
        moves.retain(|(case, ..)| shape.holds(case));
        let cases: Vec<Case> = moves.iter().map(|(case, ..)| case.clone()).collect();
        for ((_, path, of, value, moved), compared) in moves.iter().zip(self.compare(&cases, self.fuel)?) {
            let Some(compared) = compared else { continue };
            for aim in &aims {
                let first = |events: &[Event]| {
                    events.iter().find(|event| event.site == aim.event.site).map(|event| event.operands)
                };
                if let Some(after) = first(&compared.traces[aim.side])
                    && first(&traces[aim.side]) == Some(aim.event.operands)
                {
                    guesses.extend(
                        followed(aim, after, of, value, moved).into_iter().map(|guess| ((*path).clone(), guess)),
                    );
                }
            }
        }
        let mut known = HashSet::new();
        guesses.retain(|(path, guess)| known.insert((path.clone(), guess.bits(), guess.items().len())));
        self.generator.values.rng.shuffle(&mut guesses);
        let mut room = 2 * super::shape::LONGEST;
        guesses.retain(|(_, guess)| room.checked_sub(guess.size()).map(|left| room = left).is_some());
        let cases = guesses.into_iter().take(MOST_CASES).map(|(path, guess)| with(shape, seed, &path, guess));
        Ok(cases.filter(|case| shape.holds(case)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_is_undone_in_its_own_width() {
        let mut rng = fastrand::Rng::with_seed(3);
        for bits in [32, 64].repeat(500) {
            let slope = (rng.u64(..) | 1) << rng.u32(..8);
            let gap = slope.wrapping_mul(rng.u64(..));
            let found = quotient_modulo(gap, slope, bits).unwrap();
            assert_eq!(found.wrapping_mul(slope) << (64 - bits), gap << (64 - bits));
        }
    }
}
