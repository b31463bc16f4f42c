//! `verify` and `rebuild` with no signature.

use serde_json::{Value, json};

use crate::bench::{Bench, assert_contains};
use crate::checking::HEADERS;

/// A stripped library that defines `f`.
struct Placed {
    bench: Bench,
    source: String,
}

impl Placed {
    fn new(source: &str) -> Placed {
        Placed::built("cc -O2", source)
    }

    fn built(cc: &str, source: &str) -> Placed {
        let bench = Bench::new();
        bench.write("original.c", format!("{HEADERS}{source}"));
        bench.shell(&format!("{cc} -w -shared -fPIC -s original.c -o original.so -lm"));
        Placed { bench, source: source.into() }
    }

    #[track_caller]
    fn verify(&self, source: &str, more: &[&str], code: i32) -> Value {
        self.bench.write("rebuild.c", format!("{HEADERS}{source}"));
        let check = ["verify", "--original", "original.so", "--function", "f", "--rebuild", "rebuild.c"];
        self.bench.json(&[&check[..], &["--seed", "1", "--count", "1500"], more].concat(), code)
    }

    #[track_caller]
    fn proved(&self, source: &str) -> Value {
        let result = self.verify(source, &[], 0);
        assert_eq!(result["proved"], true, "{}", result["not_proved"]);
        result
    }

    /// The counterexample to the original's source with one piece replaced.
    #[track_caller]
    fn wrong(&self, piece: &str, with: &str) -> Value {
        assert_eq!(self.source.matches(piece).count(), 1, "{piece}");
        self.verify(&self.source.replace(piece, with), &[], 1)["counterexample"].take()
    }
}

const STACK: &str = "
    struct stack { int top, limit; long *items; void (*full)(struct stack *, int); };
    int grow(struct stack *s, int more);
    int f(struct stack *s, long item) {
        if (s->top >= s->limit && grow(s, 16) != 0) { s->full(s, 7); return -1; }
        s->items[s->top++] = item;
        return s->top;
    }";

#[test]
fn a_function_with_callees_and_a_struct_is_proved_and_its_mistakes_are_shown_by_name() {
    let placed = Placed::built("clang -O2", STACK);
    let result = placed.proved(STACK);
    assert_contains(&result["assumptions"], "Each callee is the original's");
    assert!(result["planted"]["caught"].as_u64().unwrap() > 5, "{result}");

    let found = placed.wrong("s->top >= s->limit", "s->top > s->limit");
    assert_contains(&found["when"], "made-up state");
    assert_eq!(found["original"], json!({"next": "calls grow"}));
    assert_eq!(placed.wrong("grow(s, 16)", "grow(s, 15)")["rebuild"], json!({"argument 2": "15"}));
    assert_eq!(placed.wrong("s->full(s, 7)", "s->full(s, 8)")["original"], json!({"argument 2": "7"}));
    assert_contains(&placed.wrong("= item", "= (int)item")["original"], "s->items[");
}

#[test]
fn a_value_that_is_kept_across_a_call_differs() {
    let source = "extern int count; void tick(void); int f(void) { tick(); return count; }";
    let found = Placed::new(source).wrong("tick(); return count;", "int old = count; tick(); return old;");
    assert_contains(&found["input"], "count");
}

