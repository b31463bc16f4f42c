//! Anthropic's Messages, for an account on which thinking is bound to all that came before it.

use serde_json::{Value, json};

use super::*;

const FIELDS: &str = "model max_tokens messages system tools stream thinking output_config cache_control";
/// It thinks within a budget, and writes less than the newer model.
const OLDER: &str = "claude-haiku-4-5";

fn reject(status: u16, kind: &str, message: &str) -> String {
    whole(status, json!({"type": "error", "error": {"type": kind, "message": message}}))
}

fn invalid(message: &str) -> String {
    reject(400, "invalid_request_error", message)
}

fn most_output(model: &str) -> u64 {
    if model == OLDER { 16_000 } else { 128_000 }
}

pub fn answer(server: &Server, request: &Request) -> Answer {
    if !has_header(request, &format!("x-api-key: {KEY}")) {
        return Err(reject(401, "authentication_error", "invalid x-api-key"));
    }
    if !has_header(request, "anthropic-version: 2023-06-01") {
        return Err(invalid("anthropic-version: header is required"));
    }
    if route(request).split('?').next() == Some("GET /v1/models") {
        return models(ANTHROPIC.model);
    }
    let asked_about = route(request).strip_prefix("GET /v1/models/");
    let model = asked_about.or(request.body["model"].as_str()).unwrap_or_default();
    if ![ANTHROPIC.model, OLDER].contains(&model) || (asked_about.is_none() && route(request) != "POST /v1/messages") {
        return Err(reject(404, "not_found_error", &format!("model: {model}")));
    }
    if asked_about.is_some() {
        let capabilities = json!({"thinking": {"types": {"adaptive": {"supported": model != OLDER}}}});
        return Ok(whole(200, json!({"id": model, "max_tokens": most_output(model), "capabilities": capabilities})));
    }
    check_fields(&request.body, model).map_err(|message| invalid(&message))?;
    check_turns(server, request).map_err(|message| invalid(&message))?;
    if tokens(request) > server.limits().window {
        return Err(invalid(&format!(
            "prompt is too long: {} tokens > {} maximum",
            tokens(request),
            server.limits().window
        )));
    }
    Ok(reply(server, request))
}

fn check_fields(body: &Value, model: &str) -> Result<(), String> {
    let tools = list(&body["tools"]).iter();
    let mut unknown = tools.filter_map(|tool| unknown_field(tool, "name description input_schema"));
    if let Some(field) = unknown_field(body, FIELDS).or(unknown.next()) {
        return Err(format!("{field}: Extra inputs are not permitted"));
    }
    for schema in list(&body["tools"]).iter().map(|tool| &tool["input_schema"]) {
        if schema["type"] != "object" || ["oneOf", "allOf", "anyOf"].iter().any(|word| schema.get(word).is_some()) {
            return Err("input_schema does not support oneOf, allOf, or anyOf at the top level".into());
        }
    }
    let max_tokens = body["max_tokens"].as_u64().ok_or("max_tokens: Field required")?;
    if max_tokens > most_output(model) {
        return Err(format!("max_tokens: {max_tokens} > {}, which is the maximum allowed", most_output(model)));
    }
    let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
    match body["thinking"]["type"].as_str() {
        Some("adaptive") if model == OLDER => Err("adaptive thinking is not supported on this model".into()),
        Some("enabled") if model != OLDER => Err("thinking.type.enabled is not supported for this model".into()),
        Some("enabled") if !(1024..max_tokens).contains(&budget) => Err("budget_tokens is out of range".into()),
        _ => Ok(()),
    }
}

fn blocks<'a>(turn: Option<&'a Value>, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    turn.into_iter().flat_map(|turn| list(&turn["content"])).filter(move |block| block["type"] == kind)
}

/// The signature of thinking that follows the first `turns` messages. Earlier thinking is no part of it.
fn signature(server: &Server, request: &Request, turns: usize, thinking: &Value) -> String {
    let before = request.messages()[..turns].iter().flat_map(|turn| list(&turn["content"]));
    let before: Vec<_> = before.filter(|block| block["type"] != "thinking").collect();
    server.sign(json!([request.body["system"], request.body["tools"], before, thinking]))
}

