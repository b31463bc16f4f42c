//! The server's image, in a hardened container where bubblewrap cannot start.

use serde_json::{Value, json};

use super::bridge::TOKEN;
use super::in_repository;
use crate::agents::scene::{LIBRARY, SIGNATURE, compile};
use crate::bench::{Bench, assert_contains};
use crate::sandboxes::Dockerd;

/// The base has no HTTP client but bash. This posts its second argument to the session that its first names.
const POST: &str = r#"exec 3<>/dev/tcp/127.0.0.1/8080
printf 'POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\n' >&3
[ -z "$1" ] || printf 'Mcp-Session-Id: %s\r\n' "$1" >&3
printf 'Authorization: Bearer %s\r\nContent-Length: %s\r\n\r\n%s' "$REPROVE_BRIDGE_TOKEN" "$(stat -c %s "$2")" "$(cat "$2")" >&3
cat <&3"#;

#[test]
fn the_image_serves_hardened_and_a_child_reaches_neither_the_server_nor_another_session() {
    let dockerd = Dockerd::start();
    let targets = Bench::new();
    let base = std::env::var("REPROVE_TEST_ROOT").expect("scripts/test names a root file system in REPROVE_TEST_ROOT");
    let script = in_repository("scripts/build-image");
    dockerd.docker(&format!(
        "docker import {base} base && BASE=base TAG=served {} --server {}",
        script.display(),
        env!("CARGO_BIN_EXE_reprove")
    ));
    compile(&targets, 3);
    targets.write("post", POST);
    targets.write("toy/toy.c", "unsigned scramble_word(unsigned x) { return x * 3 + 7; }");
    targets.write("wrong.c", "unsigned scramble_word(unsigned x) { return x == 77777 ? 0 : x * 3 + 7; }");
    let hardened = |tmp: &str| {
        let mounts = format!("--tmpfs /tmp{tmp} --tmpfs /home/reprove -v {}:/work:ro", targets.path("").display());
        format!("docker run --network none --read-only --cap-drop ALL --security-opt no-new-privileges {mounts}")
    };
    let run = hardened(":exec");

    assert_eq!(dockerd.docker(&format!("{run} served id -u")), "10001\n");
    assert_contains(
        dockerd.docker(&format!("{} served doctor || true", hardened(""))),
        "failed  scratch        /tmp is mounted noexec",
    );
    assert_contains(dockerd.docker(&format!("{run} served doctor")), "ok      sandbox        container");
    assert_contains(dockerd.docker(&format!("{run} served serve 2>&1 || true")), "at least 32 characters");
    let greeting =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let request = |method: &str, params: Value| {
        targets.write("request", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string());
    };
    request("initialize", greeting);
    let over_stdio = format!("(cat {}; echo; sleep 5) | {run} -i served mcp", targets.path("request").display());
    assert_contains(dockerd.docker(&over_stdio), "serverInfo");
    // Where the kernel offers no Landlock, nothing runs: not even a reader.
    let calls = json!([{"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}]);
    targets.write("no-landlock.json", json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": calls}).to_string());
    let without = format!(
        "{run} --security-opt seccomp={} served inspect {LIBRARY} 2>&1 || true",
        targets.path("no-landlock.json").display()
    );
    assert_contains(dockerd.docker(&without), "Landlock cannot confine it");

    dockerd.docker(&format!("{run} -d --name server -e REPROVE_BRIDGE_TOKEN={TOKEN} served"));
    dockerd.docker("for _ in $(seq 300); do docker logs server 2>&1 | grep listening && exit; sleep 0.2; done; exit 1");
    let post = |session: &str| dockerd.docker(&format!("docker exec server bash post '{session}' request"));
    let sessions = [post(""), post("")]
        .map(|head| head.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap().to_owned());
    let call = |session: usize, name: &str, arguments: Value| {
        request("tools/call", json!({"name": name, "arguments": arguments}));
        let answer: Value = serde_json::from_str(post(&sessions[session]).lines().last().unwrap()).unwrap();
        answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    };
    let check = |rebuild: &str| json!({"original": LIBRARY, "function": "scramble_word", "signature": SIGNATURE, "rebuild": rebuild, "count": 20000});
    assert_contains(call(0, "decompile", json!({"target": LIBRARY, "functions": ["scramble_word"]})), "* 3 + 7");
    assert!(call(0, "verify", check("toy/toy.c")).starts_with("verified"));
    assert_contains(call(0, "verify", check("wrong.c")), "77777");

    // A build command is a shell in the child. Each try works from a plain process of the same user, which shows that it can fail.
    let other = dockerd.docker("docker exec server sh -c 'ls /tmp/reprove-sessions-*/*/data/ledger.sqlite'");
    let neighbour = dockerd.docker("docker exec server sh -c 'cut -d\" \" -f1 /proc/1/task/1/children'");
    let mut tries: Vec<String> = other.lines().map(|ledger| format!("head -c1 {ledger}")).collect();
    tries.push(format!("cat /proc/{}/environ", neighbour.trim()));
    tries.extend(
        [
            "kill -0 1",
            "ls /proc/self/root/work",
            "ls /home/reprove",
            "prlimit --pid 1 --core=0:0",
            "bash -c 'echo > /dev/tcp/127.0.0.1/8080'",
        ]
        .map(String::from),
    );
    let script: String = tries
        .iter()
        .map(|one| format!("if {one} >/dev/null 2>&1; then echo reached; else echo refused; fi\n"))
        .collect();
    targets.write("toy/tries", &script);
    assert_eq!(dockerd.docker("docker exec server sh toy/tries"), "reached\n".repeat(tries.len()));
    let mut probe = check("toy");
    probe["build"] = "exec >&2; sh tries; cat /proc/*/environ 2>/dev/null | grep -ac BRIDGE_TOKEN; exit 1".into();
    assert_contains(call(1, "verify", probe), &format!("{}0", "refused\n".repeat(tries.len())));
    dockerd.docker("docker stop server && test $(docker inspect -f '{{.State.ExitCode}}' server) = 0");
}

#[test]
fn matching_observing_apps_and_whole_programs_work_where_the_container_is_the_boundary() {
    let bench = Bench::new();
    compile(&bench, 3);
    bench.write("toy.c", "unsigned scramble_word(unsigned x) { return x * 3 + 7; }");
    bench.write("app/package.json", r#"{"main": "main.js"}"#);
    bench.write("app/main.js", "function greet(name) { return 'hello ' + name; }\nconsole.log(greet('you'));");
    bench.write("cat.c", "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) > 0;) putchar(c); }");
    bench.write("writes", "#!/bin/sh\necho x > \"$HOME/made\"; pwd");
    bench.shell(&format!(
        "cc -O2 -shared -fPIC toy.c -o toy.so; cp {} ../reprove; chown -R 10001 ..",
        env!("CARGO_BIN_EXE_reprove")
    ));
    let run = |arguments: &str| -> Value {
        let user = "setpriv --reuid 10001 --regid 10001 --clear-groups env -i PATH=/usr/local/bin:/usr/bin:/bin";
        let variables = "REPROVE_SANDBOX=container REPROVE_HOME=$PWD/../home";
        serde_json::from_str(&bench.shell(&format!("{user} {variables} ../reprove --json {arguments}"))).unwrap()
    };
    assert_eq!(
        run("match --original toy.so --function scramble_word --rebuild toy.c --cc 'cc -O2'")["verdict"],
        "exact"
    );
    assert_contains(&run("decompile app greet")["functions"][0]["source"], "hello");
    let program = run("observe writes");
    assert_eq!((&program["stdout"], &program["files"][0]["path"]), (&json!("/work\n"), &json!("made")), "{program}");
    let script = run("observe app");
    assert_eq!(script["stdout"], "hello you\n");
    assert_contains(&script["limitations"], "no sockets");
    let whole = run("verify --original cat --rebuild cat.c --count 300 --seed 1 || true");
    assert_eq!(whole["verdict"], "differs", "{whole}");
}