#[test]
fn a_counterexample_replays_as_a_case_and_a_domain_rules_it_out() {
    let placed = Placed::new("int f(int n, int k) { return n > 900 ? k : k + n; }");
    let wrong = "int f(int n, int k) { return k + n; }";
    let found = placed.verify(wrong, &[], 1);
    placed.bench.write("cases.jsonl", found["counterexample"]["input"].to_string());
    let replayed = placed.verify(wrong, &["--cases", "cases.jsonl", "--no-generate"], 1);
    assert_eq!(replayed["counterexample"], found["counterexample"]);
    assert_eq!(placed.verify(wrong, &["--domain", "n=-5..900"], 0)["proved"], true);
    assert_contains(placed.verify(&placed.source, &["--domain", "m=0..9"], 2), "nothing that is called m");

    placed.bench.write("cases.jsonl", r#"{"n": 5, "k": 1}"#);
    assert_eq!(placed.verify(wrong, &["--cases", "cases.jsonl", "--no-generate"], 3)["proved"], false);
    placed.bench.write("cases.jsonl", r#"{"z": 5}"#);
    assert_contains(placed.verify(wrong, &["--cases", "cases.jsonl"], 2), "line 1");
}

#[test]
fn loops_are_proved_by_induction_and_a_late_wrap_is_found() {
    let source = "struct node { struct node *next; }; int f(struct node *p) { int n = 0; for (; p; p = p->next) n++; return n; }";
    let placed = Placed::new(source);
    placed.proved(source);
    assert_eq!(placed.wrong("int n = 0", "uint8_t n = 0")["original"], json!({"result in eax": "256"}));

    let source = "unsigned f(const char *s) { unsigned tabs = 0; for (; *s; s++) if (*s == 9) tabs++; return tabs; }";
    Placed::new(source).wrong("unsigned tabs", "uint16_t tabs");
}

#[test]
fn the_solver_finds_the_one_input_that_no_branch_leads_to() {
    let placed = Placed::new("uint32_t f(uint32_t x) { return x * 5; }");
    let found = placed.wrong("x * 5", "x * 5 + (uint32_t)(((uint64_t)((x * 0x9e3779b1u) ^ 0xabcdef1u) - 1) >> 63)");
    let x = u32::from_str_radix(&found["input"]["x @edi"].as_str().unwrap()[2..], 16).unwrap();
    assert_eq!(x.wrapping_mul(0x9e37_79b1), 0xabc_def1);
}

#[test]
fn arguments_and_results_come_from_the_original() {
    Placed::new("long f(long x) { return x * 3 + 1; }").verify("int f(int x) { return x * 3u + 1; }", &[], 1);
    Placed::new("int f(int a, int *o) { *o = a; return a + 9; }").verify("void f(int a, int *o) { *o = a; }", &[], 1);
    Placed::new("double f(double x, float y) { return x * y; }").wrong("x * y", "(float)x * y");
}

#[test]
fn a_local_that_a_callee_gets_compares_by_content_and_size() {
    let source = "struct pair { long a, b; }; int use(struct pair *, char *);
        long f(long x) { struct pair p = { x, 4 }; char name[200]; use(&p, name); return p.b + name[0]; }";
    let placed = Placed::new(source);
    placed.proved(source);
    assert_contains(&placed.wrong("{ x, 4 }", "{ x, 5 }")["rebuild"], "p+0x8");
    placed.wrong("p.b + name", "4 + name");
    assert_contains(&placed.wrong("name[200]", "name[100]")["rebuild"], "size of name");
}

#[test]
fn the_library_compares_by_meaning() {
    let source = r#"#include <stdio.h>
        char *f(const char *s, int n) { char *t = malloc(8); if (!t) return 0; memcpy(t, s, 8); printf("%d\n", n); printf("done\n"); return t; }"#;
    let placed = Placed::built("cc -O2 -D_FORTIFY_SOURCE=2", source);
    placed.verify(source, &[], 0);
    placed.wrong("done", "Done");
    placed.wrong("%d", "%u");
    assert_contains(&placed.wrong("if (!t) return 0;", "")["input"], "allocation 1 fails");
}

#[test]
fn a_rebuild_may_rely_on_what_the_library_promises() {
    let source = "long read(int, void *, size_t); int close(int);
        long f(int file, char *text) {
            char *end;
            long wanted = strtol(text, &end, 10);
            if (end == text) return 0;
            if (read(file, text, 9) < 0) return -1;
            return close(file) ? wanted : rand() % 8 + (int)strtol(text, 0, 10);
        }";
    let placed = Placed::new(source);
    let relying = source
        .replace("end == text", "!wanted && end <= text")
        .replace("< 0", "== -1")
        .replace("close(file)", "close(file) < 0")
        .replace("rand() % 8 + (int)strtol(text, 0, 10)", "(file = rand() & 7, file + atoi(text))");
    assert!(placed.verify(&relying, &[], 0)["counterexample"].is_null());
    assert_contains(placed.wrong("&end, 10", "&end, 0"), "base 0");
    placed.wrong("end == text", "*end");
    placed.wrong("< 0", "<= 0");
}

#[test]
fn jump_tables_setjmp_atomics_and_thread_locals_are_followed() {
    let source = "#include <setjmp.h>
        __thread int last; void work(jmp_buf, int);
        int f(int op, int *count) {
            jmp_buf back;
            if (setjmp(back)) return -9;
            switch (op) { case 0: work(back, 1); break; case 1: last = 4; break; case 2: return *count;
                case 3: __atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST); break; case 4: work(back, 77); return 3; case 5: *count = last; }
            return 0;
        }";
    let placed = Placed::new(source);
    placed.verify(source, &[], 0);
    placed.wrong("-9", "-8");
    placed.wrong("77", "78");
    placed.wrong("last = 4;", "");
    placed.wrong("__atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST)", "++*count");
}

#[test]
fn an_unknown_name_gets_its_line_of_the_symbol_map_and_then_first_values_are_compared() {
    let source = "static int seed = 12345; int f(void) { return seed = seed * 7u + 1; }";
    let placed = Placed::new(source);
    placed.bench.write("reprove.toml", "format = 1\ntarget = \"original.so\"\n");
    let said = placed.verify(source, &[], 3)["blind_spots"][0]["what"].as_str().unwrap().to_owned();
    placed.bench.write("symbols.txt", said.split_once("symbols.txt: ").unwrap().1);
    placed.proved(source);
    assert_eq!(placed.wrong("12345", "99")["rebuild"], json!({"the first value of seed": "99"}));
}

#[test]
fn a_rebuild_cannot_borrow_the_original() {
    let placed = Placed::new("int f(int x) { return x * 31 + 7; }");
    let address = placed.bench.shell("nm -D original.so | grep ' f$' | sed 's/^0*//; s/ .*//'");
    let name = format!("sub_{}", address.trim());
    let borrowed =
        format!("int {name}(int); static int g(int x) {{ return {name}(x); }} int f(int x) {{ return g(x); }}");
    placed.verify(&borrowed, &[], 1);
    let assembly = r#"int f(int x) { __asm__("imul $31, %0" : "+r"(x)); return x + 7; }"#;
    assert_contains(placed.verify(assembly, &[], 2), "holds assembly");
}

#[test]
fn an_instruction_that_cannot_be_run_makes_it_weak() {
    let source = "unsigned long f(int x) { return x ? __builtin_ia32_rdtsc() : 0; }";
    assert_contains(&Placed::new(source).verify(source, &[], 3)["blind_spots"], "`rdtsc` cannot be run");
}

#[test]
fn rebuild_proves_a_function_of_a_real_library_and_status_says_so() {
    let bench = Bench::new();
    let rebuild = ["rebuild", "libz.so.1", "deflateEnd", "--out", "end.c", "--save", "end"];
    assert_contains(bench.run(&rebuild).exits(0).stdout, "is proved to do what");
    let functions = bench.json(&["status", "--functions"], 0)["functions"].take();
    let row = functions.as_array().unwrap().iter().find(|row| row["name"] == "deflateEnd").unwrap();
    assert_eq!((&row["state"], &row["proved"]), (&json!("verified"), &json!(true)));

    bench.write("end.c", bench.read("end.c").replacen("0x71", "0x72", 1));
    assert_eq!(bench.json(&["recheck"], 1)["checks"][0]["proved"], false);
}

#[test]
fn restrict_forbids_an_overlap() {
    let source = "void f(int *restrict o, const int *restrict a) { int x = a[0], y = a[1]; o[0] = y; o[1] = x; }";
    let in_turn = source.replace("int x = a[0], y = a[1]; o[0] = y; o[1] = x;", "o[0] = a[1]; o[1] = a[0];");
    let placed = Placed::new(source);
    placed.verify(&in_turn, &[], 0);
    placed.verify(&in_turn.replace("restrict", ""), &[], 1);
}

#[test]
fn every_processor_and_format_is_checked() {
    let source = "struct stack { int top, limit; short *items; void (*full)(struct stack *, int); };
        int total = 3;
        __attribute__((noinline)) int grow(struct stack *s, int more, int *got) { s->full(s, more); *got = s->limit; return s->top; }
        int f(struct stack *s, const unsigned char *text, double x) {
            int got = 1;
            if (s->top >= s->limit && grow(s, 16, &got) != 0) return -got;
            for (; *text; text++) got = got * 31 + *text;
            total += 9;
            s->items[s->top++] = total;
            return x > 1.5 ? got : 4;
        }";
    let bench = Bench::new();
    bench.write("right.c", source);
    bench.write("wrong.c", source.replace("* 31", "* 33"));
    let clang = |target: &str| format!("clang --target={target} -fuse-ld=lld -nostdlib -fPIC");
    for cc in [
        "cc -m32 -fPIC".to_owned(),
        "x86_64-w64-mingw32-gcc".to_owned(),
        "i686-w64-mingw32-gcc".to_owned(),
        clang("aarch64-linux-gnu"),
        clang("armv7a-linux-gnueabihf"),
        clang("armv7a-linux-gnueabihf -mthumb"),
        clang("mips-linux-gnu"),
        clang("mipsel-linux-gnu"),
        clang("powerpc-linux-gnu -fvisibility=protected"),
    ] {
        println!("{cc}");
        bench.shell(&format!("{cc} -O2 -shared -s right.c -o original.so"));
        for (rebuild, code) in [("right.c", 0), ("wrong.c", 1)] {
            let check = ["verify", "--original", "original.so", "--function", "f", "--rebuild", rebuild];
            bench.json(&[&check[..], &["--seed", "1", "--count", "600"]].concat(), code);
        }
    }
}

#[test]
fn the_solver_also_serves_a_check_with_a_signature() {
    let subject = crate::checking::Subject::new("uint32_t f(uint32_t x)", "uint32_t f(uint32_t x) { return x * 5; }");
    let few = ["--seed", "1", "--count", "2000"];
    assert_eq!(subject.right(&few, 0)["proved"], true);
    let hashed = "uint32_t h = x * 0x9e3779b1u; h ^= h >> 15; h *= 0x2c1b3c6du; return x * 5 + (uint32_t)(((uint64_t)(h ^ 0xabcdef1u) - 1) >> 63)";
    let found = subject.wrong("return x * 5", hashed, &few);
    assert_ne!(found["original"], found["rebuild"]);
}

#[test]
fn with_a_signature_the_solver_gets_behind_a_checksum() {
    let source = "int f(const uint8_t *in) {
        uint32_t word, sum; memcpy(&word, in, 4); memcpy(&sum, in + 4, 4);
        word *= 0x9e3779b1u; word ^= word >> 15; word *= 0x2c1b3c6du;
        if (word != 0x1badcafe || (sum ^ sum >> 9) * 77 != word) return 0;
        return in[8] > 99 ? 5 : in[9];
    }";
    let few = ["--seed", "1", "--count", "2000"];
    let subject = crate::checking::Subject::new("int f(const uint8_t in[10])", source);
    subject.right(&few, 0);
    subject.wrong("> 99", "> 98", &few);
}

