//! Questions about references: who uses what, and how one function leads to another.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;

use miette::Result;
use native::{FunctionKind, Reference, ReferenceKind, Text, function_containing};

use crate::{Address, Function, Target};

/// For each function, by its place in the index, its neighbours in order of first mention.
type Edges = HashMap<usize, Vec<usize>>;

/// A table with no pointer this near its start is taken to have none.
const ENTRY_BYTES: u64 = 256;

fn is_pointer(reference: &Reference) -> bool {
    reference.kind == ReferenceKind::Pointer
}

fn is_call(reference: &Reference) -> bool {
    matches!(reference.kind, ReferenceKind::Call | ReferenceKind::Jump)
}

impl Target {
    /// The references that come from `range`.
    pub fn references_from(&self, range: Range<u64>) -> Result<&[Reference]> {
        let all = self.references()?;
        let rest = &all[all.partition_point(|reference| reference.from < range.start)..];
        Ok(&rest[..rest.partition_point(|reference| reference.from < range.end)])
    }

    /// The references that lead into `range`.
    pub fn references_to(&self, range: Range<u64>) -> Result<Vec<Reference>> {
        Ok(self.references()?.iter().filter(|reference| range.contains(&reference.to)).copied().collect())
    }

    /// The text that covers `address`.
    pub fn string_at(&self, address: Address) -> Result<Option<&Text>> {
        let strings = self.strings()?;
        let before = &strings[..strings.partition_point(|text| text.address <= address.0)];
        Ok(before.last().filter(|text| address.0 - text.address < text.size.into()))
    }

    /// For each of `texts`, which are sorted, the functions that use it, directly or through one pointer in data.
    pub fn users_of(&self, texts: &[&Text]) -> Result<Vec<Vec<String>>> {
        let references = self.references()?;
        let records = self.records()?;
        let span = texts
            .first()
            .zip(texts.last())
            .map_or(0..0, |(first, last)| first.address..last.address + u64::from(last.size));
        let holder = |address: u64| {
            let place = span.contains(&address).then(|| texts.partition_point(|text| text.address <= address) - 1)?;
            (address - texts[place].address < texts[place].size.into()).then_some(place)
        };
        let direct: Vec<_> =
            references.iter().filter_map(|reference| Some((reference, holder(reference.to)?))).collect();
        let slots = direct.iter().filter(|(reference, _)| reference.kind == ReferenceKind::Pointer);
        let slots: Vec<_> = slots.map(|(reference, place)| (reference.from, *place)).collect();
        let through = |reference: &Reference| {
            slots.binary_search_by_key(&reference.to, |(slot, _)| *slot).ok().map(|found| slots[found].1)
        };
        let indirect = references.iter().filter_map(|reference| Some((reference, through(reference)?)));
        let mut users = vec![Vec::new(); texts.len()];
        let mut seen = HashSet::new();
        for (reference, place) in direct.iter().copied().chain(indirect) {
            let user = function_containing(records, reference.from).filter(|user| seen.insert((place, user.address)));
            users[place].extend(user.map(|user| self.name_of(user).to_owned()));
        }
        Ok(users)
    }

    fn place_of(records: &[native::Function], address: u64) -> Option<usize> {
        function_containing(records, address)
            .map(|found| records.partition_point(|record| record.address < found.address))
    }

    /// The functions that `function` calls or jumps to, with those of its moved parts.
    pub fn callees(&self, function: &Function) -> Result<Vec<Function>> {
        let records = self.records()?;
        let mut parts = vec![function.clone()];
        let mut seen = HashSet::from([function.address.0]);
        let mut callees = Vec::new();
        let mut recurses = false;
        while let Some(part) = parts.pop() {
            for call in self
                .references_from(part.address.0..part.address.0.saturating_add(part.size))?
                .iter()
                .filter(|reference| is_call(reference))
            {
                recurses |= call.kind == ReferenceKind::Call && call.to == function.address.0;
                if let Some(callee) = function_containing(records, call.to).filter(|callee| seen.insert(callee.address))
                {
                    (if callee.kind == FunctionKind::Fragment { &mut parts } else { &mut callees })
                        .push(self.present(callee));
                }
            }
        }
        callees.extend(recurses.then(|| function.clone()));
        Ok(callees)
    }

