//! Headers as real programs have them: includes, unions, bit fields, strings, and far more than one function needs.

use serde_json::json;

use crate::bench::assert_contains;
use crate::verify_platforms::Check;

const FEW: [&str; 2] = ["--count", "2000"];
const HOST: &str = "cc -fPIC";

/// A library that `cc` builds from `source` and its header. Gives the whole source too.
fn library(cc: &str, header: &str, signature: &str, source: &str) -> (Check, String) {
    let mut check = Check::of("original", "f", signature);
    check.arguments.extend(["--header".into(), "types.h".into()]);
    let source = format!("#include <stdint.h>\n#include <string.h>\n#include \"types.h\"\n{source}");
    check.bench.write("types.h", header);
    check.bench.write("original.c", &source);
    check.bench.shell(&format!("{cc} -O2 -shared -s original.c -o built.so && mv built.so original"));
    (check, source)
}

#[test]
fn bit_fields_are_generated_and_compared_as_each_platform_lays_them_out() {
    let header = "struct Tile { uint8_t kind : 3; int32_t height : 5, : 2; uint32_t seen : 1; uint16_t cost; };";
    let signature = "int f(struct Tile *tile)";
    let source = "int f(struct Tile *tile) { tile->seen = tile->kind; return tile->height + tile->cost; }";
    for cc in [HOST, "i686-w64-mingw32-gcc"] {
        let (check, source) = library(cc, header, signature, source);
        check.verify(&source, &FEW, 0);
        let found = check.wrong(&source, "seen = tile->kind", "seen = tile->kind != 0", &FEW);
        assert_eq!([&found["input"]["tile.kind"], &found["original"]["tile"]["seen"]], [2, 0], "{cc}");
        check.wrong(&source, "return tile->height", "return (tile->height & 31)", &FEW);
    }
}

#[test]
fn each_member_of_a_union_is_generated_and_compared() {
    let header = "struct Value { int32_t tag; union { uint8_t small; uint64_t large; struct { uint16_t x, y; }; }; };";
    let source = "void f(struct Value *v) { if (v->tag) v->large += 5; else v->y = v->small; }";
    let (check, source) = library(HOST, header, "void f(struct Value *v)", source);
    check.verify(&source, &FEW, 0);
    let found = check.wrong(&source, "v->large += 5", "v->large = (uint32_t)v->large + 5", &FEW);
    assert!(found["input"].get("v.large").is_some() && found["input"].get("v.small").is_none(), "{found}");
    check.wrong(&source, "v->y = v->small", "v->x = v->small", &FEW);
}

#[test]
fn a_pointer_in_a_union_is_compared_by_what_it_points_at() {
    let header = "struct Node { int32_t key; }; union Link { struct Node *node; int64_t number; };";
    let signature = "void f(union Link *link, struct Node *a, struct Node *b, int64_t n)";
    let source = format!("{signature} {{ if (n & 1) link->node = a; else if (n & 2) link->number = n; }}");
    let (check, source) = library(HOST, header, signature, &source);
    check.verify(&source, &FEW, 0);
    assert_eq!(check.wrong(&source, "node = a", "node = b", &FEW)["original"]["link"]["node"], "&a");
    check.wrong(&source, "number = n", "number = (int32_t)n", &FEW);
    // Half of a pointer is left behind.
    let source = format!("{signature} {{ link->node = a; memcpy(link, &n, 4); }}");
    let (check, source) = library(HOST, header, signature, &source);
    check.verify(&source, &FEW, 0);
}

#[test]
fn an_array_of_char_holds_a_string() {
    let signature = "size_t f(struct Player *to, const struct Player *restrict from)";
    let source = format!("{signature} {{ strcpy(to->name, from->name); return strlen(to->name); }}");
    let (check, source) = library(HOST, "struct Player { int32_t score; char name[12]; };", signature, &source);
    check.verify(&source, &FEW, 0);
    let found = check.wrong(&source, "return strlen(to->name)", "return strnlen(to->name, 10)", &FEW);
    assert_eq!([&found["original"]["result"], &found["rebuild"]["result"]], [11, 10]);
    check.bench.write("short.jsonl", json!({"from": {"name": "Wumpus eats"}}).to_string());
    let given = check.run("rebuild.c", &["--cases", "short.jsonl", "--no-generate"]).exits(1).json();
    assert_eq!(given["counterexample"]["original"]["result"], 11);
}

