//! Sums, products, shifts and comparisons, and what each op makes of terms.

use super::{Node, Term, Terms};
use crate::code::float::Float;
use crate::code::op::{Kind, mask};

/// A longer sum is taken as it is, where it is part of another.
const LONGEST_SUM: usize = 24;

impl Terms {
    pub(super) fn sum(&mut self, terms: &[(Term, u128)], mut constant: u128, bits: u32) -> Term {
        let mut flat = Vec::new();
        for (term, factor) in terms {
            match self.node(*term) {
                Node::Constant(value) => constant = constant.wrapping_add(value.wrapping_mul(*factor)),
                Node::Sum(inner, value) if inner.len() <= LONGEST_SUM => {
                    constant = constant.wrapping_add(value.wrapping_mul(*factor));
                    flat.extend(inner.iter().map(|(term, own)| (*term, own.wrapping_mul(*factor))));
                }
                _ => flat.push((*term, *factor)),
            }
        }
        flat.sort_unstable();
        let mut merged: Vec<(Term, u128)> = Vec::new();
        for (term, factor) in flat {
            match merged.last_mut() {
                Some((last, total)) if *last == term => *total = total.wrapping_add(factor) & mask(bits),
                _ => merged.push((term, factor & mask(bits))),
            }
        }
        merged.retain(|(_, factor)| *factor != 0);
        match (&merged[..], constant & mask(bits)) {
            ([], constant) => self.constant(constant, bits),
            ([(term, 1)], 0) => *term,
            (_, constant) => self.make(Node::Sum(merged.into(), constant), bits),
        }
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.sum(&[(a, 1), (b, 1)], 0, self.bits(a))
    }

    pub fn subtract(&mut self, a: Term, b: Term) -> Term {
        self.sum(&[(a, 1), (b, u128::MAX)], 0, self.bits(a))
    }

    pub fn offset(&mut self, term: Term, more: u128) -> Term {
        self.sum(&[(term, 1)], more, self.bits(term))
    }

    /// A term without its constant part, and that part.
    pub fn split(&mut self, term: Term) -> (Term, u64) {
        let constant = match self.node(term) {
            Node::Constant(value) | Node::Sum(_, value) => *value,
            _ => 0,
        };
        (self.offset(term, constant.wrapping_neg()), constant as u64)
    }

    pub(super) fn multiply(&mut self, a: Term, b: Term) -> Term {
        let bits = self.bits(a);
        match (self.value(a), self.value(b)) {
            (Some(factor), _) => self.sum(&[(b, factor)], 0, bits),
            (_, Some(factor)) => self.sum(&[(a, factor)], 0, bits),
            _ => self.make(Node::Apply(Kind::Multiply, a.min(b), a.max(b)), bits),
        }
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        let bits = self.bits(a);
        if a == b {
            return Self::TRUE;
        }
        if bits == 1 {
            let differs = self.bitwise(Kind::Xor, a, b);
            return self.not(differs);
        }
        // What is added goes to one side and what is subtracted to the other, whichever way it was written.
        let difference = self.subtract(a, b);
        let (mut terms, mut constant) = match self.node(difference) {
            Node::Constant(value) => return if *value == 0 { Self::TRUE } else { Self::FALSE },
            Node::Sum(terms, constant) => (terms.to_vec(), *constant),
            _ => (vec![(difference, 1)], 0),
        };
        let is_negative = |factor: u128| factor >> (bits - 1) & 1 == 1;
        if is_negative(terms[0].1) {
            for (_, factor) in &mut terms {
                *factor = factor.wrapping_neg();
            }
            constant = constant.wrapping_neg();
        }
        let (subtracted, added): (Vec<_>, Vec<_>) = terms.into_iter().partition(|(_, factor)| is_negative(*factor));
        let subtracted: Vec<_> = subtracted.into_iter().map(|(term, factor)| (term, factor.wrapping_neg())).collect();
        let a = self.sum(&added, 0, bits);
        let b = self.sum(&subtracted, constant.wrapping_neg(), bits);

        let needed = self.significant_bits(a).max(self.significant_bits(b)).max(1);
        match (self.node(a).clone(), self.value(b)) {
            (_, Some(_)) if self.significant_bits(b) > self.significant_bits(a) => Self::FALSE,
            _ if needed < bits => {
                let [a, b] = [a, b].map(|term| self.extract(term, 0, needed));
                self.equal(a, b)
            }
            (Node::Choose(condition, x, y), Some(_)) if self.value(x).or(self.value(y)).is_some() => {
                let [x, y] = [x, y].map(|term| self.equal(term, b));
                self.choose(condition, x, y)
            }
            _ => self.make(Node::Apply(Kind::Equal, a, b), 1),
        }
    }

    pub fn differ(&mut self, a: Term, b: Term) -> Term {
        let equal = self.equal(a, b);
        self.not(equal)
    }

    /// `kind` is `Less` or `SignedLess`.
    pub fn less(&mut self, kind: Kind, a: Term, b: Term) -> Term {
        let bits = self.bits(a);
        let needed = self.significant_bits(a).max(self.significant_bits(b)).max(2);
        match (self.value(a), self.value(b)) {
            (Some(x), Some(y)) => self.constant(kind.apply(x, y, bits, 1), 1),
            _ if a == b => Self::FALSE,
            (_, Some(0)) if kind == Kind::Less => Self::FALSE,
            (_, Some(0)) => self.extract(a, bits - 1, 1),
            _ if needed < bits => {
                let [a, b] = [a, b].map(|term| self.extract(term, 0, needed));
                self.less(Kind::Less, a, b)
            }
            _ => self.make(Node::Apply(kind, a, b), 1),
        }
    }

