//! .NET assemblies, against monodis.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

const MSCORLIB: &str = "/usr/lib/mono/4.5/mscorlib.dll";
const SHOP: &str = r#"using System.Collections.Generic;
using System.Runtime.InteropServices;
namespace Shop {
    public class Till {
        const string Currency = "EUR";
        static int sold;
        [DllImport("libc", EntryPoint = "getpid")] static extern int ProcessId();
        public static int Price(int cents) { sold++; return cents * 119 / 100; }
        public static int Price(string name) { return name == "tea" ? Price(250) : ProcessId(); }
        static void Main() { new List<int>().Add(Price("tea")); }
    }
}"#;

fn compile(bench: &Bench, name: &str, text: &str) {
    bench.write("Shop.cs", text);
    bench.write("terms.txt", "No refunds.\n");
    bench.shell(&format!("mcs -optimize Shop.cs -resource:terms.txt -out:{name}"));
}

#[test]
fn mscorlib_has_what_monodis_finds() {
    let bench = Bench::new();
    // Before it is indexed, its methods are listed without their code being read.
    let outline = bench.json(&["functions", MSCORLIB, "--limit", "0"], 0);
    let app = bench.json(&["inspect", MSCORLIB], 0);
    assert_eq!((&app["types"]["total"], &app["functions"]), (&json!(2931), &json!(27261)));
    let rows = |table: &str| count(&bench, &format!("monodis --{table} {MSCORLIB} | grep -aE '^[0-9]+: '"));
    for (topic, table) in [
        ("types", "typedef"),
        ("fields", "fields"),
        ("pinvoke", "implmap"),
        ("properties", "property"),
        ("events", "event"),
    ] {
        assert_eq!(app[topic]["total"], rows(table), "{topic}");
    }
    let length = bench.json(&["inspect", MSCORLIB, "--list", "properties", "--match", "^System.String.Length$"], 0);
    assert_eq!(length["properties"], json!([{"name": "System.String.Length", "type": "int"}]));
    let listed = bench.json(&["functions", MSCORLIB, "--limit", "0"], 0);
    assert!(listed == outline);
    assert_eq!(
        (listed["functions"].as_array().unwrap().len() as u64, &listed["limitations"]),
        (rows("method"), &json!([]))
    );
}

#[test]
fn il_is_monodiss_with_names_resolved() {
    let bench = with_only(&[]);
    compile(&bench, "shop.exe", SHOP);
    let shown = bench.json(&["decompile", "shop.exe", "Till..ctor", "Shop.Till::Price", "Main"], 0);
    let text = column(&shown["functions"], "source").concat();
    let ours: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("  "))
        .map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
        .collect();
    let theirs = bench.shell(r"monodis shop.exe | sed -nE 's/^\s*IL_([0-9a-f]+): +(\S+).*/\1 \2/p'");
    assert_eq!(ours, theirs.lines().collect::<Vec<_>>());
    for named in [
        "ldstr \"tea\"",
        "call Shop.Till.Price(int):int",
        "stsfld Shop.Till.sold",
        "<int> System.Collections.Generic.List`1.Add(!0)",
    ] {
        assert_contains(&text, named);
    }
    assert_contains(&shown["limitations"], "For C#, install ilspycmd");
}

#[test]
fn an_assembly_answers_each_verb() {
    let bench = with_only(&[]);
    compile(&bench, "shop.exe", SHOP);
    let app = bench.json(&["inspect", "shop.exe"], 0);
    assert_eq!((&app["format"], &app["start_at"][0]["name"]), (&json!("dotnet"), &json!("Shop.Till.Main")));
    assert_eq!(app["pinvoke"]["first"][0]["symbol"], "getpid");
    assert_eq!(row(&app["fields"]["first"], "Shop.Till.Currency")["value"], "\"EUR\"");
    assert_eq!(bench.json(&["read", "shop.exe!terms.txt"], 0)["text"], "No refunds.\n");
    bench.json(&["extract", "shop.exe", "out"], 0);
    assert_eq!(bench.read("out/shop.exe.resources/terms.txt"), "No refunds.\n");
    assert_eq!(column(&bench.json(&["xrefs", "shop.exe", "List`1"], 0)["references"], "kind"), ["call", "call"]);
    let path = bench.json(&["calls", "shop.exe", "Main", "--to", "libc.getpid"], 0)["path"].take();
    assert_eq!(path, json!(["Shop.Till.Main", "Shop.Till.Price", "Shop.Till.ProcessId", "libc.getpid"]));
    assert_eq!(column(&bench.json(&["xrefs", "shop.exe", "Till.sold"], 0)["references"], "kind"), ["read", "write"]);
    assert_eq!(found_in(&bench, "shop.exe", "--text", "tea"), ["Shop.Till.Price", "Shop.Till.Main"]);
    assert_contains(source(&bench, "shop.exe", "Shop.Till"), ".method public static Price(string):int");
    compile(
        &bench,
        "new.exe",
        &SHOP.replace("119", "107").replace("static int sold;", "static int sold; void Open() {}"),
    );
    let changes = bench.json(&["diff", "shop.exe", "new.exe"], 0);
    assert_eq!(column(&changes["functions"], "change"), ["changed", "added"]);
    assert_contains(&changes["functions"][0]["diff"], "+ldc.i4.s 107");
    bench.json(&["annotate", "shop.exe", "--processor", "x86"], 0);
    assert_eq!(bench.json(&["inspect", "shop.exe"], 0)["format"], "pe");
}

/// ILSpy is not in Debian, so a script stands in for it.
#[test]
fn an_installed_ilspycmd_runs_in_the_sandbox_and_one_overload_is_cut_out() {
    let bench = with_only(&[]);
    compile(&bench, "shop.exe", SHOP);
    let class = "namespace Shop;\n\npublic class Till\n{\n\tpublic static int Price(int cents)\n\t{\n\t\treturn 1;\n\t}\n\n\
        \tpublic static int Price(string name)\n\t{\n\t\t// $1 $2 $(head -c2 $3) $(uname -n)\n\t}\n}";
    bench.write("tools/ilspycmd", format!("#!/bin/sh\ncat <<END\n{class}\nEND\n"));
    bench.shell("chmod +x tools/ilspycmd");
    let shown = dossier(&bench, "shop.exe", "Price(string)");
    assert_eq!(shown["source"], "public static int Price(string name)\n{\n\t// -t Shop.Till MZ sandbox\n}\n");
    assert_eq!(shown["language"], "csharp");
}
