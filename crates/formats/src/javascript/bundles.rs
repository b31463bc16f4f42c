//! Finds the modules in a bundle, by the shapes that survive minifying, by comments, or by its source map.

use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{ScopeFlags, Scoping, SymbolId};
use oxc::span::{GetSpan, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expressions::spell;
use super::values::{Node, Value};
use super::walk::{Hint, Walk, described_member};
use crate::FunctionKind;

/// A bundler's helper is no longer than this.
const HELPER_BYTES: u32 = 400;

/// A function that holds one module.
struct Wrapper {
    name: Option<String>,
    bundler: &'static str,
    /// For esbuild, what the variable that loads it stands for.
    loader: Option<Node>,
    parameters: Vec<Given>,
}

/// What a loader gives a module's function.
#[derive(Clone, PartialEq)]
pub(super) enum Given {
    Module,
    Exports,
    Require,
    /// The exports of the module with this id.
    Import(String),
    /// Metro's list of the ids that the module requires.
    Ids(Vec<String>),
    Other,
}

#[derive(Default)]
pub(super) struct Bundle {
    /// By where each function starts.
    wrappers: FxHashMap<u32, Wrapper>,
    webpack_requires: FxHashSet<SymbolId>,
    /// The variables that hold Metro's ids, and arrays of strings that may be the names of AMD modules.
    pub lists: FxHashMap<SymbolId, Vec<String>>,
    esbuild_helpers: FxHashSet<SymbolId>,
    esbuild_loaders: FxHashSet<SymbolId>,
    /// Where the functions start that only stand in for an export.
    pub getters: FxHashSet<u32>,
    /// The comments that name the module which follows: where each is, the name, and whose habit that is.
    markers: Vec<(u32, String, &'static str)>,
}

fn marker(comment: &str, follows_semicolon: bool) -> Option<(String, &'static str)> {
    let (name, bundler) = match comment.strip_prefix("#region ") {
        Some(name) => (name.trim(), "rolldown"),
        None if follows_semicolon => (comment.trim().trim_start_matches("CONCATENATED MODULE: "), "webpack"),
        None => (comment.trim(), "esbuild"),
    };
    let kinds = ["js", "mjs", "cjs", "jsx", "ts", "mts", "tsx", "json", "vue", "svelte"];
    let is_path = kinds.contains(&name.rsplit_once('.')?.1) && !name.contains([' ', ':', '=']);
    is_path.then(|| (name.trim_start_matches("./").to_owned(), bundler))
}

/// Looks for webpack's loader, `table[id](module, module.exports, require)`, and for the tables.
struct Webpack<'w> {
    scoping: &'w Scoping,
    functions: Vec<Option<SymbolId>>,
    /// The ids and starts of the functions in each object or array of nothing else.
    tables: FxHashMap<SymbolId, Vec<(String, u32)>>,
    loaded: Vec<SymbolId>,
    chunks: Vec<(String, u32)>,
    requires: FxHashSet<SymbolId>,
}

fn table(expression: &Expression) -> Option<Vec<(String, u32)>> {
    let start = |value: &Expression| value.is_function().then(|| value.span().start);
    match expression {
        Expression::ObjectExpression(object) => {
            let entry = |one: &ObjectProperty| Some((one.key.static_name()?.into_owned(), start(&one.value)?));
            object.properties.iter().map(|one| entry(one.as_property()?)).collect()
        }
        Expression::ArrayExpression(array) => {
            let present = array.elements.iter().enumerate().filter(|(_, element)| !element.is_elision());
            present.map(|(id, element)| Some((id.to_string(), start(element.as_expression()?)?))).collect()
        }
        _ => None,
    }
}

impl<'a> Visit<'a> for Webpack<'_> {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        self.functions.push(it.id.as_ref().and_then(|id| id.symbol_id.get()));
        walk::walk_function(self, it, flags);
        self.functions.pop();
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        self.tables
            .extend(it.id.get_binding_identifier().map(|id| id.symbol_id()).zip(it.init.as_ref().and_then(table)));
        walk::walk_variable_declarator(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        let first = it.arguments.first().and_then(Argument::as_expression);
        let member = it.callee.get_member_expr();
        let method = member.and_then(MemberExpression::static_property_name);
        if let Expression::FunctionExpression(function) = &it.callee {
            let parameter = function.params.items.first().and_then(|one| one.pattern.get_binding_identifier());
            self.tables.extend(parameter.map(|id| id.symbol_id()).zip(first.and_then(table)));
        } else if let (Some("push"), Some(Expression::ArrayExpression(chunk))) = (method, first)
            && let [ArrayExpressionElement::ArrayExpression(_), modules, ..] = &chunk.elements[..]
            && matches!(member.map(MemberExpression::object), Some(Expression::AssignmentExpression(_)))
        {
            self.chunks.extend(modules.as_expression().and_then(table).unwrap_or_default());
        } else if let [.., _, exports, Argument::Identifier(_)] = &it.arguments[..]
            && exports.as_member_expression().and_then(MemberExpression::static_property_name) == Some("exports")
            && let Expression::ComputedMemberExpression(entry) =
                member.filter(|_| method == Some("call")).map_or(&it.callee, MemberExpression::object)
            && let Expression::Identifier(table) = &entry.object
        {
            self.loaded.extend(self.scoping.get_reference(table.reference_id()).symbol_id());
            self.requires.extend(self.functions.last().copied().flatten());
        }
        walk::walk_call_expression(self, it);
    }
}

