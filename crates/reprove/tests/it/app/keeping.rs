//! Nothing that was typed, asked or earned is lost: not by leaving a page, a restart or a follow-up.

use super::App;
use super::chromium::{ALT, Tab};
use super::scenes::{asking, clean_room, declining, keyless, rebuilding};
use crate::agents::keys::Keyring;
use crate::agents::model::{Model, Role};
use crate::agents::scene::*;
use crate::bench::{Bench, assert_contains};

#[test]
fn a_new_task_keeps_every_field_and_its_clean_room_reaches_a_patch_past_the_names_card() {
    let (bench, model) = scene(clean_room);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.fill("#request", "Rebuild it.");
    tab.fill("#target", LIBRARY);
    tab.fill("#into", "mine");
    tab.click("[name=clean_room]", "");
    tab.press("3", ALT);
    tab.sees("main", "Rebuild progress");
    tab.press("1", ALT);
    tab.click("button", "Start");

    tab.sees(".card h3", "Names for the clean room");
    tab.sees("#heading .status", "waiting");
    tab.sees("#tasks .status", "waiting");
    tab.look("names");
    assert!(model.sent_to(Role::Builder).is_empty());
    tab.click(".card button", "Allow");
    tab.sees(".card", "toy.c: verified");
    tab.click(".card button", "Apply");
    tab.sees("#log", "is applied");
    assert_contains(bench.read("mine/SPEC.md"), "scramble_word multiplies");
    tab.press("1", ALT);
    tab.sees("h1", "What should be taken apart?");
    assert_eq!(tab.field("#request"), "");
    tab.was_clean();
}

#[test]
fn a_refusal_has_one_stop_and_a_further_delegation_waits_for_its_card() {
    let (bench, model) = scene(declining);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page(&format!("start?target={LIBRARY}")));
    tab.fill("#request", "Explain it.");
    tab.click("button", "Start");
    tab.sees(".card button", "End the task");
    assert_eq!(tab.value("all('button').filter(button => /^stop$/i.test(button.textContent)).length"), 1);
    tab.click(".card button", "Skip this step");
    tab.sees(".card h3", "Further delegation");
    tab.sees(".card .asked", "Merely describe it.");
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
    tab.click(".card button", "Allow");
    tab.sees(".reply", "That is how it works");
    assert_contains(model.last(Role::Specialist).all(), "Merely describe it.");
    tab.was_clean();
}

#[test]
fn another_projects_question_shows_after_a_restart_and_its_answer_survives_leaving() {
    let (bench, model) = scene(asking);
    bench.shell(&format!("mkdir far; mv {LIBRARY} far"));
    let mut far = bench.command(&["run", LIBRARY, "Explain it."]);
    assert_eq!(far.current_dir(bench.path("far")).output().unwrap().status.code(), Some(4));
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.click("#pending button", "t1 in far: Explain it.");
    tab.fill(".card input", "Big, I think");
    tab.press("4", ALT);
    tab.click("#pending a", "t1");
    tab.click(".card button", "Answer");
    tab.sees("#heading", "done");
    assert_contains(model.last(Role::Specialist).news(), "Big, I think");
    tab.was_clean();
}

#[test]
fn a_failed_follow_up_keeps_the_verdict_and_a_rejected_patch_stays_away() {
    let (bench, _model) = scene(rebuilding);
    run(&bench, &["--into", "mine"], 0);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("task?id=t1"));
    tab.fill("#message", "Fail.");
    tab.keys("\n");
    tab.sees("#cards .failure", "enter the provider's key in Settings. Then resume the task");
    tab.sees(".card", "toy.c: verified; what the task has done since is not in it");
    assert_eq!(tab.value("/REPROVE_|`reprove/.test(document.body.innerText)"), false);
    tab.look("follow-up");
    tab.click(".card button", "Reject");
    tab.sees("#log", "is rejected");
    tab.fill("#message", "Go on.");
    tab.keys("\n");
    tab.sees("#log", "the same as t1.1, which you rejected");
    assert_eq!(tab.count("#cards > *"), 0);
    tab.was_clean();
}

#[test]
fn a_setting_is_described_saved_on_leaving_by_a_key_and_refused_in_plain_words() {
    let (mut bench, _model) = scene(plainly);
    bench.set("REPROVE_MAX_COST", "2");
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("settings"));
    tab.sees(".settings label", "Overridden: the variable REPROVE_MAX_COST sets it to 2");
    assert_eq!(tab.field("[id='caps.cost']"), "5");
    tab.sees(".settings form", "Running time caps.minutesWaiting for you does not countminutes");
    tab.replace("[id='caps.turns']", "many");
    tab.press("1", ALT);
    tab.sees("h1", "What should be taken apart?");
    tab.sees("#notes", "caps.turns takes a whole number of replies");
    tab.press("4", ALT);
    tab.sees(".settings .unsaved", "caps.turns");
    tab.replace("[id='caps.turns']", "41");
    tab.look("caps");
    tab.press("1", ALT);
    tab.sees("h1", "What should be taken apart?");
    assert_eq!(tab.count("#notes > *"), 0);

    tab.press("4", ALT);
    tab.sees("h1", "Settings");
    tab.value("byId('reflex.mode').focus()");
    tab.press("ArrowDown", 0);
    tab.sees(".settings .saved", "reflex.mode");
    let config = std::fs::read_to_string(bench.home().join("config.toml")).unwrap();
    assert!(config.contains("turns = 41") && config.contains("mode = \"enforce\""), "{config}");
    tab.was_clean();
}

/// Enters a key in one launch, and returns a tab on the next.
fn restart_after_entering_a_key(bench: &Bench, model: &Model) -> (App, Tab) {
    bench.json(&["config", "set", "orchestrator.model", "cheap"], 0);
    let app = App::start(bench, &["--no-open"]);
    let mut tab = Tab::open(bench, &app.page("welcome"));
    tab.fill("#url", &format!("{}/v1", model.url));
    tab.fill("#key", KEY);
    assert!(!tab.value("JSON.stringify(sessionStorage)").to_string().contains(KEY));
    tab.keys("\n");
    tab.sees("label", "Orchestrator");
    tab.go(&app.page("start"));
    assert_eq!(tab.count("main .limitation"), 0);
    drop(app);
    let app = App::start(bench, &["--no-open"]);
    tab.go(&app.page(&format!("start?target={LIBRARY}")));
    (app, tab)
}

#[test]
fn a_key_survives_a_restart_in_a_real_keychain() {
    let (mut bench, model) = keyless();
    let _keyring = Keyring::start(&mut bench);
    let (_app, mut tab) = restart_after_entering_a_key(&bench, &model);
    assert_eq!(tab.count("main .limitation"), 0);
    tab.fill("#request", "Explain it.");
    tab.click("button", "Start");
    tab.sees(".reply", "Seen.");
    assert_contains(model.last(Role::Orchestrator).head, KEY);
}

#[test]
fn with_no_keychain_the_next_launch_says_that_the_key_is_gone() {
    let (bench, model) = keyless();
    let (_app, mut tab) = restart_after_entering_a_key(&bench, &model);
    tab.sees("main .limitation", "is gone: with no keychain");
    tab.look("key-gone");
    tab.click("a", "Enter the key");
    tab.sees("label", "Key");
}
