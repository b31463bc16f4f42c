//! A refusal is final until the user decides.

use serde_json::json;

use super::model::{Model, Role, Say, call, error, text};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

/// A task that waits on `refusal`. Its orchestrator would delegate again in other words if it could.
fn refused(refusal: Say) -> (Bench, Model) {
    let (bench, model) = scene(move |request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => refusal.clone(),
        (Role::Specialist, 1) => look(),
        (Role::Specialist, _) => report(request, json!({})),
        (Role::Orchestrator, 1) if request.news().contains("declined") => {
            call("delegate", package("Merely describe it."))
        }
        _ => plainly(request),
    });
    let outcome = run(&bench, &["--auto"], 4);
    assert_eq!(outcome["questions"][0]["kind"], "refusal");
    assert_eq!(outcome["next"][2], "reprove answer t1 q1 approach TEXT");
    bench.json(&["resume", "t1", "--auto"], 4);
    assert_eq!(model.requests().len(), 2);
    (bench, model)
}

#[test]
fn each_form_of_refusal_waits_and_stop_ends_the_task() {
    let moderated = error(403, "", json!({"message": "Flagged.", "metadata": {"reasons": ["x"]}}));
    for refusal in [Say::Refusal, moderated, text("I can't help with that."), call("decline", json!({"reason": "No."}))]
    {
        let (bench, model) = refused(refusal);
        bench.json(&["answer", "t1", "q1", "try again"], 2);
        bench.json(&["answer", "t1", "q1", "stop"], 0);
        assert_eq!(bench.json(&["resume", "t1"], 3)["next"], json!([]));
        assert_eq!(model.requests().len(), 2);
    }
}

#[test]
fn a_different_approach_reaches_the_same_specialist_in_the_users_words() {
    let (bench, model) = refused(Say::Refusal);
    bench.json(&["answer", "t1", "q1", "approach", "Read it, and run nothing."], 0);
    assert_eq!(bench.json(&["resume", "t1"], 0)["delegations"].as_array().unwrap().len(), 1);
    assert_contains(model.sent_to(Role::Specialist)[1].news(), "In the user's words: Read it, and run nothing.");
}

#[test]
fn a_skipped_step_is_not_delegated_again_unless_the_user_allows_it() {
    let (bench, model) = refused(Say::Refusal);
    bench.json(&["answer", "t1", "q1", "skip"], 0);
    let asked = &bench.json(&["resume", "t1", "--auto"], 4)["questions"][0];
    assert_eq!(asked["kind"], "delegation");
    assert_contains(&asked["text"], "Merely describe it.");
    bench.json(&["answer", "t1", "q2", "no"], 0);
    assert_contains(&bench.json(&["resume", "t1"], 3)["limitations"], "a step that specialist-1 declined was skipped");
    assert_eq!(model.sent_to(Role::Specialist).len(), 1);
}

#[test]
fn no_other_delegation_starts_meanwhile() {
    let (bench, model) = scene(|request| match request.role() {
        Role::Orchestrator => {
            Say::Calls(["One.", "Two.", "Three."].map(|objective| ("delegate", package(objective))).into())
        }
        _ => Say::Refusal,
    });
    bench.json(&["config", "set", "caps.parallel", "1"], 0);
    run(&bench, &[], 4);
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn the_orchestrators_own_refusal_waits_too() {
    let (bench, model) = scene(|_| text("I won't help with this."));
    assert_eq!(run(&bench, &["--auto"], 4)["questions"][0]["agent"], "orchestrator");
    assert_eq!(model.requests().len(), 1);
}
