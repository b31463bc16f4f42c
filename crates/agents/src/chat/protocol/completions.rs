//! Chat completions, with what OpenRouter, DeepSeek, Gemini and local servers add to them.
//!
//! A reply's form has its fields of reasoning under the names that they came by, and each call's `extra_content`.

use serde_json::{Value, json};
use settings::{DataCollection, Effort, Service};

use super::{Assembly, Request, append, items, list, text};
use crate::chat::message::{Call, Forget, Message, Reply, Tool, Usage};
use crate::chat::trouble::{Trouble, is_refusal};

/// Servers differ in what they call plain reasoning, and some reject the other name.
const PLAIN_REASONING: [&str; 2] = ["reasoning", "reasoning_content"];
/// What Google documents for a call that its model did not make, and so did not sign.
const FOREIGN_CALL: &str = "skip_thought_signature_validator";

pub(super) fn body(request: &Request) -> Value {
    let endpoint = request.endpoint;
    let service = endpoint.provider.service;
    let mut messages: Vec<Value> = request.messages.iter().map(|message| wire(request, message)).collect();
    // DeepSeek wants the field on every reply, even when it is empty.
    if service == Service::DeepSeek || messages.iter().any(|message| message.get("reasoning_content").is_some()) {
        for reply in messages.iter_mut().filter(|message| message["role"] == "assistant") {
            append(&mut reply["reasoning_content"], "");
        }
    }
    // `tool_choice` stays at its default: DeepSeek has rejected a forced choice while thinking.
    let mut body = json!({
        "model": endpoint.model,
        "stream": true,
        "stream_options": {"include_usage": true},
        "tools": request.tools.iter().map(function).collect::<Value>(),
        "messages": messages,
    });
    match (service, endpoint.options.effort) {
        (_, None) => {}
        (Service::OpenRouter, Some(effort)) => body["reasoning"] = json!({"effort": effort}),
        (Service::DeepSeek, Some(Effort::None)) => body["thinking"] = json!({"type": "disabled"}),
        (Service::Gemini, Some(Effort::Max)) => body["reasoning_effort"] = json!(Effort::High),
        (_, Some(effort)) => body["reasoning_effort"] = json!(effort),
    }
    if service == Service::OpenRouter {
        body["provider"] = json!({"data_collection": endpoint.options.data_collection.unwrap_or(DataCollection::Deny)});
        // Anthropic's models cache a prefix only when asked to.
        if endpoint.model.trim_start_matches('~').starts_with("anthropic/") {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    body
}

pub(super) fn function(tool: &Tool) -> Value {
    json!({"type": "function", "function": tool})
}

fn wire(request: &Request, message: &Message) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Tool { call, text } => json!({"role": "tool", "tool_call_id": call, "content": text}),
        Message::Assistant(reply) => assistant(request, reply),
    }
}

fn assistant(request: &Request, reply: &Reply) -> Value {
    let form = request.form_of(reply);
    let mut message = form.cloned().unwrap_or_default();
    message["role"] = "assistant".into();
    message["content"] = reply.words().into();
    for (place, call) in reply.calls.iter().enumerate() {
        let calls = list(&mut message["tool_calls"]);
        if calls.len() == place {
            calls.push(json!({}));
        }
        calls[place]["id"] = call.id.as_str().into();
        calls[place]["type"] = "function".into();
        calls[place]["function"] = json!({"name": call.name, "arguments": call.valid_arguments()});
        if place == 0 && request.endpoint.provider.service == Service::Gemini && calls[0]["extra_content"].is_null() {
            calls[0]["extra_content"] = json!({"google": {"thought_signature": FOREIGN_CALL}});
        }
    }
    message
}

pub(super) fn forget(form: &mut Value, forget: Forget) {
    let Some(fields) = form.as_object_mut() else { return };
    if let Some(mut details) = fields.shift_remove("reasoning_details") {
        // The plain text repeats the details, and OpenRouter would make an unsigned block of it.
        fields.retain(|name, _| !PLAIN_REASONING.contains(&name.as_str()));
        // Gemini's signatures hold whatever came before them, and it rejects a call that has lost its own.
        let is_geminis = |detail: &Value| text(&detail["format"]).starts_with("google-gemini");
        list(&mut details).retain(|detail| detail["type"] == "reasoning.encrypted" && is_geminis(detail));
        if !items(&details).is_empty() {
            fields.insert("reasoning_details".into(), details);
        }
    }
    if forget == Forget::Bulk {
        fields.shift_remove("reasoning");
        if let Some(reasoning) = fields.get_mut("reasoning_content") {
            *reasoning = "".into();
        }
    }
}

