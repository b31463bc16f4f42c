//! Draws and varies values of a type, leaning towards its edges and towards what both sources hold.

use std::mem::discriminant;

use fastrand::Rng;

use super::pattern::Pattern;
use super::source::Constant;
use super::types::{Field, LONGEST, Names, Range, Type};
use super::value::Value;

/// Past this depth, whatever may be left out is.
const SHALLOW: usize = 4;
const DEEPEST: usize = 24;
const MOST_KNOWN: usize = 4000;
const MOST_RECENT: usize = 16;
/// Numbers that may be limits on a text's length. A longer text could take a right function too many steps.
const LIMITS: std::ops::RangeInclusive<f64> = 40.0..=10_000.0;
const SAFE: f64 = 9_007_199_254_740_991.0;
const EDGES: [f64; 16] = [
    0.0,
    0.0,
    0.0,
    1.0,
    1.0,
    0.5,
    0.1,
    1e21,
    1e-7,
    SAFE,
    2147483648.0,
    4294967296.0,
    f64::MAX,
    5e-324,
    f64::INFINITY,
    f64::NAN,
];
/// Code that takes a number often has a branch for one of these.
pub(super) const ODD_NUMBERS: [f64; 6] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, f64::MAX, SAFE + 1.0];
const ASCII: &[u8] = b"  \t\n\r\0.,-_/\\:;=&?#%+*'\"<>()[]{}|$@`~^!\x7f0019azAZ";
const UNUSUAL: [&str; 18] = [
    "é",
    "É",
    "ß",
    "İ",
    "ſ",
    "e\u{301}",
    "\u{80}",
    "ÿ",
    "\u{a0}",
    "Ā",
    "\u{7ff}",
    "\u{800}",
    "\u{2028}",
    "中",
    "\u{feff}",
    "\u{ffff}",
    "😀",
    "\u{10ffff}",
];
/// Texts on which the ways to read a number part company.
const NUMERALS: &str = "0 -0 -0.0 +1 1. .5 -.5 01 08 1e3 1E-2 0x1f 0b1 1_0 1,5 NaN Infinity -Infinity 9007199254740993";
/// Letters, each with one outside ASCII that some changes of case turn into it.
const TWINS: [(u8, u16); 3] = [(b's', 0x17f), (b'k', 0x212a), (b'i', 0x131)];
const KEYS: [&str; 12] = ["a", "b", "a", "b", "c", "0", "1", "", "length", "constructor", "__proto__", "toString"];
/// Names that a lookup finds on a prototype: that of every object, and then those of arrays, functions and maps.
pub(super) const INHERITED: [&str; 11] = [
    "constructor",
    "__proto__",
    "toString",
    "valueOf",
    "hasOwnProperty",
    "isPrototypeOf",
    "length",
    "push",
    "prototype",
    "name",
    "size",
];

pub(super) struct Generator<'a> {
    pub rng: Rng,
    names: &'a Names,
    numbers: Vec<f64>,
    texts: Vec<Vec<u16>>,
    /// How many of the texts, and of the numbers, [`Self::sweep`] has used.
    swept: [usize; 2],
    patterns: Vec<Pattern>,
    /// Constants to use far more than the rest, for now.
    pub focus: Vec<Constant>,
    /// What this case already holds: functions often care whether two of their inputs are equal.
    recent: Vec<Value>,
    any: Vec<Type>,
}

pub(super) fn is_letter(unit: &u16) -> bool {
    u8::try_from(*unit).is_ok_and(|byte| byte.is_ascii_alphanumeric())
}

fn lengths(range: Range) -> (usize, usize) {
    range.map_or((0, LONGEST as usize), |(low, high)| (low as usize, high.min(LONGEST) as usize))
}

