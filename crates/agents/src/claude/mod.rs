//! The user's own Claude Code as the specialist.
//!
//! It runs on the host, where its sign-in is, with no tool of its own. Its only tools are the agent's,
//! over MCP, and they act in the sandbox. One process works until its first final answer. A correction
//! or a resumed task starts another, which is given the recorded conversation.

mod launch;
mod offer;
mod sign_in;
mod transcript;

use std::io::{BufRead, BufReader, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, miette};
use serde_json::Value;

use crate::agent::Agent;
use crate::chat::{DEFAULT_CONTEXT_TOKENS, Reply};
use crate::event::Event;
use crate::halt::Halt;
pub use launch::{check_installed, tether};
use offer::AgentOffer;
use transcript::Transcript;

const SERVER: &str = "reprove";
const POLL: Duration = Duration::from_millis(100);
/// How long it has to report its cost, once it is told to stop.
const LAST_WORD: Duration = Duration::from_secs(5);

/// Runs Claude Code until it has replied, and records the reply.
pub fn work(agent: &Agent) -> Result<()> {
    let seat = &agent.seat;
    let run = &agent.seat.run;
    let options = &run.context.settings.values.specialist;
    agent.make_room(options.context_tokens.unwrap_or(DEFAULT_CONTEXT_TOKENS), 0)?;
    seat.context.progress(&format!("{}: starting Claude Code", seat.name));

    let private = <std::fs::Permissions as std::os::unix::fs::PermissionsExt>::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("reprove-claude-").permissions(private).tempdir().into_diagnostic()?;
    let socket = folder.path().join("tools");
    let listener = UnixListener::bind(&socket).map_err(|error| {
        miette!(code = "specialist", help = "set TMPDIR to a shorter path", "cannot open {}: {error}", socket.display())
    })?;
    let prompt = launch::prompt(&seat.conversation(|conversation| conversation.messages()));
    // It reports its cost only at the end, so those that run side by side divide what is left beforehand.
    let delegations = run
        .state()
        .conversation(crate::orchestrator::NAME)
        .pending_calls()
        .iter()
        .filter(|(_, call)| call.name == "delegate")
        .count();
    let budget = run.cost_left() / delegations.max(1) as f64;
    let mut child = launch::start(options, folder.path(), &socket, &prompt, budget)?;

    let offer = Arc::new(AgentOffer::new(agent.clone()));
    let serving = offer.clone();
    std::thread::spawn(move || {
        for connection in listener.incoming().map_while(Result::ok).take_while(|_| !serving.is_closed()) {
            let serving = serving.clone();
            // A connection that breaks shows in what Claude Code reports of its server.
            std::thread::spawn(move || mcp::serve_socket(serving, connection));
        }
    });
    let lines = follow(child.stdout.take());
    let complaint = follow(child.stderr.take());
    let mut transcript = Transcript::default();
    let watched = watch(agent, &offer, &lines, &mut transcript);

    offer.refuse_calls();
    if transcript.result.is_none() && offer.was_opened() {
        launch::interrupt(&child);
        let until = Instant::now() + LAST_WORD;
        let rest = std::iter::from_fn(|| lines.recv_timeout(until.checked_duration_since(Instant::now())?).ok());
        transcript.bill =
            rest.filter_map(|line| serde_json::from_str::<Value>(&line).ok()).find(|line| line["type"] == "result");
    }
    host::end_group(&mut child);
    let halted = offer.close();
    drop(UnixStream::connect(&socket));
    if let Some(usage) = transcript.usage() {
        run.record(Event::Spent { agent: seat.name.clone(), usage })?;
    }
    if let Some(report) = halted {
        return Err(report);
    }
    watched?;
    if offer.was_dismissed() {
        return Ok(());
    }
    let reply = conclude(agent, &transcript, &complaint)?;
    run.record(Event::Replied { agent: seat.name.clone(), reply, usage: None })
}

fn follow(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (send, lines) = mpsc::channel();
    if let Some(stream) = stream {
        std::thread::spawn(move || {
            BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| send.send(line))
        });
    }
    lines
}

/// Reads Claude Code's output until it ends or must be stopped.
fn watch(agent: &Agent, offer: &AgentOffer, lines: &Receiver<String>, transcript: &mut Transcript) -> Result<()> {
    let seat = &agent.seat;
    let run = &agent.seat.run;
    let task = run.state().id;
    while !offer.is_closed() && transcript.result.is_none() && transcript.refusal.is_none() {
        run.check_time()?;
        let line: Value = match lines.recv_timeout(POLL) {
            Ok(line) => serde_json::from_str(&line).unwrap_or(Value::String(line)),
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
        if line["type"] != "stream_event" {
            run.context.ledger.append_raw(task, &seat.name, &line)?;
        }
        if line["type"] == "system" && line["subtype"] == "init" {
            check_tools(agent, &line)?;
            offer.open();
        }
        transcript.add(&line);
    }
    Ok(())
}

/// The list that Claude Code reports must be the agent's tools: all of them, and no other.
fn check_tools(agent: &Agent, init: &Value) -> Result<()> {
    let ours = agent.catalog.offered_to(agent.seat.context.caller);
    let ours: Vec<String> = ours.map(|entry| format!("mcp__{SERVER}__{}", entry.name)).collect();
    let listed: Vec<&str> =
        init["tools"].as_array().into_iter().flatten().map(|tool| tool.as_str().unwrap_or("?")).collect();
    let foreign: Vec<&str> = listed.iter().copied().filter(|tool| !ours.iter().any(|our| our == tool)).collect();
    let help =
        "check for managed settings or a wrapper script that changes its tools, or set REPROVE_SPECIALIST=builtin";
    if !foreign.is_empty() {
        let foreign = foreign.join(", ");
        return Err(miette!(
            code = "specialist_tools",
            help = help,
            "Claude Code started with tools that are not reprove's: {foreign}"
        ));
    }
    if listed.len() < ours.len() {
        let servers = &init["mcp_servers"];
        return Err(miette!(
            code = "specialist_tools",
            help = help,
            "Claude Code started without reprove's tools: {servers}"
        ));
    }
    Ok(())
}

fn conclude(agent: &Agent, transcript: &Transcript, complaint: &Receiver<String>) -> Result<Reply> {
    if let Some(refusal) = &transcript.refusal {
        return Ok(Reply { refusal: Some(refusal.clone()), ..Reply::default() });
    }
    let help = "run `claude` once to check that it works and is signed in, and update it if it is old";
    let Some(result) = &transcript.result else {
        let said: Vec<String> = std::iter::from_fn(|| complaint.recv_timeout(POLL).ok()).take(20).collect();
        return Err(miette!(
            code = "specialist",
            help = help,
            "Claude Code ended without a result: {}",
            said.join("\n")
        ));
    };
    let text = result["result"].as_str().unwrap_or_default();
    if result["subtype"] == "error_max_budget_usd" {
        return Err(Halt::Cap(
            format!("${}, or {} its share of that", agent.seat.run.caps().cost, agent.seat.name),
            "--max-cost",
        )
        .into());
    }
    if result["is_error"] == true {
        let why = if text.is_empty() { format!("{} {}", result["subtype"], result["errors"]) } else { text.to_owned() };
        return Err(miette!(code = "specialist", help = help, "Claude Code failed: {why}"));
    }
    Ok(Reply { content: text.to_owned(), ..Reply::default() })
}
