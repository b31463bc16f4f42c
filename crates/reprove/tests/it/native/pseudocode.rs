//! What the bare decompiler gets wrong without saying so, and what a dossier holds.

use serde_json::json;

use super::{build, column, source, workshop};
use crate::bench::{Bench, assert_contains};

fn compiled(flags: &str, code: &str) -> Bench {
    let bench = workshop();
    bench.write("f.c", code);
    bench.shell(&format!("gcc {flags} -fno-inline -shared -fPIC -s f.c -o f.so"));
    bench
}

#[test]
fn single_precision_fmadd_adds_the_right_operand() {
    let bench = workshop();
    bench.write("f.c", "float f(float a, float b, float c) { return __builtin_fmaf(a, b, c); }");
    let library = build(&bench, "f.c", "aarch64-linux-gnu");
    assert_contains(source(&bench, &library, &["f"]), "return param_3 + param_2 * param_1;");
}

#[test]
fn a_declared_float_result_on_x86_comes_from_the_x87_stack() {
    let bench =
        compiled("-m32 -O2", "float third(float x) { return x / 3; } int above(float x) { return third(x) > 5; }");
    bench.json(&["annotate", "f.so", "third", "--type", "float third(float x)"], 0);
    let text = source(&bench, "f.so", &["third", "above"]);
    assert_contains(&text, "return x / 3.0;");
    assert_contains(&text, "fVar1 = third(param_1);");
    assert!(!text.contains("extraout"), "{text}");
}

#[test]
fn a_result_in_two_registers_keeps_both() {
    assert_contains(source(&workshop(), "libgdbm.so.6", &["gdbm_fetch"]), "return (uint128_t)CONCAT48(");
}

#[test]
fn a_truncating_x87_cast_is_not_rounding_and_rounding_is() {
    for level in ["-O0", "-O2"] {
        let bench = compiled(&format!("-m32 {level}"), "int cut(float x) { return x * 2.5f; }");
        assert_contains(source(&bench, "f.so", &["cut"]), "return (int)(param_1 * 2.5);");
    }
    let bench = compiled("-m32 -O2 -ffast-math", "long near(double x) { return __builtin_lrint(x); }");
    assert_contains(source(&bench, "f.so", &["near"]), "ROUND(");
}

#[test]
fn bits_taken_as_a_float_do_not_look_like_a_conversion() {
    let bench = compiled("-O2", "float f(int x) { union { int i; float f; } u = { x / 3 }; return u.f * 2.5f; }");
    assert_contains(source(&bench, "f.so", &["f"]), "BITCAST(float,");
}

#[test]
fn win32_and_private_register_calls_keep_all_their_arguments() {
    let bench = workshop();
    let text = source(&bench, "/usr/i686-w64-mingw32/lib/zlib1.dll", &["gzopen", "gzoffset64"]);
    assert_contains(&text, "(param_2,-1,param_1)");
    assert_contains(&text, ",0,1)");
    bench.write(
        "w.c",
        "__declspec(dllimport) int __stdcall MessageBoxW(void *, const void *, const void *, unsigned);
        __declspec(dllexport) int ask(unsigned how) { return MessageBoxW(0, L\"Proceed?\", L\"Shop\", how) == 6; }",
    );
    bench.shell("clang -O2 --target=i686-pc-windows-msvc -c w.c -o w.obj");
    assert_contains(source(&bench, "w.obj", &["ask"]), "MessageBoxW(NULL,L\"Proceed?\",L\"Shop\",param_1)");
}

#[test]
fn a_dossier_has_callers_callees_strings_constants_and_line_addresses() {
    let bench = workshop();
    let library = build(&bench, "shop.c", "x86_64-linux-gnu");
    let dossiers = bench.json(&["decompile", &library, "receipt", "taxed"], 0);
    let receipt = &dossiers["functions"][0];
    let constant = &dossiers["functions"][1]["constants"][0];
    assert_eq!(receipt["callers"], json!(["choose"]));
    assert_eq!(receipt["callees"].as_array().unwrap()[..2], [json!("total"), json!("printf")]);
    assert_eq!(column(&receipt["strings"], "text"), ["you owe %d coins\n"]);
    assert_eq!((&constant["value"], &constant["type"]), (&json!("1.175"), &json!("f32")));
    assert_eq!(
        bench.json(&["read", &library, constant["address"].as_str().unwrap(), "--as", "f32"], 0)["values"][0]["value"],
        1.175
    );

    let line = 1 + receipt["source"].as_str().unwrap().lines().position(|line| line.contains("printf")).unwrap();
    let mapped = receipt["lines"].as_array().unwrap().iter().find(|mapped| mapped["line"] == line).unwrap();
    let listing = bench.json(&["disassemble", &library, "receipt"], 0);
    let call = listing["instructions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|instruction| instruction["comment"] == "printf")
        .unwrap();
    assert!(mapped["addresses"].as_array().unwrap().contains(&call["address"]), "{mapped} {call}");
}

#[test]
fn a_function_that_is_too_slow_gives_its_disassembly_and_says_so() {
    let answer = workshop().json(&["decompile", "libz.so.1", "inflate", "--seconds", "0.001", "--limit", "1"], 0);
    assert_eq!(answer["functions"][0]["language"], "disassembly");
    assert_contains(&answer["functions"][0]["source"], "push r15");
    assert_contains(&answer["limitations"], "too slow");
}
