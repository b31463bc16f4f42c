//! A call that both sides make: its arguments are compared, and both get one made-up answer.

use std::ops::RangeInclusive;

use super::models::Request;
use super::pair::{End, Observed, Pair, Position};
use super::side::{ORIGINAL, REBUILD, Side, mix};
use super::state::Place;
use super::watcher::{Held, Watcher};
use crate::code::convention::Passed;
use crate::code::op::{Op, Operand, Slot, mask, signed};
use crate::code::outline::Site;
use crate::world::World;
use crate::world::library::{Import, Piece, pieces};

/// A larger allocation fails.
const LARGEST_BLOCK: u64 = 1 << 24;

impl<W: Watcher> Pair<'_, '_, W> {
    pub(super) fn call(&mut self, callees: [u64; 2]) -> Result<(), End> {
        let imports = callees.map(|callee| self.world.import(callee));
        if let [Some(ours), Some(theirs)] = &imports {
            let imports = [&**ours, &**theirs];
            self.compare_room(imports)?;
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
                self.compare_arguments(&self.passed_of(&interface.reads), interface.is_open)?;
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
            for side in &mut self.sides {
                side.set(register, side.junk_of(register));
            }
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
        if self.manner.is_disturbed && convention.word == 8 {
            let certain = if self.world.is_function(callee) { self.world.results(callee).certain } else { Vec::new() };
            let second = convention.integer_results[1..].iter();
            for register in second.filter(|it| registers.contains(it) && certain.iter().all(|known| known.at != it.at))
            {
                let junk = self.sides[REBUILD].junk_of(*register);
                self.sides[REBUILD].set(*register, junk);
            }
        }
        let popped = self.world.pops(callee);
        self.resume(popped);
    }

    fn resume(&mut self, popped: u64) {
        for side in &mut self.sides {
            side.resume(popped);
        }
    }

    /// A made-up pointer may lead to a function that takes arguments on the stack, where the call at hand has put none.
    fn passed_of(&self, reads: &[Passed]) -> Vec<Passed> {
        let convention = &self.world.instructions.convention;
        let mut passed = reads.to_vec();
        if let Some((call, Op::Call { to: Operand::Slot(_) })) = self.sides[ORIGINAL].here()
            && let Some(site) = call.outline.sites.get(&call.index)
            && site.pushed.max(site.pushed_at_most) == 0
            && site.copied.is_none()
            && convention.word == 8
        {
            passed.retain(|place| matches!(place, Passed::Register(_)));
        }
        passed
    }

    fn compare_arguments(&mut self, reads: &[Passed], is_open: bool) -> Result<(), End> {
        let mut passed = reads.to_vec();
        let mut copied = None;
        if is_open {
            let none = Site::default();
            let sites = [ORIGINAL, REBUILD].map(|side| {
                self.sides[side].here().and_then(|(call, _)| call.outline.sites.get(&call.index)).unwrap_or(&none)
            });
            let function = self.sides[ORIGINAL].here().map_or(0, |(call, _)| call.body.address);
            let callee = match self.sides[ORIGINAL].here() {
                Some((_, Op::Call { to } | Op::Leave { to })) => to.number().map(|to| self.world.resolve(to)),
                _ => None,
            };
            add_offered(&mut passed, self.plan.guess(self.world, function, sites, callee));
            copied.clone_from(&sites[ORIGINAL].copied);
            if self.manner.rehearses_up_to.is_some() {
                // What the original has left as it found it may be its caller's argument.
                let mut others = self.world.instructions.convention.arguments.clone();
                others.retain(|it| sites[ORIGINAL].marks.get(it).is_some_and(|mark| !mark.is_from_entry));
                others.retain(|register| !passed.iter().any(|place| place.is_in(*register)));
                self.rehearse_registers(&others)?;
            }
        }
        for (position, part) in passed.iter().enumerate() {
            self.position = position;
            let what = match *part {
                Passed::Stack { offset, size: 8 } if position >= reads.len() => Observed::Stacked(offset),
                Passed::Stack { offset, .. } => Observed::Argument(Position::Stack(offset)),
                Passed::Register(slot) => Observed::Argument(Position::Register(slot.at)),
            };
            self.compare_argument(what, *part)?;
        }
        let copied = copied.map(|known| self.sides[ORIGINAL].copied_arguments(&known, &self.shown)).unwrap_or_default();
        if is_open {
            self.guesses.push((self.sides[ORIGINAL].address(), passed.len() + copied.len()));
        }
        for (offset, size) in copied {
            self.compare_argument(Observed::Stacked(offset), Passed::Stack { offset, size })?;
        }
        Ok(())
    }

    /// A rebuild may set more registers for a call than the original does, so a rehearsal looks for junk in those too.
    fn rehearse_registers(&mut self, registers: &[Slot]) -> Result<(), End> {
        for register in registers {
            let values = self.sides.each_ref().map(|side| side.get(register.low(8)));
            if !values.iter().all(|value| self.world.layout.is_frame(*value)) {
                let what = Observed::Argument(Position::Register(register.at));
                self.compare(what, values, [Held::Register(register.low(8)); 2], false)?;
            }
        }
        Ok(())
    }

    fn compare_library_arguments(&mut self, imports: [&Import; 2]) -> Result<(), End> {
        let world = self.world;
        let mut lists = imports.map(|import| import.parameters.clone());
        let mut is_open = imports[0].is_open && imports[1].is_open;
        if let Some(position) = imports[0].format {
            let [format, _] =
                self.both(|side, state, watcher| side.argument(&lists[side.place][position], state, watcher))?;
            if let Some(more) = variable_arguments(world, imports, format as u64) {
                for (list, more) in lists.iter_mut().zip(more) {
                    list.extend(more);
                }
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
            let held = [Held::Memory { address: 0, size }; 2];
            self.position = position;
            self.compare(Observed::Argument(Position::Counted(position)), values, held, false)?;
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
        self.resume(0);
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
                self.resume(0);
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
        self.resume(0);
        Ok(())
    }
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
