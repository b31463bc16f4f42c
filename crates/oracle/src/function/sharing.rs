//! Decides whether a rebuild must match when a case gives one object for two pointers.
//!
//! It must if the original tests for that, or does the same as for two copies. Otherwise the result hangs on the order
//! of the original's reads and writes, which its callers may or may not lean on.

use miette::Result;

use super::case::{Case, Shape};
use super::pair::{ORIGINAL, Pair};
use super::values::Values;
use super::wire::{Manner, Status};

/// One case may come out the same by luck, so the original is tried on this many.
const TRIED: usize = 200;

impl Pair {
    /// Whether the case shares objects in a way that the original does not allow for.
    pub(super) fn shares_unfitly(&mut self, case: &Case) -> Result<bool> {
        if !self.signature.shares_objects(case) {
            return Ok(false);
        }
        let choice: Vec<_> = self.signature.shares.iter().map(|share| share.object(case).map(String::from)).collect();
        if self.notes.unfit_sharing.contains(&choice) {
            return Ok(true);
        }
        let shape = Shape::new(&self.signature);
        let mut values = Values::new(0);
        let mut cases = vec![case.clone(); TRIED];
        for other in &mut cases[1..] {
            values.fresh_case(&shape, other);
            for share in &self.signature.shares {
                other[share.param].bits = case[share.param].bits;
            }
        }
        let together = self.run_in(ORIGINAL, Manner::Usual, &cases)?;
        let apart = self.run_in(ORIGINAL, Manner::Apart, &cases)?;
        let is_unfit = (0..cases.len()).any(|index| {
            let statuses = [together.get(index).status(), apart.get(index).status()];
            statuses.contains(&Status::Returned)
                && !statuses.contains(&Status::Skipped)
                && together.get(index) != apart.get(index)
        });
        if is_unfit {
            self.notes.unfit_sharing.insert(choice);
        }
        Ok(is_unfit)
    }
}
