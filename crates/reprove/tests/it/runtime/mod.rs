//! `verify` on file formats, JavaScript and scenarios, each against a real program.

mod examples;
mod formats;
mod javascript;
mod javascript_rough;
mod scenarios;

use serde_json::Value;

use crate::bench::{Bench, repository};

/// Writes `source` with one piece replaced.
#[track_caller]
fn write_with(bench: &Bench, name: &str, source: &str, piece: &str, with: &str) {
    assert_eq!(source.matches(piece).count(), 1, "{piece}");
    bench.write(name, source.replace(piece, with));
}

/// The arguments of a command line that needs no more than a shell's quoting.
fn run(bench: &Bench, line: &str, code: i32) -> Value {
    let words = shlex::split(line).unwrap();
    bench.json(&words.iter().map(String::as_str).collect::<Vec<_>>(), code)
}

fn number(result: &Value, pointer: &str) -> u64 {
    result.pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("{pointer} in {result}"))
}
