//! How two functions are compared: which callees are run, and which registers go in and come out.

use std::collections::{BTreeMap, BTreeSet};

use native::{Definition, Type};

use super::side::{ORIGINAL, REBUILD};
use crate::code::convention::{Arguments, Passed};
use crate::code::interface::offered;
use crate::code::op::Slot;
use crate::code::outline::{Byte, Site};
use crate::world::World;
use crate::world::library::Meaning;

/// No more callees than this are run because only one side calls them.
pub const MOST_ENTERED: usize = 48;

pub enum Treatment {
    /// Run the code at this address.
    Enter(u64),
    /// Compare the call with the other side's.
    Event,
    /// It is code, and no function starts there.
    Lost,
}

/// A register that holds a result.
#[derive(Clone, Copy)]
pub struct Returned {
    pub register: Slot,
    /// The size and signedness that the rebuild declares, where that is less than an `int`.
    pub narrow: Option<(u8, bool)>,
}

#[derive(Clone, Default)]
pub struct Plan {
    /// The original's functions that are run on either side, and not compared as calls.
    pub entered: BTreeSet<u64>,
    /// Each side's function, and those that it runs, with how often it calls each function.
    pub bodies: [Vec<u64>; 2],
    pub calls: [BTreeMap<u64, usize>; 2],
    /// Only one side allocates, so that is its own affair, as long as it frees it all.
    pub has_private_heap: bool,
    /// The original copies a struct to the stack for some call.
    pub copies_arguments: bool,
    pub inputs: Vec<Slot>,
    /// The parameters that the rebuild declares and the original never reads. It may hand them on as they are.
    unread: Vec<Slot>,
    pub results: Vec<Returned>,
    /// A result register that is not compared, though the original may mean it.
    pub doubtful_result: Option<Slot>,
}

impl Plan {
    /// `entered` are callees that must be run, whoever calls them.
    pub fn new(world: &World, entered: BTreeSet<u64>) -> Self {
        let mut plan = Self { entered, ..Self::default() };
        loop {
            plan.survey(world);
            let can_enter = |callee: &&u64| {
                world.is_function(**callee) && !world.is_stack_check(**callee) && !plan.entered.contains(callee)
            };
            let only = |side: usize| {
                let callees = plan.calls[side].keys().filter(can_enter);
                callees.filter(|callee| !plan.calls[1 - side].contains_key(callee)).copied().collect::<Vec<_>>()
            };
            let both = plan.calls[REBUILD].keys().filter(can_enter);
            let unlike = both.filter(|callee| has_own_convention(world, **callee)).copied().collect();
            // The original's compiler inlines, and the rebuild's is told not to.
            let more = [only(REBUILD), unlike, only(ORIGINAL)].into_iter().find(|more| !more.is_empty());
            match more {
                Some(more) if plan.entered.len() + more.len() <= MOST_ENTERED => plan.entered.extend(more),
                _ => break,
            }
        }
        let calls = |side: usize, meanings: &[Meaning]| {
            plan.calls[side].keys().any(|callee| world.import(*callee).is_some_and(|it| meanings.contains(&it.meaning)))
        };
        let heap = [Meaning::Allocate, Meaning::AllocateZeroed, Meaning::Duplicate, Meaning::Free];
        plan.has_private_heap = [ORIGINAL, REBUILD]
            .into_iter()
            .any(|side| calls(side, &heap[..3]) && calls(side, &[Meaning::Free]) && !calls(1 - side, &heap));
        let copies = |body: &u64| world.outline(*body).sites.values().any(|site| site.copied.is_some());
        plan.copies_arguments = plan.bodies[ORIGINAL].iter().any(copies);
        plan.choose_inputs(world);
        plan.choose_results(world);
        plan
    }

