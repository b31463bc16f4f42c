//! What the tasks of one project share, through the ledger and through the repository.

use serde_json::json;

use super::model::{Model, Request, Role, Say, call};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

const OPEN: &str = "Why seven?";

/// "Study" prepares a sandbox, notes a lesson and leaves a question open. "Close" answers that question.
fn script(request: &Request) -> Say {
    let all = request.all();
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) if all.contains("request\n\nStudy") => Say::Calls(vec![
            (
                "shell",
                json!({
                    "command": "mkdir kit; echo 'echo prepared' > kit/tool; chmod +x kit/tool; ln -s tool kit/alias",
                }),
            ),
            ("save_sandbox", json!({"name": "kit", "description": "has a tool", "folder": "kit"})),
            ("shell", json!({"command": "rm -r kit"})),
            ("note_lesson", json!({"lesson": "Mind the wrap-around."})),
            ("delegate", package("Study it.")),
        ]),
        (Role::Orchestrator, 0) if all.contains("request\n\nClose") => {
            call("delegate", json!({"brief": "", "objective": "Close it.", "files": [LIBRARY], "sandbox": "kit"}))
        }
        (Role::Specialist, 0) if all.contains("Close it.") => call("shell", json!({"command": "./alias"})),
        (Role::Specialist, 1) if all.contains("Close it.") => {
            let id = &all.split(&format!(": {OPEN}")).next().unwrap().rsplit(' ').next().unwrap();
            let closes =
                ["Q1", id].map(|id| json!({"question": id, "answer": "For luck.", "evidence": request.evidence()}));
            report(request, json!({"closes": closes}))
        }
        (Role::Specialist, 1) if all.contains("Study it.") => {
            let claim = json!({"kind": "observation", "text": "It adds seven.", "evidence": request.evidence()});
            report(request, json!({"claims": [claim], "unknowns": [OPEN]}))
        }
        _ => plainly(request),
    }
}

fn studied() -> (Bench, Model) {
    let (bench, model) = scene(script);
    let project = format!(
        "format = 1\ntarget = \"{LIBRARY}\"\ngoal = \"A port.\"\n[specialist]\nmodel = \"strong\"\neffort = \"high\"\n"
    );
    bench.write("reprove.toml", project);
    bench.json(&["approve", "models"], 0);
    bench.json(&["run", "Study"], 0);
    (bench, model)
}

/// What a new task's orchestrator and specialist are told at the start.
fn openings(bench: &Bench, model: &Model) -> (String, String) {
    bench.json(&["run", "Again"], 0);
    let opening = |role| model.last(role).messages()[1]["content"].as_str().unwrap().to_owned();
    (opening(Role::Orchestrator), opening(Role::Specialist))
}

#[test]
fn a_project_sets_the_target_the_goal_and_each_roles_model() {
    let (_bench, model) = studied();
    let orchestrator = model.last(Role::Orchestrator);
    let specialist = model.last(Role::Specialist);
    assert_contains(orchestrator.all(), "A port.");
    assert_eq!((&orchestrator.body["model"], orchestrator.body.get("reasoning_effort")), (&json!("scripted"), None));
    assert_eq!((&specialist.body["model"], &specialist.body["reasoning_effort"]), (&json!("strong"), &json!("high")));
}

#[test]
fn tasks_share_findings_and_sandboxes_and_a_question_stays_open_until_closed() {
    let (bench, model) = studied();
    let (orchestrator, specialist) = openings(&bench, &model);
    for known in ["[observation] It adds seven. ev_", "Mind the wrap-around.", "kit: has a tool", OPEN] {
        assert_contains(&orchestrator, known);
    }
    assert!(specialist.contains(OPEN) && !specialist.contains("It adds seven."));

    bench.json(&["run", "Close"], 0);
    assert_contains(model.last(Role::Specialist).news(), "stdout\nprepared");
    let (orchestrator, specialist) = openings(&bench, &model);
    assert!(orchestrator.contains("For luck.") && !orchestrator.contains(OPEN) && !specialist.contains(OPEN));
}

