//! What every function takes and gives, settled once for the whole program so that callers and callees agree.
//!
//! It errs on one side. An argument too many is a value that nobody reads, and one too few is a wrong program.

mod arguments;
mod results;
mod shape;

use std::collections::{BTreeMap, BTreeSet};

use machine::code::op::Slot;
use machine::world::World;

use self::shape::Takes;
pub use self::shape::{Shape, result_type, type_of};
use crate::code::Code;

/// A call, by its function's address and the number of its op.
type Site = (u64, usize);

#[derive(Default)]
pub struct Prototypes {
    /// Of the original's functions, and of the imports that it calls.
    pub functions: BTreeMap<u64, Shape>,
    pub calls: BTreeMap<Site, Shape>,
}

struct Solver<'a> {
    world: &'a World,
    functions: &'a BTreeMap<u64, Code>,
    sites: Vec<Site>,
    callers: BTreeMap<u64, Vec<Site>>,
    /// The functions that may be called in ways that cannot be seen.
    escaping: BTreeSet<u64>,
    /// Those whose callers decide how many arguments they get.
    open: BTreeSet<u64>,
    takes: BTreeMap<u64, Takes>,
    passes: BTreeMap<Site, Takes>,
    /// The argument registers that some caller leaves a value in.
    supplied: BTreeMap<u64, BTreeSet<Slot>>,
    /// The float registers that most calls of a function set.
    usual: BTreeSet<(u64, Slot)>,
    stated: BTreeMap<u64, Shape>,
    gives: BTreeMap<u64, BTreeSet<Slot>>,
    /// What is taken from each call through a pointer.
    taken: BTreeMap<Site, BTreeSet<Slot>>,
}

impl Prototypes {
    /// `stated` has the prototypes that are known beforehand.
    pub fn solve(
        world: &World,
        functions: &BTreeMap<u64, Code>,
        escaping: &BTreeSet<u64>,
        stated: BTreeMap<u64, Shape>,
    ) -> Self {
        let mut solver = Solver {
            world,
            functions,
            sites: Vec::new(),
            callers: BTreeMap::new(),
            escaping: escaping.clone(),
            stated,
            open: BTreeSet::new(),
            takes: BTreeMap::new(),
            passes: BTreeMap::new(),
            supplied: BTreeMap::new(),
            usual: BTreeSet::new(),
            gives: BTreeMap::new(),
            taken: BTreeMap::new(),
        };
        for (address, code) in functions {
            for index in code.calls(world) {
                solver.sites.push((*address, index));
                if let Some(callee) = code.target(world, index) {
                    solver.callers.entry(callee).or_default().push((*address, index));
                }
            }
        }
        solver.escaping.extend(functions.keys().filter(|address| !solver.callers.contains_key(address)));

        // What is surely passed shows which results are wanted, and those show what else may be passed.
        solver.find_reads();
        solver.find_usual();
        solver.settle_arguments(false);
        solver.settle_results();
        solver.settle_arguments(true);
        solver.shapes()
    }
}

impl Solver<'_> {
    fn callee(&self, (function, index): Site) -> Option<u64> {
        self.functions[&function].target(self.world, index)
    }

    fn returns_in_memory(&self, address: u64) -> bool {
        let is_on_stack = self.takes.get(&address).is_some_and(|takes| takes.integers.is_empty());
        is_on_stack && self.world.pops(address) == 4 && !self.open.contains(&address)
    }

    fn shapes(&self) -> Prototypes {
        let convention = &self.world.instructions.convention;
        let mut prototypes = Prototypes::default();
        let narrow = self.narrow_results();
        let imports = self.callers.keys().filter(|address| self.world.import(**address).is_some());
        for address in self.functions.keys().chain(imports) {
            let takes = self.takes.get(address).cloned().or_else(|| self.declared(*address));
            let shape = Shape {
                is_open: takes.is_none() || self.open.contains(address),
                parameters: takes.unwrap_or_default().places(convention),
                result: self
                    .stated
                    .get(address)
                    .map_or_else(|| self.result_of(*address, &narrow), |it| it.result.clone()),
                returns_in_memory: self.returns_in_memory(*address),
            };
            prototypes.functions.insert(*address, shape);
        }
        for site in &self.sites {
            let known = self.callee(*site).and_then(|callee| prototypes.functions.get(&callee));
            let shape = Shape {
                parameters: self.passes[site].places(convention),
                result: known.map_or_else(|| self.result_taken(*site), |callee| callee.result.clone()),
                is_open: known.is_none() && self.floats_announced(*site).is_some_and(|count| count > 0),
                returns_in_memory: false,
            };
            prototypes.calls.insert(*site, shape);
        }
        prototypes
    }
}
