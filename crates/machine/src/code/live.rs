//! Which bytes of the register file hold a value that is still to be read.

use rustc_hash::FxHashMap;

use super::body::Body;
use super::lift::Instructions;
use super::op::{Op, Slot};

#[derive(Clone, Default, PartialEq)]
pub struct ByteSet(Vec<u64>);

impl ByteSet {
    pub fn new(size: usize) -> Self {
        Self(vec![0; size.div_ceil(64)])
    }

    pub fn has_any(&self, slot: Slot) -> bool {
        slot.bytes().any(|byte| self.0[byte / 64] >> (byte % 64) & 1 == 1)
    }

    pub fn insert(&mut self, slot: Slot) {
        for byte in slot.bytes() {
            self.0[byte / 64] |= 1 << (byte % 64);
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        for byte in slot.bytes() {
            self.0[byte / 64] &= !(1 << (byte % 64));
        }
    }

    fn add(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own |= other;
        }
    }
}

/// A call is taken to read every argument register, and a return to read no result.
#[derive(Clone, Default)]
pub struct Live {
    /// At the start of each block, and after each call.
    before: FxHashMap<usize, ByteSet>,
    /// Ops that fill only a flag or a temporary that nothing reads.
    pub dead: Vec<usize>,
    /// For each op, whether anything in the function reads what it makes, or it has an effect of its own.
    pub is_used: Vec<bool>,
    /// The same, if no call reads anything.
    pub is_used_here: Vec<bool>,
}

impl Live {
    pub fn of(body: &Body, instructions: &Instructions) -> Self {
        let mut live = Self::solve(body, instructions, true);
        live.is_used_here = Self::solve(body, instructions, false).is_used;
        live
    }

    /// Whether the function's own code may read `slot` from the op at `index` on.
    pub fn holds(&self, index: usize, slot: Slot) -> bool {
        self.before.get(&index).is_none_or(|bytes| bytes.has_any(slot))
    }

    fn solve(body: &Body, instructions: &Instructions, calls_read: bool) -> Self {
        let blocks = body.blocks();
        let mut live = Self { is_used: vec![true; body.ops.len()], ..Self::default() };
        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            live.dead.clear();
            for block in blocks.iter().rev() {
                let mut bytes = ByteSet::new(instructions.registers.size());
                for next in body.successors(block.end - 1) {
                    if let Some(later) = live.before.get(&next) {
                        bytes.add(later);
                    }
                }
                for index in block.clone().rev() {
                    if matches!(body.ops[index], Op::Call { .. }) && index + 1 < block.end {
                        live.before.insert(index + 1, bytes.clone());
                    }
                    live.step_back(&body.ops[index], index, instructions, calls_read, &mut bytes);
                }
                is_changed |= live.before.get(&block.start) != Some(&bytes);
                live.before.insert(block.start, bytes);
            }
        }
        live
    }

    fn step_back(&mut self, op: &Op, index: usize, instructions: &Instructions, calls_read: bool, bytes: &mut ByteSet) {
        let convention = &instructions.convention;
        if let Some(out) = op.output() {
            self.is_used[index] = bytes.has_any(out);
            if !self.is_used[index] && instructions.registers.is_scratch(out) && matches!(op, Op::Compute { .. }) {
                self.dead.push(index);
                return;
            }
            bytes.remove(out);
        }
        if matches!(op, Op::Call { .. } | Op::Leave { .. } | Op::Return { .. }) {
            bytes.insert(convention.stack);
            for slot in convention.link.into_iter().chain(convention.own_address) {
                bytes.insert(slot);
            }
        }
        if matches!(op, Op::Leave { .. } | Op::Return { .. }) {
            for slot in &convention.kept {
                bytes.insert(*slot);
            }
        }
        // What is read of these afterwards is the call's result.
        if !calls_read && matches!(op, Op::Call { .. }) {
            for kind in &[&convention.integer_results, &convention.float_results] {
                bytes.remove(kind[0]);
            }
        }
        if calls_read && matches!(op, Op::Call { .. } | Op::Leave { .. }) {
            for slot in &convention.arguments {
                bytes.insert(*slot);
            }
        }
        for slot in op.inputs() {
            bytes.insert(slot);
        }
    }
}
