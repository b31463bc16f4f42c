//! Follows every path of one side at once, up to its next call, its return, or a second round of a loop.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::Gap;
use super::path::{CONSTANTS, Path, Position};
use crate::code::body::Body;
use crate::code::float::Float;
use crate::code::op::{Kind, Op, Slot, mask};
use crate::run::plan::{Plan, Treatment};
use crate::run::side::{ORIGINAL, mix};
use crate::terms::{Term, Terms};
use crate::world::layout::Area;
use crate::world::library::{Import, Meaning};
use crate::world::{Content, World};

const MOST_TERMS: usize = 1_500_000;
const DEEPEST: usize = 12;
/// A copy of no more bytes than this is spelled out, as compilers do.
const SHORT_COPY: u128 = 128;
/// A table of no more bytes than this is spelled out.
const SHORT_TABLE: u64 = 1024;

/// The entries that a load stays within, by its instruction.
pub type Tables = BTreeMap<u64, RangeInclusive<u64>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// With the callee, unless it is called through a pointer.
    Call(Option<u64>),
    Barrier,
    Return,
    Trap,
    /// It is about to go round a loop again.
    Head,
    /// It cannot be followed, so it must not be reached.
    Lost(Gap),
}

/// Something that is right only for some values.
pub struct Risk {
    pub guard: Term,
    pub value: Term,
    /// The bytes that are accessed at `value`, or none for a division by it.
    pub size: u8,
}

/// An op as it was met: its body and index, what leads there, and its operands.
pub struct Met {
    pub at: (usize, usize),
    pub guard: Term,
    pub operands: [Term; 2],
}

pub struct Walker<'a> {
    pub world: &'a World,
    pub plan: &'a Plan,
    pub terms: &'a mut Terms,
    /// Whose code it is.
    pub code: usize,
    pub planted: Option<Rc<Body>>,
    pub risks: Vec<Risk>,
    /// For a survey, which forgets what it cannot follow in a frame, and notes every op.
    pub met: Option<Vec<Met>>,
    pub tables: &'a Tables,
    pub table_loads: Vec<(RangeInclusive<u64>, Risk)>,
    pub reads_constants: bool,
    /// Names the variables that this walk makes.
    pub fresh: u64,
}

#[derive(Default)]
struct Paths {
    /// By how many jumps back each has made, and then by where it is.
    pending: BTreeMap<(usize, Position), Path>,
    exits: BTreeMap<(Position, Exit), Path>,
}

fn put<K: Ord>(paths: &mut BTreeMap<K, Path>, terms: &mut Terms, key: K, path: Path) {
    match paths.get_mut(&key) {
        Some(known) => known.merge(terms, &path),
        None => _ = paths.insert(key, path),
    }
}

