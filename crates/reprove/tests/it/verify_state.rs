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
    let (item, few) = ("struct Item { float a; };", ["--count", "1000"]);
    let weak = |signature: &str, original: &str, rebuild: &str| {
        let rebuild = format!("#include \"types.h\"\n{rebuild}");
        library(item, signature, original).0.verify(&rebuild, &few, 3)["blind_spots"].take()
    };
    // No case has this many structs, and the user gave no domain that says so.
    let (signature, head) =
        ("int f(const struct Item all[n], uint32_t n)", "int f(const struct Item *all, unsigned n)");
    let spots = weak(signature, &format!("{head} {{ return n > 50 ? 9 : n; }}"), &format!("{head} {{ return n; }}"));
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
    assert_contains(spots, "a field that is not declared");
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
