//! Pairs the functions of two versions of a program.
//!
//! Sure pairs come first: one name, one fingerprint, or one set of strings on each side. Those then vouch for
//! their callees, their callers and their neighbours in memory.

use std::collections::HashMap;
use std::hash::Hash;

use miette::Result;
use native::ReferenceKind;
use serde::Serialize;

use crate::{Address, Function, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Changed,
    Added,
    Removed,
    Same,
}

/// A function in one version or in both.
#[derive(Clone, Debug, Serialize)]
pub struct Pairing {
    pub change: Change,
    pub old: Option<Function>,
    pub new: Option<Function>,
}

struct Side<'a> {
    target: &'a Target,
    records: &'a [native::Function],
    callees: HashMap<usize, Vec<usize>>,
    callers: HashMap<usize, Vec<usize>>,
    partners: Vec<Option<usize>>,
}

impl<'a> Side<'a> {
    fn new(target: &'a Target) -> Result<Self> {
        let records = target.records()?;
        let callees = target.call_graph()?;
        let mut callers: HashMap<_, Vec<_>> = HashMap::new();
        for caller in 0..records.len() {
            for callee in callees.get(&caller).into_iter().flatten() {
                callers.entry(*callee).or_default().push(caller);
            }
        }
        Ok(Self { target, records, callees, callers, partners: vec![None; records.len()] })
    }

    fn unpaired(&self, places: impl IntoIterator<Item = usize>) -> Vec<usize> {
        places
            .into_iter()
            .filter(|place| self.partners[*place].is_none() && self.records[*place].kind != native::FunctionKind::Thunk)
            .collect()
    }

    fn texts(&self, place: usize) -> Option<Vec<&'a str>> {
        let record = &self.records[place];
        let taken = self
            .target
            .references_from(record.address..record.end())
            .ok()?
            .iter()
            .filter(|reference| reference.kind == ReferenceKind::Address);
        let mut texts: Vec<_> = taken
            .filter_map(|reference| Some(self.target.string_at(Address(reference.to)).ok()??.text.as_str()))
            .collect();
        texts.sort_unstable();
        texts.dedup();
        (!texts.is_empty()).then_some(texts)
    }
}

struct Matcher<'a> {
    old: Side<'a>,
    new: Side<'a>,
    pairs: Vec<(usize, usize)>,
}

impl<'a> Matcher<'a> {
    /// Pairs two functions, unless their names say that they are different ones.
    fn pair(&mut self, old: usize, new: usize) {
        let left = &self.old.records[old];
        let right = &self.new.records[new];
        let disagree = left.is_named
            && right.is_named
            && left.name != right.name
            && (left.fingerprint != right.fingerprint || left.is_exported || !left.is_own());
        if !disagree
            && left.is_own() == right.is_own()
            && self.old.partners[old].is_none()
            && self.new.partners[new].is_none()
        {
            (self.old.partners[old], self.new.partners[new]) = (Some(new), Some(old));
            self.pairs.push((old, new));
        }
    }

