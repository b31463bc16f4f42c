//! Follows one run with a formula for each value that depends on the state, and notes what another state would change.
//!
//! It only proposes states, and each is then run. So where it loses track, nothing worse happens than a miss.

use rustc_hash::{FxHashMap, FxHashSet};

use super::goals::{Aim, Goals};
use crate::code::float::Float;
use crate::code::op::{Kind, Op, Operand, Slot};
use crate::proof::leads_to;
use crate::run::state::{Place, State};
use crate::run::watcher::{Access, At, Held, Watcher};
use crate::terms::{Term, Terms};
use crate::world::World;

const MOST_TERMS: usize = 60_000;
/// A goal is sought at no more than this many of the times that its op runs.
const OCCASIONS: usize = 2;
const SMALL_INDEX: u128 = 3;

/// Something to ask the solver for.
pub struct Wish {
    /// How many of the run's conditions come before it.
    pub after: usize,
    pub truth: Term,
    /// `None` for a difference between the sides.
    pub goal: Option<usize>,
}

/// One byte of a term, with the value that it had.
#[derive(Clone, Copy)]
struct Byte {
    term: Term,
    place: u8,
    value: u8,
}

/// The side, whether it is in memory, and where.
type Key = (usize, bool, u64);

pub struct Follower<'a> {
    world: &'a World,
    goals: &'a Goals,
    pub terms: Terms,
    bytes: FxHashMap<Key, Byte>,
    /// What held on the way, in order.
    pub conditions: Vec<Term>,
    held: FxHashSet<Term>,
    pub wishes: Vec<Wish>,
    wished: FxHashMap<usize, usize>,
}

impl<'a> Follower<'a> {
    pub fn new(world: &'a World, goals: &'a Goals) -> Self {
        Self {
            world,
            goals,
            terms: Terms::new(0..0, world.instructions.convention.bits(), false),
            bytes: FxHashMap::default(),
            conditions: Vec::new(),
            held: FxHashSet::default(),
            wishes: Vec::new(),
            wished: FxHashMap::default(),
        }
    }

    /// The keys of a value's bytes, the least significant first.
    fn keys(&self, side: usize, held: Held) -> impl Iterator<Item = Key> + use<> {
        let (is_memory, start, size) = match held {
            Held::Register(slot) => (false, slot.at.into(), slot.size),
            Held::Memory { address, size } => (true, address, size),
        };
        let is_reversed = is_memory && self.world.instructions.convention.is_big_endian();
        (0..size)
            .map(move |place| (side, is_memory, start + u64::from(if is_reversed { size - 1 - place } else { place })))
    }

    /// The formula of what holds `value`, where `bytes` has those that are known. `None` if none is.
    fn assemble(&mut self, bytes: &[Option<Byte>], value: u128) -> Option<Term> {
        let is_current = |place: usize| bytes[place].filter(|byte| byte.value == (value >> (place * 8)) as u8);
        if self.terms.count() > MOST_TERMS || (0..bytes.len()).all(|place| is_current(place).is_none()) {
            return None;
        }
        let mut whole = None;
        let mut place = 0;
        while place < bytes.len() {
            let first = is_current(place);
            let continues = |next: &usize| match (first, is_current(*next)) {
                (Some(first), Some(byte)) => {
                    byte.term == first.term && usize::from(byte.place) == usize::from(first.place) + next - place
                }
                (first, byte) => first.is_none() && byte.is_none(),
            };
            let length = (place..bytes.len()).take_while(continues).count();
            let part = match first {
                Some(first) => self.terms.extract(first.term, u32::from(first.place) * 8, length as u32 * 8),
                None => self.terms.constant(value >> (place * 8), length as u32 * 8),
            };
            whole = Some(whole.map_or(part, |low| self.terms.concat(part, low)));
            place += length;
        }
        whole
    }

    fn read(&mut self, side: usize, held: Held, value: u128) -> Option<Term> {
        let bytes: Vec<_> = self.keys(side, held).map(|key| self.bytes.get(&key).copied()).collect();
        self.assemble(&bytes, value)
    }

    fn operand(&mut self, side: usize, operand: Operand, value: u128) -> Option<Term> {
        self.read(side, Held::Register(operand.slot()?), value)
    }

    fn write(&mut self, side: usize, held: Held, term: Option<Term>, value: u128) {
        let term = term.filter(|term| self.terms.value(*term).is_none());
        for (place, key) in self.keys(side, held).enumerate() {
            match term {
                Some(term) => {
                    self.bytes.insert(key, Byte { term, place: place as u8, value: (value >> (place * 8)) as u8 })
                }
                None => self.bytes.remove(&key),
            };
        }
    }

    fn hold(&mut self, truth: Term) {
        if self.terms.value(truth).is_none() && self.held.insert(truth) {
            self.conditions.push(truth);
        }
    }

    /// The run goes on only if this has the value that it has now.
    fn fix(&mut self, side: usize, operand: Operand, value: u128) {
        if let Some(term) = self.operand(side, operand, value) {
            let value = self.terms.constant(value, operand.bits());
            let same = self.terms.equal(term, value);
            self.hold(same);
        }
    }

    fn wish(&mut self, goal: Option<usize>, truth: Term) {
        let times = self.wished.entry(goal.unwrap_or(usize::MAX)).or_default();
        if self.terms.value(truth).is_none() && *times < if goal.is_some() { OCCASIONS } else { 8 } {
            *times += 1;
            self.wishes.push(Wish { after: self.conditions.len(), truth, goal });
        }
    }

    fn open_goals(&self, at: At<'_>) -> Vec<usize> {
        self.goals.at(at).filter(|goal| self.goals.all[*goal].is_open()).collect()
    }
}

