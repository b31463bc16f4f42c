//! Both sides at once: runs a batch on each, and decides whether a disagreement is a real difference.

use std::collections::{BTreeMap, BTreeSet};

use miette::Result;

use super::case::Case;
use super::side::Side;
use super::signature::Signature;
use super::wire::{Batch, Feedback, JUMBLE, Manner, Mode, Outcomes, Status};

const FIRST_FUEL: u64 = 1 << 17;
const MOST_FUEL: u64 = 1 << 23;
/// Processor time for a call: when it should be quick, at first, and before it is called a hang.
const QUICK_MS: u64 = 20;
pub(super) const USUAL_MS: u64 = 100;
pub(super) const PATIENT_MS: u64 = 2000;
/// After this many cases that neither side finishes untraced, the next ones are taken to be the same.
const HANGS_CONFIRMED: u64 = 3;
/// After this many disagreements that do not repeat untraced, there is no point in going on.
const MOST_UNREPEATED: u64 = 200;

pub(super) const ORIGINAL: usize = 0;
pub(super) const REBUILD: usize = 1;

#[derive(Clone)]
pub(super) struct Difference {
    pub case: Case,
    /// One outcome each.
    pub outcomes: [Outcomes; 2],
    pub manner: Manner,
}

/// What happened along the way that a verdict must mention.
#[derive(Default)]
pub(super) struct Notes {
    pub returned: bool,
    /// A case that neither side finished.
    pub unfinished: Option<Case>,
    /// The smallest case on which both sides touched memory that the signature does not give them.
    pub trespassed: Option<Case>,
    /// What they did on it.
    pub trespass: String,
    /// A case on which both failed in some other way.
    pub failed: Option<Case>,
    /// For each side, a case on which it disagreed with itself.
    pub unstable: [Option<Case>; 2],
    pub unrepeated: u64,
    pub wrote_globals: bool,
    /// A case on which the original used an argument that the signature lacks.
    pub undeclared: Option<Case>,
    pub compared_errno: bool,
    /// A case on which the two differ while it gives one object for two pointers, which the original does not allow for.
    pub shared: Option<Case>,
    /// A case on which the two differ once an allocation fails, which need not be the same one on both sides.
    pub starved: Option<Case>,
    /// Each choice of shared objects that the original does not allow for.
    pub unfit_sharing: BTreeSet<Vec<Option<String>>>,
    /// A case on which the two differ by no more than the x87's rounding may explain.
    pub rounded: Option<Case>,
    /// For each length and string, the longest of the very long inputs that both sides finished.
    pub longest: BTreeMap<usize, usize>,
}

pub(super) struct Pair {
    pub signature: Signature,
    pub sides: [Side; 2],
    pub fuel: [u64; 2],
    pub notes: Notes,
    hangs_confirmed: u64,
}

/// A batch that has been sent.
pub(super) struct Sent([Mode; 2]);

#[derive(Default)]
pub(super) struct Exchange {
    pub feedback: [Feedback; 2],
    /// How many of the batch's cases were looked at, and how many of those could be compared.
    pub tried: usize,
    pub compared: usize,
    /// Cases from which both sides returned alike.
    pub returned: Vec<usize>,
    /// Cases too slow to trace.
    pub slow: BTreeSet<usize>,
    /// Cases that a runner did not get to.
    pub skipped: BTreeSet<usize>,
    pub difference: Option<Difference>,
}

pub(super) enum Judged {
    Same,
    Unfinished,
    Unstable,
    /// They disagree, and the original does not settle which is right.
    Unsettled,
    Differs(Difference),
}

impl Pair {
    pub(super) fn new(signature: &Signature, sides: [Side; 2]) -> Self {
        Self { signature: signature.clone(), sides, fuel: [FIRST_FUEL; 2], notes: Notes::default(), hangs_confirmed: 0 }
    }

    pub(super) fn is_hopeless(&self) -> bool {
        self.notes.unrepeated + u64::from(self.notes.unstable[ORIGINAL].is_some()) * MOST_UNREPEATED >= MOST_UNREPEATED
    }

