//! One input to a function, and the rules that keep it inside its signature.

use super::scalar::Scalar;
use super::signature::{Domain, Kind, Length, Signature};

/// In [`Value::bits`] of a pointer: the pointer is null.
pub(crate) const NULL: u64 = u64::MAX;
/// A buffer starts this many bytes, at most, past an aligned address.
pub(crate) const ALIGNMENT: u64 = 64;

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Value {
    /// A scalar; or for a pointer, its distance from an aligned address, or [`NULL`].
    pub bits: u64,
    /// What a pointer points to, without a string's terminator.
    pub bytes: Vec<u8>,
}

impl Clone for Value {
    fn clone(&self) -> Self {
        Self { bits: self.bits, bytes: self.bytes.clone() }
    }

    // Reuses the allocation, which the derived one would not: the search does this for every case.
    fn clone_from(&mut self, source: &Self) {
        self.bits = source.bits;
        self.bytes.clone_from(&source.bytes);
    }
}

/// A value for each parameter.
pub(crate) type Case = Vec<Value>;

pub(crate) fn size(case: &Case) -> usize {
    case.iter().map(|value| value.bytes.len()).sum()
}

impl Domain {
    pub(crate) fn holds(self, scalar: Scalar, bits: u64) -> bool {
        match self {
            Self::Int(low, high) => (low..=high).contains(&scalar.int(bits)),
            Self::Float(low, high) => (low..=high).contains(&scalar.float(bits)),
        }
    }

    fn clamp(self, scalar: Scalar, bits: u64) -> u64 {
        match self {
            _ if self.holds(scalar, bits) => bits,
            Self::Int(low, high) => scalar.int(bits).clamp(low, high) as u64,
            Self::Float(low, high) => scalar.float_bits(if scalar.float(bits) > high { high } else { low }),
        }
    }
}

/// A signature with the ranges that generated cases keep to.
pub(crate) struct Shape {
    pub signature: Signature,
    pub ranges: Vec<Option<Domain>>,
}

impl Shape {
    pub(crate) fn new(signature: &Signature) -> Self {
        let ranges = (0..signature.params.len()).map(|index| signature.generated(index)).collect();
        Self { signature: signature.clone(), ranges }
    }

    pub(crate) fn kind(&self, index: usize) -> Kind {
        self.signature.params[index].kind
    }

    /// Makes any case a valid one: values go into their ranges, and buffers follow their lengths.
    pub(crate) fn settle(&self, case: &mut Case) {
        for (index, value) in case.iter_mut().enumerate() {
            if let Kind::Value(scalar) = self.kind(index) {
                let bits = scalar.wrap(value.bits);
                value.bits = self.ranges[index].map_or(bits, |range| range.clamp(scalar, bits));
            }
        }
        for index in 0..case.len() {
            let kind = self.kind(index);
            if !kind.is_pointer() {
                continue;
            }
            if case[index].bits == NULL && kind.is_nullable() {
                case[index].bytes.clear();
                continue;
            }
            let element = kind.scalar();
            let count = match (kind, self.ranges[index]) {
                (Kind::Buffer { length: Length::Fixed(count), .. }, _) => count,
                (Kind::Buffer { length: Length::Argument(of), .. }, _) => case[of].bits as usize,
                (_, Some(Domain::Int(low, high))) => case[index].bytes.len().clamp(low as usize, high as usize),
                _ => case[index].bytes.len(),
            };
            let value = &mut case[index];
            value.bits = value.bits % ALIGNMENT / element.size() as u64 * element.size() as u64;
            repeat_to(&mut value.bytes, count * element.size());
            match (kind, self.ranges[index]) {
                (Kind::Text { .. }, _) => {
                    for byte in value.bytes.iter_mut() {
                        *byte = (*byte).max(1);
                    }
                }
                (_, None) if element != Scalar::Bool => {}
                (_, range) => {
                    for bytes in value.bytes.chunks_exact_mut(element.size()) {
                        let bits = element.load(bytes);
                        element.store(range.map_or(bits, |range| range.clamp(element, bits)), bytes);
                    }
                }
            }
        }
        for &index in &self.signature.strings {
            let bytes = &mut case[index].bytes;
            if !bytes.contains(&0) {
                bytes.pop();
                bytes.push(0);
            }
        }
    }

    /// After a buffer was made longer or shorter, makes its length argument follow.
    pub(crate) fn follow(&self, case: &mut Case, index: usize) {
        if let Kind::Buffer { element, length: Length::Argument(of), .. } = self.kind(index) {
            case[of].bits = (case[index].bytes.len() / element.size()) as u64;
        }
    }
}

/// Cuts `bytes`, or grows them by repetition, which keeps whatever made them interesting.
pub(crate) fn repeat_to(bytes: &mut Vec<u8>, length: usize) {
    if bytes.is_empty() {
        bytes.resize(length, 0);
    }
    while bytes.len() < length {
        bytes.extend_from_within(..bytes.len().min(length - bytes.len()));
    }
    bytes.truncate(length);
}
