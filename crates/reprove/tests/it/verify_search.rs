//! `verify` finds the rare input that separates two functions, and shrinks it.

use serde_json::json;

use crate::bench::assert_contains;
use crate::checking::{Subject, kinds};

const SUM: &str =
    "uint32_t f(const uint8_t *b, size_t n) { uint32_t s = 0; for (size_t i = 0; i < n; i++) s += b[i]; return s; }";
const SUM_SIGNATURE: &str = "uint32_t f(const uint8_t b[n], size_t n)";

#[test]
fn a_magic_value_that_only_the_rebuild_holds_is_found() {
    let subject = Subject::new("uint64_t f(uint64_t x)", "uint64_t f(uint64_t x) { return x ^ x >> 7; }");
    let found = subject.wrong("return", "if (x * 0x9e3779b97f4a7c15 + 77 == 0x1234567890abcdef) return 0; return", &[]);
    let x = u64::from_str_radix(&found["input"]["x"].as_str().unwrap()[2..], 16).unwrap();
    assert_eq!(x.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(77), 0x1234_5678_90ab_cdef);
    assert_eq!(found["rebuild"], json!({"result": 0}));
}

#[test]
fn a_boundary_between_two_computed_values_is_found() {
    let subject = Subject::new(
        "int f(int32_t a, int32_t b)",
        "int f(int32_t a, int32_t b) { return (int64_t)a * 977 + b > 1234567890123; }",
    );
    let input = subject.wrong("> 123", ">= 123", &[])["input"].take();
    assert_eq!(input["a"].as_i64().unwrap() * 977 + input["b"].as_i64().unwrap(), 1_234_567_890_123);
}

#[test]
fn a_header_that_the_rebuild_forgot_is_found_through_memcmp() {
    let source =
        r#"int f(const uint8_t *b, size_t n) { return n >= 12 && memcmp(b, "rare-header!", 12) == 0 ? 7 : 0; }"#;
    let found = Subject::new("int f(const uint8_t b[n], size_t n)", source).wrong("? 7", "? 0", &[]);
    assert_eq!(found["input"], json!({"b": "rare-header!", "n": 12}));
}

#[test]
fn a_fault_that_needs_a_long_input_is_found_and_shrunk() {
    let found = Subject::new(SUM_SIGNATURE, SUM).wrong("size_t i = 0; i < n;", "size_t i = 0; i < (uint16_t)n;", &[]);
    assert_eq!(found["input"]["n"], 65536);
    assert!(found.to_string().len() < 400, "{found}");
}

#[test]
fn a_signed_byte_is_found_and_shrunk_to_that_byte() {
    let found = Subject::new(SUM_SIGNATURE, SUM).wrong("+= b[i]", "+= (int8_t)b[i]", &[]);
    assert_eq!(found["input"]["n"], 1);
}