    /// A script has no fuel to stop it, so it gets the batch later, without the cases that hung the original.
    pub(super) fn send(&mut self, traced: bool, batch: &Batch) -> Sent {
        let modes =
            self.fuel.map(|fuel| if traced { Mode::Traced { fuel } } else { Mode::Plain { patience_ms: USUAL_MS } });
        for (side, mode) in self.sides.iter_mut().zip(modes).filter(|(side, _)| !side.is_script()) {
            side.send(mode, &batch.bytes);
        }
        Sent(modes)
    }

    pub(super) fn receive(&mut self, Sent(modes): Sent, batch: &Batch) -> Result<Exchange> {
        let (ours, our_feedback) = self.sides[ORIGINAL].receive(modes[ORIGINAL], batch)?;
        let (theirs, their_feedback) = if self.sides[REBUILD].is_script() {
            let mut batch = batch.clone();
            for index in
                (0..ours.len()).filter(|index| matches!(ours.get(*index).status(), Status::Hung | Status::Skipped))
            {
                batch.skip(index);
            }
            (self.sides[REBUILD].run(modes[REBUILD], &batch)?, Feedback::default())
        } else {
            self.sides[REBUILD].receive(modes[REBUILD], batch)?
        };
        if our_feedback.wrote_globals && !self.notes.wrote_globals {
            // From here on every case starts from the globals as loaded, this batch's too.
            self.notes.wrote_globals = true;
            for side in self.sides.iter_mut() {
                side.fresh_globals = true;
            }
            let mut again = self.exchange(matches!(modes[ORIGINAL], Mode::Traced { .. }), batch)?;
            for (again, first) in again.feedback.iter_mut().zip([our_feedback, their_feedback]) {
                again.claims.splice(..0, first.claims);
            }
            return Ok(again);
        }
        let mut exchange = Exchange { feedback: [our_feedback, their_feedback], ..Exchange::default() };
        for index in 0..batch.len() {
            let ours = ours.get(index);
            let theirs = theirs.get(index);
            exchange.tried += 1;
            if ours.status() == Status::Returned && ours == theirs {
                self.notes.returned = true;
                exchange.returned.push(index);
                exchange.compared += 1;
                continue;
            }
            let statuses = [ours.status(), theirs.status()];
            if statuses.contains(&Status::Skipped) && !statuses.contains(&Status::Hung) {
                exchange.skipped.insert(index);
                continue;
            }
            let case = batch.case(&self.signature, index);
            // No caller gives one object twice to a function that then fails.
            let is_unfit = ours.status() != Status::Returned && self.signature.shares_objects(&case);
            if is_unfit || self.starves_unfitly(&case, ours, theirs) {
                if ours.status() == Status::Hung {
                    exchange.slow.insert(index);
                }
                continue;
            }
            if statuses.contains(&Status::Hung) {
                exchange.slow.insert(index);
                let none_finished = statuses.iter().all(|status| matches!(status, Status::Hung | Status::Skipped));
                if none_finished && self.hangs_confirmed >= HANGS_CONFIRMED {
                    self.notes.unfinished.get_or_insert(case);
                    continue;
                }
            } else if ours.agrees(theirs) {
                let memory = matches!(ours.status(), Status::Overran | Status::WroteInput)
                    || (ours.status() == Status::Crashed
                        && matches!(ours.value() as i32, crate::signals::SEGV | crate::signals::BUS));
                if memory {
                    if self
                        .notes
                        .trespassed
                        .as_ref()
                        .is_none_or(|known| super::case::size(&case) < super::case::size(known))
                    {
                        let outcome = super::case_text::write_outcome(&self.signature, &case, ours);
                        self.notes.trespass = outcome["failure"].as_str().unwrap_or_default().to_owned();
                        self.notes.trespassed = Some(case);
                    }
                } else {
                    self.notes.failed.get_or_insert(case);
                }
                exchange.compared += 1;
                continue;
            }
            match self.judge(&case)? {
                Judged::Differs(difference) => {
                    exchange.compared += 1;
                    exchange.difference = Some(difference);
                    break;
                }
                Judged::Same if statuses.contains(&Status::Hung) => {
                    exchange.compared += 1;
                    for side in [ORIGINAL, REBUILD].into_iter().filter(|side| statuses[*side] == Status::Hung) {
                        if let Mode::Traced { fuel: fuel @ ..MOST_FUEL } = modes[side] {
                            self.fuel[side] = fuel * 4;
                            exchange.slow.remove(&index);
                        }
                    }
                }
                // The traced build of a rebuild keeps other values in the x87 than the one that counts.
                Judged::Same if self.sides[REBUILD].constants.rounds_on_x87 => exchange.compared += 1,
                Judged::Same => self.blame(case, ours)?,
                Judged::Unfinished => {
                    self.hangs_confirmed += 1;
                    self.notes.unfinished.get_or_insert(case);
                }
                Judged::Unstable | Judged::Unsettled => {}
            }
            if self.is_hopeless() {
                break;
            }
        }
        Ok(exchange)
    }

