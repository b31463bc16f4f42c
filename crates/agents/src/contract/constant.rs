//! A constant in a contract, and the check that its bytes are at its source.

use std::sync::LazyLock;

use miette::{Result, miette};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::{Context, Form};

use super::app::Within;
use super::plain;
use super::source::{Source, file_among};
use crate::{probe, wording};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Constant {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<Form>,
    /// One value, or an array of them for a table.
    pub value: Value,
    #[serde(flatten)]
    pub source: Source,
    /// Worked out rather than read, and so not checked.
    #[serde(default)]
    pub estimated: bool,
}

fn is_text(form: Form) -> bool {
    matches!(form, Form::String | Form::Utf16)
}

fn is_signed(form: Form) -> bool {
    matches!(form, Form::I8 | Form::I16 | Form::I32 | Form::I64)
}

fn low_bits(number: i128, width: usize) -> u64 {
    number.rem_euclid(1 << (8 * width)) as u64
}

/// One value as units of `width` bytes. Text has its terminating NUL, and bytes are written in hex.
fn encode(form: Form, width: usize, value: &Value) -> Option<Vec<u64>> {
    let text = plain(value);
    let units: Vec<u64> = match form {
        Form::String => text.bytes().chain([0]).map(u64::from).collect(),
        Form::Utf16 => text.encode_utf16().chain([0]).map(u64::from).collect(),
        Form::Bytes => hex::decode(text.replace(' ', "")).ok()?.into_iter().map(u64::from).collect(),
        Form::F32 => vec![text.parse::<f32>().ok()?.to_bits().into()],
        Form::F64 => vec![text.parse::<f64>().ok()?.to_bits()],
        _ => {
            let low = if is_signed(form) { -(1_i128 << (8 * width - 1)) } else { 0 };
            // A signed value may also be written as its bits.
            vec![low_bits(integer(&text).filter(|number| (low..1 << (8 * width)).contains(number))?, width)]
        }
    };
    (!units.is_empty()).then_some(units)
}

fn decode(form: Form, width: usize, units: &[u64]) -> String {
    match (form, units) {
        (_, []) => "nothing".into(),
        (Form::Bytes, _) => units.iter().map(|byte| format!("{byte:02x}")).collect(),
        (Form::U8 | Form::U16 | Form::U32 | Form::U64, [bits]) => format!("{bits} ({bits:#x})"),
        _ => form.value(width, units).to_string(),
    }
}

/// Integers are compared as such, since a float cannot tell large ones apart.
fn is_same_number(one: &str, other: &str) -> bool {
    integer(one).zip(integer(other)).map_or_else(|| real(one) == real(other), |(one, other)| one == other)
}

fn real(text: &str) -> Option<f64> {
    integer(text).map(|whole| whole as f64).or_else(|| text.parse().ok())
}

fn integer(text: &str) -> Option<i128> {
    let text = text.trim().to_ascii_lowercase();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.as_str()), |digits| (-1, digits));
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    Some(sign * i128::from(magnitude.ok()?))
}

/// The numbers that are written in an instruction or a line of source.
fn numbers(text: &str) -> impl Iterator<Item = &str> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| wording::pattern(r"-?\b(0[xX][0-9a-fA-F]+|\d+(\.\d+)?([eE][-+]?\d+)?)"));
    NUMBER.find_iter(text).map(|found| found.as_str())
}

impl Constant {
    pub fn describe(&self) -> String {
        format!(
            "{} = {:.400}{}{}",
            self.name,
            self.value.to_string(),
            self.source,
            if self.estimated { " (estimated)" } else { "" }
        )
    }

    fn values(&self) -> &[Value] {
        self.value.as_array().map_or(std::slice::from_ref(&self.value), Vec::as_slice)
    }

    pub fn check(&self, context: &Context, files: &[String]) -> Result<()> {
        self.source.check(context, files)?;
        match (self.source.address()?, self.source.text(context, files)?) {
            _ if self.estimated => Ok(()),
            _ if self.values().is_empty() => Err(miette!("it has no value")),
            _ if let Some(within) = Within::of(context, files, &self.source, None)? => self.check_within(&within),
            (Some(address), _) => self.check_at(context, file_among(self.source.file.as_ref(), files)?, address),
            (None, Some(text)) => self.check_in(&text),
            (None, None) => Err(miette!("it needs an `address`, `lines` or `in`, or else \"estimated\": true")),
        }
    }

