//! The few operations that every instruction is made of, and what each computes.

use super::float::{self, Float};

/// Some bytes of the register file, the least significant first on every processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub at: u32,
    pub size: u8,
}

impl Slot {
    pub fn bytes(self) -> std::ops::Range<usize> {
        self.at as usize..self.at as usize + usize::from(self.size)
    }

    pub fn part(self, skipped: u8, size: u8) -> Self {
        Self { at: self.at + u32::from(skipped), size }
    }

    pub fn low(self, size: u8) -> Self {
        self.part(0, size.min(self.size))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.bytes().start < other.bytes().end && other.bytes().start < self.bytes().end
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Slot(Slot),
    Number { value: u64, size: u8 },
}

impl Operand {
    /// The second operand of an operation that has one.
    pub const NONE: Self = Self::Number { value: 0, size: 1 };

    pub fn size(self) -> u8 {
        match self {
            Self::Slot(Slot { size, .. }) | Self::Number { size, .. } => size,
        }
    }

    pub fn bits(self) -> u32 {
        u32::from(self.size()) * 8
    }

    pub fn slot(self) -> Option<Slot> {
        if let Self::Slot(slot) = self { Some(slot) } else { None }
    }

    pub fn number(self) -> Option<u64> {
        if let Self::Number { value, .. } = self { Some(value) } else { None }
    }

    pub fn part(self, skipped: u8, size: u8) -> Self {
        match self {
            Self::Slot(slot) => Self::Slot(slot.part(skipped, size)),
            Self::Number { value, .. } => {
                let rest = value.checked_shr(u32::from(skipped) * 8).unwrap_or(0);
                Self::Number { value: rest & mask(u32::from(size) * 8) as u64, size }
            }
        }
    }
}

impl From<Slot> for Operand {
    fn from(slot: Slot) -> Self {
        Self::Slot(slot)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Also cuts a value short, or fills it up with zeros.
    Copy,
    SignExtend,
    Add,
    Subtract,
    Multiply,
    Divide,
    SignedDivide,
    Remainder,
    SignedRemainder,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    SignedLess,
    SignedLessOrEqual,
    Carry,
    SignedCarry,
    SignedBorrow,
    CountOnes,
    LeadingZeros,
    Float(Float),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Compute {
        kind: Kind,
        out: Slot,
        a: Operand,
        b: Operand,
    },
    Load {
        out: Slot,
        address: Operand,
    },
    Store {
        address: Operand,
        value: Operand,
    },
    /// To another op, by its index.
    Jump(usize),
    Branch {
        condition: Operand,
        when: bool,
        to: usize,
    },
    /// A jump through one of the function's tables, by its index.
    Switch {
        to: Operand,
        table: usize,
    },
    Call {
        to: Operand,
    },
    /// A jump out of the function: a call whose callee returns in its place.
    Leave {
        to: Operand,
    },
    Return {
        to: Operand,
    },
    /// An atomic access or a fence, at which other threads see memory and change it.
    Barrier,
    /// A system call. It cannot be run.
    System,
    Trap,
    /// The instruction cannot be run.
    Unknown,
    Nothing,
}

impl Op {
    pub fn output(&self) -> Option<Slot> {
        match self {
            Self::Compute { out, .. } | Self::Load { out, .. } => Some(*out),
            _ => None,
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = Slot> {
        let operands = match *self {
            Self::Compute { a, b, .. } | Self::Store { address: a, value: b } => [a, b],
            Self::Load { address: a, .. } | Self::Branch { condition: a, .. } => [a, Operand::NONE],
            Self::Switch { to, .. } | Self::Call { to } | Self::Leave { to } | Self::Return { to } => {
                [to, Operand::NONE]
            }
            _ => [Operand::NONE; 2],
        };
        operands.into_iter().filter_map(Operand::slot)
    }

    /// Whether the op after it can run next.
    pub fn falls_through(&self) -> bool {
        !matches!(
            self,
            Self::Jump(_) | Self::Switch { .. } | Self::Leave { .. } | Self::Return { .. } | Self::Trap | Self::Unknown
        )
    }

    pub fn target_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Jump(to) | Self::Branch { to, .. } => Some(to),
            _ => None,
        }
    }
}

#[inline]
pub fn mask(bits: u32) -> u128 {
    if bits >= 128 { u128::MAX } else { (1 << bits) - 1 }
}

#[inline]
pub fn signed(value: u128, bits: u32) -> i128 {
    (value << (128 - bits)).cast_signed() >> (128 - bits)
}

impl Kind {
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::SignedDivide | Self::Remainder | Self::SignedRemainder)
    }

    pub fn compares(self) -> bool {
        (Self::Equal..=Self::SignedLessOrEqual).contains(&self)
    }

    /// `a` has `bits` bits, and the result `out_bits`. Division by zero gives zero; the caller decides if it may happen.
    #[inline]
    pub fn apply(self, a: u128, b: u128, bits: u32, out_bits: u32) -> u128 {
        let shift = b.min(u128::from(bits)) as u32;
        let is_negative = |value: u128| value >> (bits - 1) & 1 == 1;
        let result = match self {
            Self::Copy => a,
            Self::SignExtend => signed(a, bits).cast_unsigned(),
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide | Self::SignedDivide | Self::Remainder | Self::SignedRemainder if b == 0 => 0,
            Self::Divide => a / b,
            Self::SignedDivide => signed(a, bits).wrapping_div(signed(b, bits)).cast_unsigned(),
            Self::Remainder => a % b,
            Self::SignedRemainder => signed(a, bits).wrapping_rem(signed(b, bits)).cast_unsigned(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Not => !a,
            Self::ShiftLeft => a.checked_shl(shift).unwrap_or(0),
            Self::ShiftRight => a.checked_shr(shift).unwrap_or(0),
            Self::SignedShiftRight => (signed(a, bits) >> shift.min(127)).cast_unsigned(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::SignedLess => (signed(a, bits) < signed(b, bits)).into(),
            Self::SignedLessOrEqual => (signed(a, bits) <= signed(b, bits)).into(),
            Self::Carry => (a.wrapping_add(b) & mask(bits) < a).into(),
            Self::SignedCarry => is_negative(!(a ^ b) & (a ^ a.wrapping_add(b))).into(),
            Self::SignedBorrow => is_negative((a ^ b) & (a ^ a.wrapping_sub(b))).into(),
            Self::CountOnes => a.count_ones().into(),
            Self::LeadingZeros => (a.leading_zeros() - (128 - bits)).into(),
            Self::Float(operation) => float::apply(operation, a, b, bits, out_bits),
        };
        result & mask(out_bits)
    }
}
