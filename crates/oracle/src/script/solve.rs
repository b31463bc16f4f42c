//! Changes a case so that the two sides of a comparison may meet; and makes a counterexample smaller.

use fastrand::Rng;

use super::circumstance::Circumstance;
use super::types::LONGEST;
use super::value::Value;

const PARTS: usize = 24;
const SHRUNK_PARTS: usize = 200;

fn replaced(text: &[u16], old: &[u16], new: &[u16]) -> Option<Value> {
    let at = text.windows(old.len().max(1)).position(|window| window == old)?;
    Some(Value::Text([&text[..at], new, &text[at + old.len()..]].concat()))
}

/// Longer by repeating one item, which keeps most formats valid; or shorter.
fn resized<T: Clone>(items: &[T], by: f64, rng: &mut Rng) -> Option<Vec<T>> {
    let length = items.len() as f64 + by;
    if by == 0.0 || by.fract() != 0.0 || !(0.0..=LONGEST).contains(&length) || items.is_empty() {
        return None;
    }
    let mut items = items.to_vec();
    let count = by.abs() as usize;
    if by > 0.0 {
        let at = rng.usize(..items.len());
        items.splice(at..at, vec![items[at].clone(); count]);
    } else {
        let at = rng.usize(..=items.len() - count);
        items.drain(at..at + count);
    }
    Some(items)
}

/// Guesses at how a part would turn `from` into `to`, or into its neighbours.
fn for_numbers(part: &Value, from: f64, to: f64, rng: &mut Rng) -> Vec<Value> {
    let gap = to - from;
    let mut all = Vec::new();
    match part {
        Value::Number(own) => {
            let scaled = own * to / from;
            let guesses =
                [own + gap, own - gap, scaled, scaled.round(), own * from / to, own + gap + 1.0, own + gap - 1.0];
            all.extend(guesses.into_iter().chain([(own + gap).next_up(), (own + gap).next_down()]).map(Value::Number));
        }
        Value::BigInt(own) => {
            all.extend([-1, 0, 1].map(|by| Value::BigInt(own.saturating_add(gap as i128).saturating_add(by))))
        }
        Value::Text(text) => {
            let spelt = |number: f64| number.abs().to_string().encode_utf16().collect::<Vec<_>>();
            for to in [to, to + 1.0, to - 1.0] {
                all.extend(replaced(text, &[from as u16], &[to as u16]).filter(|_| f64::from(from as u16) == from));
                all.extend(replaced(text, &spelt(from), &spelt(to)));
                if from == text.len() as f64 || (to - from).abs() <= 300.0 {
                    all.extend(resized(text, to - from, rng).map(Value::Text));
                }
            }
        }
        Value::Array(items) if from == items.len() as f64 && to < 3000.0 => {
            all.extend(
                [gap, gap + 1.0, gap - 1.0].into_iter().filter_map(|by| resized(items, by, rng)).map(Value::Array),
            );
        }
        _ => {}
    }
    all
}

fn for_texts(part: &Value, from: &[u16], to: &[u16]) -> Vec<Value> {
    match part {
        Value::Text(text) => replaced(text, from, to).into_iter().chain([Value::Text(to.to_vec())]).collect(),
        Value::Object(fields) => {
            let [from, to] = [from, to].map(String::from_utf16_lossy);
            let renamed =
                fields.iter().map(|(name, value)| (if *name == from { &to } else { name }.clone(), value.clone()));
            let wanted = fields.iter().any(|(name, _)| *name == from) && fields.iter().all(|(name, _)| *name != to);
            wanted.then(|| Value::Object(renamed.collect())).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// Cases like this one, on which a comparison of `operands` may come out otherwise. They need not fit the signature.
pub(super) fn candidates(case: &Value, operands: &[Value; 2], rng: &mut Rng) -> Vec<Value> {
    case.variants(PARTS, |part| match operands {
        [Value::Number(a), Value::Number(b)] => {
            let mut all = for_numbers(part, *a, *b, rng);
            // A length or a character is seldom on the right, and then it is there as it is.
            let direct = match part {
                Value::Number(own) => own == b,
                Value::Text(text) => text.len() as f64 == *b || text.contains(&(*b as u16)),
                _ => true,
            };
            all.extend(if direct { for_numbers(part, *b, *a, rng) } else { Vec::new() });
            all
        }
        [Value::Text(a), Value::Text(b)] => [for_texts(part, a, b), for_texts(part, b, a)].concat(),
        _ => Vec::new(),
    })
}

pub(crate) fn without_pieces<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let widths = std::iter::successors(Some(items.len()), |width| (*width > 1).then(|| width.div_ceil(2)));
    let cuts =
        widths.filter(|width| *width > 0).flat_map(|width| (0..items.len()).step_by(width).map(move |at| (at, width)));
    cuts.take(128).map(|(at, width)| [&items[..at], &items[(at + width).min(items.len())..]].concat()).collect()
}

/// Simpler cases, the simplest first. They need not fit the signature.
pub(super) fn simpler(case: &Value) -> Vec<Value> {
    let others = |part: &Value| match part {
        Value::Number(own) => {
            let rounded = (0..16).filter_map(|digits| format!("{own:.digits$e}").parse().ok());
            let plain =
                [0.0, 1.0, own.abs(), own.trunc(), (own / 10.0).trunc(), (own / 2.0).trunc(), own - own.signum()];
            plain.into_iter().chain(rounded).map(Value::Number).collect()
        }
        Value::BigInt(own) => [0, 1, own / 2].map(Value::BigInt).into(),
        Value::Text(text) => without_pieces(text).into_iter().map(Value::Text).collect(),
        Value::Array(items) => {
            without_pieces(items).into_iter().map(Value::Array).chain(items.first().cloned()).collect()
        }
        Value::Object(fields) => without_pieces(fields).into_iter().map(Value::Object).collect(),
        Value::Made(..) => vec![Value::Null],
        _ => Vec::new(),
    };
    let weight = |case: &Value| {
        let text = case.write().to_string();
        (text.len(), text)
    };
    let own = weight(case);
    let most_parts = SHRUNK_PARTS.min(20_000 / case.count() + 3);
    let mut cases = case.variants(most_parts, others);
    // What is to stay one object must change in all its places at once.
    if Circumstance::of(case).contains(&Circumstance::OneObject) {
        for part in case.parts().into_iter().take(most_parts) {
            for other in others(part) {
                let mut changed = case.clone();
                changed.replace_all(part, &other);
                cases.push(changed);
            }
        }
    }
    let mut all: Vec<_> = cases.into_iter().map(|it| (weight(&it), it)).collect();
    all.retain(|(weight, _)| *weight < own);
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.dedup_by(|a, b| a.0 == b.0);
    all.into_iter().map(|(_, case)| case).collect()
}
