//! One side of a run: its registers, its calls under way, and the loop that carries out its ops.

use std::rc::Rc;
use std::time::Instant;

use super::bytes::Bytes;
use super::frames::Lent;
use super::plan::{Plan, Treatment};
use super::state::State;
use super::watcher::{At, Watcher};
use crate::code::body::Body;
use crate::code::convention::Passed;
use crate::code::op::{Op, Operand, Slot, mask};
use crate::code::outline::Outline;
use crate::world::World;
use crate::world::layout::Area;

pub const ORIGINAL: usize = 0;
pub const REBUILD: usize = 1;
/// Calls are followed no deeper.
const DEEPEST: usize = 200;
/// The clock is read once in so many ops.
const CLOCK_EVERY: u64 = 1 << 20;

/// Why a side cannot go on.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// With what it did, such as "reads address 0x8".
    Crash(String),
    /// It indexed past a local or a constant of its own, by so many bytes.
    Stray(String, u64),
    /// It wrote over its return address, or far outside its frame.
    Smash,
    /// The state holds an address in its frame, which no caller could know.
    Forged,
    OutOfFuel,
    Late,
    /// The instruction at this address cannot be run.
    Unknown(u64),
}

/// Where a side waits for the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Call(u64),
    Barrier,
    Return,
    Trap,
}

pub struct Activation {
    pub body: Rc<Body>,
    pub outline: Rc<Outline>,
    /// The op that is being carried out.
    pub index: usize,
    returns_to: u64,
    /// The stack pointer when it started, and the stack and frame pointers at its last call.
    pub stack: u64,
    pub pointers: [u64; 2],
}

pub struct Block {
    pub start: u64,
    pub size: u64,
    pub is_freed: bool,
}

pub struct Side<'a> {
    pub world: &'a World,
    pub plan: &'a Plan,
    /// [`ORIGINAL`] or [`REBUILD`]: which of the two it is compared as, and whose code it runs.
    pub place: usize,
    pub code: usize,
    registers: Vec<u8>,
    pub calls: Vec<Activation>,
    /// What it has written outside its frame since memory was last compared.
    pub written: Bytes,
    pub frame: Bytes,
    /// What it has written in its frame through pointers since its last call, where the plan asks for that.
    pub copied: Bytes,
    pub lent: Vec<Lent>,
    pub blocks: Vec<Block>,
    /// For each op that indexes a local, where that local starts.
    pub indexed: Vec<(u64, u64)>,
    pub fuel: u64,
    pub deadline: Option<Instant>,
    /// Every byte that nothing has set is another than usual.
    has_other_junk: bool,
    /// It has indexed into a part of its frame that holds no value of the program's.
    pub has_read_junk: bool,
    /// A body with a fault planted in it, which stands in for the real one.
    pub planted: Option<Rc<Body>>,
}

pub fn mix(a: u64, b: u64) -> u64 {
    let mixed = (a ^ b.rotate_left(29)).wrapping_add(0x2545_f491).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(23)
}

impl<'a> Side<'a> {
    pub fn new(world: &'a World, plan: &'a Plan, place: usize, code: usize, has_other_junk: bool, fuel: u64) -> Self {
        let convention = &world.instructions.convention;
        let mut side = Self {
            world,
            plan,
            place,
            code,
            registers: vec![0; world.instructions.registers.size()],
            calls: Vec::new(),
            written: Bytes::default(),
            frame: Bytes::default(),
            copied: Bytes::default(),
            lent: Vec::new(),
            blocks: Vec::new(),
            indexed: Vec::new(),
            fuel,
            deadline: None,
            has_other_junk,
            has_read_junk: false,
            planted: None,
        };
        for register in convention.arguments.iter().chain(&convention.results).chain(&convention.kept) {
            let value = side.junk_of(*register);
            side.set(*register, value);
        }
        for (register, value) in &convention.fixed {
            side.set(*register, (*value).into());
        }
        if let Some(register) = convention.thread {
            side.set(register, world.layout.thread_pointer().into());
        }
        side
    }

    pub fn start_stack(&mut self, stack: u64) {
        let convention = &self.world.instructions.convention;
        let caller = self.world.layout.caller().into();
        self.set(convention.stack, stack.into());
        match convention.link {
            Some(register) => self.set(register, caller),
            None => self.frame.write(stack, convention.word, caller),
        }
    }

    /// What a register holds that nothing has set.
    pub fn junk_of(&self, register: Slot) -> u128 {
        self.junk_at(register.at.into()) & mask(u32::from(register.size) * 8)
    }