    fn shift(&mut self, kind: Kind, term: Term, amount: Term) -> Term {
        let bits = self.bits(term);
        let Some(amount) = self.value(amount) else {
            // An amount with more bits than the value must not be cut to a small one.
            let amount = if self.significant_bits(amount) > bits {
                let most = self.constant(bits.into(), self.bits(amount));
                let is_small = self.less(Kind::Less, amount, most);
                self.choose(is_small, amount, most)
            } else {
                amount
            };
            let amount = self.resize(amount, bits);
            return self.make(Node::Apply(kind, term, amount), bits);
        };
        let amount = amount.min(bits.into()) as u32;
        match kind {
            Kind::SignedShiftRight => {
                let amount = amount.min(bits - 1);
                let kept = self.extract(term, amount, bits - amount);
                self.sign_extend(kept, bits)
            }
            _ if amount == bits => self.constant(0, bits),
            Kind::ShiftLeft => self.sum(&[(term, 1 << amount)], 0, bits),
            _ => {
                let kept = self.extract(term, amount, bits - amount);
                self.resize(kept, bits)
            }
        }
    }

    /// Apart from NaN, floats are ordered as their magnitudes are, with the sign applied.
    fn compare_floats(&mut self, test: Float, a: Term, b: Term) -> Term {
        let bits = self.bits(a);
        let infinity = self.constant(
            if bits == 32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits().into() },
            bits - 1,
        );
        let is_nan = |terms: &mut Self, float: Term| {
            let magnitude = terms.extract(float, 0, bits - 1);
            terms.less(Kind::Less, infinity, magnitude)
        };
        if test == Float::IsNan {
            return is_nan(self, a);
        }
        let [x, y] = [a, b].map(|float| {
            let magnitude = self.extract(float, 0, bits - 1);
            let magnitude = self.resize(magnitude, bits);
            let negated = self.sum(&[(magnitude, u128::MAX)], 0, bits);
            let is_negative = self.extract(float, bits - 1, 1);
            self.choose(is_negative, negated, magnitude)
        });
        let kind = match test {
            Float::Equal => Kind::Equal,
            Float::Less => Kind::SignedLess,
            _ => Kind::SignedLessOrEqual,
        };
        let holds = self.apply(kind, x, y, 1);
        let [first, second] = [a, b].map(|float| is_nan(self, float));
        let is_unordered = self.or(first, second);
        let is_ordered = self.not(is_unordered);
        self.and(is_ordered, holds)
    }

    /// As [`Kind::apply`].
    pub fn apply(&mut self, kind: Kind, a: Term, b: Term, out_bits: u32) -> Term {
        let bits = self.bits(a);
        if let (Some(x), Some(y)) = (self.value(a), self.value(b)) {
            return self.constant(kind.apply(x, y, bits, out_bits), out_bits);
        }
        let result = match kind {
            Kind::Copy => a,
            Kind::SignExtend => self.sign_extend(a, out_bits),
            Kind::Add => self.add(a, b),
            Kind::Subtract => self.subtract(a, b),
            Kind::Multiply => self.multiply(a, b),
            Kind::And | Kind::Or | Kind::Xor => self.bitwise(kind, a, b),
            Kind::Not => self.not(a),
            Kind::ShiftLeft | Kind::ShiftRight | Kind::SignedShiftRight => self.shift(kind, a, b),
            Kind::Equal => self.equal(a, b),
            Kind::NotEqual => self.differ(a, b),
            Kind::Less | Kind::SignedLess => self.less(kind, a, b),
            Kind::LessOrEqual | Kind::SignedLessOrEqual => {
                let greater = self.less(if kind == Kind::LessOrEqual { Kind::Less } else { Kind::SignedLess }, b, a);
                self.not(greater)
            }
            Kind::Carry => {
                let sum = self.add(a, b);
                self.less(Kind::Less, sum, a)
            }
            Kind::SignedCarry => {
                let sum = self.add(a, b);
                let [x, y] = [a, b].map(|term| self.bitwise(Kind::Xor, term, sum));
                let both = self.and(x, y);
                self.extract(both, bits - 1, 1)
            }
            Kind::SignedBorrow if self.value(b) == Some(0) => Self::FALSE,
            Kind::SignedBorrow => self.make(Node::Apply(kind, a, b), 1),
            Kind::Divide | Kind::SignedDivide | Kind::Remainder | Kind::SignedRemainder => {
                self.make(Node::Apply(kind, a, b), bits)
            }
            Kind::CountOnes => {
                let ones: Vec<_> = (0..bits).map(|bit| self.extract(a, bit, 1)).collect();
                let ones: Vec<_> = ones.into_iter().map(|one| (self.resize(one, 8), 1)).collect();
                self.sum(&ones, 0, 8)
            }
            Kind::LeadingZeros => {
                let none = self.constant(bits.into(), 8);
                (0..bits).fold(none, |lower, bit| {
                    let is_set = self.extract(a, bit, 1);
                    let zeros = self.constant((bits - 1 - bit).into(), 8);
                    self.choose(is_set, zeros, lower)
                })
            }
            Kind::Float(test @ (Float::Equal | Float::Less | Float::LessOrEqual | Float::IsNan)) if bits <= 64 => {
                self.compare_floats(test, a, b)
            }
            Kind::Float(Float::Equal) => self.make(Node::Apply(kind, a.min(b), a.max(b)), 1),
            Kind::Float(Float::Less | Float::LessOrEqual | Float::IsNan) => self.make(Node::Apply(kind, a, b), 1),
            Kind::Float(Float::Add | Float::Multiply) => self.make(Node::Apply(kind, a.min(b), a.max(b)), out_bits),
            Kind::Float(_) => self.make(Node::Apply(kind, a, b), out_bits),
        };
        self.resize(result, out_bits)
    }
}
