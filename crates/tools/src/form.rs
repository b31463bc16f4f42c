//! The ways in which memory can be read, of a file or of a process.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use target::{Address, Processor};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    #[default]
    Bytes,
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
    Pointer,
    String,
    Utf16,
}

impl Form {
    /// The bytes in one number, or in one unit of text.
    pub fn width(self, processor: Processor) -> usize {
        match self {
            Form::Bytes | Form::U8 | Form::I8 | Form::String => 1,
            Form::U16 | Form::I16 | Form::Utf16 => 2,
            Form::U32 | Form::I32 | Form::F32 => 4,
            Form::U64 | Form::I64 | Form::F64 => 8,
            Form::Pointer => usize::from(processor.word()),
        }
    }

    /// One value from its units: a number has one, and text has any number.
    pub fn value(self, width: usize, units: &[u64]) -> Value {
        // JSON has no infinity and no NaN, and a float prints best in its own precision.
        let real =
            |text: String| text.parse().ok().and_then(serde_json::Number::from_f64).map_or(text.into(), Value::Number);
        match self {
            Form::String => String::from_utf8_lossy(&units.iter().map(|unit| *unit as u8).collect::<Vec<_>>()).into(),
            Form::Utf16 => String::from_utf16_lossy(&units.iter().map(|unit| *unit as u16).collect::<Vec<_>>()).into(),
            Form::I8 | Form::I16 | Form::I32 | Form::I64 => {
                ((units[0] << (64 - 8 * width)).cast_signed() >> (64 - 8 * width)).into()
            }
            Form::F32 => real(format!("{:?}", f32::from_bits(units[0] as u32))),
            Form::F64 => real(format!("{:?}", f64::from_bits(units[0]))),
            Form::Pointer => Address(units[0]).to_string().into(),
            _ => units[0].into(),
        }
    }
}

/// Bytes, given in hexadecimal, as rows of sixteen with their letters.
pub(crate) fn dump(start: Address, digits: &str) -> String {
    let row = |(place, bytes): (usize, &[u8])| {
        let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let letters: String =
            bytes.iter().map(|byte| if matches!(byte, b' '..=b'~') { char::from(*byte) } else { '.' }).collect();
        format!("{}  {:<47}  {letters}\n", Address(start.0 + 16 * place as u64), pairs.join(" "))
    };
    hex::decode(digits).unwrap_or_default().chunks(16).enumerate().map(row).collect()
}
