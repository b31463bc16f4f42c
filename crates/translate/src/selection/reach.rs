//! All that one function needs: the functions that it leads to, and the data that any of them uses.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use machine::world::World;
use miette::Result;
use native::{Compilable, Function, FunctionKind, ReferenceKind, Workbench};

use crate::code::Code;
use crate::data::pointers_in;
use crate::fold::{Value, counter_register};

#[derive(Default)]
pub struct Reach {
    pub functions: BTreeSet<u64>,
    /// Those whose addresses are stored or computed.
    pub escaping: BTreeSet<u64>,
    /// The words of the data that hold addresses.
    pub pointers: BTreeMap<u64, u64>,
    /// The end of each range of data, by its start. They may overlap.
    data: BTreeMap<u64, u64>,
    seen: BTreeSet<u64>,
}

impl Reach {
    /// Takes in what lies at `addresses`, and all that it leads to. `root` is named if that is too much.
    pub fn add(&mut self, world: &World, workbench: &Workbench, root: &Function, addresses: Vec<u64>) -> Result<()> {
        let original = &world.original;
        self.escaping.extend(addresses.iter().map(|address| world.resolve(*address)));
        let mut pending = addresses;
        let mut bytes = 0;
        while let Some(address) = pending.pop() {
            let address = world.resolve(address);
            if !self.seen.insert(address) || counter_register(world, address).is_some() {
                continue;
            }
            let is_in_table = original.memory.region(address).is_some_and(|region| region.name.starts_with(".got"));
            if let Some(function) = original.function(address).filter(|function| function.is_own()) {
                pending.extend(self.add_function(world, function));
            } else if is_in_table {
                let target = original.memory.patch(address).filter(|patch| patch.is_pointer);
                pending.extend(target.map(|patch| patch.value));
            } else if let Some(shown) = workbench.extent(address.wrapping_sub(original.bias)) {
                bytes += shown.end - shown.start;
                pending.extend(self.add_data(world, shown.start + original.bias..shown.end + original.bias));
            }
            if bytes > 1 << 20 {
                bytes = self.ranges().iter().map(|range| range.end - range.start).sum();
            }
            Compilable::check_size(root, self.functions.len(), bytes)?;
        }
        Ok(())
    }

    /// Gives what it refers to.
    fn add_function(&mut self, world: &World, function: &Function) -> Vec<u64> {
        let mut referred = Vec::new();
        for reference in world.original.references_from(function) {
            referred.push(reference.to);
            if reference.kind > ReferenceKind::Jump {
                self.escaping.insert(world.resolve(reference.to));
            }
        }
        if function.kind != FunctionKind::Fragment {
            self.functions.insert(function.address);
            let code = Code::read(world, function.address);
            referred.extend(code.calls(world).into_iter().filter_map(|index| code.target(world, index)));
            for value in &code.folded.outputs {
                if let Some(Value::Address(address)) = *value
                    && world.is_function(address)
                {
                    referred.push(address);
                }
            }
        }
        referred
    }

    /// Gives what it points to.
    pub fn add_data(&mut self, world: &World, range: Range<u64>) -> Vec<u64> {
        let original = &world.original;
        let is_address = |value: u64| {
            original.function(value).is_some() || original.memory.region(value).is_some_and(|region| region.is_data())
        };
        let pointers = pointers_in(world, range.clone(), is_address);
        let targets: Vec<_> = pointers.iter().map(|(_, target)| *target).collect();
        self.escaping.extend(targets.iter().map(|target| world.resolve(*target)));
        self.pointers.extend(pointers);
        let end = self.data.entry(range.start).or_default();
        *end = range.end.max(*end);
        targets
    }

    /// The data, in order. No two ranges overlap.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (start, end) in &self.data {
            match ranges.last_mut() {
                Some(last) if *start <= last.end => last.end = last.end.max(*end),
                _ => ranges.push(*start..*end),
            }
        }
        ranges
    }
}
