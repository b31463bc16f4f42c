//! Links lead where they say, and nothing that was typed, asked or earned is lost.

use super::start;
use super::tmux::Tmux;
use crate::agents::keys::Keyring;
use crate::agents::model::{Model, Role};
use crate::agents::scene::*;
use crate::app::scenes::*;
use crate::bench::{Bench, assert_contains};

fn row_at_cursor(screen: &str) -> &str {
    screen.lines().find(|row| row.starts_with(" ▸")).unwrap_or_default()
}

#[test]
fn a_string_leads_to_its_own_overload_and_line_and_a_truncated_file_says_so() {
    let bench = shop();
    add_namesakes(&bench);
    add_truncated(&bench);
    let tmux = Tmux::start(&bench, &format!("$REPROVE open {JAR}"));
    tmux.run(&["resize-window", "-x", "160", "-y", "30"]);
    tmux.shows("Functions of");
    tmux.write("printHelp");
    tmux.shows("printHelp(String, Options):void  HelpFormatter.class");
    tmux.look("overloads");
    tmux.press(&["C-u", "Tab"]);
    tmux.enter("cmdLineSyntax not provided");
    tmux.click("printHelp(PrintWriter");
    let page = tmux.shows("•000f ldc");
    assert_contains(row_at_cursor(&page), "cmdLineSyntax not provided");
    assert_contains(&page, "rename");
    tmux.look("java");

    tmux.enter("/open bundle.js");
    tmux.shows("Functions of bundle.js");
    tmux.press(&["Tab"]);
    tmux.enter("Request failed");
    tmux.shows("Used by");
    tmux.press(&["Down"; 8]);
    tmux.press(&["Enter"]);
    assert_contains(row_at_cursor(&tmux.shows("t + 8")), "Request failed");

    tmux.enter("/open cut");
    tmux.shows("! The file ends inside");
}

#[test]
fn the_search_takes_an_address_and_an_old_name_and_the_browser_keeps_its_place() {
    let bench = shop();
    bench.json(&["annotate", "libshop.so", "greet", "--name", "salute"], 0);
    let tmux = Tmux::start(&bench, "$REPROVE open libshop.so");
    tmux.shows("salute  was greet");
    tmux.enter("greet");
    tmux.shows("─ salute");
    tmux.press(&["C-c"]);
    tmux.shows("New task");
    tmux.enter("/open ");
    tmux.shows("─ salute");
    let start = bench.shell("nm -D libshop.so | grep -w total | cut -c1-16");
    tmux.enter(&format!("/functions {}", start.trim().trim_start_matches('0')));
    assert_contains(tmux.shows("1 of 1"), "total");
}

#[test]
fn a_clean_room_reaches_its_patch_past_the_names_card() {
    let (bench, _model) = scene(clean_room);
    let tmux = start(&bench);
    tmux.enter("/into mine");
    tmux.enter("/clean-room");
    tmux.enter("Rebuild it.");
    assert_contains(tmux.shows("◆ Names for the clean room"), "t1 ◆ waiting");
    tmux.press(&["C-o"]);
    tmux.click("[ Allow ]");
    tmux.shows("◆ Patch");
    tmux.press(&["C-o"]);
    tmux.shows("toy.c: verified");
    tmux.click("[ Apply ]");
    tmux.shows("is applied");
    assert_contains(bench.read("mine/SPEC.md"), "scramble_word multiplies");
}

#[test]
fn a_further_delegation_waits_for_its_card_and_a_cap_says_what_it_becomes() {
    let (bench, model) = scene(declining);
    bench.json(&["config", "set", "caps.turns", "4"], 0);
    let tmux = start(&bench);
    tmux.enter("Explain it.");
    tmux.shows("◆ Refusal");
    tmux.press(&["C-o"]);
    tmux.click("[ Skip this step ]");
    tmux.shows("◆ Further delegation");
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
    tmux.press(&["C-o"]);
    tmux.click("[ Allow ]");
    tmux.shows("which resuming raises to 8 turns");
    tmux.enter("/resume");
    tmux.shows("That is how it works");
}

#[test]
fn an_answer_that_was_left_is_there_again() {
    let (bench, model) = scene(asking);
    let tmux = start(&bench);
    tmux.enter("Explain it.");
    tmux.shows("◆ Question");
    tmux.press(&["C-o"]);
    tmux.write("Big, I think");
    tmux.press(&["C-c", "C-c"]);
    tmux.shows("◆ Question");
    tmux.press(&["C-o"]);
    tmux.shows("› Big, I think");
    tmux.press(&["Enter"]);
    tmux.shows("That is how it works");
    assert_contains(model.last(Role::Specialist).news(), "Big, I think");
}

#[test]
fn a_failed_follow_up_keeps_the_verdict_its_error_goes_once_put_right_and_a_rejected_patch_stays_away() {
    let (bench, _model) = scene(rebuilding);
    let tmux = start(&bench);
    tmux.enter("/target nowhere");
    tmux.shows("Ctrl-X dismisses");
    tmux.enter(&format!("/target {LIBRARY}"));
    tmux.loses("Ctrl-X dismisses");
    tmux.enter("/into mine");
    tmux.enter("Rebuild it.");
    tmux.shows("◆ Patch");
    tmux.enter("Fail.");
    assert!(!tmux.shows("enter the provider's key in Settings").contains("REPROVE_"));
    tmux.press(&["C-o"]);
    tmux.shows("toy.c: verified; what the task has done since");
    tmux.click("[ Reject ]");
    tmux.shows("is rejected");
    tmux.enter("Go on.");
    let screen = tmux.shows("no patch is offered");
    assert!(!screen.contains("◆ Patch") && !screen.contains("Ctrl-X dismisses"), "{screen}");
}

/// Enters a key in one launch, and starts the next.
fn restart_after_entering_a_key(bench: &Bench, model: &Model) -> Tmux {
    bench.json(&["config", "set", "orchestrator.model", "cheap"], 0);
    let tmux = Tmux::start(bench, "$REPROVE");
    tmux.shows("New task");
    tmux.enter("/setup");
    tmux.click("Another server");
    tmux.enter(&format!("{}/v1", model.url));
    tmux.shows("The key for");
    tmux.enter(KEY);
    tmux.shows("The orchestrator's model");
    drop(tmux);
    start(bench)
}

#[test]
fn a_key_survives_a_restart_in_a_real_keychain() {
    let (mut bench, model) = keyless();
    let _keyring = Keyring::start(&mut bench);
    let tmux = restart_after_entering_a_key(&bench, &model);
    assert!(!tmux.screen().contains("is gone"));
    tmux.enter("Explain it.");
    tmux.shows("Seen.");
    assert_contains(model.last(Role::Orchestrator).head, KEY);
}

#[test]
fn with_no_keychain_the_next_launch_says_that_the_key_is_gone() {
    let (bench, model) = keyless();
    restart_after_entering_a_key(&bench, &model).shows("is gone: with no keychain");
}