#[test]
fn only_the_entries_that_the_solver_shows_unreadable_get_no_fault() {
    let source = "static const uint8_t t[9] = {5, 9, 2, 7, 1, 8, 3, 6, 4};
        int f(unsigned a, unsigned b) { a &= 1; b = (b & 1) * 2; return t[a * 3 + b + (a == 0 && b == 2 ? 6 : 0)]; }";
    let few = ["--seed", "1", "--count", "2000"];
    let subject = crate::checking::Subject::new("int f(unsigned a, unsigned b)", source);
    let rebuild = "int f(unsigned a, unsigned b) { return (0x08040705 >> ((a & 1) + (b & 1) * 2) * 8 & 15); }";
    subject.verify(rebuild, &few, 0);
    subject.verify(&rebuild.replace("0x0804", "0x0803"), &few, 1);
}

#[test]
fn an_argument_that_a_callee_reads_only_by_a_conditional_move_is_compared() {
    let placed = Placed::new(
        "int kept;
        __attribute__((noinline)) void pick(int value) { int now = kept & 32; kept = now ? value : now; }
        int f(int x) { pick(x + 3); return 1; }",
    );
    assert_contains(placed.bench.shell("objdump -d original.so"), "cmov");
    placed.wrong("x + 3", "x + 4");
}

