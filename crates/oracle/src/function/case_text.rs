//! A function's cases and outcomes as JSON, the form that people, models and files hold.

use serde_json::{Map, Value as Json, json};

use super::case::{ALIGNMENT, Case, NULL, Value};
use super::scalar::{Scalar, parse_int};
use super::signature::{Domain, Kind, Length, MAX_BUFFER_BYTES, Param, Signature};
use super::wire::{Outcome, Status};
use crate::bytes_text;
use crate::harness::seen;
use crate::spelling::suggestion;

/// Past this, a JSON number loses digits in most readers.
const EXACT: i128 = 1 << 53;

/// In an outcome: what else the call did. It is no name that a parameter can have.
const REMARKS: &str = "it also";

/// An object by parameter name, or an array in order. A length may be left out of an object.
pub(crate) fn read(signature: &Signature, json: &Json) -> Result<Case, String> {
    let params = &signature.params;
    let flat = json.as_object().filter(|_| signature.rich).map(|fields| Json::Object(seen::flatten(signature, fields)));
    let given: Vec<Option<&Json>> = match flat.as_ref().unwrap_or(json) {
        Json::Array(items) if items.len() == params.len() => items.iter().map(Some).collect(),
        Json::Array(items)
            if items.len() < params.len() && (signature.rich || items.len() == signature.arguments().len()) =>
        {
            (0..params.len()).map(|index| items.get(index)).collect()
        }
        Json::Array(items) => {
            return Err(format!("it has {} values for {} parameters", items.len(), signature.arguments().len()));
        }
        Json::Object(fields) => {
            let names: Vec<_> = params.iter().map(|param| &param.name).collect();
            if let Some(odd) = fields.keys().find(|key| !names.contains(key)) {
                return Err(format!("the signature has no parameter {odd:?}{}", suggestion(odd, &names)));
            }
            names.iter().map(|name| fields.get(*name)).collect()
        }
        _ => return Err("a case is an object with a value for each parameter".into()),
    };
    let mut values: Vec<Option<Value>> = Vec::new();
    for (param, json) in params.iter().zip(given) {
        values.push(
            json.map(|json| read_value(param, json)).transpose().map_err(|why| format!("{}: {why}", param.name))?,
        );
    }
    for (index, param) in params.iter().enumerate() {
        let (Kind::Buffer { element, length, .. }, Some(value)) = (param.kind, &values[index]) else { continue };
        let bytes = value.bytes.len();
        let null = value.bits == NULL;
        let count = match length {
            Length::Fixed(count) => count as u64,
            Length::Argument(of) => {
                let bits = params[of].kind.scalar().wrap((bytes / element.size()) as u64);
                values[of].get_or_insert(Value { bits, bytes: Vec::new() }).bits
            }
        };
        let needed = u128::from(count) * element.size() as u128;
        if needed > MAX_BUFFER_BYTES as u128 || (!null && bytes as u128 != needed) {
            return Err(format!("{} has {bytes} bytes, but its length calls for {needed}", param.name));
        }
    }
    if let Some(failing) = signature.failing {
        values[failing].get_or_insert_default();
    }
    if signature.rich {
        seen::complete(signature, &mut values);
    }
    let present = |(param, value): (&Param, Option<Value>)| value.ok_or_else(|| format!("{} is missing", param.name));
    let case = params.iter().zip(values).map(present).collect::<Result<_, _>>()?;
    outside_domain(signature, &case).map_or(Ok(case), |param| Err(format!("{} is outside its domain", param.name)))
}

pub(crate) fn outside_domain<'a>(signature: &'a Signature, case: &Case) -> Option<&'a Param> {
    let outside =
        |(param, value): &(&Param, &Value)| param.domain.is_some_and(|domain| !within(param.kind, domain, value));
    signature.params.iter().zip(case).find(outside).map(|(param, _)| param)
}

fn within(kind: Kind, domain: Domain, value: &Value) -> bool {
    match kind {
        Kind::Value(scalar) => domain.holds(scalar, value.bits),
        Kind::Text { .. } => value.bits == NULL || domain.holds(Scalar::BYTE, value.bytes.len() as u64),
        Kind::Buffer { element, .. } => {
            value.bytes.chunks_exact(element.size()).all(|bytes| domain.holds(element, element.load(bytes)))
        }
    }
}

