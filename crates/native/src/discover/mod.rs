//! Finds functions: from what the file states, then from calls, jumps and pointers, then in the gaps.

pub(crate) mod switches;
pub(crate) mod trace;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use trace::{Body, Extent, Surroundings, Tracer};

use crate::decode::{Decoder, Flow};
use crate::{Memory, ReferenceKind, RegionKind};

/// Each round can only add functions, and real programs settle in far fewer.
const MAX_ROUNDS: usize = 8;

pub(crate) struct Found {
    /// From a symbol or an unwind table.
    pub size: Option<u64>,
    pub thumb: bool,
    /// The function that jumps here, when this is a part of it that the compiler moved away.
    parent: Option<u64>,
    entries: Vec<u64>,
    pub body: Body,
}

pub(crate) struct Discovery<'a> {
    decoder: Decoder<'a>,
    pub functions: BTreeMap<u64, Found>,
    pub learned: Learned,
    stale: BTreeSet<u64>,
    /// Places in gaps that turned out not to be code.
    rejected: HashSet<u64>,
    /// Places among the code that are read as data.
    literals: HashSet<u64>,
    progress: &'a mut dyn FnMut(&str),
    traced: usize,
}

/// What tracing one function has taught about the others.
pub(crate) struct Learned {
    /// The functions and imports that never return.
    pub dead_ends: HashSet<u64>,
    /// Where tables start, those of switches among them.
    pub tables: HashSet<u64>,
}

impl Surroundings for Learned {
    fn never_returns(&self, function: u64) -> bool {
        self.dead_ends.contains(&function)
    }

    fn is_referred_to(&self, address: u64) -> bool {
        self.tables.contains(&address)
    }
}

impl<'a> Discovery<'a> {
    pub fn new(decoder: Decoder<'a>, learned: Learned, progress: &'a mut dyn FnMut(&str)) -> Self {
        Self {
            decoder,
            functions: BTreeMap::new(),
            learned,
            stale: BTreeSet::new(),
            rejected: HashSet::new(),
            literals: HashSet::new(),
            progress,
            traced: 0,
        }
    }