#[test]
fn a_struct_that_goes_on_the_stack_to_an_unknown_callee_is_compared() {
    for (cc, more) in [
        ("cc -O2", 1),
        ("cc -O0", 3),
        ("cc -O2", 40),
        ("cc -O0", 40),
        ("cc -Os", 40),
        ("cc -O2 -mstringop-strategy=loop", 40),
        ("cc -O2 -m32", 40),
        ("cc -O2", 1500),
        ("clang -O2", 3),
        ("clang -O2", 40),
        ("clang -O2", 1500),
    ] {
        println!("{cc}, {more}");
        let source = format!(
            "struct totals {{ long files, folders, more[{more}]; }};
            int f(void (*report)(struct totals), struct totals *all, long folders) {{
                struct totals shown = *all;
                shown.folders = folders * 3;
                report(shown);
                return all->files > 0;
            }}"
        );
        let placed = Placed::built(cc, &source);
        placed.verify(&source, &[], 0);
        placed.wrong("folders * 3", "folders * 5");
        placed.wrong(
            "report(shown);",
            &format!("shown.more[{more} - 1] ^= 1L << (8 * sizeof(long) - 2); report(shown);"),
        );
    }
}

#[test]
fn a_register_that_a_caller_leaves_nothing_in_is_no_argument() {
    let placed = Placed::new(
        "void (*hook)(long); void tick(void);
        __attribute__((noipa)) static void pass(long a) { hook(a); }
        void other(void) { tick(); pass(5); tick(); }
        long f(long a, long b, long c, int d) { pass(a); return d; }",
    );
    let address =
        placed.bench.shell("objdump -d original.so | sed -n '/<f[@>]/,/ret/ s/.*call *\\([0-9a-f]*\\) .*/\\1/p'");
    let rebuild =
        "void pass(long, long, long, long); long f(long a, long b, long c, int d) { pass(a, b, c, d); return d; }"
            .replace("pass", &format!("sub_{}", address.lines().next().unwrap()));
    placed.proved(&rebuild);
    placed.verify(&rebuild.replace("(a, b, c, d)", "(b, b, c, d)"), &[], 1);
}

