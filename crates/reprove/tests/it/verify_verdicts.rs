//! What makes a pass `verified`, and what leaves it `weak`.

use serde_json::json;

use crate::bench::assert_contains;
use crate::checking::{Subject, kinds};

const PERCENT: &str = "double f(int key, double before, double now) {
    if (key == 42 || key == 47) return now / 100;
    return before * now / 100;
}";
const PERCENT_SIGNATURE: &str = "double f(int32_t key, double before, double now)";

#[test]
fn a_right_rebuild_is_verified_with_its_numbers() {
    let result = Subject::new(PERCENT_SIGNATURE, PERCENT).right(&[], 0);
    assert_eq!(
        (&result["verdict"], &result["cases"], &result["signature"]),
        (&json!("verified"), &json!(60000), &json!(PERCENT_SIGNATURE))
    );
    assert_eq!(
        (&result["coverage"], &result["rebuild_coverage"]),
        (&json!({"taken": 4, "total": 4}), &json!({"taken": 4, "total": 4}))
    );
    assert_eq!(result["planted"]["caught"], result["planted"]["total"]);
    assert!(result["planted"]["total"].as_u64().unwrap() >= 6, "{result}");
}

#[test]
fn cases_that_miss_a_branch_are_weak_and_the_branch_is_named() {
    let subject = Subject::new(PERCENT_SIGNATURE, PERCENT);
    subject.bench.write("adding.jsonl", "{\"key\": 43, \"before\": 200, \"now\": 10}\n[43, 50.5, 3]\n");
    let forgetful = "double f(int key, double before, double now) { return before * now / 100; }";
    let result = subject.verify(forgetful, &["--cases", "adding.jsonl", "--no-generate"], 3);
    assert_eq!((&result["cases"], &result["coverage"]), (&json!(2), &json!({"taken": 2, "total": 4})));
    let spot = &result["blind_spots"][0];
    assert_contains(&spot["what"], "0x2a");
    assert_contains(&spot["line"], "if (");
    assert!(spot["address"].as_str().unwrap().starts_with("0x"));
    subject.verify(forgetful, &["--cases", "adding.jsonl"], 1);
}

#[test]
fn cases_that_take_every_branch_but_miss_a_boundary_are_weak() {
    let subject = Subject::new("int f(int x)", "int f(int x) { return x > 1000 ? x / 7 : x * 3; }");
    subject.bench.write("far.jsonl", "[5]\n[5000]\n");
    let result = subject.right(&["--cases", "far.jsonl", "--no-generate"], 3);
    assert_eq!(result["coverage"], json!({"taken": 2, "total": 2}));
    assert!(kinds(&result["blind_spots"]).iter().all(|kind| *kind == "undecided"), "{result}");
    assert_contains(&result["planted"]["survivors"], "off by one");
    subject.bench.write("near.jsonl", "[5]\n[1000]\n[1001]\n[5000]\n");
    subject.right(&["--cases", "near.jsonl", "--no-generate"], 0);
}

#[test]
fn faults_go_into_float_constants_and_tables() {
    let subject = Subject::new("int f(double x)", "int f(double x) { return x > 128.0; }");
    subject.bench.write("cases.jsonl", "[1]\n[500]\n");
    assert_contains(&subject.right(&["--cases", "cases.jsonl", "--no-generate"], 3)["blind_spots"], "constant (128.0)");

    let subject = Subject::new(
        "int f(int x)",
        "static const int t[8] = {3, 1, 4, 15, 9, 2, 6, 5}; int f(int x) { return t[x & 7]; }",
    );
    subject.bench.write("cases.jsonl", "[0]\n[1]\n[2]\n");
    assert_contains(&subject.right(&["--cases", "cases.jsonl", "--no-generate"], 3)["blind_spots"], "table entry");
    subject.right(&[], 0);
}

