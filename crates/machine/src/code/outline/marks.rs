//! How each argument and result register came by its value.

use super::{Facts, Reader};
use crate::code::op::{Kind, Op, Operand, Slot};

/// How an argument or result register came by its value. Sizes are in bytes, and zero means "not so".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    /// It has a value on every path.
    pub is_defined: bool,
    /// On some path it holds what the function set, or what may be a call's result.
    pub is_set: bool,
    /// On some path it is as the function found it.
    pub is_from_entry: bool,
    /// On some path it has only what a call left in it, and is no call's first result.
    pub is_leftover: bool,
    /// On some path it has only what a call left in it, which may be the result.
    pub is_answer: bool,
    /// The narrowest last write on any path.
    pub written: u8,
    /// On some path it was set by an instruction whose work nothing reads, not even a call.
    pub idle: u8,
    /// As `idle`, where a call may read it.
    pub offered: u8,
}

impl Mark {
    /// Takes in what another path has.
    pub(super) fn join(&mut self, other: Self) {
        self.is_defined &= other.is_defined;
        self.is_set |= other.is_set;
        self.is_from_entry |= other.is_from_entry;
        self.is_leftover |= other.is_leftover;
        self.is_answer |= other.is_answer;
        self.written = self.written.min(other.written);
        self.idle = self.idle.max(other.idle);
        self.offered = self.offered.max(other.offered);
    }
}

impl Reader<'_> {
    pub(super) fn mark(&mut self, facts: &mut Facts, index: usize, out: Slot) {
        let Some((register, mark)) = facts.marks.iter_mut().find(|(register, _)| register.overlaps(out)) else {
            return;
        };
        let instruction = self.body.instruction(index);
        let is_float = self.convention.floats.contains(register) || self.convention.float_results.contains(register);
        let width = self.width(&self.body.ops[instruction.clone()], *register, is_float);
        let live = &self.body.live;
        // A division or a wide product fills a second register whether or not that is wanted.
        let first = self.convention.results[0];
        let mut outputs = self.body.ops[instruction.clone()].iter().filter_map(Op::output);
        let is_by_product = *register != first && outputs.any(|out| out.overlaps(first));
        let idle = if !is_by_product && self.is_idle(instruction.clone(), &live.is_used) { width } else { 0 };
        let offered = if self.is_idle(instruction, &live.is_used_here) { width } else { 0 };
        // A write of one byte leaves the rest as it was, as in `xor eax, eax` and then `sete al`.
        let rest = if !is_float && width < 4 && mark.idle.max(mark.offered) > width { *mark } else { Mark::default() };
        *mark = Mark {
            is_defined: true,
            is_set: true,
            is_from_entry: false,
            is_leftover: false,
            is_answer: false,
            written: width.max(rest.written),
            idle: if idle > 0 { idle.max(rest.idle) } else { 0 },
            offered: if offered > 0 { offered.max(rest.offered) } else { 0 },
        };
    }

    /// How wide a value an instruction puts in `register`.
    fn width(&self, ops: &[Op], register: Slot, is_float: bool) -> u8 {
        if is_float {
            let is_single = |op: &Op| match op {
                Op::Compute { kind: Kind::Float(_), out, .. } | Op::Load { out, .. } => out.size == 4,
                _ => false,
            };
            return if ops.iter().filter(|op| is_single(op)).count() == 1 { 4 } else { 8 };
        }
        let mut width = register.size;
        for op in ops {
            match op {
                Op::Compute { kind: Kind::Copy, out, a: Operand::Slot(from), .. } if out.at == register.at => {
                    width = width.min(if from.size == 4 { 4 } else { out.size });
                }
                Op::Compute { kind: Kind::Copy, out, a: Operand::Number { value: ..=0xffff_ffff, .. }, .. }
                    if out.at == register.at =>
                {
                    width = width.min(out.size).min(4);
                }
                Op::Compute { out, .. } | Op::Load { out, .. } if out.at == register.at => width = width.min(out.size),
                _ => {}
            }
        }
        width
    }

    fn is_idle(&self, instruction: std::ops::Range<usize>, is_used: &[bool]) -> bool {
        let temporaries = &self.world.instructions.registers.temporaries;
        instruction.clone().all(|index| match self.body.ops[index].output() {
            Some(out) => {
                let mut later = self.body.ops[index + 1..instruction.end].iter().filter_map(Op::output);
                !is_used[index] || temporaries.contains(&out.at) || later.any(|other| other.overlaps(out))
            }
            None => !matches!(self.body.ops[index], Op::Store { .. }),
        })
    }

    /// Marks what a call leaves. `callee` is `None` for one through a pointer.
    pub(super) fn spoil_registers(&self, facts: &mut Facts, callee: Option<u64>) {
        let convention = self.convention;
        let original = callee.filter(|callee| !self.world.is_rebuilds(*callee));
        for (register, mark) in facts.marks.clone() {
            let mut after = Mark { idle: 0, offered: 0, ..mark };
            if original.is_none_or(|callee| self.world.may_change(callee, register)) {
                facts.write(register, &[], None);
                let is_first = [convention.integer_results[0], convention.float_results[0]].contains(&register);
                after = Mark {
                    is_defined: convention.results.contains(&register),
                    is_set: convention.results.contains(&register),
                    is_leftover: !is_first,
                    is_answer: true,
                    written: register.size,
                    ..Mark::default()
                };
            }
            facts.marks.insert(register, after);
        }
    }
}
