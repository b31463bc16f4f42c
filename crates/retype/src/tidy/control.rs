//! Control flow: what cannot be reached goes, and the rest takes the shapes that people write.

use std::collections::BTreeSet;

use super::simplify::negated;
use super::{is_final, joined};
use crate::Setting;
use crate::tree::{Expr, Function, Op, Sort, Stmt, change_blocks, change_expressions, each_statement};

/// A choice takes the place of an `if` up to so many operations.
const LONGEST_CHOICE: usize = 20;

/// True if anything went.
pub fn prune(function: &mut Function, setting: &Setting) -> bool {
    let mut wanted = BTreeSet::new();
    each_statement(&function.body, &mut |statement| {
        if let Stmt::Goto(label) = statement {
            wanted.insert(label.clone());
        }
    });
    let mut is_changed = false;
    change_blocks(&mut function.body, &mut |block| {
        let mut kept = Vec::new();
        let mut is_reached = true;
        for statement in std::mem::take(block).into_iter().flat_map(decided) {
            let is_unwanted = matches!(&statement, Stmt::Label(label) if !wanted.contains(label));
            if is_unwanted || !is_reached && !statement.has_entrance() {
                is_changed = true;
                continue;
            }
            is_reached = !is_final(&statement, setting);
            if let Stmt::Label(label) = &statement {
                is_changed |= fall_into(&mut kept, label);
            }
            kept.push(statement);
        }
        *block = kept;
    });
    is_changed
}

/// What is left of an `if` whose condition is a number.
fn decided(statement: Stmt) -> Vec<Stmt> {
    let is_closed = |block: &[Stmt]| !block.iter().any(Stmt::has_entrance);
    match statement {
        Stmt::If { condition: Expr { op: Op::Number(1..), .. }, then, otherwise } if is_closed(&otherwise) => then,
        Stmt::If { condition: Expr { op: Op::Number(0), .. }, then, otherwise } if is_closed(&then) => otherwise,
        statement => vec![statement],
    }
}

/// Takes a jump to `label` off the end of the statements before it. True if there was one.
fn fall_into(before: &mut Vec<Stmt>, label: &str) -> bool {
    let leads_here = |statement: &Stmt| matches!(statement, Stmt::Goto(to) if to == label);
    match &mut before[..] {
        [.., last] if leads_here(last) => {}
        [.., Stmt::If { condition, then, otherwise }, jump @ Stmt::Goto(_)]
            if otherwise.is_empty() && then.len() == 1 && leads_here(&then[0]) =>
        {
            *condition = negated(condition.clone());
            then[0] = jump.clone();
        }
        _ => return false,
    }
    before.pop();
    true
}

pub fn shape(function: &mut Function) {
    change_expressions(&mut function.body, &mut |value| {
        if value.op == Op::Canary {
            *value = Expr::number(0, value.size());
        }
    });
    let is_pinned: Vec<_> = function.variables.iter().map(|variable| variable.is_pinned).collect();
    change_blocks(&mut function.body, &mut |block| {
        let mut shaped = Vec::new();
        for statement in std::mem::take(block) {
            match statement {
                Stmt::DoWhile { body, condition: condition @ Expr { op: Op::Number(1..), .. } } => {
                    shaped.push(Stmt::While { condition, step: None, body });
                }
                Stmt::If { condition, then, otherwise } => {
                    branch(&mut shaped, condition, [then, otherwise], &is_pinned)
                }
                Stmt::Do(value) => shaped.extend(in_words(value).into_iter().map(Stmt::Do)),
                statement => shaped.push(statement),
            }
        }
        *block = shaped;
    });
    if matches!(function.body.last(), Some(Stmt::Return(None))) {
        function.body.pop();
    }
}

fn branch(block: &mut Vec<Stmt>, mut condition: Expr, [mut then, mut otherwise]: [Vec<Stmt>; 2], is_pinned: &[bool]) {
    while condition.op == Op::Comma {
        block.push(Stmt::Do(condition.operands.remove(0)));
        condition = condition.operands.remove(0);
    }
    if then.is_empty() {
        condition = negated(condition);
        std::mem::swap(&mut then, &mut otherwise);
    }
    let leaves = matches!(then.last(), Some(Stmt::Return(_) | Stmt::Goto(_) | Stmt::Break | Stmt::Continue));
    let after = if leaves { std::mem::take(&mut otherwise) } else { Vec::new() };
    if let ([Stmt::Do(second)], [Stmt::Do(first)]) = (&then[..], &otherwise[..])
        && let Some(choice) = choice(first, &condition, second, is_pinned)
    {
        block.push(Stmt::Do(choice));
        return;
    }
    if otherwise.is_empty()
        && let (Some(Stmt::Do(first)), [Stmt::Do(second)]) = (block.last_mut(), &then[..])
        && let Some(choice) = choice(first, &condition, second, is_pinned)
    {
        *first = choice;
        return;
    }
    if !then.is_empty() || condition.has_effects() {
        block.push(Stmt::If { condition, then, otherwise });
    }
    block.extend(after);
}

/// `v = a; if (c) v = b;` as `v = c ? b : a`.
fn choice(first: &Expr, condition: &Expr, second: &Expr, is_pinned: &[bool]) -> Option<Expr> {
    let (variable, usual) = first.as_setting()?;
    let (_, other) = second.as_setting().filter(|(set, _)| *set == variable && !is_pinned[variable])?;
    let is_independent = [usual, condition, other].iter().all(|it| !it.has_effects())
        && !condition.mentions(variable)
        && !other.mentions(variable);
    let value = Expr::new(Op::Choose, usual.sort, [condition.clone(), other.clone(), usual.clone()]);
    (is_independent && usual.size() <= 8 && value.count() <= LONGEST_CHOICE)
        .then(|| Expr::assign(first.operands[0].clone(), value))
}

/// No field has sixteen bytes.
fn in_words(store: Expr) -> Vec<Expr> {
    if let (Op::Assign, [target @ Expr { op: Op::Load, sort: Sort::Integer(16), .. }, value]) =
        (&store.op, &store.operands[..])
        && let Some(stores) = joined::stores(&target.operands[0], value)
    {
        return stores.map(|[place, part]| Expr::assign(place, part)).into();
    }
    vec![store]
}
