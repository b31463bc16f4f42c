//! How a call ended, and when two that ended in different words still agree.

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::shape::{Case, Form, Shape, Type, Value, integer, real, text};
use crate::function::scalar::{Scalar, parse_int};

/// As a runner gives it.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    pub result: Json,
    /// The parameter whose very object the result is.
    pub is: Option<usize>,
    pub threw: Option<String>,
    pub message: Json,
    /// Whether the side's own code threw it, and not the runtime.
    pub own: bool,
    /// Each argument that may have changed, as it is now.
    pub changed: Vec<(usize, Json)>,
    pub unfinished: bool,
    /// What it needed, and the runtime does not have.
    pub lacks: Option<String>,
    /// In linear memory: whether it went outside its buffers, and the least and greatest offset that it used in each.
    pub overran: bool,
    pub reach: Vec<(usize, i64, i64)>,
}

/// How much two sides have in common.
#[derive(Clone, Copy)]
pub(super) struct Standard {
    /// Whether exceptions are compared by their types and messages, or only count as exceptions.
    pub exceptions: bool,
    /// Whether both can tell an argument from a copy of it.
    pub identities: bool,
    /// Whether an integer may come with the other sign.
    pub signless: bool,
}

impl Standard {
    pub(super) const EXACT: Self = Self { exceptions: true, identities: true, signless: true };
}

#[derive(PartialEq, Eq)]
pub(super) enum Likeness {
    Same,
    /// They have objects whose fields have other names, and are otherwise the same.
    Unmatched,
    Different,
}

fn units(json: &Json) -> Option<Vec<u16>> {
    json.as_str().map(|text| text.encode_utf16().collect()).or_else(|| Vec::deserialize(json.get("$utf16")?).ok())
}

fn number(json: &Json) -> Option<(Option<i128>, f64)> {
    if let Some(bits) = json.get("$double") {
        let real = f64::from_bits(bits.as_i64()?.cast_unsigned());
        return Some(((real.fract() == 0.0).then_some(real as i128), real));
    }
    let int = match json {
        Json::Bool(truth) => (*truth).into(),
        Json::Number(number) => number.as_i128()?,
        _ => parse_int(json.get("$bigint")?.as_str()?)?,
    };
    Some((Some(int), int as f64))
}

/// A value in the spelling of cases, whichever language gave it.
fn respelled(json: &Json, of: &Type, signless: bool) -> Json {
    match (of, number(json)) {
        (Type::Void, _) => return Json::Null,
        (Type::Number { scalar, .. }, Some((_, float))) if scalar.is_float() => {
            return real(scalar.float(scalar.float_bits(float)));
        }
        (Type::Number { scalar: Scalar::Bool, .. }, Some((Some(int @ 0..=1), _))) => return json!(int == 1),
        (Type::Number { scalar: scalar @ Scalar::Int { bytes, .. }, .. }, Some((Some(int), _))) => {
            let span = 1 << (8 * bytes);
            let wraps = (signless || *bytes == 1) && (-span / 2..span).contains(&int);
            return integer(if wraps { scalar.int(scalar.wrap(int as u64)) } else { int });
        }
        (Type::Number { is_char: true, .. }, _) if let Some([unit]) = units(json).as_deref() => return json!(unit),
        (_, Some((Some(int), _))) if !json.is_boolean() && json.get("$double").is_none() => return integer(int),
        (_, Some((_, float))) if !json.is_boolean() => return real(float),
        _ => {}
    }
    if let (Some(element), Some(bytes)) = (of.scalar(), json.get("$bytes").and_then(Json::as_str)) {
        let bytes = hex::decode(bytes).unwrap_or_default();
        let is_terminated = matches!(of, Type::List { form: Form::Terminated, .. });
        let bytes = if is_terminated { bytes.strip_suffix(&[0]).unwrap_or(&bytes) } else { &bytes };
        return of.write(&Value::List(
            bytes.chunks_exact(element.size()).map(|one| Value::Bits(element.load(one))).collect(),
        ));
    }
    let unknown = Type::Other(String::new());
    match json {
        _ if let Some(units) = units(json) => text(&units),
        Json::Array(items) => {
            let item = if let Type::List { of, .. } = of { of } else { &unknown };
            let items: Vec<Json> = items.iter().map(|one| respelled(one, item, signless)).collect();
            let bytes: Option<Vec<u8>> =
                items.iter().map(|one| one.as_i64().filter(|it| (-128..256).contains(it)).map(|it| it as u8)).collect();
            match (item, bytes) {
                (Type::Number { scalar: Scalar::Int { bytes: 1, .. }, .. }, Some(bytes)) => {
                    crate::bytes_text::write(&bytes)
                }
                _ => items.into(),
            }
        }
        Json::Object(fields) => {
            fields.iter().map(|(name, one)| (name.clone(), respelled(one, &unknown, signless))).collect()
        }
        _ => json.clone(),
    }
}

