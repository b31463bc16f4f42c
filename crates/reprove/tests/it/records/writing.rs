//! Writers at once, full disks and kills.

use serde_json::json;

use super::{REBUILD, VERIFY, with_mounts};
use crate::agents::model::{Model, call, text};
use crate::agents::scene::{compile, run, scene};
use crate::bench::{Bench, Ran, assert_contains};

const RENAMES: &str = "rename,renameat,renameat2";
const LISTING: &str = "cd mine; find . -type d | sort; grep -r '' . | sort";
const BEFORE: &str = ".\n./.c.backup:C\n./a:a\n./b:b\n./c:c\n";
const AFTER: &str = ".\n./new\n./.c.backup:C\n./a:A\n./c:C\n./new/d:D\n";

/// Runs reprove, and has it killed as it is about to make one of these system `calls` for the `nth` time.
fn killed_at(bench: &Bench, calls: &str, nth: u32, arguments: &[&str]) -> Ran {
    let mut traced = bench.program("strace");
    traced.args(["-o", "/dev/null", "-e", &format!("inject={calls}:signal=KILL:when={nth}")]);
    traced.arg(env!("CARGO_BIN_EXE_reprove")).args(arguments).output().unwrap().into()
}

fn at_once(bench: &Bench, commands: &[Vec<&str>]) {
    std::thread::scope(|scope| {
        for command in commands {
            scope.spawn(|| bench.run(command).exits(0));
        }
    });
}

#[test]
fn settings_that_are_changed_at_once_all_stay() {
    let bench = Bench::new();
    let names = [
        "caps.cost",
        "caps.turns",
        "caps.minutes",
        "caps.parallel",
        "caps.builder_turns",
        "orchestrator.input_price",
        "orchestrator.output_price",
        "specialist.input_price",
    ];
    at_once(&bench, &names.map(|name| vec!["config", "set", name, "7"]));
    let settings = bench.json(&["config", "list"], 0)["settings"].take();
    assert_eq!(names.map(|name| settings[name].as_f64()), [Some(7.0); 8]);
    assert_eq!(bench.shell("cd ../home; stat -c '%n %a' $(ls -A)"), "config.toml 600\n");
}

#[test]
fn annotations_and_a_mount_s_tools_that_are_changed_at_once_all_stay() {
    let bench = Bench::new();
    let names = ["adler32", "crc32", "deflate", "inflate", "compress", "uncompress"];
    at_once(&bench, &names.map(|name| vec!["annotate", "libz.so.1", name, "--comment", "mine"]));
    assert_eq!(bench.json(&["annotate", "libz.so.1"], 0)["total"], names.len());
    bench.json(&["mount", "add", "own", "--", "true"], 0);
    at_once(&bench, &names.map(|name| vec!["mount", "allow", "own", "specialist", name]));
    for name in names {
        assert_contains(bench.read("../home/mounts.toml"), &format!("\"{name}\""));
    }
}

fn saved() -> Bench {
    let bench = Bench::new();
    compile(&bench, 40503);
    bench.write("mine.c", REBUILD);
    bench.json(&[&VERIFY[..], &["--count", "2000", "--save", "mine"]].concat(), 0);
    bench.write("more.jsonl", (0..3000).map(|x| format!("{{\"x\": {x}}}\n")).collect::<String>());
    bench
}

