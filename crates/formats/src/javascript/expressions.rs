//! From expressions, patterns and module declarations to the nodes that they stand for.

use oxc::ast::ast::*;
use oxc::semantic::SymbolId;
use oxc::span::{GetSpan, Span};

use super::Wanted;
use super::values::{GLOBAL, Node, Value};
use super::walk::{Hint, Walk};

/// Each link of a chain asks for the value of all before it, so chains are followed only so far.
const MAX_DEPTH: u32 = 24;

/// A short dotted name for an expression. Empty if it has none.
pub(super) fn spell(expression: &Expression) -> String {
    let mut parts = Vec::new();
    let mut rest = expression.get_inner_expression();
    while let Some(member) = rest.get_member_expr().filter(|_| parts.len() < 4) {
        parts.extend(member.static_property_name());
        rest = member.object().get_inner_expression();
    }
    match rest {
        Expression::Identifier(id) => parts.push(id.name.as_str()),
        Expression::SequenceExpression(sequence) if parts.is_empty() => {
            return sequence.expressions.last().map(spell).unwrap_or_default();
        }
        _ => {}
    }
    parts.retain(|part| !["prototype", "module", "exports"].contains(part));
    parts.reverse();
    format!("{:.100}", parts.join("."))
}

impl Walk<'_> {
    pub fn symbol_of(&self, id: &IdentifierReference) -> Option<SymbolId> {
        self.scoping.get_reference(id.reference_id.get()?).symbol_id()
    }

    pub fn symbol(&mut self, symbol: SymbolId) -> Node {
        let values = &mut self.scripts.values;
        let name = self.scoping.symbol_name(symbol);
        *self.symbols[symbol.index()].get_or_insert_with(|| values.root(name, Value::Unknown))
    }

    pub fn literal(&mut self, span: Span) -> Node {
        *self.literals.entry(span).or_insert_with(|| self.scripts.values.root("", Value::Unknown))
    }

    fn text(&mut self, text: &str) -> Node {
        self.scripts.values.root("", Value::Text(text.into()))
    }

    pub fn global(&mut self, name: &str) -> Node {
        match name {
            "window" | "globalThis" | "self" | "global" => GLOBAL,
            "module" => self.module,
            "exports" => self.scripts.values.child(self.module, "exports"),
            "__dirname" => self.text("."),
            _ => self.scripts.values.child(GLOBAL, name),
        }
    }

    fn identifier(&mut self, id: &IdentifierReference) -> Node {
        match self.symbol_of(id) {
            Some(symbol) => self.symbol(symbol),
            None => self.global(&id.name),
        }
    }

    pub fn value(&mut self, expression: &Expression) -> Option<Node> {
        self.value_within(expression, MAX_DEPTH)
    }

    fn property(&mut self, member: &MemberExpression, depth: u32) -> Option<Node> {
        let key = match member {
            MemberExpression::PrivateFieldExpression(private) => private.field.name.as_str(),
            _ => member.static_property_name()?,
        };
        let object = match member.object() {
            Expression::Super(_) => self.scripts.values.base(self.this?)?,
            object => self.value_within(object, depth)?,
        };
        Some(self.scripts.values.child(object, key))
    }

    fn joined(&mut self, pieces: Vec<Option<Node>>, between: &'static str) -> Option<Node> {
        pieces.iter().any(Option::is_some).then(|| self.scripts.values.root("", Value::Joined(pieces.into(), between)))
    }

    fn value_within(&mut self, expression: &Expression, depth: u32) -> Option<Node> {
        use Expression::*;
        let expression = expression.get_inner_expression();
        let depth = depth.checked_sub(1)?;
        match expression {
            Identifier(id) => Some(self.identifier(id)),
            ThisExpression(_) => self.this,
            Super(_) => self.scripts.values.base(self.this?).map(|base| self.scripts.values.child(base, "constructor")),
            FunctionExpression(_) | ArrowFunctionExpression(_) | ClassExpression(_) | ObjectExpression(_) => {
                Some(self.literal(expression.span()))
            }
            StringLiteral(text) => Some(self.text(&text.value)),
            BooleanLiteral(flag) => Some(self.text(&flag.value.to_string())),
            UnaryExpression(not) if not.operator.is_not() && not.argument.is_number() => {
                Some(self.text(&not.argument.is_number_0().to_string()))
            }
            TemplateLiteral(template) => {
                let mut pieces = Vec::new();
                for (place, quasi) in template.quasis.iter().enumerate() {
                    pieces.push(Some(self.text(&quasi.value.raw)));
                    pieces.extend(template.expressions.get(place).map(|hole| self.value_within(hole, depth)));
                }
                self.joined(pieces, "")
            }
            BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
                let pieces = vec![self.value_within(&sum.left, depth), self.value_within(&sum.right, depth)];
                self.joined(pieces, "")
            }
            SequenceExpression(sequence) => self.value_within(sequence.expressions.last()?, depth),
            AwaitExpression(awaited) => self.value_within(&awaited.argument, depth),
            AssignmentExpression(assignment) => self.value_within(&assignment.right, depth),
            // `a || (a = {})` and `a || {}` make sure that there is an `a`.
            LogicalExpression(either) if matches!(either.right, AssignmentExpression(_) | ObjectExpression(_)) => {
                self.value_within(&either.left, depth).filter(|_| !either.operator.is_and())
            }
            ImportExpression(import) => self.imported(import),
            NewExpression(new) => {
                let class = self.value_within(&new.callee, depth)?;
                Some(self.scripts.values.child(class, "prototype"))
            }
            CallExpression(call) => self.result(call, depth),
            ChainExpression(chain) => match &chain.expression {
                ChainElement::CallExpression(call) => self.result(call, depth),
                other => self.property(other.as_member_expression()?, depth),
            },
            _ => self.property(expression.as_member_expression()?, depth),
        }
    }

    fn result(&mut self, call: &CallExpression, depth: u32) -> Option<Node> {
        if let Some(known) = self.literals.get(&call.span).copied().or_else(|| self.required(call)) {
            return Some(known);
        }
        let first = call.arguments.first().and_then(Argument::as_expression);
        let name = spell(&call.callee);
        let last = name.rsplit('.').next().unwrap_or_default();
        // Helpers that adapt one module system to another give back what they are given, near enough.
        let adapts = ["__toESM", "__toCommonJS", "__importStar", "__importDefault", "Object.freeze"].contains(&&*name)
            || name.starts_with("_interop")
            || name.len() <= 2 && matches!(first, Some(Expression::CallExpression(inner)) if self.is_require(inner));
        match (first, call.callee.get_member_expr()) {
            (Some(first), _) if adapts => self.value_within(first, depth),
            (_, Some(member)) if last == "bind" => self.value_within(member.object(), depth),
            (Some(first), Some(member)) if last == "n" && self.is_webpack_require(member.object()) => {
                let getter = self.literal(call.span);
                let exports = self.value_within(first, depth)?;
                let got = self.scripts.values.child(getter, "()");
                self.scripts.values.set(got, Value::Alias(exports));
                Some(getter)
            }
            (Some(_), _) if last == "join" && call.arguments.len() > 1 || name.ends_with("path.resolve") => {
                let pieces =
                    call.arguments.iter().map(|piece| self.value_within(piece.as_expression()?, depth)).collect();
                self.joined(pieces, "/")
            }
            _ => {
                let callee = self.value_within(&call.callee, depth)?;
                Some(self.scripts.values.child(callee, "()"))
            }
        }
    }

    /// What assigning this says of a variable. Emptying it says nothing.
    pub fn assigned(&mut self, expression: &Expression) -> Option<Value> {
        let mut last = expression;
        while let Expression::AssignmentExpression(inner) = last
            && inner.span.size() < 10_000
        {
            last = &inner.right;
        }
        let is_empty = last.is_null() || last.evaluate_to_undefined();
        (!is_empty).then(|| self.value(expression).map_or(Value::Ambiguous, Value::Alias))
    }

    pub fn bind(&mut self, pattern: &BindingPattern, value: Value) {
        match (pattern, value) {
            (BindingPattern::BindingIdentifier(id), value) => {
                let symbol = self.symbol(id.symbol_id());
                self.scripts.values.set(symbol, value);
            }
            (BindingPattern::ObjectPattern(object), Value::Alias(node)) => {
                for property in &object.properties {
                    let node = property.key.static_name().map(|key| self.scripts.values.child(node, &key));
                    self.bind(&property.value, node.map_or(Value::Ambiguous, Value::Alias));
                }
            }
            _ => {
                for symbol in pattern.get_symbol_ids() {
                    let symbol = self.symbol(symbol);
                    self.scripts.values.set(symbol, Value::Ambiguous);
                }
            }
        }
    }

    /// A function that is called where it is written has just those arguments.
    pub fn bind_arguments(&mut self, callee: &Expression, arguments: &[Argument]) {
        let parameters = match callee {
            Expression::FunctionExpression(function) if function.id.is_none() => &function.params,
            Expression::ArrowFunctionExpression(arrow) => &arrow.params,
            _ => return,
        };
        for (parameter, argument) in parameters.items.iter().zip(arguments.iter().map_while(Argument::as_expression)) {
            let value = self.assigned(argument);
            if let Some(value) = value {
                self.bind(&parameter.pattern, value);
            }
        }
    }

    pub fn assign(&mut self, assignment: &AssignmentExpression) {
        let is_plain = assignment.operator.is_assign() || assignment.operator.is_logical();
        let Some(value) = (if is_plain { self.assigned(&assignment.right) } else { Some(Value::Ambiguous) }) else {
            return;
        };
        let target = match &assignment.left {
            AssignmentTarget::AssignmentTargetIdentifier(id) => {
                self.hint(&assignment.right, None, |this| this.authored(&id.name, id.span.start));
                Some(self.identifier(id))
            }
            other => other.as_member_expression().and_then(|member| {
                let this = self.value(member.object());
                let key = member.static_property_name().unwrap_or_default();
                self.hint(&assignment.right, this, |_| {
                    // A minified variable adds nothing to a property's own name.
                    let owner = Some(spell(member.object())).filter(|owner| owner.len() > 2 || key.len() <= 2);
                    let parts = [owner.unwrap_or_default(), key.to_owned()];
                    let named = parts.iter().filter(|part| !["", "exports", "prototype"].contains(&part.as_str()));
                    named.cloned().collect::<Vec<_>>().join(".")
                });
                self.property(member, MAX_DEPTH)
            }),
        };
        match (target.filter(|target| ![GLOBAL, self.module].contains(target)), value) {
            (Some(variable), value) if self.scripts.values.parent(variable).is_none() => {
                self.scripts.values.set(variable, value);
            }
            (Some(property), Value::Alias(node)) => self.scripts.assignments.push((property, node)),
            _ => {}
        }
    }

    /// The exports of the module of this name, which is asked for once at each place.
    pub fn want(&mut self, at: u32, name: &str, is_bundled: bool) -> Node {
        *self.literals.entry(Span::empty(at)).or_insert_with(|| {
            let node = self.scripts.values.root("", Value::Unknown);
            self.found.wanted.push(Wanted { place: at, node, name: name.to_owned(), is_bundled });
            node
        })
    }

    pub fn imported(&mut self, import: &ImportExpression) -> Option<Node> {
        let Expression::StringLiteral(name) = &import.source else { return None };
        Some(self.want(name.span.start, &name.value, false))
    }

    pub fn export(&mut self, name: &str, node: Node) {
        let exports = self.global("exports");
        let property = self.scripts.values.child(exports, name);
        self.scripts.assignments.push((property, node));
    }

    pub fn module_declaration(&mut self, declaration: &ModuleDeclaration) {
        let from = declaration.source().map(|name| self.want(name.span.start, &name.value, false));
        match (declaration, from) {
            (ModuleDeclaration::ImportDeclaration(import), Some(from)) => {
                for specifier in import.specifiers.iter().flatten() {
                    let node = match specifier {
                        ImportDeclarationSpecifier::ImportSpecifier(named) => {
                            self.scripts.values.child(from, &named.imported.name())
                        }
                        ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => {
                            self.scripts.values.child(from, "default")
                        }
                        ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => from,
                    };
                    let local = self.symbol(specifier.local().symbol_id());
                    self.scripts.values.set(local, Value::Alias(node));
                }
            }
            (ModuleDeclaration::ExportAllDeclaration(all), Some(from)) => match &all.exported {
                Some(name) => self.export(&name.name(), from),
                None => {
                    let exports = self.global("exports");
                    self.scripts.values.inherit(exports, from);
                }
            },
            (ModuleDeclaration::ExportFromDeclaration(export), Some(from)) => {
                for specifier in &export.specifiers {
                    let node = self.scripts.values.child(from, &specifier.local.name());
                    self.export(&specifier.exported.name(), node);
                }
            }
            (ModuleDeclaration::ExportNamedDeclaration(export), _) => {
                for specifier in &export.specifiers {
                    if let ModuleExportName::IdentifierReference(local) = &specifier.local {
                        let node = self.identifier(local);
                        self.export(&specifier.exported.name(), node);
                    }
                }
            }
            (ModuleDeclaration::ExportDeclaration(export), _) => {
                let ids = match &export.declaration {
                    Declaration::VariableDeclaration(all) => {
                        all.declarations.iter().flat_map(|one| one.id.get_binding_identifiers()).collect()
                    }
                    other => Vec::from_iter(other.id()),
                };
                for (name, symbol) in ids.into_iter().filter_map(|id| Some((id.name, id.symbol_id.get()?))) {
                    let node = self.symbol(symbol);
                    self.export(&name, node);
                }
            }
            (ModuleDeclaration::ExportDefaultDeclaration(export), _) => {
                let span = export.declaration.span();
                self.hints.insert(span.start, Hint { name: "default".into(), is_callback: true, ..Hint::default() });
                let node = export.declaration.as_expression().and_then(|value| self.value(value));
                let node = node.unwrap_or_else(|| self.literal(span));
                self.export("default", node);
            }
            _ => {}
        }
    }
}