#[test]
fn includes_are_followed_and_a_check_goes_stale_with_them() {
    let header =
        "#include <zlib.h>\n#include \"parts/sizes.h\"\nstruct Job { uLong sums[SUMS]; uInt next : NEXT_BITS; };";
    let source = "uLong f(const struct Job *job) { return job->sums[job->next] + limit; } int limit;";
    let check = Check::new(&["--original", "original", "--function", "f", "--header", "types.h"]);
    let with = ["--signature", "uLong f(const struct Job *job)", "--count", "500"];
    let sizes = "#pragma once\n#define NEXT_BITS 2\n#define POWER(n) (1 << (n))\nenum { SUMS = POWER(NEXT_BITS) };\nextern int limit;\n";
    let source = format!("#include \"types.h\"\n{source}");
    check.bench.write("types.h", header);
    check.bench.write("parts/sizes.h", sizes);
    check.bench.write("original.c", &source);
    check.bench.shell("cc -O2 -shared -fPIC -s original.c -o original");
    check.wrong(&source, "[job->next]", "[job->next & 1]", &with);
    check.wrong(&source, "+ limit", "", &with);
    check.verify(&source, &[&with[..], &["--save", "job", "--seconds", "0.1"]].concat(), 0);
    check.bench.write("parts/sizes.h", format!("{sizes}struct Unused;\n"));
    assert_contains(check.bench.run(&["status"]).exits(0).stdout, "header");

    check.bench.run(&["annotate", "original", "--import", "types.h"]).exits(0);
    check.bench.shell("rm -r types.h parts");
    check.bench.run(&["annotate", "original", "f", "--type", "uLong f(struct Job *job)"]).exits(0);
    assert_contains(check.bench.run(&["decompile", "original", "f"]).exits(0).stdout, "job->sums");
}

#[test]
fn zlibs_own_header_serves_as_it_is() {
    let mut check = Check::of("libz.so.1", "compressBound", "uLong compressBound(uLong length)");
    check.arguments.extend(["--header".into(), "/usr/include/zlib.h".into()]);
    let source = "unsigned long compressBound(unsigned long n) { return n + (n >> 12) + (n >> 14) + (n >> 25) + 13; }";
    check.verify(source, &FEW, 0);
    check.wrong(source, "n >> 25", "n >> 26", &FEW);
}

#[test]
fn a_signature_may_end_in_dots_and_is_weak_if_more_arguments_are_read() {
    let check = Check::of("original", "f", "int f(int n, ...)");
    let source = "#include <stdarg.h>
        int f(int n, ...) { va_list rest; va_start(rest, n); return n * 3 + (n == 1 ? va_arg(rest, int) : 0); }";
    check.bench.write("original.c", source);
    check.bench.shell("cc -O2 -shared -fPIC -s original.c -o original");
    assert_contains(&check.verify(source, &FEW, 3)["blind_spots"], "reads an argument");
    check.wrong(source, "n * 3", "n * 2", &FEW);
}

