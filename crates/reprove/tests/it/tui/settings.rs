//! The first run, the settings and the mounts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;

use super::tmux::Tmux;
use crate::agents::model::{pass_trial, read, respond};
use crate::agents::scene::{Gate, KEY, LIBRARY, compile};
use crate::bench::{Bench, Running, assert_contains, repository};

/// A provider that wants the key, lists two models, and holds back the second half of each reply.
fn provider(gate: Gate) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            let request = read(&connection).unwrap();
            let head = &request.head;
            let mut send = |text: &str| connection.write_all(text.as_bytes()).unwrap();
            let delta = |text, finish| {
                format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}, "finish_reason": finish}]}))
            };
            if !head.contains(KEY) {
                send("HTTP/1.1 401 No\r\nConnection: close\r\n\r\n");
            } else if head.starts_with("GET") {
                send(&format!(
                    "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}",
                    json!({"data": [{"id": "small"}, {"id": "strong"}]})
                ));
            } else if request.is_trial() {
                send(&format!("HTTP/1.1 {}", respond(&request, pass_trial(&request))));
            } else {
                send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\n\r\n");
                send(&delta("The first half", None));
                gate.wait();
                send(&(delta(" and the second.", Some("stop")) + "data: [DONE]\n\n"));
            }
        }
    });
    url
}

#[test]
fn the_first_run_leads_to_a_task_whose_reply_streams_in_and_the_key_is_never_shown_or_written() {
    let bench = Bench::new();
    let gate = Gate::default();
    compile(&bench, 3);
    let tmux = Tmux::start(&bench, "$REPROVE");
    tmux.shows("Choose a provider");
    tmux.click("Another server");
    tmux.shows("Its base URL");
    tmux.enter(&provider(gate.clone()));
    tmux.shows("The key for");
    tmux.paste(KEY);
    assert!(!tmux.shows("••••").contains(KEY));
    tmux.press(&["Enter"]);
    assert_contains(tmux.shows("strong"), "The orchestrator's model");
    tmux.enter("sma");
    tmux.shows("The same model");
    tmux.enter("str");
    let checks = tmux.shows("[ Start ]");
    assert!(checks.contains("✓ ok") && checks.contains("the key lasts until you leave"), "{checks}");
    // The models come last, after however many tools there are.
    tmux.press(&["Down"; 40]);
    assert_contains(tmux.shows("strong called a tool"), "small called a tool");
    tmux.press(&["Tab", "Enter"]);
    tmux.shows("New task");
    tmux.write("/target libt");
    tmux.press(&["Tab"]);
    tmux.shows(&format!("› /target {LIBRARY}"));
    tmux.press(&["Enter"]);
    tmux.shows("About the target");
    tmux.enter("Explain it.");
    assert!(!tmux.shows("│ The first half").contains("second"));
    gate.open();
    tmux.shows("│ The first half and the second.");

    let config = std::fs::read_to_string(bench.home().join("config.toml")).unwrap();
    assert!(config.contains("model = \"small\"") && config.contains("model = \"strong\""), "{config}");
    assert_eq!(bench.shell(&format!("grep -rl {KEY} .. || true")), "");
}

#[test]
fn a_setting_is_checked_and_a_mounts_tools_are_toggled_for_each_agent() {
    let bench = Bench::new();
    bench.write(
        "open.json",
        json!({"module": "game.exe", "path": "/srv/game.i64", "sha256": "a".repeat(64)}).to_string(),
    );
    let mut stand_in = bench.program("python3");
    stand_in.arg(repository("crates/reprove/tests/it/serving/stand_in.py")).arg("ida").arg(bench.path(""));
    let mut ida = Running(stand_in.stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(ida.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    bench.json(&["mount", "add", "ida", "--url", &url], 0);
    bench.json(&["config", "set", "caps.turns", "9"], 0);
    let tmux = Tmux::start(&bench, "$REPROVE");
    tmux.shows("New task");
    tmux.enter("/settings");
    tmux.shows("Provider and key");
    tmux.look("settings");
    tmux.run(&["resize-window", "-x", "100", "-y", "100"]);
    tmux.click("Running time");
    tmux.shows("Running time: a number (minutes)");
    tmux.press(&["C-w", "C-w", "C-w"]);
    tmux.enter("soon");
    assert_contains(tmux.shows("caps.minutes takes a number (minutes)"), "› soon");
    tmux.press(&["C-w"]);
    tmux.enter("7");
    assert!(!tmux.shows("Running time          7 minutes").contains("Ctrl-X dismisses"));
    tmux.click("Mode  ");
    tmux.shows("The default");
    tmux.click("shadow");
    tmux.shows("Mode                  shadow");
    let config = bench.run(&["config", "list"]).stdout;
    assert!(config.contains("caps.minutes = 7") && config.contains("shadow"), "{config}");
    tmux.run(&["resize-window", "-x", "80", "-y", "24"]);

    tmux.enter("/mounts");
    tmux.shows("Other engines, whose");
    tmux.click("ida ");
    tmux.shows("[ ] off");
    tmux.press(&["Down", "Enter"]);
    assert_contains(tmux.shows("[x] on"), "game.exe");
    tmux.click_beside("decompile ", 62);
    tmux.shows("each MCP client");
    let row = |screen: String| screen.lines().find(|row| row.contains("decompile ")).unwrap().to_owned();
    assert_contains(row(tmux.screen()), "[x] specialist  [ ] orchestrator  [x] client");
    tmux.back();
    tmux.shows("ida             on");
}
