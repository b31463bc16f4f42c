//! `rebuild`: from Debian's own libz to verified C, with no model.

use serde_json::Value;

use crate::bench::{Bench, assert_contains};

fn rebuild(bench: &Bench, function: &str, signature: &str, count: &str) -> (Option<i32>, Value) {
    let ran = bench.run(&[
        "rebuild",
        "libz.so.1",
        function,
        "--signature",
        signature,
        "--out",
        "mine.c",
        "--seed",
        "1",
        "--count",
        count,
        "--json",
    ]);
    (ran.code, ran.json())
}

#[test]
fn adler32_z_and_compress_bound_are_verified() {
    let bench = Bench::new();
    for (function, signature) in [
        ("compressBound", "uint64_t f(uint64_t n)"),
        ("adler32_z", "uint64_t f(uint64_t adler, const uint8_t buf[len], uint64_t len)"),
    ] {
        let (code, result) = rebuild(&bench, function, signature, "30000");
        assert_eq!((code, result["verdict"].as_str()), (Some(0), Some("verified")), "{result:#}");
        assert_contains(bench.shell("cc -c mine.c && nm mine.o"), &format!("T {function}"));
    }
}

#[test]
fn the_combining_functions_show_no_difference() {
    let bench = Bench::new();
    for function in ["adler32_combine", "crc32_combine64"] {
        let (_, result) =
            rebuild(&bench, function, "uint64_t f(uint64_t first, uint64_t second, int64_t len)", "10000");
        assert!(result["counterexample"].is_null() && result["cases"].as_u64().unwrap() > 9000, "{result:#}");
    }
}

#[test]
fn a_function_with_no_name_is_written_as_c_that_compiles() {
    let bench = Bench::new();
    let signature = "int f(int a,int b)";
    bench
        .run(&["rebuild", "/usr/games/wump", "0x1ec0", "--signature", signature, "--no-verify", "--out", "f.c"])
        .exits(0);
    assert_contains(bench.shell("cc -c f.c && nm f.o"), "T sub_1ec0");
}

#[test]
fn no_verify_gives_the_source_and_no_verdict() {
    let bench = Bench::new();
    let result = bench.json(&["rebuild", "libz.so.1", "compressBound", "--no-verify"], 0);
    assert!(result.get("verdict").is_none());
    assert_contains(&result["source"], "compressBound(");
    assert_contains(&result["limitations"], "neither compiled nor run");
}

#[test]
fn ctrl_c_ends_a_search_and_leaves_no_process() {
    let bench = Bench::new();
    // The copy's name is its runner's mark in /proc.
    let mark = format!("marked-{}.so", std::process::id());
    bench.shell(&format!("cp /usr/lib/x86_64-linux-gnu/libz.so.1 {mark}"));
    let running = || !bench.shell(&format!("grep -ls /work/bin/{mark} /proc/[0-9]*/maps || true")).is_empty();
    let mut child = bench
        .command(&["rebuild", &mark, "compressBound", "--signature", "long f(long n)", "--seconds", "600"])
        .spawn()
        .unwrap();
    while !running() {
        assert!(child.try_wait().unwrap().is_none());
    }
    bench.shell(&format!("kill -INT {}", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!running());
}

#[test]
fn it_saves_its_check_and_keeps_the_file_that_it_replaces() {
    let bench = Bench::new();
    bench.write("mine.c", "/* an hour's work */\n");
    let asked = ["rebuild", "libz.so.1", "compressBound", "--signature", "uint64_t f(uint64_t n)", "--seconds", "0.3"];
    for _ in 0..2 {
        bench.json(&[&asked[..], &["--out", "mine.c", "--save", "bound"]].concat(), 0);
    }
    assert_eq!(bench.shell("cat mine.c.reprove-*.bak"), "/* an hour's work */\n");
    assert_eq!(bench.json(&["status"], 0)["counts"]["verified"], 1);
    assert_contains(bench.run(&[&asked[..], &["--save", "bound"]].concat()).exits(2).stderr, "--out");
}

#[test]
fn a_table_of_names_is_whole_though_other_code_points_into_it() {
    let rows: String = (0..40).map(|row| format!("{{\"name{row}\", {}}}, ", row * 7 + 1)).collect();
    let source = format!(
        "static const struct row {{ const char *name; long value; }} table[] = {{{rows}{{0, 0}}}};
        const struct row *later(void) {{ return table + 20; }}
        long f(const char *s) {{
            for (const struct row *row = table; row->name; row++) if (!strcmp(s, row->name)) return row->value;
            return 0;
        }}"
    );
    let bench = crate::checking::Subject::new("", &source).bench;
    let ran = bench.run(&[
        "rebuild",
        "original.so",
        "f",
        "--signature",
        "long f(const char *s)",
        "--count",
        "20000",
        "--json",
    ]);
    assert!(ran.json()["counterexample"].is_null() && ran.json()["cases"].as_u64().unwrap() > 9000, "{}", ran.stdout);
}

#[test]
fn structs_are_declared_as_for_verify() {
    let source = "struct pair { int a, b; }; int f(const struct pair *p) { return p->a * 3 + p->b; }";
    let bench = crate::checking::Subject::new("", source).bench;
    let asked = ["rebuild", "original.so", "f", "--signature", "int f(const struct pair *p)", "--count", "5000"];
    bench.json(&[&asked[..], &["--declare", "struct pair { int a, b; };", "--seed", "1"]].concat(), 0);
}
