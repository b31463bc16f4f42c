//! Broken and deeply nested files give a clear error, and the rest of an app still works.

use super::*;
use crate::bench::assert_contains;

#[test]
fn a_script_nested_past_the_stack_is_listed_and_the_rest_still_works() {
    let bench = Bench::new();
    bench.write("app/a.js", "function before() {}");
    bench.write("app/deep.js", "[".repeat(5_000_000));
    bench.write("app/z.js", "function after() {}");
    bench.write("app/package.json", "[".repeat(100_000));
    let unparsed = list(&bench, "app", "unparsed");
    assert_eq!(row(&unparsed, "deep.js")["error"], "it is nested too deeply");
    assert_contains(&row(&unparsed, "package.json")["error"], "recursion limit");
    let functions = bench.json(&["functions", "app", "--match", "^(before|after)$"], 0);
    assert_eq!(functions["total"], 2);
    assert_contains(&functions["limitations"], "2 files could not be read");
    assert_contains(refusal(&bench, &["inspect", "app/deep.js"], "damaged_file"), "deep.js: it is nested too deeply");
}

#[test]
fn long_chains_and_circles_of_names_are_read() {
    let bench = Bench::new();
    let sum = format!("function sum(a) {{ return {}a; }}", "a + ".repeat(50_000));
    let chain = format!("function chain(a) {{ return a{}; }}", ".b()".repeat(50_000));
    let circle =
        "var p = q.x, q = p.y; class A extends B {} class B extends A {} p.z(); new A().m(); var s = s + s; fetch(s);";
    bench.write("long.js", [&sum, &chain, circle].join("\n"));
    assert_eq!(column(&bench.json(&["functions", "long.js"], 0)["functions"], "name"), ["long.js", "sum", "chain"]);
}

#[test]
fn randomly_damaged_files_of_each_format_are_read_or_listed() {
    let bench = electron::notes();
    bench.write("Tiny.cs", "class Tiny { static int Main() { System.Console.Write(\"hi\"); return 3; } }");
    bench.write(
        "tiny.wat",
        "(module (func $f (export \"f\") (result i32) call $f) (memory 1) (data (i32.const 8) \"text\"))",
    );
    build(
        &bench,
        "mkdir whole; cd whole; mcs ../Tiny.cs -out:a.exe; wat2wasm ../tiny.wat -o a.wasm; asar pack ../notes a.asar; \
         unzip -qj /usr/share/java/commons-cli.jar '*/Util.class'; dx --no-strict --output=a.dex Util.class; \
         cp ../notes/main.js .; zip -q a.jar Util.class; tar czf a.tgz main.js; \
         /usr/bin/python3 -c 'import bisect, py_compile; py_compile.compile(bisect.__file__, \"a.pyc\")'",
    );
    let mut seed = 1_u64;
    let mut names = Vec::new();
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % below
    };
    for file in std::fs::read_dir(bench.path("whole"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect::<std::collections::BTreeSet<_>>()
    {
        let whole = std::fs::read(&file).unwrap();
        let name = file.file_name().unwrap().to_str().unwrap();
        for round in 0..25 {
            let mut bytes = whole[..if round < 5 { 32 + random(whole.len() / 2 - 16) } else { whole.len() }].to_vec();
            for _ in 0..if round < 5 { 0 } else { 1 + random(6) } {
                let at = 8 + random(bytes.len() - 8);
                bytes[at] = random(256) as u8;
            }
            bench.write(&format!("damaged/{round}/{name}"), bytes);
        }
        names.push(name.to_owned());
    }
    let unparsed = column(&list(&bench, "damaged", "unparsed"), "name");
    for name in &names {
        assert!(unparsed.iter().any(|path| path.contains(name)), "no {name} is among {unparsed:?}");
    }
    assert!(bench.json(&["functions", "damaged"], 0)["total"].as_u64().unwrap() > 100);
    for name in ["a.dex", "Util.class", "a.wasm", "a.jar", "a.tgz"] {
        assert_contains(refusal(&bench, &["inspect", &format!("damaged/0/{name}")], "damaged_file"), name);
    }
}