#[test]
fn findings_are_offered_to_the_repository_and_read_back_as_the_user_left_them() {
    let (bench, model) = studied();
    assert!(!bench.path("findings").exists());
    let file = bench.json(&["patch", "apply"], 0)["files"][0].as_str().unwrap().to_owned();
    bench.write(&file, format!("\u{feff}{}", bench.read(&file).replace("adds seven", "adds 7").replace('\n', "\r\n")));
    let (orchestrator, _) = openings(&bench, &model);
    assert!(orchestrator.contains("It adds 7.") && !orchestrator.contains("It adds seven."));

    std::fs::remove_dir_all(bench.home()).unwrap();
    bench.json(&["approve", "models"], 0);
    let (orchestrator, specialist) = openings(&bench, &model);
    assert!(orchestrator.contains("It adds 7.") && specialist.contains(OPEN));

    bench.write(&file, "[[finding]]\nkind = \"hunch\"\ntext = \"?\"\n");
    assert_contains(&bench.json(&["run", "Again"], 2)["error"]["message"], ".toml, line 2: unknown variant `hunch`");
}

#[test]
fn findings_about_another_version_of_the_target_are_not_used() {
    let (bench, model) = studied();
    compile(&bench, 40505);
    let (orchestrator, _) = openings(&bench, &model);
    assert!(!orchestrator.contains("It adds seven.") && orchestrator.contains("Mind the wrap-around."));
}

#[test]
fn config_set_keeps_comments_and_refuses_what_would_not_load() {
    let bench = Bench::new();
    std::fs::create_dir(bench.home()).unwrap();
    let file = bench.home().join("config.toml");
    std::fs::write(&file, "format = 1\n# mine\n[caps]\ncost = 2.5 # dollars\n").unwrap();
    bench.json(&["config", "set", "caps.cost", "7"], 0);
    for (name, value) in
        [("caps.turns", "many"), ("caps.cost", "-1"), ("caps.nothing", "1"), ("orchestrator.base_url", "nowhere")]
    {
        bench.json(&["config", "set", name, value], 2);
    }
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "format = 1\n# mine\n[caps]\ncost = 7 # dollars\n");
    assert_eq!(bench.json(&["config", "list"], 0)["settings"]["caps.cost"], 7.0);
    bench.json(&["config", "unset", "caps.cost"], 0);
    assert_eq!(bench.json(&["config", "list"], 0)["settings"]["caps.cost"], 5.0);
}

#[test]
fn a_project_cannot_choose_which_provider_the_specialist_is() {
    let (mut bench, model) = scene(plainly);
    bench.set("REPROVE_SPECIALIST_COMMAND", "no-such-claude");
    bench.write("reprove.toml", "[specialist]\nkind = \"claude\"\nmodel = \"for-claude\"\n");
    assert_contains(&run(&bench, &[], 2)["error"]["message"], "reprove.toml asks for Claude Code");
    assert!(model.requests().is_empty());
    bench.json(&["inspect", LIBRARY], 0);

    bench.json(&["config", "set", "specialist.kind", "builtin"], 0);
    run(&bench, &[], 0);
    assert_eq!(model.last(Role::Specialist).body["model"], "scripted");

    bench.json(&["config", "set", "specialist.kind", "claude"], 0);
    for kind in ["claude", "builtin"] {
        bench.write("reprove.toml", format!("[specialist]\nkind = \"{kind}\"\n"));
        assert_contains(&run(&bench, &[], 2)["error"]["message"], "no-such-claude");
    }
}

fn choosing(bench: &Bench, model: &str) {
    bench.write("reprove.toml", format!("[specialist]\nmodel = \"{model}\"\n"));
}

