//! Real clients: the TypeScript SDK, the conformance suite, Claude Code and Codex.

use serde_json::json;

use super::bridge::{Bridge, TOKEN};
use super::{CLAUDE, agent, in_repository, offline, script_claude};
use crate::agents::model::{Model, Say, call, strings, text};
use crate::bench::{Bench, Ran, assert_contains};

fn sdk(bridge: &Bridge, arguments: &[&str]) -> Ran {
    let paths = ["crates/reprove/tests/it/serving/sdk-client.mjs", "target/peers"].map(in_repository);
    let paths = paths.each_ref().map(|path| path.to_str().unwrap());
    agent(&bridge.bench, which::which("node").unwrap().to_str().unwrap(), &[&paths, arguments].concat()).exits(0)
}

#[test]
fn the_sdks_client_works_over_both_transports() {
    let bridge = Bridge::start(&[], &[]);
    bridge.bench.write("toy.c", "unsigned scramble_word(unsigned x) { return x * 3 + 8; }");
    bridge.bench.write("../outside", "private");
    for arguments in
        [&["stdio", env!("CARGO_BIN_EXE_reprove")][..], &["http", &format!("http://{}/mcp", bridge.address), TOKEN]]
    {
        let seen = sdk(&bridge, arguments).json();
        assert!(
            seen["tools"].as_array().unwrap().contains(&json!("decompile")) && seen["progress"].as_u64() > Some(0),
            "{seen}"
        );
        assert_contains(&seen["verdict"]["content"][0]["text"], "differs");
        assert_eq!(seen["refused"]["isError"], true);
        assert_contains(&seen["refused"], "below this server's roots");
    }
}

/// Its other scenarios are for resources, prompts and logging, or call tools that a server defines for the suite.
#[test]
fn the_conformance_suite_passes_for_what_is_offered() {
    let scenarios =
        ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"];
    let bridge = Bridge::start(&[("REPROVE_BRIDGE_MAX_SESSIONS", "16")], &[]);
    let url = format!("http://{}/mcp", bridge.address);
    let report = sdk(&bridge, &[&["conformance", &url, TOKEN], &scenarios[..]].concat()).stdout;
    assert_eq!(report.matches(" 0 failed, 0 warnings").count(), scenarios.len(), "{report}");
}

fn claude_calls_a_tool(bench: &mut Bench, flags: &[&str]) {
    let model = Model::start(|request| match request.turn() {
        0 => call("inspect", json!({"target": "libz.so.1"})),
        _ => text("done"),
    });
    script_claude(bench, &model.url);
    agent(bench, CLAUDE, &[&["-p", "Look at libz.", "--allowedTools", "mcp__reprove"], flags].concat()).exits(0);
    assert!(model.requests()[0].tools().contains(&"mcp__reprove__decompile"));
    assert_contains(model.requests().pop().unwrap().news(), "ELF library");
}

#[test]
fn claude_code_calls_a_tool_after_setup_and_over_the_bridge() {
    offline(|| {
        let mut bench = Bench::new();
        bench.json(&["setup", "--client", "claude_code", "--yes"], 0);
        claude_calls_a_tool(&mut bench, &[]);

        let mut bridge = Bridge::start(&[], &[]);
        let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
        let server = json!({"type": "http", "url": format!("http://{}/mcp", bridge.address), "headers": headers});
        claude_calls_a_tool(
            &mut bridge.bench,
            &["--mcp-config", &json!({"mcpServers": {"reprove": server}}).to_string()],
        );
    });
}

#[test]
fn codex_calls_a_tool_after_setup() {
    offline(|| {
        let model = Model::start(|request| {
            let item = if strings(&request.body["input"]).contains("function_call_output") {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]})
            } else {
                let arguments = json!({"target": "libz.so.1"}).to_string();
                json!({"type": "function_call", "call_id": "c", "namespace": "mcp__reprove", "name": "inspect", "arguments": arguments})
            };
            let events = [
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"id": "r"}}),
            ];
            let events: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
            Say::Raw(format!("200 OK\r\nContent-Type: text/event-stream\r\n\r\n{events}"))
        });
        let mut bench = Bench::new();
        bench.set("MADE_UP_KEY", "made-up");
        let provider = format!("name = 'local'\nbase_url = '{}/v1'\nenv_key = 'MADE_UP_KEY'", model.url);
        bench.write(
            "../.codex/config.toml",
            format!("model = 'scripted'\nmodel_provider = 'local'\n[model_providers.local]\n{provider}\n"),
        );
        bench.json(&["setup", "--client", "codex", "--yes"], 0);
        // Codex does not wait for a server that is slow to start, as any is on a busy machine, unless it is required.
        bench.shell("echo 'required = true' >> ../.codex/config.toml");
        agent(&bench, "target/peers/node_modules/.bin/codex", &["exec", "--skip-git-repo-check", "Look at libz."])
            .exits(0);
        assert_contains(strings(&model.requests()[0].body["tools"]), "decompile");
        assert_contains(strings(&model.requests().pop().unwrap().body["input"]), "ELF library");
    });
}
