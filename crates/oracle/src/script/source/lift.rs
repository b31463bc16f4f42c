//! Lifts a function out of a bundle: keeps the declarations that it needs and the statements that set them up,
//! in their own scopes and order, and leaves the rest of the app behind.

use std::collections::{BTreeMap, BTreeSet};

use oxc::ast::AstKind;
use oxc::ast::ast::{CallExpression, Expression, ObjectPropertyKind};
use oxc::semantic::{NodeId, SymbolId};
use oxc::span::{GetSpan, Span};

use super::target::{self, Target};
use super::units::{self, Body, Form};
use super::{Code, Lifted, Wanted, params, unused_name};

enum Piece {
    New(String),
    Copied(Span),
}

struct Lift<'s, 'a> {
    code: Code<'s, 'a>,
    hook: String,
    references: Vec<(Span, NodeId, Option<SymbolId>)>,
    bodies: Vec<Body>,
    needed: BTreeSet<SymbolId>,
    /// The parameters that are needed of each function around it, with their arguments.
    arguments: BTreeMap<NodeId, Vec<(&'a str, Piece)>>,
    /// The other modules of a webpack bundle that are needed, by id, and the table that they are in.
    modules: BTreeMap<String, (Span, NodeId)>,
    /// Where a parameter of an AMD module is another module, the start of each.
    imports: &'s [(u32, u32)],
    /// The AMD modules that are needed, by their starts: the arguments that define each, and the call.
    defined: BTreeMap<u32, (Span, NodeId)>,
    /// Functions that set a variable up when they are first called.
    initialisers: BTreeSet<(usize, usize)>,
    /// Changes to needed variables that no kept unit was found for at the time.
    changes: Vec<(Span, SymbolId)>,
    copied: Vec<Span>,
    free: BTreeSet<String>,
}

fn new(text: impl Into<String>) -> Piece {
    Piece::New(text.into())
}

impl<'a> Lift<'_, 'a> {
    /// Notes that this text is in the result, and so needs what it names.
    fn copy(&mut self, span: Span) -> Piece {
        self.copied.push(span);
        let from = self.references.partition_point(|(at, ..)| at.start < span.start);
        let inner = self.references[from..].iter().take_while(|(at, ..)| at.start < span.end);
        for (_, node, symbol) in inner.copied().collect::<Vec<_>>() {
            self.follow_import(node, symbol);
            if let Some(it) = symbol.filter(|it| !span.contains_inclusive(self.code.0.scoping().symbol_span(*it))) {
                self.need(it);
            }
        }
        Piece::Copied(span)
    }

    /// What stands in for webpack's `require`.
    fn require(&self) -> String {
        format!("{}.require", self.hook)
    }

    fn keep(&mut self, (body, unit): (usize, usize)) {
        if !std::mem::replace(&mut self.bodies[body].units[unit].kept, true) {
            let span = self.bodies[body].units[unit].span;
            self.copy(span);
            // What it declares may be set up further by other statements.
            let scoping = self.code.0.scoping();
            let from = self.references.partition_point(|(at, ..)| at.start < span.start);
            let named =
                self.references[from..].iter().take_while(|(at, ..)| at.start < span.end).filter_map(|(.., it)| *it);
            let own = |it: &SymbolId| self.code.owner(scoping.symbol_declaration(*it)) == self.bodies[body].owner;
            for it in named.filter(own).collect::<Vec<_>>() {
                self.need(it);
            }
        }
    }

    /// The function and the position of a parameter.
    fn parameter(&self, symbol: SymbolId) -> Option<(NodeId, usize)> {
        let node = self.code.0.scoping().symbol_declaration(symbol);
        let function = self.code.owner(node)?;
        let span = self.code.0.scoping().symbol_span(symbol);
        Some((function, params(self.code.kind(function))?.items.iter().position(|it| it.span == span)?))
    }

    /// The table of modules that a function is in, if it takes `module`, `exports` and `require` as webpack's do.
    fn table(&self, function: NodeId) -> Option<NodeId> {
        let holder = self.code.parent(function);
        let (table, all_functions) = match self.code.kind(holder) {
            AstKind::ArrayExpression(array) => (
                holder,
                array
                    .elements
                    .iter()
                    .all(|it| it.as_expression().is_none_or(|it| it.without_parentheses().is_function())),
            ),
            AstKind::ObjectProperty(property) => {
                (self.code.parent(holder), property.key.is_expression() && !property.computed)
            }
            _ => return None,
        };
        (all_functions && params(self.code.kind(function))?.items.len() <= 3).then_some(table)
    }

