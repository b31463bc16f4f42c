//! What only the linked file shows is checked with no workload.

use super::{inside, rebuild};
use crate::bench::{Bench, assert_contains};

const LIBRARY: &str = r#"
    static __thread int level __attribute__((tls_model("initial-exec"))) = 0x4b;
    static int order;
    __attribute__((constructor(101))) static void first(void) { order = order * 4 + 1; }
    __attribute__((constructor(102))) static void second(void) { order = order * 4 + 2; }
    int tally_level(int more) { return level += more; }
    int tally_order(void) { return order; }"#;

#[test]
fn a_change_that_only_the_linked_file_shows_does_not_pass() {
    let bench = Bench::new();
    bench.write("library.c", LIBRARY);
    bench.write("versions", "TALLY_1 { global: tally_*; local: *; };");
    bench.shell(
        "cc -O2 -shared -fPIC -s library.c -Wl,-soname=libtally.so.1,--version-script=versions -o libtally.so.1",
    );
    let result = rebuild(&bench, "./libtally.so.1", &[]);
    assert_eq!(result["link"]["outcome"], "agrees", "{result}");

    for (file, edit, code, said) in [
        ("src/data.c", r"s/0x4b\b/0x4c/", 1, "the byte 0x4b in the original, and the byte 0x4c"),
        (
            "src/data.c",
            "$ a static __thread long more[3] __attribute__((used));",
            1,
            "thread-local variables is 4 bytes",
        ),
        ("src/data.c", r"/constructors/ s/{\(.*\), \(.*\)}/{\2, \1}/", 1, "list of constructors"),
        ("src/data.c", r"/constructors/ s/{\(.*\), .*}/{\1}/", 1, "list of constructors"),
        ("versions.map", "/tally_order/ d", 1, "the export tally_order@@TALLY_1"),
        ("versions.map", "s/TALLY_1/TALLY_2/", 1, "TALLY_1"),
        ("link_flags.txt", r"s/libtally\.so\.1/libtally.so.2/", 1, "the SONAME is libtally.so.1"),
        ("link_flags.txt", "$ a -l:libnone.so", 2, "`make` fails"),
    ] {
        let path = format!("out/{file}");
        let text = bench.read(&path);
        bench.shell(&format!("sed -i '{edit}' {path}"));
        assert_ne!(bench.read(&path), text, "{edit}");
        let (exit, rechecked) = inside(&bench, &["recheck"]);
        assert_eq!(exit, Some(code), "{edit}: {rechecked}");
        assert_contains(&rechecked["link"]["reason"], said);
        bench.write(&path, text);
    }
    assert_eq!(inside(&bench, &["recheck"]).1["link"]["outcome"], "agrees");
}

#[test]
fn a_name_keeps_its_default_version_beside_an_older_one() {
    let bench = Bench::new();
    let versioned = |name: &str, [old, new]: [&str; 2]| {
        format!(
            r#"__attribute__((symver("{name}@{old}"))) int old_{name}(void) {{ return 1; }}
            __attribute__((symver("{name}@@{new}"))) int new_{name}(void) {{ return 2; }}"#
        )
    };
    let twice = r#"__attribute__((symver("same@A"), symver("same@@B"))) int both(void) { return 3; }"#;
    // Whichever version comes first in the rebuild's script, it is the older of one name.
    bench.write("library.c", versioned("up", ["A", "B"]) + &versioned("down", ["B", "A"]) + twice);
    bench.write("versions", "A { global: up; down; same; local: *; }; B { global: up; down; same; };");
    bench.shell("cc -O2 -shared -fPIC -s library.c -Wl,--version-script=versions -o library.so");
    rebuild(&bench, "./library.so", &[]);
    let exports = |file: &str| bench.shell(&format!("nm -D --defined-only {file} | cut -d' ' -f3 | sort"));
    bench.shell("make -s -C out");
    assert_contains(exports("library.so"), "up@@B");
    assert_eq!(exports("out/build/library.so"), exports("library.so"));
}

#[test]
fn what_is_linked_under_a_name_of_the_originals_must_be_what_is_checked() {
    let bench = Bench::new();
    bench.write(
        "library.c",
        "static long calls;
        static __attribute__((noinline)) int twice(int x) { return x * 0x4b; }
        int api(int x) { calls++; return twice(x) + 1; }
        long count(void) { return calls; }",
    );
    bench.shell("cc -O2 -shared -fPIC -s library.c -o library.so");
    rebuild(&bench, "./library.so", &[]);
    let path = bench.shell("grep -l 'sub_' out/src/*.c").trim().to_owned();
    let text = bench.read(&path);
    let word = |start: &str| text.split([' ', '(', '+', ';']).find(|word| word.starts_with(start)).unwrap();
    let [function, global] = ["sub_", "data_"].map(word);
    let comment = format!("// FUNCTION: LIBRARY 0x{}\n", &function["sub_".len()..]);
    assert_contains(&text, &comment);

    let wrong = text.replace("75", "76");
    let own_counter = text.replace(&format!("{global}++"), "counter++").replacen('\n', "\nstatic long counter;\n", 1);
    for (edited, symbols, name) in [
        (wrong.replace(&comment, ""), String::new(), function),
        (wrong.replace(&comment, &comment.replace("FUNCTION", "LIBRARY")), String::new(), function),
        (
            wrong.replace(&comment, &format!("{comment}i32 decoy(i32 x) {{ return x * 75; }}\n")),
            String::new(),
            function,
        ),
        (own_counter.replace("static long", "long"), format!("counter = 0x{}", &global["data_".len()..]), "counter"),
    ] {
        bench.write(&path, edited);
        bench.write("out/symbols.txt", symbols);
        let (exit, rechecked) = inside(&bench, &["recheck"]);
        assert_eq!(exit, Some(1), "{rechecked}");
        assert_contains(&rechecked["link"]["reason"], &format!("the checks take `{name}`"));
    }
}
