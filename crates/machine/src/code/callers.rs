//! What a function's callers show of it, where its own code does not.

use std::rc::Rc;

use super::op::{Op, Slot};
use super::outline::Byte;
use crate::world::World;

/// Only the smallest callers are read, and theirs up to this depth.
const MOST_CALLERS: usize = 4;
const DEPTH: u32 = 2;

impl World {
    /// The argument registers that a function of the original's may take, though it only hands them on.
    ///
    /// A compiler knows the prototype at every call. So a register that one call leaves nothing in is no parameter.
    pub fn may_take(&self, address: u64) -> Rc<Vec<Slot>> {
        self.may_take_within(address, DEPTH)
    }

    fn may_take_within(&self, address: u64, depth: u32) -> Rc<Vec<Slot>> {
        if let Some(known) = self.original.may_take.borrow().get(&(address, depth)) {
            return known.clone();
        }
        let mut registers = self.instructions.convention.arguments.clone();
        let outline = self.outline(address);
        let is_variadic = outline.takes_argument_address || !outline.spilled.is_empty();
        if depth > 0 && !is_variadic {
            for (caller, index) in self.some_calls_of(address) {
                let site = &self.outline(caller).sites[&index];
                registers.retain(|register| {
                    let mark = site.marks[register];
                    mark.is_set
                        || outline.used.contains(&Byte::Register(register.at as usize))
                        || mark.is_from_entry && self.may_take_within(caller, depth - 1).contains(register)
                });
            }
        }
        let registers = Rc::new(registers);
        self.original.may_take.borrow_mut().insert((address, depth), registers.clone());
        registers
    }

    /// How many bytes of the first result register some caller of the function reads.
    pub fn result_read_by_callers(&self, address: u64) -> u8 {
        let register = self.instructions.convention.results[0];
        let mut size = 0;
        for (caller, index) in self.some_calls_of(address) {
            let body = self.body(caller);
            let straight =
                body.ops[index + 1..].iter().take_while(|op| op.output().is_some() || matches!(op, Op::Store { .. }));
            for later in straight {
                size = later.inputs().filter(|input| input.at == register.at).fold(size, |size, it| size.max(it.size));
                if later.output().is_some_and(|out| out.overlaps(register)) {
                    break;
                }
            }
        }
        // A caller may copy more than it means.
        size.min(4)
    }

    /// Whether some call of the function sets `register` for no other reason.
    pub fn is_offered(&self, address: u64, register: Slot) -> bool {
        let offers = |(caller, index): (u64, usize)| self.outline(caller).sites[&index].marks[&register].offered > 0;
        self.some_calls_of(address).into_iter().any(offers)
    }

    /// Each by its function and its op.
    fn some_calls_of(&self, address: u64) -> Vec<(u64, usize)> {
        let mut calls = Vec::new();
        for caller in self.original.callers(address).iter().take(MOST_CALLERS) {
            let body = self.body(*caller);
            for (index, op) in body.ops.iter().enumerate() {
                let is_call =
                    matches!(op, Op::Call { to } if to.number().is_some_and(|to| self.resolve(to) == address));
                if is_call && body.is_reached(index) {
                    calls.push((*caller, index));
                }
            }
        }
        calls
    }
}
