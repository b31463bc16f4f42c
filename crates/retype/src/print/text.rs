//! An expression as text, with what C makes of it.

use crate::types::{Sign, Type};

/// How tightly it binds, the tightest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Primary,
    Unary,
    Product,
    Sum,
    Shift,
    Relation,
    Equality,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Choice,
    Assignment,
    Comma,
}

/// The integers below two to the power of `bits`, and perhaps their negatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub bits: u32,
    pub is_signed: bool,
}

/// For an integer, the number that C gives has the wanted bits as its low bits. It may be of any size and sign.
#[derive(Clone, Debug)]
pub struct Text {
    pub text: String,
    pub rank: Rank,
    pub kind: Type,
    pub range: Range,
    /// The left operand, the operator and the right operand, where it could follow an `=`.
    pub update: Option<(String, &'static str, String)>,
}

impl Range {
    pub const TRUTH: Self = Self { bits: 1, is_signed: false };
    pub const ANY: Self = Self { bits: 256, is_signed: true };

    pub fn of(size: u8, sign: Sign) -> Self {
        let is_signed = sign == Sign::Signed;
        Self { bits: (u32::from(size) * 8).saturating_sub(is_signed.into()), is_signed }
    }

    pub fn is_within(self, other: Self) -> bool {
        self.bits <= other.bits && (other.is_signed || !self.is_signed)
    }

    /// Of either, with `more` bits.
    pub fn joined(self, other: Self, more: u32) -> Self {
        Self { bits: self.bits.max(other.bits) + more, is_signed: self.is_signed || other.is_signed }
    }
}

impl Text {
    /// In brackets, unless it binds at least as tightly as `rank`.
    pub fn within(&self, rank: Rank) -> String {
        if self.rank <= rank { self.text.clone() } else { format!("({})", self.text) }
    }
}

fn rank_of(symbol: &str) -> Rank {
    match symbol {
        "*" | "/" | "%" => Rank::Product,
        "+" | "-" => Rank::Sum,
        "<<" | ">>" => Rank::Shift,
        "==" | "!=" => Rank::Equality,
        "&" => Rank::BitAnd,
        "^" => Rank::BitXor,
        "|" => Rank::BitOr,
        "&&" => Rank::And,
        "||" => Rank::Or,
        _ => Rank::Relation,
    }
}

/// Brackets go wherever a reader might doubt C's order.
pub fn binary(a: &Text, symbol: &'static str, b: &Text, kind: Type, range: Range) -> Text {
    let rank = rank_of(symbol);
    let inner = match rank {
        Rank::Sum => Rank::Product,
        Rank::Relation | Rank::Equality => Rank::Shift,
        Rank::And | Rank::Or => Rank::Equality,
        _ => Rank::Unary,
    };
    let is_comparison = matches!(rank, Rank::Relation | Rank::Equality);
    let is_logical = matches!(rank, Rank::And | Rank::Or);
    let left = if a.rank == rank && !is_comparison { a.text.clone() } else { a.within(inner) };
    let right = if b.rank == rank && is_logical { b.text.clone() } else { b.within(inner) };
    let update = (!is_comparison && !is_logical).then(|| (a.text.clone(), symbol, b.within(Rank::Choice)));
    Text { text: format!("{left} {symbol} {right}"), rank, kind, range, update }
}
