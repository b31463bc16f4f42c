//! Where in the target a contract says that something is.

use std::fmt;

use miette::{Result, miette};
use serde::{Deserialize, Serialize};
use tools::Context;

use super::app::Within;
use crate::probe;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Source {
    /// May be left out when the package has one file.
    pub file: Option<String>,
    /// `0x…`, in machine code.
    pub address: Option<String>,
    /// The first and the last, from 1, in a text file.
    pub lines: Option<[usize; 2]>,
    /// The id or name of a function or class of an app.
    #[serde(rename = "in", skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// `named`, or else the only one of `files`.
pub fn file_among<'a>(named: Option<&'a String>, files: &'a [String]) -> Result<&'a str> {
    match (named, files) {
        (Some(file), _) | (None, [file]) => Ok(file),
        _ => Err(miette!("it must name its `file`, because the package has several")),
    }
}

impl Source {
    pub fn address(&self) -> Result<Option<u64>> {
        let parse = |text: &String| {
            let address = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
            address.ok_or_else(|| miette!("{text:?} is not an address such as \"0x1a2b\""))
        };
        self.address.as_ref().map(parse).transpose()
    }

    /// The text of the lines, which must all be in the file.
    pub fn text(&self, context: &Context, files: &[String]) -> Result<Option<String>> {
        let Some([first, last]) = self.lines else { return Ok(None) };
        let file = file_among(self.file.as_ref(), files)?;
        // The lines of a binary manifest or of WebAssembly are those that `read` shows.
        let decoded = || context.open_app(file).ok()?.and_then(|app| app.text(&app.single().ok()??).ok()?);
        let text = std::fs::read_to_string(context.target(file)?).ok().filter(|text| !text.contains('\0'));
        let text = text
            .or_else(decoded)
            .ok_or_else(|| miette!("{file} is not text, so it has no lines; cite an address or `in`"))?;
        let lines: Vec<&str> = text.lines().collect();
        let cited = first.checked_sub(1).filter(|_| first <= last).and_then(|start| lines.get(start..last));
        let cited =
            cited.ok_or_else(|| miette!("lines {first} to {last} are not in {file}, which has {}", lines.len()))?;
        Ok(Some(cited.join("\n")))
    }

    /// Fails unless all that this names is there.
    pub fn check(&self, context: &Context, files: &[String]) -> Result<()> {
        self.file.as_ref().map(|file| context.target_hash(file)).transpose()?;
        if let (Some(address), None) = (self.address()?, Within::of(context, files, self, None)?) {
            probe::bytes(context, file_among(self.file.as_ref(), files)?, address, 1)?;
        }
        self.text(context, files).map(drop)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(formatter, " in {file}"))?;
        self.function.iter().try_for_each(|function| write!(formatter, " in {function}"))?;
        self.address.iter().try_for_each(|address| write!(formatter, " at {address}"))?;
        self.lines.iter().try_for_each(|[first, last]| write!(formatter, " on lines {first} to {last}"))
    }
}
