//! Mounts: stand-ins for IDA, Cheat Engine and REA, and reprove itself as a real server on both transports.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::bridge::{Bridge, TOKEN};
use super::in_repository;
use crate::agents::mcp::Client;
use crate::agents::model::{Role, call};
use crate::agents::scene::{self, LIBRARY, compile, plainly};
use crate::bench::{Bench, assert_contains};

const STAND_IN: &str = "crates/reprove/tests/it/serving/stand_in.py";

struct Ida(Child);

impl Ida {
    fn mount(bench: &Bench) -> Ida {
        open(bench, "aa");
        let mut command = Command::new("python3");
        let mut server =
            command.arg(in_repository(STAND_IN)).arg("ida").arg(bench.path("")).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        bench.json(&["mount", "add", "ida", "--url", &url], 0);
        Ida(server)
    }
}

impl Drop for Ida {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// IDA has a database open, whose input's hash is `byte` all through.
fn open(bench: &Bench, byte: &str) {
    open_with(bench, &byte.repeat(32));
}

fn open_with(bench: &Bench, sha256: &str) {
    bench.write("open.json", json!({"module": "secret.exe", "path": "/srv/secret.i64", "sha256": sha256}).to_string());
}

fn mounted(client: &mut Client, mount: &str, tool: &str, arguments: Value) -> String {
    client.call("call_mounted", json!({"mount": mount, "tool": tool, "arguments": arguments})).1
}

#[test]
fn a_call_needs_the_mount_on_the_tool_on_and_the_very_database_approved() {
    let bench = Bench::new();
    let _ida = Ida::mount(&bench);
    let mut client = Client::start(&bench, &[]);
    let mut ask = |tool: &str, arguments: Value| mounted(&mut client, "ida", tool, arguments);
    assert!(
        bench.json(&["mount", "list"], 0)["mounts"].as_array().unwrap().iter().all(|mount| mount["enabled"] == false)
    );
    assert_contains(ask("decompile", json!({})), "the mount ida is off");
    bench.json(&["mount", "enable", "ida"], 0);
    assert_contains(ask("decompile", json!({})), "not turned on for you");
    assert!(ask("server_health", json!({})).starts_with("ida is well\n"));
    assert_contains(
        &bench.json(&["mount", "allow", "ida", "client", "py_eval"], 2)["error"]["message"],
        "not one of the read-only",
    );
    assert_contains(&bench.json(&["mount", "allow", "ida", "client", "decompile"], 0)["warnings"], "each MCP client");
    let refused = ask("decompile", json!({}));
    assert!(refused.contains("reprove approve mount ida") && !refused.contains("secret"), "{refused}");
    assert_eq!(bench.read("calls"), "server_health\n");

    let approved = bench.json(&["approve", "mount", "ida"], 0)["approved"].take();
    assert_eq!(
        approved["target"],
        json!({"through": "ida", "kind": "database", "name": "secret.exe", "path": "/srv/secret.i64", "sha256": "aa".repeat(32)})
    );
    let said = ask("decompile", json!({"addr": "main"}));
    assert_contains(&bench.json(&["evidence", "show", said.rsplit(' ').next().unwrap()], 0)["text"], "return 42;");
    assert_contains(ask("decompile", json!({"database": "other"})), "may not choose");
    assert_contains(ask("decompile", json!({"addr": "switch"})), "changed during the call");
    assert_contains(ask("decompile", json!({})), "not approved");
    open(&bench, "aa");
    assert_contains(ask("decompile", json!({})), "return 42;");
    bench.json(&["approve", "revoke", approved["id"].as_str().unwrap()], 0);
    assert_contains(ask("decompile", json!({})), "not approved");

    // Not even a file that lists it turns on a tool that the preset does not.
    bench.shell("sed -i 's/\"decompile\"/\"decompile\", \"py_eval\"/' ../home/mounts.toml");
    assert_contains(ask("py_eval", json!({})), "not turned on for you");
    let found = client.call("find_mounted", json!({"query": "decompiling functions"})).1;
    assert!(found.contains("ida decompile,") && !found.contains("py_eval") && !found.contains("xrefs_to"), "{found}");
    assert!(!client.ask("tools/list", json!({})).to_string().contains("server_health"));
}

/// Mounts the stand-in for `engine` on stdio, under the preset `name`.
fn mount_on_stdio(bench: &Bench, name: &str, engine: &str) {
    bench.write("../stand_in.py", std::fs::read(in_repository(STAND_IN)).unwrap());
    let folder = bench.path("");
    bench.json(&["mount", "add", name, "--", "/usr/bin/python3", "~/stand_in.py", engine, folder.to_str().unwrap()], 0);
    bench.json(&["mount", "enable", name], 0);
}

#[test]
fn a_database_whose_input_is_missing_cannot_be_approved() {
    let bench = Bench::new();
    let _ida = Ida::mount(&bench);
    bench.json(&["mount", "enable", "ida"], 0);
    open_with(&bench, "unavailable");
    assert_contains(
        &bench.json(&["approve", "mount", "ida"], 2)["error"]["message"],
        "that it was made from is missing",
    );
}

#[test]
fn headless_ida_is_given_its_one_database_which_no_caller_chooses() {
    for engine in ["idalib", "idalib-readonly"] {
        let bench = Bench::new();
        let sessions = |ids: &[&str]| {
            let input = bench.path("secret.exe");
            let about =
                json!({"module": "secret.exe", "path": "/srv/secret.i64", "input_path": input, "sessions": ids});
            bench.write("open.json", about.to_string());
        };
        bench.write("secret.exe", "first");
        sessions(&["a1"]);
        mount_on_stdio(&bench, "ida", engine);
        bench.json(&["mount", "allow", "ida", "client", "decompile"], 0);
        let mut client = Client::start(&bench, &[]);
        let found = client.call("find_mounted", json!({"query": "decompile"})).1;
        assert!(found.contains("ida decompile,") && !found.contains("database") && !found.contains("idb_"), "{found}");
        let mut ask = |tool: &str, arguments: Value| mounted(&mut client, "ida", tool, arguments);
        assert!(ask("server_health", json!({})).starts_with("ida is well\n"));
        assert_contains(ask("decompile", json!({})), "not approved");

        let approved = bench.json(&["approve", "mount", "ida"], 0)["approved"]["target"].take();
        assert_eq!(approved["sha256"], bench.shell("sha256sum secret.exe")[..64]);
        assert_contains(bench.run(&["doctor"]).exits(0).stdout, "through ida is approved");
        assert_contains(ask("decompile", json!({"addr": "main"})), "return 42;");
        assert_contains(ask("decompile", json!({"database": "a1"})), "may not choose");
        assert_contains(ask("idb_open", json!({})), "not turned on");
        // A session's id is new each time that the server starts.
        sessions(&["b2"]);
        assert_contains(ask("decompile", json!({})), "return 42;");
        sessions(&["b2", "c3"]);
        assert_contains(ask("decompile", json!({})), "has 2 databases open");
        sessions(&["b2"]);
        bench.write("secret.exe", "the second");
        assert_contains(ask("decompile", json!({})), "not approved");
        bench.shell("rm secret.exe");
        assert_contains(ask("decompile", json!({})), "is missing");
    }
}

#[test]
fn rea_is_told_where_its_engines_are_and_nothing_more() {
    let mut bench = Bench::new();
    for name in ["GHIDRA_INSTALL_DIR", "JAVA_HOME", "REA_PROCESS_CAPTURE_ENABLED"] {
        bench.set(name, "/made/up");
    }
    bench.write("open.json", "{}");
    mount_on_stdio(&bench, "rea", "rea");
    let said = bench.run(&["mount", "call", "rea", "binary_session"]).exits(0).stdout;
    assert!(said.contains("GHIDRA_INSTALL_DIR") && said.contains("JAVA_HOME") && !said.contains("CAPTURE"), "{said}");
}

#[test]
fn a_specialist_waits_for_the_users_approval_and_the_orchestrator_has_only_the_status() {
    let decompile =
        || call("call_mounted", json!({"mount": "ida", "tool": "decompile", "arguments": {"addr": "main"}}));
    let (bench, model) = scene::scene(move |request| match (request.role(), request.turn()) {
        (_, 0) => decompile(),
        (Role::Orchestrator, 1) => scene::delegate(),
        _ => plainly(request),
    });
    let _ida = Ida::mount(&bench);
    assert_contains(
        &bench.json(&["mount", "enable", "ida"], 0)["warnings"],
        &format!("the specialist's model, scripted at {}", model.url),
    );
    let question = scene::run(&bench, &["--auto"], 4)["questions"][0].take();
    assert_contains(model.last(Role::Orchestrator).news(), "not turned on for you");
    assert_contains(&question["text"], "secret.exe");
    assert!(question["kind"] == "target" && !bench.path("calls").exists());
    bench.json(&["answer", "t1", "q1", "yes"], 0);
    bench.json(&["resume", "t1"], 0);
    assert_contains(model.last(Role::Specialist).news(), "return 42;");
    assert_contains(
        &bench.json(&["mount", "allow", "ida", "orchestrator", "decompile"], 0)["warnings"],
        "the orchestrator's model",
    );
}

#[test]
fn a_process_is_approved_by_name_pid_and_path_and_its_server_gets_no_key() {
    let mut bench = Bench::new();
    bench.set("REPROVE_API_KEY", scene::KEY);
    let attach = |pid: u32| {
        bench.write(
            "open.json",
            json!({"process_id": pid, "process_name": "game.exe", "modules": [{"path": "C:/game.exe"}]}).to_string(),
        )
    };
    attach(10);
    let script = in_repository(STAND_IN);
    let folder = bench.path("");
    bench.json(
        &[
            "mount",
            "add",
            "cheat-engine",
            "--",
            "/usr/bin/python3",
            script.to_str().unwrap(),
            "cheat-engine",
            folder.to_str().unwrap(),
        ],
        0,
    );
    bench.json(&["mount", "enable", "cheat-engine"], 0);
    bench.json(&["mount", "allow", "cheat-engine", "client", "read_memory"], 0);
    assert_contains(
        &bench.json(&["mount", "call", "cheat-engine", "write_memory"], 2)["error"]["message"],
        "not turned on",
    );
    assert_contains(bench.run(&["doctor"]).stdout, "fix: reprove approve mount cheat-engine");
    assert_eq!(bench.json(&["approve", "mount", "cheat-engine"], 0)["approved"]["target"]["executable"], "C:/game.exe");
    let mut client = Client::start(&bench, &[]);
    let read = mounted(&mut client, "cheat-engine", "read_memory", json!({}));
    assert!(read.contains("\"PATH\"") && !read.contains("REPROVE"), "{read}");
    attach(11);
    assert_contains(mounted(&mut client, "cheat-engine", "read_memory", json!({})), "not approved");
}

#[test]
fn any_server_can_be_mounted_and_each_file_that_it_is_handed_is_approved() {
    // Each command opens a session of the bridge, so with two places it must also end it.
    let mut bench = Bench::new();
    let bridge = Bridge::start(&[("REPROVE_BRIDGE_MAX_SESSIONS", "2")], &["--root", "/"]);
    compile(&bench, 3);
    bench.write("../outside", "private");
    bench.set("MADE_UP_TOKEN", TOKEN);
    bench.json(&["mount", "add", "near", "--", env!("CARGO_BIN_EXE_reprove"), "mcp", "--root", "/"], 0);
    bench.json(
        &[
            "mount",
            "add",
            "far",
            "--url",
            &format!("http://{}/mcp", bridge.address),
            "--token-variable",
            "MADE_UP_TOKEN",
        ],
        0,
    );
    bench.shell("sed -i 's/^enabled = false/& # mine/' ../home/mounts.toml");
    let mut client = Client::start(&bench, &[]);
    let library = json!({"target": bench.path(LIBRARY)});
    for name in ["near", "far"] {
        bench.json(&["mount", "enable", name], 0);
        assert_contains(mounted(&mut client, name, "inspect", library.clone()), "not turned on for you");
        assert_contains(bench.run(&["mount", "tools", name]).stdout, "\ndecompile ");
        bench.json(&["mount", "allow", name, "client", "inspect"], 0);
        bench.json(&["approve", "mount", name], 0);
        assert_contains(
            mounted(&mut client, name, "inspect", json!({"target": bench.path("../outside")})),
            "below this server's roots",
        );
        assert_contains(mounted(&mut client, name, "inspect", library.clone()), "this file is not approved");
        bench.json(&["approve", "mount", name, LIBRARY], 0);
        assert_contains(mounted(&mut client, name, "inspect", library.clone()), "ELF library");
    }
    compile(&bench, 5);
    assert_contains(mounted(&mut client, "near", "inspect", library), "this file is not approved");
    assert_eq!(bench.read("../home/mounts.toml").matches("enabled = true # mine").count(), 2);
    drop(bridge);
    assert_contains(client.call("find_mounted", json!({})).1, "near answers");
    assert_contains(&bench.json(&["mount", "tools", "far"], 0)["health"]["failure"]["message"], "does not answer");
}
