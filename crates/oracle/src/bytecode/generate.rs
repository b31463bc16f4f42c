//! Draws cases, varies them, and makes them simpler. Numbers are drawn as for machine code, and strings as for scripts.

use super::shape::{Case, Form, LONGEST, Shape, Type, Value};
use crate::function::scalar::Scalar;
use crate::function::signature::Domain;
use crate::function::values::Values;
use crate::function::wire::Constants;
use crate::script::Texts;

/// Longer lists are left to the rough inputs.
const USUAL_LENGTH: usize = 1100;
const SHRUNK_PARTS: usize = 200;

pub(super) struct Generator {
    pub values: Values,
    texts: Texts,
}

/// A part of a case: a parameter, and then each item's place.
pub(super) type Path = Vec<usize>;

/// Up to `most` parts of a case, the outermost first. A length that follows its buffer is none.
pub(super) fn parts<'a>(shape: &'a Shape, case: &'a Case, most: usize) -> Vec<(Path, &'a Type, &'a Value)> {
    let free = (0..case.len()).filter(|place| shape.counted(*place).next().is_none());
    let mut all: Vec<_> = free.map(|place| (vec![place], &shape.params[place].of, &case[place])).collect();
    let mut done = 0;
    while let Some((path, of, value)) = all.get(done).cloned() {
        done += 1;
        for (place, item) in value.items().iter().enumerate().take(most.saturating_sub(all.len())) {
            all.push(([&path[..], &[place]].concat(), of.part(place), item));
        }
    }
    all
}

pub(super) fn with(shape: &Shape, case: &Case, path: &[usize], new: Value) -> Case {
    let mut case = case.clone();
    let mut part = &mut case[path[0]];
    for place in &path[1..] {
        if let Value::List(items) = part {
            part = &mut items[*place];
        }
    }
    *part = new;
    shape.settle(&mut case);
    case
}

/// A list at another length, by repeating it.
pub(super) fn resized(list: &Value, length: usize) -> Option<Value> {
    let can_be =
        length <= LONGEST && !list.items().is_empty() && list.size() / list.items().len() * length <= 2 * LONGEST;
    can_be.then(|| Value::List(list.items().iter().cycle().take(length).cloned().collect()))
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self { values: Values::new(seed), texts: Texts::new(seed) }
    }

    pub(super) fn learn(&mut self, constants: &Constants) {
        self.values.add_constants(constants);
        self.texts.learn(&constants.texts, &constants.ints);
    }

    fn number(&mut self, scalar: Scalar, domain: Option<Domain>) -> Value {
        let bits = self.values.scalar(scalar, domain);
        Value::Bits(match domain {
            Some(domain) if domain.holds(scalar, bits) => bits,
            Some(Domain::Int(low, high)) => scalar.wrap(self.values.rng.i128(low..=high) as u64),
            Some(Domain::Float(low, _)) => scalar.float_bits(low),
            None => bits,
        })
    }

    fn value(&mut self, of: &Type, depth: usize) -> Value {
        match of {
            Type::Number { scalar, domain, .. } => self.number(*scalar, *domain),
            _ if of.is_nullable() && self.values.chance(40) => Value::Null,
            Type::Object(params) => Value::List(params.iter().map(|param| self.value(&param.of, depth + 1)).collect()),
            Type::List { of: item, lengths: (least, most), form } => {
                let is_plain = matches!(**item, Type::Number { domain: None, .. });
                if *form == Form::Text && is_plain && !self.values.chance(4) {
                    return Value::of_units(self.texts.draw(None, (*least, *most)));
                }
                let more = if matches!(**item, Type::Number { .. }) { USUAL_LENGTH >> (5 * depth.min(2)) } else { 5 };
                let length =
                    self.values.length(Some(Domain::Int(*least as i128, (*most).min(least + more) as i128))) as usize;
                let element = match of.scalar() {
                    _ if *form == Form::Text && is_plain => Scalar::BYTE,
                    Some(element) if *form == Form::Terminated || is_plain => element,
                    _ => return Value::List((0..length).map(|_| self.value(item, depth + 1)).collect()),
                };
                let mut bytes = Vec::new();
                self.values.fill(element, None, length * element.size(), &mut bytes);
                let least = u64::from(*form == Form::Terminated);
                Value::List(
                    bytes.chunks_exact(element.size()).map(|one| Value::Bits(element.load(one).max(least))).collect(),
                )
            }
            Type::Void | Type::Other(_) => Value::Null,
        }
    }

    pub(super) fn fresh(&mut self, shape: &Shape) -> Case {
        let mut case: Case = Vec::new();
        for param in &shape.params {
            // Code often cares whether two of its inputs are equal.
            let twin = (0..case.len()).find(|place| shape.params[*place].of == param.of);
            case.push(match twin {
                Some(twin) if self.values.chance(8) => case[twin].clone(),
                _ => self.value(&param.of, 0),
            });
        }
        shape.settle(&mut case);
        case
    }

    fn changed(&mut self, of: &Type, value: &Value, lengths: &[usize]) -> Value {
        let rng = &mut self.values.rng;
        let mut items = value.items().to_vec();
        let at = rng.usize(..items.len().max(1));
        let other = rng.usize(..items.len().max(1));
        match (of, rng.u32(..8)) {
            (Type::Number { scalar, .. }, 0..=2) => {
                return Value::Bits(scalar.step(value.bits(), self.values.distance(8)));
            }
            (Type::Number { scalar, .. }, 3) => {
                return Value::Bits(scalar.wrap(value.bits() ^ 1 << rng.usize(..8 * scalar.size())));
            }
            // An index or a count, which is to be about as great as some list is long.
            (Type::Number { scalar: scalar @ Scalar::Int { .. }, .. }, 4 | 5)
                if let Some(length) = rng.choice(lengths) =>
            {
                let near = [*length, length.saturating_sub(1), length + 1, rng.usize(..=*length)];
                return Value::Bits(scalar.wrap(near[rng.usize(..near.len())] as u64));
            }
            (Type::List { form: Form::Text, lengths, .. }, 0..=5) => {
                return Value::of_units(self.texts.draw(Some(value.units()), *lengths));
            }
            (Type::List { .. }, 0 | 1) if !items.is_empty() => drop(items.remove(at)),
            (Type::List { .. }, 2) if !items.is_empty() => items.insert(other, items[at].clone()),
            (Type::List { .. }, 3) if !items.is_empty() => items.swap(at, other),
            (Type::List { of, .. }, 4 | 5) => items.insert(rng.usize(..=items.len()), self.value(of, 1)),
            (Type::List { .. }, 6) if let Some(scalar) = of.scalar() => {
                items.sort_by_key(|item| scalar.rank(item.bits()))
            }
            _ => return self.value(of, 0),
        }
        Value::List(items)
    }

    pub(super) fn varied(&mut self, shape: &Shape, parent: &Case) -> Case {
        let mut case = parent.clone();
        for _ in 0..[1, 1, 1, 2, 2, 4][self.values.rng.usize(..6)] {
            let most = if self.values.rng.bool() { case.len() } else { 80 };
            let all = parts(shape, &case, most);
            let lists = all.iter().filter(|(_, of, _)| matches!(of, Type::List { .. }));
            let lengths: Vec<usize> = lists.map(|(.., list)| list.items().len()).collect();
            let Some((path, of, value)) = self.values.rng.choice(&all) else { break };
            let next = with(shape, &case, path, self.changed(of, value, &lengths));
            if shape.holds(&next) {
                case = next;
            }
        }
        case
    }
}

