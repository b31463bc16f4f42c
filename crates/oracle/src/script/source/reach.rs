//! From the functions that ran, works out what else their results rest on, and what they do that is not compared.

use std::collections::{BTreeSet, HashMap};

use oxc::ast::AstKind;
use oxc::ast::ast::{BindingIdentifier, Expression, FormalParameter, ObjectPropertyKind};
use oxc::semantic::{NodeId, SymbolId};
use oxc::span::{GetSpan, Span};

use super::possible::Analysis;
use super::{Code, Place, Reach, is_function, place};
use crate::script::types::{Names, Type};

const ALTERERS: [&str; 4] = ["Object.assign", "Object.defineProperty", "Object.defineProperties", "Reflect.set"];

struct Walk<'s, 'a> {
    code: Code<'s, 'a>,
    references: Vec<(Span, NodeId, Option<SymbolId>)>,
    functions: Vec<NodeId>,
    ran: BTreeSet<NodeId>,
    seen: BTreeSet<(SymbolId, Option<&'a str>)>,
    reach: Reach,
}

impl<'a> Walk<'_, 'a> {
    fn in_call(&self, node: NodeId) -> bool {
        self.code.owner(node).is_some_and(|owner| self.ran.contains(&owner))
    }

    /// A value that was made while loading, with what it was made from.
    fn add(&mut self, value: &Expression<'a>, owner: Option<NodeId>, member: Option<&'a str>) {
        let mut value = value.without_parentheses();
        if let (Expression::ObjectExpression(object), Some(member)) = (value, member) {
            let named = object.properties.iter().find_map(|property| match property {
                ObjectPropertyKind::ObjectProperty(it) if it.key.is_specific_static_name(member) => Some(&it.value),
                _ => None,
            });
            value = named.unwrap_or(value);
        }
        let span = value.span();
        if value.is_function() || matches!(value, Expression::ClassExpression(_)) {
            return;
        }
        self.reach.loaded.push((place(span), owner.map(|owner| place(self.code.span(owner)))));
        // No branch chooses among the functions of a table, so only this shows one that was never chosen.
        if matches!(
            value,
            Expression::ObjectExpression(_) | Expression::ArrayExpression(_) | Expression::NewExpression(_)
        ) {
            let held = self
                .functions
                .iter()
                .filter(|it| span.contains_inclusive(self.code.span(**it)) && self.code.owner(**it) == owner);
            self.reach.uncalled.extend(held.filter(|it| !self.ran.contains(it)).map(|it| place(self.code.span(*it))));
        }
        let from = self.references.partition_point(|(at, ..)| at.start < span.start);
        let inner = self.references[from..].iter().take_while(|(at, ..)| at.start < span.end);
        let inner: Vec<_> = inner.filter(|(_, node, _)| self.code.owner(*node) == owner).copied().collect();
        for (_, node, symbol) in inner {
            let is_table =
                matches!(value, Expression::ObjectExpression(_) | Expression::ArrayExpression(_)) && member.is_none();
            let declared = symbol.map(|symbol| self.code.0.scoping().symbol_declaration(symbol));
            let uncalled = declared.filter(|it| is_table && is_function(self.code.kind(*it)) && !self.ran.contains(it));
            let held = !matches!(
                self.code.kind(self.code.parent(node)),
                AstKind::CallExpression(_) | AstKind::NewExpression(_)
            );
            self.reach.uncalled.extend(uncalled.filter(|_| held).map(|it| place(self.code.span(it))));
            if let Some(symbol) = symbol {
                self.read(node, symbol);
            }
        }
    }

    /// Follows a use of a variable that outlives a call.
    fn read(&mut self, node: NodeId, symbol: SymbolId) {
        let code = self.code;
        let member = self.code.usage(node).members.first().copied().flatten();
        if !self.seen.insert((symbol, member)) {
            return;
        }
        let declaration = code.0.scoping().symbol_declaration(symbol);
        if let AstKind::VariableDeclarator(declarator) = code.kind(declaration) {
            for init in declarator.init.iter() {
                self.add(init, code.owner(declaration), member);
            }
        }
        for other in code.0.scoping().get_resolved_references(symbol).map(|it| it.node_id()) {
            let usage = code.usage(other);
            let same = member.is_none() || usage.members.first().is_none_or(|it| it.is_none() || *it == member);
            if let AstKind::AssignmentExpression(assignment) = code.kind(usage.parent)
                && same
                && code.changes(other)
                && code.owner(other) == code.owner(declaration)
            {
                self.add(&assignment.right, code.owner(other), member.filter(|_| usage.members.is_empty()));
                let Expression::FunctionExpression(function) = &assignment.right else { continue };
                let chosen_by_key = code.usage(node).members.first() == Some(&None) && usage.members.len() == 1;
                let ran = self.ran.iter().any(|it| code.span(*it) == function.span);
                self.reach.uncalled.extend((chosen_by_key && !ran).then(|| place(function.span)));
            }
        }
    }
}

