//! What SLEIGH only names, spelled out in plain ops. An operation that is not here cannot be run.

use super::float::{self, Float};
use super::lift::{Builder, number};
use super::op::{Kind, Op, Operand, Slot, mask};

/// The bytes of an SSE register.
const VECTOR: u8 = 16;

pub fn expand(builder: &mut Builder, name: &str, out: Option<Slot>, inputs: &[Operand]) -> Option<()> {
    let op = match name {
        "UNLOCK" | "setISAMode" | "Hint_Prefetch" | "prefetch" => Op::Nothing,
        "LOCK" | "DataMemoryBarrier" | "DataSynchronizationBarrier" | "SYNC" | "sync" => Op::Barrier,
        "invalidInstructionException"
        | "SoftwareBreakpoint"
        | "UndefinedInstructionException"
        | "software_udf"
        | "trap" => Op::Trap,
        _ => return vector(builder, name, out?, inputs),
    };
    builder.ops.push(op);
    Some(())
}

fn vector(builder: &mut Builder, name: &str, out: Slot, inputs: &[Operand]) -> Option<()> {
    let input = |index: usize| inputs.get(index).copied().unwrap_or(Operand::NONE);
    let lanes = match name {
        "pavgb" | "pavgw" => vec![average(builder, input(0), input(1))?],
        "movmskps" => vec![signs(builder, input(1), 4, out.size)?],
        "movmskpd" => vec![signs(builder, input(1), 8, out.size)?],
        "extractps" => {
            let lane = input(0).part((input(1).number()? % 4) as u8 * 4, 4);
            vec![widen(builder, Kind::Copy, lane, out.size)?]
        }
        _ if out.size == VECTOR => lanes(builder, name, input(0), input(1), input(2))?,
        _ => return None,
    };
    // A lane may be a part of the register that the result replaces.
    let result = builder.temporary(out.size)?;
    let mut filled = 0;
    for lane in lanes {
        builder.copy(result.part(filled, lane.size()), lane)?;
        filled += lane.size();
    }
    if filled != out.size {
        return None;
    }
    builder.copy(out, result.into())
}

/// The lanes of an SSE result, the lowest first. `a` is the destination's old value.
fn lanes(builder: &mut Builder, name: &str, a: Operand, b: Operand, control: Operand) -> Option<Vec<Operand>> {
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(1)?)?;
    let size = match suffix {
        "s" => 4,
        "d" if !name.starts_with('p') => 8,
        _ => integer_size(suffix).unwrap_or(VECTOR),
    };
    let pairs = split(a, size).zip(split(b, size));
    match stem {
        "padds" | "psubs" | "paddus" | "psubus" | "pmulh" | "pmulhu" | "pmulhrs" | "pmull" | "pabs" | "psign"
        | "pmuld" | "pmaddw" | "pmaddubs" | "divp" | "minp" | "maxp" | "sqrtp" => {
            pairs.map(|(x, y)| lane(builder, stem, x, y)).collect()
        }
        "psll" | "psra" => {
            let kind = if stem == "psll" { Kind::ShiftLeft } else { Kind::SignedShiftRight };
            split(a, size).map(|x| builder.value(kind, size, x, b.part(0, 8))).collect()
        }
        "packssw" | "packssd" | "packusd" => {
            let wide = split(a, size * 2).chain(split(b, size * 2));
            wide.map(|x| saturate(builder, x, size, stem != "packusd")).collect()
        }
        "phadd" | "phsub" => {
            let kind = if stem == "phadd" { Kind::Add } else { Kind::Subtract };
            let wide = split(a, size * 2).chain(split(b, size * 2));
            wide.map(|x| builder.value(kind, size, x.part(0, size), x.part(size, size))).collect()
        }
        "psadb" => split(a, 8).zip(split(b, 8)).map(|(x, y)| sum_of_distances(builder, x, y)).collect(),
        "pshuf" if size == 1 => split(b, 1).map(|index| pick_byte(builder, a, index)).collect(),
        "pshufl" | "pshufh" => {
            let order = control.number()?;
            let first = if stem == "pshufl" { 0 } else { 4 };
            let mut words: Vec<_> = split(b, 2).collect();
            for place in 0..4 {
                let chosen = (order >> (2 * place)) as u8 % 4;
                words[usize::from(first + place)] = b.part((first + chosen) * 2, 2);
            }
            Some(words)
        }
        "pblend" | "blendp" => {
            let chosen = control.number()?;
            Some(pairs.enumerate().map(|(place, (x, y))| if (chosen >> place) & 1 == 1 { y } else { x }).collect())
        }
        "pblendv" | "blendvp" => {
            let choose = |((x, y), chooser)| {
                let is_chosen = is_negative(builder, chooser)?;
                select(builder, is_chosen, y, x)
            };
            pairs.zip(split(control, size)).map(choose).collect()
        }
        "pmovsxb" | "pmovsxw" | "pmovsxd" | "pmovzxb" | "pmovzxw" | "pmovzxd" => {
            let kind = if stem.starts_with("pmovs") { Kind::SignExtend } else { Kind::Copy };
            let narrow = split(b, integer_size(&stem[stem.len() - 1..])?).take((VECTOR / size).into());
            narrow.map(|x| widen(builder, kind, x, size)).collect()
        }
        "roundp" => split(b, size).map(|x| round(builder, x, control)).collect(),
        "rounds" => Some(vec![round(builder, b.part(0, size), control)?, a.part(size, VECTOR - size)]),
        "insertp" => insert(a, b, control.number()? as u8),
        _ if matches!(name, "lddqu" | "movntdqa") => Some(vec![b]),
        _ => None,
    }
}

