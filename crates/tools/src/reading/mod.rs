//! The tools that read a target without running it.

mod addon;
mod annotate;
mod apps;
mod calls;
mod decompile;
mod diff;
mod disassemble;
mod extract;
mod functions;
mod import;
mod inspect;
mod read;
mod search;
mod strings;
mod xrefs;

use miette::{Result, miette};
use regex::{Regex, RegexBuilder};

use apps::Both;
pub(crate) use apps::{Room, clip};

use crate::{Catalog, some_of};

pub(crate) fn register(catalog: &mut Catalog) {
    catalog.add(Both(inspect::Inspect));
    catalog.add(Both(functions::Functions));
    catalog.add(Both(decompile::Decompile));
    catalog.add(Both(disassemble::Disassemble));
    catalog.add(Both(strings::Strings));
    catalog.add(Both(xrefs::Xrefs));
    catalog.add(Both(calls::Calls));
    catalog.add(Both(search::Search));
    catalog.add(Both(read::Read));
    catalog.add(annotate::Annotate);
    catalog.add(Both(diff::Diff));
    catalog.add(extract::Extract);
}

/// The test that a `--match` option stands for.
pub(crate) fn matcher(pattern: Option<&str>) -> Result<impl Fn(&str) -> bool + use<>> {
    let compiled = pattern.map(|pattern| RegexBuilder::new(pattern).case_insensitive(true).build()).transpose();
    let regex: Option<Regex> = compiled.map_err(|error| {
        miette!(
            code = "bad_input",
            help = "put \\ before a literal ( [ . * + ?",
            "the pattern is not a regular expression: {error}"
        )
    })?;
    Ok(move |text: &str| regex.as_ref().is_none_or(|regex| regex.is_match(text)))
}
