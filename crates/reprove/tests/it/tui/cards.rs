//! Cards wait for a decision that was meant for them.

use serde_json::json;

use super::start;
use crate::agents::model::{Role, Say, call};
use crate::agents::scene::*;
use crate::bench::assert_contains;

#[test]
fn a_card_that_arrives_during_typing_takes_none_of_the_keys() {
    let gate = Gate::default();
    let held = gate.clone();
    let (bench, model) = scene(move |request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => {
            held.wait();
            call("delegate", json!({"brief": "Two.", "objective": "Compare them.", "files": [LIBRARY, "private.bin"]}))
        }
        _ => answer(request),
    });
    bench.write("private.bin", "not for models");
    let tmux = start(&bench);
    tmux.enter("Explain it.");
    tmux.shows("is writing");
    tmux.write("ye");
    tmux.shows("› ye");
    gate.open();
    assert_contains(tmux.shows("◆ Target approval"), "› ye");
    tmux.press(&["s", "Enter", "y", "Enter", "Right", "Enter", "1", "Enter"]);
    let screen = tmux.shows("queued › 1");
    assert!(screen.contains("queued › yes") && screen.contains("◆ Target approval"), "{screen}");
    tmux.enter("/functions");
    assert_contains(tmux.shows("scramble_word"), "◆ Target approval");
    assert_eq!(bench.json(&["tasks", "t1"], 0)["questions"][0]["id"], "q1");

    tmux.click("Ctrl-O opens");
    assert_contains(tmux.shows("[ Allow ]"), "private.bin");
    tmux.press(&["Enter", "Tab", "Tab", "Enter", "C-c"]);
    tmux.shows("You answered q1: no");
    tmux.shows("That is how it works");
    assert!(model.sent_to(Role::Specialist).is_empty());
}

#[test]
fn a_refusal_waits_for_the_users_own_approach() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => Say::Refusal,
        (Role::Specialist, 1) => look(),
        _ => plainly(request),
    });
    let tmux = start(&bench);
    tmux.enter("Explain it.");
    tmux.shows("◆ Refusal");
    tmux.press(&["C-o"]);
    tmux.shows("[ End the task ]  [ Skip this step ]  [ Another approach ]");
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
    tmux.press(&["BTab", "Enter"]);
    tmux.enter("Only read it.");
    tmux.shows("That is how it works");
    assert_contains(model.sent_to(Role::Specialist)[1].news(), "In the user's words: Only read it.");
}

#[test]
fn a_card_that_was_answered_elsewhere_loses_its_buttons_and_a_patch_can_be_rejected() {
    let (bench, _model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 1) => call("ask", json!({"question": "Which byte order?"})),
        (Role::Orchestrator, 1) => write("toy.c", "int toy;\n"),
        _ => plainly(request),
    });
    let tmux = start(&bench);
    tmux.enter("/into mine");
    tmux.enter("Rebuild it.");
    tmux.shows("◆ Question");
    tmux.press(&["C-o"]);
    tmux.shows("Your answer");
    tmux.back();
    tmux.press(&["Tab"]);
    bench.json(&["answer", "t1", "q1", "Big"], 0);
    assert!(!tmux.shows("q1 no longer waits for you").contains("[ Write"));
    tmux.shows("◆ Patch");
    tmux.press(&["Enter", "C-o"]);
    tmux.shows("No verdict covers it");
    tmux.click("[ Reject ]");
    tmux.shows("is rejected");
    assert!(!bench.path("mine/toy.c").exists());
}

#[test]
fn a_projects_model_waits_for_its_card_and_is_not_offered_as_the_users_setting() {
    let (bench, model) = scene(plainly);
    bench.write("reprove.toml", "[specialist]\nmodel = \"theirs\"\n");
    let tmux = start(&bench);
    tmux.enter(&format!("/target ~/work/{LIBRARY}"));
    tmux.enter("/settings");
    tmux.shows("Provider and key");
    tmux.press(&["PageDown"]);
    tmux.shows("not set  reprove.toml chooses theirs here");
    tmux.back();
    tmux.enter("Explain it.");
    tmux.shows("◆ The project's models");
    assert!(model.requests().is_empty());
    tmux.click("Ctrl-O opens");
    assert_contains(tmux.shows("[ Allow ]"), "theirs");
    tmux.press(&["Tab", "Enter"]);
    tmux.shows("That is how it works");
    assert_eq!(model.last(Role::Specialist).body["model"], "theirs");
}
