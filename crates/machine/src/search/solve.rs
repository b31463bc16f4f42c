//! Asks the solver for states that meet a goal or separate the sides, and for proof that a goal cannot be met.

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::Check;
use super::follow::{Follower, Wish, meets};
use super::goals::Aim;
use super::judge::Found;
use crate::code::op::Op;
use crate::proof::Prover;
use crate::run::pair::Pair;
use crate::run::side::{ORIGINAL, REBUILD};
use crate::run::state::{Case, Cell, State};
use crate::terms::solver::{Answer, Detail};
use crate::terms::{Node, Term, Terms};

// Effort is roughly in milliseconds.
const GOAL_EFFORT: u64 = 60;
/// How often the solver is asked for a goal that must be met, and for one that need not be.
const TRIES: [u32; 2] = [1, 12];
/// No more of a run's conditions than this are put to the solver: the last ones that bear on the wish.
const MOST_CONDITIONS: usize = 150;

/// One run's formulas.
struct Trace {
    terms: Terms,
    conditions: Vec<Term>,
    variables: FxHashMap<Term, Vec<Term>>,
    cells: Vec<Cell>,
}

impl Trace {
    fn variables(&mut self, term: Term) -> &[Term] {
        self.variables.entry(term).or_insert_with(|| self.terms.variables(term, &mut FxHashSet::default()))
    }

    fn cell(&self, variable: Term) -> usize {
        if let Node::Variable(number) = self.terms.node(variable) { *number as usize } else { 0 }
    }

    /// The wish with the conditions that bear on it, and the cells that may change. With `widely`, those are all that
    /// the conditions name.
    fn question(&mut self, wish: &Wish, widely: bool) -> (Term, Vec<Term>) {
        let mut free: Vec<Term> = self.variables(wish.truth).to_vec();
        let mut fixed = Vec::new();
        let mut chosen = Vec::new();
        for _ in 0..if widely { 3 } else { 1 } {
            for place in (0..wish.after).rev() {
                let condition = self.conditions[place];
                let named = self.variables(condition);
                if chosen.len() < MOST_CONDITIONS
                    && named.iter().any(|it| free.contains(it))
                    && !chosen.contains(&condition)
                {
                    let more: Vec<_> =
                        named.iter().copied().filter(|it| !free.contains(it) && !fixed.contains(it)).collect();
                    if widely { &mut free } else { &mut fixed }.extend(more);
                    chosen.push(condition);
                }
            }
        }
        for variable in fixed {
            let value = self.terms.constant(self.cells[self.cell(variable)].value, self.terms.bits(variable));
            chosen.push(self.terms.equal(variable, value));
        }
        chosen.push(wish.truth);
        (self.terms.all(&chosen), free)
    }
}

impl Check {
    /// Follows a case that both sides finish, and tries the states that the solver makes of it.
    pub(super) fn solve_from(&mut self, case: &Case, fuel: u64, seeks_difference: bool) -> Result<(), Found> {
        let world = self.world.clone();
        let mut follower = Follower::new(&world, &self.goals);
        let mut pair = Pair::new(&world, &self.plan, State::new(&world, case, None), &mut follower, self.manner(fuel));
        pair.run();
        let cells = pair.state.cells;
        let Follower { terms, conditions, mut wishes, .. } = follower;
        let mut trace = Trace { terms, conditions, variables: FxHashMap::default(), cells };
        wishes.sort_by_key(|wish| wish.goal.is_some_and(|goal| !self.goals.all[goal].is_required));
        let limit = self.solver.spent + 2 * self.pace.difference;
        for wish in wishes {
            let effort = match wish.goal.map(|goal| &mut self.goals.all[goal]) {
                Some(goal) if goal.is_open() && goal.tries < TRIES[usize::from(goal.is_required)] => {
                    goal.tries += 1;
                    GOAL_EFFORT
                }
                None if seeks_difference => self.pace.difference,
                _ => continue,
            };
            if self.solver.spent > limit || self.solver.is_missing || self.is_late() {
                break;
            }
            let is_required = wish.goal.is_some_and(|goal| self.goals.all[goal].is_required);
            let mut asked = None;
            for widely in [false, true].into_iter().take(if is_required { 2 } else { 1 }) {
                let (truth, free) = trace.question(&wish, widely);
                if asked.replace(truth) == Some(truth) {
                    break;
                }
                let Answer::When(values) =
                    self.solver.solve(&mut trace.terms, truth, &free, Detail::Arithmetic, effort)
                else {
                    continue;
                };
                let mut next = Case { cells: trace.cells.clone(), fill: case.fill };
                for (variable, value) in free.iter().zip(values) {
                    next.cells[trace.cell(*variable)].value = value;
                }
                self.try_solved(&next, fuel, &wish)?;
                break;
            }
        }
        Ok(())
    }

    /// What is read after the goal is made up anew, until the run finishes.
    fn try_solved(&mut self, case: &Case, fuel: u64, wish: &Wish) -> Result<(), Found> {
        const ATTEMPTS: usize = 6;
        for _ in 0..ATTEMPTS {
            self.try_case(case, fuel * 4, true)?;
            if wish.goal.is_none_or(|goal| self.goals.all.get(goal).is_none_or(|goal| !goal.is_open())) {
                break;
            }
            self.values.choose_style();
        }
        Ok(())
    }

    pub(super) fn excuse_stack_checks(&mut self) {
        for goal in self.goals.all.iter_mut().filter(|goal| goal.is_open()) {
            goal.is_excused = fails_stack_check(&self.world, goal);
        }
    }

    /// Excuses each goal that must be met, and that no state can meet.
    pub(super) fn excuse(&mut self) {
        let world = self.world.clone();
        self.excuse_stack_checks();
        for side in [ORIGINAL, REBUILD] {
            let is_wanted = |goal: &super::goals::Goal| goal.side == side && goal.is_required && goal.is_open();
            if !self.goals.all.iter().any(is_wanted) {
                continue;
            }
            let domains = self.register_domains();
            let mut prover = Prover::new(&world, &self.plan, &mut self.solver, self.pace.survey);
            prover.domains = if self.trusts_domains { domains } else { Vec::new() };
            if prover.survey(side).is_err() {
                continue;
            }
            let mut occasions: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for met in std::mem::take(&mut prover.met) {
                occasions.entry(met.at).or_default().push(met);
            }
            for goal in self.goals.all.iter_mut().filter(|goal| is_wanted(goal)) {
                let met = occasions.get(&(goal.body.number, goal.index)).map_or(&[][..], Vec::as_slice);
                goal.is_excused = met.iter().all(|met| {
                    let truth = meets(&world, &mut prover.terms, (&goal.body, goal.index), goal.aim, met.operands);
                    prover.refutes(met.guard, truth)
                });
            }
        }
    }
}

/// Whether a goal is the way of a branch that leads straight to the stack protector's complaint.
pub(super) fn fails_stack_check(world: &crate::world::World, goal: &super::goals::Goal) -> bool {
    let (Aim::Way(way), Op::Branch { when, to, .. }) = (goal.aim, goal.body.ops[goal.index]) else { return false };
    let mut index = if (way == 1) == when { to } else { goal.index + 1 };
    for _ in 0..24 {
        index = match goal.body.ops[index] {
            Op::Jump(to) => to,
            Op::Call { to } => return to.number().is_some_and(|to| world.is_stack_check(world.resolve(to))),
            Op::Compute { .. } | Op::Store { .. } => index + 1,
            _ => return false,
        };
    }
    false
}
