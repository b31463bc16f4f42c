//! Replaces each variable that only ever holds one number or one address, as a stack pointer's webs do.

use super::{is_thread_pointer, simplify};
use crate::tree::{Expr, Function, Op, Sort, change_expressions, each_expression};

#[derive(Clone, PartialEq)]
enum Held {
    Unseen,
    Always(Expr),
    Varies,
}

/// True if there was one.
pub fn constants(function: &mut Function) -> bool {
    let mut settings = Vec::new();
    each_expression(&function.body, &mut |value| settings.extend(value.as_setting()));
    let mut held = Vec::new();
    for variable in 0..function.variables.len() {
        held.push(if function.is_plain(variable) { Held::Unseen } else { Held::Varies });
    }
    for (variable, own) in function.variables.iter().enumerate() {
        if own.starts_at_zero
            && let Sort::Integer(size @ ..=8) = own.sort
        {
            held[variable] = Held::Always(Expr::number(0, size));
        }
    }
    let mut is_changed = true;
    while std::mem::take(&mut is_changed) {
        for (variable, value) in &settings {
            if held[*variable] == Held::Varies {
                continue;
            }
            let new = match (evaluate(value, &held), &held[*variable]) {
                (Held::Unseen, _) => continue,
                (new, old) if new == *old => continue,
                (new, Held::Unseen) => new,
                _ => Held::Varies,
            };
            held[*variable] = new;
            is_changed = true;
        }
    }

    change_expressions(&mut function.body, &mut |value| {
        if let Some(Held::Always(constant)) = value.as_variable().map(|variable| &held[variable]) {
            *value = constant.clone();
            is_changed = true;
        }
        // Its target has just been replaced.
        if value.op == Op::Assign && !matches!(value.operands[0].op, Op::Variable(_) | Op::Load) {
            *value = Expr::number(0, 4);
        }
        simplify(value);
    });
    is_changed
}

fn evaluate(value: &Expr, held: &[Held]) -> Held {
    match &value.op {
        Op::Variable(variable) => return held[*variable].clone(),
        Op::Number(_) | Op::Address(..) | Op::Canary => return Held::Always(value.clone()),
        _ if is_thread_pointer(value) => return Held::Always(value.clone()),
        _ if value.acts() || value.op == Op::Load || value.operands.is_empty() => return Held::Varies,
        _ => {}
    }
    let mut operands = Vec::new();
    let mut is_unseen = false;
    for operand in &value.operands {
        match evaluate(operand, held) {
            Held::Always(constant) => operands.push(constant),
            Held::Unseen => is_unseen = true,
            Held::Varies => return Held::Varies,
        }
    }
    if is_unseen {
        return Held::Unseen;
    }
    let mut result = Expr::new(value.op.clone(), value.sort, operands);
    simplify(&mut result);
    if result.operands.is_empty() { Held::Always(result) } else { Held::Varies }
}
