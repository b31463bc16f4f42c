//! The JSON of a harness's cases and outcomes. `guest/c/seen.c` writes the tokens that an outcome is made of.

use std::ops::Range;

use serde_json::{Map, Value as Json, json};

use crate::bytes_text;
use crate::function::case::{Case, Shape, Value};
use crate::function::case_text::write_scalar;
use crate::function::scalar::Scalar;
use crate::function::signature::{Domain, Kind, Length, MAX_REPEATS, Signature};

/// Deeper than this, as a long list of nodes is, the rest is shown as it lies.
const MAX_DEPTH: usize = 48;

fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..length as usize)
}

fn word(rest: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
}

fn fields(rest: &mut &[u8], depth: usize) -> Option<Map<String, Json>> {
    let mut fields = Map::new();
    while rest.split_off_first() == Some(&b'k') {
        let mut name = String::from_utf8_lossy(counted(rest)?).into_owned();
        while fields.contains_key(&name) {
            name.insert(0, '*');
        }
        fields.insert(name, value(rest, depth + 1)?);
    }
    Some(fields)
}

fn value(rest: &mut &[u8], depth: usize) -> Option<Json> {
    if depth > MAX_DEPTH {
        return Some(json!({ "and the rest": bytes_text::write(std::mem::take(rest)) }));
    }
    Some(match rest.split_off_first()? {
        b'0' => Json::Null,
        b's' => json!({ "static": value(rest, depth + 1)? }),
        b'i' => write_scalar(Scalar::Int { bytes: 8, signed: true }, word(rest)?),
        b'u' => write_scalar(Scalar::Int { bytes: 8, signed: false }, word(rest)?),
        b'f' => write_scalar(Scalar::F32, word(rest)?),
        b'd' => write_scalar(Scalar::F64, word(rest)?),
        b'b' => bytes_text::write(counted(rest)?),
        b'x' => json!(format!("0x{}", hex::encode(counted(rest)?.iter().rev().copied().collect::<Vec<_>>()))),
        b'&' => match (String::from_utf8_lossy(counted(rest)?), word(rest)? as i64) {
            (name, 0) => json!(format!("&{name}")),
            (name, bytes @ ..0) => json!(format!("&{name} + {} bytes", bytes.unsigned_abs())),
            (name, index) => json!(format!("&{name}[{index}]")),
        },
        b'{' => Json::Object(fields(rest, depth)?),
        b'[' => {
            let mut items = Vec::new();
            while rest.first().is_some_and(|tag| *tag != b')') {
                items.push(value(rest, depth + 1)?);
            }
            rest.split_off_first();
            Json::Array(items)
        }
        _ => return None,
    })
}

pub(crate) fn outcome(mut tokens: &[u8]) -> Json {
    let whole = bytes_text::write(tokens);
    let Some(mut fields) = fields(&mut tokens, 0) else { return json!({ "damaged": whole }) };
    fields.retain(|name, value| !(name == "calls" && *value == json!([]) || name == "files" && *value == json!({})));
    Json::Object(fields)
}

pub(crate) fn is_behind(name: &str, pointer: &str) -> bool {
    name.strip_prefix(pointer).is_some_and(|rest| rest.starts_with(['.', '[', '(']))
}