impl<'a> Generator<'a> {
    pub(super) fn new(seed: u64, names: &'a Names) -> Self {
        let text = Type::Text(None);
        let record = Type::Object(Vec::new(), Some(Box::new(Type::Any)));
        let mut any = vec![Type::Only(Value::Undefined), Type::Only(Value::Null), Type::boolean(), Type::BigInt(None)];
        any.extend([
            Type::whole(0.0, 4e12).made("Date"),
            Type::Array(Box::new(Type::Any), Some((1.0, 2.0))).made("function"),
        ]);
        any.extend(
            [Type::NUMBER, text.clone(), Type::NUMBER, text, Type::Any.array(), record]
                .iter()
                .cycle()
                .take(18)
                .cloned(),
        );
        let (numbers, patterns, focus, recent) = Default::default();
        let texts = NUMERALS.split(' ').chain(INHERITED).map(|text| text.encode_utf16().collect()).collect();
        Self { rng: Rng::with_seed(seed), names, numbers, texts, swept: [0; 2], patterns, focus, recent, any }
    }

    pub(super) fn learn(&mut self, constant: &Constant) {
        fn keep<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) {
            list.extend((list.len() < MOST_KNOWN && !list.contains(item)).then(|| item.clone()));
        }
        match constant {
            Constant::Number(number) if number.is_finite() => keep(&mut self.numbers, number),
            Constant::Number(_) => {}
            Constant::Text(text) => keep(&mut self.texts, &text.encode_utf16().collect()),
            Constant::Pattern(pattern) => keep(&mut self.patterns, pattern),
        }
    }

    /// A case for each text that has been learnt since the last time, for a text just longer than each large number,
    /// and for each odd number. Chance would take long to try every key of a table, or to pass a limit.
    pub(super) fn sweep(&mut self, of: &Type) -> Vec<Value> {
        let [texts, numbers] = std::mem::replace(&mut self.swept, [self.texts.len(), self.numbers.len()]);
        let limits = self.numbers[numbers..].iter().filter(|number| LIMITS.contains(*number));
        let long = limits.map(|limit| (u16::from(b'a')..=u16::from(b'z')).cycle().take(*limit as usize + 2).collect());
        let mut all: Vec<Value> = self.texts[texts..].iter().cloned().chain(long).map(Value::Text).collect();
        if texts == 0 {
            all.splice(..0, ODD_NUMBERS.map(Value::Number));
        }
        let holding = |value: Value| {
            (0..8).find_map(|_| {
                let others =
                    |part: &Value| Vec::from_iter((discriminant(part) == discriminant(&value)).then(|| value.clone()));
                let cases = self.fresh(of, 0).variants(12, others);
                self.rng.choice(cases)
            })
        };
        all.into_iter().filter_map(holding).collect()
    }

    /// The ranges of characters in the regular expressions of both sources.
    pub(super) fn ranges(&self) -> Vec<(u32, u32)> {
        self.patterns.iter().flat_map(Pattern::ranges).collect()
    }

    /// The texts of both sources that are one character, and no letter or digit.
    pub(super) fn separators(&self) -> Vec<u16> {
        let single = self.texts.iter().filter(|text| text.len() == 1).map(|text| text[0]);
        single.filter(|unit| !is_letter(unit)).collect()
    }

    /// More often one of the first, which every object has.
    fn inherited(&mut self) -> Vec<u16> {
        let index = self.rng.usize(..INHERITED.len()).min(self.rng.usize(..INHERITED.len()));
        INHERITED[index].encode_utf16().collect()
    }

    pub(super) fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    fn known_number(&mut self) -> f64 {
        match self.rng.choice(&self.focus) {
            Some(Constant::Number(number)) if self.rng.bool() => *number,
            _ => self.rng.choice(&self.numbers).copied().unwrap_or(2.0),
        }
    }

    fn known_text(&mut self) -> Vec<u16> {
        match self.rng.choice(&self.focus) {
            Some(Constant::Text(text)) if self.rng.bool() => text.encode_utf16().collect(),
            _ => self.rng.choice(&self.texts).cloned().unwrap_or_default(),
        }
    }

    fn near(&mut self, number: f64) -> f64 {
        [number, number, number, number + 1.0, number - 1.0, number + 0.5, number.next_up(), number.next_down()]
            [self.rng.usize(..8)]
    }

    fn any_number(&mut self) -> f64 {
        let size = match self.rng.u32(..20) {
            0..=3 => f64::from(self.rng.u32(..6)),
            4 | 5 => f64::from(self.rng.u32(..130)),
            6..=8 => {
                let known = self.known_number();
                self.near(known)
            }
            9 | 10 => {
                let multiple = self.known_number() * f64::from(self.rng.u32(1..12)) / 2.0;
                self.near(multiple)
            }
            11 => self.known_number() * self.known_number(),
            12 | 13 => EDGES[self.rng.usize(..EDGES.len())],
            14 => {
                let power =
                    if self.rng.bool() { 2f64.powi(self.rng.i32(0..55)) } else { 10f64.powi(self.rng.i32(-8..23)) };
                self.near(power)
            }
            15 => (self.rng.f64() * 2f64.powi(self.rng.i32(1..54))).floor(),
            16 => f64::from(self.rng.u32(..2000)) / [2.0, 4.0, 10.0, 100.0, 1000.0][self.rng.usize(..5)],
            17 => self.rng.f64() * self.known_number() * 2.0,
            _ => self.rng.f64() * 10f64.powi(self.rng.i32(-3..13)),
        };
        if self.chance(4) { -size } else { size }
    }

    fn fit(&mut self, number: f64, whole: bool, range: Range) -> f64 {
        let Some((low, high)) = range.or(whole.then_some((-SAFE, SAFE))) else { return number };
        let number = match self.rng.u32(..6) {
            _ if (low..=high).contains(&number) => number,
            0 => low,
            1 => high,
            _ => (low + self.rng.f64() * (high - low)).clamp(low, high),
        };
        // Adding zero turns a negative zero into a plain one.
        if whole { number.round() + 0.0 } else { number }
    }

    fn number(&mut self, whole: bool, range: Range) -> f64 {
        let number = if range.is_some() && self.chance(3) { f64::NAN } else { self.any_number() };
        self.fit(number, whole, range)
    }

    fn length(&mut self, range: Range, depth: usize) -> usize {
        let (least, most) = lengths(range);
        let more = match self.rng.u32(..64) {
            _ if depth > SHALLOW => 0,
            0 if depth <= 1 => {
                Some(self.known_number().abs() as usize).filter(|it| *it < 1100).unwrap_or(300) + self.rng.usize(..2)
            }
            1 if depth <= 1 && range.is_some() => most.min(5000),
            2..=7 if depth <= 1 => self.rng.usize(..40),
            _ => self.rng.usize(..=[6, 6, 4, 2, 2][depth]),
        };
        (least + more).min(most)
    }

    fn piece(&mut self, text: &mut Vec<u16>) {
        match self.rng.u32(..16) {
            0..=2 if !self.patterns.is_empty() => {
                self.patterns[self.rng.usize(..self.patterns.len())].sample(&mut self.rng, text)
            }
            0..=4 => text.extend(self.known_text()),
            5 => text.extend(
                Some(self.any_number().to_string()).filter(|it| it.len() < 30).unwrap_or("1e3".into()).encode_utf16(),
            ),
            6..=8 => {
                for _ in 0..self.rng.usize(1..6) {
                    text.push(self.rng.lowercase() as u16);
                }
            }
            9 => text.push(self.rng.uppercase() as u16),
            10 => text.extend(UNUSUAL[self.rng.usize(..UNUSUAL.len())].encode_utf16()),
            11 if self.chance(4) => text.push([0xd800, 0xdbff, 0xdc00, 0xdfff, self.rng.u16(..)][self.rng.usize(..5)]),
            11 => text.push((self.known_number() + f64::from(self.rng.i32(-1..=1))) as u16),
            12 => text.push(self.rng.u16(..0x100)),
            _ => text.push(ASCII[self.rng.usize(..ASCII.len())].into()),
        }
    }

    fn fit_text(&mut self, mut text: Vec<u16>, range: Range) -> Value {
        let (least, most) = lengths(range);
        while text.len() < least {
            self.piece(&mut text);
        }
        text.truncate(most);
        Value::Text(text)
    }

    fn text(&mut self, range: Range, depth: usize) -> Value {
        let mut text = Vec::new();
        match self.rng.u32(..8) {
            0..=2 if !self.patterns.is_empty() => {
                self.patterns[self.rng.usize(..self.patterns.len())].sample(&mut self.rng, &mut text);
                if self.chance(3) {
                    self.edit(&mut text);
                }
            }
            3 => text = self.known_text(),
            4 if self.chance(3) => text = self.inherited(),
            _ => {
                for _ in 0..self.length(range, depth) {
                    self.piece(&mut text);
                }
            }
        }
        self.fit_text(text, range)
    }

    fn edit(&mut self, text: &mut Vec<u16>) {
        let at = [0, text.len(), self.rng.usize(..=text.len()), self.rng.usize(..=text.len())][self.rng.usize(..4)];
        let end = (at + self.rng.usize(1..4)).min(text.len());
        let mut piece = Vec::new();
        self.piece(&mut piece);
        let flip = |unit: &mut u16| {
            *unit ^= if u8::try_from(*unit).is_ok_and(|it| it.is_ascii_alphabetic()) { 0x20 } else { 0 }
        };
        match self.rng.u32(..16) {
            // A word of a text is often looked up, as in a template or a query.
            15 => {
                let start = at - text[..at].iter().rev().take_while(|unit| is_letter(unit)).count();
                let end = at + text[at..].iter().take_while(|unit| is_letter(unit)).count();
                text.splice(start..end, self.inherited());
            }
            0..=2 => drop(text.splice(at..at, piece)),
            12 | 13 => text.insert(at, [0x20, 0x20, 10, 10, 9, 13, 0xa0, 0xfeff][self.rng.usize(..8)]),
            14 => {
                for unit in text.iter_mut() {
                    *unit = TWINS.iter().find(|(plain, _)| u16::from(*plain) == *unit | 0x20).map_or(*unit, |it| it.1);
                }
            }
            3 => drop(text.splice(at..end, piece)),
            4 | 5 => drop(text.drain(at..end)),
            6 => text.truncate(at.min(text.len().saturating_sub(1))),
            7 => {
                for unit in text.iter_mut() {
                    flip(unit);
                }
            }
            8 => {
                for unit in &mut text[at..end] {
                    flip(unit);
                }
            }
            9 => {
                for unit in text[at..end].iter_mut().take(1) {
                    *unit = unit.wrapping_add([1, 0xffff][self.rng.usize(..2)]);
                }
            }
            10 if text.len() < 200 => text.extend_from_within(..),
            _ => drop(text.splice(at..at, text[at..end].to_vec())),
        }
    }

    fn key(&mut self) -> String {
        match self.rng.u32(..8) {
            0..=3 => KEYS[self.rng.usize(..KEYS.len())].into(),
            4..=6 => String::from_utf16_lossy(&self.known_text()),
            _ => {
                let mut text = Vec::new();
                for _ in 0..2 {
                    self.piece(&mut text);
                }
                String::from_utf16_lossy(&text)
            }
        }
    }

    fn add_key(&mut self, fields: &[Field], of: &Type, object: &mut Vec<(String, Value)>, depth: usize) {
        let key = self.key();
        if object.iter().all(|(name, _)| *name != key) && fields.iter().all(|field| field.name != key) {
            if self.recent.len() < MOST_RECENT {
                self.recent.push(Value::text(&key));
            }
            object.push((key, self.fresh(of, depth + 1)));
        }
    }

    fn field(&mut self, field: &Field, depth: usize) -> Option<Value> {
        match self.rng.u32(..12) {
            _ if field.optional && depth > SHALLOW => None,
            0..=3 if field.optional => None,
            4 if field.optional && !field.name.starts_with('$') => Some(Value::Undefined),
            _ => Some(self.fresh(&field.of, depth + 1)),
        }
    }

    /// A case has depth 0.
    pub(super) fn fresh(&mut self, of: &Type, depth: usize) -> Value {
        if depth == 0 {
            self.recent.clear();
        }
        let again = self.rng.choice(&self.recent).filter(|it| self.rng.u32(..6) == 0 && of.holds(it, self.names));
        if let Some(again) = again {
            return again.clone();
        }
        let value = match of {
            // A type that has no finite value ends here, in a case that does not fit it.
            _ if depth > DEEPEST => return Value::Undefined,
            Type::Any => {
                let of = self.any[self.rng.usize(..if depth > SHALLOW { 4 } else { self.any.len() })].clone();
                return self.fresh(&of, depth);
            }
            Type::Union(_) | Type::Named(_) => {
                let members = of.members(self.names);
                let one = members[self.rng.usize(..members.len())];
                let other = members[self.rng.usize(..members.len())];
                let nests = |of: &Type| matches!(of, Type::Object(..) | Type::Tuple(_));
                let plain = members.iter().find(|it| depth > SHALLOW && nests(one) && !nests(it));
                // A type with one value needs fewer turns.
                return self.fresh(plain.unwrap_or(if matches!(one, Type::Only(_)) { &other } else { &one }), depth);
            }
            Type::Only(value) => return value.clone(),
            Type::Number { whole, range } => Value::Number(self.number(*whole, *range)),
            Type::BigInt(None) if self.chance(4) => Value::BigInt(self.rng.i128(..) >> self.rng.u32(..128)),
            Type::BigInt(range) => Value::BigInt(self.number(true, *range) as i128),
            Type::Text(range) => self.text(*range, depth),
            Type::Array(of, range) => {
                Value::Array((0..self.length(*range, depth)).map(|_| self.fresh(of, depth + 1)).collect())
            }
            Type::Tuple(types) => Value::Array(types.iter().map(|of| self.fresh(of, depth + 1)).collect()),
            Type::Object(fields, rest) => {
                let mut object =
                    fields.iter().filter_map(|it| Some((it.name.clone(), self.field(it, depth)?))).collect();
                for of in rest.iter() {
                    for _ in 0..self.length(None, depth.max(2)) {
                        self.add_key(fields, of, &mut object, depth);
                    }
                }
                Value::Object(object)
            }
            Type::Made(maker, of) => Value::Made(maker.clone(), Box::new(self.fresh(of, depth.max(1)))),
        };
        let value = self.with_twins(&value).filter(|twinned| of.holds(twinned, self.names)).unwrap_or(value);
        if self.recent.len() < MOST_RECENT && value.count() < 16 {
            self.recent.push(value.clone());
        }
        value
    }

    /// Now and then, makes two of a value's texts differ in their last unit alone. Long numerals that do so are one
    /// number, which parts those who compare them as text from those who convert them.
    fn with_twins(&mut self, value: &Value) -> Option<Value> {
        let texts = |value: &Value| match value {
            Value::Array(items) => items.iter().filter(|it| matches!(it, Value::Text(_))).count(),
            Value::Object(fields) => fields.iter().filter(|it| matches!(it.1, Value::Text(_))).count(),
            _ => 0,
        };
        let mut twinned = (texts(value) >= 2 && self.chance(12)).then(|| value.clone())?;
        let parts: Vec<&mut Value> = match &mut twinned {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.iter_mut().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        };
        let mut texts = parts.into_iter().filter_map(|it| if let Value::Text(text) = it { Some(text) } else { None });
        let one = texts.next()?;
        let other = texts.next()?;
        if self.rng.bool() {
            *one = (0..self.rng.usize(16..24)).map(|_| self.rng.u16(0x31..0x39)).collect();
        }
        other.clone_from(one);
        let last = other.last_mut()?;
        *last = last.wrapping_add([1, 0xffff][self.rng.usize(..2)]);
        Some(twinned)
    }

    /// Makes one change.
    pub(super) fn mutate(&mut self, of: &Type, value: &mut Value, depth: usize) {
        match (of, &mut *value) {
            _ if depth > 0 && self.chance(6) => *value = self.fresh(of, depth),
            (Type::Any | Type::Union(_) | Type::Named(_), _) => {
                let members = if *of == Type::Any { self.any.iter().collect() } else { of.members(self.names) };
                match members
                    .into_iter()
                    .find(|it| !matches!(it, Type::Only(_)) && it.holds(value, self.names))
                    .cloned()
                {
                    Some(member) => self.mutate(&member, value, depth),
                    None => *value = self.fresh(of, depth),
                }
            }
            (Type::Number { whole, range }, Value::Number(number)) => {
                let known = self.known_number();
                let was = *number;
                let varied =
                    [-was, was * 2.0, was / 2.0, was * 1.5, was.round(), was + known, was - known, was * known];
                let varied = if self.rng.bool() { varied[self.rng.usize(..8)] } else { was };
                let near = self.near(varied);
                *number = self.fit(near, *whole, *range);
            }
            (Type::Text(range), Value::Text(text)) => {
                self.edit(text);
                *value = self.fit_text(std::mem::take(text), *range);
            }
            (Type::Array(of, range), Value::Array(items)) if !items.is_empty() => {
                let (least, most) = lengths(*range);
                let at = self.rng.usize(..items.len());
                let other = self.rng.usize(..items.len());
                match self.rng.u32(..10) {
                    0 if items.len() > least => drop(items.remove(at)),
                    1 if items.len() < most => items.insert(other, items[at].clone()),
                    2 if items.len() < most => items.insert(self.rng.usize(..=items.len()), self.fresh(of, depth + 1)),
                    3 => items.swap(at, other),
                    4 => items[other] = items[at].clone(),
                    _ => self.mutate(of, &mut items[at], depth + 1),
                }
            }
            (Type::Tuple(types), Value::Array(items)) if !items.is_empty() => {
                let at = self.rng.usize(..items.len());
                self.mutate(&types[at], &mut items[at], depth + 1);
            }
            (Type::Object(fields, rest), Value::Object(object)) if !object.is_empty() => {
                let at = self.rng.usize(..object.len());
                let own = fields.iter().find(|field| field.name == object[at].0);
                let absent = self.rng.choice(fields).filter(|field| object.iter().all(|(name, _)| *name != field.name));
                match (self.rng.u32(..8), absent, rest) {
                    (0..=3, Some(field), _) => {
                        object.push((field.name.clone(), self.fresh(&field.of, depth + 1)));
                        object.sort_by_key(|(name, _)| {
                            fields.iter().position(|it| it.name == *name).unwrap_or(usize::MAX)
                        });
                    }
                    (4, ..) if own.is_none_or(|field| field.optional) => drop(object.remove(at)),
                    (5 | 6, _, Some(of)) => self.add_key(fields, of, object, depth),
                    _ => {
                        if let Some(of) = own.map(|field| &field.of).or(rest.as_deref()) {
                            self.mutate(of, &mut object[at].1, depth + 1);
                        }
                    }
                }
            }
            (Type::Made(_, of), Value::Made(_, inner)) => self.mutate(of, inner, depth.max(1)),
            _ => *value = self.fresh(of, depth),
        }
    }
}
