//! `rebuild` of a whole file.

mod decompiled;
mod link;
mod naming;
mod structs;
mod system;

use serde_json::Value;

use crate::bench::{Bench, assert_contains};

const VERSIONS: &str = "TALLY_1 { global: tally_*; local: *; }; TALLY_2 { global: tally_scale; } TALLY_1;";
const CLIENT_SAYS: &str = "0 1 21 21 24690 20\n";

/// The project, of which some functions may be weak and none differs.
#[track_caller]
fn rebuild(bench: &Bench, target: &str, more: &[&str]) -> Value {
    let ran = bench.run(&[&["--json", "rebuild", target, "--out", "out"], more].concat());
    assert!(matches!(ran.code, Some(0 | 3)), "{ran:?}");
    ran.json()
}

/// Runs reprove in the project, and gives its exit code and its answer.
fn inside(bench: &Bench, arguments: &[&str]) -> (Option<i32>, Value) {
    let output = bench.command(arguments).arg("--json").current_dir(bench.path("out")).output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

fn library() -> Bench {
    let bench = Bench::new();
    bench.write("library.c", include_str!("library.c"));
    bench.write("client.c", include_str!("client.c"));
    bench.write("versions", VERSIONS);
    bench.shell(
        "cc -O2 -shared -fPIC -s library.c -Wl,-soname=libtally.so.1,--version-script=versions -o libtally.so.1
         cc client.c ./libtally.so.1 -o client",
    );
    bench
}

#[track_caller]
fn program_does_the_same(cc: &str, runner: &str) {
    let bench = Bench::new();
    bench.write("program.c", include_str!("program.c"));
    bench.shell(&format!("{cc} -s program.c -o program"));
    let result = rebuild(&bench, "./program", &[]);
    assert_eq!(result["incomplete"], Value::Array(Vec::new()));
    assert!(result["proved"].as_u64().unwrap() >= 5, "{result}");
    bench.shell("grep -q __atomic_ out/src/*.c");
    let run = |file: &str| bench.shell(&format!("{runner} {file} nan 0.5 -2147483648 7 1e9 33 2 || echo exit $?"));
    let expected = run("./program");
    assert!(expected.ends_with("14756 41\nexit 8\n"), "{expected}");
    bench.shell("rm program && make -s -C out");
    assert_eq!(run("out/build/program"), expected);
}

#[test]
fn a_program_does_the_same() {
    program_does_the_same("cc -O2", "");
}

#[test]
fn an_unoptimised_program_at_fixed_addresses_does_the_same() {
    program_does_the_same("cc -O0 -fno-pic -no-pie", "");
}

#[test]
fn a_program_for_i386_does_the_same() {
    program_does_the_same("cc -O2 -m32", "");
}

#[test]
fn a_program_for_aarch64_does_the_same() {
    program_does_the_same(
        "clang -O2 --target=aarch64-linux-gnu -fuse-ld=lld",
        "qemu-aarch64 -L /usr/aarch64-linux-gnu",
    );
}

#[test]
fn a_library_serves_its_client_and_an_edit_is_checked_and_kept() {
    let bench = library();
    let result = rebuild(&bench, "./libtally.so.1", &[]);
    assert_eq!([&result["functions"], &result["passing"]], [6, 6], "{result}");
    assert_eq!(bench.shell("LD_LIBRARY_PATH=. ./client"), CLIENT_SAYS);
    assert_eq!(bench.shell("make -s -C out && LD_LIBRARY_PATH=out/build ./client"), CLIENT_SAYS);
    let exports = |file: &str| bench.shell(&format!("nm -D --defined-only {file} | cut -d' ' -f3 | sort"));
    assert_eq!(exports("out/build/libtally.so.1"), exports("libtally.so.1"));
    assert_eq!(inside(&bench, &["recheck"]).1["rerun"], Value::Array(Vec::new()));

    bench.shell("grep -q 0x3039 out/src/*.c && sed -i s/0x3039/0x3038/ out/src/*.c");
    let (code, rechecked) = inside(&bench, &["recheck"]);
    assert_eq!(code, Some(1), "{rechecked}");
    assert_eq!(rechecked["reopened"].as_array().unwrap().len(), 1, "{rechecked}");

    // As after an interruption, which leaves the last files unwritten.
    bench.shell("rm out/Makefile out/layout.ld");
    bench.run(&["rebuild", "./libtally.so.1", "--out", "out"]).exits(1);
    assert_contains(bench.shell("make -s -C out && LD_LIBRARY_PATH=out/build ./client"), " 24688 ");
}

#[test]
fn floats_that_are_lost_from_a_list_of_arguments_differ_and_thread_locals_keep_their_size() {
    let bench = Bench::new();
    bench.write("program.c", include_str!("program.c"));
    bench.shell("cc -O2 -s program.c -o program");
    rebuild(&bench, "./program", &[]);
    bench.shell("grep -q '= xmm1.as_u128;' out/src/*.c && sed -i '/= xmm1.as_u128;/d' out/src/*.c");
    assert_eq!(inside(&bench, &["recheck"]).0, Some(1));
    bench.shell("echo '__thread int more;' >> out/src/data.c");
    assert_contains(bench.shell("! make -s -C out 2>&1"), "thread-local variables has changed");
}

#[test]
fn a_wrong_call_for_the_last_name_of_a_table_differs() {
    let bench = library();
    rebuild(&bench, "./libtally.so.1", &[]);
    // The function for the first name, whichever name is given.
    bench.shell(r"sed -i -E 's/[a-z0-9]+->field_8\(/sub_1110(/' out/src/*.c && grep -q '= sub_1110(' out/src/*.c");
    assert_eq!(inside(&bench, &["recheck"]).0, Some(1));
}

#[test]
fn a_wrong_first_value_differs() {
    let bench = library();
    rebuild(&bench, "./libtally.so.1", &[]);
    bench.shell("grep -q '= 100,' out/src/data.c && sed -i 's/= 100,/= 101,/' out/src/data.c");
    let (code, rechecked) = inside(&bench, &["recheck"]);
    assert_eq!(code, Some(1), "{rechecked}");
}

#[test]
fn a_workload_is_compared_and_names_the_function_at_fault() {
    let bench = library();
    rebuild(&bench, "./libtally.so.1", &[]);
    bench.shell("mkdir out/workload && cp client out/workload");
    let agreed = rebuild(&bench, "./libtally.so.1", &["--workload", "./client"]);
    assert_eq!(agreed["workload"]["outcome"], "agrees", "{agreed}");

    bench.shell("sed -i s/0x3039/0x3038/ out/src/*.c");
    let workload = &inside(&bench, &["recheck"]).1["workload"];
    assert_eq!(workload["outcome"], "differs", "{workload}");
    assert_contains(&workload["reason"], "24688");
    assert_contains(&workload["suspects"], "tally_scale");

    bench.shell("sed -i s/0x3038/0x3039/ out/src/*.c");
    let unused = bench.json(&["rebuild", "./libtally.so.1", "--out", "out", "--workload", "echo hello"], 2);
    assert_contains(&unused["workload"]["reason"], "does not use it");
}

#[test]
fn what_cannot_be_rebuilt_is_refused_before_anything_is_written() {
    let bench = library();
    bench.write("throws.cc", "int main(int n, char **) { try { if (n > 1) throw n; } catch (int) { return 2; } }");
    bench.write("plain.c", "int main(void) { return 0; }");
    bench.shell("c++ -O2 -s throws.cc -o throws && cc -static -s plain.c -o plain && mkdir full && touch full/mine");
    for (target, out, cause) in [
        ("./throws", "out", "exceptions"),
        ("./plain", "out", "statically"),
        ("./libtally.so.1", "full", "holds files"),
    ] {
        assert_contains(&bench.json(&["rebuild", target, "--out", out], 2)["error"]["message"], cause);
    }
    assert!(!bench.path("out").exists());
    assert_eq!(bench.shell("ls -A full"), "mine\n");
}