fn check_turns(server: &Server, request: &Request) -> Result<(), String> {
    let turns = request.messages();
    if turns.last().is_none_or(|turn| turn["role"] != "user") {
        return Err("the conversation must end with a user message".into());
    }
    let mut has_thought = false;
    for (place, turn) in turns.iter().enumerate() {
        let fault = |why: &str| Err(format!("messages.{place}: {why}"));
        if turn["role"] != "user" && turn["role"] != "assistant" {
            return fault("unexpected role; the system prompt is a top-level parameter");
        }
        let is_blank = |block: &Value| block["text"].as_str().unwrap().trim().is_empty();
        if list(&turn["content"]).is_empty() || blocks(Some(turn), "text").any(is_blank) {
            return fault("text content blocks must be non-empty");
        }
        let calls: Vec<_> = blocks(Some(turn), "tool_use").collect();
        let results = blocks(turns.get(place + 1), "tool_result").map(|block| &block["tool_use_id"]);
        if !calls.iter().map(|call| &call["id"]).eq(results) {
            return fault("each `tool_use` block must have a corresponding `tool_result` block in the next message");
        }
        let is_valid_id = |id: &str| id.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        if !calls.iter().all(|call| call["input"].is_object() && is_valid_id(call["id"].as_str().unwrap())) {
            return fault("tool_use.id must match '^[a-zA-Z0-9_-]+$', and input be a dictionary");
        }
        let thought = blocks(Some(turn), "thinking").next();
        if thought.is_some_and(|block| block["signature"] != signature(server, request, place, &block["thinking"])) {
            return fault("Invalid `signature` in `thinking` block. The block is bound to a different conversation.");
        }
        if has_thought && thought.is_none() && !calls.is_empty() {
            return fault("Invalid `signature` in `thinking` block. An earlier block was removed.");
        }
        has_thought |= thought.is_some();
    }
    Ok(())
}

fn reply(server: &Server, request: &Request) -> String {
    let deltas = |kind: &str, field: &str, text: &str| -> Vec<Value> {
        pieces(text).into_iter().map(|piece| json!({"type": kind, field: piece})).collect()
    };
    let thinking = server.thinking(request);
    let mut thought = deltas("thinking_delta", "thinking", &thinking);
    let signed = signature(server, request, request.messages().len(), &json!(thinking));
    thought.push(json!({"type": "signature_delta", "signature": signed}));
    let mut blocks = vec![(json!({"type": "thinking", "thinking": "", "signature": ""}), thought)];
    let empty_text = json!({"type": "text", "text": ""});
    let stop = match server.say(request) {
        Say::Raw(response) => return response,
        Say::Refusal => json!({"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber"}}),
        Say::Text(text) => {
            blocks.push((empty_text, deltas("text_delta", "text", &text)));
            json!({"stop_reason": "end_turn"})
        }
        Say::Calls(calls) => {
            blocks.push((empty_text, Vec::new()));
            for (index, (name, input)) in calls.iter().enumerate() {
                let id = format!("toolu_{}_{index}", request.turn());
                let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                blocks.push((start, deltas("input_json_delta", "partial_json", &input.to_string())));
            }
            json!({"stop_reason": "tool_use"})
        }
    };
    let cached = if request.body["cache_control"].is_object() && request.turn() > 0 { tokens(request) / 2 } else { 0 };
    let usage =
        json!({"input_tokens": tokens(request) - cached, "cache_read_input_tokens": cached, "output_tokens": 1});
    let mut sent =
        vec![json!({"type": "message_start", "message": {"content": [], "usage": usage}}), json!({"type": "ping"})];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        sent.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        sent.extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        sent.push(json!({"type": "content_block_stop", "index": index}));
    }
    sent.push(json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 100}}));
    sent.push(json!({"type": "message_stop"}));
    events(&sent)
}
