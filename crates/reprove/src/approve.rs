//! `reprove approve`: the targets that agents may look at through a mount, `memory` or `observe`, and the models
//! that a project chooses.

use miette::{Result, miette};
use serde_json::{Value, json};
use tools::{Approval, Context, Roster};

use crate::reply::Reply;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let agents read one running process, until it ends
    Process { pid: u32 },
    /// Let agents study what a mounted engine has open now, or hand it a file
    Mount { name: String, file: Option<String> },
    /// Let MCP clients watch the pages of one site at a DevTools endpoint
    Page {
        /// Such as 9222 or 127.0.0.1:9222
        endpoint: String,
        /// A regular expression for the page's title or URL [default: the first page]
        #[arg(long, value_name = "RE")]
        page: Option<String>,
    },
    /// Let tasks use the models that this project's reprove.toml chooses
    Models,
    /// Show the approvals
    List,
    /// Withdraw one
    Revoke { id: String },
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    let folders = &context.settings.folders;
    let entry = |approval: &Approval| json!({"id": approval.id(), "target": approval});
    let approval = match command {
        Command::Process { pid } => Approval::of_process(pid)?,
        Command::Page { endpoint, page } => Approval::of_page(&endpoint, page.as_deref())?,
        Command::Mount { name, file: Some(file) } => {
            Roster::load(folders)?.get(&name)?.file(context, &context.target(&file)?)?
        }
        Command::Mount { name, file: None } => {
            Roster::load(folders)?.enabled(&name)?.looking_at(context)?.ok_or_else(|| {
                miette!(
                    code = "usage",
                    help = format!("reprove approve mount {name} FILE"),
                    "{name} sees only the files that it is given"
                )
            })?
        }
        Command::Models => {
            let Some(approval) = Approval::of_models(context) else {
                return Reply::done(json!({"approved": null}), "this project chooses no model other than your own");
            };
            approval
        }
        Command::Revoke { id } => {
            let revoked = Approval::revoke(folders, &id)?;
            return Reply::done(json!({"revoked": entry(&revoked)}), format!("withdrew the approval of {revoked}"));
        }
        Command::List => {
            let all = Approval::stored(folders)?;
            let text: String = all.iter().map(|approval| format!("{}  {approval}\n", approval.id())).collect();
            let json = json!({"approvals": all.iter().map(entry).collect::<Value>()});
            return Reply::done(json, if all.is_empty() { "nothing is approved" } else { &text });
        }
    };
    approval.store(folders)?;
    let text = format!(
        "approved {approval}\nWhat agents read of it goes to their models. To withdraw: reprove approve revoke {}",
        approval.id()
    );
    Reply::done(json!({"approved": entry(&approval)}), text)
}
