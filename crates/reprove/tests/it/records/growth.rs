//! What the ledger keeps, and what `prune` takes out. `scripts/bench/growth` has the times.

use serde_json::{Value, json};

use super::{REBUILD, VERIFY};
use crate::agents::model::{call, text};
use crate::agents::scene::{LIBRARY, compile, run, scene};
use crate::bench::{Bench, assert_contains, column};

fn counts(bench: &Bench) -> [Value; 2] {
    let project = bench.json(&["project", "list"], 0)["projects"][0].take();
    [project["verdicts"].clone(), project["evidence"].clone()]
}

fn save(bench: &Bench, code: i32) -> Value {
    bench.json(&[&VERIFY[..], &["--seconds", "0.1", "--save", "behaviour"]].concat(), code)
}

#[test]
fn a_recheck_that_finds_nothing_new_adds_nothing() {
    let bench = Bench::new();
    compile(&bench, 40503);
    bench.write("mine.c", REBUILD);
    let first = save(&bench, 0)["evidence"].take();
    let bytes =
        ["match", "--original", LIBRARY, "--function", "scramble_word", "--rebuild", "mine.c", "--cc", "cc -O1"];
    bench.json(&[&bytes[..], &["--save", "bytes"]].concat(), 0);
    for _ in 0..3 {
        let rechecked = bench.json(&["recheck", "--all"], 0);
        assert_eq!(rechecked["rerun"], json!(["behaviour", "bytes"]));
        assert_eq!(rechecked["checks"][0]["last_evidence"], first);
        // The third piece of evidence is the recheck's own.
        assert_eq!(counts(&bench), [2, 3]);
    }
    bench.write("mine.c", REBUILD.replace('7', "8"));
    assert_eq!(bench.json(&["recheck", "--all"], 1)["counts"], json!({"differs": 2}));
    assert_eq!(counts(&bench), [4, 6]);
}

#[test]
fn pruning_keeps_what_is_recent_current_cited_or_a_counterexample() {
    let bench = Bench::new();
    compile(&bench, 40503);
    bench.write("mine.c", REBUILD.replace('7', "8"));
    let differs = save(&bench, 1)["evidence"].take();
    bench.write("mine.c", REBUILD);
    save(&bench, 0);
    bench.write("mine.c", format!("{REBUILD}\n"));
    let current = save(&bench, 0)["evidence"].take();
    bench.json(&["strings", LIBRARY], 0);
    let cited = bench.json(&["inspect", LIBRARY], 0)["evidence"].take();
    bench.write(
        "findings/mine.toml",
        format!("[[finding]]\nkind = 'observation'\ntext = 'It is.'\nevidence = [{cited}]\n"),
    );

    assert_contains(bench.run(&["prune"]).exits(0).stdout, "removed 0.0 MB (evidence 0, verdicts 0");
    let foreseen = bench.json(&["prune", "--days", "0", "--dry-run"], 0)["removed"].take();
    assert_eq!(counts(&bench), [3, 5]);
    assert_eq!(bench.json(&["prune", "--days", "0"], 0)["removed"], foreseen);
    assert_eq!(counts(&bench), [2, 3]);
    assert_eq!(
        json!(column(&bench.json(&["evidence", "list"], 0)["evidence"], "id")),
        json!([cited, current, differs])
    );
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
}

#[test]
fn pruning_takes_a_task_and_its_blobs_only_when_asked_and_once_its_patch_is_decided() {
    let (bench, _model) = scene(|request| match request.turn() {
        0 => call("shell", json!({"command": "echo new > a"})),
        _ => text("Changed."),
    });
    bench.write("mine/a", "old\n");
    bench.write("mine/untouched", "only in a snapshot\n");
    run(&bench, &["--into", "mine"], 3);
    let all = ["prune", "--days", "0", "--tasks"];
    let removed = bench.json(&all, 0)["removed"].take();
    assert_eq!([&removed["tasks"], &removed["blobs"], &removed["evidence"]], [0, 0, 0]);
    bench.json(&["patch", "apply"], 0);
    assert_eq!(bench.json(&all[..3], 0)["removed"]["tasks"], 0);
    assert_eq!(bench.json(&all, 0)["removed"]["tasks"], 1);
    assert_eq!(bench.shell("cd ../home; find blobs tasks -type f"), "");
    assert_eq!(run(&bench, &["--into", "mine"], 3)["task"], "t2");
}
