//! One function at a time.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use super::{CC, address, compare, library, repository};
use crate::bench::{Bench, Ran, assert_contains};

const REPROVE: &str = env!("CARGO_BIN_EXE_reprove");

#[test]
fn every_right_source_is_exact_and_every_wrong_one_is_not_under_each_toolchain() {
    let ran = Command::new(repository("scripts/bench/match-pairs")).args([REPROVE, "--each", "1"]).output().unwrap();
    assert_contains(Ran::from(ran).exits(0).stdout, "wrong exact 0");
}

#[test]
fn the_examples_run() {
    let bench = Bench::new();
    let run = |name: &str| bench.example(name, &[]);
    assert_contains(run("compress-bound"), "exact: compressBound in compress_bound.c is compressBound in libz.so.1");
    let power = run("power-threshold");
    assert_contains(&power, "compares with 64.0; the original compares with 128.0");
    assert_contains(&power, "compares with 0.0; the original compares with 128.0");
    assert!(
        power.lines().any(|line| line.starts_with('>') && line.contains("[128.0] |") && line.ends_with("[64.0]")),
        "{power}"
    );
}

#[test]
fn a_fault_is_planted_and_caught_in_each_kind_of_thing_that_was_followed() {
    let source = "int a(const char *), b(void); extern int shared[]; static int calls = 1;
        static const char *const names[] = {\"one\", \"two\"}; static const int steps[] = {3, 5, 8, 13};
        __attribute__((noinline)) static int helper(int x) { return steps[x & 3] * 1.5; }
        int f(int x) { switch (x) { case 0: return a(names[b() & 1]) + 1; case 1: return helper(b()); case 2: return calls++;
            case 3: return b() * 3; case 4: return shared[2]; case 5: return b() ^ 9; } return 0; }";
    let result = compare(&library(source), "f", source, &[], 0);
    let kinds = ["instruction", "constant", "string", "table", "variable", "pointer", "jump_table", "name", "callee"];
    assert_eq!(result["planted"], json!({"caught": 9, "total": 9, "kinds": kinds, "survivors": []}));
}

#[test]
fn what_nothing_settles_is_unchecked_until_the_symbol_map_says_where_it_is() {
    let bench = library(
        "__attribute__((noinline, noipa, visibility(\"hidden\"))) int p(int x) { return x * 3; }
         __attribute__((noinline, noipa, visibility(\"hidden\"))) int q(int x) { return x * 5; }
         int f(int x) { return p(x) + 1; } int g(int x) { return q(x) + 1; }",
    );
    let p = address(&bench, "full.so", "p");
    let q = address(&bench, "full.so", "q");
    let source = "int p(int); int f(int x) { return p(x) + 1; }";
    assert_eq!(compare(&bench, "f", source, &[], 3)["unsettled"][0]["entry"], format!("p = {p}"));
    compare(&bench, "f", &source.replace("p(", &format!("sub_{}(", &p[2..])), &[], 0);
    compare(&bench, "f", &source.replace("p(", &format!("sub_{}(", &q[2..])), &[], 1);

    bench.write("reprove.toml", "");
    bench.write("symbols.txt", format!("\u{feff}# mine\r\n\r\n  p = {p}; // a remark\r\n"));
    compare(&bench, "f", source, &["--save", "f"], 0);
    let wrong = compare(&bench, "g", &source.replace("f(", "g("), &[], 1);
    assert_contains(&wrong["difference"]["what"], &format!("calls p; the original calls sub_{}", &q[2..]));

    bench.write("symbols.txt", format!("p = {p}\nq = {q}\n"));
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"exact": 1}));
    bench.write("symbols.txt", format!("p = {q}\n"));
    assert_eq!(bench.json(&["status"], 0)["checks"][0]["reason"], "the symbols changed");
    assert_eq!(bench.json(&["recheck"], 1)["reopened"], json!(["f"]));
    bench.write("symbols.txt", format!("p = {p}\np = {q}\n"));
    assert_contains(&compare(&bench, "f", source, &[], 2)["error"]["message"], "line 2: p is at");
}

#[test]
fn a_size_in_the_symbol_map_holds_however_it_is_written_or_else_the_map_is_refused() {
    let source = "__attribute__((visibility(\"hidden\"))) const int t[] = {3, 5, 8, 13}; int f(int i) { return t[i]; }";
    let bench = library(source);
    let t = format!("t = {}", address(&bench, "full.so", "t"));
    let run = |map: String, code| {
        bench.write("map.txt", map);
        compare(&bench, "f", source, &["--symbols", "map.txt"], code)
    };
    run(format!("{t} // Size:unknown, size:0x10"), 0);
    for rest in ["// Size:0x14", "// size=20", "// type:data;size:0x14, a remark", &format!("\n\u{feff}{t} // size:20")]
    {
        assert_eq!(run(format!("{t} {rest}"), 1)["difference"]["what"], "has 16 bytes in t; the original has 20");
    }
    for map in [format!("{t} // size:16\n{t} // size:20"), format!("{t}; u = 0x10"), "\"t\" = 0x10".into()] {
        assert_eq!(run(map, 2)["error"]["code"], "bad_symbol_map");
    }
}

#[test]
fn a_branch_to_the_end_of_the_rebuild_differs_from_one_to_more_code() {
    let source = "__attribute__((visibility(\"hidden\"))) int n;
        __attribute__((visibility(\"hidden\"))) void f(int x) { if (x) for (;;) x++; n = 7; }";
    let bench = Bench::new();
    bench.write("right.c", source);
    bench.write("short.c", source.replace("n = 7", "__builtin_unreachable()"));
    for processor in ["x86_64", "aarch64"] {
        // With no unwind table, nothing in the original says where the function ends.
        let cc =
            format!("clang --target={processor}-linux-gnu -fPIC -fno-asynchronous-unwind-tables -fno-unwind-tables");
        bench.shell(&format!(
            "{cc} -shared -nostdlib -fuse-ld=lld right.c -o full.so; llvm-strip full.so -o original.so"
        ));
        let f = address(&bench, "full.so", "f");
        let run = |file, code| {
            bench.json(&["match", "--original", "original.so", "--function", &f, "--rebuild", file, "--cc", &cc], code)
        };
        run("right.c", 0);
        assert_contains(&run("short.c", 1)["difference"]["what"], "the original goes on for");
    }
}

#[test]
fn one_name_means_one_address_across_checks() {
    let hidden = "__attribute__((visibility(\"hidden\")))";
    let bench = library(&format!("{hidden} int m, n; int f(void) {{ return m++; }} int g(void) {{ return n++; }}"));
    let source =
        |function: &str, name: &str| format!("{hidden} int {name}; int {function}(void) {{ return {name}++; }}");
    compare(&bench, "f", &source("f", "count"), &["--save", "f"], 0);
    let second = compare(&bench, "g", &source("g", "count"), &["--save", "g"], 1);
    assert_contains(&second["difference"]["what"], "the check f has count at");
    assert_eq!(bench.json(&["recheck"], 1)["counts"], json!({"differs": 2}));
    bench.write("g.c", source("g", "other"));
    assert_eq!(bench.json(&["recheck"], 0)["counts"], json!({"exact": 2}));
    let again = compare(&bench, "f", &source("f", "count"), &["--save", "f"], 0);
    bench.write("twin.c", source("f", "tally"));
    let words = ["match", "--original", "original.so", "--function", "f", "--rebuild", "twin.c", "--cc", CC];
    let twin = bench.json(&[&words[..], &["--save", "twin"]].concat(), 1);
    assert_contains(
        &twin["difference"]["what"],
        &format!("has count at {}", again["bindings"][0]["address"].as_str().unwrap()),
    );
}

#[test]
fn a_variable_that_other_code_shares_is_unchecked_where_nothing_tells_which_it_is() {
    let bench = library("static int m, n; int g(int x) { m += x; n ^= x; return m * n; } int f(void) { return m++; }");
    let result = compare(&bench, "f", "static int m; int f(void) { return m++; }", &[], 3);
    assert_contains(&result["unsettled"][0]["what"], "the original also uses it at");
}

#[test]
fn a_callee_that_its_name_settles_is_noted_if_the_rebuilds_own_differs() {
    let source = "int h(int x) { return x + 3; } int f(int x) { return h(x) * 2; }";
    let result = compare(&library(source), "f", &source.replace('3', "4"), &[], 0);
    assert_contains(&result["limitations"], "own code for it differs: h");
}

#[test]
fn assembly_and_byte_dumps_are_refused() {
    let bench = library("int f(void) { return 7; }");
    bench.write("hidden.h", "#define JOIN(a, b) a##b\n#define CODE JOIN(__as, m__)");
    for source in [
        "__asm__(\".text; .globl f; .type f, @function; f: movl $7, %eax; ret\");",
        "#include \"hidden.h\"\nint f(void) { int x; CODE(\"movl $7, %0\" : \"=a\"(x)); return x; }",
        "# 1 \"/usr/include/stdio.h\" 3\nint f(void) { int x; asm(\"movl $7, %0\" : \"=a\"(x)); return x; }",
        "__attribute__((section(\".text\"))) const unsigned char f[] = {0xb8, 7, 0, 0, 0, 0xc3};",
        "const unsigned char f[] = {0xb8, 7, 0, 0, 0, 0xc3};",
    ] {
        assert_eq!(compare(&bench, "f", source, &[], 2)["error"]["code"], "shortcut", "{source}");
    }
    bench.write("f.s", ".text; .globl f; .type f, @function; f: movl $7, %eax; ret\n");
    bench.shell("cc -c f.s");
    for file in ["f.s", "f.o"] {
        let result = bench.json(&["match", "--original", "original.so", "--function", "f", "--rebuild", file], 2);
        assert_eq!(result["error"]["code"], "shortcut", "{file}");
    }
    compare(&bench, "f", "#include <stdio.h>\n/* asm(\"nop\") */ int f(void) { asm(\"\"); return 7; }", &[], 0);
}

#[test]
fn a_callee_that_is_an_array_of_bytes_is_refused() {
    let caller = "int a(void *); int f(void) { return a(h) + 1; }";
    let bench = library(&format!("static int h(void) {{ return 7; }} {caller}"));
    for place in ["", "__attribute__((section(\".text\")))"] {
        let source = format!("{place} static const unsigned char h[] = {{0xb8, 7, 0, 0, 0, 0xc3}}; {caller}");
        assert_eq!(compare(&bench, "f", &source, &[], 2)["error"]["code"], "shortcut", "{source}");
    }
}

#[test]
fn one_function_of_a_pe_file_is_matched_without_the_data_that_lay_between_its_own() {
    let bench = Bench::new();
    let cc = "x86_64-w64-mingw32-gcc -O2";
    let f = "static const int t[] = {3, 5, 8}; int f(int i, double x) { return t[i] + (x >= 128.0); }";
    bench.write("original.c", format!("double g(double x) {{ return x * 1.1; }} {f}"));
    bench.shell(&format!("{cc} -shared -s original.c -o original.dll"));
    let run = |source: &str, code| {
        bench.write("f.c", source);
        bench.json(&["match", "--original", "original.dll", "--function", "f", "--rebuild", "f.c", "--cc", cc], code)
    };
    run(f, 0);
    assert_contains(&run(&f.replace("128", "64"), 1)["difference"]["what"], "64.0; the original compares with 128.0");
}

#[test]
fn a_posix_name_is_the_windows_runtimes_and_exit_is_not_underscore_exit() {
    let bench = Bench::new();
    let cc = "i686-w64-mingw32-gcc -O2";
    let source = "int close(int); void _exit(int); void f(int x) { _exit(close(x)); }";
    bench.write("f.c", source);
    bench.shell(&format!("{cc} -shared -s f.c -o original.dll"));
    let words = ["match", "--original", "original.dll", "--function", "f", "--rebuild", "f.c", "--cc", cc];
    bench.json(&words, 0);
    bench.write("f.c", source.replace("_exit", "exit"));
    assert_eq!(bench.json(&words, 1)["difference"]["what"], "calls exit; the original calls _exit");
}

#[test]
fn bad_input_is_named_and_a_damaged_object_never_passes_or_crashes() {
    let source = "static const char *const t[] = {\"aa\", \"bb\"}; const char *f(int i) { return t[i & 1]; }";
    let bench = library(source);
    assert_eq!(compare(&bench, "f", "int f(", &[], 2)["error"]["code"], "does_not_compile");
    assert_contains(
        &compare(&bench, "f", "int g() { return 1; } int h() { return 2; }", &[], 2)["error"]["message"],
        "it has g, h",
    );
    bench.write("f.c", source);
    let run = |more: &[&str]| {
        bench.run(&[&["--json", "match", "--original", "original.so", "--function", "f"], more].concat())
    };
    assert_eq!(run(&["--rebuild", "f.c", "--cc", "no-such-cc"]).json()["error"]["code"], "missing_program");
    assert_contains(
        run(&["--rebuild", "f.c", "--cc", "gcc -m32"]).stdout,
        "x86 ELF, and the original needs x86-64 ELF",
    );
    assert_contains(run(&["--rebuild", "original.so"]).stdout, "is not an ELF or COFF object");

    bench.shell(&format!("{CC} -c f.c; sed s/bb/bc/ f.c | {CC} -c -xc - -o wrong.o"));
    assert_contains(run(&["--rebuild", "f.o"]).exits(0).stdout, "The rebuild is an object");
    let object = std::fs::read(bench.path("wrong.o")).unwrap();
    let mut seed = 9_u64;
    for _ in 0..40 {
        let mut damaged = object.clone();
        for _ in 0..6 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            damaged[(seed >> 33) as usize % object.len()] = (seed >> 20) as u8;
        }
        bench.write("damaged.o", damaged);
        let ran = run(&["--rebuild", "damaged.o"]);
        assert!(matches!(ran.code, Some(1..=3)) && !ran.stdout.contains("worker_failed"), "{ran:?}");
    }
}

#[test]
fn watch_runs_again_when_an_included_file_is_saved() {
    let bench = library("int f(int x) { return x + 3; }");
    bench.write("f.c", "#include \"step.h\"\nint f(int x) { return x + STEP; }");
    bench.write("step.h", "#define STEP 4");
    let words = ["match", "--original", "original.so", "--function", "f", "--rebuild", "f.c", "--watch"];
    let mut child = bench.command(&words).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (tell, told) = std::sync::mpsc::channel();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    std::thread::spawn(move || lines.filter(|line| line.contains(": f in f.c")).try_for_each(|line| tell.send(line)));
    let next = || told.recv_timeout(std::time::Duration::from_secs(120)).unwrap_or_default();
    let first = next();
    bench.write("step.h", "#define STEP 3");
    let second = next();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(first.starts_with("differs") && second.starts_with("exact"), "{first} {second}");
}
