//! Identities of single expressions. They hold for every value.

use crate::tree::{Expr, Op, Sort, TRUTH, mask, signed};
use crate::types::Sign;

/// Its operands are simple already.
pub fn simplify(value: &mut Expr) {
    while let Some(simpler) = step(value) {
        *value = simpler;
    }
}

fn simple(mut value: Expr) -> Expr {
    simplify(&mut value);
    value
}

fn resized(value: &Expr, size: u8, sign: Sign) -> Expr {
    simple(value.clone().resized(size, sign))
}

pub fn negated(condition: Expr) -> Expr {
    simple(Expr::new(Op::LogicalNot, TRUTH, [condition]))
}

fn step(value: &Expr) -> Option<Expr> {
    if let Some(number) = fold(value) {
        return Some(Expr::number(number, value.size()));
    }
    match (&value.op, &value.operands[..]) {
        (Op::Extend(sign), [inner]) => extension(*sign, inner, value.size()),
        (Op::Truncate, [inner]) => truncation(inner, value.size()),
        (Op::Bits, [inner]) if inner.op == Op::Bits => Some(inner.operands[0].clone()),
        (Op::LogicalNot, [inner]) => negation(inner).map(|it| Expr { sort: value.sort, ..it }),
        (Op::LogicalAnd | Op::LogicalOr, [a, b]) => connective(value, a, b),
        (Op::Equal | Op::NotEqual, [a, b]) if !a.sort.is_float() => equality(value, a, b),
        (Op::Less(sign) | Op::LessOrEqual(sign), [a, b]) if !a.sort.is_float() => order(value, *sign, a, b),
        (Op::Choose, [condition, a, b]) => Some(if condition.as_number()? != 0 { a } else { b }.clone()),
        (Op::Comma, [first, last]) if !first.has_effects() => Some(last.clone()),
        (_, [a, b]) if matches!(value.sort, Sort::Integer(_)) => arithmetic(value, a, b),
        _ => None,
    }
}

/// The value of an operation on numbers.
fn fold(value: &Expr) -> Option<u64> {
    let first = value.operands.first()?;
    let a = first.as_number()?;
    let size = first.size();
    if size > 8 || value.size() > 8 {
        return None;
    }
    let read = |number: u64, sign: &Sign| match sign {
        Sign::Signed => i128::from(signed(number, size)),
        Sign::Unsigned => i128::from(number),
    };
    let b = value.operands.get(1).and_then(Expr::as_number);
    Some(match &value.op {
        Op::Truncate => a,
        Op::Extend(sign) => read(a, sign) as u64,
        Op::Negate => a.wrapping_neg(),
        Op::Not => !a,
        Op::LogicalNot => (a == 0).into(),
        Op::Add => a.wrapping_add(b?),
        Op::Subtract => a.wrapping_sub(b?),
        Op::Multiply => a.wrapping_mul(b?),
        Op::And => a & b?,
        Op::Or => a | b?,
        Op::Xor => a ^ b?,
        Op::ShiftLeft => a.checked_shl(b?.try_into().ok()?)?,
        Op::ShiftRight(sign) => read(a, sign).checked_shr(b?.try_into().ok()?)? as u64,
        Op::Equal => (a == b?).into(),
        Op::NotEqual => (a != b?).into(),
        Op::Less(sign) => (read(a, sign) < read(b?, sign)).into(),
        Op::LessOrEqual(sign) => (read(a, sign) <= read(b?, sign)).into(),
        _ => return None,
    })
}

fn extension(sign: Sign, inner: &Expr, size: u8) -> Option<Expr> {
    match inner.op {
        Op::Extend(first) if first == sign || first == Sign::Unsigned => {
            Some(inner.operands[0].clone().resized(size, first))
        }
        _ if inner.is_truth() => Some(Expr { sort: Sort::Integer(size), ..inner.clone() }),
        _ => None,
    }
}