#[test]
fn signed_zeros_and_subnormals_count_and_nans_are_equal() {
    let subject = Subject::new("double f(double x)", "double f(double x) { return x * 0.5; }");
    assert_eq!(subject.wrong("x * 0.5", "x == 0 ? 0.0 : x * 0.5", &[])["input"].to_string(), r#"{"x":-0.0}"#);
    let tiny =
        subject.wrong("x * 0.5", "x != 0 && fabs(x) < 1e-310 ? x : x * 0.5", &[])["input"]["x"].as_f64().unwrap();
    assert!(tiny.is_subnormal());
    subject.verify("double f(double x) { return x != x ? -NAN : x / 2; }", &[], 0);
}

#[test]
fn a_wrong_entry_in_a_table_is_found() {
    let entries: String = (0..1024_u32).map(|index| format!("{}, ", index.wrapping_mul(2_654_435_761) >> 8)).collect();
    let source = format!(
        "static const uint32_t t[] = {{{entries}}}; uint32_t f(uint32_t x) {{ return t[(x * 40503u) >> 22]; }}"
    );
    let entry = 777_u32.wrapping_mul(2_654_435_761) >> 8;
    let found = Subject::new("uint32_t f(uint32_t x)", &source).wrong(&format!(" {entry},"), " 5,", &[]);
    assert_eq!(found["original"], json!({"result": entry}));
}

#[test]
fn buffers_are_compared_and_so_are_writes_outside_them() {
    let source =
        "void f(uint8_t *out, const uint8_t *in, size_t n) { for (size_t i = 0; i < n; i++) out[i] = in[i] + 1; }";
    let subject = Subject::new("void f(uint8_t out[n], const uint8_t in[n], size_t n)", source);
    let found = subject.wrong("+ 1", "+ 2", &[]);
    assert_eq!(
        [&found["original"], &found["rebuild"]],
        [&json!({"out": {"hex": "01"}}), &json!({"out": {"hex": "02"}})]
    );
    assert_eq!(subject.wrong("; }", "; out[n] = 0; }", &[])["rebuild"], json!({"failure": "wrote outside out"}));
    assert_eq!(
        subject.wrong("; }", "; if (n) out[-1] = 0; }", &[])["rebuild"],
        json!({"failure": "wrote outside out"})
    );
    assert_eq!(
        subject.wrong("; }", "; if (n) ++*(char *)in; }", &[])["rebuild"],
        json!({"failure": "wrote to in, which is const"})
    );
}

#[test]
fn a_crash_a_hang_or_an_exit_on_one_side_is_a_difference() {
    let subject = Subject::new("int f(int x)", "int f(int x) { return x / 3; }");
    for (statement, failure) in [
        ("*(volatile int *)8 = 1;", "crashed with SIGSEGV"),
        ("abort();", "crashed with SIGABRT"),
        ("for (;;) {}", "hung"),
        ("exit(5);", "exited with status 5"),
    ] {
        let found = subject.wrong("return", &format!("if (x == 424242) {statement} return"), &[]);
        assert_eq!(
            found,
            json!({"input": {"x": 424242}, "original": {"result": 141414}, "rebuild": {"failure": failure}})
        );
    }
}

#[test]
fn inputs_that_hang_both_sides_are_a_blind_spot_and_the_rest_is_still_searched() {
    let source = "int f(int64_t n) { int bits = 0; for (volatile int64_t m = n; m; m >>= 1) bits++; return bits; }";
    let subject = Subject::new("int f(int64_t n)", source);
    assert_eq!(kinds(&subject.right(&["--seed", "1", "--count", "5000"], 3)["blind_spots"])[0], "unfinished");
    assert_eq!(subject.wrong("return bits", "return bits + (n == 987654321)", &[])["input"], json!({"n": 987654321}));
}

#[test]
fn many_arguments_null_pointers_and_strings_are_passed() {
    let list = "int8_t a, uint16_t b, int c, long d, long e, long g, long h, float x, double y, const char *_Nullable s, bool t";
    let source = format!(
        "#include <stdbool.h>\n#define _Nullable\ndouble f({list}) {{ return (a ^ b ^ c ^ d ^ e ^ g) % 7 + h % 5 + t + (x < y) + (s ? *s : -1); }}"
    );
    let subject = Subject::new(&format!("double f({list})"), &source);
    assert_eq!(subject.wrong(": -1", ": -2", &[])["input"]["s"], json!(null));
    assert_eq!(subject.wrong("h % 5", "h % 5 * 2", &[])["input"]["h"], 1);
}

#[test]
fn a_seed_and_a_count_replay_a_timed_run() {
    let subject = Subject::new(SUM_SIGNATURE, SUM);
    let wrong = SUM.replace("return s", "return s + (s == 31337 && n == 300)");
    // Two equations at once are not solved from every seed.
    for (source, effort) in [(SUM, &["--seconds", "0.3"][..]), (&wrong, &["--seconds", "60", "--seed", "2"])] {
        subject.bench.write("rebuild.c", crate::checking::HEADERS.to_owned() + source);
        let mut first = subject.run("rebuild.c", &[effort, &["--json"]].concat()).json();
        let seed = first["seed"].to_string();
        let count = first["cases"].to_string();
        let mut again = subject.run("rebuild.c", &["--seed", &seed, "--count", &count, "--json"]).json();
        assert_eq!(first["verdict"] == "differs", source == wrong);
        for run in [&mut first, &mut again] {
            run.as_object_mut()
                .unwrap()
                .retain(|key, _| !["seconds", "evidence", "fingerprint"].contains(&key.as_str()));
        }
        assert_eq!(first, again);
    }
}

#[test]
fn a_function_is_found_by_address_in_a_stripped_program() {
    let subject = Subject::new(
        "int f(int x)",
        "__attribute__((noinline)) int f(int x) { return x > 70000 ? x / 3 : 9; } int main(int n) { return f(n); }",
    );
    subject.bench.write("rebuild.c", "int anything(int x) { return x >= 70000 ? x / 3 : 9; }");
    for flags in ["-pie", "-no-pie", "-static"] {
        let address = subject.bench.shell(&format!(
            "cc -O2 -w {flags} original.c -o program; nm program | grep ' f$' | cut -c1-16; strip program"
        ));
        let function = format!("0x{}", address.trim());
        let arguments = [
            "verify",
            "--original",
            "program",
            "--function",
            &function,
            "--signature",
            "int f(int x)",
            "--rebuild",
            "rebuild.c",
        ];
        assert_eq!(subject.bench.json(&arguments, 1)["counterexample"]["input"], json!({"x": 70000}), "{flags}");
    }
}

#[test]
fn an_ifunc_of_the_c_library_can_be_an_original() {
    let subject = Subject::new("", "");
    subject.bench.write(
        "rebuild.c",
        "unsigned long f(const char *s) { unsigned long n = 0; while (s[n] && n != 300) n++; return n; }",
    );
    let arguments = [
        "verify",
        "--original",
        "libc.so.6",
        "--function",
        "strlen",
        "--signature",
        "size_t f(const char *s)",
        "--rebuild",
        "rebuild.c",
    ];
    let result = subject.bench.json(&arguments, 1);
    assert_eq!(result["counterexample"]["original"], json!({"result": 301}));
    assert_contains(&result["limitations"], "libc.so.6 is present where the rebuild runs");
}

#[test]
fn bad_input_exits_2_and_names_the_cause() {
    let subject = Subject::new("int f(int x)", "int f(int x) { return x; }");
    let bench = &subject.bench;
    bench.write("broken.c", "int f(int x) { return x }");
    bench.write("other.c", "int g(int x) { return x; } int h(int x) { return x; }");
    bench.write("needy.c", "int missing(int); int f(int x) { return missing(x); }");
    bench.write("notes.txt", "hello");
    bench.write("empty.so", "");
    for (original, function, signature, rebuild, code, named) in [
        ("original.so", "f", "int f(int x)", "broken.c", "does_not_compile", "broken.c:1:24"),
        ("original.so", "f", "int f(int x)", "other.c", "cannot_run", r#"exports ["g", "h"]"#),
        ("original.so", "f", "int f(int x)", "needy.c", "cannot_run", "undefined symbol: missing"),
        ("original.so", "f", "int f(int x)", "absent.c", "unreadable_file", "absent.c"),
        ("original.so", "f", "int f(int x)", "notes.txt", "bad_rebuild", "no known kind"),
        ("original.so", "f", "int f(int *x)", "original.c", "bad_signature", "x[len]"),
        ("original.so", "nothing", "int f(int x)", "original.c", "unknown_function", "nothing"),
    ] {
        let arguments =
            ["verify", "--original", original, "--function", function, "--signature", signature, "--rebuild", rebuild];
        let error = bench.json(&arguments, 2)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert_contains(error["message"].as_str().unwrap(), named);
        assert!(error["hint"].is_string(), "{error}");
    }
    for original in ["absent.so", "empty.so", "notes.txt"] {
        let arguments = [
            "verify",
            "--original",
            original,
            "--function",
            "f",
            "--signature",
            "int f(int x)",
            "--rebuild",
            "original.c",
        ];
        assert_contains(bench.run(&arguments).exits(2).stderr, original);
    }
}

#[test]
fn an_off_by_one_in_a_division_by_a_constant_is_found() {
    let subject = Subject::new("uint32_t f(uint32_t x)", "uint32_t f(uint32_t x) { return x / 1000003; }");
    subject.bench.shell("sed 's|x /|(x + 1ul) /|' original.c | cc -O2 -shared -fPIC -xc - -o wrong.so");
    let found = subject.run("wrong.so", &["--json"]).exits(1).json()["counterexample"].take();
    assert_eq!(found["input"]["x"].as_u64().unwrap() % 1_000_003, 1_000_002);
}

#[test]
fn a_string_that_only_the_rebuild_holds_is_found() {
    let subject =
        Subject::new("int f(const char *s)", r#"int f(const char *s) { return !strcmp(s, "open-sesame-1234"); }"#);
    subject.bench.write("mine.py", "def f(s):\n    return s in (b'open-sesame-1234', b'side-door')\n");
    assert_eq!(subject.run("mine.py", &["--json"]).exits(1).json()["counterexample"]["input"]["s"], "side-door");
}

const NAMES: &str = "#include <strings.h>
static const struct { const char *name; int value; } table[] = {
    {\"user_xattr\", 1}, {\"journal_data_writeback\", 2}, {\"nobarrier\", 3}, {\"block_validity\", 4}, {0, 0}};
int f(const char *s) {
    for (volatile int i = 0; table[i].name; i++) if (!strcasecmp(s, table[i].name)) return table[i].value;
    return 0;
}";

#[test]
fn every_name_in_a_table_of_pointers_is_tried() {
    let subject = Subject::new("int f(const char *s)", NAMES);
    let found = subject.wrong(" {\"nobarrier\", 3},", "", &[]);
    assert_eq!(found["input"]["s"].as_str().unwrap().to_lowercase(), "nobarrier");
    assert!(!subject.run("original.c", &[]).stdout.contains("no case was equal"));

    subject.bench.write("cases.jsonl", "{\"s\": \"USER_XATTR\"}\n{\"s\": \"other\"}\n");
    let spots = subject.right(&["--cases", "cases.jsonl", "--no-generate"], 3)["blind_spots"].to_string();
    assert!(spots.contains("nobarrier") && !spots.contains("user_xattr"), "{spots}");
}

#[test]
fn a_given_case_may_be_longer_than_any_that_is_generated() {
    let source = "int f(const char *s) { int n = 0; while (*s) n += *s++ == 'q'; return n; }";
    let subject = Subject::new("int f(const char *s)", source);
    subject.bench.write("cases.jsonl", "{\"s\": {\"text\": \"quiz\", \"repeat\": 60000}}\n");
    subject.right(&["--cases", "cases.jsonl", "--seed", "1", "--count", "20000"], 0);
}

#[test]
fn long_results_are_shown_with_the_byte_at_which_they_part() {
    let source = "void f(uint8_t *out) { for (int i = 0; i < 64; i++) out[i] = i; }";
    let subject = Subject::new("void f(uint8_t out[64])", source);
    subject.wrong("= i;", "= i + (i == 41);", &[]);
    let shown = subject.run("rebuild.c", &[]).exits(1).stdout;
    assert!(shown.contains("byte 41 of out: 0x29 in the original, 0x2a in the rebuild"), "{shown}");
}
