//! Case files and settings as people type them.

use crate::bench::{Bench, assert_contains};

fn verify(bench: &Bench, signature: &str, cases: &str, more: &[&str], code: i32) -> serde_json::Value {
    bench.write("cases.jsonl", cases);
    let check = ["verify", "--original", "a.js", "--function", "f", "--rebuild", "b.js", "--signature", signature];
    bench.json(&[&check[..], &["--cases", "cases.jsonl", "--no-generate"], more].concat(), code)
}

#[test]
fn the_signature_decides_whether_a_lone_array_is_one_case_or_a_list() {
    let bench = Bench::new();
    bench.write("a.js", "exports.f = (first) => 'of ' + first.length;");
    bench.write("b.js", "exports.f = () => 'none';");
    let input = |signature: &str, more: &[&str]| {
        verify(&bench, signature, r#"[["ab", "cd"]]"#, more, 1)["counterexample"]["input"].take()
    };
    assert!(input("f(a: string, b: string)", &[])["a"].is_string());
    assert!(input("f(words: string[])", &["--save", "words"])["words"].is_array());
    bench.json(&["recheck", "--all"], 1);
    let both = verify(&bench, "f(first: string | string[], second?: string)", r#"[["ab", "cd"]]"#, &[], 2);
    assert_contains(&both["error"]["message"], "cases.jsonl, line 1: the array could be one case, or a list of cases");
}

#[test]
fn a_no_break_space_is_named_in_each_kind_of_toml_file() {
    for (file, command) in [("reprove.toml", "status"), ("../home/config.toml", "status"), ("checks/a.toml", "recheck")]
    {
        let bench = Bench::new();
        bench.write(file, "# mine\nformat =\u{a0}1\n");
        let ran = bench.run(&[command]).exits(2);
        assert_contains(ran.stdout + &ran.stderr, "line 2: column 9 has a no-break space");
    }
}

#[test]
fn a_tilde_that_no_shell_expanded_is_the_home_folder() {
    let mut bench = Bench::new();
    bench.set("REPROVE_HOME", "~/records");
    bench.json(&["inspect", "libz.so.1"], 0);
    bench.json(&["evidence", "export", "~/all.jsonl"], 0);
    bench.write("reprove.toml", "target = \"libz.so.1\"\n");
    bench.json(&["report", "--out=~/report.html"], 0);
    for name in ["records/ledger.sqlite", "all.jsonl", "report.html"] {
        assert!(bench.path("..").join(name).is_file(), "{name}");
    }
    assert!(!bench.path("~").exists());
}
