//! Fences, ordered loads and stores, and x86's locked instructions, as the compiler's atomic operations.
//!
//! The operation is done first, and gives what the memory held. The instruction's own ops then run on a copy of that,
//! for their registers and flags.

use std::ops::Range;

use machine::code::op::{Kind, Op, Operand};

use super::{Printer, cells};

const ORDER: &str = "__ATOMIC_SEQ_CST";

impl Printer<'_> {
    pub(super) fn atomic(&mut self, instruction: Range<usize>) {
        let ops = &self.code.body.ops;
        let find = |is_it: fn(&Op) -> bool| instruction.clone().find(|index| is_it(&ops[*index]));
        let load = match (find(|op| matches!(op, Op::Load { .. })), find(|op| matches!(op, Op::Store { .. }))) {
            (Some(load), Some(_)) => load,
            (None, None) => return self.say(format!("__atomic_thread_fence({ORDER});")),
            _ => {
                for index in instruction {
                    self.ordered(index);
                }
                return;
            }
        };
        let Op::Load { out, address } = ops[load] else { return };
        for index in instruction.start..load {
            self.op(index);
        }
        let kind = cells::type_for(out.size);
        let place = format!("({kind} *){}", self.input(load, 0, address));
        let held = format!("held_{load}");
        let Some(statement) = self.operation(load..instruction.end, &place, &held) else {
            return self.give_up(load, "has no C form");
        };
        self.say(format!("{kind} {held};"));
        self.say(statement);
        for (index, op) in (load..).zip(&ops[load..instruction.end]) {
            if index > instruction.start {
                self.place_label(index);
            }
            match *op {
                Op::Load { out, .. } => self.set(out, &held),
                Op::Store { value, .. } => {
                    let value = self.input(index, 1, value);
                    self.say(format!("{held} = {value};"));
                }
                _ => self.op(index),
            }
        }
    }

    /// An op of an instruction that only loads, or only stores.
    fn ordered(&mut self, index: usize) {
        match self.code.body.ops[index] {
            Op::Load { out, address } => {
                let place = format!("(uint{}_t *){}", out.size * 8, self.input(index, 0, address));
                self.set(out, &format!("__atomic_load_n({place}, {ORDER})"));
            }
            Op::Store { address, value } => {
                let place = format!("(uint{}_t *){}", value.size() * 8, self.input(index, 0, address));
                let value = self.input(index, 1, value);
                self.say(format!("__atomic_store_n({place}, {value}, {ORDER});"));
            }
            _ => self.op(index),
        }
    }

    /// `steps` start with the load.
    fn operation(&mut self, steps: Range<usize>, place: &str, held: &str) -> Option<String> {
        let ops = &self.code.body.ops;
        let size = ops[steps.start].output().filter(|out| out.size <= self.translator.word())?.size;
        let text = self.translator.world.text(self.code.body.addresses[steps.start]).to_lowercase();
        let mnemonic = text.split([' ', '.']).next()?;
        // The other operand is the last word of the instruction.
        let last = text.rsplit([',', ' ']).next()?;
        let registers = &self.translator.world.instructions.registers;
        let other = match (mnemonic, registers.find(last)) {
            ("inc" | "dec", _) => "1".to_owned(),
            (_, Some(register)) => self.cells.read(register),
            ("xchg", None) => self.cells.read(registers.find(text.split([' ', ',']).nth(1)?)?),
            (_, None) => steps.clone().find_map(|index| match ops[index] {
                Op::Compute {
                    kind: Kind::Add | Kind::Subtract | Kind::And | Kind::Or | Kind::Xor,
                    b: Operand::Number { value, .. },
                    ..
                } => Some(cells::number(value, size)),
                _ => None,
            })?,
        };
        let name = match mnemonic {
            "cmpxchg" => {
                let expected = self.cells.read(self.translator.world.instructions.convention.results[0].low(size));
                return Some(format!(
                    "{held} = {expected}; __atomic_compare_exchange_n({place}, &{held}, {other}, 0, {ORDER}, {ORDER});"
                ));
            }
            "xchg" => "exchange_n",
            "xadd" | "add" | "inc" => "fetch_add",
            "sub" | "dec" => "fetch_sub",
            "and" => "fetch_and",
            "or" => "fetch_or",
            "xor" => "fetch_xor",
            _ => return None,
        };
        Some(format!("{held} = __atomic_{name}({place}, {other}, {ORDER});"))
    }
}
