//! The state that functions share: the variables of the code around them, and the static fields of classes.

use oxc::ast::ast::*;
use oxc::semantic::{ScopeId, SymbolId};

use super::values::{Node, Value};
use super::walk::Walk;
use super::{Place, Scripts};
use crate::builder::Builder;
use crate::{Fact, ReferenceKind, Topic};

/// A use of a variable, or of a property that may turn out to be a static field.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub kind: ReferenceKind,
    pub node: Node,
    /// For a variable, its name and where it is declared.
    pub word: Option<u32>,
}

impl Walk<'_> {
    fn function_around(&self, scope: ScopeId) -> Option<ScopeId> {
        self.scoping.scope_ancestors(scope).find(|scope| self.scoping.scope_flags(*scope).is_function())
    }

    /// The word for a variable, if a function other than its own uses it.
    fn shared(&mut self, symbol: SymbolId) -> Option<u32> {
        if let Some(known) = self.variables[symbol.index()] {
            return known;
        }
        let home = self.function_around(self.scoping.symbol_scope_id(symbol));
        let mut word = None;
        if self.scoping.get_resolved_references(symbol).any(|used| self.function_around(used.scope_id()) != home) {
            let at = self.lines.position(self.scoping.symbol_span(symbol).start);
            let name = format!("{} at {}:{at}", self.scoping.symbol_name(symbol), self.out.path(self.file));
            word = Some(self.out.word(&name));
        }
        self.variables[symbol.index()] = Some(word);
        word
    }

    pub fn note_variable(&mut self, at: u32, symbol: SymbolId, is_write: bool) {
        if let word @ Some(_) = self.shared(symbol) {
            let kind = if is_write { ReferenceKind::Write } else { ReferenceKind::Read };
            let node = self.symbol(symbol);
            self.found.uses.push((at, Use { kind, node, word }));
        }
    }

    pub fn note_field(&mut self, member: &StaticMemberExpression) {
        let owner = match &member.object {
            Expression::StaticMemberExpression(outer) => &outer.object,
            other => other,
        };
        let may_be_class = match owner {
            Expression::Identifier(id) => self.symbol_of(id).is_some_and(|symbol| self.shared(symbol).is_some()),
            Expression::ThisExpression(_) => self.this.is_some_and(|this| self.scripts.classes.contains_key(&this)),
            _ => false,
        };
        if may_be_class && let Some(object) = self.value(&member.object) {
            let is_write = self.assigning == Some(member.span);
            let kind = if is_write { ReferenceKind::Write } else { ReferenceKind::Read };
            let node = self.scripts.values.child(object, &member.property.name);
            self.found.uses.push((member.property.span.start, Use { kind, node, word: None }));
        }
    }
}

impl Scripts {
    /// The function or the class that a node stands for.
    pub(super) fn definition(&mut self, node: Node) -> Option<u32> {
        let node = self.values.resolve(node);
        match self.values.value(node) {
            Value::Function(function) => Some(*function),
            _ => self.classes.get(&node).copied(),
        }
    }

    pub(super) fn link_variables(&mut self, out: &mut Builder) {
        for (Place { function, at }, Use { kind, node, word }) in std::mem::take(&mut self.found.uses) {
            // Functions and classes have references of their own.
            if self.definition(node).is_some() {
                continue;
            }
            let key = self.values.key(node);
            if let Some(word) = word {
                out.refer(function, at, kind, word);
            } else if let Some(owner) = self.values.parent(node).and_then(|owner| self.definition(owner))
                && !["prototype", "call", "apply", "bind"].contains(&&*key)
            {
                let field = format!("{}.{key}", out.code.functions[owner as usize].name);
                out.refer_to_word(function, at, kind, &field);
            }
        }
        let mut classes: Vec<u32> = self.classes.values().copied().collect();
        classes.sort_unstable();
        for class in classes {
            let class = &out.code.functions[class as usize];
            out.fact(Topic::Types, Fact::new(&class.name).text("id", &class.id));
        }
    }
}
