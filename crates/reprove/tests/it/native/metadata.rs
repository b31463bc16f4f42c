//! Names and types from debug information and from language runtimes.

use super::{build, names, source, workshop};
use crate::bench::assert_contains;

#[test]
fn dwarf_gives_prototypes_and_fields_and_is_noticed_when_it_appears() {
    let bench = workshop();
    bench.shell(
        "gcc -g -O2 -w -shared -fPIC shop.c -o whole.so; objcopy --only-keep-debug whole.so shop.debug
         objcopy -S --add-gnu-debuglink=shop.debug whole.so shop.so; mv shop.debug aside",
    );
    assert_contains(source(&bench, "whole.so", &["total"]), "int total(item *first,int discount)");
    assert!(!source(&bench, "shop.so", &["total"]).contains("price"));
    bench.shell("mv aside shop.debug");
    assert_contains(source(&bench, "shop.so", &["total"]), "first->price");
}

#[test]
fn dwarf_is_found_by_build_id_with_its_shared_part() {
    assert_contains(source(&workshop(), "liblua5.4.so.0", &["luaH_getint"]), "t->alimit");
}

#[test]
fn a_pdb_is_used_only_if_it_is_of_the_same_build() {
    let bench = workshop();
    let [wide, _] = ["x86_64-pc-windows-msvc", "i686-pc-windows-msvc"].map(|target| build(&bench, "shop.c", target));
    bench.shell("cp i686-pc-windows-msvc.aside x86_64-pc-windows-msvc.pdb");
    assert_contains(&bench.json(&["inspect", &wide], 0)["limitations"], "belongs to another build");
    bench.shell("cp x86_64-pc-windows-msvc.aside x86_64-pc-windows-msvc.pdb");
    let text = source(&bench, &wide, &["total", "scramble"]);
    assert_contains(&text, "int total(item *first,int discount)");
    assert_contains(&text, "first->price");
}

#[test]
fn classes_name_their_virtual_functions_and_calls_keep_their_object() {
    let bench = workshop();
    for target in ["x86_64-linux-gnu", "aarch64-linux-gnu", "x86_64-pc-windows-msvc", "i686-pc-windows-msvc"] {
        let hidden = if target.contains("linux") { "-fvisibility=hidden shapes.cc" } else { "shapes.cc" };
        let library = build(&bench, hidden, target);
        assert_contains(names(&bench, &library).join(" "), "Square::virtual_0 Square::virtual_1 geometry::more_sides");
        assert_contains(source(&bench, &library, &["geometry::more_sides"]), "(**(code **)*param_1)(param_1)");
    }
}

#[test]
fn objective_c_methods_have_their_names() {
    let bench = workshop();
    for target in ["x86_64-apple-macos11", "arm64-apple-macos11"] {
        let library = build(&bench, "counter.m", target);
        assert_eq!(names(&bench, &library), ["-[Counter add:]", "+[Counter limit]", "-[Remote(Extras) twice:]"]);
    }
}

#[test]
fn a_stripped_go_program_has_its_names() {
    let bench = workshop();
    bench.write("main.go", "package main\n//go:noinline\nfunc weigh(a, b int) int { return a*7919 + b }\nfunc main() { println(weigh(3, 4)) }\n");
    for system in ["linux", "windows"] {
        bench.shell(&format!(
            "GOCACHE={}/go GOOS={system} go build -ldflags='-s -w' -o {system} main.go",
            env!("CARGO_TARGET_TMPDIR")
        ));
        assert_contains(source(&bench, system, &["main.weigh"]), "return param_1 * 0x1eef + param_2;");
    }
}