fn truncation(inner: &Expr, size: u8) -> Option<Expr> {
    let narrow = |value: &Expr| resized(value, size, Sign::Unsigned);
    let is_widened = |value: &Expr| matches!(value.op, Op::Extend(_)) && value.operands[0].size() <= size;
    match (&inner.op, &inner.operands[..]) {
        (Op::Number(number), _) => Some(Expr::number(*number, size)),
        (Op::Truncate, [whole]) => Some(narrow(whole)),
        (Op::Extend(sign), [first]) => Some(resized(first, size, *sign)),
        (Op::And, [a, b])
            if size <= 8 && b.as_number().is_some_and(|kept| kept & mask(size) == 0) && !a.has_effects() =>
        {
            Some(Expr::number(0, size))
        }
        (Op::And, [a, b]) if size <= 8 && b.as_number().is_some_and(|kept| !kept & mask(size) == 0) => Some(narrow(a)),
        (Op::ShiftLeft, [a, b])
            if b.as_number().is_some_and(|count| count >= u64::from(size) * 8) && !a.has_effects() =>
        {
            Some(Expr::number(0, size))
        }
        (Op::Add | Op::Subtract | Op::Multiply | Op::And | Op::Or | Op::Xor, [a, b])
            if is_widened(a) || is_widened(b) =>
        {
            Some(Expr::binary(inner.op.clone(), narrow(a), narrow(b)))
        }
        _ if inner.is_truth() => Some(Expr { sort: Sort::Integer(size), ..inner.clone() }),
        _ => None,
    }
}

fn negation(inner: &Expr) -> Option<Expr> {
    let compared = |op: Op, a: &Expr, b: &Expr| Some(Expr::new(op, TRUTH, [a.clone(), b.clone()]));
    match (&inner.op, &inner.operands[..]) {
        (Op::LogicalNot, [condition]) => Some(condition.clone()),
        (Op::Equal, [a, b]) => compared(Op::NotEqual, a, b),
        (Op::NotEqual, [a, b]) => compared(Op::Equal, a, b),
        (Op::Less(sign), [a, b]) if !a.sort.is_float() => compared(Op::LessOrEqual(*sign), b, a),
        (Op::LessOrEqual(sign), [a, b]) if !a.sort.is_float() => compared(Op::Less(*sign), b, a),
        _ => None,
    }
}

fn connective(value: &Expr, a: &Expr, b: &Expr) -> Option<Expr> {
    let deciding = value.op == Op::LogicalOr;
    let is_true = |it: &Expr| it.as_number().map(|number| number != 0);
    let left = match (is_true(a), is_true(b)) {
        (Some(first), _) if first == deciding => return Some(Expr::number(deciding.into(), value.size())),
        (Some(_), _) => b,
        (_, Some(second)) if second != deciding => a,
        _ => return None,
    };
    Some(resized(left, value.size(), Sign::Unsigned))
}

/// `b` in as few bytes as `a` was extended from, if that loses nothing. Also how both were extended.
fn narrowed(a: &Expr, b: &Expr) -> Option<(Sign, [Expr; 2])> {
    let (Op::Extend(sign), [inner]) = (&a.op, &a.operands[..]) else { return None };
    let other = resized(b, inner.size(), *sign);
    let is_whole = (b.as_number().is_some() || b.op == a.op) && resized(&other, b.size(), *sign) == *b;
    is_whole.then(|| (*sign, [inner.clone(), other]))
}

fn equality(value: &Expr, a: &Expr, b: &Expr) -> Option<Expr> {
    let again = |operands: [Expr; 2]| Some(Expr::new(value.op.clone(), value.sort, operands));
    if a.op == Op::Canary || b.op == Op::Canary {
        return Some(Expr::number((value.op == Op::Equal).into(), value.size()));
    }
    if a.as_number().is_some() && b.as_number().is_none() {
        return again([b.clone(), a.clone()]);
    }
    if let Some((_, operands)) = narrowed(a, b) {
        return again(operands);
    }
    if b.as_number()? != 0 {
        return None;
    }
    match (&a.op, &a.operands[..]) {
        (Op::Subtract, [x, y]) => again([x.clone(), y.clone()]),
        (Op::Add, [x, y]) if y.size() <= 8 => again([x.clone(), Expr::number(y.as_number()?.wrapping_neg(), y.size())]),
        (Op::Comma, [first, last]) => {
            let compared = simple(again([last.clone(), b.clone()])?);
            Some(Expr::new(Op::Comma, value.sort, [first.clone(), compared]))
        }
        _ if !a.is_truth() => None,
        _ if value.op == Op::NotEqual => Some(Expr { sort: value.sort, ..a.clone() }),
        _ => Some(Expr::new(Op::LogicalNot, value.sort, [a.clone()])),
    }
}

