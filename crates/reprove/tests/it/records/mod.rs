//! Nothing of the user's is lost: when a folder moves, writers meet, a disk fills or a process is killed.

mod growth;
mod moving;
mod names;
mod writing;

use serde_json::Value;

use crate::agents::scene::{LIBRARY, SIGNATURE};
use crate::bench::{Bench, Ran};

const REBUILD: &str = "unsigned scramble_word(unsigned x) { return x * 40503u + 7; }\n";
const VERIFY: [&str; 9] =
    ["verify", "--original", LIBRARY, "--function", "scramble_word", "--signature", SIGNATURE, "--rebuild", "mine.c"];

fn run_in(bench: &Bench, folder: &str, arguments: &[&str]) -> Ran {
    bench.command(arguments).current_dir(bench.path(folder)).output().unwrap().into()
}

#[track_caller]
fn json_in(bench: &Bench, folder: &str, arguments: &[&str], code: i32) -> Value {
    run_in(bench, folder, &[&["--json"], arguments].concat()).exits(code).json()
}

/// Runs a script whose mounts are its own, and returns its output. In it, `reprove` is the binary.
#[track_caller]
fn with_mounts(bench: &Bench, script: &str) -> String {
    let script = format!("reprove() {{ '{}' \"$@\"; }}\n{script}", env!("CARGO_BIN_EXE_reprove"));
    Ran::from(bench.program("unshare").args(["-m", "sh", "-ec", &script]).output().unwrap()).exits(0).stdout
}
