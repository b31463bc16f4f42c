//! `stored-1/` is what a release left on a user's disk, with its ledger as SQL. Add others beside it; never edit one.

use serde_json::json;

use super::HERE;
use crate::bench::{Bench, Ran, assert_contains};

/// The project's folder was `/project`.
const LOAD: &str = "import os, sqlite3, sys
text = open('ledger.sql').read().replace('/project', os.path.realpath(sys.argv[1]))
sqlite3.connect('ledger.sqlite').executescript(text)";

pub(super) fn restored() -> Bench {
    let bench = Bench::new();
    let home = bench.home().display().to_string();
    let work = bench.path("").display().to_string();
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

#[test]
fn a_stored_project_keeps_its_annotations_and_follows_its_folder_from_the_upgrade_on() {
    let bench = restored();
    // The release named the folder of annotations after the project's path.
    bench.shell(
        r#"own=../home/annotations/$(printf "project:$(pwd -P)" | sha256sum | cut -c 1-16); mkdir -p $own
        hash=$(sha256sum < /usr/lib/$(cc -dumpmachine)/libz.so.1 | cut -c 1-64)
        printf 'format = 1\nsha256 = "%s"\ntypes = ["typedef int stored;"]\n' $hash > $own/$hash.toml"#,
    );
    // The first command after the upgrade may be in any other folder.
    Ran::from(bench.command(&["tasks"]).current_dir("/usr").output().unwrap()).exits(0);
    bench.shell("cd ..; mv work moved; mkdir work");
    assert_eq!(bench.json(&["tasks"], 0)["total"], 0);
    assert_eq!(bench.json(&["evidence", "list"], 0)["total"], 0);

    let moved = |arguments: &[&str]| {
        Ran::from(bench.command(arguments).current_dir(bench.path("../moved")).output().unwrap()).exits(0).stdout
    };
    assert_contains(moved(&["annotate", "libz.so.1"]), "typedef int stored;");
    assert_contains(moved(&["evidence", "list"]), "ev_8632bda02ee16b2a");
    moved(&["patch", "apply"]);
    assert_contains(bench.read("../moved/mine/bound.c"), "(n >> 25)");
    assert_eq!(bench.shell("ls -A"), "");
}

#[test]
fn a_stored_project_that_was_renamed_before_the_upgrade_can_be_adopted() {
    let bench = restored();
    let moved = bench.path("").with_file_name("moved");
    std::fs::rename(bench.path(""), &moved).unwrap();
    let there =
        |arguments: &[&str]| Ran::from(bench.command(arguments).current_dir(&moved).output().unwrap()).exits(0).stdout;
    assert_contains(there(&["project", "list"]), "p1    gone");
    std::fs::create_dir(bench.path("")).unwrap();
    assert_eq!(bench.json(&["tasks"], 0)["total"], 0);
    there(&["project", "adopt", "p1"]);
    there(&["patch", "apply"]);
    assert_contains(bench.read("../moved/mine/bound.c"), "(n >> 25)");
}