#[test]
fn an_allocation_fails_and_a_rebuild_must_cope_as_the_original_does() {
    let check = Check::of("original", "f", "int f(const char *text)");
    let source = "#include <stdlib.h>\n#include <string.h>
        int f(const char *text) {
            char *first = strdup(text);
            if (!first) return -7;
            char *second = strdup(first);
            if (!second) { free(first); return -8; }
            int result = *second * 3;
            free(second), free(first);
            return result;
        }";
    check.bench.write("original.c", source);
    check.bench.shell("cc -O2 -fno-builtin -shared -fPIC -s original.c -o original");
    check.verify(source, &FEW, 0);
    let found = check.wrong(source, "if (!second) { free(first); return -8; }", "", &FEW);
    assert_eq!(found["input"], json!({"text": "", "(malloc fails)": 2}));
    assert_eq!(check.wrong(source, "return -7", "return -1", &FEW)["original"]["result"], -7);
    assert_contains(&check.wrong(source, "{ free(first); return", "{ return", &FEW)["rebuild"], "leak");
    let frugal = "int f(const char *text) { return *text * 3; }";
    assert_contains(&check.verify(frugal, &FEW, 3)["blind_spots"], "when an allocation fails");
    check.bench.write("f.py", "def f(text):\n    return 3 * int.from_bytes(text[:1], 'little', signed=True)\n");
    check.run("f.py", &["--count", "300"]).exits(3);

    // An original that does not look is not held against a rebuild that needs no memory.
    check.bench.write("original.c", source.replace("if (!first)", "if (0)").replace("if (!second)", "if (0)"));
    check.bench.shell("cc -O2 -fno-builtin -shared -fPIC -s original.c -o original");
    check.verify(frugal, &FEW, 0);
}

/// A game with far more state than the search may vary at once, of which `f` uses little.
fn game(cc: &str) -> (Check, String) {
    let others: String = (0..40).map(|number| format!(", other{number}")).collect();
    let rooms = "struct Room cave[12], map[3000];";
    let numbers = format!("int32_t arrows, here{others}, *unmeasured;");
    let header = format!(
        "struct Room {{ int32_t pit, bat, wumpus; }}; extern {rooms} extern {numbers} int32_t *roll(int32_t sides);"
    );
    let f =
        "int f(void) { uint32_t room = here - 1; if (room < 12 && cave[room].bat == 77) arrows ^= 6; return arrows; }";
    let (check, _) =
        library(cc, &header, "int f(void)", &format!("{rooms} {numbers} int32_t *roll(int32_t n) {{ return 0; }} {f}"));
    (check, format!("#include <stdint.h>\n#include \"types.h\"\n{f}"))
}

#[test]
fn only_the_globals_that_the_original_reaches_are_searched_and_the_rest_are_still_watched() {
    let (check, source) = game(HOST);
    assert_contains(&check.verify(&source, &FEW, 0)["limitations"], "does not reach 43 of the globals and stubs");
    let found = check.wrong(&source, "arrows ^= 6", "arrows ^= 7", &FEW);
    assert!(found["input"].get("other3").is_none(), "{found}");
    check
        .bench
        .write("whole.jsonl", json!({"here": 2, "cave[1].bat": 77, "other3": 9, "map": [{"pit": 1}]}).to_string());
    let arguments: Vec<&str> = check.arguments.iter().map(String::as_str).collect();
    let given = ["verify", "--rebuild", "rebuild.c", "--cases", "whole.jsonl", "--no-generate"];
    let text = check.bench.run(&[&given[..], &arguments].concat()).exits(1).stdout;
    assert_contains(&text, "original   {\"result\":6,\"arrows\":6}\n  rebuild    {\"result\":7,\"arrows\":7}\n");

    check.wrong(&source, "return arrows", "return arrows + other7 - other8", &FEW);
    let found = check.wrong(&source, "return arrows", "map[2000].bat = 1; return arrows", &FEW);
    assert_eq!(found["rebuild"]["map"]["changed at byte"], 24004);
    assert_eq!(
        check.wrong(&source, "return arrows", "roll(6); return arrows", &FEW)["rebuild"]["calls"][0]["sides"],
        6
    );
}

#[test]
fn what_the_original_reaches_is_found_on_other_platforms() {
    for cc in ["cc -m32 -fPIC", "i686-w64-mingw32-gcc", "clang --target=aarch64-linux-gnu -fuse-ld=lld -fPIC"] {
        let (check, source) = game(cc);
        let found = check.wrong(&source, "arrows ^= 6", "arrows ^= 7", &FEW);
        assert!(found["input"].get("cave[11].bat").is_some() && found["input"].get("map[0].bat").is_none(), "{cc}");
    }
}
