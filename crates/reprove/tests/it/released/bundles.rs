//! `evidence export` and `import`.

use crate::bench::{Bench, assert_contains};

fn exported() -> (Bench, String, String) {
    let from = Bench::new();
    let id = from.json(&["decompile", "libz.so.1", "compressBound"], 0)["evidence"].as_str().unwrap().to_owned();
    from.json(&["strings", "libz.so.1"], 0);
    assert_eq!(from.json(&["evidence", "export", "all.jsonl"], 0)["records"], 2);
    let bundle = from.read("all.jsonl");
    (from, id, bundle)
}

#[test]
fn evidence_moves_to_another_machine_whole_and_once() {
    let (from, id, bundle) = exported();
    let to = Bench::new();
    to.write("all.jsonl", format!("\u{feff}{}", bundle.replace('\n', "\r\n")));
    assert_eq!(to.json(&["evidence", "import", "all.jsonl"], 0)["new"], 2);
    assert_eq!(to.json(&["evidence", "import", "all.jsonl"], 0)["new"], 0);
    for line in [&["evidence", "show", &id][..], &["evidence", "list"]] {
        assert_eq!(to.json(line, 0), from.json(line, 0));
    }
}

#[test]
fn a_bundle_that_was_changed_or_cut_imports_nothing() {
    let (_, _, bundle) = exported();
    let to = Bench::new();
    let lines: Vec<_> = bundle.lines().collect();
    let damaged = [
        (bundle.replace("incorrect header", "corrected header"), "line 3 of the bundle does not match its hash"),
        (lines[..2].join("\n"), "promises 2 records, and there are 1"),
        ([lines[0], lines[1], lines[1]].join("\n"), "the hash of other records"),
        (bundle[..bundle.len() - 9].to_owned(), "line 3 of the bundle is not a record"),
        (bundle.replacen("\"format\":1", "\"format\":2", 1), "has format 2"),
        (String::new(), "not the head of an evidence bundle"),
    ];
    for (text, why) in damaged {
        to.write("all.jsonl", text);
        assert_contains(&to.json(&["evidence", "import", "all.jsonl"], 2)["error"]["message"], why);
    }
    assert_eq!(to.json(&["evidence", "list"], 0)["total"], 0);
}
