//! Delivers a command's result or error: as text or as JSON, with its exit code.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result};
use serde::Serialize;
use serde_json::{Value, json};
use tools::{Answer, Failure, Status};

use crate::{interrupt, terminal};

pub struct Reply {
    pub json: Value,
    pub text: String,
    /// Goes to stderr after the text, so that a pipe gets the text alone.
    pub footer: Option<String>,
    pub status: Status,
}

impl Reply {
    pub fn done(json: impl Serialize, text: impl Into<String>) -> Result<Reply> {
        let json = serde_json::to_value(json).into_diagnostic()?;
        Ok(Reply { json, text: text.into(), footer: None, status: Status::Done })
    }
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Reply {
        Reply { footer: Some(answer.footer()), json: answer.json, text: answer.text, status: answer.status }
    }
}

pub fn deliver(result: Result<Reply>, as_json: bool) -> ExitCode {
    terminal::release("\n");
    let status = match result {
        // The command used stdout for a protocol of its own.
        Ok(reply) if reply.json.is_null() => reply.status,
        Ok(reply) if as_json => print_json(&reply.json, reply.status),
        Ok(reply) => {
            let status = print(&terminal::harmless(&reply.text), reply.status);
            for footer in reply.footer.iter() {
                terminal::note(footer);
            }
            status
        }
        Err(report) => fail(&Failure::from(&report), as_json),
    };
    ExitCode::from(interrupt::exit_code().unwrap_or(status.exit_code()))
}

/// Delivers what clap has to say: help, the version or a usage error.
pub fn deliver_usage(error: &clap::Error, as_json: bool) -> ExitCode {
    let text = error.render().to_string();
    let status = match (error.use_stderr(), as_json) {
        (false, false) => print(&text, Status::Done),
        (false, true) if error.kind() == clap::error::ErrorKind::DisplayVersion => {
            print_json(&json!({"version": env!("CARGO_PKG_VERSION")}), Status::Done)
        }
        (false, true) => print_json(&json!({"help": text}), Status::Done),
        (true, false) => {
            terminal::note(&text);
            Status::Failed
        }
        (true, true) => {
            let (message, hint) = text.split_once("\n\n").unwrap_or((&text, "see `reprove --help`"));
            let message = message.trim_start_matches("error: ").to_owned();
            fail(&Failure { code: "usage".into(), message, hint: Some(hint.trim().to_owned()) }, true)
        }
    };
    ExitCode::from(status.exit_code())
}

fn fail(failure: &Failure, as_json: bool) -> Status {
    if as_json {
        return print_json(&json!({"error": failure}), Status::Failed);
    }
    terminal::note(&failure.to_string());
    Status::Failed
}

fn print_json(value: &Value, status: Status) -> Status {
    print(&terminal::harmless_json(&format!("{value:#}")), status)
}

/// Returns `status`, unless the output was lost. A reader that has seen enough is no loss.
fn print(text: &str, status: Status) -> Status {
    let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let mut stdout = std::io::stdout().lock();
    match write!(stdout, "{text}{ending}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            terminal::note(&format!("error: cannot write the output: {error}"));
            Status::Failed
        }
        _ => status,
    }
}
