//! Which registers and stack slots are a function's arguments and results, from its machine code and that of its callees.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::convention::{Convention, Passed};
use super::op::{Op, Slot};
use super::outline::{Byte, Site};
use crate::world::World;

/// Arguments are followed into callees this many calls deep.
const DEPTH: u32 = 5;

#[derive(Debug, Default)]
pub struct Interface {
    /// What it is known to read.
    pub reads: Vec<Passed>,
    /// It may read more, so each call's own code has to say what it passes.
    pub is_open: bool,
    /// That goes for a struct on the stack too: it takes its address, or jumps to code that cannot be seen.
    pub may_take_struct: bool,
}

/// What the original's code shows of its result.
pub struct Results {
    /// Work that nothing else reads.
    pub certain: Vec<Slot>,
    /// Registers that have a value whenever it returns.
    pub defined: Vec<Slot>,
    /// The one of those that its own code fills, though also for other reasons.
    pub possible: Option<Slot>,
}

impl World {
    pub fn interface(&self, address: u64) -> Rc<Interface> {
        self.interface_within(address, DEPTH)
    }

    fn interface_within(&self, address: u64, depth: u32) -> Rc<Interface> {
        if let Some(known) = self.known.interfaces.borrow().get(&address) {
            return known.clone();
        }
        if let Some(import) = self.import(address) {
            return Rc::new(Interface {
                reads: import.parameters.concat(),
                is_open: import.is_open,
                may_take_struct: import.is_open,
            });
        }
        if depth == 0 || !self.is_function(address) {
            return Rc::new(Interface {
                reads: Vec::new(),
                is_open: true,
                may_take_struct: !self.is_function(address),
            });
        }
        let convention = &self.instructions.convention;
        let body = self.body(address);
        let outline = self.outline(address);
        let mut used = outline.used.clone();
        let mut is_open = !outline.spilled.is_empty() || outline.takes_argument_address;
        let mut may_take_struct = outline.takes_argument_address;
        // What a function that calls itself finds, while this is worked out.
        let so_far = Interface { reads: gather(convention, &used), is_open: true, may_take_struct };
        self.known.interfaces.borrow_mut().insert(address, Rc::new(so_far));
        for (index, site) in &outline.sites {
            let (to, is_tail) = match body.ops[*index] {
                Op::Call { to } => (to, false),
                Op::Leave { to } => (to, true),
                // Where a register holds both, an argument may be handed back as the result.
                _ => {
                    let is_result = |place: &Byte| is_part_of(*place, Passed::Register(convention.results[0]));
                    let is_moved = |(place, argument): &&(Byte, Byte)| is_result(place) && place != argument;
                    used.extend(site.carried.iter().filter(is_moved).map(|(_, argument)| *argument));
                    continue;
                }
            };
            if !is_tail && site.carried.iter().all(|(_, argument)| used.contains(argument)) {
                continue;
            }
            let to = to.number().map_or(0, |to| self.resolve(to));
            let callee = self.interface_within(to, depth - 1);
            let mut reads = callee.reads.clone();
            if callee.is_open {
                let guessed = offered(convention, [site, site], self.is_function(to));
                reads.extend(guessed.into_iter().filter(|passed| !is_chance_float(convention, site, *passed)));
                is_open = true;
                may_take_struct |= is_tail && callee.may_take_struct;
            }
            for (place, argument) in &site.carried {
                if reads.iter().any(|passed| is_part_of(*place, *passed)) {
                    used.insert(*argument);
                }
            }
            for passed in &reads {
                if is_tail && let Passed::Stack { offset, size } = *passed {
                    used.extend((offset..offset + u64::from(size)).map(|offset| Byte::Stack(offset as i64)));
                }
            }
        }
        let interface = Rc::new(Interface { reads: gather(convention, &used), is_open, may_take_struct });
        self.known.interfaces.borrow_mut().insert(address, interface.clone());
        interface
    }

    /// The direct callees of a function. `None` stands for any call through a pointer.
    pub fn callees(&self, address: u64) -> Vec<Option<u64>> {
        let body = self.body(address);
        let mut callees = Vec::new();
        for index in (0..body.ops.len()).filter(|index| body.is_reached(*index)) {
            if let Op::Call { to } | Op::Leave { to } = body.ops[index] {
                callees.push(to.number().map(|to| self.resolve(to)));
            }
        }
        callees
    }

