//! State, stubs and drivers.

use serde_json::json;

use crate::bench::assert_contains;
use crate::verify_platforms::Check;

const HEADER: &str = include_str!("../../../../examples/native/game.h");
const UPDATE: &str = include_str!("../../../../examples/native/update.c");
const STORE: &str = include_str!("../../../../examples/native/store.c");

fn game() -> Check {
    let signature = "struct Obstacle *__thiscall update(struct Runner *self, int32_t pace)";
    let mut check = Check::of("game.dll", "Runner::update", signature);
    check.arguments.extend(["--header".into(), "game.h".into()]);
    check.bench.write("game.cpp", include_str!("../../../../examples/native/game.cpp"));
    check.bench.write("game.h", HEADER);
    check.bench.shell("i686-w64-mingw32-g++ -O2 -shared -s -fno-rtti -fno-exceptions game.cpp -o game.dll");
    check
}

/// A library for the host, with a header that declares `declared`.
fn library(declared: &str, signature: &str, source: &str) -> (Check, String) {
    let mut check = Check::of("original.so", "f", signature);
    check.arguments.extend(["--header".into(), "types.h".into()]);
    let source =
        format!("#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"types.h\"\n{source}");
    check.bench.write("types.h", declared);
    check.bench.write("original.c", &source);
    check.bench.shell("cc -O2 -shared -fPIC -s '-D__counted_by(n)=' -D_Nullable= -D_Out_= original.c -o original.so");
    (check, source)
}

#[test]
fn wrong_rebuilds_of_a_32_bit_dlls_method_differ_in_its_virtual_calls_its_clock_and_its_state() {
    let check = game();
    let found = check.wrong(UPDATE, "> 750", ">= 750", &[]);
    assert_eq!(found["rebuild"]["calls"][1], json!({"call": "play_sound", "name": "blink", "volume": 0}));
    let found = check.wrong(UPDATE, "onScore(self, self->score)", "onScore(self, it->width)", &[]);
    assert_eq!(found["original"]["calls"][1]["call"], "self.methods.onScore");
    // The callee would see the old score.
    let early = UPDATE.replace("self->score = (uint32_t)self->score + it->width;", "");
    check.wrong(
        &early,
        "onScore(self, self->score);",
        "onScore(self, self->score + it->width); self->score += it->width;",
        &[],
    );
    assert_eq!(
        check.wrong(UPDATE, "return it;", "return self->obstacles;", &[])["original"]["result"],
        "&self.obstacles.next"
    );
    // And here the obstacle in its old place, by way of the list.
    let late = UPDATE.replace("it->x = 600;", "");
    let found = check.wrong(&late, "onScore(self, self->score);", "onScore(self, self->score); it->x = 600;", &[]);
    assert_eq!(found["original"]["calls"][1]["self.obstacles"]["x"], 600.0, "{found}");
    check.wrong(UPDATE, "high_score = self->score", "high_score = self->score | 1", &[]);
}

