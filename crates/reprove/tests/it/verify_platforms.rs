//! Originals for other platforms: i386 ELF, PE32, PE32+ and AArch64.

use serde_json::{Value, json};

use crate::bench::{Bench, Ran, assert_contains};
use crate::checking::kinds;

const ADLER: &str = include_str!("../../../../examples/native/adler32.c");
const ADLER_SIGNATURE: &str = "uint32_t f(uint32_t adler, const uint8_t buf[len], uint32_t len)";

/// A check whose rebuild is given as text.
pub struct Check {
    pub bench: Bench,
    pub arguments: Vec<String>,
}

impl Check {
    pub fn new(arguments: &[&str]) -> Check {
        Check { bench: Bench::new(), arguments: arguments.iter().map(|word| word.to_string()).collect() }
    }

    pub fn of(original: &str, function: &str, signature: &str) -> Check {
        Check::new(&["--original", original, "--function", function, "--signature", signature])
    }

    /// Verifies a file that is already there.
    pub fn run(&self, rebuild: &str, more: &[&str]) -> Ran {
        let own = self.arguments.iter().map(String::as_str);
        let count = ["--count", "8000"].into_iter().filter(|_| !more.contains(&"--count"));
        let head = ["--json", "verify", "--seed", "1", "--rebuild", rebuild].into_iter();
        self.bench.run(&head.chain(own).chain(count).chain(more.iter().copied()).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn verify(&self, source: &str, more: &[&str], code: i32) -> Value {
        self.bench.write("rebuild.c", source);
        self.run("rebuild.c", more).exits(code).json()
    }

    /// Verifies the source with one piece replaced, and gives the counterexample.
    #[track_caller]
    pub fn wrong(&self, source: &str, piece: &str, with: &str, more: &[&str]) -> Value {
        assert_eq!(source.matches(piece).count(), 1, "{piece}");
        self.verify(&source.replace(piece, with), more, 1)["counterexample"].take()
    }
}

/// The result of each command in an example.
fn example(name: &str, count: &str) -> Vec<Value> {
    let printed = Bench::new().example(name, &["--json", "--seed", "1", "--count", count]);
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}

#[test]
fn the_example_of_a_library_function_is_verified() {
    let result = &example("library-function", "30000")[0];
    assert_eq!((&result["function"], &result["verdict"]), (&json!("adler32_z"), &json!("verified")));
}

#[test]
fn the_examples_of_i386_zlib_a_game_and_gdbm_show_no_difference() {
    let [zlib, game, gdbm] = &example("native", "8000")[..] else { panic!("there are three examples") };
    assert_eq!([zlib, game, gdbm].map(|it| it["verdict"].as_str().unwrap()), ["verified", "verified", "weak"]);
    assert_contains(&zlib["fingerprint"]["executor"], "i386 ELF");
    assert_eq!(game["coverage"], json!({"taken": 16, "total": 16}));
    assert!(gdbm["coverage"]["taken"].as_u64().unwrap() > 250 && gdbm["planted"]["caught"].as_u64().unwrap() > 200);
    assert_contains(&gdbm["limitations"], "gdbm_delete");
}

fn wrong_rebuilds_of_adler32_differ(original: &str) -> Check {
    let check = Check::of(original, "adler32", ADLER_SIGNATURE);
    assert_eq!(check.wrong(ADLER, "if (low >= 65521)", "if (low > 65521)", &[])["input"]["len"], 1);
    check.wrong(ADLER, "(low + buf[i])", "(low + (buf[i] == 0xff && i == 16 ? 0 : buf[i]))", &[]);
    assert_eq!(check.wrong(ADLER, "return low % 65521 |", "return low |", &[])["input"]["len"], 0);
    check
}

#[test]
fn wrong_rebuilds_of_zlib_for_i386_differ_and_a_rebuild_may_be_a_script() {
    let check = wrong_rebuilds_of_adler32_differ("/usr/lib32/libz.so.1");
    check.bench.write("adler.py", "def adler32(adler, buf, size):\n    return adler\n");
    check.run("adler.py", &[]).exits(1);
}

#[test]
fn zlib_for_32_and_64_bit_windows_differs_only_from_wrong_rebuilds() {
    for processor in ["i686", "x86_64"] {
        let check = wrong_rebuilds_of_adler32_differ(&format!("/usr/{processor}-w64-mingw32/lib/zlib1.dll"));
        // Its compiler left a second test of the length, which the solver shows dead.
        let result = check.verify(ADLER, &[], 0);
        assert_eq!(result["coverage"], json!({"taken": 82, "total": 82}));
        assert!(result["planted"]["caught"].as_u64().unwrap() > 100);
        assert!(kinds(&result["excused"]).contains(&"signature"), "{result}");
    }
}

#[test]
fn faults_are_planted_in_a_table_of_pointers() {
    let source = r#"const char *zError(int code) {
        static const char *const texts[] = {"need dictionary", "stream end", "", "file error", "stream error"};
        return texts[2 - code];
    }"#;
    let check = Check::of("/usr/lib32/libz.so.1", "zError", "const char *f(int code)");
    check.bench.write("ends.jsonl", "[2]\n[1]\n[-2]\n");
    let result = check.verify(source, &["--cases", "ends.jsonl", "--no-generate"], 3);
    assert_contains(&result["blind_spots"], "with the table entry at");
}

#[test]
fn the_c_library_for_aarch64_is_verified_under_qemu() {
    let source = "long a64l(const char *s) {
        unsigned sum = 0;
        for (int i = 0; i < 6; i++) {
            int c = s[i], digit;
            if (c >= '.' && c <= '9') digit = c - '.';
            else if (c >= 'A' && c <= 'Z') digit = c - 'A' + 12;
            else if (c >= 'a' && c <= 'z') digit = c - 'a' + 38;
            else break;
            sum |= (unsigned)digit << 6 * i;
        }
        return sum;
    }";
    let check = Check::of("/usr/aarch64-linux-gnu/lib/libc.so.6", "a64l", "long f(const char *s)");
    let result = check.verify(source, &["--cross"], 0);
    assert_contains(&result["fingerprint"]["executor"], "qemu-aarch64 version");
    assert_eq!(result["coverage"], json!({"taken": 6, "total": 6}));
    assert_eq!(check.wrong(source, "c <= 'z'", "c < 'z'", &[])["input"]["s"], "z");
    check.wrong(source, "i < 6", "i < 5", &[]);
    check.wrong(source, "return sum", "return (int)sum", &[]);
}

