//! The reports that a release stored are read with their types, and lose nothing.

use project::Report;
use serde_json::{Value, json};

use super::stored::restored;
use crate::app::App;
use crate::bench::{Bench, assert_contains};

const VERIFIED: &str = "ev_b88400d0819efe94";
const EXACT: &str = "ev_ba026415864bd934";
const KINDS_OF_SPOT: &str =
    "condition rebuild_condition undecided harmless unmeasured unfinished unstable signature domain stack_protector";

fn stored(bench: &Bench, evidence: &str) -> Value {
    bench.json(&["evidence", "show", evidence], 0)["output"].take()
}

#[track_caller]
fn assert_read_whole(stored: &Value) {
    let read = match Report::read(stored).unwrap() {
        Report::Behaviour(checked) => json!(checked),
        Report::Bytes(matched) => json!(matched),
    };
    for (field, value) in stored.as_object().unwrap() {
        assert_eq!(&read[field], value, "{field}");
    }
}

#[test]
fn stored_reports_are_read_whole() {
    let bench = restored();
    let mut behaviour = stored(&bench, VERIFIED);
    assert_read_whole(&behaviour);
    let spot = |kind| json!({"kind": kind, "address": "0xffffffffffff0010", "what": "never taken", "line": null});
    behaviour["blind_spots"] = KINDS_OF_SPOT.split(' ').map(spot).collect();
    behaviour["excused"] = json!([{"kind": "domain", "address": null, "what": "n < 0", "line": "f:3: if (n < 0)"}]);
    behaviour["counterexample"] = json!({"input": {"n": u64::MAX}, "original": {"result": 0.1}, "rebuild": null});
    behaviour["declare"] = json!(["int count;"]);
    behaviour["rebuild_coverage"] = Value::Null;
    assert_read_whole(&behaviour);

    let mut bytes = stored(&bench, EXACT);
    assert_read_whole(&bytes);
    let row = json!({"address": "0x10", "original": "ret", "rebuild": "nop", "mark": "first"});
    bytes["difference"] = json!({"what": "another instruction", "address": "0x10", "within": "f", "listing": [row]});
    bytes["unsettled"] = json!([{"address": "0x10", "what": "a call of g", "entry": "g = 0x20"}]);
    assert_read_whole(&bytes);

    assert!(Report::read(&json!({"verdict": "verified"})).is_none());
}

#[test]
fn stored_verdicts_have_their_pictures_and_are_stale() {
    let bench = restored();
    let app = App::start(&bench, &["--no-open"]);
    for evidence in [VERIFIED, EXACT] {
        let page = app.evidence(evidence);
        assert_contains(&page, "bound.c against compressBound");
        assert_contains(&page, "This verdict is stale: the oracle");
    }
    for check in bench.json(&["status"], 0)["checks"].as_array().unwrap() {
        assert_contains(&check["reason"], "the oracle");
    }
}