/// One lane of a result that depends only on the same lane of each operand.
fn lane(builder: &mut Builder, stem: &str, x: Operand, y: Operand) -> Option<Operand> {
    let size = x.size();
    let half = size / 2;
    let zero = number(0, size);
    match stem {
        "padds" | "psubs" | "paddus" | "psubus" => {
            let is_signed = !stem.ends_with("us");
            let extension = if is_signed { Kind::SignExtend } else { Kind::Copy };
            let kind = if stem.starts_with("padd") { Kind::Add } else { Kind::Subtract };
            let exact = exactly(builder, kind, extension, x, y)?;
            saturate(builder, exact, size, is_signed)
        }
        "pmulh" => Some(exactly(builder, Kind::Multiply, Kind::SignExtend, x, y)?.part(size, size)),
        "pmulhu" => Some(exactly(builder, Kind::Multiply, Kind::Copy, x, y)?.part(size, size)),
        "pmulhrs" => {
            let product = exactly(builder, Kind::Multiply, Kind::SignExtend, x, y)?;
            let rounded = builder.value(Kind::Add, 4, product, number(1 << 14, 4))?;
            Some(builder.value(Kind::ShiftRight, 4, rounded, number(15, 1))?.part(0, size))
        }
        "pmull" => builder.value(Kind::Multiply, size, x, y),
        "pmuld" => exactly(builder, Kind::Multiply, Kind::SignExtend, x.part(0, half), y.part(0, half)),
        "pmaddw" => {
            let low = exactly(builder, Kind::Multiply, Kind::SignExtend, x.part(0, half), y.part(0, half))?;
            let high = exactly(builder, Kind::Multiply, Kind::SignExtend, x.part(half, half), y.part(half, half))?;
            builder.value(Kind::Add, size, low, high)
        }
        "pmaddubs" => {
            let mut product = |place| {
                let unsigned = widen(builder, Kind::Copy, x.part(place, 1), size)?;
                let signed = widen(builder, Kind::SignExtend, y.part(place, 1), size)?;
                builder.value(Kind::Multiply, size, unsigned, signed)
            };
            let low = product(0)?;
            let high = product(1)?;
            lane(builder, "padds", low, high)
        }
        "pabs" => negate_by(builder, y, y),
        "psign" => {
            let signed = negate_by(builder, x, y)?;
            let is_zero = builder.value(Kind::Equal, 1, y, zero)?;
            select(builder, is_zero, zero, signed)
        }
        "minp" | "maxp" => {
            let [less, more] = if stem == "minp" { [x, y] } else { [y, x] };
            let keeps = builder.value(Kind::Float(Float::Less), 1, less, more)?;
            select(builder, keeps, x, y)
        }
        "divp" => builder.value(Kind::Float(Float::Divide), size, x, y),
        "sqrtp" => builder.value(Kind::Float(Float::SquareRoot), size, y, Operand::NONE),
        _ => None,
    }
}

fn integer_size(letter: &str) -> Option<u8> {
    Some(1 << ["b", "w", "d", "q"].iter().position(|known| *known == letter)?)
}

fn split(whole: Operand, size: u8) -> impl Iterator<Item = Operand> {
    (0..whole.size() / size).map(move |place| whole.part(place * size, size))
}

fn widen(builder: &mut Builder, extension: Kind, x: Operand, size: u8) -> Option<Operand> {
    builder.value(extension, size, x, Operand::NONE)
}

/// Computes at twice the width.
fn exactly(builder: &mut Builder, kind: Kind, extension: Kind, x: Operand, y: Operand) -> Option<Operand> {
    let size = x.size() * 2;
    let x = widen(builder, extension, x, size)?;
    let y = widen(builder, extension, y, size)?;
    builder.value(kind, size, x, y)
}

