//! One pass over a script: its functions, what it defines, and what it calls.

use oxc::allocator::Vec as ArenaVec;
use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{ScopeFlags, Scoping, SymbolId};
use oxc::span::{GetSpan, Span};
use rustc_hash::FxHashMap;

use super::bundles::Bundle;
use super::expressions::spell;
use super::fingerprint::Mark;
use super::maps::Map;
use super::values::{GLOBAL, Node, Value};
use super::variables::Use;
use super::{Found, Scripts, Site};
use crate::builder::Builder;
use crate::{FunctionKind, Lines, ReferenceKind};

pub(super) const ANONYMOUS: &str = "(anonymous)";

/// What its surroundings say of a function, class or object that is about to be visited.
#[derive(Default)]
pub(super) struct Hint {
    pub name: String,
    pub this: Option<Node>,
    /// Where a method starts, which is before its parameters.
    pub start: Option<u32>,
    /// The name only says what it is handed to.
    pub is_callback: bool,
}

pub(super) struct Walk<'w> {
    pub scripts: &'w mut Scripts,
    pub out: &'w mut Builder,
    pub file: u32,
    pub text: &'w str,
    pub scoping: &'w Scoping,
    pub lines: &'w Lines,
    pub map: Option<&'w Map>,
    pub bundle: Bundle,
    pub bundler: &'static str,
    /// The `module` object of the file, or of the bundle's module that is being visited.
    pub module: Node,
    pub this: Option<Node>,
    function: Option<Node>,
    /// Whether all the functions round this place are only scaffolding, as in a bundle.
    pub is_outermost: bool,
    /// Whether top-level names are global variables.
    is_classic: bool,
    pub symbols: Vec<Option<Node>>,
    /// For each symbol that has been looked at, its word if functions share it.
    pub variables: Vec<Option<Option<u32>>>,
    /// What the assignment that is being visited writes to.
    pub assigning: Option<Span>,
    /// The nodes of functions, classes, objects and imports, by their spans.
    pub literals: FxHashMap<Span, Node>,
    pub hints: FxHashMap<u32, Hint>,
    /// Where identifiers start that are already recorded as a call or an argument.
    used: Vec<u32>,
    pub found: Found<u32>,
    pub words: Vec<(u32, ReferenceKind, u32)>,
    pub marks: Vec<(Span, Mark)>,
}

impl<'w> Walk<'w> {
    pub fn new(
        scripts: &'w mut Scripts,
        out: &'w mut Builder,
        file: u32,
        program: &Program<'w>,
        scoping: &'w Scoping,
        lines: &'w Lines,
        map: Option<&'w Map>,
    ) -> Self {
        let text = program.source_text;
        let module = scripts.values.root("module", Value::Unknown);
        let is_classic = !program.source_type.is_module() && !text.contains("require(") && !text.contains("exports");
        Self {
            bundle: Bundle::of(program, scoping),
            bundler: "",
            symbols: vec![None; scoping.symbols_len()],
            variables: vec![None; scoping.symbols_len()],
            assigning: None,
            this: None,
            function: None,
            is_outermost: true,
            literals: FxHashMap::default(),
            hints: FxHashMap::default(),
            used: Vec::new(),
            found: Found::default(),
            words: Vec::new(),
            marks: Vec::new(),
            scripts,
            out,
            file,
            text,
            scoping,
            lines,
            map,
            module,
            is_classic,
        }
    }

    pub fn add(&mut self, span: Span, name: String, kind: FunctionKind) -> u32 {
        let extent = [span.start, span.end].map(|offset| self.lines.position(offset));
        let original = self.map.filter(|_| kind != FunctionKind::Module).and_then(|map| map.origin(extent));
        let file = Some(self.file);
        let start = span.start;
        let size = span.size();
        self.out.function(crate::Function { name, kind, file, start, size, extent, original, ..Default::default() })
    }

    /// A name as its author wrote it, if a source map has that.
    pub fn authored(&self, name: &str, at: u32) -> String {
        self.map.and_then(|map| map.name(self.lines.position(at))).unwrap_or(name).to_owned()
    }

