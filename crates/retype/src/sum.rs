//! An address as a sum: perhaps an object, multiples of other values, and a constant.

use crate::tree::{Expr, Object, Op, signed};

#[derive(Default)]
pub struct Sum<'a> {
    pub object: Option<&'a Object>,
    pub terms: Vec<(&'a Expr, i64)>,
    pub constant: i64,
}

impl<'a> Sum<'a> {
    pub fn of(value: &'a Expr) -> Self {
        let mut sum = Self::default();
        sum.add(value, 1);
        let size = value.size();
        sum.constant = signed(sum.constant.cast_unsigned(), size);
        for (_, times) in &mut sum.terms {
            *times = signed(times.cast_unsigned(), size);
        }
        sum
    }

    fn add(&mut self, value: &'a Expr, times: i64) {
        let factor = value.operands.get(1).and_then(Expr::as_number);
        match (&value.op, &value.operands[..], factor) {
            (Op::Number(number), ..) => {
                self.constant = self.constant.wrapping_add(number.cast_signed().wrapping_mul(times));
            }
            (Op::Address(object, offset), ..) if times == 1 && self.object.is_none() => {
                self.object = Some(object);
                self.constant = self.constant.wrapping_add(*offset);
            }
            (Op::Add, [a, b], _) => {
                self.add(a, times);
                self.add(b, times);
            }
            (Op::Subtract, [a, b], _) => {
                self.add(a, times);
                self.add(b, times.wrapping_neg());
            }
            (Op::Negate, [a], _) => self.add(a, times.wrapping_neg()),
            (Op::Multiply, [a, _], Some(factor)) => self.add(a, times.wrapping_mul(factor.cast_signed())),
            (Op::ShiftLeft, [a, _], Some(count @ ..32)) => self.add(a, times.wrapping_mul(1 << count)),
            _ => self.terms.push((value, times)),
        }
    }
}

/// `terms` and `constant` added up again, in `size` bytes.
pub fn total(terms: &[(&Expr, i64)], constant: i64, size: u8) -> Expr {
    let mut sorted = terms.to_vec();
    sorted.sort_by_key(|(_, times)| *times < 0);
    let mut total = None;
    if constant != 0 && sorted.first().is_none_or(|(_, times)| *times < 0) {
        total = Some(Expr::number(constant.cast_unsigned(), size));
    }
    let is_added = total.is_some() || constant == 0;
    for (term, times) in sorted {
        let mut term = term.clone();
        if times.unsigned_abs() != 1 {
            term = Expr::binary(Op::Multiply, term, Expr::number(times.unsigned_abs(), size));
        }
        total = Some(match total {
            None if times < 0 => Expr::new(Op::Negate, term.sort, [term]),
            None => term,
            Some(before) => Expr::binary(if times < 0 { Op::Subtract } else { Op::Add }, before, term),
        });
    }
    let total = total.unwrap_or(Expr::number(0, size));
    if is_added { total } else { Expr::binary(Op::Add, total, Expr::number(constant.cast_unsigned(), size)) }
}

/// Zero is a multiple of everything.
pub fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
