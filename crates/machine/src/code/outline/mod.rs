//! What one function does with its arguments, its frame and its result registers, read off its own ops.
//!
//! Compilers emit no dead work. So a register that is set and never read is an argument of the call that it reaches,
//! or the result.

mod structs;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use native::Processor;

use super::body::Body;
use super::convention::{Convention, Passed};
use super::op::{Kind, Op, Operand, Slot};
use crate::world::World;
use crate::world::library::Import;

/// A frame that is aligned anew lies at no known distance from the old one, so its offsets are kept this far apart.
const REALIGNED: i64 = 1 << 28;
/// No more bytes than this are counted as pushed for one call.
const MOST_PUSHED: u64 = 512;

/// One byte of a register, or of the stack by its distance from the stack pointer at a function's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Byte {
    Register(usize),
    Stack(i64),
}

/// How an argument or result register came by its value. Sizes are in bytes, and zero means "not so".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    /// It has a value on every path.
    pub is_defined: bool,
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

/// A place where control leaves the function, for a while or for good.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub marks: BTreeMap<Slot, Mark>,
    /// The callee's own bytes that still hold a byte of this function's arguments.
    pub carried: Vec<(Byte, Byte)>,
    /// How many bytes of stack arguments were written for it.
    pub pushed: u64,
    /// The words on the stack that are arguments even while registers are free, as those of a struct are.
    pub handed: Vec<Passed>,
    /// The most bytes that were pushed since the last call, on any path. Some may be padding.
    pub pushed_at_most: u64,
    /// A number is left on the x87 stack.
    pub leaves_x87: bool,
}

#[derive(Default)]
pub struct Outline {
    /// The bytes of its arguments that its own ops work on.
    pub used: BTreeSet<Byte>,
    /// Its other bytes of arguments that go into a frame whose address is taken, as variable arguments do.
    pub spilled: BTreeSet<Byte>,
    /// It stores outside its frame, or does what cannot be followed.
    pub has_effects: bool,
    /// By the index of each call, jump out and return.
    pub sites: BTreeMap<usize, Site>,
    /// For each op, whether it works on a known place in the frame, or makes the address of one.
    pub is_framed: Vec<bool>,
    pub frame_size: u64,
    pub takes_argument_address: bool,
    /// Each of those places, from the stack pointer at its start.
    pub frame_offsets: BTreeSet<i64>,
    /// Those where a local may start. One that is only read is a field that a callee has filled.
    local_starts: BTreeSet<i64>,
}

#[derive(Clone, Default, PartialEq)]
struct Facts {
    /// The bytes that hold a byte of an argument.
    carried: BTreeMap<Byte, Byte>,
    /// The registers that hold an address in the frame.
    frame: BTreeMap<Slot, i64>,
    marks: BTreeMap<Slot, Mark>,
    /// The bytes of the frame that were written since the last call, and hold no saved register.
    stored: BTreeSet<i64>,
    /// The registers that must be kept, and that nothing has written yet.
    untouched: BTreeSet<Slot>,
    x87_depth: i32,
    pushed: u64,
}

struct Reader<'a> {
    world: &'a World,
    convention: &'a Convention,
    body: &'a Body,
    outline: Outline,
    /// Bytes of the frame that it reads itself, and which are therefore no arguments.
    loaded: BTreeSet<i64>,
    /// The places in the frame whose addresses it passes, stores or computes with, or that it reaches from its frame pointer.
    addressed: BTreeSet<i64>,
    /// The place in the frame that each op gives the address of.
    aimed: BTreeMap<usize, i64>,
    spilled: BTreeSet<Byte>,
    takes_frame_address: bool,
}

