//! Works out which pointers have one type.

use std::collections::{BTreeMap, HashSet};

use super::classes::{Class, Nature};
use super::uses::Uses;
use super::{Address, Flow, Link, Solver};
use crate::path::{Fit, Goal, Step};
use crate::sum::common_divisor;
use crate::tree::Sort;
use crate::types::Type;

/// Each stage goes round until nothing changes, or so often.
const MOST_ROUNDS: usize = 24;

/// The surer steps are taken first, until they give no more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Within a function.
    Copies,
    /// A pointer plus something is of its type.
    Steps,
    Calls,
    /// What goes into a field comes out of it. A union makes that untrue, so the classes must be well known by then.
    Fields,
    /// A stated type is taken on. By now a class has all the uses that could speak against it.
    Stated,
    /// Of two terms that could each be the pointer, the first is.
    Guesses,
    /// Structs that look alike are one.
    Likeness,
}

/// Two classes that did not agree, with how many spots each had.
pub(super) type Refused = HashSet<[usize; 4]>;

impl Address {
    pub(super) fn factors(&self) -> impl Iterator<Item = i64> {
        self.terms.iter().map(|(_, times)| *times)
    }

    pub(super) fn is_copy(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }
}

impl Solver<'_> {
    pub(super) fn solve(&mut self) {
        let mut refused = Refused::new();
        for stage in [Stage::Copies, Stage::Steps, Stage::Calls, Stage::Fields] {
            self.settle(stage, &mut refused);
        }
        self.settle_likeness(Stage::Fields, &mut refused);
        self.settle(Stage::Stated, &mut refused);
        self.settle(Stage::Guesses, &mut refused);
        self.settle_likeness(Stage::Guesses, &mut refused);
        self.adopt_callers();
        self.add_inner_uses();
        self.spread_votes();
    }

    /// Joins the structs that look alike, and settles what follows from that at `stage`.
    fn settle_likeness(&mut self, stage: Stage, refused: &mut Refused) {
        for _ in 0..MOST_ROUNDS {
            self.stage = Stage::Likeness;
            if !self.join_alike(refused) {
                break;
            }
            self.settle(stage, refused);
        }
    }

    fn settle(&mut self, stage: Stage, refused: &mut Refused) {
        self.stage = stage;
        for _ in 0..MOST_ROUNDS {
            let mut is_changed = self.place_accesses();
            while self.spread_natures() {
                is_changed = true;
            }
            is_changed |= self.join_fields(refused);
            is_changed |= self.join_flows(refused);
            if !is_changed {
                break;
            }
        }
    }

    /// Whether most of `uses` are of fields or elements of `kind`.
    pub(super) fn fits(&self, uses: &Uses, kind: &Type) -> bool {
        let mut total = 0;
        let mut missed = 0;
        for (spot, _) in uses.spots.iter().filter(|(_, usage)| usage.is_firm) {
            let factors: Vec<_> = spot.strides.iter().map(|stride| stride.cast_signed()).collect();
            let path =
                self.types().path(kind, spot.offset, &factors, Goal::Value { sort: spot.sort, is_pointer: false });
            total += 1;
            missed +=
                usize::from(path.is_none_or(|path| path.fit == Fit::Wider && self.types().sort(kind) != Sort::Other));
        }
        if self.types().sort(kind) != Sort::Other {
            return uses.outline().suits_number(self.types().size(kind), missed);
        }
        let size = self.types().size(kind).max(1);
        6 * missed <= total && (total > 0 || uses.steps.iter().all(|step| step.is_multiple_of(size)))
    }

    pub(super) fn agree(&self, [a, b]: [&Class; 2], step: u64) -> bool {
        let has_spots = |class: &Class| !class.uses.spots.is_empty();
        match (&a.known, &b.known) {
            (Some(ours), Some(theirs)) => ours == theirs,
            (Some(_), None) => self.agree([b, a], step),
            (None, Some(known)) => {
                !a.is_open_record
                    && (a.called.is_none() || matches!(known, Type::Function(_)))
                    && self.fits(&a.uses, known)
            }
            _ if a.is_open_record && b.is_open_record => false,
            _ if a.called.is_some() && has_spots(b) || b.called.is_some() && has_spots(a) => false,
            _ => a.uses.outline().agrees(&b.uses.outline(), step),
        }
    }

    /// True if two classes became one.
    pub(super) fn unite(&mut self, pair: [usize; 2], step: u64, refused: &mut Refused) -> bool {
        let [a, b] = pair.map(|node| self.nodes.leader(node));
        let is_free = |node: usize| self.nodes.is_pointer(node) && !self.nodes.values[node].is_object;
        if a == b || !pair.into_iter().all(is_free) {
            return false;
        }
        let classes = [a, b].map(|node| self.nodes.class(node));
        if self.stage < Stage::Stated && classes.iter().any(|class| class.known.is_some() || class.is_open_record) {
            return false;
        }
        // One word alone may be a union's, and where a flow joins large structs, their fields' types matter little.
        let fewest = classes.iter().map(|class| class.uses.spots.len()).min().unwrap_or(0);
        let is_doubtful = fewest > 2 && (fewest < 8 || self.stage == Stage::Likeness);
        let attempt = [a, b, classes[0].uses.spots.len(), classes[1].uses.spots.len()];
        if step == 0 && refused.contains(&attempt)
            || !self.agree(classes, step)
            || is_doubtful && !self.have_like_fields([a, b])
        {
            if step == 0 {
                refused.insert(attempt);
            }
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
            for (spot, usage) in
                class.uses.spots.iter().filter(|(spot, _)| spot.sort == Sort::Integer(self.types().word))
            {
                let offset = period.map_or(spot.offset, |period| spot.folded(0, period).offset);
                fields.entry(offset).or_default().extend(&usage.nodes);
            }
            // A slot of a frame holds one thing after another.
            let is_shared = self.stage >= Stage::Fields && (self.is_settled || !self.locals.contains(&leader));
            for nodes in fields.into_values() {
                is_changed |= self.share_nature(&nodes);
                is_changed |= is_shared && self.join_field(&nodes, refused);
            }
        }
        is_changed
    }

    fn join_field(&mut self, nodes: &[usize], refused: &mut Refused) -> bool {
        /// A field that holds pointers of more types than this is not searched for the right one.
        const MOST_TYPES: usize = 8;
        // What holds numbers too is a union, whose pointers need have nothing in common.
        let numbers = nodes.iter().filter(|node| self.nodes.nature(**node) == Nature::Number).count();
        if 8 * numbers > nodes.len() {
            return false;
        }
        let mut is_changed = false;
        let mut firsts: Vec<usize> = Vec::new();
        for node in nodes {
            if !self.nodes.is_pointer(*node)
                || firsts.iter().any(|it| self.nodes.leader(*it) == self.nodes.leader(*node))
            {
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
            let Some(path) = self.types().path(known, spot.offset, &factors, goal).filter(|it| it.fit < Fit::Wider)
            else {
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

    fn join_flows(&mut self, refused: &mut Refused) -> bool {
        let mut is_changed = false;
        let flows = std::mem::take(&mut self.flows);
        for Flow { to, from, link } in &flows {
            let Some(base) = from.base else { continue };
            let is_generic = match link {
                Link::Copy => false,
                _ if self.stage < Stage::Calls => true,
                Link::Argument => !self.nodes.class(*to).has_shape(),
                Link::Result => !self.nodes.class(base).has_shape(),
            };
            if is_generic || !self.nodes.is_pointer(*to) {
                continue;
            }
            if from.is_copy() && !self.nodes.values[base].is_object {
                is_changed |= self.unite([*to, base], 0, refused);
            } else if self.nodes.leader(base) == self.nodes.leader(*to) {
                self.take_step(base, from);
            } else if self.stage >= Stage::Steps {
                is_changed |= self.join_step(*to, base, from, refused);
            }
        }
        self.flows = flows;
        is_changed
    }

    fn take_step(&mut self, base: usize, from: &Address) {
        let step = from.factors().chain([from.constant]).map(i64::unsigned_abs).fold(0, common_divisor);
        if step > 0 {
            self.nodes.class_mut(base).uses.steps.insert(step);
        }
    }

    /// `to` is `base` plus something: another element of its array, or a part of what it points to.
    fn join_step(&mut self, to: usize, base: usize, from: &Address, refused: &mut Refused) -> bool {
        if let Some(known) = self.nodes.class(base).known.clone() {
            return self.stage >= Stage::Stated && self.adopt_part(to, &known, from);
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
        let first = class.uses.spots.keys().find(|spot| spot.offset == 0).map(|spot| spot.sort);
        let goals = [Some(Goal::Outermost), first.map(|sort| Goal::Value { sort, is_pointer: false })];
        for goal in goals.into_iter().flatten() {
            let Some(path) = self.types().path(whole, from.constant, &factors, goal) else { continue };
            let is_block =
                matches!(path.kind, Type::Record(record) if self.program.blocks.iter().any(|it| it.0 == record));
            if !is_block && !matches!(path.kind, Type::Function(_)) && self.fits(&class.uses, &path.kind) {
                self.nodes.class_mut(to).known = Some(path.kind);
                return true;
            }
        }
        false
    }
}
