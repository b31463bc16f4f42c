//! `reprove setup`: registers reprove with the MCP clients that are installed.

mod apparmor;
mod clients;
mod document;

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde_json::{Value, json};
use tools::{Failure, Status};

use crate::reply::Reply;
use crate::terminal;
use clients::{CLIENTS, Client, Launch};
use document::{Document, at};

const SERVER: &str = "reprove";
/// The mode of a new file, in which its client may later keep keys.
const PRIVATE: u32 = 0o600;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this client, installed or not, such as claude_code, codex or cursor
    #[arg(long, value_name = "NAME")]
    client: Vec<String>,
    /// A folder whose files the clients may use, in place of the usual ones. Claude Desktop needs one
    #[arg(long, value_name = "FOLDER", conflicts_with = "remove")]
    root: Vec<PathBuf>,
    /// Set up no client, but the AppArmor profile that the sandbox needs on Ubuntu 24.04. It takes root
    #[arg(long, conflicts_with_all = ["client", "root"])]
    apparmor: bool,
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
    /// It is registered under another path, or with other roots.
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
    let launch = launch(&[])?;
    Ok(CLIENTS
        .iter()
        .filter(|client| client.is_installed())
        .filter_map(|client| step(client, Some(&launch), false))
        .collect())
}

fn launch(roots: &[PathBuf]) -> Result<Launch> {
    let program = std::env::current_exe().into_diagnostic()?.display().to_string();
    let mut launch = Launch { program, roots: Vec::new() };
    for typed in roots {
        // A client starts the server in a folder of its own choice.
        let root = std::path::absolute(host::typed_path(Path::new("."), typed)).into_diagnostic()?;
        if !root.is_dir() {
            let help = "give --root a folder that exists";
            return Err(miette!(code = "unreadable_file", help = help, "{} is not a folder", root.display()));
        }
        launch.roots.push(root.display().to_string());
    }
    Ok(launch)
}

pub fn run(arguments: &Arguments) -> Result<Reply> {
    if arguments.apparmor {
        return apparmor::run(arguments);
    }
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
    let launch = if arguments.remove { None } else { Some(launch(&arguments.root)?) };
    let steps = |write| clients.iter().filter_map(|client| step(client, launch.as_ref(), write)).collect::<Vec<_>>();
    let plan = steps(false);
    let mut status = Status::Done;
    let command =
        launch.iter().map(|launch| format!("Clients will start: {}\n", launch.words().join(" "))).collect::<String>();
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
    let program = launch.as_ref().map(|launch| &launch.program);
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

/// With no `launch`, the entry is to go.
fn step(client: &Client, launch: Option<&Launch>, write: bool) -> Option<Step> {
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
    if let Err(report) = step.fill(client, &file, launch, write) {
        (step.action, step.error) = (Action::Refuse, Some(Failure::from(&report)));
    }
    Some(step)
}

impl Step {
    fn fill(&mut self, client: &Client, file: &Path, launch: Option<&Launch>, write: bool) -> Result<()> {
        let old = Document::read(file)?;
        let value = old.value()?;
        let mut keys = client.keys.to_vec();
        // The second version of opencode's settings has its servers one table further down.
        keys.extend((keys == ["mcp"] && value["mcp"]["servers"].is_object()).then_some("servers"));
        keys.push(SERVER);
        let there = at(&value, &keys);
        let command = there.map_or(&Value::Null, |entry| &entry["command"]);
        let url = there.and_then(|entry| ["url", "httpUrl", "serverUrl"].iter().find_map(|key| entry.get(key)));
        self.registered = url.unwrap_or(command.get(0).unwrap_or(command)).as_str().map(String::from);
        let entry = match (launch, &self.registered) {
            (None, _) if there.is_none() => return Ok(()),
            (None, _) => None,
            (Some(_), Some(_)) if url.is_some() => return Ok(()),
            (Some(launch), Some(_)) if !launch.roots.is_empty() => Some(client.command(launch)),
            // The arguments and all else that the user has put there stay.
            (Some(launch), Some(_)) => {
                let mut command = command.clone();
                *(if command.is_array() { &mut command[0] } else { &mut command }) = launch.program.as_str().into();
                Some(json!({"command": command}))
            }
            (Some(launch), None) => Some(client.entry(launch)),
        };
        if let (Some(there), Some(Value::Object(fields))) = (there, &entry)
            && fields.iter().all(|(key, value)| there[key] == *value)
        {
            return Ok(());
        }
        self.action = match (&entry, there) {
            (None, _) => Action::Remove,
            (_, None) => Action::Add,
            _ => Action::Update,
        };
        if write { self.write(file, &keys, entry.as_ref()) } else { old.with(&keys, entry.as_ref()).map(drop) }
    }

    /// The file is read anew under its lock, since it may have been saved meanwhile.
    fn write(&mut self, file: &Path, keys: &[&str], entry: Option<&Value>) -> Result<()> {
        let failed = |why: &dyn std::fmt::Display| {
            miette!(code = "unwritable", help = "check its permissions", "cannot change {}: {why}", file.display())
        };
        let locked = host::UserFile::lock(file).map_err(|error| failed(&error))?;
        let new = Document::read(file)?.with(keys, entry)?.bytes();
        let replaced = if file.exists() {
            let backup = PathBuf::from(format!("{}.reprove-{}.bak", file.display(), ledger::now()));
            std::fs::copy(file, &backup).map_err(|error| failed(&error))?;
            self.backup = Some(backup);
            locked.replace(&new)
        } else {
            locked.replace_with_mode(&new, PRIVATE)
        };
        replaced.map_err(|error| failed(&error))?;
        self.written = locked.read().map_err(|error| failed(&error))? == Some(new);
        if !self.written {
            return Err(failed(&"it does not hold what was written; close its client and try again"));
        }
        Ok(())
    }
}
