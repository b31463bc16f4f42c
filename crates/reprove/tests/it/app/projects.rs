//! Several projects in one launch: what they share, and what each keeps to itself.

use super::App;
use super::chromium::Tab;
use crate::agents::model::{Model, Role, text};
use crate::agents::scene::*;
use crate::bench::{Bench, assert_contains};

fn open_project(tab: &mut Tab, folder: &str, name: &str) {
    tab.click("a.project", "");
    tab.fill("#folder", folder);
    tab.keys("\n");
    tab.sees("a.project", name);
}

/// From the page for a new task.
fn begin(tab: &mut Tab, target: &str, into: &str) {
    tab.fill("#request", "Explain it.");
    tab.fill("#into", into);
    tab.fill("#target", target);
    tab.keys("\n");
}

#[test]
fn a_provider_that_was_chosen_in_one_project_gets_the_tasks_of_another() {
    let bench = Bench::new();
    let before = Model::start(|_| text("From before."));
    let after = Model::start(|_| text("From after."));
    compile(&bench, 3);
    bench.write("../other/reprove.toml", "format = 1\n");
    bench.json(&["config", "set", "orchestrator.model", "cheap"], 0);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("welcome"));
    tab.fill("#url", &format!("{}/v1", before.url));
    tab.fill("#key", KEY);
    tab.keys("\n");
    tab.sees("#notes", "never written to a file");

    open_project(&mut tab, "~/other", "other");
    tab.click("a.place", "Settings");
    tab.click("[id='orchestrator.base_url']", "");
    tab.value("document.activeElement.select()");
    tab.keys(&format!("{}/v1", after.url));
    tab.press("Tab", 0);
    tab.sees("form.saved", "orchestrator.base_url");

    tab.go(&app.page("start"));
    begin(&mut tab, LIBRARY, "");
    tab.sees(".reply", "From after.");
    assert!(before.requests().is_empty());
    assert!(after.requests().iter().all(|request| !request.head.contains(KEY)));
    tab.was_clean();
}

#[test]
fn a_path_starts_from_the_project_that_is_shown_or_from_the_home_folder() {
    let (bench, model) = scene(|_| text("Seen."));
    bench.write("toy/of-the-first.txt", "1");
    bench.write("../other/toy", "the second's");
    bench.write("../at-home/toy.bin", "2");
    bench.write("../mine/notes.txt", "3");
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    open_project(&mut tab, "../other", "other");
    begin(&mut tab, "toy", "");
    tab.sees(".reply", "Seen.");
    let told = model.last(Role::Orchestrator).all();
    assert!(told.contains("- toy (12 bytes)") && !told.contains("of-the-first"), "{told}");

    tab.click("a.place", "New task");
    begin(&mut tab, "~/at-home/toy.bin", "~/mine");
    tab.sees(".reply", "Seen.");
    let told = model.last(Role::Orchestrator).all();
    assert!(told.contains("- toy.bin (1 bytes)") && told.contains("- notes.txt"), "{told}");
    tab.was_clean();
}

#[test]
fn a_projects_model_stays_out_of_the_settings_and_waits_for_a_yes_on_its_card() {
    let bench = Bench::new();
    let model = Model::start(plainly);
    compile(&bench, 3);
    bench.write("reprove.toml", "[orchestrator]\nmodel = \"theirs\"\n[specialist]\nmodel = \"theirs-too\"\n");
    bench.json(&["config", "set", "orchestrator.base_url", &format!("{}/v1", model.url)], 0);
    bench.json(&["config", "set", "orchestrator.model", "mine"], 0);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("welcome?step=models"));
    tab.click("button", "Continue");
    tab.sees(".checks tr", "sandbox");
    let config = std::fs::read_to_string(bench.home().join("config.toml")).unwrap();
    assert!(config.contains("mine") && !config.contains("theirs"), "{config}");
    tab.click("a.place", "Settings");
    tab.sees(".settings label", "reprove.toml chooses theirs here");
    assert_eq!(tab.value("document.getElementById('orchestrator.model').value"), "mine");

    tab.click("a.place", "New task");
    begin(&mut tab, LIBRARY, "");
    tab.sees(".card h3", "The project's models");
    tab.sees(".card .asked", "theirs-too");
    assert!(model.requests().iter().all(|request| request.body["model"] == "mine"));
    assert!(model.sent_to(Role::Orchestrator).is_empty());
    tab.click(".card button", "Allow");
    tab.sees(".reply", "That is how it works");
    assert_eq!(model.last(Role::Specialist).body["model"], "theirs-too");
    assert_contains(bench.run(&["approve", "list"]).exits(0).stdout, "theirs-too");
    tab.was_clean();
}
