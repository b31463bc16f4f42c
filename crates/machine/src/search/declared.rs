//! The solver's part in a check that has a signature, and that runs on the processor.
//!
//! That check gives the calls that it knows, and gets calls to try, the code that no call reaches, and a proof if there
//! is one. A state that separates the sides is only one more call to try, since the signature may rule it out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::check::{Check, MUCH_FUEL};
use super::goals::Aim;
use super::naming::{Domain, Naming};
use crate::code::convention::{Arguments, Passed};
use crate::code::op::{Op, Slot, mask};
use crate::proof::{Prover, Risk};
use crate::run::side::ORIGINAL;
use crate::run::state::{Case, Cell, Place, State};

/// Each gives the solver one more path on which to look for a difference.
const BATCHES: usize = 8;
/// After this many, the sides are taken to differ in ways that the signature rules out.
const MOST_DIFFERENCES: usize = 48;
const LONGEST_BUFFER: u64 = 1 << 17;
/// A comparison comes no more bytes than this before the instruction that acts on it.
const COMPARED_WITHIN: u64 = 48;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub size: u8,
    pub is_float: bool,
    /// The least and the greatest value that the check gives it.
    pub range: Option<(i128, i128)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    /// A number, or how far past an aligned address a pointer is.
    pub bits: u64,
    /// What a pointer points to. Zeros follow.
    pub bytes: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    pub parameters: Vec<Parameter>,
    pub known: Vec<Vec<Argument>>,
    /// Whether to look for a difference that no branch leads to.
    pub seeks_difference: bool,
    /// The original's instructions with a way or an edge that no call met.
    pub open: BTreeSet<u64>,
    pub is_rebuild_open: bool,
    pub tables: Vec<Table>,
}

/// A table of constants. The check takes for granted that the instruction at `load` stays within `entries`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub load: u64,
    pub entries: RangeInclusive<u64>,
    pub unread: Vec<u64>,
}

/// What the original's code cannot do, by the addresses in its file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RuledOut {
    /// For each instruction that chooses: how many of its ways cannot be taken, and how many it has.
    pub ways: BTreeMap<u64, (usize, usize)>,
    /// The comparisons whose two sides are never equal.
    pub ties: BTreeSet<u64>,
    pub instructions: BTreeSet<u64>,
    /// The entries of tables that are never read.
    pub entries: BTreeSet<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Solved {
    pub calls: Vec<Vec<Argument>>,
    pub ruled_out: RuledOut,
}

impl Check {
    pub fn solve(&mut self, asked: &Asked) -> Solved {
        let places = self.places(&asked.parameters);
        self.declare_ranges(&asked.parameters, &places);
        self.seek_only(asked);
        let mut separating = Vec::new();
        for call in &asked.known {
            let tried = self.try_case(&self.state_of(&places, call), MUCH_FUEL / 16, true);
            separating.extend(tried.err().map(|found| found.case));
        }
        let given = self.corpus.len();
        let least = if asked.seeks_difference { BATCHES } else { 1 };
        let mut batches = 0;
        while (batches < least || self.seeks_goals(self.pace.patience))
            && !self.is_proved()
            && separating.len() < MOST_DIFFERENCES
        {
            separating.extend(self.batch(usize::MAX, false).err().map(|found| found.case));
            if batches == 0 && !self.is_proved() {
                self.excuse();
            }
            if self.is_settled() {
                break;
            }
            batches += 1;
        }
        if !separating.is_empty() && self.is_proved() {
            self.proof = Some(Err(crate::Gap::Blind));
        }
        let states = separating.iter().chain(self.corpus.iter().skip(given).map(|entry| &entry.case));
        let calls = states.map(|case| self.call_of(&places, case)).collect();
        if !self.is_surveyed_whole() {
            return Solved { calls, ruled_out: RuledOut::default() };
        }
        Solved { calls, ruled_out: RuledOut { entries: self.never_read(&asked.tables), ..self.ruled_out() } }
    }

    /// What the check has met need not be met again.
    fn seek_only(&mut self, asked: &Asked) {
        for goal in &mut self.goals.all {
            let address = self.world.original.shown(goal.address());
            let is_near = asked.open.range(address..address.saturating_add(COMPARED_WITHIN)).next().is_some();
            goal.is_required &= if goal.side == ORIGINAL { is_near } else { asked.is_rebuild_open };
        }
    }

