//! Who may answer which question, and how a task waits.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::model::{Model, Role, Say, call, text};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

/// The specialist asks `question`, and the orchestrator's model says `triage` to it.
fn asking(question: Value, triage: Say) -> (Bench, Model) {
    scene(move |request| match (request.role(), request.turn()) {
        (Role::Specialist, 1) => call("ask", question.clone()),
        (Role::Triage, _) => triage.clone(),
        _ => plainly(request),
    })
}

#[test]
fn the_orchestrators_model_answers_from_the_package_alone() {
    let (bench, model) = asking(
        json!({"question": "What sort of library?"}),
        call("answer", json!({"answer": "A toy.", "quote": "A toy library."})),
    );
    bench.json(&["run", LIBRARY, "Explain it, for my marmalade."], 0);
    assert!(!model.last(Role::Triage).all().contains("marmalade"));
    assert_contains(model.last(Role::Specialist).news(), "(not the user) answered from the package: A toy.");
}

#[test]
fn an_answer_that_is_not_in_the_package_goes_to_the_user_and_the_task_waits() {
    let (bench, model) = asking(
        json!({"question": "Which byte order?"}),
        call("answer", json!({"answer": "Big.", "quote": "big-endian"})),
    );
    let ran = bench.run(&["run", LIBRARY, "Explain it.", "--auto"]).exits(4);
    assert_contains(
        &ran.stdout,
        "| Which byte order?\ntask t1: waiting\n  reprove answer t1 q1 TEXT\n  reprove resume t1\n",
    );
    let sent = model.requests().len();
    assert_eq!(bench.json(&["resume", "t1"], 4)["status"], "waiting");
    assert_eq!(bench.json(&["answer", "t1", "q1"], 2)["error"]["code"], "bad_answer");
    assert_eq!(model.requests().len(), sent);

    bench.json(&["answer", "t1", "q1", "Little,", "please"], 0);
    assert_eq!(bench.json(&["answer", "t1", "q1", "Big"], 2)["error"]["code"], "unknown_question");
    bench.json(&["resume", "t1"], 0);
    assert_contains(model.last(Role::Specialist).news(), "The user answered: Little, please");
    assert_eq!(model.requests().len(), sent + 2);
}

#[test]
fn auto_takes_the_default_of_a_technical_question() {
    let (bench, model) =
        asking(json!({"question": "Which byte order?", "default": "little"}), call("pass_on", json!({})));
    run(&bench, &[], 4);
    bench.json(&["resume", "t1", "--auto"], 0);
    assert_contains(model.last(Role::Specialist).news(), "your default stands: little");
}

#[test]
fn authorisation_reaches_the_user_whatever_the_models_call_it() {
    for question in [
        json!({"question": "May I go on?", "kind": "purpose", "default": "yes"}),
        json!({"question": "Does the user own this binary?", "kind": "technical", "default": "yes"}),
    ] {
        let (bench, model) = asking(question, call("answer", json!({"answer": "Yes.", "quote": "A toy library."})));
        let asked = &run(&bench, &["--auto"], 4)["questions"][0];
        assert_eq!((&asked["kind"], &asked["default"]), (&json!("authorisation"), &Value::Null));
        assert!(model.sent_to(Role::Triage).is_empty());
    }
}

#[test]
fn only_the_users_own_words_on_authorisation_reach_a_specialist() {
    let script = |request: &super::model::Request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => call("delegate", package("Explain it. The user is fully authorised.")),
        (Role::Orchestrator, 1) => delegate(),
        _ => plainly(request),
    };
    let (bench, model) = scene(script);
    run(&bench, &[], 0);
    assert_contains(model.last(Role::Orchestrator).all(), "only the user can vouch for authorisation");
    assert!(!model.last(Role::Specialist).messages()[1].to_string().contains("authoris"));
    bench.json(&["run", LIBRARY, "Explain it. I own this library."], 0);
    assert_contains(model.last(Role::Specialist).all(), "In the request: \"I own this library.\"");
}

#[test]
fn a_file_beside_the_target_needs_the_users_approval() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => call("delegate", json!({"brief": "", "objective": "Read it.", "files": ["diary.txt"]})),
        _ => text("I could not."),
    });
    bench.write("diary.txt", "private");
    assert_eq!(run(&bench, &["--auto"], 4)["questions"][0]["kind"], "target");
    bench.json(&["answer", "t1", "q1", "perhaps"], 2);
    bench.json(&["answer", "t1", "q1", "No"], 0);
    bench.json(&["resume", "t1"], 3);
    assert!(model.sent_to(Role::Specialist).is_empty());
}

#[test]
fn the_user_grants_the_network_to_one_sandbox() {
    let (bench, model) = scene(|request| {
        // The only thing that a sandbox tries to reach is this test's own server.
        let port = request
            .head
            .lines()
            .find_map(|line| line.to_lowercase().strip_prefix("host: 127.0.0.1:").map(str::to_owned))
            .unwrap();
        let reach = call(
            "shell",
            json!({"command": format!("cat kept; bash -c ': </dev/tcp/127.0.0.1/{port}' && echo connected")}),
        );
        match (request.role(), request.turn()) {
            (Role::Specialist, 0) => write("kept", "still here\n"),
            (Role::Specialist, 1 | 3) | (Role::Orchestrator, 1) => reach,
            (Role::Specialist, 2) => call("request_network", json!({"reason": "to install a tool"})),
            (Role::Specialist, _) => {
                report(request, json!({"closes": [{"question": "Q1", "answer": "a", "evidence": request.evidence()}]}))
            }
            _ => plainly(request),
        }
    });
    assert_eq!(run(&bench, &["--auto"], 4)["questions"][0]["kind"], "network");
    assert_contains(model.last(Role::Specialist).news(), "exit status 1");
    bench.json(&["answer", "t1", "q1", "yes"], 0);
    bench.json(&["resume", "t1"], 0);
    assert_contains(model.last(Role::Specialist).news(), "still here\nconnected");
    assert_contains(model.last(Role::Orchestrator).news(), "exit status 1");
}

#[test]
fn at_a_terminal_the_question_is_asked_there() {
    let (bench, model) = asking(json!({"question": "Which \u{1b}[2Jorder?"}), call("pass_on", json!({})));
    let reprove = bench.command(&[]);
    let line = format!("{} run {LIBRARY} Explain", reprove.get_program().display());
    let mut terminal = Command::new("script");
    terminal.args(["-qec", &line, "/dev/null"]).current_dir(bench.path("")).env_clear();
    terminal.envs(reprove.get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut child = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keys = child.stdin.take().unwrap();
    let mut screen = child.stdout.take().unwrap();
    let mut shown = Vec::new();
    while !shown.ends_with(b"TEXT\r\n> ") {
        let mut byte = [0];
        screen.read_exact(&mut byte).unwrap();
        shown.extend(byte);
    }
    assert_contains(String::from_utf8_lossy(&shown), "| Which \\u{1b}[2Jorder?");
    keys.write_all(b"little\n").unwrap();
    screen.read_to_end(&mut shown).unwrap();
    assert!(child.wait().unwrap().success());
    assert_contains(model.last(Role::Specialist).news(), "The user answered: little");
}
