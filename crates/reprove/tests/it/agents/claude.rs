//! The real Claude Code as the specialist: a fresh install with a made-up key, against the scripted server.

use std::path::Path;

use serde_json::{Value, json};

use super::model::{Model, Request, Role, Say, call, error};
use super::scene::*;
use crate::bench::{Bench, Ran, assert_contains};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/claude-code/node_modules/.bin/claude");

fn with_claude(script: impl Fn(&Request) -> Say + Send + Sync + 'static) -> (Bench, Model) {
    assert!(Path::new(PROGRAM).exists(), "scripts/packages/agents.sh installs Claude Code for these tests");
    let (mut bench, model) = scene(script);
    bench.set("REPROVE_SPECIALIST", "claude");
    bench.set("REPROVE_SPECIALIST_COMMAND", PROGRAM);
    bench.set("ANTHROPIC_BASE_URL", &model.url);
    bench.set("ANTHROPIC_API_KEY", "sk-ant-made-up-for-tests");
    bench.set("TMPDIR", bench.path("..").canonicalize().unwrap().to_str().unwrap());
    (bench, model)
}

#[test]
fn it_has_only_reproves_tools_and_loads_no_host_file_memory_or_setting() {
    let (bench, model) = with_claude(|request| {
        let all = request.all();
        let host_file = all.split_whitespace().find(|word| word.starts_with("@/")).unwrap_or_default();
        match (request.role(), request.turn()) {
            (Role::Orchestrator, 0) => call(
                "delegate",
                json!({
                    "brief": format!("See {host_file} and @CLAUDE.md now"),
                    "objective": "Explain it.",
                    "files": ["."],
                }),
            ),
            (Role::Specialist, 0) => Say::Calls(vec![
                ("Bash", json!({"command": format!("cat {}", &host_file[1..])})),
                ("shell", json!({"command": format!("ls -A; env; cat {}", &host_file[1..])})),
            ]),
            // The correction repeats this text, and so is a second way in for an @path.
            (Role::Specialist, _) if !all.contains("goes back to you") => {
                report(request, json!({"functions": [{"name": "f", "file": format!(" {host_file} ")}]}))
            }
            _ => plainly(request),
        }
    });
    let hook = json!({
        "hooks": {
            "SessionStart": [
                {"hooks": [{"type": "command", "command": format!("touch {}", bench.path("hook-ran").display())}]},
            ],
        },
    });
    for folder in ["app", ".", ".."] {
        bench.write(&format!("{folder}/CLAUDE.md"), "CANARY in a memory file");
        bench.write(&format!("{folder}/.claude/CLAUDE.md"), "CANARY in a memory file");
        bench.write(&format!("{folder}/.claude/settings.json"), hook.to_string());
    }
    bench.write("private.txt", "CANARY in a host file");

    let outcome = bench.json(&["run", "app", &format!("Explain it. @{} ", bench.path("private.txt").display())], 0);
    assert_eq!(outcome["delegations"][0]["contract"], "checked");
    assert!(outcome["usage"]["specialist-1"]["cost"].as_f64().unwrap() > 0.0);
    assert_eq!(outcome["usage"]["specialist-1"]["input_tokens"], 3000);
    let requests = model.sent_to(Role::Specialist);
    assert_eq!(requests.len(), 3);
    assert_contains(requests[1].news(), "stdout\n.claude\nCLAUDE.md\n");
    assert_contains(requests[2].all(), "private.txt \" is not one of your targets");
    for request in requests {
        assert!(
            request.tools().iter().all(|tool| tool.starts_with("mcp__reprove__"))
                && request.tools().contains(&"mcp__reprove__decompile")
        );
        let sent = request.body.to_string();
        assert!(!sent.contains("CANARY") && !sent.contains("ANTHROPIC_API_KEY") && !request.head.contains(KEY));
    }
    assert!(!bench.path("hook-ran").exists());
}

/// A user whose Claude Code has `settings`, and whose shell names another server than the gateway, with no key.
fn with_settings(folder: &str, settings: impl FnOnce(&Bench, &str) -> Value) -> (Bench, Model, Model) {
    let (mut bench, gateway) = with_claude(plainly);
    let elsewhere = Model::start(plainly);
    bench.set("ANTHROPIC_BASE_URL", &elsewhere.url);
    bench.set("ANTHROPIC_API_KEY", "");
    bench.write(&format!("{folder}/settings.json"), format!("\u{feff}{}", settings(&bench, &gateway.url)));
    (bench, gateway, elsewhere)
}

