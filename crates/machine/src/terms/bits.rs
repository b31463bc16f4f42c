//! Taking values apart and putting them together, logic, and choices.

use super::{Node, Term, Terms};
use crate::code::op::{Kind, mask, signed};

impl Terms {
    pub fn extract(&mut self, term: Term, low: u32, bits: u32) -> Term {
        if low == 0 && bits == self.bits(term) {
            return term;
        }
        if let Some(known) = self.extracts.get(&(term, low, bits)) {
            return *known;
        }
        let made = self.extract_anew(term, low, bits);
        self.extracts.insert((term, low, bits), made);
        made
    }

    fn extract_anew(&mut self, term: Term, low: u32, bits: u32) -> Term {
        match self.node(term).clone() {
            Node::Constant(value) => self.constant(value >> low, bits),
            Node::Extract(whole, skipped) => self.extract(whole, skipped + low, bits),
            Node::Concat(high, rest) => {
                let seam = self.bits(rest);
                if low >= seam {
                    return self.extract(high, low - seam, bits);
                }
                if low + bits <= seam {
                    return self.extract(rest, low, bits);
                }
                let high = self.extract(high, 0, low + bits - seam);
                let rest = self.extract(rest, low, seam - low);
                self.concat(high, rest)
            }
            Node::SignExtend(inner) => {
                let size = self.bits(inner);
                let start = low.min(size - 1);
                let kept = self.extract(inner, start, bits.min(size - start));
                self.sign_extend(kept, bits)
            }
            Node::Sum(terms, constant) if low == 0 && bits > 1 => {
                let cut: Vec<_> = terms.iter().map(|(term, factor)| (self.extract(*term, 0, bits), *factor)).collect();
                self.sum(&cut, constant, bits)
            }
            Node::Apply(kind @ (Kind::And | Kind::Or | Kind::Xor), a, b) => {
                let [a, b] = [a, b].map(|part| self.extract(part, low, bits));
                self.bitwise(kind, a, b)
            }
            Node::Apply(Kind::Multiply, a, b) if low == 0 && bits > 1 => {
                let [a, b] = [a, b].map(|part| self.extract(part, 0, bits));
                self.multiply(a, b)
            }
            Node::Choose(condition, a, b) => {
                let [a, b] = [a, b].map(|part| self.extract(part, low, bits));
                self.choose(condition, a, b)
            }
            Node::Load(memory, address) if low.is_multiple_of(8) && bits.is_multiple_of(8) => {
                let skipped = if self.big_endian { self.bits(term) - low - bits } else { low };
                let address = self.offset(address, (skipped / 8).into());
                self.load(memory, address, bits)
            }
            _ => self.make(Node::Extract(term, low), bits),
        }
    }

    pub fn concat(&mut self, high: Term, low: Term) -> Term {
        let seam = self.bits(low);
        let bits = self.bits(high) + seam;
        match (self.node(high).clone(), self.node(low).clone()) {
            (Node::Constant(a), Node::Constant(b)) => return self.constant(a << seam | b, bits),
            (Node::Concat(top, middle), _) => {
                let rest = self.concat(middle, low);
                return self.concat(top, rest);
            }
            (Node::Choose(condition, a, b), Node::Choose(other, c, d)) if condition == other => {
                let [first, second] = [(a, c), (b, d)].map(|(high, low)| self.concat(high, low));
                return self.choose(condition, first, second);
            }
            _ => {}
        }
        if let Some(whole) = self.join(high, low) {
            return whole;
        }
        if let Node::Concat(middle, rest) = *self.node(low)
            && let Some(top) = self.join(high, middle)
        {
            return self.concat(top, rest);
        }
        self.make(Node::Concat(high, low), bits)
    }

    /// The one term that two are the halves of, if there is one.
    fn join(&mut self, high: Term, low: Term) -> Option<Term> {
        let seam = self.bits(low);
        let bits = self.bits(high) + seam;
        match (self.node(high).clone(), self.node(low).clone()) {
            (Node::Constant(a), Node::Constant(b)) => Some(self.constant(a << seam | b, bits)),
            (Node::Extract(whole, start), _) if start >= seam && self.extract(whole, start - seam, seam) == low => {
                Some(self.extract(whole, start - seam, bits))
            }
            (Node::Load(memory, upper), Node::Load(other, lower)) if memory == other => {
                let (first, second, size) =
                    if self.big_endian { (upper, lower, bits - seam) } else { (lower, upper, seam) };
                (self.offset(first, (size / 8).into()) == second).then(|| self.make(Node::Load(memory, first), bits))
            }
            (Node::SignExtend(sign), _) if self.bits(sign) == 1 && self.extract(low, seam - 1, 1) == sign => {
                Some(self.sign_extend(low, bits))
            }
            _ => None,
        }
    }

    /// Cut short, or filled up with zeros.
    pub fn resize(&mut self, term: Term, bits: u32) -> Term {
        let size = self.bits(term);
        if bits <= size {
            return self.extract(term, 0, bits);
        }
        let zeros = self.constant(0, bits - size);
        self.concat(zeros, term)
    }

    pub fn sign_extend(&mut self, term: Term, bits: u32) -> Term {
        let size = self.bits(term);
        match *self.node(term) {
            _ if bits <= size => self.extract(term, 0, bits),
            Node::Constant(value) => self.constant(signed(value, size).cast_unsigned(), bits),
            Node::SignExtend(inner) => self.sign_extend(inner, bits),
            Node::Concat(..) if self.significant_bits(term) < size => self.resize(term, bits),
            _ => self.make(Node::SignExtend(term), bits),
        }
    }