#[test]
fn a_difference_that_takes_thousands_of_steps_needs_them() {
    let check = game();
    let start = ["--domain", "self.speed=6..6", "--count", "300"];
    let steps = [&start[..], &["--steps", "8000"]].concat();
    check.bench.write("long.jsonl", r#"{"steps": 8000, "self": {"speed": 6}}"#);
    let result = check.verify(UPDATE, &[&steps[..], &["--cases", "long.jsonl", "--no-generate"]].concat(), 3);
    assert_eq!((&result["steps"], &result["cases"]), (&json!(8000), &json!(1)));
    let capped = UPDATE.replace("self->speed < 13", "self->speed < 12.9f");
    assert_contains(&check.verify(&capped, &start, 3)["blind_spots"], "never");
    let found = check.verify(&capped, &steps, 1)["counterexample"].take();
    assert!((6890..6910).contains(&found["input"]["steps"].as_u64().unwrap()), "{found}");
}

#[test]
fn what_is_not_declared_is_an_error_or_a_blind_spot() {
    let check = game();
    let without = |line: &str| {
        check.bench.write("game.h", HEADER.replace(line, ""));
        format!("#include <stdint.h>\n{line}\n{UPDATE}")
    };
    let error = check.verify(&without("uint32_t __stdcall GetTickCount(void);"), &[], 2)["error"].take();
    assert_eq!(error["code"], "missing_import");
    assert_contains(&error["message"], "the original uses GetTickCount");
    let spots =
        check.verify(&without("extern int32_t high_score;").replace("extern ", ""), &[], 3)["blind_spots"].take();
    assert_contains(&spots, "writes global data");
    assert_contains(&spots, "uses the global at");
    check.bench.write("game.h", HEADER);
    assert_contains(check.verify(UPDATE, &["--declare", "void play_sond(int)"], 2), "no import or function play_sond");
    let address =
        check.bench.json(&["functions", "game.dll", "--match", "update"], 0)["functions"][0]["address"].take();
    let itself = format!("void all(int) __at({})", address.as_str().unwrap());
    assert_contains(check.verify(UPDATE, &["--declare", &itself], 2), "there would be nothing to compare");
}

#[test]
fn a_saved_check_keeps_its_header_and_goes_stale_with_it() {
    let check = game();
    check.verify(
        UPDATE,
        &["--save", "update", "--x87", "double", "--steps", "3", "--declare", "struct Spare", "--seconds", "0.1"],
        0,
    );
    for line in ["header = \"game.h\"", "x87 = \"double\"", "steps = 3", "declare = [\"struct Spare\"]"] {
        assert_contains(check.bench.read("checks/update.toml"), line);
    }
    assert!(!check.bench.run(&["status"]).exits(0).stdout.contains("header"));
    check.bench.write("game.h", format!("{HEADER}struct Unused;\n"));
    assert_contains(check.bench.run(&["status"]).exits(0).stdout, "header");
    check.bench.run(&["recheck"]).exits(0);
    check.bench.write("rebuild.c", UPDATE.replace("> 750", ">= 750"));
    check.bench.run(&["recheck"]).exits(1);
}

#[test]
fn returned_buffers_new_structs_and_frees_are_compared() {
    let declared = "struct Text { uint8_t size; const uint8_t *bytes __counted_by(size); };
                    struct Node { struct Node *_Nullable next; uint8_t size; uint8_t *copy __counted_by(size); };";
    let source = "struct Node *f(struct Node *_Nullable old, struct Text text) {
        struct Node *node = malloc(sizeof *node);
        *node = (struct Node){old ? old->next : 0, text.size, memcpy(malloc(text.size + 1), text.bytes, text.size)};
        if (old) free(old);
        return node;
    }";
    let (check, source) = library(declared, "struct Node *f(struct Node *_Nullable old, struct Text text)", source);
    assert_eq!(check.verify(&source, &[], 0)["verdict"], "verified");
    assert_eq!(check.wrong(&source, "if (old) free(old);", "", &[])["original"]["calls"], json!([{"free": "&old"}]));
    check.wrong(&source, "text.bytes, text.size)", "text.bytes, text.size & 0x7f)", &[]);
    check.wrong(&source, "old ? old->next : 0", "0", &[]);
    let found = check.wrong(&source, "malloc(text.size + 1)", "malloc(text.size & 0xfe)", &[]);
    assert_eq!(found["rebuild"]["failure"], "wrote outside the memory that it allocated");
    check.wrong(&source, "return node;", "free(node->copy); return node;", &[]);
    check.wrong(&source, "free(old);", "free(old), node->next = ((volatile struct Node *)old)->next;", &[]);
    let found =
        check.wrong(&source, "*node = malloc(sizeof *node);", "*node; static struct Node one; node = &one;", &[]);
    assert!(found["rebuild"]["result"]["static"].is_object(), "{found}");
}

