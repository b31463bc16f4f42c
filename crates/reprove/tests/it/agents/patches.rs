//! What an agent does to its copy of the user's folder, and how that reaches the folder itself.

use serde_json::json;

use super::model::{Model, Role, call, text};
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
