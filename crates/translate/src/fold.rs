//! Which values of a function are known before it runs: addresses, small numbers, and places in its frame.

use std::collections::{BTreeMap, BTreeSet};

use machine::code::body::Body;
use machine::code::convention::Passed;
use machine::code::op::{Kind, Op, Operand, Slot, mask};
use machine::world::World;
use native::{Processor, sign_extend};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    /// It moves with the file.
    Address(u64),
    /// So far from the stack pointer at the function's start. Once that was aligned anew, at most so far.
    Frame {
        offset: i64,
        is_aligned: bool,
    },
}

#[derive(Clone, Default, PartialEq)]
struct Known {
    registers: BTreeMap<Slot, Value>,
    /// What was stored in the frame since the last call, and each copy there of the table's address.
    frame: BTreeMap<i64, Value>,
}

#[derive(Default)]
pub struct Folded {
    /// For each op.
    pub inputs: Vec<[Option<Value>; 2]>,
    pub outputs: Vec<Option<Value>>,
    /// At each call and jump out.
    sites: BTreeMap<usize, Known>,
    stack: Option<Slot>,
}

struct Folder<'a> {
    world: &'a World,
    body: &'a Body,
    folded: Folded,
}

impl Folded {
    pub fn of(world: &World, body: &Body) -> Self {
        let stack = world.instructions.convention.stack;
        let count = body.ops.len();
        let folded =
            Self { inputs: vec![[None; 2]; count], outputs: vec![None; count], stack: Some(stack), ..Self::default() };
        let mut folder = Folder { world, body, folded };
        let registers = BTreeMap::from([(stack, Value::Frame { offset: 0, is_aligned: false })]);
        let mut before = BTreeMap::from([(body.entry, Known { registers, frame: BTreeMap::new() })]);
        let mut waiting = BTreeSet::from([body.entry]);
        let blocks = body.blocks();
        while !waiting.is_empty() {
            for block in &blocks {
                if !waiting.remove(&block.start) {
                    continue;
                }
                let mut known = before[&block.start].clone();
                for index in block.clone() {
                    folder.step(&mut known, index);
                }
                known.registers.retain(|slot, _| !world.instructions.registers.is_scratch(*slot));
                for next in body.successors(block.end - 1) {
                    let mut joined = before.get(&next).unwrap_or(&known).clone();
                    joined.registers.retain(|slot, value| known.registers.get(slot) == Some(value));
                    joined.frame.retain(|offset, value| known.frame.get(offset) == Some(value));
                    if before.get(&next) != Some(&joined) {
                        before.insert(next, joined);
                        waiting.insert(next);
                    }
                }
            }
        }
        folder.folded
    }

    /// The number or address that the call at `index` passes in `place`.
    pub fn argument(&self, index: usize, place: Passed) -> Option<u64> {
        let known = self.sites.get(&index)?;
        let value = match place {
            Passed::Register(slot) => known.value(slot)?,
            Passed::Stack { offset, .. } => *known.frame.get(&(self.stack_at(index)? + offset.cast_signed()))?,
        };
        if let Value::Number(number) | Value::Address(number) = value { Some(number) } else { None }
    }

    /// Where the stack pointer is at a call or a jump out.
    pub fn stack_at(&self, index: usize) -> Option<i64> {
        if let Value::Frame { offset, .. } = self.sites.get(&index)?.value(self.stack?)? { Some(offset) } else { None }
    }
}

impl Known {
    fn value(&self, slot: Slot) -> Option<Value> {
        let (holder, value) = self.registers.range(slot..).next().filter(|(holder, _)| holder.at == slot.at)?;
        match value {
            _ if holder.size == slot.size => Some(*value),
            Value::Number(number) => Some(Value::Number(number & mask(u32::from(slot.size) * 8) as u64)),
            _ => None,
        }
    }

    fn set(&mut self, out: Slot, value: Option<Value>) {
        self.registers.retain(|slot, _| !slot.overlaps(out));
        if let Some(value) = value
            && out.size <= 8
        {
            self.registers.insert(out, value);
        }
    }
}

