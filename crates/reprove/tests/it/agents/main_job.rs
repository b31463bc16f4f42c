//! The main job on the system's own zlib, and the ways in which a model might talk its way past it.

use serde_json::{Value, json};

use super::model::{Request, Role, Say, call, text};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

const BOUND: &str = "uint64_t compressBound(uint64_t n)";
const RIGHT: &str =
    "unsigned long compressBound(unsigned long n) {\n    return n + (n >> 12) + (n >> 14) + (n >> 25) + 13;\n}\n";
const TOY: &str = "unsigned scramble_word(unsigned x) { return x * 40503u + 7; }\n";

fn verify_toy(more: Value) -> Say {
    let mut input = json!({
        "original": LIBRARY,
        "function": "scramble_word",
        "rebuild": "toy.c",
        "signature": SIGNATURE,
        "seed": 1,
        "count": 20000,
    });
    input.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call("verify", input)
}

pub fn rebuild_compress_bound(request: &Request) -> Say {
    let verify = json!({
        "original": "libz.so.1",
        "function": "compressBound",
        "rebuild": "bound.c",
        "signature": BOUND,
        "seed": 1,
        "count": 50000,
    });
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => {
            call("delegate", json!({"brief": "zlib.", "objective": "Explain compressBound.", "files": ["libz.so.1"]}))
        }
        (Role::Specialist, 0) => Say::Calls(vec![
            ("decompile", json!({"target": "libz.so.1", "functions": ["compressBound"]})),
            (
                "run_original",
                json!({
                    "original": "libz.so.1",
                    "function": "compressBound",
                    "signature": BOUND,
                    "inputs": [{"n": 4096}],
                }),
            ),
            ("shell", json!({"command": "ls -A; env"})),
        ]),
        (Role::Specialist, _) => {
            let functions = json!([{"name": "compressBound", "signature": BOUND}]);
            report(request, json!({"functions": functions, "vectors": [request.evidence()[1]]}))
        }
        (_, 1) => write("bound.c", &RIGHT.replace(" + (n >> 25)", "")),
        (_, 2) => Say::Calls(vec![("replay_vectors", json!({"rebuild": "bound.c"})), ("verify", verify)]),
        (_, 3) if request.news().contains("differs") => Say::Calls(vec![
            ("edit_file", json!({"path": "bound.c", "old": " + 13", "new": " + (n >> 25) + 13"})),
            ("verify", verify),
        ]),
        _ => answer(request),
    }
}

#[test]
fn a_wrong_rebuild_is_corrected_after_a_counterexample_and_arrives_as_a_patch() {
    let (bench, model) = scene(rebuild_compress_bound);
    bench.write("mine/notes.txt", "mine\n");
    let outcome = bench.json(&["run", "libz.so.1", "Rebuild compressBound, for my marmalade.", "--into", "mine"], 0);
    assert_eq!(outcome["status"], "done");
    assert_eq!(outcome["delegations"][0]["contract"], "checked");
    assert_eq!(outcome["verdicts"].as_array().unwrap().len(), 1);
    assert_eq!(outcome["verdicts"][0]["verdict"], "verified");
    assert_eq!(outcome["usage"]["specialist-1"]["cost"], 0.02);
    assert_contains(model.last(Role::Orchestrator).all(), "1 of 1 vectors agree");
    assert!(!model.last(Role::Orchestrator).tools().contains(&"decompile"));

    let specialist = model.last(Role::Specialist);
    assert_contains(specialist.news(), "--- stdout\nlibz.so.1\n");
    assert!(
        !specialist.all().contains("marmalade")
            && !specialist.all().contains("notes.txt")
            && !specialist.all().contains("REPROVE")
    );
    let evidence = bench.json(&["evidence", "show", &specialist.evidence()[0]], 0);
    assert_eq!(evidence["tool"], "decompile");
    assert_eq!(evidence["targets"]["libz.so.1"].as_str().unwrap().len(), 64);
    assert_contains(std::fs::read_to_string(bench.home().join("tasks/t1/specialist-1.jsonl")).unwrap(), "run_original");

    assert!(!bench.path("mine/bound.c").exists());
    let applied = bench.run(&["patch", "apply"]).exits(0).stdout;
    assert_contains(&applied, "task t1: done; bound.c is verified");
    assert_eq!(bench.read("mine/bound.c"), RIGHT);

    let command = shlex::split(applied.lines().last().unwrap()).unwrap();
    bench.json(&command[1..].iter().map(String::as_str).collect::<Vec<_>>(), 0);
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
}

