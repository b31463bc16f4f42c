//! The reading tools on native code, with targets that real compilers build from `samples/`.

mod annotations;
mod damaged;
mod formats;
mod metadata;
mod pseudocode;
mod questions;
mod to_c;

use crate::bench::{Bench, column};

const SAMPLES: &[(&str, &str)] = &[
    ("shop.c", include_str!("samples/shop.c")),
    ("shapes.cc", include_str!("samples/shapes.cc")),
    ("counter.m", include_str!("samples/counter.m")),
];

/// A bench whose working folder holds the samples.
fn workshop() -> Bench {
    let bench = Bench::new();
    for (name, text) in SAMPLES.iter() {
        bench.write(name, text);
    }
    bench
}

/// Builds a sample for a clang target as `TARGET.o` and as the stripped library `TARGET.bin`, and names the latter.
fn build(bench: &Bench, sample: &str, target: &str) -> String {
    let extra = if target.starts_with("thumb") {
        "-mthumb -fPIC"
    } else if target.contains("windows") {
        "-g -gcodeview"
    } else {
        "-fPIC"
    };
    bench.shell(&format!("clang -O2 -w -fno-builtin {extra} --target={target} -c {sample} -o {target}.o"));
    let processor = target.split('-').next().unwrap();
    bench.shell(&if target.contains("windows") {
        let machine = if processor == "i686" { "i386" } else if processor == "x86_64" { "i386:x86-64" } else { "arm64" };
        bench.write("c.def", "LIBRARY msvcrt.dll\nEXPORTS\nputs\nprintf\nabort\n");
        format!("llvm-dlltool -m {machine} -d c.def -l c.lib; lld-link /dll /noentry /nodefaultlib /force /debug {target}.o c.lib /out:{target}.bin; mv {target}.pdb {target}.aside")
    } else if target.contains("apple") {
        format!("lld -flavor darwin -dylib -arch {processor} -platform_version macos 11 11 -undefined dynamic_lookup {target}.o -o {target}.bin; llvm-strip -x {target}.bin")
    } else {
        format!("ld.lld -shared -s {target}.o -o {target}.bin")
    });
    format!("{target}.bin")
}

fn names(bench: &Bench, target: &str) -> Vec<String> {
    column(&bench.json(&["functions", target, "--limit", "0"], 0)["functions"], "name")
}

/// The pseudocode of some functions, joined.
fn source(bench: &Bench, target: &str, functions: &[&str]) -> String {
    let dossiers = &bench.json(&[&["decompile", target], functions].concat(), 0)["functions"];
    assert!(column(dossiers, "language").iter().all(|language| language == "pseudocode"), "{dossiers}");
    column(dossiers, "source").concat()
}
