//! How far a callee reaches through a pointer that it is given.
//!
//! Its ops are run with what is known at the call: that pointer, and the constants that are set just before. A branch
//! on anything else is taken both ways.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::body::Body;
use super::convention::Passed;
use super::op::{Kind, Op, Operand, Slot};
use crate::world::World;

/// Where the pointer leads and where the stack is, in these runs.
const OBJECT: u64 = 0x4000_0000;
const STACK: u64 = 0x6000_0000;
const LARGEST: u64 = 1 << 24;
const MOST_STEPS: usize = 20_000;
const DEEPEST: usize = 6;

/// The bytes whose values are known.
#[derive(Clone, Default)]
struct Known(FxHashMap<u64, u8>);

impl Known {
    fn read(&self, start: u64, size: u8) -> Option<u128> {
        let mut value = 0;
        for place in (start..start + u64::from(size)).rev() {
            value = value << 8 | u128::from(*self.0.get(&place)?);
        }
        Some(value)
    }

    fn write(&mut self, start: u64, size: u8, mut value: Option<u128>) {
        for place in start..start + u64::from(size) {
            match value {
                Some(value) => self.0.insert(place, value as u8),
                None => self.0.remove(&place),
            };
            value = value.map(|value| value >> 8);
        }
    }
}

#[derive(Clone)]
struct Path {
    registers: Known,
    stack: Known,
    body: Rc<Body>,
    index: usize,
    /// The calls under way, each with the op that made it.
    callers: Vec<(Rc<Body>, usize)>,
    /// How many branches known values have decided.
    decided: usize,
}

impl Path {
    fn get(&self, operand: impl Into<Operand>) -> Option<u128> {
        match operand.into() {
            Operand::Number { value, .. } => Some(value.into()),
            Operand::Slot(slot) => self.registers.read(slot.at.into(), slot.size),
        }
    }

    fn set(&mut self, slot: Slot, value: Option<u128>) {
        self.registers.write(slot.at.into(), slot.size, value);
    }

    fn address(&self, operand: impl Into<Operand>) -> Option<u64> {
        self.get(operand).map(|value| value as u64)
    }

    fn stack_address(&self, operand: Operand) -> Option<u64> {
        self.address(operand).filter(|address| address.abs_diff(STACK) < LARGEST)
    }

    fn argument(&self, world: &World, place: Passed) -> Option<u64> {
        match place {
            Passed::Register(slot) => self.address(slot),
            Passed::Stack { offset, size } => {
                let stack = self.stack_address(world.instructions.convention.stack.into())?;
                self.stack.read(stack + offset, size).map(|value| value as u64)
            }
        }
    }

    fn carry_out(&mut self, op: Op) {
        match op {
            Op::Compute { kind: Kind::Xor | Kind::Subtract, out, a, b } if a == b => self.set(out, Some(0)),
            Op::Compute { kind, out, a, b } => {
                let known = self.get(a).zip(self.get(b));
                self.set(out, known.map(|(x, y)| kind.apply(x, y, a.bits(), u32::from(out.size) * 8)));
            }
            Op::Load { out, address } => {
                self.set(out, self.stack_address(address).and_then(|address| self.stack.read(address, out.size)));
            }
            Op::Store { address, value } => {
                if let Some(address) = self.stack_address(address) {
                    self.stack.write(address, value.size(), self.get(value));
                }
            }
            _ => {}
        }
    }
}

struct Walk<'a> {
    world: &'a World,
    waiting: Vec<Path>,
    /// For each branch that was taken both ways, by its body and op: how many had been decided before it.
    forked: FxHashMap<(u64, usize), usize>,
    reach: u64,
}

impl World {
    /// How many bytes the call at `index` of `caller` is seen to read or write at the pointer in `place`.
    pub fn reach(&self, caller: u64, index: usize, place: Passed) -> u64 {
        let key = (caller, index, place);
        if let Some(known) = self.known.reaches.borrow().get(&key) {
            return *known;
        }
        let waiting = Vec::from_iter(at_call(self, self.body(caller), index, place));
        let mut walk = Walk { world: self, waiting, forked: FxHashMap::default(), reach: 0 };
        for _ in 0..MOST_STEPS {
            let Some(path) = walk.waiting.pop() else { break };
            walk.step(path);
        }
        self.known.reaches.borrow_mut().insert(key, walk.reach);
        walk.reach
    }
}

