//! Small random changes to a case.

use super::case::{ALIGNMENT, Case, NULL, Shape, Value};
use super::scalar::Scalar;
use super::signature::Kind;
use super::values::Values;

/// A walk covers this many bytes at each end of a buffer.
const WALKED_BYTES: usize = 64;

/// The case with each bit of each value flipped, and each byte of each buffer made high or moved on,
/// one at a time. Chance alone is slow to hit the one byte that matters in a case with structure.
pub(super) fn walk(shape: &Shape, case: &Case) -> Vec<Case> {
    let mut steps = Vec::new();
    for (index, value) in case.iter().enumerate() {
        let mut step = |change: &dyn Fn(&mut Value)| {
            let mut changed = case.clone();
            change(&mut changed[index]);
            shape.settle(&mut changed);
            steps.push(changed);
        };
        if let (Kind::Value(scalar), None) = (shape.kind(index), shape.signature.measures(index)) {
            for bit in 0..scalar.size() * 8 {
                step(&|value| value.bits ^= 1 << bit);
            }
        }
        for at in (0..value.bytes.len()).filter(|at| *at < WALKED_BYTES || value.bytes.len() - at <= WALKED_BYTES) {
            step(&|value| value.bytes[at] ^= 0x80);
            step(&|value| value.bytes[at] = value.bytes[at].wrapping_add(1));
        }
    }
    steps
}

impl Values {
    /// Makes one to four changes. `other` is another case, to borrow from.
    pub(crate) fn mutate(&mut self, shape: &Shape, case: &mut Case, other: &Case) {
        if case.is_empty() {
            return;
        }
        for _ in 0..[1, 1, 1, 1, 2, 2, 3, 4][self.rng.usize(..8)] {
            let index = self.rng.usize(..case.len());
            match shape.kind(index) {
                _ if self.chance(16) => {
                    case[index].clone_from(&other[index]);
                    shape.follow(case, index);
                }
                Kind::Value(scalar) => case[index].bits = self.mutate_value(shape, case, index, scalar),
                _ => self.mutate_pointer(shape, case, index, &other[index].bytes),
            }
            shape.settle(case);
        }
    }

    fn mutate_value(&mut self, shape: &Shape, case: &Case, index: usize, scalar: Scalar) -> u64 {
        let bits = case[index].bits;
        let peer = self.rng.usize(..case.len());
        if shape.signature.measures(index).is_some() {
            return match self.rng.u32(..8) {
                0..=2 => self.fresh_value(shape, index),
                3 => bits.saturating_add(self.known_int() % 8192),
                4 => [bits / 2, bits * 2][self.rng.usize(..2)],
                _ => (i128::from(bits) + self.distance(bits.max(16).ilog2() + 1)).max(0) as u64,
            };
        }
        match (self.rng.u32(..12), shape.kind(peer)) {
            (0..=3, _) => self.fresh_value(shape, index),
            (4, Kind::Value(theirs)) => {
                let value = theirs.float(case[peer].bits) * [1.0, 1.0, -1.0][self.rng.usize(..3)];
                let copy = if theirs.is_float() || scalar.is_float() || self.chance(4) {
                    scalar.float_bits(value)
                } else {
                    case[peer].bits
                };
                scalar.step(scalar.wrap(copy), self.nudge())
            }
            _ => self.vary(scalar, bits),
        }
    }

    /// A value near `bits`, in one sense or another.
    fn vary(&mut self, scalar: Scalar, bits: u64) -> u64 {
        let width = scalar.size() as u32 * 8;
        let value = scalar.float(bits);
        let varied = match (self.rng.u32(..10), scalar.is_float()) {
            (0 | 1, _) => scalar.step(bits, [1, -1, 1, -1, 2, -2][self.rng.usize(..6)]),
            (2..=5, _) => scalar.step(bits, self.distance(width)),
            (6, _) => bits ^ 1 << self.rng.u32(..width),
            (7, true) => scalar.float_bits(
                [-value, value.round(), value.floor() + 0.5, value * 2.0, value / 2.0][self.rng.usize(..5)],
            ),
            (8, true) => bits & u64::MAX << self.rng.u32(..width * 3 / 4),
            (_, true) => scalar.float_bits(value + self.distance(12) as f64 / 4.0),
            (7, false) => [bits.wrapping_neg(), !bits, bits << 1, bits >> 1, bits.swap_bytes() >> (64 - width)]
                [self.rng.usize(..5)],
            (8, false) => {
                let field = [0xff, 0xffff, 0xffff_ffff][self.rng.usize(..3)];
                let shift = self.rng.u32(..width / 8) * 8;
                let with = [0, u64::MAX, self.known_int()][self.rng.usize(..3)];
                bits & !(field << shift) | (with & field) << shift
            }
            (_, false) => bits.wrapping_add(self.known_int().wrapping_mul([1, u64::MAX][self.rng.usize(..2)])),
        };
        scalar.wrap(varied)
    }

