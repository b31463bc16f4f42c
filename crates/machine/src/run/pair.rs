//! Runs both sides up to their next call, compares the calls, gives both one made-up answer, and goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use super::plan::Plan;
use super::side::{Halt, ORIGINAL, REBUILD, Side, Stop, mix};
use super::state::{Place, State};
use super::watcher::Watcher;
use crate::code::body::Body;
use crate::code::convention::Passed;
use crate::code::op::Slot;
use crate::world::World;

/// A run that makes this many calls has shown enough. Some functions never return.
const MOST_CALLS: u32 = 400;
/// The rebuild may take so many times the ops that the original may.
const PATIENCE: u64 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observed {
    /// What each side does next.
    Action,
    /// By the register that it starts in, or its offset on the stack, or its position if the sides place it otherwise.
    Argument(Position),
    /// A word of a struct on the stack, so far above the stack pointer. Any of its bytes may be padding.
    Stacked(u64),
    Result(Slot),
    /// How many bytes of arguments it takes off the stack.
    Popped,
    Memory {
        address: u64,
        size: u8,
    },
    /// By its address in the original's frame.
    Local(u64),
    LocalSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    Register(u32),
    Stack(u64),
    Counted(usize),
}

#[derive(Clone, Debug)]
pub struct Difference {
    /// How many calls were alike before it.
    pub calls: u32,
    pub what: Observed,
    /// Which bytes of it differ, as bits.
    pub bytes: u16,
    /// For an argument, how many were compared before it.
    pub position: usize,
    /// What the original was about to do, such as "calls malloc".
    pub moment: String,
    pub local: Option<String>,
    pub texts: [String; 2],
    /// The instruction that each side was at.
    pub addresses: [u64; 2],
    /// The functions that had been called, or were about to be.
    pub callees: BTreeSet<u64>,
    /// What came before it, if that may have caused it in a right rebuild too.
    pub excuse: Option<&'static str>,
    /// The rebuild went outside a local or a constant.
    pub is_stray: bool,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub enum End {
    Same,
    Differs(Box<Difference>),
    /// The rebuild indexed past a local or a constant, by so many bytes. The original may have too.
    Strays(Box<Difference>, u64),
    /// The original cannot run from this state.
    Invalid(Halt),
    /// The instruction at this address cannot be run.
    Unknown(u64),
    /// A name of the rebuild's would have to mean this address of the original's.
    Unsettled(String, u64),
}

const ALL_BYTES: u16 = u16::MAX;

/// What a rehearsal found that the original leaves undefined: which bytes of what, after how many calls.
#[derive(Clone, Default)]
pub struct Ignored(BTreeMap<(u32, Observed), u16>);

impl Ignored {
    pub fn covers(&self, difference: &Difference) -> bool {
        self.holds(difference.calls, difference.what, difference.bytes)
    }

    fn holds(&self, calls: u32, what: Observed, bytes: u16) -> bool {
        self.0.get(&(calls, what)).is_some_and(|ignored| bytes & !ignored == 0)
    }

    /// Junk spreads through a number. Only the lower half of a word may be sound without the upper.
    fn add(&mut self, calls: u32, what: Observed, bytes: u16) {
        const LOWER_HALF: u16 = 0xf;
        *self.0.entry((calls, what)).or_default() |= match what {
            Observed::Stacked(_) => bytes,
            _ if bytes & LOWER_HALF == 0 => !LOWER_HALF,
            _ => ALL_BYTES,
        };
    }