/// Where a function of no parameters starts and what it gives, if all that it does is return a name.
fn getter<'a>(function: &'a Expression<'a>) -> Option<(u32, &'a Expression<'a>)> {
    let got = match function {
        Expression::ArrowFunctionExpression(arrow) if arrow.params.items.is_empty() => arrow.get_expression()?,
        Expression::FunctionExpression(function) => match &function.body.as_ref()?.statements[..] {
            [Statement::ReturnStatement(only)] if function.params.items.is_empty() => only.argument.as_ref()?,
            _ => return None,
        },
        _ => return None,
    };
    (got.is_identifier_reference() || got.is_member_expression()).then_some((function.span().start, got))
}

impl Bundle {
    /// The function at `start` holds the module that a loader knows by `name`.
    pub fn register(&mut self, start: u32, name: String, bundler: &'static str, parameters: Vec<Given>) {
        self.wrappers.insert(start, Wrapper { name: Some(name), bundler, loader: None, parameters });
    }

    pub fn of(program: &Program, scoping: &Scoping) -> Self {
        let text = program.source_text;
        let mut bundle = Self::default();
        if text.contains("exports") || text.contains("([[") {
            let (functions, tables, loaded, chunks, requires) = Default::default();
            let mut found = Webpack { scoping, functions, tables, loaded, chunks, requires };
            found.visit_program(program);
            let loaded = found.loaded.iter().filter_map(|table| found.tables.remove(table)).flatten();
            let wrapper = |(name, start)| {
                let parameters = vec![Given::Module, Given::Exports, Given::Require];
                (start, Wrapper { name: Some(name), bundler: "webpack", loader: None, parameters })
            };
            bundle.wrappers = loaded.chain(found.chunks).map(wrapper).collect();
            bundle.webpack_requires = found.requires;
        }
        for comment in program.comments.iter().filter(|comment| comment.is_line()) {
            let before = text[..comment.span.start as usize].trim_end_matches([' ', '\t']);
            if before.is_empty() || before.ends_with('\n') || before.ends_with("\n;") {
                let found = marker(comment.content_span().source_text(text), before.ends_with(';'));
                bundle.markers.extend(found.map(|(name, bundler)| (comment.span.end, name, bundler)));
            }
        }
        for comment in program.comments.iter().filter(|comment| comment.is_block()) {
            let banner =
                comment.span.source_text(text).split_once("  !*** ").and_then(|(_, rest)| rest.split_once(" ***!"));
            bundle
                .markers
                .extend(banner.and_then(|(name, _)| marker(name, true)).map(|(name, by)| (comment.span.end, name, by)));
        }
        bundle.markers.sort_unstable();
        // One such comment is a file's own heading.
        if bundle.markers.len() < 2 {
            bundle.markers.clear();
        }
        bundle
    }
}

