//! `status`, the Stop hook and a verdict's picture go by one rule for staleness.

use serde_json::json;

use super::App;
use super::scenes::rebuilding;
use crate::agents::model::{Role, call};
use crate::agents::scene::{run, scene};
use crate::bench::{Bench, assert_contains};
use crate::checking::Subject;
use crate::matching::stale::{age, objection};

const SOURCE: &str = "#include \"limit.h\"\nint f(int n) { return n > LIMIT ? 3 : 5; }\n";

fn project() -> Subject {
    let mut subject = Subject::new("int f(int n)", &SOURCE.replace("#include \"limit.h\"", "#define LIMIT 9"));
    subject.bench.set("REPROVE_REFLEX_MODE", "enforce");
    subject.bench.write("limit.h", "#define LIMIT 9\n");
    subject.bench.write("rebuild.c", SOURCE);
    subject
}

/// All three take the one check's pass for current, or all for stale because `part` changed.
#[track_caller]
fn assert_all_say(bench: &Bench, app: &App, part: Option<&str>) {
    let check = bench.json(&["status"], 0)["checks"][0].take();
    let picture = app.evidence(check["last_evidence"].as_str().unwrap());
    let Some(part) = part else {
        assert_eq!(check["state"], check["last_verdict"]);
        assert!(picture.contains("HTTP/1.1 200") && !picture.contains("is stale"), "{picture}");
        assert_eq!(objection(bench), "");
        return;
    };
    let reason = format!("the {part} changed");
    assert_eq!(check["state"], "stale");
    assert_eq!(check["reason"], reason);
    assert_contains(picture, &format!("This verdict is stale: {reason}."));
    assert_contains(objection(bench), "is stale");
}

/// Adds a line to each file in turn, which changes that part, and takes it out again. Then the oracle changes.
fn assert_all_agree(bench: &Bench, edits: &[(&str, &str, Option<&str>)]) {
    let app = App::start(bench, &["--no-open"]);
    for (file, line, part) in edits {
        let before = std::fs::read(bench.path(file)).unwrap();
        bench.write(file, [&before, line.as_bytes(), b"\n"].concat());
        assert_all_say(bench, &app, *part);
        bench.write(file, before);
    }
    assert_all_say(bench, &app, None);
    age(bench);
    assert_all_say(bench, &app, Some("oracle"));
}

#[test]
fn status_the_stop_hook_and_the_picture_agree_on_a_check_of_behaviour() {
    let subject = project();
    subject.bench.write("state.h", "struct unused { int n; };\n");
    subject.run("rebuild.c", &["--count", "3000", "--header", "state.h", "--save", "f"]).exits(0);
    let edits = [
        ("rebuild.c", "", Some("rebuild")),
        ("limit.h", "", Some("rebuild")),
        ("original.so", "", Some("original")),
        ("state.h", "struct other { int n; };", Some("header")),
        ("checks/f.toml", "domain = 'n=0..500'", Some("check")),
        ("checks/f.toml", "# only a comment", None),
        ("checks/f.cases.jsonl", "{\"n\": 123457}", Some("cases")),
    ];
    assert_all_agree(&subject.bench, &edits);
}

#[test]
fn status_the_stop_hook_and_the_picture_agree_on_a_check_of_bytes() {
    let bench = project().bench;
    bench.write("reprove.toml", "target = 'original.so'\n[match]\ncc = 'cc -O2 -fPIC'\n");
    bench.write("symbols.txt", "");
    bench.json(&["match", "--function", "f", "--rebuild", "rebuild.c", "--save", "f"], 0);
    let edits = [
        ("limit.h", "", Some("rebuild")),
        ("original.so", "", Some("original")),
        ("reprove.toml", "include = ['.']", Some("build command")),
        ("symbols.txt", "unrelated = 0x10", None),
        ("symbols.txt", "f = 0x10", Some("symbols")),
        ("checks/f.toml", "symbol = 'f'", Some("check")),
    ];
    assert_all_agree(&bench, &edits);
}

#[test]
fn a_verdict_that_was_not_saved_is_stale_to_the_stop_hook_and_the_picture_alike() {
    let subject = project();
    let bench = &subject.bench;
    let result = subject.run("rebuild.c", &["--count", "3000", "--json"]).exits(0).json();
    let app = App::start(bench, &["--no-open"]);
    let picture = || app.evidence(result["evidence"].as_str().unwrap());
    assert_contains(picture(), "class=\"status verified\"");
    assert_eq!(objection(bench), "");
    age(bench);
    assert_contains(picture(), "This verdict is stale: the oracle changed.");
    bench.shell("echo >> limit.h");
    assert_contains(picture(), "This verdict is stale: the oracle and the rebuild changed.");
    assert_contains(objection(bench), "is stale");
}

#[test]
fn a_tasks_pass_is_stale_once_the_task_has_changed_its_file() {
    let (bench, model) = scene(|request| match request.turn() {
        1 => call("edit_file", json!({"path": "toy.c", "old": "+ 7", "new": "+ 8"})),
        _ => rebuilding(request),
    });
    run(&bench, &["--into", "mine"], 3);
    let pass = model.sent_to(Role::Orchestrator)[1].evidence().pop().unwrap();
    let picture = App::start(&bench, &["--no-open"]).evidence(&pass);
    assert_contains(&picture, "This verdict is stale: the rebuild changed.");
    assert_contains(&picture, "was verified");
}
