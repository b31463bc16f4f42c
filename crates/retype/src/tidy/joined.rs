//! A compiler joins the stores of neighbouring fields into one. These take such a store apart again.

use super::simplify;
use crate::tree::{Expr, Op, Sort};
use crate::types::Sign;

/// The low and the high half of a value that is a number, or is put together from two.
pub fn halves(value: &Expr) -> Option<[Expr; 2]> {
    let Sort::Integer(size @ 2..) = value.sort else { return None };
    let half = size / 2;
    let is_short = |part: &Expr| part.op == Op::Extend(Sign::Unsigned) && part.operands[0].size() <= half;
    let parts = match (&value.op, &value.operands[..]) {
        (Op::Number(number), _) => {
            [value.clone(), Expr::number(number.checked_shr(u32::from(half) * 8).unwrap_or(0), size)]
        }
        (Op::Or, [high @ Expr { op: Op::ShiftLeft, .. }, low])
            if high.operands[1].as_number() == Some(u64::from(half) * 8) && is_short(low) =>
        {
            [low.clone(), high.operands[0].clone()]
        }
        _ if size == 16 && is_short(value) => [value.clone(), Expr::number(0, size)],
        _ => return None,
    };
    Some(parts.map(|part| {
        let mut part = part.resized(half, Sign::Unsigned);
        simplify(&mut part);
        part
    }))
}

/// A store of `value` at `address` as two places and their values, where the first cannot change the second.
pub fn stores(address: &Expr, value: &Expr) -> Option<[[Expr; 2]; 2]> {
    let [low, high] = halves(value)?;
    if !address.is_steady() || !high.is_steady() {
        return None;
    }
    let mut next = Expr::binary(Op::Add, address.clone(), Expr::number(low.size().into(), address.size()));
    simplify(&mut next);
    Some([[Expr::new(Op::Load, low.sort, [address.clone()]), low], [Expr::new(Op::Load, high.sort, [next]), high]])
}
