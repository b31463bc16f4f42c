//! `verify` of methods in WebAssembly, class files, DEX and .NET.

use serde_json::{Value, json};

use crate::apps::{INSTALLED, build, package};
use crate::bench::{Bench, assert_contains};

const XXH32: &str = r"#include <stdint.h>
#include <string.h>
static const uint32_t P1 = 2654435761u, P2 = 2246822519u, P3 = 3266489917u, P4 = 668265263u, P5 = 374761393u;
static uint32_t turn(uint32_t x, int by) { return x << by | x >> (32 - by); }
static uint32_t word(const uint8_t *p) { return p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24; }
uint32_t xxh32(const uint8_t *in, uint32_t n, uint32_t seed) {
    uint32_t at = 0, h = seed + P5;
    if (n >= 16) {
        uint32_t v[4] = {seed + P1 + P2, seed + P2, seed, seed - P1};
        for (; at + 16 <= n; at += 16)
            for (int i = 0; i < 4; i++) v[i] = turn(v[i] + word(in + at + 4 * i) * P2, 13) * P1;
        h = turn(v[0], 1) + turn(v[1], 7) + turn(v[2], 12) + turn(v[3], 18);
    }
    for (h += n; at + 4 <= n; at += 4) h = turn(h + word(in + at) * P3, 17) * P4;
    for (; at < n; at++) h = turn(h + in[at] * P5, 11) * P1;
    h = (h ^ h >> 15) * P2;
    h = (h ^ h >> 13) * P3;
    return h ^ h >> 16;
}";

const JUMP: &str = r#"static int consistentHash(long input, int buckets) {
    if (buckets <= 0) throw new IllegalArgumentException("buckets must be positive: " + buckets);
    long state = input;
    int candidate = 0;
    while (true) {
        state = 2862933555777941757L * state + 1;
        int next = (int) ((candidate + 1) / (((double) ((int) (state >>> 33) + 1)) / 0x1.0p31));
        if (next < 0 || next >= buckets) return candidate;
        candidate = next;
    }
}"#;

const CHECKSUM: &str = r"static uint CalculateChecksum(uint number, uint digits) {
    uint total = 0;
    for (uint at = 0; at < digits; at++) {
        uint digit = number % 10;
        number /= 10;
        total += at % 2 == 0 ? digit * 2 % 10 + digit / 5 : digit;
    }
    return (10 - total % 10) % 10;
}";

/// A method of an original, and a right rebuild of it.
struct Job<'a> {
    bench: &'a Bench,
    original: &'a str,
    function: &'a str,
    file: &'a str,
    source: &'a str,
}

impl Job<'_> {
    #[track_caller]
    fn verify(&self, source: &str, code: i32) -> Value {
        self.bench.write(self.file, source);
        let check = ["verify", "--original", self.original, "--function", self.function, "--rebuild", self.file];
        self.bench.json(&[&check[..], &["--seed", "1", "--count", "5000"]].concat(), code)
    }

    #[track_caller]
    fn is_verified(&self) -> &Self {
        let result = self.verify(self.source, 0);
        assert!(result["planted"]["caught"].as_u64().unwrap() >= 2, "{result}");
        assert_eq!(result["coverage"]["taken"], result["coverage"]["total"]);
        self
    }

    /// The counterexample to the rebuild with one slip in it.
    #[track_caller]
    fn catches(&self, right: &str, wrong: &str) -> Value {
        assert!(self.source.contains(right), "there is no {right}");
        self.verify(&self.source.replace(right, wrong), 1)["counterexample"].take()
    }
}

#[test]
fn xxh32_in_webassembly_is_rebuilt_in_c() {
    let original = package("xxhash-wasm/workerd/xxhash.wasm");
    let job = Job { bench: &Bench::new(), original: &original, function: "xxh32", file: "mine.c", source: XXH32 };
    assert_eq!(job.is_verified().catches("n >= 16", "n > 16")["input"]["p1"], 16);
    job.catches("in[at] * P5", "(int8_t)in[at] * P5");
    assert!(job.catches("h += n;", "h += (uint8_t)n;")["input"]["p1"].as_u64().unwrap() > 255);
}

#[test]
fn guavas_consistent_hash_is_rebuilt_in_java() {
    let function = "Hashing.consistentHash(long,int)";
    let job =
        Job { bench: &Bench::new(), original: "/usr/share/java/guava.jar", function, file: "Mine.java", source: JUMP };
    assert_eq!(job.is_verified().catches("buckets <= 0", "buckets < 0")["input"]["buckets"], 0);
    // Each of these two is wrong only where the generator's top 31 bits are all set.
    job.catches("(int) (state >>> 33)", "(state >>> 33)");
    job.catches("next < 0 || ", "");
}

#[test]
fn keepass_checksum_is_rebuilt_in_c_sharp() {
    let original = format!("{INSTALLED}/keepass/usr/lib/keepass2/KeePass.exe");
    let function = "HmacOtp.CalculateChecksum";
    let job = Job { bench: &Bench::new(), original: &original, function, file: "Mine.cs", source: CHECKSUM };
    assert_eq!(job.is_verified().catches("(10 - total % 10) % 10", "10 - total % 10")["rebuild"]["result"], 10);
    job.catches("at < digits", "at < digits && at < 9");
    job.catches("number /= 10", "number = (uint)((int)number / 10)");
}