#[test]
fn every_target_of_a_jump_table_must_be_taken() {
    let source = "int f(int op, int x) { switch (op) { case 0: return x + 5; case 1: return x * 7; case 2: return x ^ 99; \
                  case 3: return x >> 3; case 4: return ~x; case 5: return x & 60; default: return 0; } }";
    let subject = Subject::new("int f(int op, int x)", source);
    subject.bench.write("cases.jsonl", "[0, 9]\n[1, 9]\n[2, 9]\n[3, 9]\n[5, 9]\n[6, 9]\n");
    assert_contains(
        &subject.right(&["--cases", "cases.jsonl", "--no-generate"], 3)["blind_spots"],
        "the jump never went to 0x",
    );
    subject.right(&[], 0);
}

const SCRAMBLE: &str = "static uint64_t scramble(uint64_t x) { for (int i = 0; i < 4; i++) x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9 + (x >> 7); return x; }\n";

#[test]
fn a_branch_that_the_search_cannot_reach_is_weak_on_either_side() {
    let plain = "uint64_t f(uint64_t x) { return x / 9; }";
    let secret = "uint64_t f(uint64_t x) { return scramble(x) == 0x5eed5eed5eed5eed ? 1 : x / 9; }";
    let secret = format!("{SCRAMBLE}{secret}");
    let forgot = Subject::new("uint64_t f(uint64_t x)", &secret).verify(plain, &[], 3);
    assert_eq!(kinds(&forgot["blind_spots"])[0], "condition");

    let invented = Subject::new("uint64_t f(uint64_t x)", plain).verify(&secret, &[], 3);
    assert_eq!(kinds(&invented["blind_spots"]), ["rebuild_condition"]);
    assert_contains(&invented["blind_spots"][0]["line"], "rebuild.c:7: uint64_t f(");
}

#[test]
fn only_the_signature_the_domain_and_the_stack_protector_excuse() {
    let source = "int f(const uint8_t *b, int n) { volatile char room[64]; room[n & 63] = 0; if (!b) return -1; if (n > 5000) return -2; return n ? b[0] + room[n & 63] : 0; }";
    let subject = Subject::new("int f(const uint8_t b[n], int n)", source);
    subject.bench.shell("cc -O2 -fstack-protector-all -shared -fPIC -s original.c -o original.so");
    let result =
        subject.verify("int f(const uint8_t *b, int n) { return n ? b[0] : 0; }", &["--domain", "n=0..100"], 0);
    assert_eq!(kinds(&result["excused"]), ["signature", "domain", "stack_protector"]);

    let nullable = Subject { signature: "int f(const uint8_t b[_Nullable n], int n)".into(), ..subject };
    let result =
        nullable.verify("int f(const uint8_t *b, int n) { return n && b ? b[0] : 0; }", &["--domain", "n=0..100"], 1);
    assert_eq!(result["counterexample"]["input"], json!({"b": null, "n": 0}));
}

#[test]
fn code_is_excused_only_if_the_solver_shows_it_dead() {
    let source = "int f(int x) { volatile int low = x & 3; return low > 9 ? 1 : low * 5; }";
    let subject = Subject::new("int f(int x)", source);
    let counting = "int f(int x) { return (int)strlen(\"...............\" + 15 - (x & 3) * 5); }";
    let result = subject.verify(counting, &["--domain", "x=0..1000"], 0);
    assert_eq!((kinds(&result["excused"]), &result["proved"]), (vec!["dead"], &json!(false)));

    // The solver does not serve a script.
    subject.bench.write("rebuild.py", "def f(x): return (x & 3) * 5");
    let result = subject.run("rebuild.py", &["--count", "500", "--json"]).exits(3).json();
    assert_eq!(result["excused"], json!([]));
    assert_contains(&result["blind_spots"][0]["what"], "dead code");
}

