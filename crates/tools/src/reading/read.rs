//! `read`: a target's memory, as bytes or as typed values.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use target::{Address, Target};

use crate::form::{Form, dump};
use crate::{Audience, Context, Effect, Output, Tool};

/// The most bytes or values in one answer to a model, and to the user.
const MOST: [usize; 2] = [1024, 1 << 20];

pub struct Read;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// An address or a name. In an app, a member, with :LINE[:COLUMN] or :0xOFFSET to start from
    pub(super) at: Option<String>,
    #[arg(long = "as", value_enum, default_value_t, help = "How to read it")]
    #[serde(default, rename = "as")]
    pub(super) form: Form,
    /// How many bytes or values
    #[arg(long, value_name = "N")]
    pub(super) count: Option<usize>,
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
    const DESCRIPTION: &str =
        "Read memory as the loader leaves it: bytes, numbers, pointers or strings. Or an app's file.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let target = context.open_target(&input.target)?;
        let address = target.address(input.at.as_deref().ok_or_else(|| {
            miette!(
                code = "usage",
                help = "give an address or a name",
                "{} is machine code: say where to read",
                target.name
            )
        })?)?;
        target.read(address, 1)?;
        let room = target.region(address).map_or(0, |region| region.range().end - address.0).min(8 << 20) as usize;
        let processor = target.summary.machine.processor;
        let form = input.form;
        let is_text = matches!(input.form, Form::String | Form::Utf16);
        let width = form.width(processor);
        let wanted = input.count.unwrap_or(if form == Form::Bytes { 64 } else { 1 });
        let most = if context.caller.is_model() { MOST[0] / if form == Form::Bytes { 1 } else { 4 } } else { MOST[1] };
        let mut bytes = target.read(
            address,
            if is_text { room.min(crate::PAGE_BYTES / 4) } else { wanted.min(most).min(room / width) * width },
        )?;
        let mut values = Vec::new();
        let mut done = 0;
        while form != Form::Bytes && values.len() < wanted.min(most) && done + width <= bytes.len() {
            let units = bytes[done..].chunks_exact(width).map(|unit| processor.number(unit));
            let units: Vec<u64> =
                if is_text { units.take_while(|unit| *unit != 0).collect() } else { units.take(1).collect() };
            let points_to = if form == Form::Pointer { describe(&target, Address(units[0]))? } else { None };
            values.push(Item {
                address: Address(address.0 + done as u64),
                value: form.value(width, &units),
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

fn describe(target: &Target, address: Address) -> Result<Option<String>> {
    let text = target.string_at(address)?.map(|text| {
        let rest = text.text.get((address.0 - text.address) as usize..).unwrap_or(&text.text);
        format!("{:?}", rest.chars().take(60).collect::<String>())
    });
    Ok(target.label(address)?.or(text))
}

impl Output for Contents {
    fn render(&self) -> String {
        let item = |Item { address, value, points_to }: &Item| {
            let hexadecimal = value.as_u64().filter(|number| *number > 9).map(|number| format!("{number:#x}"));
            format!("{address}  {value}  {}", points_to.clone().or(hexadecimal).unwrap_or_default())
                .trim_end()
                .to_owned()
                + "\n"
        };
        if self.values.is_empty() { dump(self.address, &self.bytes) } else { self.values.iter().map(item).collect() }
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
