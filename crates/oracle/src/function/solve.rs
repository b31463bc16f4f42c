//! Aims at a comparison, where chance would take billions of tries.
//!
//! A probe is a case and a few copies of it, each with one number moved a little. How far each
//! logged comparison moved in turn says how far the number must go to make its two sides equal.
//! Where one side simply is part of the input, it is replaced by the other.

use std::collections::BTreeMap;

use super::case::{Case, NULL, Shape};
use super::scalar::Scalar;
use super::signature::Kind;
use super::values::Values;
use super::wire::Comparison;

const KNOBS: usize = 4;
/// The most comparisons to aim at for each knob, and to look for in the input.
const AIMS: usize = 12;

/// One number in a case.
#[derive(Clone, Copy)]
struct Knob {
    param: usize,
    scalar: Scalar,
    /// In a buffer: the offset, and whether the bytes are big-endian.
    word: Option<(usize, bool)>,
    /// For a length: whether its buffers grow by zeros, and not by repetition.
    zeros: bool,
}

impl Knob {
    fn get(self, case: &Case) -> u64 {
        match self.word {
            None => case[self.param].bits,
            Some((at, big_endian)) => self.order(self.scalar.load(&case[self.param].bytes[at..]), big_endian),
        }
    }

    fn order(self, bits: u64, big_endian: bool) -> u64 {
        if big_endian { self.scalar.wrap(bits.swap_bytes() >> (64 - self.scalar.size() * 8)) } else { bits }
    }

    fn turned(self, shape: &Shape, case: &Case, bits: u64) -> Case {
        let mut case = case.clone();
        match self.word {
            None => case[self.param].bits = bits,
            Some((at, big_endian)) => {
                self.scalar.store(self.order(bits, big_endian), &mut case[self.param].bytes[at..])
            }
        }
        let lengths: Vec<_> = case.iter().map(|value| value.bytes.len()).collect();
        shape.settle(&mut case);
        if self.zeros {
            for grown in case.iter_mut().zip(lengths).filter_map(|(value, old)| value.bytes.get_mut(old..)) {
                grown.fill(0);
            }
            shape.settle(&mut case);
        }
        case
    }
}

pub(super) struct Probe {
    /// The base, then one for each knob.
    pub cases: Vec<Case>,
    knobs: Vec<Knob>,
}

impl Probe {
    pub(super) fn new(values: &mut Values, shape: &Shape, base: &Case) -> Self {
        // A case that the user gave may be longer than any that is made here.
        let mut base = base.clone();
        shape.settle(&mut base);
        let base = &base;
        let mut probe = Self { cases: vec![base.clone()], knobs: Vec::new() };
        for _ in 0..KNOBS.min(base.len() * 2) {
            let Some(knob) = pick_knob(values, shape, base) else { continue };
            let scalar = knob.scalar;
            let bits = knob.get(base);
            let moved = match (scalar.is_float(), values.rng.u32(..4)) {
                (true, 0) => scalar.float_bits(scalar.float(bits) + 1.0),
                (true, _) => scalar.step(bits, 1 << values.rng.u32(..scalar.size() as u32 * 5 + 2)),
                (false, 0) if shape.signature.measures(knob.param).is_none() => {
                    scalar.step(bits, 1 << values.rng.u32(..scalar.size() as u32 * 8))
                }
                (false, 1) => scalar.step(bits, -1),
                (false, _) => scalar.step(bits, 1),
            };
            probe.cases.push(knob.turned(shape, base, moved));
            probe.knobs.push(knob);
        }
        probe
    }