#[test]
fn effects_that_are_not_compared_are_weak() {
    for (source, named) in [
        ("int total; int f(int x) { total += x; return total; }", "writes global data"),
        ("static volatile int errors; int f(int x) { errors = 0; return x * 3; }", "writes global data"),
        ("int puts(const char *); int f(int x) { puts(\"hello\"); return x; }", "calls puts"),
        ("int f(int x) { return *(int *)(long)(x & 0xff); }", "touched memory that is not theirs"),
    ] {
        let result = Subject::new("int f(int x)", source).right(&["--seed", "1", "--count", "2000"], 3);
        assert_contains(&result["blind_spots"], named);
    }
}

#[test]
fn a_rebuild_that_takes_a_global_s_first_value_for_a_constant_is_weak() {
    for source in [
        "int scale = 3; int f(int x) { return x * scale; }",
        "static int scale = 3; void set(int to) { scale = to; } int f(int x) { return x * scale; }",
        "static int t[2] = {3, 3}; void set(int to) { t[1] = to; } int f(int x) { return x * t[x & 1]; }",
    ] {
        let subject = Subject::new("int f(int x)", source);
        let result = subject.verify("int f(int x) { return x * 3; }", &["--seed", "1", "--count", "2000"], 3);
        assert_contains(&result["blind_spots"], "uses the global at");
    }
}

#[test]
fn an_original_that_disagrees_with_itself_is_weak_and_no_difference() {
    let subject = Subject::new("long f(int x)", "long f(int x) { return __builtin_ia32_rdtsc() + x; }");
    assert_eq!(kinds(&subject.verify("long f(int x) { return x; }", &[], 3)["blind_spots"])[0], "unstable");
}

#[test]
fn a_signature_that_leaves_out_an_argument_or_every_output_is_weak() {
    for (signature, source, forgetful) in [
        ("int f(int x)", "int f(int x, int y) { return x * 3 + y; }", "int f(int x) { return x * 3; }"),
        ("float f(float x)", "float f(float x, float y) { return x - y; }", "float f(float x) { return x; }"),
    ] {
        let result = Subject::new(signature, source).verify(forgetful, &[], 3);
        assert_contains(&result["blind_spots"], "an argument that the signature lacks");
    }
    let result = Subject::new("void f(int x)", "int f(int x) { return x * 3 + 1; }").verify("void f(int x) {}", &[], 3);
    assert_contains(&result["blind_spots"], "nothing is compared");
}

#[test]
fn a_rebuild_s_own_effects_and_unreached_arms_are_weak() {
    let subject = Subject::new("uint32_t f(uint32_t x)", "uint32_t f(uint32_t x) { return x / 9; }");
    let noisy =
        subject.verify("int puts(const char *); uint32_t f(uint32_t x) { puts(\"here\"); return x / 9; }", &[], 3);
    assert_contains(&noisy["blind_spots"], "the rebuild calls puts");
    let streaming = "#include <iostream>\nextern \"C\" unsigned f(unsigned x) { std::cout << x; return x / 9; }";
    subject.bench.write("mine.cpp", streaming);
    let result = subject.run("mine.cpp", &["--seed", "1", "--count", "2000", "--json"]).exits(3).json();
    assert_contains(&result["blind_spots"], "the rebuild calls _ZNSo");
    for (body, named) in [
        ("match x * 3 + 5:\n        case 987654326:\n            return 0\n    return x // 9", "987654326"),
        ("try:\n        return x // 9\n    except KeyError:\n        return 0", "except KeyError"),
        ("return x // 9 ^ (x * 3 + 5 == 987654326)", "987654326"),
        ("return x * 3 + 5 - 987654326 and x // 9", "987654326"),
        ("return sum(y // 9 for y in [x] if y * 3 + 5 - 987654326)", "987654326"),
    ] {
        subject.bench.write("mine.py", format!("def f(x):\n    {body}\n"));
        let result = subject.run("mine.py", &["--seed", "1", "--count", "2000", "--json"]).exits(3).json();
        assert_contains(&result["blind_spots"][0]["what"], named);
    }
}
