//! `reprove mcp`, spoken to line by line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::scene::{LIBRARY, SIGNATURE, compile, wait_until};
use crate::bench::{Bench, assert_contains};

pub struct Client {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Client {
    pub fn start(bench: &Bench, flags: &[&str]) -> Client {
        Client::of(&mut bench.command(&[&["mcp"], flags].concat()))
    }

    pub fn of(command: &mut Command) -> Client {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Client { lines: BufReader::new(server.stdout.take().unwrap()).lines(), server };
        client.ask(
            "initialize",
            json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "clientInfo": {"name": "test", "version": "1"},
            }),
        );
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.lines.by_ref().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).find(wanted).unwrap()
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": 1, "method": method, "params": params}));
        self.receive(|message| message["id"] == 1)["result"].take()
    }

    /// Whether the call failed, and its text.
    pub fn call(&mut self, name: &str, arguments: Value) -> (bool, String) {
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        (result["isError"] == true, result["content"][0]["text"].as_str().unwrap().to_owned())
    }

    pub fn leave(mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success());
    }
}

#[test]
fn the_catalog_is_small_annotated_and_holds_none_of_the_users_decisions() {
    let bench = Bench::new();
    let mut client = Client::start(&bench, &[]);
    let listed = client.ask("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap();
    assert!(listed.to_string().len() < 24 * 1024 && tools.len() < 30);
    assert!(tools.iter().all(|tool| tool["inputSchema"].to_string().len() < 4096));
    let find = |name: &str| tools.iter().find(|tool| tool["name"] == name);
    assert_eq!(find("decompile").unwrap()["annotations"]["readOnlyHint"], true);
    assert_eq!(find("verify").unwrap()["annotations"]["readOnlyHint"], false);
    assert!(["patch", "answer", "key", "config", "run"].into_iter().all(|name| find(name).is_none()));
    client.leave();
}

#[test]
fn a_client_reaches_only_files_below_its_roots() {
    let bench = Bench::new();
    compile(&bench, 3);
    bench.shell(&format!("mkdir open; cp {LIBRARY} open/; cp {LIBRARY} ../outside.so; ln -s ../outside.so link.so"));
    let mut client = Client::start(&bench, &[]);
    for (target, refused) in [(LIBRARY, false), ("libz.so.1", false), ("../outside.so", true), ("link.so", true)] {
        let (failed, text) = client.call("inspect", json!({"target": target}));
        assert_eq!((failed, text.contains("below this server's roots")), (refused, refused), "{target}: {text}");
    }
    client.leave();
    let mut client = Client::start(&bench, &["--root", "open"]);
    assert!(
        client.call("inspect", json!({"target": "libz.so.1"})).0
            && client.call("inspect", json!({"target": LIBRARY})).0
    );
    let (_, text) = client.call("inspect", json!({"target": format!("open/{LIBRARY}")}));
    assert_eq!(bench.json(&["evidence", "show", text.rsplit(' ').next().unwrap()], 0)["tool"], "inspect");
    client.leave();
}

#[test]
fn a_long_call_reports_progress_and_can_be_cancelled() {
    let bench = Bench::new();
    compile(&bench, 3);
    bench.write("toy.c", "unsigned scramble_word(unsigned x) { return x * 3 + 7; }");
    let mut client = Client::start(&bench, &[]);
    let check = |seconds: u64| {
        json!({
            "original": LIBRARY,
            "function": "scramble_word",
            "rebuild": "toy.c",
            "signature": SIGNATURE,
            "seconds": seconds,
        })
    };
    // Indexed by another process, so that the server starts no reader of its own.
    bench.json(&["inspect", LIBRARY], 0);
    let params = json!({"name": "verify", "arguments": check(300), "_meta": {"progressToken": "p"}});
    client.send(json!({"id": 2, "method": "tools/call", "params": params}));
    let progress =
        client.receive(|message| message["params"]["message"].as_str().is_some_and(|text| text.contains("cases")));
    assert_eq!(
        (&progress["method"], &progress["params"]["progressToken"]),
        (&json!("notifications/progress"), &json!("p"))
    );
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": 2}}));
    // Each side of a running check has a sandbox, and those are the server's only children.
    let tasks = format!("cat /proc/{}/task/*/children 2>/dev/null | wc -w", client.server.id());
    wait_until("the search ended", || bench.shell(&tasks).trim() == "0");
    assert_contains(client.call("verify", check(1)).1, "verified");
    client.leave();
}

#[test]
fn a_tilde_is_the_home_folder_and_stays_within_the_roots() {
    let bench = Bench::new();
    compile(&bench, 3);
    bench.write("names.h", "struct pair { int a, b; };\n");
    bench.shell(&format!("cp {LIBRARY} .."));
    let mut client = Client::start(&bench, &["--root", "~/work"]);
    let (failed, said) =
        client.call("annotate", json!({"target": format!("~/work/{LIBRARY}"), "import": "~/work/names.h"}));
    assert!(!failed && said.contains("struct pair"), "{said}");
    assert_contains(client.call("inspect", json!({"target": format!("~/{LIBRARY}")})).1, "below this server's roots");
    client.leave();
}
