//! Integer arithmetic. The project is compiled so that signed numbers wrap.

use super::Printer;
use super::numbers::{Base, NEAR_ZERO, letter, number};
use super::text::{Range, Rank, Text, binary};
use crate::tree::{Expr, Op, mask, signed};
use crate::types::{INT, Sign, Type};

impl Printer<'_> {
    fn range_of(&self, kind: &Type) -> Range {
        Range::of(self.types.sort(kind).size(), self.types.sign(kind))
    }

    pub(super) fn plain(&self, text: String, rank: Rank, kind: Type) -> Text {
        Text { text, rank, range: self.range_of(&kind), kind, update: None }
    }

    pub(super) fn cast(&self, value: &Text, kind: &Type) -> Text {
        let is_digits = value.text.starts_with(|first: char| first.is_ascii_digit()) && value.rank == Rank::Primary;
        let is_kept =
            matches!(value.kind, Type::Integer(..) | Type::Char) && value.range.is_within(self.range_of(kind));
        let mut cast = match kind {
            Type::Integer(size @ (4 | 8), sign) if is_digits && is_kept && !value.text.ends_with(['u', 'l']) => {
                let suffix = [if *sign == Sign::Unsigned { "u" } else { "" }, if *size == 8 { "ll" } else { "" }];
                self.plain(value.text.clone() + &suffix.concat(), Rank::Primary, kind.clone())
            }
            _ => self.plain(
                format!("({}){}", self.declare(kind, ""), value.within(Rank::Unary)),
                Rank::Unary,
                kind.clone(),
            ),
        };
        if is_kept {
            cast.range = value.range;
        }
        cast
    }

    fn width(&self, value: &Text) -> u8 {
        self.types.sort(&self.types.promoted(&value.kind)).size()
    }

    /// The same number in a type of `size` bytes, if its own is narrower.
    pub(super) fn widened(&self, value: Text, size: u8) -> Text {
        let sign = if value.range.is_signed { Sign::Signed } else { Sign::Unsigned };
        if self.width(&value) < size { self.cast(&value, &Type::Integer(size, sign)) } else { value }
    }

    /// The very number that `value` is, when read by `sign`.
    pub(super) fn reading(&self, value: &Expr, sign: Sign) -> Text {
        self.read_as(self.integer(value, sign), value.size(), sign)
    }

    pub(super) fn read_as(&self, value: Text, size: u8, sign: Sign) -> Text {
        if value.range.is_within(Range::of(size, sign)) { value } else { self.cast(&value, &Type::Integer(size, sign)) }
    }

    /// `sign` is how it will be read, which decides how a number is written.
    pub(super) fn integer(&self, value: &Expr, sign: Sign) -> Text {
        let size = value.size();
        match (&value.op, &value.operands[..]) {
            // On i386 sixteen bytes are a vector.
            (Op::Number(bits), _) if size == 16 && self.types.word == 4 => {
                self.plain(format!("(u128){{{bits}}}"), Rank::Unary, value.sort.unsigned())
            }
            (Op::Number(bits), _) => number(*bits, size, sign, Base::Natural),
            (Op::Extend(sign), [inner]) => self.reading(inner, *sign),
            (Op::Truncate, [inner]) => self.integer(inner, sign),
            (Op::Add | Op::Subtract | Op::Multiply | Op::And | Op::Or | Op::Xor, [a, b]) => {
                self.difference(value).unwrap_or_else(|| self.wrapping(&value.op, a, b, sign))
            }
            (Op::Not | Op::Negate, [inner]) => self.inverse(&value.op, inner, sign),
            (Op::ShiftLeft | Op::ShiftRight(_), [a, count]) => self.shift(&value.op, a, count),
            (Op::Divide(sign), [a, b]) => self.division("/", *sign, a, b),
            (Op::Remainder(sign), [a, b]) => self.division("%", *sign, a, b),
            (Op::Choose, [condition, a, b]) => {
                let [a, b] = self.comparable([a, b].map(|it| self.integer(it, sign)), size);
                let range = a.range.joined(b.range, 0);
                self.limited(self.choice(condition, &a, &b, self.types.common(&a.kind, &b.kind)), range)
            }
            _ => match self.atom(value) {
                pointer if pointer.kind.is_pointer() => self.pointer_as_integer(&pointer),
                integer => integer,
            },
        }
    }

    pub(super) fn pointer_as_integer(&self, pointer: &Text) -> Text {
        self.plain(format!("(uptr){}", pointer.within(Rank::Unary)), Rank::Unary, self.types.unsigned_word())
    }

    /// Gives it `range`, unless its type would wrap before that.
    fn limited(&self, value: Text, range: Range) -> Text {
        let own = self.range_of(&value.kind);
        Text { range: if range.is_within(own) { range } else { own }, ..value }
    }

    /// The distance between two pointers to bytes.
    fn difference(&self, value: &Expr) -> Option<Text> {
        let (Op::Subtract, [a, b]) = (&value.op, &value.operands[..]) else { return None };
        let kind = self.pointer_kind(a).filter(|kind| kind.pointee().is_some_and(Type::is_byte))?;
        if self.pointer_kind(b)? != kind {
            return None;
        }
        let distance = Type::Integer(self.types.word, Sign::Signed);
        let range = self.range_of(&distance);
        let text = binary(&self.pointer(a, &kind), "-", &self.pointer(b, &kind), distance, range);
        Some(Text { update: None, ..text })
    }

    fn wrapping(&self, op: &Op, a: &Expr, b: &Expr, sign: Sign) -> Text {
        let size = a.size();
        let constant = if size <= 8 { b.as_number() } else { None };
        let below_zero = constant.map(|bits| signed(bits, size)).filter(|it| (-0x7fff_ffff..0).contains(it));
        let (symbol, right) = match (op, constant, below_zero) {
            (Op::Add, _, Some(less)) => ("-", number(less.unsigned_abs(), 8, Sign::Unsigned, Base::Natural)),
            (Op::Multiply, Some(bits), Some(less)) if less >= -NEAR_ZERO => {
                ("*", number(bits, size, Sign::Signed, Base::Natural))
            }
            (Op::And, Some(bits), Some(less)) if less >= -NEAR_ZERO && size >= 4 => {
                let cleared = number(!bits & mask(size), size, Sign::Unsigned, Base::Hexadecimal);
                let range = Range { is_signed: true, ..cleared.range };
                ("&", Text { text: format!("~{}", cleared.text), rank: Rank::Unary, range, ..cleared })
            }
            (Op::And | Op::Or | Op::Xor, Some(bits), _) => {
                (symbol_of(op), number(bits, size, Sign::Unsigned, Base::Hexadecimal))
            }
            _ => (symbol_of(op), self.integer(b, sign)),
        };
        let mut left = self.integer(a, sign);
        let [x, y] = [left.range, right.range];
        let range = match symbol {
            "+" => x.joined(y, 1),
            "-" => Range { is_signed: true, ..x.joined(y, 1) },
            "*" => Range { bits: x.bits + y.bits + 1, is_signed: x.is_signed || y.is_signed },
            "&" => [x, y].into_iter().filter(|it| !it.is_signed).min_by_key(|it| it.bits).unwrap_or(x.joined(y, 0)),
            _ => x.joined(y, 0),
        };
        let is_held = range.is_within(self.range_of(&self.types.common(&left.kind, &right.kind)));
        if !is_held && self.width(&right) < size {
            left = self.widened(left, size);
        }
        self.limited(binary(&left, symbol, &right, self.types.common(&left.kind, &right.kind), range), range)
    }

    fn inverse(&self, op: &Op, inner: &Expr, sign: Sign) -> Text {
        let mut value = self.integer(inner, sign);
        let range = Range { bits: value.range.bits + u32::from(*op == Op::Negate), is_signed: true };
        if !range.is_within(self.range_of(&self.types.promoted(&value.kind))) {
            value = self.widened(value, inner.size());
        }
        let operand = if value.text.starts_with('-') { value.within(Rank::Primary) } else { value.within(Rank::Unary) };
        let symbol = if *op == Op::Negate { '-' } else { '~' };
        self.limited(self.plain(format!("{symbol}{operand}"), Rank::Unary, self.types.promoted(&value.kind)), range)
    }

    fn shift(&self, op: &Op, a: &Expr, count: &Expr) -> Text {
        let size = a.size();
        let known = count.as_number().and_then(|count| u32::try_from(count).ok()).filter(|count| *count < 128);
        let count = self.reading(count, Sign::Unsigned);
        let most = known.unwrap_or(if count.range.bits < 8 { (1 << count.range.bits) - 1 } else { 128 });
        let (symbol, mut value, range) = if let Op::ShiftRight(sign) = op {
            let value = self.reading(a, *sign);
            let range = Range { bits: value.range.bits.saturating_sub(known.unwrap_or(0)), ..value.range };
            (">>", value, range)
        } else {
            let value = self.integer(a, Sign::Unsigned);
            let range = Range { bits: value.range.bits + most, ..value.range };
            ("<<", value, range)
        };
        let own = self.range_of(&self.types.promoted(&value.kind));
        if !range.is_within(own) || most >= u32::from(self.width(&value)) * 8 {
            value = self.widened(value, size);
        }
        self.limited(binary(&value, symbol, &count, self.types.promoted(&value.kind), range), range)
    }

    /// It is done in just its own type. A prover cannot see that two divisions of other widths agree.
    fn division(&self, symbol: &'static str, sign: Sign, a: &Expr, b: &Expr) -> Text {
        let kind = self.types.promoted(&Type::Integer(a.size(), sign));
        let mut operands = [a, b].map(|it| self.reading(it, sign));
        for place in 0..2 {
            let is_foreign = self.types.common(&operands[place].kind, &kind) != kind;
            let is_narrow = place == 0 && self.types.common(&operands[0].kind, &operands[1].kind) != kind;
            if is_foreign || is_narrow && self.types.promoted(&operands[0].kind) != kind {
                operands[place] = self.cast(&operands[place], &kind);
            }
        }
        let [a, b] = operands;
        let range = if symbol == "%" {
            Range { is_signed: a.range.is_signed, ..b.range.joined(b.range, b.range.is_signed.into()) }
        } else {
            Range::ANY
        };
        self.limited(binary(&a, symbol, &b, kind, range), range)
    }

    /// Both in types that C brings together without changing the low `size` bytes of either.
    fn comparable(&self, [a, b]: [Text; 2], size: u8) -> [Text; 2] {
        let common = self.range_of(&self.types.common(&a.kind, &b.kind));
        let is_held = a.range.is_within(common) && b.range.is_within(common);
        if is_held || self.width(&b) >= size { [a, b] } else { [self.widened(a, size), b] }
    }

    /// The very numbers that both are, in types that C brings together without changing them.
    fn read_alike(&self, operands: [Text; 2], size: u8, sign: Sign) -> [Text; 2] {
        let operands = operands.map(|it| self.read_as(it, size, sign));
        let common = self.range_of(&self.types.common(&operands[0].kind, &operands[1].kind));
        if operands.iter().all(|it| it.range.is_within(common)) {
            return operands;
        }
        let is_unsigned = |it: &Text| self.types.sign(&self.types.promoted(&it.kind)) == Sign::Unsigned;
        operands.map(|it| if is_unsigned(&it) { self.cast(&it, &Type::Integer(size, sign)) } else { it })
    }

    /// `value` as a letter, if it is a number and `other` is a `char`.
    pub(super) fn letter_for(&self, value: &Expr, other: &Type) -> Option<Text> {
        if *other == Type::Char { letter(value.as_number()?) } else { None }
    }

    pub(super) fn equality(&self, symbol: &'static str, a: &Expr, b: &Expr) -> Text {
        let size = a.size();
        let left = self.integer(a, Sign::Unsigned);
        let is_near_zero = b.as_number().is_some_and(|bits| (-NEAR_ZERO..0).contains(&signed(bits, size)));
        let is_signed = left.range.is_signed && left.range.is_within(Range::of(size, Sign::Signed));
        let sign = if is_signed || is_near_zero && self.width(&left) == size { Sign::Signed } else { Sign::Unsigned };
        let right = self.letter_for(b, &left.kind).unwrap_or_else(|| self.integer(b, sign));
        let is_exact = self.width(&left).max(self.width(&right)) == size;
        let [left, right] = if is_exact { [left, right] } else { self.read_alike([left, right], size, sign) };
        binary(&left, symbol, &right, INT, Range::TRUTH)
    }

    pub(super) fn order(&self, is_strict: bool, sign: Sign, a: &Expr, b: &Expr) -> Text {
        let size = a.size();
        let zero = Expr::number(0, size);
        let (a, symbol, b) = match a.as_number() {
            Some(bits) if is_strict && sign == Sign::Signed && bits == mask(size) && size <= 8 => (b, ">=", &zero),
            Some(_) => (b, if is_strict { ">" } else { ">=" }, a),
            None => (a, if is_strict { "<" } else { "<=" }, b),
        };
        let left = self.integer(a, sign);
        let right = self.letter_for(b, &left.kind).unwrap_or_else(|| self.integer(b, sign));
        // C makes an unsigned number of the other side too.
        let is_converted =
            sign == Sign::Unsigned && self.types.common(&left.kind, &right.kind) == Type::Integer(size, sign);
        let [left, right] = if is_converted { [left, right] } else { self.read_alike([left, right], size, sign) };
        binary(&left, symbol, &right, INT, Range::TRUTH)
    }
}

pub(super) fn symbol_of(op: &Op) -> &'static str {
    match op {
        Op::Add => "+",
        Op::Subtract => "-",
        Op::Multiply => "*",
        Op::Divide(_) => "/",
        Op::And => "&",
        Op::Or => "|",
        Op::Equal => "==",
        Op::NotEqual => "!=",
        Op::Less(_) => "<",
        Op::LessOrEqual(_) => "<=",
        Op::LogicalAnd => "&&",
        Op::LogicalOr => "||",
        _ => "^",
    }
}
