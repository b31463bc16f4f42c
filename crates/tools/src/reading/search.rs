//! `search`: finds text, bytes or a number.

use std::collections::BTreeMap;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, Pattern, Processor, ReferenceKind};

use super::some_of;
use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

pub struct Search;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// Exact text, sought as UTF-8 and UTF-16
    #[arg(long, allow_hyphen_values = true)]
    pub(super) text: Option<String>,
    /// Hex, with ?? for any byte
    #[arg(long)]
    pub(super) bytes: Option<String>,
    /// An integer or a float, such as 0xedb88320 or 0.5
    #[arg(long, allow_hyphen_values = true)]
    pub(super) number: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
struct Hit {
    /// What is in the file and not in memory has none.
    address: Option<Address>,
    form: &'static str,
    /// An offset into a function or named data, or else the section.
    place: String,
    /// The function that it is in, or those that refer to it.
    functions: Vec<String>,
}

#[derive(Serialize)]
pub struct Hits {
    matches: Vec<Hit>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Search {
    type Input = Input;
    type Output = Hits;
    const NAME: &str = "search";
    const DESCRIPTION: &str =
        "Find text, a byte pattern or a number in code and data, with the functions that use each place.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let target = context.open_target(&input.target)?;
        target.preload();
        let patterns = input.patterns(target.summary.machine.processor)?;
        let (places, has_more) = target.search(&patterns)?;
        // Code refers to the start of a string, wherever in it the match is.
        let mut users: BTreeMap<u64, Vec<String>> = BTreeMap::new();
        let start_of = |address: Address| -> Result<u64> {
            Ok(if input.text.is_some() {
                target.string_at(address)?.map_or(address.0, |text| text.address)
            } else {
                address.0
            })
        };
        for (address, _) in &places {
            users.extend([(address.0, Vec::new()), (start_of(*address)?, Vec::new())]);
        }
        for reference in target.references()?.iter().filter(|reference| reference.kind > ReferenceKind::Jump) {
            if let Some(names) = users.get_mut(&reference.to).filter(|names| names.len() < 8) {
                let user = target.function_around(Address(reference.from))?.map(|function| function.name);
                names.extend(user.filter(|name| !names.contains(name)));
            }
        }
        let mut hits = Vec::new();
        for (address, form) in places {
            let section = || target.region(address).map(|region| region.name.clone()).unwrap_or_default();
            let start = if users[&address.0].is_empty() { start_of(address)? } else { address.0 };
            let functions =
                target.function_around(address)?.map_or_else(|| users[&start].clone(), |function| vec![function.name]);
            hits.push(Hit {
                address: Some(address),
                form,
                place: target.label(address)?.unwrap_or_else(section),
                functions,
            });
        }
        // Symbols and debugging information are full of small numbers.
        if input.number.is_none() || hits.is_empty() {
            for (offset, form) in target.search_unloaded(&patterns)? {
                let place = format!("offset {offset:#x} of the file, which is not loaded");
                hits.push(Hit { address: None, form, place, functions: Vec::new() });
            }
        }
        let mut limitations = target.summary.limitations.clone();
        limitations.extend(has_more.then(|| format!("The search stopped at {} matches.", hits.len())));
        limitations.extend(
            (hits.is_empty() && input.number.is_some())
                .then(|| "A number that the code holds in fewer than four bytes, or computes, is not found.".into()),
        );
        let (matches, page) = input.paging.page(context, hits)?;
        Ok(Hits { matches, page, limitations })
    }
}

impl Input {
    pub(super) fn patterns(&self, processor: Processor) -> Result<Vec<Pattern>> {
        match (&self.text, &self.bytes, &self.number) {
            (Some(text), None, None) => Pattern::text(text, processor),
            (None, Some(bytes), None) => Pattern::bytes(bytes),
            (None, None, Some(number)) => Pattern::number(number, processor),
            _ => Err(miette!(
                code = "bad_input",
                help = "give one of text, bytes and number",
                "search needs exactly one thing to look for"
            )),
        }
    }
}

impl Output for Hits {
    fn render(&self) -> String {
        let row = |Hit { address, form, place, functions }: &Hit| {
            let is_inside = functions.iter().all(|function| place.starts_with(function));
            let users = if is_inside {
                String::new()
            } else {
                format!("  used by {}", some_of(functions.iter().map(String::as_str), 8))
            };
            let address = address.map(|address| format!("{address}  ")).unwrap_or_default();
            format!("{address}{form}  {place}{users}\n")
        };
        format!(
            "{} matches\n{}{}",
            self.page.total,
            self.matches.iter().map(row).collect::<String>(),
            self.page.render()
        )
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