    fn survey(&mut self, world: &World) {
        for (side, start) in [(ORIGINAL, world.rebuilt.original), (REBUILD, world.rebuilt.entry)] {
            let mut bodies = vec![start];
            let mut calls = BTreeMap::new();
            let mut done = 0;
            while let Some(body) = bodies.get(done).copied() {
                done += 1;
                for callee in world.callees(body).into_iter().flatten() {
                    let is_own_helper = world.is_rebuilds(callee) && world.is_function(callee);
                    if !world.is_helper(callee) && !is_own_helper {
                        *calls.entry(callee).or_default() += 1;
                    }
                    if let Treatment::Enter(address) = self.treatment(world, side, callee, false)
                        && !bodies.contains(&address)
                    {
                        bodies.push(address);
                    }
                }
            }
            self.bodies[side] = bodies;
            self.calls[side] = calls;
        }
    }

    /// With `runs_pure`, a callee that changes nothing is run too: compilers move and merge such calls.
    pub fn treatment(&self, world: &World, side: usize, callee: u64, runs_pure: bool) -> Treatment {
        if !world.is_function(callee) {
            return if world.code(callee).is_empty() { Treatment::Event } else { Treatment::Lost };
        }
        if self.entered.contains(&callee) {
            let own = if side == REBUILD { world.rebuilt.bodies.get(&callee) } else { None };
            return Treatment::Enter(own.copied().unwrap_or(callee));
        }
        let is_pure = || runs_pure && callee != world.rebuilt.original && world.is_pure(callee);
        if world.is_rebuilds(callee) || world.is_helper(callee) || is_pure() {
            Treatment::Enter(callee)
        } else {
            Treatment::Event
        }
    }

    fn choose_inputs(&mut self, world: &World) {
        let convention = &world.instructions.convention;
        let read = |address: u64, register: Slot| {
            let reads = &world.interface(address).reads;
            reads.iter().find_map(|passed| match passed {
                Passed::Register(slot) if slot.at == register.at => Some(slot.size),
                _ => None,
            })
        };
        let declared = world.rebuilt.linked.described.types.prototypes.get(&world.rebuilt.entry);
        // On x86-64 a caller says in `al` whether it passes floats among variable arguments.
        let is_variadic = declared.is_some_and(|prototype| prototype.variadic);
        if is_variadic && convention.machine.processor == native::Processor::X86_64 {
            self.inputs.push(convention.results[0].low(1));
        }
        let mut places = Arguments::default();
        for (_, kind) in world.parameters() {
            let Some(size) = convention.scalar_size(kind) else { break };
            if let [Passed::Register(slot)] = places.next(convention, matches!(kind, Type::Float(_)), size)[..] {
                self.unread.extend(read(world.rebuilt.original, slot).is_none().then_some(slot));
            }
        }
        let declared = world.parameters().count();
        for register in &convention.arguments {
            let ours = read(world.rebuilt.original, *register);
            let theirs = world.moved(*register).and_then(|register| read(world.rebuilt.entry, register));
            let is_declared = convention.integers.iter().take(declared).any(|it| it == register);
            let unread = self.unread.iter().find(|it| it.at == register.at).map(|it| it.size);
            let size = ours.or(theirs).or(is_declared.then_some(convention.word)).or(unread);
            let Some(size) = size.or(is_variadic.then_some(convention.word)) else { continue };
            if convention.floats.contains(register) {
                self.inputs.push(register.low(size.max(theirs.unwrap_or(0))));
            } else if size < register.size && register.size == 8 {
                self.inputs.extend([register.low(4), register.part(4, 4)]);
            } else {
                self.inputs.push(*register);
            }
        }
    }

