//! What Claude Code's stream of JSON lines says: its result, a refusal, and what it spent.

use serde_json::Value;

use crate::chat::Usage;

#[derive(Default)]
pub(super) struct Transcript {
    pub result: Option<Value>,
    /// The result of a process that was told to stop. Only its figures count.
    pub bill: Option<Value>,
    pub refusal: Option<String>,
    /// The usage of each request, for a process that is stopped before it reports its total.
    requests: Vec<Value>,
    /// The text of the reply in progress.
    said: String,
}

impl Transcript {
    pub fn add(&mut self, line: &Value) {
        let event = &line["event"];
        match (line["type"].as_str(), event["type"].as_str()) {
            (Some("result"), _) => self.result = Some(line.clone()),
            (_, Some("message_start")) => {
                self.said.clear();
                self.requests.push(event["message"]["usage"].clone());
            }
            (_, Some("content_block_delta")) => self.said += event["delta"]["text"].as_str().unwrap_or_default(),
            (_, Some("message_delta")) => {
                if let Some(usage) = self.requests.last_mut().and_then(Value::as_object_mut) {
                    usage.insert("output_tokens".into(), event["usage"]["output_tokens"].clone());
                }
            }
            _ => {}
        }
        // A version that retries by itself shows the first refusal only in `safety_stops`.
        let reasons = [&event["delta"]["stop_reason"], &line["message"]["stop_reason"], &line["stop_reason"]];
        if reasons.iter().any(|reason| *reason == "refusal") || line["safety_stops"].as_u64() > Some(0) {
            self.refusal
                .get_or_insert_with(|| format!("Claude stopped with a refusal. {}", self.said).trim().to_owned());
        }
    }

    /// `None` when no request was made.
    pub fn usage(&self) -> Option<Usage> {
        let result = self.result.as_ref().or(self.bill.as_ref());
        let parts = match result {
            Some(result) => std::slice::from_ref(&result["usage"]),
            None if self.requests.is_empty() => return None,
            None => &self.requests,
        };
        let sum = |field: &str| parts.iter().map(|usage| usage[field].as_u64()).sum::<Option<u64>>();
        let read = sum("cache_read_input_tokens");
        let written = sum("cache_creation_input_tokens");
        Some(Usage {
            input_tokens: sum("input_tokens").map(|fresh| fresh + read.unwrap_or(0) + written.unwrap_or(0)),
            output_tokens: sum("output_tokens"),
            cached_tokens: read,
            cost: result.and_then(|result| result["total_cost_usd"].as_f64()),
            estimated_tokens: None,
        })
    }
}
