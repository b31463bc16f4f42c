//! Makes a counterexample as small as it can while the sides still differ.

use miette::Result;

use super::case::{self, Case, Shape};
use super::pair::{Difference, ORIGINAL, Pair, REBUILD, USUAL_MS};
use super::scalar::Scalar;
use super::signature::Kind;
use super::wire::{Batch, Manner, Mode, Status};
use crate::search::Shrunk;

const BATCH_BYTES: usize = 1 << 20;
const BATCH_CASES: usize = 512;
const SCRIPT_BATCH_CASES: usize = 16;
/// Each round holds hundreds of copies of the case.
const LARGEST_BYTES: usize = 512 << 10;

/// Shorter buffers first, then simpler numbers, then plainer bytes.
fn weight(shape: &Shape, case: &Case) -> (usize, Vec<u128>, u64) {
    let simplicity = |(index, value): (usize, &case::Value)| match shape.kind(index) {
        Kind::Value(scalar) if scalar.is_float() => {
            let float = scalar.float(value.bits);
            let digits = if scalar == Scalar::F32 { format!("{:e}", float as f32) } else { format!("{float:e}") };
            let plainness = if float == 0.0 {
                0
            } else if float == 1.0 {
                1
            } else {
                digits.len() + usize::from(float.is_nan()) * 30
            };
            (plainness as u128 * 2 + u128::from(float.is_sign_negative())) << 64 | u128::from(value.bits)
        }
        Kind::Value(scalar) => scalar.int(value.bits).unsigned_abs() * 2 + u128::from(scalar.int(value.bits) < 0),
        _ => value.bits.into(),
    };
    let roughness = |(index, value): (usize, &case::Value)| {
        let plain = plain_byte(shape.kind(index));
        let changes = value.bytes.windows(2).filter(|pair| pair[0] != pair[1]).count();
        (changes * 2 + value.bytes.iter().filter(|byte| **byte != plain).count()) as u64
    };
    (case::size(case), case.iter().enumerate().map(simplicity).collect(), case.iter().enumerate().map(roughness).sum())
}

fn plain_byte(kind: Kind) -> u8 {
    if matches!(kind, Kind::Text { .. }) { b'a' } else { 0 }
}

fn simpler_values(scalar: Scalar, bits: u64) -> Vec<u64> {
    if scalar.is_float() {
        let value = scalar.float(bits);
        let rounded = (0..17).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
        return [0.0, 1.0, -1.0, 2.0, value.abs(), value.trunc()]
            .into_iter()
            .chain(rounded)
            .map(|it| scalar.float_bits(it))
            .collect();
    }
    let value = scalar.int(bits);
    let sign = scalar.int(bits).signum();
    let nearer =
        (1..64).flat_map(|shift| [value - sign * (value.abs() >> shift), sign * (value.abs() & !(1 << (64 - shift)))]);
    let low_bits = [8, 16, 32].map(|bits| value & ((1 << bits) - 1));
    [0, 1, -value].into_iter().chain(low_bits).chain(nearer).chain([value - sign]).map(|it| it as u64).collect()
}

