//! The target browser's questions, each a call of the same tools that agents use.

use miette::{IntoDiagnostic, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tools::Answer;

use crate::Desk;
use crate::text::{Line, highlight};

const PAGE: usize = 200;
const MOST_INSTRUCTIONS: usize = 20_000;

/// One page of a list.
pub struct Listing<T> {
    pub rows: Vec<T>,
    pub total: usize,
    /// The cursor of the next page.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct FunctionRow {
    pub id: String,
    pub name: String,
    pub address: Option<String>,
    pub size: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct StringRow {
    pub text: String,
    pub address: Option<String>,
    /// The functions that use it, as [`Desk::function`] takes them.
    pub functions: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct InstructionRow {
    pub address: String,
    pub text: Line,
    pub comment: Option<String>,
}

/// A reference that can be followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub label: String,
    /// As [`Desk::function`] takes it.
    pub function: String,
}

pub struct FunctionView {
    pub function: FunctionRow,
    pub source: Vec<Line>,
    /// For each line of `source`, the addresses of its instructions.
    pub addresses: Vec<Vec<String>>,
    pub instructions: Vec<InstructionRow>,
    /// The places that call it or take its address.
    pub callers: Vec<Link>,
    pub callees: Vec<Link>,
    pub limitations: Vec<String>,
}

pub(crate) fn text_of(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from))
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).into_diagnostic()
}

impl Desk {
    pub(crate) fn call(&self, tool: &str, input: &Value) -> Result<Answer> {
        self.catalog.call(&self.context(), tool, input)
    }

    /// What the target is and where to start, as `inspect` says it. The first call indexes the target.
    pub fn summary(&self, target: &str) -> Result<String> {
        Ok(self.call("inspect", &json!({"target": target}))?.text)
    }

    fn list<T>(
        &self,
        tool: &str,
        target: &str,
        query: &str,
        cursor: Option<&str>,
        row: impl Fn(&Value) -> Result<T>,
    ) -> Result<Listing<T>> {
        let pattern = Some(regex::escape(query.trim())).filter(|pattern| !pattern.is_empty());
        let json = self.call(tool, &json!({"target": target, "match": pattern, "limit": PAGE, "cursor": cursor}))?.json;
        Ok(Listing {
            rows: items(&json[tool]).map(row).collect::<Result<_>>()?,
            total: read(&json["total"])?,
            next: text_of(&json["next"]),
        })
    }

    /// The functions whose names hold `query`, in any case.
    pub fn functions(&self, target: &str, query: &str, cursor: Option<&str>) -> Result<Listing<FunctionRow>> {
        self.list("functions", target, query, cursor, read)
    }

    pub fn strings(&self, target: &str, query: &str, cursor: Option<&str>) -> Result<Listing<StringRow>> {
        self.list("strings", target, query, cursor, |row| {
            let functions = items(&row["functions"]).filter_map(text_of).collect();
            Ok(StringRow { text: read(&row["text"])?, address: text_of(&row["address"]), functions })
        })
    }

    /// By name, address or id.
    pub fn function(&self, target: &str, function: &str) -> Result<FunctionView> {
        let (mut view, mut limitations) = match self.pseudocode(target, function) {
            // It has no code here, which `disassemble` says below, but it has users.
            Err(report) if report.code().is_some_and(|code| code.to_string() == "imported_function") => {
                let function = read(&json!({"id": function, "name": function}))?;
                let (source, addresses, instructions, callers, callees, limitations) = Default::default();
                (FunctionView { function, source, addresses, instructions, callers, callees, limitations }, Vec::new())
            }
            view => (view?, Vec::new()),
        };
        // A format may lack either of these, and the source is worth showing without them.
        let mut ask = |tool: &str, input: Value| {
            let answered = self.call(tool, &input).map_err(|report| limitations.push(report.to_string()));
            answered.map(|answer| answer.json).unwrap_or_default()
        };
        let id = &view.function.id;
        let listing = ask("disassemble", json!({"target": target, "function": id, "limit": MOST_INSTRUCTIONS}));
        let references = ask("xrefs", json!({"target": target, "to": id, "limit": PAGE}));
        let instruction = |row: &Value| InstructionRow {
            address: text_of(&row["address"]).or(text_of(&row["offset"])).unwrap_or_default(),
            text: highlight(row["text"].as_str().unwrap_or_default(), "assembly").concat(),
            comment: text_of(&row["comment"]),
        };
        view.instructions = items(&listing["instructions"]).map(instruction).collect();
        let link = |row: &Value| {
            let function = text_of(&row["function"])?;
            Some(Link { label: text_of(&row["place"]).unwrap_or(function.clone()), function })
        };
        view.callers = items(&references["references"]).filter_map(link).collect();
        for (cut, what) in [(&listing, "instructions"), (&references, "references")] {
            limitations.extend(
                cut["next"].is_string().then(|| format!("There are {} {what}; the rest are not shown.", cut["total"])),
            );
        }
        view.limitations.extend(limitations);
        Ok(view)
    }

    /// A view with the source and the callees alone.
    pub(crate) fn pseudocode(&self, target: &str, function: &str) -> Result<FunctionView> {
        let Answer { json, limitations, .. } =
            self.call("decompile", &json!({"target": target, "functions": [function], "limit": 0}))?;
        let found = &json["functions"][0];
        let source = highlight(found["source"].as_str().unwrap_or_default(), found["language"].as_str().unwrap_or("c"));
        let mut addresses = vec![Vec::new(); source.len()];
        for line in items(&found["lines"]) {
            let slot = line["line"].as_u64().and_then(|number| addresses.get_mut(number.checked_sub(1)? as usize));
            slot.into_iter().for_each(|slot| slot.extend(items(&line["addresses"]).filter_map(text_of)));
        }
        let callees = items(&found["callees"])
            .filter_map(text_of)
            .map(|name| Link { label: name.clone(), function: name })
            .collect();
        Ok(FunctionView {
            function: read(found)?,
            source,
            addresses,
            instructions: Vec::new(),
            callers: Vec::new(),
            callees,
            limitations,
        })
    }

    /// An empty name takes the earlier one back.
    pub fn rename(&self, target: &str, function: &str, name: &str) -> Result<()> {
        self.call("annotate", &json!({"target": target, "at": function, "name": name.trim()})).map(drop)
    }
}
