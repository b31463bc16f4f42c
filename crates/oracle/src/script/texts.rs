//! The generator's strings, for the other kinds of side whose strings are UTF-16.

use super::generate::Generator;
use super::source::Constant;
use super::types::{LONGEST, Names, Type};
use super::value::Value;

static NO_NAMES: Names = Names::new();

pub(crate) struct Texts(Generator<'static>);

impl Texts {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Generator::new(seed, &NO_NAMES))
    }

    pub(crate) fn learn(&mut self, texts: &[Vec<u8>], ints: &[u64]) {
        for text in texts {
            self.0.learn(&Constant::Text(String::from_utf8_lossy(text).into()));
        }
        for int in ints {
            self.0.learn(&Constant::Number(int.cast_signed() as f64));
        }
    }

    /// A fresh string, or a change of `parent`, with a length in the inclusive range.
    pub(crate) fn draw(&mut self, parent: Option<Vec<u16>>, (least, most): (usize, usize)) -> Vec<u16> {
        let is_bounded = least > 0 || (most as f64) < LONGEST;
        let of = Type::Text(is_bounded.then_some((least as f64, most as f64)));
        let mut value = parent.map_or(Value::Null, Value::Text);
        self.0.mutate(&of, &mut value, 0);
        if let Value::Text(units) = value { units } else { Vec::new() }
    }
}