/// The most promising first.
pub(crate) fn candidates(shape: &Shape, case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        let mut candidate = case.clone();
        change(&mut candidate);
        shape.settle(&mut candidate);
        all.push(candidate);
    };
    for (index, value) in case.iter().enumerate() {
        let kind = shape.kind(index);
        let size = kind.scalar().size();
        let count = value.bytes.len() / kind.scalar().size();
        if *value == case::Value::default() {
            continue;
        }
        if let Kind::Value(scalar) = kind {
            let mut simpler = simpler_values(scalar, value.bits);
            simpler.dedup();
            for bits in simpler.into_iter().filter(|bits| *bits != value.bits) {
                add(&|case| case[index].bits = bits);
            }
            continue;
        }
        add(&|case| case[index].bits = 0);
        for width in std::iter::successors(Some(count), |width| (*width > 1).then(|| width.div_ceil(2)))
            .filter(|width| *width > 0)
        {
            let pieces = count.div_ceil(width);
            for piece in (0..pieces)
                .rev()
                .filter(|piece| pieces <= 64 && count < 2048 || pieces <= 8 || *piece == 0 || *piece == pieces - 1)
            {
                let range = piece * width * size..((piece + 1) * width).min(count) * size;
                add(&|case| {
                    case[index].bytes.drain(range.clone());
                    shape.follow(case, index);
                });
                // Strings that are compared with each other must lose the same piece.
                add(&|case| {
                    let texts = case
                        .iter_mut()
                        .enumerate()
                        .filter(|(index, _)| matches!(shape.kind(*index), Kind::Text { .. }));
                    for (_, text) in texts.filter(|(_, text)| range.end <= text.bytes.len()) {
                        drop(text.bytes.drain(range.clone()));
                    }
                });
                for byte in [plain_byte(kind), value.bytes[range.start.saturating_sub(1)], 0xff] {
                    add(&|case| case[index].bytes[range.clone()].fill(byte));
                }
            }
        }
    }
    let heavy = weight(shape, case);
    let mut lighter: Vec<_> =
        all.into_iter().map(|case| (weight(shape, &case), case)).filter(|(weight, _)| *weight < heavy).collect();
    lighter.sort();
    lighter.dedup();
    lighter.into_iter().map(|(_, case)| case).collect()
}

fn is_hang(found: &Difference) -> bool {
    found.outcomes.iter().any(|outcomes| outcomes.get(0).status() == Status::Hung)
}

/// A rough difference is on the shortest case that shows it, and a shorter one may be too rough for the original.
pub(super) fn can_shrink(found: &Difference) -> bool {
    found.manner == Manner::Usual && case::size(&found.case) <= LARGEST_BYTES
}

/// State has many values and few of them matter, so each is first tried at its plainest.
pub(super) fn plainest(pair: &mut Pair, shape: &Shape, found: &Difference) -> Result<Case> {
    let mut best = found.case.clone();
    if !shape.signature.rich || is_hang(found) {
        return Ok(best);
    }
    for index in 0..best.len() {
        let mut plainer = best.clone();
        plainer[index] = case::Value::default();
        shape.settle(&mut plainer);
        if let Shrunk::To(smaller) = first_to_differ(pair, &[plainer], found)? {
            best = smaller.case;
        }
    }
    Ok(best)
}

/// What it gives still has the outcomes of `found`. Only [`Pair::judge`] gives its own.
pub(super) fn first_to_differ(pair: &mut Pair, cases: &[Case], found: &Difference) -> Result<Shrunk<Difference>> {
    let mode = Mode::Plain { patience_ms: USUAL_MS };
    let most = if pair.sides[REBUILD].is_script() { SCRIPT_BATCH_CASES } else { BATCH_CASES };
    let count = (BATCH_BYTES / (case::size(&found.case) + 64)).clamp(1, most);
    let batch = Batch::of(&pair.signature, cases.iter().take(count));
    let ours = pair.sides[ORIGINAL].run(mode, &batch)?;
    let theirs = pair.sides[REBUILD].run(mode, &batch)?;
    for (index, case) in cases.iter().enumerate().take(batch.len()) {
        let statuses = [ours.get(index).status(), theirs.get(index).status()];
        if statuses.contains(&Status::Skipped) {
            return Ok(Shrunk::Not(index));
        }
        if pair.starves_unfitly(case, ours.get(index), theirs.get(index)) {
            continue;
        }
        if !ours.get(index).agrees(theirs.get(index)) && (is_hang(found) || !statuses.contains(&Status::Hung)) {
            return Ok(Shrunk::To(Difference { case: case.clone(), ..found.clone() }));
        }
    }
    Ok(Shrunk::Not(batch.len()))
}
