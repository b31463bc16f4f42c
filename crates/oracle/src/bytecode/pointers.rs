//! Finds which of a WebAssembly function's integers are pointers, and which count them, by the memory that it uses.
//!
//! A wrong guess does not pass quietly: a case that goes outside its buffers is a blind spot.

use miette::Result;

use super::shape::{Form, INT, Shape, Type, Value};
use super::side::Side;
use crate::function::scalar::Scalar;

const TRIAL_BYTES: usize = 2048;
const FUEL: i64 = 1_000_000;
/// What is first used further in than this is a table, and the number is an index into it.
const NEAR_START: i64 = 256;
const COUNTS: [u64; 2] = [64, 128];

/// For each buffer that was used: its parameter, and the least and greatest offset. Numbers are as `number` gives them.
fn reach(
    side: &mut Side,
    shape: &Shape,
    buffers: &[usize],
    number: impl Fn(usize) -> u64,
) -> Result<Vec<(usize, i64, i64)>> {
    let mut trial = shape.clone();
    let mut case: Vec<Value> = (0..shape.params.len()).map(|place| Value::Bits(number(place))).collect();
    for place in buffers {
        trial.params[*place].of = Type::terminated();
        case[*place] = Value::List(vec![Value::Bits(b'1'.into()); TRIAL_BYTES]);
    }
    Ok(side.run(&trial, &[case], FUEL)?.pop().unwrap_or_default().outcome.reach)
}

pub(super) fn find(side: &mut Side, shape: &mut Shape) -> Result<()> {
    let integers: Vec<usize> =
        (0..shape.params.len()).filter(|place| shape.params[*place].of.scalar() == Some(INT)).collect();
    let mut pointers = Vec::new();
    for place in &integers {
        for others in [40, 3, 0] {
            let used = reach(side, shape, &[*place], |_| others)?;
            if used.iter().any(|(_, low, _)| (0..NEAR_START).contains(low)) && !pointers.contains(place) {
                pointers.push(*place);
            }
        }
    }
    let end_of = |used: &[(usize, i64, i64)], pointer: usize| {
        used.iter().find(|one| one.0 == pointer).map_or(0, |one| one.2 as u64)
    };
    let mut types = Vec::new();
    for pointer in &pointers {
        let mut end = 1;
        let mut counted = None;
        for count in integers.iter().filter(|place| !pointers.contains(place)) {
            let mut sizes = Vec::new();
            for items in COUNTS {
                let used =
                    end_of(&reach(side, shape, &pointers, |place| if place == *count { items } else { 8 })?, *pointer);
                end = end.max(used);
                sizes.push([1, 2, 4, 8].into_iter().find(|size| size * items == used));
            }
            if let [Some(size), Some(again)] = sizes[..]
                && size == again
            {
                let element = Scalar::Int { bytes: size as u8, signed: size > 1 };
                counted.get_or_insert(Type::list(Type::number(element), Form::Counted(*count)));
            }
        }
        let end = end.max(end_of(&reach(side, shape, &pointers, |_| 8)?, *pointer)) as usize;
        let fixed = Type::List { of: Type::number(Scalar::BYTE).into(), lengths: (end, end), form: Form::Fixed };
        types.push(counted.unwrap_or(if end > TRIAL_BYTES { Type::terminated() } else { fixed }));
    }
    shape.is_guessed = !pointers.is_empty();
    for (pointer, of) in pointers.into_iter().zip(types) {
        shape.params[pointer].of = of;
    }
    // The trials gave numbers for pointers, which may have left their marks.
    if shape.is_guessed {
        side.restart();
    }
    Ok(())
}
