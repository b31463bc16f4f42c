//! Infers types from how values are used and where they flow.
//!
//! Each value is a node. Pointers that flow together form a class, which has one type, unless they are used in ways
//! that disagree. Then they stay apart, and a cast joins them.

mod alike;
mod classes;
mod facts;
mod fields;
mod finish;
mod kinds;
mod natures;
mod solve;
mod uses;

use std::collections::{BTreeMap, BTreeSet};

use self::classes::Nodes;
use self::kinds::Kinds;
use crate::tree::{Function, Object, Sort};
use crate::types::{Prototype, Record, Type, Types};
use crate::{Interface, Program, data, print};

/// The types of one function's values.
#[derive(Default)]
pub struct Typing {
    /// By node.
    pub kinds: Vec<Type>,
    /// Each variable's type, and the name that its uses suggest.
    pub variables: Vec<(Type, Option<String>)>,
    pub locals: Vec<Type>,
}

/// An address, or any other value that is a sum.
#[derive(Clone, Default)]
struct Address {
    /// The node that it counts from, once that is known.
    base: Option<usize>,
    /// The others, with what each is multiplied by. One that is surely a number has no node.
    terms: Vec<(Option<usize>, i64)>,
    constant: i64,
}

struct Access {
    address: Address,
    sort: Sort,
    node: usize,
    way: uses::Way,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Copy,
    /// To a parameter, or from a result. One that its function never looks through takes pointers of any type.
    Argument,
    Result,
}

struct Flow {
    to: usize,
    from: Address,
    link: Link,
}

struct Solver<'a> {
    program: &'a Program,
    /// The program's types are fixed, and one function is at hand.
    is_settled: bool,
    stage: solve::Stage,
    nodes: Nodes,
    /// Those whose base is not yet known.
    accesses: Vec<Access>,
    flows: Vec<Flow>,
    /// Integers of one size that flow together, and so are likely to have one sign.
    neighbours: Vec<[usize; 2]>,
    objects: BTreeMap<Object, usize>,
    /// The nodes of each function's parameters and result.
    interfaces: BTreeMap<String, (Vec<usize>, usize)>,
    /// The class that gives a stated record of no size its fields.
    open_records: BTreeMap<usize, usize>,
    /// The locals of the functions so far, whether or not they are still in [`Self::objects`].
    locals: BTreeSet<usize>,
}

impl<'a> Solver<'a> {
    fn new(program: &'a Program, is_settled: bool) -> Self {
        Self {
            program,
            is_settled,
            stage: solve::Stage::Copies,
            nodes: Nodes::default(),
            accesses: Vec::new(),
            flows: Vec::new(),
            neighbours: Vec::new(),
            objects: BTreeMap::new(),
            interfaces: BTreeMap::new(),
            open_records: BTreeMap::new(),
            locals: BTreeSet::new(),
        }
    }

    fn types(&self) -> &'a Types {
        &self.program.setting.types
    }
}

/// Settles every prototype, variable and block, and the records that they lead to.
pub fn program(program: &mut Program, functions: &mut [Function]) {
    let mut solver = Solver::new(program, false);
    for name in program.setting.functions.keys() {
        solver.interface(name);
    }
    for function in functions {
        solver.read(function);
    }
    for block in 0..program.setting.blocks.len() {
        solver.read_block(block);
    }
    solver.solve();
    let Solver { nodes, interfaces, objects, open_records, .. } = solver;

    let setting = &mut program.setting;
    let mut kinds = Kinds::new(&mut setting.types, &nodes, "rec");
    for (record, node) in open_records {
        kinds.complete(record, node);
    }
    let mut hints = BTreeMap::new();
    for (name, signature) in &setting.functions {
        let own = interfaces.get(name);
        let mut kind = |exact: &Type, stated: Option<&Type>, node: Option<usize>| match (stated, node) {
            (Some(stated), _) => stated.clone(),
            // A caller extends a narrow value by its sign.
            (None, Some(node)) if matches!(exact, Type::Integer(4.., _)) => kinds.of(node),
            (None, _) => exact.clone(),
        };
        let mut parameters = Vec::new();
        let mut names = Vec::new();
        for (position, exact) in signature.exact.parameters.iter().enumerate() {
            let stated = signature.parameters.get(position).cloned().unwrap_or_default();
            let node = own.map(|(nodes, _)| nodes[position]);
            parameters.push(kind(exact, stated.kind.as_ref(), node));
            names.push(stated.name.or_else(|| nodes.values[node?].name.clone()));
        }
        let result = kind(&signature.exact.result, signature.result.as_ref(), own.map(|(_, node)| *node));
        let prototype = Prototype { result, parameters, is_open: signature.exact.is_open };
        hints.insert(name.clone(), (prototype, names));
    }
    for (object, node) in &objects {
        if let Object::Symbol(name) = object
            && let Some(kind) = kinds.variable(*node)
        {
            program.symbols.insert(name.clone(), kind);
        }
    }
    let mut found = Vec::new();
    for (number, block) in setting.blocks.iter().enumerate() {
        found.push(kinds.block(objects[&Object::Block(number)], block));
    }
    kinds.finish();

    let members: BTreeSet<_> =
        setting.types.records.iter().flat_map(|it| &it.fields).map(|it| it.name.clone()).collect();
    for (number, found) in found.into_iter().enumerate() {
        let block = &setting.blocks[number];
        let fields = data::fields(&setting.types, block, found);
        let record =
            setting.types.add(Record { name: block.name.clone(), size: block.size, fields, ..Record::default() });
        program.blocks.push((record, data::aliases(setting, number, record, &members)));
    }
    for (name, (prototype, hints)) in hints {
        let names = print::parameter_names(&program.setting, &name, &prototype, hints);
        program.interfaces.insert(name, Interface { prototype, names });
    }
}

/// Adds to the program's records those that only this function has.
pub fn function(program: &mut Program, function: &mut Function) -> Typing {
    let mut solver = Solver::new(program, true);
    let variables = solver.read(function);
    solver.solve();
    let Solver { nodes, locals, .. } = solver;

    let mut kinds = Kinds::new(&mut program.setting.types, &nodes, "item");
    let mut typing = Typing::default();
    let prototype = &program.interfaces[&function.name].prototype;
    let stated = &program.setting.functions[&function.name].variables;
    for (number, (variable, node)) in function.variables.iter().zip(variables).enumerate() {
        let stated = stated.get(&variable.name).filter(|kind| kinds.types.sort(kind) == variable.sort);
        let kind = match stated {
            _ if number < function.parameters => prototype.parameters[number].clone(),
            _ if variable.is_pinned => variable.kind.clone(),
            Some(stated) => stated.clone(),
            None => kinds.of(node),
        };
        typing.variables.push((kind, nodes.values[node].name.clone()));
    }
    for (local, node) in function.locals.iter().zip(locals) {
        typing.locals.push(kinds.local(node, local));
    }
    for (node, value) in nodes.values.iter().enumerate() {
        typing.kinds.push(if value.is_object { Type::Void } else { kinds.of(node) });
    }
    kinds.finish();
    typing
}

impl Solver<'_> {
    /// A place that data points to starts a field, as one that code refers to does.
    fn read_block(&mut self, number: usize) {
        let block = &self.program.setting.blocks[number];
        let node = self.object(&Object::Block(number));
        for mark in block.marks.iter().chain(block.stated.keys()) {
            self.nodes.class_mut(node).uses.mark(mark.cast_signed());
        }
    }
}
