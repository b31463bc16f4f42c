//! `memory`: reads a running process that the user has approved.

mod process;
mod scan;

use miette::{IntoDiagnostic, Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use target::{Address, Annotations, Load, Targets};

use crate::form::{Form, dump};
use crate::{Approval, Audience, Context, Effect, Output, Page, Paging, Tool};
use process::Process;
use scan::{Hit, Scan};

const MOST_BYTES: usize = 64 << 10;
const DEEPEST_CHAIN: usize = 6;

pub struct Memory;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Modules,
    Regions,
    Read,
    Scan,
    Pointers,
    Disassemble,
}

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    #[arg(help = "The process's id")]
    pid: u32,
    #[arg(value_enum, help = "`pointers` finds chains that lead to an address")]
    action: Action,
    /// 0x…, module+0x…, or a chain: 'game+0x40 -> 0x8'. For scan: a value, LOW..HIGH, changed, increased…
    #[arg(allow_negative_numbers = true)]
    at: Option<String>,
    #[arg(long = "as", value_enum, help = "How to read it [default: bytes; i32 for a scan]")]
    #[serde(rename = "as")]
    form: Option<Form>,
    /// Bytes or values to read, or the longest chain
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// An earlier scan's evidence id, to narrow it
    #[arg(long, value_name = "EVIDENCE")]
    within: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip)]
    line: String,
}

/// What a later scan needs of this one.
#[derive(Deserialize, Serialize)]
struct Kept {
    #[serde(rename = "as")]
    form: Form,
    /// The blob of every hit.
    hits: String,
}

#[derive(Serialize)]
pub struct Seen {
    process: Approval,
    /// Each address on the way to the one that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    chain: Vec<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scan: Option<Kept>,
    items: Vec<Item>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Memory {
    type Input = Input;
    type Output = Seen;
    const NAME: &str = "memory";
    const DESCRIPTION: &str = "Read a running Linux process that the user approves. It cannot write.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Seen> {
        let approval = Approval::of_process(input.pid)?;
        context.require(&approval, &format!("process {}", input.pid))?;
        let process = Process::open(input.pid)?;
        // What was opened stays with that program, so one more look settles that it is the approved one.
        if Approval::of_process(input.pid)? != approval {
            return Err(miette!(code = "not_approved", help = "call again", "process {} has changed", input.pid));
        }
        let at = || {
            input
                .at
                .as_deref()
                .ok_or_else(|| miette!(code = "usage", help = "give it after the action", "`at` is missing"))
        };
        let mut limitations = vec!["The process ran on while it was read.".to_owned()];
        let chain = match input.action {
            Action::Read | Action::Pointers | Action::Disassemble => process.follow(at()?)?,
            _ => Vec::new(),
        };
        let address = chain.last().copied().unwrap_or(Address(0));
        let items: Vec<Item> = match input.action {
            Action::Modules => process
                .modules
                .iter()
                .map(|it| item(it, format!("{}-{}  {}  {}", it.base, it.end, it.name, it.path)))
                .collect(),
            Action::Regions => process
                .regions
                .iter()
                .map(|it| item(it, format!("{}-{}  {}  {}", it.start, it.end, it.permissions, it.name)))
                .collect(),
            Action::Read => read(&process, address, input.form.unwrap_or_default(), input.count)?,
            Action::Disassemble => disassemble(context, &process, address)?,
            Action::Pointers => {
                let depth = input.count.unwrap_or(3).min(DEEPEST_CHAIN);
                let (chains, cut) = scan::chains(&process, address, depth, &context.cancel)?;
                let most = scan::LARGEST_OFFSET;
                limitations.push(format!(
                    "Chains have up to {depth} steps of up to {most:#x}. Only one that holds after a restart is real."
                ));
                limitations.extend(cut.then(|| "The search stopped early; there are more chains.".to_owned()));
                chains.into_iter().map(|chain| item(json!({"chain": chain}), chain)).collect()
            }
            Action::Scan => {
                let (form, hits) = search(context, &process, &approval, &input, at()?)?;
                let bytes: Vec<u8> =
                    hits.iter().flat_map(|(at, bits)| [at.to_le_bytes(), bits.to_le_bytes()]).flatten().collect();
                let scan = Some(Kept { form, hits: context.ledger.put_blob(&bytes)? });
                let (shown, page) =
                    input.paging.page(context, hits.iter().map(|hit| Shown(&process, form, *hit)).collect())?;
                let items = shown.iter().map(Shown::item).collect();
                return Ok(Seen { process: approval, chain, scan, items, page, limitations });
            }
        };
        let (items, page) = input.paging.page(context, items)?;
        Ok(Seen { process: approval, chain, scan: None, items, page, limitations })
    }
}

fn item(fields: impl Serialize, line: String) -> Item {
    Item { fields: serde_json::to_value(fields).unwrap_or_default(), line }
}

