//! The clock, process id and randomness that both sides are given.

use super::{program, verify};
use crate::bench::{Bench, assert_contains};
use crate::checking::kinds;

const ASKS: &str = r#"#include <sys/random.h>
#include <sys/time.h>
#include <unistd.h>
int main(void) {
    struct timeval now; unsigned drawn;
    gettimeofday(&now, 0); getrandom(&drawn, 4, 0);
    printf("%ld %ld %d %u\n", time(0), now.tv_usec / 1000, getpid(), drawn);
}"#;

#[test]
fn every_language_is_given_the_same_world() {
    let mut bench = program(ASKS);
    // The tests' own HOME would hide rustup's toolchains.
    let toolchain = bench.shell("rustc --print sysroot");
    bench.set("PATH", &format!("{}/bin:{}", toolchain.trim(), std::env::var("PATH").unwrap()));
    verify(&bench, "./tool", "original.c", &[], "12", 0);
    let python = "import os, time\nprint(int(time.time()), time.time_ns() // 10**6 % 1000, os.getpid(), \
        int.from_bytes(os.urandom(4), 'little'))";
    let shell = "#!/bin/sh\necho $(date +%s) $(expr $(date +%3N) + 0) $$ $(od -An -N4 -tu4 /dev/urandom)";
    let rust = r#"use std::io::Read;
        fn main() {
            let now = std::time::UNIX_EPOCH.elapsed().unwrap();
            let mut drawn = [0; 4];
            std::fs::File::open("/dev/urandom").unwrap().read_exact(&mut drawn).unwrap();
            println!("{} {} {} {}", now.as_secs(), now.subsec_millis(), std::process::id(), u32::from_le_bytes(drawn));
        }"#;
    for (name, source) in [("mine.py", python), ("mine.sh", shell), ("mine.rs", rust)] {
        bench.write(name, source);
        assert_eq!(verify(&bench, "./tool", name, &[], "4", 3)["cases"], 4, "{name}");
    }

    bench.write(
        "mine.js",
        "const now = Date.now();\nconsole.log(`${Math.floor(now / 1000)} ${now % 1000} ${process.pid} \
        ${require('crypto').randomBytes(4).readUInt32LE()}`);",
    );
    assert_contains(&verify(&bench, "./tool", "mine.js", &[], "1", 3)["blind_spots"], "draws them in another way");
    assert_eq!(verify(&bench, "./tool", "mine.js", &["--mask", r"[0-9]+\n"], "2", 3)["cases"], 2);
}

#[test]
fn the_world_varies_by_case_and_a_counterexample_replays() {
    let bench = program(ASKS);
    for (piece, with) in
        [("time(0)", "(long)(int)time(0)"), ("getpid()", "(short)getpid()"), (", drawn)", ", drawn | 1)")]
    {
        bench.write("mine.c", bench.read("original.c").replace(piece, with));
        let found = verify(&bench, "./tool", "mine.c", &[], "50", 1)["counterexample"].take();
        bench.write("case.jsonl", found["input"].to_string());
        let again = verify(&bench, "./tool", "mine.c", &["--cases", "case.jsonl", "--no-generate"], "1", 1);
        assert_eq!(again["counterexample"], found);
    }
    bench.write("case.jsonl", r#"{"world": {"pid": 1}}"#);
    let error = verify(&bench, "./tool", "mine.c", &["--cases", "case.jsonl"], "1", 2)["error"].take();
    assert_contains(&error["message"], "pid is from 300");
}

#[test]
fn wump_which_seeds_from_the_time_can_be_compared() {
    let bench = Bench::new();
    bench.shell(
        "objcopy -R .note.gnu.build-id /usr/games/wump right; sed 's/have %d arrow/have 4  arrow/' right > wrong",
    );
    bench.write("case.jsonl", r#"{"stdin": "n\nq\nn\n"}"#);
    let cases = ["--cases", "case.jsonl"];
    let result = verify(&bench, "/usr/games/wump", "right", &cases, "13", 3);
    assert!(result["cases"] == 13 && !kinds(&result["blind_spots"]).contains(&"unstable"), "{result}");
    let found = verify(&bench, "/usr/games/wump", "wrong", &cases, "13", 1)["counterexample"].take();
    assert_contains(&found["original"]["stdout"], "have 5 arrows");
}

#[test]
fn a_program_can_still_signal_itself_find_itself_and_wait_for_a_time() {
    let bench = program(
        r#"#include <pthread.h>
        #include <semaphore.h>
        #include <signal.h>
        #include <unistd.h>
        sem_t done;
        void heard(int signal) { puts("heard"); }
        void *late(void *unused) { usleep(20000); sem_post(&done); pause(); }
        int main(void) {
            signal(SIGRTMIN, heard); raise(SIGRTMIN); kill(getpid(), SIGRTMIN);
            char path[40], name[40] = ""; sprintf(path, "/proc/%d/comm", getpid());
            fputs(fgets(name, 40, fopen(path, "r")), stdout);
            pthread_t thread; sem_init(&done, 0, 0); pthread_create(&thread, 0, late, 0);
            printf("%d\n", sem_timedwait(&done, &(struct timespec){time(0) + 60}));
            usleep(20000); pthread_cancel(thread); pthread_join(thread, 0);
        }"#,
    );
    bench.write("mine.sh", "#!/bin/sh\nprintf 'heard\\nheard\\ntool\\n0\\n'");
    assert_eq!(verify(&bench, "./tool", "mine.sh", &[], "2", 3)["cases"], 2);
}

#[test]
fn the_clock_runs_for_a_program_that_waits_for_it() {
    let bench = program(
        r#"long now(void) { struct timespec t; clock_gettime(CLOCK_REALTIME, &t); return t.tv_sec * 1000 + t.tv_nsec / 1000000; }
        int main(void) { for (long end = now() + 5; now() < end;) {} puts("late"); }"#,
    );
    bench.write("mine.sh", "#!/bin/sh\necho late");
    assert_contains(&verify(&bench, "./tool", "mine.sh", &[], "1", 3)["limitations"], "1 exited with 0");
}
