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
        let [a, b] = [a, b].map(|memory| self.byte_at(memory, address, &mut known));
        self.differ(a, b)
    }

    fn byte_at(&mut self, memory: Term, address: Term, known: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(byte) = known.get(&memory) {
            return *byte;
        }
        let byte = match *self.node(memory) {
            Node::Store(older, start, value) => {
                let size = self.size(value) as u32;
                let offset = self.subtract(address, start);
                let near = self.extract(offset, 0, 8);
                let mut byte = self.extract(value, if self.big_endian { (size - 1) * 8 } else { 0 }, 8);
                for place in 1..size {
                    let number = self.constant(place.into(), 8);
                    let is_it = self.equal(near, number);
                    let part = self.extract(value, if self.big_endian { size - 1 - place } else { place } * 8, 8);
                    byte = self.choose(is_it, part, byte);
                }
                let size = self.constant(size.into(), self.word_bits);
                let is_inside = self.less(Kind::Less, offset, size);
                let before = self.byte_at(older, address, known);
                self.choose(is_inside, byte, before)
            }
            Node::Choose(condition, a, b) => {
                let [a, b] = [a, b].map(|memory| self.byte_at(memory, address, known));
                self.choose(condition, a, b)
            }
            _ => self.load(memory, address, 8),
        };
        known.insert(memory, byte);
        byte
    }
}
