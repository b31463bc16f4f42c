//! The byte oracle, and the progress of a whole rebuild.

mod functions;
mod layout;
mod progress;
mod projects;
pub mod stale;

use serde_json::Value;

use crate::bench::{Bench, repository};

const CC: &str = "gcc -O2 -fPIC";

/// A bench with `source` as the stripped library original.so, and with its symbols as full.so.
fn library(source: &str) -> Bench {
    let bench = Bench::new();
    bench.write("lost/original.c", source);
    bench.shell(&format!("{CC} -shared lost/original.c -o full.so; strip full.so -o original.so; rm -r lost"));
    bench
}

/// The address of a symbol in a file that has its symbols, by binutils.
fn address(bench: &Bench, file: &str, symbol: &str) -> String {
    let listed = bench.shell(&format!("llvm-nm {file}"));
    let line = listed
        .lines()
        .find(|line| line.ends_with(&format!(" {symbol}")))
        .unwrap_or_else(|| panic!("{symbol}: {listed}"));
    format!("{:#x}", u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap())
}

/// Matches `source` with `function` of original.so.
#[track_caller]
fn compare(bench: &Bench, function: &str, source: &str, more: &[&str], code: i32) -> Value {
    let file = format!("{function}.c");
    bench.write(&file, source);
    let words = ["match", "--original", "original.so", "--function", function, "--rebuild", &file, "--cc", CC];
    bench.json(&[&words, more].concat(), code)
}