fn likeness(ours: &Json, theirs: &Json, is_object: bool) -> Likeness {
    let parts: Vec<Likeness> = match (ours, theirs) {
        _ if ours == theirs => return Likeness::Same,
        (Json::Array(ours), Json::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).map(|(ours, theirs)| likeness(ours, theirs, true)).collect()
        }
        (Json::Object(fields), Json::Object(others)) if !is_spelling(ours) && !is_spelling(theirs) => {
            let is_matched = fields.len() == others.len() && fields.keys().all(|name| others.contains_key(name));
            if !is_matched && !is_object {
                return Likeness::Different;
            }
            let shared = fields
                .iter()
                .filter_map(|(name, ours)| Some(likeness(ours, others.get(name)?, is_object || name != "changed")));
            shared.collect()
        }
        _ => return Likeness::Different,
    };
    if parts.contains(&Likeness::Different) { Likeness::Different } else { Likeness::Unmatched }
}

/// Whether an object stands for bytes, a string or a number.
fn is_spelling(json: &Json) -> bool {
    crate::bytes_text::is_spelling(json) || ["$utf16", "$number", "$cycle"].iter().any(|key| json.get(key).is_some())
}

impl Outcome {
    pub(super) fn unfinished() -> Self {
        Self { unfinished: true, ..Self::default() }
    }

    /// Whether the call came to an end that says what the code does.
    pub(super) fn is_whole(&self) -> bool {
        !self.unfinished && self.lacks.is_none() && !self.overran
    }

    pub(super) fn show(&self, shape: &Shape, case: &Case, standard: Standard) -> Json {
        match &self.lacks {
            Some(what) => return json!({ "failure": format!("it needs {what}") }),
            None if self.unfinished => return json!({ "failure": "it did not finish" }),
            None if self.overran => return json!({ "failure": "it went outside its buffers" }),
            None => {}
        }
        let mut shown = match &self.threw {
            Some(kind) => {
                json!({ "threw": kind, "message": respelled(&self.message, &Type::Other(String::new()), false) })
            }
            None => json!({ "result": respelled(&self.result, &shape.result, standard.signless) }),
        };
        if let Some(param) = self.is.and_then(|place| shape.params.get(place))
            && standard.identities
        {
            shown["is"] = json!(param.name);
        }
        let mut changed = Map::new();
        for (place, now) in &self.changed {
            let (Some(param), Some(before)) = (shape.params.get(*place), case.get(*place)) else { continue };
            let now = respelled(now, &param.of, standard.signless);
            if matches!(param.of, Type::Object(_)) || now != param.of.write(before) {
                changed.insert(param.name.clone(), now);
            }
        }
        if !changed.is_empty() {
            shown["changed"] = changed.into();
        }
        shown
    }

    /// Of the original's outcome to another. The runtime words its own exceptions as it likes.
    pub(super) fn likeness(&self, other: &Self, shape: &Shape, case: &Case, standard: Standard) -> Likeness {
        if self == other {
            return Likeness::Same;
        }
        let mut other = other.clone();
        if self.threw.is_some() && other.threw.is_some() {
            if !standard.exceptions {
                other.threw.clone_from(&self.threw);
            }
            if !standard.exceptions || !self.own {
                other.message.clone_from(&self.message);
            }
            // A call that crashed has no buffers to show.
            if !standard.identities && other.changed.is_empty() {
                other.changed.clone_from(&self.changed);
            }
        }
        likeness(&self.show(shape, case, standard), &other.show(shape, case, standard), false)
    }
}

/// An outcome that someone wrote down. A bare value stands for a result.
pub(crate) fn respell(claimed: &Json) -> Json {
    let is_outcome = ["result", "threw", "changed"].iter().any(|key| claimed.get(key).is_some());
    let mut outcome = if is_outcome { claimed.clone() } else { json!({ "result": claimed }) };
    if let Some(int) = outcome["result"].as_number().and_then(serde_json::Number::as_i128) {
        outcome["result"] = integer(int);
    }
    outcome
}
