//! Formulas over bits and memory. Equal formulas are one [`Term`], and each is put in a usual form as it is made, so
//! that most of what two compilers write differently needs no solver.

mod arithmetic;
mod bits;
mod memory;
mod smt;
pub mod solver;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::code::op::{Kind, mask};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Constant(u128),
    /// Any value, or with no bits any memory. Its number tells it from others.
    Variable(u64),
    /// Terms with their factors, in order, and a constant.
    Sum(Rc<[(Term, u128)]>, u128),
    Apply(Kind, Term, Term),
    /// From this bit on.
    Extract(Term, u32),
    /// The high part, and the low.
    Concat(Term, Term),
    SignExtend(Term),
    Choose(Term, Term, Term),
    Load(Term, Term),
    Store(Term, Term, Term),
    /// A function of which only its number is known.
    Unknown(u64, Term, Term),
}

struct Entry {
    node: Node,
    /// One for a truth, and none for memory.
    bits: u32,
    has_frame_address: bool,
}

pub struct Terms {
    entries: Vec<Entry>,
    known: FxHashMap<(Node, u32), Term>,
    extracts: FxHashMap<(Term, u32, u32), Term>,
    frame: Range<u64>,
    word_bits: u32,
    big_endian: bool,
}

impl Node {
    pub fn parts(&self) -> Vec<Term> {
        match *self {
            Self::Constant(_) | Self::Variable(_) => Vec::new(),
            Self::Sum(ref terms, _) => terms.iter().map(|(term, _)| *term).collect(),
            Self::Extract(a, _) | Self::SignExtend(a) => vec![a],
            Self::Apply(_, a, b) | Self::Concat(a, b) | Self::Load(a, b) | Self::Unknown(_, a, b) => vec![a, b],
            Self::Choose(a, b, c) | Self::Store(a, b, c) => vec![a, b, c],
        }
    }
}

impl Terms {
    pub const FALSE: Term = Term(0);
    pub const TRUE: Term = Term(1);

    /// `frame` holds the addresses of the stack.
    pub fn new(frame: Range<u64>, word_bits: u32, big_endian: bool) -> Self {
        let mut terms = Self {
            entries: Vec::new(),
            known: FxHashMap::default(),
            extracts: FxHashMap::default(),
            frame,
            word_bits,
            big_endian,
        };
        terms.constant(0, 1);
        terms.constant(1, 1);
        terms
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    fn make(&mut self, node: Node, bits: u32) -> Term {
        let key = (node, bits);
        if let Some(term) = self.known.get(&key) {
            return *term;
        }
        let is_frame = |value: u128| bits >= self.word_bits && self.frame.contains(&(value as u64));
        let has_frame_address = match &key.0 {
            Node::Constant(value) | Node::Sum(_, value) if is_frame(*value) => true,
            Node::Load(..) => false,
            node => bits > 1 && node.parts().iter().any(|part| self.has_frame_address(*part)),
        };
        let term = Term(self.entries.len() as u32);
        self.entries.push(Entry { node: key.0.clone(), bits, has_frame_address });
        self.known.insert(key, term);
        term
    }

    pub fn node(&self, term: Term) -> &Node {
        &self.entries[term.0 as usize].node
    }

    pub fn bits(&self, term: Term) -> u32 {
        self.entries[term.0 as usize].bits
    }

    /// Whether it may be, or be worked out from, an address in the stack.
    pub fn has_frame_address(&self, term: Term) -> bool {
        self.entries[term.0 as usize].has_frame_address
    }

    pub fn mark_as_frame_address(&mut self, term: Term) {
        self.entries[term.0 as usize].has_frame_address = true;
    }

    pub fn value(&self, term: Term) -> Option<u128> {
        if let Node::Constant(value) = self.node(term) { Some(*value) } else { None }
    }

    pub fn constant(&mut self, value: u128, bits: u32) -> Term {
        self.make(Node::Constant(value & mask(bits)), bits)
    }

    pub fn variable(&mut self, number: u64, bits: u32) -> Term {
        self.make(Node::Variable(number), bits)
    }

    pub fn unknown(&mut self, number: u64, a: Term, b: Term, bits: u32) -> Term {
        self.make(Node::Unknown(number, a, b), bits)
    }

    /// The variables that `term` depends on, and that are not among `seen`.
    pub fn variables(&self, term: Term, seen: &mut rustc_hash::FxHashSet<Term>) -> Vec<Term> {
        let mut found = Vec::new();
        let mut pending = vec![term];
        while let Some(term) = pending.pop() {
            if seen.insert(term) {
                found.extend(matches!(self.node(term), Node::Variable(_)).then_some(term));
                pending.extend(self.node(term).parts());
            }
        }
        found
    }
}

#[cfg(test)]
mod tests;
