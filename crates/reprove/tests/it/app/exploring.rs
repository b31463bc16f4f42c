//! The first run, the target browser, a verdict's picture, progress and settings.

use serde_json::json;

use super::App;
use super::chromium::{ALT, Tab};
use crate::agents::model::{Model, text};
use crate::agents::scene::{KEY, LIBRARY, compile, wait_until};
use crate::bench::{Bench, assert_contains};

#[test]
fn the_first_run_takes_a_provider_a_key_and_models_and_shows_the_checks() {
    let bench = Bench::new();
    let model = Model::start(|_| text("Nothing to say."));
    compile(&bench, 3);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.fill("#url", &format!("{}/v1", model.url));
    tab.fill("#key", KEY);
    tab.look("welcome");
    tab.keys("\n");
    tab.sees("#notes", "never written to a file");
    tab.fill("#orchestrator", "cheap");
    tab.look("models");
    tab.keys("\n");
    tab.sees(".checks tr", "cheap was asked to call a tool, and only said: Nothing to say.");
    tab.look("checks");
    tab.click("a", "Start a task");
    tab.fill("#request", "Explain it.");
    tab.fill("#target", LIBRARY);
    tab.keys("\n");
    tab.sees(".reply", "Nothing to say.");
    let asked = model.last(crate::agents::model::Role::Orchestrator);
    assert!(asked.head.contains(KEY) && asked.body["model"] == "cheap");

    let other = Model::start(|_| text("From elsewhere."));
    bench.json(&["config", "set", "orchestrator.base_url", &format!("{}/v1", other.url)], 0);
    tab.sees("#heading", "inconclusive");
    tab.fill("#message", "Go on.");
    tab.keys("\n");
    wait_until("the message was sent", || other.requests().iter().any(|request| request.all().contains("Go on.")));
    assert!(other.requests().iter().all(|request| !request.head.contains(KEY)));
    assert!(model.requests().iter().all(|request| !request.all().contains("Go on.")));
    assert_eq!(bench.shell(&format!("grep -rl {KEY} {} || true", bench.home().display())), "");
    tab.was_clean();
}

#[test]
fn with_no_model_a_target_is_searched_followed_and_renamed_by_keyboard() {
    let bench = Bench::new();
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.click("button", "Skip");
    tab.sees("h1", "Explore a target");
    tab.fill("#target", "libz.so.1");
    tab.keys("\n");
    tab.sees("#pane", "ELF");
    tab.look("target");
    tab.keys("compress2");
    tab.sees("#list .caption", "2 functions");
    tab.press("ArrowDown", 0);
    tab.until("document.activeElement.matches('#list a')");
    tab.press("Enter", 0);
    tab.sees("#pane h1", "compress2");
    tab.click("#pseudocode .row", "= deflateInit_(");
    tab.sees("#instructions .chosen", "call");
    tab.look("function");
    tab.click("#pseudocode a", "deflateEnd");
    tab.sees("#pane h1", "deflateEnd");
    tab.sees(".references a", "compress2");
    tab.fill("#name", "finish_stream");
    tab.keys("\n");
    tab.sees("#pane h1", "finish_stream");
    assert_eq!(bench.json(&["functions", "libz.so.1", "--match", "finish_stream"], 0)["total"], 1);
    tab.click("button", "Rename");
    tab.sees("#pane h1", "deflateEnd");

    tab.click("label", "Strings");
    tab.replace("#search", "header check");
    tab.sees("#list .caption", "1 string");
    tab.click(".string a", "inflate");
    tab.sees("#pseudocode", "incorrect header check");
    tab.look("strings");
    tab.click(".references a", "memcpy");
    tab.sees("#pane h1", "memcpy");
    tab.sees(".references a", "inflate");
    tab.click(".finder header a", "Change");
    tab.sees("h1", "Explore a target");
    assert_eq!(tab.value("document.querySelector('#target').value"), "libz.so.1");
    tab.keys("\n");
    tab.sees("#pane", "ELF");
    tab.click("a", "New task");
    tab.sees("h1", "What should be taken apart?");
    assert_eq!(tab.value("document.querySelector('#target').value"), "libz.so.1");
    tab.value("document.activeElement.blur()");
    tab.press("?", 0);
    tab.sees("#keys", "Alt A");
    tab.look("keys");

    bench.write("fee.js", "function fee(sum) { return sum / 100; }\n");
    tab.go(&app.page("browse?target=fee.js&function=fee"));
    tab.sees("#pseudocode", "sum / 100");
    tab.fill("#name", "percent");
    tab.keys("\n");
    tab.sees("#pane h1", "percent");
    tab.was_clean();
}