    /// The functions that call `function` or jump to it.
    pub fn callers(&self, function: &Function) -> Result<Vec<Function>> {
        let records = self.records()?;
        let calls =
            self.references()?.iter().filter(|reference| reference.to == function.address.0 && is_call(reference));
        let mut callers: Vec<_> = calls.filter_map(|call| function_containing(records, call.from)).collect();
        callers.dedup_by_key(|caller| caller.address);
        Ok(callers.into_iter().map(|caller| self.present(caller)).collect())
    }

    /// The addresses that the function at `start` leads to: by its code, its callees', and the pointers in the data
    /// that they name. The functions at `avoided` are not entered.
    pub fn reached_from(&self, start: u64, avoided: &[u64]) -> Result<BTreeSet<u64>> {
        let records = self.records()?;
        let patches = self.patches()?;
        let all = self.references()?;
        let named = LazyCell::new(|| all.iter().map(|reference| reference.to).collect::<BTreeSet<u64>>());
        let mut reached = BTreeSet::new();
        let mut entered: HashSet<u64> = avoided.iter().copied().collect();
        let mut pending = vec![start];
        while let Some(address) = pending.pop() {
            if !reached.insert(address) {
                continue;
            }
            if let Some(function) = function_containing(records, address) {
                if entered.insert(function.address) {
                    pending.extend(function.leads_to);
                    pending.extend(self.references_from(function.address..function.end())?.iter().map(|it| it.to));
                }
                continue;
            }
            if self.references_from(address..address.saturating_add(ENTRY_BYTES))?.iter().any(is_pointer) {
                // A table is taken to run on to the next address that anything names.
                let end = named.range(address.saturating_add(1)..).next().map_or(u64::MAX, |next| *next);
                pending.extend(self.references_from(address..end)?.iter().filter(|it| is_pointer(it)).map(|it| it.to));
            }
            if let Ok(slot) = patches.binary_search_by_key(&address, |patch| patch.address) {
                pending.push(patches[slot].value);
            }
        }
        Ok(reached)
    }

    /// Each function's callees, by their places in the index.
    pub(crate) fn call_graph(&self) -> Result<Edges> {
        let records = self.records()?;
        let mut edges = Edges::new();
        let mut seen = HashSet::new();
        for call in self.references()?.iter().filter(|reference| is_call(reference)) {
            if let Some((from, to)) = Self::place_of(records, call.from)
                .zip(Self::place_of(records, call.to))
                .filter(|edge| seen.insert(*edge))
            {
                edges.entry(from).or_default().push(to);
            }
        }
        Ok(edges)
    }

    /// A shortest chain of direct calls from one function to another.
    pub fn call_path(&self, from: &Function, to: &Function) -> Result<Option<Vec<Function>>> {
        let records = self.records()?;
        let Some((start, goal)) = Self::place_of(records, from.address.0).zip(Self::place_of(records, to.address.0))
        else {
            return Ok(None);
        };
        let edges = self.call_graph()?;
        let mut reached_from = HashMap::from([(start, None)]);
        let mut queue = VecDeque::from([start]);
        while let Some(caller) = queue.pop_front().filter(|_| !reached_from.contains_key(&goal)) {
            for callee in edges.get(&caller).into_iter().flatten() {
                reached_from.entry(*callee).or_insert_with(|| {
                    queue.push_back(*callee);
                    Some(caller)
                });
            }
        }
        let backward =
            std::iter::successors(reached_from.contains_key(&goal).then_some(goal), |place| reached_from[place]);
        let path: Vec<_> =
            backward.collect::<Vec<_>>().into_iter().rev().map(|place| self.present(&records[place])).collect();
        Ok(Some(path).filter(|path| !path.is_empty()))
    }
}