    /// Keeps the module that a call of webpack's `require` names.
    fn follow_import(&mut self, node: NodeId, symbol: Option<SymbolId>) -> Option<()> {
        let AstKind::CallExpression(call) = self.code.kind(self.code.parent(node)) else { return None };
        let id = match call.arguments.first()?.as_expression()? {
            Expression::NumericLiteral(number) => number.value.to_string(),
            Expression::StringLiteral(text) => text.value.to_string(),
            _ => return None,
        };
        let (function, 2) = self.parameter(symbol?)? else { return None };
        let table = self.table(function).filter(|_| !self.modules.contains_key(&id))?;
        let module = match self.code.kind(table) {
            AstKind::ArrayExpression(array) => array.elements.get(id.parse::<usize>().ok()?)?.as_expression()?.span(),
            AstKind::ObjectExpression(object) => object.properties.iter().find_map(|property| match property {
                ObjectPropertyKind::ObjectProperty(it) if it.key.static_name().is_some_and(|key| key == id) => {
                    Some(it.span)
                }
                _ => None,
            })?,
            _ => return None,
        };
        self.modules.insert(id, (module, table));
        self.copy(module);
        Some(())
    }

    /// The call that runs a function where it stands, and how many of its arguments come before the function's own.
    fn invocation(&self, function: NodeId) -> Option<(&'a CallExpression<'a>, usize)> {
        let holder = self.code.parent(function);
        let span = self.code.span(function);
        match (self.code.kind(holder), self.code.kind(self.code.parent(holder))) {
            (AstKind::CallExpression(call), _) if call.callee.span().contains_inclusive(span) => Some((call, 0)),
            (AstKind::StaticMemberExpression(method), AstKind::CallExpression(call))
                if method.property.name == "call" =>
            {
                Some((call, 1))
            }
            _ => None,
        }
    }

    /// The `define(name, needs, function)` that makes a function an AMD module.
    fn definition(&self, function: NodeId) -> Option<&'a CallExpression<'a>> {
        let AstKind::CallExpression(call) = self.code.kind(self.code.parent(function)) else { return None };
        (call.callee_name() == Some("define") && call.arguments.len() == 3).then_some(call)
    }

    /// Keeps the AMD modules that the parameters within a span stand for, whole, with all that those import.
    fn follow_amd(&mut self, parameters: Span) {
        let wanted = self.imports.iter().filter(|(at, _)| (parameters.start..parameters.end).contains(at));
        for start in wanted.map(|(_, start)| *start).collect::<Vec<_>>() {
            if self.defined.contains_key(&start) {
                continue;
            }
            let mut nodes = self.code.0.nodes().iter();
            let Some(factory) = nodes.find(|it| super::is_function(it.kind()) && it.kind().span().start == start)
            else {
                continue;
            };
            let Some(call) = self.definition(factory.id()) else { continue };
            let arguments = call.arguments[0].span().merge(call.arguments[2].span());
            self.defined.insert(start, (arguments, self.code.parent(factory.id())));
            self.copy(arguments);
            self.follow_amd(factory.kind().span());
        }
    }

    fn argument(&mut self, symbol: SymbolId, function: NodeId, index: usize) -> Option<Piece> {
        if let Some((call, skipped)) = self.invocation(function) {
            return Some(call.arguments.get(index + skipped).map_or(new("undefined"), |it| self.copy(it.span())));
        }
        if let Some(call) = self.definition(function) {
            let start = self.code.span(function).start;
            let heading = call.arguments[0].span().merge(call.arguments[1].span());
            self.defined.insert(start, (heading, self.code.parent(function)));
            self.copy(heading);
            self.follow_amd(self.code.0.scoping().symbol_span(symbol));
            return Some(new(format!("{}.given({start}, {index})", self.hook)));
        }
        if self.table(function).is_some() {
            return Some(new(["module", "exports", &self.require()][index]));
        }
        // The factory of a UMD or CommonJS module is handed an object to fill.
        let is_factory = matches!(self.code.kind(self.code.parent(function)), AstKind::CallExpression(_));
        let mut uses = self.code.0.scoping().get_resolved_references(symbol).map(|it| it.node_id());
        let filled = uses.any(|it| {
            self.code.changes(it) && self.code.owner(it) == Some(function) && !self.code.usage(it).members.is_empty()
        });
        (is_factory && filled).then(|| new("{ exports: {} }"))
    }