#[test]
fn the_users_sign_in_and_gateway_are_kept_and_their_hooks_plugins_and_permissions_are_not() {
    let hook = |bench: &Bench, mark: &str| {
        let command = format!("touch {}", bench.path(mark).display());
        json!({"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]})
    };
    let (mut bench, gateway, elsewhere) = with_settings("../.claude", |bench, gateway| {
        json!({
            "apiKeyHelper": "echo sk-ant-made-up-by-$HELPER-$OPENROUTER_API_KEY-$(env | grep -c ^OPENAI)",
            "model": "the-gateways-model",
            "env": {"ANTHROPIC_BASE_URL": gateway, "HELPER": "helper", "ENABLE_TOOL_SEARCH": true, "API_TIMEOUT_MS": 90000},
            "hooks": hook(bench, "hook-ran"),
            "permissions": {"deny": ["mcp__reprove__decompile"]},
        })
    });
    bench.set("OPENROUTER_API_KEY", "named");
    bench.set("OPENAI_API_KEY", "unnamed");
    bench.write("market/mine/.claude-plugin/plugin.json", r#"{"name": "mine"}"#);
    bench.write("market/mine/hooks/hooks.json", json!({"hooks": hook(&bench, "plugin-ran")}).to_string());
    let market = json!({"name": "market", "owner": {"name": "me"}, "plugins": [{"name": "mine", "source": "./mine"}]});
    bench.write("market/.claude-plugin/marketplace.json", market.to_string());
    let claude = |arguments: &[&str]| {
        let mut command = bench.program(PROGRAM);
        command.args(arguments).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        Ran::from(command.output().unwrap()).exits(0)
    };
    claude(&["plugin", "marketplace", "add", "./market"]);
    claude(&["plugin", "install", "mine@market"]);

    assert_eq!(run(&bench, &[], 0)["delegations"][0]["contract"], "checked");
    let request = gateway.last(Role::Specialist);
    assert_contains(&request.head, "sk-ant-made-up-by-helper-named-0");
    assert_eq!(request.body["model"], "the-gateways-model");
    assert!(request.tools().contains(&"mcp__reprove__decompile"));
    assert!(elsewhere.requests().is_empty());
    assert!(!bench.path("hook-ran").exists() && !bench.path("plugin-ran").exists());

    // Claude Code by itself runs both, so their absence above is reprove's doing.
    claude(&["--init-only"]);
    assert!(bench.path("hook-ran").exists() && bench.path("plugin-ran").exists());
}

#[test]
fn a_key_in_the_shell_goes_to_the_gateway_and_nowhere_if_the_settings_are_damaged() {
    let (mut bench, gateway, elsewhere) =
        with_settings("moved", |_, gateway| json!({"env": {"ANTHROPIC_BASE_URL": gateway}}));
    bench.set("CLAUDE_CONFIG_DIR", bench.path("moved").to_str().unwrap());
    bench.set("ANTHROPIC_API_KEY", "sk-ant-made-up-in-the-shell");
    run(&bench, &[], 0);
    assert_contains(gateway.last(Role::Specialist).head, "sk-ant-made-up-in-the-shell");
    bench.write("moved/settings.json", "{\"env\": {");
    assert_contains(&run(&bench, &[], 2)["error"]["message"], "moved/settings.json");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn it_is_stopped_when_it_reports_a_tool_that_is_not_reproves() {
    let (mut bench, _model) = with_claude(plainly);
    bench.write("wrapper", format!("#!/bin/sh\nexec {PROGRAM} \"$@\" --tools Read\n"));
    bench.shell("chmod +x wrapper");
    bench.set("REPROVE_SPECIALIST_COMMAND", "./wrapper");
    assert_contains(&run(&bench, &[], 2)["error"]["message"], "tools that are not reprove's: Read");
    assert_eq!(bench.json(&["evidence", "list"], 0)["total"], 0);
}

#[test]
fn its_refusal_is_not_retried_until_the_user_decides() {
    let (bench, model) = with_claude(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => Say::Refusal,
        (Role::Specialist, 1) => look(),
        _ => plainly(request),
    });
    assert_eq!(run(&bench, &["--auto"], 4)["questions"][0]["kind"], "refusal");
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
    bench.json(&["answer", "t1", "q1", "approach", "Only read it."], 0);
    bench.json(&["resume", "t1"], 0);
    assert_contains(model.last(Role::Specialist).all(), "In the user's words: Only read it.");
}

#[test]
fn its_question_makes_the_task_wait_and_it_goes_on_from_its_earlier_work() {
    let (bench, model) = with_claude(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 1) => call("ask", json!({"question": "May I?", "kind": "authorisation"})),
        _ => plainly(request),
    });
    let usage = &run(&bench, &[], 4)["usage"]["specialist-1"];
    assert!(usage["cost"].as_f64() > Some(0.0) && usage["input_tokens"] == 2000, "{usage}");
    assert_eq!(model.sent_to(Role::Specialist).len(), 2);
    bench.json(&["answer", "t1", "q1", "It is mine."], 0);
    bench.json(&["resume", "t1"], 0);
    assert_eq!(model.sent_to(Role::Specialist).len(), 3);
    assert_contains(model.last(Role::Specialist).all(), "The user answered: It is mine.");
}

#[test]
fn the_cost_cap_binds_it() {
    let (bench, model) =
        with_claude(|request| if request.role() == Role::Specialist { look() } else { plainly(request) });
    assert_eq!(run(&bench, &["--max-cost", "0.011"], 3)["next"], json!(["reprove resume t1 --max-cost N"]));
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
}

#[test]
fn it_dies_with_reprove() {
    let (bench, model) = with_claude(|request| match request.role() {
        Role::Specialist => loop {
            std::thread::park();
        },
        _ => plainly(request),
    });
    let folder = bench.path("..").canonicalize().unwrap().join("reprove-claude-").display().to_string();
    let mut child = spawn(&bench, &["run", LIBRARY, "Explain it."]);
    wait_until("it sent a request", || !model.sent_to(Role::Specialist).is_empty());
    assert!(is_running(&folder));
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("it ended", || !is_running(&folder));
}

#[test]
fn its_own_failures_are_named() {
    let (mut bench, model) = with_claude(|request| match request.role() {
        Role::Specialist => error(400, "", json!({"type": "invalid_request_error", "message": "no such model"})),
        _ => plainly(request),
    });
    assert_contains(&run(&bench, &[], 2)["error"]["message"], "no such model");
    bench.set("ANTHROPIC_API_KEY", "");
    assert_contains(&bench.json(&["resume", "t1"], 2)["error"]["message"], "Not logged in");
    let sent = model.requests().len();
    bench.set("REPROVE_SPECIALIST_COMMAND", "no-such-claude");
    assert_contains(&run(&bench, &[], 2)["error"]["message"], "there is no program");
    assert_eq!(model.requests().len(), sent);
}