fn value_at(process: &Process, address: Address, value: Option<Value>) -> Item {
    let place = process.label(address).or_else(|| Some(process.region(address)?.name.clone())).unwrap_or_default();
    let line = format!("{address}  {}{place}", value.as_ref().map(|value| format!("{value}  ")).unwrap_or_default());
    item(json!({"address": address, "value": value, "in": place}), line)
}

/// One of up to a million hits. Only those on the page are described.
struct Shown<'a>(&'a Process, Form, Hit);

impl Shown<'_> {
    fn item(&self) -> Item {
        let Shown(process, form, (address, bits)) = *self;
        let is_number = !matches!(form, Form::Bytes | Form::String | Form::Utf16);
        value_at(process, Address(address), is_number.then(|| form.value(form.width(process.processor), &[bits])))
    }
}

impl Serialize for Shown<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.item().serialize(out)
    }
}

fn read(process: &Process, address: Address, form: Form, count: Option<usize>) -> Result<Vec<Item>> {
    let width = form.width(process.processor);
    let is_text = matches!(form, Form::String | Form::Utf16);
    let count = count.unwrap_or(if is_text {
        1024
    } else if form == Form::Bytes {
        64
    } else {
        1
    });
    let size = count.checked_mul(width).filter(|size| *size <= MOST_BYTES);
    let bytes = process.read(address, size.ok_or_else(|| miette!(code = "too_large", "one read may have 64 KiB"))?)?;
    let units = bytes.chunks_exact(width).map(|unit| process.processor.number(unit));
    let at = |offset: usize| Address(address.0 + offset as u64);
    Ok(if is_text {
        let text: Vec<u64> = units.take_while(|unit| *unit != 0).collect();
        vec![value_at(process, address, Some(form.value(width, &text)))]
    } else if form == Form::Bytes {
        let row = |(row, bytes): (usize, &[u8])| {
            let address = at(16 * row);
            let digits = hex::encode(bytes);
            item(json!({"address": address, "bytes": digits}), dump(address, &digits))
        };
        bytes.chunks(16).enumerate().map(row).collect()
    } else {
        units
            .enumerate()
            .map(|(place, bits)| value_at(process, at(place * width), Some(form.value(width, &[bits]))))
            .collect()
    })
}

fn search(
    context: &Context,
    process: &Process,
    approval: &Approval,
    input: &Input,
    value: &str,
) -> Result<(Form, Vec<Hit>)> {
    let Some(id) = &input.within else {
        let form = input.form.unwrap_or(Form::I32);
        return Ok((form, Scan::new(process, form, value)?.first(&context.cancel)?));
    };
    let evidence = context.ledger.evidence(id)?;
    let is_ours = evidence.tool == Memory::NAME
        && Approval::deserialize(&evidence.output["process"]).is_ok_and(|then| then == *approval);
    let kept = Kept::deserialize(&evidence.output["scan"])
        .ok()
        .filter(|kept| is_ours && input.form.is_none_or(|form| form == kept.form));
    let Kept { form, hits } = kept.ok_or_else(|| {
        miette!(code = "bad_input", help = "begin a new scan", "{id} is not a scan of this process in this form")
    })?;
    let bytes = context.ledger.blob(&hits)?;
    let earlier = bytes
        .as_chunks::<8>()
        .0
        .as_chunks::<2>()
        .0
        .iter()
        .map(|[at, bits]| (u64::from_le_bytes(*at), u64::from_le_bytes(*bits)));
    Ok((form, Scan::new(process, form, value)?.narrow(earlier)))
}

/// The code is copied out and read as a raw image, by the sandboxed reader.
fn disassemble(context: &Context, process: &Process, address: Address) -> Result<Vec<Item>> {
    let folder = tempfile::tempdir().into_diagnostic()?;
    let image = folder.path().join("code");
    std::fs::write(&image, process.read(address, MOST_BYTES / 4)?).into_diagnostic()?;
    let load = Load { processor: Some(process.processor), base: Some(address) };
    let targets = Targets::new(context.sandboxes.clone(), folder.path().into());
    let target =
        targets.open_with(&image, Annotations { load, ..Annotations::default() }, context.on_progress.clone())?;
    let instructions = target.disassemble(&target.function(&address.to_string())?)?;
    Ok(instructions.iter().map(|instruction| item(instruction, instruction.to_string())).collect())
}

impl Output for Seen {
    fn render(&self) -> String {
        let way: Vec<_> = self.chain.iter().map(Address::to_string).collect();
        let head = match &self.scan {
            Some(_) => format!("found in {} places\n", self.page.total),
            None if way.len() > 1 => way.join(" -> ") + "\n",
            None if self.items.is_empty() => "none found\n".into(),
            None => String::new(),
        };
        head + &self.items.iter().map(|item| format!("{}\n", item.line.trim_end())).collect::<String>()
            + &self.page.render()
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
