//! What follows the search, however short it was: the goals that are still unmet, and rough states.
//!
//! It is bounded by work and not by time, so that a replay is exact.

use super::check::Check;
use super::judge::Found;

/// The search goes on for unmet goals until it has spent this much, or half of that with none newly met.
/// A unit is roughly a millisecond.
const EFFORT: u64 = 9000;
const OPS_IN_A_UNIT: u64 = 20_000;

#[derive(Default)]
pub(super) struct Closing {
    pub has_excused: bool,
    /// The effort that had been spent when it began, and when a goal was last met.
    marks: Option<(u64, u64)>,
    is_done: bool,
}

impl Check {
    pub fn is_closed(&self) -> bool {
        self.closing.is_done || self.differs()
    }

    /// Does the next piece of that work.
    pub fn close(&mut self) {
        let done = self.close_a_little();
        self.note(done);
    }

    fn effort(&self) -> u64 {
        self.solver.spent + self.work / OPS_IN_A_UNIT
    }

    fn unmet(&self) -> usize {
        self.goals.all.iter().filter(|goal| goal.is_required && goal.is_open()).count()
    }

    fn close_a_little(&mut self) -> Result<(), Found> {
        if !self.is_settled() && !std::mem::replace(&mut self.closing.has_excused, true) {
            self.excuse();
        }
        let now = self.effort();
        let (began, last_met) = *self.closing.marks.get_or_insert((now, now));
        let unmet = self.unmet();
        let has_effort = now - began < EFFORT && now - last_met < EFFORT / 2;
        if !self.is_settled() && (self.proof.is_none() || unmet > 0 && has_effort) {
            self.batch(usize::MAX, false)?;
            if self.unmet() < unmet {
                self.closing.marks = Some((began, self.effort()));
            }
            return Ok(());
        }
        if !self.is_settled() {
            self.try_overlapping()?;
            self.try_long()?;
        }
        // A rough state may have changed which callees are run.
        self.closing.is_done = self.closing.has_excused || self.is_settled();
        match self.notes.stray.take() {
            Some(found) if !self.notes.goes_wild => Err(found),
            _ => Ok(()),
        }
    }
}
