//! Where the literal translation meets C's conventions: its parameters, its calls and its result.

use machine::code::convention::{Convention, Passed};
use machine::code::op::{Op, Operand, Slot};
use native::Processor;

use super::compute::{as_bits, as_float};
use super::{COPIED_ARGUMENTS, Printer, cells};
use crate::fold::counter_register;
use crate::prototypes::{result_type, type_of};

impl<'a> Printer<'a> {
    fn convention(&self) -> &'a Convention {
        &self.translator.world.instructions.convention
    }

    fn is_float(&self, place: Passed) -> bool {
        type_of(self.convention(), place).starts_with('f')
    }

    /// What a place holds, as a value of its C type.
    fn value_at(&mut self, place: Passed) -> String {
        match place {
            Passed::Register(slot) if self.is_float(place) => as_float(&self.cells.read(slot), slot.size),
            Passed::Register(slot) => self.cells.read(slot),
            Passed::Stack { offset, size } => cells::load(&format!("{} + {offset}", self.stack()), size),
        }
    }

    /// A narrow value clears the rest of its register's word.
    fn put(&mut self, place: Passed, value: &str) {
        match place {
            Passed::Register(slot) if self.is_float(place) => self.set(slot, &as_bits(value, slot.size)),
            Passed::Register(slot) => self.set(Slot { size: self.convention().word, ..slot }, value),
            Passed::Stack { offset, size } => {
                let address = format!("{} + {offset}", self.stack());
                self.say(cells::store(&address, size, value));
            }
        }
    }

    pub(super) fn take_parameters(&mut self) {
        let convention = self.convention();
        let shape = &self.translator.prototypes.functions[&self.code.address()];
        for (number, place) in (1..).zip(&shape.parameters) {
            let is_hidden = number == 1 && shape.returns_in_memory;
            self.put(*place, &if is_hidden { "RESULT_ADDRESS(param_2)".into() } else { format!("param_{number}") });
        }
        if !shape.is_open {
            return;
        }
        self.say("__builtin_va_list more;");
        self.say(format!("__builtin_va_start(more, param_{});", shape.parameters.len()));
        let named = shape.parameters.iter().filter(|place| matches!(place, Passed::Stack { .. })).count();
        self.say(format!("uptr arguments = STACK_ARGUMENTS(more) - {};", named * usize::from(convention.word)));
        if convention.link.is_some() {
            let stack = self.stack();
            self.say(format!("__builtin_memcpy((void *){stack}, (void *)arguments, {COPIED_ARGUMENTS});"));
        }
        for register in convention.integers.iter().chain(&convention.floats) {
            let place = Passed::Register(register.low(8));
            if !shape.parameters.iter().any(|taken| matches!(taken, Passed::Register(slot) if slot.at == register.at)) {
                self.put(place, &format!("__builtin_va_arg(more, {})", type_of(convention, place)));
            }
        }
        self.say("__builtin_va_end(more);");
        if self.translator.processor() == Processor::X86_64 {
            self.set(convention.results[0], &convention.floats.len().to_string());
        }
    }

    pub(super) fn call(&mut self, index: usize, to: Operand) {
        let translator = self.translator;
        let world = &translator.world;
        let convention = self.convention();
        let callee = self.code.target(world, index);
        let is_last = matches!(self.code.body.ops[index], Op::Leave { .. });
        let popped = convention.pushed() + callee.map_or(0, |callee| world.pops(callee));
        if let Some(register) = callee.and_then(|callee| counter_register(world, callee)) {
            let next = self.code.body.addresses[self.code.body.instruction(index).end];
            self.set(register, &self.address(next));
            return self.pop(popped);
        }
        if is_last && self.code.folded.stack_at(index).is_some_and(|offset| offset < 0) {
            return self.give_up(index, "goes where it cannot be followed");
        }

        let shape = &translator.prototypes.calls[&(self.code.address(), index)];
        let arguments: Vec<_> = shape.parameters.iter().map(|place| self.value_at(*place)).collect();
        let result = result_type(convention, &shape.result);
        let call = match (callee, callee.and_then(|callee| translator.callee_name(callee))) {
            (_, Some(name)) if name.ends_with("__tls_get_addr") => {
                format!("*(uptr *){}", self.cells.read(convention.arguments[0]))
            }
            (_, Some(name)) if translator.calls_for_struct(self.code, index) => {
                format!(
                    "CALL_FOR_STRUCT((({result} (*)({}))(uptr){name})({}))",
                    shape.list(convention, false),
                    arguments.join(", ")
                )
            }
            (_, Some(name)) => format!("{name}({})", arguments.join(", ")),
            (Some(_), None) => return self.give_up(index, "leads to no function"),
            (None, None) => format!(
                "(({result} (*)({})){})({})",
                shape.list(convention, false),
                self.input(index, 0, to),
                arguments.join(", ")
            ),
        };
        let own = &translator.prototypes.functions[&self.code.address()];
        if is_last && shape.result == own.result && !own.returns_in_memory {
            return self.say(format!("return {call};"));
        }
        // After a second return, the registers that a callee keeps are as they were at the first.
        let kept =
            if callee.is_some_and(|callee| translator.returns_twice(callee)) { &convention.kept[..] } else { &[] };
        let kept: Vec<_> =
            kept.iter().chain(kept.first().map(|_| &convention.stack)).map(|slot| self.cells.read(*slot)).collect();
        for (number, register) in kept.iter().enumerate() {
            self.say(format!("volatile u64 kept_{index}_{number} = {register};"));
        }
        self.take_result(&shape.result, &call);
        for (number, slot) in convention.kept.iter().chain([&convention.stack]).take(kept.len()).enumerate() {
            self.set(*slot, &format!("kept_{index}_{number}"));
        }
        if is_last { self.leave() } else { self.pop(popped) }
    }

    pub(super) fn system_call(&mut self) {
        let registers = self.translator.world.instructions.system_registers().unwrap_or_default();
        let arguments: Vec<_> = registers.iter().map(|register| self.cells.read(*register)).collect();
        self.set(self.convention().results[0], &format!("SYSTEM_CALL({})", arguments.join(", ")));
    }

    fn pop(&mut self, bytes: u64) {
        if bytes > 0 {
            let stack = self.stack();
            self.say(format!("{stack} += {bytes};"));
        }
    }

    fn take_result(&mut self, registers: &[Slot], call: &str) {
        let kind = result_type(self.convention(), registers);
        match registers {
            [] => self.say(format!("{call};")),
            [only] => self.put(Passed::Register(*only), call),
            _ => {
                self.say(format!("{{ {kind} result = {call};"));
                for (number, register) in registers.iter().enumerate() {
                    let shifted = format!("result >> {}", number as u32 * self.convention().bits());
                    self.put(
                        Passed::Register(*register),
                        &if kind.starts_with('u') { shifted } else { format!("result.part_{number}") },
                    );
                }
                self.say("}");
            }
        }
    }

    pub(super) fn leave(&mut self) {
        let own = &self.translator.prototypes.functions[&self.code.address()];
        if own.returns_in_memory {
            return self.say("return RESULT_IN_MEMORY();");
        }
        let registers = &own.result;
        let kind = result_type(self.convention(), registers);
        let parts: Vec<_> = registers.iter().map(|register| self.value_at(Passed::Register(*register))).collect();
        self.say(match &parts[..] {
            [] => "return;".into(),
            [only] => format!("return {only};"),
            [low, high] if kind.starts_with('u') => {
                format!("return ({kind}){high} << {} | {low};", self.convention().bits())
            }
            _ => format!("return ({kind}){{{}}};", parts.join(", ")),
        });
    }
}