    /// Whether a function changes nothing but its result.
    pub fn is_pure(&self, address: u64) -> bool {
        if let Some(import) = self.import(address) {
            return import.meaning.is_pure();
        }
        if let Some(known) = self.known.pure.borrow().get(&address) {
            return *known;
        }
        self.known.pure.borrow_mut().insert(address, false);
        let is_harmless = |callee: Option<u64>| callee.is_some_and(|it| self.is_pure(it) || self.is_stack_check(it));
        let is_pure = self.is_function(address)
            && !self.never_returns(address)
            && !self.outline(address).has_effects
            && self.callees(address).into_iter().all(is_harmless);
        self.known.pure.borrow_mut().insert(address, is_pure);
        is_pure
    }

    /// The registers that a function and its callees write. `None` if they call what cannot be seen.
    ///
    /// A compiler may keep values in any other register across a call of it.
    pub fn written(&self, address: u64) -> Option<Rc<Vec<Slot>>> {
        if let Some(known) = self.known.written.borrow().get(&address) {
            return known.clone();
        }
        let written = self.find_written(address).map(Rc::new);
        self.known.written.borrow_mut().insert(address, written.clone());
        written
    }

    fn find_written(&self, address: u64) -> Option<Vec<Slot>> {
        const MOST_FUNCTIONS: usize = 100;
        let mut functions = vec![address];
        let mut written = BTreeSet::new();
        let mut done = 0;
        while let Some(function) = functions.get(done).copied() {
            done += 1;
            for callee in self.is_function(function).then(|| self.callees(function))? {
                let callee = callee.filter(|callee| self.is_function(*callee) && functions.len() < MOST_FUNCTIONS)?;
                if !functions.contains(&callee) {
                    functions.push(callee);
                }
            }
            let body = self.body(function);
            if body.ops.contains(&Op::Unknown) || body.ops.contains(&Op::System) {
                return None;
            }
            written.extend(body.ops.iter().filter_map(Op::output));
        }
        written.retain(|slot| !self.instructions.registers.is_scratch(*slot));
        Some(written.into_iter().collect())
    }

    /// Whether a call may change a register that its callee need not keep.
    pub fn may_change(&self, callee: u64, register: Slot) -> bool {
        self.written(callee).is_none_or(|written| written.iter().any(|slot| slot.overlaps(register)))
    }

    /// The argument registers that a call leaves nothing of use in.
    pub fn spoiled(&self, callee: u64) -> Vec<Slot> {
        let convention = &self.instructions.convention;
        let arguments = convention.arguments.iter().filter(|register| !convention.results.contains(register));
        arguments.filter(|register| self.may_change(callee, **register)).copied().collect()
    }

    /// The result registers that a call may change.
    pub fn results_written(&self, address: u64) -> Vec<Slot> {
        let all = self.instructions.convention.results.iter().copied();
        all.filter(|register| self.may_change(address, *register)).collect()
    }

    pub fn results(&self, address: u64) -> Results {
        let convention = &self.instructions.convention;
        let body = self.body(address);
        let outline = self.outline(address);
        let is_return = |index: &usize| matches!(body.ops[*index], Op::Return { .. });
        let returns: Vec<_> =
            outline.sites.iter().filter(|(index, _)| is_return(index)).map(|(_, site)| site).collect();
        let mut results = Results { certain: Vec::new(), defined: Vec::new(), possible: None };
        for register in &convention.results {
            let marks = || returns.iter().map(|site| site.marks[register]);
            if !marks().all(|mark| mark.is_defined) {
                continue;
            }
            results.defined.push(*register);
            let narrowest = marks().map(|mark| mark.written).min().unwrap_or(0);
            let widest = marks().map(|mark| mark.idle).max().unwrap_or(0);
            if register.size == 10 {
                results.certain.extend(returns.iter().any(|site| site.leaves_x87).then_some(register));
            } else if widest > 0 {
                results.certain.push(register.low(if narrowest < 4 { narrowest } else { widest }));
            } else if *register == convention.results[0] && !returns.is_empty() {
                results.possible = Some(*register);
            }
        }
        results
    }
}