impl Walk<'_> {
    fn is_one_of(&self, symbols: &FxHashSet<SymbolId>, expression: &Expression) -> bool {
        expression.get_identifier_reference().and_then(|id| self.symbol_of(id)).is_some_and(|id| symbols.contains(&id))
    }

    pub fn is_webpack_require(&self, expression: &Expression) -> bool {
        self.is_one_of(&self.bundle.webpack_requires, expression)
    }

    pub fn is_require(&mut self, call: &CallExpression) -> bool {
        self.required(call).is_some() || self.is_one_of(&self.bundle.esbuild_loaders, &call.callee)
    }

    /// The exports that this call loads, if it is some kind of `require`.
    pub fn required(&mut self, call: &CallExpression) -> Option<Node> {
        let id = call.callee.get_identifier_reference()?;
        let is_bundled = self.is_webpack_require(&call.callee);
        match &call.arguments[..] {
            _ if !is_bundled && !["require", "__require"].contains(&id.name.as_str()) => None,
            [Argument::StringLiteral(name)] => Some(self.want(name.span.start, &name.value, is_bundled)),
            [Argument::NumericLiteral(id)] => Some(self.want(id.span.start, &id.value.to_string(), true)),
            [Argument::ComputedMemberExpression(entry), ..] if is_bundled => {
                let id = self.listed(entry)?;
                Some(self.want(entry.span.start, &id, true))
            }
            [Argument::TemplateLiteral(name)] => Some(self.want(name.span.start, &name.single_quasi()?, is_bundled)),
            _ => None,
        }
    }

    /// Exports that are defined by getters, in the ways of webpack, esbuild and TypeScript.
    pub fn note_getters(&mut self, call: &CallExpression) {
        let arguments: Vec<_> = call.arguments.iter().take(4).map_while(Argument::as_expression).collect();
        let getters: Vec<(String, (u32, &Expression))> = match arguments[..] {
            [_, Expression::ObjectExpression(object)] => {
                let entry = |one: &'_ ObjectProperty<'_>| Some(one.key.static_name()?.into_owned());
                let all = object.properties.iter().map(ObjectPropertyKind::as_property);
                all.map(|one| entry(one?).zip(getter(&one?.value))).collect::<Option<_>>().unwrap_or_default()
            }
            [_, Expression::StringLiteral(name), Expression::ObjectExpression(descriptor)]
                if spell(&call.callee) == "Object.defineProperty" =>
            {
                let all = descriptor.properties.iter().filter_map(ObjectPropertyKind::as_property);
                let get = all.filter(|one| one.key.is_specific_static_name("get")).find_map(|one| getter(&one.value));
                get.map(|got| (name.value.to_string(), got)).into_iter().collect()
            }
            [_, Expression::StringLiteral(name), get] if call.callee_name() == Some("d") => {
                getter(get).map(|got| (name.value.to_string(), got)).into_iter().collect()
            }
            _ => return,
        };
        for (name, (function, got)) in getters {
            self.bundle.getters.insert(function);
            if let Some((object, value)) = self.value(arguments[0]).zip(self.value(got)) {
                let property = self.scripts.values.child(object, &name);
                self.scripts.assignments.push((property, value));
            }
        }
    }

    /// Babel's `_createClass(Class, methods, statics)`.
    pub fn note_babel_class(&mut self, call: &CallExpression) {
        let Some(Argument::Identifier(id)) = call.arguments.first() else { return };
        for (list, is_static) in call.arguments.iter().skip(1).zip([false, true]) {
            let Argument::ArrayExpression(list) = list else { continue };
            for element in &list.elements {
                let ArrayExpressionElement::ObjectExpression(object) = element else { return };
                let Some(((key, function), class)) = described_member(object).zip(self.symbol_of(id)) else { return };
                let class = self.symbol(class);
                let function = self.literal(function.span());
                let holder = if is_static { class } else { self.scripts.values.child(class, "prototype") };
                let method = self.scripts.values.child(holder, key);
                self.scripts.assignments.push((method, function));
                let name = self.authored(&id.name, id.span.start);
                let name = if name.len() > 2 { name } else { String::new() };
                self.hints.insert(object.span.start, Hint { name, this: Some(holder), ..Hint::default() });
            }
        }
    }

    /// esbuild's `__commonJS` and `__esm`, and the variables that they make.
    pub fn note_esbuild(&mut self, id: &BindingIdentifier, value: &Expression) {
        match value {
            Expression::ArrowFunctionExpression(helper)
                if self.is_outermost && helper.span.size() < HELPER_BYTES && helper.params.items.len() >= 2 =>
            {
                let text: String = helper.span.source_text(self.text).split_whitespace().collect();
                let Some(first) = helper.params.items[0].pattern.get_identifier_name() else { return };
                if helper.get_expression().is_some_and(Expression::is_function)
                    && (text.contains("={exports:{}}") || text.contains(&format!("({first}=0)")))
                {
                    self.bundle.esbuild_helpers.insert(id.symbol_id());
                }
            }
            Expression::CallExpression(call) if self.is_one_of(&self.bundle.esbuild_helpers, &call.callee) => {
                let Some(held) = call.arguments.first().and_then(Argument::as_expression) else { return };
                let (name, start) = match table(held).and_then(|mut table| table.pop()) {
                    Some((name, start)) => (Some(name), start),
                    None => (None, held.span().start),
                };
                let loader = self.scripts.values.root(&id.name, Value::Unknown);
                self.literals.insert(call.span, loader);
                self.bundle.esbuild_loaders.insert(id.symbol_id());
                let parameters = vec![Given::Exports, Given::Module];
                self.bundle
                    .wrappers
                    .insert(start, Wrapper { name, bundler: "esbuild", loader: Some(loader), parameters });
            }
            _ => {}
        }
    }

    /// Rollup's CommonJS plugin writes `function requireName() { if (hasRequiredName) return …`.
    pub fn note_lazy_module(&mut self, function: &Function) {
        if let Some(name) = function.id.as_ref().and_then(|id| id.name.as_str().strip_prefix("require"))
            && let Some(Statement::IfStatement(first)) = function.body.as_ref().and_then(|body| body.statements.first())
            && spell(&first.test).starts_with("hasRequired")
        {
            self.bundle.register(function.span.start, name.to_owned(), "rollup", Vec::new());
        }
    }

    fn mapped_source(&self, span: Span) -> Option<String> {
        self.map?.source([span.start, span.end].map(|offset| self.lines.position(offset))).map(str::to_owned)
    }

    /// If this function holds a module, makes it that, and gives its parameters their meaning.
    pub fn enter_module(&mut self, span: Span, function: u32, parameters: &FormalParameters) {
        let Some(Wrapper { name, bundler, loader, parameters: handed }) = self.bundle.wrappers.remove(&span.start)
        else {
            return;
        };
        let given = name.as_deref().map(|name| name.trim_start_matches("./").to_owned());
        let named =
            given.clone().filter(|name| name.contains('.') || bundler == "AMD").or_else(|| self.mapped_source(span));
        let fallback = given.or(loader.map(|loader| self.scripts.values.key(loader).to_string())).unwrap_or_default();
        let module = &mut self.out.code.functions[function as usize];
        (module.kind, module.aliases) = (FunctionKind::Module, name.iter().cloned().collect());
        (module.signature, module.original) = Default::default();
        module.name = named.unwrap_or(format!("module {fallback}"));
        (self.bundler, self.is_outermost) = (bundler, !["rollup", "esbuild"].contains(&bundler));
        if bundler == "rollup" {
            return;
        }
        self.module = self.scripts.values.root("module", Value::Unknown);
        let module = self.module;
        let exports = self.global("exports");
        if bundler == "AMD" && !handed.contains(&Given::Exports) && !handed.contains(&Given::Module) {
            let factory = self.literal(span);
            let returned = self.scripts.values.child(factory, "()");
            self.scripts.assignments.push((exports, returned));
        }
        for (parameter, given) in parameters.items.iter().zip(handed) {
            let Some(id) = parameter.pattern.get_binding_identifier() else { continue };
            match given {
                Given::Module => self.bind(&parameter.pattern, Value::Alias(module)),
                Given::Exports => self.bind(&parameter.pattern, Value::Alias(exports)),
                Given::Import(name) => {
                    let imported = self.want(id.span.start, &name, true);
                    self.bind(&parameter.pattern, Value::Alias(imported));
                }
                Given::Require => drop(self.bundle.webpack_requires.insert(id.symbol_id())),
                Given::Ids(ids) => drop(self.bundle.lists.insert(id.symbol_id(), ids)),
                Given::Other => {}
            }
        }
        match loader {
            Some(loader) => {
                let loaded = self.scripts.values.child(loader, "()");
                self.scripts.values.set(loader, Value::Function(function));
                self.scripts.values.set(loaded, Value::Alias(exports));
            }
            None => {
                self.scripts.bundled.entry(name.unwrap_or_default()).or_default().push((function, module));
            }
        }
    }

    /// Splits statements that a bundler has put end to end back into their modules.
    pub fn split(&mut self, statements: &[Statement]) {
        if self.bundle.markers.is_empty() && self.map.is_none() || statements.len() < 2 {
            return;
        }
        let mut runs = Vec::<(String, Span)>::new();
        let mut from = None;
        for span in statements.iter().filter(|one| !matches!(one, Statement::EmptyStatement(_))).map(GetSpan::span) {
            let markers = &self.bundle.markers;
            let last = markers[..markers.partition_point(|marker| marker.0 <= span.start)].last();
            let is_adjacent = |end: u32| self.text[end as usize..span.start as usize].lines().all(is_idle);
            let marked = last.filter(|marker| from.is_none_or(|from| marker.0 >= from) && is_adjacent(marker.0));
            if let Some((.., bundler)) = marked.filter(|_| self.bundler.is_empty()) {
                self.bundler = bundler;
            }
            let name =
                if markers.is_empty() { self.mapped_source(span) } else { marked.map(|marker| marker.1.clone()) };
            match (name, runs.last_mut()) {
                (Some(name), Some(run)) if run.0 == name => run.1.end = span.end,
                (Some(name), _) => runs.push((name, span)),
                (None, Some(run)) if !markers.is_empty() => run.1.end = span.end,
                (None, _) => {}
            }
            from = Some(span.end);
        }
        if self.bundle.markers.is_empty() && runs.iter().all(|run| run.0 == runs[0].0) {
            return;
        }
        for (name, span) in runs {
            self.add(span, name, FunctionKind::Module);
        }
    }
}

/// Whether a line holds nothing but a comment, or part of one.
fn is_idle(line: &str) -> bool {
    let line = line.trim();
    line.is_empty() || line.starts_with(['/', '*', ';']) || line.ends_with("*/") || !line.ends_with([';', '{', '}'])
}
