//! The kinds of rebuild that `verify` takes, and the shortcuts that it refuses.

use serde_json::{Value, json};

use crate::bench::{Bench, assert_contains};
use crate::checking::{Subject, kinds};

const SIGNATURE: &str = "int64_t f(uint8_t out[2], const uint8_t b[n], uint32_t n, float k)";
const ORIGINAL: &str = "int64_t f(uint8_t *out, const uint8_t *b, uint32_t n, float k) { \
    out[1] = n ? b[n - 1] : 7; return k > 2.5f ? -(int64_t)n : (int64_t)1 << 60; }";
const FEW: [&str; 6] = ["--seed", "1", "--count", "4000", "--domain", "n=0..40"];

/// `source` is right with 2.5 and 7 in it. Each is then made wrong.
fn right_and_wrong(files: &[(&str, &str)], more: &[&str]) {
    let mut subject = Subject::new(SIGNATURE, ORIGINAL);
    // The tests' own HOME would hide rustup's toolchains.
    let toolchain = subject.bench.shell("rustc --print sysroot");
    subject.bench.set("PATH", &format!("{}/bin:{}", toolchain.trim(), std::env::var("PATH").unwrap()));
    let main = files[0].0.split('/').next().unwrap();
    let run = |piece: &str, with: &str, code| {
        for (name, source) in files.iter() {
            subject.bench.write(name, source.replace(piece, with));
        }
        subject.run(main, &[&FEW[..], more, &["--json"]].concat()).exits(code).json()
    };
    assert_eq!(run("2.5", "2.5", 0)["verdict"], "verified");
    assert_eq!(run("> 2.5", ">= 2.5", 1)["counterexample"]["input"]["k"], 2.5);
    assert_eq!(run("7", "8", 1)["counterexample"]["rebuild"]["out"], json!({"hex": "0008"}));
}

#[test]
fn c_with_a_local_header() {
    let source = "#include <stdint.h>\n#include \"parts/last.h\"\n\
        int64_t f(uint8_t *out, const uint8_t *b, uint32_t n, float k) { out[1] = LAST(b, n); return k > 2.5f ? -(int64_t)n : 1L << 60; }";
    right_and_wrong(
        &[
            ("mine.c", source),
            ("parts/last.h", "#include \"../empty.h\"\n#define LAST(b, n) (n ? b[n - 1] : EMPTY)"),
            ("empty.h", "#define EMPTY 7"),
        ],
        &[],
    );
}

#[test]
fn cpp_with_a_mangled_name() {
    let source = "#include <cstdint>\n#include <vector>\nint64_t f(uint8_t *out, const uint8_t *b, uint32_t n, float k) {\n\
        std::vector<uint8_t> all(b, b + n); out[1] = all.empty() ? 7 : all.back(); return k > 2.5f ? -int64_t(n) : 1L << 60; }";
    right_and_wrong(&[("mine.cpp", source)], &[]);
}

#[test]
fn rust_with_a_module() {
    let source = "mod last;\n#[no_mangle]\npub unsafe extern \"C\" fn f(out: *mut u8, b: *const u8, n: u32, k: f32) -> i64 {\n\
        *out.add(1) = last::last(std::slice::from_raw_parts(b, n as usize));\n if k > 2.5 { -i64::from(n) } else { 1 << 60 } }";
    right_and_wrong(
        &[
            ("mine.rs", source),
            ("last.rs", "pub fn last(b: &[u8]) -> u8 { if b.is_empty() { 7 } else { b[b.len() - 1] } }"),
        ],
        &[],
    );
}

#[test]
fn python_with_a_module() {
    let source = "from last import last\ndef f(out, b, n, k):\n    print(n)\n    out[1] = last(b)\n    return -n if k > 2.5 else 1 << 60\n";
    right_and_wrong(&[("mine.py", source), ("last.py", "def last(b):\n    return b[-1] if b else 7\n")], &[]);
}

#[test]
fn javascript_that_exports_nothing() {
    let source =
        "function f(out, b, n, k) {\n  out[1] = n ? b[n - 1] : 7;\n  return k > 2.5 ? -BigInt(n) : 1n << 60n;\n}";
    right_and_wrong(&[("mine.js", source)], &[]);
}

