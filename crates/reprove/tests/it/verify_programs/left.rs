//! What a program leaves beside its stdout: stderr, modes, and files in /tmp.

use serde_json::{Value, json};

use super::{program, verify};
use crate::bench::{Bench, assert_contains};

const NOISY: &str = r#"#include <sys/stat.h>
int main(void) {
    fputs("took 12 ms\n", stderr);
    fclose(fopen("key", "w")); chmod("key", 0600);
    mkdir("/tmp/cache", 0700); fputs("warm", fopen("/tmp/cache/state", "a"));
    puts("12");
}"#;

fn changed(bench: &Bench, piece: &str, with: &str, more: &[&str], code: i32) -> Value {
    bench.write("mine.c", bench.read("original.c").replace(piece, with));
    verify(bench, "./tool", "mine.c", more, "3", code)
}

#[test]
fn stderr_modes_and_files_in_tmp_are_compared() {
    let bench = program(NOISY);
    verify(&bench, "./tool", "original.c", &[], "3", 0);
    let wrong = |piece, with| changed(&bench, piece, with, &[], 1)["counterexample"]["rebuild"].take();
    assert_eq!(wrong("took", "Took")["stderr"], "Took 12 ms\n");
    assert_eq!(wrong("0600", "0644")["modes"], json!({"/tmp/cache": "700"}));
    assert_eq!(wrong("0700", "0777")["modes"], json!({"key": "600"}));
    assert_eq!(wrong("warm", "cold")["files"]["/tmp/cache/state"], "cold");
}

#[test]
fn masks_serve_stderr_and_names_and_one_can_be_for_stderr_alone() {
    let bench = program(NOISY);
    changed(&bench, "12 ms", "7 ms", &["--mask", "[0-9]+ ms"], 0);
    changed(&bench, "/state", "/other", &["--mask", "state|other"], 0);
    changed(&bench, "12 ms", "7 ms", &["--mask", "(?stderr)[0-9]+"], 0);
    changed(&bench, "12", "7", &["--mask", "(?stderr)[0-9]+"], 1);
    let silent = changed(&bench, r"took 12 ms\n", "", &["--mask", "(?stderr)"], 0);
    assert_contains(&silent["limitations"], "Outside this verdict: stderr,");
}
