//! Modules that register themselves with a loader: AMD's `define` and Metro's `__d`.

use oxc::ast::ast::*;
use oxc::span::GetSpan;

use super::bundles::Given;
use super::walk::Walk;
use crate::containers::join;
use crate::folder_of;

fn id(expression: &Expression) -> Option<String> {
    match expression {
        Expression::StringLiteral(text) => Some(text.value.to_string()),
        Expression::NumericLiteral(number) => Some(number.value.to_string()),
        _ => None,
    }
}

/// One that cannot be read keeps its place, and is empty.
fn ids(array: &ArrayExpression) -> Vec<String> {
    array.elements.iter().map(|element| element.as_expression().and_then(id).unwrap_or_default()).collect()
}

fn arity(function: &Expression) -> Option<usize> {
    match function {
        Expression::FunctionExpression(function) => Some(function.params.items.len()),
        Expression::ArrowFunctionExpression(arrow) => Some(arrow.params.items.len()),
        _ => None,
    }
}

impl Walk<'_> {
    /// VS Code's build keeps the names of all its modules in one array.
    pub fn note_names(&mut self, variable: &BindingIdentifier, value: &Expression) {
        if let Expression::ArrayExpression(array) = value
            && self.is_outermost
            && array.elements.iter().all(|element| matches!(element, ArrayExpressionElement::StringLiteral(_)))
        {
            self.bundle.lists.insert(variable.symbol_id(), ids(array));
        }
    }

    fn list(&self, entry: &ComputedMemberExpression) -> Option<&Vec<String>> {
        self.bundle.lists.get(&self.symbol_of(entry.object.get_identifier_reference()?)?)
    }

    /// What `list[3]` is.
    pub fn listed(&self, entry: &ComputedMemberExpression) -> Option<String> {
        self.list(entry)?.get(id(&entry.expression)?.parse::<usize>().ok()?).cloned()
    }

    pub fn note_registered(&mut self, call: &CallExpression) {
        let arguments = || call.arguments.iter().map_while(Argument::as_expression).collect::<Vec<_>>();
        match call.callee_name() {
            Some("define") => self.note_amd(&arguments()),
            Some(name) if name.ends_with("__d") => self.note_metro(&arguments()),
            _ => None,
        };
    }

    fn note_amd(&mut self, arguments: &[&Expression]) -> Option<()> {
        let [name, between @ .., factory] = arguments else { return None };
        arity(factory)?;
        let (name, names) = match name {
            Expression::ComputedMemberExpression(entry) => (self.listed(entry)?, self.list(entry)),
            other => (id(other)?, None),
        };
        let needs = match between {
            [] => ["require", "exports", "module"].map(String::from).into(),
            [Expression::ArrayExpression(array)] => ids(array),
            [Expression::CallExpression(call)] if let [Argument::ArrayExpression(places)] = &call.arguments[..] => {
                let named = |place: &String| names?.get(place.parse::<usize>().ok()?).cloned();
                ids(places).iter().map(|place| named(place).unwrap_or_default()).collect()
            }
            _ => Vec::new(),
        };
        let given = |need: String| match need.as_str() {
            "require" => Given::Require,
            "exports" => Given::Exports,
            "module" => Given::Module,
            "" => Given::Other,
            _ if need.starts_with('.') => join(folder_of(&name), &need).map_or(Given::Other, Given::Import),
            _ => Given::Import(need),
        };
        let parameters = needs.into_iter().map(given).collect();
        self.bundle.register(factory.span().start, name, "AMD", parameters);
        Some(())
    }

    fn note_metro(&mut self, arguments: &[&Expression]) -> Option<()> {
        let [factory, name, rest @ ..] = arguments else { return None };
        let needs = match rest.first() {
            Some(Expression::ArrayExpression(array)) => ids(array),
            _ => Vec::new(),
        };
        let mut parameters = vec![Given::Other, Given::Require];
        // Newer versions add the two ways to import an ES module.
        if arity(factory)? > 5 {
            parameters.extend([Given::Require, Given::Require]);
        }
        parameters.extend([Given::Module, Given::Exports, Given::Ids(needs)]);
        self.bundle.register(factory.span().start, id(name)?, "Metro", parameters);
        Some(())
    }
}
