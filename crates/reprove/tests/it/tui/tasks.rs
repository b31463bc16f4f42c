//! Tasks from the chat: the main job, steering, and a task that another process runs.

use serde_json::json;

use super::start;
use super::tmux::Tmux;
use crate::agents::model::{Request, Role, Say, call, error, text};
use crate::agents::scene::*;
use crate::bench::assert_contains;

fn rebuild_compress_bound(request: &Request) -> Say {
    let check = json!({
        "original": "libz.so.1", "function": "compressBound", "rebuild": "bound.c", "signature": BOUND,
        "seed": 1, "count": 50000,
    });
    let plan = |done: usize| {
        let steps = ["Have it analysed", "Write it in C", "Verify it"].iter().enumerate();
        ("plan", json!({"steps": Vec::from_iter(steps.map(|(at, text)| json!({"text": text, "done": at < done})))}))
    };
    let package = json!({
        "brief": "zlib's compression library.", "objective": "Explain compressBound.", "files": ["libz.so.1"],
        "questions": ["What does it compute?"],
    });
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => Say::Calls(vec![plan(0), ("delegate", package)]),
        (Role::Specialist, 0) => call("decompile", json!({"target": "libz.so.1", "functions": ["compressBound"]})),
        (Role::Specialist, _) => {
            let claim = json!({"kind": "observation", "text": "It adds three shifts.", "evidence": request.evidence()});
            let functions = json!([{"name": "compressBound", "signature": BOUND}]);
            report(request, json!({"functions": functions, "claims": [claim], "unknowns": ["Why thirteen?"]}))
        }
        (_, 1) => Say::Calls(vec![
            ("write_file", json!({"path": "bound.c", "content": BOUND_IN_C.replace(" + (n >> 25)", "")})),
            ("verify", check),
        ]),
        (_, 2) => Say::Calls(vec![
            ("edit_file", json!({"path": "bound.c", "old": " + 13", "new": " + (n >> 25) + 13"})),
            ("verify", check),
            plan(3),
        ]),
        _ => {
            let cited = request.evidence().pop().unwrap();
            text(format!("My first draft **missed a shift**. It is corrected ({cited}):\n\n```c\n{BOUND_IN_C}```"))
        }
    }
}

#[test]
fn a_request_becomes_a_verified_patch_that_is_read_and_applied() {
    let (bench, _model) = scene(rebuild_compress_bound);
    let tmux = Tmux::start(&bench, "$REPROVE; echo left with $?");
    tmux.shows("New task");
    tmux.enter("/into mine");
    tmux.shows("into mine");
    tmux.enter("Rebuild compressBound in C.");
    tmux.shows("Which target?");
    tmux.enter("libz.so.1");
    let chat = tmux.shows("◆ Patch");
    for part in
        ["✓ verified: bound.c against compressBound", "│ My first draft missed a shift.", "Plan 3/3", "$0.06 of $5.00"]
    {
        assert_contains(&chat, part);
    }

    tmux.look("task");
    tmux.click_beside(" differs", -3);
    let picture = tmux.shows("Counterexample");
    assert!(["Input", "Original", "Rebuild", "◆ Patch"].iter().all(|part| picture.contains(part)), "{picture}");
    tmux.back();
    tmux.press(&["Tab", "Enter"]);
    assert_contains(tmux.shows("Planted faults"), "0 survived");
    tmux.back();

    tmux.enter("/plan");
    assert_contains(tmux.shows("specialist-1  ✓ contract holds"), "✓ Verify it");
    tmux.press(&["Tab", "Enter"]);
    assert_contains(tmux.shows("Objective  Explain compressBound."), "→ decompile");
    tmux.press(&["End"]);
    tmux.shows(BOUND);
    tmux.click("All that it did");
    tmux.shows("All that specialist-1 did");
    tmux.press(&["Home"]);
    tmux.shows("→ decompile");
    tmux.enter("/verdict");
    tmux.shows("Planted faults");
    tmux.enter("/findings");
    assert_contains(tmux.shows("Open questions"), "? Why thirteen?");
    tmux.click("ev_");
    assert_contains(tmux.shows("Evidence ev_"), "return");

    tmux.press(&["C-o"]);
    assert_contains(tmux.shows("[ Apply ]"), "2 +     return n + (n >> 12) + (n >> 14) + (n >> 25) + 13;");
    tmux.press(&["Enter", "y", "a", "Enter", "?"]);
    tmux.shows("In the chat");
    tmux.back();
    assert!(!bench.path("mine/bound.c").exists());
    tmux.press(&["Tab", "Enter"]);
    tmux.loses("[ Apply ]");
    tmux.press(&["C-c"]);
    tmux.shows("is applied");
    assert_eq!(bench.read("mine/bound.c"), BOUND_IN_C);
    tmux.press(&["/save", "Enter"]);
    tmux.shows("checks/compressBound.toml: verified");
    tmux.press(&["C-d"]);
    tmux.shows("left with 0");
}