    /// The parts of each parameter, the least significant first.
    fn places(&self, parameters: &[Parameter]) -> Vec<Vec<Place>> {
        let convention = &self.world.instructions.convention;
        let place = |passed| match passed {
            Passed::Register(slot) => Place::Register(slot),
            Passed::Stack { offset, size } => Place::Memory { address: self.world.layout.stack() + offset, size },
        };
        let mut arguments = Arguments::default();
        let parts = |it: &Parameter| arguments.next(convention, it.is_float, it.size).into_iter().map(place).collect();
        parameters.iter().map(parts).collect()
    }

    fn declare_ranges(&mut self, parameters: &[Parameter], places: &[Vec<Place>]) {
        let naming = Naming { world: &self.world, cells: &[] };
        for (parameter, parts) in parameters.iter().zip(places) {
            let (Some((least, greatest)), [place]) = (parameter.range, &parts[..]) else { continue };
            let named = naming.name(*place, 0);
            if named.kind.is_some_and(|kind| self.world.size_of(&kind) == u64::from(parameter.size)) {
                self.domains.push(Domain { name: named.name, least, greatest });
            }
        }
    }

    /// The input registers that hold some of `slot`, each with how many of its bits come before.
    fn inputs_in(&self, slot: Slot) -> impl Iterator<Item = (Slot, u32)> {
        let inputs = self.plan.inputs.iter().filter(move |input| slot.bytes().contains(&(input.at as usize)));
        inputs.map(move |input| (*input, (input.at - slot.at) * 8))
    }

    fn state_of(&self, places: &[Vec<Place>], call: &[Argument]) -> Case {
        let mut case = Case::default();
        let mut set = |place: Place, value: u128| {
            case.cells.push(Cell { call: 0, place, value: value & mask(u32::from(place.size()) * 8), reader: 0 });
        };
        for (object, (parts, argument)) in (0..).zip(places.iter().zip(call)) {
            let mut value = u128::from(argument.bits);
            if let Some(bytes) = &argument.bytes {
                let start = self.world.layout.object(object) + argument.bits;
                for (address, byte) in (start..).zip(bytes.iter().chain(&[0])) {
                    set(Place::Memory { address, size: 1 }, (*byte).into());
                }
                value = start.into();
            }
            for part in parts {
                match *part {
                    Place::Register(slot) => {
                        for (input, skipped) in self.inputs_in(slot) {
                            set(Place::Register(input), value >> skipped);
                        }
                    }
                    place => set(place, value),
                }
                value >>= u32::from(part.size().min(8)) * 8;
            }
        }
        case
    }

    fn call_of(&self, places: &[Vec<Place>], case: &Case) -> Vec<Argument> {
        let mut state = State::new(&self.world, case, None);
        let mut call = Vec::new();
        for parts in places {
            let mut value = 0;
            for part in parts.iter().rev() {
                let bits = u32::from(part.size().min(8)) * 8;
                value = value << bits | self.value_at(&mut state, *part) & mask(bits);
            }
            let bits = value as u64;
            let Some(object) = self.world.layout.object_of(value) else {
                call.push(Argument { bits, bytes: None });
                continue;
            };
            let range = self.world.layout.object_range(object);
            let end = |cell: &Cell| match cell.place {
                Place::Memory { address, size } if range.contains(&address) => Some(address + u64::from(size)),
                _ => None,
            };
            let end = case.cells.iter().filter_map(end).max().unwrap_or(bits).min(bits + LONGEST_BUFFER);
            let bytes = (bits..end).map(|address| state.read(0, address, 1, 0) as u8).collect();
            call.push(Argument { bits, bytes: Some(bytes) });
        }
        call
    }

    fn value_at(&self, state: &mut State<'_>, place: Place) -> u128 {
        match place {
            Place::Register(slot) => self.inputs_in(slot).fold(0, |value, (input, skipped)| {
                let cell = state.cell(Place::Register(input), 0);
                value | state.cells[cell].value << skipped
            }),
            Place::Memory { address, size } => {
                let bytes = state.read(0, address, size, 0);
                state.in_order(bytes, size)
            }
            Place::Failure | Place::Unread => 0,
        }
    }