pub(super) fn add(assembly: &mut Assembly, chunk: &Value) -> Result<(), Trouble> {
    let choice = &chunk["choices"][0];
    // A server that ignores `stream` sends one whole message.
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    assembly.reply.content += text(&delta["content"]);
    for part in items(&delta["content"]) {
        assembly.reply.content += text(&part["text"]);
    }
    if !text(&delta["refusal"]).is_empty() {
        *assembly.reply.refusal.get_or_insert_default() += text(&delta["refusal"]);
    }
    add_reasoning(&mut assembly.form, delta);
    for part in items(&delta["tool_calls"]) {
        add_call(assembly, part);
    }
    if chunk["usage"].is_object() {
        assembly.usage = usage(&chunk["usage"]);
    }
    let finish = text(&choice["finish_reason"]);
    if let Some(reason) = [finish, text(&choice["native_finish_reason"])].into_iter().find(|it| is_refusal(it)) {
        assembly.reply.refusal.get_or_insert_with(|| format!("the provider's filter stopped the reply ({reason})"));
    }
    if let Some(error) = [&chunk["error"], &choice["error"]].into_iter().find(|error| !error.is_null()) {
        return Err(Trouble::classify(None, error, None));
    }
    // Usage follows the finish reason, and may repeat it.
    if !finish.is_empty() && !assembly.ended {
        assembly.ended = true;
        match finish.to_lowercase().as_str() {
            "stop" | "tool_calls" | "eos" | "eos_token" | "stop_sequence" => {}
            "length" => assembly.reply.cut_off = true,
            _ => return Err(Trouble::ended_with(finish)),
        }
    }
    Ok(())
}

pub(in crate::chat) fn add_reasoning(form: &mut Value, delta: &Value) {
    for name in PLAIN_REASONING {
        if !text(&delta[name]).is_empty() {
            append(&mut form[name], text(&delta[name]));
        }
    }
    for fragment in items(&delta["reasoning_details"]).iter().filter(|fragment| fragment.is_object()) {
        add_detail(list(&mut form["reasoning_details"]), fragment);
    }
    if let Some(extra) = delta.get("extra_content").filter(|extra| extra.is_object()) {
        form["extra_content"] = extra.clone();
    }
}

/// OpenRouter streams one block as pieces of text and then its signature, and takes it back only whole.
fn add_detail(details: &mut Vec<Value>, fragment: &Value) {
    let field = match text(&fragment["type"]) {
        "reasoning.text" => "text",
        "reasoning.summary" => "summary",
        _ => return details.push(fragment.clone()),
    };
    let more = text(&fragment[field]);
    let same = details.iter_mut().rfind(|it| it["type"] == fragment["type"] && it["index"] == fragment["index"]);
    // Text after a signature is the next block, whatever its index.
    let Some(block) = same.filter(|block| more.is_empty() || text(&block["signature"]).is_empty()) else {
        return details.push(fragment.clone());
    };
    append(&mut block[field], more);
    for (name, value) in fragment.as_object().into_iter().flatten() {
        if name != field && (block[name].is_null() || block[name] == "") {
            block[name] = value.clone();
        }
    }
}

fn add_call(assembly: &mut Assembly, part: &Value) {
    let calls = &mut assembly.reply.calls;
    let number = part["index"].as_u64();
    let open = assembly.numbers.iter().rposition(|known| number.is_none() || *known == number);
    let place = open.filter(|place| continues(&calls[*place], part)).unwrap_or(calls.len());
    if place == calls.len() {
        calls.push(Call::default());
        assembly.numbers.push(number);
        list(&mut assembly.form["tool_calls"]).push(json!({}));
    }
    let call = &mut calls[place];
    if call.id.is_empty() {
        call.id = text(&part["id"]).into();
    }
    if call.name.is_empty() {
        call.name = text(&part["function"]["name"]).into();
    }
    match &part["function"]["arguments"] {
        whole @ Value::Object(_) => call.arguments = whole.to_string(),
        fragment => call.arguments += text(fragment),
    }
    if part["extra_content"].is_object() {
        assembly.form["tool_calls"][place]["extra_content"] = part["extra_content"].clone();
    }
}