#[test]
fn a_rebuild_whose_frame_is_aligned_anew_is_compared_as_it_returns() {
    let source = "int use(char *, int, int, int, int, int, int);
        int f(int x) { char text[64]; return use(text, 1, 2, 3, 4, 5, x) + 7; }";
    let aligned = source.replace("text[64]", "text[64] __attribute__((aligned(64)))");
    let placed = Placed::new(source);
    assert!(placed.verify(&aligned, &[], 0)["cases"].as_u64().unwrap() > 0);
    placed.verify(&aligned.replace("+ 7", "+ 8"), &[], 1);
}

#[test]
fn a_static_function_may_have_lost_a_parameter_unless_its_callers_pass_it() {
    let source = "static __attribute__((noinline)) long f(long a, long unused, long c) { return a * 3 - c; }
        long g(long x, long y, long z) { return f(y, x + 1, z * z) + f(z, x + 2, y); }";
    let check = |cc: &str, original: &str, rebuild: &str, code: i32| {
        let bench = Bench::new();
        bench.write("original.c", original);
        bench.write("rebuild.c", rebuild);
        let address = bench.shell(&format!(
            "{cc} -shared -fPIC original.c -o original.so && nm original.so | grep ' t f\\(\\.\\|$\\)' && strip original.so"
        ));
        let function = format!("0x{}", &address[..16]);
        let check = ["verify", "--original", "original.so", "--function", &function, "--rebuild", "rebuild.c"];
        bench.json(&[&check[..], &["--symbol", "f", "--seed", "1", "--count", "500"]].concat(), code)
    };
    let result = check("cc -O2", source, source, 0);
    assert_eq!(result["proved"], true);
    assert_contains(&result["assumptions"], "dropped parameter 2");
    assert_contains(&check("cc -O2", source, &source.replace("- c", "+ c"), 1)["counterexample"]["input"], "c @rsi");
    check("cc -O2 -fno-ipa-sra -fno-ipa-cp", &source.replace("- c", "- unused"), source, 1);
}

#[test]
fn a_local_at_the_bottom_of_the_frame_is_no_struct_argument() {
    let source = "int show(int, char *);
        int f(int n) { char text[16], *at = text; for (n &= 7; n > 0; n--) *at++ = n * n; *at = 0; return show(1, text) + 1; }";
    for cc in ["cc -O2", "cc -Os", "clang -O2"] {
        let placed = Placed::built(cc, source);
        assert!(placed.verify(&source.replace("text[16]", "text[16] __attribute__((aligned(64)))"), &[], 0)["counterexample"].is_null());
        placed.wrong("n * n", "n + n");
    }
}

#[test]
fn arguments_that_are_pushed_and_then_popped_are_compared() {
    let source = "int f(int (*g)(), int a, int b) { return g(1, 2, 3, 4, 5, 6, a + 7, b + 8) + 1; }";
    let placed = Placed::built("cc -Os", source);
    placed.proved(source);
    placed.wrong("a + 7", "a + 9");
    placed.wrong("b + 8", "b + 9");
    placed.wrong(", a + 7, b + 8", "");
}

