//! The part of a check that declares state, stubs or a driver.

use miette::Result;
use oracle::{Setup, Text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
