//! JavaScript rebuilds that are right on tame inputs alone, and right ones that nothing may be held against.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use super::javascript::Module;
use super::run;
use crate::bench::{Bench, assert_contains};

#[test]
fn one_object_is_given_twice() {
    let module = Module::new(
        "f(to: { x: integer, y: integer }, from: { x: integer, y: integer })",
        "function f(to, from) { const { x, y } = from; to.x = y; to.y = x }",
    );
    module.right("", 0);
    let found = module.wrong("to.x = y; to.y = x", "to.x = from.y; to.y = from.x");
    assert_eq!(found["input"]["$one-object"], true);
    assert_contains(&found["when"], "one object");
    module.replays(&found);
}

#[test]
fn a_rebuild_need_not_cope_with_what_the_original_does_not() {
    let appending = Module::new(
        "f(to: integer[], from: integer[])",
        "function f(to, from) { for (const item of from) to.push(item) }",
    );
    let result = appending.with("of from", "of [...from]", "", 0);
    assert_contains(&result["limitations"], "one object");
    let largest = Module::new("f(all: integer[])", "const f = (all) => Math.max(...all)");
    let result =
        largest.with("Math.max(...all)", "Math.max(...all, ...all, ...all, ...all, ...all, ...all, ...all)", "", 0);
    assert_contains(&result["limitations"], "all with more than 1100");
}

#[test]
fn very_long_inputs_are_tried_and_stay_short_to_read() {
    let bytes = Module::new(
        "f(data: { bytes: Uint8Array })",
        "const f = ({ bytes }) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join('')",
    );
    let found =
        bytes.wrong("Array.from(bytes, (byte) => String.fromCharCode(byte)).join('')", "String.fromCharCode(...bytes)");
    assert_eq!(found["input"]["$long-input"], json!({"data.bytes": 200_000}));
    assert_eq!(found["rebuild"]["failure"], "it ran out of stack");
    bytes.replays(&found);
    bytes.with("export ", "export  ", "--domain data.bytes=0..5000", 0);

    let places = Module::new("f(text: string)", "const f = (text) => [...Uint32Array.from(text, (_, at) => at)]");
    let found = places.wrong("Uint32Array", "Uint16Array");
    assert_eq!(found["original"]["result"]["$excerpt"]["from"], 65536);
    assert!(found.to_string().len() < 1000, "{found}");
}

#[test]
fn names_on_prototypes_are_tried_as_keys_and_as_words() {
    let module = Module::new(
        "f(text: string, values: Record<string, integer>)",
        "const f = (text, values) => text.split(' ').slice(1).map((word) => Object.keys(values).includes(word))",
    );
    module.wrong("Object.keys(values).includes(word)", "values[word] !== undefined");
}

#[test]
fn a_dollar_in_a_replacement_is_tried() {
    let module = Module::new("f(name: string)", "const f = (name) => 'to @.'.split('@').join(name)");
    module.wrong(".split('@').join(name)", ".replaceAll('@', name)");
}

#[test]
fn callbacks_and_stubs_throw() {
    let callback = Module::new(
        "f(lock: { held: boolean }, work: () => void)",
        "function f(lock, work) { lock.held = true; try { work() } finally { lock.held = false } }",
    );
    callback.right("", 0);
    let found = callback.wrong("try { work() } finally", "work();");
    assert_eq!(found["input"]["$throwing-call"], 1);
    callback.replays(&found);
    let stub = Module::new("f(text: string)", "function f(text) { try { storage.save(text) } catch { return text } }");
    stub.right("", 0);
    stub.wrong("try { storage.save(text) } catch { return text }", "storage.save(text)");
}

#[test]
fn typed_arrays_are_views_with_an_offset_and_overlap() {
    let tail = Module::new("f(bytes: Buffer)", "const f = (bytes) => [...bytes]");
    assert!(tail.wrong("[...bytes]", "[...new Uint8Array(bytes.buffer)]")["input"]["$view-offset"].is_number());
    let copy =
        Module::new("f(to: Int16Array, from: Int16Array)", "const f = (to, from) => to.set(from.slice(0, to.length))");
    let found = copy.wrong("to.set(from.slice(0, to.length))", "from.forEach((item, at) => { to[at] = item })");
    assert!(found["input"]["$view-overlap"].is_number(), "{found}");
    let part = Module::new("f(bytes: Uint8Array)", "const f = (bytes) => bytes.slice(1)");
    assert_contains(&part.wrong("slice", "subarray")["rebuild"], "$viewOf");
}

#[test]
fn every_member_of_a_class_of_characters_is_tried() {
    let trimming = Module::new("f(text: string)", "const f = (text) => text.trimStart()");
    let found = trimming.wrong("trimStart()", r"replace(/^(?:(?!.(?<=\u2009))\s)+/, '')");
    assert_contains(&found["input"], "\u{2009}");
    let signs = Module::new("f(text: string)", r"const f = (text) => text.replace(/\p{Sc}/gu, '')");
    signs.wrong(r"/\p{Sc}/gu, ''", r"/\p{Sc}/gu, (sign) => sign.normalize('NFKD') === 'Rs' ? sign : ''");
}

#[test]
fn results_of_two_calls_share_no_more_than_the_originals() {
    let fresh = Module::new("f(id: integer)", "const f = (id) => ({ id, options: {} })");
    let found = fresh.wrong("(id) => ({ id, options: {} })", "((options) => (id) => ({ id, options }))({})");
    assert_contains(&found["rebuild"], "$earlier");
    fresh.replays(&found);
    let bytes = Module::new("f(byte: integer)", "const f = (byte) => Uint8Array.of(byte)");
    let reused = "((kept) => (byte) => kept.fill(byte).subarray())(new Uint8Array(1))";
    assert_contains(&bytes.wrong("(byte) => Uint8Array.of(byte)", reused)["rebuild"]["changed"], "$before");
    Module::new("f(id: integer)", "const f = (id) => ({ id, NONE }); const NONE = []").right("", 0);
}