impl Walker<'_> {
    pub fn walk(&mut self, mut path: Path) -> Result<Vec<(Exit, Path)>, Gap> {
        path.guard.clear();
        for call in &mut path.calls {
            call.heads.clear();
        }
        let mut paths = Paths::default();
        paths.pending.insert((0, path.position()), path);
        while let Some(((laps, _), path)) = paths.pending.pop_first() {
            if self.terms.count() > MOST_TERMS {
                return Err(Gap::TooLarge);
            }
            self.follow(path, laps, &mut paths);
        }
        Ok(paths.exits.into_iter().map(|((_, exit), path)| (exit, path)).collect())
    }

    fn exit(&mut self, mut path: Path, exit: Exit, paths: &mut Paths) {
        if exit == Exit::Return {
            path.calls.clear();
        }
        if !matches!(exit, Exit::Call(_)) {
            path.tidy(self.world, self.terms);
        }
        put(&mut paths.exits, self.terms, (path.position(), exit), path);
    }

    /// Lets the path wait at the op `to` of its innermost function, for others that lead there.
    fn go(&mut self, mut path: Path, to: usize, condition: Term, laps: usize, paths: &mut Paths) {
        let opposite = self.terms.not(condition);
        if condition == Terms::FALSE || path.guard.contains(&opposite) {
            return;
        }
        if condition != Terms::TRUE && !path.guard.contains(&condition) {
            path.guard.push(condition);
        }
        let Some(call) = path.calls.last_mut() else { return };
        let goes_back = call.body.ranks[to] <= call.body.ranks[call.index];
        call.index = to;
        if goes_back && call.heads.contains(&to) {
            return self.exit(path, Exit::Head, paths);
        }
        path.tidy(self.world, self.terms);
        put(&mut paths.pending, self.terms, (laps + usize::from(goes_back), path.position()), path);
    }

    /// Carries out ops until the path forks, meets others or stops.
    fn follow(&mut self, mut path: Path, laps: usize, paths: &mut Paths) {
        loop {
            let Some(call) = path.calls.last_mut() else { return self.exit(path, Exit::Return, paths) };
            let body = call.body.clone();
            let index = call.index;
            if body.is_target[index] && !call.heads.contains(&index) {
                call.heads.push(index);
            }
            self.note(&path, &body, index);
            let done = match body.ops[index] {
                Op::Jump(to) => return self.go(path, to, Terms::TRUE, laps, paths),
                Op::Branch { condition, when, to } => {
                    let condition = path.get(self.terms, condition);
                    let zero = self.terms.constant(0, self.terms.bits(condition));
                    let fails = self.terms.equal(condition, zero);
                    let holds = self.terms.not(fails);
                    self.go(path.clone(), to, if when { holds } else { fails }, laps, paths);
                    return self.go(path, index + 1, if when { fails } else { holds }, laps, paths);
                }
                Op::Switch { to, table } => return self.switch(path, to, &body.tables[table].cases, laps, paths),
                Op::Call { .. } | Op::Leave { .. } | Op::Return { .. } => match self.transfer(&mut path) {
                    Ok(None) if path.calls.is_empty() => continue,
                    Ok(None) => return put(&mut paths.pending, self.terms, (laps, path.position()), path),
                    Ok(Some(exit)) => return self.exit(path, exit, paths),
                    Err(gap) => Err(gap),
                },
                Op::Barrier => return self.exit(path, Exit::Barrier, paths),
                Op::Trap => return self.exit(path, Exit::Trap, paths),
                Op::System | Op::Unknown => Err(Gap::Instruction),
                op => self.carry_out(&mut path, op, &body),
            };
            if let Err(gap) = done {
                return self.exit(path, Exit::Lost(gap), paths);
            }
            if body.is_target[index + 1] {
                return self.go(path, index + 1, Terms::TRUE, laps, paths);
            }
            if let Some(call) = path.calls.last_mut() {
                call.index += 1;
            }
        }
    }

    fn note(&mut self, path: &Path, body: &Body, index: usize) {
        if self.met.is_none() {
            return;
        }
        let operands = match body.ops[index] {
            Op::Compute { a, b, .. } => [a, b],
            Op::Branch { condition: operand, .. } | Op::Switch { to: operand, .. } => [operand; 2],
            _ => [crate::code::op::Operand::NONE; 2],
        };
        let operands = operands.map(|operand| path.get(self.terms, operand));
        let met = Met { at: (body.number, index), guard: self.terms.all(&path.guard), operands };
        self.met.get_or_insert_default().push(met);
    }

    fn switch(
        &mut self,
        mut path: Path,
        to: crate::code::op::Operand,
        cases: &[(u64, usize)],
        laps: usize,
        paths: &mut Paths,
    ) {
        let target = path.get(self.terms, to);
        let mut none = Terms::TRUE;
        for (address, op) in cases {
            let condition = leads_to(self.world, self.terms, target, *address);
            self.go(path.clone(), *op, condition, laps, paths);
            let other = self.terms.not(condition);
            none = self.terms.and(none, other);
        }
        if none != Terms::FALSE {
            path.guard.push(none);
            self.exit(path, Exit::Lost(Gap::Jump), paths);
        }
    }

    fn risk(&mut self, path: &Path, value: Term, size: u8) {
        let guard = self.terms.all(&path.guard);
        self.risks.push(Risk { guard, value, size });
    }

    fn carry_out(&mut self, path: &mut Path, op: Op, body: &Body) -> Result<(), Gap> {
        match op {
            Op::Compute { kind, out, a, b } => {
                let [a, b] = [a, b].map(|operand| path.get(self.terms, operand));
                if kind.divides() && self.terms.value(b).is_none_or(|divisor| divisor == 0) {
                    self.risk(path, b, 0);
                }
                let value = self.terms.apply(kind, a, b, u32::from(out.size) * 8);
                path.set(self.terms, out, value);
            }
            Op::Load { out, address } => {
                let address = path.get(self.terms, address);
                let value = match self.table_entry(path, address, out.size) {
                    Some(entry) => entry,
                    None => self.load(path, address, out.size, body)?,
                };
                path.set(self.terms, out, value);
            }
            Op::Store { address, value } => {
                let [address, value] = [address, value].map(|operand| path.get(self.terms, operand));
                self.store(path, address, value)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn any_value(&mut self, bits: u32) -> Term {
        self.fresh = mix(self.fresh, 1);
        self.terms.variable(self.fresh, bits)
    }

    fn load(&mut self, path: &Path, address: Term, size: u8, body: &Body) -> Result<Term, Gap> {
        let bits = u32::from(size) * 8;
        let address = self.terms.resize(address, self.world.instructions.convention.bits());
        let is_fixed = self.terms.value(address).is_some();
        let (_, start) = self.terms.split(address);
        match self.world.layout.area(start) {
            Area::Frame | Area::Arguments if is_fixed => {
                return Ok(path.read_frame(self.world, self.terms, start, size));
            }
            _ if self.terms.has_frame_address(address) && self.met.is_some() => return Ok(self.any_value(bits)),
            _ if self.terms.has_frame_address(address) => return Err(Gap::IndexedLocal),
            _ => {}
        }
        let content = self
            .world
            .thread_constant(start)
            .map(|value| Content::Constant(value.into()))
            .or(self.world.content(start, size));
        match content {
            Some(Content::Constant(value)) if is_fixed => Ok(self.terms.constant(value, bits)),
            Some(Content::Own(_)) if self.met.is_none() => Err(Gap::OwnVariable),
            Some(Content::Variable) if is_fixed => Ok(self.terms.load(path.memory, address, bits)),
            Some(Content::Constant(_)) if self.world.layout.area(start) == Area::Elsewhere => {
                Ok(self.constant_at(address, start, size, body))
            }
            _ => {
                self.risk(path, address, size);
                Ok(self.terms.load(path.memory, address, bits))
            }
        }
    }

    /// What the load at hand gives, if it is known to stay within a short table.
    fn table_entry(&mut self, path: &Path, address: Term, size: u8) -> Option<Term> {
        let call = path.calls.last()?;
        let entries = self.tables.get(&call.body.addresses[call.index])?;
        let guard = self.terms.all(&path.guard);
        self.table_loads.push((entries.clone(), Risk { guard, value: address, size }));
        if entries.end() - entries.start() > SHORT_TABLE {
            return None;
        }
        let mut value = None;
        for slot in entries.clone() {
            let Content::Constant(entry) = self.world.content(slot, size)? else { return None };
            let entry = self.terms.constant(entry, u32::from(size) * 8);
            let slot = self.terms.constant(slot.into(), self.terms.bits(address));
            let is_it = self.terms.equal(address, slot);
            value = Some(value.map_or(entry, |other| self.terms.choose(is_it, entry, other)));
        }
        value
    }

    /// An entry of a constant table near `start`. The entries of a jump table are spelled out.
    fn constant_at(&mut self, address: Term, start: u64, size: u8, body: &Body) -> Term {
        const NEAR: u64 = 64;
        let bits = u32::from(size) * 8;
        let constants = self.terms.variable(CONSTANTS, 0);
        let mut value = self.terms.load(constants, address, bits);
        let tables: Vec<_> = body.tables.iter().filter(|table| table.entries.start.abs_diff(start) <= NEAR).collect();
        let exact = tables.iter().any(|table| table.entries.start == start);
        self.reads_constants |= tables.is_empty();
        for table in tables.into_iter().filter(|table| !exact || table.entries.start == start) {
            for slot in table.entries.clone().step_by(size.into()) {
                if let Some(Content::Constant(entry)) = self.world.content(slot, size) {
                    let slot = self.terms.constant(slot.into(), self.terms.bits(address));
                    let is_it = self.terms.equal(address, slot);
                    let entry = self.terms.constant(entry, bits);
                    value = self.terms.choose(is_it, entry, value);
                }
            }
        }
        value
    }

    fn store(&mut self, path: &mut Path, address: Term, value: Term) -> Result<(), Gap> {
        let size = (self.terms.bits(value) / 8) as u8;
        let address = self.terms.resize(address, self.world.instructions.convention.bits());
        let is_fixed = self.terms.value(address).is_some();
        let (_, start) = self.terms.split(address);
        match self.world.layout.area(start) {
            Area::Frame | Area::Arguments if is_fixed => path.write_frame(self.world, self.terms, start, value),
            _ if self.terms.has_frame_address(address) && self.met.is_some() => self.forget_frame(path),
            _ if self.terms.has_frame_address(address) => return Err(Gap::IndexedLocal),
            _ if self.terms.has_frame_address(value) => return Err(Gap::KeptLocal),
            _ => {
                if !is_fixed || self.world.content(start, size) != Some(Content::Variable) {
                    self.risk(path, address, size);
                }
                path.memory = self.terms.store(path.memory, address, value);
            }
        }
        Ok(())
    }

    /// Nothing is known of the frame any more.
    pub fn forget_frame(&mut self, path: &mut Path) {
        self.fresh = mix(self.fresh, 2);
        path.frame = super::pieces::Pieces::new(self.fresh);
    }

    /// A call, a jump out or a return. Gives the exit, unless the path goes on.
    fn transfer(&mut self, path: &mut Path) -> Result<Option<Exit>, Gap> {
        let convention = &self.world.instructions.convention;
        let (Some(op @ (Op::Call { to } | Op::Leave { to } | Op::Return { to })), Some(call)) =
            (path.op(), path.calls.last())
        else {
            return Err(Gap::Jump);
        };
        let target = path.get(self.terms, to);
        let expected = self.terms.value(call.returns_to).map(|address| address | 1);
        let comes_back = expected.is_some() && self.terms.value(target).map(|address| address | 1) == expected;
        if comes_back && !matches!(op, Op::Call { .. }) || matches!(op, Op::Return { .. }) && self.met.is_some() {
            path.calls.pop();
            path.step_past_call();
            return Ok(None);
        }
        if matches!(op, Op::Return { .. }) {
            return Err(Gap::Jump);
        }
        let mut pointers = [0, 1].map(|which| {
            let pointer = path.get(self.terms, convention.numbered[which].1);
            self.terms.value(pointer).unwrap_or(0) as u64
        });
        pointers[0] += convention.pushed();
        if let Some(call) = path.calls.last_mut() {
            call.pointers = pointers;
        }
        let Some(callee) = self.terms.value(target).map(|pointer| self.world.resolve(pointer as u64)) else {
            // A jump through a register with the frame still there is a switch whose table was not found.
            let is_released = path.stack_pointer(self.world, self.terms) == path.calls.last().map(|call| call.stack);
            return if matches!(op, Op::Call { .. }) || is_released {
                Ok(Some(Exit::Call(None)))
            } else {
                Err(Gap::Jump)
            };
        };
        match self.plan.treatment(self.world, self.code, callee, false) {
            Treatment::Enter(_) if path.calls.len() > DEEPEST => Err(Gap::TooLarge),
            Treatment::Enter(address) => {
                let planted = self.planted.clone().filter(|body| body.address == address);
                path.enter(self.world, self.terms, planted.unwrap_or_else(|| self.world.body(address)))
                    .ok_or(Gap::IndexedLocal)?;
                Ok(None)
            }
            Treatment::Lost => Err(Gap::Jump),
            Treatment::Event => match self.world.import(callee) {
                Some(import) if self.library(path, &import)? => {
                    path.resume(self.world, self.terms, import.pops).ok_or(Gap::IndexedLocal)?;
                    Ok(None)
                }
                _ => Ok(Some(Exit::Call(Some(callee)))),
            },
        }
    }

    /// Carries out a library call that has a formula. False if it has none.
    fn library(&mut self, path: &mut Path, import: &Import) -> Result<bool, Gap> {
        let world = self.world;
        let convention = &world.instructions.convention;
        let (Some((is_float, size)), true) = (import.result, import.meaning != Meaning::Plain) else {
            return Ok(false);
        };
        let bits = u32::from(size) * 8;
        let arguments = import.parameters.iter().map(|parts| path.argument(world, self.terms, parts));
        let arguments: Vec<_> = arguments.collect::<Option<_>>().ok_or(Gap::IndexedLocal)?;
        let number = |terms: &mut Terms, value: u64| terms.constant(value.into(), bits);
        let result = match (import.meaning, &arguments[..]) {
            (Meaning::Errno, _) => number(self.terms, world.layout.errno()),
            (Meaning::Variable(which), _) => number(self.terms, world.layout.library_variable(which)),
            (Meaning::ThreadLocal, &[pair]) => {
                let second = self.terms.offset(pair, convention.word.into());
                let offset = self.load(path, second, convention.word, &path.calls[0].body)?;
                self.terms.offset(offset, world.original.thread_block.into())
            }
            (Meaning::Round(direction), &[x]) => {
                let direction = self.terms.constant(direction.into(), 8);
                self.terms.apply(Kind::Float(Float::Round), x, direction, bits)
            }
            (Meaning::SquareRoot, &[x]) => {
                let none = self.terms.constant(0, 8);
                self.terms.apply(Kind::Float(Float::SquareRoot), x, none, bits)
            }
            (Meaning::Magnitude, &[x]) if is_float => {
                let rest = self.terms.constant(mask(bits - 1), bits);
                self.terms.and(x, rest)
            }
            (Meaning::Mathematical, _) => {
                let name = import.name.bytes().fold(0, |hash, byte| mix(hash, byte.into()));
                let start = number(self.terms, 0);
                arguments.iter().fold(start, |so_far, argument| self.terms.unknown(name, so_far, *argument, bits))
            }
            (Meaning::Memory { writes: true }, &[to, from, length]) if self.is_short_copy(import, length) => {
                self.copy(path, to, from, length, import.name == "memset")?;
                to
            }
            _ => return Ok(false),
        };
        let mut skipped = 0;
        for part in convention.result(is_float, size) {
            let value = self.widened(result, part, is_float, skipped);
            path.set(self.terms, part, value);
            skipped += u32::from(part.size) * 8;
        }
        Ok(true)
    }

    fn widened(&mut self, result: Term, part: Slot, is_float: bool, skipped: u32) -> Term {
        let bits = u32::from(part.size) * 8;
        if is_float && bits != self.terms.bits(result) {
            let none = self.terms.constant(0, 8);
            return self.terms.apply(Kind::Float(Float::Resize), result, none, bits);
        }
        self.terms.extract(result, skipped, bits)
    }

    fn is_short_copy(&self, import: &Import, length: Term) -> bool {
        // Spelled out, memcpy would pass for memmove.
        let moves = |callee: &u64| self.world.import(*callee).is_some_and(|it| it.name == "memmove");
        let is_fit = matches!(import.name.as_str(), "memmove" | "memset")
            || import.name == "memcpy" && !self.plan.calls[ORIGINAL].keys().any(moves);
        is_fit && self.terms.value(length).is_some_and(|length| length <= SHORT_COPY)
    }

    fn copy(&mut self, path: &mut Path, to: Term, from: Term, length: Term, fills: bool) -> Result<(), Gap> {
        let length = self.terms.value(length).unwrap_or(0);
        let body = path.calls[0].body.clone();
        let mut pieces = Vec::new();
        for offset in (0..length).step_by(8) {
            let size = (length - offset).min(8) as u8;
            let value = if fills {
                let byte = self.terms.extract(from, 0, 8);
                (1..size).fold(byte, |low, _| self.terms.concat(byte, low))
            } else {
                let source = self.terms.offset(from, offset);
                self.load(path, source, size, &body)?
            };
            pieces.push((self.terms.offset(to, offset), value));
        }
        pieces.into_iter().try_for_each(|(address, value)| self.store(path, address, value))
    }
}

/// Whether a jump to `target` goes to `address`.
pub fn leads_to(world: &World, terms: &mut Terms, mut target: Term, address: u64) -> Term {
    let bits = terms.bits(target);
    if world.is_thumb(address) {
        let without_mode = terms.constant(!1, bits);
        target = terms.and(target, without_mode);
    }
    let address = terms.constant(address.into(), bits);
    terms.equal(target, address)
}
