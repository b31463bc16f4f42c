//! Works out which values are pointers, and which term of each address is its base.

use super::classes::Nature;
use super::solve::Stage;
use super::uses::Spot;
use super::{Address, Flow, Solver};

impl Solver<'_> {
    /// Takes the base out of the terms of what is surely an address. False if it cannot be told yet.
    fn choose_base(&mut self, address: &mut Address) -> bool {
        if address.base.is_some() {
            return true;
        }
        let mut candidates = Vec::new();
        for (place, term) in address.terms.iter().enumerate() {
            if let (Some(node), 1) = *term {
                candidates.push((self.nodes.nature(node), place, node));
            }
        }
        let open: Vec<_> = candidates.iter().filter(|(nature, ..)| *nature == Nature::Unknown).collect();
        let chosen = match (candidates.iter().find(|(nature, ..)| *nature == Nature::Pointer), &open[..]) {
            (Some(pointer), _) | (None, &[pointer]) => Some(pointer),
            _ if candidates.len() == 1 => candidates.first(),
            _ if self.stage == Stage::Guesses => open.first().copied().or(candidates.first()),
            _ => None,
        };
        let Some(&(_, place, node)) = chosen else { return false };
        address.terms.remove(place);
        address.base = Some(node);
        self.nodes.values[node].nature = Nature::Pointer;
        if !address.factors().any(|times| times == -1) {
            for node in address.terms.iter().filter_map(|(node, _)| *node) {
                self.nodes.suppose(node, Nature::Number);
            }
        }
        true
    }

    pub(super) fn place_accesses(&mut self) -> bool {
        let mut is_changed = false;
        for mut access in std::mem::take(&mut self.accesses) {
            if self.choose_base(&mut access.address)
                && let Some(base) = access.address.base
            {
                let spot = Spot::new(access.address.constant, access.address.factors(), access.sort);
                self.nodes.class_mut(base).uses.add(spot, access.node, access.way);
                is_changed = true;
            } else {
                self.accesses.push(access);
            }
        }
        is_changed
    }

    pub(super) fn spread_natures(&mut self) -> bool {
        let mut is_changed = false;
        let mut flows = std::mem::take(&mut self.flows);
        for flow in &mut flows {
            is_changed |= self.spread_nature(flow);
        }
        self.flows = flows;
        is_changed
    }

    fn spread_nature(&mut self, Flow { to, from, .. }: &mut Flow) -> bool {
        let with = |times: i64, nature: Nature| {
            let terms = from.terms.iter().filter(|(_, own)| *own == times);
            terms.filter_map(|(node, _)| *node).filter(|node| self.nodes.nature(*node) == nature).collect::<Vec<_>>()
        };
        let [added, taken] = [1, -1].map(|times| with(times, Nature::Pointer).len());
        let [open, open_taken] = [1, -1].map(|times| with(times, Nature::Unknown));
        let pointers = added + usize::from(from.base.is_some());
        let is_null = from.base.is_none() && from.is_copy();
        match self.nodes.nature(*to) {
            _ if is_null => false,
            Nature::Unknown
                if pointers > taken && (open_taken.is_empty() || self.stage == Stage::Guesses && pointers > 1) =>
            {
                self.nodes.suppose(*to, Nature::Pointer)
            }
            Nature::Unknown if pointers <= taken && open.is_empty() => self.nodes.suppose(*to, Nature::Number),
            Nature::Pointer if from.base.is_none() && (pointers > taken || !open.is_empty()) => self.choose_base(from),
            // A difference of two pointers, or a sum of numbers.
            Nature::Number => match (pointers, taken, &open[..], &open_taken[..]) {
                (1, 0, [], [other]) | (0, 1, [other], []) => self.nodes.suppose(*other, Nature::Pointer),
                (0, 0, [first, ..], []) => self.nodes.suppose(*first, Nature::Number),
                _ => false,
            },
            _ => false,
        }
    }

    pub(super) fn share_nature(&mut self, nodes: &[usize]) -> bool {
        let has = |nature: Nature| nodes.iter().any(|node| self.nodes.nature(*node) == nature);
        let nature = match (has(Nature::Pointer), has(Nature::Number)) {
            (true, false) => Nature::Pointer,
            (false, true) => Nature::Number,
            _ => return false,
        };
        let mut is_changed = false;
        for node in nodes {
            is_changed |= self.nodes.suppose(*node, nature);
        }
        is_changed
    }
}