    pub fn hint(&mut self, value: &Expression, this: Option<Node>, name: impl FnOnce(&Self) -> String) {
        use Expression::*;
        let value = value.get_inner_expression();
        if let FunctionExpression(_) | ArrowFunctionExpression(_) | ClassExpression(_) | ObjectExpression(_) = value {
            self.hints.insert(value.span().start, Hint { name: name(self), this, ..Hint::default() });
        }
    }

    /// The best name for a function or class, and its others.
    fn names(&self, id: Option<&BindingIdentifier>, hint: &Hint) -> (String, Vec<String>) {
        let mut names: Vec<String> = id.iter().map(|id| self.authored(&id.name, id.span.start)).collect();
        names.extend((!hint.name.is_empty() && (id.is_none() || !hint.is_callback)).then(|| hint.name.clone()));
        names.extend(id.map(|id| id.name.to_string()));
        names.sort_by_key(|name| name.len() <= 2);
        let name = if names.is_empty() { ANONYMOUS.to_owned() } else { names.remove(0) };
        names.retain(|other| *other != name);
        (name, names)
    }

    fn declare(&mut self, id: &BindingIdentifier, node: Node) {
        let symbol = self.symbol(id.symbol_id());
        self.scripts.values.set(symbol, Value::Alias(node));
        if self.is_classic && self.function.is_none() {
            let global = self.scripts.values.child(GLOBAL, &id.name);
            self.scripts.assignments.push((global, node));
        }
    }

    /// Records a function, and has `body` walk it. An arrow has no `this` of its own.
    fn enter(
        &mut self,
        span: Span,
        id: Option<&BindingIdentifier>,
        parameters: &FormalParameters,
        is_arrow: bool,
        body: impl FnOnce(&mut Self),
    ) {
        let hint = self.hints.remove(&span.start).unwrap_or_default();
        let node = self.literal(span);
        let outer = (self.module, self.this, self.function, self.is_outermost);
        let (name, aliases) = self.names(id, &hint);
        let name = if self.bundle.getters.contains(&span.start) { format!("get {name}") } else { name };
        self.is_outermost &= name == ANONYMOUS || hint.is_callback;
        let function = self.add(Span::new(hint.start.unwrap_or(span.start), span.end), name, FunctionKind::Function);
        let names = parameters.items.iter().map(|parameter| match parameter.pattern.get_binding_identifier() {
            Some(id) => self.authored(&id.name, id.span.start),
            None => "{…}".to_owned(),
        });
        let rest = parameters.rest.iter().map(|_| "...".to_owned());
        let signature = format!("({})", names.chain(rest).collect::<Vec<_>>().join(", "));
        let added = &mut self.out.code.functions[function as usize];
        (added.signature, added.aliases) = (signature, aliases);
        // What wraps several modules was written in none of them.
        added.original.take_if(|_| self.is_outermost && self.map.is_some_and(|map| map.source(added.extent).is_none()));
        self.scripts.values.set(node, Value::Function(function));
        if let Some(id) = id {
            self.declare(id, node);
        }
        self.enter_module(span, function, parameters);
        for (place, parameter) in parameters.items.iter().enumerate() {
            let Some(id) = parameter.pattern.get_binding_identifier() else { continue };
            let symbol = self.symbol(id.symbol_id());
            self.scripts.parameters.insert(symbol, (function, place));
            if *self.scripts.values.value(symbol) == Value::Unknown {
                // A wrapper such as UMD's hands these on under their own names.
                let handed = ["module", "exports"].contains(&id.name.as_str()).then(|| self.global(&id.name));
                self.scripts.values.set(symbol, handed.map_or(Value::Ambiguous, Value::Alias));
            }
        }
        if !is_arrow {
            self.this = Some(hint.this.unwrap_or_else(|| self.scripts.values.child(node, "prototype")));
        }
        self.function = Some(node);
        body(self);
        (self.module, self.this, self.function, self.is_outermost) = outer;
    }

