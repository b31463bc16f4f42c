//! Which variables can be declared where they are first set.

use std::collections::{BTreeMap, BTreeSet};

use crate::tree::{Expr, Function, Stmt, each_expression};

#[derive(Default)]
pub struct Scopes {
    /// Those that are declared at the function's start.
    pub early: BTreeSet<usize>,
    /// The assignments that declare the others.
    declaring: Vec<*const Expr>,
}

/// How often each variable is mentioned.
type Mentions = BTreeMap<usize, usize>;

impl Scopes {
    pub fn of(function: &Function) -> Self {
        let mut all = Mentions::new();
        each_expression(&function.body, &mut |value| count(&mut all, value));
        let early: BTreeSet<_> = all.keys().copied().filter(|variable| *variable >= function.parameters).collect();
        // Its zero counts as a mention that no block holds.
        for variable in early.iter().filter(|variable| function.variables[**variable].starts_at_zero) {
            *all.entry(*variable).or_default() += 1;
        }
        let mut scopes = Self { early, declaring: Vec::new() };
        scopes.block(&function.body, &all, None);
        scopes.declaring.sort_unstable();
        scopes
    }

    pub fn declares(&self, assignment: &Expr) -> bool {
        self.declaring.binary_search(&std::ptr::from_ref(assignment)).is_ok()
    }

    /// Gives the mentions in it. A variable is declared here if they all follow its assignment. In an inner block there
    /// may be no way in between them, since leaving that block ends the variable.
    fn block(&mut self, block: &[Stmt], all: &Mentions, holder: Option<&Stmt>) -> Mentions {
        let mut mentions = Mentions::new();
        // For each variable, the last statement that mentions it.
        let mut ends = BTreeMap::new();
        let mut entrance = usize::MAX;
        for (position, statement) in block.iter().enumerate().rev() {
            let mut own = Mentions::new();
            for value in statement.expressions() {
                value.visit(&mut |value| count(&mut own, value));
            }
            for inner in statement.blocks() {
                for (variable, times) in self.block(inner, all, Some(statement)) {
                    *own.entry(variable).or_default() += times;
                }
            }
            for (variable, times) in own {
                *mentions.entry(variable).or_default() += times;
                ends.entry(variable).or_insert(position);
            }
            if statement.has_entrance() {
                entrance = position;
            }
            if let Stmt::Do(assignment) = statement
                && let Some((variable, value)) = assignment.as_setting()
                && mentions[&variable] == all[&variable]
                && !value.mentions(variable)
                && (ends[&variable] < entrance || holder.is_none())
                && !matches!(holder, Some(Stmt::Switch { .. }))
                && self.early.remove(&variable)
            {
                self.declaring.push(assignment);
            }
        }
        mentions
    }
}

fn count(mentions: &mut Mentions, value: &Expr) {
    if let Some(variable) = value.as_variable() {
        *mentions.entry(variable).or_default() += 1;
    }
}
