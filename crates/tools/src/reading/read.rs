//! `read`: a target's memory, as bytes or as typed values.

use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use target::{Address, Target};

use crate::{Audience, Context, Effect, Output, Tool};

/// The most bytes or values in one answer to a model, and to the user.
const MOST: [usize; 2] = [1024, 1 << 20];

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Form {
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

pub struct Read;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, or a program or library name
    target: String,
    /// An address or a name
    at: String,
    #[arg(long = "as", value_enum, default_value_t, help = "How to read it")]
    #[serde(default, rename = "as")]
    form: Form,
    /// How many bytes or values
    #[arg(long, value_name = "N")]
    count: Option<usize>,
}

#[derive(Serialize)]
struct Item {
    address: Address,
    value: Value,
    /// The name or text that a pointer leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    points_to: Option<String>,
}

#[derive(Serialize)]
pub struct Contents {
    address: Address,
    /// In hexadecimal.
    bytes: String,
    values: Vec<Item>,
    /// The address after what was read.
    end: Address,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Read {
    type Input = Input;
    type Output = Contents;
    const NAME: &str = "read";
    const DESCRIPTION: &str = "Read memory as the loader leaves it: bytes, numbers, pointers or strings.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let target = context.open_target(&input.target)?;
        let address = target.address(&input.at)?;
        target.read(address, 1)?;
        let room = target.region(address).map_or(0, |region| region.range().end - address.0).min(8 << 20) as usize;
        let processor = target.summary.machine.processor;
        let (form, is_text) = (input.form, matches!(input.form, Form::String | Form::Utf16));
        let width = match form {
            Form::Bytes | Form::U8 | Form::I8 | Form::String => 1,
            Form::U16 | Form::I16 | Form::Utf16 => 2,
            Form::U32 | Form::I32 | Form::F32 => 4,
            Form::U64 | Form::I64 | Form::F64 => 8,
            Form::Pointer => usize::from(processor.word()),
        };
        let wanted = input.count.unwrap_or(if form == Form::Bytes { 64 } else { 1 });
        let most = if context.caller.is_model() { MOST[0] / if form == Form::Bytes { 1 } else { 4 } } else { MOST[1] };
        let mut bytes = target.read(
            address,
            if is_text { room.min(crate::PAGE_BYTES / 4) } else { wanted.min(most).min(room / width) * width },
        )?;
        let (mut values, mut done) = (Vec::new(), 0);
        while form != Form::Bytes && values.len() < wanted.min(most) && done + width <= bytes.len() {
            let units = bytes[done..].chunks_exact(width).map(|unit| processor.number(unit));
            let units: Vec<u64> =
                if is_text { units.take_while(|unit| *unit != 0).collect() } else { units.take(1).collect() };
            let points_to = if form == Form::Pointer { describe(&target, Address(units[0]))? } else { None };
            values.push(Item {
                address: Address(address.0 + done as u64),
                value: value_of(form, width, &units),
                points_to,
            });
            done += width * (units.len() + usize::from(is_text));
        }
        bytes.truncate(if form == Form::Bytes { usize::MAX } else { done });
        let mut limitations = target.summary.limitations.clone();
        let count = if form == Form::Bytes { bytes.len() } else { values.len() };
        if count < wanted && input.count.is_some() || done > bytes.len() {
            limitations.push("Reading stopped early, at the end of the section or of a page; go on from `end`.".into());
        }
        Ok(Contents {
            address,
            end: Address(address.0 + bytes.len() as u64),
            bytes: hex::encode(bytes),
            values,
            limitations,
        })
    }
}

/// One value from its units: a number has one, and text has any number.
fn value_of(form: Form, width: usize, units: &[u64]) -> Value {
    // JSON has no infinity and no NaN, and a float prints best in its own precision.
    let real =
        |text: String| text.parse().ok().and_then(serde_json::Number::from_f64).map_or(text.into(), Value::Number);
    match form {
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

fn describe(target: &Target, address: Address) -> Result<Option<String>> {
    let text = target.string_at(address)?.map(|text| {
        let rest = text.text.get((address.0 - text.address) as usize..).unwrap_or(&text.text);
        format!("{:?}", rest.chars().take(60).collect::<String>())
    });
    Ok(target.label(address)?.or(text))
}

impl Output for Contents {
    fn render(&self) -> String {
        let row = |(place, digits): (usize, &[u8])| {
            let bytes = hex::decode(digits).unwrap_or_default();
            let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let letters: String =
                bytes.iter().map(|byte| if matches!(byte, b' '..=b'~') { char::from(*byte) } else { '.' }).collect();
            format!("{}  {:<47}  {letters}\n", Address(self.address.0 + 16 * place as u64), pairs.join(" "))
        };
        let item = |Item { address, value, points_to }: &Item| {
            let hexadecimal = value.as_u64().filter(|number| *number > 9).map(|number| format!("{number:#x}"));
            format!("{address}  {value}  {}", points_to.clone().or(hexadecimal).unwrap_or_default())
                .trim_end()
                .to_owned()
                + "\n"
        };
        if self.values.is_empty() {
            self.bytes.as_bytes().chunks(32).enumerate().map(row).collect()
        } else {
            self.values.iter().map(item).collect()
        }
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