fn read_value(param: &Param, json: &Json) -> Result<Value, String> {
    let element = param.kind.scalar();
    if !param.kind.is_pointer() {
        return Ok(Value { bits: read_scalar(element, json)?, bytes: Vec::new() });
    }
    let (offset, json) = match (json.get("offset"), json.get("value")) {
        (Some(offset), Some(value)) => (read_scalar(Scalar::BYTE, offset)?, value),
        _ => (0, json),
    };
    if offset >= ALIGNMENT || offset % element.size() as u64 != 0 {
        return Err(format!("an offset is a multiple of {}, below {ALIGNMENT}", element.size()));
    }
    let bytes = match json {
        Json::Null if param.kind.is_nullable() => return Ok(Value { bits: NULL, bytes: Vec::new() }),
        Json::Null => return Err("it is null, but is not declared _Nullable".into()),
        Json::Array(items) => {
            let mut bytes = vec![0; items.len() * element.size()];
            for (item, bytes) in items.iter().zip(bytes.chunks_exact_mut(element.size())) {
                element.store(read_scalar(element, item)?, bytes);
            }
            bytes
        }
        _ => bytes_text::read(json)?,
    };
    match param.kind {
        _ if bytes.len() > MAX_BUFFER_BYTES => Err("it is over the limit of 32 MiB".into()),
        Kind::Text { .. } if bytes.contains(&0) => Err("a string cannot hold a NUL".into()),
        _ => Ok(Value { bits: offset, bytes }),
    }
}

fn read_scalar(scalar: Scalar, json: &Json) -> Result<u64, String> {
    let wrong = || format!("{json} is not a {}", scalar.c_name());
    if let Some(bits) = json.get("bits") {
        return Ok(scalar.wrap(read_scalar(Scalar::Int { bytes: scalar.size() as u8, signed: false }, bits)?));
    }
    let text = match json.get("text").unwrap_or(json) {
        Json::String(text) => text.trim().to_owned(),
        Json::Number(number) => number.to_string(),
        Json::Bool(truth) => u8::from(*truth).to_string(),
        _ => return Err(wrong()),
    };
    match scalar {
        Scalar::F32 => text.parse().map(|value: f32| value.to_bits().into()).map_err(|_| wrong()),
        Scalar::F64 => text.parse().map(f64::to_bits).map_err(|_| wrong()),
        _ => {
            let (low, high) = scalar.limits();
            parse_int(&text).filter(|value| (low..=high).contains(value)).map(|value| value as u64).ok_or_else(wrong)
        }
    }
}

pub(crate) fn write(signature: &Signature, case: &Case) -> Json {
    let field = |(param, value): (&Param, &Value)| {
        let json = match (param.kind, value.bits) {
            (Kind::Value(scalar), bits) => write_scalar(scalar, bits),
            (_, NULL) => Json::Null,
            (kind, 0) => write_buffer(kind.scalar(), &value.bytes),
            (kind, offset) => json!({ "value": write_buffer(kind.scalar(), &value.bytes), "offset": offset }),
        };
        (param.name.clone(), json)
    };
    let mut fields = signature.params.iter().zip(case).map(field).collect();
    seen::hide_absent(signature, case, &mut fields);
    Json::Object(fields)
}

fn write_buffer(element: Scalar, bytes: &[u8]) -> Json {
    if element.size() == 1 || bytes.len() > 64 * element.size() {
        return bytes_text::write(bytes);
    }
    bytes.chunks_exact(element.size()).map(|bytes| write_scalar(element, element.load(bytes))).collect()
}

pub(crate) fn write_scalar(scalar: Scalar, bits: u64) -> Json {
    if !scalar.is_float() {
        let value = scalar.int(bits);
        return match value {
            _ if value.abs() <= EXACT => json!(value as i64),
            ..0 => json!(format!("-{:#x}", -value)),
            _ => json!(format!("{value:#x}")),
        };
    }
    // The shortest decimal of its own type, so that a float 0.1 is not shown as 0.10000000149.
    let text =
        if scalar == Scalar::F32 { f32::from_bits(bits as u32).to_string() } else { scalar.float(bits).to_string() };
    let json = text.parse().ok().filter(|value: &f64| value.is_finite()).map_or(json!(text.to_lowercase()), Json::from);
    if read_scalar(scalar, &json) == Ok(bits) { json } else { json!({ "bits": format!("{bits:#x}") }) }
}

