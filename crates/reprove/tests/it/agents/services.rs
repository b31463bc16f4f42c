//! Tasks at each provider, against stand-ins that reject what the real services do.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::main_job::rebuild_compress_bound;
use super::model::{Request, Role, Say, call, error, text};
use super::scene::*;
use super::stand_in::*;
use crate::bench::{Bench, assert_contains};

const NONE: [String; 0] = [];

fn main_job(service: Service) -> (Value, Vec<Request>) {
    let (mut bench, server) = stand_in(service, rebuild_compress_bound);
    bench.set("REPROVE_EFFORT", "max");
    // The replies before the stop come back from the ledger, and the others from memory.
    bench.json(&["run", "libz.so.1", "Rebuild compressBound in C", "--into", "./mine", "--max-turns", "4"], 3);
    let outcome = bench.json(&["resume", "t1", "--max-turns", "20"], 0);
    assert_eq!(server.rejections(), NONE);
    assert_contains(bench.run(&["patch", "apply"]).exits(0).stdout, "bound.c is verified");
    assert_eq!(bench.read("mine/bound.c"), BOUND_IN_C);
    assert_eq!(outcome["usage"]["specialist-1"]["output_tokens"], 200);

    let last = server.asked().pop().unwrap();
    assert_contains(last.all(), "Rebuild compressBound in C");
    for turn in 0..last.turn() {
        assert!(service.name == "gemini" || last.all().contains(&format!("Turn {turn}: hhh")), "turn {turn}");
    }
    (outcome, server.asked())
}

#[test]
fn the_main_job_is_done_by_claude_through_openrouter() {
    let (outcome, asked) = main_job(OPENROUTER);
    assert_eq!(outcome["usage"]["specialist-1"]["cost"], 0.25);
    assert!(asked.iter().all(|request| request.body["provider"] == json!({"data_collection": "deny"})));
}

#[test]
fn the_main_job_is_done_at_anthropic() {
    let (outcome, asked) = main_job(ANTHROPIC);
    assert!(outcome["usage"]["orchestrator"]["cached_tokens"].as_u64().unwrap() > 1000);
    assert_eq!(asked[0].body["output_config"], json!({"effort": "max"}));
}

#[test]
fn the_main_job_is_done_at_openai() {
    let (_, asked) = main_job(OPENAI);
    assert!(asked.iter().all(|request| request.body["store"] == false));
}

#[test]
fn the_main_job_is_done_at_gemini() {
    let (_, asked) = main_job(GEMINI);
    assert!(asked.iter().all(|request| !request.all().contains("skip_thought_signature")));
}

#[test]
fn the_main_job_is_done_at_deepseek() {
    main_job(DEEPSEEK);
}

#[test]
fn the_main_job_is_done_by_ollama() {
    let (_, asked) = main_job(OLLAMA);
    assert_eq!(asked[0].body["options"]["num_ctx"], 40_960);
}

#[test]
fn the_main_job_is_done_at_a_server_that_rejects_another_name_for_its_reasoning() {
    main_job(GROQ);
}

#[test]
fn ollama_forgets_nothing_when_it_is_given_as_any_other_server() {
    let (mut bench, server) = stand_in(OLLAMA, plainly);
    bench.set("REPROVE_BASE_URL", &format!("{}/v1", server.url));
    run(&bench, &[], 0);
    assert_contains(server.asked().last().unwrap().all(), "Explain it.");
    assert_contains(&server.asked().last().unwrap().head, "/api/chat");
}

#[test]
fn an_older_claude_gets_a_budget_to_think_in_and_its_own_limit() {
    let (mut bench, server) = stand_in(ANTHROPIC, plainly);
    bench.set("REPROVE_MODEL", "claude-haiku-4-5");
    bench.set("REPROVE_EFFORT", "low");
    run(&bench, &[], 0);
    assert_eq!(server.asked()[0].body["thinking"], json!({"type": "enabled", "budget_tokens": 2000}));
}

