//! One check in place. Whoever drives it decides how long it searches. The clock only ends work, and never chooses it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use super::closing::Closing;
use super::goals::{Coverage, Goals};
use super::hinted::Hinted;
use super::judge::{Found, Judgement};
use super::make::Values;
use super::mutate::mutate;
use super::naming::Domain;
use super::pace::Pace;
use super::report::Notes;
use super::shrink::Change;
use super::text::{self, CaseText};
use crate::proof::{Gap, Proof, Prover};
use crate::run::pair::{End, Ignored, Manner, Pair};
use crate::run::plan::Plan;
use crate::run::side::{Halt, ORIGINAL};
use crate::run::state::{Case, Cell, Maker, State};
use crate::run::watcher::Nobody;
use crate::terms::solver::Solver;
use crate::world::World;

/// Ops that the original may take on a new state, and on one state in many.
const FUEL: u64 = 12_000;
pub(super) const MUCH_FUEL: u64 = 1_500_000;
/// What a run and each of its cells cost besides, in ops.
const RUN_WORK: u64 = 200;
const CELL_WORK: u64 = 20;
const BATCH: usize = 256;
/// A batch also ends when its runs have taken this many ops.
const BATCH_FUEL: u64 = 2_000_000;

/// A state that met a goal first.
pub struct Entry {
    pub case: Case,
    pub spent: u64,
    pub comparisons: Vec<(u128, u128, u8)>,
    pub hints: Vec<Vec<Cell>>,
    pub ignored: Ignored,
    pub is_given: bool,
    is_followed: bool,
}

pub(super) enum Tried {
    /// With the ops that the original took.
    Compared(u64),
    Void,
}

pub struct Check {
    pub(super) world: Rc<World>,
    pub(super) plan: Plan,
    pub(super) goals: Goals,
    pub(super) values: Values,
    pub(super) solver: Solver,
    pub(super) corpus: Vec<Entry>,
    pub(super) domains: Vec<Domain>,
    /// Whether a domain excuses the code that it rules out.
    pub(super) trusts_domains: bool,
    pub(super) notes: Notes,
    pub(super) proof: Option<Result<Proof, Gap>>,
    pub(super) found: Option<Found>,
    changes: Vec<Change>,
    pub(super) closing: Closing,
    pub(super) hinted: Hinted,
    seed: u64,
    batches: usize,
    /// Ops that runs have taken.
    pub(super) work: u64,
    pub pace: Pace,
    pub tried: u64,
    compared: u64,
}

pub(super) fn fuel_for(spent: u64) -> u64 {
    FUEL.max(spent.saturating_mul(3))
}

impl Check {
    pub fn new(world: World, domains: Vec<Domain>, trusts_domains: bool, seed: u64) -> Self {
        let plan = Plan::new(&world, BTreeSet::new());
        let unsettled = world.unsettled_names().into_iter().collect::<BTreeMap<_, _>>();
        Self {
            goals: Goals::new(&world, &plan),
            values: Values::new(&world, &plan, seed),
            notes: Notes { unsettled, first_value: world.other_first_value(), ..Notes::default() },
            plan,
            world: Rc::new(world),
            solver: Solver::default(),
            corpus: Vec::new(),
            domains,
            trusts_domains,
            proof: None,
            found: None,
            changes: Vec::new(),
            closing: Closing::default(),
            hinted: Hinted::default(),
            seed,
            batches: 0,
            work: 0,
            pace: Pace::THOROUGH,
            tried: 0,
            compared: 0,
        }
    }

    /// After this moment no new state is run, and nothing more is proved or excused.
    pub fn stop_at(&mut self, deadline: Instant) {
        self.solver.deadline = Some(deadline);
    }

    pub(super) fn is_late(&self) -> bool {
        self.solver.is_late()
    }

    /// A state that was kept has been compared, also if the search came by it after its count.
    pub fn compared(&self) -> u64 {
        self.compared.max(self.corpus.len() as u64)
    }

    pub fn differs(&self) -> bool {
        self.found.is_some() || self.notes.first_value.is_some()
    }

    pub fn is_proved(&self) -> bool {
        matches!(self.proof, Some(Ok(_)))
    }

    /// Whether no further search could change the verdict.
    pub fn is_settled(&self) -> bool {
        self.differs() || self.is_proved() || !self.notes.unsettled.is_empty()
    }

    pub(super) fn manner(&self, fuel: u64) -> Manner {
        Manner { fuel, ..Manner::default() }
    }

    pub(super) fn note(&mut self, done: Result<(), Found>) {
        self.found = self.found.take().or(done.err());
    }

    /// Why `case` is not a state, if it is not. `Ok(false)` if it is outside a domain.
    pub fn admits(&self, case: &CaseText) -> Result<bool, String> {
        let case = text::read(&self.world, &self.plan.inputs, case)?;
        Ok(!self.outside_domains(&case, MUCH_FUEL))
    }

