//! The request body, with what each provider needs differently.

use serde_json::{Value, json};
use settings::{Effort, Endpoint};
use tools::Entry;

use super::{Message, Reply};

pub fn tool_definition(entry: &Entry) -> Value {
    let function = json!({"name": entry.name, "description": entry.description, "parameters": entry.schema()});
    json!({"type": "function", "function": function})
}

pub(super) fn body(endpoint: &Endpoint, messages: &[Message], tools: &[Value]) -> Value {
    let provider = endpoint.provider.name();
    let messages: Vec<Value> = messages.iter().map(|message| wire(message, provider)).collect();
    // `tool_choice` stays at its default: DeepSeek has rejected a forced choice while thinking.
    let mut body = json!({
        "model": endpoint.model,
        "stream": true,
        "stream_options": {"include_usage": true},
        "tools": tools,
        "messages": messages,
    });
    match (provider, endpoint.options.effort) {
        (_, None) => {}
        ("openrouter", Some(effort)) => body["reasoning"] = json!({"effort": effort}),
        ("deepseek", Some(Effort::None)) => body["thinking"] = json!({"type": "disabled"}),
        (_, Some(effort)) => body["reasoning_effort"] = json!(effort),
    }
    // Anthropic's models cache a prefix only when asked to.
    if provider == "openrouter" && endpoint.model.trim_start_matches('~').starts_with("anthropic/") {
        body["cache_control"] = json!({"type": "ephemeral"});
    }
    settings::redact_json(&mut body);
    body
}

fn wire(message: &Message, provider: &str) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Tool { call, text } => json!({"role": "tool", "tool_call_id": call, "content": text}),
        Message::Assistant(reply) => assistant(reply, provider),
    }
}

fn assistant(reply: &Reply, provider: &str) -> Value {
    // Providers reject an assistant message that holds nothing.
    let empty = reply.content.is_empty() && reply.calls.is_empty();
    let content = if empty { reply.refusal.as_deref().unwrap_or("(no reply)") } else { &reply.content };
    let mut message = json!({"role": "assistant", "content": content});
    if !reply.calls.is_empty() {
        let calls = reply.calls.iter().map(|call| {
            // They also reject history with arguments that do not parse, which would end the task for good.
            let valid = !call.arguments.trim().is_empty() && call.input().is_ok_and(|input| input.is_object());
            let arguments = if valid { &call.arguments } else { "{}" };
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
        });
        message["tool_calls"] = calls.collect();
    }
    if !reply.reasoning_details.is_empty() {
        message["reasoning_details"] = json!(reply.reasoning_details);
    } else if provider == "deepseek" || !reply.reasoning.is_empty() {
        // DeepSeek wants the field on every assistant message, even when it is empty.
        message["reasoning_content"] = json!(reply.reasoning);
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body_for(provider: &str, effort: Effort) -> Value {
        let endpoint = Endpoint {
            provider: settings::Provider::parse(provider).unwrap(),
            model: "anthropic/m".into(),
            key: None,
            options: settings::Model { effort: Some(effort), ..Default::default() },
        };
        body(&endpoint, &[Message::Assistant(Reply { content: "hi".into(), ..Reply::default() })], &[])
    }

    #[test]
    fn each_provider_gets_its_own_reasoning_fields() {
        let deepseek = body_for("deepseek", Effort::None);
        assert_eq!(deepseek["thinking"], json!({"type": "disabled"}));
        assert_eq!(deepseek["messages"], json!([{"role": "assistant", "content": "hi", "reasoning_content": ""}]));
        let openrouter = body_for("openrouter", Effort::High);
        assert_eq!(
            (&openrouter["cache_control"], deepseek.get("cache_control")),
            (&json!({"type": "ephemeral"}), None)
        );
        assert_eq!(openrouter["reasoning"], json!({"effort": "high"}));
        assert_eq!(openrouter["messages"], json!([{"role": "assistant", "content": "hi"}]));
        assert_eq!(body_for("http://localhost:1", Effort::Low)["reasoning_effort"], "low");
    }
}
