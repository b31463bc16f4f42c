//! What follows the search, however short it was: the goals that are still unmet, and rough states.
//!
//! It is bounded by work, so that a replay is exact.

use super::check::Check;
use super::judge::Found;

/// The search goes on for unmet goals until it has spent this much, or half of that with none newly met.
/// A unit is roughly a millisecond.
const EFFORT: u64 = 9000;
const OPS_IN_A_UNIT: u64 = 20_000;

#[derive(Default)]
pub(super) struct Closing {
    pub has_excused: bool,
    has_tried_rough: bool,
    pursuit: Option<Pursuit>,
    is_done: bool,
}

/// The effort that had been spent when the pursuit of unmet goals began, and when one was last met.
#[derive(Clone, Copy)]
struct Pursuit {
    began: u64,
    last_met: u64,
    unmet: usize,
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

    /// Whether some goal is unmet, and is worth one more batch.
    pub(super) fn seeks_goals(&mut self) -> bool {
        let now = self.solver.spent + self.work / OPS_IN_A_UNIT;
        let unmet = self.goals.all.iter().filter(|goal| goal.is_required && goal.is_open()).count();
        let pursuit = self.closing.pursuit.get_or_insert(Pursuit { began: now, last_met: now, unmet });
        if unmet < std::mem::replace(&mut pursuit.unmet, unmet) {
            pursuit.last_met = now;
        }
        unmet > 0 && now - pursuit.began < EFFORT && now - pursuit.last_met < EFFORT / 2 && !self.is_late()
    }

    fn close_a_little(&mut self) -> Result<(), Found> {
        if self.is_settled() {
            return self.finish();
        }
        if self.proof.is_none() {
            return self.batch(usize::MAX, false);
        }
        if !std::mem::replace(&mut self.closing.has_excused, true) {
            self.excuse();
        } else if self.seeks_goals() {
            self.batch(usize::MAX, false)?;
        } else if !std::mem::replace(&mut self.closing.has_tried_rough, true) {
            self.try_rough()?;
        } else {
            return self.finish();
        }
        Ok(())
    }

    fn try_rough(&mut self) -> Result<(), Found> {
        self.try_overlapping()?;
        self.try_long()?;
        self.notes.is_cut_short = self.is_late();
        // A rough state may have changed which callees are run.
        self.closing.has_tried_rough = self.closing.has_excused;
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Found> {
        self.closing.is_done = true;
        match self.notes.stray.take() {
            Some(found) if !self.notes.goes_wild => Err(found),
            _ => Ok(()),
        }
    }
}
