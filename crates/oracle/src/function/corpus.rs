//! The cases worth building on: one for each goal, so its size is bounded by the code and not by time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use fastrand::Rng;

use super::case::{self, Case};
use super::wire::{Approach, Goal};

const MAX_BYTES: usize = 256 << 20;
/// A case longer than this is picked less often, in proportion.
const CHEAP_BYTES: usize = 512;
const CLIMBERS: usize = 12;

#[derive(Default)]
pub(super) struct Corpus {
    /// By side and goal.
    holders: BTreeMap<(usize, Goal), Rc<Case>>,
    /// What to pick from: ways, comparisons not yet made level, other comparisons, table entries.
    pools: [Vec<Rc<Case>>; 4],
    /// Cases that have just won a goal, to be probed first.
    pub fresh: Vec<Rc<Case>>,
    /// Cases that were the first on a route, to have each of their parts changed in turn.
    pub unwalked: VecDeque<Rc<Case>>,
    /// The latest cases to come nearer to a comparison, which are the likeliest to come nearer still.
    climbing: Vec<Rc<Case>>,
    bytes: usize,
}

impl Corpus {
    pub(super) fn credit(&mut self, side: usize, claims: &[(Goal, usize)], case_at: impl Fn(usize) -> Case) {
        let mut cases: BTreeMap<usize, Rc<Case>> = BTreeMap::new();
        for &(goal, index) in claims {
            let case = cases.entry(index).or_insert_with(|| Rc::new(case_at(index)));
            if self.bytes < MAX_BYTES || matches!(goal, Goal::Way { times: 0, .. }) {
                self.bytes += case::size(case);
                match self.holders.insert((side, goal), Rc::clone(case)) {
                    Some(old) => self.bytes -= case::size(&old),
                    None if matches!(goal, Goal::Route { .. }) && !self.unwalked.contains(case) => {
                        self.unwalked.push_back(Rc::clone(case))
                    }
                    None => {}
                }
            }
        }
        if claims.is_empty() {
            return;
        }
        let nearer: BTreeSet<_> =
            claims.iter().filter(|(goal, _)| matches!(goal, Goal::Near { .. })).map(|(_, index)| index).collect();
        self.climbing.extend(nearer.into_iter().map(|index| Rc::clone(&cases[index])));
        self.climbing.drain(..self.climbing.len().saturating_sub(CLIMBERS));
        self.fresh.extend(cases.into_values());
        self.fresh.drain(..self.fresh.len().saturating_sub(256));
        self.pools = Default::default();
        let mut pooled = BTreeSet::new();
        for (&(side, goal), case) in &self.holders {
            let pool = match goal {
                Goal::Way { .. } | Goal::Route { .. } => 0,
                Goal::Near { address, .. } => {
                    1 + usize::from(
                        self.holders.contains_key(&(side, Goal::Near { address, approach: Approach::Equal })),
                    )
                }
                Goal::Entry { .. } => 3,
            };
            if pooled.insert((pool, Rc::as_ptr(case))) {
                self.pools[pool].push(Rc::clone(case));
            }
        }
    }

    pub(super) fn pick(&self, rng: &mut Rng) -> Option<&Case> {
        let mut draw = || {
            let pool = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3][rng.usize(..13)];
            let climbing = (rng.u32(..6) == 0).then_some(&self.climbing);
            let case =
                climbing.into_iter().chain(&self.pools[pool..]).chain(&self.pools).find_map(|pool| rng.choice(pool))?;
            Some((&**case, rng.usize(..=case::size(case)) <= CHEAP_BYTES))
        };
        let (first, cheap) = draw()?;
        Some(if cheap { first } else { draw()?.0 })
    }

    /// Each case once, the shortest first.
    pub(super) fn cases(&self) -> Vec<&Case> {
        let cases: BTreeSet<(usize, &Case)> = self.holders.values().map(|case| (case::size(case), &**case)).collect();
        cases.into_iter().map(|(_, case)| case).collect()
    }

    /// For each way of a condition that either side took, the case that took it the fewest times.
    pub(super) fn ways(&self) -> BTreeMap<(usize, u64, u32), &Case> {
        let ways = self.holders.iter().rev().filter_map(|(&(side, goal), case)| match goal {
            Goal::Way { address, way, .. } => Some(((side, address, way), &**case)),
            _ => None,
        });
        ways.collect()
    }
}
