//! Numbers as people write them.

use super::text::{Range, Rank, Text};
use crate::tree::signed;
use crate::types::{INT, Sign, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// Whichever the number looks made in.
    Natural,
    Hexadecimal,
}

/// A number this near below zero is written as negative, whatever its type.
pub const NEAR_ZERO: i64 = 4096;

fn is_decimal(magnitude: u64, base: Base) -> bool {
    let is_round = magnitude.is_multiple_of(100) || (magnitude + 1).is_multiple_of(1000);
    magnitude < 10 || base == Base::Natural && (magnitude <= 1024 || is_round && !magnitude.is_multiple_of(0x1000))
}

/// The low `size` bytes of `value`, read by `sign`.
pub fn number(value: u64, size: u8, sign: Sign, base: Base) -> Text {
    let is_negative = sign == Sign::Signed && size <= 8 && (i64::MIN + 1..0).contains(&signed(value, size));
    let magnitude = if is_negative { signed(value, size).unsigned_abs() } else { value };
    let is_int = i32::try_from(magnitude).is_ok();
    // A hexadecimal number may be unsigned, and then has no negative.
    let is_decimal = is_negative && !is_int || i64::try_from(magnitude).is_ok() && is_decimal(magnitude, base);
    let kind = match magnitude {
        _ if is_int => INT,
        ..=0xffff_ffff if !is_decimal => Type::Integer(4, Sign::Unsigned),
        ..=0x7fff_ffff_ffff_ffff => Type::Integer(8, Sign::Signed),
        _ => Type::Integer(8, Sign::Unsigned),
    };
    let digits = if is_decimal { magnitude.to_string() } else { format!("{magnitude:#x}") };
    let range = Range { bits: 64 - (magnitude - u64::from(is_negative)).leading_zeros(), is_signed: is_negative };
    let (text, rank) = if is_negative { (format!("-{digits}"), Rank::Unary) } else { (digits, Rank::Primary) };
    Text { text, rank, kind, range, update: None }
}

pub fn letter(value: u64) -> Option<Text> {
    let text = match u8::try_from(value).ok()? {
        b'\n' => "'\\n'".into(),
        b'\t' => "'\\t'".into(),
        b'\r' => "'\\r'".into(),
        byte @ (b'\'' | b'\\') => format!("'\\{}'", char::from(byte)),
        byte @ b' '..=b'~' => format!("'{}'", char::from(byte)),
        _ => return None,
    };
    Some(Text { text, rank: Rank::Primary, kind: INT, range: Range::of(1, Sign::Signed).unsigned(), update: None })
}

impl Range {
    pub fn unsigned(self) -> Self {
        Self { is_signed: false, ..self }
    }
}