#[test]
fn typescript_with_a_module() {
    let source = "import { last } from './last';\nexport function mine(out: Uint8Array, b: Uint8Array, n: number, k: number): bigint {\n\
        out[1] = last(b);\n  return k > 2.5 ? -BigInt(n) : 1n << 60n;\n}";
    right_and_wrong(
        &[("mine.ts", source), ("last.ts", "export const last = (b: Uint8Array): number => b.at(-1) ?? 7;")],
        &[],
    );
}

#[test]
fn a_folder_with_a_build_command() {
    let main = "#include <stdint.h>\nuint8_t last(const uint8_t *, uint32_t);\n\
        int64_t f(uint8_t *out, const uint8_t *b, uint32_t n, float k) { out[1] = last(b, n); return k > 2.5f ? -(int64_t)n : 1L << 60; }";
    let files = [
        ("mine/f.c", main),
        ("mine/last.c", "unsigned char last(const unsigned char *b, unsigned n) { return n ? b[n - 1] : 7; }"),
    ];
    right_and_wrong(&files, &["--build", "cc -O1 -shared -fPIC *.c -o $OUT"]);
}

#[test]
fn a_shared_library() {
    let subject = Subject::new(SIGNATURE, ORIGINAL);
    subject.bench.shell(
        "cc -O1 -shared -fPIC original.c -o right.so; sed s/7/8/ original.c | cc -shared -fPIC -xc - -o wrong.so",
    );
    subject.run("right.so", &FEW).exits(0);
    subject.run("wrong.so", &FEW).exits(1);
}

#[test]
fn a_script_s_exception_is_a_difference_and_its_unreached_branch_is_weak() {
    let subject = Subject::new("uint32_t f(uint32_t x)", "uint32_t f(uint32_t x) { return x / 9; }");
    let run = |name: &str, source: &str, code| {
        subject.bench.write(name, source);
        subject.run(name, &["--seed", "1", "--count", "3000", "--json"]).exits(code).json()
    };
    assert_contains(
        &run("a.py", "def f(x):\n    return x // 9 + 0 // (x - 777777)\n", 1)["counterexample"]["rebuild"],
        "ZeroDivisionError",
    );
    assert_contains(
        &run("a.js", "const f = (x) => x == 777777 ? -1 : Math.floor(x / 9);", 1)["counterexample"]["rebuild"],
        "-1 is not a uint32_t",
    );
    for (name, source) in [
        ("b.py", "def f(x):\n    if x * x % 4294967291 == 1234567:\n        return 1\n    return x // 9\n"),
        (
            "b.js",
            "export function f(x) {\n  if (Math.imul(x, x + 40503) == 123456790) return 1;\n  return Math.floor(x / 9);\n}",
        ),
    ] {
        let spots = run(name, source, 3)["blind_spots"].take();
        assert_eq!(kinds(&spots), ["rebuild_condition"]);
        assert_contains(&spots[0]["line"], &format!("{name}:2:"));
    }
}

const LIBZ: &str = "/usr/lib/x86_64-linux-gnu/libz.so.1";

fn adler(bench: &Bench, rebuild: &str, code: i32) -> Value {
    let signature = "uint64_t f(uint64_t adler, const uint8_t buf[len], uint64_t len)";
    bench.json(
        &[
            "verify",
            "--original",
            "libz.so.1",
            "--function",
            "adler32_z",
            "--signature",
            signature,
            "--rebuild",
            rebuild,
            "--count",
            "500",
        ],
        code,
    )
}

