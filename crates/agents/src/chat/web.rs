//! One HTTP request to a provider, with its key.

use std::io::Read;
use std::time::Duration;

use serde_json::Value;
use settings::{Endpoint, Service};

use super::trouble::Trouble;

const MAX_RESPONSE_BYTES: u64 = 64 << 20;

pub(super) struct Answer {
    status: u16,
    retry_after: Option<Duration>,
    pub content_type: String,
    pub body: Box<dyn Read>,
}

/// Posts `body`, or with none gets `url`. It gives up after `silence`.
pub(super) fn ask(endpoint: &Endpoint, url: &str, body: Option<&Value>, silence: Duration) -> Result<Answer, Trouble> {
    let is_anthropic = endpoint.provider.service == Service::Anthropic;
    let mut headers = Vec::new();
    match &endpoint.key {
        Some(key) if is_anthropic => headers.push(("x-api-key", key.expose().to_owned())),
        Some(key) => headers.push(("Authorization", format!("Bearer {}", key.expose()))),
        None => {}
    }
    if is_anthropic {
        headers.push(("anthropic-version", "2023-06-01".into()));
    }
    let client = settings::web_client(url, silence);
    let sent = match body {
        Some(body) => {
            let request = headers.iter().fold(client.post(url), |request, (name, value)| request.header(*name, value));
            request.content_type("application/json").send(body.to_string())
        }
        None => headers.iter().fold(client.get(url), |request, (name, value)| request.header(*name, value)).call(),
    };
    let response = sent.map_err(|error| Trouble::Unreachable(error.to_string()))?;
    let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(Answer {
        status: response.status().as_u16(),
        retry_after: seconds(header("retry-after")),
        content_type: header("content-type").to_owned(),
        body: Box::new(response.into_body().into_reader().take(MAX_RESPONSE_BYTES)),
    })
}

/// A wait such as `26` or `26.5s`.
pub(super) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().trim_end_matches('s').parse().ok()?).ok()
}

impl Answer {
    pub fn is_success(&self) -> bool {
        self.status == 200
    }

    /// The body, or the start of it as a string if it is not JSON. What came before a broken connection still counts.
    pub fn json(&mut self) -> Value {
        let mut bytes = Vec::new();
        drop(self.body.read_to_end(&mut bytes));
        serde_json::from_slice(&bytes).unwrap_or_else(|_| format!("{:.300}", host::lossy_text(&bytes).trim()).into())
    }

    /// The body of an error, and what it means.
    pub fn trouble(mut self) -> (Value, Trouble) {
        let body = self.json();
        // Gemini puts it in an array.
        let first = body.get(0).unwrap_or(&body);
        let trouble = Trouble::classify(Some(self.status), first.get("error").unwrap_or(first), self.retry_after);
        (body, trouble)
    }
}