/// `result` and each writable buffer, or `failure`.
pub(crate) fn write_outcome(signature: &Signature, case: &Case, outcome: Outcome<'_>) -> Json {
    let param = || match signature.params.get(outcome.value() as usize) {
        _ if signature.rich => String::from_utf8_lossy(outcome.rest()),
        param => param.map_or("a heap block", |param| &param.name).into(),
    };
    let failure = match outcome.status() {
        Status::Returned if signature.rich => return seen::outcome(outcome.rest()),
        Status::Returned => {
            let mut fields = Map::new();
            if let Some(scalar) = signature.result {
                fields.insert("result".into(), write_scalar(scalar, outcome.value()));
            }
            let mut rest = outcome.rest();
            for (param, value) in signature.params.iter().zip(case).filter(|(param, _)| param.kind.is_writable()) {
                let bytes = rest.split_off(..value.bytes.len().min(rest.len())).unwrap_or_default();
                let name =
                    if fields.contains_key(&param.name) { format!("*{}", param.name) } else { param.name.clone() };
                fields.insert(name, write_buffer(param.kind.scalar(), bytes));
            }
            if !rest.is_empty() {
                fields.insert(REMARKS.into(), String::from_utf8_lossy(rest).into());
            }
            return Json::Object(fields);
        }
        Status::Crashed => format!("crashed with {}", crate::signals::name(outcome.value() as i32)),
        Status::Exited => format!("exited with status {}", outcome.value()),
        Status::Threw => format!("threw {}", String::from_utf8_lossy(outcome.rest())),
        Status::Overran => format!("wrote outside {}", param()),
        Status::WroteInput => format!("wrote to {}, which is const", param()),
        Status::Hung => "hung".into(),
        Status::Skipped => "was not run".into(),
    };
    json!({ "failure": failure })
}

/// An outcome that someone wrote down, in the spelling that [`write_outcome`] would give it.
pub(crate) fn respell_outcome(signature: &Signature, json: &Json) -> Result<Json, String> {
    let Json::Object(fields) = json else { return respell_outcome(signature, &json!({ "result": json })) };
    let respell = |(name, json): (&String, &Json)| {
        let buffer = signature.params.iter().find(|param| param.name == *name && param.kind.is_writable());
        let respelt = match (name.as_str(), signature.result, buffer) {
            ("failure" | REMARKS, _, None) => json.clone(),
            _ if signature.rich => json.clone(),
            ("result", Some(scalar), _) => write_scalar(scalar, scalar.comparable(read_scalar(scalar, json)?)),
            (_, _, Some(param)) => write_buffer(param.kind.scalar(), &read_value(param, json)?.bytes),
            _ => return Err(format!("{name:?} is neither the result nor a writable buffer")),
        };
        Ok((name.clone(), respelt))
    };
    fields.iter().map(respell).collect::<Result<_, _>>().map(Json::Object)
}

#[cfg(test)]
mod tests {
    use super::super::case::Shape;
    use super::super::values::Values;
    use super::*;

    #[test]
    fn generated_cases_are_valid_and_read_back_exactly() {
        let prototype = "void f(int64_t a, uint8_t b, float c, double d, const float v[n], short n, bool t, \
                         char o[3], const char *_Nullable s, uint64_t u, const uint8_t p[_Nullable n])";
        let signature = Signature::parse(prototype, &["n=0..90".into(), "d=-1.5..1e9".into()]).unwrap();
        let shape = Shape::new(&signature);
        let mut values = Values::new(3);
        let mut case = Case::new();
        for _ in 0..3000 {
            values.fresh_case(&shape, &mut case);
            let text = write(&signature, &case).to_string();
            assert_eq!(read(&signature, &serde_json::from_str(&text).unwrap()).as_ref(), Ok(&case), "{text}");
        }
    }

    #[test]
    fn a_wrong_case_is_named() {
        let signature = Signature::parse("int f(uint8_t count, const uint8_t buf[len], int len)", &[]).unwrap();
        for (json, named) in [
            (json!({"cont": 1, "buf": ""}), "did you mean count?"),
            (json!({"count": 256, "buf": ""}), "count: 256 is not a uint8_t"),
            (json!({"count": 1, "buf": "ab", "len": 3}), "buf has 2 bytes, but its length calls for 3"),
            (json!({"count": 1, "buf": {"hexx": "00"}}), "unknown field `hexx`"),
            (json!({"buf": ""}), "count is missing"),
        ] {
            let message = read(&signature, &json).unwrap_err();
            assert!(message.contains(named), "{message}");
        }
    }
}