    fn returns(&mut self, value: &Expression) {
        if let Some((function, value)) = self.function.zip(self.assigned(value)) {
            let result = self.scripts.values.child(function, "()");
            self.scripts.values.set(result, value);
        }
    }

    fn call(&mut self, span: Span, callee: &Expression, arguments: &[Argument]) {
        let mut nodes = [None; 3];
        let label = |_: &Self| match arguments.first() {
            Some(Argument::StringLiteral(text)) => {
                format!("{}({:?}) callback", spell(callee), format!("{:.40}", text.value.as_str()))
            }
            _ => format!("{} callback", spell(callee)),
        };
        for (place, argument) in arguments.iter().enumerate() {
            let Some(argument) = argument.as_expression() else { continue };
            let node = self.value(argument);
            if let Some(slot) = nodes.get_mut(place) {
                *slot = node;
            }
            if argument.is_function() {
                let name = if spell(callee).is_empty() { String::new() } else { label(self) };
                self.hints.insert(argument.span().start, Hint { name, is_callback: true, ..Hint::default() });
            }
            if let Some(node) = node.filter(|_| !argument.is_literal()) {
                self.found.mentions.push((
                    argument.span().start.max(span.start + 1) - 1,
                    ReferenceKind::Callback,
                    node,
                ));
                self.used.extend(argument.is_identifier_reference().then(|| argument.span().start));
            }
        }
        self.used.extend(callee.is_identifier_reference().then(|| callee.span().start));
        self.bind_arguments(callee, arguments);
        // `f.call(…)` calls `f`, and a method's call is where its name is.
        let member = callee.get_member_expr();
        let invoked = member.filter(|member| matches!(member.static_property_name(), Some("call" | "apply")));
        let callee = invoked.map_or(callee, MemberExpression::object);
        let named = callee.get_member_expr().and_then(MemberExpression::static_property_info);
        let place = named.map_or(if callee.is_function() { span.end - 1 } else { span.start }, |(name, _)| name.start);
        let node = self.value(callee).or_else(|| {
            let unknown = self.scripts.values.root("", Value::Ambiguous);
            named.map(|(_, name)| self.scripts.values.child(unknown, name))
        });
        self.found.calls.extend(node.map(|callee| Site { place, callee, arguments: nodes }));
    }

    fn word(&mut self, at: u32, kind: ReferenceKind, text: &str) {
        self.words.push((at, kind, self.out.word(text)));
    }

    fn mark_name(&mut self, span: Span, symbol: Option<SymbolId>) {
        self.marks.extend(symbol.filter(|_| span.size() <= 2).map(|symbol| (span, Mark::Minified(symbol))));
    }

    fn member(&mut self, object: Node, owner: &str, key: &PropertyKey, value: &Expression, start: Option<u32>) {
        let key = key.name().unwrap_or("[computed]".into());
        let value = value.get_inner_expression();
        self.hint(value, Some(object), |_| if owner.is_empty() { key.to_string() } else { format!("{owner}.{key}") });
        if let Some(hint) = self.hints.get_mut(&value.span().start) {
            hint.start = start;
        }
        let value = self.assigned(value).unwrap_or_default();
        self.scripts.values.define(object, &key, value);
    }
}

/// The name and the function in `{key: "name", value: function () {}}`, which is a method as Babel writes it.
pub(super) fn described_member<'b, 'a>(object: &'b ObjectExpression<'a>) -> Option<(&'b str, &'b Expression<'a>)> {
    let key = object.properties.first()?.as_property()?;
    let value = object.properties.get(1)?.as_property()?;
    let Expression::StringLiteral(name) = &key.value else { return None };
    let is_member = ["value", "get", "set"].iter().any(|kind| value.key.is_specific_static_name(kind));
    (key.key.is_specific_static_name("key") && is_member && value.value.is_function())
        .then_some((name.value.as_str(), &value.value))
}

