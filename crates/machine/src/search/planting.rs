//! Plants faults in the original, and runs the states that make them act.

use std::rc::Rc;

use super::check::{Check, fuel_for};
use super::goals::{Aim, Goal};
use super::report::Fault;
use crate::code::body::Body;
use crate::code::op::{Kind, Op};
use crate::run::pair::{End, Manner};
use crate::run::side::ORIGINAL;

/// No more faults than this are planted where none need be. They are spread evenly.
const MOST_OPTIONAL_FAULTS: usize = 600;

impl Check {
    /// The faults that can be planted in the original. With a proof, only those that some state makes act.
    pub fn faults(&self) -> Vec<Fault> {
        let is_planted = |goal: &Goal| {
            goal.side == ORIGINAL && goal.fault().is_some() && self.plan.bodies[ORIGINAL].contains(&goal.body.address)
        };
        let numbers = || (0..self.goals.all.len()).filter(|number| is_planted(&self.goals.all[*number]));
        let is_due = |goal: &Goal| {
            goal.met_by.is_some() || goal.is_open() && !self.is_settled() && matches!(goal.aim, Aim::Acts(_))
        };
        let required =
            numbers().filter(|number| self.goals.all[*number].is_required && is_due(&self.goals.all[*number]));
        let optional: Vec<_> =
            numbers().filter(|it| !self.goals.all[*it].is_required && self.goals.all[*it].met_by.is_some()).collect();
        let step = optional.len().div_ceil(MOST_OPTIONAL_FAULTS).max(1);
        required.chain(optional.into_iter().step_by(step)).map(|number| self.fault(number)).collect()
    }

    fn fault(&self, number: usize) -> Fault {
        let goal = &self.goals.all[number];
        let change = match (goal.fault(), goal.body.ops[goal.index]) {
            (Some(Op::Nothing), _) => "its store dropped",
            _ if goal.is_scaling() => "its scale left out",
            (Some(Op::Compute { kind, .. }), Op::Compute { kind: real, .. }) if kind == real => "a constant off by one",
            (Some(Op::Compute { .. }), _) if goal.is_required => "its comparison's edge moved",
            (Some(Op::Compute { kind: Kind::Add | Kind::Subtract | Kind::And | Kind::Or, .. }), _) => {
                "another operator"
            }
            (Some(Op::Compute { .. }), _) => "another signedness",
            _ => "its condition turned round",
        };
        Fault {
            number,
            spot: self.spot(goal.address(), format!("`{}` with {change}", self.world.text(goal.address()))),
        }
    }

    fn planted(&self, number: usize) -> Option<Rc<Body>> {
        let goal = self.goals.all.get(number).filter(|goal| goal.side == ORIGINAL)?;
        let mut body = Body::clone(&goal.body);
        body.ops[goal.index] = goal.fault()?;
        Some(Rc::new(body))
    }

    /// The ends of a fault's runs: on the state that made it act, and on a few later ones.
    fn ends(&self, number: usize, body: &Rc<Body>) -> impl Iterator<Item = End> {
        const STATES: usize = 4;
        let first = self.goals.all[number].met_by.unwrap_or(usize::MAX);
        self.corpus.iter().skip(first).filter(|entry| entry.spent < 200_000).take(STATES).map(|entry| {
            let manner = Manner {
                planted: Some(body.clone()),
                ignored: entry.ignored.clone(),
                ..self.manner(fuel_for(entry.spent))
            };
            self.replay(&entry.case, manner).0
        })
    }

    /// Whether a fault is caught. `None` if no state makes it act.
    pub fn plant(&self, number: usize) -> Option<bool> {
        self.goals.all.get(number)?.met_by?;
        Some(self.ends(number, &self.planted(number)?).any(|end| !matches!(end, End::Same)))
    }

    /// The original with a fault planted, if both sides then finish some state and differ in a value.
    pub(super) fn caught_fault(&self, number: usize) -> Option<Rc<Body>> {
        let goal = &self.goals.all[number];
        if goal.met_by.is_none() || !self.plan.bodies[ORIGINAL].contains(&goal.body.address) {
            return None;
        }
        let body = self.planted(number)?;
        let is_caught = self.ends(number, &body).any(|end| matches!(end, End::Differs(_)));
        is_caught.then_some(body)
    }

    /// Tries to prove the rebuild equal to the original with each of up to `most` faults that a state shows.
    /// Gives how many there were, and those that were proved, which must be none.
    pub fn prove_faults(&mut self, most: usize) -> (usize, Vec<Fault>) {
        let mut numbers: Vec<_> = (0..self.goals.all.len()).collect();
        self.values.rng.shuffle(&mut numbers);
        let caught: Vec<_> =
            numbers.into_iter().filter_map(|number| Some((number, self.caught_fault(number)?))).take(most).collect();
        let mut proved = Vec::new();
        for (number, body) in &caught {
            if self.prove_with(Some(body.clone())).is_ok() {
                proved.push(self.fault(*number));
            }
        }
        (caught.len(), proved)
    }
}
