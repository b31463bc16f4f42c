//! What an agent does to its copy of the user's folder, and to their annotations, and how that reaches the user.

use serde_json::json;

use super::model::{Model, Request, Role, Say, call, text};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

/// A finished task that ran `command` in its copy of `mine`.
fn changed_by(command: &'static str) -> (Bench, Model) {
    let (bench, model) = scene(move |request| match request.turn() {
        0 => call("shell", json!({"command": command})),
        _ => text("Changed."),
    });
    for (name, content) in [
        ("a.txt", "a\r\n"),
        ("sub/b.txt", "b\n"),
        ("gone.txt", "g\n"),
        (".git/config", "[core]\n"),
        (".gitignore", "secret\n"),
        ("secret", "s"),
    ] {
        bench.write(&format!("mine/{name}"), content);
    }
    run(&bench, &["--into", "mine", "--auto"], 3);
    (bench, model)
}

#[test]
fn a_patch_carries_text_changes_and_nothing_else() {
    let (bench, model) = changed_by(
        "ls -A; echo more >> a.txt; rm gone.txt; mkdir -p new .git; echo 'echo hi' > new/run; chmod +x new/run; \
         echo x > .git/config; ln -s /etc/passwd link; printf '\\0' > binary",
    );
    assert_contains(model.last(Role::Orchestrator).all(), "stdout\n.gitignore\na.txt\ngone.txt\nsub\n");
    assert_contains(&bench.json(&["tasks", "t1"], 0)["limitations"], "only text files: binary, link");
    assert_eq!(bench.json(&["patch", "show"], 0)["files"], json!(["a.txt", "gone.txt", "new/run"]));
    assert_contains(bench.run(&["patch", "show", "t1"]).exits(0).stdout, "@@ -1 +1,2 @@\n a\r\n+more\n");
    assert_eq!(bench.read("mine/a.txt"), "a\r\n");

    bench.json(&["patch", "apply", "t1.1"], 0);
    assert_eq!(
        bench.shell("cd mine; cat a.txt .git/config; new/run; ls"),
        "a\r\nmore\n[core]\nhi\na.txt\nnew\nsecret\nsub\n"
    );
    assert_eq!(bench.json(&["patch", "apply", "t1.1"], 2)["error"]["code"], "patch_decided");
}

#[test]
fn nothing_is_written_when_one_file_has_changed_since() {
    let (bench, _model) = changed_by("echo A > a.txt; echo B > sub/b.txt");
    bench.write("mine/sub/b.txt", "my own edit\n");
    assert_contains(&bench.json(&["patch", "apply"], 2)["error"]["message"], "b.txt has changed since");
    assert_eq!((bench.read("mine/a.txt"), bench.read("mine/sub/b.txt")), ("a\r\n".into(), "my own edit\n".into()));
    assert_eq!(bench.json(&["patch", "reject"], 0)["state"], "rejected");
    assert_eq!(bench.json(&["patch", "apply"], 2)["error"]["code"], "unknown_patch");
}

#[test]
fn nothing_is_written_through_a_link() {
    let (bench, _model) = changed_by("echo A > a.txt; echo B > sub/b.txt");
    bench.shell("mv mine/sub elsewhere; ln -s ../elsewhere mine/sub");
    assert_contains(&bench.json(&["patch", "apply"], 2)["error"]["message"], "sub is a link");
    assert_eq!((bench.read("mine/a.txt"), bench.read("elsewhere/b.txt")), ("a\r\n".into(), "b\n".into()));
}

#[test]
fn a_patch_applied_at_a_cap_is_built_on_when_the_task_goes_on() {
    let (bench, _model) = scene(|request| match request.turn() {
        0 => call("shell", json!({"command": "echo 1 > a; echo 1 > b; echo 1 > c"})),
        1 => call("shell", json!({"command": "echo 2 > a; rm b"})),
        _ => text("Changed."),
    });
    run(&bench, &["--into", "not/yet", "--max-turns", "1"], 3);
    bench.json(&["patch", "apply"], 0);
    bench.json(&["resume", "t1", "--max-turns", "9"], 3);
    assert_eq!(bench.json(&["patch", "apply"], 0)["files"], json!(["a", "b"]));
    assert_eq!(bench.shell("cd not/yet; grep . *"), "a:2\nc:1\n");
}