/// Leaves out of a written case what lies behind its null pointers, the members that its unions do not hold, the zeros
/// after its strings, and the lengthening, sharing and failing that it does not do.
pub(crate) fn hide_absent(signature: &Signature, case: &Case, fields: &mut Map<String, Json>) {
    for &index in &signature.strings {
        let bytes = &case[index].bytes;
        let length = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        fields[&signature.params[index].name] = bytes_text::write(&bytes[..length]);
    }
    if let Some(failing) = signature.failing.filter(|failing| case[*failing].bits == 0) {
        fields.shift_remove(&signature.params[failing].name);
    }
    for union in &signature.unions {
        let held = case[union.param].bits as usize;
        let others = union.members.iter().enumerate().filter(|(member, _)| *member != held);
        for index in others.flat_map(|(_, params)| params.clone()).chain([union.param]) {
            fields.shift_remove(&signature.params[index].name);
        }
    }
    for &(index, usual) in &signature.repeats {
        if usual == 0 && case[index].bits == 0 {
            fields.retain(|name, _| *name != signature.params[index].name);
        }
    }
    for share in &signature.shares {
        let own = &signature.params[share.param].name;
        match share.object(case) {
            Some(object) => fields[own] = object.into(),
            None => fields.retain(|name, _| name != own),
        }
    }
    for &guard in &signature.guards {
        let pointer = &signature.params[guard].name;
        if let Some(field) = fields.get_mut(pointer) {
            *field = if case[guard].bits == 0 { Json::Null } else { true.into() };
        }
        fields.retain(|name, _| case[guard].bits != 0 || !is_behind(name, pointer));
    }
}

/// A case with one key for each path, from one that may nest. Naming a field makes the pointers to it not null,
/// and the unions around it hold it.
pub(crate) fn flatten(signature: &Signature, given: &Map<String, Json>) -> Map<String, Json> {
    fn add(signature: &Signature, path: String, json: &Json, flat: &mut Map<String, Json>) {
        let has_parts = signature.params.iter().any(|param| is_behind(&param.name, &path));
        match json {
            Json::Object(fields) if has_parts => {
                for (name, json) in fields.iter() {
                    add(signature, format!("{path}.{name}"), json, flat);
                }
            }
            Json::Array(items) if has_parts => {
                for (index, json) in items.iter().enumerate() {
                    add(signature, format!("{path}[{index}]"), json, flat);
                }
            }
            _ => drop(flat.insert(path, json.clone())),
        }
    }
    let mut flat = Map::new();
    for (name, json) in given.iter() {
        add(signature, name.clone(), json, &mut flat);
    }
    flat.retain(|name, _| !signature.unreached.iter().any(|it| name == it || is_behind(name, it)));
    for param in signature.strings.iter().map(|index| &signature.params[*index]) {
        if let Kind::Buffer { length: Length::Fixed(length), .. } = param.kind
            && let Some(field) = flat.get_mut(&param.name)
            && let Ok(mut bytes) = bytes_text::read(field)
        {
            bytes.resize(length.max(bytes.len()), 0);
            *field = bytes_text::write(&bytes);
        }
    }
    for union in &signature.unions {
        let is_named =
            |params: &Range<usize>| signature.params[params.clone()].iter().any(|it| flat.contains_key(&it.name));
        if let Some(held) = union.members.iter().rposition(is_named) {
            flat.insert(signature.params[union.param].name.clone(), held.into());
        }
    }
    for share in &signature.shares {
        if let Some(field) = flat.get_mut(&signature.params[share.param].name)
            && let Some(index) = share.objects.iter().position(|object| field.as_str() == Some(object))
        {
            *field = (index + 1).into();
        }
    }
    for pointer in signature.guards.iter().map(|guard| &signature.params[*guard].name) {
        let named = flat.keys().any(|name| is_behind(name, pointer));
        let present = flat.get(pointer).map_or(named, |it| !matches!(it, Json::Null | Json::Bool(false)));
        flat.insert(pointer.clone(), present.into());
    }
    flat
}

/// What a case leaves out is zero, or the nearest that its domain allows.
pub(crate) fn complete(signature: &Signature, values: &mut [Option<Value>]) {
    let mut case: Case = values.iter().map(|value| value.clone().unwrap_or_default()).collect();
    let mut shape = Shape::new(signature);
    for &(index, _) in &signature.repeats {
        shape.ranges[index] = signature.params[index].domain.or(Some(Domain::Int(0, MAX_REPEATS)));
    }
    shape.settle(&mut case);
    for (value, settled) in values.iter_mut().zip(case) {
        value.get_or_insert(settled);
    }
}
