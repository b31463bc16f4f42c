//! JavaScript values, and their spelling in JSON: what JSON lacks is an object with one key that opens with `$`.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

/// What [`Value::Made`] can make. A function is made from the results that it gives in turn.
pub(super) const MAKERS: [&str; 19] = [
    "Date",
    "Map",
    "Set",
    "RegExp",
    "Error",
    "Promise",
    "rejected",
    "function",
    "Buffer",
    "ArrayBuffer",
    "Int8Array",
    "Uint8Array",
    "Uint8ClampedArray",
    "Int16Array",
    "Uint16Array",
    "Int32Array",
    "Uint32Array",
    "Float32Array",
    "Float64Array",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Value {
    Undefined,
    Null,
    Bool(bool),
    Number(f64),
    BigInt(i128),
    /// In UTF-16, which need not be well formed.
    Text(Vec<u16>),
    Array(Vec<Value>),
    Object(Vec<(String, Value)>),
    Made(String, Box<Value>),
}

impl Value {
    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.encode_utf16().collect())
    }

    pub(super) fn read(json: &Json) -> Result<Self, String> {
        let fields = |fields: &serde_json::Map<String, Json>| {
            let field = |(name, json): (&String, &Json)| Ok((name.clone(), Self::read(json)?));
            fields.iter().map(field).collect::<Result<_, String>>().map(Self::Object)
        };
        let object = match json {
            Json::Null => return Ok(Self::Null),
            Json::Bool(truth) => return Ok(Self::Bool(*truth)),
            Json::Number(number) => return Ok(Self::Number(number.as_f64().unwrap_or(f64::NAN))),
            Json::String(text) => return Ok(Self::text(text)),
            Json::Array(items) => return items.iter().map(Self::read).collect::<Result<_, _>>().map(Self::Array),
            Json::Object(object) => object,
        };
        let only = object.iter().next().filter(|_| object.len() == 1);
        let Some((tag, inner)) = only.and_then(|(key, inner)| Some((key.strip_prefix('$')?, inner))) else {
            return fields(object);
        };
        let wrong = || format!("{} is malformed", crate::report::abridge(&json.to_string()));
        match tag {
            "undefined" => Ok(Self::Undefined),
            "number" => inner.as_str().and_then(|text| text.parse().ok()).map(Self::Number).ok_or_else(wrong),
            "bigint" => inner.as_str().and_then(|text| text.parse().ok()).map(Self::BigInt).ok_or_else(wrong),
            "utf16" => Vec::deserialize(inner).map(Self::Text).map_err(|_| wrong()),
            "object" => fields(inner.as_object().ok_or_else(wrong)?),
            _ if MAKERS.contains(&tag) => Ok(Self::Made(tag.into(), Box::new(Self::read(inner)?))),
            _ => fields(object),
        }
    }

    pub(super) fn write(&self) -> Json {
        match self {
            Self::Undefined => json!({ "$undefined": null }),
            Self::Null => Json::Null,
            Self::Bool(truth) => json!(truth),
            Self::Number(number) if number.is_nan() => json!({ "$number": "NaN" }),
            Self::Number(number) if number.is_infinite() => {
                json!({ "$number": if *number > 0.0 { "Infinity" } else { "-Infinity" } })
            }
            Self::Number(number) if *number == 0.0 && number.is_sign_negative() => json!({ "$number": "-0" }),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 1e16 => json!(*number as i64),
            Self::Number(number) => json!(number),
            Self::BigInt(int) => json!({ "$bigint": int.to_string() }),
            Self::Text(units) => String::from_utf16(units).map_or_else(|_| json!({ "$utf16": units }), Json::String),
            Self::Array(items) => items.iter().map(Self::write).collect(),
            Self::Object(fields) => {
                let object: Json = fields.iter().map(|(name, value)| (name.clone(), value.write())).collect();
                if matches!(&fields[..], [(only, _)] if only.starts_with('$')) {
                    json!({ "$object": object })
                } else {
                    object
                }
            }
            Self::Made(maker, inner) => json!({ format!("${maker}"): inner.write() }),
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Value> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub(super) fn without(&self, name: &str) -> Self {
        let Self::Object(fields) = self else { return self.clone() };
        Self::Object(fields.iter().filter(|(own, _)| own != name).cloned().collect())
    }

    /// An object with this as its last field.
    pub(super) fn with(&self, name: &str, value: Value) -> Self {
        let mut object = self.without(name);
        if let Self::Object(fields) = &mut object {
            fields.push((name.into(), value));
        }
        object
    }

    /// Whether it is a typed array or a `Buffer`.
    pub(super) fn is_view(&self) -> bool {
        matches!(self, Self::Made(maker, _) if maker == "Buffer" || maker.ends_with("Array"))
    }

    /// The values in it, as [`Self::part`] numbers them.
    pub(super) fn parts(&self) -> Vec<&Value> {
        let mut parts = vec![self];
        match self {
            Self::Array(items) => parts.extend(items.iter().flat_map(Self::parts)),
            Self::Object(fields) => parts.extend(fields.iter().flat_map(|(_, value)| value.parts())),
            Self::Made(_, inner) => parts.extend(inner.parts()),
            _ => {}
        }
        parts
    }

    pub(super) fn replace_all(&mut self, old: &Value, new: &Value) {
        if self == old {
            return self.clone_from(new);
        }
        for child in self.children() {
            child.replace_all(old, new);
        }
    }

    pub(super) fn children(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Array(items) => items.iter_mut().collect(),
            Self::Object(fields) => fields.iter_mut().map(|(_, value)| value).collect(),
            Self::Made(_, inner) => vec![inner],
            _ => Vec::new(),
        }
    }

    /// The number of values in it, itself included.
    pub(super) fn count(&self) -> usize {
        1 + match self {
            Self::Array(items) => items.iter().map(Self::count).sum(),
            Self::Object(fields) => fields.iter().map(|(_, value)| value.count()).sum(),
            Self::Made(_, inner) => inner.count(),
            _ => 0,
        }
    }

    /// One of the values in it, counting itself as 0 and each value before what it holds.
    pub(super) fn part(&mut self, mut index: usize) -> Option<&mut Value> {
        if index == 0 {
            return Some(self);
        }
        for child in self.children() {
            let count = child.count();
            if index <= count {
                return child.part(index - 1);
            }
            index -= count;
        }
        None
    }

    /// Copies of it in which one part has been replaced by each of the values that `others` offers for it.
    pub(super) fn variants(&self, most_parts: usize, mut others: impl FnMut(&Value) -> Vec<Value>) -> Vec<Value> {
        let mut own = self.clone();
        let mut all = Vec::new();
        for index in 0..self.count().min(most_parts) {
            for other in own.part(index).map(|part| others(part)).unwrap_or_default() {
                let mut variant = self.clone();
                if let Some(part) = variant.part(index) {
                    *part = other.clone();
                }
                all.push(variant);
            }
        }
        all
    }
}
