//! Makes a variable of each slot of a local that no pointer can reach.

use std::collections::{BTreeMap, BTreeSet};

use crate::Manner;
use crate::tree::{Expr, Function, Object, Op, Sort, Variable, change_expressions, each_expression, each_statement};
use crate::types::Sign;

/// A local, and an offset in it.
type Slot = (usize, i64);

fn slot_at(address: &Expr) -> Option<Slot> {
    if let Op::Address(Object::Local(local), offset) = address.op { Some((local, offset)) } else { None }
}

fn slot_of(value: &Expr) -> Option<Slot> {
    if value.op == Op::Load { slot_at(&value.operands[0]) } else { None }
}

pub fn promote(function: &mut Function, manner: Manner) {
    // The stack protector is the compiler's, and its check is gone.
    change_expressions(&mut function.body, &mut |value| {
        if value.op == Op::Assign && slot_of(&value.operands[0]).is_some() && value.operands[1].op == Op::Canary {
            *value = Expr::number(0, 4);
        }
    });
    let mut variables = BTreeMap::new();
    for (slot, sort) in free_slots(function, manner) {
        let mut variable = Variable::new(format!("local_{:x}", slot.1), sort.unsigned(), sort);
        if !function.locals[slot.0].is_frame {
            variable.name.clone_from(&function.locals[slot.0].name);
        }
        variable.starts_at_zero = true;
        function.variables.push(variable);
        variables.insert(slot, function.variable(function.variables.len() - 1));
    }
    change_expressions(&mut function.body, &mut |value| {
        if let Some(variable) = slot_of(value).and_then(|slot| variables.get(&slot)) {
            *value = variable.clone().resized(value.size(), Sign::Unsigned);
        }
    });
}

/// A pointer reaches what lies above it. In the plain manner it reaches all of its local.
fn free_slots(function: &Function, manner: Manner) -> Vec<(Slot, Sort)> {
    let mut sorts = BTreeMap::<Slot, BTreeSet<Sort>>::new();
    let mut stored = BTreeMap::<Slot, BTreeSet<Sort>>::new();
    let mut lowest = vec![i64::MAX; function.locals.len()];
    let mut is_second_return_possible = false;
    each_expression(&function.body, &mut |value| {
        is_second_return_possible |= value.as_variable().is_some_and(|it| function.variables[it].is_volatile);
        if let Some(slot) = slot_of(value) {
            sorts.entry(slot).or_default().insert(value.sort);
            return;
        }
        if value.op == Op::Assign
            && let Some(slot) = slot_of(&value.operands[0])
        {
            stored.entry(slot).or_default().insert(value.operands[0].sort);
        }
        for (local, offset) in value.operands.iter().filter_map(slot_at) {
            let reaches_all = manner == Manner::Plain || !function.locals[local].is_frame;
            lowest[local] = if reaches_all { i64::MIN } else { lowest[local].min(offset) };
        }
    });
    let mut is_returned = false;
    each_statement(&function.body, &mut |statement| {
        is_returned |= statement.expressions().into_iter().any(|value| slot_at(value).is_some());
    });
    if is_second_return_possible || is_returned {
        return Vec::new();
    }

    let widest = |sorts: &BTreeSet<Sort>| sorts.iter().copied().max_by_key(|sort| sort.size()).unwrap_or(Sort::Other);
    let mut free = Vec::new();
    for (&(local, offset), own) in &sorts {
        let sort = widest(own);
        let end = offset + i64::from(sort.size());
        let mut neighbours = sorts.range((local, offset - 16)..(local, end));
        let overlaps =
            neighbours.any(|((_, start), it)| *start != offset && start + i64::from(widest(it).size()) > offset);
        let is_mixed = own.len() > 1 && own.iter().any(|it| it.is_float() || it.size() > 8);
        let is_set_in_part = stored.get(&(local, offset)).is_some_and(|stored| stored.iter().any(|it| *it != sort));
        if end <= lowest[local] && !overlaps && !is_mixed && !is_set_in_part {
            free.push(((local, offset), sort));
        }
    }
    free
}
