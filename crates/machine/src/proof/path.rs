//! One side's state for every input at once, on the paths that lead to one place.

use std::rc::Rc;

use super::pieces::Pieces;
use crate::code::body::Body;
use crate::code::convention::Passed;
use crate::code::op::{Op, Operand, Slot};
use crate::run::side::mix;
use crate::terms::{Term, Terms};
use crate::world::World;

// What tells the kinds of variable apart.
pub const REGISTERS: u64 = 1;
pub const MEMORY: u64 = 2;
pub const CONSTANTS: u64 = 3;
pub const ARGUMENTS: u64 = 4;
pub const FRAME: u64 = 5;

#[derive(Clone)]
pub struct Call {
    pub body: Rc<Body>,
    pub index: usize,
    /// The stack pointer when it started, and the stack and frame pointers at its last call.
    pub stack: u64,
    pub pointers: [u64; 2],
    pub returns_to: Term,
    /// The heads of its loops that were passed since the last comparison.
    pub heads: Vec<usize>,
}

#[derive(Clone)]
pub struct Path {
    pub registers: Pieces,
    pub frame: Pieces,
    pub memory: Term,
    pub calls: Vec<Call>,
    /// What was decided since the last comparison, in order.
    pub guard: Vec<Term>,
}

/// For each call under way: its op's rank, its body, and that op.
pub type Position = Vec<(usize, usize, usize)>;

/// Where a frame's pieces keep the value at `address`.
pub fn frame_offset(world: &World, address: u64, size: u64) -> u64 {
    if world.instructions.convention.is_big_endian() { (1 << 40) - address - size } else { address }
}

impl Path {
    /// At the start of the function at `address`. `junk` names what its frame holds before it is written.
    pub fn start(world: &World, terms: &mut Terms, address: u64, junk: u64) -> Self {
        let convention = &world.instructions.convention;
        let layout = world.layout;
        let mut path = Self {
            registers: Pieces::new(REGISTERS),
            frame: Pieces::new(mix(FRAME, junk)),
            memory: terms.variable(MEMORY, 0),
            calls: Vec::new(),
            guard: Vec::new(),
        };
        let known = [
            (Some(convention.stack), layout.stack()),
            (convention.thread, layout.thread_pointer()),
            (convention.link, layout.caller()),
        ];
        for (register, value) in
            known.into_iter().filter_map(|(register, value)| Some((register?, value))).chain(convention.fixed.clone())
        {
            path.set_number(terms, register, value);
        }
        if convention.link.is_none() {
            let caller = terms.constant(layout.caller().into(), convention.bits());
            path.write_frame(world, terms, layout.stack(), caller);
        }
        for offset in (convention.pushed()..crate::world::layout::STACK_ARGUMENTS / 4).step_by(convention.word.into()) {
            let argument = terms.variable(mix(ARGUMENTS, offset), convention.bits());
            path.write_frame(world, terms, layout.stack() + offset, argument);
        }
        path.enter(world, terms, world.body(address));
        path
    }

    pub fn enter(&mut self, world: &World, terms: &mut Terms, body: Rc<Body>) -> Option<()> {
        let convention = &world.instructions.convention;
        let stack = self.stack_pointer(world, terms)?;
        let returns_to = match convention.link {
            Some(register) => self.get(terms, register),
            None => self.read_frame(world, terms, stack, convention.word),
        };
        if let Some(register) = convention.own_address {
            self.set_number(terms, register, body.address);
        }
        self.calls.push(Call { index: body.entry, body, stack, pointers: [0; 2], returns_to, heads: Vec::new() });
        Some(())
    }

    pub fn get(&self, terms: &mut Terms, operand: impl Into<Operand>) -> Term {
        match operand.into() {
            Operand::Number { value, size } => terms.constant(value.into(), u32::from(size) * 8),
            Operand::Slot(slot) => self.registers.read(terms, slot.at.into(), slot.size),
        }
    }

    pub fn set(&mut self, terms: &mut Terms, slot: Slot, value: Term) {
        self.registers.write(terms, slot.at.into(), value);
    }

    pub fn set_number(&mut self, terms: &mut Terms, slot: Slot, value: u64) {
        let value = terms.constant(value.into(), u32::from(slot.size) * 8);
        self.set(terms, slot, value);
    }

    pub fn read_frame(&self, world: &World, terms: &mut Terms, address: u64, size: u8) -> Term {
        self.frame.read(terms, frame_offset(world, address, size.into()), size)
    }

