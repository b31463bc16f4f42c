//! Where in the target a contract says that something is.

use std::fmt;

use miette::{Result, miette};
use serde::{Deserialize, Serialize};
use tools::Context;

use crate::probe;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Source {
    /// May be left out when the package has one file.
    pub file: Option<String>,
    /// `0x…`, in machine code.
    pub address: Option<String>,
    /// The first and the last, from 1, in a text file.
    pub lines: Option<[usize; 2]>,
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
        let text = std::fs::read_to_string(context.target(file)?)
            .map_err(|_| miette!("{file} is not text, so it has no lines; cite an address"))?;
        let lines: Vec<&str> = text.lines().collect();
        let cited = first.checked_sub(1).filter(|_| first <= last).and_then(|start| lines.get(start..last));
        let cited =
            cited.ok_or_else(|| miette!("lines {first} to {last} are not in {file}, which has {}", lines.len()))?;
        Ok(Some(cited.join("\n")))
    }

    /// Fails unless all that this names is there.
    pub fn check(&self, context: &Context, files: &[String]) -> Result<()> {
        self.file.as_ref().map(|file| context.target(file)).transpose()?;
        if let Some(address) = self.address()? {
            probe::bytes(context, file_among(self.file.as_ref(), files)?, address, 1)?;
        }
        self.text(context, files).map(drop)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(formatter, " in {file}"))?;
        self.address.iter().try_for_each(|address| write!(formatter, " at {address}"))?;
        self.lines.iter().try_for_each(|[first, last]| write!(formatter, " on lines {first} to {last}"))
    }
}