#[test]
fn every_convention_is_called_and_the_wrong_one_is_named() {
    let body = "(int a, int b, double c, short d) { return a > 77 ? a * 3u - b : c > 2 ? d : b; }";
    let names = ["cdecl", "stdcall", "fastcall", "thiscall"];
    let exported: String = names.iter().map(|it| format!("__declspec(dllexport) int __{it} by_{it}{body}\n")).collect();
    let mut check = Check::new(&[]);
    check.bench.write("all.c", exported);
    check.bench.shell("i686-w64-mingw32-gcc -O2 -shared -s -Wl,--kill-at all.c -o 32.dll; x86_64-w64-mingw32-gcc -O2 -shared -s all.c -o 64.dll");
    let mut aim = |file: &str, name: &str, convention: &str, code| {
        let signature = format!("int __{convention} f(int a, int b, double c, short d)");
        check.arguments = Check::of(file, &format!("by_{name}"), &signature).arguments;
        check.verify(&format!("int f{body}"), &["--count", "3000"], code)
    };
    for name in names {
        aim("32.dll", name, name, 0);
    }
    aim("64.dll", "cdecl", "cdecl", 0);
    assert_contains(aim("32.dll", "stdcall", "cdecl", 2), "takes 20 bytes of arguments off the stack");
}

#[test]
fn the_check_sets_the_x87_control_word() {
    let check = Check::of("x87.dll", "f", "double f(double a, double b)");
    check.bench.write("x87.c", "__declspec(dllexport) double f(double a, double b) { return a * b + a; }");
    check.bench.shell("i686-w64-mingw32-gcc -O2 -shared -s x87.c -o x87.dll");
    let doubles = "double f(double a, double b) { return a * b + a; }";
    let bounds = ["--domain", "a=1..9", "--domain", "b=1..9"];
    let with = |precision| [&bounds[..], &["--x87", precision]].concat();
    check.verify(doubles, &bounds, 0);
    check.verify(doubles, &with("single"), 1);
    check.verify(doubles, &with("extended"), 1);
    check.verify(doubles, &[&with("0x7f")[..], &["--cross"]].concat(), 0);
}

#[test]
fn a_jump_table_and_its_constants_are_measured_on_each_processor() {
    let source = "static const short table[4] = {3, 50, 700, 9000};
    unsigned f(unsigned op, unsigned x) {
        switch (op) {
        case 0: return x + 11; case 1: return x * 5; case 2: return x ^ 0x70; case 3: return table[x & 3];
        case 4: return x >> 3; case 5: return ~x; default: return 1;
        }
    }";
    let check = Check::of("original", "f", "uint32_t f(uint32_t op, uint32_t x)");
    check.bench.write("original.c", source);
    check.bench.write("few.jsonl", "[0, 1]\n[9, 1]\n");
    for cc in [
        "cc -m32 -fPIC",
        "clang --target=aarch64-linux-gnu -fuse-ld=lld -fPIC",
        "i686-w64-mingw32-gcc",
        "x86_64-w64-mingw32-gcc",
    ] {
        check.bench.shell(&format!("{cc} -O2 -shared -s original.c -o built.so && mv built.so original"));
        let result = check.verify(source, &["--count", "2000"], 0);
        assert_eq!(result["coverage"], json!({"taken": 8, "total": 8}), "{cc}");
        let result = check.verify(source, &["--cases", "few.jsonl", "--no-generate"], 3);
        assert_contains(&result["blind_spots"], "the jump never went to");
    }
}

