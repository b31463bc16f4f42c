//! Tells a wrong rebuild from one that rounds elsewhere than an original on the x87.
//!
//! The x87 keeps a value wider than its type until the compiler stores it, so two builds of one source differ. How far
//! they can is measured: the original is run again with less precision, rounding each way.

use std::ops::RangeInclusive;

use miette::Result;
use serde_json::Value as Json;

use super::case::{Case, Shape};
use super::case_text::write_outcome;
use super::pair::{Judged, ORIGINAL, Pair, REBUILD};
use super::scalar::Scalar;
use super::signature::Kind;
use super::wire::{Manner, Outcomes};

/// Double precision; and single, to the nearest, down, up and towards zero.
const CONTROL_WORDS: [u16; 5] = [0x27f, 0x07f, 0x47f, 0x87f, 0xc7f];
/// Errors may cancel in those runs, so a rebuild may be this many times as far off as the furthest.
const MARGIN: f64 = 4.0;
/// The x87's exponents are wider too, at any precision. A few products of numbers of this size fit a float.
const TAME: RangeInclusive<f64> = 1e-6..=1e6;

impl Pair {
    /// Whether rounding may be all that parts the two `outcomes`, which is then noted.
    pub(super) fn rounding_may_explain(&mut self, case: &Case, outcomes: &[Outcomes; 2]) -> Result<bool> {
        if !self.sides[ORIGINAL].constants.rounds_on_x87 {
            return Ok(false);
        }
        if self.tamed(case) == *case {
            let mut rounded = Vec::new();
            for control in CONTROL_WORDS {
                let outcome = self.run_in(ORIGINAL, Manner::X87 { control }, std::slice::from_ref(case))?;
                rounded.push(write_outcome(&self.signature, case, outcome.get(0)));
            }
            let [ours, theirs] =
                [ORIGINAL, REBUILD].map(|side| write_outcome(&self.signature, case, outcomes[side].get(0)));
            if !is_near(&ours, &theirs, &rounded.iter().collect::<Vec<_>>()) {
                return Ok(false);
            }
        }
        self.notes.rounded.get_or_insert_with(|| case.clone());
        Ok(true)
    }

    /// A difference that has nothing to do with a case's extreme numbers shows without them too.
    pub(super) fn judge_tamed(&mut self, case: &Case) -> Result<Judged> {
        let mut tamed = self.tamed(case);
        Shape::new(&self.signature).settle(&mut tamed);
        if tamed != *case
            && self.tamed(&tamed) == tamed
            && let differs @ Judged::Differs(_) = self.judge(&tamed)?
        {
            return Ok(differs);
        }
        Ok(Judged::Unsettled)
    }

    fn tamed(&self, case: &Case) -> Case {
        let widens_integers = self.sides[ORIGINAL].constants.widens_integers;
        let may_be_wild = |scalar: Scalar| scalar.is_float() || widens_integers;
        let mut case = case.clone();
        for (param, value) in self.signature.params.iter().zip(&mut case) {
            match param.kind {
                Kind::Value(scalar) if may_be_wild(scalar) => value.bits = tame(scalar, value.bits),
                Kind::Buffer { element, .. } if may_be_wild(element) => {
                    for bytes in value.bytes.chunks_exact_mut(element.size()) {
                        element.store(tame(element, element.load(bytes)), bytes);
                    }
                }
                _ => {}
            }
        }
        case
    }
}

/// An integer keeps only the leading bits that a float can hold.
fn tame(scalar: Scalar, bits: u64) -> u64 {
    if !scalar.is_float() {
        let value = scalar.int(bits);
        let unit = 1 << (value.unsigned_abs() >> f32::MANTISSA_DIGITS).checked_ilog2().map_or(0, |log| log + 1);
        return (value - value % unit) as u64;
    }
    let value = scalar.float(bits);
    if value == 0.0 || !value.is_finite() || TAME.contains(&value.abs()) {
        bits
    } else {
        scalar.float_bits(value.signum())
    }
}

/// Whether `theirs` differs from `ours` only where, and about as far as, the `rounded` outcomes do.
fn is_near(ours: &Json, theirs: &Json, rounded: &[&Json]) -> bool {
    match (ours, theirs) {
        _ if ours == theirs => true,
        (Json::Object(ours), Json::Object(theirs)) if ours.keys().eq(theirs.keys()) => ours
            .iter()
            .all(|(name, part)| is_near(part, &theirs[name], &rounded.iter().map(|it| &it[name]).collect::<Vec<_>>())),
        (Json::Array(ours), Json::Array(theirs)) if ours.len() == theirs.len() => (0..ours.len()).all(|index| {
            is_near(&ours[index], &theirs[index], &rounded.iter().map(|it| &it[index]).collect::<Vec<_>>())
        }),
        _ => match (ours.as_f64(), theirs.as_f64()) {
            (Some(ours), Some(theirs)) => {
                let distances = rounded.iter().map(|it| it.as_f64().map_or(f64::INFINITY, |it| (it - ours).abs()));
                let furthest = distances.fold(0.0, f64::max);
                furthest > 0.0 && (theirs - ours).abs() <= MARGIN * furthest
            }
            _ => rounded.iter().any(|it| *it != ours),
        },
    }
}