    fn check_within(&self, within: &Within) -> Result<()> {
        for value in self.values() {
            let is_text = self.kind.map_or(value.is_string() && integer(&plain(value)).is_none(), is_text);
            if !within.uses(&plain(value), is_text)? {
                return Err(miette!("{value} is not in the code of {}; `search` finds where it is", within.name()?));
            }
        }
        Ok(())
    }

    fn check_in(&self, text: &str) -> Result<()> {
        let is_there = |cited: &str| match real(cited).filter(|_| !self.kind.is_some_and(is_text)) {
            Some(_) => numbers(text).any(|number| is_same_number(number, cited)),
            None => text.contains(cited),
        };
        let missing = self.values().iter().find(|value| !is_there(&plain(value)));
        missing.map_or(Ok(()), |value| Err(miette!("{value} is not on those lines, which read: {text:.300}")))
    }

    fn check_at(&self, context: &Context, file: &str, address: u64) -> Result<()> {
        let form = self.kind.ok_or_else(|| miette!("it needs a `type`"))?;
        let processor = probe::processor(context, file)?;
        let width = form.width(processor);
        let encode = |value| encode(form, width, value).ok_or_else(|| miette!("{value} is not a value of its type"));
        let cited = self.values().iter().map(encode).collect::<Result<Vec<_>>>()?;
        let stored = probe::bytes(context, file, address, width * cited.iter().map(Vec::len).sum::<usize>())?;
        let mut stored = stored.chunks_exact(width).map(|unit| processor.number(unit));
        let is_one_number = cited.len() == 1 && !is_text(form) && form != Form::Bytes;
        for (index, units) in cited.iter().enumerate() {
            let real: Vec<u64> = stored.by_ref().take(units.len()).collect();
            if real == *units {
                continue;
            }
            if is_one_number && let Some(instruction) = probe::instruction(context, file, address) {
                let holds = |number: i128| low_bits(number, width) == units[0] && is_extension(number, width);
                if numbers(&instruction).filter_map(integer).any(holds) {
                    return Ok(());
                }
                return Err(miette!(
                    "{} is not an operand of the instruction at {address:#x}, which is `{instruction}`. Cite the \
                     instruction or the data that holds it, or mark it estimated",
                    self.value
                ));
            }
            let which = if cited.len() > 1 { format!("element {index} ") } else { String::new() };
            let value = &self.values()[index];
            let real = decode(form, width, &real);
            return Err(miette!("{which}is cited as {value}, but the bytes at {address:#x} say {real}"));
        }
        Ok(())
    }
}

/// Whether `number` is its own low `width` bytes, extended with zeros or with the sign.
fn is_extension(number: i128, width: usize) -> bool {
    let unsigned = (0..1 << (8 * width)).contains(&number);
    let signed = |number: i128| (-(1 << (8 * width - 1))..0).contains(&number);
    unsigned || signed(number) || signed(number - (1 << 32)) || signed(number - (1 << 64))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_reads_back_from_its_own_report() {
        use Form::{F32, F64, I8, I16, I32, I64, Pointer, U8, U16, U32, U64};
        for (seed, form) in
            (0..2000_u64).zip([U8, U16, U32, U64, I8, I16, I32, I64, F32, F64, Pointer].into_iter().cycle())
        {
            let width = form.width(target::Processor::X86);
            let bits = low_bits(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).into(), width);
            let report = decode(form, width, &[bits]).replace('"', "");
            if report != "NaN" {
                assert_eq!(
                    encode(form, width, &json!(report.split(' ').next())),
                    Some(vec![bits]),
                    "{form:?} {report}"
                );
            }
        }
    }

    #[test]
    fn a_large_integer_in_source_must_be_right_to_its_last_digit() {
        let holds = |value: Value| {
            let constant = Constant::deserialize(json!({"name": "basis", "value": value})).unwrap();
            constant.check_in("hash = 0xcbf29ce484222325n * 2.0;").is_ok()
        };
        assert!(holds(json!(14695981039346656037_u64)) && holds(json!(2)));
        assert!(!holds(json!(14695981039346656038_u64)));
    }

    #[test]
    fn a_value_is_never_cut_to_fit() {
        assert_eq!(encode(Form::U8, 1, &json!(256)), None);
        assert_eq!(encode(Form::U32, 4, &json!(-1)), None);
        assert!(is_extension(0xffff_fff0, 1) && !is_extension(0xfff1, 1));
    }
}
