//! One engine runs every compiled function: a declaration that the function does not use changes nothing.

use serde_json::Value;

use crate::bench::assert_contains;
use crate::checking::Subject;
use crate::verify_platforms::Check;

const FEW: [&str; 4] = ["--seed", "1", "--count", "3000"];
const SPARE: &str = "int spare;\n";

/// Verifies with and without an unused global, which must give one answer.
#[track_caller]
fn both_ways(subject: &Subject, rebuild: &str, more: &[&str], code: i32) -> Value {
    let rebuild = format!("{SPARE}{rebuild}");
    let plain = subject.verify(&rebuild, &[&FEW, more].concat(), code);
    let declared = subject.verify(&rebuild, &[&FEW, more, &["--declare", "extern int spare"]].concat(), code);
    assert_eq!(plain["coverage"], declared["coverage"]);
    assert_eq!(plain["planted"]["total"], declared["planted"]["total"]);
    declared
}

fn subject(signature: &str, source: &str) -> Subject {
    Subject::new(signature, &format!("{SPARE}{source}"))
}

#[test]
fn a_name_or_a_callback_that_no_case_reached_is_a_blind_spot() {
    let names = r#"static const char *const names[] = {"north", "south", "up"};
        int f(const char *s) { for (volatile int i = 0; i < 3; i++) if (!strcmp(s, names[i])) return i; return -1; }"#;
    let sorted = "static int order(const void *a, const void *b) { return *(char *)a > *(char *)b ? 7 : -1; }
        void f(char *all, size_t n) { qsort(all, n, 1, order); }";
    for (signature, source, cases, said) in [
        ("int f(const char *s)", names, "[\"north\"]\n[\"up\"]\n[\"west\"]\n", "south"),
        ("void f(char all[n], size_t n)", sorted, "[\"a\", 1]\n", "never"),
    ] {
        let subject = subject(signature, source);
        subject.bench.write("cases.jsonl", cases);
        assert_contains(
            &both_ways(&subject, source, &["--cases", "cases.jsonl", "--no-generate"], 3)["blind_spots"],
            said,
        );
    }
}

#[test]
fn a_read_near_or_far_past_a_declared_buffer_passes_nothing() {
    for (at, said) in [(9, "than is declared"), (3000, "memory that is not theirs")] {
        let source = format!("int f(const uint8_t *b) {{ return b[0] + b[{at}]; }}");
        let result = both_ways(&subject("int f(const uint8_t b[4])", &source), &source, &[], 3);
        assert_contains(&result["blind_spots"], said);
    }
}

#[test]
fn a_table_that_is_allocated_on_first_use_outlasts_its_case() {
    let rebuild = "uint32_t f(uint8_t x) {
        static uint32_t *squares;
        if (!squares) { squares = malloc(1024); for (int i = 0; i < 256; i++) squares[i] = i * i; }
        uint32_t *copy = malloc(4), square = *copy = squares[x];
        free(copy);
        return square;
    }";
    both_ways(&subject("uint32_t f(uint8_t x)", "uint32_t f(uint8_t x) { return x * x; }"), rebuild, &[], 0);
}

#[test]
fn the_cpp_library_may_free_what_inline_code_allocated() {
    let source = "#include <new>\n#include <string>\nextern \"C\" unsigned f(unsigned x) {
        struct { char *bytes; size_t size, room, unused; } parts = {(char *)operator new(41), 0, 40};
        std::string &text = reinterpret_cast<std::string &>(parts);
        text.reserve(500);
        operator delete(parts.bytes);
        return x ^ 9;
    }";
    let subject = subject("uint32_t f(uint32_t x)", "");
    subject.bench.write("original.cpp", source);
    subject.bench.shell("c++ -O2 -fno-strict-aliasing -shared -fPIC -s original.cpp -o original.so");
    // The original's call into the C++ library is a blind spot, and its result is right.
    subject.verify("unsigned f(unsigned x) { return x ^ 9; }", &FEW, 3);
}