    /// With `counts`, the search builds on them.
    pub fn try_given(&mut self, cases: &[CaseText], counts: bool) {
        for case in cases {
            let Ok(case) = text::read(&self.world, &self.plan.inputs, case) else { continue };
            let fuel = if case.fill == 0 { MUCH_FUEL } else { 1000 * MUCH_FUEL };
            if self.is_settled() {
                return;
            }
            if counts {
                let tried = self.try_case(&case, fuel, false);
                self.count(tried.as_ref().ok());
                self.note(tried.map(drop));
            } else if let Judgement::Differs(found) = self.judge_case(&case, fuel)
                && !found.difference.is_stray
            {
                self.found = Some(found);
            }
        }
        for entry in &mut self.corpus {
            entry.is_given = true;
        }
    }

    fn count(&mut self, tried: Option<&Tried>) {
        self.tried += 1;
        self.compared += u64::from(!matches!(tried, Some(Tried::Void)));
    }

    /// Tries at most `most` new states. The solver's come on top.
    pub fn try_batch(&mut self, most: usize) {
        let done = self.batch(most, true);
        self.note(done);
    }

    pub(super) fn batch(&mut self, most: usize, counts: bool) -> Result<(), Found> {
        let limit = self.work + BATCH_FUEL;
        for _ in 0..most.min(BATCH) {
            if self.work > limit || self.is_settled() || self.is_late() {
                break;
            }
            self.values.choose_style();
            let (case, mut fuel) = self.next_case();
            if self.values.rng.u32(..200) == 0 {
                fuel = MUCH_FUEL;
            }
            let tried = self.try_case(&case, fuel, true);
            if counts {
                self.count(tried.as_ref().ok());
            }
            tried?;
        }
        self.batches += 1;
        if self.proof.is_none() && !self.is_settled() {
            self.proof = Some(self.prove());
        }
        if !self.is_settled() {
            self.follow_next()?;
        }
        Ok(())
    }

    fn next_case(&mut self) -> (Case, u64) {
        let count = self.corpus.len();
        let rng = &mut self.values.rng;
        if count == 0 || rng.u32(..if self.batches == 0 { 2 } else { 8 }) == 0 {
            return (Case::default(), FUEL);
        }
        // The newest states are nearest to what is still unmet, and cheap ones give more tries.
        let [a, b] = [(); 2].map(|()| &self.corpus[rng.usize(..count).max(rng.usize(..count))]);
        let entry = if a.spent <= 4 * b.spent { a } else { b };
        let other = &self.corpus[rng.usize(..count)].case;
        (mutate(&self.world, &mut self.values, entry, other), fuel_for(entry.spent))
    }

    /// Gives the solver a state that it has not had, or else a new one.
    fn follow_next(&mut self) -> Result<(), Found> {
        const LONGEST: u64 = 40_000;
        const SEPARATING: usize = 12;
        if self.solver.is_missing || self.is_late() {
            return Ok(());
        }
        let seeks_difference = self.batches <= SEPARATING || self.batches.is_multiple_of(16);
        if let Some(entry) = self
            .corpus
            .iter_mut()
            .rev()
            .find(|entry| !entry.is_followed && entry.spent < LONGEST && entry.case.fill == 0)
        {
            entry.is_followed = true;
            let case = entry.case.clone();
            let fuel = fuel_for(entry.spent);
            return self.solve_from(&case, fuel, seeks_difference);
        }
        let (case, _) = self.next_case();
        let mut nobody = Nobody;
        let state = State::new(&self.world, &case, Some(&mut self.values));
        let mut pair =
            Pair::new(&self.world, &self.plan, state, &mut nobody, Manner { fuel: FUEL, ..Manner::default() });
        pair.run();
        let case = pair.state.case();
        self.solve_from(&case, FUEL, seeks_difference)
    }

    /// A proof must also fail with a fault planted that some state shows.
    fn prove(&mut self) -> Result<Proof, Gap> {
        let proof = self.prove_with(None)?;
        let caught = (0..self.goals.all.len()).rev().find_map(|goal| self.caught_fault(goal));
        if caught.is_some() && self.prove_with(caught).is_ok() { Err(Gap::Blind) } else { Ok(proof) }
    }

    pub(super) fn prove_with(&mut self, planted: Option<Rc<crate::code::body::Body>>) -> Result<Proof, Gap> {
        let domains = self.register_domains();
        let mut prover = Prover::new(&self.world, &self.plan, &mut self.solver, self.pace.proof);
        prover.domains = domains;
        prover.planted = planted;
        prover.prove()
    }

    /// Runs one state, and keeps it if it meets a new goal. With `makes`, what it lacks is made up.
    pub(super) fn try_case(&mut self, case: &Case, fuel: u64, makes: bool) -> Result<Tried, Found> {
        self.try_ignoring(case, fuel, makes, Ignored::default())
    }