    /// Cases that should bring some comparison level. `logs` has one entry for each of the probe's cases.
    pub(super) fn aim(
        &self,
        values: &mut Values,
        shape: &Shape,
        logs: &[Option<&[Comparison]>],
        aimed: &mut Vec<Case>,
    ) {
        let (base, Some(first)) = (&self.cases[0], logs[0].filter(|log| !log.is_empty())) else { return };
        for _ in 0..AIMS.min(first.len() * 2) {
            let comparison = first[values.rng.usize(..first.len())];
            let (found, wanted) = if values.chance(3) {
                (comparison.right, comparison.left)
            } else {
                (comparison.left, comparison.right)
            };
            if values.chance(8) {
                values.learn(comparison.scalar, wanted);
            }
            let wanted = comparison.scalar.step(wanted, values.nudge());
            aimed.extend(replace(values, shape, base, comparison.scalar, found, wanted));
        }
        let before: BTreeMap<_, _> =
            first.iter().map(|comparison| ((comparison.site, comparison.turn), comparison)).collect();
        for ((knob, case), log) in self.knobs.iter().zip(&self.cases[1..]).zip(&logs[1..]) {
            let pairs = log
                .unwrap_or_default()
                .iter()
                .filter_map(|after| Some((*before.get(&(after.site, after.turn))?, after)));
            let mut moved: Vec<_> =
                pairs.filter(|(before, after)| (before.left, before.right) != (after.left, after.right)).collect();
            values.rng.shuffle(&mut moved);
            let from = knob.get(base);
            let to = knob.get(case);
            let mut solutions: Vec<u64> = Vec::new();
            for (before, after) in moved.into_iter().take(AIMS).filter(|_| from != to) {
                for solution in solve(knob.scalar, from, to, before, after).into_iter().flatten() {
                    solutions.extend([solution, knob.scalar.step(solution, [-1, 1][values.rng.usize(..2)])]);
                }
            }
            solutions.sort_unstable();
            solutions.dedup();
            let fits = |bits: &u64| {
                knob.word.is_some() || shape.ranges[knob.param].is_none_or(|range| range.holds(knob.scalar, *bits))
            };
            aimed.extend(
                solutions
                    .into_iter()
                    .filter(fits)
                    .filter(|bits| *bits != from)
                    .map(|bits| knob.turned(shape, base, bits)),
            );
        }
    }
}

fn pick_knob(values: &mut Values, shape: &Shape, case: &Case) -> Option<Knob> {
    let param = values.rng.usize(..case.len());
    let kind = shape.kind(param);
    let length = case[param].bytes.len();
    let size = kind.scalar().size();
    let scalar = match kind {
        Kind::Value(scalar) => return Some(Knob { param, scalar, word: None, zeros: values.rng.bool() }),
        _ if length == 0 => return None,
        _ if size > 1 => kind.scalar(),
        _ => Scalar::Int { bytes: 1 << values.rng.u32(..=length.ilog2().min(3)), signed: false },
    };
    let at = values.position((length - scalar.size()) / size + 1) * size;
    let at = if values.rng.bool() { at / scalar.size() * scalar.size() } else { at };
    Some(Knob { param, scalar, word: Some((at, size == 1 && values.chance(4))), zeros: false })
}

/// Where the knob would level the comparison: along a straight line, modulo the word size, and by exclusive or.
fn solve(knob: Scalar, from: u64, to: u64, before: &Comparison, after: &Comparison) -> [Option<u64>; 3] {
    let scalar = before.scalar;
    if knob.is_float() || scalar.is_float() {
        let gap = |it: &Comparison| scalar.float(it.left) - scalar.float(it.right);
        let start = knob.float(from);
        let end = knob.float(to);
        let root = start - gap(before) * (end - start) / (gap(after) - gap(before));
        return [root.is_finite().then(|| knob.float_bits(root)), None, None];
    }
    let gap = |it: &Comparison| scalar.wrap(it.left.wrapping_sub(it.right));
    let step = to.wrapping_sub(from);
    let slope = scalar.wrap(gap(after).wrapping_sub(gap(before)));
    let missing = gap(before).wrapping_neg();
    let wide = |bits: u64| i128::from(bits as i64);
    let straight = (wide(missing) * wide(step)).checked_div(wide(slope)).map(|distance| distance as u64);
    let zeros = slope.trailing_zeros();
    let modular = (slope != 0 && missing.trailing_zeros() >= zeros).then(|| {
        let steps = (missing >> zeros).wrapping_mul(inverse(slope >> zeros));
        let period = 64 - (scalar.size() as u32 * 8 - zeros);
        (((steps << period) as i64 >> period) as u64).wrapping_mul(step)
    });
    let flipped = from ^ to;
    let echoed = scalar.wrap(before.left ^ before.right ^ after.left ^ after.right);
    let wrong = (before.left ^ before.right) & u64::MAX >> (64 - scalar.size() * 8);
    let turn = flipped.trailing_zeros().wrapping_sub(echoed.trailing_zeros()) % 64;
    let exclusive = (echoed.rotate_left(turn) == flipped).then(|| from ^ wrong.rotate_left(turn));
    [straight.map(|by| from.wrapping_add(by)), modular.map(|by| from.wrapping_add(by)), exclusive]
        .map(|bits| Some(knob.wrap(bits?)))
}

