//! Memory as a chain of stores. Any two pointers may be the same, so only a known distance tells accesses apart.

use rustc_hash::FxHashMap;

use super::{Node, Term, Terms};
use crate::code::op::{Kind, signed};

impl Terms {
    /// How far `address` lies above `start`, if that is a constant.
    pub fn distance(&mut self, address: Term, start: Term) -> Option<i128> {
        let difference = self.subtract(address, start);
        Some(signed(self.value(difference)?, self.word_bits))
    }

    fn size(&self, term: Term) -> i128 {
        (self.bits(term) / 8).into()
    }

    pub fn load(&mut self, mut memory: Term, address: Term, bits: u32) -> Term {
        let size = i128::from(bits / 8);
        while let Node::Store(older, start, value) = *self.node(memory) {
            let Some(distance) = self.distance(address, start) else { break };
            if distance >= self.size(value) || distance <= -size {
                memory = older;
            } else if distance >= 0 && distance + size <= self.size(value) {
                let skipped = if self.big_endian { self.size(value) - distance - size } else { distance };
                return self.extract(value, skipped as u32 * 8, bits);
            } else {
                let first = if distance < 0 { -distance } else { self.size(value) - distance };
                let further = self.offset(address, first as u128);
                let a = self.load(memory, address, first as u32 * 8);
                let b = self.load(memory, further, bits - first as u32 * 8);
                return if self.big_endian { self.concat(a, b) } else { self.concat(b, a) };
            }
        }
        self.make(Node::Load(memory, address), bits)
    }

    /// Stores at known distances are kept in the order of their addresses.
    pub fn store(&mut self, memory: Term, address: Term, value: Term) -> Term {
        if let Node::Store(older, start, earlier) = *self.node(memory)
            && let Some(distance) = self.distance(start, address)
        {
            if distance >= 0 && distance + self.size(earlier) <= self.size(value) {
                return self.store(older, address, value);
            }
            if distance >= self.size(value) {
                let below = self.store(older, address, value);
                return self.make(Node::Store(below, start, earlier), 0);
            }
        }
        self.make(Node::Store(memory, address, value), 0)
    }

    /// Whether two memories differ at `address`, which stands for any.
    pub fn memories_differ(&mut self, a: Term, b: Term, address: Term) -> Term {
        if a == b {
            return Self::FALSE;
        }
        let mut known = FxHashMap::default();
        let [a, b] = [a, b].map(|memory| self.spell_out(memory, address, 8, &mut known));
        self.differ(a, b)
    }

    /// A load as choices among the values that were stored, and a load from what was there before any store.
    pub(super) fn spell_out(
        &mut self,
        memory: Term,
        address: Term,
        bits: u32,
        known: &mut FxHashMap<Term, Term>,
    ) -> Term {
        if let Some(value) = known.get(&memory) {
            return *value;
        }
        let value = match *self.node(memory) {
            Node::Store(older, start, stored) => {
                let before = self.spell_out(older, address, bits, known);
                self.overlay(before, address, start, stored)
            }
            Node::Choose(condition, a, b) => {
                let [a, b] = [a, b].map(|memory| self.spell_out(memory, address, bits, known));
                self.choose(condition, a, b)
            }
            _ => self.load(memory, address, bits),
        };
        known.insert(memory, value);
        value
    }

    /// The byte at `place` of a value in memory.
    fn byte(&mut self, value: Term, place: u32) -> Term {
        let skipped = if self.big_endian { self.bits(value) - 8 - place * 8 } else { place * 8 };
        self.extract(value, skipped, 8)
    }

    /// What `address` holds after a store at `start`, if it held `before`.
    fn overlay(&mut self, before: Term, address: Term, start: Term, stored: Term) -> Term {
        // The fields of two objects all ask whether the objects are near, and then only about a few low bits.
        const LOW_BITS: u32 = 18;
        const NEAR: i128 = 1 << (LOW_BITS - 3);
        let apart = self.subtract(address, start);
        let (bases_apart, more) = self.split(apart);
        let shared = if signed(more.into(), self.word_bits).abs() < NEAR { bases_apart } else { apart };
        let raised = self.offset(shared, 2 * NEAR as u128);
        let limit = self.constant(4 * NEAR as u128, self.word_bits);
        let is_near = self.less(Kind::Less, raised, limit);
        let low = self.extract(apart, 0, LOW_BITS);

        let mut value = None;
        for place in 0..self.bits(before) / 8 {
            let mut byte = self.byte(before, place);
            for source in 0..self.bits(stored) / 8 {
                let distance = self.constant(u128::from(source).wrapping_sub(place.into()), LOW_BITS);
                let is_there = self.equal(low, distance);
                let is_it = self.and(is_near, is_there);
                let part = self.byte(stored, source);
                byte = self.choose(is_it, part, byte);
            }
            value = Some(match value {
                Some(earlier) if self.big_endian => self.concat(earlier, byte),
                Some(earlier) => self.concat(byte, earlier),
                None => byte,
            });
        }
        value.unwrap_or(before)
    }
}