/// Whether the op at `index` meets `aim`, given the formulas of its operands.
pub fn meets(
    world: &World,
    terms: &mut Terms,
    at: (&crate::code::body::Body, usize),
    aim: Aim,
    [x, y]: [Term; 2],
) -> Term {
    let (body, index) = at;
    match (aim, body.ops[index]) {
        (Aim::Way(way), Op::Switch { table, .. }) => leads_to(world, terms, x, body.tables[table].cases[way].0),
        (Aim::Way(way), _) => {
            let zero = terms.constant(0, terms.bits(x));
            if way == 0 { terms.equal(x, zero) } else { terms.differ(x, zero) }
        }
        (Aim::Acts(Op::Compute { kind: faulty, a, b, .. }), Op::Compute { kind, out, .. }) => {
            let bits = u32::from(out.size) * 8;
            let real = terms.apply(kind, x, y, bits);
            let [x, y] = [(a, x), (b, y)]
                .map(|(operand, term)| operand.number().map_or(term, |it| terms.constant(it.into(), operand.bits())));
            let planted = terms.apply(faulty, x, y, bits);
            terms.differ(real, planted)
        }
        (Aim::Wraps, _) => terms.apply(Kind::Carry, x, y, 1),
        _ => Terms::TRUE,
    }
}

impl Watcher for Follower<'_> {
    fn computed(&mut self, at: At<'_>, x: u128, y: u128, value: u128) {
        let Op::Compute { kind, out, a, b } = at.body.ops[at.index] else { return };
        let known = [self.operand(at.side, a, x), self.operand(at.side, b, y)];
        let has_formula = !matches!(kind, Kind::Float(test) if test > Float::IsNan || a.size() > 8);
        let mut term = None;
        if known != [None; 2] && has_formula {
            let x = known[0].unwrap_or_else(|| self.terms.constant(x, a.bits()));
            let y = known[1].unwrap_or_else(|| self.terms.constant(y, b.bits()));
            for goal in self.open_goals(at) {
                let truth = meets(self.world, &mut self.terms, (at.body, at.index), self.goals.all[goal].aim, [x, y]);
                // What is scaled is mostly an index, and the original comes through only with a small one.
                if self.goals.all[goal].is_scaling() {
                    let bound = self.terms.constant(SMALL_INDEX, a.bits());
                    let is_small = self.terms.less(Kind::Less, x, bound);
                    let truth = self.terms.and(truth, is_small);
                    self.wish(Some(goal), truth);
                }
                self.wish(Some(goal), truth);
            }
            term = Some(self.terms.apply(kind, x, y, u32::from(out.size) * 8));
        }
        self.write(at.side, Held::Register(out), term, value);
    }

    fn went(&mut self, at: At<'_>, way: usize, value: u128) {
        let (Op::Branch { condition: operand, .. } | Op::Switch { to: operand, .. }) = at.body.ops[at.index] else {
            return;
        };
        let Some(term) = self.operand(at.side, operand, value) else { return };
        for goal in self.open_goals(at) {
            let truth = meets(self.world, &mut self.terms, (at.body, at.index), self.goals.all[goal].aim, [term; 2]);
            self.wish(Some(goal), truth);
        }
        let taken = meets(self.world, &mut self.terms, (at.body, at.index), Aim::Way(way), [term; 2]);
        self.hold(taken);
    }

    fn loaded(&mut self, access: &Access, out: Slot, state: &State<'_>) {
        self.fix(access.side, access.pointer, access.address.into());
        let mut bytes = Vec::new();
        for key in self.keys(access.side, Held::Memory { address: access.address, size: access.size }) {
            let from_state = access.source.and_then(|(call, start)| {
                let address = start + (key.2 - access.address);
                let number = state.cell_at(call, address)?;
                let Place::Memory { address: first, size } = state.cells[number].place else { return None };
                let is_reversed = self.world.instructions.convention.is_big_endian();
                let place = if is_reversed { size - 1 - (address - first) as u8 } else { (address - first) as u8 };
                let value = (state.cells[number].value >> (place * 8)) as u8;
                Some(Byte { term: self.terms.variable(number as u64, u32::from(size) * 8), place, value })
            });
            bytes.push(from_state.or(self.bytes.get(&key).copied()));
        }
        let term = self.assemble(&bytes, access.value);
        self.write(access.side, Held::Register(out), term, access.value);
    }

    fn stored(&mut self, access: &Access, from: Operand) {
        self.fix(access.side, access.pointer, access.address.into());
        let term = self.operand(access.side, from, access.value);
        self.write(access.side, Held::Memory { address: access.address, size: access.size }, term, access.value);
    }

    fn given(&mut self, side: usize, register: Slot, cell: Option<usize>, state: &State<'_>) {
        let term = cell.map(|cell| self.terms.variable(cell as u64, u32::from(register.size) * 8));
        self.write(side, Held::Register(register), term, cell.map_or(0, |cell| state.cells[cell].value));
    }

    fn agreed(&mut self, held: [Held; 2], value: u128, _: &State<'_>) {
        let known = [0, 1].map(|side| self.read(side, held[side], value));
        let Some(bits) = known.iter().flatten().map(|term| self.terms.bits(*term)).next() else { return };
        let [ours, theirs] = known.map(|term| term.unwrap_or_else(|| self.terms.constant(value, bits)));
        let differs = self.terms.differ(ours, theirs);
        self.wish(None, differs);
    }

    fn renewed(&mut self) {
        let layout = self.world.layout;
        self.bytes.retain(|(_, is_memory, address), _| !is_memory || layout.is_frame((*address).into()));
    }
}
