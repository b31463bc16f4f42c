//! What a script's functions use, the modules of AMD and Metro, and checks of scripts inside apps.

use super::*;
use crate::bench::assert_contains;

#[test]
fn a_function_has_its_outer_variables_patterns_and_fields() {
    let bench = Bench::new();
    let script = "let limit = 5; class Rules { static LONGEST = 9; }\n\
                  function fits(text) { return /^[a-f]+$/.test(text) && text.length < limit + Rules.LONGEST; }";
    bench.write("a.js", script);
    let shown = dossier(&bench, "a.js", "fits");
    for used in ["limit", "Rules.LONGEST"] {
        assert_contains(&shown["uses"], used);
        assert_contains(bench.run(&["xrefs", "a.js", used]).exits(0).stdout, "fits");
    }
    assert_eq!(found_in(&bench, "a.js", "--text", "[a-f]+"), ["fits"]);
    assert_contains(source(&bench, "a.js", "Rules"), "static LONGEST = 9");
    bench.write("long.js", "a();".repeat(5000) + "last();");
    assert_eq!(bench.json(&["read", "long.js", "long.js:1:20001"], 0)["text"], "last();\n");
}

#[test]
fn amd_metro_and_webpack_bundles_are_split() {
    let bench = Bench::new();
    bench.write(
        "amd.js",
        "var names = ['vs/a', 'vs/b']; define(names[0], ['exports'], function (e) { e.one = 1; });
         define(names[1], ['vs/a'], function (a) { return a.one; });",
    );
    bench.write(
        "metro.js",
        "__d(function (g, r, i, a, m, e, d) { m.exports = r(d[0]); }, 0, [1]);
         __d(function (g, r, i, a, m, e, d) { m.exports = 1; }, 1, []); __r(0);",
    );
    assert_contains(list(&bench, "amd.js", "modules"), "vs/b");
    for bundle in ["amd.js", "metro.js"] {
        assert_eq!(list(&bench, bundle, "modules").as_array().unwrap().len(), 3, "{bundle}");
    }
}

#[test]
fn webassembly_in_a_script_is_a_member() {
    let bench = Bench::new();
    let member = format!("{}!embedded-1.wasm", package("xxhash-wasm/esm/xxhash-wasm.js"));
    assert_contains(list(&bench, &member, "exports"), "xxh32");
}

#[test]
fn a_function_in_an_asar_is_checked_by_its_name_or_its_id() {
    let bench = Bench::new();
    bench.write(
        "app/main.js",
        "define('lib/ranks', ['exports'], function (e) { var top = 20; function score(x) { return x > top ? x - 5 : x; } e.rank = score; });",
    );
    build(&bench, "asar pack app app.asar");
    let id = dossier(&bench, "app.asar", "score")["id"].take();
    for (function, limit, code) in [("score", 20, 0), (id.as_str().unwrap(), 21, 1)] {
        bench.write("mine.js", format!("export const rebuild = (x) => x > {limit} ? x - 5 : x"));
        let check = ["verify", "--original", "app.asar", "--function", function, "--rebuild", "mine.js"];
        bench.json(&[&check[..], &["--signature", "f(x: integer)", "--count", "300"]].concat(), code);
    }
}

#[test]
fn a_second_action_is_subtracted_and_the_rest_is_ranked() {
    let bench = Bench::new();
    bench.write(
        "cli.js",
        "function start() {} function pad(t) { return t + ' '; } function other() {}
         function feature(t) { for (let i = 0; i < 3; i++) t = pad(t); return t.toUpperCase(); }
         start(); process.argv[2] == 'yes' ? feature('a') : other();",
    );
    let seen = bench.json(&["observe", "cli.js", "--minus", "no", "--", "yes"], 0);
    assert_eq!(column(&seen["functions"], "name"), ["feature", "pad"]);
}
