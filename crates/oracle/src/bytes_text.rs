//! Bytes as people read and type them in JSON: text, hex, or runs of either.

use serde::Deserialize;
use serde_json::{Value as Json, json};

/// A shorter run of one byte is easier to read written out.
const LONG_RUN: usize = 32;
const MAX_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelt {
    hex: Option<String>,
    text: Option<String>,
    zeros: Option<usize>,
    parts: Option<Vec<Json>>,
    repeat: Option<usize>,
}

/// A string, or an object with one of `hex`, `text`, `zeros` and `parts`, and perhaps `repeat`.
pub(crate) fn read(json: &Json) -> Result<Vec<u8>, String> {
    let too_long = || "it is over the limit of 32 MiB".to_owned();
    let spelt = match json {
        Json::String(text) => return Ok(text.clone().into_bytes()),
        Json::Object(_) => Spelt::deserialize(json).map_err(|error| error.to_string())?,
        _ => return Err(format!("{json} is not bytes; write \"text\" or {{\"hex\": \"00ff\"}}")),
    };
    let once = match (spelt.hex, spelt.text, spelt.zeros, spelt.parts) {
        (Some(digits), None, None, None) => {
            let words = digits.split_whitespace().map(|word| word.trim_start_matches("0x").trim_start_matches("0X"));
            hex::decode(words.collect::<String>()).map_err(|error| format!("bad hex: {error}"))?
        }
        (None, Some(text), None, None) => text.into_bytes(),
        (None, None, Some(count), None) => (count <= MAX_BYTES).then(|| vec![0; count]).ok_or_else(too_long)?,
        (None, None, None, Some(parts)) => parts.iter().try_fold(Vec::new(), |mut all, part| {
            all.extend(read(part)?);
            if all.len() > MAX_BYTES { Err(too_long()) } else { Ok(all) }
        })?,
        _ => return Err("give exactly one of hex, text, zeros and parts".into()),
    };
    let times = spelt.repeat.unwrap_or(1);
    if once.len().saturating_mul(times) > MAX_BYTES { Err(too_long()) } else { Ok(once.repeat(times)) }
}

/// Whether it is an object that spells bytes.
pub(crate) fn is_spelling(json: &Json) -> bool {
    let forms = ["hex", "text", "zeros", "parts"].iter().filter(|form| json.get(form).is_some()).count();
    forms == 1 && Spelt::deserialize(json).is_ok()
}

/// About how many bytes all the spellings within `json` stand for. It makes none of them.
pub(crate) fn size(json: &Json) -> usize {
    let count = |key: &str| json[key].as_u64().map(|count| count as usize);
    match json {
        Json::String(text) => text.len(),
        Json::Array(items) => items.iter().map(size).fold(0, usize::saturating_add),
        Json::Object(_) if is_spelling(json) => {
            let once = count("zeros")
                .unwrap_or(size(&json["hex"]) / 2 + size(&json["text"]).saturating_add(size(&json["parts"])));
            // What is longer is refused, or is no spelling: a function may have parameters of these names.
            Some(once.saturating_mul(count("repeat").unwrap_or(1))).filter(|size| *size <= MAX_BYTES).unwrap_or(0)
        }
        Json::Object(fields) => fields.values().map(size).fold(0, usize::saturating_add),
        _ => 0,
    }
}

/// The most readable spelling: a string where the bytes are plain text, else hex.
pub(crate) fn write(bytes: &[u8]) -> Json {
    let plain = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) if text.chars().all(|c| matches!(c, ' '..='~' | '\n' | '\t')) => json!(text),
        _ => json!({ "hex": hex::encode(bytes) }),
    };
    // One wide element, many times over.
    for size in [2, 4, 8].into_iter().filter(|size| bytes.len() >= size * LONG_RUN && bytes.len().is_multiple_of(*size))
    {
        if bytes[1..size].iter().any(|byte| *byte != bytes[0]) && bytes[size..] == bytes[..bytes.len() - size] {
            return json!({ "hex": hex::encode(&bytes[..size]), "repeat": bytes.len() / size });
        }
    }
    let mut parts = Vec::new();
    let mut from = 0;
    let mut at = 0;
    for run in bytes.chunk_by(|a, b| a == b) {
        if run.len() >= LONG_RUN {
            parts.extend((from < at).then(|| plain(&bytes[from..at])));
            parts.push(json!({ "hex": hex::encode(&run[..1]), "repeat": run.len() }));
            from = at + run.len();
        }
        at += run.len();
    }
    parts.extend((from < at || parts.is_empty()).then(|| plain(&bytes[from..])));
    if parts.len() == 1 { parts.remove(0) } else { json!({ "parts": parts }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_read_back_as_written() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let runs = rng.usize(..6);
            let bytes: Vec<u8> = (0..runs).flat_map(|_| vec![rng.u8(..); [1, 2, 31, 32, 90][rng.usize(..5)]]).collect();
            assert_eq!(read(&write(&bytes)), Ok(bytes));
        }
    }

    #[test]
    fn hex_reads_the_same_however_it_is_typed() {
        for digits in ["00abff", "00ABFF", "00 ab Ff", "0x00 0XAB 0xff"] {
            assert_eq!(read(&json!({ "hex": digits })), Ok(vec![0, 0xab, 0xff]));
        }
    }
}
