//! Tries each string and collection at a very great length, or at the greatest that the original copes with.

use std::time::Duration;

use miette::Result;

use super::circumstance::Circumstance;
use super::outcome::{self, Likeness, OVERFLOWED};
use super::run::{Difference, Run, Stop};
use super::side::{PATIENT, Side, USUAL};
use super::solve;
use super::types::{Names, Range, Type};
use super::value::Value;

/// Past the most arguments that a call can take, past the deepest recursion, and past the usual sizes of a chunk.
const LENGTHS: [usize; 3] = [200_000, 20_000, 1100];
/// The original has this long for a call. The rebuild has [`PATIENT`].
const BRIEF: Duration = Duration::from_secs(1);
const MOST_PLACES: usize = 8;
/// Every place gets one case. More are tried, from other seeds, until there have been so many in all.
const CASES: usize = 3;
const MOST_SEEDS: usize = 200;
/// A longer seed would make too large a case.
const SEED_BYTES: usize = 400;
const SHRINK_TRIES: usize = 8;
const KEY: &str = "$long-input";

/// A part of a case that `inputs.js` can make long.
pub(super) struct Place {
    pub path: String,
    /// The most that its domain allows.
    pub most: usize,
    /// A map or a record, whose cases take seconds.
    is_keyed: bool,
}

/// How far the cases for one place got.
pub(super) struct Reached {
    pub path: String,
    /// The length to try next. The original failed at each greater one.
    pub length: Option<usize>,
    pub was_shortened: bool,
    /// The original's stack is a limit on this input, so the rebuild's may be one too.
    overflowed: bool,
    seeds: Vec<Value>,
}

enum Trial {
    Agreed,
    TooMuch { overflowed: bool },
    Differs(Difference),
}

fn most(range: Range) -> usize {
    range.map_or(usize::MAX, |(_, high)| high as usize)
}

/// Whether the keys that `inputs.js` counts up, after the fashion of this one, are of the type.
fn can_count(of: &Type, like: &Value, names: &Names) -> bool {
    let ends = match like {
        Value::Text(_) => [Value::text("k1"), Value::text("k999999")],
        _ => [Value::Number(1.0), Value::Number(999_999.0)],
    };
    ends.iter().all(|end| of.holds(end, names))
}

/// The most items that a value may be given, if it can be made long.
fn room(of: &Type, value: &Value, names: &Names) -> Option<usize> {
    match (of, value) {
        (Type::Text(range), Value::Text(text)) if !text.is_empty() && String::from_utf16(text).is_ok() => {
            Some(most(*range))
        }
        (Type::Array(_, range), Value::Array(items)) if !items.is_empty() => Some(most(*range)),
        (Type::Object(fields, Some(_)), Value::Object(entries)) if fields.is_empty() => {
            (!entries.is_empty()).then_some(usize::MAX)
        }
        (Type::Made(maker, of), Value::Made(_, inner)) => {
            let (Type::Array(item, range), Value::Array(items)) = (&**of, &**inner) else { return None };
            let can_grow = match (maker.as_str(), &**item, items.first()?) {
                ("Set", of, first) => can_count(of, first, names),
                ("Map", Type::Tuple(types), Value::Array(entry)) => can_count(types.first()?, entry.first()?, names),
                _ => value.is_view() || maker == "ArrayBuffer",
            };
            can_grow.then_some(most(*range))
        }
        _ => None,
    }
}

