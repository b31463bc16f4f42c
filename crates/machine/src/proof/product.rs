//! Takes both sides from one comparison to the next, in an order in which all ways to a place meet before it is left.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Gap;
use super::calls::Loan;
use super::loops::Relation;
use super::path::{Path, Position, merge_guards};
use super::walk::{Exit, Met, Risk, Tables, Walker};
use crate::code::body::Body;
use crate::code::op::{Kind, Slot};
use crate::run::plan::Plan;
use crate::run::side::{ORIGINAL, REBUILD, mix};
use crate::terms::solver::{Answer, Detail, Solver};
use crate::terms::{Term, Terms};
use crate::world::World;
use crate::world::layout::STACK_DEPTH;

/// One side may go round a loop this many times while the other waits.
const MOST_WAITS: usize = 9;
const MOST_PASSES: usize = 400;
const MOST_PLACES: usize = 3000;
/// For one question, roughly in milliseconds.
const EFFORT: u64 = 400;

/// What a proof takes for granted, besides what every proof does.
#[derive(Default)]
pub struct Proof {
    pub reads_constants: bool,
    pub lends_locals: bool,
    pub has_loops: bool,
    /// For each call whose callee does not say what it reads: the original's instruction, and how many arguments were compared.
    pub guesses: BTreeMap<u64, usize>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    positions: [Position; 2],
    /// The side that waits at an exit, for how many rounds of the other's loop.
    waiting: Option<(usize, usize, Exit)>,
    loans: Vec<Loan>,
}

/// Both sides at one place.
#[derive(Clone)]
pub(super) struct Joint {
    pub paths: [Path; 2],
    pub guard: Vec<Term>,
    pub loans: Vec<Loan>,
    waiting: Option<(usize, usize, Exit)>,
    /// The places that every way here has passed.
    through: BTreeSet<u64>,
    /// How many ways have met in it.
    merges: u64,
}

type Exits = Vec<(Exit, Path)>;

enum Halt {
    Gap(Gap),
    /// A relation was weakened, so all must be done again.
    Again,
}

impl From<Gap> for Halt {
    fn from(gap: Gap) -> Self {
        Self::Gap(gap)
    }
}

pub struct Prover<'a> {
    pub(super) world: &'a World,
    pub(super) plan: &'a Plan,
    solver: &'a mut Solver,
    pub terms: Terms,
    /// The solver's effort is spent when it has come to this.
    limit: u64,
    /// For a survey: whose code is on both sides.
    pub(super) surveyed: Option<usize>,
    pub planted: Option<Rc<Body>>,
    /// The least and the greatest value of input registers, and whether they are signed.
    pub domains: Vec<(Slot, i128, i128)>,
    numbers: BTreeMap<Place, u64>,
    relations: FxHashMap<u64, Relation>,
    refuted: FxHashMap<(Term, Term), bool>,
    /// For each place that has been left: the state that first came there, and the one that it was left with.
    left: FxHashMap<u64, (Joint, [Path; 2])>,
    pending: BTreeMap<Place, Joint>,
    /// What the original has done without harm.
    pub(super) risks: Vec<Risk>,
    pub(super) proof: Proof,
    pub met: Vec<Met>,
    /// For a survey: the entries that each of these instructions is taken to stay within, and each load that they make.
    pub tables: Tables,
    pub table_loads: Vec<(RangeInclusive<u64>, Risk)>,
}

impl<'a> Prover<'a> {
    /// `effort` is roughly in milliseconds.
    pub fn new(world: &'a World, plan: &'a Plan, solver: &'a mut Solver, effort: u64) -> Self {
        let convention = &world.instructions.convention;
        let stack = world.layout.stack();
        Self {
            world,
            plan,
            limit: solver.spent + effort,
            solver,
            terms: Terms::new(stack - STACK_DEPTH..stack + 1024, convention.bits(), convention.is_big_endian()),
            surveyed: None,
            planted: None,
            domains: Vec::new(),
            numbers: BTreeMap::new(),
            relations: FxHashMap::default(),
            refuted: FxHashMap::default(),
            left: FxHashMap::default(),
            pending: BTreeMap::new(),
            risks: Vec::new(),
            proof: Proof::default(),
            met: Vec::new(),
            tables: Tables::new(),
            table_loads: Vec::new(),
        }
    }

    pub fn prove(&mut self) -> Result<Proof, Gap> {
        for _ in 0..MOST_PASSES {
            match self.pass() {
                Ok(()) => return Ok(std::mem::take(&mut self.proof)),
                Err(Halt::Again) => {}
                Err(Halt::Gap(_)) if self.solver.is_missing && self.surveyed.is_none() => return Err(Gap::NoSolver),
                Err(Halt::Gap(Gap::Actions | Gap::Arguments | Gap::Memory | Gap::Result | Gap::Risk))
                    if self.proof.has_loops && self.has_effort() =>
                {
                    return Err(Gap::Loops);
                }
                Err(Halt::Gap(_)) if !self.has_effort() => return Err(Gap::Effort),
                Err(Halt::Gap(gap)) => return Err(gap),
            }
        }
        Err(Gap::Loops)
    }