    /// In bytes.
    pub fn size(&self) -> u32 {
        self.0.values().map(|bytes| bytes.count_ones()).sum()
    }
}

/// What sets one run apart, besides its state.
#[derive(Clone, Default)]
pub struct Manner {
    pub fuel: u64,
    /// A rehearsal runs the original on both sides, with other junk in what nothing has set, and notes each difference.
    /// It ends with the comparison that follows so many calls.
    pub rehearses_up_to: Option<u32>,
    /// In a rehearsal, the second side finds junk in what a call seldom gives, and its frame lies elsewhere if it can.
    pub is_disturbed: bool,
    pub ignored: Ignored,
    pub planted: Option<Rc<Body>>,
    /// A run that goes on past this does not count.
    pub deadline: Option<Instant>,
}

pub struct Pair<'a, 'w, W> {
    pub world: &'a World,
    pub plan: &'a Plan,
    pub sides: [Side<'a>; 2],
    pub state: State<'w>,
    pub watcher: &'a mut W,
    pub manner: Manner,
    /// The locals that the call at hand can reach, by their numbers among those that were lent.
    pub(super) shown: Vec<usize>,
    pub(super) local: Option<String>,
    /// Of the argument that is being compared.
    pub(super) position: usize,
    pub(super) has_unknown_local: bool,
    stops: [Stop; 2],
    callees: BTreeSet<u64>,
    /// For each call whose callee does not say what it reads: the original's instruction, and how many arguments were compared.
    pub guesses: Vec<(u64, usize)>,
}

impl<'a, 'w, W: Watcher> Pair<'a, 'w, W> {
    pub fn new(world: &'a World, plan: &'a Plan, state: State<'w>, watcher: &'a mut W, manner: Manner) -> Self {
        let mut ours = Side::new(world, plan, ORIGINAL, ORIGINAL, false, manner.fuel);
        ours.planted.clone_from(&manner.planted);
        let rehearses = manner.rehearses_up_to.is_some();
        let code = if rehearses { ORIGINAL } else { REBUILD };
        let mut sides = [ours, Side::new(world, plan, REBUILD, code, rehearses, manner.fuel.saturating_mul(PATIENCE))];
        let displacement = if manner.is_disturbed && !takes_from_stack(world) { 0x1140 } else { 0 };
        sides[REBUILD].start_stack(world.layout.stack() - displacement);
        sides[ORIGINAL].start_stack(world.layout.stack());
        for side in &mut sides {
            side.deadline = manner.deadline;
        }
        Self {
            world,
            plan,
            sides,
            state,
            watcher,
            manner,
            shown: Vec::new(),
            local: None,
            position: 0,
            has_unknown_local: false,
            stops: [Stop::Return; 2],
            callees: BTreeSet::new(),
            guesses: Vec::new(),
        }
    }

    pub fn run(&mut self) -> End {
        self.give(&self.plan.inputs, 0);
        let is_forged = |register: &Slot| self.world.is_private(self.sides[ORIGINAL].get(*register));
        if self.world.instructions.convention.integers.iter().any(is_forged) {
            return End::Invalid(Halt::Forged);
        }
        for side in &mut self.sides {
            let address = if side.code == ORIGINAL { self.world.rebuilt.original } else { self.world.rebuilt.entry };
            side.enter(address, &self.state);
        }
        while self.state.calls <= self.manner.rehearses_up_to.unwrap_or(MOST_CALLS) {
            if let Err(end) = self.turn() {
                return end;
            }
        }
        End::Same
    }

    pub fn spent(&self) -> u64 {
        self.manner.fuel - self.sides[ORIGINAL].fuel
    }

    /// Does something on each side, the original first.
    pub(super) fn both<T>(
        &mut self,
        mut act: impl FnMut(&mut Side<'a>, &mut State<'w>, &mut W) -> Result<T, Halt>,
    ) -> Result<[T; 2], End> {
        let ours = act(&mut self.sides[ORIGINAL], &mut self.state, self.watcher).map_err(|halt| match halt {
            Halt::Unknown(address) => End::Unknown(address),
            halt => End::Invalid(halt),
        })?;
        let theirs = act(&mut self.sides[REBUILD], &mut self.state, self.watcher).map_err(|halt| self.halted(halt))?;
        Ok([ours, theirs])
    }

    fn halted(&mut self, halt: Halt) -> End {
        let text = match &halt {
            Halt::Unknown(address) => return End::Unknown(*address),
            Halt::Late | Halt::Forged => return End::Invalid(halt),
            Halt::Crash(what) => what.clone(),
            Halt::Stray(what, _) => format!("goes outside {what}"),
            Halt::Smash => "overwrites its own stack frame".into(),
            Halt::OutOfFuel => "does not finish".into(),
        };
        let mut difference = Box::new(self.difference(Observed::Action, [self.action(ORIGINAL), text]));
        difference.is_stray = matches!(halt, Halt::Stray(..) | Halt::Smash);
        match halt {
            Halt::Stray(_, distance) => End::Strays(difference, distance),
            Halt::Smash => End::Strays(difference, u64::MAX),
            _ => End::Differs(difference),
        }
    }

    pub(super) fn action(&self, side: usize) -> String {
        match self.stops[side] {
            Stop::Call(callee) if self.world.memory(callee).region(callee).is_some() => {
                format!("calls {}", self.world.label(callee))
            }
            Stop::Call(callee) => format!("calls the function at {callee:#x}"),
            Stop::Barrier => "makes an atomic access".into(),
            Stop::Return => "returns".into(),
            Stop::Trap => "stops at a trap".into(),
        }
    }