#[test]
fn a_full_disk_tears_no_file() {
    let bench = saved();
    bench.write("out/old", "as it was");
    let verify = shlex::try_join(VERIFY).unwrap();
    let said = with_mounts(
        &bench,
        &format!(
            "mkdir small; mount -t tmpfs -o size=16k none small; cp checks/* out/old small; mount --bind small checks
             sums() {{ cksum $(find small -type f ! -name filler | sort); }}; before=$(sums)
             fails() {{ if reprove \"$@\" 2>&1; then exit 1; fi; test \"$(sums)\" = \"$before\"; }}
             fails {verify} --count 9 --cases more.jsonl --save mine
             cat /dev/zero > small/filler || true
             fails {verify} --count 9 --seconds 5 --save mine
             fails recheck --junit small/old
             fails report --out small/old
             fails evidence export small/old
             fails annotate libtoy.so --export small/old
             fails rebuild libtoy.so scramble_word --no-verify --out small/old"
        ),
    );
    assert_eq!(said.matches("No space left on device").count(), 7, "{said}");
    assert_contains(said, "mine.cases.jsonl: No space");
}

#[test]
fn a_kill_while_saving_tears_neither_the_check_nor_its_cases() {
    let bench = saved();
    let files = || [bench.read("checks/mine.toml"), bench.read("checks/mine.cases.jsonl")];
    let [check, cases] = files();
    let again = [&VERIFY[..], &["--count", "9", "--seconds", "5", "--cases", "more.jsonl", "--save", "mine"]].concat();
    assert_eq!(killed_at(&bench, "linkat", 1, &again).code, None);
    assert_eq!(files(), [check.clone(), cases.clone()]);
    assert_eq!(killed_at(&bench, "linkat", 2, &again).code, None);
    assert_eq!(files(), [check + "seconds = 5.0\n", cases]);
    assert_eq!(bench.shell("ls -A checks"), "mine.cases.jsonl\nmine.toml\n");
}

/// Its patch changes `a` and `c`, deletes `b` and makes `new/d`.
fn pending(command: &'static str) -> (Bench, Model) {
    let (bench, model) = scene(move |request| match request.turn() {
        0 => call("shell", json!({"command": command})),
        _ => text("Changed."),
    });
    bench.shell("mkdir mine; cd mine; for name in a b c; do echo $name > $name; done; echo C > .c.backup; touch -d 2020-01-01 .c.backup");
    run(&bench, &["--into", "mine"], 3);
    (bench, model)
}

const CHANGES: &str = "echo A > a; rm b; echo C > c; mkdir new; echo D > new/d";

#[test]
fn the_next_command_finishes_a_patch_that_a_kill_left_half_applied() {
    // The first rename is the note's.
    for nth in 2..=4 {
        let (bench, _model) = pending(CHANGES);
        assert_eq!(killed_at(&bench, RENAMES, nth, &["patch", "apply"]).code, None);
        assert!(![BEFORE, AFTER].contains(&bench.shell(LISTING).as_str()));
        let next: &[&str] = if nth == 3 { &["patch", "apply"] } else { &["tasks"] };
        assert_contains(bench.run(next).exits(0).stderr, "patch t1.1 was interrupted, and has now been applied");
        assert_eq!(bench.shell(LISTING), AFTER);
        let listed = bench.run(&["patch", "list", "--json"]).exits(0);
        assert_eq!((&listed.json()["patches"][0]["state"], listed.stderr.as_str()), (&json!("applied"), ""));
    }
}

#[test]
fn a_half_applied_patch_that_cannot_be_finished_is_undone() {
    let (bench, _model) = pending(CHANGES);
    assert_eq!(killed_at(&bench, RENAMES, 3, &["patch", "apply"]).code, None);
    bench.write("mine/c", "my own\n");
    let said = bench.run(&["status"]).exits(0).stderr;
    assert_contains(&said, "patch t1.1 was interrupted, and has been undone");
    assert_contains(&said, "c has changed since");
    assert_eq!(bench.shell(LISTING), BEFORE.replace("c:c", "c:my own"));
    assert_eq!(bench.json(&["patch", "show"], 0)["state"], "pending");
}

#[test]
fn a_patch_that_fills_the_disk_changes_nothing() {
    let (bench, _model) = pending("echo A > a; rm b; mkdir new; seq 20000 > new/d");
    let said = with_mounts(
        &bench,
        &format!(
            "cp -a mine kept; mount -t tmpfs -o size=32k none mine; cp -a kept/. mine
             if reprove patch apply 2> said; then exit 1; fi; {LISTING}"
        ),
    );
    assert_eq!(said, BEFORE);
    assert_contains(bench.read("said"), "No space left on device");
    bench.json(&["patch", "apply"], 0);
}
