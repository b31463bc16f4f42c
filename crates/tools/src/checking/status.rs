//! `status`: where each check stands, and how far the rebuild of each original has come.

use std::collections::BTreeMap;
use std::fmt::Write;

use miette::Result;
use project::{FunctionState, LISTED_WHOLE, Overview, Progress, Standing, State, Tracked};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

pub struct Status;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// List the original's functions in place of the checks
    #[arg(long)]
    #[serde(default)]
    functions: bool,
    #[command(flatten)]
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize)]
pub struct Standings {
    checks: Vec<Standing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<Tracked>>,
    counts: BTreeMap<State, usize>,
    originals: Vec<Progress>,
    #[serde(flatten)]
    page: Page,
}

impl Tool for Status {
    type Input = Input;
    type Output = Standings;
    const NAME: &str = "status";
    const DESCRIPTION: &str = "Show where each check stands, how much of the original is rebuilt, and which functions to take next.\n\
        A verdict is stale once the original, the rebuild, the compiler, the check, its cases or the oracle has changed.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = &[Audience::User, Audience::Client];

    fn call(&self, context: &Context, input: Input) -> Result<Standings> {
        let Overview { mut checks, counts, originals } = project::overview(context, None)?;
        if input.functions {
            let all = originals.iter().flat_map(|it| it.all.clone()).collect();
            let (functions, page) = input.paging.whole_for_user(context, all)?;
            return Ok(Standings { checks: Vec::new(), functions: Some(functions), counts, originals, page });
        }
        if checks.len() > LISTED_WHOLE {
            checks.sort_by_key(|check| std::cmp::Reverse(check.state));
        }
        let (checks, page) = input.paging.page(context, checks)?;
        Ok(Standings { checks, functions: None, counts, originals, page })
    }
}

/// With `lists_next`, also the functions to take next.
fn summary(text: &mut String, progress: &Progress, lists_next: bool) -> std::fmt::Result {
    let Progress { original, total, library, .. } = progress;
    let left_out =
        if library.count > 0 { format!(", without {} of library code", library.count) } else { String::new() };
    writeln!(text, "\n{original}: {} functions in {} bytes{left_out}", total.count, total.bytes)?;
    for state in FunctionState::ALL {
        let tally = progress.states[&state];
        let (count, bytes) = tally.shares(total);
        writeln!(text, "  {state:<9} {:>6} {count:>5.1}%  {:>9} bytes {bytes:>5.1}%", tally.count, tally.bytes)?;
    }
    let proved =
        progress.all.iter().filter(|function| function.proved && function.state == FunctionState::Verified).count();
    if proved > 0 {
        writeln!(text, "  {proved} of the verified are proved")?;
    }
    if !lists_next || progress.next.is_empty() {
        return Ok(());
    }
    writeln!(text, "\nNext, as their callees are done")?;
    let width = progress.next.iter().map(|next| next.name.chars().count()).max().unwrap_or(0).min(48);
    for Tracked { address, name, size, callers, .. } in &progress.next {
        let plural = if *callers == 1 { "" } else { "s" };
        writeln!(text, "  {address}  {name:<width$}  {size:>6} bytes, {callers} caller{plural}")?;
    }
    Ok(())
}

impl Output for Standings {
    fn render(&self) -> String {
        let row = |it: &Tracked| {
            let proved = if it.proved && it.state == FunctionState::Verified { "  (proved)" } else { "" };
            format!("{:<9} {}  {:>7}  {}{proved}\n", it.state, it.address, it.size, it.name)
        };
        let mut text = match &self.functions {
            Some(_) if self.page.total == 0 && !self.counts.is_empty() => {
                "functions are tracked only for checks of a native function\n".into()
            }
            Some(functions) if !self.counts.is_empty() => functions.iter().map(row).collect(),
            None if !self.counts.is_empty() => project::table(&self.checks, &self.counts),
            _ => "no checks; on the command line, `--save NAME` on `reprove verify` or `reprove match` saves one\n"
                .into(),
        };
        text += &self.page.render();
        let _ = self.originals.iter().try_for_each(|progress| summary(&mut text, progress, self.functions.is_none()));
        text
    }
}