    /// What a call in the original's `function` may pass, where its callee does not show it all.
    pub fn guess(&self, world: &World, function: u64, sites: [&Site; 2], callee: Option<u64>) -> Vec<Passed> {
        let is_seen = callee.is_some_and(|callee| world.is_function(callee));
        let convention = &world.instructions.convention;
        let takes_struct = callee.is_some_and(|callee| world.interface(callee).may_take_struct);
        let mut passed = offered(convention, sites, is_seen && !takes_struct);
        if let Some(callee) = callee
            && is_seen
        {
            let taken = world.may_take(callee);
            passed.retain(|place| matches!(place, Passed::Stack { .. }) || taken.iter().any(|it| place.is_in(*it)));
        }
        let is_intact = |slot: &&Slot| {
            slot.bytes().all(|byte| sites[ORIGINAL].carried.contains(&(Byte::Register(byte), Byte::Register(byte))))
        };
        if function == world.rebuilt.original && !is_seen {
            passed.extend(self.unread.iter().filter(is_intact).map(|slot| Passed::Register(*slot)));
        }
        passed
    }

    /// The original's code decides. What the rebuild declares can only add to that.
    fn choose_results(&mut self, world: &World) {
        let convention = &world.instructions.convention;
        let found = world.results(world.rebuilt.original);
        let types = &world.rebuilt.linked.described.types;
        let kind = types.prototypes.get(&world.rebuilt.entry).map(|prototype| &prototype.result);
        let size = kind.map_or(0, |kind| world.size_of(kind)).min(16) as u8;
        let is_enum = |name: &String| matches!(types.definitions.get(name), Some(Definition::Enum { .. }));
        let declared = match kind {
            Some(Type::Void) => Vec::new(),
            Some(Type::Named(name)) if name == "unsupported_float" => {
                convention.float_results.last().into_iter().copied().collect()
            }
            Some(Type::Named(name)) if !is_enum(name) => self.composite_result(world, size),
            Some(kind) => convention.result(matches!(kind, Type::Float(_)), size),
            None => world.results(world.rebuilt.entry).certain,
        };
        let is_float = matches!(kind, Some(Type::Float(_)));
        for register in &convention.results {
            let size_in = |slots: &[Slot]| slots.iter().find(|slot| slot.at == register.at).map_or(0, |slot| slot.size);
            let wanted = if found.defined.contains(register) { size_in(&declared) } else { 0 };
            let mut compared = size_in(&found.certain).max(wanted);
            if is_float && wanted > 0 && convention.float_results.contains(register) {
                compared = wanted;
            }
            if compared < 4 && found.possible == Some(*register) && declared.is_empty() {
                compared = world.result_read_by_callers(world.rebuilt.original);
                self.doubtful_result = (compared == 0).then_some(*register);
            }
            if compared > 0 {
                let is_signed = matches!(kind, Some(Type::Signed(_) | Type::Char(_)));
                let narrow = (matches!(wanted, 1 | 2) && wanted < compared).then_some((wanted, is_signed));
                self.results.push(Returned { register: register.low(compared), narrow });
            }
        }
    }

    /// Which registers hold a struct depends on its fields, so the rebuild's code is asked.
    fn composite_result(&self, world: &World, size: u8) -> Vec<Slot> {
        let convention = &world.instructions.convention;
        let certain = world.results(world.rebuilt.entry).certain;
        let has_floats = certain.iter().any(|slot| convention.float_results.iter().any(|it| it.at == slot.at));
        if has_floats || size > 2 * convention.word || convention.word == 4 {
            certain
        } else {
            convention.result(false, size)
        }
    }
}

/// Whether the original's compiler changed how a function takes its arguments, as it may when it sees every call.
fn has_own_convention(world: &World, callee: u64) -> bool {
    let Some(own) = world.rebuilt.bodies.get(&callee) else {
        return false;
    };
    let places = |address: u64| {
        let place = |passed: &Passed| match *passed {
            Passed::Register(slot) => (u64::from(slot.at), false),
            Passed::Stack { offset, .. } => (offset, true),
        };
        world.interface(address).reads.iter().map(place).collect::<Vec<_>>()
    };
    let is_static = world.rebuilt.defined(*own).is_some_and(|defined| !defined.is_global);
    is_static
        && callee != world.rebuilt.original
        && !world.original.function(callee).is_some_and(|it| it.is_exported)
        && places(callee) != places(*own)
}
