//! Every rewrite must keep a term's value, and the solver must read each term as the ops compute it.

use super::solver::{Answer, Detail, Solver};
use super::{Term, Terms};
use crate::code::float::Float;
use crate::code::op::{Kind, mask};

const KINDS: [Kind; 29] = [
    Kind::Copy,
    Kind::SignExtend,
    Kind::Add,
    Kind::Subtract,
    Kind::Multiply,
    Kind::And,
    Kind::Or,
    Kind::Xor,
    Kind::Not,
    Kind::ShiftLeft,
    Kind::ShiftRight,
    Kind::SignedShiftRight,
    Kind::Equal,
    Kind::NotEqual,
    Kind::Less,
    Kind::LessOrEqual,
    Kind::SignedLess,
    Kind::SignedLessOrEqual,
    Kind::Carry,
    Kind::SignedCarry,
    Kind::SignedBorrow,
    Kind::CountOnes,
    Kind::LeadingZeros,
    Kind::SignedDivide,
    Kind::Remainder,
    Kind::Float(Float::Equal),
    Kind::Float(Float::Less),
    Kind::Float(Float::LessOrEqual),
    Kind::Float(Float::IsNan),
];

fn number(rng: &mut fastrand::Rng, bits: u32) -> u128 {
    let choices = [0, 1, 2, 8, 16, 31, 0xff, u128::MAX, 1 << (bits - 1), mask(bits) >> 1, rng.u128(..), rng.u128(..64)];
    choices[rng.usize(..choices.len())] & mask(bits)
}

/// Random ops on two variables, and random accesses through them: what fixes the variables, and each term with its value.
fn program(terms: &mut Terms, rng: &mut fastrand::Rng, big_endian: bool) -> (Term, Vec<(Term, u128)>) {
    let mut known = Vec::new();
    let mut fixed = Terms::TRUE;
    let start = number(rng, 64);
    for (index, value) in [(0, start), (1, start.wrapping_add(rng.u128(..6)) & mask(64))] {
        let variable = terms.variable(index, 64);
        let constant = terms.constant(value, 64);
        let equal = terms.equal(variable, constant);
        fixed = terms.and(fixed, equal);
        known.push((variable, value));
    }
    let mut memory = terms.variable(2, 0);
    let mut bytes = std::collections::HashMap::new();
    for _ in 0..40 {
        let bits = 8 << rng.u32(..4);
        let mut operand = |terms: &mut Terms| {
            let (term, value) = known[known.len() - 1 - rng.usize(..known.len().min(6))];
            let value = if rng.u8(..4) == 0 { return (None, number(rng, bits)) } else { value };
            let low = rng.u32(..terms.bits(term) / 8) * 8 * u32::from(rng.u8(..4) == 0);
            let part = terms.extract(term, low, terms.bits(term) - low);
            (Some(terms.resize(part, bits)), value >> low & mask(bits))
        };
        let [(a, x), (b, y)] = [operand(terms), operand(terms)];
        let a = a.unwrap_or_else(|| terms.constant(x, bits));
        let b = b.unwrap_or_else(|| terms.constant(y, bits));
        let (pointer, at) = known[rng.usize(..2)];
        let offset = rng.u128(..8);
        let address = terms.offset(pointer, offset);
        let mut places: Vec<_> = (0..u128::from(bits / 8)).map(|byte| (at + offset + byte) as u64).collect();
        if big_endian {
            places.reverse();
        }
        let made = match rng.u8(..12) {
            0 if bits < 64 => (terms.concat(a, b), x << bits | y),
            1 => {
                let less = terms.less(Kind::Less, a, b);
                (terms.choose(less, a, b), x.min(y))
            }
            2 | 3 => {
                memory = terms.store(memory, address, a);
                bytes.extend(places.iter().zip(x.to_le_bytes()).map(|(place, byte)| (*place, byte)));
                continue;
            }
            4 | 5 if places.iter().all(|place| bytes.contains_key(place)) => (
                terms.load(memory, address, bits),
                places.iter().rev().fold(0, |all, place| all << 8 | u128::from(bytes[place])),
            ),
            _ => {
                let kind = KINDS[rng.usize(..KINDS.len())];
                let out = if matches!(kind, Kind::Copy | Kind::SignExtend) { 8 << rng.u32(..4) } else { bits };
                if kind.divides() && y == 0 || matches!(kind, Kind::Float(_)) && bits < 32 {
                    continue;
                }
                (terms.apply(kind, a, b, out), kind.apply(x, y, bits, out))
            }
        };
        known.push(made);
    }
    (fixed, known)
}

#[test]
fn the_solver_finds_in_each_term_the_value_that_the_ops_compute() {
    let mut solver = Solver::default();
    let rounds = std::env::var("REPROVE_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap_or(0));
    for seed in 0..rounds {
        let mut terms = Terms::new(0..0, 64, seed % 3 == 0);
        let (fixed, known) = program(&mut terms, &mut fastrand::Rng::with_seed(seed), seed % 3 == 0);
        let (wanted, values): (Vec<_>, Vec<_>) = known.into_iter().unzip();
        assert_eq!(
            solver.solve(&mut terms, fixed, &wanted, Detail::Arithmetic, 5000),
            Answer::When(values),
            "seed {seed}"
        );
    }
}
