//! Tasks, from the request to the applied patch.

use serde_json::json;

use super::App;
use super::chromium::{ALT, Tab};
use crate::agents::model::{Request, Role, Say, call, text};
use crate::agents::scene::*;
use crate::bench::assert_contains;

fn plan(done: usize) -> (&'static str, serde_json::Value) {
    let steps = ["Have compressBound analysed", "Write it in C", "Verify it against the original"];
    let steps = steps.iter().enumerate().map(|(place, text)| json!({"text": text, "done": place < done}));
    ("plan", json!({"steps": steps.collect::<Vec<_>>()}))
}

fn rebuild(request: &Request) -> Say {
    let verify = json!({
        "original": "libz.so.1", "function": "compressBound", "rebuild": "bound.c", "signature": BOUND, "seed": 1, "count": 20000,
    });
    let package = json!({
        "brief": "The system's zlib.", "objective": "Explain compressBound.", "files": ["libz.so.1"],
        "questions": ["What does it compute?"],
    });
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => Say::Calls(vec![plan(0), ("delegate", package)]),
        (Role::Specialist, 0) => call("decompile", json!({"target": "libz.so.1", "functions": ["compressBound"]})),
        (Role::Specialist, _) => {
            let seen = request.evidence();
            let contract = json!({
                "functions": [{"name": "compressBound", "signature": BOUND}],
                "claims": [{"kind": "observation", "text": "It adds three shifted copies of n, and 13.", "evidence": seen}],
                "unknowns": ["Whether callers rely on it wrapping near 2^64"],
                "closes": [{"question": "Q1", "answer": "An upper bound on deflate's output.", "evidence": seen}],
            });
            text(format!("It is a sum of shifts, with no branch.\n\n```json\n{contract}\n```\n"))
        }
        (_, 1) => Say::Calls(vec![
            ("write_file", json!({"path": "bound.c", "content": BOUND_IN_C.replace(" + (n >> 25)", "")})),
            ("verify", verify),
        ]),
        (_, 2) => Say::Calls(vec![
            ("edit_file", json!({"path": "bound.c", "old": " + 13", "new": " + (n >> 25) + 13"})),
            ("verify", verify),
            plan(3),
        ]),
        _ => text(format!(
            "`compressBound` gives the **worst-case size** of compressing `n` bytes:\n\n\
             ```c\nreturn n + (n >> 12) + (n >> 14) + (n >> 25) + 13;\n```\n\n\
             - The shifts pay for the headers of stored blocks.\n- My first try lacked the last one ({}).",
            request.evidence().iter().rev().nth(3).unwrap()
        )),
    }
}

#[test]
fn a_task_goes_from_its_request_to_an_applied_patch() {
    let (bench, _model) = scene(rebuild);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.look("start");
    tab.keys("Rebuild compressBound in C");
    tab.fill("#target", "no-such-target");
    tab.click("button", "Start");
    tab.sees("#notes", "no-such-target");
    tab.go(&app.address);
    tab.sees("#notes", "no-such-target");
    assert_eq!(tab.value("request.value"), "Rebuild compressBound in C");
    tab.replace("#target", "libz.so.1");
    tab.fill("#into", "mine");
    tab.keys("\n");

    tab.sees(".card .added", "(n >> 25) + 13");
    assert_eq!(tab.count("#notes > *"), 0);
    tab.sees(".prose strong", "worst-case size");
    tab.sees(".prose .t-keyword", "return");
    tab.sees("aside", "Whether callers rely on it wrapping");
    tab.sees("aside .gauge", "$0.06 of $5.00");
    tab.sees("#tasks .count", "1");
    tab.sees(".card button", "Apply");
    assert_eq!(tab.count(".plan .ticked"), 3);
    tab.look("task");

    tab.click(".result:has([title^='differs']) .citation", "");
    tab.sees("#drawer .judged", "differs");
    assert_eq!(tab.count("#drawer .pair mark"), 2);
    tab.look("differs");
    tab.press("Escape", 0);
    tab.click("a.verdict", "verified");
    tab.sees("#drawer", "It is proved to do what the original does");
    tab.sees("#drawer .tallies", "planted faults caught");
    tab.press("Escape", 0);

    tab.click("aside a", "Explain compressBound");
    tab.sees(".panel", "The system's zlib.");
    tab.sees(".panel", "Every citation and address was found");
    tab.look("delegation");
    tab.click(".result .citation", "");
    tab.sees("#drawer .listing", ">> 0x19");
    tab.look("evidence");
    tab.press("Escape", 0);

    assert!(!bench.path("mine/bound.c").exists());
    tab.press("a", ALT);
    tab.press("Enter", 0);
    for key in ["Tab", "Tab", "Enter"].iter() {
        tab.press(key, 0);
    }
    tab.until("!document.querySelector('.card')");
    assert_eq!(bench.read("mine/bound.c"), BOUND_IN_C);

    tab.sees("aside", "--rebuild=mine/bound.c");
    tab.click("aside button", "Save as my checks");
    tab.sees("main", "Rebuild progress");
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
    tab.was_clean();
}

