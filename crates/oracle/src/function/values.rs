//! Draws values, leaning towards the edges of their types and the numbers that the code holds.

use fastrand::Rng;

use super::case::{ALIGNMENT, Case, NULL, Shape, Value, repeat_to};
use super::scalar::Scalar;
use super::signature::{Domain, Kind, Length};
use super::wire::Constants;

/// Numbers seen in comparisons while running replace each other beyond this many.
const LEARNT: usize = 512;
const BYTES: &[u8] = b"\x00\x01\x7f\x80\xfe\xff\xff\xff";
const ALPHABETS: [&[u8]; 6] = [
    b"0123456789",
    b"0019.-+ eExX",
    b"azAZ09_@[`{/:",
    b" \t\n\r\\\"'%/.,=&<>a1",
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/=",
    b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xffa",
];

pub(crate) struct Values {
    pub rng: Rng,
    constants: Constants,
    learnt: Constants,
    /// The constants that could be characters.
    letters: Vec<u8>,
}

impl Values {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            constants: Constants::default(),
            learnt: Constants::default(),
            letters: Vec::new(),
        }
    }

    pub(crate) fn add_constants(&mut self, constants: &Constants) {
        self.constants.texts.extend_from_slice(&constants.texts);
        self.constants.ints.extend(&constants.ints);
        self.constants.floats.extend(&constants.floats);
        // An immediate may be a float's bits.
        let as_floats = constants.ints.iter().flat_map(|bits| [Scalar::F64.float(*bits), Scalar::F32.float(*bits)]);
        self.constants.floats.extend(as_floats.filter(|float| (1e-20..1e20).contains(&float.abs())));
        let small = constants.ints.iter().filter(|int| (**int as i64).unsigned_abs() < 256);
        self.letters.extend(small.flat_map(|int| [*int as u8, (*int as i64).unsigned_abs() as u8]));
    }

    pub(super) fn learn(&mut self, scalar: Scalar, bits: u64) {
        fn keep<T>(rng: &mut Rng, list: &mut Vec<T>, item: T) {
            if list.len() < LEARNT { list.push(item) } else { list[rng.usize(..LEARNT)] = item }
        }
        if scalar.is_float() {
            keep(&mut self.rng, &mut self.learnt.floats, scalar.float(bits));
        } else {
            keep(&mut self.rng, &mut self.learnt.ints, bits);
        }
    }

    pub(crate) fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    fn sign(&mut self) -> i128 {
        if self.rng.bool() { 1 } else { -1 }
    }

    /// Mostly nothing, else one or two either way.
    pub(super) fn nudge(&mut self) -> i128 {
        [0, 0, 0, 1, -1, 1, -1, 2, -2][self.rng.usize(..9)]
    }

    /// Every size of number is as likely as any other.
    pub(super) fn magnitude(&mut self, bits: u32) -> u64 {
        let top = self.rng.u32(..bits.max(1));
        (self.rng.u64(..) | 1 << 63) >> (63 - top)
    }

    pub(crate) fn distance(&mut self, bits: u32) -> i128 {
        self.sign() * i128::from(if self.chance(4) { 1 << self.rng.u32(..bits.max(1)) } else { self.magnitude(bits) })
    }

    pub(super) fn known_int(&mut self) -> u64 {
        let list = if self.chance(4) { &self.learnt.ints } else { &self.constants.ints };
        self.rng.choice(list).copied().unwrap_or(0)
    }

    /// One time in `one_in`, a string that the code holds.
    pub(super) fn known_text(&mut self, one_in: u32) -> Option<Vec<u8>> {
        (!self.constants.texts.is_empty() && self.chance(one_in))
            .then(|| self.rng.choice(&self.constants.texts).cloned())?
    }

    fn known_float(&mut self) -> f64 {
        let list = if self.chance(4) { &self.learnt.floats } else { &self.constants.floats };
        let known = self.rng.choice(list).copied().filter(|_| !self.chance(5));
        known.unwrap_or_else(|| self.known_int() as i64 as f64)
    }

    pub(crate) fn scalar(&mut self, scalar: Scalar, range: Option<Domain>) -> u64 {
        let mut draw = || if scalar.is_float() { self.float(scalar, range) } else { self.int(scalar, range) };
        let first = draw();
        // A few more tries, before `Shape::settle` moves it to an end of its range.
        range
            .and_then(|range| [first].into_iter().chain((0..3).map(|_| draw())).find(|bits| range.holds(scalar, *bits)))
            .unwrap_or(first)
    }

    fn int(&mut self, scalar: Scalar, range: Option<Domain>) -> u64 {
        let (low, high) = if let Some(Domain::Int(low, high)) = range { (low, high) } else { scalar.limits() };
        let bits = (128 - low.unsigned_abs().max(high.unsigned_abs()).leading_zeros()).min(64);
        let sign = if low < 0 || self.chance(8) { self.sign() } else { 1 };
        let known = i128::from(self.known_int() as i64);
        let value = match self.rng.u32(..16) {
            0 | 1 => self.rng.i128(low..=high),
            2..=4 => sign * i128::from(self.magnitude(bits)),
            5..=7 => known + self.nudge(),
            8 => -known + self.nudge(),
            9 => known * i128::from(self.magnitude(bits.min(24))) + self.nudge(),
            10 => known + sign * i128::from(self.known_int() as i64) + self.nudge(),
            11 => sign * (1 << self.rng.u32(..=bits)) + self.nudge(),
            12 => sign * self.rng.i128(0..40),
            13 => [low, high][self.rng.usize(..2)] + self.nudge(),
            // Fields packed into one word, each at an edge of its own.
            14 => (0..4).fold(0, |word, _| {
                let field = [0, 0xffff, 0x8000, 0x7fff, self.known_int().wrapping_add(self.nudge() as u64)]
                    [self.rng.usize(..5)];
                word << 16 | i128::from(field as u16)
            }),
            _ => (1 << self.rng.u32(..=bits)) - (1 << self.rng.u32(..bits.max(1))) + self.nudge(),
        };
        scalar.wrap(value as u64)
    }

    fn float(&mut self, scalar: Scalar, range: Option<Domain>) -> u64 {
        let (tiny, huge, fraction) = match scalar {
            Scalar::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into(), 23),
            _ => (f64::MIN_POSITIVE, f64::MAX, 52),
        };
        let sign = if self.chance(3) { -1.0 } else { 1.0 };
        let value = match (self.rng.u32(..16), range) {
            (0..=2 | 15, Some(Domain::Float(low, high))) if (high - low).is_finite() => {
                low + self.rng.f64() * (high - low)
            }
            (4, Some(Domain::Float(low, high))) => [low, high][self.rng.usize(..2)],
            (0, _) => return scalar.wrap(self.rng.u64(..)),
            // Any exponent, subnormals too, with few bits in the fraction: these round on ties.
            (1, _) => return scalar.wrap(self.rng.u64(..) << self.rng.u32(..=fraction)),
            (2, _) => return self.magnitude(fraction + 2) | scalar.float_bits(sign * 0.0),
            (3..=5, _) => sign * [0.0, 0.0, 1.0, 0.5, tiny, huge, f64::INFINITY, f64::NAN][self.rng.usize(..8)],
            (6..=8, _) => sign * self.known_float(),
            (9, _) => match (self.known_float(), self.known_float(), self.rng.u32(..4)) {
                (a, b, 0) => a + b,
                (a, b, 1) => a - b,
                (a, b, 2) => a * b,
                (a, b, _) => a / b,
            },
            (10, _) => sign * f64::from(self.rng.u32(..600)) / [1.0, 1.0, 2.0, 4.0, 10.0, 100.0][self.rng.usize(..6)],
            (11, _) => sign * self.magnitude(64) as f64 / [1.0, 2.0][self.rng.usize(..2)],
            (12, _) => {
                sign * 2f64.powi(if self.rng.bool() { self.rng.i32(-66..=66) } else { self.rng.i32(-1074..=1023) })
            }
            _ => sign * self.rng.f64() * 10f64.powi(self.rng.i32(-3..7)),
        };
        let bits = scalar.float_bits(value);
        match self.nudge() {
            0 => bits,
            steps => scalar.step(bits, steps),
        }
    }

    /// Mostly short, since long inputs are slow, but reaching every block size and the very end.
    pub(crate) fn length(&mut self, range: Option<Domain>) -> u64 {
        let Some(Domain::Int(low, high)) = range else { return 0 };
        let length = match self.rng.u32(..64) {
            0..=35 => low + self.rng.i128(0..=(high - low).min(20)),
            36..=51 => low + self.rng.i128(0..=(high - low).min(80)),
            52..=56 => low + self.rng.i128(0..=(high - low).min(520)),
            _ => self.scalar(Scalar::Int { bytes: 4, signed: false }, range).into(),
        };
        length.clamp(low, high) as u64
    }

    pub(crate) fn byte(&mut self) -> u8 {
        let list = match self.rng.u32(..6) {
            0 => BYTES,
            1 => ALPHABETS[self.rng.usize(..ALPHABETS.len())],
            2 | 3 => &self.letters,
            _ => &[],
        };
        let byte = self.rng.choice(list).copied().unwrap_or_else(|| self.rng.u8(..));
        if self.chance(4) { byte.wrapping_add(self.nudge() as u8) } else { byte }
    }

    /// Replaces the contents with `length` bytes of one style. A long one repeats, which is quick to make.
    pub(crate) fn fill(&mut self, element: Scalar, range: Option<Domain>, length: usize, bytes: &mut Vec<u8>) {
        let short = length.min(if self.rng.bool() { 256 } else { 64 });
        bytes.clear();
        match self.rng.u32(..12) {
            0..=2 if range.is_none() && !element.is_float() => {
                bytes.resize(length.min(4096), 0);
                self.rng.fill(bytes);
            }
            style if element.size() > 1 || range.is_some() => {
                let choices = [0; 3].map(|_| self.scalar(element, range));
                while bytes.len() < short {
                    let bits = match style % 4 {
                        0 => choices[0],
                        1 => choices[self.rng.usize(..3)],
                        2 => element.step(
                            choices[0],
                            (bytes.len() / element.size()) as i128 * element.rank(choices[1]).signum(),
                        ),
                        _ => self.scalar(element, range),
                    };
                    bytes.extend(&bits.to_le_bytes()[..element.size()]);
                }
            }
            3 | 4 => bytes.push(if self.rng.bool() { BYTES[self.rng.usize(..BYTES.len())] } else { self.byte() }),
            5 => {
                let few = [0; 4].map(|_| self.byte());
                bytes.extend((0..short).map(|_| few[self.rng.usize(..4)]));
            }
            6 => bytes.extend((0..short).map(|_| self.rng.u8(0x80..))),
            7 => {
                while bytes.len() < short {
                    let code = self.int(Scalar::Int { bytes: 4, signed: false }, Some(Domain::Int(0, 0x10_ffff)));
                    bytes.extend(char::from_u32(code as u32).unwrap_or('a').encode_utf8(&mut [0; 4]).bytes());
                }
            }
            // Numbers as text, for whatever parses them.
            9 => {
                while bytes.len() < short {
                    let number = self.int(Scalar::Int { bytes: 8, signed: true }, None) as i64;
                    bytes.extend(if self.chance(8) { format!("{number:#x}") } else { number.to_string() }.bytes());
                    bytes.push(if self.chance(3) { self.rng.digit(10) as u8 } else { self.byte() });
                }
            }
            8 => {
                for _ in 0..short {
                    bytes.push(self.byte());
                }
            }
            _ => {
                let alphabet = ALPHABETS[self.rng.usize(..ALPHABETS.len())];
                bytes.extend((0..short).map(|_| alphabet[self.rng.usize(..alphabet.len())]));
            }
        }
        repeat_to(bytes, length);
    }

    /// Draws a pointer argument anew, for the lengths that the case has.
    pub(super) fn fresh_pointer(&mut self, shape: &Shape, case: &mut Case, index: usize) {
        let kind = shape.kind(index);
        let range = shape.ranges[index];
        let (count, range) = match kind {
            Kind::Buffer { length: Length::Fixed(count), .. } => (count, range),
            Kind::Buffer { length: Length::Argument(of), .. } => (case[of].bits as usize, range),
            _ => (self.length(range) as usize, None),
        };
        self.fill(kind.scalar(), range, count * kind.scalar().size(), &mut case[index].bytes);
        if shape.signature.strings.contains(&index) {
            let end = self.rng.usize(..count);
            let zeros = if self.chance(4) { end..end + 1 } else { end..count };
            case[index].bytes[zeros].fill(0);
        }
        case[index].bits = match self.rng.u32(..16) {
            0 if kind.is_nullable() => NULL,
            0..=3 => self.rng.u64(..ALIGNMENT),
            _ => 0,
        };
    }

    pub(super) fn fresh_value(&mut self, shape: &Shape, index: usize) -> u64 {
        match shape.ranges[index] {
            range @ Some(_) if shape.signature.measures(index).is_some() => self.length(range),
            range => self.scalar(shape.kind(index).scalar(), range),
        }
    }

    pub(crate) fn fresh_case(&mut self, shape: &Shape, case: &mut Case) {
        case.resize_with(shape.ranges.len(), Value::default);
        for index in (0..case.len()).filter(|index| !shape.kind(*index).is_pointer()) {
            case[index].bits = self.fresh_value(shape, index);
        }
        for index in (0..case.len()).filter(|index| shape.kind(*index).is_pointer()) {
            self.fresh_pointer(shape, case, index);
        }
        shape.settle(case);
    }
}