    pub fn write_frame(&mut self, world: &World, terms: &mut Terms, address: u64, value: Term) {
        let offset = frame_offset(world, address, (terms.bits(value) / 8).into());
        self.frame.write(terms, offset, value);
    }

    pub fn stack_pointer(&self, world: &World, terms: &mut Terms) -> Option<u64> {
        let pointer = self.get(terms, world.instructions.convention.stack);
        terms.value(pointer).map(|value| value as u64)
    }

    /// An argument of the call that it is at, from its parts.
    pub fn argument(&self, world: &World, terms: &mut Terms, parts: &[Passed]) -> Option<Term> {
        let stack = self.stack_pointer(world, terms)?;
        let mut value = None;
        for part in parts {
            let high = match *part {
                Passed::Register(slot) => self.get(terms, slot),
                Passed::Stack { offset, size } => self.read_frame(world, terms, stack + offset, size),
            };
            value = Some(value.map_or(high, |low| terms.concat(high, low)));
        }
        value
    }

    pub fn op(&self) -> Option<Op> {
        self.calls.last().map(|call| call.body.ops[call.index])
    }

    pub fn position(&self) -> Position {
        self.calls.iter().map(|call| (call.body.ranks[call.index], call.body.number, call.index)).collect()
    }

    /// Goes on after a call that was not run.
    pub fn resume(&mut self, world: &World, terms: &mut Terms, popped: u64) -> Option<()> {
        let convention = &world.instructions.convention;
        let stack = self.stack_pointer(world, terms)? + convention.pushed() + popped;
        self.set_number(terms, convention.stack, stack);
        self.step_past_call();
        Some(())
    }

    pub fn step_past_call(&mut self) {
        while let Some(Op::Leave { .. }) = self.op() {
            self.calls.pop();
        }
        if let Some(call) = self.calls.last_mut() {
            call.index += 1;
        }
    }

    /// Forgets temporaries and flags that nothing reads, so that they need no merging.
    pub fn tidy(&mut self, world: &World, terms: &mut Terms) {
        let registers = &world.instructions.registers;
        let slots = self
            .registers
            .ranges(terms)
            .map(|range| Slot { at: range.start as u32, size: (range.end - range.start) as u8 });
        let is_live = |slot: Slot| self.calls.last().is_some_and(|call| call.body.live.holds(call.index, slot));
        let is_fixed = |slot: Slot| world.instructions.convention.fixed.iter().any(|(fixed, _)| fixed.overlaps(slot));
        let dead: Vec<_> =
            slots.filter(|slot| registers.is_scratch(*slot) && !is_live(*slot) && !is_fixed(*slot)).collect();
        for slot in dead {
            self.registers.erase(terms, slot.at.into()..u64::from(slot.at) + u64::from(slot.size));
        }
    }

    /// Takes in the state of `other`, for where `condition` does not hold.
    pub fn merge_state(&mut self, terms: &mut Terms, condition: Term, other: &Self) {
        let fresh = mix(self.frame.unwritten, other.frame.unwritten);
        self.registers.merge(terms, condition, &other.registers, fresh);
        self.frame.merge(terms, condition, &other.frame, fresh);
        self.memory = terms.choose(condition, self.memory, other.memory);
        for (own, other) in self.calls.iter_mut().zip(&other.calls) {
            let more: Vec<_> = other.heads.iter().filter(|head| !own.heads.contains(head)).collect();
            own.heads.extend(more);
        }
    }

    /// Takes in another path to the same place.
    pub fn merge(&mut self, terms: &mut Terms, other: &Self) {
        let (condition, guard) = merge_guards(terms, &self.guard, &other.guard);
        self.guard = guard;
        self.merge_state(terms, condition, other);
    }
}

/// For two guards that cannot both hold: what tells the first from the second, and the guard of either.
pub fn merge_guards(terms: &mut Terms, ours: &[Term], theirs: &[Term]) -> (Term, Vec<Term>) {
    let shared = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
    let [a, b] = [ours, theirs].map(|guard| terms.all(&guard[shared..]));
    let mut guard = ours[..shared].to_vec();
    let either = terms.or(a, b);
    guard.extend((either != Terms::TRUE).then_some(either));
    let parting = ours.get(shared).copied().filter(|first| theirs.get(shared) == Some(&terms.not(*first)));
    (parting.unwrap_or(a), guard)
}