#[test]
fn two_handles_from_one_stub_are_told_apart() {
    let source = "void f(void) { void *first = get(), *second = get(); put(first); put(second); }";
    let (check, source) = library("void *get(void); void put(void *it);", "void f(void)", source);
    check.verify(&source, &["--count", "100"], 0);
    check.wrong(&source, "put(first); put(second);", "put(second); put(first);", &[]);
}

#[test]
fn what_the_declarations_leave_out_is_never_verified() {
    let item = "struct Item { float a; };";
    let few = ["--count", "1000"];
    let weak = |signature: &str, original: &str, rebuild: &str| {
        let rebuild = format!("#include \"types.h\"\n{rebuild}");
        library(item, signature, original).0.verify(&rebuild, &few, 3)["blind_spots"].take()
    };
    // The search gives no case this many structs, and the user gave no domain that says so.
    let signature = "int f(const struct Item all[n], uint32_t n)";
    let head = "int f(const struct Item *all, unsigned n)";
    let spots = weak(signature, &format!("{head} {{ return n == 50 ? 9 : n; }}"), &format!("{head} {{ return n; }}"));
    assert_contains(spots, "never");
    // A store that leaves a global as it was loaded.
    let head = "float f(const struct Item *it)";
    let plain = format!("{head} {{ return it->a; }}");
    assert_contains(
        weak(head, &format!("int dirty; {head} {{ dirty = 0; return it->a; }}"), &plain),
        "uses the global",
    );
    // A field past the declared ones, whose sign happens to hide it.
    let spots = weak(head, &format!("{head} {{ return it[((uint8_t *)it)[4] >> 7 ^ 1].a; }}"), &plain);
    assert_contains(spots, "a field, or more of a stub");
}

#[test]
fn a_stub_can_write_and_a_pointer_that_cannot_be_followed_is_a_blind_spot() {
    let declared = "int32_t ask(_Out_ int64_t *answer); void tell(void *what);";
    let source = "int f(int x) { int64_t a, b; if (ask(&a) || ask(&b)) tell(&x); return a - b > x; }";
    let (check, source) = library(declared, "int f(int x)", source);
    assert_contains(&check.verify(&source, &[], 3)["blind_spots"], "a pointer of no known type");
    check.wrong(&source, "a - b", "b - a", &[]);
}

#[test]
fn wrong_rebuilds_of_gdbm_differ_under_a_driver() {
    let check = Check::new(&["--original", "libgdbm.so.6", "--driver", "driver.c"]);
    check.bench.write("driver.c", include_str!("../../../../examples/native/gdbm_driver.c"));
    let count = ["--count", "4000"];
    let found = check.wrong(STORE, "fail(CANNOT_REPLACE, 1)", "fail(CANNOT_REPLACE, -1)", &count);
    assert_contains(&found["original"]["report"], "store(0): 1, error 17");
    // Deleting a replaced key brings the old value back.
    check.wrong(STORE, "    if (*link) drop(link);\n", "", &count);
    // What was deleted is back after the next open.
    check.wrong(STORE, "ftruncate(db->file, lseek(db->file, 0, SEEK_SET));", "lseek(db->file, 0, SEEK_SET);", &count);
    let lacking = STORE.replace("gdbm_delete", "remove_key");
    assert_contains(check.verify(&lacking, &count, 2), "does not export gdbm_delete");
}

