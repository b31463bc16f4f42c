//! `report`: the project's progress as one HTML file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use maud::html;
use miette::{Result, miette};
use project::{Overview, Progress, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Audience, Context, Effect, Output, Tool};

use crate::overview::{Leads, SIGNATURE, overview};
use crate::page::document;

pub(crate) struct Report;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Input {
    /// The file to write [default: report.html, unless another file has that name]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Written {
    path: PathBuf,
    counts: BTreeMap<State, usize>,
    originals: Vec<Progress>,
}

impl Tool for Report {
    type Input = Input;
    type Output = Written;
    const NAME: &str = "report";
    const DESCRIPTION: &str =
        "Write the project's progress as one HTML file, with a treemap of the original's functions.";
    const EFFECT: Effect = Effect::Write;
    const AUDIENCES: &[Audience] = &[Audience::User];

    fn call(&self, context: &Context, input: Input) -> Result<Written> {
        let is_named = input.out.is_some();
        let path = input.out.unwrap_or_else(|| "report.html".into());
        // The user's files change only at a path that the user named.
        let is_ours = || std::fs::read_to_string(&path).is_ok_and(|old| old.contains(SIGNATURE));
        if !is_named && (path.is_symlink() || (path.exists() && !is_ours())) {
            return Err(miette!(
                code = "unwritable_file",
                help = "name a file with --out",
                "report.html exists, and reprove did not write it"
            ));
        }
        let state = project::overview(context, None)?;
        let untracked = Overview::untracked(context);
        if state.checks.is_empty() && state.originals.is_empty() {
            if let Some(untracked) = untracked {
                return Err(miette!(code = "unknown_check", help = "save a check with --save NAME", "{untracked}"));
            }
            let help = "set `target` in reprove.toml, or save a check with --save NAME";
            let project = context.project().display();
            return Err(miette!(
                code = "unknown_check",
                help = help,
                "{project} has no target and no checks to report on"
            ));
        }
        let title = context.project().file_name().unwrap_or_default().to_string_lossy();
        let more = html! { @if let Some(untracked) = untracked { p.limitation { (untracked) } } };
        let content = overview(&title, context.settings.project.goal.as_deref(), &more, &state, Leads::WithinPage);
        host::write_file(&path, document(&format!("{title}: rebuild progress"), &content).into_string()).map_err(
            |error| {
                miette!(
                    code = "unwritable_file",
                    help = "choose another path with --out",
                    "cannot write {}: {error}",
                    path.display()
                )
            },
        )?;
        Ok(Written { path, counts: state.counts, originals: state.originals })
    }
}

impl Output for Written {
    fn render(&self) -> String {
        format!("wrote {}\n", self.path.display())
    }
}