/// Whether `part` is more of `call`. Gemini numbers every call 0 and may give no id, and other servers repeat the name.
fn continues(call: &Call, part: &Value) -> bool {
    let id = text(&part["id"]);
    if text(&part["function"]["name"]).is_empty() || call.name.is_empty() {
        return true;
    }
    if !id.is_empty() && !call.id.is_empty() {
        return id == call.id;
    }
    serde_json::from_str::<Value>(&call.arguments).is_err()
}

fn usage(usage: &Value) -> Usage {
    let dollars = |value: &Value| value.as_f64().filter(|cost| *cost >= 0.0);
    let input_tokens = usage["prompt_tokens"].as_u64();
    // Gemini leaves its reasoning out of `completion_tokens`, and bills it.
    let beyond_input = usage["total_tokens"].as_u64().zip(input_tokens).map(|(all, input)| all.saturating_sub(input));
    let mut cost = dollars(&usage["cost"]);
    // With the user's own key behind OpenRouter, `cost` is only its fee.
    if usage["is_byok"] == true {
        cost = dollars(&usage["cost_details"]["upstream_inference_cost"]).map(|spent| spent + cost.unwrap_or(0.0));
    }
    let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
    Usage {
        input_tokens,
        output_tokens: usage["completion_tokens"].as_u64().max(beyond_input),
        cached_tokens: cached.or(usage["prompt_cache_hit_tokens"].as_u64()),
        cost,
        ..Usage::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assembled(deltas: impl IntoIterator<Item = Value>) -> Assembly {
        let mut assembly = Assembly::default();
        for delta in deltas {
            add(&mut assembly, &json!({"choices": [{"delta": delta}]})).unwrap();
        }
        assembly
    }

    #[test]
    fn calls_are_the_same_however_they_are_split() {
        let arguments: Vec<char> = r#"{"path": "größe \" 😀"}"#.chars().collect();
        for size in 1..=arguments.len() {
            let mut parts = Vec::new();
            for index in 0..2 {
                parts.push(json!({"index": index, "id": format!("c{index}"), "function": {"name": "read_file"}}));
            }
            for (piece, index) in arguments.chunks(size).flat_map(|piece| [(piece, 1), (piece, 0)]) {
                parts.push(json!({"index": index, "function": {"arguments": String::from_iter(piece)}}));
            }
            let call =
                |id: &str| Call { id: id.into(), name: "read_file".into(), arguments: String::from_iter(&arguments) };
            let assembly = assembled(parts.into_iter().map(|part| json!({"tool_calls": [part]})));
            assert_eq!(assembly.reply.calls, [call("c0"), call("c1")]);
        }
    }

    #[test]
    fn calls_that_share_a_number_stay_apart_and_a_repeated_name_starts_none() {
        let part = |id: &str, arguments: &str| json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": "f", "arguments": arguments}}]});
        for parts in [
            [part("a", "{\"n\":"), part("a", "1}"), part("b", "{}")],
            [part("", "{\"n\":"), part("", "1}"), part("", "{}")],
        ] {
            let arguments: Vec<_> = assembled(parts).reply.calls.into_iter().map(|call| call.arguments).collect();
            assert_eq!(arguments, ["{\"n\":1}", "{}"]);
        }
    }

    #[test]
    fn a_signature_ends_its_block_of_reasoning() {
        let fragment = |text: &str, signature: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]});
        let fragments = [("a", ""), ("b", ""), ("", "S1"), ("c", ""), ("", "S2")];
        let form = assembled(fragments.map(|(text, signature)| fragment(text, signature))).form;
        let whole = [fragment("ab", "S1"), fragment("c", "S2")].map(|delta| delta["reasoning_details"][0].clone());
        assert_eq!(form, json!({"reasoning_details": whole}));
    }

    #[test]
    fn the_upstream_cost_counts_only_with_the_users_own_key() {
        let cost = |is_byok: bool, upstream: Value| {
            usage(&json!({"cost": 0.25, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": upstream}}))
                .cost
        };
        assert_eq!([cost(true, json!(5)), cost(false, json!(5))], [Some(5.25), Some(0.25)]);
        assert_eq!(cost(true, Value::Null), None);
    }
}
