//! Shows that a condition can go only one way, from the values that its variables can have. What it cannot show, it leaves.

use oxc::ast::AstKind;
use oxc::ast::ast::{
    Argument, BinaryExpression, BinaryOperator, BindingPattern, Expression, FormalParameter, LogicalOperator,
    Statement, SwitchStatement, UnaryOperator, VariableDeclarationKind,
};
use oxc::semantic::{NodeId, SymbolId};
use oxc::span::{GetSpan, Span};

use super::{Code, RuledOut, place, probes, regex};
use crate::script::types::{Names, Type};
use crate::script::value::Value;

/// The members of a union. `None` is anything.
type Possible = Option<Vec<Type>>;
const DEEPEST: u32 = 12;

pub(super) struct Analysis<'s, 'a> {
    pub code: Code<'s, 'a>,
    pub entry: Option<Span>,
    pub params: &'s [Type],
    pub names: &'s Names,
}

fn only(value: Value) -> Possible {
    Some(vec![Type::Only(value)])
}

fn type_name(of: &Type) -> &'static str {
    match of {
        Type::Only(Value::Undefined) => "undefined",
        Type::Only(Value::Bool(_)) => "boolean",
        Type::Only(Value::Number(_)) | Type::Number { .. } => "number",
        Type::Only(Value::Text(_)) | Type::Text(_) => "string",
        Type::BigInt(_) => "bigint",
        Type::Made(maker, _) if maker == "function" => "function",
        _ => "object",
    }
}

fn is_nullish(of: &Type) -> bool {
    matches!(of, Type::Only(Value::Undefined | Value::Null))
}

fn bounds(of: &Type) -> Option<(f64, f64)> {
    match of {
        Type::Only(Value::Number(number)) => Some((*number, *number)),
        Type::Number { range, .. } => *range,
        _ => None,
    }
}

fn truth_of(of: &Type) -> Option<bool> {
    match of {
        Type::Only(Value::Bool(truth)) => Some(*truth),
        Type::Only(Value::Number(number)) => Some(*number != 0.0),
        Type::Only(Value::Text(text)) => Some(!text.is_empty()),
        Type::Only(_) => Some(false),
        Type::Number { range, .. } | Type::Text(range) | Type::BigInt(range) => {
            range.and_then(|(low, high)| (low > 0.0 || high < 0.0).then_some(true))
        }
        _ => Some(true),
    }
}

/// What they all say, if they agree.
fn agreed(mut answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let first = answers.next()??;
    answers.all(|answer| answer == Some(first)).then_some(first)
}

fn equal(a: &Type, b: &Type, strictly: bool) -> Option<bool> {
    match (a, b) {
        _ if !strictly && (is_nullish(a) || is_nullish(b)) => Some(is_nullish(a) && is_nullish(b)),
        _ if type_name(a) != type_name(b) => strictly.then_some(false),
        (Type::Only(a), Type::Only(b)) => Some(a == b),
        _ if is_nullish(a) || is_nullish(b) => Some(false),
        _ => bounds(a).zip(bounds(b)).and_then(|(a, b)| (a.1 < b.0 || b.1 < a.0).then_some(false)),
    }
}

fn leaves(statement: &Statement<'_>) -> bool {
    match statement {
        Statement::ReturnStatement(_) | Statement::ThrowStatement(_) => true,
        Statement::BlockStatement(block) => block.body.last().is_some_and(leaves),
        _ => false,
    }
}