impl Folder<'_> {
    fn word(&self) -> u8 {
        self.world.instructions.convention.word
    }

    /// A number in an instruction is an address only where the file's kind leaves no doubt.
    fn immediate(&self, value: u64, size: u8) -> Value {
        /// Code may refer to a table by an address some way before it.
        const SLACK: u64 = 1 << 24;
        let original = &self.world.original;
        let end = original.memory.regions.last().map_or(0, |region| region.range().end);
        let is_address = if original.summary.position_independent {
            size == 8 && (original.bias.saturating_sub(SLACK)..end + SLACK).contains(&value)
        } else {
            size >= 4
                && original.memory.region(value).is_some_and(|it| it.is_data() || original.function(value).is_some())
        };
        if is_address { Value::Address(value) } else { Value::Number(value) }
    }

    fn operand(&self, known: &Known, operand: Operand) -> Option<Value> {
        match operand {
            Operand::Slot(slot) => known.value(slot),
            Operand::Number { value, size } => Some(self.immediate(value, size)),
        }
    }

    fn step(&mut self, known: &mut Known, index: usize) {
        let op = self.body.ops[index];
        let inputs = match op {
            Op::Compute { a, b, .. } | Op::Store { address: a, value: b } => {
                [self.operand(known, a), self.operand(known, b)]
            }
            Op::Call { to } | Op::Leave { to } => [to.number().map(Value::Address).or(self.operand(known, to)), None],
            Op::Load { address, .. } => [self.operand(known, address), None],
            _ => [None; 2],
        };
        self.folded.inputs[index] = inputs;
        let output = match op {
            Op::Compute { kind, out, a, b } => self.compute(kind, out, [a, b], inputs),
            Op::Load { out, .. } if out.size == self.word() => self.load(known, inputs[0]),
            _ => None,
        };
        self.folded.outputs[index] = output;
        match op {
            Op::Compute { out, .. } | Op::Load { out, .. } => known.set(out, output),
            Op::Store { value, .. } => self.store(known, index, value, inputs),
            Op::Call { .. } | Op::Leave { .. } => {
                self.folded.sites.insert(index, known.clone());
                self.call(known, inputs[0]);
            }
            _ => {}
        }
    }

    fn compute(&self, kind: Kind, out: Slot, [a, b]: [Operand; 2], inputs: [Option<Value>; 2]) -> Option<Value> {
        let is_word = out.size == self.word();
        let top = self.world.layout.top;
        let signed = |number: u64| sign_extend(number, b.bits());
        Some(match (kind, inputs[0]?, inputs[1]?) {
            (Kind::Copy, Value::Number(number), _) => Value::Number(number),
            (Kind::Copy, value, _) if out.size >= a.size() => value,
            (Kind::Add, Value::Address(address), Value::Number(more))
            | (Kind::Add, Value::Number(more), Value::Address(address))
                if is_word && self.world.original.summary.position_independent =>
            {
                Value::Address(address.wrapping_add(more) & top)
            }
            (Kind::Add, Value::Number(x), Value::Number(y)) if is_word => {
                self.immediate(x.wrapping_add(y) & top, out.size)
            }
            (Kind::Add, Value::Address(x), Value::Number(y))
                if is_word && self.word() == 8 && self.world.instructions.convention.pushed() == 0 =>
            {
                self.immediate(x.wrapping_add(y), out.size)
            }
            (Kind::Add, Value::Frame { offset, is_aligned }, Value::Number(more)) if is_word => {
                Value::Frame { offset: offset.wrapping_add(signed(more)), is_aligned }
            }
            (Kind::Add, Value::Number(more), Value::Frame { offset, is_aligned }) if is_word => {
                Value::Frame { offset: offset.wrapping_add(sign_extend(more, a.bits())), is_aligned }
            }
            (Kind::Subtract, Value::Frame { offset, is_aligned }, Value::Number(less)) if is_word => {
                Value::Frame { offset: offset.wrapping_sub(signed(less)), is_aligned }
            }
            (Kind::And, Value::Frame { offset, .. }, Value::Number(kept))
                if out == self.world.instructions.convention.stack =>
            {
                Value::Frame { offset: offset.wrapping_add(signed(kept)), is_aligned: true }
            }
            _ => return None,
        })
    }

    fn load(&self, known: &Known, address: Option<Value>) -> Option<Value> {
        let memory = &self.world.original.memory;
        match address? {
            Value::Address(slot) => {
                let is_in_table = memory.region(slot)?.name.starts_with(".got");
                let patch = memory.patch(slot).filter(|patch| patch.is_pointer && (patch.is_fixed || is_in_table))?;
                Some(Value::Address(patch.value))
            }
            // Anything else there may have been changed through a pointer.
            Value::Frame { offset, .. } => known.frame.get(&offset).copied().filter(|value| self.is_table(*value)),
            Value::Number(_) => None,
        }
    }

    /// Whether it is the address from which i386 code reaches everything else.
    fn is_table(&self, value: Value) -> bool {
        let summary = &self.world.original.summary;
        summary.machine.processor == Processor::X86 && summary.got.is_some_and(|table| value == Value::Address(table))
    }

    fn store(&self, known: &mut Known, index: usize, stored: Operand, [address, mut value]: [Option<Value>; 2]) {
        let Some(Value::Frame { offset, .. }) = address else { return };
        let ops = &self.body.ops[index + 1..self.body.instruction(index).end];
        if ops.iter().any(|op| matches!(op, Op::Call { .. })) {
            value = stored.number().map(Value::Address);
        }
        let overlapping =
            offset.saturating_sub(i64::from(self.word()) - 1)..offset.saturating_add(stored.size().into());
        known.frame.retain(|other, _| !overlapping.contains(other));
        if let Some(value) = value
            && stored.size() == self.word()
        {
            known.frame.insert(offset, value);
        }
    }

    fn call(&self, known: &mut Known, target: Option<Value>) {
        let convention = &self.world.instructions.convention;
        let callee = if let Some(Value::Address(address)) = target { Some(self.world.resolve(address)) } else { None };
        let Some(Value::Frame { offset, is_aligned }) = known.value(convention.stack) else {
            return self.forget(known, callee);
        };
        match callee.and_then(|callee| counter_register(self.world, callee)) {
            Some(register) => known.set(register, known.frame.get(&offset).copied()),
            None => self.forget(known, callee),
        }
        let popped = convention.pushed() + callee.map_or(0, |callee| self.world.pops(callee));
        known.set(convention.stack, Some(Value::Frame { offset: offset + popped.cast_signed(), is_aligned }));
    }

    fn forget(&self, known: &mut Known, callee: Option<u64>) {
        let convention = &self.world.instructions.convention;
        known.frame.retain(|_, value| self.is_table(*value));
        known.registers.retain(|slot, _| {
            let is_kept = convention.kept.iter().any(|kept| kept.overlaps(*slot));
            is_kept || callee.is_some_and(|callee| !self.world.may_change(callee, *slot))
        });
    }
}

/// The register in which `callee` gives the address that it returns to, if it is the routine for that.
pub fn counter_register(world: &World, callee: u64) -> Option<Slot> {
    native::is_program_counter_thunk(&world.original.memory, callee)?;
    let (_, ops) = world.instructions.lift(callee, world.original.memory.from(callee), false);
    ops.iter().filter_map(Op::output).find(|out| !world.instructions.registers.is_scratch(*out))
}
