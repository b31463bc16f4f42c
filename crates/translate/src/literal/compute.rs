//! What each computing op means in C, with no reliance on signed overflow or on shifts past a value's width.

use machine::code::float::{self, Float};
use machine::code::op::{Kind, Op, Operand, Slot};

use super::Printer;
use super::cells::type_for;

/// The bits of `value` as a floating-point number.
pub fn as_float(value: &str, size: u8) -> String {
    if size == 10 { value.to_owned() } else { format!("BITCAST(f{0}, u{0}, {value})", u32::from(size) * 8) }
}

pub fn as_bits(value: &str, size: u8) -> String {
    if size == 10 { value.to_owned() } else { format!("BITCAST(u{0}, f{0}, {value})", u32::from(size) * 8) }
}

fn signed_type(size: u8) -> String {
    format!("i{}", u32::from(size.next_power_of_two()) * 8)
}

fn signed(value: &str, size: u8) -> String {
    let kind = signed_type(size);
    if size.is_power_of_two() { format!("({kind}){value}") } else { format!("SIGN_EXTEND({kind}, {size}, {value})") }
}

/// Narrow numbers would be promoted to signed ones.
fn wide(value: &str, size: u8) -> String {
    if size < 4 { format!("(u32){value}") } else { value.to_owned() }
}

impl Printer<'_> {
    pub(super) fn compute(&mut self, index: usize, kind: Kind, out: Slot, [a, b]: [Operand; 2]) {
        let x = self.input(index, 0, a);
        let y = self.input(index, 1, b);
        let size = a.size();
        // Sixteen bytes are no number on every processor, and ten are none on any.
        if kind == Kind::Copy && out.size > 8 && size <= 8 && size < out.size {
            self.set(out.low(8), &x);
            return self.set(out.part(8, out.size - 8), "0");
        }
        let infix = |symbol: &str| format!("{} {symbol} {y}", wide(&x, size));
        let signed_infix = |symbol: &str| format!("{} {symbol} {}", signed(&x, size), signed(&y, size));
        let value = match kind {
            Kind::Copy => x.clone(),
            Kind::SignExtend => signed(&x, size),
            Kind::Add => infix("+"),
            Kind::Subtract => infix("-"),
            Kind::Multiply => infix("*"),
            Kind::And => infix("&"),
            Kind::Or => infix("|"),
            Kind::Xor => infix("^"),
            Kind::Not => format!("~{x}"),
            Kind::Equal => infix("=="),
            Kind::NotEqual => infix("!="),
            Kind::Less => infix("<"),
            Kind::LessOrEqual => infix("<="),
            Kind::SignedLess => signed_infix("<"),
            Kind::SignedLessOrEqual => signed_infix("<="),
            Kind::Divide | Kind::Remainder | Kind::SignedDivide | Kind::SignedRemainder => {
                self.divide(kind, &x, &y, size)
            }
            Kind::ShiftLeft | Kind::ShiftRight | Kind::SignedShiftRight => shift(kind, &x, size, &y, b.number()),
            Kind::Carry => format!("ADD_OVERFLOWS({}, {x}, {y})", type_for(size)),
            Kind::SignedCarry => format!("ADD_OVERFLOWS({}, {x}, {y})", signed_type(size)),
            Kind::SignedBorrow => format!("SUBTRACT_OVERFLOWS({}, {x}, {y})", signed_type(size)),
            Kind::CountOnes => format!("COUNT_ONES({x})"),
            Kind::LeadingZeros => format!("LEADING_ZEROS({}, {x})", a.bits()),
            // The conversion that follows truncates, so C's usual cast needs no library.
            Kind::Float(Float::Round) if b.number().is_none() && self.truncates(index) => {
                format!("({y} & 3) == {} ? {x} : X87_ROUND({x}, {y})", float::TOWARD_ZERO)
            }
            Kind::Float(operation) => real(operation, [&x, &y], size, out.size, b.number()),
        };
        self.set(out, &value);
    }

    fn truncates(&self, index: usize) -> bool {
        self.code
            .instruction(index)
            .iter()
            .any(|op| matches!(op, Op::Compute { kind: Kind::Float(Float::Truncate), .. }))
    }

    /// x86 divides a pair of registers, whose upper half nearly always only extends the lower. C would call a library for it.
    fn divide(&self, kind: Kind, x: &str, y: &str, size: u8) -> String {
        let symbol = if matches!(kind, Kind::Divide | Kind::SignedDivide) { "/" } else { "%" };
        let type_of = if matches!(kind, Kind::Divide | Kind::Remainder) { type_for } else { signed_type };
        let whole = type_of(size);
        let plain = format!("({whole}){x} {symbol} ({whole}){y}");
        if size != 2 * self.translator.word() {
            return plain;
        }
        let half = type_of(size / 2);
        format!("({half}){x} == ({whole}){x} ? ({half}){x} {symbol} ({half}){y} : {plain}")
    }
}

fn shift(kind: Kind, value: &str, size: u8, count: &str, known: Option<u64>) -> String {
    let bits = u64::from(size) * 8;
    let (value, symbol, beyond) = match kind {
        Kind::ShiftLeft => (wide(value, size), "<<", "0".to_owned()),
        Kind::ShiftRight => (value.to_owned(), ">>", "0".to_owned()),
        _ => (signed(value, size), ">>", format!("{} >> {}", signed(value, size), bits - 1)),
    };
    match known {
        Some(count) if count < bits => format!("{value} {symbol} {count}"),
        Some(_) => beyond,
        None => format!("{count} < {bits} ? {value} {symbol} {count} : {beyond}"),
    }
}

fn real(operation: Float, [a, b]: [&str; 2], size: u8, out: u8, direction: Option<u64>) -> String {
    let x = as_float(a, size);
    let y = as_float(b, size);
    let suffix = match size {
        4 => "f",
        8 => "",
        _ => "l",
    };
    let call = |name: &str| format!("__builtin_{name}{suffix}({x})");
    let number = match operation {
        Float::Equal => return format!("{x} == {y}"),
        Float::Less => return format!("{x} < {y}"),
        Float::LessOrEqual => return format!("{x} <= {y}"),
        Float::IsNan => return format!("IS_NAN({x})"),
        Float::Truncate | Float::Saturate => return format!("({}){x}", signed_type(out)),
        Float::Add => format!("{x} + {y}"),
        Float::Subtract => format!("{x} - {y}"),
        Float::Multiply => format!("{x} * {y}"),
        Float::Divide => format!("{x} / {y}"),
        Float::SquareRoot => call("sqrt"),
        Float::FromInteger => signed(a, size),
        Float::Resize => x.clone(),
        Float::Round => match direction {
            Some(float::DOWN) => call("floor"),
            Some(float::UP) => call("ceil"),
            Some(float::TOWARD_ZERO) => call("trunc"),
            Some(_) => call("rint"),
            None => format!("X87_ROUND({x}, {b})"),
        },
    };
    as_bits(&number, out)
}