#[test]
fn a_method_in_a_dex_file_is_rebuilt_in_java() {
    let bench = Bench::new();
    build(&bench, "unzip -q /usr/share/java/commons-cli.jar '*/Util.class'; dx --output=cli.dex org/*/*/*/Util.class");
    let source = r#"static String rebuild(String text) {
        if (text == null) return null;
        int dashes = text.startsWith("--") ? 2 : text.startsWith("-") ? 1 : 0;
        return dashes == 0 ? text : text.substring(dashes);
    }"#;
    let job = Job { bench: &bench, original: "cli.dex", function: "stripLeadingHyphens", file: "Mine.java", source };
    assert_eq!(job.is_verified().catches("if (text == null) return null;", "")["input"], json!({"p0": null}));
    job.catches(r#"text.startsWith("--") ?"#, r#"text.startsWith("---") ? 3 : text.startsWith("--") ?"#);
    job.catches("substring(dashes)", "substring(dashes).trim()");
}

#[test]
fn objects_arrays_and_exceptions_are_compared() {
    let bench = Bench::new();
    let source = r#"class Tally {
        int total;
        Tally(int start) { total = start; }
        int add(int[] items) {
            if (items.length == 0) throw new IllegalArgumentException("none");
            total += items[0];
            items[0] = 7;
            return items.length;
        }
    }"#;
    bench.write("Tally.java", source);
    bench.shell("javac -g Tally.java; zip -q tally.jar Tally.class");
    let job = Job { bench: &bench, original: "tally.jar", function: "Tally.add", file: "Mine.java", source };
    assert_contains(&job.is_verified().catches("total += items", "total -= items")["original"], "total");
    assert_contains(&job.catches("items[0] = 7;", "")["original"]["changed"], "items");
    assert_eq!(job.catches("none", "empty")["original"]["message"], "none");
    let logging = source.replace("return items", r#"System.setProperty("seen", "yes"); return items"#);
    assert_contains(&job.verify(&logging, 3)["blind_spots"], "System.setProperty");
    let loading = source.replace("total +=", "Tally.class.getClassLoader().getParent(); total +=");
    assert_contains(&job.verify(&loading, 2)["error"], "could load or start the original");
}

#[test]
fn a_method_is_rebuilt_in_another_language() {
    let bench = Bench::new();
    bench.write("a.cs", "class A { static int Count(string text) { int n = 0; foreach (char c in text) if (c == 'q') n += 3; return n; } }");
    bench.shell("mcs -optimize -target:library a.cs");
    for (file, source) in [
        ("mine.py", "def Count(text): return 3 * text.count('q')"),
        ("mine.js", "export const Count = (text) => 3 * (text.split('q').length - 1)"),
    ] {
        let job = Job { bench: &bench, original: "a.dll", function: "A.Count", file, source };
        assert_contains(&job.is_verified().catches("'q'", "'qq'")["input"], "q");
    }
}

#[test]
fn state_that_outlasts_a_call_is_weak() {
    let bench = Bench::new();
    bench.write("a.cs", "class A { static int last; static int F(int x) { last = x; return x * 3; } }");
    bench.shell("mcs -nowarn:414 -target:library a.cs");
    let job = Job { bench: &bench, original: "a.dll", function: "A.F", file: "mine.cs", source: "" };
    assert_contains(&job.verify("static int F(int x) { return x * 3; }", 3)["blind_spots"], "changes A.last");
}

#[test]
fn a_class_that_needs_android_is_checked_where_it_uses_no_static_field() {
    let bench = Bench::new();
    bench.write(
        "A.java",
        "class Build { static int version() { return 30; } }
         class A { static int least = Build.version();
                   static int f(int x) { return x > 20 ? x - 5 : x; } static int f(long x) { return least; } }",
    );
    build(&bench, "javac --release 7 A.java; dx --output=a.dex A.class");
    let source = "static int f(int x) { return x > 20 ? x - 5 : x; }";
    let job = Job { bench: &bench, original: "a.dex", function: "LA;->f(I)I", file: "Mine.java", source };
    job.is_verified();
    let unset = Job { function: "LA;->f(J)I", ..job }.verify("static int f(long x) { return 0; }", 3);
    assert_contains(&unset["blind_spots"], "which is not here");
}

#[test]
fn what_only_the_runtime_tells_apart_is_tried() {
    let bench = Bench::new();
    let source = "class A {
        static bool Digits(string text) { foreach (char c in text) if (!char.IsDigit(c)) return false; return true; }
        static int Times(int x, int y) { return checked(x * y); }
    }";
    bench.write("a.cs", source);
    bench.shell("mcs -optimize -target:library a.cs");
    let job = Job { bench: &bench, original: "a.dll", function: "A.Digits", file: "mine.cs", source };
    assert_eq!(job.catches("!char.IsDigit(c)", "c < '0' || c > '9'")["original"]["result"], true);
    let job = Job { function: "A.Times", ..job };
    assert_eq!(job.catches("checked", "")["original"]["threw"], "OverflowException");
}
