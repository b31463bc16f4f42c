//! Anthropic's Messages. A reply's form is its blocks of content.

use serde_json::{Value, json};
use settings::Effort;

use super::{Assembly, Request, append, items, list, text};
use crate::chat::message::{Call, Message, Reply, Usage};
use crate::chat::trouble::Trouble;

/// The limit on a reply is required. This leaves room to think and then write a long file.
const OUTPUT_TOKENS: u64 = 32_000;

pub(super) fn body(request: &Request) -> Value {
    let mut system = Vec::new();
    let mut turns: Vec<Value> = Vec::new();
    for message in request.messages {
        let (role, blocks) = match message {
            Message::System(text) => {
                // Every agent of a role has the same tools and system prompt, so they share this much of the cache.
                system.push(json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}));
                continue;
            }
            Message::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
            Message::Tool { call, text } => {
                ("user", vec![json!({"type": "tool_result", "tool_use_id": valid_id(call), "content": text})])
            }
            Message::Assistant(reply) => ("assistant", assistant(request, reply)),
        };
        match turns.last_mut() {
            Some(turn) if turn["role"] == role => list(&mut turn["content"]).extend(blocks),
            _ => turns.push(json!({"role": role, "content": blocks})),
        }
    }
    let tools = request.tools.iter();
    let tools =
        tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
    let max_tokens = request.abilities.output_tokens.unwrap_or(OUTPUT_TOKENS).min(OUTPUT_TOKENS);
    let mut body = json!({
        "model": request.endpoint.model,
        "stream": true,
        "max_tokens": max_tokens,
        "cache_control": {"type": "ephemeral"},
        "system": system,
        "tools": tools.collect::<Value>(),
        "messages": turns,
    });
    let budget = |eighths: u64| json!({"type": "enabled", "budget_tokens": max_tokens / 8 * eighths});
    match request.endpoint.options.effort {
        None => {}
        Some(Effort::None) => body["thinking"] = json!({"type": "disabled"}),
        Some(effort) if request.abilities.takes_effort => {
            body["thinking"] = json!({"type": "adaptive"});
            body["output_config"] = json!({"effort": effort});
        }
        Some(Effort::Low) => body["thinking"] = budget(1),
        Some(Effort::Medium) => body["thinking"] = budget(2),
        Some(Effort::High) => body["thinking"] = budget(4),
        Some(Effort::Max) => body["thinking"] = budget(6),
    }
    body
}

fn assistant(request: &Request, reply: &Reply) -> Vec<Value> {
    let tool_use = |call: &Call| json!({"type": "tool_use", "id": valid_id(&call.id), "name": call.name, "input": call.valid_input()});
    let mut calls = reply.calls.iter();
    let mut blocks = Vec::new();
    for block in request.form_of(reply).map_or(&[][..], items) {
        match text(&block["type"]) {
            "tool_use" => blocks.extend(calls.next().map(tool_use)),
            // It sends these itself, and rejects them.
            "text" if text(&block["text"]).trim().is_empty() => {}
            "thinking" if text(&block["signature"]).is_empty() => {}
            _ => blocks.push(block.clone()),
        }
    }
    if !reply.words().trim().is_empty() && blocks.iter().all(|block| block["type"] != "text") {
        blocks.push(json!({"type": "text", "text": reply.words()}));
    }
    blocks.extend(calls.map(tool_use));
    blocks
}

/// Another provider's id may have characters that this one rejects.
fn valid_id(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

pub(super) fn forget(form: &mut Value) {
    list(form).retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking");
}

pub(super) fn add(assembly: &mut Assembly, event: &Value) -> Result<(), Trouble> {
    match text(&event["type"]) {
        "error" => return Err(Trouble::classify(None, &event["error"], None)),
        "message_start" => add_usage(&mut assembly.usage, &event["message"]["usage"]),
        "content_block_start" if event["content_block"].is_object() => {
            let block = &event["content_block"];
            assembly.reply.content += text(&block["text"]);
            if block["type"] == "tool_use" {
                let call = Call { id: text(&block["id"]).into(), name: text(&block["name"]).into(), ..Call::default() };
                assembly.reply.calls.push(call);
                assembly.numbers.push(event["index"].as_u64());
            }
            list(&mut assembly.form).push(block.clone());
        }
        "content_block_delta" => add_delta(assembly, event["index"].as_u64(), &event["delta"])?,
        "message_delta" => {
            add_usage(&mut assembly.usage, &event["usage"]);
            let details = &event["delta"]["stop_details"];
            match text(&event["delta"]["stop_reason"]) {
                "" => return Ok(()),
                "end_turn" | "tool_use" | "stop_sequence" => {}
                "max_tokens" | "model_context_window_exceeded" => assembly.reply.cut_off = true,
                "refusal" => {
                    let why = details["explanation"].as_str().unwrap_or("Claude stopped with a refusal");
                    assembly.reply.refusal = Some(why.into());
                }
                other => return Err(Trouble::ended_with(other)),
            }
            assembly.ended = true;
        }
        _ => {}
    }
    Ok(())
}

fn add_delta(assembly: &mut Assembly, index: Option<u64>, delta: &Value) -> Result<(), Trouble> {
    let block = index.and_then(|index| list(&mut assembly.form).get_mut(index as usize));
    let block = block.ok_or_else(|| Trouble::broken("it adds to a block that it did not start"))?;
    for field in ["text", "thinking", "signature"] {
        if let Some(more) = delta[field].as_str() {
            append(&mut block[field], more);
        }
    }
    assembly.reply.content += text(&delta["text"]);
    if let Some(place) = assembly.numbers.iter().position(|number| *number == index) {
        assembly.reply.calls[place].arguments += text(&delta["partial_json"]);
    }
    Ok(())
}

/// The counts are totals so far, and a later event may leave some out.
fn add_usage(usage: &mut Usage, counts: &Value) {
    let count = |name: &str| counts[name].as_u64();
    let written = count("cache_creation_input_tokens").unwrap_or(0);
    let cached = count("cache_read_input_tokens");
    let input = count("input_tokens").map(|fresh| fresh.saturating_add(written).saturating_add(cached.unwrap_or(0)));
    usage.input_tokens = usage.input_tokens.max(input);
    usage.cached_tokens = usage.cached_tokens.max(cached);
    usage.output_tokens = usage.output_tokens.max(count("output_tokens"));
}
