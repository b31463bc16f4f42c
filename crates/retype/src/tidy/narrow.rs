//! Makes a variable of 64 bits one of 32, where its upper half is always zero or never read.

use super::{Counts, simplify};
use crate::tree::{Expr, Function, Op, Sort, change_expressions, each_expression};
use crate::types::Sign;

const WIDE: Sort = Sort::Integer(8);
const HALF: u8 = 4;

pub fn narrow(function: &mut Function) {
    let is_narrow = find(function);
    for (variable, is_narrow) in function.variables.iter_mut().zip(&is_narrow) {
        if *is_narrow {
            variable.sort = Sort::Integer(HALF);
            variable.kind = variable.sort.unsigned();
        }
    }
    change_expressions(&mut function.body, &mut |value| {
        if value.as_variable().is_some_and(|variable| is_narrow[variable]) {
            *value = Expr::new(value.op.clone(), Sort::Integer(HALF), []).resized(8, Sign::Unsigned);
        }
        // Its target has just been extended.
        if value.op == Op::Assign && value.operands[0].op == Op::Extend(Sign::Unsigned) {
            for operand in &mut value.operands {
                *operand = operand.clone().resized(HALF, Sign::Unsigned);
                simplify(operand);
            }
        }
        simplify(value);
    });
}

fn find(function: &Function) -> Vec<bool> {
    let mut settings = Vec::new();
    let mut low_reads = vec![0; function.variables.len()];
    each_expression(&function.body, &mut |value| {
        settings.extend(value.as_setting());
        if value.op == Op::Truncate
            && let Some(variable) = value.operands[0].as_variable()
        {
            low_reads[variable] += 1;
        }
    });
    let mut may_narrow = Vec::new();
    for (number, variable) in function.variables.iter().enumerate() {
        may_narrow.push(number >= function.parameters && variable.sort == WIDE && !variable.is_pinned);
    }

    let mut is_small = may_narrow.clone();
    let mut is_changed = true;
    while std::mem::take(&mut is_changed) {
        for (variable, value) in &settings {
            if is_small[*variable] && !is_small_value(value, &is_small) {
                is_small[*variable] = false;
                is_changed = true;
            }
        }
    }
    let counts = Counts::of(function);
    let is_read_low = |variable: usize| may_narrow[variable] && low_reads[variable] == counts.reads[variable];
    (0..is_small.len()).map(|variable| is_small[variable] || is_read_low(variable)).collect()
}

fn is_small_value(value: &Expr, is_small: &[bool]) -> bool {
    match (&value.op, &value.operands[..]) {
        (Op::Number(number), _) => u32::try_from(*number).is_ok(),
        (Op::Variable(variable), _) => is_small[*variable],
        (Op::And, [a, b]) => is_small_value(a, is_small) || is_small_value(b, is_small),
        (op, _) => *op == Op::Extend(Sign::Unsigned) || value.is_truth(),
    }
}
