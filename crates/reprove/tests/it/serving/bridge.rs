//! `reprove serve`, spoken to in raw HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Stdio};

use serde_json::{Value, json};

use super::in_repository;
use crate::agents::scene::{LIBRARY, SIGNATURE, compile, wait_until};
use crate::bench::{Bench, assert_contains};

pub const TOKEN: &str = "made-up-token-of-thirty-two-bytes";

pub struct Bridge {
    pub bench: Bench,
    server: Child,
    log: BufReader<ChildStderr>,
    pub address: String,
}

#[derive(Debug)]
struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Bridge {
    pub fn start(variables: &[(&str, &str)], flags: &[&str]) -> Bridge {
        let bench = Bench::new();
        compile(&bench, 3);
        let mut command = bench.command(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
        command.env("REPROVE_BRIDGE_TOKEN", TOKEN).env("TMPDIR", bench.path("..")).envs(variables.iter().copied());
        let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap());
        let mut line = String::new();
        log.read_line(&mut line).unwrap();
        let address = line.split('/').nth(2).unwrap_or_else(|| panic!("{line}")).to_owned();
        Bridge { bench, server, log, address }
    }

    /// `changes` replace the usual headers, and an empty one removes its header.
    fn open(&self, request: &str, changes: &[(&str, &str)], body: &str) -> TcpStream {
        let bearer = format!("Bearer {TOKEN}");
        let length = body.len().to_string();
        let usual = [
            ("Host", self.address.as_str()),
            ("Authorization", &bearer),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
            ("Content-Length", &length),
            ("Connection", "close"),
        ];
        let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let headers = kept.chain(changes).filter(|(_, value)| !value.is_empty());
        let headers: String = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    fn send(&self, request: &str, changes: &[(&str, &str)], body: &str) -> Response {
        let mut bytes = Vec::new();
        // A refusal may close the connection before the body has been read.
        let _ = self.open(request, changes, body).read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Response { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn greet(&self, changes: &[(&str, &str)]) -> Response {
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        self.send("POST /mcp", changes, &request("initialize", params))
    }

    fn session(&self) -> String {
        let greeted = self.greet(&[]);
        let id = greeted
            .head
            .lines()
            .find_map(|line| line.strip_prefix("mcp-session-id: "))
            .unwrap_or_else(|| panic!("{greeted:?}"));
        let ready = r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#;
        assert_eq!(self.send("POST /mcp", &[("Mcp-Session-Id", id)], ready).status, 202);
        id.to_owned()
    }

    fn call(&self, session: &str, name: &str, arguments: Value) -> String {
        let body = request("tools/call", json!({"name": name, "arguments": arguments}));
        let answer: Value =
            serde_json::from_str(&self.send("POST /mcp", &[("Mcp-Session-Id", session)], &body).body).unwrap();
        answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }

    fn ping(&self, session: &str) -> u16 {
        self.send("POST /mcp", &[("Mcp-Session-Id", session)], &request("ping", json!({}))).status
    }

    fn children(&self, of: &str) -> Vec<String> {
        self.bench
            .shell(&format!("cat /proc/{of}/task/*/children 2>/dev/null || true"))
            .split_whitespace()
            .map(String::from)
            .collect()
    }

    fn sessions(&self) -> Vec<String> {
        self.children(&self.server.id().to_string())
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

#[test]
fn it_does_not_start_with_a_weak_token_or_a_setting_that_it_cannot_use() {
    let refusal = |variables: &[(&str, &str)]| {
        let mut bench = Bench::new();
        for (name, value) in variables.iter() {
            bench.set(name, value);
        }
        bench.json(&["serve", "--listen", "127.0.0.1:0"], 2)["error"]["message"].to_string()
    };
    assert_contains(refusal(&[]), "REPROVE_BRIDGE_TOKEN must hold at least 32");
    assert!(!refusal(&[("REA_BRIDGE_TOKEN", &TOKEN[..31])]).contains(&TOKEN[..31]));
    for (name, value) in [("MAX_SESSIONS", "0"), ("MAX_BODY_BYTES", "4M"), ("ALLOWED_HOSTS", "a.example,*")] {
        assert_contains(refusal(&[("REPROVE_BRIDGE_TOKEN", TOKEN), (&format!("REA_BRIDGE_{name}"), value)]), name);
    }
}

#[test]
fn each_wrong_request_gets_its_status_and_starts_no_session() {
    let mut bridge = Bridge::start(&[("REPROVE_BRIDGE_MAX_BODY_BYTES", "2000")], &[]);
    let longer = format!("Bearer {TOKEN}x");
    let shorter = format!("Bearer {}", &TOKEN[..32]);
    for (header, value, status) in [
        ("Authorization", "", 401),
        ("Authorization", &longer, 401),
        ("Authorization", &shorter, 401),
        ("Authorization", TOKEN, 401),
        ("Host", "rebound.example", 403),
        ("Host", "localhost.rebound.example", 403),
        ("Host", "rebound.example@localhost", 403),
        ("Origin", "https://page.example", 403),
        ("Origin", "null", 403),
        ("Content-Type", "text/plain", 415),
        ("Mcp-Session-Id", "unknown", 404),
    ] {
        assert_eq!(bridge.greet(&[(header, value)]).status, status, "{header}: {value}");
    }
    let large = request("initialize", json!({"CANARY": "x".repeat(2000)}));
    for (body, status) in [
        ("CANARY", 400),
        ("[]", 400),
        (&request("initialize", json!({})), 400),
        (&request("ping", json!({})), 400),
        (&large, 413),
    ] {
        assert_eq!(bridge.send("POST /mcp", &[], body).status, status, "{body}");
    }
    for route in ["GET /mcp", "DELETE /mcp", "POST /healthz", "GET /"] {
        assert_eq!(bridge.send(route, &[("Authorization", "")], "").status, 401, "{route}");
    }
    assert_eq!(bridge.send("GET /healthz", &[("Authorization", "")], "").body, r#"{"status":"ok","sessions":0}"#);
    assert_eq!(bridge.greet(&[("Host", "LOCALHOST:1"), ("Origin", "http://localhost:1")]).status, 200);

    bridge.bench.shell(&format!("kill {}", bridge.server.id()));
    let mut log = String::new();
    bridge.log.read_to_string(&mut log).unwrap();
    assert!(bridge.server.wait().unwrap().success() && log.is_empty(), "{log}");
    assert_eq!(bridge.bench.shell("ls .. | grep -c reprove-sessions || true"), "0\n");
}

#[test]
fn reas_names_are_read_and_only_a_star_turns_the_host_check_off() {
    let rea = [
        ("REPROVE_BRIDGE_TOKEN", ""),
        ("REA_BRIDGE_TOKEN", TOKEN),
        ("REA_BRIDGE_ALLOWED_HOSTS", "tools.example, b.example:8443"),
    ];
    let bridge = Bridge::start(&rea, &[]);
    let status = |host| bridge.greet(&[("Host", host)]).status;
    assert_eq!(["tools.example:1", "b.example:8443", "b.example", "localhost"].map(status), [200, 200, 403, 403]);
    let open = Bridge::start(&[("REPROVE_BRIDGE_ALLOWED_HOSTS", "*")], &[]);
    assert_eq!(open.greet(&[("Host", "any.example")]).status, 200);
    assert_eq!(open.greet(&[("Host", "any.example"), ("Origin", "https://page.example")]).status, 403);
}

#[test]
fn a_session_sees_nothing_of_another_nor_of_the_bridge_whatever_the_roots() {
    let bridge = Bridge::start(&[("REA_BRIDGE_TOKEN", "a-second-made-up-value")], &["--root", "/"]);
    let one = bridge.session();
    let other = bridge.session();
    bridge.call(&one, "annotate", json!({"target": LIBRARY, "at": "scramble_word", "name": "only_mine"}));
    let listed = bridge.call(&one, "functions", json!({"target": LIBRARY}));
    let id = listed.rsplit(' ').next().unwrap();
    assert_contains(bridge.call(&one, "recall", json!({"id": id})), "only_mine");
    assert_contains(bridge.call(&other, "recall", json!({"id": id})), "there is no evidence");
    assert!(!bridge.call(&other, "functions", json!({"target": LIBRARY})).contains("only_mine"));
    assert_eq!(bridge.bench.json(&["evidence", "list"], 0)["total"], 0);

    let ledgers = bridge.bench.shell("realpath ../reprove-sessions-*/*/data/ledger.sqlite");
    let environment = format!("/proc/{}/environ", bridge.server.id());
    assert_eq!(ledgers.lines().count(), 2);
    for path in ledgers.lines().chain([&*environment]) {
        assert_contains(bridge.call(&other, "strings", json!({"target": path})), "below this server's roots");
    }
    assert_eq!(bridge.sessions().len(), 2);
    for process in bridge.sessions() {
        assert!(!bridge.bench.shell(&format!("cat /proc/{process}/environ")).contains("_BRIDGE_"));
    }
}

#[test]
fn sessions_are_capped_and_end_when_deleted_or_idle() {
    let bridge = Bridge::start(&[("REPROVE_BRIDGE_MAX_SESSIONS", "1")], &[]);
    let session = bridge.session();
    assert_eq!((bridge.greet(&[]).status, bridge.ping(&session)), (503, 200));
    assert_eq!(bridge.send("DELETE /mcp", &[("Mcp-Session-Id", &session)], "").status, 204);
    assert_eq!((bridge.ping(&session), bridge.greet(&[]).status), (404, 200));

    let hasty = Bridge::start(&[("REPROVE_BRIDGE_IDLE_TIMEOUT_SECONDS", "2")], &[]);
    let session = hasty.session();
    wait_until("the idle session ended", || hasty.sessions().is_empty());
    assert_eq!(hasty.ping(&session), 404);
}

#[test]
fn a_call_streams_its_progress_and_is_cancelled_when_its_client_vanishes() {
    let bridge = Bridge::start(&[], &[]);
    bridge.bench.write("toy.c", "unsigned scramble_word(unsigned x) { return x * 3 + 7; }");
    let session = bridge.session();
    let check = json!({"original": LIBRARY, "function": "scramble_word", "rebuild": "toy.c", "signature": SIGNATURE, "seconds": 300});
    let body = request("tools/call", json!({"name": "verify", "arguments": check, "_meta": {"progressToken": 7}}));
    let mut events = BufReader::new(bridge.open("POST /mcp", &[("Mcp-Session-Id", &session)], &body)).lines();
    assert_contains(
        events.by_ref().map(Result::unwrap).find(|line| line.contains("cases")).unwrap(),
        "notifications/progress",
    );
    let process = bridge.sessions().remove(0);
    assert!(bridge.children(&process).len() >= 2);
    drop(events);
    // The reader of the target stays; the two sides' sandboxes go.
    wait_until("the search ended", || bridge.children(&process).len() <= 1);
    assert_eq!(bridge.ping(&session), 200);
}

#[test]
fn under_load_with_vanishing_clients_no_process_is_left() {
    let script = in_repository("scripts/bench/sessions");
    let report =
        Bench::new().shell(&format!("{} {} --sessions 6 --seconds 3", script.display(), env!("CARGO_BIN_EXE_reprove")));
    assert_contains(report, "0 wrong answers, 0 processes left");
}
