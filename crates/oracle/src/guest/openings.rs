//! Which ways of a function's conditions its arguments' ranges leave open, and what that excuses.

use std::collections::{BTreeMap, BTreeSet};

use super::copy::WayId;
use super::goals::Goals;
use super::interval::Known;
use super::state::State;
use crate::function::signature::{Domain, Kind, Param, Signature};
use crate::function::solver::ADDRESSES;
use crate::function::wire::Standing;

const MAX_INSTRUCTIONS: usize = 30_000;
const JOINS_BEFORE_WIDENING: u32 = 6;

/// What can happen.
#[derive(Default)]
pub(super) struct Open {
    pub instructions: BTreeSet<u64>,
    pub ways: BTreeSet<WayId>,
    /// Conditions whose two sides can be equal.
    pub ties: BTreeSet<u64>,
    /// The lowest and highest address that a load with a bounded index reads.
    pub reads: BTreeMap<u64, (u64, u64)>,
}

/// What is known of each argument: by its type and whether it is a length, and then by its domain.
pub(super) fn arguments(signature: &Signature, domains: bool) -> Vec<(bool, Known)> {
    let argument = |(index, param): (usize, &Param)| {
        let scalar = param.kind.scalar();
        let (low, high) = match (param.kind, param.domain.filter(|_| domains)) {
            (kind, _) if kind.is_nullable() => (0, ADDRESSES.1),
            (Kind::Buffer { .. } | Kind::Text { .. }, _) => ADDRESSES,
            (_, Some(Domain::Float(low, high))) => return (true, Known::Float { low, high, bytes: scalar.size() }),
            (_, Some(Domain::Int(low, high))) => (low, high),
            _ if scalar.is_float() => return (true, Known::Nothing),
            _ if signature.measures(index).is_some() => (0, scalar.limits().1.min(ADDRESSES.1)),
            // A compiler drops the tests that a type rules out. One that is left shows that the type is another.
            _ => return (false, Known::Nothing),
        };
        (false, Known::between(low, high, 8))
    };
    signature.params.iter().enumerate().map(argument).collect()
}

/// What is open to any arguments at all, to those of the signature, and to those of the domains.
pub(super) struct Openings(pub [Open; 3]);

impl Openings {
    /// `None` if a case did what the analysis ruled out: then it does not fit this code, and excuses nothing.
    pub(super) fn borne_out(all: [Open; 3], ways: &[WayId], goals: &Goals) -> Option<Self> {
        let mut seen = ways.iter().enumerate().filter(|(index, _)| goals.seen(*index));
        seen.all(|(_, way)| all.iter().all(|open| open.ways.contains(way))).then_some(Self(all))
    }

    pub(super) fn standing(&self, way: WayId) -> Standing {
        let Self([free, typed, bounded]) = self;
        let rules_out = |open: &Open| {
            let unreached = free.instructions.contains(&way.0) && !open.instructions.contains(&way.0);
            !open.ways.contains(&way) && (free.ways.contains(&way) || unreached)
        };
        match () {
            () if rules_out(typed) => Standing::BySignature,
            () if rules_out(bounded) => Standing::ByDomain,
            () if !free.ways.contains(&way) => Standing::Dead,
            () => Standing::Missed,
        }
    }

    pub(super) fn rules_out(&self, address: u64) -> bool {
        self.0[0].instructions.contains(&address) && !self.0[2].instructions.contains(&address)
    }
}

/// Carries states along the code, from `arrivals`, until none changes. `step` is given an instruction and the state
/// before it, and gives the states that leave it. `None` if the code is too large.
pub(super) fn settle<Node>(
    nodes: &BTreeMap<u64, Node>,
    mut arrivals: Vec<(u64, State)>,
    mut step: impl FnMut(&Node, State, &mut Open) -> Vec<(u64, State)>,
) -> Option<Open> {
    if nodes.len() > MAX_INSTRUCTIONS {
        return None;
    }
    let mut states = BTreeMap::<u64, (State, u32)>::new();
    let mut pending = BTreeSet::new();
    let mut open = Open::default();
    loop {
        for (address, state) in arrivals.into_iter().filter(|(address, _)| nodes.contains_key(address)) {
            if let Some((old, joins)) = states.get_mut(&address) {
                let joined = old.join(&state, *joins >= JOINS_BEFORE_WIDENING);
                if joined == *old {
                    continue;
                }
                (*old, *joins) = (joined, *joins + 1);
            } else {
                states.insert(address, (state, 0));
            }
            pending.insert(address);
        }
        let Some(address) = pending.pop_first() else { return Some(open) };
        open.instructions.insert(address);
        arrivals = step(&nodes[&address], states[&address].0.clone(), &mut open);
    }
}
