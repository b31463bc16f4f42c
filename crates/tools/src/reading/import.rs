//! Annotations from the files that other tools write: C headers and symbol lists.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use miette::Result;
use target::{Address, Note, Target};

use super::annotate::bad;
use super::some_of;
use crate::Context;

pub(super) fn text_of(context: &Context, file: &str) -> Result<String> {
    let bytes = context.files.read(file)?;
    let text = host::text(&bytes).map_err(|error| bad(format!("in {file}, {error}"), "give a text file"))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The header's text, with what it includes, once it is known to parse. Its prototypes apply to the functions of the
/// same names.
pub(super) fn header(
    context: &Context,
    target: &Target,
    file: &str,
    text: &str,
    limitations: &mut Vec<String>,
) -> Result<String> {
    let mut declarations = target.declarations()?;
    declarations.symbols.clear();
    let whole = declarations
        .read_file(file, text, &|path| text_of(context, path).ok())
        .map_err(|error| bad(format!("in {error}"), "declare it above, or run the header through `cc -E`"))?;
    let passed_over = declarations.passed_over();
    if !passed_over.is_empty() {
        limitations.push(format!("Passed over: {}.", some_of(passed_over.iter().map(String::as_str), 3)));
    }
    let symbols = target.addresses_by_symbol()?;
    let is_annotated = |name: &str| target.annotations.at.values().any(|note| note.name.as_deref() == Some(name));
    let mut absent: Vec<_> = declarations
        .symbols
        .keys()
        .map(String::as_str)
        .filter(|name| !symbols.contains_key(name) && !is_annotated(name))
        .collect();
    absent.sort_unstable();
    if !absent.is_empty() {
        limitations.push(format!(
            "These are declared, and apply once something has their name: {}.",
            some_of(absent.into_iter(), 8)
        ));
    }
    // The line markers of `cc -E` hold paths of the machine that ran it.
    let is_marker =
        |line: &str| line.strip_prefix("# ").is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
    Ok(whole.unwrap_or_else(|| text.split_inclusive('\n').filter(|line| !is_marker(line)).collect()))
}

/// A list with an address and a name on each line, in either order, as `nm`, a linker script or a CSV file has them.
pub(super) fn symbols(
    target: &Target,
    file: &str,
    text: &str,
    limitations: &mut Vec<String>,
) -> Result<BTreeMap<Address, Note>> {
    let mut notes = BTreeMap::new();
    let mut outside = 0;
    let mut repeated = 0;
    let listed = target::parse_symbols(text)
        .map_err(|error| bad(format!("in {file}, {error}"), "write an address with 0x and a name on each line"))?;
    for (address, name) in listed {
        // On ARM, a Thumb function's symbol is one past its address.
        let address = target
            .function_around(address)?
            .filter(|function| function.thumb && function.address.0 + 1 == address.0)
            .map_or(address, |function| function.address);
        if target.region(address).is_none() {
            outside += 1;
        } else if let Entry::Vacant(slot) = notes.entry(address) {
            slot.insert(Note { name: Some(name.to_owned()), ..Note::default() });
        } else {
            repeated += 1;
        }
    }
    if notes.is_empty() {
        return Err(bad(
            format!("{file} names no address in {}", target.name),
            "addresses are virtual, with PE's image base",
        ));
    }
    limitations.extend((outside > 0).then(|| format!("{outside} addresses are outside the file, and were left out.")));
    limitations.extend(
        (repeated > 0)
            .then(|| format!("{repeated} names are for an address that has an earlier one, and were left out.")),
    );
    Ok(notes)
}