    /// Where to change a buffer: anywhere, but more often near its ends.
    pub(super) fn position(&mut self, count: usize) -> usize {
        match self.rng.u32(..4) {
            0 => self.rng.usize(..count.min(16)),
            1 => count - 1 - self.rng.usize(..count.min(16)),
            _ => self.rng.usize(..count),
        }
    }

    fn mutate_pointer(&mut self, shape: &Shape, case: &mut Case, index: usize, other: &[u8]) {
        let kind = shape.kind(index);
        let peer = self.rng.usize(..case.len());
        let element = kind.scalar();
        let size = kind.scalar().size();
        let count = case[index].bytes.len() / size;
        let choice = self.rng.u32(..24);
        if choice < 2 || case[index].bits == NULL {
            return self.fresh_pointer(shape, case, index);
        }
        if choice < 4 && peer != index && shape.kind(peer).is_pointer() {
            // Two buffers that agree for a while are what a comparison needs in order to go deep.
            let shared = if self.rng.bool() { usize::MAX } else { self.rng.usize(..=case[peer].bytes.len()) };
            let start = case[peer].bytes[..shared.min(case[peer].bytes.len())].to_vec();
            let end = shared.min(case[index].bytes.len());
            case[index].bytes.splice(..end, start);
            return shape.follow(case, index);
        }
        let at = self.position(count + 1) * size;
        let bits = if self.chance(8) { 9 } else { 3 };
        let run = self.magnitude(bits) as usize * size;
        let bytes = &mut case[index].bytes;
        let end = (at + run).min(bytes.len());
        let mut piece = Vec::new();
        match choice {
            _ if let Some(text) = self.known_text(10).filter(|_| size == 1) => {
                let replaced = [0..bytes.len(), at..at, at..(at + text.len()).min(bytes.len())];
                bytes.splice(replaced[self.rng.usize(..3)].clone(), text);
            }
            // Zeros leave sums and most state as they are.
            23 => drop(bytes.splice(at..at, vec![0; run])),
            4 => case[index].bits = self.rng.u64(..ALIGNMENT),
            5 | 6 => drop(bytes.drain(at..end)),
            7 => bytes.truncate(at),
            8 => drop(bytes.splice(at.., other.get(at..).unwrap_or(other).iter().copied())),
            9 => {
                let to = self.position(count + 1) * size;
                piece.extend(&bytes[at..end]);
                bytes.splice(to..to, piece);
            }
            10..=14 => {
                self.fill(element, shape.ranges[index].filter(|_| size > 1), run, &mut piece);
                let replaced = if self.rng.bool() { at..at } else { at..end };
                // The same change in a neighbouring string keeps the two in step.
                let twin = (peer != index && matches!(shape.kind(peer), Kind::Text { .. }) && self.chance(2))
                    .then(|| piece.clone());
                bytes.splice(replaced, piece);
                if let Some(twin) = twin.filter(|_| at <= case[peer].bytes.len()) {
                    case[peer].bytes.splice(at..at, twin);
                }
            }
            _ if count == 0 => self.fill(element, None, size, bytes),
            15..=18 if size == 1 => bytes[self.position(count)] = self.byte(),
            _ => {
                let word = if size > 1 {
                    element
                } else {
                    Scalar::Int { bytes: 1 << self.rng.u32(..=count.ilog2().min(3)), signed: false }
                };
                let at = self.position((bytes.len() - word.size()) / size + 1) * size;
                let place = &mut bytes[at..at + word.size()];
                let big_endian = size == 1 && self.chance(4);
                if big_endian {
                    place.reverse();
                }
                let bits = if self.rng.bool() { self.scalar(word, None) } else { self.vary(word, word.load(place)) };
                word.store(bits, place);
                if big_endian {
                    place.reverse();
                }
            }
        }
        shape.follow(case, index);
    }
}
