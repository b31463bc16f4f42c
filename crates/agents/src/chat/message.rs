//! A conversation as it is at every provider. These types are stored in a task's events.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tools::Entry;

use super::protocol::{Protocol, completions};

/// Code and hex take more tokens than prose, so this errs on the safe side.
pub const BYTES_PER_TOKEN: u64 = 3;

#[derive(Clone, Debug)]
pub enum Message {
    System(String),
    User(String),
    Assistant(Reply),
    Tool { call: String, text: String },
}

#[derive(Clone, Debug, Serialize)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON schema.
    pub parameters: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "StoredReply")]
pub struct Reply {
    pub content: String,
    pub calls: Vec<Call>,
    /// Why the model or its provider declined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The reply hit the model's output limit.
    pub cut_off: bool,
    /// `None` where `content` and `calls` are all that there is to send back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
}

/// A reply as its provider gave it, with its reasoning and signatures.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Given {
    pub(super) protocol: Protocol,
    /// The origin and the model that wrote it. No other is sent it.
    pub(super) by: Option<String>,
    pub(super) form: Value,
}

/// How much of a reply's reasoning is no longer sent back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forget {
    /// What is signed for the messages before it, which have since changed.
    Signed,
    /// All that takes room, and that the provider can do without.
    Bulk,
    /// All of it, since the provider rejected it.
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// JSON as the model wrote it, which may not parse.
    pub arguments: String,
}

/// `None` is what the provider did not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Usage {
    /// With the cached ones.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
    /// Tokens in and out by the size of the texts, where the provider counted none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_tokens: Option<u64>,
}

/// A reply in an event. Those of reprove 0.1.0 have two fields of reasoning in place of `given`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredReply {
    content: String,
    calls: Vec<Call>,
    refusal: Option<String>,
    cut_off: bool,
    given: Option<Given>,
    reasoning: String,
    reasoning_details: Vec<Value>,
}

impl From<StoredReply> for Reply {
    fn from(stored: StoredReply) -> Reply {
        let StoredReply { content, calls, refusal, cut_off, mut given, reasoning, reasoning_details } = stored;
        if !reasoning.is_empty() || !reasoning_details.is_empty() {
            let mut form = json!({});
            let delta = json!({"reasoning_content": reasoning, "reasoning_details": reasoning_details});
            completions::add_reasoning(&mut form, &delta);
            given = Some(Given { protocol: Protocol::Completions, by: None, form });
        }
        Reply { content, calls, refusal, cut_off, given }
    }
}

impl Message {
    pub fn bytes(&self) -> usize {
        match self {
            Message::System(text) | Message::User(text) | Message::Tool { text, .. } => text.len(),
            Message::Assistant(reply) => reply.bytes(),
        }
    }
}

impl Reply {
    pub(super) fn bytes(&self) -> usize {
        let calls: usize = self.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
        let reasoning = self.given.as_ref().map_or(0, |given| given.protocol.reasoning_bytes(&given.form));
        self.content.len() + calls + reasoning
    }

    pub fn forget(&mut self, forget: Forget) {
        match &mut self.given {
            Some(given) if forget != Forget::All => given.protocol.forget(&mut given.form, forget),
            _ => self.given = None,
        }
    }

    /// Providers reject a reply that holds nothing, so one that did gets words in their place.
    pub(super) fn words(&self) -> &str {
        if self.content.trim().is_empty() && self.calls.is_empty() {
            return self.refusal.as_deref().unwrap_or("(no reply)");
        }
        &self.content
    }
}

impl Call {
    pub fn input(&self) -> serde_json::Result<Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }

    /// The arguments as they go back. Providers reject any that are not an object, which would end the task for good.
    pub(super) fn valid_arguments(&self) -> &str {
        let is_object = serde_json::from_str(&self.arguments).is_ok_and(|input: Value| input.is_object());
        if is_object { &self.arguments } else { "{}" }
    }

    pub(super) fn valid_input(&self) -> Value {
        serde_json::from_str(self.valid_arguments()).unwrap_or_default()
    }

    /// The start of the arguments, on one line.
    pub fn summary(&self) -> String {
        let compact = self.input().map_or_else(|_| self.arguments.replace('\n', " "), |input| input.to_string());
        format!("{compact:.140}")
    }
}

impl Tool {
    pub fn of(entry: &Entry) -> Tool {
        Tool { name: entry.name, description: entry.description, parameters: entry.schema().into() }
    }

    pub fn bytes(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len()
    }
}

impl Usage {
    /// What the cap on tokens sees: nothing where the cost is known. A cached token costs about a tenth, and counts so.
    pub fn unpriced_tokens(&self) -> u64 {
        if self.cost.is_some() {
            return 0;
        }
        let counted = self.input_tokens.unwrap_or(0).saturating_add(self.output_tokens.unwrap_or(0));
        let discount = self.cached_tokens.unwrap_or(0) / 10 * 9;
        self.estimated_tokens.unwrap_or(counted.saturating_sub(discount))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fragments_that_the_first_release_stored_become_whole_reasoning() {
        let stored = json!({
            "content": "hi",
            "calls": [],
            "reasoning": "so it is",
            "reasoning_details": [
                {"type": "reasoning.text", "text": "so ", "index": 0},
                {"type": "reasoning.text", "text": "it is", "index": 0},
                {"type": "reasoning.text", "signature": "S", "index": 0},
            ],
            "cut_off": false,
        });
        let reply: Reply = serde_json::from_value(stored).unwrap();
        let whole = json!([{"type": "reasoning.text", "text": "so it is", "index": 0, "signature": "S"}]);
        assert_eq!(reply.given.as_ref().unwrap().form["reasoning_details"], whole);
        assert_eq!(serde_json::from_value::<Reply>(json!(reply)).unwrap(), reply);
    }
}