/// Whether `passed` is a float register that one path sets and another only leaves as the function found it.
fn is_chance_float(convention: &Convention, site: &Site, passed: Passed) -> bool {
    let register = convention.floats.iter().find(|register| passed.is_in(**register));
    register.is_some_and(|register| site.marks[register].is_set && site.marks[register].is_from_entry)
}

pub fn is_part_of(byte: Byte, passed: Passed) -> bool {
    match (byte, passed) {
        (Byte::Register(byte), Passed::Register(slot)) => slot.bytes().contains(&byte),
        (Byte::Stack(at), Passed::Stack { offset, size }) => {
            (offset as i64..offset as i64 + i64::from(size)).contains(&at)
        }
        _ => false,
    }
}

/// Each register and stack word with a byte in `used`, as far as its last such byte.
fn gather(convention: &Convention, used: &BTreeSet<Byte>) -> Vec<Passed> {
    let mut reads = Vec::new();
    for register in &convention.arguments {
        if let Some(last) = register.bytes().rposition(|byte| used.contains(&Byte::Register(byte))) {
            let is_float = convention.floats.contains(register);
            let size = (last as u8 + 1).next_power_of_two();
            reads.push(Passed::Register(register.low(if is_float { size.min(8) } else { size })));
        }
    }
    let word = u64::from(convention.word);
    let mut words: BTreeMap<u64, (u64, u64)> = BTreeMap::new();
    for byte in used {
        if let Byte::Stack(offset) = *byte {
            let offset = offset as u64;
            words.entry(offset / word).and_modify(|(_, last)| *last = offset).or_insert((offset, offset));
        }
    }
    reads.extend(words.into_values().map(|(offset, last)| Passed::Stack { offset, size: (last - offset + 1) as u8 }));
    reads
}

/// What two calls that should be alike pass to a callee of which nothing is known. The first is the original's.
///
/// A register that either sets for no other reason is an argument, and so is each one before it that has a value.
/// With `is_seen`, the callee's code is known, and it only may hand these on.
pub fn offered(convention: &Convention, sites: [&Site; 2], is_seen: bool) -> Vec<Passed> {
    let is_offered = |register: &Slot| sites.iter().any(|site| site.marks[register].offered > 0);
    let is_offered_by_original = |register: &Slot| sites[0].marks[register].offered > 0;
    // Up to a multiple of 16 bytes, the original's last words may be padding.
    let unpadded = sites[0].pushed.min(sites[0].pushed_at_most).saturating_sub(16 - u64::from(convention.word));
    let pushed = sites[0].pushed.min(sites[1].pushed.max(unpadded));
    let mut passed = Vec::new();
    for registers in [&convention.integers, &convention.floats] {
        let count = registers.iter().rposition(is_offered).map_or(0, |last| last + 1);
        for (place, register) in registers[..count].iter().enumerate() {
            // On 64-bit Windows an argument has either kind of register, by its position.
            let is_float = registers == &convention.floats;
            let other = if is_float { convention.integers.get(place) } else { convention.floats.get(place) };
            if convention.machine.windows && !is_offered(register) && (is_float || other.is_some_and(is_offered)) {
                continue;
            }
            let mark = sites[0].marks[register];
            let is_stale = mark.is_leftover || is_seen && is_float && mark.is_answer;
            if !mark.is_defined || is_stale && !is_offered_by_original(register) {
                continue;
            }
            let size = mark.written;
            passed.push(Passed::Register(register.low(if is_float { size.min(8) } else { size })));
        }
    }
    let fills_registers = convention.integers.iter().all(|register| sites[0].marks[register].is_defined);
    let handed = if is_seen { &[][..] } else { &sites[0].handed };
    passed.extend(handed);
    if convention.integers.last().is_none_or(is_offered) && fills_registers {
        // Of a 64-bit word, only the low half need have been written.
        for offset in (0..pushed).step_by(convention.word.into()).skip(handed.len()) {
            passed.push(Passed::Stack { offset: convention.first_stack_argument + offset, size: 4 });
        }
    }
    passed
}
