//! `reprove hook EVENT`: the reflexes in Claude Code's words. Whatever goes wrong, it prints nothing and exits with 0.

use std::cell::LazyCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ledger::Ledger;
use miette::{Result, miette};
use reflex::{Call, Decision, Facts, Hold, Session, Standing};
use serde::Deserialize;
use serde_json::{Value, json};
use settings::{Project, Settings};

const MAX_INPUT_BYTES: u64 = 512 << 20;
/// How long a hook may wait for the ledger or the disk. Jev has its own time on top.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Input {
    session_id: String,
    cwd: PathBuf,
    hook_event_name: Option<String>,
    transcript_path: Option<PathBuf>,
    agent_id: Option<String>,
    prompt: Option<String>,
    tool_name: Option<String>,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    tool_response: Value,
    error: Option<String>,
    #[serde(default)]
    stop_hook_active: bool,
    last_assistant_message: Option<String>,
}

pub fn run(event: &str) -> ExitCode {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    if let Some(output) = answer(event) {
        let _ = writeln!(std::io::stdout(), "{}", crate::terminal::harmless_json(&output.to_string()));
    }
    ExitCode::SUCCESS
}

fn answer(event: &str) -> Option<Value> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes).ok()?;
    let input: Input = serde_json::from_slice(&bytes).ok()?;
    if input.hook_event_name.as_ref().is_some_and(|named| named != event) {
        return None;
    }
    // The MCP server was started in the project's folder, and a shell's `cd` does not move it.
    let started_in = std::env::var_os("CLAUDE_PROJECT_DIR").map_or_else(|| input.cwd.clone(), PathBuf::from);
    let folders = [&started_in, &input.cwd].map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.clone()));
    let settings = Settings::load(&folders[0]).ok()?;
    let reflex = &settings.values.reflex;
    let deadline = PATIENCE + Duration::from_secs_f64(reflex.jev.as_ref().map_or(0.0, |_| reflex.jev_seconds));
    std::thread::spawn(move || {
        std::thread::sleep(deadline);
        // With the lock, no answer is cut in two.
        let _stdout = std::io::stdout().lock();
        std::process::exit(0)
    });

    let ledgers = LazyCell::new(|| ledgers(&settings, &folders).ok());
    let facts = Host { settings: &settings, folders: &folders, ledgers: &|| ledgers.as_deref(), input: &input };
    let agent = input.agent_id.as_deref().unwrap_or_default();
    let session = Session { settings: &settings, facts: &facts, id: &input.session_id, agent };
    let call = || Call::named(input.tool_name.as_deref()?, &input.tool_input);
    let decided = match event {
        "SessionStart" => session.start(),
        "UserPromptSubmit" => session.route(input.prompt.as_deref()?),
        "PreToolUse" if input.tool_name.as_deref()? == "Bash" => {
            session.gate_command(input.tool_input["command"].as_str()?)
        }
        "PreToolUse" => session.gate(&call()?),
        "PostToolUse" => {
            session.score(&call()?, &text_of(&input.tool_response), input.tool_response["isError"] == true)
        }
        "PostToolUseFailure" => session.score(&call()?, input.error.as_deref().unwrap_or_default(), true),
        "Stop" => session.stop(input.last_assistant_message.as_deref()?, input.stop_hook_active),
        _ => return None,
    };
    word(event, decided.ok()?)
}

fn word(event: &str, Decision { notes, hold }: Decision) -> Option<Value> {
    let notes = Some(notes.join("\n")).filter(|notes| !notes.is_empty());
    Some(match (event, hold) {
        ("Stop", Some((_, why))) => json!({"decision": "block", "reason": format!("reprove: {why}")}),
        // Context on a stop would make the model go on, so a remark goes to the user.
        ("Stop", None) => json!({"systemMessage": format!("reprove: {}", notes?)}),
        (_, Some((hold, why))) => json!({"hookSpecificOutput": {
            "hookEventName": event,
            "permissionDecision": if hold == Hold::Deny { "deny" } else { "ask" },
            "permissionDecisionReason": format!("reprove: {why}"),
        }}),
        (_, None) => json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": notes?}}),
    })
}

/// A result or a message is a string, a list of content blocks, or an object that holds such a list.
fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) if let Some(blocks) = fields.get("content") => text_of(blocks),
        other => other.to_string(),
    }
}

/// The project's records, and those that the command line made in the folder that the shell is in. Each has its folder.
fn ledgers(settings: &Settings, [started_in, shell_folder]: &[PathBuf; 2]) -> Result<Vec<(PathBuf, Ledger)>> {
    let own = Ledger::of_project(settings)?;
    let other = Project::find(shell_folder)?;
    let other = own.in_project(&other.folder, other.declared)?;
    let mut ledgers = Vec::new();
    if other.scope_name() != own.scope_name() {
        ledgers.push((shell_folder.clone(), other));
    }
    ledgers.push((started_in.clone(), own));
    Ok(ledgers)
}

struct Host<'a> {
    settings: &'a Settings,
    folders: &'a [PathBuf; 2],
    /// Opened when a rule first needs them, which most never do.
    ledgers: &'a dyn Fn() -> Option<&'a [(PathBuf, Ledger)]>,
    input: &'a Input,
}

impl Host<'_> {
    fn ledgers(&self) -> Result<&[(PathBuf, Ledger)]> {
        (self.ledgers)().ok_or_else(|| miette!("the ledger cannot be opened"))
    }
}

impl Facts for Host<'_> {
    fn locate(&self, name: &str) -> Option<PathBuf> {
        self.folders.iter().find_map(|folder| target::locate_from(folder, name).ok())
    }

    fn is_approved(&self, _: &str) -> bool {
        false
    }

    fn has_evidence(&self, id: &str) -> Result<bool> {
        self.ledgers()?.iter().try_fold(false, |found, (_, ledger)| Ok(found || ledger.find_evidence(id)?.is_some()))
    }

    fn standings(&self) -> Result<Vec<Standing>> {
        let folders = [&self.folders[0], &self.folders[1], &self.settings.project.folder].map(PathBuf::as_path);
        let mut standings = Vec::new();
        for (folder, ledger) in self.ledgers()? {
            let context = project::Context::new(Settings::load(folder)?, folder, ledger.clone())?;
            standings.extend(project::standings(&context, &folders)?);
        }
        Ok(standings)
    }

    fn request(&self, hash: &str) -> Option<String> {
        let lines = BufReader::new(std::fs::File::open(self.input.transcript_path.as_ref()?).ok()?).lines();
        let entries = lines.map_while(Result::ok).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        entries
            .filter(|entry| entry["type"] == "user")
            .map(|entry| text_of(&entry["message"]))
            .find(|text| reflex::hash(text) == hash)
    }
}