/// What makes one case simpler than another: its size, and then how far its numbers are from nothing.
pub(super) fn weight(shape: &Shape, case: &Case) -> (usize, u128) {
    let far = |(_, of, value): &(Path, &Type, &Value)| match of {
        Type::Number { scalar, .. } if scalar.is_float() => of.write(value).to_string().len() as u128,
        Type::Number { scalar, .. } => {
            2 * scalar.int(value.bits()).unsigned_abs() + u128::from(scalar.int(value.bits()) < 0)
        }
        _ => 0,
    };
    (case.iter().map(Value::size).sum(), parts(shape, case, SHRUNK_PARTS).iter().map(far).sum())
}

/// The simplest first.
pub(super) fn simpler(shape: &Shape, case: &Case) -> Vec<Case> {
    let own = weight(shape, case);
    let mut all = Vec::new();
    for (path, of, value) in parts(shape, case, SHRUNK_PARTS.min(20_000 / (own.0 + 1))) {
        let mut others = Vec::new();
        match of {
            Type::Number { scalar, .. } if scalar.is_float() => {
                let float = scalar.float(value.bits());
                let rounded = (0..16).filter_map(|digits| format!("{float:.digits$e}").parse().ok());
                others.extend(
                    [0.0, 1.0, float.abs()].into_iter().chain(rounded).map(|it| Value::Bits(scalar.float_bits(it))),
                );
            }
            Type::Number { scalar, .. } => {
                let int = scalar.int(value.bits());
                let steps = (0..64).step_by(2).map(|by| int - int / (2 << by));
                let near = [0, 1, int.abs(), int / 10, int - int.signum()].into_iter().chain(steps);
                others.extend(near.map(|it| Value::Bits(scalar.wrap(it as u64))));
            }
            Type::List { .. } => {
                let most = 2_000_000 / (own.0 + 1);
                others.extend(crate::script::without_pieces(value.items()).into_iter().take(most).map(Value::List));
            }
            _ => {}
        }
        others.dedup();
        let cases = others.into_iter().map(|other| with(shape, case, &path, other));
        all.extend(cases.filter(|case| shape.holds(case)).map(|case| (weight(shape, &case), case)));
    }
    all.retain(|(weight, _)| *weight < own);
    all.sort_by_key(|(weight, _)| *weight);
    all.into_iter().map(|(_, case)| case).collect()
}
