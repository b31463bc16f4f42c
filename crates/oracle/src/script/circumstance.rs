//! What callers do that a type cannot say. Each circumstance is one more field of a case, which `inputs.js` acts on.
//!
//! No parameter can have one of their names.

use fastrand::Rng;

use super::types::{Field, Type};
use super::value::Value;

/// Copying parts about is slow in a case larger than this.
const MOST_PARTS: usize = 200;
const COPY_TRIES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Circumstance {
    OneObject,
    ThrowingCall,
    ViewOffset,
    ViewOverlap,
    LongInput,
}

impl Circumstance {
    pub(super) const ALL: [Self; 5] =
        [Self::OneObject, Self::ThrowingCall, Self::ViewOffset, Self::ViewOverlap, Self::LongInput];

    pub(super) fn key(self) -> &'static str {
        match self {
            Self::OneObject => "$one-object",
            Self::ThrowingCall => "$throwing-call",
            Self::ViewOffset => "$view-offset",
            Self::ViewOverlap => "$view-overlap",
            Self::LongInput => "$long-input",
        }
    }

    /// Words that follow "when".
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::OneObject => "equal objects among the arguments are one object",
            Self::ThrowingCall => "a callback or a stub throws",
            Self::ViewOffset => "a typed array is a view into a larger buffer",
            Self::ViewOverlap => "typed arrays overlap in one buffer",
            Self::LongInput => "an input is very long",
        }
    }

    pub(super) fn field(self) -> Field {
        let of = match self {
            Self::OneObject => Type::Only(Value::Bool(true)),
            Self::ThrowingCall => Type::whole(1.0, 5000.0),
            Self::ViewOffset => Type::whole(1.0, 4096.0),
            Self::ViewOverlap => Type::whole(-4096.0, 4096.0),
            Self::LongInput => Type::Object(Vec::new(), Some(Box::new(Type::whole(1.0, 1e6)))),
        };
        Field { name: self.key().into(), of, optional: true }
    }

    pub(super) fn of(case: &Value) -> Vec<Self> {
        Self::ALL.into_iter().filter(|it| case.field(it.key()).is_some()).collect()
    }

    /// The case in this circumstance, if it has what that takes. `fits` says whether the signature allows a case.
    pub(super) fn apply(self, case: &Value, rng: &mut Rng, fits: impl Fn(&Value) -> bool) -> Option<Value> {
        let amount = match self {
            Self::OneObject => return Some(with_twin(case, rng, fits)?.with(self.key(), Value::Bool(true))),
            Self::ThrowingCall => rng.choice([1, 1, 1, 2, 2, 3, 4, 5, 8])?,
            Self::ViewOffset if views(case) > 0 => rng.choice([1, 3, 8])?,
            Self::ViewOverlap if views(case) > 1 => rng.i32(-2..=2),
            _ => return None,
        };
        Some(case.with(self.key(), Value::Number(amount.into())))
    }
}

/// The same arguments in no circumstance.
pub(super) fn calm(case: &Value) -> Value {
    Circumstance::ALL.iter().fold(case.clone(), |case, it| case.without(it.key()))
}

pub(super) fn describe(case: &Value) -> Option<String> {
    let words: Vec<_> = Circumstance::of(case).into_iter().map(Circumstance::words).collect();
    (!words.is_empty()).then(|| words.join(", and "))
}

fn views(case: &Value) -> usize {
    case.parts().into_iter().filter(|part| part.is_view()).count()
}

/// The case with one of its objects copied over another.
fn with_twin(case: &Value, rng: &mut Rng, fits: impl Fn(&Value) -> bool) -> Option<Value> {
    let parts = case.parts();
    let mut objects = Vec::new();
    for index in 1..parts.len() {
        // What a value is made from is no object of the case.
        let is_material = matches!(parts[index - 1], Value::Made(..));
        if matches!(parts[index], Value::Array(_) | Value::Object(_) | Value::Made(..)) && !is_material {
            objects.push(index);
        }
    }
    if objects.len() < 2 || parts.len() > MOST_PARTS {
        return None;
    }
    for _ in 0..COPY_TRIES {
        let from = *rng.choice(&objects)?;
        let to = *rng.choice(&objects)?;
        let is_nested = from.max(to) < from.min(to) + parts[from.min(to)].count();
        if is_nested {
            continue;
        }
        let mut twinned = case.clone();
        *twinned.part(to)? = parts[from].clone();
        if fits(&twinned) {
            return Some(twinned);
        }
    }
    None
}
