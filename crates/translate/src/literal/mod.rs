//! A function as a literal translation: a variable for each register, an array for the frame, and a statement for each op.
//!
//! It is long and plain. Nothing in it is inferred but the prototypes, so it works where the decompiler does not.

mod atomic;
mod calls;
mod cells;
mod compute;

use machine::code::op::{Op, Operand, Slot};
use native::Processor;

use self::cells::Cells;
use crate::code::Code;
use crate::fold::Value;
use crate::names::{displaced, quoted};
use crate::{Translator, Written};

/// A function may use so many bytes below its stack pointer.
const RED_ZONE: u64 = 128;
const ALIGNMENT: u64 = 64;
/// Where a function's frame must run on into its arguments, so many bytes of them are copied.
const COPIED_ARGUMENTS: u64 = machine::world::layout::STACK_ARGUMENTS;

struct Printer<'a> {
    translator: &'a Translator,
    code: &'a Code,
    cells: Cells,
    lines: Vec<String>,
    grows_stack: bool,
    points_to_arguments: bool,
    lacks: Option<String>,
}

impl Translator {
    pub(crate) fn literal(&self, code: &Code) -> Written {
        let mut printer = Printer {
            translator: self,
            code,
            cells: Cells::of(self, code),
            lines: Vec::new(),
            grows_stack: code.grows_stack(&self.world),
            points_to_arguments: self.prototypes.functions[&code.address()].is_open,
            lacks: None,
        };
        printer.frame();
        printer.take_parameters();
        printer.body();
        let declarations = printer.cells.declarations().into_iter().map(|line| format!("    {line}"));
        let lines: Vec<_> = declarations.chain(printer.lines).collect();
        Written { text: format!("{}\n{{\n{}\n}}\n", self.head(code.address()), lines.join("\n")), lacks: printer.lacks }
    }
}

