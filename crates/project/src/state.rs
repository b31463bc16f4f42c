//! The part of a check that declares state, stubs or a driver.

use std::path::Path;

use miette::Result;
use oracle::{Reach, Setup, Text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{FunctionKind, Target};

use crate::Context;
use crate::paths::file_name;

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct State {
    /// A C header: structs; its variables are globals to set and compare, its prototypes stubs
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// One more struct, global or stub, in C
    #[arg(long, value_name = "DECLARATION")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declare: Vec<String>,
    /// Call it up to N times on its own state
    #[arg(long, value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<u32>,
    /// single, double, extended or a control word
    #[arg(long, value_name = "PRECISION")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub x87: Option<String>,
    /// In place of a function: C that makes a series of calls
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Build the rebuild for the original's processor
    #[arg(long)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cross: bool,
}

/// An original, and the caller's files beside the header.
pub(crate) struct Surroundings<'a> {
    pub context: &'a Context,
    pub target: &'a Target,
    pub header: Option<&'a str>,
}

impl oracle::Surroundings for Surroundings<'_> {
    fn address(&self, name: &str) -> Option<u64> {
        self.target.address(name).ok().map(|address| address.0)
    }

    fn reach(&self, start: u64, stubs: &[u64]) -> Option<Reach> {
        let addresses = self.target.reached_from(start, stubs).ok()?;
        let records = self.target.records().ok()?.iter();
        let imports =
            records.filter(|record| record.kind == FunctionKind::Import && addresses.contains(&record.address));
        Some(Reach { imports: imports.map(|import| import.name.clone()).collect(), addresses })
    }

    fn include(&self, path: &str) -> Option<Vec<u8>> {
        let folder = Path::new(self.header.unwrap_or_default()).parent().unwrap_or(Path::new(""));
        self.context.files.read(&folder.join(path).to_string_lossy()).ok()
    }
}

impl State {
    pub(crate) fn setup(&self, context: &Context) -> Result<Setup> {
        let read = |path: &String| context.files.read(path).map(|bytes| Text { name: file_name(path), bytes });
        Ok(Setup {
            header: self.header.as_ref().map(read).transpose()?,
            declarations: self.declare.clone(),
            steps: self.steps,
            x87: self.x87.clone(),
            driver: self.driver.as_ref().map(read).transpose()?,
            cross: self.cross,
            cache: Some(context.settings.folders.cache.join("runners")),
        })
    }

    /// As the flags that would give it.
    pub(crate) fn describe(&self) -> String {
        let flag = |name: &str, value: &String| format!("--{name} {value}");
        let named = [("header", &self.header), ("driver", &self.driver), ("x87", &self.x87)];
        let named = named.into_iter().filter_map(|(name, value)| Some(flag(name, value.as_ref()?)));
        let declared = self.declare.iter().map(|text| format!("--declare {text:?}"));
        let steps = self.steps.map(|steps| format!("--steps {steps}"));
        named.chain(declared).chain(steps).chain(self.cross.then(|| "--cross".into())).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn with_paths(self, change: impl Fn(&str) -> String) -> Self {
        Self { header: self.header.as_deref().map(&change), driver: self.driver.as_deref().map(&change), ..self }
    }
}