    /// Pairs, in order, the functions that share a key, where both sides have equally many and at most `most`.
    fn pair_by<K: Hash + Eq>(
        &mut self,
        old: &[usize],
        new: &[usize],
        most: usize,
        key: impl Fn(&Side<'a>, usize) -> Option<K>,
    ) {
        let mut groups: HashMap<K, [Vec<usize>; 2]> = HashMap::new();
        for (half, (side, places)) in [(&self.old, old), (&self.new, new)].into_iter().enumerate() {
            for place in side.unpaired(places.iter().copied()) {
                if let Some(key) = key(side, place) {
                    groups.entry(key).or_default()[half].push(place);
                }
            }
        }
        let even = groups.into_values().filter(|[old, new]| old.len() == new.len() && old.len() <= most);
        let mut pairs: Vec<_> = even.flat_map(|[old, new]| old.into_iter().zip(new)).collect();
        pairs.sort_unstable();
        for (old, new) in pairs {
            self.pair(old, new);
        }
    }

    /// Pairs functions that stand in the same relation to a pair: equal ones, then the rest if they line up.
    fn pair_relatives(&mut self, old: &[usize], new: &[usize]) {
        self.pair_by(old, new, usize::MAX, |side, place| Some(side.records[place].fingerprint));
        let old = self.old.unpaired(old.iter().copied());
        let new = self.new.unpaired(new.iter().copied());
        let are_alike = |(old, new): (&usize, &usize)| {
            let left = self.old.records[*old].instructions;
            let right = self.new.records[*new].instructions;
            left.max(right) <= 2 * left.min(right) + 8
        };
        if old.len() == new.len() && old.iter().zip(&new).all(are_alike) {
            for (old, new) in old.into_iter().zip(new) {
                self.pair(old, new);
            }
        }
    }

    fn spread(&mut self) {
        let mut done = 0;
        while let Some(&(old, new)) = self.pairs.get(done) {
            done += 1;
            let of = |edges: &HashMap<usize, Vec<usize>>, place| edges.get(&place).cloned().unwrap_or_default();
            self.pair_relatives(&of(&self.old.callees, old), &of(&self.new.callees, new));
            self.pair_relatives(&of(&self.old.callers, old), &of(&self.new.callers, new));
        }
    }

    fn pair_neighbours(&mut self) {
        let run = |side: &Side, after: usize| {
            (after + 1..side.records.len()).take_while(|place| side.partners[*place].is_none()).collect::<Vec<_>>()
        };
        for (old, new) in self.pairs.clone() {
            self.pair_relatives(&run(&self.old, old), &run(&self.new, new));
        }
    }

    fn change(&self, old: usize, new: usize) -> Change {
        let callees = |side: &Side, place| side.callees.get(&place).cloned().unwrap_or_default();
        let before = callees(&self.old, old);
        let after = callees(&self.new, new);
        // A callee that found no partner on either side is no evidence of a different call.
        let agree = |(old, new): (&usize, &usize)| {
            self.old.partners[*old]
                .map_or(self.new.partners[*new].is_none() && self.old.records[*old].is_own(), |partner| partner == *new)
        };
        let same_calls = before.len() == after.len() && before.iter().zip(&after).all(agree);
        if same_calls && self.old.records[old].fingerprint == self.new.records[new].fingerprint {
            Change::Same
        } else {
            Change::Changed
        }
    }
}

impl Target {
    /// Every function of this version and of `newer`: changed ones first, then added, removed and unchanged.
    pub fn diff(&self, newer: &Target) -> Result<Vec<Pairing>> {
        let mut matcher = Matcher { old: Side::new(self)?, new: Side::new(newer)?, pairs: Vec::new() };
        let [old, new] = [&matcher.old, &matcher.new].map(|side| (0..side.records.len()).collect::<Vec<_>>());
        let symbol = |side: &Side<'_>, place: usize| {
            let record = &side.records[place];
            (record.is_named && !record.name.contains("::virtual_")).then(|| {
                (
                    record.name.clone(),
                    record.aliases.first().filter(|alias| alias.starts_with(['_', '?'])).cloned(),
                    record.is_own(),
                )
            })
        };
        matcher.pair_by(&old, &new, usize::MAX, symbol);
        matcher.pair_by(&old, &new, 1, |side, place| {
            Some(side.records[place].name.clone()).filter(|_| side.records[place].is_named)
        });
        matcher.pair_by(&old, &new, 1, |side, place| Some(side.records[place].fingerprint));
        matcher.pair_by(&old, &new, 1, Side::texts);
        for _ in 0..3 {
            matcher.spread();
            matcher.pair_neighbours();
        }
        matcher.pair_by(&old, &new, usize::MAX, |side, place| Some(side.records[place].fingerprint));

        let own =
            |side: &Side, place: usize| side.records[place].is_own().then(|| side.target.present(&side.records[place]));
        let mut pairings = Vec::new();
        for (place, partner) in matcher.old.partners.iter().enumerate() {
            let change = partner.map_or(Change::Removed, |partner| matcher.change(place, partner));
            let new = partner.and_then(|partner| own(&matcher.new, partner));
            pairings.extend(own(&matcher.old, place).map(|old| Pairing { change, old: Some(old), new }));
        }
        let added = matcher.new.unpaired(new).into_iter().filter_map(|place| own(&matcher.new, place));
        pairings.extend(added.map(|new| Pairing { change: Change::Added, old: None, new: Some(new) }));
        pairings.sort_by_key(|pairing| pairing.change);
        Ok(pairings)
    }
}