/// What was extended with zeros has no sign, however it is compared.
fn order(value: &Expr, sign: Sign, a: &Expr, b: &Expr) -> Option<Expr> {
    let swapped = || narrowed(b, a).map(|(extended, [b, a])| (extended, [a, b]));
    let (extended, operands) = narrowed(a, b).or_else(swapped)?;
    let sign = if extended == Sign::Unsigned { Sign::Unsigned } else { sign };
    let op = if matches!(value.op, Op::Less(_)) { Op::Less(sign) } else { Op::LessOrEqual(sign) };
    Some(Expr::new(op, value.sort, operands))
}

fn arithmetic(value: &Expr, a: &Expr, b: &Expr) -> Option<Expr> {
    let size = value.size();
    let commutes = matches!(value.op, Op::Add | Op::Multiply | Op::And | Op::Or | Op::Xor);
    if commutes && a.as_number().is_some() && b.as_number().is_none() {
        return Some(Expr::binary(value.op.clone(), b.clone(), a.clone()));
    }
    if matches!(value.op, Op::Subtract | Op::Xor) && (b.op == Op::Canary || a == b && !a.has_effects()) {
        return Some(Expr::number(0, size));
    }
    if matches!(value.op, Op::And | Op::Or) && a == b && !a.has_effects() {
        return Some(a.clone());
    }
    if let Some(simpler) = less_a_multiple(value, a, b) {
        return Some(simpler);
    }
    if size > 8 {
        return None;
    }
    let number = b.as_number()?;
    let plus = |base: &Expr, more: u64| Some(Expr::binary(Op::Add, base.clone(), Expr::number(more, size)));
    match (&value.op, &a.op, &a.operands[..]) {
        (Op::Add | Op::Or | Op::Xor | Op::ShiftLeft | Op::ShiftRight(_), ..) if number == 0 => Some(a.clone()),
        (Op::Xor, ..) if number == 1 && a.is_truth() => Some(Expr::new(Op::LogicalNot, value.sort, [a.clone()])),
        (Op::Multiply, ..) if number == 1 => Some(a.clone()),
        (Op::And, ..) if number == mask(size) => Some(a.clone()),
        (Op::And, ..) if number == mask(4) => Some(resized(a, 4, Sign::Unsigned).resized(size, Sign::Unsigned)),
        (Op::Subtract, ..) => plus(a, number.wrapping_neg()),
        (Op::Add, Op::Add, [base, first]) => plus(base, first.as_number()?.wrapping_add(number)),
        (Op::Add, Op::Address(object, offset), _) => {
            Some(Expr::new(Op::Address(object.clone(), offset.wrapping_add(signed(number, size))), value.sort, []))
        }
        (Op::And, Op::Extend(_), [inner]) if inner.op == Op::Truncate && number <= mask(inner.size()) => {
            Some(Expr::binary(Op::And, resized(&inner.operands[0], size, Sign::Unsigned), b.clone()))
                .filter(|simpler| simpler.count() < value.count())
        }
        _ => None,
    }
}

/// `a + x * -3` as `a - x * 3`, and `a - a / 3 * 3` as `a % 3`.
fn less_a_multiple(value: &Expr, a: &Expr, b: &Expr) -> Option<Expr> {
    let (Op::Multiply, [x, factor]) = (&b.op, &b.operands[..]) else { return None };
    let times = signed(factor.as_number()?, factor.size());
    if value.op == Op::Add && (i64::from(i8::MIN) + 1..0).contains(&times) && factor.size() <= 8 {
        let multiple = simple(Expr::binary(Op::Multiply, x.clone(), Expr::number(times.unsigned_abs(), factor.size())));
        return Some(Expr::binary(Op::Subtract, a.clone(), multiple));
    }
    let quotient = if x.op == Op::Truncate { &x.operands[0] } else { x };
    let (Op::Divide(sign), [dividend, divisor]) = (&quotient.op, &quotient.operands[..]) else { return None };
    let is_same = divisor.as_number() == factor.as_number() && resized(dividend, a.size(), Sign::Unsigned) == *a;
    let remainder = Expr::binary(Op::Remainder(*sign), dividend.clone(), divisor.clone());
    (value.op == Op::Subtract && times > 0 && is_same && !a.has_effects())
        .then(|| remainder.resized(a.size(), Sign::Unsigned))
}
