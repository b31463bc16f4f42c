//! One function's ops, with where its registers' values come from and where they go.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use machine::code::body::Body;
use machine::code::op::{Op, Slot};
use machine::code::outline::Outline;
use machine::world::World;

use crate::fold::{Folded, Value, counter_register};

pub struct Code {
    pub body: Rc<Body>,
    pub outline: Rc<Outline>,
    pub folded: Folded,
    /// The ops that jump to each op.
    jumps_to: BTreeMap<usize, Vec<usize>>,
}

/// What last set a register, on one path. The numbers are those of ops.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Entry,
    Own(usize),
    Call(usize),
}

/// What a register's value meets, on one path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sink {
    /// Of so many bytes.
    Read(u8),
    Call(usize),
    Return,
}

impl Code {
    pub fn read(world: &World, address: u64) -> Self {
        let body = world.body(address);
        let mut jumps_to = BTreeMap::<_, Vec<_>>::new();
        for index in (0..body.ops.len()).filter(|index| body.is_reached(*index)) {
            for next in body.successors(index).into_iter().filter(|next| body.is_target[*next]) {
                jumps_to.entry(next).or_default().push(index);
            }
        }
        Self { folded: Folded::of(world, &body), outline: world.outline(address), body, jumps_to }
    }

    pub fn address(&self) -> u64 {
        self.body.address
    }

    /// Where the call or the jump out at `index` ends up, if that is known.
    pub fn target(&self, world: &World, index: usize) -> Option<u64> {
        match (self.body.ops[index], self.folded.inputs[index][0]) {
            (Op::Call { .. } | Op::Leave { .. }, Some(Value::Address(address))) => Some(world.resolve(address)),
            _ => None,
        }
    }

    /// Its calls and jumps out, without those that only ask for their own address.
    pub fn calls(&self, world: &World) -> Vec<usize> {
        let is_call = |index: &usize| {
            !matches!(self.body.ops[*index], Op::Return { .. })
                && self.target(world, *index).is_none_or(|callee| counter_register(world, callee).is_none())
        };
        self.outline.sites.keys().copied().filter(is_call).collect()
    }

    /// Its returns and jumps out.
    pub fn exits(&self) -> impl Iterator<Item = usize> {
        self.outline.sites.keys().copied().filter(|index| !matches!(self.body.ops[*index], Op::Call { .. }))
    }

    pub fn is_jumped_to(&self, index: usize) -> bool {
        self.jumps_to.contains_key(&index)
    }

    /// The ops of the instruction that the op at `index` is part of.
    pub fn instruction(&self, index: usize) -> &[Op] {
        &self.body.ops[self.body.instruction(index)]
    }

    /// Whether its stack pointer moves by amounts that are known only when it runs.
    pub fn grows_stack(&self, world: &World) -> bool {
        let stack = Some(world.instructions.convention.stack);
        let mut written = (0..self.body.ops.len()).filter(|index| self.body.ops[*index].output() == stack);
        written.any(|index| self.body.is_reached(index) && self.folded.outputs[index].is_none())
            && self.calls(world).into_iter().any(|index| self.folded.stack_at(index).is_none())
            || self.lowers_by_register(world)
    }

    fn lowers_by_register(&self, world: &World) -> bool {
        let stack = world.instructions.convention.stack;
        self.body.ops.iter().any(|op| {
            matches!(*op, Op::Compute { kind: machine::code::op::Kind::Subtract, a, b, .. } if a == stack.into() && b.slot().is_some_and(|by| !world.instructions.registers.is_scratch(by)))
        })
    }

    fn changes(&self, world: &World, call: usize, register: Slot) -> bool {
        self.target(world, call).is_none_or(|callee| world.may_change(callee, register))
    }

    /// What may have set the low bytes of `register` last, before the op at `index`.
    pub fn sources(&self, world: &World, index: usize, register: Slot) -> BTreeSet<Source> {
        let mut sources = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut pending = vec![index];
        while let Some(later) = pending.pop() {
            if later == self.body.entry {
                sources.insert(Source::Entry);
            }
            let before = [later.wrapping_sub(1)];
            let earlier = if self.body.is_target[later] {
                self.jumps_to.get(&later).map_or(&[][..], Vec::as_slice)
            } else {
                &before
            };
            for index in earlier.iter().copied().filter(|index| seen.insert(*index)) {
                match self.body.ops[index] {
                    Op::Call { .. } if self.changes(world, index, register) => _ = sources.insert(Source::Call(index)),
                    op if op.output().is_some_and(|out| out.at == register.at) => {
                        _ = sources.insert(Source::Own(index))
                    }
                    _ => pending.push(index),
                }
            }
        }
        sources
    }

    /// What the value in the low bytes of `register` meets, after the call at `index`.
    pub fn sinks(&self, world: &World, index: usize, register: Slot) -> Vec<Sink> {
        let mut sinks = Vec::new();
        let mut seen = BTreeSet::new();
        let mut pending = vec![index + 1];
        while let Some(index) = pending.pop() {
            let op = self.body.ops[index];
            if !seen.insert(index) || register.size == 10 && self.pushes_x87(world, index) {
                continue;
            }
            if let Some(input) = op.inputs().find(|input| input.overlaps(register.low(1))) {
                sinks.push(Sink::Read(input.size));
                continue;
            }
            match op {
                Op::Return { .. } => sinks.push(Sink::Return),
                Op::Call { .. } | Op::Leave { .. } => sinks.push(Sink::Call(index)),
                _ => {}
            }
            let is_replaced = op.output().is_some_and(|out| out.at == register.at);
            let is_spoiled = matches!(op, Op::Call { .. }) && self.changes(world, index, register);
            if !is_replaced && !is_spoiled {
                pending.extend(self.body.successors(index));
            }
        }
        sinks
    }

    /// SLEIGH pushes on the x87 stack by moving every register along, which reads none of them in earnest.
    fn pushes_x87(&self, world: &World, index: usize) -> bool {
        let [from, to] = ["st6", "st7"].map(|name| world.instructions.registers.find(name));
        self.instruction(index).iter().any(|op| op.output() == to && op.inputs().next() == from)
    }
}
