//! `reprove evidence`: the ledger's record of tool calls.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;
use tools::{Context, Paging};

use crate::reply::Reply;

const MAX_BUNDLE_BYTES: u64 = 2 << 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show one tool call: its input, its targets and its result
    Show {
        /// An evidence id, such as ev_0123456789abcdef
        id: String,
    },
    /// List this project's evidence, newest first
    List(Paging),
    /// Write this project's evidence to a bundle
    Export { file: PathBuf },
    /// Add a bundle's evidence to this project, once every hash in it holds
    Import { file: PathBuf },
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    match command {
        Command::Show { id } => show(context, &id),
        Command::Export { file } => {
            let (bundle, records) = context.ledger.export()?;
            host::write_file(&file, bundle)
                .map_err(|error| miette!(code = "unwritable_file", "cannot write {}: {error}", file.display()))?;
            Reply::done(
                json!({"path": file, "records": records}),
                format!("wrote {records} records to {}", file.display()),
            )
        }
        Command::Import { file } => {
            let (records, new) = context.ledger.import(&read_bundle(&file)?)?;
            let mut reply =
                Reply::done(json!({"records": records, "new": new}), format!("{new} of {records} records are new"))?;
            reply.footer = Some("verdicts are earned on each machine; `reprove recheck` runs the saved checks".into());
            Ok(reply)
        }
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

fn read_bundle(path: &Path) -> Result<String> {
    let unreadable = |error| miette!(code = "unreadable_file", "cannot read {}: {error}", path.display());
    let file = std::fs::File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_BUNDLE_BYTES {
        return Err(miette!(code = "too_large", "{} is over the limit of 2 GiB for a bundle", path.display()));
    }
    let mut bundle = Vec::new();
    file.take(MAX_BUNDLE_BYTES).read_to_end(&mut bundle).map_err(unreadable)?;
    Ok(host::text(&bundle).map_err(unreadable)?.into_owned())
}

fn show(context: &Context, id: &str) -> Result<Reply> {
    let ids = context.ledger.list_evidence()?.into_iter().map(|it| it.id.to_string());
    let begun: Vec<String> = ids.filter(|known| known.starts_with(id)).collect();
    let id = if let [only] = &begun[..] { only } else { id };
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
