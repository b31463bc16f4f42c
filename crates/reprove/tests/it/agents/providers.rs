//! The chat client against the ways in which providers fail and differ.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::model::{Role, Say, error, stream};
use super::scene::*;
use crate::bench::assert_contains;

#[test]
fn passing_trouble_is_retried_and_half_a_reply_is_never_acted_on() {
    let half = json!({
        "choices": [
            {
                "delta": {
                    "tool_calls": [
                        {
                            "index": 0,
                            "id": "a",
                            "function": {"name": "note_lesson", "arguments": "{\"lesson\":\"half\"}"},
                        },
                    ],
                },
            },
        ],
    });
    let troubles = [
        stream(&[
            half.clone(),
            json!({"error": {"code": 502, "message": "upstream"}, "choices": [{"finish_reason": "error"}]}),
        ]),
        stream(&[half]),
        error(429, "Retry-After: 0\r\n", json!({"code": "rate_limit", "message": "slow down"})),
        error(
            402,
            "Retry-After: 0\r\n",
            json!({"message": "in flight", "metadata": {"limit_source": "openrouter_in_flight_budget"}}),
        ),
    ];
    let count = AtomicUsize::new(0);
    let (bench, model) = scene(move |request| {
        troubles.get(count.fetch_add(1, Ordering::Relaxed)).cloned().unwrap_or_else(|| plainly(request))
    });
    assert_eq!(run(&bench, &[], 0)["usage"]["orchestrator"]["turns"], 2);
    assert_eq!(model.requests()[0].body, model.requests()[4].body);
    assert!(!model.last(Role::Orchestrator).all().contains("half"));
}

#[test]
fn a_lasting_error_is_named_at_once_without_the_key_that_it_echoes() {
    for (status, code) in
        [(401, "provider_key"), (402, "provider_credit"), (404, "provider_rejected"), (307, "provider_rejected")]
    {
        let (bench, model) = scene(move |_| {
            error(status, "Location: /v1/chat/completions\r\n", json!({"message": format!("Not with {KEY}.")}))
        });
        let outcome = run(&bench, &[], 2);
        assert_eq!((&outcome["status"], &outcome["error"]["code"]), (&json!("failed"), &json!(code)));
        assert_contains(&outcome["error"]["message"], "Not with [redacted].");
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn an_unreachable_provider_is_named_and_the_task_can_be_resumed() {
    let (mut bench, model) = scene(plainly);
    // A port of our own that is bound, so that nobody else has it, and where nothing listens.
    let held = std::net::TcpStream::connect(model.url.trim_start_matches("http://")).unwrap();
    let closed = format!("http://{}/v1", held.local_addr().unwrap());
    bench.set("REPROVE_BASE_URL", &closed);
    let ran = bench.run(&["run", LIBRARY, "Explain it."]).exits(2);
    assert_contains(&ran.stderr, &format!("error: cannot reach {closed}"));
    assert_contains(&ran.stderr, "`reprove resume t1`");
    bench.set("REPROVE_BASE_URL", &format!("{}/v1", model.url));
    bench.json(&["resume", "t1"], 0);
}

fn reply(delta: Value, finish: &str) -> Say {
    stream(&[json!({
        "choices": [{"delta": delta, "finish_reason": finish}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    })])
}

#[test]
fn reasoning_goes_back_unchanged_even_after_a_resume() {
    let details = json!([
        {"type": "reasoning.text", "text": "hm", "index": 0},
        {"type": "reasoning.encrypted", "data": "AAAA", "index": 1},
    ]);
    let sent = details.clone();
    let (bench, model) = scene(move |request| {
        let calls = json!([{"index": 0, "id": "a", "function": {"name": "shell", "arguments": "{\"command\": "}}]);
        match request.turn() {
            0 => reply(json!({"reasoning_details": sent, "tool_calls": calls}), "tool_calls"),
            1 => reply(json!({"reasoning_content": "let me see", "tool_calls": calls}), "tool_calls"),
            _ => reply(json!({"content": "Nothing."}), "stop"),
        }
    });
    run(&bench, &["--max-turns", "2"], 3);
    bench.json(&["resume", "t1", "--max-turns", "3"], 3);
    let last = model.last(Role::Orchestrator);
    assert_eq!(last.messages()[2]["reasoning_details"], details);
    assert_eq!(last.messages()[4]["reasoning_content"], "let me see");
    assert_eq!(last.messages()[4]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_contains(last.news(), "the arguments are not JSON");
}

#[test]
fn an_unknown_cost_is_shown_as_unknown_until_prices_are_set() {
    let (bench, _model) = scene(|_| reply(json!({"content": "Nothing."}), "stop"));
    assert_contains(
        bench.run(&["run", LIBRARY, "Explain it."]).exits(3).stdout,
        "2 turns, 2000 tokens in, 200 out, cost unknown",
    );
    assert_eq!(bench.json(&["tasks", "t1"], 0)["usage"]["orchestrator"]["cost"], Value::Null);
    bench.json(&["config", "set", "orchestrator.input_price", "100"], 0);
    bench.json(&["config", "set", "orchestrator.output_price", "1500.0"], 0);
    assert_eq!(run(&bench, &[], 3)["usage"]["orchestrator"]["cost"], 0.5);
}

#[test]
fn the_default_cap_on_tokens_binds_where_no_cost_is_known_even_if_no_tokens_are_counted() {
    let again =
        json!({"tool_calls": [{"id": "a", "function": {"name": "shell", "arguments": "{\"command\": \"true\"}"}}]});
    for (usage, flags) in [
        (json!({"prompt_tokens": 1000, "completion_tokens": 700_000}), &[][..]),
        (Value::Null, &["--max-tokens", "12000"]),
    ] {
        let chunk = json!({"choices": [{"delta": again, "finish_reason": "tool_calls"}], "usage": usage});
        let (bench, model) = scene(move |_| stream(std::slice::from_ref(&chunk)));
        assert_eq!(run(&bench, flags, 3)["next"], json!(["reprove resume t1 --max-tokens N"]));
        assert_eq!(model.requests().len(), 3);
    }
}

#[test]
fn what_a_failed_reply_cost_counts_towards_the_cap() {
    let failed = json!({"choices": [{"finish_reason": "error"}], "error": {"code": 502}, "usage": {"cost": 4.0}});
    let (bench, model) = scene(move |_| stream(std::slice::from_ref(&failed)));
    assert_eq!(run(&bench, &[], 3)["usage"]["orchestrator"]["cost"], 8.0);
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn what_may_be_a_refusal_is_sent_once() {
    let coded = |code: &str| json!({"code": code, "message": "No."});
    for (say, code) in [
        (error(400, "", coded("cyber_policy")), 4),
        (stream(&[json!({"error": coded("cyber_policy")})]), 4),
        (reply(json!({}), "content_filter: PROHIBITED_CONTENT"), 4),
        (stream(&[json!({"choices": [{"finish_reason": "error", "native_finish_reason": "SAFETY"}]})]), 4),
        (stream(&[json!({"error": coded("of_tomorrow")})]), 2),
        (reply(json!({}), "of_tomorrow"), 2),
    ] {
        let (bench, model) = scene(move |_| say.clone());
        run(&bench, &[], code);
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_reply_that_is_all_reasoning_is_not_retried() {
    let (bench, model) = scene(|_| reply(json!({"reasoning": "on and on"}), "length"));
    assert_eq!(run(&bench, &[], 2)["error"]["code"], "provider_length");
    assert_eq!(model.requests().len(), 1);
}
