//! A constant in a contract, and the check that its bytes are at its source.

use std::sync::LazyLock;

use miette::{Result, miette};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::Context;

use super::app::Within;
use super::source::{Source, file_among};
use crate::{probe, wording};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Constant {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    /// One value, or an array of them for a table.
    pub value: Value,
    #[serde(flatten)]
    pub source: Source,
    /// Worked out rather than read, and so not checked.
    #[serde(default)]
    pub estimated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    /// With its terminating NUL.
    String,
    /// Written in hex.
    Bytes,
}

impl Kind {
    /// In bytes, for a number.
    fn width(self) -> Option<usize> {
        match self {
            Kind::U8 | Kind::I8 => Some(1),
            Kind::U16 | Kind::I16 => Some(2),
            Kind::U32 | Kind::I32 | Kind::F32 => Some(4),
            Kind::U64 | Kind::I64 | Kind::F64 => Some(8),
            Kind::String | Kind::Bytes => None,
        }
    }

    fn is_signed(self) -> bool {
        matches!(self, Kind::I8 | Kind::I16 | Kind::I32 | Kind::I64)
    }

    /// The bytes of one value; little-endian for a number.
    fn encode(self, value: &Value) -> Option<Vec<u8>> {
        let text = plain(value);
        match self {
            Kind::String => Some([text.as_bytes(), &[0]].concat()),
            Kind::Bytes => hex::decode(text.replace(' ', "")).ok().filter(|bytes| !bytes.is_empty()),
            Kind::F32 => Some(text.parse::<f32>().ok()?.to_le_bytes().into()),
            Kind::F64 => Some(text.parse::<f64>().ok()?.to_le_bytes().into()),
            _ => {
                let (number, width) = (integer(&text)?, self.width()?);
                let low = if self.is_signed() { -(1_i128 << (8 * width - 1)) } else { 0 };
                // A signed value may also be written as its bits.
                (low..1 << (8 * width)).contains(&number).then(|| number.to_le_bytes()[..width].into())
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        let bits = bytes.iter().take(8).rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        match self {
            Kind::String => format!("{:?}", String::from_utf8_lossy(bytes)),
            Kind::Bytes => hex::encode(bytes),
            Kind::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            Kind::F64 => format!("{:?}", f64::from_bits(bits)),
            _ if self.is_signed() => (((bits << (64 - 8 * bytes.len())) as i64) >> (64 - 8 * bytes.len())).to_string(),
            _ => format!("{bits} ({bits:#x})"),
        }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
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
            let is_text =
                self.kind.map_or(value.is_string() && integer(&plain(value)).is_none(), |kind| kind == Kind::String);
            if !within.uses(&plain(value), is_text)? {
                return Err(miette!("{value} is not in the code of {}; `search` finds where it is", within.name()?));
            }
        }
        Ok(())
    }

    fn check_in(&self, text: &str) -> Result<()> {
        let real = |text: &str| integer(text).map(|whole| whole as f64).or_else(|| text.parse().ok());
        let missing =
            self.values().iter().find(|value| match real(&plain(value)).filter(|_| self.kind != Some(Kind::String)) {
                Some(cited) => !numbers(text).any(|number| real(number) == Some(cited)),
                None => !text.contains(&plain(value)),
            });
        missing.map_or(Ok(()), |value| Err(miette!("{value} is not on those lines, which read: {text:.300}")))
    }

    fn check_at(&self, context: &Context, file: &str, address: u64) -> Result<()> {
        let kind = self.kind.ok_or_else(|| miette!("it needs a `type`"))?;
        let encode = |value| kind.encode(value).ok_or_else(|| miette!("{value} is not a value of its type"));
        let cited = self.values().iter().map(encode).collect::<Result<Vec<_>>>()?;
        let stored = probe::bytes(context, file, address, cited.iter().map(Vec::len).sum())?;
        let reversed = kind.width().is_some() && probe::is_big_endian(context, file)?;
        let mut rest = stored.as_slice();
        for (index, bytes) in cited.iter().enumerate() {
            let mut real = rest.split_off(..bytes.len()).unwrap_or_default().to_vec();
            if reversed {
                real.reverse();
            }
            if real == *bytes {
                continue;
            }
            if let ([_], Some(width), Some(instruction)) =
                (&cited[..], kind.width(), probe::instruction(context, file, address))
            {
                let holds = |number: i128| number.to_le_bytes()[..width] == bytes[..] && is_extension(number, width);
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
            let (value, real) = (&self.values()[index], kind.decode(&real));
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
        let kinds = [
            Kind::U8,
            Kind::U16,
            Kind::U32,
            Kind::U64,
            Kind::I8,
            Kind::I16,
            Kind::I32,
            Kind::I64,
            Kind::F32,
            Kind::F64,
        ];
        for (seed, kind) in (0..2000_u64).zip(kinds.iter().cycle()) {
            let bytes = &seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()[..kind.width().unwrap()];
            let report = kind.decode(bytes);
            if report != "NaN" {
                assert_eq!(kind.encode(&json!(report.split(' ').next())).as_deref(), Some(bytes), "{kind:?} {report}");
            }
        }
    }

    #[test]
    fn a_value_is_never_cut_to_fit() {
        assert_eq!(Kind::U8.encode(&json!(256)), None);
        assert_eq!(Kind::U32.encode(&json!(-1)), None);
        assert!(is_extension(0xffff_fff0, 1) && !is_extension(0xfff1, 1));
    }
}
