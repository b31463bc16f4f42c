//! Bundles made by webpack, esbuild and Rollup.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

const CRC: &str = "const POLYNOMIAL = 0xedb88320;
export function checksumOf(text) {
  let value = -1;
  for (const letter of text) {
    value ^= letter.charCodeAt(0);
    for (let bit = 0; bit < 8; bit++) value = value & 1 ? (value >>> 1) ^ POLYNOMIAL : value >>> 1;
  }
  return ~value >>> 0;
}
";
const PAD: &str = "exports.padLeft = function (text, width) {
  while (text.length < width) text = '0' + text;
  return text;
};
";
const INDEX: &str = "import { checksumOf } from './crc.js';
import pad from './pad.cjs';
export class Label {
  render(text) {
    return 'é😀' + pad.padLeft(checksumOf(text).toString(16), 8);
  }
  unused() { return 'never'; }
}
globalThis.checksumOf = checksumOf;
console.log(new Label().render(process.argv[2]));
";
const ESBUILD: &str = "esbuild src/index.js --bundle --log-level=error --charset=utf8";

pub fn project() -> Bench {
    let bench = Bench::new();
    for (name, text) in [("crc.js", CRC), ("pad.cjs", PAD), ("index.js", INDEX)].iter() {
        bench.write(&format!("src/{name}"), text);
    }
    bench
}

pub fn minify(bench: &Bench, name: &str, flags: &str) {
    build(bench, &format!("{ESBUILD} --minify {flags} --outfile={name}"));
}

#[test]
fn each_bundlers_output_is_split_into_its_modules() {
    let bench = project();
    let webpack = "require('webpack')([\
        {mode: 'development', devtool: false, entry: './src/index.js', output: {filename: 'webpack.js'}},\
        {mode: 'development', entry: './src/index.js', output: {filename: 'eval.js'}},\
        {mode: 'production', entry: './src/index.js', output: {filename: 'webpack.min.js'}, optimization: {concatenateModules: false}}\
        ], (error, stats) => process.exitCode = +(!!error || stats.hasErrors()))";
    build(&bench, &format!("node -e \"{webpack}\"; {ESBUILD} --outfile=dist/esbuild.js"));
    build(&bench, "rollup src/index.js --silent -e ./pad.cjs -f iife -n app -m -o dist/rollup.js");
    minify(&bench, "dist/esbuild.min.js", "");
    minify(&bench, "dist/mapped.js", "--sourcemap");
    for bundle in ["webpack", "eval", "esbuild", "rollup", "mapped"].map(|name| format!("dist/{name}.js")) {
        let modules = list(&bench, &bundle, "modules");
        assert_contains(&row(&modules, "src/index.js")["imports"], "src/crc.js");
        assert_eq!(dossier(&bench, &bundle, "checksumOf")["module"], "src/crc.js", "{bundle}");
        let module = source(&bench, &bundle, "src/crc.js");
        assert!(module.contains("charCodeAt") && !module.contains("console.log"), "{module}");
    }
    // Code in a string for `eval` has its place in the file, escapes and all.
    let id = dossier(&bench, "dist/eval.js", "unused")["id"].as_str().unwrap().to_owned();
    let [line, column] = [1, 2].map(|part| id.split(':').nth(part).unwrap().parse::<usize>().unwrap() - 1);
    let units: Vec<_> = bench.read("dist/eval.js").lines().nth(line).unwrap().encode_utf16().skip(column).collect();
    assert!(String::from_utf16_lossy(&units).starts_with("unused() {"));
    // With no names and no map, wrappers still tell modules apart, and calls still cross them.
    for (bundle, modules) in [("dist/webpack.min.js", 2), ("dist/esbuild.min.js", 1)] {
        assert_eq!(list(&bench, bundle, "bundles")[0]["modules"], modules);
        let callees = dossier(&bench, bundle, "render")["callees"].take();
        assert!(callees.as_array().unwrap().len() == 2 && callees.to_string().contains("checksumOf"), "{callees}");
    }
}

