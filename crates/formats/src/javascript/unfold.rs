//! Undoes the foldings that minifiers make. Each rewrite keeps the meaning, and the positions.

use oxc::allocator::{Allocator, TakeIn, Vec as ArenaVec};
use oxc::ast::ast::*;
use oxc::ast::builder::AstBuilder;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::span::GetSpan;

pub(super) fn unfold<'a>(allocator: &'a Allocator, program: &mut Program<'a>) {
    Unfold(AstBuilder::new(allocator)).visit_program(program);
}

struct Unfold<'a>(AstBuilder<'a>);

impl<'a> Unfold<'a> {
    fn statement(&self, expression: Expression<'a>) -> Statement<'a> {
        Statement::new_expression_statement(expression.span(), expression, &self.0)
    }

    /// Puts a lone statement in braces.
    fn brace(&self, body: &mut Statement<'a>) {
        if !matches!(body, Statement::BlockStatement(_) | Statement::EmptyStatement(_)) {
            let span = body.span();
            let only = ArenaVec::from_value_in(body.take_in(&self.0), &self.0);
            *body = Statement::new_block_statement(span, only, &self.0);
        }
    }

    /// `a, b` as two statements, `a && b` as an `if`, and `return a, b` as `a; return b`.
    fn spread(&self, mut statement: Statement<'a>, into: &mut ArenaVec<'a, Statement<'a>>) {
        let span = statement.span();
        let first = match &mut statement {
            Statement::ExpressionStatement(one) => Some(&mut one.expression),
            Statement::ReturnStatement(one) => one.argument.as_mut(),
            Statement::IfStatement(one) => Some(&mut one.test),
            _ => None,
        };
        // A string that came first in a function would be a directive.
        if let Some(value) = first
            && let Expression::SequenceExpression(sequence) = value
            && !sequence.expressions.iter().any(Expression::is_string_literal)
            && let Some(last) = sequence.expressions.pop()
        {
            for earlier in sequence.expressions.drain(..) {
                self.spread(self.statement(earlier), into);
            }
            *value = last;
            if let Statement::ExpressionStatement(one) = &mut statement {
                one.span = one.expression.span();
            }
        }
        if let Statement::ExpressionStatement(one) = &mut statement {
            let branches = match &mut one.expression {
                Expression::LogicalExpression(both) if !both.operator.is_coalesce() => {
                    let test = both.left.take_in(&self.0);
                    let at = both.span;
                    let negated = |test| Expression::new_unary_expression(at, UnaryOperator::LogicalNot, test, &self.0);
                    Some((if both.operator.is_or() { negated(test) } else { test }, both.right.take_in(&self.0), None))
                }
                Expression::ConditionalExpression(either) => Some((
                    either.test.take_in(&self.0),
                    either.consequent.take_in(&self.0),
                    Some(self.statement(either.alternate.take_in(&self.0))),
                )),
                _ => None,
            };
            if let Some((test, then, otherwise)) = branches {
                let span = if test.span().start > span.start { test.span() } else { span };
                statement = Statement::new_if_statement(span, test, self.statement(then), otherwise, &self.0);
            }
        }
        into.push(statement);
    }
}

impl<'a> VisitMut<'a> for Unfold<'a> {
    fn visit_statements(&mut self, it: &mut ArenaVec<'a, Statement<'a>>) {
        for statement in std::mem::replace(it, ArenaVec::new_in(&self.0)) {
            self.spread(statement, it);
        }
        walk_mut::walk_statements(self, it);
    }

    fn visit_statement(&mut self, it: &mut Statement<'a>) {
        match it {
            Statement::IfStatement(one) => {
                self.brace(&mut one.consequent);
                let otherwise = one.alternate.as_mut().filter(|other| !matches!(other, Statement::IfStatement(_)));
                if let Some(other) = otherwise {
                    self.brace(other);
                }
            }
            Statement::ForStatement(one) => self.brace(&mut one.body),
            Statement::ForInStatement(one) => self.brace(&mut one.body),
            Statement::ForOfStatement(one) => self.brace(&mut one.body),
            Statement::WhileStatement(one) => self.brace(&mut one.body),
            _ => {}
        }
        walk_mut::walk_statement(self, it);
    }

    fn visit_expression(&mut self, it: &mut Expression<'a>) {
        if let Expression::UnaryExpression(not) = it
            && not.operator.is_not()
            && (not.argument.is_number_0() || not.argument.is_number_value(1.0))
        {
            *it = Expression::new_boolean_literal(not.span, not.argument.is_number_0(), &self.0);
        }
        walk_mut::walk_expression(self, it);
    }
}
