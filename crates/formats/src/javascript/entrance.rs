//! Where a debugger can see the arguments of a function, and how to name them there.

use miette::{Result, miette};
use oxc::allocator::Allocator;
use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::ScopeFlags;
use oxc::span::{GetSpan, Span};

use super::Script;
use crate::{Entrance, Format};

/// An expression for what a pattern took apart.
fn rebuilt(pattern: &BindingPattern) -> Option<String> {
    let rest = |rest: &BindingRestElement| Some(format!("...{}", rebuilt(&rest.argument)?));
    Some(match pattern {
        BindingPattern::BindingIdentifier(id) => id.name.to_string(),
        BindingPattern::AssignmentPattern(defaulted) => rebuilt(&defaulted.left)?,
        BindingPattern::ObjectPattern(object) => {
            let field = |one: &BindingProperty| Some(format!("{}:{}", one.key.static_name()?, rebuilt(&one.value)?));
            let fields = object.properties.iter().map(field).chain(object.rest.as_deref().map(rest));
            format!("{{{}}}", fields.collect::<Option<Vec<_>>>()?.join(","))
        }
        BindingPattern::ArrayPattern(array) => {
            let items = array.elements.iter().map(|one| one.as_ref().map_or(Some("undefined".into()), rebuilt));
            format!("[{}]", items.chain(array.rest.as_deref().map(rest)).collect::<Option<Vec<_>>>()?.join(","))
        }
    })
}

fn by_names(parameters: &FormalParameters) -> Option<String> {
    let rest = parameters.rest.iter().map(|rest| Some(format!("...{}", rebuilt(&rest.rest.argument)?)));
    let all = parameters.items.iter().map(|one| rebuilt(&one.pattern)).chain(rest);
    Some(format!("[{}]", all.collect::<Option<Vec<_>>>()?.join(",")))
}

fn names(parameters: &FormalParameters) -> Vec<String> {
    let rest = parameters.rest.iter().map(|rest| &rest.rest.argument);
    let patterns = parameters.items.iter().map(|one| &one.pattern).chain(rest);
    patterns.map(|pattern| pattern.get_identifier_name().map(|name| name.to_string()).unwrap_or_default()).collect()
}

/// Where the first of some statements that does anything starts, and whether a loop comes back there.
fn first_step(statements: &[Statement]) -> Option<(u32, bool)> {
    let assigns = |declaration: &VariableDeclaration| declaration.declarations.iter().any(|one| one.init.is_some());
    statements.iter().find_map(|statement| match statement {
        Statement::FunctionDeclaration(_) | Statement::EmptyStatement(_) => None,
        Statement::VariableDeclaration(declaration) if !assigns(declaration) => None,
        Statement::BlockStatement(block) => first_step(&block.body),
        Statement::TryStatement(tried) => first_step(&tried.block.body),
        Statement::LabeledStatement(labeled) => first_step(std::slice::from_ref(&labeled.body)),
        Statement::ForInStatement(each) => Some((each.right.span().start, false)),
        Statement::ForOfStatement(each) => Some((each.right.span().start, false)),
        Statement::ForStatement(counted) => Some(match &counted.init {
            Some(ForStatementInit::VariableDeclaration(declaration)) => (counted.span.start, !assigns(declaration)),
            init => (counted.span.start, init.is_none()),
        }),
        Statement::WhileStatement(_) | Statement::DoWhileStatement(_) => Some((statement.span().start, true)),
        other => Some((other.span().start, false)),
    })
}

/// Where the `return` and `throw` statements of one function start.
struct Exits(Vec<u32>);

impl<'a> Visit<'a> for Exits {
    fn visit_function(&mut self, _: &Function<'a>, _: ScopeFlags) {}

    fn visit_expression(&mut self, _: &Expression<'a>) {}

    fn visit_statement(&mut self, it: &Statement<'a>) {
        match it {
            Statement::ReturnStatement(_) | Statement::ThrowStatement(_) => self.0.push(it.span().start),
            _ => walk::walk_statement(self, it),
        }
    }
}

/// As in [`Entrance`], by offsets.
struct Found {
    arguments: Option<String>,
    parameters: Vec<String>,
    at: u32,
    exits: Vec<u32>,
}

impl Found {
    fn in_body(arguments: Option<String>, parameters: &FormalParameters, body: &FunctionBody) -> Self {
        let end = body.span.end - 1;
        let (at, loops) = first_step(&body.statements).unwrap_or((end, false));
        let mut exits = Exits(Vec::new());
        if loops {
            exits.visit_function_body(body);
            exits.0.push(end);
        }
        Self { arguments, parameters: names(parameters), at, exits: exits.0 }
    }
}

/// Looks for the function that ends with this span. A method's span starts earlier than its function's.
struct Search(Span, Option<Found>);

impl Search {
    fn wants(&self, span: Span) -> bool {
        self.1.is_none() && span.end == self.0.end && span.start >= self.0.start
    }
}

impl<'a> Visit<'a> for Search {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        match &it.body {
            Some(body) if self.wants(it.span) => {
                // A generator's body starts in a later call, which has arguments of its own.
                let arguments = if it.generator { by_names(&it.params) } else { Some("[...arguments]".into()) };
                self.1 = Some(Found::in_body(arguments, &it.params, body));
            }
            _ => walk::walk_function(self, it, flags),
        }
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        if !self.wants(it.span) {
            return walk::walk_arrow_function_expression(self, it);
        }
        let arguments = by_names(&it.params);
        self.1 = Some(match &it.body {
            ArrowFunctionBody::FunctionBody(body) => Found::in_body(arguments, &it.params, body),
            value => Found { arguments, parameters: names(&it.params), at: value.span().start, exits: Vec::new() },
        });
    }
}

pub(crate) fn entrance(path: &str, format: Format, bytes: &[u8], function: &crate::Function) -> Result<Entrance> {
    let page = host::lossy_text(bytes);
    let allocator = Allocator::default();
    let script = Script::of(format, &page);
    let mut search = Search(Span::sized(function.start, function.size), None);
    search.visit_program(&script.parse(&allocator, path)?);
    let Some(Found { arguments: Some(arguments), parameters, at, exits }) = search.1 else {
        let help = "name a function that it calls, or that calls it";
        return Err(miette!(code = "bad_input", help = help, "the arguments of {} cannot be named", function.id));
    };
    let exits = exits.into_iter().map(|offset| script.lines.position(offset)).collect();
    Ok(Entrance { arguments, parameters, at: script.lines.position(at), exits })
}
