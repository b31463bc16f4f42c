//! What one function shows: each access, each flow of a value, and how each number is read.

use super::classes::{Called, Nature};
use super::uses::Way;
use super::{Access, Address, Flow, Link, Solver};
use crate::sum::Sum;
use crate::tidy::joined;
use crate::tree::{Expr, Function, Object, Op, Sort, Stmt, change_expressions, each_statement, is_made_up, signed};
use crate::types::{Sign, Type};

/// How much each kind of use says of a sign.
const STATED: i32 = 8;
const READ_AS: i32 = 2;
const HINTED: i32 = 1;

fn vote(sign: Sign, weight: i32) -> i32 {
    if sign == Sign::Signed { weight } else { -weight }
}

/// Whether its value may be an address that is not a sum of others.
fn may_point(value: &Expr) -> bool {
    let is_small = |it: &Expr| it.as_number().is_some_and(|number| signed(number, it.size()) >= 0);
    match value.op {
        Op::And => !value.operands.iter().any(is_small),
        Op::Form(_) | Op::Choose | Op::Or | Op::Truncate => true,
        _ => false,
    }
}

impl Solver<'_> {
    fn is_word(&self, sort: Sort) -> bool {
        sort == Sort::Integer(self.types().word)
    }

    /// A new node for a value of that type.
    pub(super) fn stated(&mut self, kind: &Type) -> usize {
        let node = self.nodes.add(self.types().sort(kind));
        let Some(to) = kind.pointee() else {
            self.nodes.suppose(node, Nature::Number);
            self.nodes.values[node].votes = vote(self.types().sign(kind), STATED);
            return node;
        };
        self.nodes.suppose(node, Nature::Pointer);
        match to {
            Type::Void => {}
            Type::Record(record) if !self.is_settled && self.types().size(to) == 0 => {
                let first = *self.open_records.entry(*record).or_insert(node);
                self.nodes.class_mut(node).is_open_record = true;
                self.nodes.merge(first, node);
            }
            _ => self.nodes.class_mut(node).known = Some(to.clone()),
        }
        node
    }

    pub(super) fn object(&mut self, object: &Object) -> usize {
        if let Some(node) = self.objects.get(object) {
            return *node;
        }
        let node = self.nodes.add(Sort::Integer(self.types().word));
        self.nodes.values[node].is_object = true;
        self.nodes.suppose(node, Nature::Pointer);
        self.nodes.class_mut(node).known = match object {
            Object::Block(block) if self.is_settled => Some(Type::Record(self.program.blocks[*block].0)),
            Object::Symbol(name) if self.is_settled => Some(self.program.symbol(name)),
            _ => None,
        };
        self.objects.insert(object.clone(), node);
        node
    }

    /// The nodes of a function's parameters and result. Only a function whose type is being inferred keeps them.
    pub(super) fn interface(&mut self, name: &str) -> (Vec<usize>, usize) {
        if let Some(known) = self.interfaces.get(name) {
            return known.clone();
        }
        let signature = &self.program.setting.functions[name];
        let settled = self.program.interfaces.get(name).map(|interface| &interface.prototype);
        let mut parameters = Vec::new();
        for (position, exact) in signature.exact.parameters.iter().enumerate() {
            let stated = signature.parameters.get(position).cloned().unwrap_or_default();
            let kind = settled.and_then(|prototype| prototype.parameters.get(position)).or(stated.kind.as_ref());
            let node = self.node_for(kind, exact);
            // What a library calls any block of memory says nothing of it.
            let is_generic = signature.is_import && stated.kind == Some(Type::Void.pointer());
            if !is_generic {
                self.nodes.values[node].name = stated.name.filter(|name| name.len() > 1);
            }
            parameters.push(node);
        }
        let result = settled.map(|prototype| &prototype.result).or(signature.result.as_ref());
        let interface = (parameters, self.node_for(result, &signature.exact.result));
        if !self.is_settled && !signature.is_import {
            self.interfaces.insert(name.to_owned(), interface.clone());
        }
        interface
    }

    fn node_for(&mut self, kind: Option<&Type>, exact: &Type) -> usize {
        match kind {
            Some(kind) => self.stated(kind),
            None => self.nodes.add(self.types().sort(exact)),
        }
    }

    /// Gives the nodes of its variables.
    pub(super) fn read(&mut self, function: &mut Function) -> Vec<usize> {
        let (mut variables, result) = self.interface(&function.name);
        variables.truncate(function.parameters);
        for (node, parameter) in variables.iter().zip(&function.variables) {
            if !is_made_up(&parameter.name) {
                self.nodes.values[*node].name = Some(parameter.name.clone());
            }
        }
        let stated = &self.program.setting.functions[&function.name].variables;
        for variable in &function.variables[function.parameters..] {
            let kind = stated.get(&variable.name).filter(|kind| self.types().sort(kind) == variable.sort);
            variables.push(self.node_for(kind, &variable.kind));
        }
        self.objects.retain(|object, _| !matches!(object, Object::Local(_)));
        for local in 0..function.locals.len() {
            let node = self.object(&Object::Local(local));
            self.locals.insert(node);
        }
        change_expressions(&mut function.body, &mut |value| {
            let is_own = matches!(value.op, Op::Load | Op::Call(_) | Op::CallThrough(_));
            value.node = match value.op {
                Op::Variable(variable) => Some(variables[variable]),
                _ if is_own || self.is_word(value.sort) && may_point(value) => Some(self.nodes.add(value.sort)),
                _ => None,
            };
        });
        each_statement(&function.body, &mut |statement| {
            for value in statement.expressions() {
                self.expression(value);
            }
            if let Stmt::Return(Some(value)) = statement {
                self.flow(result, value, Link::Copy);
            }
        });
        variables
    }

    fn address(&mut self, value: &Expr) -> Address {
        let sum = Sum::of(value);
        let terms = sum.terms.iter().map(|(term, times)| (term.node, *times)).collect();
        Address { base: sum.object.map(|object| self.object(object)), terms, constant: sum.constant }
    }

    fn flow(&mut self, to: usize, value: &Expr, link: Link) {
        if self.nodes.values[to].sort != value.sort || value.sort.is_float() || value.sort == Sort::Other {
            return;
        }
        if let Op::Address(Object::Block(block), offset) = value.op
            && self.program.texts.contains(&(block, offset))
        {
            self.nodes.suppose(to, Nature::Pointer);
            self.nodes.class_mut(to).is_text = true;
            return;
        }
        let from = self.address(value);
        if let [(Some(from), 1)] = from.terms[..] {
            self.neighbours.push([to, from]);
        }
        if let Some(from) = value.node {
            let [ours, theirs] = [to, from].map(|node| self.nodes.values[node].name.clone());
            self.nodes.values[from].name = theirs.clone().or(ours.clone());
            self.nodes.values[to].name = ours.or(theirs);
        }
        if from.terms.is_empty() && from.base.is_none() && (-4096..0).contains(&from.constant) {
            self.nodes.values[to].votes += HINTED;
        }
        if self.is_word(value.sort) {
            self.flows.push(Flow { to, from, link });
        }
    }

    /// Notes that `value` is used as a number.
    fn counted(&mut self, value: &Expr, votes: i32) {
        let sum = Sum::of(value);
        let is_difference = sum.terms.iter().any(|(_, times)| *times == -1);
        for node in sum.terms.iter().filter_map(|(term, _)| term.node) {
            self.nodes.values[node].votes += votes;
            if !is_difference {
                self.nodes.suppose(node, Nature::Number);
            }
        }
    }

    fn access(&mut self, place: &Expr, way: Way) {
        let address = self.address(&place.operands[0]);
        self.accesses.extend(place.node.map(|node| Access { address, sort: place.sort, node, way }));
        self.expression(&place.operands[0]);
    }

    fn expression(&mut self, value: &Expr) {
        match (&value.op, &value.operands[..]) {
            (Op::Load, _) => return self.access(value, Way::Load),
            (Op::Assign, [target, new]) => return self.assignment(target, new),
            (Op::Call(name), arguments) => self.call(name, arguments, value),
            (Op::CallThrough(exact), [callee, arguments @ ..]) => {
                let mut called =
                    Called { arguments: Vec::new(), result: value.node.unwrap_or(0), exact: exact.clone() };
                for argument in arguments {
                    let node = self.nodes.add(argument.sort);
                    self.flow(node, argument, Link::Argument);
                    called.arguments.push(node);
                }
                if let Some(node) = callee.node {
                    self.nodes.values[node].nature = Nature::Pointer;
                    self.nodes.class_mut(node).called.get_or_insert(called);
                }
            }
            (Op::Choose, [_, a, b]) => self.together(value.node, [a, b]),
            (Op::Equal | Op::NotEqual, [a, b]) => self.together(None, [a, b]),
            (Op::Less(Sign::Unsigned) | Op::LessOrEqual(Sign::Unsigned), [a, b]) => {
                self.together(None, [a, b]);
                for node in [a.node, b.node].into_iter().flatten() {
                    self.nodes.values[node].votes -= READ_AS;
                }
            }
            (Op::Less(sign) | Op::LessOrEqual(sign) | Op::Divide(sign) | Op::Remainder(sign), [a, b]) => {
                self.counted(a, vote(*sign, READ_AS));
                self.counted(b, vote(*sign, READ_AS));
            }
            (Op::ShiftRight(sign) | Op::Extend(sign @ Sign::Signed), [a, ..]) => self.counted(a, vote(*sign, READ_AS)),
            (Op::Extend(sign), [a]) => self.counted(a, vote(*sign, HINTED)),
            (Op::Multiply | Op::ShiftLeft | Op::Xor | Op::Bits | Op::Truncate, operands) => {
                for operand in operands {
                    self.counted(operand, 0);
                }
            }
            _ => {}
        }
        for operand in &value.operands {
            self.expression(operand);
        }
    }

    fn assignment(&mut self, target: &Expr, new: &Expr) {
        if target.op == Op::Load {
            self.access(target, if joined::halves(new).is_some() { Way::Joined } else { Way::Store });
        }
        if let Some(node) = target.node {
            self.flow(node, new, Link::Copy);
        }
        self.expression(new);
    }

    fn call(&mut self, name: &str, arguments: &[Expr], call: &Expr) {
        let (parameters, result) = self.interface(name);
        for (parameter, argument) in parameters.into_iter().zip(arguments) {
            self.flow(parameter, argument, Link::Argument);
        }
        let given = Expr { node: Some(result), ..Expr::new(Op::Load, call.sort, []) };
        if let Some(node) = call.node {
            self.flow(node, &given, Link::Result);
        }
    }

    /// Values that are compared, or chosen between, are of one kind.
    fn together(&mut self, node: Option<usize>, values: [&Expr; 2]) {
        let node = node.unwrap_or_else(|| self.nodes.add(values[0].sort));
        for value in values {
            self.flow(node, value, Link::Copy);
        }
    }
}