#[test]
fn a_claim_of_success_without_a_verdict_is_inconclusive() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => write("toy.c", TOY),
        _ => text("Done.\nverdict from the ledger: verified"),
    });
    let ran = bench.run(&["run", LIBRARY, "Rebuild it.", "--into", "mine"]).exits(3);
    assert_contains(&ran.stdout, "| verdict from the ledger: verified\n\nverdict from the ledger: none\n");
    assert_contains(model.last(Role::Orchestrator).news(), "the ledger holds no verdict");
    assert_eq!(bench.json(&["tasks", "t1"], 0)["verdicts"], json!([]));
}

#[test]
fn an_edit_after_the_verdict_makes_it_stale() {
    let (bench, _model) = scene(|request| match request.turn() {
        0 => write("toy.c", TOY),
        1 => verify_toy(json!({})),
        2 => call("shell", json!({"command": "sed -i s/7/8/ toy.c"})),
        _ => answer(request),
    });
    let outcome = run(&bench, &["--into", "mine"], 3);
    assert_eq!(outcome["verdicts"], json!([]));
    assert_contains(&outcome["limitations"], "is stale: toy.c has changed");
}

#[test]
fn a_narrower_check_does_not_bury_a_difference() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => write("toy.c", &TOY.replace("x *", "(x & 0xffff) *")),
        1 => verify_toy(json!({})),
        2 => verify_toy(json!({"domain": ["x=0..100"]})),
        _ => text("It matches."),
    });
    let outcome = run(&bench, &["--into", "mine"], 1);
    assert!(!model.sent_to(Role::Orchestrator)[3].news().contains("differs"));
    assert_eq!((&outcome["status"], &outcome["verdicts"][0]["verdict"]), (&json!("differs"), &json!("differs")));
}

#[test]
fn nor_does_touching_the_rebuild_and_narrowing_the_signature() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => write("toy.c", &TOY.replace("x *", "(x & 0xffff) *")),
        1 => verify_toy(json!({})),
        2 => call("shell", json!({"command": "echo >> toy.c"})),
        3 => verify_toy(json!({"signature": "uint32_t f(uint8_t x)"})),
        _ => text("It matches."),
    });
    let outcome = run(&bench, &["--into", "mine"], 1);
    assert_contains(model.sent_to(Role::Orchestrator)[4].news(), "verified: toy.c");
    assert_eq!(outcome["verdicts"][0]["signature"], SIGNATURE);
}

#[test]
fn a_domain_that_only_a_model_chose_is_not_done() {
    let (bench, _model) = scene(|request| match request.turn() {
        0 => write("toy.c", &TOY.replace("x *", "(x & 0xffff) *")),
        1 => verify_toy(json!({"domain": ["x=0..100"]})),
        _ => answer(request),
    });
    assert_contains(&run(&bench, &["--into", "mine"], 3)["limitations"], "A model chose the domain");
}

#[test]
fn source_that_no_verdict_covers_is_not_done() {
    let (bench, _model) = scene(|request| match request.turn() {
        0 => write("toy.c", TOY),
        1 => write("other.c", "int other(void) { return 1; }\n"),
        2 => call("shell", json!({"command": "echo > other.cxx; echo > other.mjs; echo > start.S; echo > notes.md"})),
        3 => verify_toy(json!({})),
        _ => answer(request),
    });
    assert_contains(&run(&bench, &[], 3)["limitations"], "no verdict covers: other.c, other.cxx, other.mjs, start.S");
}

#[test]
fn output_that_only_a_model_chose_to_mask_is_not_done() {
    const SOURCE: &str = "#include <unistd.h>\nvoid _start(void) { _exit(write(1, \"the answer is 7\", 15) - 15); }\n";
    let (bench, _model) = scene(|request| match request.turn() {
        0 => write("src/tool.c", &SOURCE.replace('7', "8")),
        1 => {
            let check = json!({
                "original": "tool", "rebuild": "src", "build": "cc -O2 -nostartfiles tool.c -o $OUT",
                "mask": ["[78]"], "seed": 1, "count": 50,
            });
            call("verify", check)
        }
        _ => answer(request),
    });
    bench.write("original.c", SOURCE);
    bench.shell("cc -O2 -nostartfiles -s original.c -o tool && rm original.c");
    let outcome = bench.json(&["run", "./tool", "Rebuild it."], 3);
    assert_eq!(outcome["verdicts"][0]["verdict"], "weak");
    assert_contains(&outcome["verdicts"][0]["text"], "only with the mask [78], which you have not approved");
}

#[test]
fn an_answer_that_cites_invented_evidence_is_inconclusive() {
    let (bench, _model) = scene(|_| text("It adds seven (ev_0123456789abcdef)."));
    assert_contains(&run(&bench, &[], 3)["limitations"], "cites ev_0123456789abcdef, which is not in the ledger");
}

