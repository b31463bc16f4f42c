//! The five questions behind a verdict, on compiled functions: each kind of mistake that once passed quietly.

use serde_json::{Value, json};

use crate::bench::assert_contains;
use crate::checking::Subject;

const FEW: [&str; 4] = ["--seed", "1", "--count", "6000"];

/// The original's own source is `verified`, and each change to it differs, with `said` in its counterexample.
#[track_caller]
fn differs(signature: &str, source: &str, changes: &[[&str; 3]]) {
    let subject = Subject::new(signature, source);
    subject.right(&FEW, 0);
    for [piece, with, said] in changes {
        assert_contains(subject.wrong(piece, with, &FEW), said);
    }
}

/// As [`differs`], for changes that no outcome shows, with `said` in a blind spot.
#[track_caller]
fn is_weak(signature: &str, source: &str, changes: &[[&str; 3]]) {
    let subject = Subject::new(signature, source);
    subject.right(&FEW, 0);
    for [piece, with, said] in changes {
        assert!(source.contains(piece), "{piece}");
        assert_contains(&subject.verify(&source.replace(piece, with), &FEW, 3)["blind_spots"], said);
    }
}

#[test]
fn a_signature_that_hides_part_of_the_original_passes_nothing() {
    for (signature, source, said) in [
        (
            "void f(int o[1], int x)",
            "int f(int *o, int x) { *o = x ^ 5; return x >> 3; }",
            "a result that void leaves out",
        ),
        ("void f(int o[1], int x)", "double f(int *o, int x) { *o = x ^ 5; return x * 0.25; }", "that void leaves out"),
        ("uint8_t f(unsigned x)", "unsigned f(unsigned x) { return (x % 7) << 12; }", "that uint8_t leaves out"),
        ("uint32_t f(uint64_t x)", "uint64_t f(uint64_t x) { return x * 11; }", "more than the 32 bits"),
        (
            "long f(long a, long b, long c, long d, long e, long g, long h)",
            "long f(long a, long b, long c, long d, long e, long g, long h, long i) { return (a | b | c | d | e | g) ^ h ^ i; }",
            "an argument that the signature lacks",
        ),
        (
            "int f(int x)",
            "static __thread int n __attribute__((tls_model(\"initial-exec\"))); int get(void) { return n; } int f(int x) { n = x; return x ^ 4; }",
            "thread-local",
        ),
        (
            "int f(int x)",
            "static int (*g)(int) = abs; void set(void *h) { g = h; } int f(int x) { return g(x) ^ 1; }",
            "the global at",
        ),
    ] {
        assert_contains(&Subject::new(signature, source).right(&FEW, 3)["blind_spots"], said);
    }
    let subject = Subject::new("int f(int8_t x)", "int f(int x) { return x < -500 ? 7 : x + 2; }");
    assert_contains(&subject.verify("int f(int x) { return x + 2; }", &FEW, 3)["blind_spots"], "cmp");
}

#[test]
fn a_result_that_is_as_narrow_as_it_is_declared_is_verified() {
    for (signature, source) in [
        ("bool f(int a, int b)", "_Bool f(int a, int b) { return a < b; }"),
        ("uint8_t f(uint8_t a, uint8_t b)", "uint8_t f(uint8_t a, uint8_t b) { return a * 3 + b; }"),
        ("int f(int64_t a, int64_t b)", "int f(int64_t a, int64_t b) { return (uint64_t)a * b >> 40; }"),
        ("void f(uint32_t o[2])", "void f(uint32_t *o) { o[1] = o[0] / 10; }"),
    ] {
        Subject::new(signature, source).right(&FEW, 0);
    }
}

#[test]
fn a_mistake_with_memory_differs_even_where_the_result_is_right() {
    let source = "unsigned f(const uint8_t *in) {
        uint8_t *copy = malloc(12), *zero = calloc(4, 1);
        memcpy(copy, in, 6); memcpy(copy + 6, in, 6); memmove(copy, copy + 2, 10);
        unsigned sum = strnlen((char *)copy, 9) + strnlen((char *)zero, 4) + in[5];
        free(zero); free(copy); return sum;
    }";
    let changes = [
        ["malloc(12)", "malloc(11)", "wrote outside a heap block"],
        ["free(zero);", "", "leaked 4 bytes"],
        ["return sum;", "return sum + (*(volatile uint8_t *)copy & 0);", "SIGSEGV"],
        ["memmove", "memcpy", "memcpy two ranges that overlap"],
        ["in[5]", "(*(volatile uint32_t *)(in + 4) >> 8 & 255)", "ends at unmapped memory"],
        ["in[5]", "(*(volatile uint8_t *)(in - 1) & 0) + in[5]", "starts after unmapped memory"],
    ];
    differs("uint32_t f(const uint8_t in[6])", source, &changes);
}

