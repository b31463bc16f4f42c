//! Caps, compaction, delegations side by side, and carrying on after a kill.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use serde_json::json;

use super::model::{Request, Role, Say, call, error};
use super::scene::*;
use crate::bench::{Ran, assert_contains};

fn shell(command: &str) -> Say {
    call("shell", json!({"command": command}))
}

#[test]
fn a_cap_stops_the_task_and_a_higher_one_lets_it_go_on() {
    for (flag, low, requests) in [("--max-turns", "3", 3), ("--max-cost", "0.015", 2), ("--max-minutes", "0.000001", 0)]
    {
        let (bench, model) = scene(plainly);
        let outcome = run(&bench, &[flag, low], 3);
        assert_eq!(outcome["next"], json!([format!("reprove resume t1 {flag} N")]));
        bench.json(&["resume", "t1"], 3);
        assert_eq!(model.requests().len(), requests);
        bench.json(&["resume", "t1", flag, "50"], 0);
        assert_eq!(model.requests().len(), 4);
    }
}

/// Twelve results of 9 KB each, and then the first one again.
fn read_much(request: &Request) -> Say {
    match request.turn() {
        turn @ 0..12 => shell(&format!("echo start-of-{turn}; seq 2000")),
        12 => call("recall", json!({"id": request.evidence()[0]})),
        _ => answer(request),
    }
}

#[test]
fn old_results_are_compacted_before_the_context_overflows_and_the_prefix_is_otherwise_stable() {
    let (bench, model) = scene(read_much);
    bench.json(&["config", "set", "orchestrator.context_tokens", "24000"], 0);
    run(&bench, &[], 0);
    let requests = model.requests();
    assert!(requests.iter().all(|request| request.body.to_string().len() / 4 < 24000));
    assert!(!requests[12].all().contains("stdout\nstart-of-0") && requests[12].news().contains("start-of-11"));
    assert_contains(requests[13].news(), "stdout\nstart-of-0");

    let breaks = requests.windows(2).filter(|pair| !pair[1].messages().starts_with(pair[0].messages())).count();
    let events = bench.json(&["tasks", "t1", "--events", "--limit", "0"], 0)["events"].to_string();
    assert_eq!(breaks, events.matches("\"type\":\"compacted\"").count());
    assert!((1..=3).contains(&breaks), "{breaks}");
    assert!(requests.iter().all(|request| request.body["tools"] == requests[0].body["tools"]));
}

#[test]
fn an_overflow_that_the_provider_reports_is_compacted_too() {
    let overflow =
        || error(400, "", json!({"message": "too long", "metadata": {"error_type": "context_length_exceeded"}}));
    let (bench, _model) =
        scene(move |request| if request.all().len() > 50_000 { overflow() } else { read_much(request) });
    run(&bench, &[], 0);
    let (bench, _model) = scene(move |_| overflow());
    assert_eq!(run(&bench, &[], 2)["error"]["code"], "context_overflow");
}

#[test]
fn delegations_run_side_by_side_up_to_the_limit() {
    let active = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let pair = Barrier::new(2);
    let seen = most.clone();
    let (bench, model) = scene(move |request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => {
            Say::Calls(["A.", "B.", "C.", "D.", "A."].map(|objective| ("delegate", package(objective))).into())
        }
        (Role::Specialist, 0) => {
            seen.fetch_max(active.fetch_add(1, SeqCst) + 1, SeqCst);
            pair.wait();
            look()
        }
        (Role::Specialist, _) => {
            active.fetch_sub(1, SeqCst);
            plainly(request)
        }
        _ => plainly(request),
    });
    bench.json(&["config", "set", "caps.parallel", "2"], 0);
    assert_eq!(run(&bench, &["--max-minutes", "5"], 0)["delegations"].as_array().unwrap().len(), 4);
    assert_eq!(most.load(SeqCst), 2);
    let ids: Vec<_> =
        model.last(Role::Orchestrator).messages()[3..].iter().map(|result| result["tool_call_id"].clone()).collect();
    assert_eq!(ids, ["call_0_0", "call_0_1", "call_0_2", "call_0_3", "call_0_4"]);
}

