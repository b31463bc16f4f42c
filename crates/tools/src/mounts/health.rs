//! A mount's checks, each with what to do when it fails.

use serde::Serialize;
use serde_json::json;

use super::Mount;
use crate::{Approval, Audience, Context, Failure};

#[derive(Default, Serialize)]
pub struct Health {
    /// The first check that failed.
    pub failure: Option<Failure>,
    /// Every tool that the server has, turned on or not.
    pub offered: Vec<String>,
    /// Tools that are turned on, and that this version of the server lacks.
    pub missing: Vec<String>,
    pub target: Option<Approval>,
    pub approved: bool,
}

impl Health {
    /// For a mount that passed its checks.
    pub fn summary(&self) -> String {
        let lacks = Some(self.missing.len())
            .filter(|count| *count > 0)
            .map(|count| format!(", and lacks {count} that are turned on"));
        let not = if self.approved { "" } else { "not " };
        let target = self.target.as_ref().map(|target| format!("; {target} is {not}approved"));
        format!("it has {} tools{}{}", self.offered.len(), lacks.unwrap_or_default(), target.unwrap_or_default())
    }
}

impl Mount {
    /// Connects, lists the tools, calls the status tool and asks what is open.
    pub fn health(&self, context: &Context) -> Health {
        let mut health = Health::default();
        let checked = self.connected(context, |connection| {
            health.offered = connection.link.tools.iter().map(|tool| tool.name.clone()).collect();
            health.missing =
                self.tools(Audience::User).into_iter().filter(|tool| !health.offered.contains(tool)).collect();
            let status =
                self.status_tool().map(|tool| self.call(&mut connection.link, tool, json!({}), &context.cancel));
            if let Some(said) = status.transpose()?.filter(|said| said.failed) {
                let name = &self.name;
                let text = said.text;
                return Err(miette::miette!(
                    code = "mount_down",
                    help = self.hint(),
                    "{name} is not well: {text:.300}"
                ));
            }
            health.target = self.identify(context, &mut connection.link)?;
            let stored = Approval::stored(&context.settings.folders)?;
            health.approved = health.target.as_ref().is_some_and(|target| stored.contains(target));
            Ok(())
        });
        Health { failure: checked.err().map(|report| Failure::from(&report)), ..health }
    }
}
