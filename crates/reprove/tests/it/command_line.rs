//! What every command shares: the error shape, exit codes, settings files and harmless output.

use serde_json::json;

use crate::bench::{Bench, Ran, assert_contains};

#[test]
fn a_usage_error_has_the_json_error_shape() {
    let error = &Bench::new().json(&["evidence", "show"], 2)["error"];
    assert_eq!(error["code"], "usage");
    assert_contains(&error["message"], "<ID>");
    assert_contains(&error["hint"], "Usage: reprove evidence show");
}

#[test]
fn unknown_evidence_names_the_next_step() {
    let ran = Bench::new().run(&["evidence", "show", "ev_0"]).exits(2);
    assert_eq!(ran.stdout, "");
    assert_contains(&ran.stderr, "error: there is no evidence \"ev_0\"\nhint: ");
}

#[test]
fn control_characters_are_spelled_out() {
    let bench = Bench::new();
    bench.write("reprove.toml", "\"\\u001b[2J\\u202e\" = 1");
    assert_contains(bench.run(&["evidence", "list"]).exits(2).stderr, "\\u{1b}[2J\\u{202e}");
    let ran = bench.run(&["evidence", "list", "--json"]).exits(2);
    assert!(ran.stdout.is_ascii());
    assert_contains(ran.json()["error"]["message"].as_str().unwrap(), "\u{1b}[2J\u{202e}");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Bench::new().command(&["evidence", "list", "--json"]).stdout(writer).output().unwrap();
    assert_eq!(Ran::from(output).exits(0).stderr, "");
}

#[test]
fn many_processes_can_create_one_ledger_at_once() {
    let bench = Bench::new();
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                assert_eq!(bench.json(&["evidence", "list"], 0), json!({"evidence": [], "total": 0, "next": null}))
            });
        }
    });
}

#[test]
fn a_project_file_may_not_redirect_a_key() {
    let bench = Bench::new();
    bench.write("reprove.toml", "\u{feff}format = 1\r\n[orchestrator]\r\nbase_url = \"http://localhost\"\r\n");
    assert_contains(&bench.json(&["evidence", "list"], 2)["error"]["message"], "line 3: unknown field `base_url`");
}

#[test]
fn a_bad_variable_is_named() {
    let mut bench = Bench::new();
    bench.set("REPROVE_MAX_COST", "-1");
    assert_contains(&bench.json(&["evidence", "list"], 2)["error"]["message"], "REPROVE_MAX_COST: every cap");
}

#[test]
fn the_reference_lists_the_values_of_a_field_that_takes_only_some() {
    let page = Bench::new().run(&["reference", "tools"]).exits(0).stdout;
    let row = page.lines().find(|row| row.starts_with("| `direction` ")).unwrap();
    assert!(["One of `", "`callers`", "`callees`"].iter().all(|part| row.contains(part)), "{row}");
}

#[test]
fn near_misses_are_taken_or_answered_with_what_was_meant() {
    let bench = Bench::new();
    assert_contains(bench.run(&["inspect", "libz"]).exits(2).stderr, "did you mean libz.so.1?");
    assert_contains(bench.run(&["functions", "libz.so.1", "adler"]).exits(2).stderr, "use --match");
    let uses = bench.json(&["xrefs", "libz.so.1", "incorrect data check"], 0);
    assert_eq!(uses["references"][0]["function"], "inflate");
    assert_contains(bench.run(&["xrefs", "libz.so.1", "incorrect data"]).exits(2).stderr, "strings --match");

    let id = uses["evidence"].as_str().unwrap();
    assert_eq!(bench.json(&["evidence", "show", &id[..id.len() - 3]], 0)["tool"], "xrefs");

    bench.json(&["annotate", "libz.so.1", "adler32", "--comment", "the first"], 0);
    bench.json(&["annotate", "libz.so.1", "crc32", "--comment", "the second"], 0);
    let listed = bench.run(&["annotate", "libz.so.1", "crc32"]).exits(0).stdout;
    assert!(listed.contains("the second") && !listed.contains("the first"), "{listed}");

    bench.write("app/a.js", "let one;\nlet two;\n");
    assert_eq!(bench.json(&["read", "app", "a.js:2:5"], 0)["text"], "let two;\n");
}
