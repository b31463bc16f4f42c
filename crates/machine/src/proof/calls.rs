//! What a proof must show at a call and at the return, and what it knows after a call.

use std::collections::BTreeSet;

use super::Gap;
use super::path::{Path, frame_offset};
use super::product::{Joint, Prover};
use super::walk::Exit;
use crate::code::convention::Passed;
use crate::code::op::Op;
use crate::run::calls::{add_offered, variable_arguments};
use crate::run::frames::locals;
use crate::run::side::{ORIGINAL, REBUILD, mix};
use crate::terms::{Term, Terms};
use crate::world::CANARY;
use crate::world::library::Import;

/// A larger local is not followed.
const LARGEST_LOAN: u64 = 16 << 10;

/// A local whose address a callee has had: where it is on each side, and its size. Every later call can reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loan([u64; 2], u64);

impl Prover<'_> {
    pub(super) fn compare_memory(&mut self, joint: &Joint) -> Result<(), Gap> {
        let anywhere = self.terms.variable(0xadd2, self.world.instructions.convention.bits());
        let differs = self.terms.memories_differ(joint.paths[ORIGINAL].memory, joint.paths[REBUILD].memory, anywhere);
        self.rule_out(joint, differs, Gap::Memory)
    }

    pub(super) fn compare_returns(&mut self, joint: &Joint) -> Result<(), Gap> {
        let stack = self.world.instructions.convention.stack;
        let results = self.plan.results.iter().map(|result| (result.register, result.narrow));
        for (register, narrow) in results.chain([(stack, None)]) {
            let [ours, theirs] = [ORIGINAL, REBUILD].map(|side| joint.paths[side].get(&mut self.terms, register));
            let mut differs = self.terms.differ(ours, theirs);
            if let Some((size, is_signed)) = narrow {
                let low = self.terms.extract(theirs, 0, u32::from(size) * 8);
                let bits = self.terms.bits(ours);
                let widened = if is_signed { self.terms.sign_extend(low, bits) } else { self.terms.resize(low, bits) };
                let also = self.terms.differ(ours, widened);
                differs = self.terms.and(differs, also);
            }
            self.rule_out(joint, differs, Gap::Result)?;
        }
        self.compare_memory(joint)
    }

    /// Compares a call or a barrier, and goes past it. False if it never comes back. `name` names what it leaves.
    pub(super) fn call(&mut self, joint: &mut Joint, exits: [Exit; 2], name: u64) -> Result<bool, Gap> {
        let world = self.world;
        let callee = exits.iter().find_map(|exit| if let Exit::Call(callee) = exit { *callee } else { None });
        let is_call = exits[ORIGINAL] != Exit::Barrier;
        if is_call {
            self.compare_arguments(joint, exits)?;
        }
        self.compare_memory(joint)?;
        self.compare_locals(joint)?;
        let ours = joint.paths[ORIGINAL].calls.last();
        let is_dead_end =
            ours.is_some_and(|call| matches!(call.body.ops[call.index..], [Op::Call { .. }, Op::Trap, ..]));
        if is_dead_end || callee.is_some_and(|callee| world.never_returns(callee)) {
            return Ok(false);
        }

        let changes_memory = !callee.is_some_and(|callee| world.is_pure(callee));
        let memory = self.terms.variable(mix(name, 1), 0);
        for (side, path) in joint.paths.iter_mut().enumerate() {
            if changes_memory {
                path.memory = memory;
                for (number, Loan(starts, size)) in joint.loans.iter().enumerate() {
                    for offset in (0..*size).step_by(8) {
                        let bytes = self
                            .terms
                            .variable(mix(mix(name, number as u64 + 2), offset), (size - offset).min(8) as u32 * 8);
                        path.write_frame(world, &mut self.terms, starts[side] + offset, bytes);
                    }
                }
            }
            if !is_call {
                if let Some(call) = path.calls.last_mut() {
                    call.index += 1;
                }
                continue;
            }
            for register in [world.results_written(callee.unwrap_or(0)), world.spoiled(callee.unwrap_or(0))].concat() {
                let answer = self.terms.variable(mix(mix(name, 0), register.at.into()), u32::from(register.size) * 8);
                path.set(&mut self.terms, register, answer);
            }
            path.resume(world, &mut self.terms, callee.map_or(0, |callee| world.pops(callee)))
                .ok_or(Gap::IndexedLocal)?;
        }
        let stacks =
            [ORIGINAL, REBUILD].map(|side| joint.paths[side].stack_pointer(world, &mut self.terms).unwrap_or(0));
        joint
            .loans
            .retain(|Loan(starts, _)| starts[ORIGINAL] >= stacks[ORIGINAL] && starts[REBUILD] >= stacks[REBUILD]);
        Ok(true)
    }

    fn compare_arguments(&mut self, joint: &mut Joint, exits: [Exit; 2]) -> Result<(), Gap> {
        let world = self.world;
        let callees = exits.map(|exit| if let Exit::Call(callee) = exit { callee } else { None });
        if callees.contains(&None) {
            let target = |path: &Path, terms: &mut Terms| match path.op() {
                Some(Op::Call { to } | Op::Leave { to }) => Ok(path.get(terms, to)),
                _ => Err(Gap::Jump),
            };
            let ours = target(&joint.paths[ORIGINAL], &mut self.terms)?;
            let theirs = target(&joint.paths[REBUILD], &mut self.terms)?;
            let differs = self.terms.differ(ours, theirs);
            self.rule_out(joint, differs, Gap::Actions)?;
        }
        let interface = world.interface(callees[ORIGINAL].or(callees[REBUILD]).unwrap_or(0));
        let mut lists: [Vec<Vec<Passed>>; 2] =
            [(); 2].map(|()| interface.reads.iter().map(|passed| vec![*passed]).collect());
        let mut is_open = interface.is_open;
        if let [Some(ours), Some(theirs)] = callees.map(|callee| world.import(callee?)) {
            self.compare_room(joint, &theirs)?;
            lists = [ours.parameters.clone(), theirs.parameters.clone()];
            is_open = ours.is_open && theirs.is_open;
            let format = ours.format.and_then(|position| {
                joint.paths[ORIGINAL].argument(world, &mut self.terms, &ours.parameters[position])
            });
            let format = format.and_then(|format| self.terms.value(format));
            if let Some(more) = format.and_then(|format| variable_arguments(world, [&ours, &theirs], format as u64)) {
                for (list, more) in lists.iter_mut().zip(more) {
                    list.extend(more);
                }
                is_open = false;
            }
        }
        if is_open {
            let [Some(ours), Some(theirs)] = joint.paths.each_ref().map(|path| path.calls.last()) else {
                return Err(Gap::Jump);
            };
            let outlines = [ours, theirs].map(|call| world.outline(call.body.address));
            let (Some(a), Some(b), true) =
                (outlines[0].sites.get(&ours.index), outlines[1].sites.get(&theirs.index), lists[0] == lists[1])
            else {
                return Err(Gap::Arguments);
            };
            if a.copied.is_some() && self.surveyed.is_none() {
                return Err(Gap::CopiedStruct);
            }
            let mut passed = lists[0].concat();
            add_offered(&mut passed, self.plan.guess(world, ours.body.address, [a, b], callees[ORIGINAL]));
            self.proof.guesses.insert(ours.body.addresses[ours.index], passed.len());
            lists = [(); 2].map(|()| passed.iter().map(|passed| vec![*passed]).collect());
        }
        let mut differs = Terms::FALSE;
        for parts in lists[0].iter().zip(&lists[1]) {
            let ours = joint.paths[ORIGINAL].argument(world, &mut self.terms, parts.0).ok_or(Gap::IndexedLocal)?;
            let theirs = joint.paths[REBUILD].argument(world, &mut self.terms, parts.1).ok_or(Gap::IndexedLocal)?;
            let this = self.differ(joint, [ours, theirs])?;
            if self.surveyed.is_none() && self.terms.has_frame_address(ours) {
                self.compare_reach(joint, parts.0[0], [ours, theirs])?;
            }
            differs = self.terms.or(differs, this);
        }
        self.rule_out(joint, differs, Gap::Arguments)
    }

    /// There is no proof if a library function is known to fill more than the rebuild's local holds.
    fn compare_room(&mut self, joint: &mut Joint, import: &Import) -> Result<(), Gap> {
        let Some(filled) = import.fills else { return Ok(()) };
        let path = &mut joint.paths[REBUILD];
        let mut argument = |position: usize| {
            let term = path.argument(self.world, &mut self.terms, &import.parameters[position])?;
            self.terms.value(term).map(|value| value as u64)
        };
        let Some(start) = argument(filled.at) else { return Ok(()) };
        let needed = filled.size(|position| argument(position).unwrap_or(0));
        self.require_room(&joint.paths[REBUILD], start, needed)
    }

    /// Nor is there one if the callee is seen to reach past the rebuild's local, and not past the original's.
    fn compare_reach(&mut self, joint: &Joint, place: Passed, pointers: [Term; 2]) -> Result<(), Gap> {
        let [Some(a), Some(b)] = pointers.map(|it| self.terms.value(it).map(|value| value as u64)) else {
            return Ok(());
        };
        let ours = &joint.paths[ORIGINAL];
        let Some(call) = ours.calls.last() else { return Ok(()) };
        let Some(holder) = ours.calls.iter().rev().find(|call| call.stack > a) else { return Ok(()) };
        let needed = self.world.reach(call.body.address, call.index, place);
        let extent = self.world.outline(holder.body.address).extent_at(a.wrapping_sub(holder.stack).cast_signed());
        if needed > extent.min(self.end_of_locals(ours, a) - a) {
            return Ok(());
        }
        self.require_room(&joint.paths[REBUILD], b, needed)
    }

    fn require_room(&self, rebuild: &Path, start: u64, needed: u64) -> Result<(), Gap> {
        let frames = rebuild.calls.iter().map(|call| (call.body.address, call.stack, call.pointers));
        let is_short = |(_, range): &(_, std::ops::Range<u64>)| range.contains(&start) && range.end - start < needed;
        if locals(self.world, frames).iter().any(is_short) { Err(Gap::Locals) } else { Ok(()) }
    }

    /// Whether two values differ. Two addresses of locals do not, and make a loan.
    fn differ(&mut self, joint: &mut Joint, values: [Term; 2]) -> Result<Term, Gap> {
        if !values.iter().any(|value| self.terms.has_frame_address(*value)) {
            return Ok(self.terms.differ(values[0], values[1]));
        }
        let [Some(a), Some(b)] = values.map(|value| self.terms.value(value).map(|value| value as u64)) else {
            return Err(Gap::IndexedLocal);
        };
        let stack = self.world.layout.stack();
        if a >= stack || b >= stack {
            return if a == b && self.surveyed.is_some() { Ok(Terms::FALSE) } else { Err(Gap::Locals) };
        }
        if !values.iter().all(|value| self.terms.has_frame_address(*value)) {
            return Ok(Terms::TRUE);
        }
        let is_within = |Loan(starts, size): &Loan| {
            (starts[0]..starts[0] + size).contains(&a) && a - starts[0] == b.wrapping_sub(starts[1])
        };
        if joint.loans.iter().any(is_within) {
            return Ok(Terms::FALSE);
        }
        let frames = joint.paths[REBUILD].calls.iter().map(|call| (call.body.address, call.stack, call.pointers));
        let local =
            locals(self.world, frames).into_iter().find(|(_, range)| range.contains(&b)).map(|(_, range)| range.end);
        let ours = self.end_of_locals(&joint.paths[ORIGINAL], a) - a;
        let theirs = local.unwrap_or_else(|| self.end_of_locals(&joint.paths[REBUILD], b)) - b;
        let holder = joint.paths[ORIGINAL].calls.iter().rev().find(|call| call.stack > a);
        let room = holder
            .and_then(|call| self.world.outline(call.body.address).room_at(a.wrapping_sub(call.stack).cast_signed()));
        let is_short = room.is_some_and(|room| room.min(ours) > theirs + crate::run::frames::PADDING);
        if self.surveyed.is_none() && (is_short || ours.min(theirs) > LARGEST_LOAN) {
            return Err(Gap::Locals);
        }
        self.proof.lends_locals = true;
        joint.loans.push(Loan([a, b], ours.min(theirs).min(LARGEST_LOAN * 8)));
        Ok(Terms::FALSE)
    }

    /// As [`crate::run::side::Side::end_of_locals`].
    fn end_of_locals(&mut self, path: &Path, address: u64) -> u64 {
        let world = self.world;
        let convention = &world.instructions.convention;
        let top =
            path.calls.iter().rev().find(|call| call.stack > address).map_or(world.layout.stack(), |call| call.stack);
        let start = super::pieces::Pieces::new(super::path::REGISTERS);
        let mut marks: Vec<_> =
            convention.kept.iter().map(|it| start.read(&mut self.terms, it.at.into(), convention.word)).collect();
        marks.extend([CANARY, world.layout.caller()].map(|mark| self.terms.constant(mark.into(), convention.bits())));
        let starts: Vec<_> =
            path.frame.ranges(&self.terms).map(|it| frame_offset(world, it.start, it.end - it.start)).collect();
        let above = starts.into_iter().filter(|place| *place > address && *place < top);
        let is_mark = |place: &u64| marks.contains(&path.read_frame(world, &mut self.terms, *place, convention.word));
        above.filter(is_mark).min().unwrap_or(top)
    }

    /// Each byte that the original has set in a lent local must be the rebuild's too. One local may lead to another.
    fn compare_locals(&mut self, joint: &mut Joint) -> Result<(), Gap> {
        let world = self.world;
        let word = u64::from(world.instructions.convention.word);
        let mut differs = Terms::FALSE;
        let mut done = 0;
        while let Some(Loan(starts, size)) = joint.loans.get(done).copied() {
            done += 1;
            let mut offsets = BTreeSet::new();
            for range in joint.paths[ORIGINAL].frame.ranges(&self.terms) {
                let first = frame_offset(world, range.start, range.end - range.start);
                let bytes = first..first + (range.end - range.start);
                offsets.extend(bytes.map(|byte| byte.wrapping_sub(starts[ORIGINAL])).filter(|offset| *offset < size));
            }
            while let Some(offset) = offsets.pop_first() {
                let mut length = 1;
                while !(starts[ORIGINAL] + offset + length).is_multiple_of(word) && offsets.remove(&(offset + length)) {
                    length += 1;
                }
                let values = [ORIGINAL, REBUILD].map(|side| {
                    joint.paths[side].read_frame(world, &mut self.terms, starts[side] + offset, length as u8)
                });
                let this = self.differ(joint, values)?;
                differs = self.terms.or(differs, this);
            }
        }
        self.rule_out(joint, differs, Gap::Locals)
    }
}