#[test]
fn what_the_original_does_to_memory_the_rebuild_may() {
    let leaks = "size_t f(const char *s) { char *volatile t = strdup(s); return strlen(t); }";
    Subject::new("size_t f(const char *s)", leaks).right(&FEW, 0);
}

#[test]
fn buffers_overlap_where_the_original_copes_and_restrict_does_not_forbid_it() {
    let swap = "void f(uint16_t *a, uint16_t *b) { uint16_t t = *a; *a = *b; *b = t; }";
    let xor = ["uint16_t t = *a; *a = *b; *b = t;", "*a ^= *b; *b ^= *a; *a ^= *b;", "b is a; `restrict`"];
    differs("void f(uint16_t a[1], uint16_t b[1])", swap, &[xor]);
    Subject::new("void f(uint16_t a[restrict 1], uint16_t b[1])", swap).verify(&swap.replace(xor[0], xor[1]), &FEW, 0);

    let signature = "void f(uint8_t to[n], const uint8_t from[n], size_t n)";
    let backwards = "void f(uint8_t *to, const uint8_t *from, size_t n) { while (n--) to[n] = from[n]; }";
    let by = |copy: &str| format!("void f(uint8_t *to, const uint8_t *from, size_t n) {{ {copy}(to, from, n); }}");
    let found = Subject::new(signature, &by("memmove")).verify(backwards, &FEW, 1);
    assert_contains(&found["counterexample"]["when"], "from starts 1 bytes after to");
    Subject::new(signature, &by("memcpy")).verify(backwards, &FEW, 0);
}

#[test]
fn a_very_long_input_is_tried_in_every_run_and_its_counterexample_stays_short() {
    let source = "uint64_t f(const uint16_t *v, size_t n) { uint64_t sum = 0; while (n--) sum += *v++; return sum; }";
    let subject = Subject::new("uint64_t f(const uint16_t v[n], size_t n)", source);
    assert_contains(&subject.right(&FEW, 0)["limitations"], "and in a few cases 8500001");
    let input = subject.wrong("uint64_t sum", "uint32_t sum", &FEW)["input"].take();
    assert_eq!(input["n"], 65_538);
    assert!(input.to_string().len() < 200, "{input}");

    let source = "size_t f(const char *s) { char *t = strdup(s); size_t n = strcspn(t, \"\"); free(t); return n; }";
    let on_stack = "size_t f(const char *s) { char t[300000]; strcpy(t, s); return strcspn(t, \"\"); }";
    Subject::new("size_t f(const char *s)", source).verify(on_stack, &FEW, 1);
}

#[test]
fn errno_the_rounding_mode_and_the_locale_are_part_of_what_a_function_does() {
    let source = "#include <ctype.h>\n#include <errno.h>\n#include <fenv.h>
        int f(uint8_t c) { if (c == 0) { errno = EDOM; return -1; } return (unsigned)(c | 32) - 'a' < 26; }";
    let changes = [
        ["errno = EDOM;", "", "set errno to EDOM"],
        ["EDOM", "ERANGE", "set errno to ERANGE"],
        ["return -1;", "fesetround(FE_UPWARD); return -1;", "left the rounding"],
        ["(unsigned)(c | 32) - 'a' < 26", "!!isalpha(c)", "the locale is Latin-1"],
    ];
    differs("int f(uint8_t c)", source, &changes);
}

#[test]
fn what_a_rebuild_does_besides_is_a_blind_spot() {
    let source = "#include <signal.h>\nunsigned f(unsigned x) {
        uint8_t digits[4]; unsigned sum = 0;
        for (int i = 0; i < 4; i++) digits[i] = x >> 8 * i;
        for (int i = 0; i < 4; i++) sum = sum * 7 + digits[i];
        return sum;
    }";
    let changes = [
        ["uint8_t digits[4];", "static uint8_t digits[4];", "keeps changing globals of its own"],
        ["return sum;", "signal(SIGUSR1, SIG_IGN); return sum;", "the rebuild calls signal"],
        ["return sum;", "volatile uint8_t *p = digits; return sum + (p[4] & 0);", "stack-buffer-overflow"],
        ["return sum;", "volatile int n = 32; return sum + (x << n) * 0;", "shift exponent 32"],
        [
            "return sum;",
            "size_t (*volatile g[])(const char *) = {strlen}; return sum + g[0](\"\");",
            "an indirect jump",
        ],
    ];
    is_weak("uint32_t f(uint32_t x)", source, &changes);
    let atomic = "unsigned f(unsigned *p) { return __sync_lock_test_and_set(p, 3); }";
    let plain = ["return __sync_lock_test_and_set(p, 3);", "unsigned old = *p; *p = 3; return old;", "atomic"];
    is_weak("uint32_t f(uint32_t p[1])", atomic, &[plain]);
}

