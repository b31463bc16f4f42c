//! The services that speak chat completions: Claude behind OpenRouter, DeepSeek, Gemini and Groq.

use serde_json::{Value, json};

use super::*;

/// How a service words an error.
type Reject = fn(u16, &str) -> String;

fn plain_error(status: u16, message: &str) -> String {
    whole(status, json!({"error": {"message": message, "type": "invalid_request_error", "code": "invalid_request"}}))
}

fn routers_error(status: u16, message: &str) -> String {
    whole(status, json!({"error": {"message": message, "code": status}}))
}

/// What OpenRouter passes on from the provider behind it.
fn upstream_error(message: &str) -> String {
    let raw = json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}).to_string();
    let metadata = json!({"raw": raw, "provider_name": "Anthropic"});
    whole(400, json!({"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}))
}

fn googles_error(status: u16, message: &str) -> String {
    whole(status, json!([{"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}]))
}

fn replies(request: &Request) -> impl Iterator<Item = (usize, &Value)> {
    request.messages().iter().enumerate().filter(|(_, message)| message["role"] == "assistant")
}

/// What all of them ask of a request.
fn check(server: &Server, request: &Request, path: &str, reject: Reject) -> Result<(), String> {
    if route(request) != format!("POST {path}/chat/completions") {
        return Err(reject(404, "Not found"));
    }
    if request.body["model"].as_str().map(|model| model.trim_end_matches(":free")) != Some(server.service.model) {
        return Err(reject(400, &format!("{} is not a valid model ID", request.body["model"])));
    }
    for (place, reply) in replies(request) {
        let calls = list(&reply["tool_calls"]);
        let results = request.messages()[place + 1..].iter().take_while(|message| message["role"] == "tool");
        if !calls.iter().map(|call| &call["id"]).eq(results.map(|result| &result["tool_call_id"])) {
            return Err(reject(400, "An assistant message with 'tool_calls' must be followed by a result for each"));
        }
        let parses =
            |call: &Value| serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap()).is_ok();
        if !calls.iter().all(parses) || (calls.is_empty() && reply["content"] == "") {
            return Err(reject(400, "Invalid assistant message"));
        }
    }
    Ok(())
}

fn check_window(server: &Server, request: &Request, reject: Reject) -> Result<(), String> {
    let window = server.limits().window;
    if tokens(request) > window {
        return Err(reject(400, &format!("This model's maximum context length is {window} tokens.")));
    }
    Ok(())
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

/// The last has the finish reason and the usage. A script's raw response is the error.
pub fn chunks(request: &Request, say: Say) -> Result<Vec<Value>, String> {
    let mut chunks = Vec::new();
    let finish = match say {
        Say::Raw(response) => return Err(response),
        Say::Refusal => "content_filter",
        Say::Text(text) => {
            chunks.extend(pieces(&text).iter().map(|piece| delta(json!({"content": piece}))));
            "stop"
        }
        Say::Calls(calls) => {
            for (index, (name, input)) in calls.iter().enumerate() {
                let id = format!("functions.{name}:{}{index}", request.turn());
                let function = json!({"name": name, "arguments": input.to_string()});
                chunks.push(delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]})));
            }
            "tool_calls"
        }
    };
    let usage = json!({"prompt_tokens": tokens(request), "completion_tokens": 100});
    chunks.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}));
    Ok(chunks)
}

pub fn stream(chunks: &[Value]) -> String {
    let lines: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
    format!("200 OK\r\nContent-Type: text/event-stream\r\n\r\n: PROCESSING\n\n{lines}data: [DONE]\n\n")
}

/// A reply that reasons in plain text, in `field`.
fn reason_plainly(server: &Server, request: &Request, field: &str) -> Answer {
    let mut sent: Vec<_> = pieces(&server.thinking(request)).iter().map(|piece| delta(json!({field: piece}))).collect();
    sent.extend(chunks(request, server.say(request))?);
    Ok(stream(&sent))
}

