//! `xrefs`: what refers to a function, to data or to a string.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, ReferenceKind, Target};

use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

pub struct Xrefs;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// A name, an address or a whole string
    pub(super) to: String,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
struct Use {
    from: Address,
    kind: ReferenceKind,
    to: Address,
    /// The function that `from` is in.
    function: Option<String>,
    /// `from` as an offset into a function, named data or a section.
    place: String,
}

#[derive(Serialize)]
pub struct Uses {
    address: Address,
    references: Vec<Use>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Xrefs {
    type Input = Input;
    type Output = Uses;
    const NAME: &str = "xrefs";
    const DESCRIPTION: &str = "List the code and data that refer to a function, an import, data or a string.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let target = context.open_target(&input.target)?;
        target.preload();
        let address = target.address(&input.to).or_else(|error| string_called(&target, &input.to)?.ok_or(error))?;
        if target.region(address).is_none() {
            return Err(miette!(
                code = "unmapped_address",
                help = "`inspect` lists the sections",
                "{} has nothing at {address}",
                target.name
            ));
        }
        let mut uses = Vec::new();
        for reference in target.references_to(address.0..address.0.saturating_add(target.extent(address)?))? {
            let from = Address(reference.from);
            let section = || target.region(from).map(|region| region.name.clone()).unwrap_or_default();
            let function = target.function_around(from)?.map(|function| function.name);
            uses.push(Use {
                from,
                kind: reference.kind,
                to: Address(reference.to),
                function,
                place: target.label(from)?.unwrap_or_else(section),
            });
        }
        let (references, page) = input.paging.page(context, uses)?;
        let mut limitations = target.summary.limitations.clone();
        limitations
            .extend((page.total == 0).then(|| "An address that is computed at run time leaves no reference.".into()));
        Ok(Uses { address, references, page, limitations })
    }
}

/// Where the string is that `wanted` spells. A part of a string is an error that says so.
fn string_called(target: &Target, wanted: &str) -> Result<Option<Address>> {
    let strings = target.strings()?;
    let found = strings.iter().find(|it| it.text == wanted);
    match (found, strings.iter().find(|it| wanted.contains(' ') && it.text.contains(wanted))) {
        (None, Some(longer)) => Err(miette!(
            code = "unknown_name",
            help = "give that address, or find others with `strings --match`",
            "{wanted:?} is only part of a string, at {}",
            Address(longer.address)
        )),
        _ => Ok(found.map(|it| Address(it.address))),
    }
}

impl Output for Uses {
    fn render(&self) -> String {
        let row = |Use { from, kind, to, place, .. }: &Use| {
            let offset = if *to == self.address { String::new() } else { format!("  (of {to})") };
            format!("{from}  {:<8}{place}{offset}\n", format!("{kind:?}").to_lowercase())
        };
        format!(
            "{} references to {}\n{}{}",
            self.page.total,
            self.address,
            self.references.iter().map(row).collect::<String>(),
            self.page.render()
        )
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