    fn need(&mut self, symbol: SymbolId) {
        let code = self.code;
        let scoping = self.code.0.scoping();
        if !self.needed.insert(symbol) {
            return;
        }
        let name = code.text(scoping.symbol_span(symbol));
        let declaration = scoping.symbol_declaration(symbol);
        let parameter =
            self.parameter(symbol).filter(|(function, _)| self.bodies.iter().any(|body| body.owner == Some(*function)));
        if let Some((function, index)) = parameter {
            match self.argument(symbol, function, index) {
                Some(Piece::New(text)) if text == self.require() => {
                    return self.arguments.entry(function).or_default().push((name, new(text)));
                }
                Some(argument) => self.arguments.entry(function).or_default().push((name, argument)),
                None => drop(self.free.insert(name.into())),
            }
        } else {
            let in_body = |at: &(usize, usize)| {
                self.bodies[at.0].owner == code.owner(declaration) && !self.holds_next(*at, code.span(declaration))
            };
            let units: Vec<_> = scoping
                .symbol_declarations(symbol)
                .filter_map(|it| units::locate(&self.bodies, code.span(it)))
                .filter(in_body)
                .collect();
            self.free.extend(units.is_empty().then(|| name.into()));
            for unit in units {
                self.keep(unit);
            }
        }
        for node in scoping.get_resolved_references(symbol).map(|it| it.node_id()) {
            self.set_up(symbol, node);
        }
    }

    /// Whether a statement, such as a loop, both declares something and holds the way on to the function.
    fn holds_next(&self, (body, unit): (usize, usize), declaration: Span) -> bool {
        let unit = &self.bodies[body].units[unit];
        unit.span != declaration
            && self.bodies.get(body + 1).is_some_and(|next| unit.span.contains_inclusive(next.span))
    }

    /// Keeps the unit of one use of a needed variable, if that use is part of setting it up.
    fn set_up(&mut self, symbol: SymbolId, node: NodeId) -> Option<()> {
        let code = self.code;
        let usage = self.code.usage(node);
        let changes = self.code.changes(node);
        self.changes.extend(changes.then_some((usage.whole, symbol)));
        let at = units::locate(&self.bodies, usage.whole)?;
        let span = self.bodies[at.0].units[at.1].span;
        let form = self.bodies[at.0].units[at.1].form.clone();
        let level = self.bodies[at.0].owner;
        let holds_target = self.bodies.get(at.0 + 1).is_some_and(|next| span.contains_inclusive(next.span));
        let wanted = match (code.owner(node), code.kind(usage.parent)) {
            _ if holds_target => false,
            (owner, _) if owner == level && changes => true,
            (owner, AstKind::VariableDeclarator(alias))
                if owner == level && usage.members.last() == Some(&Some("prototype")) =>
            {
                self.need(alias.id.get_binding_identifier()?.symbol_id());
                true
            }
            // `a.extend(…)`, `Object.assign(a, …)` and `inherits(a, b)`, where the call is the whole statement.
            (owner, AstKind::CallExpression(call)) if owner == level && call.span == span => {
                let declared = code.kind(code.0.scoping().symbol_declaration(symbol));
                let is_constructor = super::is_function(declared) || matches!(declared, AstKind::Class(_));
                let helper = code.text(call.callee.span()).starts_with("Object.")
                    || (is_constructor && code.symbol_of(&call.callee).is_some());
                let first = call.arguments.first().is_some_and(|it| it.span() == usage.whole);
                let configures = call.callee.span() == usage.whole
                    && usage.members.last().is_some_and(|it| matches!(it, Some("extend" | "use" | "mixin")));
                (helper && first) || configures
            }
            (Some(function), _) if changes && code.owner(function) == level => {
                match (code.kind(code.parent(function)), form) {
                    (AstKind::CallExpression(call), Form::Expression) => {
                        self.invocation(function).is_some()
                            || ["forEach", "each"].iter().any(|it| code.text(call.callee.span()).ends_with(it))
                    }
                    // esbuild declares a module's variables outside, and sets them in a function that runs once.
                    (AstKind::CallExpression(call), Form::Declarator(_))
                        if call.arguments.len() == 1 && usage.members.is_empty() =>
                    {
                        let unset = matches!(code.kind(code.0.scoping().symbol_declaration(symbol)), AstKind::VariableDeclarator(it) if it.init.is_none());
                        let lazy = unset
                            && params(code.kind(function))?.items.is_empty()
                            && code.symbol_of(&call.callee).is_some();
                        self.initialisers.extend(lazy.then_some(at));
                        lazy
                    }
                    _ => false,
                }
            }
            _ => false,
        };
        wanted.then(|| self.keep(at))
    }

