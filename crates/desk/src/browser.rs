//! The target browser's lists. Their rows come from the same tools that agents use, and their links from the index.

use std::collections::HashMap;
use std::sync::Arc;

use miette::{IntoDiagnostic, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use target::{Address, App, Target};
use tools::Answer;

use crate::hints::reworded;
use crate::links::{self, Link};
use crate::naming::FunctionRow;
use crate::{Desk, locked};

const PAGE: usize = 200;

/// One page of a list.
pub struct Listing<T> {
    pub rows: Vec<T>,
    pub total: usize,
    /// The cursor of the next page.
    pub next: Option<String>,
    /// What the list may lack.
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct StringRow {
    pub text: String,
    pub address: Option<String>,
    /// Each function that uses it, and each pointer to it in data.
    #[serde(skip)]
    pub uses: Vec<Link>,
}

/// What a target is and where to start.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// As `inspect` says it.
    pub text: String,
    /// What could not be read.
    pub limitations: Vec<String>,
    /// Whether it is machine code, which can be rebuilt with no model.
    pub is_native: bool,
}

/// Where the browser was last.
#[derive(Clone, Debug)]
pub struct Explored {
    pub target: String,
    pub function: Option<String>,
}

/// A target, with its index at hand.
pub(crate) enum Opened {
    Native(Arc<Target>),
    App(Arc<App>),
}

/// A page as a tool gives it.
#[derive(Deserialize)]
pub(crate) struct Paged<T> {
    #[serde(alias = "functions", alias = "strings", alias = "instructions", alias = "references")]
    pub rows: Vec<T>,
    pub total: usize,
    pub next: Option<String>,
    pub limitations: Vec<String>,
}

impl<T> Listing<T> {
    /// A list that is all on one page.
    pub fn whole(rows: Vec<T>) -> Listing<T> {
        Listing { total: rows.len(), rows, next: None, limitations: Vec::new() }
    }

    pub fn map<U>(self, change: impl Fn(T) -> U) -> Listing<U> {
        let Listing { rows, total, next, limitations } = self;
        Listing { rows: rows.into_iter().map(change).collect(), total, next, limitations }
    }
}

impl Desk {
    pub(crate) fn call(&self, tool: &str, input: &Value) -> Result<Answer> {
        self.catalog.call(&self.context(), tool, input)
    }

    pub(crate) fn page<T: DeserializeOwned>(&self, tool: &str, input: &Value) -> Result<Paged<T>> {
        let mut page: Paged<T> = serde_json::from_value(self.call(tool, input)?.json).into_diagnostic()?;
        page.limitations = page.limitations.iter().map(|line| reworded(line)).collect();
        Ok(page)
    }

    pub(crate) fn opened(&self, target: &str) -> Result<Opened> {
        let context = self.context();
        match context.open_app(target)? {
            Some(app) => Ok(Opened::App(app)),
            None => context.open_target(target).map(Opened::Native),
        }
    }

    pub fn explored(&self) -> Option<Explored> {
        locked(&self.launch).explored.get(&self.folder).cloned()
    }

    /// Notes where the browser is, for the user to come back to.
    pub fn explore(&self, target: &str, function: Option<&str>) {
        let explored = Explored { target: target.to_owned(), function: function.map(String::from) };
        locked(&self.launch).explored.insert(self.folder.clone(), explored);
    }

    /// The first call indexes the target.
    pub fn summary(&self, target: &str) -> Result<Summary> {
        let Answer { text, limitations, .. } = self.call("inspect", &json!({"target": target}))?;
        Ok(Summary {
            text: reworded(&text),
            limitations: limitations.iter().map(|line| reworded(line)).collect(),
            is_native: matches!(self.opened(target)?, Opened::Native(_)),
        })
    }

    fn list<T: DeserializeOwned>(
        &self,
        tool: &str,
        target: &str,
        query: &str,
        cursor: Option<&str>,
    ) -> Result<Listing<T>> {
        let pattern = Some(regex::escape(query.trim())).filter(|pattern| !pattern.is_empty());
        let input = json!({"target": target, "match": pattern, "limit": PAGE, "cursor": cursor});
        let Paged { rows, total, next, limitations } = self.page(tool, &input)?;
        Ok(Listing { rows, total, next, limitations })
    }

    /// The functions whose names hold `query`, in any case. Before them come the one that holds that address, and
    /// those that had such a name until they were renamed.
    pub fn functions(&self, target: &str, query: &str, cursor: Option<&str>) -> Result<Listing<FunctionRow>> {
        let mut listing: Listing<FunctionRow> = self.list("functions", target, query, cursor)?;
        let opened = self.opened(target)?;
        let query = query.trim().to_lowercase();
        if cursor.is_none() && !query.is_empty() {
            let mut others = opened.otherwise_meant(&query)?;
            others.retain(|other| {
                !other.name.to_lowercase().contains(&query) && listing.rows.iter().all(|row| row.id != other.id)
            });
            listing.total += others.len();
            listing.rows.splice(..0, others);
        }
        opened.describe(&mut listing.rows)?;
        Ok(listing)
    }

    /// The strings that hold `query`, in any case. Before them comes the one at that address.
    pub fn strings(&self, target: &str, query: &str, cursor: Option<&str>) -> Result<Listing<StringRow>> {
        let mut listing: Listing<StringRow> = self.list("strings", target, query, cursor)?;
        match self.opened(target)? {
            Opened::App(app) => links::add_uses_in_app(&app, &mut listing.rows)?,
            Opened::Native(target) => {
                if let (Some(address), None) = (typed_address(query.trim()), cursor)
                    && let Some(found) = target.string_at(address)?
                    && listing.rows.iter().all(|row| row.text != found.text)
                {
                    let address = Some(Address(found.address).to_string());
                    listing.rows.insert(0, StringRow { text: found.text.clone(), address, uses: Vec::new() });
                    listing.total += 1;
                }
                links::add_uses(&target, &mut listing.rows)?;
            }
        }
        Ok(listing)
    }

    /// An empty name takes the earlier one back.
    pub fn rename(&self, target: &str, function: &str, name: &str) -> Result<()> {
        self.call("annotate", &json!({"target": target, "at": function, "name": name.trim()})).map(drop)
    }
}

/// With or without `0x`, as a listing shows it. Letters alone are a word.
fn typed_address(query: &str) -> Option<Address> {
    let digits = query.strip_prefix("0x").unwrap_or(query);
    let has_digit = query.contains(|letter: char| letter.is_ascii_digit());
    if has_digit { u64::from_str_radix(digits, 16).ok().map(Address) } else { None }
}

impl Opened {
    fn otherwise_meant(&self, query: &str) -> Result<Vec<FunctionRow>> {
        let address = typed_address(query);
        let mut rows = Vec::new();
        match self {
            Opened::App(app) => {
                if address.is_some() && query.starts_with("0x") {
                    for function in app.candidates(query)? {
                        rows.push(FunctionRow::in_app(app, function)?);
                    }
                }
            }
            Opened::Native(target) => {
                let renamed = old_names(target)?.into_iter().filter(|(_, old)| old.to_lowercase().contains(query));
                let mut addresses: Vec<Address> = renamed.map(|(address, _)| address).collect();
                addresses.sort();
                for address in address.into_iter().chain(addresses) {
                    rows.extend(target.function_around(address)?.as_ref().map(FunctionRow::native));
                }
                rows.dedup_by(|one, other| one.id == other.id);
            }
        }
        Ok(rows)
    }

    /// Adds to rows what only the index knows.
    pub(crate) fn describe(&self, rows: &mut [FunctionRow]) -> Result<()> {
        match self {
            Opened::Native(target) => {
                let old = old_names(target)?;
                for row in rows {
                    row.own_name.clone_from(&row.name);
                    let address = row.address.as_ref().and_then(|address| address.parse().ok());
                    if let Some(old) = address.and_then(|address| old.get(&address)) {
                        row.whereabouts = format!("was {old}");
                    }
                }
            }
            Opened::App(app) => {
                let mut wanted: HashMap<String, &mut FunctionRow> =
                    rows.iter_mut().map(|row| (row.id.clone(), row)).collect();
                for (function, record) in (0..).zip(&app.code()?.functions) {
                    if let Some(row) = wanted.remove(&record.id) {
                        *row = FunctionRow::in_app(app, function)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// What the file calls each function that has been renamed.
fn old_names(target: &Target) -> Result<HashMap<Address, &str>> {
    let records = target.records()?;
    let mut old = HashMap::new();
    for address in target.annotations.at.keys() {
        if let Ok(place) = records.binary_search_by_key(&address.0, |record| record.address)
            && target.annotations.name(address.0).is_some_and(|name| name != records[place].name)
        {
            old.insert(*address, records[place].name.as_str());
        }
    }
    Ok(old)
}