fn gather(of: &Type, value: &Value, path: &str, names: &Names, places: &mut Vec<Place>) {
    let of = match (of.members(names).into_iter().find(|member| member.holds(value, names)), value) {
        (Some(Type::Any), Value::Text(_)) => &Type::Text(None),
        (Some(Type::Any), Value::Array(_)) => &Type::Any.array(),
        (Some(Type::Any), Value::Object(_)) => &Type::Object(Vec::new(), Some(Box::new(Type::Any))),
        (Some(member), _) => member,
        (None, _) => return,
    };
    if let Some(most) = room(of, value, names) {
        let is_keyed = matches!(value, Value::Object(_)) || matches!(value, Value::Made(maker, _) if maker == "Map");
        places.push(Place { path: path.into(), most, is_keyed });
    }
    match (of, value) {
        (Type::Array(of, _), Value::Array(items)) if !items.is_empty() => {
            gather(of, &items[0], &format!("{path}[0]"), names, places);
        }
        (Type::Tuple(types), Value::Array(items)) => {
            for (index, (of, item)) in types.iter().zip(items).enumerate() {
                gather(of, item, &format!("{path}[{index}]"), names, places);
            }
        }
        (Type::Object(fields, _), _) => {
            for field in fields {
                if let Some(inner) = value.field(&field.name) {
                    gather(&field.of, inner, &format!("{path}.{}", field.name), names, places);
                }
            }
        }
        _ => {}
    }
}

pub(super) fn places(signature: &super::Signature, case: &Value) -> Vec<Place> {
    let mut places = Vec::new();
    for field in &signature.fields {
        if let Some(value) = case.field(&field.name) {
            gather(&field.of, value, &field.name, &signature.names, &mut places);
        }
    }
    places
}

pub(super) fn is_long(case: &Value) -> bool {
    Circumstance::of(case).contains(&Circumstance::LongInput)
}

/// Whether each length that a case asks for is of something that can be that long.
pub(super) fn fits(signature: &super::Signature, case: &Value) -> bool {
    let Some(Value::Object(lengths)) = case.field(KEY) else { return true };
    let places = places(signature, case);
    lengths.iter().all(|(path, length)| {
        places
            .iter()
            .any(|place| place.path == *path && matches!(length, Value::Number(it) if *it <= place.most as f64))
    })
}

fn lengthened(case: &Value, path: &str, length: usize) -> Value {
    case.with(KEY, Value::Object(vec![(path.into(), Value::Number(length as f64))]))
}

/// The case at each lesser length, and then a few simpler cases at its own.
pub(super) fn simpler(case: &Value) -> Vec<Value> {
    let Some(Value::Object(lengths)) = case.field(KEY) else { return Vec::new() };
    let mut cases = Vec::new();
    for (index, (_, length)) in lengths.iter().enumerate() {
        for shorter in LENGTHS.into_iter().rev().map(|shorter| shorter as f64) {
            if matches!(length, Value::Number(length) if shorter < *length) {
                let mut lengths = lengths.clone();
                lengths[index].1 = Value::Number(shorter);
                cases.push(case.with(KEY, Value::Object(lengths)));
            }
        }
    }
    let seeds = solve::simpler(&case.without(KEY));
    cases.extend(seeds.iter().take(SHRINK_TRIES).map(|seed| seed.with(KEY, Value::Object(lengths.clone()))));
    cases
}