#[test]
fn a_drivers_files_are_compared_and_a_silent_driver_is_weak() {
    let source = "#include <fcntl.h>\n#include <unistd.h>
        void save(const char *name, char byte) { int file = creat(name, 0600); write(file, &byte, 1); close(file); }";
    let check = Check::new(&["--original", "original.so", "--driver", "driver.c", "--domain", "size=0..4"]);
    check.bench.write("original.c", source);
    check.bench.shell("cc -m32 -O2 -w -shared -fPIC -s original.c -o original.so");
    let driver = "#include <reprove.h>\nvoid save(const char *, char);
        void drive(const uint8_t *data, size_t size) { save(\"out\", reprove_take(256)); }";
    check.bench.write("driver.c", driver);
    check.verify(source, &["--count", "200"], 0);
    assert_contains(&check.wrong(source, "{ int file", "{ byte &= 127; int file", &[])["rebuild"]["files"], "out");
    check.bench.write("driver.c", driver.replace("256));", "256)); unlink(\"out\");"));
    assert_contains(&check.verify(source, &["--count", "200"], 3)["blind_spots"], "the driver reported nothing");
    // The original's file is nowhere that is compared, so a rebuild that writes none shows no difference.
    check.bench.write("driver.c", driver.replace("save(\"out", "reprove_report(\"x\"), save(\"../out"));
    let spots = check.verify("void save(const char *name, char byte) {}", &["--count", "200"], 3)["blind_spots"].take();
    assert_contains(&spots, "the original uses a path outside the scratch folder");
    assert_contains(&spots, "no planted fault changed what the driver reported");
}

#[test]
fn a_driver_tests_what_its_header_declares_and_is_saved() {
    let source = "static int sum;\nvoid add(int x) { sum += x * 7 + 1; }\nint total(void) { return sum; }\nint negated(void) { return -sum; }";
    let check = Check::new(&["--original", "original.so", "--driver", "driver.c", "--header", "api.h"]);
    let few = ["--count", "200"];
    check.bench.write("api.h", "void add(int x); int total(void);");
    check.bench.write("original.c", source);
    check.bench.shell("i686-w64-mingw32-gcc -O2 -shared -s original.c -o built.dll && mv built.dll original.so");
    let driver = "#include <reprove.h>\n#include <stdio.h>\n#include \"api.h\"\nint negated(void);
        void drive(const uint8_t *data, size_t size) { while (reprove_left()) add(reprove_take(9)); printf(\"%d\", total()); }";
    check.bench.write("driver.c", driver);
    check.verify(source, &[&few[..], &["--save", "sums", "--seconds", "0.1"]].concat(), 0);
    assert_eq!(check.bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
    assert_eq!(check.wrong(source, "x * 7 + 1", "x * 7 + 2", &few)["rebuild"]["stdout"], "2");
    check.bench.run(&["recheck"]).exits(1);

    check.bench.write("driver.c", driver.replace("printf(", "if (size > 9999) negated(); printf("));
    assert_contains(
        &check.verify(&source.replace("-sum", "sum"), &few, 3)["blind_spots"],
        "no case made the driver call negated",
    );
}

#[test]
fn state_and_stubs_work_on_64_bit_windows_and_aarch64() {
    let declared = "struct Counter { int32_t count; void (*full)(struct Counter *self, int64_t at, float share); };
                    extern int32_t limit; int32_t now(int32_t clock);";
    let source = "#include <stdint.h>\n#include \"types.h\"\nint32_t limit;
        void f(struct Counter *self) { if (++self->count == limit) self->full(self, now(3), 0.5f); }";
    let check = Check::of("original", "f", "void f(struct Counter *self)");
    let with = ["--header", "types.h", "--count", "2000"];
    check.bench.write("types.h", declared);
    check.bench.write("original.c", source);
    check.bench.write("now.c", "int now(int clock) { static volatile int time[9]; return time[clock]; }");
    for cc in ["x86_64-w64-mingw32-gcc", "clang --target=aarch64-linux-gnu -fuse-ld=lld -fPIC"] {
        check.bench.shell(&format!("{cc} -O2 -shared -s original.c now.c -o built.so && mv built.so original"));
        check.verify(source, &with, 0);
        assert_eq!(check.wrong(source, "now(3)", "now(2)", &with)["original"]["calls"][0]["clock"], 3, "{cc}");
    }
}

const FEW: [&str; 2] = ["--count", "1500"];

#[test]
fn long_lists_and_arrays_of_structs_are_tried() {
    let declared = "struct Link { int16_t key; struct Link *_Nullable rest; };";
    let source = "int f(struct Link *at, int16_t key) {
        int place = 0;
        for (; at; at = at->rest, place++) if (at->key == key) return place;
        return -1;
    }";
    let (check, source) = library(declared, "int f(struct Link *_Nullable at, int16_t key)", source);
    assert_contains(&check.verify(&source, &FEW, 0)["limitations"], "in a few cases 70001");
    let found = check.wrong(&source, "int place", "uint16_t place", &FEW);
    assert!(found["input"]["at.rest (more)"].as_u64().unwrap() > 65_000, "{}", found["input"]);

    let source = "unsigned f(const struct Link *all, unsigned n) {
        unsigned odd = 0;
        while (n--) odd += all[n].key & 1;
        return odd;
    }";
    let (check, source) =
        library("struct Link { int16_t key; };", "unsigned f(const struct Link all[n], unsigned n)", source);
    check.verify(&source, &FEW, 0);
    let found = check.wrong(&source, "unsigned odd", "uint8_t odd", &FEW);
    check.bench.write("long.jsonl", found["input"].to_string());
    check.run("rebuild.c", &["--cases", "long.jsonl", "--no-generate"]).exits(1);
}

#[test]
fn a_global_must_start_as_the_originals_does() {
    let source = "int32_t lives = 3;\nint f(void) { return lives ^= 5; }";
    let (check, source) = library("extern int32_t lives;", "int f(void)", source);
    check.verify(&source, &FEW, 0);
    check.verify(&source.replace("int32_t lives = 3;", ""), &FEW, 0);
    let found = check.wrong(&source, " = 3", "", &FEW);
    assert_eq!([&found["original"], &found["rebuild"]], [&json!({"lives": 3}), &json!({"lives": 0})]);
}

#[test]
fn one_object_is_given_for_two_pointers_where_the_original_allows_for_it() {
    let declared = "struct Pair { uint32_t x, y; };";
    let signature = "void f(struct Pair *to, struct Pair *from)";
    let moved = format!("{signature} {{ if (to == from) return; to->x = from->x; from->x = 0; }}");
    let (check, source) = library(declared, signature, &moved);
    check.verify(&source, &FEW, 0);
    assert_eq!(check.wrong(&source, "if (to == from) return;", "", &FEW)["input"]["from is"], "to");

    let careful = "uint32_t x = from->x; to->x = from->y; to->y = x;";
    let hasty = "to->x = from->y; to->y = from->x;";
    let (check, source) = library(declared, signature, &format!("{signature} {{ {careful} }}"));
    check.verify(&source, &FEW, 0);
    check.wrong(&source, careful, hasty, &FEW);

    let original = format!("{signature} {{ {hasty} }}");
    let (check, source) = library(declared, signature, &original);
    check.verify(&source, &FEW, 0);
    assert_contains(&check.verify(&source.replace(hasty, careful), &FEW, 3)["blind_spots"], "restrict");
    let (check, source) = library(declared, &signature.replace("*to", "*restrict to"), &original);
    check.verify(&source.replace(hasty, careful), &FEW, 0);
}

#[test]
fn printing_is_compared_by_its_text() {
    let source = r#"#include <stdio.h>
        void f(int hp, double luck) { printf("hit\n"); printf("%+5d %.2f", hp, luck); printf("!"); fprintf(stderr, "ow"); }"#;
    let mut check = Check::of("original", "f", "void f(int hp, double luck)");
    check.arguments.extend(["--declare".into(), "int printf(const char *, ...)".into()]);
    check.bench.write("original.c", format!("{source} int main(void) {{ return 0; }}"));
    let whole = source.replace(r#"\n"); printf("%+5d %.2f", hp, luck); printf("!");"#, r#"\n%+5d %.2f!", hp, luck);"#);
    assert_ne!(whole, source);
    // A program has its own copy of `stderr`.
    for cc in ["cc -D_FORTIFY_SOURCE=2 -rdynamic", "cc -m32 -shared -fPIC"] {
        check.bench.shell(&format!("{cc} -O2 -s original.c -o original"));
        check.verify(&whole, &FEW, 0);
        let found = check.wrong(source, "%.2f", "%.3f", &FEW);
        let printed = json!([{"to": "stdout", "print": "hit\n   +0 0.00!"}, {"to": "stderr", "print": "ow"}]);
        assert_eq!(found["original"]["calls"], printed, "{cc}");
    }
}

#[test]
fn all_that_a_stub_is_given_is_compared_or_is_a_blind_spot() {
    let source = "void f(int a) { note(2, \"got %d\", a ^ 9); }";
    let (check, source) = library("void note(int level, const char *text, ...);", "void f(int a)", source);
    check.verify(&source, &FEW, 0);
    assert_eq!(check.wrong(&source, "a ^ 9", "a ^ 8", &FEW)["original"]["calls"][0]["text"], "got 9");

    let source = "void note(int, int);\nvoid f(int a) { note(a, a ^ 9); }";
    let (check, source) = library("", "void f(int a)", source);
    let with = |stub| ["--count", "300", "--declare", stub];
    check.verify(&source, &with("void note(int a, int b)"), 0);
    let spots = check.verify(&source, &with("void note(int a)"), 3)["blind_spots"].take();
    assert_contains(spots, "an argument that note does not declare");
}

#[test]
fn an_argument_that_is_passed_on_untouched_to_an_import_is_a_blind_spot() {
    let few = |stub| ["--count", "300", "--declare", stub];
    let (check, source) =
        library("", "int f(int a, int b)", "int kill(int, int);\nint f(int a, int b) { return ~kill(a, b); }");
    check.verify(&source, &few("int kill(int a, int b)"), 0);
    assert_contains(
        &check.verify(&source, &few("int kill(int a)"), 3)["blind_spots"],
        "the real kill reads an argument",
    );

    // No header knows this one, so its code is read.
    let source = "int gnu_dev_makedev(int, int);\nint f(int a, int b) { return ~gnu_dev_makedev(a, b); }";
    let (check, source) = library("", "int f(int a, int b)", source);
    let spots = check.verify(&source, &few("int gnu_dev_makedev(int a)"), 3)["blind_spots"].take();
    assert_contains(spots, "the real gnu_dev_makedev reads an argument");
}

#[test]
fn all_of_a_callbacks_result_counts() {
    let few = ["--count", "600"];
    let source = "int f(long (*ask)(int), int x) { return ask(x) > 0; }";
    let (check, source) = library("", "int f(long (*ask)(int), int x)", source);
    check.verify(&source, &few, 0);
    for narrower in ["(int)ask(x)", "(short)ask(x)", "(signed char)ask(x)"] {
        check.wrong(&source, "ask(x)", narrower, &few);
    }
    for (declared, narrower) in [("int", "(int)ask(x)"), ("int8_t", "(int8_t)ask(x)"), ("void", "ask(x)")] {
        let (check, _) = library("", &format!("int f({declared} (*ask)(int), int x)"), &source);
        let spots = check.verify(&source.replace("ask(x)", narrower), &few, 3)["blind_spots"].take();
        assert_contains(spots, "more of a stub's result than is declared");
    }
}

#[test]
fn a_driver_gets_long_series_of_calls() {
    let source = "static unsigned count;\nvoid add(int x) { count += x > 3; }\nunsigned total(void) { return count; }";
    let check = Check::new(&["--original", "original.so", "--driver", "driver.c"]);
    check.bench.write("original.c", source);
    check.bench.shell("cc -O2 -shared -fPIC -s original.c -o original.so");
    let driver = "#include <reprove.h>\nvoid add(int); unsigned total(void);
        void drive(const uint8_t *data, size_t size) { while (reprove_left()) add(reprove_take(8)); reprove_report(\"%u\", total()); }";
    check.bench.write("driver.c", driver);
    let found = check.wrong(source, "static unsigned count", "static unsigned short count", &["--count", "200"]);
    assert_eq!(found["original"]["report"][0], "65536");
}

#[test]
fn a_loop_that_waits_for_another_answer_ends() {
    let source = "int f(int taken) { int room; do room = pick(); while (room == taken); return room; }";
    let (check, source) = library("int32_t pick(void);", "int f(int taken)", source);
    check.verify(&source, &["--count", "1500", "--domain", "pick()=1..3"], 0);
}

#[test]
fn an_unused_declaration_hides_no_fault_of_the_rebuild() {
    let source = "#include <errno.h>\n#include <fenv.h>\nint32_t spare;
    int f(uint8_t *to, const uint8_t *from) {
        if (from[0] == 7) return errno = EDOM, -1;
        uint8_t *volatile copy = malloc(3);
        memcpy(copy, from, 3);
        to[0] = copy[2], to[1] = copy[1], to[2] = copy[0];
        free(copy);
        return 0;
    }";
    let (check, source) = library("extern int32_t spare;", "int f(uint8_t to[3], const uint8_t from[3])", source);
    let remark = |piece, with| check.wrong(&source, piece, with, &FEW)["rebuild"]["it also"].take();
    let spots = |piece, with| check.verify(&source.replace(piece, with), &FEW, 3)["blind_spots"].take();
    check.verify(&source, &FEW, 0);
    assert_eq!(remark("free(copy);", ""), "leaked 3 bytes");
    assert_eq!(remark("EDOM", "ERANGE"), "set errno to ERANGE");
    assert_contains(remark("return 0;", "return fesetround(FE_UPWARD);"), "rounding");
    assert_contains(&check.wrong(&source, "= copy[0]", "= from[0]", &FEW)["when"], "restrict");
    let found = check.wrong(&source, "free(copy);", "free(copy); ((volatile uint8_t *)from)[3];", &FEW);
    assert_contains(&found["when"], "unmapped");
    assert_contains(spots("return 0;", "static volatile int calls; calls++; return 0;"), "keeps changing globals");
    assert_contains(spots("return 0;", "volatile char few[2], at = 2; few[at]; return 0;"), "undefined behaviour");
}

#[test]
fn an_unused_declaration_hides_nothing_that_the_original_does() {
    for (signature, original, spot) in [
        ("void f(int a)", "int f(int a) { return a * 3u; }", "declare the real result"),
        ("int f(int a)", "int (*hook)(int) = abs; int f(int a) { hook(a); return a << 20; }", "uses the global"),
        ("int f(int a)", "long f(long a) { return a << 20; }", "declare"),
        ("int f(int a)", "int f(int a) { __sync_fetch_and_or(&spare, 0); return a << 20; }", "atomic"),
        (
            "int f(int a)",
            "static int plain(int a) { return a << 20; } int (*hook)(int) = plain; int f(int a) { return hook(a); }",
            "uses the global",
        ),
    ] {
        let original = format!("int32_t spare;\n{original}");
        let (check, _) = library("extern int32_t spare;", signature, &original);
        let result = check.verify("int spare; int f(int a) { return (unsigned)a << 20; }", &["--count", "300"], 3);
        assert_contains(&result["blind_spots"], spot);
    }
}

#[test]
fn a_large_state_is_varied_and_one_domain_covers_an_array() {
    let declared = "struct Room { int32_t exit, bats; }; extern struct Room cave[400];";
    let source = "struct Room cave[400];\nint f(int at) { return cave[cave[at].exit].bats; }";
    let (check, source) = library(declared, "int f(int at)", source);
    let within = ["--count", "100", "--domain", "at=0..399", "--domain", "cave[*].exit=0..399"];
    check.verify(&source, &within, 0);
    check.wrong(&source, "cave[at].exit", "at", &within);
}