fn two_delegations_and_a_file(request: &Request) -> Say {
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => shell("echo one >> log.txt"),
        (Role::Orchestrator, 1) => call("delegate", package("First.")),
        (Role::Orchestrator, 2) => shell("echo two >> log.txt"),
        (Role::Orchestrator, 3) => call("delegate", package("Second.")),
        (Role::Specialist, 0) => shell("echo once >> scratch"),
        (Role::Specialist, 1) => shell("cat scratch"),
        _ => plainly(request),
    }
}

#[test]
fn after_a_kill_at_any_point_resume_carries_on_and_repeats_nothing_finished() {
    let (bench, model) = scene(two_delegations_and_a_file);
    let mut arguments = vec!["run", LIBRARY, "Explain it."];
    let mut kills = 0;
    // Each process is killed a seeded while after its first request, so kills land in every kind of step.
    for seed in 1.. {
        let sent = model.requests().len();
        let mut child = spawn(&bench, &arguments);
        wait_until("it sent a request or ended", || {
            model.requests().len() > sent || child.try_wait().unwrap().is_some()
        });
        std::thread::sleep(std::time::Duration::from_micros(seed * 7919 % 9000 + seed * 200));
        child.kill().unwrap();
        if child.wait().unwrap().code().is_some() {
            break;
        }
        kills += 1;
        arguments = vec!["resume", "t1"];
    }
    assert!(kills > 0);
    let outcome = bench.json(&["resume", "t1"], 3);
    let turns = |agent: &str| outcome["usage"][agent]["turns"].as_u64().unwrap();
    assert_eq!((turns("orchestrator"), turns("specialist-1"), turns("specialist-2")), (6, 3, 3));
    assert_eq!(outcome["delegations"].as_array().unwrap().len(), 2);
    let requests = model.requests();
    let reported = requests.iter().position(|request| request.all().contains("Report of specialist-1")).unwrap();
    assert!(
        !requests[reported..]
            .iter()
            .any(|request| request.role() == Role::Specialist && request.all().contains("First."))
    );
    assert_contains(model.last(Role::Specialist).news(), "stdout\nonce\nevidence");
    bench.json(&["patch", "apply"], 0);
    assert_eq!(bench.read("log.txt"), "one\ntwo\n");
}

#[test]
fn ctrl_c_leaves_no_process_and_loses_no_event() {
    let marker = format!("500.{}", std::process::id());
    let command = format!("exec sleep {marker}");
    let (bench, _model) = scene(move |request| match request.turn() {
        0 => write("kept.txt", "kept\n"),
        _ => shell(&command),
    });
    let child = spawn(&bench, &["run", LIBRARY, "Explain it."]);
    wait_until("the command ran", || is_running(&marker));
    assert_eq!(bench.json(&["tasks"], 0)["tasks"][0]["status"], "running");
    assert_eq!(bench.json(&["resume", "t1"], 2)["error"]["code"], "task_running");
    bench.shell(&format!("kill -INT {}", child.id()));
    assert_contains(Ran::from(child.wait_with_output().unwrap()).exits(130).stderr, "reprove resume t1");
    wait_until("the command ended", || !is_running(&marker));
    assert_contains(bench.json(&["tasks", "t1", "--events"], 0), "wrote kept.txt");
}

#[test]
fn two_processes_share_one_data_folder() {
    let both = Barrier::new(2);
    let (bench, _model) = scene(move |request| {
        both.wait();
        plainly(request)
    });
    let children = [(); 2].map(|()| spawn(&bench, &["run", LIBRARY, "Explain it.", "--json"]));
    let mut tasks =
        children.map(|child| Ran::from(child.wait_with_output().unwrap()).exits(0).json()["task"].to_string());
    tasks.sort();
    assert_eq!(tasks, ["\"t1\"", "\"t2\""]);
}

#[test]
fn a_task_does_not_go_on_with_another_version_of_its_target() {
    let (bench, _model) = scene(plainly);
    run(&bench, &["--max-turns", "1"], 3);
    compile(&bench, 40505);
    assert_eq!(bench.json(&["resume", "t1", "--max-turns", "9"], 2)["error"]["code"], "target_changed");
}