    fn has_effort(&self) -> bool {
        self.solver.spent < self.limit && !self.solver.is_late()
    }

    /// Fills `met` with every op that one side's code can reach, and a formula for at least each way that leads there.
    pub fn survey(&mut self, code: usize) -> Result<(), Gap> {
        self.surveyed = Some(code);
        self.prove().map(drop)
    }

    /// Whether `truth` is shown never to hold where `guard` does.
    pub fn refutes(&mut self, guard: Term, truth: Term) -> bool {
        let whole = self.terms.and(guard, truth);
        if whole == Terms::FALSE {
            return true;
        }
        if let Some(known) = self.refuted.get(&(guard, truth)) {
            return *known;
        }
        // Most questions need neither the way here nor what memory holds.
        let mut is_refuted = false;
        for (formula, detail) in [(truth, Detail::Outline), (whole, Detail::Memory)] {
            if !is_refuted && self.has_effort() && formula != Terms::TRUE {
                is_refuted = self.solver.solve(&mut self.terms, formula, &[], detail, EFFORT) == Answer::Never;
            }
        }
        self.refuted.insert((guard, truth), is_refuted);
        is_refuted
    }

    /// `wrong` must never hold for `joint`. A survey takes that for granted, since both sides are one.
    pub(super) fn rule_out(&mut self, joint: &Joint, wrong: Term, gap: Gap) -> Result<(), Gap> {
        let guard = self.terms.all(&joint.guard);
        if self.surveyed.is_some() || self.refutes(guard, wrong) { Ok(()) } else { Err(gap) }
    }

    fn pass(&mut self) -> Result<(), Halt> {
        self.left.clear();
        self.pending.clear();
        self.risks.clear();
        self.met.clear();
        self.table_loads.clear();
        self.proof = Proof { has_loops: !self.relations.is_empty(), ..Proof::default() };
        let entries = [self.world.rebuilt.original, self.world.rebuilt.entry];
        let mut paths = [ORIGINAL, REBUILD].map(|side| {
            let code = self.surveyed.unwrap_or(side);
            Path::start(self.world, &mut self.terms, entries[code], code as u64)
        });
        if let Some(planted) = self.planted.clone().filter(|body| body.address == entries[ORIGINAL]) {
            paths[ORIGINAL].calls[0].body = planted;
        }
        let guard = self.within_domains(&paths[ORIGINAL]);
        for (side, path) in paths.iter_mut().enumerate() {
            if self.surveyed.unwrap_or(side) == REBUILD {
                // A parameter only moves to a later register.
                for (from, to) in self.world.dropped().moves.iter().rev() {
                    let value = path.get(&mut self.terms, *from);
                    path.set(&mut self.terms, *to, value);
                }
            }
        }
        let start = Joint { paths, guard, loans: Vec::new(), waiting: None, through: BTreeSet::new(), merges: 0 };
        self.leave(start, 0)?;
        while let Some((place, first)) = self.pending.pop_first() {
            let number = self.numbers[&place];
            let mut joint = first.clone();
            if let Some(relation) = self.relations.get(&number) {
                joint.paths = relation.generalise(&mut self.terms, &first.paths, number);
                if relation.forgets_guard {
                    joint.guard.clear();
                    joint.through.clear();
                }
                if relation.renews_memory {
                    self.compare_memory(&first)?;
                }
            }
            joint.through.insert(number);
            self.left.insert(number, (first, joint.paths.clone()));
            if self.left.len() > MOST_PLACES || self.solver.is_late() {
                return Err(Gap::TooLarge.into());
            }
            self.leave(joint, number)?;
        }
        Ok(())
    }

    fn within_domains(&mut self, path: &Path) -> Vec<Term> {
        let mut guard = Vec::new();
        for (register, least, greatest) in self.domains.clone() {
            let value = path.get(&mut self.terms, register);
            let above = self.terms.offset(value, least.wrapping_neg().cast_unsigned());
            let span = self.terms.constant(greatest.wrapping_sub(least).cast_unsigned(), self.terms.bits(value));
            let is_beyond = self.terms.less(Kind::Less, span, above);
            guard.push(self.terms.not(is_beyond));
        }
        guard
    }