/// Whether this use of a variable, or of `this`, changes it: as [`Code::changes`], or through a built-in function.
fn alters(code: Code<'_, '_>, node: NodeId) -> bool {
    let usage = code.usage(node);
    code.changes(node)
        || matches!(code.kind(usage.parent), AstKind::CallExpression(call)
            if ALTERERS.contains(&code.text(call.callee.span()))
                && call.arguments.first().is_some_and(|first| first.span() == usage.whole))
}

fn read_params(code: Code<'_, '_>, function: NodeId) -> Vec<(usize, Place)> {
    let is_read = |param: &FormalParameter<'_>| {
        let uses = |id: &BindingIdentifier<'_>| {
            code.0.scoping().get_resolved_references(id.symbol_id()).any(|it| it.is_read())
        };
        param.pattern.get_binding_identifier().is_none_or(uses)
    };
    let all = super::params(code.kind(function)).into_iter().flat_map(|params| params.items.iter().enumerate());
    all.filter(|(_, param)| is_read(param)).map(|(index, param)| (index, place(param.span))).collect()
}

pub(super) fn reach(
    code: Code<'_, '_>,
    ran: &[Place],
    entry: Option<Place>,
    params: &[Vec<Type>; 2],
    names: &Names,
) -> Reach {
    let functions: Vec<_> =
        code.0.nodes().iter().filter(|node| is_function(node.kind())).map(|node| node.id()).collect();
    let mut by_end = HashMap::<u32, Vec<NodeId>>::new();
    for it in functions.iter() {
        by_end.entry(code.span(*it).end).or_default().push(*it);
    }
    // V8 starts a method at its name. Of arrows that end together, the first is the outermost.
    let find = |(start, end): &Place| by_end.get(end)?.iter().copied().find(|it| code.span(*it).start >= *start);
    let ran = ran.iter().filter_map(find).collect();
    let entry = entry.as_ref().and_then(find);
    let read_params = entry.map(|it| read_params(code, it)).unwrap_or_default();
    let entry = entry.map(|it| code.span(it));
    let mut walk =
        Walk { code, references: code.references(), functions, ran, seen: BTreeSet::new(), reach: Reach::default() };

    let mut written = BTreeSet::new();
    for (span, node, symbol) in walk.references.clone() {
        let name = code.text(span);
        if !walk.in_call(node) || symbol.is_some_and(|it| walk.in_call(code.0.scoping().symbol_declaration(it))) {
            continue;
        }
        let usage = code.usage(node);
        // What is done to a stub is compared.
        let lasts = symbol.is_some() || name == "globalThis" || (usage.members.is_empty() && name != "arguments");
        let is_import = symbol.is_some_and(|it| {
            code.text(code.span(code.0.scoping().symbol_declaration(it)))
                .replace('\'', "\"")
                .split("require(\"")
                .skip(1)
                .any(|name| !name.starts_with('.'))
        });
        if alters(code, node) && lasts && !is_import && written.insert(name) {
            walk.reach
                .unmeasured
                .push((place(usage.whole), format!("changes {name}, which outlasts the call and is not compared")));
        }
        if let Some(symbol) = symbol {
            walk.read(node, symbol);
        }
    }
    let nodes: Vec<_> = code.0.nodes().iter().map(|node| node.id()).filter(|node| walk.in_call(*node)).collect();
    let is_own = |node: NodeId| {
        let mut around = code.0.nodes().ancestor_kinds(node);
        around.find(|kind| matches!(kind, AstKind::Function(_))).is_some_and(|function| Some(function.span()) == entry)
    };
    let this = nodes.iter().filter(|node| matches!(code.kind(**node), AstKind::ThisExpression(_)) && is_own(**node));
    walk.reach.changes_this = this.copied().find(|node| alters(code, *node)).map(|node| place(code.usage(node).whole));
    for (params, out) in [&[][..], &params[0], &params[1]].into_iter().zip(&mut walk.reach.ruled_out) {
        let analysis = Analysis { code, entry, params, names };
        for node in &nodes {
            analysis.node(*node, out);
        }
    }
    walk.reach.uncalled.sort_unstable();
    walk.reach.uncalled.dedup();
    Reach { ran: walk.ran.iter().map(|it| place(code.span(*it))).collect(), read_params, ..walk.reach }
}
