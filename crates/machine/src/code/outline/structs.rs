//! Structs that an x86-64 call passes on the stack, while it still has registers free.

use super::{Facts, Reader, Site};
use crate::code::convention::Passed;
use crate::code::op::{Kind, Op, Slot};

const MOST_WORDS: u64 = 256;

impl Reader<'_> {
    /// What was written at the bottom of the frame for the call at `index`, and is reached in no other way.
    pub(super) fn handed(&self, facts: &Facts, index: usize, site: &Site) -> Vec<Passed> {
        let start = self.convention.first_stack_argument;
        let Some(first) = facts.frame.get(&self.convention.stack).map(|stack| stack + start.cast_signed()) else {
            return Vec::new();
        };
        let room = self.addressed.range(first..).next().map_or(u64::MAX, |local| local.abs_diff(first));
        let written = site.pushed.min(room);
        // What is pushed may have junk in its upper half.
        let is_whole =
            |word: u64| site.pushed_at_most < written && facts.stored.contains(&(first + 8 * word.cast_signed() + 7));
        let sizes = match self.copied(facts, index, first) {
            Some(sizes) => sizes,
            // One word alone may only align the stack.
            None if written < 16 => Vec::new(),
            None => (0..written / 8).map(|word| if is_whole(word) { 8 } else { 4 }).collect(),
        };
        (0..).zip(sizes).map(|(word, size)| Passed::Stack { offset: start + 8 * word, size }).collect()
    }

    /// The sizes of the words that `rep movsq` has copied to `first`, on the way to the call at `index`.
    fn copied(&self, facts: &Facts, index: usize, first: i64) -> Option<Vec<u8>> {
        let [to, from, _, count, ..] = self.convention.integers[..] else { return None };
        let ops = &self.body.ops;
        let earlier = |end: usize| {
            (0..end)
                .rev()
                .take_while(|at| !matches!(ops[*at], Op::Call { .. }) && ops[*at].falls_through() || self.copies(*at))
        };
        let copy = earlier(index).find(|at| self.copies(*at))?;
        let copy = self.body.instruction(copy);
        let writer =
            |register: Slot| earlier(copy.start).find(|at| ops[*at].output().is_some_and(|out| out.at == register.at));
        let source = |register: Slot| match ops[writer(register)?] {
            Op::Compute { kind: Kind::Copy, a, .. } => Some(a),
            _ => None,
        };
        let words = source(count)?;
        let words = words.slot().map_or(Some(words), source)?.number()?.min(MOST_WORDS);
        let is_passed = self.convention.integers.iter().any(|register| facts.frame.get(register) == Some(&first));
        let is_read = self.loaded.range(first..first + 8 * words.cast_signed()).next().is_some();
        if self.aimed.get(&writer(to)?) != Some(&first) || is_passed || is_read {
            return None;
        }
        let mut sizes = vec![8; words as usize];
        let has_rest = ops[copy.end..index].iter().any(|op| op.inputs().any(|input| input == from));
        sizes.extend(has_rest.then_some(4));
        Some(sizes)
    }

    fn copies(&self, index: usize) -> bool {
        const REP_MOVSQ: [u8; 3] = [0xf3, 0x48, 0xa5];
        self.world.code(self.body.addresses[index]).starts_with(&REP_MOVSQ)
    }
}