    fn exits(&mut self, joint: &Joint, side: usize, number: u64) -> Result<(Exits, Vec<Risk>), Gap> {
        if let Some((_, _, exit)) = joint.waiting.filter(|(_, waiter, _)| *waiter == side) {
            return Ok((vec![(exit, Path { guard: Vec::new(), ..joint.paths[side].clone() })], Vec::new()));
        }
        let mut walker = Walker {
            world: self.world,
            plan: self.plan,
            terms: &mut self.terms,
            code: self.surveyed.unwrap_or(side),
            planted: if side == ORIGINAL { self.planted.clone() } else { None },
            risks: Vec::new(),
            met: self.surveyed.map(|_| Vec::new()),
            tables: &self.tables,
            table_loads: Vec::new(),
            reads_constants: false,
            fresh: mix(number, 0xa0),
        };
        let exits = walker.walk(joint.paths[side].clone())?;
        let Walker { mut risks, met, mut table_loads, reads_constants, .. } = walker;
        self.proof.reads_constants |= reads_constants;
        let guard = self.terms.all(&joint.guard);
        for risk in risks.iter_mut().chain(table_loads.iter_mut().map(|(_, load)| load)) {
            risk.guard = self.terms.and(guard, risk.guard);
        }
        self.table_loads.extend(table_loads);
        for mut met in met.into_iter().flatten() {
            met.guard = self.terms.and(guard, met.guard);
            self.met.push(met);
        }
        Ok((exits, risks))
    }

    /// Follows both sides from one place to each that can come next.
    fn leave(&mut self, joint: Joint, number: u64) -> Result<(), Halt> {
        let (ours, risks) = self.exits(&joint, ORIGINAL, number)?;
        if self.surveyed.is_some() {
            for (exit, path) in ours {
                let mut next = Joint { paths: [path.clone(), path.clone()], ..joint.clone() };
                next.guard.extend(path.guard);
                self.go_on(next, [exit; 2], number)?;
            }
            return Ok(());
        }
        self.risks.extend(risks);
        let (theirs, risks) = self.exits(&joint, REBUILD, number)?;
        let guard = self.terms.all(&joint.guard);
        let their_guards: Vec<_> = theirs.iter().map(|(_, path)| self.terms.all(&path.guard)).collect();
        let mut pairs = Vec::new();
        for (exit, path) in &ours {
            let own = self.terms.all(&path.guard);
            let mut likely: Vec<_> =
                (0..theirs.len()).filter(|other| self.are_alike(*exit, theirs[*other].0)).collect();
            // Usually one exit answers another, and then both have one guard.
            likely.sort_by_key(|other| their_guards[*other] != own);
            let mut only = None;
            for other in likely.iter().take(if likely.len() <= 2 { 2 } else { 1 }) {
                let not_there = self.terms.not(their_guards[*other]);
                let astray = self.terms.and(own, not_there);
                if only.is_none() && self.refutes(guard, astray) {
                    only = Some(*other);
                }
            }
            for (other, (their_exit, their_path)) in theirs.iter().enumerate() {
                let both = self.terms.and(own, their_guards[other]);
                if only.map_or_else(|| self.refutes(guard, both), |only| only != other) {
                    continue;
                }
                let mut next = Joint { paths: [path.clone(), their_path.clone()], ..joint.clone() };
                next.guard.extend(&path.guard);
                next.guard.extend(only.is_none().then_some(their_guards[other]));
                if !self.are_alike(*exit, *their_exit) && *exit != Exit::Head && *their_exit != Exit::Head {
                    return Err(match [*exit, *their_exit] {
                        [Exit::Lost(gap), _] | [_, Exit::Lost(gap)] => gap.into(),
                        _ => Gap::Actions.into(),
                    });
                }
                pairs.push((next, [*exit, *their_exit]));
            }
        }
        self.weigh(&risks)?;
        pairs.into_iter().try_for_each(|(next, exits)| self.go_on(next, exits, number))
    }

    fn are_alike(&self, ours: Exit, theirs: Exit) -> bool {
        let name = |callee: u64| self.world.import(callee).map(|import| import.name.clone());
        match (ours, theirs) {
            (Exit::Call(Some(a)), Exit::Call(Some(b))) => a == b || name(a).is_some() && name(a) == name(b),
            (Exit::Call(_), Exit::Call(_)) => true,
            (Exit::Lost(_), _) => false,
            _ => ours == theirs,
        }
    }