    /// Whether the survey of the original saw every way into each of its functions.
    fn is_surveyed_whole(&self) -> bool {
        let bodies = &self.plan.bodies[ORIGINAL];
        let is_followed = |callee: u64| self.world.import(callee).is_some() || bodies[1..].contains(&callee);
        bodies.iter().flat_map(|body| self.world.callees(*body)).all(|callee| callee.is_some_and(is_followed))
    }

    fn ruled_out(&self) -> RuledOut {
        let mut ruled_out = RuledOut::default();
        let shown = |address: u64| self.world.original.shown(address);
        let mut closed = BTreeSet::new();
        let mut may_tie = BTreeSet::new();
        for goal in self.goals.all.iter().filter(|goal| goal.side == ORIGINAL && goal.is_required) {
            let address = shown(goal.address());
            match goal.aim {
                Aim::Way(way) => {
                    let (impossible, all) = ruled_out.ways.entry(address).or_default();
                    *impossible += usize::from(goal.is_excused);
                    *all += 1;
                    closed.extend(goal.is_excused.then_some((goal.body.address, goal.index, way)));
                }
                Aim::Acts(Op::Compute { .. }) if goal.is_excused => _ = ruled_out.ties.insert(address),
                Aim::Acts(Op::Compute { .. }) => _ = may_tie.insert(address),
                _ => {}
            }
        }
        ruled_out.ties.retain(|address| !may_tie.contains(address));
        let reached = self.reached_without(&closed);
        for body in self.plan.bodies[ORIGINAL].iter().map(|address| self.world.body(*address)) {
            ruled_out
                .instructions
                .extend(body.addresses.iter().filter(|it| !reached.contains(it)).map(|it| shown(*it)));
        }
        ruled_out
    }

    /// The unread entries that no state reads, up to the first that one may.
    fn never_read(&mut self, tables: &[Table]) -> BTreeSet<u64> {
        let mut found = BTreeSet::new();
        if self.is_proved() || tables.iter().all(|table| table.unread.is_empty()) {
            return found;
        }
        let world = self.world.clone();
        let loaded = |address: &u64| world.original.loaded(*address);
        let domains = self.register_domains();
        let mut prover = Prover::new(&world, &self.plan, &mut self.solver, self.pace.survey);
        prover.domains = domains;
        let span = |table: &Table| loaded(table.entries.start())..=loaded(table.entries.end());
        prover.tables = tables.iter().map(|table| (loaded(&table.load), span(table))).collect();
        if prover.survey(ORIGINAL).is_err() {
            return found;
        }
        let loads = std::mem::take(&mut prover.table_loads);
        for entry in tables.iter().flat_map(|table| &table.unread) {
            let mut near = loads.iter().filter(|(entries, _)| entries.contains(&loaded(entry))).peekable();
            let is_surveyed = near.peek().is_some();
            let never = |(_, load): &(_, Risk)| {
                let entry = prover.terms.constant(loaded(entry).into(), prover.terms.bits(load.value));
                let is_it = prover.terms.equal(load.value, entry);
                prover.refutes(load.guard, is_it)
            };
            if !is_surveyed || !near.all(never) {
                break;
            }
            found.insert(*entry);
        }
        found
    }

    /// The original's instructions that are reached without the `closed` ways, each a body, an op and a number.
    fn reached_without(&self, closed: &BTreeSet<(u64, usize, usize)>) -> BTreeSet<u64> {
        let start = |address: u64| (address, self.world.body(address).entry);
        let mut pending = vec![start(self.world.rebuilt.original)];
        let mut seen = BTreeSet::new();
        let mut reached = BTreeSet::new();
        while let Some((address, index)) = pending.pop() {
            if !seen.insert((address, index)) {
                continue;
            }
            let body = self.world.body(address);
            reached.insert(body.addresses[index]);
            let mut ways = body.successors(index);
            match body.ops[index] {
                Op::Branch { when: false, .. } => ways.reverse(),
                Op::Call { to } | Op::Leave { to } => {
                    let callee = to.number().map(|to| self.world.resolve(to));
                    pending.extend(callee.filter(|callee| self.plan.bodies[ORIGINAL].contains(callee)).map(start));
                }
                _ => {}
            }
            let open = ways.into_iter().enumerate().filter(|(way, _)| !closed.contains(&(address, index, *way)));
            pending.extend(open.map(|(_, next)| (address, next)));
        }
        reached
    }
}