impl Printer<'_> {
    fn say(&mut self, statement: impl AsRef<str>) {
        self.lines.push(format!("    {}", statement.as_ref()));
    }

    fn set(&mut self, out: Slot, value: &str) {
        let statement = self.cells.write(out, value);
        self.say(statement);
    }

    fn stack(&mut self) -> String {
        self.cells.read(self.translator.world.instructions.convention.stack)
    }

    fn give_up(&mut self, index: usize, cause: &str) {
        let address = self.code.body.addresses[index];
        let cause =
            format!("`{}` at {:#x} {cause}", self.translator.world.text(address), self.translator.shown(address));
        self.say(format!("NOT_REBUILT({});", quoted(cause.as_bytes())));
        self.lacks.get_or_insert(cause);
    }

    fn frame(&mut self) {
        let convention = &self.translator.world.instructions.convention;
        let mut below = 0;
        for (op, value) in self.code.body.ops.iter().zip(&self.code.folded.outputs) {
            if let (Some(Value::Frame { offset, .. }), true) = (value, op.output() == Some(convention.stack)) {
                below = below.max(offset.min(&0).unsigned_abs());
            }
        }
        let below = (below + RED_ZONE).next_multiple_of(ALIGNMENT) + ALIGNMENT;
        let parameters = &self.translator.prototypes.functions[&self.code.address()].parameters;
        let mut above = u64::from(convention.word) * parameters.len() as u64;
        if self.points_to_arguments && convention.link.is_some() {
            above = COPIED_ARGUMENTS;
        }
        if self.grows_stack {
            // Each later `alloca` goes on where this one ends.
            self.say(format!(
                "uptr frame = (uptr)__builtin_alloca_with_align({}, {}), lowest = frame;",
                below + above,
                ALIGNMENT * 8
            ));
        } else {
            self.say(format!("u8 frame[{}] __attribute__((aligned({ALIGNMENT})));", below + above));
        }
        self.set(convention.stack, &format!("(uptr)frame + {}", below - convention.pushed()));
        for (register, value) in convention
            .fixed
            .iter()
            .map(|(register, value)| (*register, value.to_string()))
            .chain(convention.thread.map(|register| (register, "THREAD_POINTER".into())))
        {
            if self.code.body.ops.iter().any(|op| op.inputs().any(|input| input.overlaps(register))) {
                self.set(register, &value);
            }
        }
    }

    fn body(&mut self) {
        let body = &self.code.body;
        if body.entry != 0 {
            self.say(format!("goto {};", self.label(body.entry)));
        }
        let mut index = 0;
        while index < body.ops.len() {
            let instruction = body.instruction(index);
            index = instruction.end;
            if !body.is_reached(instruction.start) {
                continue;
            }
            self.cells.enter(&body.ops[instruction.clone()]);
            self.place_label(instruction.start);
            let address = body.addresses[instruction.start];
            let text = self.translator.world.text(address).replace(['\\', '\n'], " ");
            self.say(format!("// {:x}  {text}", self.translator.shown(address)));
            if body.ops[instruction.start] == Op::System {
                self.system_call();
                continue;
            }
            if body.ops[instruction.clone()].contains(&Op::Barrier) {
                self.atomic(instruction);
                continue;
            }
            for index in instruction.clone().filter(|index| body.is_reached(*index)) {
                if index > instruction.start {
                    self.place_label(index);
                }
                self.op(index);
            }
        }
    }

    fn label(&self, index: usize) -> String {
        let name = format!("at_{:x}", self.translator.shown(self.code.body.addresses[index]));
        match index - self.code.body.instruction(index).start {
            0 => name,
            step => format!("{name}_{step}"),
        }
    }

    fn place_label(&mut self, index: usize) {
        if self.code.body.is_target[index] && (index > 0 || self.code.is_jumped_to(index)) {
            self.lines.push(format!("{}:;", self.label(index)));
        }
    }

    /// One of the two inputs of the op at `index`, as an unsigned number of its size.
    fn input(&mut self, index: usize, which: usize, operand: Operand) -> String {
        match (self.code.folded.inputs[index][which], operand) {
            (Some(Value::Address(address)), Operand::Number { .. }) => self.address(address),
            (_, Operand::Number { value, size }) => cells::number(value, size),
            (_, Operand::Slot(slot)) => self.cells.read(slot),
        }
    }

    /// Where the op at `index` loads or stores.
    fn place(&mut self, index: usize, operand: Operand) -> String {
        let is_copied = |address: &u64| self.translator.dynamic.copies.iter().any(|(range, _)| range.contains(address));
        match self.code.folded.inputs[index][0] {
            Some(Value::Address(address)) if is_copied(&address) => self.translator.pointer(address),
            _ => self.input(index, 0, operand),
        }
    }

    fn address(&self, address: u64) -> String {
        match self.translator.thread_slot(address) {
            Some(content) => format!("(uptr)&(uptr){{{content}}}"),
            None => self.translator.bare_pointer(address),
        }
    }

    /// What the op at `index` makes, where that must not be computed as the original computes it.
    fn known_output(&self, index: usize, out: Slot) -> Option<String> {
        let convention = &self.translator.world.instructions.convention;
        let first = convention.first_stack_argument.cast_signed();
        match self.code.folded.outputs[index]? {
            Value::Address(address) => Some(self.address(address)),
            Value::Frame { offset, is_aligned: false } if offset >= first && out != convention.stack => {
                (self.points_to_arguments && convention.link.is_none()).then(|| displaced("arguments", offset - first))
            }
            _ => None,
        }
    }

    fn op(&mut self, index: usize) {
        let op = self.code.body.ops[index];
        if let Some(out) = op.output()
            && let Some(value) = self.known_output(index, out)
        {
            return self.set(out, &value);
        }
        match op {
            Op::Compute { kind, out, a, b } => self.compute(index, kind, out, [a, b]),
            Op::Load { out, address } => {
                let address = self.place(index, address);
                self.set(out, &cells::load(&address, out.size));
            }
            Op::Store { .. } if self.pushes_return_address(index) => {}
            Op::Store { address, value } => {
                let size = value.size();
                let [address, value] = [self.place(index, address), self.input(index, 1, value)];
                self.say(cells::store(&address, size, &value));
            }
            Op::Jump(to) => self.say(format!("goto {};", self.label(to))),
            Op::Branch { condition, when, to } => {
                let condition = self.input(index, 0, condition);
                self.say(format!("if ({}{condition}) goto {};", if when { "" } else { "!" }, self.label(to)));
            }
            Op::Switch { to, table } => self.switch(index, to, table),
            Op::Call { to } | Op::Leave { to } => self.call(index, to),
            Op::Return { .. } => self.leave(),
            Op::Trap => self.say("__builtin_trap();"),
            Op::System | Op::Unknown => self.give_up(index, "has no C form"),
            Op::Barrier | Op::Nothing => {}
        }
        let convention = &self.translator.world.instructions.convention;
        if self.grows_stack && op.output() == Some(convention.stack) && self.code.folded.outputs[index].is_none() {
            let stack = self.stack();
            self.say(format!(
                "if ({stack} - {RED_ZONE} < lowest) lowest = (uptr)__builtin_alloca(lowest - {stack} + {});",
                4 * RED_ZONE
            ));
        }
    }

    fn pushes_return_address(&self, index: usize) -> bool {
        let calls = self.code.instruction(index).iter().any(|op| matches!(op, Op::Call { .. }));
        calls && matches!(self.translator.processor(), Processor::X86 | Processor::X86_64)
    }

    /// A table leads to addresses in the original's code. They are only numbers here, at their old distances from the data.
    fn switch(&mut self, index: usize, to: Operand, table: usize) {
        let to = self.input(index, 0, to);
        self.say(format!("switch ({to} - IMAGE) {{"));
        for (address, op) in &self.code.body.tables[table].cases {
            self.say(format!("case {:#x}: goto {};", self.translator.shown(*address), self.label(*op)));
        }
        self.say("default: __builtin_trap();");
        self.say("}");
    }
}
