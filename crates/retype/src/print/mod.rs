//! Prints a function with the types that were inferred, and with a cast only where C would otherwise do something else.

mod accesses;
mod integers;
mod names;
mod numbers;
mod places;
mod pointers;
mod scopes;
mod statements;
mod text;
mod values;

use std::cell::RefCell;
use std::collections::BTreeSet;

pub use self::names::parameter_names;
use self::scopes::Scopes;
use crate::infer::Typing;
use crate::tree::{Expr, Function, Object, Op, Sort, each_expression};
use crate::types::{Type, Types};
use crate::{Manner, Program, Target};

const INDENT: &str = "    ";

/// What printing a function has shown.
#[derive(Default)]
struct Seen {
    /// The types that it names.
    spelled: BTreeSet<Type>,
    /// The fields that it reaches, each by its record and offset.
    fields: BTreeSet<(usize, u64)>,
    /// The records that it writes to.
    stored: BTreeSet<usize>,
}

struct Printer<'a> {
    program: &'a Program,
    types: &'a Types,
    function: &'a Function,
    typing: &'a Typing,
    manner: Manner,
    variables: Vec<String>,
    locals: Vec<String>,
    seen: RefCell<Seen>,
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, function: &'a Function, typing: &'a Typing, manner: Manner) -> Self {
        let (variables, locals) = names::choose(program, function, typing);
        Self {
            program,
            types: &program.setting.types,
            function,
            typing,
            manner,
            variables,
            locals,
            seen: RefCell::default(),
        }
    }

    fn declare(&self, kind: &Type, name: &str) -> String {
        self.seen.borrow_mut().spelled.insert(kind.clone());
        self.types.declare(kind, name)
    }

    fn declare_variable(&self, variable: usize) -> String {
        let qualifier = if self.function.variables[variable].is_volatile { "volatile " } else { "" };
        format!("{qualifier}{}", self.declare(&self.typing.variables[variable].0, &self.variables[variable]))
    }

    /// The variables that are not declared where they are first set.
    fn early_variables(&self, scopes: &Scopes) -> Vec<String> {
        let mut lines = Vec::new();
        let mut early: Vec<_> = scopes.early.iter().copied().collect();
        early.sort_by_key(|variable| (self.variables[*variable].len(), &self.variables[*variable]));
        for variable in early {
            let own = &self.function.variables[variable];
            let first = match self.typing.variables[variable].0 {
                _ if !own.starts_at_zero => "",
                Type::Pointer(_) => " = NULL",
                Type::Integer(16, _) => " = {0}",
                _ => " = 0",
            };
            lines.push(format!("{}{first};", self.declare_variable(variable)));
        }
        lines
    }

    fn used_locals(&self) -> BTreeSet<usize> {
        let mut used = BTreeSet::new();
        each_expression(&self.function.body, &mut |value| {
            if let Op::Address(Object::Local(local), _) = value.op {
                used.insert(local);
            }
        });
        used
    }

    /// The records of this function alone, and its locals. `shared` is the number of the program's own records.
    fn own_types(&self, shared: usize) -> Vec<String> {
        let locals = self.used_locals();
        let mut records = Vec::new();
        for kind in self.seen.borrow().spelled.iter().chain(locals.iter().map(|local| &self.typing.locals[*local])) {
            self.types.gather(kind, shared, &mut records);
        }
        let mut lines = Vec::new();
        for record in records.into_iter().filter(|record| !self.types.records[*record].name.is_empty()) {
            let mut definition = self.types.define(record);
            definition.pop();
            lines.extend(definition);
            lines.push("};".into());
        }
        for local in locals {
            let Type::Record(record) = self.typing.locals[local] else { continue };
            let ending = if self.function.locals[local].is_frame { "__attribute__((aligned(64)))" } else { "= {0}" };
            let mut definition = self.types.define(record);
            definition.pop();
            lines.extend(definition);
            lines.push(format!("}} {} {ending};", self.locals[local]));
        }
        lines
    }
}

/// `shared` is the number of the program's own records.
pub fn function(program: &Program, function: &Function, typing: &Typing, manner: Manner, shared: usize) -> String {
    let printer = Printer::new(program, function, typing, manner);
    let scopes = Scopes::of(function);
    // How an array is written depends on what else the function reaches, so the first text is only for that.
    printer.block(&function.body, &scopes, 1, &mut Vec::new());
    let mut body = Vec::new();
    printer.block(&function.body, &scopes, 1, &mut body);
    let variables = printer.early_variables(&scopes);

    let mut text = format!("{}\n{{\n", program.declaration(&function.name));
    let declarations = [printer.own_types(shared), variables].concat();
    for line in &declarations {
        text += &format!("{INDENT}{line}\n");
    }
    if !declarations.is_empty() {
        text.push('\n');
    }
    for line in body {
        text += &format!("{line}\n");
    }
    text + "}\n"
}

/// An address as a constant of the type `kind`.
pub fn target(program: &Program, target: &Target, kind: &Type) -> String {
    let op = match target {
        Target::Block(block, offset) => Op::Address(Object::Block(*block), *offset),
        Target::Symbol(name, offset) => Op::Address(Object::Symbol(name.clone()), *offset),
        Target::Number(number) => Op::Number(*number),
    };
    let value = Expr::new(op, Sort::Integer(program.setting.types.word), []);
    let function = Function::default();
    let typing = Typing::default();
    Printer::new(program, &function, &typing, Manner::Plain).converted(&value, kind).text
}
