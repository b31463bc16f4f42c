//! From a string, a number or a name to the code: `strings`, `xrefs`, `calls`, `search`, `read` and `diff`.

use serde_json::json;

use super::{build, column, workshop};
use crate::bench::assert_contains;

#[test]
fn strings_and_numbers_lead_to_their_functions_on_each_processor() {
    let bench = workshop();
    for target in
        ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "thumbv7a-linux-gnueabihf", "i686-pc-windows-msvc"]
    {
        let library = build(&bench, "shop.c", target);
        let found = &bench.json(&["strings", &library, "--match", "OWE|здравствуй"], 0)["strings"];
        let mut rows: Vec<_> =
            found.as_array().unwrap().iter().map(|row| format!("{} {}", row["encoding"], row["functions"])).collect();
        rows.sort();
        assert_eq!(rows, ["\"utf-16\" [\"greeting\"]", "\"utf-8\" [\"receipt\"]"], "{target}");
        let users =
            |option, sought| bench.json(&["search", &library, option, sought], 0)["matches"][0]["functions"].clone();
        assert_eq!(users("--number", "1.175"), json!(["taxed"]), "{target}");
        assert_eq!(users("--text", "d coins"), json!(["receipt"]), "{target}");
        assert_eq!(users("--bytes", "6f 77 ?? 20 25"), json!([]), "{target}");
        assert_contains(users("--number", "0x5bd1e995"), "sub_");
    }
}

#[test]
fn references_tell_calls_reads_writes_and_pointers_apart() {
    let bench = workshop();
    let library = build(&bench, "shop.c", "x86_64-linux-gnu");
    let uses = |name: &str| {
        let references = &bench.json(&["xrefs", &library, name], 0)["references"];
        column(references, "kind")
            .iter()
            .zip(column(references, "function"))
            .map(|(kind, function)| format!("{kind} {function};"))
            .collect::<String>()
    };
    assert_eq!(uses("printf"), "call receipt;call choose;");
    assert_contains(uses("sold"), "write receipt;");
    let handler = &bench.json(&["read", &library, "handlers", "--as", "pointer", "--count", "2"], 0)["values"][1];
    assert_eq!(uses(handler["points_to"].as_str().unwrap()), "pointer ;");
    assert_contains(bench.json(&["xrefs", &library, "prinft"], 2), "did you mean printf?");
    assert_eq!(bench.json(&["read", &library, "0xdead0000"], 2)["error"]["code"], "unmapped_address");
}

#[test]
fn calls_give_a_path_and_draw_it() {
    let bench = workshop();
    let library = build(&bench, "shop.c", "aarch64-linux-gnu");
    let path = bench.json(&["calls", &library, "receipt", "--to", "abort"], 0)["path"].as_array().unwrap().clone();
    assert_eq!((path.len(), &path[1], &path[3]), (4, &json!("total"), &json!("abort")));
    assert_eq!(bench.json(&["calls", &library, "taxed", "--to", "abort"], 0)["path"], json!([]));
    bench.json(&["annotate", &library, "total", "--name", "a\"];b"], 0);
    let drawn = |format| bench.run(&["calls", &library, "receipt", "--format", format]).exits(0).stdout;
    assert_contains(drawn("dot"), "[label=\"a&#34;&#93;&#59;b\"];");
    assert_eq!(drawn("mermaid").matches("-->").count(), 4);
}

#[test]
fn diff_pairs_stripped_functions_that_moved_and_shows_what_changed() {
    let bench = workshop();
    let changed = bench.read("shop.c").replace("+ 2002", "+ 2003").replace("API float taxed", "API float fee");
    bench.write(
        "new.c",
        changed.replace("int sold;", "int sold, padding[999] = {1};\nAPI int first(int x) { return x * x + 5; }"),
    );
    bench.shell("gcc -O2 -w -shared -fPIC -s shop.c -o old.so; gcc -O2 -w -shared -fPIC -s new.c -o new.so");
    let answer = bench.json(&["diff", "old.so", "new.so"], 0);
    assert_eq!(column(&answer["functions"], "change"), ["changed", "added", "added", "removed"], "{answer}");
    assert_contains(&answer["functions"][0]["diff"], "+  return iVar1 + 0x7d3;");
    assert_eq!(answer["functions"][3]["old"]["name"], "taxed");
    assert_eq!(bench.json(&["diff", "old.so", "old.so"], 0)["total"], 0);
}

#[test]
fn a_match_is_found_once_wherever_it_lies_in_a_large_section() {
    let bench = workshop();
    let places = [0, (1 << 20) - 3, (1 << 20) + 100, (2 << 20) + 4096];
    let entries: Vec<_> = places.iter().map(|place| format!("[{place}] = 'n', 'e', 'e', 'd', 'l', 'e'")).collect();
    bench.write("big.c", format!("const char big[3 << 20] = {{{}}};", entries.join(", ")));
    bench.shell("cc -shared big.c -o big.so");
    let found = bench.json(&["search", "big.so", "--text", "needle"], 0);
    let address = |hit: &serde_json::Value| i64::from_str_radix(&hit["address"].as_str().unwrap()[2..], 16).unwrap();
    let addresses: Vec<_> = found["matches"].as_array().unwrap().iter().map(address).collect();
    assert_eq!(addresses.iter().map(|address| address - addresses[0]).collect::<Vec<_>>(), places);
}
