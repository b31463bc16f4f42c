//! A state for each text that the code compared another with.
//!
//! One loop may go through a table of names. Its branches are all taken with the first name, and say nothing of the rest.

use std::collections::{BTreeSet, VecDeque};

use crate::run::state::{Case, Cell};

const MOST_TEXTS: usize = 256;

#[derive(Default)]
pub(super) struct Hinted {
    texts: BTreeSet<Vec<u128>>,
    /// Each with its fuel.
    waiting: VecDeque<(Case, u64)>,
}

impl Hinted {
    /// Each of `hints` has the cells that would have made one comparison in a run of `case` come out equal.
    pub fn add(&mut self, case: &Case, hints: &[Vec<Cell>], fuel: u64) {
        for hint in hints {
            if self.texts.len() < MOST_TEXTS && self.texts.insert(hint.iter().map(|cell| cell.value).collect()) {
                let mut hinted = case.clone();
                hinted.cells.extend(hint);
                self.waiting.push_back((hinted, fuel));
            }
        }
    }

    pub fn take(&mut self) -> Option<(Case, u64)> {
        self.waiting.pop_front()
    }
}