#[test]
fn high_exit_statuses_are_told_apart() {
    let source = "int f(int x) { if (x == 77) exit(200); return x ^ 6; }";
    let found = subject("int f(int x)", source).wrong("200", "201", &FEW);
    assert_eq!(found["rebuild"]["failure"], "exited with status 201");
}

#[test]
fn a_panic_in_rust_agrees_with_an_abort() {
    let mut subject = subject("int f(int x)", "int f(int x) { if (x == 77) abort(); return x ^ 6; }");
    // The tests' own HOME would hide rustup's toolchains.
    let toolchain = subject.bench.shell("rustc --print sysroot");
    subject.bench.set("PATH", &format!("{}/bin:{}", toolchain.trim(), std::env::var("PATH").unwrap()));
    subject.bench.write("mine.rs", "#[no_mangle]\npub extern \"C\" fn f(x: i32) -> i32 { assert!(x != 77); x ^ 6 }");
    subject.run("mine.rs", &FEW).exits(0);
}

const AARCH64: &str = "clang --target=aarch64-linux-gnu -fuse-ld=lld";

/// Builds `source` with `cc`, and verifies `rebuild` against it.
#[track_caller]
fn built_by(cc: &str, signature: &str, source: &str, rebuild: &str, more: &[&str], code: i32) -> Value {
    let check = Check::of("original.so", "f", signature);
    check.bench.write("original.c", source);
    check.bench.shell(&format!("{cc} -O2 -shared -fPIC -s original.c -o original.so"));
    check.verify(rebuild, &[&["--count", "500"], more].concat(), code)
}

#[test]
fn a_result_that_is_declared_too_narrow_is_a_blind_spot_on_aarch64() {
    for (narrow, right, source) in [
        ("void f(int o[1], int x)", "int f(int o[1], int x)", "int f(int *o, int x) { *o = x ^ 5; return x >> 3; }"),
        (
            "void f(int o[1], int x)",
            "double f(int o[1], int x)",
            "double f(int *o, int x) { *o = x; return x * 0.25; }",
        ),
        ("uint8_t f(unsigned x)", "unsigned f(unsigned x)", "unsigned f(unsigned x) { return (x % 7) << 12; }"),
    ] {
        assert_contains(&built_by(AARCH64, narrow, source, source, &[], 3)["blind_spots"], "declare the real result");
        built_by(AARCH64, right, source, source, &[], 0);
    }
    let stores = "void f(unsigned *o, float *g) { o[1] = o[0] / 10; g[1] = g[0] * 3; }";
    built_by(AARCH64, "void f(unsigned o[restrict 2], float g[restrict 2])", stores, stores, &[], 0);
}

#[test]
fn an_argument_that_a_stub_lacks_is_a_blind_spot_whether_it_is_set_up_or_passed_on() {
    let sets_up = "void note(int, int);\nint f(int a, int b) { note(a, b ^ 9); return 1; }";
    let passes_on = "int sum; void note(int a, int b) { sum = a ^ b; }\nint f(int a, int b) { note(a, b); return 1; }";
    let forgets = "void note(int);\nint f(int a, int b) { note(a); return 1; }";
    for (cc, source, said) in [
        (AARCH64, sets_up, "an argument that note does not declare"),
        (&format!("{AARCH64} -fsemantic-interposition"), passes_on, "the real note reads an argument"),
        ("cc", passes_on, "the real note reads an argument"),
        ("cc -Wl,-Bsymbolic", passes_on, "the real note reads an argument"),
    ] {
        let with =
            |rebuild, stub, code| built_by(cc, "int f(int a, int b)", source, rebuild, &["--declare", stub], code);
        assert_contains(&with(forgets, "void note(int a)", 3)["blind_spots"], said);
        with(source, "void note(int a, int b)", 0);
    }
}
