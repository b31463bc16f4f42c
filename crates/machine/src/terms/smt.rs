//! Terms as SMT-LIB.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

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
    pub size: usize,
}

struct Writer<'a> {
    terms: &'a Terms,
    detail: Detail,
    declarations: BTreeSet<String>,
    /// What each load after a store stands for.
    spelled: FxHashMap<Term, Term>,
}

fn literal(value: u128, bits: u32) -> String {
    format!("(_ bv{value} {bits})")
}

impl Terms {
    /// Asserts `truth`, and names the value of each of `wanted` `w0`, `w1` and so on.
    /// `None` if it would have more than `most` terms.
    pub(super) fn script(&mut self, truth: Term, wanted: &[Term], detail: Detail, most: usize) -> Option<Script> {
        let mut spelled = FxHashMap::default();
        let mut seen = FxHashSet::default();
        let mut needed = Vec::new();
        let mut pending: Vec<_> = wanted.iter().chain([&truth]).map(|term| (*term, false)).collect();
        while let Some((term, has_parts)) = pending.pop() {
            if has_parts {
                needed.push(term);
            } else if seen.insert(term) {
                let parts = match *self.node(term) {
                    Node::Load(..) if detail == Detail::Outline => Vec::new(),
                    Node::Load(memory, address) if matches!(self.node(memory), Node::Variable(_)) => vec![address],
                    Node::Load(memory, address) => {
                        let value = self.spell_out(memory, address, self.bits(term), &mut FxHashMap::default());
                        spelled.insert(term, value);
                        vec![value]
                    }
                    ref node => node.parts(),
                };
                pending.push((term, true));
                pending.extend(parts.into_iter().map(|part| (part, false)));
            }
            if seen.len() > most {
                return None;
            }
        }
        let mut writer = Writer { terms: self, detail, declarations: BTreeSet::new(), spelled };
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
        Some(Script { text, size: needed.len() })
    }
}

impl Writer<'_> {
    fn sort(&self, bits: u32) -> String {
        match bits {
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
        format!("({name} t{} t{})", a.0, b.0)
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
            Node::Load(memory, address) => match self.spelled.get(&term) {
                Some(value) => format!("t{}", value.0),
                None => self.unknown(&format!("memory{}", memory.0), address, address, bits),
            },
            Node::Store(..) => unreachable!("memory is spelled out before it is written"),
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
