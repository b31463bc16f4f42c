//! The start-up code, which the toolchain supplies anew, and the functions that it calls.

use std::collections::BTreeSet;

use machine::code::convention::Arguments;
use machine::code::op::Op;
use machine::world::World;
use miette::Result;
use native::{ReferenceKind, RegionKind};

use crate::code::Code;
use crate::dynamic::Dynamic;
use crate::refusal;

/// The four functions of `crtbegin.o` lie within so many bytes.
const CRTBEGIN_BYTES: u64 = 0x180;

#[derive(Default)]
pub struct Startup {
    pub functions: BTreeSet<u64>,
    pub main: Option<u64>,
    pub constructors: Vec<u64>,
    pub destructors: Vec<u64>,
}

/// The functions that a section lists.
pub fn pointers(world: &World, section: &str) -> Vec<u64> {
    let memory = &world.original.memory;
    let regions = memory.regions.iter().filter(|region| region.name == section);
    let places = regions.flat_map(|region| region.range().step_by(memory.processor.word().into()));
    places.filter_map(|place| memory.pointer(place)).filter(|pointer| memory.is_code(*pointer)).collect()
}

/// The original's own functions that the one at `address` calls or jumps to.
fn callees(world: &World, address: u64) -> Vec<u64> {
    let original = &world.original;
    let references = original.function(address).into_iter().flat_map(|it| original.references_from(it));
    let is_own =
        |to: &u64| original.memory.region(*to).is_some_and(|it| it.kind == RegionKind::Code) && !world.is_helper(*to);
    references.filter(|it| it.kind <= ReferenceKind::Jump).map(|it| it.to).filter(is_own).collect()
}

/// Where one of the first two instructions at `address` jumps to.
fn jump_from(world: &World, address: u64) -> Option<u64> {
    let lift = |address: u64| world.instructions.lift(address, world.code(address), false);
    let (length, first) = lift(address);
    let mut ops = first.into_iter().chain(lift(address + length).1);
    ops.find_map(|op| if let Op::Leave { to } = op { to.number() } else { None }).filter(|to| world.is_function(*to))
}

impl Startup {
    pub fn find(world: &World, dynamic: &Dynamic) -> Result<Self> {
        let original = &world.original;
        let mut startup = Self {
            constructors: pointers(world, ".init_array"),
            destructors: pointers(world, ".fini_array"),
            ..Self::default()
        };
        for function in &original.functions {
            let section = original.memory.region(function.address).map_or("", |region| &region.name);
            if function.helper.is_some() || [".init", ".fini"].contains(&section) {
                startup.functions.insert(function.address);
                startup.functions.extend(callees(world, function.address));
            }
        }
        startup.find_crtbegin(world);
        if dynamic.is_program {
            startup.find_main(world).ok_or_else(|| refusal("it does not start through the C library's `main`"))?;
        }
        startup.constructors.retain(|address| !startup.functions.contains(address));
        startup.destructors.retain(|address| !startup.functions.contains(address));
        Ok(startup)
    }

    /// Its destructor calls the first of its functions, and its constructor is the last. If they are not found, they
    /// are rebuilt as any others are, which does no harm.
    fn find_crtbegin(&mut self, world: &World) {
        for destructor in &self.destructors {
            let [first] = callees(world, *destructor)[..] else { continue };
            let is_tiny = |address: u64| world.original.function(address).is_some_and(|it| it.instructions <= 3);
            let is_near = |last: &&u64| first < *destructor && *destructor < **last && **last - first < CRTBEGIN_BYTES;
            if let Some(last) = self.constructors.iter().filter(is_near).find(|last| is_tiny(**last)) {
                let addresses = world.original.functions.iter().map(|function| function.address);
                self.functions.extend(addresses.filter(|address| (first..=*last).contains(address)));
            }
        }
    }

    /// The entry calls `__libc_start_main(main, argc, argv, init, fini, …)`.
    fn find_main(&mut self, world: &World) -> Option<()> {
        let entry = world.original.loaded(world.original.summary.entry?);
        let code = Code::read(world, entry);
        let starts = |index: &&usize| {
            code.target(world, **index).and_then(|to| world.import_name(to)) == Some("__libc_start_main")
        };
        let call = *code.outline.sites.keys().find(starts)?;
        let convention = &world.instructions.convention;
        let mut places = Arguments::default();
        let [main, _, _, init, fini] = [(); 5].map(|()| {
            let place = places.next(convention, false, convention.word)[0];
            code.folded.argument(call, place)
        });
        // It may name a jump to `main`, among its own bytes.
        let main = main.and_then(|main| if world.is_function(main) { Some(main) } else { jump_from(world, main) });
        let [init, fini] = [init, fini].map(|address| address.filter(|address| world.is_function(*address)));
        self.main = Some(world.resolve(main?));
        self.functions.extend([Some(entry), init, fini].into_iter().flatten());
        Some(())
    }
}
