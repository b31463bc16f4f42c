//! What the states should make each side do: take each way, and make each planted fault act.

use std::rc::Rc;

use crate::code::body::Body;
use crate::code::lift::number;
use crate::code::op::{Kind, Op, Operand};
use crate::run::plan::Plan;
use crate::run::side::{ORIGINAL, REBUILD};
use crate::run::state::{Cell, Place};
use crate::run::watcher::{At, Watcher};
use crate::world::World;

/// So many of a run's comparisons are kept, to guide changes to its state.
const COMPARISONS: usize = 192;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aim {
    /// Of a branch or a jump table.
    Way(usize),
    /// This op in its place gives another result.
    Acts(Op),
    /// A sum in a loop goes past its greatest value.
    Wraps,
}

pub struct Goal {
    pub side: usize,
    pub body: Rc<Body>,
    pub index: usize,
    pub aim: Aim,
    /// Unless it is met or shown impossible, the verdict has a blind spot.
    pub is_required: bool,
    pub is_excused: bool,
    /// The number of the first case that met it.
    pub met_by: Option<usize>,
    /// How often the solver was asked for it.
    pub tries: u32,
    /// For a sum, the greatest value that it had.
    pub peak: u128,
}

impl Goal {
    pub fn is_open(&self) -> bool {
        self.met_by.is_none() && !self.is_excused
    }

    pub fn address(&self) -> u64 {
        self.body.addresses[self.index]
    }

    /// Whether it is that some state scales a value other than 0.
    pub fn is_scaling(&self) -> bool {
        unscaled(&self.body, self.index).map(Aim::Acts) == Some(self.aim)
    }

