//! `reprove setup`: registers reprove with the MCP clients that are installed.

mod clients;
mod document;

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde_json::{Value, json};
use tools::{Failure, Status};

use crate::reply::Reply;
use crate::terminal;
use clients::{CLIENTS, Client};
use document::{Document, at};

const SERVER: &str = "reprove";

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this client, installed or not, such as claude_code, codex or cursor
    #[arg(long, value_name = "NAME")]
    client: Vec<String>,
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Take reprove out again
    #[arg(long)]
    remove: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    /// It is registered under another path.
    Update,
    Remove,
    Keep,
    Refuse,
}

/// What is to be done with one client's file.
#[derive(Serialize)]
pub struct Step {
    pub client: &'static str,
    pub file: PathBuf,
    pub action: Action,
    /// The program that the file names now.
    pub registered: Option<String>,
    pub error: Option<Failure>,
    written: bool,
    backup: Option<PathBuf>,
}

/// How each installed client stands.
pub fn survey() -> Result<Vec<Step>> {
    let program = own_path()?;
    Ok(CLIENTS
        .iter()
        .filter(|client| client.is_installed())
        .filter_map(|client| step(client, Some(&program), false))
        .collect())
}

fn own_path() -> Result<String> {
    Ok(std::env::current_exe().into_diagnostic()?.display().to_string())
}

pub fn run(arguments: &Arguments) -> Result<Reply> {
    let named = |name: &String| {
        CLIENTS.iter().find(|client| client.name == name.to_lowercase().replace('-', "_")).ok_or_else(|| {
            let help =
                format!("the clients are: {}", CLIENTS.iter().map(|client| client.name).collect::<Vec<_>>().join(", "));
            miette!(code = "usage", help = help, "there is no client {name:?}")
        })
    };
    let mut clients = arguments.client.iter().map(named).collect::<Result<Vec<_>>>()?;
    if clients.is_empty() {
        clients.extend(CLIENTS.iter().filter(|client| client.is_installed()));
    }
    let program = Some(own_path()?).filter(|_| !arguments.remove);
    let steps = |write| clients.iter().filter_map(|client| step(client, program.as_deref(), write)).collect::<Vec<_>>();
    let (plan, mut status) = (steps(false), Status::Done);
    let command = program.iter().map(|program| format!("Clients will start: {program} mcp\n")).collect::<String>();
    let has_work = plan.iter().any(|step| matches!(step.action, Action::Add | Action::Update | Action::Remove));
    let (steps, closing) = if plan.is_empty() {
        (plan, "No MCP client was found. --client NAME sets one up all the same.")
    } else if !has_work && plan.iter().all(|step| step.error.is_none()) {
        (plan, "There is nothing to change.")
    } else if arguments.dry_run || !has_work {
        (plan, "Nothing was changed.")
    } else {
        let question = format!("{}{command}Change these files, after a backup of each? [y/N]", table(&plan));
        match if arguments.yes { Some("yes".into()) } else { terminal::ask(&question, || true) } {
            Some(answer) if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) => {
                (steps(true), "Restart each client to see the change.")
            }
            Some(_) => (plan, "Nothing was changed."),
            None => {
                status = Status::Waiting;
                (plan, "Nothing was changed, since nobody answered; --yes goes ahead without asking.")
            }
        }
    };
    if steps.iter().any(|step| step.error.is_some()) {
        status = Status::Failed;
    }
    let text = format!("{}{}{closing}", table(&steps), if arguments.dry_run { &command } else { "" });
    Ok(Reply { status, ..Reply::done(json!({"command": program, "clients": steps}), text)? })
}

fn table(steps: &[Step]) -> String {
    let row = |step: &Step| {
        let done = if step.written { ", done" } else { "" };
        let action = format!("{:?}{done}", step.action).to_lowercase();
        let backup = step.backup.iter().map(|backup| format!("    backup: {}\n", backup.display()));
        let error = step.error.iter().map(|error| format!("    {}\n", error.to_string().replace('\n', "\n    ")));
        format!("{:<16} {action:<13} {}\n", step.client, step.file.display()) + &backup.chain(error).collect::<String>()
    };
    steps.iter().map(row).collect()
}

/// With no `program`, the entry is to go. The file is read anew for the writing, since its client may have saved it.
fn step(client: &Client, program: Option<&str>, write: bool) -> Option<Step> {
    let file = client.file()?;
    let mut step = Step {
        client: client.name,
        file: file.clone(),
        action: Action::Keep,
        registered: None,
        error: None,
        written: false,
        backup: None,
    };
    if let Err(report) = step.fill(client, &file, program, write) {
        (step.action, step.error) = (Action::Refuse, Some(Failure::from(&report)));
    }
    Some(step)
}

impl Step {
    fn fill(&mut self, client: &Client, file: &Path, program: Option<&str>, write: bool) -> Result<()> {
        let old = Document::read(file)?;
        let (value, mut keys) = (old.value()?, client.keys.to_vec());
        // The second version of opencode's settings has its servers one table further down.
        keys.extend((keys == ["mcp"] && value["mcp"]["servers"].is_object()).then_some("servers"));
        keys.push(SERVER);
        let there = at(&value, &keys);
        let command = there.map_or(&Value::Null, |entry| &entry["command"]);
        let url = there.and_then(|entry| ["url", "httpUrl", "serverUrl"].iter().find_map(|key| entry.get(key)));
        self.registered = url.unwrap_or(command.get(0).unwrap_or(command)).as_str().map(String::from);
        let entry = match (program, &self.registered) {
            (None, _) if there.is_none() => return Ok(()),
            (None, _) => None,
            (Some(program), Some(registered)) if registered == program || url.is_some() => return Ok(()),
            // The arguments and all else that the user has put there stay.
            (Some(program), Some(_)) => {
                let mut command = command.clone();
                *(if command.is_array() { &mut command[0] } else { &mut command }) = program.into();
                Some(json!({"command": command}))
            }
            (Some(program), None) => Some(client.entry(program)),
        };
        self.action = match (&entry, there) {
            (None, _) => Action::Remove,
            (_, None) => Action::Add,
            _ => Action::Update,
        };
        let new = old.with(&keys, entry.as_ref())?;
        if write {
            let failed = |why: &dyn std::fmt::Display| {
                miette!(code = "unwritable", help = "check its permissions", "cannot change {}: {why}", file.display())
            };
            if file.exists() {
                let backup = PathBuf::from(format!("{}.reprove-{}.bak", file.display(), ledger::now()));
                std::fs::copy(file, &backup).map_err(|error| failed(&error))?;
                self.backup = Some(backup);
            }
            settings::replace_file(file, &new.text)?;
            self.written = Document::read(file)?.text == new.text;
            self.written
                .then_some(())
                .ok_or_else(|| failed(&"it does not hold what was written; close its client and try again"))?;
        }
        Ok(())
    }
}
