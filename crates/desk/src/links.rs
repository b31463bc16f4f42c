//! References that can be followed. Each leads to one function, by its id, and to a place in it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use miette::Result;
use serde::Deserialize;
use target::formats::ReferenceKind;
use target::{Address, App, Target};

use crate::browser::StringRow;
use crate::naming::{FunctionRow, word_for};

/// So much of a string is enough to find its line.
const SOUGHT_CHARACTERS: usize = 40;

/// A function, and what to show in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// As [`crate::Desk::function`] takes it.
    pub function: String,
    /// An address, an offset in bytecode, or `line:column` in a script. Empty for the function's start.
    pub at: String,
    /// What the line holds, if the source spells it out. It has a line for each spelling.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub label: String,
    /// Where that is, or how it refers.
    pub remark: String,
    /// `None` for a pointer in data.
    pub place: Option<Place>,
}

#[derive(Clone, Debug)]
pub struct Callee {
    pub link: Link,
    /// As the source calls it.
    pub word: String,
    /// Where the calls are, each in the form of [`Place::at`].
    pub(crate) calls: Vec<String>,
}

impl Place {
    pub fn start_of(function: &str) -> Place {
        Place { function: function.to_owned(), ..Place::default() }
    }
}

impl Link {
    fn to(function: &FunctionRow, at: String, text: &str) -> Link {
        let place = Place { function: function.id.clone(), at, text: text.to_owned() };
        Link { label: function.title(), remark: function.whereabouts.clone(), place: Some(place) }
    }
}

impl Callee {
    fn of(function: &FunctionRow, calls: Vec<String>) -> Callee {
        Callee { link: Link::to(function, String::new(), ""), word: word_for(&function.name).to_owned(), calls }
    }
}

/// The longest part of a string that every language spells as it is.
fn sought(text: &str) -> String {
    let is_escaped = |letter: char| !(' '..='~').contains(&letter) || "\"'\\`".contains(letter);
    let part = text.split(is_escaped).max_by_key(|part| part.len()).unwrap_or_default();
    format!("{part:.SOUGHT_CHARACTERS$}")
}

/// For each range, the addresses that refer into it. The ranges do not overlap.
fn referrers(target: &Target, ranges: &[Range<u64>]) -> Result<Vec<Vec<u64>>> {
    let starts: BTreeMap<u64, usize> = ranges.iter().enumerate().map(|(place, range)| (range.start, place)).collect();
    let span = starts.keys().next().copied().unwrap_or(0)..ranges.iter().map(|range| range.end).max().unwrap_or(0);
    let mut found = vec![Vec::new(); ranges.len()];
    for reference in target.references_to(span)? {
        if let Some((_, place)) = starts.range(..=reference.to).next_back()
            && ranges[*place].contains(&reference.to)
        {
            found[*place].push(reference.from);
        }
    }
    Ok(found)
}

/// The uses of each range: in code, in data, and in the code that reads that data. `texts` has what each is called.
fn native_uses(target: &Target, ranges: &[Range<u64>], texts: &[String]) -> Result<Vec<Vec<Link>>> {
    let in_code = |from: u64, text: &str| -> Result<Option<Link>> {
        let Some(function) = target.function_around(Address(from))? else { return Ok(None) };
        let link = Link::to(&FunctionRow::native(&function), Address(from).to_string(), text);
        Ok(Some(Link { remark: format!("+{:#x}", from - function.address.0), ..link }))
    };
    let mut uses = vec![Vec::new(); ranges.len()];
    let mut slots = Vec::new();
    let mut owners = Vec::new();
    for (place, referrers) in referrers(target, ranges)?.into_iter().enumerate() {
        for from in referrers {
            if let Some(link) = in_code(from, &texts[place])? {
                uses[place].push(link);
                continue;
            }
            let section = target.region(Address(from)).map(|region| region.name.clone());
            let holder = target.label(Address(from))?.or(section).unwrap_or_default();
            uses[place].push(Link { label: holder, remark: format!("pointer at {}", Address(from)), place: None });
            slots.push(from..from.saturating_add(1));
            owners.push(place);
        }
    }
    for (place, readers) in owners.into_iter().zip(referrers(target, &slots)?) {
        for from in readers {
            let link = in_code(from, "")?;
            uses[place].extend(link.map(|link| Link { remark: format!("{} by a pointer", link.remark), ..link }));
        }
    }
    Ok(uses)
}