/// The user has brought their own key for Anthropic, so `cost` is OpenRouter's fee alone.
pub fn openrouter(server: &Server, request: &Request) -> Answer {
    match route(request) {
        "GET /api/v1/models" => return models(OPENROUTER.model),
        _ if !has_bearer(request) => return Err(routers_error(401, "User not found.")),
        "GET /api/v1/key" => return Ok(whole(200, json!({"data": {"limit": null}}))),
        _ => check(server, request, "/api/v1", routers_error)?,
    }
    let is_free = request.body["model"].as_str().unwrap().ends_with(":free");
    if is_free && request.body["provider"]["data_collection"] == "deny" {
        return Err(routers_error(404, "No endpoints found matching your data policy (Free model training)."));
    }
    let signature = |turns: usize, thinking: &Value| {
        let before = request.messages()[..turns].iter().map(|it| json!([it["content"], it["tool_calls"]]));
        server.sign(json!([request.body["tools"], before.collect::<Value>(), thinking]))
    };
    for (place, reply) in replies(request) {
        let details = list(&reply["reasoning_details"]);
        let is_unsigned = details.is_empty() && reply["reasoning"].is_string();
        if is_unsigned || details.iter().any(|detail| detail["signature"] != signature(place, &detail["text"])) {
            return Err(upstream_error(&format!(
                "messages.{place}.content.0: Invalid `signature` in `thinking` block"
            )));
        }
    }
    check_window(server, request, routers_error)?;

    let thinking = server.thinking(request);
    let detail = |field: &str, value: &str| json!([{"type": "reasoning.text", field: value, "format": "anthropic-claude-v1", "index": 0}]);
    let mut sent = Vec::new();
    for piece in pieces(&thinking) {
        sent.push(delta(json!({"content": "", "reasoning": piece, "reasoning_details": detail("text", &piece)})));
    }
    let signed = signature(request.messages().len(), &json!(thinking));
    sent.push(delta(json!({"reasoning": null, "reasoning_details": detail("signature", &signed)})));
    sent.extend(chunks(request, server.say(request))?);
    let mut last = sent.last().unwrap().clone();
    last["usage"]["cost"] = json!(0.0);
    last["usage"]["is_byok"] = json!(true);
    last["usage"]["cost_details"] = json!({"upstream_inference_cost": 0.125});
    sent.push(last);
    Ok(stream(&sent))
}

pub fn deepseek(server: &Server, request: &Request) -> Answer {
    match route(request) {
        _ if !has_bearer(request) => return Err(plain_error(401, "Authentication Fails")),
        "GET /models" => return models(DEEPSEEK.model),
        _ => check(server, request, "", plain_error)?,
    }
    if replies(request).any(|(_, reply)| !reply["reasoning_content"].is_string()) {
        return Err(plain_error(400, "The `reasoning_content` in the thinking mode must be passed back to the API."));
    }
    check_window(server, request, plain_error)?;
    reason_plainly(server, request, "reasoning_content")
}

pub fn groq(server: &Server, request: &Request) -> Answer {
    match route(request) {
        _ if !has_bearer(request) => return Err(plain_error(401, "Invalid API Key")),
        "GET /openai/v1/models" => return models(GROQ.model),
        _ => check(server, request, "/openai/v1", plain_error)?,
    }
    if let Some(field) = replies(request).find_map(|(_, it)| unknown_field(it, "role content tool_calls reasoning")) {
        return Err(plain_error(400, &format!("for 'role:assistant' property '{field}' is unsupported")));
    }
    check_window(server, request, plain_error)?;
    reason_plainly(server, request, "reasoning")
}

pub fn gemini(server: &Server, request: &Request) -> Answer {
    match route(request) {
        _ if !has_bearer(request) => return Err(googles_error(400, "API key not valid. Please pass a valid API key.")),
        "GET /v1beta/openai/models" => return models(&format!("models/{}", GEMINI.model)),
        _ => check(server, request, "/v1beta/openai", googles_error)?,
    }
    if let Some(field) = unknown_field(&request.body, "model stream stream_options tools messages reasoning_effort") {
        return Err(googles_error(400, &format!("Invalid JSON payload received. Unknown name {field:?}")));
    }
    if request.body["reasoning_effort"] == "max" {
        return Err(googles_error(400, "Invalid reasoning_effort: max"));
    }
    for first in replies(request).filter_map(|(_, reply)| reply["tool_calls"].get(0)) {
        let signature = &first["extra_content"]["google"]["thought_signature"];
        if *signature != server.sign(first["id"].clone()) && signature != "skip_thought_signature_validator" {
            return Err(googles_error(400, "Function call is missing a thought_signature in functionCall parts."));
        }
    }
    if tokens(request) > server.limits().window {
        let message =
            format!("The input token count ({}) exceeds the maximum number of tokens allowed.", tokens(request));
        return Err(googles_error(400, &message));
    }

    let mut sent = chunks(request, server.say(request))?;
    for (place, call) in sent.iter_mut().filter_map(|it| it.pointer_mut("/choices/0/delta/tool_calls/0")).enumerate() {
        call["index"] = json!(0);
        if place == 0 {
            call["extra_content"] = json!({"google": {"thought_signature": server.sign(call["id"].clone())}});
        }
    }
    let last = sent.last_mut().unwrap();
    let is_refused = last["choices"][0]["finish_reason"] == "content_filter";
    last["choices"][0]["finish_reason"] = json!(if is_refused { "content_filter: PROHIBITED_CONTENT" } else { "stop" });
    last["usage"]["completion_tokens"] = json!(40);
    last["usage"]["total_tokens"] = json!(tokens(request) + 100);
    Ok(stream(&sent))
}