impl Run<'_> {
    /// Each side alone and with no probes, which would count a long case as one that does not end.
    fn trial(&mut self, case: &Value, may_overflow: bool) -> Result<Trial> {
        self.session.check()?;
        let original = self.sides[0].alone(case, BRIEF)?;
        if self.is_too_rough(case, &original)? {
            return Ok(Trial::TooMuch { overflowed: original == OVERFLOWED });
        }
        let rebuild = self.sides[1].alone(case, PATIENT)?;
        if rebuild == OVERFLOWED && may_overflow {
            return Ok(Trial::TooMuch { overflowed: true });
        }
        // Nothing tells a slower way to the same result from a loop that never ends.
        if rebuild == outcome::UNFINISHED {
            self.troubles.slow.get_or_insert_with(|| case.clone());
            return Ok(Trial::Agreed);
        }
        match outcome::compare(&original, &rebuild) {
            Likeness::Same => {}
            Likeness::Reordered => drop(self.troubles.reordered.get_or_insert_with(|| case.clone())),
            Likeness::Different => {
                return Ok(Trial::Differs(Difference { case: case.clone(), outcomes: [original, rebuild] }));
            }
        }
        Ok(Trial::Agreed)
    }

    /// For a long case that was given or remembered.
    pub(super) fn compare_long(&mut self, case: &Value) -> Result<(), Stop> {
        match self.trial(case, false)? {
            Trial::Differs(difference) => return Err(Stop::Differs(difference.into())),
            Trial::TooMuch { .. } => *self.troubles.uncoped.entry(Circumstance::LongInput).or_default() += 1,
            Trial::Agreed => {}
        }
        Ok(())
    }

    /// The length of an overflow stays, since one near the edge of the stack would not show on every replay.
    pub(super) fn differs_at_length(&mut self, case: &Value) -> Result<Option<Difference>> {
        let Trial::Differs(found) = self.trial(case, true)? else { return Ok(None) };
        Ok(Some(found))
    }

    /// Each place, with the seeds that have it. Those on which the original returns come first, as they get furthest.
    fn long_places(&mut self, seeds: &[Value]) -> Result<Vec<Reached>> {
        let seeds = &seeds[..seeds.len().min(MOST_SEEDS)];
        let [ran, _] = Side::run_both(&mut self.sides, seeds, false)?;
        let mut seeds: Vec<_> = seeds.iter().zip(&ran.outcomes).collect();
        seeds.sort_by_cached_key(|(seed, outcome)| {
            (!outcome::has_returned(outcome), seed.write().to_string().len() > SEED_BYTES)
        });
        let mut all: Vec<Reached> = Vec::new();
        for (seed, _) in seeds {
            for Place { path, most, is_keyed } in places(self.signature, seed) {
                match all.iter_mut().find(|known| known.path == path) {
                    Some(_) if is_keyed => {}
                    Some(known) => known.seeds.push(seed.clone()),
                    None => all.push(Reached {
                        path,
                        length: Some(most.min(LENGTHS[0])),
                        was_shortened: false,
                        overflowed: false,
                        seeds: vec![seed.clone()],
                    }),
                }
            }
        }
        all.sort_by_key(|place| place.path.matches(['.', '[']).count());
        Ok(all)
    }

    fn try_place(&mut self, place: &mut Reached, seed: &Value) -> Result<(), Stop> {
        while let Some(length) = place.length {
            let case = lengthened(seed, &place.path, length);
            if !self.signature.holds(&case) {
                break;
            }
            match self.trial(&case, place.overflowed)? {
                Trial::Agreed => break,
                Trial::Differs(found) if self.sides[0].alone(&case, USUAL)? == found.outcomes[0] => {
                    return Err(Stop::Differs(found.into()));
                }
                Trial::Differs(_) => {
                    self.troubles.unstable[0].get_or_insert(case);
                    break;
                }
                Trial::TooMuch { overflowed } => {
                    place.overflowed |= overflowed;
                    place.was_shortened = true;
                    place.length = LENGTHS.into_iter().find(|shorter| *shorter < length);
                }
            }
        }
        Ok(())
    }

    pub(super) fn try_long_inputs(&mut self, seeds: &[Value]) -> Result<(), Stop> {
        let mut places = self.long_places(seeds)?;
        let passed_over = places.split_off(places.len().min(MOST_PLACES));
        self.troubles.never_long = passed_over.into_iter().map(|place| place.path).collect();
        let mut tried = 0;
        for round in 0..CASES {
            for place in &mut places {
                let Some(seed) = place.seeds.get(round).cloned() else { continue };
                if self.troubles.slow.is_some() || (round > 0 && tried >= CASES) {
                    break;
                }
                self.try_place(place, &seed)?;
                tried += 1;
            }
        }
        self.troubles.shortened = places.into_iter().filter(|place| place.was_shortened).collect();
        Ok(())
    }
}
