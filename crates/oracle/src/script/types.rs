//! The types that a signature can give.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::value::Value;

/// Inclusive. Of a number, or of a length.
pub(super) type Range = Option<(f64, f64)>;
/// The aliases and interfaces of a signature.
pub(super) type Names = BTreeMap<String, Type>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Type {
    Any,
    /// `null`, `undefined`, `true`, `3` or `"text"`.
    Only(Value),
    Number {
        whole: bool,
        range: Range,
    },
    BigInt(Range),
    Text(Range),
    Array(Box<Type>, Range),
    Tuple(Vec<Type>),
    /// With the type of any further keys' values, if there may be such keys.
    Object(Vec<Field>, Option<Box<Type>>),
    Union(Vec<Type>),
    Made(String, Box<Type>),
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: String,
    pub of: Type,
    pub optional: bool,
}

pub(super) fn within(range: Range, number: f64) -> bool {
    range.is_none_or(|(low, high)| (low..=high).contains(&number))
}

impl Type {
    pub(super) const NUMBER: Self = Self::Number { whole: false, range: None };

    pub(super) fn boolean() -> Self {
        Self::Union([false, true].map(|truth| Self::Only(Value::Bool(truth))).into())
    }

    pub(super) fn whole(low: f64, high: f64) -> Self {
        Self::Number { whole: true, range: Some((low, high)) }
    }

    pub(super) fn array(self) -> Self {
        Self::Array(Box::new(self), None)
    }

    pub(super) fn made(self, maker: &str) -> Self {
        Self::Made(maker.into(), Box::new(self))
    }

    /// The types of which it is the union. None is a union or a name. The parser has made sure that this ends.
    pub(super) fn members<'a>(&'a self, names: &'a Names) -> Vec<&'a Type> {
        match self {
            Self::Union(types) => types.iter().flat_map(|it| it.members(names)).collect(),
            Self::Named(name) => names.get(name).map(|it| it.members(names)).unwrap_or_default(),
            _ => vec![self],
        }
    }

    pub(super) fn holds(&self, value: &Value, names: &Names) -> bool {
        match (self, value) {
            (Self::Any, _) => true,
            (Self::Union(_) | Self::Named(_), _) => self.members(names).iter().any(|it| it.holds(value, names)),
            (Self::Only(only), _) => only == value,
            (Self::Number { whole, range }, Value::Number(number)) => {
                let is_whole = number.fract() == 0.0 && (*number != 0.0 || number.is_sign_positive());
                within(*range, *number) && (is_whole || !whole)
            }
            (Self::BigInt(range), Value::BigInt(int)) => within(*range, *int as f64),
            (Self::Text(range), Value::Text(units)) => within(*range, units.len() as f64),
            (Self::Array(of, range), Value::Array(items)) => {
                within(*range, items.len() as f64) && items.iter().all(|item| of.holds(item, names))
            }
            (Self::Tuple(types), Value::Array(items)) => {
                types.len() == items.len() && types.iter().zip(items).all(|(of, item)| of.holds(item, names))
            }
            (Self::Object(fields, rest), Value::Object(given)) => {
                let fits = |(name, value): &(String, Value)| match fields.iter().find(|field| field.name == *name) {
                    Some(field) => field.of.holds(value, names) || (field.optional && *value == Value::Undefined),
                    None => rest.as_ref().is_some_and(|rest| rest.holds(value, names)),
                };
                let present = |field: &Field| field.optional || given.iter().any(|(name, _)| *name == field.name);
                given.iter().all(fits) && fields.iter().all(present)
            }
            (Self::Made(maker, of), Value::Made(made, inner)) => maker == made && of.holds(inner, names),
            _ => false,
        }
    }

    /// Bounds what `path` leads to: a number, or the length of a string or an array. Says whether there is such a thing.
    pub(super) fn bound(&mut self, path: &[&str], bounds: (f64, f64), names: &Names) -> bool {
        match (&mut *self, path) {
            (Self::Named(_), _) => {
                *self = Self::Union(self.members(names).into_iter().cloned().collect());
                self.bound(path, bounds, names)
            }
            (Self::Union(types), _) => {
                types.iter_mut().map(|it| it.bound(path, bounds, names)).filter(|it| *it).count() > 0
            }
            (Self::Made(_, of), _) => of.bound(path, bounds, names),
            (Self::Array(of, _), ["[]", rest @ ..]) => of.bound(rest, bounds, names),
            (Self::Object(fields, _), [name, rest @ ..]) => {
                fields.iter_mut().any(|field| field.name == *name && field.of.bound(rest, bounds, names))
            }
            (Self::Number { whole: false, range }, []) => range.insert(bounds).0 <= bounds.1,
            (Self::Number { range, .. } | Self::BigInt(range), []) => {
                range.insert((bounds.0.ceil(), bounds.1.floor())).0 <= bounds.1
            }
            (Self::Text(range) | Self::Array(_, range), [] | ["length"]) => {
                range.insert((bounds.0.ceil().max(0.0), bounds.1.floor())).0 <= bounds.1.min(LONGEST)
            }
            _ => false,
        }
    }
}

/// Of a generated string or array.
pub(super) const LONGEST: f64 = 100_000.0;