#[test]
fn a_projects_model_needs_approval_once_and_again_when_the_choice_changes() {
    let (mut bench, model) = scene(plainly);
    choosing(&bench, "theirs");
    let asked = run(&bench, &["--auto"], 4)["questions"][0].clone();
    assert_eq!(asked["kind"], "models");
    assert_contains(&asked["text"], &format!("theirs\\\" at {}/v1 as the specialist", model.url));
    assert!(model.requests().is_empty());
    bench.json(&["answer", "t1", "q1", "yes"], 0);
    run(&bench, &[], 0);
    assert_eq!(model.last(Role::Specialist).body["model"], "theirs");

    bench.shell("cd ..; mv work moved; mkdir work; cp moved/reprove.toml moved/libtoy.so work");
    run(&bench, &[], 4);
    bench.shell("cd ..; rm -r work; mv moved work");

    let sent = model.requests().len();
    let id = bench.json(&["approve", "list"], 0)["approvals"][0]["id"].as_str().unwrap().to_owned();
    choosing(&bench, "another");
    run(&bench, &[], 4);
    choosing(&bench, "theirs");
    bench.write("clone/reprove.toml", bench.read("reprove.toml"));
    let mut in_clone = bench.command(&["run", "../libtoy.so", "Explain it."]);
    assert_eq!(in_clone.current_dir(bench.path("clone")).output().unwrap().status.code(), Some(4));
    bench.json(&["approve", "revoke", &id], 0);
    assert_eq!(bench.json(&["resume", "t1"], 4)["questions"][0]["id"], "q2");
    bench.json(&["answer", "t1", "q2", "yes"], 0);
    bench.set("REPROVE_SPECIALIST_BASE_URL", &format!("{}/v2", model.url));
    run(&bench, &[], 4);
    assert_eq!(model.requests().len(), sent);
}

#[test]
fn doctor_asks_no_provider_until_the_projects_model_is_approved_beside_older_approvals() {
    let (bench, model) = scene(plainly);
    let older = "format = 1\n\n[[approved]]\nthrough = \"ida\"\nkind = \"database\"\npath = \"/srv/game.i64\"\n";
    bench.write("../home/approvals.toml", older);
    assert_eq!(bench.json(&["approve", "models"], 0)["approved"], json!(null));
    choosing(&bench, "theirs");
    assert_contains(bench.run(&["doctor", "--live"]).exits(2).stdout, "reprove approve models");
    assert!(model.requests().is_empty());

    run(&bench, &[], 4);
    assert_contains(bench.run(&["approve", "models"]).exits(0).stdout, "theirs at http");
    assert!(!bench.run(&["doctor"]).stdout.contains("reprove approve models"));
    assert_eq!(bench.json(&["resume", "t1"], 0)["questions"], json!([]));
    assert_eq!(bench.json(&["approve", "list"], 0)["approvals"][0]["target"]["through"], "ida");
}

#[test]
fn without_approval_a_task_has_the_users_own_models() {
    let (bench, model) = scene(plainly);
    choosing(&bench, "theirs");
    run(&bench, &[], 4);
    bench.json(&["answer", "t1", "q1", "no"], 0);
    bench.json(&["resume", "t1"], 0);
    assert!(model.requests().iter().all(|request| request.body["model"] == "scripted"));
    assert_eq!(bench.json(&["approve", "list"], 0)["approvals"], json!([]));

    run(&bench, &[], 4);
    choosing(&bench, "scripted");
    assert_eq!(bench.json(&["resume", "t2"], 0)["questions"], json!([]));
}

#[test]
fn a_tilde_is_the_home_folder_in_a_projects_target_and_in_a_request() {
    let (bench, model) = scene(|request| if request.turn() == 0 { write("a.txt", "a\n") } else { answer(request) });
    bench.shell(&format!("mv {LIBRARY} .."));
    bench.write("reprove.toml", format!("target = \"~/{LIBRARY}\"\n"));
    assert_contains(&bench.json(&["status"], 0)["originals"], LIBRARY);
    bench.json(&["run", "Explain it.", "--into=~/mine"], 3);
    assert_contains(model.last(Role::Orchestrator).all(), &format!("- {LIBRARY} ("));
    bench.json(&["patch", "apply"], 0);
    assert_eq!(bench.read("../mine/a.txt"), "a\n");
    bench.json(&["annotate", &format!("~/{LIBRARY}"), "scramble_word", "--name=mix", "--export=~/names.toml"], 0);
    assert_contains(bench.read("../names.toml"), "mix");
    assert!(!bench.path("~").exists());
}