#[test]
fn a_table_that_is_filled_on_first_use_is_no_state() {
    let subject = Subject::new("uint32_t f(uint8_t x)", "uint32_t f(uint8_t x) { return x * x; }");
    let lazy = "static uint32_t t[256]; uint32_t f(uint8_t x) { if (!t[1]) for (int i = 0; i < 256; i++) t[i] = i * i; return t[x]; }";
    subject.verify(lazy, &FEW, 0);
}

#[test]
fn a_result_names_each_question_and_what_it_does_not_claim() {
    let result = Subject::new("int f(int x)", "int f(int x) {\n    return x * 5;\n}").right(&FEW, 0);
    let questions = result["questions"].as_array().unwrap();
    let names: Vec<&Value> = questions.iter().map(|it| &it["question"]).collect();
    assert_eq!(json!(names), json!(["compared", "exercised", "nothing_more", "noticed", "rough"]));
    assert!(questions.iter().all(|it| it["measured"] == true && it["blind_spots"] == 0));
    assert_contains(&result["limitations"], "the signed overflow at rebuild.c:7: return x * 5;");
}

#[test]
fn a_program_that_uses_stderr_or_starts_another_elsewhere_raises_no_alarm() {
    let source = "#include <stdio.h>\n#include <unistd.h>
        __attribute__((noinline)) int f(int x) { fflush(stderr); return fileno(stderr) ^ x; }
        int main(int count, char **words) { return count > 9 ? execl(words[1], words[1], NULL) : f(count); }";
    let subject = Subject::new("int f(int x)", source);
    subject.bench.shell("cc -O2 original.c -o original.so");
    assert_contains(&subject.right(&FEW, 3)["blind_spots"], "the original calls fflush");

    let source = "#include <stdio.h>\nint f(int x) { fputs(\"hi\", stderr); return x + 1u; }";
    let subject = Subject::new("int f(int x)", source);
    let advice = "int printf(const char *, ...);";
    assert_contains(&subject.right(&FEW, 3)["blind_spots"], advice);
    let result = subject.right(&[&FEW[..], &["--declare", advice]].concat(), 0);
    assert_contains(&result["limitations"], "Outside this verdict: floating-point flags");
}

#[test]
fn a_comparator_that_the_library_calls_is_searched_within_the_budget() {
    let source =
        "static int order(const void *a, const void *b) { return (*(int *)a > *(int *)b) - (*(int *)a < *(int *)b); }
        void f(int *items, size_t count) { qsort(items, count, sizeof *items, order); }";
    let subject = Subject::new("void f(int items[count], size_t count)", source);
    let result = subject.right(&["--seed", "1", "--count", "1500"], 0);
    assert!(result["seconds"].as_f64().unwrap() < 30.0, "{result}");
    subject.wrong("(*(int *)a > *(int *)b) - (*(int *)a < *(int *)b)", "*(unsigned *)a - *(unsigned *)b", &FEW);
}

#[test]
fn errno_may_be_set_before_the_call() {
    let source =
        "#include <errno.h>\nint f(const char *s) { errno = 0; long v = strtol(s, 0, 10); return errno ? -1 : v > 7; }";
    let found = Subject::new("int f(const char *s)", source).wrong("errno = 0;", "", &FEW);
    assert_contains(&found["when"], "left errno");
}

#[test]
fn a_callback_sees_the_globals_as_they_are_when_it_is_called() {
    let source = "int level; void f(int to, void (*tell)(int)) { int old = level; level = to; tell(old); }";
    let subject = Subject::new("void f(int to, void (*tell)(int old))", source);
    let options = [&FEW[..], &["--declare", "extern int level;"]].concat();
    subject.right(&options, 0);
    assert_contains(subject.wrong("level = to; tell(old);", "tell(old); level = to;", &options), "level");
}

#[test]
fn a_rebuild_that_writes_between_the_declared_fields_is_weak() {
    let declared = "struct unit { int health; short flags; };";
    let source = format!("{declared} void f(struct unit *it, int flags) {{ it->flags = flags; }}");
    let subject = Subject::new("void f(struct unit *it, int flags)", &source);
    let options = [&FEW[..], &["--declare", declared]].concat();
    subject.right(&options, 0);
    let wide = source.replace("it->flags = flags", "((int *)it)[1] = flags");
    assert_contains(&subject.verify(&wide, &options, 3)["blind_spots"], "the rebuild writes between");
}