pub(crate) fn add_uses(target: &Target, rows: &mut [StringRow]) -> Result<()> {
    let mut ranges = Vec::new();
    for row in rows.iter() {
        let start = row.address.as_ref().and_then(|address| address.parse::<Address>().ok()).map_or(0, |at| at.0);
        let size = target.string_at(Address(start))?.map_or(0, |text| text.size);
        ranges.push(start..start.saturating_add(size.into()));
    }
    // Where the decompiler does not quote a string, it makes a name of its address.
    let spellings = |(row, range): (&StringRow, &Range<u64>)| format!("{}\ndata_{:x}", sought(&row.text), range.start);
    let texts: Vec<String> = rows.iter().zip(&ranges).map(spellings).collect();
    for (row, uses) in rows.iter_mut().zip(native_uses(target, &ranges, &texts)?) {
        row.uses = uses;
    }
    Ok(())
}

pub(crate) fn native_callers(target: &Target, function: &target::Function) -> Result<Vec<Link>> {
    let start = function.address.0;
    let range = start..start.saturating_add(1);
    Ok(native_uses(target, std::slice::from_ref(&range), &[word_for(&function.name).to_owned()])?.concat())
}

pub(crate) fn native_callees(target: &Target, function: &target::Function) -> Result<Vec<Callee>> {
    let own = target.references_from(function.address.0..function.address.0.saturating_add(function.size))?;
    let callee = |callee: &target::Function| {
        let calls = own.iter().filter(|reference| reference.to == callee.address.0);
        Callee::of(&FunctionRow::native(callee), calls.map(|call| Address(call.from).to_string()).collect())
    };
    Ok(target.callees(function)?.iter().map(callee).collect())
}

pub(crate) fn add_uses_in_app(app: &App, rows: &mut [StringRow]) -> Result<()> {
    /// A list gives only the start of a string that is longer than this.
    const CUT_BYTES: usize = 1900;
    let code = app.code()?;
    let whole: HashMap<&str, usize> = rows.iter().enumerate().rev().map(|(row, it)| (it.text.as_str(), row)).collect();
    let mut listed: HashMap<u32, usize> = HashMap::new();
    for (word, text) in (0..).zip(&code.words) {
        let mut row = whole.get(text.as_str()).copied();
        if row.is_none() && text.len() > CUT_BYTES {
            row = rows.iter().position(|row| row.text.len() > CUT_BYTES && text.starts_with(&row.text));
        }
        listed.extend(row.map(|row| (word, row)));
    }
    for used in code.references.iter().filter(|used| used.kind == ReferenceKind::Text) {
        if let Some(row) = listed.get(&used.to).map(|row| &mut rows[*row]) {
            let user = FunctionRow::in_app(app, used.from)?;
            row.uses.push(Link::to(&user, used.at.to_string(), &sought(&row.text)));
        }
    }
    Ok(())
}

/// A row of `xrefs` on an app.
#[derive(Deserialize)]
pub(crate) struct Use {
    /// `name+offset`, `name@offset` or `file:line:column`.
    from: String,
    kind: ReferenceKind,
    id: String,
}

impl Use {
    fn at(&self) -> String {
        if let Some((_, offset)) = self.from.rsplit_once(['+', '@']).filter(|(_, end)| end.starts_with("0x")) {
            return offset.to_owned();
        }
        let start = self.from.rmatch_indices(':').nth(1).map_or(self.from.len(), |(colon, _)| colon + 1);
        self.from[start..].to_owned()
    }
}

pub(crate) fn app_callers(app: &App, function: &FunctionRow, uses: &[Use]) -> Result<Vec<Link>> {
    // A long id comes cut short, with an ellipsis.
    let cut: HashSet<&str> = uses.iter().filter_map(|used| used.id.strip_suffix('…')).collect();
    let mut places: HashMap<&str, u32> = HashMap::new();
    for (place, record) in (0..).zip(&app.code()?.functions) {
        places.insert(cut.iter().copied().find(|start| record.id.starts_with(start)).unwrap_or(&record.id), place);
    }
    let mut links = Vec::new();
    for used in uses {
        let Some(user) = places.get(used.id.trim_end_matches('…')) else { continue };
        let mut link = Link::to(&FunctionRow::in_app(app, *user)?, used.at(), word_for(&function.name));
        if used.kind == ReferenceKind::PossibleCall {
            link.remark += ", by name alone";
        }
        links.push(link);
    }
    Ok(links)
}

pub(crate) fn app_callees(app: &App, function: u32) -> Result<Vec<Callee>> {
    let mut callees: Vec<Callee> = Vec::new();
    let mut places = HashMap::new();
    for call in app.references_from(function)?.iter().filter(|used| used.kind.is_call()) {
        let place = *places.entry(call.to).or_insert(callees.len());
        if place == callees.len() {
            callees.push(Callee::of(&FunctionRow::in_app(app, call.to)?, Vec::new()));
        }
        callees[place].calls.push(call.at.to_string());
    }
    Ok(callees)
}