    fn try_ignoring(&mut self, case: &Case, fuel: u64, makes: bool, ignored: Ignored) -> Result<Tried, Found> {
        let world = self.world.clone();
        let manner = Manner { ignored: ignored.clone(), deadline: self.solver.deadline, ..self.manner(fuel) };
        let mut case = std::borrow::Cow::Borrowed(case);
        if makes && case.cells.iter().any(|cell| world.is_private(cell.value)) {
            case.to_mut().cells.retain(|cell| !world.is_private(cell.value));
        }
        let mut coverage = Coverage::new(&mut self.goals);
        let maker = makes.then_some(&mut self.values as &mut dyn Maker);
        let mut pair = Pair::new(&world, &self.plan, State::new(&world, &case, maker), &mut coverage, manner);
        let end = pair.run();
        let spent = pair.spent();
        let guesses = std::mem::take(&mut pair.guesses);
        let case = pair.state.case();
        let reach = std::mem::take(&mut pair.state.reach);
        let Coverage { met, comparisons, hints, .. } = coverage;
        self.work += spent + RUN_WORK + CELL_WORK * case.cells.len() as u64;
        self.values.learn(&world, &case, &reach[ORIGINAL]);
        for goal in &met {
            self.goals.all[*goal].met_by = None;
        }
        if let Some(inside) = self.moved_into_domains(&case) {
            return if makes && inside != case { self.try_case(&inside, fuel, makes) } else { Ok(Tried::Void) };
        }
        if !matches!(end, End::Same) {
            return match self.weigh(end, &case, fuel)? {
                Some(more) if more.size() > ignored.size() => self.try_ignoring(&case, fuel, makes, more),
                _ => Ok(Tried::Void),
            };
        }
        self.notes.guesses.extend(guesses);
        self.look_for_overread(&case, &reach);
        self.hinted.add(&case, &hints, fuel_for(spent));
        if !met.is_empty() || self.corpus.is_empty() {
            for goal in &met {
                self.goals.all[*goal].met_by = Some(self.corpus.len());
            }
            self.corpus.push(Entry { case, spent, comparisons, hints, ignored, is_given: false, is_followed: false });
        }
        Ok(Tried::Compared(spent))
    }

    /// Notes how a run went wrong. Gives what must be ignored, if it is worth running again.
    fn weigh(&mut self, end: End, case: &Case, fuel: u64) -> Result<Option<Ignored>, Found> {
        match end {
            End::Same | End::Invalid(Halt::Late | Halt::Forged) => {}
            End::Invalid(halt) => {
                self.notes.goes_wild |= halt == Halt::Smash;
                self.notes.invalid = Some(halt);
            }
            End::Unknown(address) => _ = self.notes.unknown.insert(address),
            End::Unsettled(name, address) => _ = self.notes.unsettled.insert(name, address),
            End::Strays(difference, distance) => {
                self.notes.has_strayed = true;
                let frames = self.plan.bodies[ORIGINAL].iter().map(|address| self.world.outline(*address).frame_size);
                self.notes.goes_wild |= distance > frames.sum::<u64>() + 128 && distance != u64::MAX;
                if self.notes.stray.is_none()
                    && !self.notes.goes_wild
                    && let Judgement::Differs(found) = self.judge(case, fuel, difference)
                {
                    match found.difference.excuse {
                        Some(_) => self.notes.doubtful = Some(found.difference),
                        None => self.notes.stray = Some(found),
                    }
                }
            }
            End::Differs(difference) => match self.judge(case, fuel, difference) {
                Judgement::Ignore(ignored) => return Ok(Some(ignored)),
                Judgement::Differs(found) if found.difference.excuse.is_some() => {
                    self.notes.doubtful = Some(found.difference)
                }
                Judgement::Differs(found) => return Err(found),
                Judgement::Void => {}
                Judgement::Enter(callees) => self.enter(callees)?,
            },
        }
        Ok(None)
    }

    /// Starts again with more callees run, from the states that were kept.
    fn enter(&mut self, callees: Vec<u64>) -> Result<(), Found> {
        self.plan = Plan::new(&self.world, self.plan.entered.iter().copied().chain(callees).collect());
        self.goals = Goals::new(&self.world, &self.plan);
        self.values = Values::new(&self.world, &self.plan, self.seed);
        self.proof = None;
        self.closing.start_again();
        self.notes.guesses.clear();
        for entry in std::mem::take(&mut self.corpus) {
            self.try_case(&entry.case, fuel_for(entry.spent), true)?;
        }
        Ok(())
    }

    /// How many simpler states there are than the one that was found.
    pub fn simpler(&mut self) -> usize {
        // A long state takes seconds, and its length is the point.
        let found = self.found.as_ref().filter(|found| found.fuel <= 16 * MUCH_FUEL);
        self.changes = found.map_or(Vec::new(), |found| self.changes(&found.case));
        self.changes.len()
    }

    /// Tries some of those, from the one at `start`. Gives how many were tried in vain, or `None` if one is now the state.
    pub fn try_simpler(&mut self, start: usize) -> Option<usize> {
        const AT_ONCE: usize = 32;
        let found = self.found.as_ref()?;
        let changes = self.changes.iter().skip(start).take(if found.fuel > MUCH_FUEL { 1 } else { AT_ONCE });
        match changes.clone().find_map(|change| self.try_change(found, *change)) {
            Some(smaller) => {
                self.found = Some(smaller);
                None
            }
            None => Some(changes.count()),
        }
    }
}
