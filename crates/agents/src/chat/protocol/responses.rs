//! OpenAI's Responses, with nothing stored at the provider. A reply's form is its items of output.

use serde_json::{Value, json};

use super::{Assembly, Request, items, list, text};
use crate::chat::message::{Call, Message, Reply, Tool, Usage};
use crate::chat::trouble::{Trouble, is_refusal};

pub(super) fn body(request: &Request) -> Value {
    let mut input = Vec::new();
    for message in request.messages {
        match message {
            Message::System(text) => input.push(json!({"role": "system", "content": text})),
            Message::User(text) => input.push(json!({"role": "user", "content": text})),
            Message::Tool { call, text } => {
                input.push(json!({"type": "function_call_output", "call_id": call, "output": text}));
            }
            Message::Assistant(reply) => input.extend(assistant(request, reply)),
        }
    }
    let model = &request.endpoint.model;
    let tools: Value = request.tools.iter().map(function).collect();
    let mut body = json!({"model": model, "stream": true, "store": false, "tools": tools, "input": input});
    // The models from before reasoning reject this.
    if !model.starts_with("gpt-4") && !model.starts_with("gpt-3") {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(effort) = request.endpoint.options.effort {
        body["reasoning"] = json!({"effort": effort});
    }
    body
}

fn function(tool: &Tool) -> Value {
    let mut function = json!(tool);
    function["type"] = "function".into();
    // Otherwise every field that may be left out becomes a required one.
    function["strict"] = false.into();
    function
}

fn assistant(request: &Request, reply: &Reply) -> Vec<Value> {
    let function_call = |mut item: Value, call: &Call| {
        item["call_id"] = call.id.as_str().into();
        item["name"] = call.name.as_str().into();
        item["arguments"] = call.valid_arguments().into();
        item
    };
    let mut calls = reply.calls.iter();
    let mut output = Vec::new();
    for item in request.form_of(reply).map_or(&[][..], items) {
        if item["type"] == "function_call" {
            output.extend(calls.next().map(|call| function_call(item.clone(), call)));
        } else {
            output.push(item.clone());
        }
    }
    // Reasoning is rejected without the item that followed it.
    while output.pop_if(|item| item["type"] == "reasoning").is_some() {}
    if !reply.words().is_empty() && output.iter().all(|item| item["type"] != "message") {
        output.push(json!({"role": "assistant", "content": reply.words()}));
    }
    output.extend(calls.map(|call| function_call(json!({"type": "function_call"}), call)));
    output
}

/// An item that keeps its id is rejected without the reasoning that led to it.
pub(super) fn forget(form: &mut Value) {
    list(form).retain(|item| item["type"] != "reasoning");
    for item in list(form).iter_mut().filter_map(Value::as_object_mut) {
        item.shift_remove("id");
    }
}

pub(super) fn add(assembly: &mut Assembly, event: &Value) -> Result<(), Trouble> {
    let response = &event["response"];
    if response["usage"].is_object() {
        let usage = &response["usage"];
        assembly.usage = Usage {
            input_tokens: usage["input_tokens"].as_u64(),
            output_tokens: usage["output_tokens"].as_u64(),
            cached_tokens: usage["input_tokens_details"]["cached_tokens"].as_u64(),
            ..Usage::default()
        };
    }
    match text(&event["type"]) {
        // The documents put its fields in the event, and the service also nests them.
        "error" => return Err(Trouble::classify(None, event.get("error").unwrap_or(event), None)),
        "response.failed" => return Err(Trouble::classify(None, &response["error"], None)),
        "response.output_text.delta" => assembly.reply.content += text(&event["delta"]),
        "response.refusal.delta" => *assembly.reply.refusal.get_or_insert_default() += text(&event["delta"]),
        "response.output_item.done" if event["item"].is_object() => add_item(assembly, &event["item"]),
        "response.completed" => assembly.ended = true,
        "response.incomplete" => {
            match text(&response["incomplete_details"]["reason"]) {
                "max_output_tokens" => assembly.reply.cut_off = true,
                reason if is_refusal(reason) => {
                    assembly.reply.refusal = Some(format!("the provider's filter stopped the reply ({reason})"));
                }
                other => return Err(Trouble::ended_with(other)),
            }
            assembly.ended = true;
        }
        _ => {}
    }
    Ok(())
}

fn add_item(assembly: &mut Assembly, item: &Value) {
    if item["type"] == "function_call" {
        let field = |name: &str| text(&item[name]).to_owned();
        assembly.reply.calls.push(Call { id: field("call_id"), name: field("name"), arguments: field("arguments") });
    }
    list(&mut assembly.form).push(item.clone());
    if item["type"] == "message" {
        // The deltas were for watching. The items are the reply.
        let messages = items(&assembly.form).iter().filter(|item| item["type"] == "message");
        let texts = messages.map(|item| items(&item["content"]).iter().map(|part| text(&part["text"])).collect());
        assembly.reply.content = texts.collect::<Vec<String>>().join("\n\n");
        if let Some(part) = items(&item["content"]).iter().find(|part| part["type"] == "refusal") {
            assembly.reply.refusal = Some(text(&part["refusal"]).into());
        }
    }
}