    /// Compares what both sides do at their exits, and brings them to the next place.
    fn go_on(&mut self, mut joint: Joint, exits: [Exit; 2], number: u64) -> Result<(), Halt> {
        let waited = joint.waiting.take().map_or(0, |(rounds, ..)| rounds);
        let name = joint
            .paths
            .iter()
            .flat_map(Path::position)
            .fold(number, |name, (_, body, op)| mix(mix(name, body as u64), op as u64));
        match exits {
            [Exit::Lost(gap), _] | [_, Exit::Lost(gap)] if !exits.contains(&Exit::Head) => {
                let guard = self.terms.all(&joint.guard);
                return if self.refutes(Terms::TRUE, guard) { Ok(()) } else { Err(gap.into()) };
            }
            [Exit::Head, Exit::Head] => {}
            [Exit::Head, _] | [_, Exit::Head] if waited == MOST_WAITS => return Err(Gap::Loops.into()),
            [Exit::Head, exit] => joint.waiting = Some((waited + 1, REBUILD, exit)),
            [exit, Exit::Head] => joint.waiting = Some((waited + 1, ORIGINAL, exit)),
            [Exit::Trap, _] => return Ok(()),
            [Exit::Return, _] => return Ok(self.compare_returns(&joint)?),
            _ => {
                if !self.call(&mut joint, exits, name)? {
                    return Ok(());
                }
                if joint.paths.iter().all(|path| path.calls.is_empty()) {
                    return Ok(self.compare_returns(&joint)?);
                }
            }
        }
        self.arrive(joint)
    }

    fn arrive(&mut self, mut joint: Joint) -> Result<(), Halt> {
        for path in &mut joint.paths {
            path.tidy(self.world, &mut self.terms);
        }
        let positions = [ORIGINAL, REBUILD].map(|side| joint.paths[side].position());
        // A side that has returned comes after every place in its code.
        let positions = positions.map(|position| if position.is_empty() { vec![(usize::MAX, 0, 0)] } else { position });
        let place = Place { positions, waiting: joint.waiting, loans: joint.loans.clone() };
        let next = self.numbers.len() as u64 + 1;
        let number = *self.numbers.entry(place.clone()).or_insert(next);
        if self.left.contains_key(&number) {
            return self.come_round(&joint, number);
        }
        let Some(known) = self.pending.get_mut(&place) else {
            self.pending.insert(place, joint);
            return Ok(());
        };
        // Where a guard has been forgotten, two ways here may both seem open. A free choice then parts them.
        if self.relations.values().any(|relation| relation.forgets_guard) {
            let choice = self.terms.variable(mix(mix(number, 0xc0), known.merges), 1);
            known.guard.insert(0, choice);
            joint.guard.insert(0, self.terms.not(choice));
        }
        known.merges += 1;
        let (condition, guard) = merge_guards(&mut self.terms, &known.guard, &joint.guard);
        known.guard = guard;
        known.through.retain(|number| joint.through.contains(number));
        for (path, other) in known.paths.iter_mut().zip(&joint.paths) {
            path.merge_state(&mut self.terms, condition, other);
        }
        Ok(())
    }

    /// `joint` is at a place that was left before. It must be one of the states that the place was left with.
    fn come_round(&mut self, joint: &Joint, number: u64) -> Result<(), Halt> {
        let (first, assumed) = self.left[&number].clone();
        let is_new = !self.relations.contains_key(&number);
        let mut relation = self.relations.remove(&number).unwrap_or_default();
        let renews = (0..2).any(|side| joint.paths[side].memory != assumed[side].memory);
        let forgets = (0..2).any(|side| joint.paths[side].frame.unwritten != assumed[side].frame.unwritten);
        let mut is_weakened = is_new;
        for (known, found) in [
            (&mut relation.renews_memory, renews),
            (&mut relation.forgets_frame, forgets),
            (&mut relation.forgets_guard, !joint.through.contains(&number)),
        ] {
            is_weakened |= found && !*known;
            *known |= found;
        }
        relation.take_in(self.world, &self.terms, &assumed, &joint.paths);
        let moves = relation.moves(&mut self.terms, &first.paths, &joint.paths);
        let guard = self.terms.all(&joint.guard);
        loop {
            let broken = relation.broken(&mut self.terms, &moves);
            if broken == Terms::FALSE || self.surveyed.is_none() && self.refutes(guard, broken) {
                break;
            }
            is_weakened = true;
            let whole = self.terms.and(guard, broken);
            let can_ask = self.surveyed.is_none() && self.has_effort();
            let parted =
                match can_ask.then(|| self.solver.solve(&mut self.terms, whole, &moves, Detail::Memory, EFFORT)) {
                    Some(Answer::When(values)) => {
                        relation.part(&values.into_iter().map(|it| (it != 0).then_some(it)).collect::<Vec<_>>())
                    }
                    _ => false,
                };
            if !parted {
                relation.part(
                    &moves.iter().map(|it| (self.terms.value(*it) != Some(0)).then_some(*it)).collect::<Vec<_>>(),
                );
            }
        }
        is_weakened |= relation.note_frame_addresses(&mut self.terms, &joint.paths);
        let renews_memory = relation.renews_memory;
        self.relations.insert(number, relation);
        if is_weakened {
            return Err(Halt::Again);
        }
        if renews_memory {
            self.compare_memory(joint)?;
        }
        Ok(())
    }
}
