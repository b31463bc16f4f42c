//! The types of single values, and how a value of each is held in 64 bits.

use serde::{Deserialize, Serialize};

/// Integers are held extended to 64 bits by their sign, and floats as their own bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Scalar {
    Int { bytes: u8, signed: bool },
    Bool,
    F32,
    F64,
}

impl Scalar {
    pub(crate) const BYTE: Self = Self::Int { bytes: 1, signed: false };

    pub(crate) fn c_name(self) -> String {
        match self {
            Self::Int { bytes, signed } => format!("{}int{}_t", if signed { "" } else { "u" }, bytes * 8),
            Self::Bool => "bool".into(),
            Self::F32 => "float".into(),
            Self::F64 => "double".into(),
        }
    }

    pub(crate) fn size(self) -> usize {
        match self {
            Self::Int { bytes, .. } => bytes.into(),
            Self::Bool => 1,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The least and greatest value of an integer type.
    pub(crate) fn limits(self) -> (i128, i128) {
        let count = 1i128 << (self.size() * 8);
        match self {
            Self::Bool => (0, 1),
            Self::Int { signed: true, .. } => (-count / 2, count / 2 - 1),
            _ => (0, count - 1),
        }
    }

    /// Cuts any 64 bits down to a value of this type.
    pub(crate) fn wrap(self, bits: u64) -> u64 {
        let spare = 64 - self.size() * 8;
        match self {
            Self::Bool => bits & 1,
            Self::Int { signed: true, .. } => ((bits << spare) as i64 >> spare) as u64,
            _ => bits << spare >> spare,
        }
    }

    /// As [`Self::wrap`], with one pattern for every NaN: the form in which results are compared.
    pub(crate) fn comparable(self, bits: u64) -> u64 {
        match self {
            Self::F32 | Self::F64 if self.float(bits).is_nan() => self.float_bits(f64::NAN),
            Self::Bool => bits & 0xff,
            _ => self.wrap(bits),
        }
    }

    pub(crate) fn int(self, bits: u64) -> i128 {
        if matches!(self, Self::Int { signed: true, .. }) { (bits as i64).into() } else { bits.into() }
    }

    pub(crate) fn float(self, bits: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            _ => self.int(bits) as f64,
        }
    }

    /// The value of this type that is nearest to `value`.
    pub(crate) fn float_bits(self, value: f64) -> u64 {
        match self {
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            _ => self.wrap(value.round() as i128 as u64),
        }
    }

    /// The value's place among all values of its type: neighbouring floats are one apart.
    pub(crate) fn rank(self, bits: u64) -> i128 {
        let sign = 1 << (self.size() * 8 - 1);
        match self.is_float() {
            true if bits & sign != 0 => -i128::from(bits & (sign - 1)),
            true => (bits & (sign - 1)).into(),
            false => self.int(bits),
        }
    }

    /// The value `steps` places further on.
    pub(crate) fn step(self, bits: u64, steps: i128) -> u64 {
        let rank = self.rank(bits).wrapping_add(steps);
        let sign = 1 << (self.size() * 8 - 1);
        match self.is_float() {
            true => (rank.unsigned_abs() as u64 & (sign - 1)) | if rank < 0 { sign } else { 0 },
            false => self.wrap(rank as u64),
        }
    }

    pub(crate) fn load(self, bytes: &[u8]) -> u64 {
        let mut word = [0; 8];
        word[..self.size()].copy_from_slice(&bytes[..self.size()]);
        self.wrap(u64::from_le_bytes(word))
    }

    pub(crate) fn store(self, bits: u64, bytes: &mut [u8]) {
        bytes[..self.size()].copy_from_slice(&bits.to_le_bytes()[..self.size()]);
    }
}

/// A decimal or `0x` integer, with an optional sign and `_` between digits.
pub(crate) fn parse_int(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.as_str()), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    Some(sign * i128::from(magnitude.ok()?))
}