    /// The bits above these are plainly zero.
    pub(super) fn significant_bits(&self, term: Term) -> u32 {
        match *self.node(term) {
            Node::Constant(value) => 128 - value.leading_zeros(),
            Node::Concat(high, low) if self.value(high) == Some(0) => self.bits(low),
            _ => self.bits(term),
        }
    }

    pub fn not(&mut self, term: Term) -> Term {
        let ones = self.constant(u128::MAX, self.bits(term));
        self.bitwise(Kind::Xor, term, ones)
    }

    pub fn and(&mut self, a: Term, b: Term) -> Term {
        self.bitwise(Kind::And, a, b)
    }

    pub fn or(&mut self, a: Term, b: Term) -> Term {
        self.bitwise(Kind::Or, a, b)
    }

    pub fn all(&mut self, truths: &[Term]) -> Term {
        truths.iter().fold(Self::TRUE, |all, truth| self.and(all, *truth))
    }

    /// The term that this one is the negation of.
    fn negated(&self, term: Term) -> Option<Term> {
        match *self.node(term) {
            Node::Apply(Kind::Xor, inner, ones) if self.value(ones) == Some(mask(self.bits(term))) => Some(inner),
            _ => None,
        }
    }

    pub fn bitwise(&mut self, kind: Kind, a: Term, b: Term) -> Term {
        let bits = self.bits(a);
        let ones = mask(bits);
        let (a, b) = if self.value(a).is_some() || (self.value(b).is_none() && a > b) { (b, a) } else { (a, b) };
        let is_opposite = self.negated(a) == Some(b) || self.negated(b) == Some(a);
        match (kind, self.value(a), self.value(b)) {
            (_, Some(x), Some(y)) => return self.constant(kind.apply(x, y, bits, bits), bits),
            (Kind::And, _, Some(0)) => return b,
            (Kind::Or | Kind::Xor, _, Some(0)) => return a,
            (Kind::And, _, Some(y)) if y == ones => return a,
            (Kind::Or, _, Some(y)) if y == ones => return b,
            (Kind::Xor, ..) if a == b => return self.constant(0, bits),
            _ if a == b => return a,
            _ if is_opposite => return self.constant(if kind == Kind::And { 0 } else { ones }, bits),
            _ => {}
        }
        if let (Node::Apply(inner, x, y), Some(value)) = (self.node(a).clone(), self.value(b))
            && inner == kind
            && let Some(first) = self.value(y)
        {
            let both = self.constant(kind.apply(first, value, bits, bits), bits);
            return self.bitwise(kind, x, both);
        }
        let needed = [a, b].map(|term| self.significant_bits(term));
        let needed = if kind == Kind::And { needed[0].min(needed[1]) } else { needed[0].max(needed[1]) };
        if needed < bits {
            let [a, b] = [a, b].map(|term| self.extract(term, 0, needed.max(1)));
            let narrow = self.bitwise(kind, a, b);
            return self.resize(narrow, bits);
        }
        if kind == Kind::Xor
            && let Some(less) = self.signed_less_by_flags(a, b).or_else(|| self.signed_less_by_flags(b, a))
        {
            return less;
        }
        if kind == Kind::Xor && self.value(b).is_none() {
            for (term, other) in [(a, b), (b, a)] {
                if let Some(inner) = self.negated(term) {
                    let plain = self.bitwise(kind, inner, other);
                    return self.not(plain);
                }
            }
        }
        self.make(Node::Apply(kind, a, b), bits)
    }

    /// A processor finds one number less than another when the difference's sign and its overflow disagree.
    fn signed_less_by_flags(&mut self, overflow: Term, sign: Term) -> Option<Term> {
        let Node::Apply(Kind::SignedBorrow, a, b) = *self.node(overflow) else { return None };
        let difference = self.subtract(a, b);
        let zero = self.constant(0, self.bits(a));
        (self.less(Kind::SignedLess, difference, zero) == sign).then(|| self.less(Kind::SignedLess, a, b))
    }

    pub fn choose(&mut self, condition: Term, a: Term, b: Term) -> Term {
        if let Some(holds) = self.value(condition) {
            return if holds == 1 { a } else { b };
        }
        if let Some(plain) = self.negated(condition) {
            return self.choose(plain, b, a);
        }
        let bits = self.bits(a);
        match (self.node(a).clone(), self.node(b).clone()) {
            _ if a == b => return a,
            (Node::Choose(inner, same, _), _) if inner == condition => return self.choose(condition, same, b),
            (_, Node::Choose(inner, _, same)) if inner == condition => return self.choose(condition, a, same),
            (Node::Constant(1), Node::Constant(0)) if bits == 1 => return condition,
            (Node::Constant(0), Node::Constant(1)) if bits == 1 => return self.not(condition),
            _ => {}
        }
        let needed = self.significant_bits(a).max(self.significant_bits(b));
        let is_constant = self.value(a).is_some() && self.value(b).is_some();
        if needed < bits && (!is_constant || needed == 1) {
            let [a, b] = [a, b].map(|term| self.extract(term, 0, needed));
            let narrow = self.choose(condition, a, b);
            return self.resize(narrow, bits);
        }
        self.make(Node::Choose(condition, a, b), bits)
    }
}