#[test]
fn a_weak_verdict_shows_its_missed_branch_on_the_pseudocode_and_in_the_progress() {
    let bench = Bench::new();
    let source = "int fee(int kind, int sum) {\n  if (kind == 7) return sum / 100;\n  \
        if (sum > 50) return kind * 3;\n  return sum + 1;\n}\n";
    bench.write("fee.c", source);
    bench.write(
        "cases.json",
        json!([{"kind": 1, "sum": 49}, {"kind": 6, "sum": 50}, {"kind": 8, "sum": 51}]).to_string(),
    );
    bench.write("reprove.toml", "format = 1\ntarget = \"libfee.so\"\n");
    bench.shell("cc -O0 -shared -fPIC -s fee.c -o libfee.so");
    let check =
        "verify --original libfee.so --function fee --rebuild fee.c --cases cases.json --no-generate --save fee";
    let check: Vec<_> = check.split(' ').chain(["--signature", "int fee(int kind, int sum)"]).collect();
    let evidence = bench.json(&check, 3)["evidence"].as_str().unwrap().to_owned();
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page(&format!("evidence?id={evidence}")));
    tab.sees(".judged", "weak");
    tab.sees("main", "but the cases have a blind spot");
    tab.sees(".row.differs", "== 7");
    tab.sees(".row.exact", "if (");
    tab.look("weak");
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = tab.value(background);
    tab.scheme("dark");
    assert_ne!(tab.value(background), light);
    tab.press("3", ALT);
    tab.sees("tr[data-state=weak]", "fee");
    tab.look("progress");
    for (file, side) in [("fee.c", "rebuild"), ("libfee.so", "original")] {
        bench.shell(&format!("echo >> {file}"));
        tab.go(&app.page(&format!("evidence?id={evidence}")));
        tab.sees("main", &format!("This verdict is stale: the {side} changed"));
        tab.sees(".judged .status", "stale");
    }
    tab.was_clean();
}

#[test]
fn settings_mounts_and_projects_are_changed_in_place() {
    let bench = Bench::new();
    bench.write("other/reprove.toml", "format = 1\ngoal = \"Another goal\"\n");
    bench.json(&["config", "set", "caps.turns", "9"], 0);
    bench.json(&["mount", "add", "own", "--", env!("CARGO_BIN_EXE_reprove"), "mcp"], 0);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("settings"));
    tab.sees(".checks tr", "sandbox");
    tab.click("#mount-own", "");
    tab.click("[aria-label='decompile for orchestrator']", "");
    tab.sees("#notes", "will go to");
    assert_contains(std::fs::read_to_string(bench.home().join("mounts.toml")).unwrap(), "decompile");
    tab.look("settings");
    tab.fill("[id='caps.turns']", "x");
    tab.press("Tab", 0);
    tab.sees("#notes .failure", "caps.turns");
    tab.fill("[id='specialist.model']", "strong");
    tab.press("Tab", 0);
    tab.sees(".saved", "specialist.model");
    assert_contains(bench.run(&["config", "list"]).exits(0).stdout, "strong");

    tab.click("a.project", "");
    tab.fill("#folder", "other");
    tab.look("projects");
    tab.keys("\n");
    tab.sees("main", "Another goal");
    tab.was_clean();
}