fn work_long(request: &Request) -> Say {
    match request.turn() {
        0..14 => call("shell", json!({"command": format!("seq 700; true {}", "x".repeat(2000))})),
        _ => answer(request),
    }
}

#[test]
fn a_long_task_that_thinks_much_is_compacted_in_a_way_that_each_provider_takes() {
    for service in SERVICES {
        let (bench, server) = stand_in(service, work_long);
        *server.limits.lock().unwrap() = Limits { window: 20_000, thinking_bytes: 6000, account: 1 };
        bench.json(&["config", "set", "orchestrator.context_tokens", "20000"], 0);
        run(&bench, &[], 0);
        assert_eq!(server.rejections(), NONE, "{}", service.name);
        assert_contains(server.asked().last().unwrap().all(), "[compacted;");
    }
}

#[test]
fn each_providers_own_words_for_an_overflow_lead_to_a_compaction() {
    for service in SERVICES {
        let (bench, server) = stand_in(service, work_long);
        server.limits.lock().unwrap().window = 14_000;
        run(&bench, &[], 0);
        assert!(!server.rejections().is_empty(), "{}", service.name);
    }
}

#[test]
fn a_task_goes_on_without_reasoning_that_its_provider_no_longer_takes() {
    for service in [OPENROUTER, ANTHROPIC, OPENAI, GEMINI] {
        let (bench, server) = stand_in(service, plainly);
        run(&bench, &["--max-turns", "3"], 3);
        server.limits.lock().unwrap().account = 2;
        assert_contains(bench.run(&["resume", "t1", "--max-turns", "9"]).exits(0).stderr, "without its reasoning");
        assert_eq!(server.rejections().len(), 1, "{}", service.name);
    }
}

#[test]
fn a_task_can_move_from_one_provider_to_another() {
    let (first, _server) = stand_in(DEEPSEEK, work_long);
    run(&first, &["--max-turns", "1"], 3);
    for (turns, service) in (2..).zip(SERVICES) {
        let (other, server) = stand_in(service, work_long);
        let mut resume = other.command(&["resume", "t1", "--max-turns", &turns.to_string()]);
        let output = resume.current_dir(first.path("")).env("REPROVE_HOME", first.home()).output().unwrap();
        crate::bench::Ran::from(output).exits(3);
        assert_eq!((server.rejections(), server.asked().len()), (Vec::new(), 1), "{}", service.name);
    }
}

#[test]
fn each_providers_refusal_is_sent_once_and_waits_for_the_user() {
    for service in SERVICES {
        let (bench, server) =
            stand_in(service, |request| if request.turn() == 0 { Say::Refusal } else { text("Done.") });
        assert_eq!(run(&bench, &["--auto"], 4)["questions"][0]["kind"], "refusal", "{}", service.name);
        bench.json(&["resume", "t1"], 4);
        assert_eq!(server.asked().len(), 1, "{}", service.name);
        bench.json(&["answer", "t1", "q1", "approach", "Only read it."], 0);
        bench.json(&["resume", "t1"], 3);
        assert_eq!(server.rejections(), NONE, "{}", service.name);
    }
}

#[test]
fn a_cap_binds_at_every_provider() {
    for service in SERVICES {
        let (bench, server) = stand_in(service, work_long);
        let outcome = run(&bench, &["--max-cost", "0.2", "--max-tokens", "6000"], 3);
        let flag = if service.name == "openrouter" { "--max-cost" } else { "--max-tokens" };
        assert_eq!(outcome["next"], json!([format!("reprove resume t1 {flag} N")]));
        assert_eq!(server.asked().len(), 2, "{}", service.name);
    }
}

