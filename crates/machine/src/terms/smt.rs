//! Terms as SMT-LIB.

use std::collections::BTreeSet;

use super::{Node, Term, Terms};
use crate::code::float::Float;
use crate::code::op::{Kind, mask};

/// How much of a formula's meaning the solver is told. With less it is quicker, and finds more that satisfies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    /// Each load is a value of its own, and products and quotients are functions of which nothing is known.
    Outline,
    /// Loads come from memory.
    Memory,
    /// Products and quotients are what they are.
    Arithmetic,
}

pub struct Script {
    pub text: String,
    /// It has only bits: no memory, floats or unknown functions.
    pub is_plain: bool,
    pub size: usize,
}

struct Writer<'a> {
    terms: &'a Terms,
    detail: Detail,
    declarations: BTreeSet<String>,
    is_plain: bool,
}

fn literal(value: u128, bits: u32) -> String {
    format!("(_ bv{value} {bits})")
}

impl Terms {
    /// Asserts `truth`, and names the value of each of `wanted` `w0`, `w1` and so on.
    pub(super) fn script(&self, truth: Term, wanted: &[Term], detail: Detail) -> Script {
        let mut needed = BTreeSet::new();
        let mut pending = [&[truth], wanted].concat();
        while let Some(term) = pending.pop() {
            let is_opaque = detail == Detail::Outline && matches!(self.node(term), Node::Load(..));
            if needed.insert(term) && !is_opaque {
                pending.extend(self.node(term).parts());
            }
        }
        let mut writer = Writer { terms: self, detail, declarations: BTreeSet::new(), is_plain: true };
        // A term's parts are older than it, so this order defines each before its use.
        let mut body = String::new();
        for term in &needed {
            body += &format!("(let ((t{} {}))\n", term.0, writer.term(*term));
        }
        body += &format!("(and t{}", truth.0);
        for (place, term) in wanted.iter().enumerate() {
            writer.declarations.insert(format!("(declare-const w{place} (_ BitVec {}))\n", self.bits(*term)));
            body += &format!(" (= w{place} {})", writer.bits(*term));
        }
        let declarations: String = writer.declarations.into_iter().collect();
        let text = format!("{declarations}(assert {body}){})\n", ")".repeat(needed.len()));
        Script { text, is_plain: writer.is_plain, size: needed.len() }
    }
}

