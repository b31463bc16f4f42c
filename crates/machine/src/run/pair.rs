//! Runs both sides up to their next call, compares the calls, gives both one made-up answer, and goes on.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Instant;

use super::models::Request;
use super::plan::Plan;
use super::side::{Halt, ORIGINAL, REBUILD, Side, Stop, mix};
use super::state::{Place, State};
use super::watcher::Watcher;
use crate::code::body::Body;
use crate::code::convention::Passed;
use crate::code::interface::offered;
use crate::code::op::{Op, Slot, mask, signed};
use crate::code::outline::Site;
use crate::world::World;
use crate::world::library::{Import, Piece, pieces};

/// A run that makes this many calls has shown enough. Some functions never return.
const MOST_CALLS: u32 = 400;
/// The rebuild may take so many times the ops that the original may.
const PATIENCE: u64 = 24;
/// A larger allocation fails.
const LARGEST_BLOCK: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observed {
    /// What each side does next.
    Action,
    Argument(usize),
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

#[derive(Clone, Debug)]
pub struct Difference {
    /// How many calls were alike before it.
    pub calls: u32,
    pub what: Observed,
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

/// What a rehearsal found, each after the number of calls before it.
pub type Ignored = BTreeSet<(u32, Observed)>;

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
    pub(super) has_unknown_local: bool,
    stops: [Stop; 2],
    callees: BTreeSet<u64>,
    /// For each call whose callee does not say what it reads: the original's instruction, and how many arguments were compared.
    pub guesses: Vec<(u64, usize)>,
}

impl<'a, 'w, W: Watcher> Pair<'a, 'w, W> {
    pub fn new(world: &'a World, plan: &'a Plan, state: State<'w>, watcher: &'a mut W, manner: Manner) -> Self {
        let mut ours = Side::new(world, plan, ORIGINAL, ORIGINAL, 1, manner.fuel);
        ours.planted.clone_from(&manner.planted);
        let (code, junk) = if manner.rehearses_up_to.is_some() { (ORIGINAL, 2) } else { (REBUILD, 1) };
        let mut sides = [ours, Side::new(world, plan, REBUILD, code, junk, manner.fuel.saturating_mul(PATIENCE))];
        let displacement = if manner.is_disturbed && !takes_from_stack(world) { 0x1140 } else { 0 };
        sides[REBUILD].start_stack(world.layout.stack() - displacement);
        sides[ORIGINAL].start_stack(world.layout.stack());
        sides.iter_mut().for_each(|side| side.deadline = manner.deadline);
        Self {
            world,
            plan,
            sides,
            state,
            watcher,
            manner,
            shown: Vec::new(),
            local: None,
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

    fn action(&self, side: usize) -> String {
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
        let key = (self.state.calls, what);
        if what != Observed::Action && (self.manner.rehearses_up_to.is_some() || self.manner.ignored.contains(&key)) {
            self.manner.ignored.insert(key);
            return Ok(());
        }
        Err(End::Differs(self.difference(what, texts).into()))
    }

    /// Sets registers on both sides from the cells of the last call.
    fn give(&mut self, registers: &[Slot], reader: u64) {
        for register in registers {
            let cell = self.state.cell(Place::Register(*register), mix(reader, register.at.into()));
            for side in &mut self.sides {
                side.set(*register, self.state.cells[cell].value);
                self.watcher.given(side.place, *register, Some(cell), &self.state);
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
                self.sides.iter_mut().for_each(Side::pass);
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

    fn call(&mut self, callees: [u64; 2]) -> Result<(), End> {
        let imports = callees.map(|callee| self.world.import(callee));
        if let [Some(ours), Some(theirs)] = &imports {
            let imports = [&**ours, &**theirs];
            if let [Some(a), Some(b)] =
                self.both(|side, state, watcher| side.request(imports[side.place], state, watcher))?
            {
                return self.serve(imports, [a, b]);
            }
        }
        match &imports {
            [Some(ours), Some(theirs)] if ours.name == theirs.name => self.compare_library_arguments([ours, theirs])?,
            _ if callees[0] == callees[1] => {
                let interface = self.world.interface(callees[0]);
                self.compare_arguments(&interface.reads, interface.is_open)?;
            }
            _ => self.differ(Observed::Action, [self.action(ORIGINAL), self.action(REBUILD)])?,
        }
        self.compare_memory(None)?;
        self.compare_locals()?;
        if self.world.never_returns(callees[0]) || self.is_dead_end() || self.is_fatal(imports[0].as_deref())? {
            return Err(End::Same);
        }
        let promised = imports[0].as_ref().map(|import| self.promised(import)).transpose()?.flatten();
        self.state.calls += 1;
        self.renew();
        if let Some((size, range)) = promised {
            self.keep_result_within(size, range);
        }
        self.answer(callees[0]);
        Ok(())
    }

    /// The size of the result of the call at hand, and the range that the library promises for it.
    fn promised(&mut self, import: &Import) -> Result<Option<(u8, RangeInclusive<i128>)>, End> {
        let word = self.world.instructions.convention.word;
        let (Some(promise), Some((false, size))) = (import.promise, import.result) else { return Ok(None) };
        let greatest = match (promise.greatest, import.parameters.get(2)) {
            (Some(greatest), _) => greatest,
            (None, Some(count)) => {
                self.sides[ORIGINAL].argument(count, &mut self.state, self.watcher).map_err(End::Invalid)?.cast_signed()
            }
            (None, None) => return Ok(None),
        };
        let largest = mask(u32::from(size) * 8 - 1).cast_signed();
        Ok((size <= word).then_some((size, promise.least..=greatest.min(largest))))
    }

    /// Moves the made-up result of the last call into `range`, which has a number's low `size` bytes.
    fn keep_result_within(&mut self, size: u8, range: RangeInclusive<i128>) {
        let register = self.world.instructions.convention.results[0];
        let cell = self.result_cell(register);
        let value = signed(self.state.cells[cell].value & mask(u32::from(size) * 8), u32::from(size) * 8);
        let inside = range.start() + (value - range.start()).rem_euclid(range.end() - range.start() + 1);
        if inside != value {
            self.state.cells[cell].value = inside.cast_unsigned() & mask(u32::from(register.size) * 8);
        }
    }

    /// The cell of what the last call leaves in a register.
    fn result_cell(&mut self, register: Slot) -> usize {
        self.state.cell(Place::Register(register), mix(self.sides[ORIGINAL].address(), register.at.into()))
    }

    /// Whether the call at hand is of glibc's `error`, with a status to exit with.
    fn is_fatal(&mut self, import: Option<&Import>) -> Result<bool, End> {
        let Some(status) = import.filter(|it| it.name == "error").and_then(|it| it.parameters.first()) else {
            return Ok(false);
        };
        Ok(self.sides[ORIGINAL].argument(status, &mut self.state, self.watcher).map_err(End::Invalid)? != 0)
    }

    /// Whether the original's code ends after the call at hand.
    fn is_dead_end(&self) -> bool {
        self.sides[ORIGINAL]
            .here()
            .is_some_and(|(call, op)| matches!(op, Op::Call { .. }) && call.body.ops[call.index + 1] == Op::Trap)
    }

    fn answer(&mut self, callee: u64) {
        let convention = &self.world.instructions.convention;
        let mut registers = self.world.results_written(callee);
        for register in self.world.spoiled(callee).into_iter().chain(registers.iter().copied()) {
            self.sides.iter_mut().for_each(|side| side.set(register, side.junk_of(register)));
        }
        let is_read = |register: &Slot, side: &Side<'_>| {
            side.calls.iter().any(|call| {
                matches!(call.body.ops[call.index], Op::Call { .. }) && call.body.live.holds(call.index + 1, *register)
            })
        };
        let is_result = |register: &Slot| self.plan.results.iter().any(|result| result.register.at == register.at);
        registers.retain(|it| {
            *it == convention.results[0] || is_result(it) || self.sides.iter().any(|side| is_read(it, side))
        });
        for register in &mut registers {
            *register = register.low(if register.size == 16 { 8 } else { register.size });
        }
        let reader = self.sides[ORIGINAL].address();
        self.give(&registers, reader);
        if self.manner.is_disturbed {
            let certain = if self.world.is_function(callee) { self.world.results(callee).certain } else { Vec::new() };
            let second = convention.integer_results[1..].iter().filter(|_| convention.word == 8);
            for register in second.filter(|it| registers.contains(it) && certain.iter().all(|known| known.at != it.at))
            {
                let junk = self.sides[REBUILD].junk_of(*register);
                self.sides[REBUILD].set(*register, junk);
            }
        }
        let popped = self.world.pops(callee);
        self.sides.iter_mut().for_each(|side| _ = side.resume(popped));
    }

    fn compare_arguments(&mut self, reads: &[Passed], is_open: bool) -> Result<(), End> {
        let mut passed = reads.to_vec();
        if is_open {
            let none = Site::default();
            let sites = [ORIGINAL, REBUILD].map(|side| {
                self.sides[side].here().and_then(|(call, _)| call.outline.sites.get(&call.index)).unwrap_or(&none)
            });
            add_offered(&mut passed, offered(&self.world.instructions.convention, sites));
            let function = self.sides[ORIGINAL].here().map_or(0, |(call, _)| call.body.address);
            let callee = match self.sides[ORIGINAL].here() {
                Some((_, Op::Call { to } | Op::Leave { to })) => to.number().map(|to| self.world.resolve(to)),
                _ => None,
            };
            add_offered(&mut passed, self.plan.handed_on(self.world, function, sites[ORIGINAL], callee));
            self.guesses.push((self.sides[ORIGINAL].address(), passed.len()));
        }
        passed.iter().enumerate().try_for_each(|(position, passed)| self.compare_argument(position, &[*passed]))
    }

    fn compare_library_arguments(&mut self, imports: [&Import; 2]) -> Result<(), End> {
        let world = self.world;
        let mut lists = imports.map(|import| import.parameters.clone());
        let mut is_open = imports[0].is_open && imports[1].is_open;
        if let Some(position) = imports[0].format {
            let [format, _] =
                self.both(|side, state, watcher| side.argument(&lists[side.place][position], state, watcher))?;
            if let Some(more) = variable_arguments(world, imports, format as u64) {
                lists.iter_mut().zip(more).for_each(|(list, more)| list.extend(more));
                is_open = false;
            }
        }
        if lists[0] == lists[1] {
            return self.compare_arguments(&lists[0].concat(), is_open);
        }
        for (position, parts) in lists[0].iter().zip(&lists[1]).enumerate() {
            let parts = [parts.0, parts.1];
            let values = self.both(|side, state, watcher| side.argument(parts[side.place], state, watcher))?;
            let size = parts[0].iter().map(|part| part.size()).sum();
            let held = [super::watcher::Held::Memory { address: 0, size }; 2];
            self.compare(Observed::Argument(position), values, held, false)?;
        }
        Ok(())
    }

    /// The number is made up, and so is where in the text it ends. One that takes none of the text is zero.
    fn parse(&mut self, imports: [&Import; 2], length: u64) -> Result<(), End> {
        let convention = &self.world.instructions.convention;
        let (is_float, size) = imports.iter().filter_map(|import| import.result).max().unwrap_or((false, 4));
        let registers = convention.result(is_float, size);
        let unread = self.state.cell(Place::Unread, 0);
        let taken = length - self.state.cells[unread].value as u64 % (length + 1);
        for register in &registers {
            let cell = self.result_cell(*register);
            self.state.cells[cell].value *= u128::from(taken > 0);
        }
        self.both(|side, state, watcher| side.end_number(imports[side.place], taken, state, watcher))?;
        self.give(&registers, self.sides[ORIGINAL].address());
        self.sides.iter_mut().for_each(|side| _ = side.resume(0));
        Ok(())
    }

    /// A call of the library that changes none of the program's memory but `errno`.
    fn serve(&mut self, imports: [&Import; 2], mut requests: [Request; 2]) -> Result<(), End> {
        if let Some(stdout) = self.world.standard_output() {
            for (side, request) in requests.iter_mut().enumerate() {
                if let Request::Print(stream @ None, _) = request {
                    let word = self.world.instructions.convention.word;
                    let value = self.sides[side].peek(stdout, word, &mut self.state, self.watcher);
                    *stream = value.ok().map(|value| value as u64);
                }
            }
        }
        if requests[0] != requests[1] {
            let is_same_stream = matches!(&requests, [Request::Print(a, _), Request::Print(b, _)] if a == b);
            let texts = [&requests[0], &requests[1]].map(|request| match request {
                Request::Allocate(size) => format!("allocates {size} bytes"),
                Request::Free(start) => format!("frees {start:#x}"),
                Request::Print(Some(stream), text) if !is_same_stream => {
                    format!("prints \"{}\" to {stream:#x}", text.escape_ascii())
                }
                Request::Print(_, text) => format!("prints \"{}\"", text.escape_ascii()),
                Request::Parse(kind, base, text) => {
                    format!("reads a number ({kind}, base {base}) from \"{}\"", text.escape_ascii())
                }
            });
            self.differ(Observed::Action, texts)?;
        }
        let errno = self.world.layout.errno();
        self.compare_memory(Some(errno))?;
        self.state.calls += 1;
        for side in &mut self.sides {
            let taken = side.written.take(&(errno..errno + 8));
            self.state.remember(&taken);
        }
        let block = match requests[0] {
            Request::Print(..) => {
                self.give(&self.world.instructions.convention.results[..1], self.sides[ORIGINAL].address());
                self.sides.iter_mut().for_each(|side| _ = side.resume(0));
                return Ok(());
            }
            Request::Parse(_, _, ref text) => return self.parse(imports, text.len() as u64),
            Request::Allocate(size) => {
                let fails = self.state.cell(Place::Failure, 0);
                if size > LARGEST_BLOCK || self.state.cells[fails].value != 0 {
                    0
                } else {
                    self.state.block(self.state.calls)
                }
            }
            Request::Free(_) => 0,
        };
        self.both(|side, state, watcher| side.grant(imports[side.place], &requests[0], block, state, watcher))?;
        self.sides.iter_mut().for_each(|side| _ = side.resume(0));
        Ok(())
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

/// Adds what a call's own code offers to what its callee is known to read.
pub fn add_offered(passed: &mut Vec<Passed>, offered: Vec<Passed>) {
    for more in offered {
        let is_known = passed.iter().any(|known| match (known, more) {
            (Passed::Register(known), Passed::Register(more)) => known.overlaps(more),
            (Passed::Stack { offset, size }, Passed::Stack { offset: more, .. }) => {
                (offset & !3..offset + u64::from(*size)).contains(&more)
            }
            _ => false,
        });
        if !is_known {
            passed.push(more);
        }
    }
}

/// Where each side has the arguments that the constant format at `format` calls for.
pub fn variable_arguments(world: &World, imports: [&Import; 2], format: u64) -> Option<[Vec<Vec<Passed>>; 2]> {
    let convention = &world.instructions.convention;
    let format = world.constant_text(format)?;
    let mut kinds = Vec::new();
    if imports[0].name.contains("scanf") {
        let stores = format.windows(2).filter(|pair| pair[0] == b'%' && !b"%*".contains(&pair[1]));
        kinds.extend(stores.map(|_| (false, convention.word)));
    } else {
        for piece in pieces(format, convention)? {
            if let Piece::Conversion(conversion) = piece {
                kinds.extend(conversion.manner.matches('*').map(|_| (false, 4)));
                kinds.push((conversion.is_float, conversion.size.max(4)));
            }
        }
    }
    Some(imports.map(|import| {
        let mut more = import.more;
        kinds.iter().map(|(is_float, size)| more.next(convention, *is_float, *size)).collect()
    }))
}