#[test]
fn a_wait_for_a_rate_limit_is_as_long_as_told_and_is_shown_and_counts_as_time() {
    let count = AtomicUsize::new(0);
    let (bench, server) = stand_in(GEMINI, move |_| {
        let wait = if count.fetch_add(1, Ordering::Relaxed) < 6 { "0.01s" } else { "8s" };
        let details = json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": wait}]);
        let error =
            json!({"code": 429, "message": "Quota exceeded.", "status": "RESOURCE_EXHAUSTED", "details": details});
        Say::Raw(format!("429 Too Many Requests\r\n\r\n{}", json!([{"error": error}])))
    });
    let ran = bench.run(&["run", LIBRARY, "Explain it.", "--max-minutes", "0.25"]).exits(3);
    assert_contains(&ran.stderr, "orchestrator: trying again in 8.0 s: Quota exceeded. (HTTP 429)");
    assert_contains(&ran.stdout, "its cap of 0.25 minutes");
    // There was time for one long wait and not for two, and none is left for another after a resume.
    assert_eq!(server.asked().len(), 8);
    bench.json(&["resume", "t1"], 3);
    assert_eq!(server.asked().len(), 9);
}

#[test]
fn the_reason_behind_openrouter_is_shown_and_kept() {
    let raw = json!({"error": {"message": "tools.3: too deep"}}).to_string();
    let passed_on =
        json!({"message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "Anthropic"}});
    let (bench, _server) = stand_in(OPENROUTER, move |_| error(400, "", passed_on.clone()));
    assert_contains(&run(&bench, &[], 2)["error"]["message"], "Anthropic said: tools.3: too deep");
    assert_contains(std::fs::read_to_string(bench.home().join("tasks/t1/orchestrator.jsonl")).unwrap(), "too deep");
}

#[test]
fn a_model_whose_providers_keep_data_is_used_only_once_the_user_accepts_that() {
    let (mut bench, server) = stand_in(OPENROUTER, plainly);
    bench.set("REPROVE_MODEL", &format!("{}:free", OPENROUTER.model));
    assert_contains(&run(&bench, &[], 2)["error"]["hint"], "config set orchestrator.data_collection allow");
    assert!(server.asked().is_empty());
    bench.json(&["config", "set", "orchestrator.data_collection", "allow"], 0);
    bench.json(&["resume", "t1"], 0);
    assert!(server.asked().iter().any(|request| request.role() == Role::Specialist));
}

fn provider_check(bench: &Bench, flags: &[&str], code: i32) -> Value {
    let report = bench.json(&[&["doctor"], flags].concat(), code);
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "provider").unwrap().clone()
}

#[test]
fn doctor_finds_a_wrong_key_at_no_cost_and_a_wrong_model_when_it_is_live() {
    for service in SERVICES {
        let (mut bench, server) = stand_in(service, plainly);
        assert_contains(&provider_check(&bench, &[], 0)["detail"], &format!("and lists {}", service.model));
        assert!(server.asked().is_empty());
        assert_contains(&provider_check(&bench, &["--live"], 0)["detail"], "called a tool");
        assert_eq!((server.asked().len(), server.rejections()), (2, Vec::new()), "{}", service.name);

        bench.set("REPROVE_MODEL", "mistyped");
        assert_contains(&provider_check(&bench, &["--live"], 2)["fix"], "is a model there");
        if service.name != "ollama" {
            bench.set(service.variable, "sk-made-up-and-wrong");
            assert_contains(&provider_check(&bench, &[], 2)["detail"], "rejected the key");
        }
    }
}

#[test]
fn doctor_fails_on_a_wrong_url_and_on_a_model_that_calls_no_tool() {
    let (mut bench, _server) = stand_in(GROQ, plainly);
    bench.set("REPROVE_BASE_URL", "https://api.groq.com/v1");
    for flags in [&[][..], &["--live"]] {
        assert_contains(&provider_check(&bench, flags, 2)["fix"], "base URL");
    }
    let (bench, _model) = scene(|_| text("The colour is blue."));
    assert_contains(&provider_check(&bench, &["--live"], 2)["detail"], "was asked to call a tool, and only said");
}
