//! The original and the rebuild in one address space, with what has been worked out about their functions.

mod digest;
mod dropped;
pub mod layout;
pub mod library;
pub mod names;
pub mod original;
pub mod rebuilt;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use native::declarations::Declarations;
use native::{FunctionKind, Memory, RegionKind, Switch};
use rustc_hash::FxHashMap;

use self::dropped::Dropped;
use self::layout::Layout;
use self::library::Import;
use self::original::Original;
use self::rebuilt::Rebuilt;
use crate::code::body::Body;
use crate::code::convention::Passed;
use crate::code::interface::Interface;
use crate::code::lift::Instructions;
use crate::code::op::Slot;
use crate::code::outline::Outline;

/// The stack protector's secret, which is the same in every state.
pub const CANARY: u64 = 0x5ec2_e7c0_de57_ac00;

/// What stays the same from one check of an original to the next.
pub struct Program {
    pub instructions: Instructions,
    pub original: Original,
    pub declarations: Declarations,
}

type Cache<T> = RefCell<FxHashMap<u64, T>>;

/// What has been worked out, by the address of each function.
#[derive(Default)]
pub struct Known {
    dropped: OnceCell<Dropped>,
    bodies: Cache<Rc<Body>>,
    outlines: Cache<Rc<Outline>>,
    imports: Cache<Option<Rc<Import>>>,
    switches: Cache<Rc<Vec<Switch>>>,
    pub interfaces: Cache<Rc<Interface>>,
    pub pure: Cache<bool>,
    /// By the function, the op of its call and the argument.
    pub reaches: RefCell<FxHashMap<(u64, usize, Passed), u64>>,
    pub written: Cache<Option<Rc<Vec<Slot>>>>,
}

pub struct World {
    program: Rc<Program>,
    pub rebuilt: Rebuilt,
    pub layout: Layout,
    pub known: Known,
}

impl std::ops::Deref for World {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

/// What lies at an address in either program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Constant(u128),
    /// The original's variable, whose value is made up.
    Variable,
    /// A variable that only the rebuild has, with its first value.
    Own(u128),
    /// Among a program's sections, and in none.
    Gap,
}

impl World {
    pub fn new(program: Rc<Program>, rebuilt: Rebuilt) -> Self {
        Self { layout: program.original.layout, program, rebuilt, known: Known::default() }
    }

    pub fn is_rebuilds(&self, address: u64) -> bool {
        self.rebuilt.linked.memory.regions.first().is_some_and(|first| address >= first.address)
    }

    /// Whether a value points where the two sides differ by nature, so that no state may hold it.
    pub fn is_private(&self, value: u128) -> bool {
        let Ok(address) = u64::try_from(value) else { return false };
        let is_own = self.is_rebuilds(address) && self.content(address, 1).is_some();
        is_own || self.layout.is_near_stack(address)
    }

    pub fn memory(&self, address: u64) -> &Memory {
        if self.is_rebuilds(address) { &self.rebuilt.linked.memory } else { &self.original.memory }
    }

    /// `None` outside both programs.
    pub fn content(&self, address: u64, size: u8) -> Option<Content> {
        let memory = self.memory(address);
        let Some(region) = memory.region(address) else {
            let start = self.original.memory.regions.first()?.address;
            let end = self.rebuilt.linked.memory.regions.last()?.range().end;
            return (start..end + 0x10_0000).contains(&address).then_some(Content::Gap);
        };
        let stored = || {
            let mut bytes = [0; 16];
            let held = memory.from(address);
            let length = held.len().min(size.into());
            bytes[..length].copy_from_slice(&held[..length]);
            if memory.processor.is_big_endian() {
                bytes[..size.into()].reverse();
            }
            u128::from_le_bytes(bytes)
        };
        Some(match region.kind {
            RegionKind::Imports if self.import_name(address) == Some("__stack_chk_guard") => {
                Content::Constant((CANARY & self.layout.top).into())
            }
            RegionKind::Imports => Content::Variable,
            RegionKind::Variable if self.is_rebuilds(address) => Content::Own(stored()),
            // PowerPC keeps a table of addresses among its variables.
            RegionKind::Variable if region.name == ".got2" => Content::Constant(stored()),
            RegionKind::Variable if !memory.patch(address).is_some_and(|patch| patch.is_fixed) => Content::Variable,
            _ => Content::Constant(stored()),
        })
    }

    /// The words of the thread's control block that never change.
    pub fn thread_constant(&self, address: u64) -> Option<u64> {
        let pointer = self.layout.thread_pointer();
        let convention = &self.instructions.convention;
        let canary = match convention.machine.processor {
            _ if convention.machine.windows => return None,
            native::Processor::X86_64 => pointer + 0x28,
            native::Processor::X86 => pointer + 0x14,
            native::Processor::PowerPc => pointer - 0x7008,
            _ => return None,
        };
        match address {
            _ if address == pointer => Some(pointer),
            _ if address == canary => Some(CANARY & self.layout.top),
            _ => None,
        }
    }

    pub fn code(&self, address: u64) -> &[u8] {
        if self.memory(address).is_code(address) { self.memory(address).from(address) } else { &[] }
    }

    /// Whether every relocation in these bytes could be applied.
    pub fn is_whole(&self, range: Range<u64>) -> bool {
        !self.rebuilt.linked.unapplied.iter().any(|place| range.contains(place))
    }

    /// Whether a function with code starts here.
    pub fn is_function(&self, address: u64) -> bool {
        if self.is_rebuilds(address) {
            return self.rebuilt.defined(address).is_some_and(|it| it.is_function && it.address == address);
        }
        self.original.function(address).is_some_and(|function| function.kind != FunctionKind::Import)
    }

