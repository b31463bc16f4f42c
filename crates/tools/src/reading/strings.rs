//! `strings`: a target's text, with the functions that use it.

use std::borrow::Cow;

use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, Encoding};

use super::{matcher, some_of};
use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

/// The most users that are named for one string.
const USERS: usize = 8;

pub struct Strings;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// A regular expression; case is ignored
    #[arg(long = "match", value_name = "RE")]
    #[serde(rename = "match")]
    pub(super) pattern: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
struct Found<'a> {
    address: Address,
    encoding: Encoding,
    text: Cow<'a, str>,
    functions: Vec<String>,
}

#[derive(Serialize)]
pub struct Listed {
    strings: Vec<Found<'static>>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Strings {
    type Input = Input;
    type Output = Listed;
    const NAME: &str = "strings";
    const DESCRIPTION: &str = "List UTF-8 and UTF-16 strings, with the functions that use each.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let accepts = matcher(input.pattern.as_deref())?;
        let target = context.open_target(&input.target)?;
        target.preload();
        let matching: Vec<_> = target.strings()?.iter().filter(|text| accepts(&text.text)).collect();
        // Users are looked up only for the strings that can fit the page.
        let start = input.paging.start(matching.len())?;
        let most =
            if input.paging.limit.is_none() || context.caller.is_model() { crate::PAGE_BYTES / 32 } else { usize::MAX };
        let mut users = target.users_of(&matching[start..matching.len().min(start.saturating_add(most))])?.into_iter();
        let found = matching.iter().enumerate().map(|(place, text)| {
            let mut functions = if place < start { Vec::new() } else { users.next().unwrap_or_default() };
            if functions.len() > USERS + 1 {
                let more = functions.split_off(USERS).len();
                functions.push(format!("({more} more: see xrefs)"));
            }
            Found {
                address: Address(text.address),
                encoding: text.encoding,
                text: Cow::Borrowed(&text.text),
                functions,
            }
        });
        let (found, page) = input.paging.page(context, found.collect())?;
        let strings = found
            .into_iter()
            .map(|Found { address, encoding, text, functions }| Found {
                address,
                encoding,
                text: text.into_owned().into(),
                functions,
            })
            .collect();
        Ok(Listed { strings, page, limitations: target.summary.limitations.clone() })
    }
}

impl Output for Listed {
    fn render(&self) -> String {
        if self.page.total == 0 {
            return "no strings\n".into();
        }
        let row = |Found { address, encoding, text, functions }: &Found| {
            let users = some_of(functions.iter().map(String::as_str), USERS + 1);
            let wide = if *encoding == Encoding::Utf16 { "u" } else { "" };
            format!("{address}  {wide}{text:?}{}{users}\n", if users.is_empty() { "" } else { "  used by " })
        };
        self.strings.iter().map(row).collect::<String>() + &self.page.render()
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