/// Of an odd number, modulo 2^64, by Newton's method.
fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}

/// The case with one occurrence of `found` replaced by `wanted`.
fn replace(values: &mut Values, shape: &Shape, case: &Case, compared: Scalar, found: u64, wanted: u64) -> Option<Case> {
    let param = values.rng.usize(..case.len().max(1));
    let value = case.get(param)?;
    let narrow = |bytes: &u8| {
        let spare = 64 - u32::from(*bytes) * 8;
        let fits = |bits: u64| bits << spare >> spare == bits || ((bits << spare) as i64 >> spare) as u64 == bits;
        fits(found) && fits(wanted)
    };
    let scalar = match shape.kind(param) {
        Kind::Value(scalar) if scalar.is_float() || compared.is_float() => {
            let knob = Knob { param, scalar, word: None, zeros: values.rng.bool() };
            return (scalar.float(value.bits).abs() == compared.float(found).abs()).then(|| {
                let sign = if scalar.float(value.bits) == compared.float(found) { 1.0 } else { -1.0 };
                knob.turned(shape, case, scalar.float_bits(sign * compared.float(wanted)))
            });
        }
        Kind::Value(scalar) => {
            let mask = u64::MAX >> (64 - scalar.size().min(compared.size()) * 8);
            let bits = if values.rng.bool() { wanted } else { value.bits & !mask | wanted & mask };
            return (value.bits & mask == found & mask)
                .then(|| Knob { param, scalar, word: None, zeros: values.rng.bool() }.turned(shape, case, bits));
        }
        _ if value.bits == NULL => return None,
        _ if compared.is_float() => compared,
        Kind::Text { .. } if compared.size() == 8 && values.rng.bool() => {
            return replace_text(values, shape, case, param, found, wanted);
        }
        _ => Scalar::Int {
            bytes: [1, 2, 4, 8].into_iter().filter(narrow).nth(values.rng.usize(..4) / 3)?.min(compared.size() as u8),
            signed: false,
        },
    };
    let big_endian = scalar.size() > 1 && values.chance(3);
    let places = (value.bytes.len() + 1).checked_sub(scalar.size()).filter(|places| *places > 0)?;
    let start = values.position(places);
    let mut knobs = (start..places).chain(0..start).take(4096).map(|at| Knob {
        param,
        scalar,
        word: Some((at, big_endian)),
        zeros: false,
    });
    knobs.find(|knob| knob.get(case) == scalar.wrap(found)).map(|knob| knob.turned(shape, case, wanted))
}

/// As a string comparison logs them, the words end at a NUL, so the string may change its length.
fn replace_text(
    values: &mut Values,
    shape: &Shape,
    case: &Case,
    param: usize,
    found: u64,
    wanted: u64,
) -> Option<Case> {
    let [found, wanted] =
        [found, wanted].map(|word| word.to_le_bytes().into_iter().take_while(|byte| *byte != 0).collect::<Vec<_>>());
    let text = &case[param].bytes;
    let at =
        if found.is_empty() { text.len() } else { text.windows(found.len()).position(|window| window == found)? };
    let end = if wanted.len() < 8 && values.rng.bool() { text.len() } else { at + found.len() };
    let mut case = case.clone();
    case[param].bytes.splice(at..end, wanted);
    shape.settle(&mut case);
    Some(case)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_affine_or_exclusive_comparison_is_solved_from_two_runs() {
        let mut rng = fastrand::Rng::with_seed(5);
        for round in 0..5000 {
            let scalar = Scalar::Int { bytes: [4, 8][rng.usize(..2)], signed: true };
            let factor = rng.u64(..) << rng.u32(..8);
            let offset = rng.u64(..);
            let secret = rng.u64(..);
            let from = scalar.wrap(rng.u64(..));
            let mix = |x: u64| {
                scalar.wrap(if round % 2 == 0 { x.wrapping_mul(factor).wrapping_add(offset) } else { x ^ offset })
            };
            let logged = |x| Comparison { site: 0, turn: 0, scalar, left: mix(x), right: mix(secret) };
            let to = scalar.step(from, 1);
            let solutions = solve(scalar, from, to, &logged(from), &logged(to));
            assert!(solutions.into_iter().flatten().any(|x| mix(x) == mix(secret)), "round {round}");
        }
    }
}
