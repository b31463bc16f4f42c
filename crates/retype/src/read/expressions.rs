//! Expressions, with each of C's conversions made an operation of its own.

use tree_sitter::Node;

use super::{Named, Outcome, Reader, Typed, part, parts, spelling};
use crate::Target;
use crate::tree::{Expr, Object, Op, Sort, TRUTH};
use crate::types::{INT, Prototype, Sign, Type};

fn truth(op: Op, operands: impl Into<Vec<Expr>>) -> Typed {
    Typed { value: Expr::new(op, TRUTH, operands), kind: INT }
}

impl Reader<'_> {
    fn typed(&self, op: Op, kind: Type, operands: impl Into<Vec<Expr>>) -> Typed {
        Typed { value: Expr::new(op, self.setting.types.sort(&kind), operands), kind }
    }

    /// As by a cast or an assignment.
    pub(super) fn converted(&self, Typed { value, kind }: Typed, to: &Type) -> Expr {
        let types = &self.setting.types;
        match (value.sort, types.sort(to)) {
            (from, to) if from == to => value,
            (Sort::Integer(_), Sort::Integer(size)) => value.resized(size, types.sign(&kind)),
            (Sort::Integer(_), sort @ Sort::Float(_)) => {
                Expr::new(Op::Convert(to.clone()), sort, [Expr::new(Op::Exactly(kind), value.sort, [value])])
            }
            (Sort::Float(_), sort @ (Sort::Integer(_) | Sort::Float(_))) => {
                Expr::new(Op::Convert(to.clone()), sort, [value])
            }
            _ => value,
        }
    }

    pub(super) fn condition(&mut self, node: Node) -> Outcome<Expr> {
        let value = self.expression(node)?.value;
        if !matches!(value.sort, Sort::Integer(_)) {
            return self.unknown(node);
        }
        let zero = Expr::number(0, value.size());
        Ok(truth(Op::NotEqual, [value, zero]).value)
    }

    pub(super) fn expression(&mut self, node: Node) -> Outcome<Typed> {
        match node.kind() {
            "parenthesized_expression" => self.expression(*parts(node).first().ok_or("empty brackets")?),
            "identifier" => self.named(self.text(node)),
            "number_literal" => self.literal(node),
            "string_literal" => Ok(self.verbatim(self.text(node), Type::Void)),
            "cast_expression" => {
                let kind = self.spelled(self.text(part(node, "type")?));
                let value = self.expression(part(node, "value")?)?;
                Ok(Typed { value: self.converted(value, &kind), kind })
            }
            "pointer_expression" if self.text(node).starts_with('&') => self.address_of(part(node, "argument")?),
            "pointer_expression" => {
                let address = self.expression(part(node, "argument")?)?;
                let Some(kind) = address.kind.pointee() else { return self.unknown(node) };
                Ok(self.typed(Op::Load, kind.clone(), [address.value]))
            }
            "unary_expression" => self.unary(self.text(part(node, "operator")?), part(node, "argument")?),
            "binary_expression" => self.binary(self.text(part(node, "operator")?), node),
            "assignment_expression" => self.assignment(node),
            "comma_expression" => {
                let first = self.expression(part(node, "left")?)?;
                let last = self.expression(part(node, "right")?)?;
                Ok(self.typed(Op::Comma, last.kind, [first.value, last.value]))
            }
            "conditional_expression" => {
                let condition = self.condition(part(node, "condition")?)?;
                let a = self.expression(part(node, "consequence")?)?;
                let b = self.expression(part(node, "alternative")?)?;
                let kind = self.setting.types.common(&a.kind, &b.kind);
                let operands = [condition, self.converted(a, &kind), self.converted(b, &kind)];
                Ok(self.typed(Op::Choose, kind, operands))
            }
            "call_expression" => self.call(node),
            "compound_literal_expression" => self.braces(node),
            "field_expression" => self.member(node),
            _ => self.unknown(node),
        }
    }

    pub(super) fn named(&self, name: &str) -> Outcome<Typed> {
        let word = self.setting.types.unsigned_word();
        let address = |object: Object, offset: i64| Typed { value: self.address(object, offset), kind: word.clone() };
        Ok(match (self.names.get(name), (self.locate)(name)) {
            (Some(Named::Variable(variable)), _) => {
                self.typed(Op::Variable(*variable), self.function.variables[*variable].kind.clone(), [])
            }
            (Some(Named::Local(local, Type::Array(..))), _) => address(Object::Local(*local), 0),
            (Some(Named::Local(local, kind)), _) => {
                self.typed(Op::Load, kind.clone(), [self.address(Object::Local(*local), 0)])
            }
            (None, Some(Target::Block(block, offset))) => address(Object::Block(block), offset),
            (None, Some(Target::Symbol(name, offset))) => address(Object::Symbol(name), offset),
            (None, Some(Target::Number(number))) => self.typed(Op::Number(number), word, []),
            (None, None) => return self.constant(name),
        })
    }

    /// The grammar takes a sign for a part of the literal.
    fn literal(&self, node: Node) -> Outcome<Typed> {
        let text = self.text(node);
        let digits = text.trim_start_matches('-');
        let number = match spelling::integer(digits) {
            Some((value, kind)) => self.typed(Op::Number(value), kind, []),
            None if digits.starts_with("0x") || !digits.contains(['.', 'e']) => return self.unknown(node),
            None if digits.ends_with('f') => self.verbatim(digits, Type::Float(4)),
            None if digits.ends_with('L') => self.verbatim(digits, Type::Float(10)),
            None => self.verbatim(digits, Type::Float(8)),
        };
        Ok(if digits == text { number } else { self.typed(Op::Negate, number.kind, [number.value]) })
    }

    fn address_of(&mut self, node: Node) -> Outcome<Typed> {
        match self.names.get(self.text(node)) {
            Some(Named::Local(local, kind)) => {
                Ok(Typed { value: self.address(Object::Local(*local), 0), kind: kind.clone().pointer() })
            }
            _ => self.foreign_address(node),
        }
    }

    fn unary(&mut self, symbol: &str, operand: Node) -> Outcome<Typed> {
        let op = match symbol {
            "!" => return Ok(truth(Op::LogicalNot, [self.condition(operand)?])),
            "-" => Op::Negate,
            "~" => Op::Not,
            _ => return self.unknown(operand),
        };
        let value = self.expression(operand)?;
        let kind = self.setting.types.promoted(&value.kind);
        let value = self.converted(value, &kind);
        Ok(self.typed(op, kind, [value]))
    }

    /// Exact C adds only to pointers to bytes.
    fn binary(&mut self, symbol: &str, node: Node) -> Outcome<Typed> {
        let [left, right] = [part(node, "left")?, part(node, "right")?];
        match symbol {
            "&&" => return Ok(truth(Op::LogicalAnd, [self.condition(left)?, self.condition(right)?])),
            "||" => return Ok(truth(Op::LogicalOr, [self.condition(left)?, self.condition(right)?])),
            _ => {}
        }
        let [a, b] = [self.expression(left)?, self.expression(right)?];
        if b.kind.is_pointer() || a.kind.pointee().is_some_and(|to| !to.is_byte()) {
            return self.unknown(node);
        }
        let types = &self.setting.types;
        let is_shift = ["<<", ">>"].contains(&symbol);
        let kind = if is_shift { types.promoted(&a.kind) } else { types.common(&a.kind, &b.kind) };
        let sign = types.sign(&kind);
        let a = self.converted(a, &kind);
        let b = if is_shift { b.value } else { self.converted(b, &kind) };
        let op = match symbol {
            "==" => return Ok(truth(Op::Equal, [a, b])),
            "!=" => return Ok(truth(Op::NotEqual, [a, b])),
            "<" => return Ok(truth(Op::Less(sign), [a, b])),
            "<=" => return Ok(truth(Op::LessOrEqual(sign), [a, b])),
            "+" => Op::Add,
            "-" => Op::Subtract,
            "*" => Op::Multiply,
            "/" => Op::Divide(sign),
            "%" => Op::Remainder(sign),
            "&" => Op::And,
            "|" => Op::Or,
            "^" => Op::Xor,
            "<<" => Op::ShiftLeft,
            ">>" => Op::ShiftRight(sign),
            _ => return self.unknown(node),
        };
        Ok(self.typed(op, kind, [a, b]))
    }

    fn assignment(&mut self, node: Node) -> Outcome<Typed> {
        let target = self.expression(part(node, "left")?)?;
        if !matches!(target.value.op, Op::Variable(_) | Op::Load) {
            return self.unknown(node);
        }
        let value = match self.text(part(node, "operator")?).trim_end_matches('=') {
            "" => self.expression(part(node, "right")?)?,
            symbol => self.binary(symbol, node)?,
        };
        Ok(Typed { value: Expr::assign(target.value, self.converted(value, &target.kind)), kind: Type::Void })
    }

    fn call(&mut self, node: Node) -> Outcome<Typed> {
        let callee = part(node, "function")?;
        let arguments = parts(part(node, "arguments")?);
        let name = self.text(callee);
        if let Some(signature) = self.setting.functions.get(name) {
            let arguments = self.arguments(&signature.exact, &arguments)?;
            return Ok(self.typed(Op::Call(name.to_owned()), signature.exact.result.clone(), arguments));
        }
        if callee.kind() == "identifier" {
            return self.built_in(name, &arguments);
        }
        let callee = self.expression(callee)?;
        let Some(Type::Function(prototype)) = callee.kind.pointee() else { return self.unknown(node) };
        let mut operands = self.arguments(prototype, &arguments)?;
        operands.insert(0, callee.value);
        Ok(self.typed(Op::CallThrough(prototype.clone()), prototype.result.clone(), operands))
    }

    fn arguments(&mut self, prototype: &Prototype, nodes: &[Node]) -> Outcome<Vec<Expr>> {
        if nodes.len() < prototype.parameters.len() || nodes.len() > prototype.parameters.len() && !prototype.is_open {
            return Err("a call has the wrong number of arguments".into());
        }
        let mut arguments = Vec::new();
        for (position, node) in nodes.iter().enumerate() {
            let argument = self.expression(*node)?;
            let kind = match (prototype.parameters.get(position), &argument.kind) {
                (Some(kind), _) => kind.clone(),
                (None, Type::Float(4)) => Type::Float(8),
                (None, kind) => self.setting.types.promoted(kind),
            };
            arguments.push(self.converted(argument, &kind));
        }
        Ok(arguments)
    }

    /// `value` as an unsigned integer of `size` bytes.
    pub(super) fn unsigned(&self, value: Typed, size: u8) -> Expr {
        self.converted(value, &Type::Integer(size, Sign::Unsigned))
    }
}
