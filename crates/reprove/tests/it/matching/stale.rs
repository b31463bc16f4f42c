//! A verdict on bytes that no longer holds is stale to `status` and to the Stop hook alike.

use serde_json::{Value, json};

use super::{CC, address, library};
use crate::bench::{Bench, assert_contains};

/// As an earlier oracle, which passed everything, would have left the ledger.
pub fn age(bench: &Bench) {
    let script = "import sqlite3, sys
ledger = sqlite3.connect(sys.argv[1] + '/ledger.sqlite')
ledger.execute(\"UPDATE verdicts SET body = json_set(body, '$.result.fingerprint.oracle', '0.0.1', '$.verdict', 'exact')\")
ledger.commit()";
    bench.write("age.py", script);
    bench.shell(&format!("python3 age.py '{}'", bench.home().display()));
}

/// Why the Stop hook blocks the claim that `f` is exact, in a new conversation; nothing if it does not.
pub fn objection(bench: &Bench) -> String {
    let session = bench.shell("cat /proc/sys/kernel/random/uuid").trim().to_owned();
    let send = |event: &str, mut input: Value| {
        (input["session_id"], input["cwd"], input["hook_event_name"]) =
            (json!(session), json!(bench.path("")), json!(event));
        bench.write("hook.json", input.to_string());
        let input = std::fs::File::open(bench.path("hook.json")).unwrap();
        bench.command(&["hook", event]).stdin(input).output().unwrap().stdout
    };
    send("PostToolUse", json!({"tool_name": "mcp__reprove__decompile", "tool_input": {}, "tool_response": "int f();"}));
    let said = send("Stop", json!({"last_assistant_message": "Done: the rebuild of f matches the original."}));
    String::from_utf8(said).unwrap()
}

#[test]
fn whatever_makes_an_exact_verdict_stale_does_so_for_the_stop_hook_too() {
    let hidden = "__attribute__((noipa, visibility(\"hidden\")))";
    let mut bench = library(&format!(
        "{hidden} int p(int x) {{ return x * 3; }} {hidden} int q(int x) {{ return x * 5; }}
         int f(int x) {{ return p(x) + q(x); }}"
    ));
    bench.set("REPROVE_REFLEX_MODE", "enforce");
    let p = address(&bench, "full.so", "p");
    let q = address(&bench, "full.so", "q");
    let files = [
        ("reprove.toml", format!("target = \"original.so\"\n[match]\ncc = \"{CC}\"\n"), "-O2", "-O1"),
        ("symbols.txt", format!("p = {p}\n"), &*p, &*q),
        ("q.c", format!("// STUB: MAIN {q}\nint q(int x) {{ return 0; }}\n"), &*q, &*p),
        ("f.c", "int p(int), q(int); int f(int x) { return p(x) + q(x); }".into(), "+", "-"),
    ];
    for (name, text, ..) in files.iter() {
        bench.write(name, text);
    }
    let words = ["match", "--function", "f", "--rebuild", "f.c"];
    bench.json(&[&words[..], &["--cc", "gcc -O0"]].concat(), 1);
    assert_contains(objection(&bench), "is differs");
    bench.json(&[&words[..], &["--save", "f"]].concat(), 0);
    bench.write("symbols.txt", format!("{}unrelated = 0x10\n", files[1].1));
    assert_eq!(objection(&bench), "");

    let state = || bench.json(&["status"], 0)["checks"][0]["state"].take();
    for (name, text, old, new) in &files {
        bench.write(name, text.replace(old, new));
        assert_eq!(state(), "stale", "{name}");
        // The first try had flags of its own and got to no name, so only its source can outdate it.
        assert_contains(objection(&bench), if *name == "f.c" { "is stale" } else { "is differs" });
        bench.write(name, text);
    }
    assert_eq!((state(), objection(&bench)), (json!("exact"), String::new()));
    age(&bench);
    assert_eq!(state(), "stale");
    assert_contains(objection(&bench), "is stale");
}
