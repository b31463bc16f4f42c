//! A WebAssembly module that clang builds, against wabt.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

const GREETER: &str = r#"__attribute__((import_module("host"))) void say(const char *);
__attribute__((noinline)) static int scale(int x) { return x * 40503; }
__attribute__((export_name("greet"))) int greet(int x) { say("good morning"); return scale(x); }
"#;

#[test]
fn a_module_answers_each_verb() {
    let bench = with_only(&[]);
    let compile = |name: &str, text: &str| {
        bench.write("greeter.c", text);
        bench.shell(&format!(
            "clang --target=wasm32 -O1 -c greeter.c; lld -flavor wasm --no-entry --allow-undefined greeter.o -o {name}"
        ));
    };
    compile("greeter.wasm", GREETER);
    let app = bench.json(&["inspect", "greeter.wasm"], 0);
    assert_eq!(column(&app["imports"]["first"], "name"), ["host.say"]);
    assert_eq!(column(&app["exports"]["first"], "name"), ["memory", "greet"]);
    assert_eq!(app["functions"], count(&bench, "wasm-objdump -d greeter.wasm | grep ' func\\['"));
    let shown = dossier(&bench, "greeter.wasm", "scale");
    let start = bench.shell("wasm-objdump -d greeter.wasm | grep '<scale>:'");
    assert_eq!(shown["address"], format!("{:#x}", u32::from_str_radix(&start[..6], 16).unwrap()));
    assert_eq!(
        shown["source"],
        "(func $scale (;2;) (type 1) (param i32) (result i32)\n  local.get 0\n  i32.const 40503\n  i32.mul\n)\n"
    );
    assert_eq!(dossier(&bench, "greeter.wasm", "greet")["callees"], json!(["host.say", "scale"]));
    assert_eq!(bench.json(&["strings", "greeter.wasm"], 0)["strings"][0]["functions"][0], "greet");
    assert_eq!(found_in(&bench, "greeter.wasm", "--number", "40503"), ["scale"]);
    assert_contains(&bench.json(&["read", "greeter.wasm"], 0)["text"], "(import \\\"host\\\" \\\"say\\\"");
    compile("new.wasm", &GREETER.replace("40503", "40507"));
    let changes = bench.json(&["diff", "greeter.wasm", "new.wasm"], 0);
    assert_eq!((&changes["changed"], &changes["functions"][0]["new"]["name"]), (&json!(1), &json!("scale")));
}