    fn difference(&mut self, what: Observed, texts: [String; 2]) -> Difference {
        let excuse = if self.sides[ORIGINAL].has_read_junk {
            Some("the original read its own stack outside its variables")
        } else if self.has_unknown_local && matches!(what, Observed::Local(_)) {
            Some("a callee got part of the rebuild's frame that is no named local")
        } else {
            None
        };
        Difference {
            calls: self.state.calls,
            what,
            bytes: ALL_BYTES,
            position: self.position,
            moment: self.action(ORIGINAL),
            local: self.local.take(),
            texts,
            addresses: [ORIGINAL, REBUILD].map(|side| self.sides[side].address()),
            callees: self.callees.clone(),
            excuse,
            is_stray: false,
        }
    }

    pub(super) fn differ(&mut self, what: Observed, texts: [String; 2]) -> Result<(), End> {
        self.differ_in(what, ALL_BYTES, texts)
    }

    pub(super) fn differ_in(&mut self, what: Observed, bytes: u16, texts: [String; 2]) -> Result<(), End> {
        if what != Observed::Action && self.manner.rehearses_up_to.is_some() {
            self.manner.ignored.add(self.state.calls, what, bytes);
        }
        if self.manner.ignored.holds(self.state.calls, what, bytes) {
            return Ok(());
        }
        Err(End::Differs(Difference { bytes, ..self.difference(what, texts) }.into()))
    }

    /// Sets registers on both sides from the cells of the last call.
    pub(super) fn give(&mut self, registers: &[Slot], reader: u64) {
        for register in registers {
            let cell = self.state.cell(Place::Register(*register), mix(reader, register.at.into()));
            for side in &mut self.sides {
                let is_rebuilds_parameter = side.code == REBUILD && self.state.calls == 0;
                let place = if is_rebuilds_parameter { self.world.moved(*register) } else { Some(*register) };
                if let Some(place) = place {
                    side.set(place, self.state.cells[cell].value);
                    self.watcher.given(side.place, place, Some(cell), &self.state);
                }
            }
        }
    }

    /// Runs both to their next stop, and past it. The end of the run comes as an error.
    fn turn(&mut self) -> Result<(), End> {
        for side in [ORIGINAL, REBUILD] {
            self.stops[side] = match self.sides[side].run(&mut self.state, self.watcher) {
                Ok(stop) => stop,
                Err(Halt::Unknown(address)) => return Err(End::Unknown(address)),
                Err(halt) if side == ORIGINAL => return Err(End::Invalid(halt)),
                Err(halt) => return Err(self.halted(halt)),
            };
            match self.stops[side] {
                Stop::Call(callee) if side == ORIGINAL && self.world.is_stack_check(callee) => {
                    return Err(End::Invalid(Halt::Smash));
                }
                Stop::Call(callee) => _ = self.callees.insert(callee),
                _ => {}
            }
        }
        match self.stops {
            [Stop::Call(ours), Stop::Call(theirs)] => self.call([ours, theirs]),
            [Stop::Return, Stop::Return] => {
                self.compare_results()?;
                self.compare_memory(None)?;
                self.look_for_leaks()?;
                Err(End::Same)
            }
            [Stop::Barrier, Stop::Barrier] => {
                self.compare_memory(None)?;
                self.compare_locals()?;
                self.state.calls += 1;
                self.renew();
                for side in &mut self.sides {
                    side.pass();
                }
                Ok(())
            }
            [Stop::Trap, Stop::Trap] => Err(End::Same),
            _ => self.differ(Observed::Action, [self.action(ORIGINAL), self.action(REBUILD)]),
        }
    }

    fn look_for_leaks(&mut self) -> Result<(), End> {
        let kept =
            [ORIGINAL, REBUILD].map(|side| self.sides[side].blocks.iter().filter(|block| !block.is_freed).count());
        if kept[0] == kept[1] {
            return Ok(());
        }
        self.differ(Observed::Action, kept.map(|count| format!("returns with {count} blocks allocated")))
    }
}

/// Whether the original may have arguments on the stack, which would not move with its frame.
fn takes_from_stack(world: &World) -> bool {
    let convention = &world.instructions.convention;
    let address = world.rebuilt.original;
    convention.integers.is_empty()
        || world.outline(address).reaches_arguments(convention)
        || world.interface(address).reads.iter().any(|read| matches!(read, Passed::Stack { .. }))
}