    pub fn junk_at(&self, place: u64) -> u128 {
        const IN_EACH_BYTE: u64 = u64::MAX / 0xff;
        let change = if self.has_other_junk { mix(2, place) | IN_EACH_BYTE } else { 0 };
        u128::from(mix(1, place) ^ change) * ((1 << 64) + 1)
    }

    #[inline]
    pub fn get(&self, operand: impl Into<Operand>) -> u128 {
        match operand.into() {
            Operand::Number { value, .. } => value.into(),
            Operand::Slot(slot) => {
                let bytes = self.registers[slot.at as usize..].first_chunk().copied().unwrap_or_default();
                u128::from_le_bytes(bytes) & mask(u32::from(slot.size) * 8)
            }
        }
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, value: u128) {
        if let Some(bytes) = self.registers[slot.at as usize..].first_chunk_mut() {
            let changed = mask(u32::from(slot.size) * 8);
            *bytes = (u128::from_le_bytes(*bytes) & !changed | value & changed).to_le_bytes();
        }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.get(self.world.instructions.convention.stack) as u64
    }

    /// The op that it is at.
    pub fn here(&self) -> Option<(&Activation, Op)> {
        self.calls.last().map(|call| (call, call.body.ops[call.index]))
    }

    /// The address of the instruction that it is at.
    pub fn address(&self) -> u64 {
        self.calls.last().map_or(0, |call| call.body.addresses[call.index])
    }

    fn return_address(&self, state: &State<'_>) -> u64 {
        let convention = &self.world.instructions.convention;
        match convention.link {
            Some(register) => self.get(register) as u64,
            None => state.in_order(self.frame.read(self.stack_pointer(), convention.word).0, convention.word) as u64,
        }
    }

    /// Starts on the function at `address`, whose call has been set up.
    pub fn enter(&mut self, address: u64, state: &State<'_>) {
        let planted = self.planted.clone().filter(|body| body.address == address);
        let body = planted.unwrap_or_else(|| self.world.body(address));
        if let Some(register) = self.world.instructions.convention.own_address {
            self.set(register, address.into());
        }
        self.calls.push(Activation {
            index: body.entry,
            body,
            outline: self.world.outline(address),
            returns_to: self.return_address(state),
            stack: self.stack_pointer(),
            pointers: [0; 2],
        });
    }

    /// Goes on after a call that was not run. False if that was the function's last act.
    pub fn resume(&mut self, popped: u64) -> bool {
        let convention = &self.world.instructions.convention;
        let stack = self.stack_pointer() + convention.pushed() + popped;
        self.set(convention.stack, stack.into());
        self.step_past_call()
    }

    fn step_past_call(&mut self) -> bool {
        while let Some((_, Op::Leave { .. })) = self.here() {
            self.calls.pop();
        }
        let stack = self.stack_pointer();
        for lent in self.lent.iter_mut().filter(|lent| lent.own.start < stack) {
            lent.is_kept = false;
        }
        self.calls.last_mut().map(|call| call.index += 1).is_some()
    }

