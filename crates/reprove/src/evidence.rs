//! `reprove evidence`: the ledger's record of tool calls.

use std::fmt::Write;

use miette::{IntoDiagnostic, Result};
use serde_json::json;
use tools::{Context, Paging};

use crate::reply::Reply;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show one tool call: its input, its targets and its result
    Show {
        /// An evidence id, such as ev_0123456789abcdef
        id: String,
    },
    /// List this project's evidence, newest first
    List(Paging),
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    match command {
        Command::Show { id } => show(context, &id),
        Command::List(paging) => {
            let (evidence, page) = paging.page(context, context.ledger.list_evidence()?)?;
            let line = |item: &ledger::EvidenceSummary| {
                format!("{}  {} {:.100}\n", item.id, item.tool, item.input.to_string())
            };
            let text = evidence.iter().map(line).collect::<String>() + &page.render();
            Reply::done(json!({"evidence": evidence, "total": page.total, "next": page.next}), text)
        }
    }
}

fn show(context: &Context, id: &str) -> Result<Reply> {
    let evidence = context.ledger.evidence(id)?;
    let mut text = format!("{id}: {} {}\n", evidence.tool, evidence.input);
    for (name, sha256) in &evidence.targets {
        writeln!(text, "target: {name} (SHA-256 {sha256})").into_diagnostic()?;
    }
    for limitation in &evidence.limitations {
        writeln!(text, "limitation: {limitation}").into_diagnostic()?;
    }
    let mut reply = Reply::done(&evidence, format!("{text}\n{}", evidence.text))?;
    reply.json["id"] = id.into();
    Ok(reply)
}