impl<'a> Visit<'a> for Walk<'_> {
    fn visit_statements(&mut self, it: &ArenaVec<'a, Statement<'a>>) {
        if self.is_outermost {
            self.split(it);
        }
        walk::walk_statements(self, it);
    }

    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        if it.body.is_some() {
            self.note_lazy_module(it);
            self.enter(it.span, it.id.as_ref(), &it.params, false, |this| walk::walk_function(this, it, flags));
        }
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.enter(it.span, None, &it.params, true, |this| {
            if let Some(value) = it.get_expression() {
                this.returns(value);
            }
            walk::walk_arrow_function_expression(this, it);
        });
    }

    fn visit_return_statement(&mut self, it: &ReturnStatement<'a>) {
        for value in it.argument.iter() {
            self.returns(value);
        }
        walk::walk_return_statement(self, it);
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        let hint = self.hints.remove(&it.span.start).unwrap_or_default();
        let class = self.literal(it.span);
        let (name, aliases) = self.names(it.id.as_ref(), &hint);
        let instance = self.scripts.values.child(class, "prototype");
        let added = self.add(it.span, name.clone(), FunctionKind::Type);
        self.out.code.functions[added as usize].aliases = aliases;
        self.scripts.classes.insert(class, added);
        for id in it.id.iter() {
            self.declare(id, class);
        }
        if let Some(base) = it.heritage_expression().and_then(|base| self.value(base)) {
            let inherited = self.scripts.values.child(base, "prototype");
            self.scripts.values.inherit(class, base);
            self.scripts.values.inherit(instance, inherited);
        }
        for element in &it.body.body {
            let object = if element.r#static() { class } else { instance };
            match element {
                ClassElement::MethodDefinition(method) => {
                    let key = method.key.name().unwrap_or("[computed]".into());
                    let name = format!("{name}.{key}");
                    let start = Some(method.span.start);
                    self.hints
                        .insert(method.value.span.start, Hint { name, this: Some(object), start, is_callback: false });
                    let function = self.literal(method.value.span);
                    if !method.kind.is_accessor() {
                        self.scripts.values.define(object, &key, Value::Alias(function));
                    }
                }
                ClassElement::PropertyDefinition(field) => {
                    for value in field.value.iter() {
                        self.member(object, &name, &field.key, value, None);
                    }
                    if field.r#static
                        && let Some(key) = field.key.name()
                    {
                        let node = self.scripts.values.child(class, &key);
                        self.found.uses.push((field.span.start, Use { kind: ReferenceKind::Write, node, word: None }));
                    }
                }
                _ => {}
            }
        }
        let outer = self.this.replace(instance);
        walk::walk_class(self, it);
        self.this = outer;
    }

    fn visit_object_expression(&mut self, it: &ObjectExpression<'a>) {
        let hint = self.hints.remove(&it.span.start).unwrap_or_default();
        let object = self.literal(it.span);
        self.scripts.values.open_literal(object);
        let described = described_member(it).map(|(key, _)| key);
        for property in &it.properties {
            let property = match property {
                ObjectPropertyKind::ObjectProperty(property) => property,
                ObjectPropertyKind::SpreadProperty(spread) => {
                    let from = self.value(&spread.argument);
                    let from = from.unwrap_or_else(|| self.scripts.values.root("", Value::Ambiguous));
                    self.scripts.values.inherit(object, from);
                    continue;
                }
            };
            let start = (property.method || property.kind.is_accessor()).then_some(property.span.start);
            self.member(object, &format!("{:.100}", hint.name), &property.key, &property.value, start);
            if let Some((key, own)) = described.zip(self.hints.get_mut(&property.value.span().start)) {
                own.name = if hint.name.is_empty() { key.to_owned() } else { format!("{}.{key}", hint.name) };
                own.this = hint.this;
            }
            if property.key.is_specific_static_name("path") {
                self.found.objects.push(Site { place: it.span.start, callee: object, arguments: [None; 3] });
            }
        }
        walk::walk_object_expression(self, it);
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if let Some(init) = &it.init {
            if let Some(id) = it.id.get_binding_identifier() {
                self.hint(init, None, |this| this.authored(&id.name, id.span.start));
                self.note_esbuild(id, init);
                self.note_names(id, init);
                self.note_variable(id.span.start, id.symbol_id(), true);
            }
            let value = self.assigned(init);
            if let Some(value) = value {
                self.bind(&it.id, value);
            }
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_assignment_expression(&mut self, it: &AssignmentExpression<'a>) {
        self.assign(it);
        self.assigning = Some(it.left.span());
        walk::walk_assignment_expression(self, it);
    }

    fn visit_update_expression(&mut self, it: &UpdateExpression<'a>) {
        self.assigning = Some(it.argument.span());
        walk::walk_update_expression(self, it);
    }

    fn visit_static_member_expression(&mut self, it: &StaticMemberExpression<'a>) {
        self.note_field(it);
        walk::walk_static_member_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        if self.required(it).is_none() {
            self.note_registered(it);
            self.note_getters(it);
            self.note_babel_class(it);
            self.call(it.span, &it.callee, &it.arguments);
        }
        walk::walk_call_expression(self, it);
    }

    fn visit_new_expression(&mut self, it: &NewExpression<'a>) {
        self.call(it.span, &it.callee, &it.arguments);
        walk::walk_new_expression(self, it);
    }

    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        self.imported(it);
        walk::walk_import_expression(self, it);
    }

    fn visit_module_declaration(&mut self, it: &ModuleDeclaration<'a>) {
        self.module_declaration(it);
        walk::walk_module_declaration(self, it);
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        let symbol = self.symbol_of(it);
        self.mark_name(it.span, symbol);
        if let Some(symbol) = symbol {
            self.note_variable(it.span.start, symbol, self.scoping.get_reference(it.reference_id()).is_write());
        }
        match self.used.iter().rposition(|start| *start == it.span.start) {
            Some(place) => drop(self.used.swap_remove(place)),
            None => {
                let node = symbol.map(|symbol| self.symbol(symbol));
                let node = node.filter(|node| *self.scripts.values.value(*node) != Value::Ambiguous);
                self.found.mentions.extend(node.map(|node| (it.span.start, ReferenceKind::Address, node)));
            }
        }
    }

    fn visit_binding_identifier(&mut self, it: &BindingIdentifier<'a>) {
        self.mark_name(it.span, it.symbol_id.get());
    }

    fn visit_string_literal(&mut self, it: &StringLiteral<'a>) {
        self.marks.push((it.span.shrink(1), Mark::Verbatim));
        if it.lone_surrogates {
            self.word(it.span.start, ReferenceKind::Text, &crate::text::from_marked(&it.value));
        } else if !it.value.is_empty() {
            self.word(it.span.start, ReferenceKind::Text, &it.value);
        }
    }

    fn visit_template_element(&mut self, it: &TemplateElement<'a>) {
        self.marks.push((it.span, Mark::Verbatim));
        if it.lone_surrogates {
            self.word(it.span.start, ReferenceKind::Text, &it.value.raw);
        } else if !it.value.raw.is_empty() {
            self.word(it.span.start, ReferenceKind::Text, it.value.cooked.as_ref().unwrap_or(&it.value.raw));
        }
    }

    fn visit_reg_exp_literal(&mut self, it: &RegExpLiteral<'a>) {
        self.marks.push((it.span, Mark::Verbatim));
        self.word(it.span.start, ReferenceKind::Text, it.span.source_text(self.text));
    }

    fn visit_jsx_text(&mut self, it: &JSXText<'a>) {
        self.marks.push((it.span, Mark::Verbatim));
        if !it.value.trim().is_empty() {
            self.word(it.span.start, ReferenceKind::Text, it.value.trim());
        }
    }

    fn visit_numeric_literal(&mut self, it: &NumericLiteral<'a>) {
        self.word(it.span.start, ReferenceKind::Number, &it.value.to_string());
    }
}