    /// An expression for what a function is a method of.
    fn home(&mut self, container: NodeId) -> Vec<Piece> {
        let symbol = match (self.code.kind(container), self.code.kind(self.code.parent(container))) {
            (AstKind::Class(class), _) if class.is_declaration() => class.id.as_ref(),
            (_, AstKind::VariableDeclarator(declarator)) => declarator.id.get_binding_identifier(),
            _ => None,
        };
        let Some(symbol) = symbol else { return vec![new("("), self.copy(self.code.span(container)), new(")")] };
        self.need(symbol.symbol_id());
        vec![new(symbol.name.as_str())]
    }

    fn entry(&mut self, target: Target<'_>) -> Vec<Piece> {
        let code = self.code;
        let hook = self.hook.clone();
        let mut pieces = vec![new(format!("{hook}.entry = ("))];
        match target {
            Target::Forwarded(modules, name) => {
                let modules: Vec<_> = modules.iter().map(|module| format!("require({module:?})")).collect();
                pieces.push(new(format!("{hook}.take([{}], {name:?})", modules.join(", "))));
            }
            Target::Value(span, members) => {
                let scoping = code.0.scoping();
                for it in scoping.symbol_ids().filter(|it| scoping.symbol_span(*it) == span) {
                    self.need(it);
                }
                pieces.extend([
                    new(format!("{hook}.take([{{ it: ")),
                    self.copy(span),
                    new(format!(" }}], {:?})", format!("it{members}"))),
                ]);
            }
            Target::Function(function) => {
                let span = code.span(function);
                let holder = code.parent(function);
                let uses_this = code.text(span).contains("this");
                let method = match code.kind(holder) {
                    AstKind::MethodDefinition(it) => {
                        Some((code.parent(code.parent(holder)), &it.key, if it.r#static { "" } else { ".prototype" }))
                    }
                    AstKind::ObjectProperty(it) if it.method || uses_this => Some((code.parent(holder), &it.key, "")),
                    _ => None,
                };
                match (method, code.kind(function), code.kind(holder)) {
                    (Some((container, key, part)), ..) => {
                        let key = key.static_name().unwrap_or_default();
                        pieces.extend([new(format!("({hook}.home = "))].into_iter().chain(self.home(container)));
                        pieces.push(new(format!("{part})[{key:?}]")));
                    }
                    (_, AstKind::Function(it), _) if let (true, Some(id)) = (it.is_declaration(), &it.id) => {
                        self.need(id.symbol_id());
                        pieces.push(new(id.name.as_str()));
                    }
                    (_, _, AstKind::VariableDeclarator(_)) => pieces.extend(self.home(function)),
                    (_, _, AstKind::AssignmentExpression(it))
                        if let (true, Some(member)) = (uses_this, it.left.as_member_expression()) =>
                    {
                        pieces.extend([
                            new(format!("{hook}.home = ")),
                            self.copy(member.object().span()),
                            new(", "),
                            self.copy(member.span()),
                        ]);
                    }
                    _ => pieces.push(self.copy(span)),
                }
            }
        }
        pieces.push(new(");\n"));
        pieces
    }

    /// The innermost of the bodies that a node is in.
    fn holder(&self, node: NodeId) -> Option<usize> {
        self.bodies.iter().rposition(|body| body.span.contains_inclusive(self.code.span(node)))
    }

    fn body(&mut self, index: usize, entry: Vec<Piece>) -> Vec<Piece> {
        let Some(body) = self.bodies.get(index) else { return entry };
        let arguments =
            body.owner.filter(|_| !body.is_block).and_then(|it| self.arguments.remove(&it)).unwrap_or_default();
        let names = arguments.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let is_block = body.is_block;
        let strict = if body.strict { "'use strict';" } else { "" };
        let mut pieces = vec![new(if is_block { "{\n".into() } else { format!("(function ({names}) {{{strict}\n") })];
        for (id, (module, table)) in self.modules.iter().filter(|(_, (_, table))| self.holder(*table) == Some(index)) {
            let is_keyed = matches!(self.code.kind(*table), AstKind::ObjectExpression(_));
            let key = if is_keyed { String::new() } else { format!("{id}: ") };
            pieces.extend([new(format!("{}.define({{ {key}", self.hook)), Piece::Copied(*module), new(" });\n")]);
        }
        let mut calls = String::new();
        for (number, unit) in body.units.iter().enumerate().filter(|(_, unit)| unit.kept) {
            pieces.extend(match &unit.form {
                Form::Declarator(word) => vec![new(format!("{word} ")), Piece::Copied(unit.span), new(";\n")],
                Form::Expression => vec![new("("), Piece::Copied(unit.span), new(");\n")],
                Form::Statement => vec![Piece::Copied(unit.span), new(";\n")],
                Form::Import(text) => vec![new(format!("{text}\n"))],
            });
            if self.initialisers.contains(&(index, number)) {
                calls += &format!("{}();\n", self.code.text(unit.span).split('=').next().unwrap_or_default());
            }
        }
        pieces.push(new(calls));
        for (start, (arguments, _)) in self.defined.iter().filter(|(_, (_, call))| self.holder(*call) == Some(index)) {
            pieces.extend([new(format!("{}.amd({start}, ", self.hook)), Piece::Copied(*arguments), new(");\n")]);
        }
        pieces.extend(self.body(index + 1, entry));
        pieces.push(new(if is_block { "}\n" } else { "}).call(this" }));
        pieces.extend(arguments.into_iter().flat_map(|(_, argument)| [new(", "), argument]));
        pieces.extend((!is_block).then(|| new(");\n")));
        pieces
    }
}

pub(super) fn lift<'s>(code: Code<'s, '_>, wanted: &[Wanted], imports: &'s [(u32, u32)]) -> Result<Lifted, String> {
    let found = wanted.iter().map(|wanted| target::find(code, wanted)).reduce(Result::or);
    let target = found.unwrap_or(Err("no function was named".into()))?;
    let hook = unused_name(Lifted::HOOK_STEM, code.0.source_text());
    let function = if let Target::Function(function) = target { Some(function) } else { None };
    let bodies = units::around(code, function, &hook);
    let (needed, arguments, modules, initialisers, changes, copied, free) = Default::default();
    let mut lift = Lift {
        code,
        hook: hook.clone(),
        references: code.references(),
        bodies,
        needed,
        arguments,
        modules,
        imports,
        defined: BTreeMap::new(),
        initialisers,
        changes,
        copied,
        free,
    };
    let entry = lift.entry(target);
    let mut lifted = Lifted { hook, ..Lifted::default() };
    for piece in lift.body(0, entry) {
        let start = lifted.text.len() as u32;
        match piece {
            Piece::New(text) => lifted.text += &text,
            Piece::Copied(span) => {
                lifted.text += code.text(span);
                lifted.pieces.push(((start, start + span.size()), span.start));
            }
        }
    }
    // That other code adds members to a module's exports, or to a function, changes nothing that was read.
    let is_state = |symbol: SymbolId| {
        matches!(code.kind(code.0.scoping().symbol_declaration(symbol)), AstKind::VariableDeclarator(_))
    };
    let left = lift
        .changes
        .iter()
        .filter(|(at, symbol)| is_state(*symbol) && !lift.copied.iter().any(|span| span.contains_inclusive(*at)));
    let left: BTreeSet<_> = left.map(|(_, symbol)| code.0.scoping().symbol_name(*symbol).to_owned()).collect();
    Ok(Lifted { changed_elsewhere: left.into_iter().collect(), free: lift.free.into_iter().collect(), ..lifted })
}
