//! The tools with which an agent works in its own sandbox.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use sandbox::Command;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Catalog, Context, PAGE_BYTES};

use crate::seat::{Seat, agent_tool};
use crate::workspace::relative;

const MAX_TEXT_BYTES: usize = 8 << 20;

/// The tools after which the workspace is saved.
pub const CHANGING: [&str; 3] = ["shell", "write_file", "edit_file"];

pub fn add_file_tools(catalog: &mut Catalog, seat: &Arc<Seat>) {
    catalog.add_for_models(ReadFile(seat.clone()));
    catalog.add_for_models(WriteFile(seat.clone()));
    catalog.add_for_models(EditFile(seat.clone()));
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ShellInput {
    /// A script for `sh -c`
    command: String,
    /// Seconds until it is killed (default 60, at most 600)
    seconds: Option<u64>,
}

agent_tool!(
    Shell,
    "shell",
    Execute,
    shell(ShellInput),
    "Run a command in your sandbox, starting in /work. It has the system's compilers and tools, and no network. \
     Files in /work are kept; /tmp is scratch."
);

fn shell(seat: &Seat, _: &Context, input: ShellInput) -> Result<String> {
    let seconds = input.seconds.unwrap_or(60).clamp(1, 600);
    let sandbox = seat.workspace.sandbox();
    let command = Command::shell(input.command).timeout(Duration::from_secs(seconds));
    let (finished, result) = mpsc::channel();
    // On a thread, so that Ctrl-C or the time cap need not wait for it.
    std::thread::spawn(move || finished.send(sandbox.run(&command, b"")));
    let output = loop {
        match result.recv_timeout(Duration::from_millis(50)) {
            Err(mpsc::RecvTimeoutError::Timeout) => seat.run.check_time()?,
            output => break output.into_diagnostic()??,
        }
    };
    let mut text = match output.exit {
        _ if output.timed_out => format!("killed after {seconds} s"),
        _ if output.truncated => "killed for writing too much".to_owned(),
        exit => exit.to_string(),
    };
    for (name, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
        if !bytes.is_empty() {
            text += &format!("\n--- {name}\n{}", head_and_tail(String::from_utf8_lossy(bytes).trim_end()));
        }
    }
    Ok(text)
}

fn head_and_tail(text: &str) -> String {
    if text.len() <= PAGE_BYTES {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(PAGE_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - PAGE_BYTES / 4);
    let gap = format!("[{} bytes left out; send the output to a file and read that]", tail - head);
    format!("{}\n{gap}\n{}", &text[..head], &text[tail..])
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ReadInput {
    /// Relative to /work
    path: String,
    /// The first line to show, from 1
    line: Option<usize>,
}

agent_tool!(ReadFile, "read_file", Read, read_file(ReadInput), "Read a text file in /work, with line numbers.");

fn read_file(seat: &Seat, _: &Context, input: ReadInput) -> Result<String> {
    let content = read_text(seat, &input.path)?;
    let total = content.lines().count();
    let mut text = String::new();
    for (number, line) in (1..).zip(content.lines()).skip(input.line.unwrap_or(1).saturating_sub(1)) {
        if !text.is_empty() && text.len() + line.len() > PAGE_BYTES {
            return Ok(format!("{text}[{total} lines in all; go on at line {number}]"));
        }
        text += &format!("{number}\t{}\n", head_and_tail(line));
    }
    Ok(if text.is_empty() { format!("{} has {total} lines", input.path) } else { text })
}

/// `path` relative to the workspace, if it is in there.
pub fn inside(path: &str) -> Result<String> {
    Some(relative(path)).filter(|path| !path.starts_with('/') && !path.starts_with("../")).ok_or_else(|| {
        miette!(code = "bad_input", help = "give a path relative to /work", "{path} is outside the workspace")
    })
}

fn read_text(seat: &Seat, path: &str) -> Result<String> {
    String::from_utf8(seat.workspace.sandbox().get(&inside(path)?, MAX_TEXT_BYTES)?)
        .map_err(|_| miette!(code = "bad_input", help = "use the shell for it", "{path} is not UTF-8 text"))
}

fn write_text(seat: &Seat, path: &str, text: &str) -> Result<()> {
    let path = inside(path)?;
    let executable = match seat.snapshot()?.0.get(&path) {
        Some(crate::workspace::Item::File { executable, .. }) => *executable,
        _ => text.starts_with("#!"),
    };
    seat.workspace.sandbox().put(&path, text.as_bytes(), executable)
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct WriteInput {
    /// Relative to /work
    path: String,
    content: String,
}

agent_tool!(WriteFile, "write_file", Write, write_file(WriteInput), "Create or replace a text file in /work.");

fn write_file(seat: &Seat, _: &Context, input: WriteInput) -> Result<String> {
    write_text(seat, &input.path, &input.content)?;
    Ok(format!("wrote {} ({} bytes)", input.path, input.content.len()))
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct EditInput {
    /// Relative to /work
    path: String,
    /// Text that occurs exactly once in the file
    old: String,
    new: String,
}

agent_tool!(EditFile, "edit_file", Write, edit_file(EditInput), "Replace one passage in a text file in /work.");

fn edit_file(seat: &Seat, _: &Context, EditInput { path, mut old, mut new }: EditInput) -> Result<String> {
    let text = read_text(seat, &path)?;
    // `read_file` shows no carriage returns, so a model cannot know to write them.
    if text.contains("\r\n") && !old.contains('\r') {
        (old, new) = (old.replace('\n', "\r\n"), new.replace('\n', "\r\n"));
    }
    let count = text.matches(&old).count();
    if count != 1 {
        let help = "give enough of the text around it to make it unique";
        return Err(miette!(code = "bad_input", help = help, "`old` occurs {count} times in {path}"));
    }
    write_text(seat, &path, &text.replacen(&old, &new, 1))?;
    Ok(format!("edited {path}"))
}