/// The rebuild has two functions, so only the specialist's name says which is meant.
const REBUILD: &str = "unsigned other(unsigned x) { return x; }\nunsigned mix(unsigned x) { return x * 40503u + 7; }\n";

/// The specialist renames a function, and then uses the new name.
fn renaming(request: &Request) -> Say {
    match (request.role(), request.turn()) {
        (Role::Specialist, 0) => call("annotate", json!({"target": LIBRARY, "at": "scramble_word", "name": "mix"})),
        (Role::Specialist, 1) => call("decompile", json!({"target": LIBRARY, "functions": ["mix"]})),
        _ => plainly(request),
    }
}

fn rebuilding(request: &Request) -> Say {
    let check =
        json!({"original": LIBRARY, "function": "mix", "signature": SIGNATURE, "rebuild": "mix.c", "seconds": 2});
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 1) => {
            Say::Calls(vec![("write_file", json!({"path": "mix.c", "content": REBUILD})), ("verify", check)])
        }
        _ => renaming(request),
    }
}

fn users_annotations(bench: &Bench) -> String {
    bench.run(&["annotate", LIBRARY]).exits(0).stdout
}

#[test]
fn agents_keep_their_names_over_a_resume_and_the_user_gets_them_by_a_patch() {
    let (bench, model) = scene(renaming);
    bench.json(&["annotate", LIBRARY, "scramble_word", "--name", "my_own", "--comment", "Mine."], 0);
    let before = users_annotations(&bench);
    run(&bench, &["--max-turns", "2"], 3);
    assert_eq!(users_annotations(&bench), before);

    let outcome = bench.json(&["resume", "t1", "--max-turns", "9"], 0);
    let seen = model.last(Role::Specialist).news();
    assert!(seen.contains(" mix(") && seen.contains("Mine."), "{seen}");
    assert_eq!(users_annotations(&bench), before);
    assert_eq!(outcome["patches"][0]["purpose"], "annotations");
    assert_contains(bench.run(&["patch", "show"]).exits(0).stdout, "+name = \"mix\"");

    bench.json(&["annotate", LIBRARY, "invert_bytes", "--name", "flip"], 0);
    bench.json(&["patch", "apply"], 0);
    for kept in ["my_own", "Mine.", "flip"] {
        assert_contains(users_annotations(&bench), kept);
    }
    assert!(!users_annotations(&bench).contains("mix"));
}

#[test]
fn a_rebuild_brings_the_names_that_its_check_uses() {
    let (bench, _model) = scene(rebuilding);
    run(&bench, &["--into", "mine"], 0);
    assert!(!users_annotations(&bench).contains("mix"));
    assert_contains(bench.run(&["patch", "show"]).exits(0).stderr, "annotations go with it: patch t1.2");
    let command = bench.json(&["patch", "apply"], 0)["next"][0].as_str().unwrap().to_owned();
    let mut keep = bench.program("sh");
    let command = command.replacen("reprove", env!("CARGO_BIN_EXE_reprove"), 1) + " --seconds 2";
    assert!(keep.args(["-c", &command]).output().unwrap().status.success());
    assert_eq!(bench.json(&["patch", "list"], 0)["patches"][1]["state"], "applied");
}

#[test]
fn rejected_annotations_reach_neither_the_user_nor_a_later_task() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) if request.all().contains("Again.") => call("delegate", package("List them.")),
        (Role::Specialist, 0) if request.all().contains("List them.") => call("annotate", json!({"target": LIBRARY})),
        _ => rebuilding(request),
    });
    run(&bench, &["--into", "mine"], 0);
    bench.json(&["patch", "reject", "t1.2"], 0);
    bench.json(&["patch", "apply"], 0);
    assert!(!users_annotations(&bench).contains("mix"));
    bench.json(&["run", LIBRARY, "Again.", "--max-turns", "3"], 3);
    assert_contains(model.last(Role::Specialist).news(), "annotated addresses: 0");
}

#[test]
fn a_patch_does_not_make_its_folder_again_after_a_rename() {
    let (bench, _model) = scene(|request| if request.turn() == 0 { write("new.txt", "new") } else { answer(request) });
    bench.write("mine/old.txt", "old");
    run(&bench, &["--into", "mine"], 3);
    bench.shell("mv mine src");
    assert_contains(&bench.json(&["patch", "apply"], 2)["error"]["message"], "has been moved or deleted");
    bench.shell("test ! -e mine; mv src mine");
    bench.json(&["patch", "apply"], 0);
}