fn at_call(world: &World, body: Rc<Body>, index: usize, place: Passed) -> Option<Path> {
    let convention = &world.instructions.convention;
    let mut start = index;
    while start > 0 && !body.is_target[start] && !matches!(body.ops[start - 1], Op::Call { .. }) {
        start -= 1;
    }
    let mut path =
        Path { registers: Known::default(), stack: Known::default(), body, index, callers: Vec::new(), decided: 0 };
    path.set(convention.stack, Some(STACK.into()));
    for (register, value) in &convention.fixed {
        path.set(*register, Some((*value).into()));
    }
    for earlier in start..index {
        path.carry_out(path.body.ops[earlier]);
    }
    match place {
        Passed::Register(slot) => path.set(slot, Some(OBJECT.into())),
        Passed::Stack { offset, size } => {
            let stack = path.stack_address(convention.stack.into())?;
            path.stack.write(stack + offset, size, Some(OBJECT.into()));
        }
    }
    Some(path)
}

impl Walk<'_> {
    fn touch(&mut self, address: Option<u64>, size: u64) {
        if let Some(offset) = address.and_then(|address| address.checked_sub(OBJECT))
            && offset < LARGEST
        {
            self.reach = self.reach.max(offset.saturating_add(size));
        }
    }

    fn go(&mut self, mut path: Path, index: usize) {
        path.index = index;
        self.waiting.push(path);
    }

    fn step(&mut self, mut path: Path) {
        let op = path.body.ops[path.index];
        let next = path.index + 1;
        match op {
            Op::Load { out, address } => self.touch(path.address(address), out.size.into()),
            Op::Store { address, value } => self.touch(path.address(address), value.size().into()),
            Op::Jump(to) => return self.go(path, to),
            Op::Branch { condition, when, to } => {
                let Some(value) = path.get(condition) else { return self.fork(&path) };
                path.decided += 1;
                return self.go(path, if (value != 0) == when { to } else { next });
            }
            Op::Switch { .. } => return self.fork(&path),
            Op::Call { to } | Op::Leave { to } => return self.call(path, to),
            Op::Return { .. } => return self.leave(path),
            Op::Trap | Op::System | Op::Unknown => return,
            Op::Compute { .. } | Op::Barrier | Op::Nothing => {}
        }
        path.carry_out(op);
        self.go(path, next);
    }

    /// A loop goes round again only if known values have a say in when it ends.
    fn fork(&mut self, path: &Path) {
        let key = (path.body.address, path.index);
        if self.forked.get(&key).is_some_and(|decided| *decided >= path.decided) {
            return;
        }
        self.forked.insert(key, path.decided);
        for next in path.body.successors(path.index) {
            self.go(path.clone(), next);
        }
    }

    fn call(&mut self, mut path: Path, to: Operand) {
        let world = self.world;
        let convention = &world.instructions.convention;
        let callee = to.number().map_or(0, |to| world.resolve(to));
        if world.is_function(callee) && path.callers.len() < DEEPEST && self.is_worth_entering(&path, callee) {
            let caller = std::mem::replace(&mut path.body, world.body(callee));
            path.callers.push((caller, path.index));
            let entry = path.body.entry;
            return self.go(path, entry);
        }
        if let Some(import) = world.import(callee)
            && let Some(filled) = import.fills
        {
            let argument = |position: usize| path.argument(world, import.parameters[position][0]);
            self.touch(argument(filled.at), filled.size(|position| argument(position).unwrap_or(0)));
        }
        for register in world.spoiled(callee).into_iter().chain(world.results_written(callee)) {
            path.set(register, None);
        }
        let popped = convention.pushed() + world.pops(callee);
        path.set(convention.stack, path.get(convention.stack).map(|stack| stack + u128::from(popped)));
        path.callers.push((path.body.clone(), path.index));
        self.leave(path);
    }

    fn is_worth_entering(&self, path: &Path, callee: u64) -> bool {
        let is_pointer = |value: u64| (OBJECT..OBJECT + LARGEST).contains(&value);
        let gets_it = |place: &Passed| path.argument(self.world, *place).is_some_and(is_pointer);
        self.world.is_helper(callee) || self.world.interface(callee).reads.iter().any(gets_it)
    }

    /// Goes on after the last call that was no jump. The path ends with the first one.
    fn leave(&mut self, mut path: Path) {
        while let Some((body, index)) = path.callers.pop() {
            if matches!(body.ops[index], Op::Call { .. }) && !path.callers.is_empty() {
                path.body = body;
                return self.go(path, index + 1);
            }
        }
    }
}