#[test]
fn an_entry_that_no_case_reads_is_a_blind_spot_in_a_table_that_holds_pointers() {
    let source = r#"static const struct { const char *name; int cost; } wares[4] = {{"a", 3}, {"b", 5}, {"c", 8}, {"d", 9}};
        int spare;
        int f(unsigned which) { return wares[which & 3].cost; }"#;
    let check = Check::of("original.so", "f", "int f(unsigned which)");
    check.bench.write("original.c", source);
    check.bench.shell("cc -O2 -shared -fPIC -s original.c -o original.so");
    check.bench.write("some.jsonl", "[0]\n[1]\n[2]\n");
    check.bench.write("all.jsonl", "[0]\n[1]\n[2]\n[3]\n");
    for declared in ["struct Unused", "extern int spare"] {
        let with = |cases| ["--declare", declared, "--no-generate", "--cases", cases];
        check.verify(source, &with("all.jsonl"), 0);
        assert_contains(&check.verify(&source.replace('9', "7"), &with("some.jsonl"), 3)["blind_spots"], "changed");
    }
}

#[test]
fn x87_code_does_not_differ_from_its_own_source() {
    let source = "float f(float a, float b) { float product = a * b; return (product + a) / 3; }";
    let check = Check::of("original.so", "f", "float f(float a, float b)");
    let few = ["--count", "1000"];
    check.bench.write("original.c", source);
    check.bench.shell("cc -m32 -O2 -shared -fPIC -s original.c -o original.so");
    assert_contains(&check.verify(source, &few, 3)["blind_spots"], "--cross");
    check.verify(source, &["--count", "1000", "--cross"], 0);
    check.wrong(source, "+ a", "+ b", &few);
    check.wrong(source, "/ 3", "/ 3.001f", &few);

    // The x87 compares the whole integer, and SSE the float nearest to it.
    let source = "int f(int a, float b) { return a > b; }";
    let check = Check::of("original.so", "f", "int f(int a, float b)");
    check.bench.write("original.c", source);
    check.bench.write("wide.jsonl", "[16777217, 16777216]\n");
    check.bench.shell("cc -m32 -O2 -shared -fPIC -s original.c -o original.so");
    assert_contains(&check.verify(source, &["--count", "1000", "--cases", "wide.jsonl"], 3)["blind_spots"], "--cross");
    check.wrong(source, "a > b", "a >= b", &few);
}

#[test]
fn leaks_and_thread_locals_count_on_other_processors() {
    let source = "#include <stdlib.h>\nint f(int a) { int *volatile cell = malloc(4); *cell = a; a = *cell; free(cell); return a; }";
    let check = Check::of("original.so", "f", "int f(int a)");
    let few = ["--count", "200"];
    check.bench.write("original.c", source);
    check.bench.write("local.c", "static __thread volatile int last; int f(int a) { return last = a; }");
    for cc in ["cc -m32", "clang --target=aarch64-linux-gnu -fuse-ld=lld"] {
        check.bench.shell(&format!("{cc} -O2 -shared -fPIC -s original.c -o original.so"));
        check.verify(source, &few, 0);
        assert_eq!(check.wrong(source, "free(cell);", "", &few)["rebuild"]["it also"], "leaked 4 bytes");
        check.bench.shell(&format!("{cc} -O2 -shared -fPIC -ftls-model=initial-exec -s local.c -o original.so"));
        assert_contains(&check.verify(source, &few, 3)["blind_spots"], "thread-local");
    }
}

#[test]
fn a_go_function_is_refused() {
    let check = Check::of("original", "main.triple", "int64_t f(int64_t a)");
    let program = "package main\n//go:noinline\nfunc triple(a int64) int64 { return a * 3 }\nfunc main() { println(triple(2)) }\n";
    check.bench.write("main.go", program);
    check.bench.shell("GOCACHE=$PWD/cache go build -o original main.go");
    assert_contains(check.verify("long f(long a) { return a * 3ul; }", &[], 2), "is a Go function");
}

#[test]
fn a_function_with_no_name_is_rebuilt_to_its_signature() {
    let bench = Bench::new();
    bench.write(
        "original.c",
        "static __attribute__((noipa)) int mix(int a, int b) { return a ^ ~b; } int main(int n) { return !mix(n, 5); }",
    );
    bench.shell("cc -O2 -w original.c -o named && strip named -o original");
    let address = bench.json(&["functions", "named", "--match", "mix"], 0)["functions"][0]["address"].take();
    let signature = "int f(int a, int b)";
    let rebuild =
        ["rebuild", "original", address.as_str().unwrap(), "--signature", signature, "--seed", "1", "--count", "200"];
    assert_eq!(bench.json(&rebuild, 0)["verdict"], "verified");
}
