//! A specialist's contract is checked against the target, and goes back when it is wrong.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::model::{Request, Role, Say, call, text};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

/// Reports `wrong` and then `right`. Returns the correction in between, which must be the only one.
fn correction(contracts: impl FnOnce(&Bench) -> (Value, Value)) -> String {
    let both = Arc::new(OnceLock::<(Value, Value)>::new());
    let shared = both.clone();
    let (bench, model) = scene(move |request| match (request.role(), request.turn()) {
        (Role::Specialist, 1) => report(request, shared.get().unwrap().0.clone()),
        (Role::Specialist, 2) => report(request, shared.get().unwrap().1.clone()),
        _ => plainly(request),
    });
    both.set(contracts(&bench)).unwrap();
    assert_eq!(run(&bench, &[], 0)["delegations"][0]["contract"], "checked");
    assert_eq!(model.last(Role::Specialist).turn(), 2, "{}", model.last(Role::Specialist).news());
    model.last(Role::Specialist).news()
}

#[test]
fn an_invented_evidence_id_goes_back() {
    let claim = json!({"kind": "observation", "text": "It adds 7.", "evidence": ["ev_0123456789abcdef"]});
    let told = correction(|_| (json!({"claims": [claim, {"kind": "inference", "text": "It is old."}]}), json!({})));
    assert_contains(&told, "claim 1: there is no evidence ev_0123456789abcdef");
    assert_contains(&told, "claim 2: it cites no evidence");
}

#[test]
fn an_invented_vector_goes_back_with_the_real_output() {
    let contract = |result: Value| {
        let vector = json!({"function": "scramble_word", "input": {"x": 1}, "output": {"result": result}});
        json!({"functions": [{"name": "scramble_word", "signature": SIGNATURE}], "vectors": [vector]})
    };
    assert_contains(
        correction(|_| (contract(json!(40511)), contract(json!("0x9e3e")))),
        "the original gives {\"result\":40510}",
    );
}

#[test]
fn a_wrong_constant_goes_back_with_the_real_value() {
    let told = correction(|bench| {
        let constants = |gain: f64, step: u32, factor: u32| {
            json!({"constants": [
                {"name": "gain", "type": "f32", "value": gain, "address": address(bench, "toy_gain")},
                {"name": "steps", "type": "u16", "value": [3, 5, step], "address": address(bench, "toy_steps")},
                {"name": "factor", "type": "u32", "value": factor, "address": address(bench, "scramble_word")},
                {"name": "banner", "type": "string", "value": MESSAGE, "address": address(bench, "toy_banner")},
                {"name": "period", "value": 4294967296_u64, "estimated": true},
            ]})
        };
        (constants(0.0, 9, 40502), constants(128.0, 8, 40503))
    });
    assert_contains(&told, "constant gain: is cited as 0.0, but the bytes at");
    assert_contains(&told, "say 128.0");
    assert_contains(&told, "element 2 is cited as 9");
    assert_contains(&told, "40502 is not an operand");
    assert_eq!(told.matches("\n- ").count(), 3, "{told}");
}

#[test]
fn a_place_that_is_not_in_the_file_goes_back() {
    let told = correction(|bench| {
        let wrong = json!({
            "functions": [{"name": "scramble_word", "address": address(bench, "invert_bytes")}, {"name": "unscramble"}],
            "claims": [
                {"kind": "unknown", "text": "?", "address": "0x7000000"},
                {"kind": "unknown", "text": "?", "file": "/etc/passwd", "lines": [1, 1]},
            ],
        });
        (wrong, json!({"functions": [{"name": "my_name_for_it", "address": address(bench, "invert_bytes")}]}))
    });
    for problem in [
        "function scramble_word: it starts at",
        "function unscramble:",
        "claim 1:",
        "claim 2: \"/etc/passwd\" is not one of",
    ] {
        assert_contains(&told, problem);
    }
}

#[test]
fn a_contract_that_answers_no_question_goes_back() {
    assert_contains(correction(|_| (json!({"closes": []}), json!({}))), "answers none of the package's questions (Q1)");
}

#[test]
fn lines_of_a_text_file_are_checked_too() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => {
            call("delegate", json!({"brief": "", "objective": "Find the limit.", "files": ["src"]}))
        }
        (Role::Specialist, 0) => call("read_file", json!({"path": "src/app.js"})),
        (Role::Specialist, 1) => report(
            request,
            json!({
                "constants": [{"name": "a", "value": 25, "lines": [2, 2]}, {"name": "b", "value": 1, "lines": [2, 9]}],
            }),
        ),
        (Role::Specialist, _) => {
            report(request, json!({"constants": [{"name": "limit", "value": 250, "lines": [2, 2]}]}))
        }
        _ => answer(request),
    });
    bench.write("app/src/app.js", "// app\r\nconst limit = 0xfa;\r\n");
    bench.json(&["run", "app", "Find the limit."], 0);
    assert_contains(model.last(Role::Specialist).news(), "25 is not on those lines");
    assert_contains(model.last(Role::Specialist).news(), "lines 2 to 9 are not in src/app.js, which has 2");
}

#[test]
fn after_two_failed_corrections_the_report_is_kept_and_marked_unchecked() {
    let (bench, model) = scene(|request| match request.role() {
        Role::Specialist => text("Trust me: it multiplies."),
        _ => plainly(request),
    });
    let outcome = run(&bench, &[], 3);
    assert_eq!(outcome["delegations"][0]["contract"], "unchecked");
    assert_eq!(model.sent_to(Role::Specialist).len(), 3);
    assert_contains(model.last(Role::Orchestrator).all(), "UNCHECKED");
    assert_contains(model.last(Role::Orchestrator).all(), "Trust me: it multiplies.");
}

fn replay_binary_data(request: &Request) -> Say {
    let replay = ("replay_vectors", json!({"function": "invert_bytes", "rebuild": "i.c"}));
    let source = |body: &str| {
        (
            "write_file",
            json!({"path": "i.c", "content": format!("void invert_bytes(unsigned char *b, unsigned n) {{ {body} }}")}),
        )
    };
    match (request.role(), request.turn()) {
        (Role::Specialist, 1) => report(
            request,
            json!({
                "functions": [{"name": "invert_bytes", "signature": "void invert_bytes(uint8_t bytes[n], uint32_t n)"}],
                "vectors": [
                    {
                        "function": "invert_bytes",
                        "input": {"bytes": {"hex": "ff007f01"}},
                        "output": {"bytes": {"hex": "00FF80FE"}},
                    },
                ],
            }),
        ),
        // Both outputs are the same up to a NUL, and the same as lossy UTF-8.
        (Role::Orchestrator, 1) => Say::Calls(vec![source("while (n--) b[n] = b[n] == 1 ? 0xff : ~b[n];"), replay]),
        (Role::Orchestrator, 2) => Say::Calls(vec![source("while (n--) b[n] = ~b[n];"), replay]),
        _ => plainly(request),
    }
}

#[test]
fn vectors_are_replayed_byte_for_byte_and_give_no_verdict() {
    let (bench, model) = scene(replay_binary_data);
    assert_eq!(run(&bench, &[], 3)["verdicts"], json!([]));
    let requests = model.sent_to(Role::Orchestrator);
    assert_contains(requests[2].news(), "0 of 1 vectors agree");
    assert_contains(requests[2].news(), "00ff80ff");
    assert_contains(requests[3].news(), "1 of 1 vectors agree");
}