fn select(builder: &mut Builder, condition: Operand, then: Operand, otherwise: Operand) -> Option<Operand> {
    let size = then.size();
    let one = widen(builder, Kind::Copy, condition, size)?;
    let ones = builder.value(Kind::Subtract, size, number(0, size), one)?;
    let differing = builder.value(Kind::Xor, size, then, otherwise)?;
    let flipped = builder.value(Kind::And, size, differing, ones)?;
    builder.value(Kind::Xor, size, otherwise, flipped)
}

fn is_negative(builder: &mut Builder, x: Operand) -> Option<Operand> {
    builder.value(Kind::ShiftRight, 1, x.part(x.size() - 1, 1), number(7, 1))
}

/// `x`, negated if `sign` is negative.
fn negate_by(builder: &mut Builder, x: Operand, sign: Operand) -> Option<Operand> {
    let negates = is_negative(builder, sign)?;
    let negated = builder.value(Kind::Subtract, x.size(), number(0, x.size()), x)?;
    select(builder, negates, negated, x)
}

/// The number of `size` bytes that is nearest to `wide`, which is signed.
fn saturate(builder: &mut Builder, wide: Operand, size: u8, is_signed: bool) -> Option<Operand> {
    let ones = mask(u32::from(size) * 8) as u64;
    let most = if is_signed { ones / 2 } else { ones };
    let least = if is_signed { !most } else { 0 };
    let is_over = builder.value(Kind::SignedLess, 1, number(most, wide.size()), wide)?;
    let is_under = builder.value(Kind::SignedLess, 1, wide, number(least, wide.size()))?;
    let capped = select(builder, is_over, number(most, size), wide.part(0, size))?;
    select(builder, is_under, number(least, size), capped)
}

fn average(builder: &mut Builder, x: Operand, y: Operand) -> Option<Operand> {
    let either = builder.value(Kind::Or, x.size(), x, y)?;
    let differing = builder.value(Kind::Xor, x.size(), x, y)?;
    let half = builder.value(Kind::ShiftRight, x.size(), differing, number(1, 1))?;
    builder.value(Kind::Subtract, x.size(), either, half)
}

/// The sign of each lane as one bit.
fn signs(builder: &mut Builder, whole: Operand, lane_size: u8, size: u8) -> Option<Operand> {
    let mut bits = number(0, 1);
    for (place, lane) in split(whole, lane_size).enumerate() {
        let sign = is_negative(builder, lane)?;
        let bit = builder.value(Kind::ShiftLeft, 1, sign, number(place as u64, 1))?;
        bits = builder.value(Kind::Or, 1, bits, bit)?;
    }
    widen(builder, Kind::Copy, bits, size)
}

fn sum_of_distances(builder: &mut Builder, a: Operand, b: Operand) -> Option<Operand> {
    let mut sum = number(0, 2);
    for (x, y) in split(a, 1).zip(split(b, 1)) {
        let difference = exactly(builder, Kind::Subtract, Kind::Copy, x, y)?;
        let distance = negate_by(builder, difference, difference)?;
        sum = builder.value(Kind::Add, 2, sum, distance)?;
    }
    widen(builder, Kind::Copy, sum, a.size())
}

/// The byte of `table` that `index` names, or zero if `index` is negative.
fn pick_byte(builder: &mut Builder, table: Operand, index: Operand) -> Option<Operand> {
    let place = builder.value(Kind::And, 1, index, number((VECTOR - 1).into(), 1))?;
    let bits = builder.value(Kind::ShiftLeft, 1, place, number(3, 1))?;
    let shifted = builder.value(Kind::ShiftRight, VECTOR, table, bits)?;
    let clears = is_negative(builder, index)?;
    select(builder, clears, number(0, 1), shifted.part(0, 1))
}

fn round(builder: &mut Builder, x: Operand, control: Operand) -> Option<Operand> {
    const USES_CURRENT_MODE: u64 = 4;
    let control = control.number()?;
    let direction = if control & USES_CURRENT_MODE == 0 { control % 4 } else { float::NEAREST };
    builder.value(Kind::Float(Float::Round), x.size(), x, number(direction, 1))
}

/// The control byte of `insertps` holds, from its top: the lane to take, the lane to replace, and the lanes to clear.
fn insert(a: Operand, b: Operand, control: u8) -> Option<Vec<Operand>> {
    let mut lanes: Vec<_> = split(a, 4).collect();
    let taken = if b.size() == VECTOR { b.part((control >> 6) * 4, 4) } else { b };
    *lanes.get_mut(usize::from(control >> 4) % 4)? = taken;
    for (place, lane) in lanes.iter_mut().enumerate() {
        if (control >> place) & 1 == 1 {
            *lane = number(0, 4);
        }
    }
    Some(lanes)
}