#[test]
fn the_operand_of_a_rounding_is_steered_to_its_halves() {
    let module = Module::new("f(size: integer)", "const f = (size) => Math.round(size / (311 * 733 * 2))");
    module
        .wrong("Math.round(size / (311 * 733 * 2))", "Math.sign(size) * Math.round(Math.abs(size) / (311 * 733 * 2))");
}

#[test]
fn attributes_of_properties_are_compared() {
    let module = Module::new("f(x: integer)", "const f = (x) => Object.freeze([{ get x() { return 0 } }, x])");
    assert_contains(&module.wrong("Object.freeze", "")["original"], "$frozen");
    assert_contains(&module.wrong("get x() { return 0 }", "x: 0")["original"], "getter");
}

#[test]
fn a_script_is_measured_through_its_webassembly() {
    // The module is `(n) => n == 77001`.
    let webassembly = Module::new(
        "f(n: integer)",
        "const f = (n) => is(n); const { is } = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from(\
         atob('AGFzbQEAAAABBgFgAX8BfwMCAQAHBgECaXMAAAoLAQkAIABBydkERgs='), (one) => one.charCodeAt()))).exports",
    );
    assert_eq!(webassembly.right("", 0)["verdict"], "verified");
    webassembly.0.write("mine.js", "export const f = (n) => 0");
    assert_eq!(webassembly.verify("", 1)["counterexample"]["input"], json!({"n": 77001}));
}

#[test]
fn code_that_is_not_measured_is_a_blind_spot() {
    let made = Module::new("f(n: integer)", "const f = (n) => twice(n); const twice = Function('n', 'return n + n')");
    assert_contains(&made.right("", 3)["blind_spots"], "eval or Function");
    let loading = Module::new("f(n: integer)", "const f = (n) => -n");
    assert_contains(
        &loading.with("-n", "-n; fetch('/')", "", 3)["blind_spots"],
        "while loading, the rebuild calls fetch",
    );
}

#[test]
fn a_script_may_use_any_name() {
    let module = Module::new(
        "f($p: integer, toString?: integer)",
        "function f($p, $p1) { const Math = { round: $lifted }; return [Math.round($p), $p1, $step] } \
         const $lifted = (n) => n > 7; const $step = 'step'",
    );
    module.right("", 0);
    module.wrong("> 7", ">= 7");
}

#[test]
fn a_declared_name_takes_the_place_of_an_import() {
    let bench = Bench::new();
    let body = "function f(n) { return n > limit ? os.hostname() : limit }";
    let imports = "import os from 'node:os'; import { limit } from 'settings';";
    let requires = "const os = require('os'), { limit, other } = require('settings');";
    bench.write("lib/original.mjs", format!("{imports} export {body}"));
    bench.write("lib/original.cjs", format!("{requires} exports.f = {body}"));
    let verify = |original: &str, rebuild: &str, code| -> Value {
        bench.write("mine.js", format!("// Mine.\n{rebuild}"));
        let signature = "declare const limit: integer; declare const os: { hostname(): string }; f(n: integer)";
        let line = format!("verify --original lib/{original} --function f --rebuild mine.js --seed 1 --count 200");
        run(&bench, &format!("{line} --signature '{signature}'"), code)
    };
    verify("original.mjs", &format!("export {body}"), 0);
    verify("original.mjs", &format!("{requires} export {body}"), 0);
    verify("original.cjs", &format!("{imports} export {body}"), 0);
    verify("original.cjs", &format!("{imports} export {}", body.replace('>', ">=")), 1);
}

/// The ids of the processes below one.
fn descendants(bench: &Bench, id: u32) -> Vec<String> {
    let listed = bench.shell(&format!("cat /proc/{id}/task/*/children 2>/dev/null || true"));
    let children = listed.split_whitespace().map(|child| child.parse::<u32>().unwrap());
    children.flat_map(|child| [vec![child.to_string()], descendants(bench, child)].concat()).collect()
}

#[test]
fn a_stall_of_the_machine_is_no_hang() {
    /// The field of `/proc/ID/stat` that has a process's time, and more of that than starting takes.
    const USER_TICKS: usize = 13;
    const BUSY_TICKS: u32 = 40;
    let bench = Bench::new();
    // The rebuild spends its time in the call, so that is where the stall falls.
    let source = "export const f = (n) => (Array(30000).fill().join(), -n)";
    bench.write("lib/original.mjs", "export const f = (n) => -n");
    bench.write("mine.js", source);
    let line = "verify --original lib/original.mjs --function f --rebuild mine.js --seed 1 --count 3000 --signature f(n:integer)";
    let mut verify = bench.command(&line.split(' ').collect::<Vec<_>>()).stdout(Stdio::null()).spawn().unwrap();
    let is_busy = |id: &String| {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
        let ticks = stat.split(' ').nth(USER_TICKS).and_then(|ticks| ticks.parse::<u32>().ok());
        stat.contains("(node") && ticks > Some(BUSY_TICKS)
    };
    let node = loop {
        assert!(verify.try_wait().unwrap().is_none(), "it ended before it could be stalled");
        if let Some(node) = descendants(&bench, verify.id()).into_iter().find(is_busy) {
            break node;
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    bench.shell(&format!("kill -STOP {node}; sleep 5; kill -CONT {node}"));
    assert_eq!(verify.wait().unwrap().code(), Some(0));
}
