//! Integer constant expressions.

use super::{Declared, Marks, Parsed, Parser};

impl Parser<'_> {
    /// An integer constant expression whose operators bind at least as tightly as `level`.
    pub(super) fn expression(&mut self, level: usize) -> Parsed<i64> {
        const LEVELS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
        let Some(symbols) = LEVELS.get(level) else { return self.nested(Self::operand) };
        let mut value = self.expression(level + 1)?;
        while let Some(symbol) = symbols.iter().find(|symbol| self.take(symbol)) {
            let right = self.expression(level + 1)?;
            value = match *symbol {
                "|" => value | right,
                "^" => value ^ right,
                "&" => value & right,
                "<<" => value.wrapping_shl(right as u32),
                ">>" => value.wrapping_shr(right as u32),
                "+" => value.wrapping_add(right),
                "-" => value.wrapping_sub(right),
                "*" => value.wrapping_mul(right),
                _ if right == 0 => return self.fail("division by zero"),
                "/" => value.wrapping_div(right),
                _ => value.wrapping_rem(right),
            };
        }
        Ok(value)
    }

    fn operand(&mut self) -> Parsed<i64> {
        let word = self.peek().to_owned();
        self.place += 1;
        let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
        let value = match (&*word, word.as_bytes()) {
            ("-", _) => Some(self.nested(Self::operand)?.wrapping_neg()),
            ("~", _) => Some(!self.nested(Self::operand)?),
            ("(", _)
                if self.known.typedefs.contains_key(self.peek())
                    || ["int", "unsigned", "long"].contains(&self.peek()) =>
            {
                self.place -= 1;
                self.skip_group("(", ")")?;
                Some(self.nested(Self::operand)?)
            }
            ("(", _) => Some(self.expression(0).and_then(|value| self.expect(")").map(|()| value))?),
            ("sizeof", _) => {
                self.expect("(")?;
                let base = self.base(&mut Marks::default())?;
                let (_, declared) = self.declarator(base, &mut Marks::default())?;
                self.expect(")")?;
                if let Declared::Variable(kind) = declared {
                    self.known.layout(&kind).map(|(size, _)| size.into())
                } else {
                    None
                }
            }
            (_, [b'\'', letter, b'\'']) => Some((*letter).into()),
            (_, [b'0', b'x' | b'X', ..]) => u64::from_str_radix(&digits[2..], 16).ok().map(u64::cast_signed),
            (_, [b'0', ..]) => i64::from_str_radix(digits, 8).ok(),
            _ => digits.parse().ok().or(self.known.constants.get(&word).copied()),
        };
        value.map_or_else(|| self.fail(format!("{word:.40?} is not a known constant")), Ok)
    }
}
