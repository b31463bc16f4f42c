//! The blocks around a function, cut into the smallest parts that can be kept or left on their own.

use oxc::ast::AstKind;
use oxc::ast::ast::{
    Declaration, ExportDefaultDeclarationKind, Expression, ImportDeclarationSpecifier, Statement, VariableDeclaration,
};
use oxc::semantic::NodeId;
use oxc::span::{GetSpan, Span};

use super::Code;

#[derive(Clone)]
pub(super) enum Form {
    /// With its `var`, `let` or `const`.
    Declarator(&'static str),
    Expression,
    Statement,
    /// An import, as the statement that stands for it.
    Import(String),
}

pub(super) struct Unit {
    pub span: Span,
    pub form: Form,
    pub kept: bool,
}

/// The program, a function's body or a block.
pub(super) struct Body {
    pub span: Span,
    /// The function that its statements run in.
    pub owner: Option<NodeId>,
    pub is_block: bool,
    pub strict: bool,
    pub units: Vec<Unit>,
}

fn add(units: &mut Vec<Unit>, span: Span, form: Form) {
    units.push(Unit { span, form, kept: false });
}

fn add_declarators(units: &mut Vec<Unit>, declaration: &VariableDeclaration<'_>) {
    for it in declaration.declarations.iter() {
        add(units, it.span, Form::Declarator(declaration.kind.as_str()));
    }
}

/// Minifiers join statements with commas.
fn add_expression(units: &mut Vec<Unit>, expression: &Expression<'_>) {
    match expression.without_parentheses() {
        Expression::SequenceExpression(sequence) => {
            for it in sequence.expressions.iter() {
                add_expression(units, it);
            }
        }
        single => add(units, single.span(), Form::Expression),
    }
}

fn add_statement(units: &mut Vec<Unit>, statement: &Statement<'_>, hook: &str) {
    match statement {
        Statement::VariableDeclaration(declaration) => add_declarators(units, declaration),
        Statement::ExpressionStatement(it) => add_expression(units, &it.expression),
        Statement::ReturnStatement(it) => {
            for it in it.argument.iter() {
                add_expression(units, it);
            }
        }
        Statement::ExportDeclaration(export) => match &export.declaration {
            Declaration::VariableDeclaration(declaration) => add_declarators(units, declaration),
            other => add(units, other.span(), Form::Statement),
        },
        Statement::ExportDefaultDeclaration(export) => match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(it) if it.id.is_some() => {
                add(units, it.span, Form::Statement)
            }
            ExportDefaultDeclarationKind::ClassDeclaration(it) if it.id.is_some() => {
                add(units, it.span, Form::Statement)
            }
            _ => {}
        },
        Statement::ImportDeclaration(import) => {
            let module = format!("require({:?})", import.source.value.as_str());
            for specifier in import.specifiers.iter().flatten() {
                let value = match specifier {
                    ImportDeclarationSpecifier::ImportSpecifier(it) => {
                        format!("{module}[{:?}]", it.imported.name().as_str())
                    }
                    ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => format!("{hook}.defaultOf({module})"),
                    ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => module.clone(),
                };
                add(units, specifier.span(), Form::Import(format!("var {} = {value};", specifier.local().name)));
            }
        }
        _ if statement.is_module_declaration() => {}
        _ => add(units, statement.span(), Form::Statement),
    }
}

/// From the program inwards. Without a node, the program alone.
pub(super) fn around(code: Code<'_, '_>, node: Option<NodeId>, hook: &str) -> Vec<Body> {
    let nodes = code.0.nodes();
    let mut holders: Vec<_> = node.map_or(vec![NodeId::ROOT], |node| nodes.ancestor_ids(node).collect());
    holders.reverse();
    let body = |holder: NodeId| {
        let (statements, strict) = match code.kind(holder) {
            AstKind::Program(it) => {
                (&it.body[..], it.has_use_strict_directive() || it.body.iter().any(Statement::is_module_declaration))
            }
            AstKind::FunctionBody(it) => (&it.statements[..], it.has_use_strict_directive()),
            AstKind::BlockStatement(it) => (&it.body[..], false),
            // Its parameters need a body to belong to.
            AstKind::ArrowFunctionExpression(it) if !code.text(it.body.span()).starts_with('{') => (&[][..], false),
            _ => return None,
        };
        let mut units = Vec::new();
        for statement in statements {
            add_statement(&mut units, statement, hook);
        }
        let owner = if super::is_function(code.kind(holder)) { Some(holder) } else { code.owner(holder) };
        Some(Body {
            span: code.span(holder),
            owner,
            is_block: matches!(code.kind(holder), AstKind::BlockStatement(_)),
            strict,
            units,
        })
    };
    holders.into_iter().filter_map(body).collect()
}

/// The innermost body that holds `span`, and the unit of it that does.
pub(super) fn locate(bodies: &[Body], span: Span) -> Option<(usize, usize)> {
    let body = bodies.iter().rposition(|body| body.span.contains_inclusive(span))?;
    let unit = bodies[body].units.partition_point(|unit| unit.span.end <= span.start);
    bodies[body].units.get(unit)?.span.contains_inclusive(span).then_some((body, unit))
}
