//! The four protocols. Each writes a request, and puts a reply together from the events of its stream.

pub(super) mod completions;
mod messages;
mod ollama;
mod responses;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use settings::{Endpoint, Service};

use super::catalog::Abilities;
use super::message::{Forget, Message, Reply, Tool, Usage};
use super::trouble::Trouble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Protocol {
    /// OpenAI's chat completions, as most servers speak them.
    Completions,
    /// Anthropic's. Its chat completions have no caching, and do not give reasoning back.
    Messages,
    /// OpenAI's own. Its chat completions lose the reasoning, and newer models refuse to call tools through them.
    Responses,
    /// Ollama's own. Its chat completions cannot set the window, and drop what does not fit in silence.
    Ollama,
}

/// What one request is made from.
pub(super) struct Request<'a> {
    pub endpoint: &'a Endpoint,
    pub abilities: Abilities,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
}

/// A reply while it streams in.
#[derive(Default)]
pub(super) struct Assembly {
    pub reply: Reply,
    pub usage: Usage,
    /// The reply as the provider gives it.
    pub form: Value,
    /// Whether the provider has said that the reply is whole.
    pub ended: bool,
    /// The provider's own number for each of the reply's calls.
    numbers: Vec<Option<u64>>,
}

impl Protocol {
    pub fn of(service: Service) -> Protocol {
        match service {
            Service::Anthropic => Protocol::Messages,
            Service::OpenAi => Protocol::Responses,
            Service::Ollama => Protocol::Ollama,
            Service::OpenRouter | Service::DeepSeek | Service::Gemini | Service::Other => Protocol::Completions,
        }
    }

    pub fn url(self, endpoint: &Endpoint) -> String {
        let base = &endpoint.provider.base_url;
        match self {
            Protocol::Completions => format!("{base}/chat/completions"),
            Protocol::Messages => format!("{base}/messages"),
            Protocol::Responses => format!("{base}/responses"),
            Protocol::Ollama => format!("{}/api/chat", base.trim_end_matches("/v1")),
        }
    }

    pub fn body(self, request: &Request) -> Value {
        match self {
            Protocol::Completions => completions::body(request),
            Protocol::Messages => messages::body(request),
            Protocol::Responses => responses::body(request),
            Protocol::Ollama => ollama::body(request),
        }
    }

    pub fn add(self, assembly: &mut Assembly, event: &Value) -> Result<(), Trouble> {
        match self {
            Protocol::Completions => completions::add(assembly, event),
            Protocol::Messages => messages::add(assembly, event),
            Protocol::Responses => responses::add(assembly, event),
            Protocol::Ollama => ollama::add(assembly, event),
        }
    }

    pub fn forget(self, form: &mut Value, forget: Forget) {
        match (self, forget) {
            (Protocol::Completions, _) => completions::forget(form, forget),
            (Protocol::Messages, _) => messages::forget(form),
            (Protocol::Responses | Protocol::Ollama, Forget::Signed) => {}
            (Protocol::Responses, _) => responses::forget(form),
            (Protocol::Ollama, _) => *form = Value::Null,
        }
    }

    /// How much smaller the form is without its reasoning.
    pub fn reasoning_bytes(self, form: &Value) -> usize {
        let mut bare = form.clone();
        self.forget(&mut bare, Forget::Bulk);
        form.to_string().len().saturating_sub(bare.to_string().len())
    }
}

impl Request<'_> {
    /// Names the writer of a reply.
    pub fn writer(&self) -> String {
        format!("{} {}", self.endpoint.provider.origin, self.endpoint.model)
    }

    /// The reply as it was given, if this request goes to its writer.
    fn form_of<'a>(&self, reply: &'a Reply) -> Option<&'a Value> {
        let given = reply.given.as_ref()?;
        let is_theirs = given.by.as_ref().is_none_or(|by| *by == self.writer());
        (is_theirs && given.protocol == self.abilities.protocol).then_some(&given.form)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds to the string in `slot`, or starts one.
fn append(slot: &mut Value, more: &str) {
    match slot {
        Value::String(text) => text.push_str(more),
        _ => *slot = more.into(),
    }
}

/// The array in `slot`, which is started if need be.
fn list(slot: &mut Value) -> &mut Vec<Value> {
    match slot {
        Value::Array(items) => items,
        _ => {
            *slot = Value::Array(Vec::new());
            list(slot)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Any JSON, made mostly of the words that the protocols look for.
    fn any_json(rng: &mut fastrand::Rng, depth: u32) -> Value {
        let words = "type index delta choices tool_calls function name id arguments content content_block message \
            reasoning_details reasoning.text text usage item response output thinking signature done tool_use \
            content_block_start content_block_delta input_json_delta thinking_delta message_delta message_start \
            response.output_item.done response.completed function_call finish_reason stop extra_content";
        let words: Vec<&str> = words.split(' ').collect();
        let word = |rng: &mut fastrand::Rng| words[rng.usize(..words.len())].to_owned();
        match rng.u8(..if depth == 0 { 3 } else { 8 }) {
            0 => json!([0, 1, u64::MAX][rng.usize(..3)]),
            1 | 2 => json!(word(rng)),
            3 | 4 => (0..rng.u8(..3)).map(|_| any_json(rng, depth - 1)).collect(),
            _ => Value::Object((0..rng.u8(..12)).map(|_| (word(rng), any_json(rng, depth - 1))).collect()),
        }
    }

    /// `event` with one value, anywhere in it, replaced.
    fn damaged(rng: &mut fastrand::Rng, mut event: Value) -> Value {
        let mut slot = &mut event;
        while rng.u8(..6) > 0 && (slot.is_object() || slot.is_array()) {
            let inner: Vec<&mut Value> = match slot {
                Value::Object(fields) => fields.values_mut().collect(),
                other => list(other).iter_mut().collect(),
            };
            let Some(next) = rng.choice(inner) else { return Value::Null };
            slot = next;
        }
        *slot = any_json(rng, 2);
        event
    }

    #[test]
    fn damaged_events_panic_no_protocol_and_leave_a_reply_that_can_be_sent_back() {
        let call = json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}, "extra_content": {}});
        let detail = json!({"type": "reasoning.text", "text": "hm", "index": 0});
        let events = [
            json!({"choices": [{"delta": {"content": "a", "reasoning_details": [detail], "tool_calls": [call]}}]}),
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": 1}}}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a"}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "a"}}),
            json!({"type": "response.output_item.done", "item": {"type": "function_call", "call_id": "a"}}),
            json!({"message": {"thinking": "hm", "tool_calls": [call]}, "done": false}),
        ];
        let provider = settings::Provider::parse("gemini").unwrap();
        let endpoint = Endpoint { provider, model: "m".into(), key: None, options: Default::default() };
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..4000 {
            let protocol =
                [Protocol::Completions, Protocol::Messages, Protocol::Responses, Protocol::Ollama][round % 4];
            let mut assembly = Assembly::default();
            for event in &events {
                let event = if rng.bool() { damaged(&mut rng, event.clone()) } else { event.clone() };
                drop(protocol.add(&mut assembly, &event));
            }
            let mut reply = assembly.reply;
            reply.given = Some(super::super::message::Given { protocol, by: None, form: assembly.form });
            if rng.bool() {
                reply.forget(Forget::Bulk);
            }
            let messages = [Message::Assistant(reply)];
            let abilities = Abilities::unknown(protocol);
            let body = protocol.body(&Request { endpoint: &endpoint, abilities, messages: &messages, tools: &[] });
            assert!(!items(body.get("messages").unwrap_or(&body["input"])).is_empty(), "{body}");
        }
    }
}