#[test]
fn a_message_waits_for_its_turn_and_a_stopped_task_resumes() {
    let gate = Gate::default();
    let held = gate.clone();
    let (bench, model) = scene(move |request| {
        held.wait();
        text(if request.all().contains("in octal") { "Octal it is." } else { "Nothing yet." })
    });
    let tmux = start(&bench);
    tmux.enter("Explain it.");
    tmux.shows("orchestrator is writing");
    tmux.enter("/verdict");
    tmux.shows("Verdicts are drawn up when the task stops.");
    tmux.write("Answer");
    tmux.press(&["C-j"]);
    tmux.paste("in octal,\nplease.");
    tmux.press(&["Enter"]);
    tmux.shows("queued › Answer");
    tmux.press(&["C-d"]);
    tmux.shows("Leaving stops 1 task");
    tmux.press(&["C-c"]);
    tmux.shows("The task stopped before its end.");
    gate.open();
    tmux.enter("/res");
    assert!(!tmux.shows("│ Octal it is.").contains("queued"));
    assert_contains(model.last(Role::Orchestrator).all(), "Answer\nin octal,\nplease.");
    tmux.press(&["Up", "Up", "Up", "Up"]);
    tmux.shows("─\n › Explain it.");
}

#[test]
fn what_is_being_read_stays_put_while_the_task_goes_on_and_an_error_stays_until_dismissed() {
    let gate = Gate::default();
    let held = gate.clone();
    let (bench, _model) = scene(move |request| match request.news().contains("Go on") {
        false => text((1..=80).map(|number| format!("- point {number}.\n")).collect::<String>()),
        true => {
            held.wait();
            error(400, "", json!({"message": "The larder is bare."}))
        }
    });
    let tmux = start(&bench);
    tmux.enter("List them.");
    tmux.shows("/new task");
    tmux.enter("Go on.");
    tmux.shows("is writing");
    tmux.press(&["PageUp", "PageUp"]);
    let top = |screen: String| screen.lines().nth(2).unwrap().split('.').next().unwrap().to_owned();
    tmux.loses("point 55.");
    let before = top(tmux.shows("back to the end"));
    gate.open();
    assert_eq!(top(tmux.shows("The larder is bare.")), before);
    tmux.run(&["resize-window", "-x", "120", "-y", "30"]);
    assert_eq!(top(tmux.shows("Delegations")), before);

    tmux.back();
    tmux.enter("/help");
    assert_contains(tmux.shows("In the chat"), "The larder is bare.");
    tmux.press(&["C-x"]);
    tmux.loses("The larder is bare.");
    tmux.enter("/errors");
    tmux.shows("The larder is bare.");
}

#[test]
fn a_task_that_run_began_is_found_and_answered_from_another_project() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 1) => call("ask", json!({"question": "Which byte order?", "default": "little"})),
        _ => plainly(request),
    });
    run(&bench, &[], 4);
    let tmux = Tmux::start(&bench, "mkdir ../other; cd ../other; $REPROVE");
    assert!(!tmux.shows("◆ t1 in work needs you").contains("Tasks"));
    tmux.enter("/projects");
    tmux.shows("(this one)");
    tmux.press(&["Down", "Down", "Enter"]);
    tmux.shows("◆ t1 needs you");
    tmux.enter("/tasks");
    assert_contains(tmux.shows("1 of 1"), "Explain it.");
    tmux.press(&["C-o"]);
    tmux.shows("Your answer");
    tmux.back();
    tmux.click("Use the default");
    tmux.shows("That is how it works");
    assert_contains(model.last(Role::Specialist).news(), "The user answered: little");
}

#[test]
fn a_task_that_cannot_start_gives_its_request_back() {
    let (bench, model) = scene(plainly);
    let tmux = start(&bench);
    std::fs::remove_file(bench.path(LIBRARY)).unwrap();
    tmux.enter("A long and careful request.");
    assert_contains(tmux.shows("Ctrl-X dismisses"), "› A long and careful request.");
    assert!(model.requests().is_empty());
}