    fn memory(&self) -> &'a Memory {
        self.decoder.memory
    }

    /// `starts` are stated by the file, with sizes where it gives them; `pointers` are the addresses in its data.
    /// Gaps are searched only if `only_code`: the file's code regions hold nothing else.
    pub fn run(&mut self, starts: &[(u64, u64)], pointers: &[u64], only_code: bool) {
        for (pointer, size) in starts {
            self.add(*pointer, Some(*size).filter(|size| *size > 0), None);
        }
        for _ in 0..MAX_ROUNDS {
            let before = self.traced;
            self.trace_stale();
            if self.find_dead_ends() {
                self.trace_stale();
            }
            self.follow_exits();
            if only_code && self.decoder.position_independent && self.memory().processor == crate::Processor::X86_64 {
                self.split_shared_code();
            }
            self.follow_pointers(pointers);
            if only_code {
                self.search_gaps();
            }
            if self.traced == before {
                break;
            }
        }
    }

    /// The function that starts at or before `address`.
    fn before(&self, address: u64) -> Option<(u64, &Found)> {
        self.functions.range(..=address).next_back().map(|(start, found)| (*start, found))
    }

    fn end_of(start: u64, found: &Found) -> u64 {
        found.size.map_or(found.body.end, |size| start.saturating_add(size))
    }

    fn is_taken(&self, address: u64) -> bool {
        self.before(address).is_some_and(|(start, found)| start == address || address < Self::end_of(start, found))
    }

    fn add(&mut self, pointer: u64, size: Option<u64>, parent: Option<u64>) {
        let (address, thumb) = self.memory().processor.split(pointer);
        if !self.memory().is_code(address) {
            return;
        }
        if let Some(found) = self.functions.get_mut(&address) {
            found.size = found.size.or(size);
            found.thumb |= thumb && found.body.count == 0;
            return;
        }
        if let Some((start, _)) = self.before(address).filter(|(_, found)| found.body.end > address) {
            self.stale.insert(start);
        }
        self.functions.insert(address, Found { size, thumb, parent, entries: Vec::new(), body: Body::default() });
        self.stale.insert(address);
    }

    fn trace(&self, start: u64, size: Option<u64>, thumb: bool, entries: Vec<u64>) -> Body {
        let next = self.functions.range(start + 1..).next().map_or(u64::MAX, |(next, _)| *next);
        let limit = size.map_or(next, |size| start.saturating_add(size).min(next));
        Tracer::new(self.decoder, &self.learned, &Extent { start, limit, sized: size.is_some(), thumb, entries }).run()
    }

    fn trace_stale(&mut self) {
        // From the highest address down, so that a function's neighbour above is known before it is traced.
        while let Some(start) = self.stale.pop_last() {
            let found = &self.functions[&start];
            let body = self.trace(start, found.size, found.thumb, found.entries.clone());
            let calls = body.references.iter().filter(|reference| reference.kind == ReferenceKind::Call);
            let callees: Vec<_> = calls.map(|call| call.to).filter(|_| !body.is_invalid).collect();
            self.learned.tables.extend(&body.tables);
            let memory = self.memory();
            let reads = body.references.iter().filter(|reference| reference.kind == ReferenceKind::Read);
            self.literals.extend(reads.map(|read| read.to).filter(|to| memory.is_code(*to)));
            self.functions.entry(start).and_modify(|found| found.body = body);
            for callee in callees {
                let (address, _) = self.memory().processor.split(callee);
                let inside = |(start, found): (u64, &Found)| {
                    start == address || found.size.is_some_and(|size| address - start < size)
                };
                if !self.before(address).is_some_and(inside) {
                    self.add(callee, None, None);
                }
            }
            self.traced += 1;
            if self.traced.is_multiple_of(8192) {
                (self.progress)(&format!(
                    "finding functions: {} of {} read",
                    self.functions.len() - self.stale.len(),
                    self.functions.len()
                ));
            }
        }
    }

    /// Marks the functions that cannot return, and their callers as stale. True if there were new ones.
    fn find_dead_ends(&mut self) -> bool {
        let processor = self.memory().processor;
        let mut fresh = HashSet::new();
        for _ in 0..MAX_ROUNDS {
            let count = fresh.len();
            for (start, Found { body, .. }) in &self.functions {
                let ends = |exit: &trace::Exit| {
                    let to = processor.split(exit.to).0;
                    let holds = |(start, it): &(u64, &Found)| {
                        to < it.size.map_or(it.body.end, |size| start.saturating_add(size))
                    };
                    let holder = self.before(to).filter(holds);
                    self.learned.never_returns(exit.to)
                        || holder.is_some_and(|(holder, _)| self.learned.never_returns(holder))
                };
                let found = (!body.returns && body.count > 0 && body.exits.iter().all(ends)).then_some(*start);
                fresh.extend(found.filter(|found| self.learned.dead_ends.insert(*found)));
            }
            if fresh.len() == count {
                break;
            }
        }
        let affected =
            |found: &Found| found.body.references.iter().any(|call| fresh.contains(&processor.split(call.to).0));
        let stale = self.functions.iter().filter(|(_, found)| found.size.is_none() && affected(found));
        self.stale.extend(stale.map(|(start, _)| *start));
        !fresh.is_empty()
    }

    fn follow_exits(&mut self) {
        let exits = self
            .functions
            .iter()
            .flat_map(|(start, found)| found.body.exits.iter().map(move |exit| (exit.to, *start, exit.is_clean)));
        let exits: BTreeSet<_> =
            exits.filter(|(to, ..)| !self.is_taken(self.memory().processor.split(*to).0)).collect();
        for (to, from, is_clean) in exits {
            let (address, _) = self.memory().processor.split(to);
            if self.is_taken(address) || !self.memory().is_code(address) {
                continue;
            }
            let parent = self.functions[&from].parent;
            match self.before(address) {
                // Another way into the same moved part, or the way back from it.
                Some((start, found)) if !is_clean && (found.parent == Some(from) || parent == Some(start)) => {
                    self.attach(start, address)
                }
                _ => self.add(to, None, Some(from).filter(|_| !is_clean)),
            }
            self.trace_stale();
        }
    }

    fn attach(&mut self, start: u64, entry: u64) {
        self.functions.entry(start).and_modify(|found| found.entries.push(entry));
        self.stale.insert(start);
    }

    /// Hand-written functions fall and jump into each other. An aligned place that other code points to starts one.
    fn split_shared_code(&mut self) {
        let taken = self
            .functions
            .iter()
            .flat_map(|(start, found)| found.body.references.iter().map(move |reference| (*start, reference)));
        let taken = taken.filter(|(_, reference)| {
            reference.kind == ReferenceKind::Address
                && reference.to.is_multiple_of(16)
                && self.memory().is_code(reference.to)
        });
        let is_foreign = |(from, to): &(u64, u64)| {
            self.before(*to).is_some_and(|(holder, found)| holder != *from && holder != *to && found.size.is_none())
        };
        let starts: BTreeSet<_> =
            taken.map(|(from, reference)| (from, reference.to)).filter(is_foreign).map(|(_, to)| to).collect();
        // From the top down, so that each is bounded by the next.
        for start in starts.into_iter().rev() {
            let body = self.trace(start, None, false, Vec::new());
            if !body.is_invalid && body.count > 0 {
                self.add(start, None, None);
            }
        }
        self.trace_stale();
    }

    fn follow_pointers(&mut self, in_data: &[u64]) {
        let references = self.functions.values().flat_map(|found| &found.body.references);
        let in_code =
            references.filter(|reference| reference.kind == ReferenceKind::Address).map(|reference| reference.to);
        let pointers = in_code.chain(in_data.iter().copied()).filter(|to| self.memory().is_code(*to));
        let pointers: BTreeSet<_> =
            pointers.filter(|to| !self.is_taken(self.memory().processor.split(*to).0)).collect();
        for pointer in pointers {
            self.consider(pointer);
        }
    }

    /// Takes what may be code as a function, or as more of the function before it. False if it is neither.
    fn consider(&mut self, pointer: u64) -> bool {
        let (address, thumb) = self.memory().processor.split(pointer);
        let is_wrong_mode = self.memory().processor.is_arm() && !thumb && !self.looks_like_arm(address);
        if is_wrong_mode
            || self.is_taken(address)
            || self.rejected.contains(&pointer)
            || self.literals.contains(&address)
        {
            return false;
        }
        let body = self.trace(address, None, thumb, Vec::new());
        let calls =
            body.references.iter().filter(|reference| reference.kind == ReferenceKind::Call).map(|call| call.to);
        let mut destinations = calls.chain(body.exits.iter().map(|exit| exit.to));
        let strays = destinations.any(|to| !self.memory().is_code(to) && !self.memory().is_import(to));
        if body.is_invalid || body.count == 0 || strays {
            self.rejected.insert(pointer);
            return false;
        }
        let owner = self.before(address).filter(|(start, found)| {
            let returns = |exit: &trace::Exit| exit.to < address && (!exit.is_clean || exit.to < found.body.end);
            let leads_back = body.exits.iter().any(|exit| exit.to > start + 1 && returns(exit));
            let is_case = found.body.has_unknown_jump && !address.is_multiple_of(16) && start.is_multiple_of(16);
            let same_region = self.memory().region(*start) == self.memory().region(address);
            found.size.is_none() && same_region && (leads_back || is_case && self.memory().processor.is_x86())
        });
        match owner.map(|(start, _)| start).filter(|start| self.functions[start].entries.len() < 1024) {
            Some(start) => self.attach(start, address),
            None => self.add(pointer, None, None),
        }
        self.trace_stale();
        true
    }

    /// Nearly every ARM instruction is unconditional, which its top four bits say. Thumb has no such mark.
    fn looks_like_arm(&self, address: u64) -> bool {
        let is_unconditional = |at: u64| self.memory().number(at, 4).is_some_and(|word| word >> 28 == 0xe);
        address.is_multiple_of(4)
            && is_unconditional(address)
            && (1..4).filter(|step| is_unconditional(address + 4 * step)).count() >= 2
    }

    fn search_gaps(&mut self) {
        let processor = self.memory().processor;
        for region in self.memory().regions.iter().filter(|region| region.kind == RegionKind::Code) {
            let mut address = region.address;
            while address < region.address + region.file_size {
                let previous = self.before(address);
                let thumb = processor.is_arm() && !self.looks_like_arm(address);
                if let Some((start, found)) = previous.filter(|_| self.is_taken(address)) {
                    address = Self::end_of(start, found).max(address + 1);
                    continue;
                }
                let mut state = self.decoder.entry_state(address, thumb);
                let step = self.decoder.step(address, self.memory().from(address), &mut state, &mut Vec::new());
                let next = self.functions.range(address..).next().map_or(u64::MAX, |(next, _)| *next);
                let skipped = match step {
                    _ if self.literals.contains(&address) => 4,
                    Some(step) if step.is_padding || matches!(step.flow, Flow::Stop) => step.length.into(),
                    Some(_) if self.consider(address | u64::from(thumb)) => continue,
                    None if self.memory().from(address).starts_with(&[0]) && processor.is_x86() => 1,
                    _ => {
                        let alignment = if processor.is_x86() { 16 } else { 4 };
                        alignment - address % alignment
                    }
                };
                address = next.min(address + skipped);
            }
        }
    }
}
