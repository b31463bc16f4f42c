//! Decides whether a rebuild must match in a case that makes an allocation fail.
//!
//! A right rebuild may allocate less, more or in another order, so the call that fails need not be the same one.

use super::case::Case;
use super::pair::Pair;
use super::wire::{Outcome, Status};
use crate::signals;

/// In place of the number of the allocation that fails.
const ALL_FAIL: i64 = -1;

fn is_abort(outcome: Outcome<'_>) -> bool {
    outcome.status() == Status::Crashed && outcome.value() as i32 == signals::ABRT
}

impl Pair {
    /// Whether a failed allocation leaves the outcomes unfit to compare. Notes a case that leaves a doubt.
    pub(super) fn starves_unfitly(&mut self, case: &Case, ours: Outcome, theirs: Outcome) -> bool {
        if !ours.is_starved() && !theirs.is_starved() {
            return false;
        }
        let copes = matches!(ours.status(), Status::Returned | Status::Exited) || is_abort(ours);
        if !ours.is_starved() || !copes || matches!(theirs.status(), Status::Hung | Status::Skipped) {
            return true;
        }
        let all_fail = self.signature.failing.is_some_and(|param| case[param].bits as i64 == ALL_FAIL);
        let breaks = !matches!(theirs.status(), Status::Returned | Status::Exited);
        // Rust aborts when it has no memory, and an original that aborts ends no better than a crash.
        let is_wrong = theirs.is_starved() && (all_fail || breaks) && !is_abort(theirs) && !is_abort(ours);
        if ours == theirs || is_wrong {
            return false;
        }
        self.notes.starved.get_or_insert_with(|| case.clone());
        true
    }
}