impl<'a> Analysis<'_, 'a> {
    fn is_global(&self, expression: &Expression<'a>, text: &str) -> bool {
        let mut root = expression;
        while let Expression::StaticMemberExpression(member) = root {
            root = &member.object;
        }
        self.code.text(expression.span()) == text && self.code.symbol_of(root).is_none()
    }

    fn param_type(&self, node: NodeId, param: &FormalParameter<'a>) -> Possible {
        let (AstKind::FormalParameters(all), function) =
            (self.code.kind(self.code.parent(node)), self.code.span(self.code.owner(node)?))
        else {
            return None;
        };
        (Some(function) == self.entry && !self.code.text(function).contains("arguments[")).then_some(())?;
        let members = self.params.get(all.items.iter().position(|it| it.span == param.span)?)?.members(self.names);
        (!members.contains(&&Type::Any)).then(|| members.into_iter().cloned().collect())
    }

    /// The one value that a variable is ever given, if it is sure to have it at `at`.
    fn initial(&self, symbol: SymbolId, at: Span) -> Option<&'a Expression<'a>> {
        let scoping = self.code.0.scoping();
        let node = self.code.0.scoping().symbol_declaration(symbol);
        let (AstKind::VariableDeclarator(declarator), AstKind::VariableDeclaration(declaration)) =
            (self.code.kind(node), self.code.kind(self.code.parent(node)))
        else {
            return None;
        };
        // A `var` is undefined until then. Text that follows it in its function runs later, unless it is hoisted.
        let holder = self.code.kind(self.code.parent(self.code.parent(node)));
        let hoisted =
            |it: &Statement<'_>| matches!(it, Statement::FunctionDeclaration(_)) && it.span().contains_inclusive(at);
        let is_set = declaration.kind != VariableDeclarationKind::Var
            || matches!(holder, AstKind::FunctionBody(body) if declarator.span.end <= at.start && !body.statements.iter().any(hoisted));
        let plain = matches!(declarator.id, BindingPattern::BindingIdentifier(_))
            && scoping.symbol_redeclarations(symbol).is_empty();
        declarator
            .init
            .as_ref()
            .filter(|_| is_set && plain && !scoping.get_resolved_references(symbol).any(|it| it.is_write()))
    }

    /// The texts of `match[N]`, where a regular expression allows few; in lower case if `lower`.
    fn captured(&self, object: &Expression<'a>, index: &Expression<'a>, lower: bool) -> Possible {
        let symbol = self.code.symbol_of(object)?;
        let is_read = |node: NodeId| {
            let usage = self.code.usage(node);
            let tested = matches!(
                self.code.kind(usage.parent),
                AstKind::UnaryExpression(_) | AstKind::IfStatement(_) | AstKind::BinaryExpression(_)
            );
            !self.code.changes(node) && (usage.members.first() == Some(&None) || (usage.members.is_empty() && tested))
        };
        self.code.0.scoping().get_resolved_references(symbol).all(|it| is_read(it.node_id())).then_some(())?;
        let Expression::CallExpression(call) = self.initial(symbol, object.span())? else { return None };
        let Expression::StaticMemberExpression(method) = &call.callee else { return None };
        let literal = match (method.property.name.as_str(), &method.object, &call.arguments[..]) {
            ("exec", Expression::RegExpLiteral(literal), _) | ("match", _, [Argument::RegExpLiteral(literal)]) => {
                literal
            }
            _ => return None,
        };
        let flags = literal.regex.flags.to_string();
        // Without u or v, no letter outside ASCII matches one within it.
        (!flags.contains(['g', 'u', 'v']) && (lower || !flags.contains('i'))).then_some(())?;
        let groups = regex::analyse(&literal.regex.pattern.text, &flags).groups;
        let texts = groups.get((probes::number(index)? as usize).checked_sub(1)?)?.language()?;
        let texts = texts.iter().map(|text| Value::text(&if lower { text.to_lowercase() } else { text.clone() }));
        Some(texts.chain([Value::Undefined]).map(Type::Only).collect())
    }

    /// With `lower`, what `toLowerCase` would make of each text among them.
    fn values(&self, expression: &Expression<'a>, lower: bool, depth: u32) -> Possible {
        let depth = (depth < DEEPEST).then_some(depth + 1)?;
        match expression.without_parentheses() {
            Expression::StringLiteral(text) if text.value.is_ascii() => {
                only(Value::text(&if lower { text.value.to_lowercase() } else { text.value.to_string() }))
            }
            Expression::ComputedMemberExpression(member) => self.captured(&member.object, &member.expression, lower),
            Expression::LogicalExpression(both) if both.operator != LogicalOperator::And => {
                let mut kept = self.values(&both.left, lower, depth)?;
                kept.retain(|it| {
                    if both.operator == LogicalOperator::Or { truth_of(it) != Some(false) } else { !is_nullish(it) }
                });
                Some([kept, self.values(&both.right, lower, depth)?].concat())
            }
            Expression::Identifier(name) if let Some(symbol) = self.code.symbol(name) => {
                let scoping = self.code.0.scoping();
                let node = self.code.0.scoping().symbol_declaration(symbol);
                let AstKind::FormalParameter(param) = self.code.kind(node) else {
                    return self.values(self.initial(symbol, name.span)?, lower, depth);
                };
                let plain = matches!(param.pattern, BindingPattern::BindingIdentifier(_))
                    && scoping.symbol_redeclarations(symbol).is_empty();
                (plain && !lower && !scoping.get_resolved_references(symbol).any(|it| it.is_write())).then_some(())?;
                let mut given = self.param_type(node, param)?;
                if let Some(default) = &param.initializer {
                    given.retain(|it| *it != Type::Only(Value::Undefined));
                    given.extend(self.values(default, false, depth)?);
                }
                Some(given)
            }
            _ if lower => None,
            constant if let Some(number) = probes::number(constant) => only(Value::Number(number)),
            Expression::NullLiteral(_) => only(Value::Null),
            Expression::BooleanLiteral(truth) => only(Value::Bool(truth.value)),
            global if self.is_global(global, "undefined") => only(Value::Undefined),
            Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::Void => only(Value::Undefined),
            Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::Typeof => Some(
                self.values(&unary.argument, false, depth)?
                    .iter()
                    .map(|it| Type::Only(Value::text(type_name(it))))
                    .collect(),
            ),
            Expression::StaticMemberExpression(member) if member.property.name == "length" => {
                let length = |of: &Type| {
                    if let Type::Text(range) = of { Some(Type::Number { whole: true, range: *range }) } else { None }
                };
                self.values(&member.object, false, depth)?.iter().map(length).collect()
            }
            Expression::CallExpression(call)
                if let Expression::StaticMemberExpression(method) = &call.callee
                    && method.property.name == "toLowerCase" =>
            {
                self.values(&method.object, true, depth)
            }
            Expression::CallExpression(call) if self.is_global(&call.callee, "Array.isArray") => {
                let all = self.values(call.arguments.first()?.as_expression()?, false, depth)?;
                only(Value::Bool(agreed(all.iter().map(|it| Some(matches!(it, Type::Array(..) | Type::Tuple(_)))))?))
            }
            Expression::BinaryExpression(binary) => only(Value::Bool(self.compared(binary, depth)?)),
            _ => None,
        }
    }

    fn compared(&self, binary: &BinaryExpression<'a>, depth: u32) -> Option<bool> {
        use BinaryOperator::*;
        let left = self.values(&binary.left, false, depth)?;
        let right = self.values(&binary.right, false, depth)?;
        let below = |a: &Type, b: &Type| {
            let (a, b) = bounds(a).zip(bounds(b))?;
            (a.1 < b.0 || a.0 >= b.1).then_some(a.1 < b.0)
        };
        let one = |a: &Type, b: &Type| match binary.operator {
            Equality | StrictEquality => equal(a, b, binary.operator == StrictEquality),
            Inequality | StrictInequality => equal(a, b, binary.operator == StrictInequality).map(|it| !it),
            LessThan => below(a, b),
            GreaterThan => below(b, a),
            GreaterEqualThan => below(a, b).map(|it| !it),
            LessEqualThan => below(b, a).map(|it| !it),
            _ => None,
        };
        agreed(left.iter().flat_map(|a| right.iter().map(move |b| one(a, b))))
    }

    /// Notes each part of a test that is decided, and says whether the whole is.
    fn test(&self, test: &Expression<'a>, out: &mut RuledOut) -> Option<bool> {
        match test.without_parentheses() {
            Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::LogicalNot => {
                self.test(&unary.argument, out).map(|it| !it)
            }
            Expression::LogicalExpression(both) if both.operator != LogicalOperator::Coalesce => {
                let sides = [self.test(&both.left, out), self.test(&both.right, out)];
                let ends = both.operator == LogicalOperator::Or;
                if sides.contains(&Some(ends)) { Some(ends) } else { agreed(sides.into_iter()) }
            }
            inner => {
                let truth = agreed(self.values(inner, false, 0)?.iter().map(truth_of))?;
                out.decided.push((place(inner.span()), truth));
                Some(truth)
            }
        }
    }

    fn nullable(&self, value: &Expression<'a>, out: &mut RuledOut) -> Option<bool> {
        let present = agreed(self.values(value, false, 0)?.iter().map(|it| Some(!is_nullish(it))))?;
        out.decided.push(((value.span().start, value.span().end + 1), present));
        Some(present)
    }

    /// The statements that follow one that never ends, but for functions, which are hoisted.
    fn after(&self, node: NodeId, out: &mut RuledOut) {
        let statements = match self.code.kind(self.code.parent(node)) {
            AstKind::FunctionBody(body) => &body.statements,
            AstKind::BlockStatement(block) => &block.body,
            _ => return,
        };
        let later = statements.iter().filter(|it| it.span().start >= self.code.span(node).end);
        out.dead.extend(later.filter(|it| !matches!(it, Statement::FunctionDeclaration(_))).map(|it| place(it.span())));
    }

    fn switch(&self, node: NodeId, switch: &SwitchStatement<'a>, out: &mut RuledOut) -> Option<()> {
        let mut left = self.values(&switch.discriminant, false, 0)?;
        let mut entered = Vec::new();
        for case in &switch.cases {
            let Some(test) = &case.test else {
                entered.push(None);
                continue;
            };
            let [label] = &self.values(test, false, 0)?[..] else { return None };
            let matches = agreed(left.iter().map(|it| equal(it, label, true))).or(left.is_empty().then_some(false));
            out.decided.extend(matches.map(|matches| (place(test.span()), matches)));
            entered.push(Some(matches != Some(false)));
            left.retain(|it| equal(it, label, true) != Some(true));
        }
        let mut falls_in = false;
        for (case, entered) in switch.cases.iter().zip(entered) {
            let live = falls_in || entered.unwrap_or(!left.is_empty());
            out.dead.extend((!live).then(|| place(case.span)));
            falls_in = live
                && !case
                    .consequent
                    .last()
                    .is_some_and(|last| leaves(last) || matches!(last, Statement::BreakStatement(_)));
        }
        if left.is_empty() && !falls_in && !self.code.text(switch.span).contains("break") {
            self.after(node, out);
        }
        Some(())
    }

    /// Adds what can be shown of one node.
    pub(super) fn node(&self, node: NodeId, out: &mut RuledOut) -> Option<()> {
        let dead = match self.code.kind(node) {
            AstKind::IfStatement(statement) => {
                let branches = [statement.alternate.as_ref(), Some(&statement.consequent)];
                let truth = self.test(&statement.test, out)?;
                if branches[usize::from(truth)].is_some_and(leaves) {
                    self.after(node, out);
                }
                branches[usize::from(!truth)]?.span()
            }
            AstKind::ConditionalExpression(choice) => {
                if self.test(&choice.test, out)? { &choice.alternate } else { &choice.consequent }.span()
            }
            AstKind::LogicalExpression(both) => {
                let left = if both.operator == LogicalOperator::Coalesce {
                    self.nullable(&both.left, out)
                } else {
                    self.test(&both.left, out)
                };
                (left? != (both.operator == LogicalOperator::And)).then(|| both.right.span())?
            }
            AstKind::BinaryExpression(binary) => {
                out.decided.push((place(binary.span), self.compared(binary, 0)?));
                return None;
            }
            AstKind::StaticMemberExpression(member) if member.optional => {
                return self.nullable(&member.object, out).map(drop);
            }
            AstKind::SwitchStatement(switch) => return self.switch(node, switch, out),
            AstKind::FormalParameter(param) => {
                let never_omitted = !self.param_type(node, param)?.contains(&Type::Only(Value::Undefined));
                param.initializer.as_ref().filter(|_| never_omitted)?.span()
            }
            _ => return None,
        };
        out.dead.push(place(dead));
        Some(())
    }
}
