//! The reflexes: as hooks, at the gate of reprove's own agents, with a stand-in for Jev, and in the real Claude Code.

mod hooks;
mod jev;
mod own_agents;
mod plugin;

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::bench::{Bench, Ran};

fn feed(bench: &Bench, arguments: &[&str], input: &[u8]) -> Ran {
    let mut child =
        bench.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A hook that has nothing to do need not read.
    let _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap().into()
}

/// What the hook prints; `null` for nothing.
#[track_caller]
fn hook(bench: &Bench, event: &str, fields: Value) -> Value {
    let mut input = json!({"session_id": "s", "cwd": bench.path(""), "hook_event_name": event, "added_later": 1});
    input.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let ran = feed(bench, &["hook", event], input.to_string().as_bytes()).exits(0);
    assert_eq!(ran.stderr, "");
    if ran.stdout.is_empty() { Value::Null } else { ran.json() }
}

fn context(output: &Value) -> &str {
    output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default()
}

fn prompt(bench: &Bench, text: &str) -> String {
    context(&hook(bench, "UserPromptSubmit", json!({"prompt": text}))).to_owned()
}

/// `deny`, `ask` or nothing, and the reason or the note.
fn gate(bench: &Bench, tool: &str, input: &Value) -> (String, String) {
    let output = hook(bench, "PreToolUse", json!({"tool_name": tool, "tool_input": input}));
    let field = |name: &str| output["hookSpecificOutput"][name].as_str().unwrap_or_default().to_owned();
    (field("permissionDecision"), field("permissionDecisionReason") + context(&output))
}

fn score(bench: &Bench, tool: &str, input: &Value, result: &str) -> String {
    let fields = json!({"tool_name": tool, "tool_input": input, "tool_response": [{"type": "text", "text": result}]});
    context(&hook(bench, "PostToolUse", fields)).to_owned()
}

fn stop(bench: &Bench, message: &str) -> Value {
    hook(bench, "Stop", json!({"last_assistant_message": message, "stop_hook_active": false}))
}

fn journal(bench: &Bench) -> String {
    bench.shell("cat ../home/reflexes/* 2>/dev/null || true")
}
