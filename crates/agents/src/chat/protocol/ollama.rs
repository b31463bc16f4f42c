//! Ollama's chat. A reply's form is its thinking.

use serde_json::{Value, json};
use settings::Effort;

use super::{Assembly, Request, append, completions, items, text};
use crate::chat::message::{Call, Message};
use crate::chat::trouble::Trouble;

pub(super) fn body(request: &Request) -> Value {
    let mut messages = Vec::new();
    let mut calls: &[Call] = &[];
    for message in request.messages {
        messages.push(match message {
            Message::System(text) => json!({"role": "system", "content": text}),
            Message::User(text) => json!({"role": "user", "content": text}),
            Message::Tool { call, text } => {
                let name = calls.iter().find(|made| made.id == *call).map(|made| &made.name);
                json!({"role": "tool", "tool_call_id": call, "tool_name": name, "content": text})
            }
            Message::Assistant(reply) => {
                calls = &reply.calls;
                let mut message = request.form_of(reply).cloned().unwrap_or_default();
                message["role"] = "assistant".into();
                message["content"] = reply.words().into();
                message["tool_calls"] = calls.iter().map(tool_call).collect();
                message
            }
        });
    }
    let mut body = json!({
        "model": request.endpoint.model,
        "stream": true,
        "options": {"num_ctx": request.abilities.window(request.endpoint)},
        // With these on, as they are by default, it drops the oldest messages to make room, and the request goes first.
        "truncate": false,
        "shift": false,
        "tools": request.tools.iter().map(completions::function).collect::<Value>(),
        "messages": messages,
    });
    match request.endpoint.options.effort {
        Some(Effort::None) => body["think"] = false.into(),
        Some(Effort::Max) if request.abilities.takes_effort => body["think"] = json!(Effort::High),
        Some(effort) if request.abilities.takes_effort => body["think"] = json!(effort),
        _ => {}
    }
    body
}

fn tool_call(call: &Call) -> Value {
    json!({"id": call.id, "function": {"name": call.name, "arguments": call.valid_input()}})
}

pub(super) fn add(assembly: &mut Assembly, event: &Value) -> Result<(), Trouble> {
    if !event["error"].is_null() {
        return Err(Trouble::classify(None, &event["error"], None));
    }
    let message = &event["message"];
    assembly.reply.content += text(&message["content"]);
    if let Some(more) = message["thinking"].as_str() {
        append(&mut assembly.form["thinking"], more);
    }
    for call in items(&message["tool_calls"]) {
        let function = &call["function"];
        assembly.reply.calls.push(Call {
            id: text(&call["id"]).into(),
            name: text(&function["name"]).into(),
            arguments: function["arguments"].to_string(),
        });
    }
    if event["done"] == true {
        assembly.ended = true;
        assembly.reply.cut_off = event["done_reason"] == "length";
        assembly.usage.input_tokens = event["prompt_eval_count"].as_u64();
        assembly.usage.output_tokens = event["eval_count"].as_u64();
    }
    Ok(())
}
