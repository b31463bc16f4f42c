//! `status`, `report` and `recheck` over a whole original.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{CC, address, compare, library};
use crate::bench::{Bench, assert_contains};

const FUNCTIONS: [(&str, &str); 9] = [
    ("leaf", "int leaf(int x) { return x * 3; }"),
    ("middle", "int leaf(int); int middle(int x) { return leaf(x) + 1; }"),
    ("top", "int middle(int), vendor_sum(int); int top(int x) { return middle(x) ^ vendor_sum(x); }"),
    ("ping", "int pong(int); int ping(int x) { return x ? pong(x - 1) + 1 : 0; }"),
    ("pong", "int ping(int); int pong(int x) { return x ? ping(x - 1) + 2 : 0; }"),
    ("vendor_sum", "int vendor_sum(int x) { return x + 9; }"),
    ("label", "const char *label(void) { return \"<script>alert(1)</script>\"; }"),
    ("twice", "int twice(int x) { return x * 2; }"),
    ("negate", "int negate(int x) { return -x; }"),
];

fn project() -> Bench {
    let bench = library(&FUNCTIONS.map(|(_, source)| source).join("\n"));
    let startup = format!("0x0..{}", address(&bench, "full.so", "leaf"));
    let library = json!([startup, "vendor_*", address(&bench, "full.so", "_fini")]);
    bench.write("reprove.toml", format!("target = \"original.so\"\n[match]\ncc = \"{CC}\"\nlibrary = {library}\n"));
    bench
}

fn save(bench: &Bench, name: &str, change: (&str, &str), code: i32) {
    let source = FUNCTIONS.iter().find(|(function, _)| *function == name).unwrap().1;
    compare(bench, name, &source.replace(change.0, change.1), &["--save", name], code);
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|function| function["name"].as_str().unwrap()).collect()
}

#[test]
fn status_and_the_report_give_each_function_its_state_and_name_the_next_ones() {
    let bench = project();
    let next = || bench.json(&["status"], 0)["originals"][0]["next"].take();
    let first = next();
    assert!(matches!(names(&first)[..3], ["leaf", "ping", "pong"] | ["leaf", "pong", "ping"]), "{first}");
    assert!(!names(&first).contains(&"middle"));

    save(&bench, "leaf", ("", ""), 0);
    save(&bench, "label", ("1", "2"), 1);
    save(&bench, "negate", ("", ""), 0);
    bench.write("negate.c", "int negate(int x) { return 0 - x; }");
    bench.write("twice.c", "int twice(int x) { return x + x; }");
    let verify =
        ["verify", "--original", "original.so", "--function", "twice", "--rebuild", "twice.c", "--count", "500"];
    bench.json(&[&verify[..], &["--signature", "int f(int x)", "--save", "twice"]].concat(), 0);
    assert!(names(&next()).contains(&"middle") && !names(&next()).contains(&"top"));

    let status = bench.json(&["status", "--functions"], 0);
    let functions = status["functions"].as_array().unwrap();
    let touched = functions.iter().filter(|function| function["state"] != "untouched");
    let touched: BTreeMap<_, _> =
        touched.map(|it| (it["name"].as_str().unwrap(), it["state"].as_str().unwrap())).collect();
    assert_eq!(json!(touched), json!({"label": "differs", "leaf": "exact", "negate": "stale", "twice": "verified"}));
    assert_eq!(functions.len(), 8);
    let size = bench.shell("nm -S full.so | grep -w leaf | cut -d' ' -f2");
    let exact = json!({"count": 1, "bytes": u64::from_str_radix(size.trim(), 16).unwrap()});
    assert_eq!(status["originals"][0]["states"]["exact"], exact);

    bench.run(&["report"]).exits(0);
    bench.run(&["report"]).exits(0);
    let page = bench.read("report.html");
    assert_eq!(page.matches("<title>").count(), 1 + 8);
    assert_contains(&page, "&lt;script&gt;alert(2)");
    assert!(!["<script", "style=", "src=", "http:", "https:", "vendor_sum"].iter().any(|part| page.contains(part)));
    bench.write("report.html", "mine");
    assert_contains(bench.run(&["report"]).exits(2).stderr, "reprove did not write it");
}

#[test]
fn after_a_change_of_oracle_recheck_lists_each_pass_that_no_longer_holds() {
    let bench = project();
    save(&bench, "leaf", ("", ""), 0);
    save(&bench, "label", ("1", "2"), 1);
    let expected = format!(
        "format = 1\nkind = \"match\"\noriginal = \"original.so\"\nfunction = \"leaf\"\nrebuild = \"leaf.c\"\ncc = \"{CC}\"\n"
    );
    assert_eq!(bench.read("checks/leaf.toml"), expected);
    super::stale::age(&bench);
    assert_eq!(bench.json(&["status"], 0)["checks"][0]["reason"], "the oracle changed");
    let result = bench.json(&["recheck", "--junit", "out.xml"], 1);
    assert_eq!((&result["rerun"], &result["reopened"]), (&json!(["label", "leaf"]), &json!(["label"])));
    assert_contains(bench.read("out.xml"), "tests=\"2\" failures=\"1\"");
}