#[test]
fn a_local_that_is_a_few_bytes_too_small_for_a_callee_in_the_file_differs() {
    let callees = "int next(void);
        __attribute__((noipa)) void stamp(int *fields) { if (next()) fields[5] = next(); }
        __attribute__((noipa)) void fill(int *fields) { fields[0] = next(); stamp(fields); }
        __attribute__((noipa)) void line(char *text, int room) {
            for (int i = 0, c; i < room && (c = next()) != 10; i++) text[i] = c;
        }";
    let source = "void fill(int *); void line(char *, int);
        int f(void) { int fields[6]; char text[40]; fill(fields); line(text, 40); return fields[0] + text[0]; }";
    for cc in ["cc -O2", "cc -O0 -m32"] {
        let placed = Placed { source: source.into(), ..Placed::built(cc, &format!("{callees}{source}")) };
        placed.proved(source);
        assert_eq!(placed.wrong("fields[6]", "fields[5]")["original"], json!({"size of fields": "at least 24 bytes"}));
        assert_eq!(placed.wrong("text[40]", "text[39]")["rebuild"], json!({"size of text": "39 bytes"}));
    }
}

#[test]
fn what_a_call_through_a_pointer_passes_without_a_step_is_compared() {
    let placed = Placed::new(
        "struct object { long (**methods)(); void *self; };
        long f(struct object *o, long a, long b) { return o->methods[1](o->self, a, b) + 1; }",
    );
    placed.proved(&placed.source);
    placed.wrong("a, b) + 1", "a, 0) + 1");
    placed.wrong("o->self, a, b)", "o->self, a)");

    let placed = Placed::new("double f(double (*g)(double), double a, double b) { return g(a) * (b - a); }");
    placed.wrong("g(a)", "g(b)");

    let source = "struct node { struct node *next; };
        void f(void (*visit)(), void *context, struct node *at) { for (; at; at = at->next) visit(at, context); }";
    Placed::built("clang -O0", source).wrong("visit(at, context)", "visit(at)");
}

#[test]
fn a_local_that_is_too_small_for_its_callee_differs_though_a_field_of_it_is_read() {
    let placed = Placed::new(
        "int fill(int, void *);
        int f(int fd) { int status[36]; return fill(fd, status) ? -1 : status[6]; }",
    );
    placed.proved(&placed.source);
    placed.wrong("status[36]", "status[24]");

    let placed = Placed::new(
        "int fstat(int, void *); long read(int, void *, size_t);
        int f(int fd) { int status[36]; char line[80]; return fstat(fd, status) ? read(fd, line, 80) : status[6]; }",
    );
    placed.proved(&placed.source);
    placed.wrong("status[36]", "status[34]");
    placed.wrong("line[80]", "line[79]");
}

#[test]
fn a_thread_local_variable_with_no_name_is_no_difference() {
    let placed = Placed::new(
        r#"static __thread int last __attribute__((tls_model("initial-exec")));
        int get(void) { return last; }
        int f(int x) { last = x; return x * 3u; }"#,
    );
    assert_contains(placed.verify(&placed.source, &[], 3), "symbols.txt");
    placed.wrong("last = x;", "");
}

#[test]
fn a_struct_whose_address_its_callee_takes_is_compared() {
    let placed = Placed::new(
        "struct totals { long files, folders, bytes; };
        void show(struct totals *);
        __attribute__((noinline)) void report(struct totals all) { show(&all); }
        int f(long files, long folders) { report((struct totals){files + 1, folders * 3, 7}); return 1; }",
    );
    placed.verify(&placed.source, &[], 0);
    placed.wrong("folders * 3", "folders * 5");
}

#[test]
fn a_stride_is_not_verified_by_states_whose_index_is_always_zero() {
    let placed = Placed::new(
        "struct state { short *head; unsigned size; long level; int good; };
        int f(struct state *s, const char *table) {
            if (s->size != 0x5eed1234) return -1;
            s->good = *(const short *)(table + s->level * 16L);
            return 0;
        }",
    );
    let wrong = placed.source.replace("16L", "17L");
    placed.bench.write("rebuild.c", format!("{HEADERS}{wrong}"));
    let check = ["verify", "--original", "original.so", "--function", "f", "--rebuild", "rebuild.c"];
    for seed in ["1", "2", "3", "4", "5", "6"] {
        placed.bench.json(&[&check[..], &["--seed", seed, "--count", "1"]].concat(), 1);
    }
}
