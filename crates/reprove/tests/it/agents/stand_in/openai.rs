//! OpenAI's Responses, with a model that reasons.

use serde_json::{Value, json};

use super::*;

const FIELDS: &str = "model input instructions tools stream store include reasoning max_output_tokens";

fn reject(status: u16, code: &str, message: &str) -> String {
    whole(status, json!({"error": {"message": message, "type": "invalid_request_error", "param": null, "code": code}}))
}

pub fn answer(server: &Server, request: &Request) -> Answer {
    let body = &request.body;
    match route(request) {
        _ if !has_bearer(request) => return Err(reject(401, "invalid_api_key", "Incorrect API key provided.")),
        "GET /v1/models" => return models(OPENAI.model),
        "POST /v1/responses" => {}
        "POST /v1/chat/completions" => {
            return Err(reject(400, "", "Function tools are not supported. Use /v1/responses."));
        }
        _ => return Err(reject(404, "", "Invalid URL")),
    }
    if body["model"] != OPENAI.model {
        return Err(reject(400, "model_not_found", &format!("The requested model {} does not exist.", body["model"])));
    }
    check(server, body).map_err(|message| reject(400, "", &message))?;
    if tokens(request) > server.limits().window {
        return Err(reject(400, "context_length_exceeded", "Your input exceeds the context window of this model."));
    }
    let mut shown = request.clone();
    shown.body["messages"] = turns(list(&body["input"]));
    Ok(reply(server, &shown))
}

fn check(server: &Server, body: &Value) -> Result<(), String> {
    if let Some(field) = unknown_field(body, FIELDS) {
        return Err(format!("Unknown parameter: '{field}'."));
    }
    if list(&body["tools"]).iter().any(|tool| tool["type"] != "function" || !tool["name"].is_string()) {
        return Err("Missing required parameter: 'tools[0].name'.".into());
    }
    let input = list(&body["input"]);
    for (place, item) in input.iter().enumerate() {
        let id = &item["id"];
        let has_result = |call: &Value| {
            input[place..].iter().any(|it| it["type"] == "function_call_output" && it["call_id"] == call["call_id"])
        };
        match item["type"].as_str() {
            Some("reasoning") if item["encrypted_content"] != server.sign(id.clone()) => {
                return Err(format!("The encrypted content for item {id} could not be verified."));
            }
            Some("reasoning") if input.get(place + 1).is_none_or(|next| next["id"].is_null()) => {
                return Err(format!("Item {id} of type 'reasoning' was provided without its required following item."));
            }
            Some("function_call") if !has_result(item) => return Err("No tool output found for function call.".into()),
            Some("function_call" | "message") if id.is_string() && input[place - 1]["id"].is_null() => {
                return Err(format!("Item {id} was provided without its required 'reasoning' item."));
            }
            _ => {}
        }
    }
    Ok(())
}

/// The items, with those of one reply in one message, as a script counts them.
fn turns(input: &[Value]) -> Value {
    let is_models =
        |item: &Value| item["role"] == "assistant" || item["type"] == "reasoning" || item["type"] == "function_call";
    let groups = input.chunk_by(|one, next| is_models(one) && is_models(next));
    groups
        .map(|items| json!({"role": if is_models(&items[0]) { "assistant" } else { "user" }, "content": items}))
        .collect()
}

fn reply(server: &Server, request: &Request) -> String {
    let turn = request.turn();
    let summary = [json!({"type": "summary_text", "text": server.thinking(request)})];
    let mut reasoning = json!({"type": "reasoning", "id": format!("rs_{turn}"), "summary": summary});
    let mut sent = vec![json!({"type": "response.created", "response": {"usage": null}})];
    sent.push(json!({"type": "response.output_item.added", "item": reasoning}));
    if list(&request.body["include"]).contains(&json!("reasoning.encrypted_content")) {
        reasoning["encrypted_content"] = server.sign(reasoning["id"].clone()).into();
    }
    let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
    sent.push(done(reasoning));
    match server.say(request) {
        Say::Raw(response) => return response,
        Say::Refusal => {
            let error = json!({"code": "cyber_policy", "message": "This request has been flagged."});
            sent.push(json!({"type": "response.failed", "response": {"status": "failed", "error": error}}));
            return events(&sent);
        }
        Say::Text(text) => {
            sent.extend(
                pieces(&text).iter().map(|piece| json!({"type": "response.output_text.delta", "delta": piece})),
            );
            sent.push(done(json!({
                "type": "message", "id": format!("msg_{turn}"), "role": "assistant", "status": "completed",
                "phase": "final_answer", "content": [{"type": "output_text", "text": text, "annotations": []}],
            })));
        }
        Say::Calls(calls) => {
            for (index, (name, input)) in calls.iter().enumerate() {
                sent.push(json!({"type": "response.function_call_arguments.delta", "delta": input.to_string()}));
                sent.push(done(json!({
                    "type": "function_call", "id": format!("fc_{turn}_{index}"), "status": "completed",
                    "call_id": format!("call_{turn}_{index}"), "name": name, "arguments": input.to_string(),
                })));
            }
        }
    }
    let input_tokens = request.body["input"].to_string().len() / 4 + request.body["tools"].to_string().len() / 4;
    let usage =
        json!({"input_tokens": input_tokens, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 0}});
    sent.push(json!({"type": "response.completed", "response": {"status": "completed", "usage": usage}}));
    events(&sent)
}
