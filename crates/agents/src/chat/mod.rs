//! A streaming client for OpenAI-compatible chat completions.

mod request;
mod stream;
mod trouble;

use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use miette::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use settings::Endpoint;

pub use request::tool_definition;
use trouble::Trouble;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// Providers send keep-alive comments, and DeepSeek may queue a request for ten minutes.
const SILENCE: Duration = Duration::from_secs(660);
const MAX_RESPONSE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub enum Message {
    System(String),
    User(String),
    Assistant(Reply),
    Tool { call: String, text: String },
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Reply {
    pub content: String,
    pub calls: Vec<Call>,
    /// Reasoning is kept because providers want it back with later requests.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasoning_details: Vec<Value>,
    /// Why the model or its provider declined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The reply hit the model's output limit.
    pub cut_off: bool,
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
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
}

impl Message {
    pub fn bytes(&self) -> usize {
        match self {
            Message::System(text) | Message::User(text) | Message::Tool { text, .. } => text.len(),
            Message::Assistant(reply) => {
                let calls: usize = reply.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
                reply.content.len() + reply.reasoning.len() + calls
            }
        }
    }
}

impl Call {
    pub fn input(&self) -> serde_json::Result<Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }

    /// The start of the arguments, on one line.
    pub fn summary(&self) -> String {
        let compact = self.input().map_or_else(|_| self.arguments.replace('\n', " "), |input| input.to_string());
        format!("{compact:.140}")
    }
}

/// The caller's side of a request in flight.
pub trait Listener {
    /// Gets each chunk as the provider sent it, and the text so far.
    fn chunk(&self, raw: &Value, text: &str);
    fn pausing(&self, why: &str);
    /// Fails when the request may not be sent again.
    fn before_retry(&self) -> Result<()>;
    /// Fails when the request must be abandoned.
    fn check(&self) -> Result<()>;
}

pub enum Completion {
    Replied(Reply, Usage),
    /// The request does not fit the model's context window, in the provider's words.
    Overflow(String),
}

/// Sends one request, again after trouble that passes. A refusal is a reply, and is never retried.
pub fn complete(
    endpoint: &Endpoint,
    messages: &[Message],
    tools: &[Value],
    listener: &dyn Listener,
) -> Result<Completion> {
    let body = request::body(endpoint, messages, tools).to_string();
    let mut attempts = 0;
    loop {
        attempts += 1;
        let (why, after) = match attempt(endpoint, &body, listener) {
            Ok((reply, usage)) => return Ok(Completion::Replied(reply, priced(usage, endpoint))),
            Err(Trouble::Refused(why)) => {
                return Ok(Completion::Replied(Reply { refusal: Some(why), ..Reply::default() }, Usage::default()));
            }
            Err(Trouble::Overflow(why)) => return Ok(Completion::Overflow(why)),
            Err(Trouble::Passing { why, after }) if attempts < ATTEMPTS => (why, after),
            Err(Trouble::Unreachable(why)) if attempts < 3 => (why, None),
            Err(trouble) => return Err(trouble.report(endpoint)),
        };
        let pause = after.unwrap_or(FIRST_PAUSE * 2_u32.pow(attempts - 1)).min(LONGEST_PAUSE);
        listener.pausing(&format!("{why}; trying again in {:.1} s", pause.as_secs_f64()));
        let until = Instant::now() + pause;
        while Instant::now() < until {
            listener.check()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        listener.before_retry()?;
    }
}

fn attempt(endpoint: &Endpoint, body: &str, listener: &dyn Listener) -> Result<(Reply, Usage), Trouble> {
    let url = format!("{}/chat/completions", endpoint.provider.base_url);
    let mut request = settings::web_client(&url, SILENCE).post(url);
    if let Some(key) = &endpoint.key {
        request = request.header("Authorization", format!("Bearer {}", key.expose()));
    }
    let response = request.content_type("application/json").send(body);
    let response = response.map_err(|error| Trouble::Unreachable(error.to_string()))?;
    let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let status = response.status().as_u16();
    let after = header("retry-after").and_then(|seconds| seconds.trim().parse().ok()).map(Duration::from_secs);
    let streaming = header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"));
    let mut reader = BufReader::new(response.into_body().into_reader().take(MAX_RESPONSE_BYTES));
    if status == 200 && streaming {
        return stream::read_events(reader, listener);
    }
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(Trouble::broken)?;
    let text = String::from_utf8_lossy(&bytes);
    let json = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(format!("{:.300}", text.trim())));
    match status {
        200 if json.is_object() => stream::read_whole(&json, listener),
        _ => Err(Trouble::classify(Some(status), json.get("error").unwrap_or(&json), after)),
    }
}

/// Fills in the cost from the configured prices, where the provider reported none.
fn priced(usage: Usage, endpoint: &Endpoint) -> Usage {
    let part = |tokens: Option<u64>, price: Option<f64>| Some(tokens? as f64 * price? / 1e6);
    let options = &endpoint.options;
    let estimate =
        || Some(part(usage.input_tokens, options.input_price)? + part(usage.output_tokens, options.output_price)?);
    Usage { cost: usage.cost.or_else(estimate), ..usage }
}
