//! How the original took to the inputs of one command line. Two programs that reject everything agree, and show nothing.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::invocation::{End, Invocation, Ran};
use crate::{Program, Spot, SpotKind};

/// Fewer than one input in this many is nearly none.
const FEW: usize = 10;

/// Of different inputs: chance gives the empty one again and again.
#[derive(Clone, Default)]
pub(super) struct Tally {
    inputs: HashSet<u64>,
    accepted: usize,
    results: HashMap<u64, usize>,
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Tally {
    pub(super) fn add(&mut self, case: &Invocation, ran: &Ran) {
        if self.inputs.insert(hash((&case.args, &case.stdin, &case.files))) {
            self.accepted += usize::from(ran.end == End::Status(0));
            *self.results.entry(hash(ran)).or_default() += 1;
        }
    }

    pub(super) fn spot(&self, line: &str, program: &Program) -> Option<Spot> {
        let all = self.inputs.len();
        let alike = self.results.values().copied().max().unwrap_or(0);
        let for_files = !program.samples.is_empty() || program.round_trip.is_some();
        let what = if self.accepted * FEW < all {
            format!("rejected nearly every input to {line:?}: it accepted {} of {all}", self.accepted)
        } else if for_files && all >= FEW && (all - alike) * FEW < all {
            format!("gave one and the same result for {alike} of {all} inputs to {line:?}, so it may be rejecting them")
        } else {
            return None;
        };
        let advice = match program.samples.is_empty() {
            true if line.contains('{') && !line.contains("{file") => {
                "narrow the holes to what it accepts, or give --cases; if it reads its input, give --samples"
            }
            true => "give real files with --samples",
            false => "add varied samples",
        };
        Some(Spot::new(SpotKind::Unmeasured, format!("the original {what}; {advice}")))
    }
}