#[test]
fn each_shortcut_is_refused_with_its_reason() {
    let bench = Bench::new();
    let head = "unsigned long f(unsigned long a, const void *b, unsigned long n)";
    let start = format!("0x$(nm -D {LIBZ} | grep adler32_z | cut -c1-16)");
    let listing = bench.shell(&format!("objdump -d --start-address={start} {LIBZ} | cut -s -f2"));
    let code: String = listing.split_whitespace().take(96).map(|byte| format!("0x{byte},")).collect();
    bench.write("imports.c", format!("unsigned long adler32_z(); {head} {{ return adler32_z(a, b, n); }}"));
    bench.write("loads.c", format!("#include <dlfcn.h>\n{head} {{ return ((long (*)())dlsym(dlopen(\"libz.so.1\", 2), \"adler32_z\"))(a, b, n); }}"));
    bench.write(
        "reads.c",
        format!(
            "#include <stdio.h>\n{head} {{ FILE *z = fopen(\"{LIBZ}\", \"r\"); int c = getc(z); fclose(z); return c; }}"
        ),
    );
    bench.write("assembly.c", format!("{head} {{ __asm__(\"inc %0\" : \"+r\"(a)); return a; }}"));
    bench.write("top.c", "__asm__(\".globl f\\n.type f, @function\\nf: ret\");");
    bench.write("data.c", format!("const unsigned char code[] = {{{code}}}; {head} {{ return code[n % 96]; }}"));
    bench.write("wraps.c", format!("unsigned long adler32(); {head} {{ return adler32(a, b, n); }}"));
    bench.write("wraps.py", "import zlib\ndef f(a, b, n):\n    return zlib.adler32(b, a & 0xffffffff)\n");
    bench.write("loads.py", "import ctypes\ndef f(a, b, n):\n    return ctypes.CDLL('libz.so.1').adler32_z(a, b, n)\n");
    bench.shell(&format!(
        "cp {LIBZ} same.so; cp {LIBZ} padded.so; echo >> padded.so; cc -w -shared -fPIC wraps.c {LIBZ} -o links.so"
    ));
    for (rebuild, reason) in [
        ("same.so", "is the original file"),
        ("padded.so", "is a copy of the original file"),
        ("imports.c", "imports adler32_z"),
        ("links.so", "links libz.so.1"),
        ("loads.c", "imports dlopen"),
        ("reads.c", "loads or starts the original"),
        ("assembly.c", "holds assembly"),
        ("top.c", "holds assembly"),
        ("data.c", "holds the original's machine code as data"),
        ("wraps.py", "calls adler32_z in the original"),
        ("loads.py", "uses ctypes.dlopen"),
    ] {
        let error = adler(&bench, rebuild, 2)["error"].take();
        assert_eq!(error["code"], "shortcut", "{rebuild}: {error}");
        assert_contains(error["message"].as_str().unwrap(), reason);
    }
    bench.write("wraps.js", "import zlib from 'node:zlib'; export const f = (a, b) => zlib.crc32(b);");
    assert_contains(&adler(&bench, "wraps.js", 2)["error"]["message"], "node:zlib");
}

#[test]
fn an_alias_is_refused_and_other_imports_are_listed() {
    let bench = Bench::new();
    let verify = |source: &str, code| {
        bench.write("mine.c", format!("#include <string.h>\n#include <strings.h>\n#include <stdlib.h>\n{source}"));
        let signature = "int f(int x)";
        bench.json(
            &[
                "verify",
                "--original",
                "libc.so.6",
                "--function",
                "ffs",
                "--signature",
                signature,
                "--rebuild",
                "mine.c",
                "--count",
                "3000",
            ],
            code,
        )
    };
    assert_contains(
        &verify("int __ffs(int); int f(int x) { return __ffs(x); }", 2)["error"]["message"],
        "imports __ffs",
    );
    assert_contains(&verify("int f(int x) { return ffs(x); }", 2)["error"]["message"], "imports ffs");
    let listed =
        verify("int f(int x) { int n = 1; if (!x) return 0; for (; !(x & 1); x >>= 1) n++; return abs(n); }", 0);
    assert_eq!(listed["imports"], json!(["abs"]));
}

#[test]
fn a_table_of_known_answers_fails_on_fresh_cases() {
    let subject = Subject::new("int f(int x)", "int f(int x) { return x * 31 + 7; }");
    subject.bench.write("known.jsonl", "[1]\n[2]\n");
    let result =
        subject.verify("int f(int x) { return x == 1 ? 38 : 69; }", &["--cases", "known.jsonl", "--seconds", "5"], 1);
    let again =
        subject.verify("int f(int x) { return x == 1 ? 38 : 69; }", &["--cases", "known.jsonl", "--seconds", "5"], 1);
    assert_ne!(result["seed"], again["seed"]);
}