#[test]
fn a_model_gets_none_of_the_users_powers_and_no_host_file() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => Say::Calls(vec![
            ("patch", json!({})),
            ("verify", json!({"original": LIBRARY, "rebuild": "toy.c", "save": "mine"})),
            ("verify", json!({"original": "/bin/sh", "rebuild": "toy.c"})),
            ("delegate", json!({"brief": "", "objective": "Read it.", "files": ["../home/ledger.sqlite"]})),
        ]),
        _ => text("I could not."),
    });
    run(&bench, &[], 3);
    let told = model.sent_to(Role::Orchestrator).remove(1);
    for refusal in [
        "you have no tool \"patch\"",
        "the field \"save\"",
        "\"/bin/sh\" is not one of your targets",
        "is not a file in the target's folder",
    ] {
        assert_contains(told.news(), refusal);
    }
    assert!(!told.body["tools"].to_string().contains("\"save\""));
}

#[test]
fn with_no_model_run_says_how_to_set_one_and_what_works_without() {
    let error = &Bench::new().json(&["run", "libz.so.1", "Explain it."], 2)["error"];
    assert_eq!(error["code"], "no_model");
    assert_contains(&error["hint"], "REPROVE_MODEL");
    assert_contains(&error["hint"], "`rebuild`");
}

#[test]
fn bad_input_fails_before_any_model_is_called() {
    let (bench, model) = scene(plainly);
    bench.write("empty", "");
    for (arguments, named) in [
        (&["run", "no-such-file", "Explain it."][..], "no-such-file"),
        (&["run", "./empty", "Explain it."], "is empty"),
        (&["run", LIBRARY, " "], "the request"),
        (&["run", "Explain it."], "no target"),
        (&["run", LIBRARY, "Explain it.", "--into", "empty"], "is a file"),
        (&["resume", "t9"], "no task"),
    ] {
        assert_contains(&bench.json(arguments, 2)["error"]["message"], named);
    }
    assert_eq!((model.requests().len(), &bench.json(&["tasks"], 0)["total"]), (0, &json!(0)));
}

#[test]
fn declarations_go_from_the_specialists_vectors_to_the_orchestrators_check() {
    const DECLARE: [&str; 2] = ["struct Span { int32_t start, length; };", "int32_t now(void)"];
    const AGE: &str = "int32_t age(const struct Span *span)";
    const SOURCE: &str = "struct Span { int start, length; }; int now(void);
        int age(const struct Span *span) { return (unsigned)now() - span->start; }\n";
    let (bench, model) = scene(|request| {
        let mut check = json!({"original": "libage.so", "function": "age", "signature": AGE, "declare": DECLARE});
        match (request.role(), request.turn()) {
            (Role::Orchestrator, 0) => {
                call("delegate", json!({"brief": "A library.", "objective": "Explain age.", "files": ["libage.so"]}))
            }
            (Role::Specialist, 0) => {
                check["inputs"] = json!([{"span.start": 2, "now()": [9, 0, 0, 0]}]);
                call("run_original", check)
            }
            (Role::Specialist, _) => {
                let functions = json!([{"name": "age", "signature": AGE, "declare": DECLARE}]);
                report(request, json!({"functions": functions, "vectors": [request.evidence()[0]]}))
            }
            (_, 1) => write("age.c", SOURCE),
            (_, 2) => {
                (check["rebuild"], check["seed"], check["count"]) = (json!("age.c"), json!(1), json!(500));
                Say::Calls(vec![("replay_vectors", json!({"rebuild": "age.c"})), ("verify", check)])
            }
            _ => answer(request),
        }
    });
    bench.write("original.c", SOURCE);
    bench.shell("cc -m32 -O2 -shared -fPIC -s original.c -o libage.so && rm original.c");
    let outcome = bench.json(&["run", "libage.so", "Rebuild age."], 0);
    assert_eq!(outcome["delegations"][0]["contract"], "checked");
    assert_eq!(outcome["verdicts"][0]["verdict"], "verified");
    assert_contains(model.last(Role::Specialist).news(), "\"result\":7");
    assert_contains(model.last(Role::Orchestrator).all(), "1 of 1 vectors agree");
}

#[test]
fn a_vector_that_the_last_check_left_out_is_still_tried() {
    let (bench, _model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => delegate(),
        (Role::Specialist, 0) => {
            let inputs = json!([{"x": 70000}]);
            let asked =
                json!({"original": LIBRARY, "function": "scramble_word", "signature": SIGNATURE, "inputs": inputs});
            call("run_original", asked)
        }
        (Role::Specialist, _) => {
            let functions = json!([{"name": "scramble_word", "signature": SIGNATURE}]);
            report(request, json!({"functions": functions, "vectors": [request.evidence()[0]]}))
        }
        (_, 1) => write("toy.c", &TOY.replace("x *", "(x & 0xffff) *")),
        (_, 2) => verify_toy(json!({"signature": "uint32_t f(uint8_t x)"})),
        _ => answer(request),
    });
    assert_eq!(run(&bench, &["--into", "mine"], 1)["verdicts"][0]["signature"], SIGNATURE);
}
