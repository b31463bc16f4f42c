//! Ollama on a machine with little video memory: its window is 4,096 tokens unless a request sets it.

use serde_json::{Value, json};

use super::*;

const USUAL_WINDOW: usize = 4096;

pub fn answer(server: &Server, request: &Request) -> Answer {
    let reject = |status: u16, message: &str| Err(whole(status, json!({"error": message})));
    let body = &request.body;
    let is_own = match route(request) {
        "GET /v1/models" => return models(OLLAMA.model),
        _ if body["model"] != OLLAMA.model => return reject(404, &format!("model {} not found", body["model"])),
        "POST /api/show" => {
            let about = json!({"general.architecture": "qwen3", "qwen3.context_length": 40_960});
            return Ok(whole(200, json!({"model_info": about, "capabilities": ["completion", "tools", "thinking"]})));
        }
        "POST /api/chat" => true,
        "POST /v1/chat/completions" => false,
        _ => return reject(404, "404 page not found"),
    };
    let mut calls = request.messages().iter().flat_map(|message| list(&message["tool_calls"]));
    if is_own && calls.any(|call| !call["function"]["arguments"].is_object()) {
        return reject(400, "json: cannot unmarshal string into Go struct field arguments");
    }
    let asked = if is_own { body["options"]["num_ctx"].as_u64() } else { None };
    let window = asked.map_or(USUAL_WINDOW, |tokens| tokens as usize).min(server.limits().window);
    if is_own && body["truncate"] == false && tokens(request) > window {
        return reject(400, "the input length exceeds the context length");
    }
    // The system prompt and the last message stay, and the others go, oldest first.
    let mut shown = request.clone();
    while tokens(&shown) > window && shown.messages().len() > 2 {
        shown.body["messages"].as_array_mut().unwrap().remove(1);
    }
    if !is_own {
        let mut chunks = chat::chunks(&shown, server.say(&shown))?;
        for chunk in &mut chunks {
            chunk["system_fingerprint"] = "fp_ollama".into();
        }
        return Ok(chat::stream(&chunks));
    }
    let mut messages: Vec<Value> = pieces(&server.thinking(&shown)).iter().map(|it| json!({"thinking": it})).collect();
    match server.say(&shown) {
        Say::Raw(response) => return Ok(response),
        Say::Refusal => messages.push(json!({"content": "I can't help with that."})),
        Say::Text(text) => messages.extend(pieces(&text).iter().map(|piece| json!({"content": piece}))),
        Say::Calls(calls) => messages.extend(
            calls.iter().map(|(name, input)| json!({"tool_calls": [{"function": {"name": name, "arguments": input}}]})),
        ),
    }
    let lines: String =
        messages.iter().map(|message| format!("{}\n", json!({"message": message, "done": false}))).collect();
    let end = json!({"done": true, "done_reason": "stop", "prompt_eval_count": tokens(&shown), "eval_count": 100});
    Ok(format!("200 OK\r\nContent-Type: application/x-ndjson\r\n\r\n{lines}{end}\n"))
}
