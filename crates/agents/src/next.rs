//! `run --next`: the functions that a task is to work through, and the checks that it leaves for them.

use std::path::Path;

use ledger::{Ledger, Verdict};
use miette::{Result, miette};
use project::{ByteCheck, FunctionState, Report};
use serde::{Deserialize, Serialize};
use tools::Context;

use crate::event::Order;
use crate::patch::Change;
use crate::reckoning::Earned;
use crate::workspace::Snapshot;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Planned {
    pub name: String,
    pub address: String,
}

/// Which functions of its target a task is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Functions {
    /// So many of the next ones, callees first.
    Next(usize),
    /// The one at this address, whatever its state.
    At(u64),
}

/// Makes `order` a task for some functions of its target.
pub(crate) fn plan(context: &Context, order: &mut Order, wanted: Functions) -> Result<()> {
    let overview = project::overview(context, Some(&order.target_path.to_string_lossy()))?;
    let originals = overview.originals.iter();
    let functions: Vec<_> = match wanted {
        Functions::Next(most) => originals.flat_map(|progress| progress.plan(most)).collect(),
        Functions::At(address) => {
            originals.flat_map(|progress| &progress.all).filter(|it| it.address.0 == address).cloned().collect()
        }
    };
    if functions.is_empty() {
        let help = "`reprove status` shows where each stands, and `reprove recheck` runs the stale ones";
        let why = match wanted {
            Functions::Next(_) => "left whose callees are done".to_owned(),
            Functions::At(address) => format!("to rebuild at {address:#x}: library code is left out"),
        };
        return Err(miette!(code = "nothing_next", help = help, "{} has no function {why}", order.target));
    }
    let line = |function: &project::Tracked| {
        let file = function
            .file
            .as_ref()
            .map(|file| format!(", in {}", file.replace(char::is_control, " ")))
            .unwrap_or_default();
        let state = if function.state == FunctionState::Differs { "; its rebuild differs" } else { "" };
        // The name is the target's own text.
        format!("- {:?} at {}, {} bytes{file}{state}\n", function.name, function.address, function.size)
    };
    let list: String = functions.iter().map(line).collect();
    order.request = format!("{}\n{list}\n{}", include_str!("prompts/next.md"), order.request).trim_end().to_owned();
    order.functions =
        functions.into_iter().map(|it| Planned { name: it.name, address: it.address.to_string() }).collect();
    Ok(())
}

impl Order {
    /// The part of the request that reprove wrote: the prompt and the list that [`plan`] puts first, or nothing.
    pub(crate) fn planned(&self) -> &str {
        if self.functions.is_empty() {
            return "";
        }
        let list = self.request.find("\n- \"").unwrap_or_default();
        let end = self.request[list..].find("\n\n").map_or(self.request.len(), |length| list + length);
        &self.request[..end]
    }

    /// The part of the request that the user typed.
    pub fn typed(&self) -> &str {
        self.request[self.planned().len()..].trim()
    }
}

impl Planned {
    pub(crate) fn is_about(&self, earned: &Earned) -> bool {
        let names = [Some(self.name.as_str()), Some(self.address.as_str())];
        let address = earned.report().and_then(|report| Some(report.bytes()?.address.to_string()));
        address.as_ref() == Some(&self.address)
            || names.contains(&earned.function.as_deref())
            || names.contains(&earned.check.function.as_deref())
    }
}

/// A saved check for each planned function that passed, so that the project counts it once the patch is applied.
pub(crate) fn checks(
    ledger: &Ledger,
    project: &Path,
    order: &Order,
    verdicts: &[Earned],
    last: &Snapshot,
) -> Result<Vec<Change>> {
    let inside = project.canonicalize().ok().and_then(|project| order.target_path.strip_prefix(project).ok());
    let original = host::slashed(inside.unwrap_or(&order.target_path));
    let mut changes = Vec::new();
    for planned in &order.functions {
        let mut passed = verdicts.iter().filter(|earned| planned.is_about(earned));
        let Some(earned) = passed.rfind(|earned| matches!(earned.verdict, Verdict::Exact | Verdict::Verified)) else {
            continue;
        };
        let original = original.clone();
        let function = Some(planned.address.clone());
        let rebuild = earned.rebuild.clone();
        let text = if let Some(Report::Bytes(matched)) = earned.report() {
            let cc = ByteCheck::deserialize(ledger.evidence(&earned.evidence)?.input).unwrap_or_default().cc;
            let symbol = Some(matched.report.symbol);
            ByteCheck { original: Some(original), function, rebuild: Some(rebuild), symbol, cc, symbols: None }
                .to_toml()
        } else {
            project::Check { original, function, rebuild, ..earned.check.clone() }.to_toml()
        };
        let name: String =
            planned.name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let path = format!("checks/{name}-{}.toml", planned.address.trim_start_matches("0x"));
        if last.hash(&path).is_none() {
            changes.push(Change {
                path,
                before: None,
                after: Some(ledger.put_blob(text.as_bytes())?),
                ..Change::default()
            });
        }
    }
    Ok(changes)
}
