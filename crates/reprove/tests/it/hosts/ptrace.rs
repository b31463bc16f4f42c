//! Where ptrace is denied, or half there as under Rosetta. A seccomp filter makes it so.

use serde_json::Value;

use crate::bench::{Bench, Ran, assert_contains};

/// `deny FIRST ERRNO COMMAND…` runs the command with each request of ptrace, from the number FIRST on, giving ERRNO.
const DENY: &str = r#"#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, atoi(words[1]), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(words[2])),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execv(words[3], words + 3);
}"#;
const ECHO: &str = "#include <stdio.h>\nint main(void) { puts(\"same\"); return 0; }";

/// The first request that fails, its error, and what reprove says of it.
const DENIALS: [(&str, &str, &str); 3] = [
    ("0", "38", "Function not implemented"),
    // A process can ask to be traced, and then its registers cannot be read.
    ("12", "5", "Input/output error"),
    // Every request seems to succeed, and does nothing.
    ("0", "0", "did not stop"),
];

fn denied(bench: &Bench, [first, error]: [&str; 2], line: &str, code: i32) -> Value {
    let mut command = bench.program("./deny");
    command.args([first, error, env!("CARGO_BIN_EXE_reprove"), "--json"]).args(line.split(' '));
    Ran::from(command.output().unwrap()).exits(code).json()
}

fn bench() -> Bench {
    let bench = Bench::new();
    bench.write("deny.c", DENY);
    bench.write("right.c", ECHO);
    bench.write("wrong.c", ECHO.replace("same", "other"));
    bench.shell("cc deny.c -o deny; cc -O2 right.c -o tool");
    bench
}

#[test]
fn doctor_tries_it() {
    let bench = bench();
    let check = |report: Value| {
        report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "ptrace").unwrap().clone()
    };
    assert_eq!(check(bench.json(&["doctor"], 0))["state"], "ok");
    for (first, error, said) in DENIALS {
        let failed = check(denied(&bench, [first, error], "doctor", 2));
        assert_contains(&failed["detail"], said);
        assert_contains(&failed["fix"], "Rosetta");
    }
}

#[test]
fn a_whole_program_is_still_compared_and_is_weak_for_that_reason() {
    let bench = bench();
    let verify = |rebuild: &str| format!("verify --original ./tool --rebuild {rebuild} --count 20 --seed 1");
    for (first, error, said) in DENIALS {
        let result = denied(&bench, [first, error], &verify("right.c"), 3);
        assert_eq!(result["verdict"], "weak");
        assert_contains(&result["blind_spots"][0]["what"], "ptrace does not work");
        assert_contains(&result["blind_spots"][0]["what"], said);
        assert_eq!(denied(&bench, [first, error], &verify("wrong.c"), 1)["verdict"], "differs");
    }
}

#[test]
fn so_is_a_scenario() {
    let bench = bench();
    bench.write("scenario.toml", "steps = [{ wait = \"same\" }]\n");
    let line = "verify --original ./tool --rebuild right.c --scenario scenario.toml --count 3";
    assert_contains(&denied(&bench, ["0", "1"], line, 3)["blind_spots"], "ptrace does not work");
}
