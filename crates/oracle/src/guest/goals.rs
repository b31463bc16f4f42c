//! Keeps the best that any case has done towards each goal.

use std::collections::{BTreeMap, BTreeSet};

use super::copy::{Site, WayId};
use super::process::Logged;
use crate::function::wire::{Approach, Comparison, Goal};

const APPROACHES: [Approach; 4] = [Approach::Below, Approach::Above, Approach::Bits, Approach::Equal];
const BUCKETS: usize = 24;
const ROUTE_BITS: u32 = 12;
const LONG_ROUTE: u64 = 64;
/// Of each site's comparisons in one call, this many of the first and of the last are reported.
const FIRST_TURNS: i32 = 24;
const LAST_TURNS: i32 = 2;

/// A distance, then a cost. Less is better.
type Best = (u64, u64);
const UNREACHED: Best = (u64::MAX, u64::MAX);

#[derive(Default)]
pub(super) struct Goals {
    ways: Vec<[u64; BUCKETS]>,
    routes: Vec<u64>,
    sites: Vec<[Best; 4]>,
    /// For each load, the addresses of the constants that it was the first to read.
    pub reads: BTreeMap<u64, BTreeSet<u64>>,
    pub claims: BTreeMap<Goal, usize>,
}

/// Small counts apart, so that a loop which matches one more byte is progress.
fn bucket(times: u32) -> usize {
    if times <= 16 { times as usize - 1 } else { (14 + times.ilog2() as usize / 2).min(BUCKETS - 1) }
}

/// A case that is only a little cheaper is not worth the exchange.
fn cheaper(cost: u64, best: u64) -> bool {
    cost < best - best / 4
}

fn operands(site: Site, logged: &Logged) -> (u64, u64) {
    let (left, right) = if site.masked { (logged.left & logged.right, 0) } else { (logged.left, logged.right) };
    (site.scalar.wrap(left), site.scalar.wrap(right))
}

impl Goals {
    pub(super) fn seen(&self, way: usize) -> bool {
        self.ways.get(way).is_some_and(|buckets| buckets.iter().any(|cost| *cost != u64::MAX))
    }

    /// `taken` has the index of each way that the case took, and how many times. `cost` is about what it took to run.
    pub(super) fn credit_ways(
        &mut self,
        ways: &[WayId],
        base: u64,
        last_way: u64,
        taken: impl Iterator<Item = (usize, u32)> + Clone,
        (case, cost): (usize, u64),
    ) {
        self.ways.resize(ways.len(), [u64::MAX; BUCKETS]);
        self.routes.resize(1 << ROUTE_BITS, u64::MAX);
        // A short call also counts its length, in half octaves, so that one more turn of a parser's loop is progress.
        let decisions: u64 = taken.clone().map(|(_, times)| u64::from(times)).sum();
        let ending = last_way << 8 | u64::from(decisions.clamp(1, LONG_ROUTE).pow(2).ilog2());
        for (index, times) in taken {
            let hash = (ending << 32 | index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - ROUTE_BITS);
            if cheaper(cost, self.routes[hash as usize]) {
                self.routes[hash as usize] = cost;
                self.claims.insert(Goal::Route { hash: hash as u16 }, case);
            }
            let best = &mut self.ways[index][bucket(times)];
            if cheaper(cost, *best) {
                *best = cost;
                let (address, way) = ways[index];
                self.claims
                    .insert(Goal::Way { address: address.wrapping_sub(base), way, times: bucket(times) as u8 }, case);
            }
        }
    }

    pub(super) fn credit_comparisons(&mut self, sites: &[Site], base: u64, log: &[Logged], (case, cost): (usize, u64)) {
        self.sites.resize(sites.len(), [UNREACHED; 4]);
        for logged in log {
            let (Some(&site), Some(bests)) =
                (sites.get(logged.site as usize), self.sites.get_mut(logged.site as usize))
            else {
                continue;
            };
            let (left, right) = operands(site, logged);
            let gap = match site.scalar {
                float if float.is_float() => {
                    (float.rank(left) - float.rank(right)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
                }
                int => int.wrap(left.wrapping_sub(right)) as i64,
            };
            let mut approach = |approach: Approach, distance: u64| {
                let best = &mut bests[approach as usize];
                if distance < best.0 || (distance == best.0 && cheaper(cost, best.1)) {
                    *best = (distance, cost);
                    self.claims.insert(Goal::Near { address: site.address.wrapping_sub(base), approach }, case);
                }
            };
            approach(APPROACHES[if gap == 0 { 3 } else { usize::from(gap > 0) }], gap.unsigned_abs());
            approach(Approach::Bits, (left ^ right).count_ones().into());
        }
    }
}

/// In order, thinned to each site's first and last turns.
pub(super) fn thinned(sites: &[Site], log: &[Logged]) -> Vec<Comparison> {
    let log = || log.iter().filter_map(|logged| Some((logged, *sites.get(logged.site as usize)?)));
    let mut turns = vec![(0, 0); sites.len()];
    for (logged, _) in log() {
        turns[logged.site as usize].1 += 1;
    }
    let kept = log().filter_map(|(logged, site)| {
        let (done, total) = &mut turns[logged.site as usize];
        let turn = if *done < FIRST_TURNS { *done } else { *done - *total };
        *done += 1;
        let (left, right) = operands(site, logged);
        (turn >= -LAST_TURNS).then_some(Comparison { site: logged.site as u32, turn, scalar: site.scalar, left, right })
    });
    kept.take(1024).collect()
}