impl Outline {
    pub fn of(world: &World, body: &Body) -> Self {
        let convention = &world.instructions.convention;
        let outline = Self { is_framed: vec![false; body.ops.len()], ..Self::default() };
        let mut reader = Reader {
            world,
            convention,
            body,
            outline,
            loaded: BTreeSet::new(),
            addressed: BTreeSet::new(),
            aimed: BTreeMap::new(),
            spilled: BTreeSet::new(),
            takes_frame_address: false,
        };
        let blocks = body.blocks();
        let mut before = BTreeMap::from([(body.entry, Facts::at_start(convention))]);
        let mut waiting = BTreeSet::from([body.entry]);
        while !waiting.is_empty() {
            for block in &blocks {
                if !waiting.remove(&block.start) {
                    continue;
                }
                let facts = reader.read(block.clone(), before[&block.start].clone());
                for next in body.successors(block.end - 1) {
                    let mut facts = facts.clone();
                    // A conditional move holds its source in a temporary, across a branch of its own.
                    if body.instruction(next).start == next {
                        reader.forget_temporaries(&mut facts);
                    }
                    let joined = before.get(&next).map_or_else(|| facts.clone(), |known| reader.join(known, &facts));
                    if before.get(&next) != Some(&joined) {
                        before.insert(next, joined);
                        waiting.insert(next);
                    }
                }
            }
        }
        // Only now is it known which bytes of the frame are read back.
        for block in blocks {
            reader.read(block.clone(), before[&block.start].clone());
        }
        if reader.takes_frame_address {
            reader.outline.spilled = &reader.spilled - &reader.outline.used;
        }
        reader.outline
    }

    /// Whether its code refers to a place in its caller's frame. On x86 the return leaves the stack pointer at the first.
    pub fn reaches_arguments(&self, convention: &Convention) -> bool {
        self.takes_argument_address
            || self.frame_offsets.range(convention.first_stack_argument.cast_signed() + 1..).next().is_some()
    }

    /// How many bytes from `offset` on its code never writes or takes the address of. They are all one local, or padding.
    pub fn room_at(&self, offset: i64) -> Option<u64> {
        self.frame_offsets.get(&offset)?;
        Some(self.local_starts.range(offset + 1..).next()?.abs_diff(offset))
    }
}

impl Facts {
    fn at_start(convention: &Convention) -> Self {
        let mut facts = Self::default();
        for register in convention.arguments.iter().chain(&convention.results) {
            let is_argument = convention.integers.contains(register) || convention.floats.contains(register);
            facts.marks.insert(*register, Mark { is_defined: is_argument, written: register.size, ..Mark::default() });
        }
        for byte in convention.arguments.iter().flat_map(|register| register.bytes()) {
            facts.carried.insert(Byte::Register(byte), Byte::Register(byte));
        }
        facts.frame.insert(convention.stack, 0);
        facts.untouched.extend(convention.kept.iter().chain(&convention.link));
        facts
    }

    fn offset(&self, operand: Operand) -> Option<i64> {
        self.frame.get(&operand.slot()?).copied()
    }

    fn carried_by(&self, operand: Operand) -> Vec<Option<Byte>> {
        let bytes = operand.slot().into_iter().flat_map(Slot::bytes);
        bytes.map(|byte| self.carried.get(&Byte::Register(byte)).copied()).collect()
    }

    fn carry(&mut self, place: Byte, argument: Option<Byte>) {
        match argument {
            Some(argument) => self.carried.insert(place, argument),
            None => self.carried.remove(&place),
        };
    }

    fn write(&mut self, out: Slot, arguments: &[Option<Byte>], offset: Option<i64>) {
        for (place, byte) in out.bytes().enumerate() {
            self.carry(Byte::Register(byte), arguments.get(place).copied().flatten());
        }
        self.frame.retain(|slot, _| !slot.overlaps(out));
        self.frame.extend(offset.map(|offset| (out, offset)));
        self.untouched.retain(|slot| !slot.overlaps(out));
    }
}