    pub fn argument<W: Watcher>(
        &mut self,
        parts: &[Passed],
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<u128, Halt> {
        let mut value = 0;
        for part in parts.iter().rev() {
            let bytes = match *part {
                Passed::Register(slot) => self.get(slot),
                Passed::Stack { offset, size } => self.peek(self.stack_pointer() + offset, size, state, watcher)?,
            };
            value = u128::checked_shl(value, u32::from(part.size()) * 8).unwrap_or(0) | bytes;
        }
        Ok(value)
    }

    pub fn run<W: Watcher>(&mut self, state: &mut State<'_>, watcher: &mut W) -> Result<Stop, Halt> {
        loop {
            let Some(call) = self.calls.last() else { return Ok(Stop::Return) };
            let body = call.body.clone();
            let outline = call.outline.clone();
            let mut index = call.index;
            let ran = self.run_plain(&body, &outline, &mut index, state, watcher);
            let numbered = &self.world.instructions.convention.numbered;
            let pointers = [0, 1].map(|which| self.get(numbered[which].1) as u64);
            let Some(call) = self.calls.last_mut() else { return Ok(Stop::Return) };
            call.index = index;
            call.pointers = pointers;
            ran?;
            watcher.reached(At { side: self.place, body: &body, index });
            match body.ops[index] {
                Op::Return { to } => self.leave(self.get(to) as u64)?,
                Op::Leave { to } if self.get(to) as u64 | 1 == call_return(&self.calls) | 1 => {
                    self.leave(self.get(to) as u64)?
                }
                Op::Call { to } | Op::Leave { to } => {
                    let callee = self.world.resolve(self.get(to) as u64);
                    if matches!(body.ops[index], Op::Call { .. })
                        && let Some(call) = self.calls.last_mut()
                    {
                        call.pointers[0] += self.world.instructions.convention.pushed();
                    }
                    if let Some(stop) = self.call(callee, state, watcher)? {
                        return Ok(stop);
                    }
                }
                Op::Barrier => return Ok(Stop::Barrier),
                Op::Trap => return Ok(Stop::Trap),
                _ => return Err(Halt::Unknown(body.addresses[index])),
            }
        }
    }

    fn leave(&mut self, to: u64) -> Result<(), Halt> {
        // On ARM the low bit of a return address is a mode.
        if to | 1 != call_return(&self.calls) | 1 {
            return Err(Halt::Smash);
        }
        self.calls.pop();
        self.step_past_call();
        Ok(())
    }

    fn call<W: Watcher>(&mut self, callee: u64, state: &mut State<'_>, watcher: &mut W) -> Result<Option<Stop>, Halt> {
        if matches!(self.world.layout.area(callee), Area::Forbidden | Area::Frame | Area::Arguments) {
            return Err(Halt::Crash(format!("calls address {callee:#x}")));
        }
        // The search learns from this which words are pointers.
        self.admit(callee, 0, "calls", None, state)?;
        match self.plan.treatment(self.world, self.code, callee, true) {
            Treatment::Enter(_) if self.calls.len() > DEEPEST => return Err(Halt::OutOfFuel),
            Treatment::Enter(address) => self.enter(address, state),
            Treatment::Lost => return Err(Halt::Unknown(self.address())),
            Treatment::Event => {
                let Some(import) = self.world.import(callee) else { return Ok(Some(Stop::Call(callee))) };
                if !self.carry_out(&import, state, watcher)? {
                    return Ok(Some(Stop::Call(callee)));
                }
                self.resume(import.pops);
            }
        }
        Ok(None)
    }

    /// Runs up to an op that passes control out of the function, or that cannot be run.
    fn run_plain<W: Watcher>(
        &mut self,
        body: &Body,
        outline: &Outline,
        index: &mut usize,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<(), Halt> {
        loop {
            self.fuel = self.fuel.checked_sub(1).ok_or(Halt::OutOfFuel)?;
            if self.fuel.is_multiple_of(CLOCK_EVERY) && self.deadline.is_some_and(|it| Instant::now() > it) {
                return Err(Halt::Late);
            }
            let at = At { side: self.place, body, index: *index };
            match body.ops[*index] {
                Op::Compute { kind, out, a, b } => {
                    let x = self.get(a);
                    let y = self.get(b);
                    if y == 0 && kind.divides() {
                        return Err(Halt::Crash("divides by zero".into()));
                    }
                    let value = kind.apply(x, y, a.bits(), u32::from(out.size) * 8);
                    self.set(out, value);
                    watcher.computed(at, x, y, value);
                }
                Op::Load { out, address } => {
                    watcher.reached(at);
                    let indexer = (!outline.is_framed[*index]).then_some(body.addresses[*index]);
                    self.load(out, address, body.addresses[*index], indexer, state, watcher)?;
                }
                Op::Store { address, value } => {
                    watcher.reached(at);
                    let indexer = (!outline.is_framed[*index]).then_some(body.addresses[*index]);
                    self.store(address, value, indexer, state, watcher)?;
                }
                Op::Jump(to) => {
                    *index = to;
                    continue;
                }
                Op::Branch { condition, when, to } => {
                    let value = self.get(condition);
                    watcher.went(at, usize::from(value != 0), value);
                    if (value != 0) == when {
                        *index = to;
                        continue;
                    }
                }
                Op::Switch { to, table } => {
                    let value = self.get(to);
                    let cases = &body.tables[table].cases;
                    let Some(way) = cases.iter().position(|(address, _)| {
                        *address | 1 == value as u64 | 1 && (*address == value as u64 || self.world.is_thumb(*address))
                    }) else {
                        let is_code = !self.world.code(value as u64).is_empty();
                        return Err(if is_code {
                            Halt::Unknown(body.addresses[*index])
                        } else {
                            Halt::Crash("jumps out of its code".into())
                        });
                    };
                    watcher.went(at, way, value);
                    *index = cases[way].1;
                    continue;
                }
                Op::Nothing => watcher.reached(at),
                _ => return Ok(()),
            }
            *index += 1;
        }
    }

    /// Steps past a barrier.
    pub fn pass(&mut self) {
        if let Some(call) = self.calls.last_mut() {
            call.index += 1;
        }
    }
}

fn call_return(calls: &[Activation]) -> u64 {
    calls.last().map_or(0, |call| call.returns_to)
}
