//! `stored-1/` is what a release left on a user's disk, with its ledger as SQL. Add others beside it; never edit one.

use serde_json::json;

use super::HERE;
use crate::bench::{Bench, assert_contains};

/// The project's folder was `/project`.
const LOAD: &str = "import os, sqlite3, sys
text = open('ledger.sql').read().replace('/project', os.path.realpath(sys.argv[1]))
sqlite3.connect('ledger.sqlite').executescript(text)";

fn restored() -> Bench {
    let bench = Bench::new();
    let (home, work) = (bench.home().display().to_string(), bench.path("").display().to_string());
    bench.write("../load.py", LOAD);
    bench.shell(&format!(
        "cp -r {HERE}/stored-1/project/. .; cp -r {HERE}/stored-1/home {home}; cd {home}; python3 ../load.py {work}"
    ));
    bench
}

#[test]
fn a_stored_data_folder_opens_whole() {
    let bench = restored();
    let task = bench.json(&["tasks", "t1"], 0);
    assert_eq!((&task["status"], &task["verdicts"][0]["verdict"]), (&json!("done"), &json!("verified")));
    let evidence = bench.json(&["evidence", "show", task["verdicts"][0]["evidence"].as_str().unwrap()], 0);
    assert_eq!(evidence["tool"], "verify");
    bench.json(&["patch", "apply"], 0);
    assert_contains(bench.read("mine/bound.c"), "(n >> 25)");
    assert_contains(bench.run(&["config", "list"]).exits(0).stdout, "2.5");
}

#[test]
fn stored_checks_and_a_bundle_still_work() {
    let bench = restored();
    bench.json(&["recheck"], 0);
    let checks = bench.json(&["status"], 0)["counts"].take();
    assert_eq!(checks, json!({"exact": 1, "verified": 1}));
    let fresh = Bench::new();
    let imported = fresh.json(&["evidence", "import", &format!("{HERE}/stored-1/bundle.jsonl")], 0);
    assert!(imported["new"] == imported["records"] && imported["new"].as_u64() > Some(3));
}
