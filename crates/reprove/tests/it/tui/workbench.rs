//! Rebuilding, editing and checking with no model, progress, and handing functions to the agents.

use serde_json::json;

use super::tmux::Tmux;
use crate::agents::model::{Role, text};
use crate::agents::scene::scene;
use crate::app::scenes::{add_shop, functions_file, mixed_checks, shop};
use crate::bench::assert_contains;

/// In the editor: puts a line in the place of the last but one. tmux would take a semicolon at its end for its own.
fn replace_last_statement(tmux: &Tmux, line: &str) {
    tmux.press(&["Down"; 12]);
    tmux.press(&["Up", "Home", "C-k"]);
    tmux.paste(&format!("{line} "));
    tmux.press(&["BSpace"]);
    tmux.shows("not saved");
}

#[test]
fn a_whole_file_is_rebuilt_and_a_function_of_it_edited_until_it_is_proved_again() {
    let bench = shop();
    let tmux = Tmux::start(&bench, "$REPROVE; echo left with $?");
    tmux.shows("New task");
    tmux.enter("/target libshop.so");
    tmux.shows("About the target");
    tmux.look("home");
    tmux.click("/rebuild");
    tmux.shows("› libshop-rebuild");
    tmux.press(&["Enter"]);
    tmux.shows("3 of 3 functions pass");
    tmux.look("rebuilt");
    tmux.press(&["C-g"]);
    tmux.shows("3 proved");
    tmux.look("progress");
    tmux.click("3 functions");
    tmux.shows("1 of 3");
    tmux.enter("total");
    assert_contains(tmux.shows("total  ✓ verified, proved"), "tax(");
    tmux.look("proved");

    let file = functions_file(&bench, "libshop-rebuild");
    let before = bench.read(&file);
    tmux.press(&["e"]);
    replace_last_statement(&tmux, "    return 1;");
    tmux.press(&["C-c", "C-d"]);
    tmux.shows("Leaving loses 1 edit not saved");
    tmux.enter("/work total");
    tmux.shows("not saved");
    assert_eq!(bench.read(&file), before);
    tmux.press(&["C-s"]);
    assert_contains(tmux.shows("total  ✗ differs"), "Counterexample");
    assert_eq!(bench.read(&file), before.replacen("return 0;", "return 1;", 1));
    tmux.look("counterexample");

    tmux.press(&["e"]);
    replace_last_statement(&tmux, "    return nothing;");
    tmux.press(&["C-s"]);
    tmux.shows("total  ✗ failed");
    tmux.look("compile-error");
    replace_last_statement(&tmux, "    return 0;");
    tmux.press(&["C-s"]);
    tmux.shows("total  ✓ verified, proved");
    assert_eq!(bench.read(&file), before);

    bench.write(&file, before.replacen("return 0;", "return 1 - 1;", 1));
    tmux.press(&["C-c"]);
    tmux.enter("/work total");
    assert_contains(tmux.shows("total  ! stale"), "! stale, was verified");
    tmux.enter("/recheck");
    tmux.shows("total  ✓ verified, proved");
}

#[test]
fn one_function_is_rebuilt_and_its_check_outlasts_its_file() {
    let bench = shop();
    let tmux = Tmux::start(&bench, "$REPROVE open libshop.so");
    tmux.shows("greet");
    tmux.enter("tax");
    tmux.shows("tax  ○ untouched");
    tmux.press(&["w"]);
    tmux.shows("There is none yet.");
    tmux.press(&["b"]);
    tmux.shows("› src/tax.c");
    tmux.press(&["Enter"]);
    tmux.shows("src/tax.c:1");
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
    tmux.back();
    assert_contains(tmux.shows("x uses"), "tax  ✓ verified, proved");
    std::fs::remove_file(bench.path("src/tax.c")).unwrap();
    tmux.press(&["w"]);
    assert_contains(tmux.shows("tax  ✗ failed"), "gone");
}

#[test]
fn a_rebuild_shows_its_progress_and_stops() {
    let bench = shop();
    let tmux = Tmux::start(&bench, "$REPROVE");
    tmux.shows("New task");
    tmux.enter("/target libz.so.1");
    tmux.enter("/rebuild zlib");
    assert_contains(tmux.shows("━"), "Ctrl-G stops");
    tmux.look("rebuilding");
    tmux.press(&["C-g"]);
    tmux.shows("! stopped");
    assert!(!bench.path("zlib").exists());
}

#[test]
fn progress_has_scripts_and_programs_a_missing_target_and_a_long_counterexample_whole() {
    let bench = mixed_checks();
    bench.write("reprove.toml", "target = './nowhere.so'\n");
    let tmux = Tmux::start(&bench, "$REPROVE");
    tmux.run(&["resize-window", "-x", "120", "-y", "50"]);
    tmux.shows("New task");
    tmux.enter("/progress");
    let page = tmux.shows("Checks, the worst first");
    for part in ["./nowhere.so, is missing", "✓ verified  script", "✗ differs   program"] {
        assert_contains(&page, part);
    }
    tmux.look("mixed");
    tmux.click("stir  stir");
    tmux.shows("The verdict");
    tmux.press(&["z"]);
    let digits: String = tmux.shows("First at").split_whitespace().collect();
    let runs = digits.split(|letter: char| !letter.is_ascii_hexdigit());
    assert_eq!(runs.filter(|run| run.len() == 802).count(), 3, "{digits}");
}

#[test]
fn a_function_or_the_next_ones_are_handed_to_the_agents() {
    let (bench, model) = scene(|_| text("I have looked."));
    add_shop(&bench);
    bench.write("reprove.toml", "target = 'libshop.so'\n");
    let tmux = Tmux::start(&bench, "$REPROVE");
    tmux.shows("New task");
    tmux.enter("/work greet");
    tmux.shows("There is none yet.");
    tmux.press(&["a"]);
    tmux.enter("Be brief.");
    tmux.shows("I have looked.");
    let told = model.last(Role::Orchestrator).all();
    assert!(told.contains("- \"greet\" at 0x") && told.contains("Be brief."), "{told}");
    tmux.enter("/next 2");
    tmux.shows("Hand the next 2 functions");
    tmux.press(&["Enter"]);
    tmux.shows("t2 ! inconclusive");
    assert_eq!(bench.json(&["tasks", "t2"], 0)["request"].as_str().unwrap().matches("\n- \"").count(), 2);
}
