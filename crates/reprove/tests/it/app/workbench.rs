//! Rebuilding, editing and checking with no model, and handing functions to the agents.

use serde_json::json;

use super::App;
use super::chromium::{ALT, CONTROL, Tab};
use super::scenes::{add_shop, functions_file, shop};
use crate::agents::model::{Role, text};
use crate::agents::scene::scene;
use crate::bench::assert_contains;

/// Replaces a part of the source in the editor, by selecting it and typing.
fn edit(tab: &mut Tab, old: &str, new: &str) {
    tab.until(&format!("byId('editor')?.value.includes({})", json!(old)));
    tab.value(&format!(
        "(e => (e.focus(), e.setSelectionRange(e.value.indexOf({0}), e.value.indexOf({0}) + {1})))(byId('editor'))",
        json!(old),
        old.len()
    ));
    tab.insert(new);
}

#[test]
fn a_whole_file_is_rebuilt_and_a_function_of_it_edited_until_it_is_proved_again() {
    let bench = shop();
    let app = App::start(&bench, &["--no-open", "libshop.so"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.click("#pane button", "Rebuild");
    tab.sees("#job", "3 of 3 functions pass, and 3 of those are proved");
    tab.look("rebuilt");
    tab.click("#job button", "Open the project");
    tab.sees(".headline", "proved 3 of those");
    tab.look("whole");
    tab.click(".treemap a", "total");
    tab.sees(".judged", "proved");
    tab.sees(".original", "tax(");
    assert!(!tab.field("#editor").contains("greet"));
    tab.look("proved");

    let file = functions_file(&bench, "libshop-rebuild");
    let before = bench.read(&file);
    edit(&mut tab, "return 0;", "return 1;");
    tab.press("3", ALT);
    tab.click(".functions td", "total");
    tab.sees(".if-unsaved", "not saved");
    assert_eq!(bench.read(&file), before);
    tab.press("s", CONTROL);
    tab.sees(".judged .status", "differs");
    assert_eq!(tab.count(".pair mark"), 2);
    assert_eq!(bench.read(&file), before.replacen("return 0;", "return 1;", 1));
    tab.sees("#job", "2 verified, 1 differs");
    tab.look("counterexample");

    edit(&mut tab, "return 1;", "return nothing;");
    tab.click("button", "Save and check");
    tab.sees(".outcome .failure", "nothing");
    tab.sees(".bench > header", "failed");
    tab.look("compile-error");

    edit(&mut tab, "return nothing;", "return 0; // no goods");
    tab.click("button", "Save and check");
    tab.sees(".judged", "proved");
    tab.sees("#job", "3 verified");
    assert_eq!(bench.read(&file), before.replacen("return 0;", "return 0; // no goods", 1));

    tab.click(".parts a", "program.h");
    tab.until("byId('editor')?.value.includes('#pragma once')");
    tab.was_clean();
}

#[test]
fn an_edit_overwrites_nothing_and_a_source_that_is_gone_is_named() {
    let bench = shop();
    bench.json(&["rebuild", "libshop.so", "--out", "whole"], 0);
    let file = functions_file(&bench, "whole");
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("projects"));
    tab.fill("#folder", "whole");
    tab.keys("\n");
    tab.sees("a.project", "whole");
    tab.press("3", ALT);
    tab.click(".functions a", "tax");
    edit(&mut tab, "FUNCTION", "function");
    tab.press("s", CONTROL);
    tab.sees("#notes", "takes out the address comment");

    edit(&mut tab, "function", "mine\n// FUNCTION");
    let theirs = bench.read(&file).replace("/ 10;", "/ 10; /* theirs */");
    bench.write(&file, &theirs);
    tab.press("s", CONTROL);
    tab.sees("#notes", "has changed since it was opened here");
    assert!(tab.field("#editor").contains("mine") && bench.read(&file) == theirs);
    tab.click("button", "Revert");
    tab.until("byId('editor').value.includes('theirs') && !byId('notes').children.length");
    tab.sees(".judged .status", "stale");
    assert_eq!(tab.count(".status.verified"), 0);
    tab.look("stale");

    tab.press("3", ALT);
    tab.click("button", "Run 3 stale checks");
    tab.sees(".headline", "proved 3 of those");
    std::fs::remove_file(bench.path(&file)).unwrap();
    tab.press("3", ALT);
    tab.sees(".functions tr", ".c, is gone");
    assert_eq!(tab.count("[data-state=untouched]"), 0);
    tab.was_clean();
}

#[test]
fn one_function_is_rebuilt_and_checked_and_its_check_outlasts_its_file() {
    let bench = shop();
    let app = App::start(&bench, &["--no-open", "libshop.so"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.click("#list a", "tax");
    tab.sees(".stand", "untouched");
    tab.click(".stand a", "Rebuild it");
    tab.sees("button", "Rebuild this function");
    tab.look("untouched");
    bench.write("src/tax.c", "mine");
    tab.click("button", "Rebuild this function");
    tab.sees("#notes", "src/tax.c exists");
    tab.replace("#file", "levy.c");
    tab.keys("\n");
    tab.sees(".judged", "proved");
    assert_eq!((bench.read("src/tax.c"), tab.count("#notes > *")), ("mine".into(), 0));
    assert_eq!(tab.field("#editor"), bench.read("levy.c"));
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
    tab.click("#job button", "Dismiss");
    tab.click("button", "Check again");
    tab.sees("#job", "1 verified");
    tab.click("header a", "Explore");
    tab.sees(".stand", "proved");

    std::fs::remove_file(bench.path("levy.c")).unwrap();
    tab.press("3", ALT);
    tab.sees(".functions tr[data-state=stale]", "failed");
    tab.click(".functions td", "levy.c");
    tab.sees(".rebuilt", "it is gone");
    tab.was_clean();
}

#[test]
fn a_rebuild_shows_its_progress_and_stops() {
    let bench = shop();
    let app = App::start(&bench, &["--no-open", "libz.so.1"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.click("#pane button", "Rebuild");
    tab.sees("#job progress", "");
    tab.look("rebuilding");
    tab.press("3", ALT);
    tab.click("#job button", "Stop this");
    tab.sees("#job", "stopped");
    assert!(!bench.path("libz-rebuild").exists());
    tab.was_clean();
}

#[test]
fn a_function_or_the_next_ones_are_handed_to_the_agents() {
    let (bench, model) = scene(|_| text("I have looked."));
    add_shop(&bench);
    bench.write("reprove.toml", "target = 'libshop.so'\n");
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("progress"));
    tab.click(".functions a", "greet");
    tab.click("a", "Hand to the agents");
    tab.sees("h1", "Hand greet to the agents");
    tab.fill("#request", "Be brief.");
    tab.look("hand");
    tab.click("button", "Start");
    tab.sees("#heading", "Rebuild greet. Be brief.");
    tab.sees(".reply", "I have looked.");
    let told = model.last(Role::Orchestrator).all();
    assert!(told.contains("- \"greet\" at 0x") && !told.contains("- \"tax\""), "{told}");

    tab.press("3", ALT);
    tab.replace(".handing [name=next]", "2");
    tab.keys("\n");
    tab.sees("h1", "Hand the next 2 functions");
    tab.click("button", "Start");
    tab.sees(".reply", "I have looked.");
    let request = bench.json(&["tasks", "t2"], 0)["request"].take();
    assert_eq!(request.as_str().unwrap().matches("\n- \"").count(), 2);
    assert_contains(request, "callees first");
    tab.was_clean();
}
