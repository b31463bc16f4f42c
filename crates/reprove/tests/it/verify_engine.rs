//! One engine runs every compiled function: a declaration that the function does not use changes nothing.

use serde_json::Value;

use crate::bench::assert_contains;
use crate::checking::Subject;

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
    for (at, said) in [(9, "not declared"), (3000, "memory that is not theirs")] {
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
