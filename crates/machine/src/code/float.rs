//! Floating point on the bits of 32-bit, 64-bit and x87 numbers.
//!
//! Every NaN that an operation makes is the same one. Compilers swap operands freely, and the payload follows them.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert, Round, Status};

use super::op::signed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Float {
    Equal,
    Less,
    LessOrEqual,
    IsNan,
    Add,
    Subtract,
    Multiply,
    Divide,
    SquareRoot,
    FromInteger,
    Resize,
    /// To an integer, or to the least integer if it does not fit, as on x86.
    Truncate,
    /// To the nearest integer that fits.
    Saturate,
    /// To a whole number, in the direction that the second operand gives by x86's numbers.
    Round,
}

/// The second operand of [`Float::Round`].
pub const NEAREST: u64 = 0;
pub const DOWN: u64 = 1;
pub const UP: u64 = 2;
pub const TOWARD_ZERO: u64 = 3;

/// Whether `operation` can be run on a number of `bits` that gives one of `out_bits`.
pub fn is_supported(operation: Float, bits: u32, out_bits: u32) -> bool {
    let is_format = |bits: u32| matches!(bits, 32 | 64 | 80);
    match operation {
        Float::FromInteger => is_format(out_bits),
        Float::Resize => is_format(bits) && is_format(out_bits),
        Float::SquareRoot => matches!(bits, 32 | 64),
        _ => is_format(bits),
    }
}

pub fn apply(operation: Float, a: u128, b: u128, bits: u32, out_bits: u32) -> u128 {
    match (operation, if operation == Float::FromInteger { out_bits } else { bits }) {
        (Float::SquareRoot, 32) => plain(Single::from_bits(f32::from_bits(a as u32).sqrt().to_bits().into())),
        (Float::SquareRoot, _) => plain(Double::from_bits(f64::from_bits(a as u64).sqrt().to_bits().into())),
        (_, 32) => apply_as::<Single>(operation, a, b, bits, out_bits),
        (_, 64) => apply_as::<Double>(operation, a, b, bits, out_bits),
        _ if operation == Float::FromInteger => apply_as::<X87DoubleExtended>(operation, a, b, bits, out_bits),
        _ => apply_as::<X87DoubleExtended>(operation, supported(a), supported(b), bits, out_bits),
    }
}

/// To the x87, a number with an exponent and no leading one is a NaN.
fn supported(number: u128) -> u128 {
    if number >> 64 & 0x7fff != 0 && number >> 63 & 1 == 0 { plain(X87DoubleExtended::NAN) } else { number }
}

trait Format: rustc_apfloat::Float + FloatConvert<Single> + FloatConvert<Double> + FloatConvert<X87DoubleExtended> {}

impl Format for Single {}
impl Format for Double {}
impl Format for X87DoubleExtended {}

fn plain<F: Format>(value: F) -> u128 {
    if value.is_nan() { F::NAN.to_bits() } else { value.to_bits() }
}

fn apply_as<F: Format>(operation: Float, a: u128, b: u128, bits: u32, out_bits: u32) -> u128 {
    let x = F::from_bits(a);
    let y = F::from_bits(b);
    match operation {
        Float::Equal => (x.partial_cmp(&y) == Some(Ordering::Equal)).into(),
        Float::Less => (x < y).into(),
        Float::LessOrEqual => (x <= y).into(),
        Float::IsNan => x.is_nan().into(),
        Float::Add => plain((x + y).value),
        Float::Subtract => plain((x - y).value),
        Float::Multiply => plain((x * y).value),
        Float::Divide => plain((x / y).value),
        Float::FromInteger => F::from_i128(signed(a, bits)).value.to_bits(),
        Float::Resize => match out_bits {
            32 => plain::<Single>(x.convert(&mut false).value),
            64 => plain::<Double>(x.convert(&mut false).value),
            _ => plain::<X87DoubleExtended>(x.convert(&mut false).value),
        },
        Float::Truncate | Float::Saturate => {
            let whole = x.to_i128(out_bits as usize);
            if operation == Float::Truncate && whole.status.contains(Status::INVALID_OP) {
                return 1 << (out_bits - 1);
            }
            whole.value.cast_unsigned()
        }
        Float::Round => {
            let directions =
                [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero];
            plain(x.round_to_integral(directions[b as usize & 3]).value)
        }
        Float::SquareRoot => unreachable!("a square root is taken natively"),
    }
}