#[test]
fn minified_code_is_laid_out_and_each_line_leads_back() {
    let bench = project();
    minify(&bench, "app.js", "");
    let (units, shown): (Vec<u16>, _) =
        (bench.read("app.js").encode_utf16().collect(), dossier(&bench, "app.js", "unused"));
    assert_eq!(shown["source"], "unused() {\n  return \"never\";\n}\n");
    let column: usize = shown["positions"]["2"].as_str().unwrap().strip_prefix("1:").unwrap().parse().unwrap();
    assert_eq!(String::from_utf16_lossy(&units[column - 1..column + 12]), "return\"never\"");
    assert_eq!(dossier(&bench, "app.js", &format!("app.js:1:{column}"))["id"], shown["id"]);
}

#[test]
fn a_source_map_gives_names_and_the_original_text() {
    let bench = project();
    for flags in ["--sourcemap", "--sourcemap=inline"] {
        bench.shell("rm -rf app.js* out");
        minify(&bench, "app.js", flags);
        let shown = dossier(&bench, "app.js", "src/crc.js:2");
        assert_eq!((&shown["name"], &shown["original"]), (&json!("checksumOf"), &json!("src/crc.js:2:8")));
        assert_eq!(shown["original_source"]["source"], CRC.split_once('\n').unwrap().1);
        assert_eq!(bench.json(&["read", "app.js!src/index.js"], 0)["text"], INDEX);
        bench.json(&["extract", "app.js", "out"], 0);
        bench.shell("diff -r src out/app.js.sources/src; grep -q charCodeAt out/app.js.modules/src/crc.js");
    }
}

#[test]
fn an_indexed_map_places_each_section() {
    let bench = project();
    minify(&bench, "one.js", "--sourcemap");
    bench.write("all.js", format!("\nvoid 0;{}", bench.read("one.js").lines().next().unwrap()));
    let section = format!(r#"{{"offset": {{"line": 1, "column": 7}}, "map": {}}}"#, bench.read("one.js.map"));
    bench.write("all.map", format!(r#"{{"version": 3, "sections": [{section}]}}"#));
    assert_eq!(dossier(&bench, "all.js", "Label.render")["original"], "src/index.js:4:3");
}

#[test]
fn a_map_that_no_longer_fits_gives_its_sources_and_no_names() {
    let bench = project();
    minify(&bench, "app.js", "--sourcemap");
    bench.write("app.js", format!("var addedLongAfterTheMapWasMade;{}", bench.read("app.js")));
    assert_contains(&list(&bench, "app.js", "unparsed")[0]["error"], "does not fit");
    assert_eq!(dossier(&bench, "app.js", "unused").get("original"), None);
    assert_eq!(bench.json(&["read", "app.js!src/index.js"], 0)["text"], INDEX);
}

#[test]
fn a_class_that_babel_compiled_has_its_methods_and_their_calls() {
    let bench = Bench::new();
    let methods = "[{key: 'open', value: function () { this.check(); }}, {key: 'check', value: function () {}}]";
    bench.write(
        "door.js",
        format!("function Door() {{}} c(Door, {methods}); function enter() {{ new Door().open(); }}"),
    );
    let path = bench.json(&["calls", "door.js", "enter", "--to", "check"], 0)["path"].take();
    assert_eq!(path, json!(["enter", "Door.open", "Door.check"]));
}

#[test]
fn diff_sees_through_renaming_to_the_one_change() {
    let bench = project();
    minify(&bench, "old.js", "");
    // A new variable shifts the minifier's names.
    bench.write("src/index.js", format!("globalThis.a = [z, z, z]; var z = Date.now();\n{INDEX}"));
    bench.write("src/crc.js", CRC.replace("bit < 8", "bit < 7"));
    minify(&bench, "new.js", "");
    let changes = bench.json(&["diff", "old.js", "new.js"], 0);
    let changed: Vec<_> =
        changes["functions"].as_array().unwrap().iter().map(|one| one["new"]["name"].clone()).collect();
    assert_eq!(changed, ["(anonymous)", "checksumOf"], "{changes}");
    assert_contains(&changes["functions"][1]["diff"], "< 7");
}
