//! A function as the decompiler's C, with the prototypes and the names of the whole program.

use machine::code::convention::Passed;
use machine::code::op::Op;
use native::{Piece, Storage, Workbench};

use crate::Translator;
use crate::code::Code;
use crate::fold::Value;
use crate::prototypes::{Shape, result_type, type_of};

impl Translator {
    pub(crate) fn structured(&self, workbench: &mut Workbench, code: &Code) -> Result<String, String> {
        if let Some(hindrance) = self.hindrance(code) {
            return Err(hindrance.into());
        }
        let address = code.address();
        let mut calls = Vec::new();
        for index in code.calls(&self.world) {
            let mut shape = self.for_engine(&self.prototypes.calls[&(address, index)], code.target(&self.world, index));
            shape.never_returns |= matches!(code.body.ops[index..], [Op::Call { .. }, Op::Trap, ..]);
            calls.push((self.shown(code.body.addresses[index]), shape));
        }
        let own = self.for_engine(&self.prototypes.functions[&address], None);
        let function = native::function_at(&workbench.subject().functions, self.shown(address)).cloned();
        let exact = workbench.exact(&function.ok_or("no function starts there")?, own, calls)?;
        if let Some(doubt) = exact.doubts.into_iter().next() {
            return Err(doubt);
        }

        let mut text = String::new();
        for piece in exact.pieces {
            let is_cast = text.trim_end_matches('(').ends_with("*)");
            text += &match piece {
                Piece::Text(text) => text.replace("THREAD_BLOCK", "THREAD_POINTER"),
                Piece::Own => self.names.functions[&address].clone(),
                Piece::Address(address) if is_cast => self.commented_pointer(self.world.original.loaded(address)),
                Piece::Address(address) => self.bare_pointer(self.world.original.loaded(address)),
                Piece::Callee(address, c_type) => self.callee(code, self.world.original.loaded(address), &c_type)?,
            };
        }
        if text.matches("switch (").count() < code.body.tables.len() {
            return Err("the decompiler did not find each of its jump tables".into());
        }
        Ok(self.convention_of(address) + &text)
    }

    /// Why the decompiler's C could be wrong in a way that no check of this function shows.
    fn hindrance(&self, code: &Code) -> Option<&'static str> {
        let convention = &self.world.instructions.convention;
        let own = &self.prototypes.functions[&code.address()];
        let calls = code.calls(&self.world);
        let shapes = || calls.iter().map(|index| &self.prototypes.calls[&(code.address(), *index)]);
        let is_thread_slot =
            |value: &Option<Value>| matches!(value, Some(Value::Address(slot)) if self.thread_slot(*slot).is_some());
        Some(if own.is_open {
            "it takes a variable number of arguments, or a struct on the stack"
        } else if code.grows_stack(&self.world) {
            "it allocates on the stack as it runs"
        } else if code.body.ops.contains(&Op::Barrier) {
            "it has atomic operations"
        } else if code.body.ops.contains(&Op::Unknown) {
            "it has an instruction that cannot be checked"
        } else if calls.iter().any(|index| code.target(&self.world, *index).is_some_and(|to| self.returns_twice(to))) {
            "it calls a function that returns twice"
        } else if code.folded.inputs.iter().flatten().chain(&code.folded.outputs).any(is_thread_slot) {
            "it has thread-local variables"
        } else if self.word() == 8 && code.body.ops.iter().filter_map(Op::output).any(|out| out.size == 10) {
            "it computes with long double"
        } else if own.returns_in_memory || calls.iter().any(|index| self.calls_for_struct(code, *index)) {
            "a result is a struct in memory"
        } else if shapes().any(|shape| shape.is_open) {
            "it passes floats among variable arguments, through a pointer"
        } else if shapes().chain([own]).any(|shape| result_type(convention, &shape.result).starts_with("struct")) {
            "a result is a struct in registers"
        } else {
            return None;
        })
    }

    pub(crate) fn calls_for_struct(&self, code: &Code, index: usize) -> bool {
        let callee = code.target(&self.world, index).and_then(|callee| self.prototypes.functions.get(&callee));
        callee.is_some_and(|callee| callee.returns_in_memory)
    }

    fn for_engine(&self, shape: &Shape, callee: Option<u64>) -> native::Shape {
        let instructions = &self.world.instructions;
        let storage = |place: Passed| {
            let is_float = type_of(&instructions.convention, place).starts_with('f');
            match place {
                Passed::Register(slot) => {
                    Storage { is_stack: false, offset: instructions.registers.offset(slot), size: slot.size, is_float }
                }
                Passed::Stack { offset, size } => Storage { is_stack: true, offset, size, is_float },
            }
        };
        let registers = |slots: &[_]| slots.iter().map(|slot| storage(Passed::Register(*slot))).collect::<Vec<_>>();
        let written = callee.and_then(|callee| self.world.written(callee));
        native::Shape {
            parameters: shape.parameters.iter().copied().map(storage).collect(),
            result: registers(&shape.result),
            never_returns: callee.is_some_and(|callee| self.world.never_returns(callee)),
            pops: callee.map_or(0, |callee| self.world.pops(callee)),
            writes: written
                .map(|written| registers(&written).into_iter().map(|it| Storage { is_float: false, ..it }).collect()),
        }
    }

    /// What goes before the arguments of a call of the type `c_type`.
    fn callee(&self, code: &Code, address: u64, c_type: &str) -> Result<String, String> {
        let name = self
            .callee_name(address)
            .ok_or_else(|| format!("it calls {:#x}, where no function is", self.shown(address)))?;
        let convention = &self.world.instructions.convention;
        let fits = self.prototypes.functions.get(&self.world.resolve(address)).is_some_and(|declared| {
            let result = result_type(convention, &declared.result);
            declared.c_type(convention) == c_type || declared.is_open && c_type.starts_with(&format!("{result}("))
        });
        if fits {
            return Ok(name.clone());
        }
        // The decompiler may see where a call through a pointer leads. That call keeps its own type.
        let mut calls = code.calls(&self.world).into_iter().filter(|index| code.target(&self.world, *index).is_none());
        if calls.any(|index| self.prototypes.calls[&(code.address(), index)].c_type(convention) == c_type) {
            return Ok(format!("(({})UNSEEN((uptr){name}))", c_type.replacen('(', " (*)(", 1)));
        }
        Err(format!("the decompiler calls {name} as {c_type}"))
    }
}