#[test]
fn a_run_is_watched_and_answered_and_typing_never_answers_its_card() {
    let may_ask = Gate::default();
    let held = may_ask.clone();
    let (bench, model) = scene(move |request| match (request.role(), request.turn()) {
        (Role::Specialist, 1) => {
            held.wait();
            call("ask", json!({"question": "May this library be studied?", "kind": "authorisation"}))
        }
        _ => plainly(request),
    });
    let running = spawn(&bench, &["run", LIBRARY, "Explain it."]);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.click("#tasks a", "Explain it.");
    tab.sees("#heading", "running");
    tab.keys("Be brief\n");
    tab.sees(".queued", "Be brief");
    tab.keys("y");
    may_ask.open();
    tab.sees(".card button", "Answer");
    tab.keys("es ");
    assert_eq!(running.wait_with_output().unwrap().status.code(), Some(4));
    assert_eq!(tab.value("message.value"), "yes ");
    tab.look("question");
    assert_eq!(bench.json(&["tasks", "t1"], 0)["questions"][0]["id"], "q1");

    tab.press("4", ALT);
    tab.sees("h1", "Settings");
    bench.write("elsewhere/reprove.toml", "format = 1\n");
    tab.click("a.project", "");
    tab.fill("#folder", "elsewhere");
    tab.keys("\n");
    tab.sees("a.project", "elsewhere");
    tab.click("#pending button", "t1");
    tab.fill(".card input", "It is mine.");
    tab.keys("\n");
    tab.sees("#heading", "done");
    assert_contains(model.last(Role::Specialist).news(), "It is mine.");
    assert_contains(model.last(Role::Orchestrator).all(), "Be brief");
    assert_eq!((tab.count(".queued"), tab.value("message.value")), (0, json!("yes ")));
    tab.was_clean();
}

#[test]
fn a_task_stops_and_resumes_and_a_refusal_waits_for_the_user() {
    let may_reply = Gate::default();
    let held = may_reply.clone();
    let (bench, model) = scene(move |request| {
        held.wait();
        if request.role() == Role::Specialist { Say::Refusal } else { plainly(request) }
    });
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page(&format!("start?target={LIBRARY}")));
    tab.keys("Explain it.");
    tab.click("button", "Start");
    wait_until("the model was asked", || !model.requests().is_empty());
    tab.click("#heading button", "Stop");
    tab.sees("#heading button", "Resume");
    may_reply.open();
    tab.press("s", ALT);
    tab.sees(".card h3", "Refusal");
    tab.sees(".card button", "Skip this step");
    tab.look("refusal");
    tab.click(".card button", "End the task");
    tab.sees("#heading", "inconclusive");
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
    tab.was_clean();
}

#[test]
fn a_file_beside_the_target_reaches_the_specialist_only_after_a_yes_on_its_card() {
    let (bench, model) = scene(|request| {
        let ask_for = |file: &str| call("delegate", json!({"brief": "", "objective": "Read it.", "files": [file]}));
        match (request.role(), request.turn()) {
            (Role::Orchestrator, 0) => ask_for("diary.txt"),
            (Role::Orchestrator, 1) => ask_for("manual.txt"),
            (Role::Specialist, 0) => call("shell", json!({"command": "cat *.txt"})),
            _ => plainly(request),
        }
    });
    bench.write("diary.txt", "Kept to myself.");
    bench.write("manual.txt", "Free to read.");
    run(&bench, &[], 4);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("task?id=t1"));
    tab.sees(".card h3", "Target approval");
    tab.sees(".card .asked", "diary.txt");
    tab.look("approval");
    tab.click(".card button", "Deny");
    tab.sees(".card .asked", "manual.txt");
    assert!(model.sent_to(Role::Specialist).is_empty());
    tab.click(".card button", "Allow");
    tab.sees(".reply", "That is how it works");
    assert_contains(model.last(Role::Specialist).all(), "Free to read.");
    assert!(model.requests().iter().all(|request| !request.all().contains("Kept to myself.")));
    tab.was_clean();
}

#[test]
fn a_task_at_its_cap_is_given_as_much_again() {
    let (bench, model) = scene(plainly);
    bench.json(&["config", "set", "caps.turns", "3"], 0);
    run(&bench, &[], 3);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("task?id=t1"));
    tab.sees("aside .gauge", "3 of 3");
    tab.click("#heading button", "Raise the cap to 6 turns and resume");
    tab.sees("#heading", "done");
    tab.sees("aside .gauge", "4 of 6");
    assert_eq!(model.requests().len(), 4);
    tab.was_clean();
}

#[test]
fn markup_stays_text_a_diff_is_not_disguised_and_a_long_log_is_paged() {
    const HOSTILE: &str = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>\n\n\
        ![picture](http://remote.example/a.png) [link](javascript:alert(1)) \x1b[2J \u{202e}gnp.exe";
    let (bench, _model) = scene(|request| match request.turn() {
        0 => Say::Calls((0..200).map(|place| ("read_file", json!({"path": format!("absent-{place}")}))).collect()),
        1 => write("<b>a.c", "int allowed = 0; /*\u{202e} } \u{2066}if (admin)\u{2069} */\n"),
        _ => text(HOSTILE),
    });
    bench.json(&["run", LIBRARY, HOSTILE, "--into", "mine"], 3);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("task?id=t1"));
    tab.sees(".reply", "<script>document.title='ran'</script>");
    tab.sees(".card .added", r"/*\u{202e} } \u{2066}if (admin)");
    tab.sees(".card .file", "<b>a.c");
    assert_eq!(tab.count("main img, main script, .prose a"), 0);
    assert_eq!(
        tab.value(r"/[\x1b\u202e\u2066]/.test(document.documentElement.outerHTML) || document.title == 'ran'"),
        false
    );
    assert_eq!(tab.count("#log .entry"), 300);
    tab.click("button", "Show earlier");
    tab.sees(".call", "absent-0");
    assert_eq!(tab.count("#log .call"), 201);
    tab.click(".card button", "Reject");
    tab.sees("#log", "is rejected");
    assert!(!bench.path("mine/<b>a.c").exists());
    tab.was_clean();
}
