//! Works out which values are pointers, and which of them have one type.

use std::collections::{BTreeMap, HashSet};

use super::classes::{Class, Nature};
use super::uses::{Spot, Usage, Uses};
use super::{Address, Flow, Link, Solver};
use crate::path::{Fit, Goal, Step};
use crate::sum::common_divisor;
use crate::tree::Sort;
use crate::types::Type;

/// Each stage goes round until nothing changes, or so often.
const MOST_ROUNDS: usize = 24;

/// The surer steps are taken first, until they give no more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Copies,
    /// A pointer plus something is of its type, or of a field's.
    Steps,
    /// Of two terms that could each be the pointer, the first is.
    Guesses,
}

/// Two classes that did not agree, with how many spots each had.
type Refused = HashSet<[usize; 4]>;

impl Address {
    fn factors(&self) -> impl Iterator<Item = i64> {
        self.terms.iter().map(|(_, times)| *times)
    }

    fn is_copy(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }
}

impl Solver<'_> {
    pub(super) fn solve(&mut self) {
        let mut refused = Refused::new();
        for stage in [Stage::Copies, Stage::Steps, Stage::Guesses] {
            for _ in 0..MOST_ROUNDS {
                let mut is_changed = self.place_accesses(stage);
                while self.spread_natures(stage) {
                    is_changed = true;
                }
                is_changed |= self.join_fields(&mut refused);
                is_changed |= self.join_flows(stage, &mut refused);
                if !is_changed {
                    break;
                }
            }
        }
        self.adopt_callers();
        self.add_inner_uses();
        self.spread_votes();
    }

    /// Takes the base out of the terms of what is surely an address. False if it cannot be told yet.
    fn choose_base(&mut self, address: &mut Address, stage: Stage) -> bool {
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
            _ if stage == Stage::Guesses => open.first().copied().or(candidates.first()),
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

    fn place_accesses(&mut self, stage: Stage) -> bool {
        let mut is_changed = false;
        for mut access in std::mem::take(&mut self.accesses) {
            if self.choose_base(&mut access.address, stage)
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

    fn spread_natures(&mut self, stage: Stage) -> bool {
        let mut is_changed = false;
        let mut flows = std::mem::take(&mut self.flows);
        for flow in &mut flows {
            is_changed |= self.spread_nature(flow, stage);
        }
        self.flows = flows;
        is_changed
    }

    fn spread_nature(&mut self, Flow { to, from, .. }: &mut Flow, stage: Stage) -> bool {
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
            Nature::Unknown if pointers > taken && (open_taken.is_empty() || stage == Stage::Guesses && pointers > 1) => {
                self.nodes.suppose(*to, Nature::Pointer)
            }
            Nature::Unknown if pointers <= taken && open.is_empty() => self.nodes.suppose(*to, Nature::Number),
            Nature::Pointer if from.base.is_none() && (pointers > taken || !open.is_empty()) => {
                self.choose_base(from, stage)
            }
            // A difference of two pointers, or a sum of numbers.
            Nature::Number => match (pointers, taken, &open[..], &open_taken[..]) {
                (1, 0, [], [other]) | (0, 1, [other], []) => self.nodes.suppose(*other, Nature::Pointer),
                (0, 0, [first, ..], []) => self.nodes.suppose(*first, Nature::Number),
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether most of `uses` are of fields or elements of `kind`.
    fn fits(&self, uses: &Uses, kind: &Type) -> bool {
        let mut total = 0;
        let mut missed = 0;
        for (spot, _) in uses.spots.iter().filter(|(_, usage)| usage.is_firm) {
            let factors: Vec<_> = spot.strides.iter().map(|stride| stride.cast_signed()).collect();
            let path = self.types().path(kind, spot.offset, &factors, Goal::Value { sort: spot.sort, is_pointer: false });
            total += 1;
            missed += usize::from(path.is_none_or(|path| path.fit == Fit::Wider && path.steps.is_empty()));
        }
        let size = self.types().size(kind).max(1);
        3 * missed <= total && (uses.step.is_multiple_of(size) || total > 0)
    }

    fn agree(&self, [a, b]: [&Class; 2], step: u64) -> bool {
        let has_spots = |class: &Class| !class.uses.spots.is_empty();
        match (&a.known, &b.known) {
            (Some(ours), Some(theirs)) => ours == theirs,
            (Some(_), None) => self.agree([b, a], step),
            (None, Some(known)) => {
                !a.is_open_record && (a.called.is_none() || matches!(known, Type::Function(_))) && self.fits(&a.uses, known)
            }
            _ if a.is_open_record && b.is_open_record => false,
            _ if a.called.is_some() && has_spots(b) || b.called.is_some() && has_spots(a) => false,
            _ => a.uses.outline().agrees(&b.uses.outline(), step),
        }
    }

    /// True if two classes became one.
    fn unite(&mut self, pair: [usize; 2], step: u64, refused: &mut Refused) -> bool {
        let [a, b] = pair.map(|node| self.nodes.leader(node));
        let is_free = |node: usize| self.nodes.is_pointer(node) && !self.nodes.values[node].is_object;
        if a == b || !pair.into_iter().all(is_free) {
            return false;
        }
        let classes = [a, b].map(|node| self.nodes.class(node));
        let attempt = [a, b, classes[0].uses.spots.len(), classes[1].uses.spots.len()];
        if step == 0 && refused.contains(&attempt) || !self.agree(classes, step) {
            refused.extend((step == 0).then_some(attempt));
            return false;
        }
        self.nodes.merge(a, b);
        true
    }

    /// The values of one field have one type.
    fn join_fields(&mut self, refused: &mut Refused) -> bool {
        let mut is_changed = false;
        for leader in 0..self.nodes.values.len() {
            let class = self.nodes.class(leader);
            if self.nodes.leader(leader) != leader || class.uses.spots.is_empty() {
                continue;
            }
            if let Some(known) = class.known.clone() {
                is_changed |= self.tie_to_fields(leader, &known);
                continue;
            }
            let period = if self.nodes.values[leader].is_object { None } else { class.uses.outline().period() };
            let mut fields = BTreeMap::<i64, Vec<usize>>::new();
            for (spot, usage) in class.uses.spots.iter().filter(|(spot, _)| spot.sort == Sort::Integer(self.types().word)) {
                let offset = period.map_or(spot.offset, |period| spot.folded(0, period).offset);
                fields.entry(offset).or_default().extend(&usage.nodes);
            }
            for nodes in fields.into_values() {
                is_changed |= self.join_field(&nodes, refused);
            }
        }
        is_changed
    }

    fn join_field(&mut self, nodes: &[usize], refused: &mut Refused) -> bool {
        /// A field that holds pointers of more types than this is not searched for the right one.
        const MOST_TYPES: usize = 8;
        let has = |nature: Nature| nodes.iter().any(|node| self.nodes.nature(*node) == nature);
        let nature = match (has(Nature::Pointer), has(Nature::Number)) {
            (true, false) => Nature::Pointer,
            (false, true) => Nature::Number,
            _ => Nature::Unknown,
        };
        let mut is_changed = false;
        let mut firsts: Vec<usize> = Vec::new();
        for node in nodes {
            is_changed |= self.nodes.suppose(*node, nature);
            if !self.nodes.is_pointer(*node) || firsts.iter().any(|it| self.nodes.leader(*it) == self.nodes.leader(*node)) {
                continue;
            }
            if firsts.iter().any(|first| self.unite([*first, *node], 0, refused)) {
                is_changed = true;
            } else if firsts.len() < MOST_TYPES {
                firsts.push(*node);
            }
        }
        is_changed
    }

    /// Makes each value that is read or written through a class flow from the type of its field.
    fn tie_to_fields(&mut self, leader: usize, known: &Type) -> bool {
        let mut loose = Vec::new();
        for (spot, usage) in &self.nodes.class(leader).uses.spots {
            let nodes = usage.nodes.iter().filter(|node| !self.nodes.values[**node].is_tied);
            loose.extend(nodes.map(|node| (spot.clone(), *node)));
        }
        for (spot, node) in &loose {
            self.nodes.values[*node].is_tied = true;
            let factors: Vec<_> = spot.strides.iter().map(|stride| stride.cast_signed()).collect();
            let goal = Goal::Value { sort: spot.sort, is_pointer: self.nodes.is_pointer(*node) };
            let Some(path) = self.types().path(known, spot.offset, &factors, goal).filter(|it| it.fit < Fit::Wider) else {
                continue;
            };
            let field = self.stated(&path.kind);
            self.nodes.values[*node].votes += self.nodes.values[field].votes;
            if let Some(Step::Field(record, place)) = path.steps.last() {
                let name = &self.types().records[*record].fields[*place].name;
                if !name.starts_with("field_") && !name.starts_with("at_") {
                    self.nodes.values[*node].name = Some(name.clone());
                }
            }
            if spot.sort == Sort::Integer(self.types().word) {
                let from = Address { terms: vec![(Some(field), 1)], ..Address::default() };
                self.flows.push(Flow { to: *node, from, link: Link::Copy });
            }
        }
        !loose.is_empty()
    }

    fn join_flows(&mut self, stage: Stage, refused: &mut Refused) -> bool {
        let mut is_changed = false;
        let flows = std::mem::take(&mut self.flows);
        for Flow { to, from, link } in &flows {
            let Some(base) = from.base.filter(|_| self.nodes.is_pointer(*to)) else { continue };
            let is_generic = match link {
                Link::Copy => false,
                Link::Argument => !self.nodes.class(*to).has_shape(),
                Link::Result => !self.nodes.class(base).has_shape(),
            };
            if is_generic {
                continue;
            }
            if from.is_copy() && !self.nodes.values[base].is_object {
                is_changed |= self.unite([*to, base], 0, refused);
            } else if self.nodes.leader(base) == self.nodes.leader(*to) {
                self.take_step(base, from);
            } else if stage > Stage::Copies {
                is_changed |= self.join_step(*to, base, from, refused);
            }
        }
        self.flows = flows;
        is_changed
    }

    fn take_step(&mut self, base: usize, from: &Address) {
        let uses = &mut self.nodes.class_mut(base).uses;
        uses.step = from.factors().chain([from.constant]).map(i64::unsigned_abs).fold(uses.step, common_divisor);
    }

    /// `to` is `base` plus something: another element of its array, or a part of what it points to.
    fn join_step(&mut self, to: usize, base: usize, from: &Address, refused: &mut Refused) -> bool {
        if let Some(known) = self.nodes.class(base).known.clone() {
            return self.adopt_part(to, &known, from);
        }
        let [ours, theirs] = [to, base].map(|node| self.nodes.class(node).uses.outline());
        let stride = from.factors().map(i64::unsigned_abs).fold(0, common_divisor);
        let known_size = self.nodes.class(to).known.as_ref().map_or(0, |kind| self.types().size(kind));
        let step = match theirs.period() {
            Some(period) => common_divisor(period, stride),
            None if stride > 0 => stride,
            // Both are used alike, within the one step.
            None if !ours.spots.is_empty() && ours.spots.iter().any(|spot| theirs.spots.contains(spot)) => {
                let reach = theirs.spots.iter().map(|spot| spot.offset.unsigned_abs() + spot.size).max();
                let distance = from.constant.unsigned_abs();
                if reach.is_some_and(|reach| reach <= distance) { distance } else { ours.period().unwrap_or(0) }
            }
            None if known_size == 1 && theirs.spots.is_empty() => 1,
            None => 0,
        };
        let is_element = step > 0 && from.constant.unsigned_abs().is_multiple_of(step);
        let is_joined = is_element && self.unite([to, base], step, refused);
        if is_joined {
            self.take_step(base, from);
        }
        is_joined
    }

    /// Gives `to` the type of what starts at its address, if its uses allow.
    fn adopt_part(&mut self, to: usize, whole: &Type, from: &Address) -> bool {
        let class = self.nodes.class(to);
        if class.known.is_some() || class.called.is_some() || class.is_open_record {
            return false;
        }
        let factors: Vec<_> = from.factors().collect();
        let outermost = Type::Spelled(String::new());
        let first = class.uses.spots.keys().find(|spot| spot.offset == 0).map(|spot| spot.sort);
        let goals = [Some(Goal::Start(&outermost)), first.map(|sort| Goal::Value { sort, is_pointer: false })];
        for goal in goals.into_iter().flatten() {
            let Some(path) = self.types().path(whole, from.constant, &factors, goal) else { continue };
            let is_block = matches!(path.kind, Type::Record(record) if self.program.blocks.iter().any(|it| it.0 == record));
            if !is_block && !matches!(path.kind, Type::Function(_)) && self.fits(&class.uses, &path.kind) {
                self.nodes.class_mut(to).known = Some(path.kind);
                return true;
            }
        }
        false
    }

    /// A parameter or a result that is only handed on has its callers' type, if they all have one.
    fn adopt_callers(&mut self) {
        let mut others = BTreeMap::<usize, Vec<usize>>::new();
        for Flow { to, from, link } in &self.flows {
            let Some(base) = from.base.filter(|_| self.nodes.is_pointer(*to) && *link != Link::Copy) else { continue };
            let [own, other] = if *link == Link::Argument { [*to, base] } else { [base, *to] };
            if !self.nodes.class(own).has_shape() && self.nodes.class(other).has_shape() {
                let is_plain = from.is_copy() && !self.nodes.values[other].is_object;
                others.entry(self.nodes.leader(own)).or_default().push(if is_plain { other } else { own });
            }
        }
        for (own, others) in others {
            if others.iter().all(|other| self.nodes.leader(*other) == self.nodes.leader(others[0])) {
                self.nodes.merge(own, others[0]);
            }
        }
    }

    /// What is used through a pointer into something is a part of that.
    fn add_inner_uses(&mut self) {
        for Flow { to, from, .. } in std::mem::take(&mut self.flows) {
            let Some(base) = from.base else { continue };
            let is_copy = from.is_copy() && !self.nodes.values[base].is_object;
            if is_copy || self.nodes.leader(base) == self.nodes.leader(to) || self.nodes.class(base).known.is_some() {
                continue;
            }
            let inner = &self.nodes.class(to).uses;
            let outline = inner.outline();
            let period = outline.period();
            let is_scalar = outline.spots.iter().all(|spot| period.map_or(spot.offset == 0, |period| spot.size == period));
            let mut added = Uses::default();
            added.mark(from.constant);
            if is_scalar || !from.terms.is_empty() {
                let inner = period.map_or_else(|| inner.clone(), |period| inner.folded(period));
                for (spot, usage) in inner.spots.into_iter().filter(|(_, usage)| usage.is_firm) {
                    let strides = spot.strides.iter().chain(&period).map(|stride| stride.cast_signed());
                    let spot = Spot::new(from.constant.wrapping_add(spot.offset), from.factors().chain(strides), spot.sort);
                    // One value speaks for all, so that the work stays in step with the code.
                    added.spots.insert(spot, Usage { nodes: usage.nodes[..1].to_vec(), ..usage });
                }
            }
            if self.nodes.values[base].is_object || self.nodes.class(base).uses.outline().period().is_none() {
                self.nodes.class_mut(base).uses.absorb(&added);
            }
        }
    }

    /// A number that nothing reads by its sign takes that of its neighbours. Names go the same way.
    fn spread_votes(&mut self) {
        const ROUNDS: usize = 3;
        for _ in 0..ROUNDS {
            let before: Vec<_> = self.nodes.values.iter().map(|value| value.votes).collect();
            for [a, b] in self.neighbours.iter().copied() {
                for [to, from] in [[a, b], [b, a]] {
                    if before[to] == 0 {
                        self.nodes.values[to].votes += before[from].signum();
                    }
                }
                if self.nodes.values[b].is_tied && self.nodes.values[a].name.is_none() {
                    self.nodes.values[a].name = self.nodes.values[b].name.clone();
                }
            }
        }
    }
}