impl Reader<'_> {
    fn join(&mut self, known: &Facts, more: &Facts) -> Facts {
        let mut joined = known.clone();
        for (place, argument) in &more.carried {
            // One byte can stand for only one argument. What the code took the trouble to move is surely used.
            let held = *joined.carried.entry(*place).or_insert(*argument);
            if held != *argument && place == argument {
                self.outline.used.insert(held);
                joined.carried.insert(*place, *argument);
            } else if held != *argument {
                self.outline.used.insert(*argument);
            }
        }
        joined.frame.retain(|slot, offset| more.frame.get(slot) == Some(offset));
        let lost = known.frame.iter().chain(&more.frame).filter(|(slot, _)| !joined.frame.contains_key(slot));
        let registers = &self.world.instructions.registers;
        self.addressed.extend(lost.filter(|(slot, _)| !registers.is_scratch(**slot)).map(|(_, offset)| *offset));
        joined.stored.retain(|offset| more.stored.contains(offset));
        joined.untouched.retain(|slot| more.untouched.contains(slot));
        joined.x87_depth = joined.x87_depth.max(more.x87_depth).min(8);
        joined.pushed = joined.pushed.max(more.pushed);
        for (register, mark) in &mut joined.marks {
            let other = more.marks[register];
            mark.is_defined &= other.is_defined;
            mark.is_leftover |= other.is_leftover;
            mark.is_answer |= other.is_answer;
            mark.written = mark.written.min(other.written);
            mark.idle = mark.idle.max(other.idle);
            mark.offered = mark.offered.max(other.offered);
        }
        joined
    }

    fn read(&mut self, block: std::ops::Range<usize>, mut facts: Facts) -> Facts {
        for index in block {
            match self.body.ops[index] {
                Op::Compute { kind, out, a, b } => self.compute(&mut facts, index, kind, out, [a, b]),
                Op::Load { out, address } => self.load(&mut facts, index, out, address),
                Op::Store { address, value } => self.store(&mut facts, index, address, value),
                Op::Branch { condition: operand, .. } | Op::Switch { to: operand, .. } => self.uses(&facts, operand),
                Op::Call { to } | Op::Leave { to } | Op::Return { to } => self.leave(&mut facts, index, to),
                Op::Barrier | Op::Unknown => self.outline.has_effects = true,
                Op::Jump(_) | Op::Trap | Op::Nothing => {}
            }
            if let Some(out) = self.body.ops[index].output() {
                self.mark(&mut facts, index, out);
            }
        }
        facts
    }

    fn forget_temporaries(&self, facts: &mut Facts) {
        let temporaries = Byte::Register(self.world.instructions.registers.temporaries.start as usize);
        facts.carried.retain(|place, _| *place < temporaries || matches!(place, Byte::Stack(_)));
    }

    fn uses(&mut self, facts: &Facts, operand: Operand) {
        self.outline.used.extend(facts.carried_by(operand).into_iter().flatten());
    }

    fn compute(&mut self, facts: &mut Facts, index: usize, kind: Kind, out: Slot, [a, b]: [Operand; 2]) {
        let body = self.body;
        let number =
            |operand: Operand| body.number(index, operand).map(|value| native::sign_extend(value, operand.bits()));
        let offset = match (kind, facts.offset(a), facts.offset(b)) {
            (Kind::Copy, offset, _) if out.size == self.convention.word => offset,
            (Kind::Add | Kind::Or, Some(offset), _) => number(b).map(|more| offset.wrapping_add(more)),
            (Kind::Add, _, Some(offset)) => number(a).map(|more| offset.wrapping_add(more)),
            (Kind::Subtract, Some(offset), _) => number(b).map(|less| offset.wrapping_sub(less)),
            (Kind::And, Some(offset), _) => number(b).map(|_| offset.wrapping_sub(REALIGNED)),
            _ => None,
        };
        self.outline.is_framed[index] = offset.is_some();
        let is_frame_pointer =
            |operand: Operand| self.convention.numbered[1..].iter().any(|(_, it)| operand == (*it).into());
        if offset.is_none() && kind == Kind::Add {
            let indexed = facts.offset(a).or(facts.offset(b));
            self.addressed.extend(indexed);
            self.outline.local_starts.extend(indexed);
        } else if out != self.convention.stack && (is_frame_pointer(a) || is_frame_pointer(b)) {
            self.addressed.extend(offset);
        }
        if out == self.convention.stack && facts.pushed > 0 {
            let lowered = match kind {
                Kind::Subtract => number(b),
                Kind::Add => number(b).map(i64::wrapping_neg),
                _ => None,
            };
            let pushed = lowered.map_or(0, |lowered| facts.pushed.saturating_add_signed(lowered));
            facts.pushed = pushed.min(MOST_PUSHED);
        }
        if let Some(offset) = offset {
            self.outline.frame_offsets.insert(offset);
            self.aimed.insert(index, offset);
            let is_temporary = self.world.instructions.registers.is_scratch(out);
            let is_frame_pointer = self.convention.numbered.iter().any(|(_, register)| *register == out);
            self.outline.local_starts.extend((!is_temporary).then_some(offset));
            self.takes_frame_address |= !is_temporary && !is_frame_pointer;
            self.outline.takes_argument_address |=
                !is_temporary && !is_frame_pointer && offset >= self.convention.first_stack_argument.cast_signed();
            if out == self.convention.stack && offset < 0 {
                self.outline.frame_size = self.outline.frame_size.max(offset.unsigned_abs() % REALIGNED as u64);
            }
        }
        if kind == Kind::Copy {
            if let Some(from) = a.slot() {
                // What it takes off beyond its own, a callee has left there.
                facts.x87_depth = (facts.x87_depth + self.x87_step(out, from)).max(0);
            }
            let is_saved = a.slot().is_some_and(|from| facts.untouched.contains(&from));
            facts.write(out, &facts.carried_by(a), offset);
            facts.untouched.extend(is_saved.then_some(out));
            return;
        }
        let needed = self.bytes_needed(index);
        for operand in [a, b] {
            self.uses(facts, operand.part(0, operand.size().min(needed)));
        }
        facts.write(out, &[], offset);
    }

    /// SLEIGH pushes on the x87 stack by moving every register along.
    fn x87_step(&self, out: Slot, from: Slot) -> i32 {
        let registers = &self.world.instructions.registers;
        if out.size != 10 {
            return 0;
        }
        match [registers.find("st6"), registers.find("st7")] {
            pair if pair == [Some(from), Some(out)] => 1,
            pair if pair == [Some(out), Some(from)] => -1,
            _ => 0,
        }
    }

    /// x86 adds 32-bit numbers as addresses, with `lea`, and keeps only the low half.
    fn bytes_needed(&self, index: usize) -> u8 {
        let ops = &self.body.ops[self.body.instruction(index)];
        let only_adds =
            ops.iter().all(|op| matches!(op, Op::Compute { kind: Kind::Add | Kind::Multiply | Kind::Copy, .. }));
        let registers = &self.world.instructions.registers;
        let first = ops.iter().filter_map(Op::output).find(|out| !registers.is_scratch(*out));
        if only_adds && first.is_some_and(|out| out.size == 4) { 4 } else { u8::MAX }
    }

    fn load(&mut self, facts: &mut Facts, index: usize, out: Slot, address: Operand) {
        self.uses(facts, address);
        let mut arguments = Vec::new();
        self.outline.is_framed[index] = facts.offset(address).is_some();
        if let Some(start) = facts.offset(address) {
            for offset in self.stack_bytes(start, out.size) {
                self.loaded.insert(offset);
                let is_argument = offset >= self.convention.first_stack_argument as i64;
                let carried = facts.carried.get(&Byte::Stack(offset)).copied();
                arguments.push(carried.or(is_argument.then_some(Byte::Stack(offset))));
            }
        }
        facts.write(out, &arguments, None);
    }

    /// The offsets of a value's bytes, the least significant first.
    fn stack_bytes(&self, start: i64, size: u8) -> Vec<i64> {
        let mut offsets: Vec<_> = (0..size).map(|place| start.wrapping_add(place.into())).collect();
        if self.convention.is_big_endian() {
            offsets.reverse();
        }
        offsets
    }

    fn store(&mut self, facts: &mut Facts, index: usize, address: Operand, value: Operand) {
        self.uses(facts, address);
        self.addressed.extend(facts.offset(value));
        self.outline.is_framed[index] = facts.offset(address).is_some();
        let is_saved = value.slot().is_some_and(|from| facts.untouched.contains(&from));
        let is_at_top = address == self.convention.stack.into();
        let calls = self.body.ops[self.body.instruction(index)].iter().any(|op| matches!(op, Op::Call { .. }));
        if is_at_top && !is_saved && !calls && self.follows_lowering(index) {
            facts.pushed = facts.pushed.max(u64::from(value.size()).next_multiple_of(self.convention.word.into()));
        }
        let Some(start) = facts.offset(address) else {
            self.outline.has_effects = true;
            return self.uses(facts, value);
        };
        self.outline.local_starts.insert(start);
        let arguments = facts.carried_by(value);
        self.spilled.extend(arguments.iter().flatten());
        for (place, offset) in self.stack_bytes(start, value.size()).into_iter().enumerate() {
            facts.carry(Byte::Stack(offset), arguments.get(place).copied().flatten());
            if !is_saved {
                facts.stored.insert(offset);
            }
        }
    }

    /// Whether the store at `index` is a push: it, or one of the few instructions before it, has just made room.
    fn follows_lowering(&self, index: usize) -> bool {
        const NEAR: u64 = 16;
        let start = self.body.addresses.partition_point(|address| address + NEAR < self.body.addresses[index]);
        self.convention.pushed() > 0
            && self.body.ops[start..index].iter().any(|op| {
                matches!(*op, Op::Compute { kind: Kind::Subtract, out, b, .. }
                    if out == self.convention.stack && b.number().is_some_and(|room| room <= NEAR))
            })
    }

    fn mark(&mut self, facts: &mut Facts, index: usize, out: Slot) {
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

    fn leave(&mut self, facts: &mut Facts, index: usize, to: Operand) {
        let convention = self.convention;
        let op = self.body.ops[index];
        let stack = facts.frame.get(&convention.stack).copied();
        let mut site = Site { marks: facts.marks.clone(), leaves_x87: facts.x87_depth > 0, ..Site::default() };
        // The call itself has pushed its return address.
        site.pushed_at_most = facts.pushed.saturating_sub(convention.pushed());
        for (place, argument) in &facts.carried {
            match (*place, stack) {
                (Byte::Stack(offset), Some(stack)) => site.carried.push((Byte::Stack(offset - stack), *argument)),
                (Byte::Register(_), _) => site.carried.push((*place, *argument)),
                _ => {}
            }
        }
        if let Some(stack) = stack {
            let first = stack + convention.first_stack_argument as i64;
            let is_argument = |offset: &i64| {
                facts.stored.contains(offset) && (matches!(op, Op::Leave { .. }) || !self.loaded.contains(offset))
            };
            let words = (first..).step_by(convention.word.into()).take_while(is_argument);
            site.pushed = words.count() as u64 * u64::from(convention.word);
        }
        self.addressed.extend(convention.integers.iter().filter_map(|register| facts.frame.get(register)));
        let has_structs = convention.machine.processor == Processor::X86_64 && !convention.machine.windows;
        if has_structs && matches!(op, Op::Call { .. }) {
            site.handed = self.handed(facts, index, &site);
        }
        self.outline.sites.insert(index, site);
        if !matches!(op, Op::Return { .. }) {
            self.uses(facts, to);
        }
        if !matches!(op, Op::Call { .. }) {
            return;
        }

        let callee = to.number().map(|address| self.world.resolve(address));
        let popped = convention.pushed() + callee.map_or(0, |callee| self.world.pops(callee));
        facts.frame.entry(convention.stack).and_modify(|offset| *offset += popped as i64);
        facts.pushed = 0;
        if callee.is_some_and(|callee| self.world.is_helper(callee)) {
            return;
        }
        facts.stored.clear();
        let gives_x87 = |import: Rc<Import>| matches!(import.result, Some((true, 10..)));
        facts.x87_depth = callee.and_then(|callee| self.world.import(callee)).is_some_and(gives_x87).into();
        let original = callee.filter(|callee| !self.world.is_rebuilds(*callee));
        for (register, mark) in facts.marks.clone() {
            let mut after = Mark { idle: 0, offered: 0, ..mark };
            if original.is_none_or(|callee| self.world.may_change(callee, register)) {
                facts.write(register, &[], None);
                let is_defined = convention.results.contains(&register);
                let is_first =
                    [&convention.integer_results, &convention.float_results].map(|all| all[0]).contains(&register);
                after = Mark {
                    is_defined,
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