    /// The op that stands in for the real one, where this is planted as a fault.
    pub fn fault(&self) -> Option<Op> {
        match (self.aim, self.body.ops[self.index]) {
            (Aim::Acts(op), _) => Some(op),
            (Aim::Way(1), Op::Branch { condition, when, to }) => Some(Op::Branch { condition, when: !when, to }),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Goals {
    pub all: Vec<Goal>,
    /// For each side, body and op: where its goals start. The next op's start is where they end.
    starts: [Vec<Vec<usize>>; 2],
}

impl Goals {
    pub fn new(world: &World, plan: &Plan) -> Self {
        let mut goals = Self::default();
        for side in [ORIGINAL, REBUILD] {
            for address in &plan.bodies[side] {
                goals.add(world, side, world.body(*address), !world.is_helper(*address));
            }
        }
        // A callee that changes nothing is run, and its ways are a guide to its results.
        let mut pure: Vec<_> = plan.calls[ORIGINAL].keys().copied().collect();
        while let Some(address) = pure.pop() {
            if world.is_function(address)
                && world.is_pure(address)
                && goals.add(world, ORIGINAL, world.body(address), false)
            {
                pure.extend(world.callees(address).into_iter().flatten());
            }
        }
        goals
    }

    /// False if the body has its goals already.
    fn add(&mut self, world: &World, side: usize, body: Rc<Body>, counts: bool) -> bool {
        let starts = &mut self.starts[side];
        starts.resize(starts.len().max(body.number + 1), Vec::new());
        if !starts[body.number].is_empty() {
            return false;
        }
        let outline = world.outline(body.address);
        let in_loops = body.in_loops();
        for (index, is_in_loop) in in_loops.into_iter().enumerate() {
            starts[body.number].push(self.all.len());
            if !body.is_reached(index) || outline.is_framed[index] {
                continue;
            }
            let mut aims = ways(&body, index);
            if counts {
                aims.extend(faults(&body, index, is_in_loop));
            }
            for (_, is_required) in &mut aims {
                *is_required = *is_required && counts && !is_inner_work(&body, index);
            }
            if counts
                && side == ORIGINAL
                && let Some(op) = unscaled(&body, index)
            {
                aims.push((Aim::Acts(op), true));
            }
            for (aim, is_required) in aims {
                let body = body.clone();
                self.all.push(Goal {
                    side,
                    body,
                    index,
                    aim,
                    is_required,
                    is_excused: false,
                    met_by: None,
                    tries: 0,
                    peak: 0,
                });
            }
        }
        starts[body.number].push(self.all.len());
        true
    }

    #[inline]
    pub fn at(&self, at: At<'_>) -> std::ops::Range<usize> {
        match self.starts[at.side].get(at.body.number).and_then(|starts| starts.get(at.index..at.index + 2)) {
            Some(&[start, end]) => start..end,
            _ => 0..0,
        }
    }
}

/// Whether an op is only how SLEIGH spells out a longer instruction, such as a shift's flags or one lane of many.
fn is_inner_work(body: &Body, index: usize) -> bool {
    let instruction = body.instruction(index);
    let ops = &body.ops[instruction.clone()];
    let loops = |(op, at): (&Op, usize)| matches!(op, Op::Jump(to) | Op::Branch { to, .. } if *to > instruction.start && *to <= at);
    let is_ordering = |op: &&Op| {
        matches!(
            op,
            Op::Compute { kind: Kind::Less | Kind::SignedLess | Kind::LessOrEqual | Kind::SignedLessOrEqual, .. }
        )
    };
    let is_branch = |op: &&Op| matches!(op, Op::Branch { .. });
    let shifts = ops
        .iter()
        .any(|op| matches!(op, Op::Compute { kind: Kind::ShiftLeft | Kind::ShiftRight | Kind::SignedShiftRight, .. }));
    let is_compute = matches!(body.ops[index], Op::Compute { .. });
    ops.iter().zip(instruction.clone()).any(loops)
        || ops.iter().filter(is_branch).count() > 2
        || is_compute
            && (shifts
                || ops.iter().filter(is_ordering).count() > 3
                || ops.iter().filter(|op| is_ordering(op)).count() > 1
                    && ops.iter().any(|op| matches!(op, Op::Compute { out, .. } if out.size > 8)))
}

fn ways(body: &Body, index: usize) -> Vec<(Aim, bool)> {
    let count = match body.ops[index] {
        Op::Branch { condition: Operand::Slot(_), .. } => 2,
        Op::Switch { table, .. } => body.tables[table].cases.len(),
        _ => 0,
    };
    (0..count).map(|way| (Aim::Way(way), true)).collect()
}

/// An op that multiplies by a constant, with that left out. States in which an index is always 0 say nothing of its stride.
fn unscaled(body: &Body, index: usize) -> Option<Op> {
    let Op::Compute { kind, out, a, b } = body.ops[index] else { return None };
    let least = match kind {
        Kind::ShiftLeft => 1,
        Kind::Multiply => 2,
        _ => return None,
    };
    let scales = body.number(index, a).is_none() && body.number(index, b)? >= least;
    // A division shifts only to join the halves of its dividend.
    let divides = |op: &Op| {
        matches!(
            op,
            Op::Compute { kind: Kind::Divide | Kind::SignedDivide | Kind::Remainder | Kind::SignedRemainder, .. }
        )
    };
    if !scales || body.ops[body.instruction(index)].iter().any(divides) {
        return None;
    }
    Some(Op::Compute { kind: Kind::Copy, out, a, b })
}

/// The faults for one op, each with whether some state must make it act.
fn faults(body: &Body, index: usize, is_in_loop: bool) -> Vec<(Aim, bool)> {
    let (kind, out, a, b) = match body.ops[index] {
        Op::Store { .. } => return vec![(Aim::Acts(Op::Nothing), true)],
        Op::Compute { kind, out, a, b } => (kind, out, a, b),
        _ => return Vec::new(),
    };
    let with = |kind, a, b| Aim::Acts(Op::Compute { kind, out, a, b });
    let mut aims = Vec::new();
    let edge = match kind {
        Kind::Less => Some(Kind::LessOrEqual),
        Kind::LessOrEqual => Some(Kind::Less),
        Kind::SignedLess => Some(Kind::SignedLessOrEqual),
        Kind::SignedLessOrEqual => Some(Kind::SignedLess),
        _ => None,
    };
    aims.extend(edge.map(|edge| (with(edge, a, b), a.slot().is_some() || b.slot().is_some())));
    let other = match kind {
        Kind::SignExtend => Some(Kind::Copy),
        Kind::Copy if a.size() < out.size && a.slot().is_some() => Some(Kind::SignExtend),
        Kind::Add => Some(Kind::Subtract),
        Kind::Subtract | Kind::Multiply => Some(Kind::Add),
        Kind::And if a != b => Some(Kind::Or),
        Kind::Or | Kind::Xor => Some(Kind::And),
        Kind::Less => Some(Kind::SignedLess),
        Kind::SignedLess | Kind::SignedLessOrEqual => Some(Kind::Less),
        Kind::Equal | Kind::SignedBorrow | Kind::Carry => Some(Kind::Less),
        Kind::ShiftRight => Some(Kind::SignedShiftRight),
        Kind::SignedShiftRight => Some(Kind::ShiftRight),
        Kind::Divide => Some(Kind::SignedDivide),
        Kind::SignedDivide => Some(Kind::Divide),
        Kind::Remainder => Some(Kind::SignedRemainder),
        Kind::SignedRemainder => Some(Kind::Remainder),
        _ => None,
    };
    aims.extend(other.map(|other| (with(other, a, b), false)));
    let next = |value: u64, size: u8| number(value.wrapping_add(1), size);
    match (a, b) {
        (Operand::Number { value, size }, _) if kind == Kind::Copy => {
            aims.push((with(kind, next(value, size), b), false))
        }
        (_, Operand::Number { value, size }) if b != Operand::NONE => {
            aims.push((with(kind, a, next(value, size)), false))
        }
        _ => {}
    }
    if kind == Kind::Add && is_in_loop && out.size <= 4 && b.slot().is_some() && (a == out.into() || b == out.into()) {
        aims.push((Aim::Wraps, false));
    }
    aims
}

/// Notes what one run meets.
pub struct Coverage<'a> {
    goals: &'a mut Goals,
    /// The open goals that it met.
    pub met: Vec<usize>,
    /// Operands that were compared, with their size.
    pub comparisons: Vec<(u128, u128, u8)>,
    seen: usize,
    /// Cells that would make a comparison of the library's come out equal.
    pub hints: Vec<Vec<Cell>>,
}

impl<'a> Coverage<'a> {
    pub fn new(goals: &'a mut Goals) -> Self {
        Self { goals, met: Vec::new(), comparisons: Vec::new(), seen: 0, hints: Vec::new() }
    }

    #[inline]
    fn check(&mut self, at: At<'_>, mut meets: impl FnMut(&mut Goal) -> bool) {
        for number in self.goals.at(at) {
            let goal = &mut self.goals.all[number];
            // The mark keeps a goal from being noted twice. The search takes it back if the run does not count.
            if goal.met_by.is_none() && meets(goal) {
                goal.met_by = Some(usize::MAX);
                self.met.push(number);
            }
        }
    }
}

impl Watcher for Coverage<'_> {
    #[inline]
    fn computed(&mut self, at: At<'_>, x: u128, y: u128, value: u128) {
        let Op::Compute { kind, a, b, .. } = at.body.ops[at.index] else { return };
        if (kind == Kind::Subtract || kind.compares()) && a.size() <= 8 && x != y && !self.goals.at(at).is_empty() {
            self.seen += 1;
            match self.comparisons.len() {
                ..COMPARISONS => self.comparisons.push((x, y, a.size())),
                _ => self.comparisons[COMPARISONS / 2 + self.seen * 31 % (COMPARISONS / 2)] = (x, y, a.size()),
            }
        }
        self.check(at, |goal| match goal.aim {
            Aim::Acts(Op::Compute { kind, out, a: first, b: second }) => {
                let x = if first == a { x } else { first.number().map_or(x, u128::from) };
                let y = if second == b { y } else { second.number().map_or(y, u128::from) };
                kind.apply(x, y, first.bits(), u32::from(out.size) * 8) != value
            }
            Aim::Wraps => {
                goal.peak = goal.peak.max(value);
                value < x
            }
            _ => false,
        });
    }

    #[inline]
    fn went(&mut self, at: At<'_>, way: usize, _: u128) {
        self.check(at, |goal| goal.aim == Aim::Way(way));
    }

    #[inline]
    fn reached(&mut self, at: At<'_>) {
        self.check(at, |_| true);
    }

    fn missed(&mut self, call: u32, address: u64, wanted: &[u8]) {
        let cell = |(address, byte): (u64, &u8)| Cell {
            call,
            place: Place::Memory { address, size: 1 },
            value: (*byte).into(),
            reader: 0,
        };
        if self.hints.len() < COMPARISONS {
            self.hints.push((address..=u64::MAX).zip(wanted).map(cell).collect());
        }
    }
}
