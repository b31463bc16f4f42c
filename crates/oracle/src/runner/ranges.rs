//! Works out which ways of a function's conditions its arguments' ranges leave open.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::InstructionInfoFactory;

use super::conditions;
use super::flow::{Callee, Flow, Step};
use super::interval::Known;
use super::module::Module;
use super::state::{SYSTEM_V, State};
use super::traced::WayId;

pub(crate) const MAX_INSTRUCTIONS: usize = 30_000;
pub(crate) const JOINS_BEFORE_WIDENING: u32 = 6;

/// What can happen.
#[derive(Default)]
pub(crate) struct Open {
    pub instructions: BTreeSet<u64>,
    pub ways: BTreeSet<WayId>,
    /// Conditions whose two sides can be equal.
    pub ties: BTreeSet<u64>,
    /// The lowest and highest address that a load with a bounded index reads, and its scale.
    pub reads: BTreeMap<u64, (u64, u64, u64)>,
}

/// `arguments` has, for each parameter, whether it is a float and what is known of it.
/// `None` if the function is too large to analyse.
pub(super) fn analyse(module: &Module, flow: &Flow, arguments: &[(bool, Known)]) -> Option<Open> {
    if flow.nodes.len() > MAX_INSTRUCTIONS {
        return None;
    }
    let entry = State::with_arguments(arguments);
    let (mut states, mut pending) = (BTreeMap::<u64, (State, u32)>::new(), BTreeSet::new());
    let mut arrivals: Vec<_> =
        flow.roots.iter().map(|root| (*root, State::unknown(&SYSTEM_V))).chain([(module.entry, entry)]).collect();
    let (mut open, mut factory) = (Open::default(), InstructionInfoFactory::new());
    let constants = |at: u64, size: usize| {
        let bytes = Some(module.read(at, size)).filter(|read| module.constants.contains(&at) && read.len() == size)?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    };
    loop {
        for (address, state) in arrivals.drain(..).filter(|(address, _)| flow.nodes.contains_key(address)) {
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
        let (node, mut state) = (&flow.nodes[&address], states[&address].0.clone());
        let instruction = &node.instruction;
        open.instructions.insert(address);
        open.reads.remove(&address);
        open.reads.extend(state.indexed_read(instruction).map(|read| (address, read)));
        let mut ways = [Some(state.clone()), Some(state.clone())];
        if let Some(nibble) = conditions::nibble(instruction) {
            ways = [state.given(nibble ^ 1), state.given(nibble)];
            open.ties.extend(state.may_tie().then_some(address));
        }
        open.ways.extend((0..).zip(&ways).filter(|(_, state)| state.is_some()).map(|(way, _)| (address, way)));
        match &node.step {
            Step::Branch(target) if instruction.is_jcc_short_or_near() => {
                arrivals.extend(
                    [instruction.next_ip(), *target].into_iter().zip(ways).filter_map(|(to, state)| Some((to, state?))),
                );
                continue;
            }
            Step::Table(targets) => open.ways.extend((0..targets.len() as u32).map(|way| (address, way))),
            Step::Leave { to, call: true, .. } => {
                if let Callee::Local(callee) = to {
                    arrivals.push((*callee, state.for_callee(State::start(&SYSTEM_V))));
                }
                state.after_call();
            }
            _ => state.apply(instruction, &constants, &mut factory),
        }
        arrivals.extend(node.successors().into_iter().map(|next| (next, state.clone())));
    }
}
