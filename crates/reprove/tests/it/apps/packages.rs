//! Packages from the npm registry.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

#[test]
fn typescript_is_parsed_whole_and_every_default_answer_fits_a_page() {
    let bench = Bench::new();
    let typescript = package("typescript");
    let app = bench.json(&["inspect", &typescript], 0);
    assert_eq!((&app["start_at"][0]["name"], app.get("unparsed")), (&json!("lib/typescript.js"), None));
    assert_eq!(app["contents"]["javascript"], 2 + count(&bench, &format!("find {typescript} -name '*.js'")));
    // TypeScript's own parser counts its own functions.
    let counter = "const ts = require('typescript'), file = require.resolve('typescript'); let n = 0; \
        (function walk(node) { n += !!(ts.isFunctionLike(node) && node.body); ts.forEachChild(node, walk); })\
        (ts.createSourceFile(file, fs.readFileSync(file, 'utf8'), 99)); console.log(n)";
    let listed = bench.json(&["functions", &format!("{typescript}/lib/typescript.js"), "--limit", "0"], 0);
    let own = column(&listed["functions"], "kind").iter().filter(|kind| *kind != "module").count();
    assert_eq!(own.to_string(), build(&bench, &format!("node -e \"{counter}\"")).trim());
    let questions: [&[&str]; 9] = [
        &["inspect"],
        &["inspect", "--list", "modules"],
        &["functions"],
        &["strings"],
        &["decompile", "lib/typescript.js:createTypeChecker"],
        &["xrefs", "isIdentifier"],
        &["calls", "createProgram", "--depth", "3", "--format", "dot"],
        &["search", "--text", "node"],
        &["read", "lib/typescript.js"],
    ];
    for question in questions {
        let answer = bench.run(&[&["--json", question[0], &typescript], &question[1..]].concat()).exits(0).stdout;
        assert!((4000..=16 * 1024).contains(&answer.len()), "{question:?} gave {} bytes", answer.len());
    }
}

#[test]
fn lodashs_modules_call_each_other() {
    let bench = Bench::new();
    let lodash = package("lodash");
    let modules = list(&bench, &lodash, "modules");
    assert_eq!(modules.as_array().unwrap().len() as u64, count(&bench, &format!("find {lodash} -name '*.js'")));
    assert_eq!(row(&modules, "chunk.js")["imports"], json!(["_baseSlice.js", "_isIterateeCall.js", "toInteger.js"]));
    let path = bench.json(&["calls", &lodash, "chunk.js:chunk", "--to", "toNumber.js:toNumber"], 0)["path"].take();
    assert_eq!(path, json!(["chunk", "toInteger", "toFinite", "toNumber"]));
    assert_contains(
        refusal(&bench, &["decompile", &lodash, "(anonymous)"], "ambiguous_function"),
        "name one by its id",
    );
}

#[test]
fn lodash_still_works_once_it_is_laid_out() {
    let bench = Bench::new();
    let small = package("lodash/lodash.min.js");
    let whole = bench.json(&["decompile", &small, "lodash.min.js", "--limit", "0"], 0);
    let text = whole["functions"][0]["source"].as_str().unwrap();
    assert!(text.lines().count() > 3000 && !text.contains("!0"));
    bench.write("laid-out.js", text);
    // Each function of both gets the same arguments, and must give the same result or the same error.
    let compare = format!(
        "const [a, b] = [require('{small}'), require('./laid-out.js')]; let n = 0; \
        const values = () => [[3, 1, [2, 0]], 'Foo bar-é', {{x: 1, y: {{z: [2]}}}}, 2, null, (x) => x > 1]; \
        const run = (f, i, j) => {{ try {{ return JSON.stringify(f(values()[i], values()[j])); }} catch (e) {{ return e.name; }} }}; \
        for (const name of Object.keys(a)) if (!/random|sample|shuffle|now|de(lay|fer)|mixin|noConflict|template/.test(name)) \
        for (let i = 0; i < 36; i++, n++) assert.equal(run(a[name], i % 6, i / 6 | 0), run(b[name], i % 6, i / 6 | 0), name); console.log(n)"
    );
    assert!(bench.shell(&format!("node -e \"{compare}\"")).trim().parse::<u32>().unwrap() > 10_000);
}
