//! What follows the search, however short it was: the goals that are still unmet, and rough states.
//!
//! It is bounded by work, so that a replay is exact.

use super::check::Check;
use super::judge::Found;

const OPS_IN_A_UNIT: u64 = 20_000;
/// The survey is slow, so it waits until the search has gone this long with no goal newly met.
const FIRST_PATIENCE: u64 = 150;

#[derive(Default)]
pub(super) struct Closing {
    has_excused: bool,
    has_tried_rough: bool,
    pursuit: Option<Pursuit>,
    is_done: bool,
}

impl Closing {
    /// For when there are new goals.
    pub fn start_again(&mut self) {
        self.has_excused = false;
    }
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

    fn unmet(&self) -> usize {
        self.goals.all.iter().filter(|goal| goal.is_required && goal.is_open()).count()
    }

    /// Whether some goal is unmet, and is worth one more batch.
    pub(super) fn seeks_goals(&mut self, patience: u64) -> bool {
        let now = self.solver.spent + self.work / OPS_IN_A_UNIT;
        let unmet = self.unmet();
        let pursuit = self.closing.pursuit.get_or_insert(Pursuit { began: now, last_met: now, unmet });
        if unmet < std::mem::replace(&mut pursuit.unmet, unmet) {
            pursuit.last_met = now;
        }
        unmet > 0 && now - pursuit.began < self.pace.pursuit && now - pursuit.last_met < patience && !self.is_late()
    }

    fn close_a_little(&mut self) -> Result<(), Found> {
        if self.is_settled() {
            return self.finish();
        }
        if self.proof.is_none() {
            return self.batch(usize::MAX, false);
        }
        if !self.is_late()
            && let Some((case, fuel)) = self.hinted.take()
        {
            return self.try_case(&case, fuel, true).map(drop);
        }
        if !self.closing.has_excused {
            self.excuse_stack_checks();
            let patience = if self.unmet() > self.pace.hopeless { self.pace.patience } else { FIRST_PATIENCE };
            if self.seeks_goals(patience) {
                return self.batch(usize::MAX, false);
            }
            if self.unmet() > self.pace.hopeless {
                self.notes.is_cut_short = true;
                return self.finish();
            }
            self.closing.has_excused = true;
            self.closing.pursuit = None;
            self.excuse();
        } else if self.seeks_goals(self.pace.patience) {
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