    pub(super) fn exchange(&mut self, traced: bool, batch: &Batch) -> Result<Exchange> {
        let sent = self.send(traced, batch);
        self.receive(sent, batch)
    }

    /// The sides disagreed in a batch and agree now, so one of them has changed its answer.
    fn blame(&mut self, case: Case, before: super::wire::Outcome<'_>) -> Result<()> {
        let now = self.run_one(ORIGINAL, &case, USUAL_MS)?;
        self.notes.unrepeated += 1;
        self.notes.unstable[if now.get(0).agrees(before) { REBUILD } else { ORIGINAL }].get_or_insert(case);
        Ok(())
    }

    /// Runs the original on each case with two different fillings of the registers and the stack that it was not given.
    pub(super) fn look_for_undeclared_arguments<'a>(&mut self, cases: impl Iterator<Item = &'a Case>) -> Result<()> {
        let mut batch = Batch::default();
        for case in cases.take(256) {
            for flags in [0, JUMBLE, 0] {
                batch.push(&self.signature, case, flags);
            }
        }
        let outcomes = self.sides[ORIGINAL].run(Mode::Plain { patience_ms: PATIENT_MS }, &batch)?;
        let depends = |first: &usize| {
            let [plain, jumbled, again] = [0, 1, 2].map(|offset| outcomes.get(first + offset));
            plain.status() == Status::Returned
                && plain != jumbled
                && (plain == again || again.status() == Status::Skipped)
        };
        self.notes.undeclared =
            (0..batch.len()).step_by(3).find(depends).map(|first| batch.case(&self.signature, first));
        Ok(())
    }

    pub(super) fn run_one(&mut self, side: usize, case: &Case, patience_ms: u64) -> Result<Outcomes> {
        self.sides[side].run(Mode::Plain { patience_ms }, &Batch::of(&self.signature, [case]))
    }

    /// Runs one case on the code as it is. Only this can call a difference.
    pub(super) fn judge(&mut self, case: &Case) -> Result<Judged> {
        if self.shares_unfitly(case)? {
            self.notes.shared.get_or_insert_with(|| case.clone());
            return Ok(Judged::Unsettled);
        }
        let mut outcomes = [self.run_one(ORIGINAL, case, USUAL_MS)?, self.run_one(REBUILD, case, USUAL_MS)?];
        let hung = |outcomes: &Outcomes| outcomes.get(0).status() == Status::Hung;
        if let Some(slow) = outcomes.iter().position(hung) {
            // Slow is not hung: the other side must be a hundred times quicker than this one's last chance.
            if hung(&outcomes[1 - slow]) || hung(&self.run_one(1 - slow, case, QUICK_MS)?) {
                return Ok(Judged::Unfinished);
            }
            outcomes[slow] = self.run_one(slow, case, PATIENT_MS)?;
        }
        if outcomes[ORIGINAL].get(0).agrees(outcomes[REBUILD].get(0)) {
            return Ok(Judged::Same);
        }
        if self.starves_unfitly(case, outcomes[ORIGINAL].get(0), outcomes[REBUILD].get(0)) {
            return Ok(Judged::Unsettled);
        }
        if !hung(&outcomes[ORIGINAL])
            && !self.run_one(ORIGINAL, case, PATIENT_MS)?.get(0).agrees(outcomes[ORIGINAL].get(0))
        {
            self.notes.unstable[ORIGINAL].get_or_insert_with(|| case.clone());
            return Ok(Judged::Unstable);
        }
        if self.rounding_may_explain(case, &outcomes)? {
            return self.judge_tamed(case);
        }
        Ok(Judged::Differs(Difference { case: case.clone(), outcomes, manner: Manner::Usual }))
    }
}