impl Writer<'_> {
    fn sort(&self, bits: u32) -> String {
        match bits {
            0 => format!("(Array (_ BitVec {}) (_ BitVec 8))", self.terms.word_bits),
            1 => "Bool".into(),
            _ => format!("(_ BitVec {bits})"),
        }
    }

    /// A term as bits, even if it is a truth.
    fn bits(&self, term: Term) -> String {
        if self.terms.bits(term) == 1 { format!("(ite t{} #b1 #b0)", term.0) } else { format!("t{}", term.0) }
    }

    fn free(&mut self, term: Term) -> String {
        self.declarations.insert(format!("(declare-const v{} {})\n", term.0, self.sort(self.terms.bits(term))));
        format!("v{}", term.0)
    }

    fn unknown(&mut self, name: &str, a: Term, b: Term, bits: u32) -> String {
        let sizes = [self.terms.bits(a), self.terms.bits(b), bits];
        let name = format!("{}_{}_{}_{bits}", name.replace(['(', ')'], "_"), sizes[0], sizes[1]);
        let [first, second, result] = sizes.map(|bits| self.sort(bits));
        self.declarations.insert(format!("(declare-fun {name} ({first} {second}) {result})\n"));
        self.is_plain = false;
        format!("({name} t{} t{})", a.0, b.0)
    }

    /// The address of each byte of a value, the most significant first.
    fn addresses(&self, start: Term, bits: u32) -> Vec<String> {
        let address = |offset: u32| format!("(bvadd t{} {})", start.0, literal(offset.into(), self.terms.word_bits));
        let mut addresses: Vec<_> = (0..bits / 8).map(address).collect();
        if !self.terms.big_endian {
            addresses.reverse();
        }
        addresses
    }

    fn term(&mut self, term: Term) -> String {
        let bits = self.terms.bits(term);
        match *self.terms.node(term) {
            Node::Constant(value) if bits == 1 => (value == 1).to_string(),
            Node::Constant(value) => literal(value, bits),
            Node::Variable(_) => self.free(term),
            Node::Sum(ref terms, constant) => {
                let mut sum = literal(constant, bits);
                for (term, factor) in terms.iter() {
                    let negated = factor.wrapping_neg() & mask(bits);
                    let (verb, factor) = if negated < *factor { ("bvsub", negated) } else { ("bvadd", *factor) };
                    let product = if factor == 1 {
                        self.bits(*term)
                    } else {
                        format!("(bvmul {} t{})", literal(factor, bits), term.0)
                    };
                    sum = format!("({verb} {sum} {product})");
                }
                sum
            }
            Node::Apply(kind, a, b) => self.apply(kind, a, b, bits),
            Node::Extract(whole, low) if bits == 1 => format!("(= ((_ extract {low} {low}) t{}) #b1)", whole.0),
            Node::Extract(whole, low) => format!("((_ extract {} {low}) t{})", low + bits - 1, whole.0),
            Node::Concat(high, low) => format!("(concat {} {})", self.bits(high), self.bits(low)),
            Node::SignExtend(inner) => {
                format!("((_ sign_extend {}) {})", bits - self.terms.bits(inner), self.bits(inner))
            }
            Node::Choose(condition, a, b) => format!("(ite t{} t{} t{})", condition.0, a.0, b.0),
            Node::Load(..) if self.detail == Detail::Outline => self.free(term),
            Node::Load(memory, start) => {
                self.is_plain = false;
                let bytes =
                    self.addresses(start, bits).into_iter().map(|address| format!("(select t{} {address})", memory.0));
                bytes.reduce(|high, low| format!("(concat {high} {low})")).unwrap_or_default()
            }
            Node::Store(memory, start, value) => {
                let mut stored = format!("t{}", memory.0);
                for (place, address) in self.addresses(start, self.terms.bits(value)).into_iter().rev().enumerate() {
                    stored = format!(
                        "(store {stored} {address} ((_ extract {} {}) t{}))",
                        place * 8 + 7,
                        place * 8,
                        value.0
                    );
                }
                stored
            }
            Node::Unknown(number, a, b) => self.unknown(&format!("f{number}"), a, b, bits),
        }
    }

    fn apply(&mut self, kind: Kind, a: Term, b: Term, bits: u32) -> String {
        let size = self.terms.bits(a);
        let is_exact =
            self.detail == Detail::Arithmetic || self.terms.value(b).is_some() && self.detail == Detail::Memory;
        let verb = match kind {
            Kind::And if bits == 1 => "and",
            Kind::Or if bits == 1 => "or",
            Kind::Xor if bits == 1 => "xor",
            Kind::And => "bvand",
            Kind::Or => "bvor",
            Kind::Xor => "bvxor",
            Kind::ShiftLeft => "bvshl",
            Kind::ShiftRight => "bvlshr",
            Kind::SignedShiftRight => "bvashr",
            Kind::Equal => "=",
            Kind::Less => "bvult",
            Kind::SignedLess => "bvslt",
            Kind::SignedBorrow => {
                let [a, b] = [a.0, b.0];
                return format!("(xor (bvslt t{a} t{b}) (bvslt (bvsub t{a} t{b}) {}))", literal(0, size));
            }
            Kind::Multiply if is_exact => "bvmul",
            Kind::Divide if is_exact => "bvudiv",
            Kind::SignedDivide if is_exact => "bvsdiv",
            Kind::Remainder if is_exact => "bvurem",
            Kind::SignedRemainder if is_exact => "bvsrem",
            Kind::Float(test @ (Float::Equal | Float::Less | Float::LessOrEqual | Float::IsNan)) if size <= 64 => {
                self.is_plain = false;
                let float =
                    |term: Term| format!("((_ to_fp {}) t{})", if size == 32 { "8 24" } else { "11 53" }, term.0);
                return match test {
                    Float::IsNan => format!("(fp.isNaN {})", float(a)),
                    Float::Equal => format!("(fp.eq {} {})", float(a), float(b)),
                    Float::Less => format!("(fp.lt {} {})", float(a), float(b)),
                    _ => format!("(fp.leq {} {})", float(a), float(b)),
                };
            }
            // The smaller operand goes first, since their order does not matter.
            Kind::Multiply | Kind::Float(Float::Add | Float::Multiply) => {
                let name = format!("{kind:?}");
                let ordered = self.unknown(&name, a, b, bits);
                return format!("(ite (bvule t{} t{}) {ordered} {})", a.0, b.0, self.unknown(&name, b, a, bits));
            }
            _ => return self.unknown(&format!("{kind:?}"), a, b, bits),
        };
        format!("({verb} t{} t{})", a.0, b.0)
    }
}