    pub fn is_thumb(&self, address: u64) -> bool {
        if self.is_rebuilds(address) {
            return self.rebuilt.defined(address).is_some_and(|it| it.thumb);
        }
        native::function_containing(&self.original.functions, address).is_some_and(|function| function.thumb)
    }

    /// Whether the function at `start` goes on at `address`, and does not call it.
    pub fn is_within(&self, start: u64, address: u64) -> bool {
        if self.is_rebuilds(start) {
            return self.rebuilt.defined(address).is_some_and(|it| it.address == start);
        }
        let starts_another = self.original.function(address).is_some_and(|it| it.kind != FunctionKind::Fragment);
        self.original.memory.is_code(address) && (address == start || !starts_another)
    }

    /// Where a call of `pointer` ends up.
    pub fn resolve(&self, pointer: u64) -> u64 {
        let is_arm = matches!(self.original.memory.processor, native::Processor::Arm | native::Processor::Thumb);
        let address = if is_arm && self.memory(pointer).region(pointer).is_some() { pointer & !1 } else { pointer };
        // A function's call of itself has no relocation, and so still leads to the rebuild's own code.
        let address = self.rebuilt.meant.get(&address).copied().unwrap_or(address);
        self.original.function(address).and_then(|function| function.leads_to).unwrap_or(address)
    }

    pub fn import_name(&self, address: u64) -> Option<&str> {
        if self.is_rebuilds(address) {
            let undefined = &self.rebuilt.linked.undefined;
            return undefined.iter().find(|(_, at)| *at == address).map(|(name, _)| name.as_str());
        }
        let function = self.original.function(address).filter(|function| function.kind == FunctionKind::Import)?;
        Some(function.aliases.first().unwrap_or(&function.name))
    }

    pub fn import(&self, address: u64) -> Option<Rc<Import>> {
        if !self.memory(address).is_import(address) {
            return None;
        }
        cached(&self.known.imports, address, || {
            Some(Rc::new(Import::new(self.import_name(address)?, &self.declarations, &self.instructions.convention)))
        })
    }

    /// The address of the variable `stdout`, if either side names it.
    pub fn standard_output(&self) -> Option<u64> {
        let undefined = self.rebuilt.linked.undefined.iter().find(|(name, _)| name == "stdout");
        self.rebuilt.names.get("stdout").copied().or(undefined.map(|(_, address)| *address))
    }

    pub fn is_stack_check(&self, address: u64) -> bool {
        let is_check = |address: u64| self.import(address).is_some_and(|import| import.name == "__stack_chk_fail");
        // On i386 it is called through a function of a few instructions.
        let wrapper = self.original.function(address).filter(|it| it.never_returns && it.instructions < 12);
        is_check(address)
            || wrapper.is_some_and(|it| self.original.references_from(it).iter().any(|it| is_check(it.to)))
    }

    pub fn never_returns(&self, pointer: u64) -> bool {
        self.original.function(self.resolve(pointer)).is_some_and(|function| function.never_returns)
    }

    /// Whether it is a compiler's own routine, which follows no convention and is always run.
    pub fn is_helper(&self, address: u64) -> bool {
        if self.is_rebuilds(address) {
            return self.rebuilt.defined(address).is_some_and(|it| it.name.starts_with("__x86.get_pc_thunk"));
        }
        self.original.function(address).is_some_and(|it| it.helper.is_some() || it.kind == FunctionKind::Thunk)
    }

    /// Bytes of arguments that a callee takes off the stack.
    pub fn pops(&self, address: u64) -> u64 {
        match self.import(address) {
            Some(import) => import.pops,
            None => self.original.function(address).map_or(0, |function| function.pops.into()),
        }
    }

    pub fn switch(&self, site: u64) -> Option<Switch> {
        let Original { summary, memory, functions, landmarks, .. } = &self.original;
        let function = native::function_containing(functions, site)?;
        let read = || Rc::new(native::switches(summary, memory, functions, landmarks, function));
        let switches = cached(&self.known.switches, function.address, read);
        // A function whose labels are in data goes from one to another by `goto *`.
        let labels = &self.original.labels;
        let targets: Vec<_> = labels.range(function.address..function.end()).copied().collect();
        let computed = (!targets.is_empty()).then_some(Switch { site, entries: 0..0, targets });
        switches.iter().find(|switch| switch.site == site).cloned().or(computed)
    }

    pub fn body(&self, address: u64) -> Rc<Body> {
        let number = self.known.bodies.borrow().len();
        cached(&self.known.bodies, address, || Rc::new(Body::lift(self, address, number)))
    }

    pub fn outline(&self, address: u64) -> Rc<Outline> {
        cached(&self.known.outlines, address, || Rc::new(Outline::of(self, &self.body(address))))
    }

    /// The instruction at `address`, as assembly.
    pub fn text(&self, address: u64) -> String {
        let text = self.instructions.text(address, self.code(address), self.is_thumb(address));
        // An address in the rebuild is one that nobody else has seen.
        match text.rsplit_once(" 0x").filter(|(_, digits)| {
            u64::from_str_radix(digits, 16).is_ok_and(|to| self.is_rebuilds(to) && !self.code(to).is_empty())
        }) {
            Some((instruction, _)) => instruction.to_owned(),
            None => self.without_bias(&text),
        }
    }
}

fn cached<T: Clone>(cache: &Cache<T>, address: u64, make: impl FnOnce() -> T) -> T {
    if let Some(known) = cache.borrow().get(&address) {
        return known.clone();
    }
    let made = make();
    cache.borrow_mut().insert(address, made.clone());
    made
}
