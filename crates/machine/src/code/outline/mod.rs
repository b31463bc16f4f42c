//! What one function does with its arguments, its frame and its result registers, read off its own ops.
//!
//! Compilers emit no dead work. So a register that is set and never read is an argument of the call that it reaches,
//! or the result.

mod frame;
mod handed;
mod marks;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use self::handed::Copied;
pub use self::marks::Mark;
use super::body::Body;
use super::convention::{Convention, Passed};
use super::op::{Kind, Op, Operand, Slot};
use crate::world::World;
use crate::world::library::Import;

/// One byte of a register, or of the stack by its distance from the stack pointer at a function's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Byte {
    Register(usize),
    Stack(i64),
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
    /// Arguments that a loop or `memcpy` has put on the stack.
    pub copied: Option<Copied>,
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
    /// Those whose addresses it reads through, stores or passes on.
    addressed: BTreeSet<i64>,
}

#[derive(Clone, Default, PartialEq)]
struct Facts {
    /// The bytes that hold a byte of an argument.
    carried: BTreeMap<Byte, Byte>,
    /// The registers that hold an address in the frame.
    frame: BTreeMap<Slot, i64>,
    /// The registers and words of the frame that may point into a local, by their first bytes, with where that starts.
    within: BTreeMap<Byte, i64>,
    /// The places in the frame from which a pointer was written through since the last call.
    filled: BTreeSet<i64>,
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
    /// Bytes of the frame that hold its own values for longer than from a push to a pop.
    held: BTreeSet<i64>,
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
            held: BTreeSet::new(),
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
        // Only now is it known where its pointers lead, and after that which bytes of the frame are read back.
        let passes = if std::mem::take(&mut reader.outline.addressed).is_empty() { 1 } else { 2 };
        for _ in 0..passes {
            for block in &blocks {
                reader.read(block.clone(), before[&block.start].clone());
            }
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

    /// How far it is from `offset` to the next place that its code uses by its address.
    pub fn extent_at(&self, offset: i64) -> u64 {
        self.addressed.range(offset + 1..).next().map_or(u64::MAX, |next| next.abs_diff(offset))
    }
}

impl Facts {
    fn at_start(convention: &Convention) -> Self {
        let mut facts = Self::default();
        for register in convention.arguments.iter().chain(&convention.results) {
            let is_argument = convention.integers.contains(register) || convention.floats.contains(register);
            let mark = Mark { is_defined: is_argument, is_from_entry: true, written: register.size, ..Mark::default() };
            facts.marks.insert(*register, mark);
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

    fn is_untouched(&self, operand: Operand) -> bool {
        operand.slot().is_some_and(|register| self.untouched.contains(&register))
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
            self.within.remove(&Byte::Register(byte));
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
        self.join_pointers(&mut joined, more);
        joined.stored.retain(|offset| more.stored.contains(offset));
        joined.untouched.retain(|slot| more.untouched.contains(slot));
        joined.x87_depth = joined.x87_depth.max(more.x87_depth).min(8);
        joined.pushed = joined.pushed.max(more.pushed);
        for (register, mark) in &mut joined.marks {
            mark.join(more.marks[register]);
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
                Op::Barrier | Op::System | Op::Unknown => self.outline.has_effects = true,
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
        facts.within.retain(|place, _| *place < temporaries || matches!(place, Byte::Stack(_)));
    }

    fn uses(&mut self, facts: &Facts, operand: Operand) {
        self.outline.used.extend(facts.carried_by(operand).into_iter().flatten());
    }

    fn compute(&mut self, facts: &mut Facts, index: usize, kind: Kind, out: Slot, [a, b]: [Operand; 2]) {
        let offset = self.locate(facts, index, kind, out, [a, b]);
        let local = facts.local_of_result(kind, [a, b]);
        if kind == Kind::Copy {
            if let Some(from) = a.slot() {
                // What it takes off beyond its own, a callee has left there.
                facts.x87_depth = (facts.x87_depth + self.x87_step(out, from)).max(0);
            }
            let is_saved = facts.is_untouched(a);
            facts.write(out, &facts.carried_by(a), offset);
            if is_saved {
                facts.untouched.insert(out);
            }
        } else {
            let needed = self.bytes_needed(index);
            for operand in [a, b] {
                self.uses(facts, operand.part(0, operand.size().min(needed)));
            }
            facts.write(out, &[], offset);
        }
        if offset.is_none() && out.size >= self.convention.word && out != self.convention.stack {
            facts.point(Byte::Register(out.at as usize), local);
        }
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
        let callee = to.number().map(|address| self.world.resolve(address));
        let is_helper = callee.is_some_and(|callee| self.world.is_helper(callee));
        let destination = if is_helper { None } else { self.pass_pointers(facts, callee) };
        if matches!(op, Op::Call { .. }) && destination.is_none() {
            self.find_structs(facts, &mut site);
        }
        self.outline.sites.insert(index, site);
        if !matches!(op, Op::Return { .. }) {
            self.uses(facts, to);
        }
        if !matches!(op, Op::Call { .. }) {
            return;
        }

        let popped = convention.pushed() + callee.map_or(0, |callee| self.world.pops(callee));
        facts.frame.entry(convention.stack).and_modify(|offset| *offset += popped as i64);
        facts.pushed = 0;
        if is_helper {
            return;
        }
        let gives_x87 = |import: Rc<Import>| matches!(import.result, Some((true, 10..)));
        facts.x87_depth = callee.and_then(|callee| self.world.import(callee)).is_some_and(gives_x87).into();
        self.spoil_registers(facts, callee);
        facts.return_from_call(convention, destination);
    }
}
