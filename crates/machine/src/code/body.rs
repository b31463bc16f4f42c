//! A whole function as one list of ops.

use std::collections::BTreeMap;
use std::ops::Range;

use super::float::Float;
use super::live::Live;
use super::op::{Kind, Op, Operand};
use crate::world::World;

/// A function is followed no further than this many instructions.
const MOST_INSTRUCTIONS: usize = 200_000;

#[derive(Clone)]
pub struct Table {
    /// Where its entries are in memory.
    pub entries: Range<u64>,
    /// Each address that it leads to, with the op there.
    pub cases: Vec<(u64, usize)>,
}

#[derive(Clone)]
pub struct Body {
    /// Counts the bodies of a [`World`] from zero.
    pub number: usize,
    pub address: u64,
    pub entry: usize,
    pub ops: Vec<Op>,
    /// For each op, the address of its instruction.
    pub addresses: Vec<u64>,
    pub tables: Vec<Table>,
    /// For each op, its place in an order in which only a loop's jump back goes to an earlier one.
    pub ranks: Vec<usize>,
    /// For each op, whether a jump leads to it.
    pub is_target: Vec<bool>,
    pub live: Live,
}

struct Instruction {
    ops: Vec<Op>,
    next: u64,
}

impl Body {
    pub fn lift(world: &World, address: u64, number: usize) -> Self {
        let (instructions, mut tables) = decode(world, address);
        let mut ops = Vec::new();
        let mut addresses = Vec::new();
        let mut starts = BTreeMap::new();
        let mut following = instructions.keys().skip(1);
        for (at, instruction) in &instructions {
            let start = ops.len();
            starts.insert(*at, start);
            ops.extend(&instruction.ops);
            for target in ops[start..].iter_mut().filter_map(Op::target_mut) {
                *target += start;
            }
            if following.next() != Some(&instruction.next) {
                let goes_on = instructions.contains_key(&instruction.next);
                ops.push(if goes_on {
                    Op::Leave { to: Operand::Number { value: instruction.next, size: 8 } }
                } else {
                    Op::Trap
                });
            }
            addresses.resize(ops.len(), *at);
        }
        for op in &mut ops {
            if let Op::Leave { to: Operand::Number { value, .. } } = op
                && let Some(start) = starts.get(value)
            {
                *op = Op::Jump(*start);
            }
        }
        for (case, op) in tables.iter_mut().flat_map(|table| &mut table.cases) {
            *op = starts[case];
        }
        let entry = starts[&address];
        let mut body = Self {
            number,
            address,
            entry,
            ops,
            addresses,
            tables,
            ranks: Vec::new(),
            is_target: Vec::new(),
            live: Live::default(),
        };
        body.order();
        for index in Live::of(&body, &world.instructions).dead {
            body.ops[index] = Op::Nothing;
        }
        body.compact();
        body.order();
        body.live = Live::of(&body, &world.instructions);
        body
    }

    pub fn successors(&self, index: usize) -> Vec<usize> {
        match self.ops[index] {
            Op::Jump(to) => vec![to],
            Op::Branch { to, .. } => vec![index + 1, to],
            Op::Switch { table, .. } => self.tables[table].cases.iter().map(|(_, op)| *op).collect(),
            op if op.falls_through() => vec![index + 1],
            _ => Vec::new(),
        }
    }

    pub fn is_reached(&self, index: usize) -> bool {
        self.ranks[index] != usize::MAX
    }

    /// An operand of the op at `index`, if it is a number or its own instruction has just put one in it.
    pub fn number(&self, index: usize, operand: Operand) -> Option<u64> {
        let Some(slot) = operand.slot() else { return operand.number() };
        let earlier = &self.ops[self.instruction(index).start..index];
        match earlier.iter().rfind(|op| op.output().is_none_or(|out| out.overlaps(slot)))? {
            Op::Compute { kind: super::op::Kind::Copy, out, a, .. } if *out == slot => a.number(),
            // As the count of a shift is masked.
            Op::Compute { kind: super::op::Kind::And, out, a, b } if *out == slot => Some(a.number()? & b.number()?),
            _ => None,
        }
    }

    /// The runs of ops that control enters only at the top and leaves only at the bottom, in the order of their ranks.
    pub fn blocks(&self) -> Vec<Range<usize>> {
        let mut blocks = Vec::new();
        let mut start = 0;
        for (index, op) in self.ops.iter().enumerate() {
            let ends = !op.falls_through() || matches!(op, Op::Branch { .. }) || self.is_target[index + 1];
            if ends {
                if self.is_reached(start) {
                    blocks.push(start..index + 1);
                }
                start = index + 1;
            }
        }
        blocks.sort_by_key(|block| self.ranks[block.start]);
        blocks
    }

    /// The ops of the instruction that the op at `index` is part of.
    pub fn instruction(&self, index: usize) -> Range<usize> {
        let address = self.addresses[index];
        self.addresses.partition_point(|other| *other < address)
            ..self.addresses.partition_point(|other| *other <= address)
    }

