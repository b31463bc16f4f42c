//! Finds the function that is meant, by its name, its export or its place.

use oxc::ast::AstKind;
use oxc::ast::ast::{ExportDefaultDeclarationKind, Expression, ModuleExportName, Statement};
use oxc::semantic::{NodeId, SymbolId};
use oxc::span::{GetSpan, Span};

use super::{Code, Wanted, is_function};

pub(super) enum Target<'a> {
    Function(NodeId),
    /// An export that is some other expression, such as a variable that a call set; with the members to take from it.
    Value(Span, &'a str),
    /// An export that comes from one of these modules, under this name.
    Forwarded(Vec<String>, String),
}

fn own_name(code: Code<'_, '_>, function: NodeId) -> Vec<String> {
    let key = |key: &oxc::ast::ast::PropertyKey<'_>| key.static_name().map(String::from);
    let own = code.kind(function);
    let holder = code.parent(function);
    let own = if let AstKind::Function(it) = own { it.id.as_ref().map(|id| id.name.to_string()) } else { None };
    let bound = match code.kind(holder) {
        AstKind::VariableDeclarator(declarator) => Some(code.text(declarator.id.span()).to_owned()),
        AstKind::AssignmentExpression(assignment) => {
            Some(code.text(assignment.left.span()).replace(".prototype.", "."))
        }
        AstKind::ObjectProperty(property) => key(&property.key),
        AstKind::MethodDefinition(method) => key(&method.key),
        _ => None,
    };
    let within = code.0.nodes().ancestor_kinds(holder).take(3).find_map(|kind| match kind {
        AstKind::Class(class) => class.id.as_ref().map(|id| id.span),
        AstKind::VariableDeclarator(declarator) => Some(declarator.id.span()),
        _ => None,
    });
    let last = bound.as_ref().and_then(|bound| Some(bound.rsplit_once('.')?.1.to_owned()));
    let full = within.zip(bound.as_ref()).map(|(within, bound)| format!("{}.{bound}", code.text(within)));
    [own, bound, last, full].into_iter().flatten().collect()
}

fn of_symbol<'a>(code: Code<'_, '_>, symbol: SymbolId, at: Span, members: &'a str) -> Target<'a> {
    let node = code.0.scoping().symbol_declaration(symbol);
    if is_function(code.kind(node)) && members.is_empty() { Target::Function(node) } else { Target::Value(at, members) }
}

fn exported<'a>(code: Code<'_, '_>, wanted: &'a str) -> Option<Target<'a>> {
    let (name, members) = wanted.split_at(wanted.find('.').unwrap_or(wanted.len()));
    let at = |span: Span| code.0.nodes().iter().find(|node| is_function(node.kind()) && node.kind().span() == span);
    code.0.nodes().program().body.iter().find_map(|statement| match statement {
        Statement::ExportDefaultDeclaration(export) if name == "default" => match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                Some(Target::Function(at(function.span)?.id()))
            }
            other => Some(Target::Value(other.as_expression().map_or(other.span(), Expression::span), members)),
        },
        Statement::ExportNamedDeclaration(export) => {
            match &export.specifiers.iter().find(|it| it.exported.name() == name)?.local {
                ModuleExportName::IdentifierReference(local) => {
                    Some(of_symbol(code, code.symbol(local)?, local.span, members))
                }
                _ => None,
            }
        }
        Statement::ExportDeclaration(export) => {
            let scoping = code.0.scoping();
            let is_it = |it: &SymbolId| {
                scoping.symbol_name(*it) == name && scoping.symbol_scope_id(*it) == scoping.root_scope_id()
            };
            let symbol = scoping
                .symbol_ids()
                .find(is_it)
                .filter(|it| export.span.contains_inclusive(scoping.symbol_span(*it)))?;
            Some(of_symbol(code, symbol, scoping.symbol_span(symbol), members))
        }
        Statement::ExportFromDeclaration(export) => {
            let local = export.specifiers.iter().find(|it| it.exported.name() == name)?.local.name();
            Some(Target::Forwarded(vec![export.source.value.to_string()], format!("{local}{members}")))
        }
        _ => None,
    })
}

fn position(code: Code<'_, '_>, node: NodeId) -> String {
    let before = code.text(Span::new(0, code.span(node).start));
    format!(
        "{}:{}",
        before.matches('\n').count() + 1,
        before.rsplit('\n').next().unwrap_or_default().chars().count() + 1
    )
}

pub(super) fn find<'a>(code: Code<'_, '_>, wanted: &'a Wanted) -> Result<Target<'a>, String> {
    let functions = code.0.nodes().iter().filter(|node| is_function(node.kind())).map(|node| node.id());
    let name = match wanted {
        Wanted::Name(name) => name,
        Wanted::At(offset) => {
            let whole = |function: NodeId| match code.kind(code.parent(function)) {
                holder @ (AstKind::MethodDefinition(_) | AstKind::ObjectProperty(_)) => holder.span(),
                _ => code.span(function),
            };
            let around = functions.filter(|it| (whole(*it).start..whole(*it).end).contains(offset));
            return around
                .min_by_key(|it| whole(*it).size())
                .map(Target::Function)
                .ok_or("there is no function there".into());
        }
    };
    if let Some(target) = exported(code, name) {
        return Ok(target);
    }
    let named: Vec<_> = functions.map(|it| (it, own_name(code, it))).collect();
    let found: Vec<_> = named.iter().filter(|(_, names)| names.contains(name)).map(|(it, _)| *it).collect();
    let stars = code.0.nodes().program().body.iter().filter_map(|statement| match statement {
        Statement::ExportAllDeclaration(all) if all.exported.is_none() => Some(all.source.value.to_string()),
        _ => None,
    });
    match (&found[..], stars.collect::<Vec<_>>()) {
        ([one], _) => Ok(Target::Function(*one)),
        ([], stars) if !stars.is_empty() => Ok(Target::Forwarded(stars, name.clone())),
        ([], _) => {
            let known: Vec<_> = named.into_iter().flat_map(|(_, names)| names).filter(|it| it.len() > 2).collect();
            Err(format!("it has no function or export {name:?}{}", crate::spelling::suggestion(name, &known)))
        }
        (several, _) => {
            let places: Vec<_> = several.iter().take(8).map(|it| position(code, *it)).collect();
            Err(format!(
                "{} of its functions are called {name}; give one's place: {}",
                several.len(),
                places.join(", ")
            ))
        }
    }
}
