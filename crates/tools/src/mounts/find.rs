//! `find_mounted`: search stands in for a listing, so that a mount adds nothing to the catalog.

use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Roster;
use crate::{Audience, Context, Effect, Failure, Output, PAGE_BYTES, Tool};

const MOST_FOUND: usize = 5;

pub struct FindMounted;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// Words for what a tool should do. Without them, names only
    query: Option<String>,
}

#[derive(Serialize)]
struct Status {
    mount: String,
    tools: Vec<String>,
    failure: Option<Failure>,
}

#[derive(Serialize)]
struct Found {
    mount: String,
    tool: String,
    description: String,
    arguments: Value,
}

#[derive(Default, Serialize)]
pub struct Findings {
    mounts: Vec<Status>,
    found: Vec<Found>,
}

impl Tool for FindMounted {
    type Input = Input;
    type Output = Findings;
    const NAME: &str = "find_mounted";
    const DESCRIPTION: &str = "Search the tools of other engines that the user has mounted, such as IDA.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::CHECKERS;

    fn call(&self, context: &Context, input: Input) -> Result<Findings> {
        let mut findings = Findings::default();
        let mut candidates = Vec::new();
        for mount in Roster::load(&context.settings.folders)?.mounts.iter().filter(|mount| mount.stated.enabled) {
            let offered = mount.connected(context, |connection| Ok(connection.link.tools.clone()));
            let failure = offered.as_ref().err().map(Failure::from);
            let on = mount.tools(context.caller);
            let offered: Vec<_> = offered.into_iter().flatten().filter(|tool| on.contains(&tool.name)).collect();
            let tools = offered.iter().map(|tool| tool.name.clone()).collect();
            findings.mounts.push(Status { mount: mount.name.clone(), tools, failure });
            candidates.extend(offered.into_iter().map(|tool| Found {
                mount: mount.name.clone(),
                tool: tool.name,
                description: format!("{:.600}", tool.description.unwrap_or_default()),
                arguments: tool.schema,
            }));
        }
        let texts: Vec<_> =
            candidates.iter().map(|found| format!("{0} {0} {0} {1}", found.tool, found.description)).collect();
        let scores = reflex::rank_by_words(&input.query.unwrap_or_default(), &texts);
        let mut ranked: Vec<_> = scores.into_iter().zip(candidates).filter(|(score, _)| *score > 0.0).collect();
        ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let mut bytes = 0;
        for (_, found) in ranked.into_iter().take(MOST_FOUND) {
            bytes += found.arguments.to_string().len();
            if bytes < PAGE_BYTES / 2 || findings.found.is_empty() {
                findings.found.push(found);
            }
        }
        Ok(findings)
    }
}

impl Output for Findings {
    fn render(&self) -> String {
        if self.mounts.is_empty() {
            return "No mount is turned on. The user can turn one on with `reprove mount enable NAME`.".into();
        }
        let status = |Status { mount, tools, failure }: &Status| match failure {
            Some(failure) => format!("{failure}\n"),
            None => format!("{mount} answers. Turned on for you: {}\n", tools.join(", ")),
        };
        let found = |Found { mount, tool, description, arguments }: &Found| {
            format!("\n{mount} {tool}, in its server's words: {description:?}\narguments: {arguments}\n")
        };
        self.mounts.iter().map(status).chain(self.found.iter().map(found)).collect()
    }
}