    /// For each op, whether it is part of a loop.
    pub fn in_loops(&self) -> Vec<bool> {
        let mut spans = Vec::new();
        for index in (0..self.ops.len()).filter(|index| self.is_reached(*index)) {
            let heads = self.successors(index).into_iter().filter(|next| self.ranks[*next] <= self.ranks[index]);
            spans.extend(heads.map(|head| self.ranks[head]..=self.ranks[index]));
        }
        self.ranks.iter().map(|rank| spans.iter().any(|span| span.contains(rank))).collect()
    }

    fn order(&mut self) {
        self.ranks = vec![usize::MAX; self.ops.len()];
        self.is_target = vec![false; self.ops.len() + 1];
        self.is_target[self.entry] = true;
        let mut seen = vec![false; self.ops.len()];
        let mut path = vec![(self.entry, self.successors(self.entry))];
        let mut rank = self.ops.len();
        seen[self.entry] = true;
        while let Some((index, later)) = path.last_mut() {
            let Some(next) = later.pop() else {
                rank -= 1;
                self.ranks[*index] = rank;
                path.pop();
                continue;
            };
            self.is_target[next] |= matches!(self.ops[*index], Op::Jump(_) | Op::Branch { .. } | Op::Switch { .. });
            if !std::mem::replace(&mut seen[next], true) {
                path.push((next, self.successors(next)));
            }
        }
    }

    /// Takes out the ops that do nothing.
    fn compact(&mut self) {
        let mut moved = Vec::with_capacity(self.ops.len());
        let mut kept = 0;
        for index in 0..self.ops.len() {
            moved.push(kept);
            if self.ops[index] != Op::Nothing {
                self.ops[kept] = self.ops[index];
                self.addresses[kept] = self.addresses[index];
                kept += 1;
            }
        }
        self.ops.truncate(kept);
        self.addresses.truncate(kept);
        let cases = self.tables.iter_mut().flat_map(|table| &mut table.cases).map(|(_, op)| op);
        for target in self.ops.iter_mut().filter_map(Op::target_mut).chain(cases).chain([&mut self.entry]) {
            *target = moved[*target];
        }
    }
}

/// The ops of two `fldcw`, by their addresses, if one is at `start` and nothing but a conversion to an integer is rounded
/// before the next. That is how C truncates an x87 number. Other arithmetic here does not follow the control word.
fn brief_rounding(world: &World, start: u64) -> Option<[(u64, Vec<Op>); 2]> {
    const MOST_BETWEEN: usize = 12;
    let (length, first) = world.instructions.rounding_change(start, world.code(start))?;
    let mut address = start + length;
    for _ in 0..MOST_BETWEEN {
        if let Some((_, second)) = world.instructions.rounding_change(address, world.code(address)) {
            return Some([(start, first), (address, second)]);
        }
        let (length, ops) = world.instructions.lift(address, world.code(address), false);
        let is_unaffected = |op: &Op| match op {
            Op::Compute { kind: Kind::Float(operation), .. } => matches!(operation, Float::Round | Float::Truncate),
            _ => matches!(op, Op::Compute { .. } | Op::Load { .. } | Op::Store { .. } | Op::Nothing),
        };
        if !ops.iter().all(is_unaffected) {
            return None;
        }
        address += length;
    }
    None
}

/// Every instruction that control can reach from `start` without leaving the function.
fn decode(world: &World, start: u64) -> (BTreeMap<u64, Instruction>, Vec<Table>) {
    let thumb = world.is_thumb(start);
    let mut instructions = BTreeMap::new();
    let mut tables = Vec::new();
    let mut pending = vec![start];
    let mut rounding_changes = BTreeMap::new();
    while let Some(address) = pending.pop() {
        if instructions.contains_key(&address) {
            continue;
        }
        let (length, mut ops) = world.instructions.lift(address, world.code(address), thumb);
        if ops == [Op::Unknown] {
            if !rounding_changes.contains_key(&address) {
                rounding_changes.extend(brief_rounding(world, address).into_iter().flatten());
            }
            ops = rounding_changes.get(&address).cloned().unwrap_or(ops);
        }
        if instructions.len() >= MOST_INSTRUCTIONS || !world.is_whole(address..address + length) {
            ops = vec![Op::Unknown];
        }
        let next = address + length;
        let mut index = 0;
        while let Some(op) = ops.get_mut(index) {
            match *op {
                Op::Leave { to: Operand::Number { value, .. } } if world.is_within(start, value) => pending.push(value),
                Op::Leave { to: to @ Operand::Slot(_) } => {
                    if let Some(switch) = world.switch(address) {
                        *op = Op::Switch { to, table: tables.len() };
                        pending.extend(switch.cases());
                        let cases = switch.cases().into_iter().map(|case| (case, 0)).collect();
                        tables.push(Table { entries: switch.entries, cases });
                    }
                }
                _ => {}
            }
            index += 1;
        }
        let ends_in_call =
            matches!(ops.last(), Some(Op::Call { to }) if to.number().is_some_and(|to| world.never_returns(to)));
        let skips_ahead = ops.iter().any(|op| matches!(op, Op::Jump(to) | Op::Branch { to, .. } if *to == ops.len()));
        if ends_in_call && !skips_ahead {
            ops.push(Op::Trap);
        }
        let goes_on = skips_ahead || ops.last().is_none_or(Op::falls_through);
        if goes_on && world.is_within(start, next) {
            pending.push(next);
        }
        instructions.insert(address, Instruction { ops, next });
    }
    (instructions, tables)
}
