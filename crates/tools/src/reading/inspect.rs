//! `inspect`: what a target is, and where to start.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, Format, Function, Processor, RegionKind};

use super::apps::inspect::{line, row};
use super::{addon, some_of};
use crate::{Audience, Context, Effect, Output, Paging, Tool};

/// The most sections, libraries, imports or exports that are named.
const SHOWN: usize = 40;

pub struct Inspect;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// For an app, all of one of its lists, such as members, types or ipc
    #[arg(long, value_name = "TOPIC")]
    pub(super) list: Option<String>,
    /// With list, a regular expression
    #[arg(long = "match", value_name = "RE", requires = "list")]
    #[serde(rename = "match")]
    pub(super) pattern: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
struct Section {
    name: String,
    kind: RegionKind,
    address: Address,
    size: u64,
}

#[derive(Serialize)]
struct Names {
    total: usize,
    first: Vec<String>,
}

#[derive(Serialize)]
pub struct Overview {
    name: String,
    format: Format,
    kind: String,
    processor: Processor,
    /// Every program of a universal binary.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    processors: Vec<Processor>,
    size: u64,
    sha256: String,
    build_id: Option<String>,
    debug_information: Option<String>,
    base: Address,
    entry: Option<Address>,
    functions: usize,
    named_functions: usize,
    start_at: Vec<Function>,
    libraries: Names,
    imports: Names,
    exports: Names,
    sections: Vec<Section>,
    /// An app inside it, trailing data, or Go's record of its build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    carries: Vec<serde_json::Value>,
    /// What a Node addon gives JavaScript.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    node_exports: Vec<addon::Export>,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Inspect {
    type Input = Input;
    type Output = Overview;
    const NAME: &str = "inspect";
    const DESCRIPTION: &str = "Say what a target is, what is in it and where to start: machine code, a folder or \
        archive, JavaScript or Electron, .NET, Android, JVM or WebAssembly.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let target = context.open_target(&input.target)?;
        if input.list.is_some() {
            let help = "`functions` and `strings` list what it has";
            return Err(miette!(code = "bad_input", help = help, "{} is machine code, and has no lists", target.name));
        }
        let summary = target.summary.clone();
        let functions = target.functions(false, |_| true)?;
        let names = |all: Vec<String>| Names {
            total: all.len(),
            first: all.iter().take(SHOWN).map(|name| name.chars().take(100).collect()).collect(),
        };
        let is_start = |function: &&Function| {
            ["main", "main.main", "WinMain", "DllMain"].contains(&&*function.name)
                || Some(function.address.0) == summary.entry
        };
        let sections = summary.regions.iter().filter(|region| region.kind != RegionKind::Imports);
        let mut limitations = summary.limitations;
        limitations
            .extend((sections.clone().count() > SHOWN).then(|| format!("Only the first {SHOWN} sections are listed.")));
        let carried = context.targets.carried(context.origin(&input.target)?).unwrap_or_else(|error| {
            limitations.push(format!("It is not known what else the file holds: {error}."));
            Vec::new()
        });
        let mut node_exports = addon::exports(&target)?;
        if !node_exports.is_empty() {
            limitations.push(
                "Its Node exports are paired with functions by how the two lie; `xrefs` of a name shows where.".into(),
            );
        }
        node_exports.truncate(2 * SHOWN);
        Ok(Overview {
            carries: carried.iter().map(|fact| row(fact, 2 * SHOWN)).collect(),
            node_exports,
            name: target.name.clone(),
            format: summary.format,
            kind: summary.kind,
            processor: summary.machine.processor,
            processors: summary.processors,
            size: target.size,
            sha256: target.sha256.clone(),
            build_id: summary.build_id,
            debug_information: summary.debug,
            base: Address(summary.base),
            entry: summary.entry.map(Address),
            functions: functions.len(),
            named_functions: functions.iter().filter(|function| !function.name.starts_with("sub_")).count(),
            start_at: functions.iter().filter(is_start).take(4).cloned().collect(),
            libraries: names(summary.libraries),
            imports: names(target.functions(true, |_| true)?.into_iter().map(|import| import.name).collect()),
            exports: names(
                functions.into_iter().filter(|function| function.exported).map(|export| export.name).collect(),
            ),
            sections: sections
                .take(SHOWN)
                .map(|region| Section {
                    name: region.name.chars().take(100).collect(),
                    kind: region.kind,
                    address: Address(region.address),
                    size: region.size,
                })
                .collect(),
            limitations,
        })
    }
}

impl Output for Overview {
    fn render(&self) -> String {
        let Self { name, format, kind, processor, size, sha256, functions, named_functions, .. } = self;
        let mut text = format!("{name}: {format} {kind} for {processor}, {size} bytes\nsha256: {sha256}\n");
        let debug = self.debug_information.as_deref().unwrap_or("none found");
        text += &format!("functions: {functions}, of which {named_functions} have names\ndebug information: {debug}\n");
        for function in &self.start_at {
            text += &format!("start at: {} ({})\n", function.name, function.address);
        }
        for (title, names) in [("libraries", &self.libraries), ("imports", &self.imports), ("exports", &self.exports)] {
            if names.total > 0 {
                let more = if names.total > SHOWN { ", …" } else { "" };
                text += &format!(
                    "{title} ({}): {}{more}\n",
                    names.total,
                    some_of(names.first.iter().map(String::as_str), SHOWN)
                );
            }
        }
        for carried in &self.carries {
            text += &format!("carries: {}", line(carried));
            if let Some(member) = carried["member"].as_str() {
                text += &format!("  read it as '{name}!{member}'\n");
            }
        }
        for addon::Export { name, function, address } in &self.node_exports {
            text += &format!("node export: {name} is {function} ({address})\n");
        }
        text += "sections:\n";
        for Section { name, kind, address, size } in &self.sections {
            text += &format!("  {address:>12} {size:>9}  {:<9}{name}\n", format!("{kind:?}").to_lowercase());
        }
        text
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
