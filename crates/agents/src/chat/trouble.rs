//! Sorts a provider's errors by what to do about them.

use std::time::Duration;

use miette::{Report, miette};
use serde_json::Value;
use settings::Endpoint;

use super::web;

#[derive(Debug)]
pub(super) enum Trouble {
    Unreachable(String),
    /// A rate limit or an overload, which waiting mends.
    Busy {
        why: String,
        after: Option<Duration>,
    },
    /// Worth a few more tries.
    Failing {
        why: String,
        after: Option<Duration>,
    },
    Overflow(String),
    StaleReasoning(String),
    Refused(String),
    BadKey(String),
    NoCredit(String),
    Rejected {
        status: Option<u16>,
        why: String,
    },
    /// The server has turned out to have a better protocol.
    IsOllama,
    /// The listener gave up.
    Abandoned(Report),
}

/// In an error's type or code, or a finish reason.
const REFUSALS: [&str; 10] = [
    "refusal",
    "_policy",
    "content_filter",
    "invalid_prompt",
    "safety",
    "prohibited_content",
    "blocklist",
    "recitation",
    "spii",
    "data_inspection_failed",
];
/// In the message of an error that has no code for it.
const SAID_REFUSALS: [&str; 6] = [
    "content exists risk",
    "content filtering policy",
    "usage policy",
    "prohibited_content",
    "flagged for",
    "cybersecurity risk",
];
const OVERFLOWS: [&str; 8] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input token count",
];
const STALE_REASONING: [&str; 5] = ["signature", "encrypted", "`thinking`", "reasoning_content", "'reasoning'"];
const BUSY: [&str; 4] = ["rate_limit", "overloaded", "resource_exhausted", "unavailable"];
const FAILING: [&str; 5] =
    ["server", "api_error", "timeout", "insufficient_system_resource", "malformed_function_call"];
const NO_CREDIT: [&str; 3] = ["insufficient_quota", "billing_error", "payment_required"];

fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

/// Whether a code or a finish reason says that the model or its provider declined.
pub(super) fn is_refusal(label: &str) -> bool {
    has_any(&label.to_lowercase(), &REFUSALS)
}

/// What an error says, with what a router passes on from the provider behind it.
struct Said {
    message: String,
    /// Its types and codes, in lower case.
    labels: String,
}

impl Said {
    fn of(error: &Value) -> Said {
        let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        let mut said = Said { message, labels: String::new() };
        let metadata = &error["metadata"];
        for label in [&metadata["error_type"], &error["type"], &error["code"], &error["status"]] {
            if let Some(label) = label.as_str().filter(|label| *label != "error") {
                said.labels += &format!("{} ", label.to_lowercase());
            }
        }
        let raw = &metadata["raw"];
        if !raw.is_null() {
            let parsed = raw.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
            let body = parsed.as_ref().unwrap_or(raw);
            let first = body.get(0).unwrap_or(body);
            let behind = Said::of(first.get("error").unwrap_or(first));
            let name = metadata["provider_name"].as_str().unwrap_or("the provider behind it");
            said.message += &format!("; {name} said: {}", behind.message);
            said.labels += &behind.labels;
        }
        said
    }
}

/// The wait that an error's body asks for: OpenRouter's, or Google's.
fn told_wait(error: &Value) -> Option<Duration> {
    let mut details = error["details"].as_array().into_iter().flatten();
    let googles = details.find_map(|detail| web::seconds(detail["retryDelay"].as_str()?));
    googles.or(error["availability"]["retry_after"].as_u64().map(Duration::from_secs))
}

impl Trouble {
    pub fn broken(why: impl std::fmt::Display) -> Trouble {
        Trouble::Failing { why: format!("the reply broke off: {why}"), after: None }
    }

    /// A reason that is not known may be a refusal, so the request is not sent again.
    pub fn ended_with(reason: &str) -> Trouble {
        if reason == "error" || has_any(&reason.to_lowercase(), &FAILING) {
            return Trouble::broken(format!("it ended with {reason:?}"));
        }
        Trouble::Rejected { status: None, why: format!("the reply ended with {reason:?}") }
    }

    /// `status` is `None` for an error inside a stream, which came under HTTP 200.
    pub fn classify(status: Option<u16>, error: &Value, after: Option<Duration>) -> Trouble {
        let code = &error["code"];
        let numeric = code.as_u64().and_then(|code| u16::try_from(code).ok()).or_else(|| code.as_str()?.parse().ok());
        let status = status.or(numeric);
        let after = after.or_else(|| told_wait(error));
        let Said { message, labels } = Said::of(error);
        let why = status.map_or_else(|| format!("{message:.900}"), |status| format!("{message:.900} (HTTP {status})"));
        let said = message.to_lowercase();

        let is_flagged =
            error["metadata"]["reasons"].is_array() || has_any(&said, &["moderation", "flagged", "guardrail"]);
        if (status == Some(403) && is_flagged) || is_refusal(&labels) || has_any(&said, &SAID_REFUSALS) {
            return Trouble::Refused(why);
        }
        // Only a budget for requests in flight says when to come back. Other 402s need money.
        if has_any(&labels, &NO_CREDIT) || (status == Some(402) && after.is_none()) || said.contains("credit balance") {
            return Trouble::NoCredit(why);
        }
        // It comes as a rate limit, but the request alone is over it, so no wait would help.
        if said.contains("request too large") {
            return Trouble::Overflow(why);
        }
        let may_retry = error["availability"]["retryable"].as_bool();
        if may_retry != Some(false) && (matches!(status, Some(402 | 429 | 503 | 529)) || has_any(&labels, &BUSY)) {
            return Trouble::Busy { why, after };
        }
        if status == Some(413) || has_any(&labels, &OVERFLOWS) || has_any(&said, &OVERFLOWS) {
            return Trouble::Overflow(why);
        }
        // Gemini answers a wrong key with 400.
        if matches!(status, Some(401 | 403)) || (status == Some(400) && said.contains("api key")) {
            return Trouble::BadKey(why);
        }
        if status == Some(400) && has_any(&said, &STALE_REASONING) {
            return Trouble::StaleReasoning(why);
        }
        // In a stream, a code that is not known may be a refusal.
        let is_failing = matches!(status, Some(408 | 500..)) || (status.is_none() && labels.is_empty());
        if may_retry.unwrap_or(is_failing || has_any(&labels, &FAILING)) {
            return Trouble::Failing { why, after };
        }
        Trouble::Rejected { status, why }
    }

    pub fn report(self, endpoint: &Endpoint) -> Report {
        let url = &endpoint.provider.base_url;
        let name = endpoint.provider.name();
        let model = &endpoint.model;
        let rejected =
            |help: String, why: &str| ("provider_rejected", help, format!("{url} rejected the request: {why}"));
        let (code, help, message) = match self {
            Trouble::Abandoned(report) => return report,
            Trouble::IsOllama => rejected("set the provider to ollama".into(), "it is Ollama"),
            Trouble::Unreachable(why) if why.contains("certificate") => (
                "provider_unreachable",
                "if you trust its issuer, add that to the system's certificates or name it in SSL_CERT_FILE".to_owned(),
                format!("cannot trust {url}: {why}"),
            ),
            Trouble::Unreachable(why) => (
                "provider_unreachable",
                "check the provider's base URL, and that the server is running".to_owned(),
                format!("cannot reach {url}: {why}"),
            ),
            Trouble::BadKey(why) => (
                "provider_key",
                format!(
                    "set the key with `reprove key set {name}`, or in REPROVE_API_KEY (REPROVE_SPECIALIST_API_KEY)"
                ),
                format!("{url} {}: {why}", if endpoint.key.is_some() { "rejected the key" } else { "needs a key" }),
            ),
            Trouble::NoCredit(why) => (
                "provider_credit",
                format!("add credit to your account at {name}"),
                format!("{url} wants payment: {why}"),
            ),
            Trouble::Rejected { why, .. } if why.contains("data policy") => {
                let help = format!(
                    "every provider of {model:?} may keep what it is sent. Choose another model, or accept that with \
                     `reprove config set orchestrator.data_collection allow` (or specialist.data_collection)"
                );
                rejected(help, &why)
            }
            Trouble::Rejected { status: Some(300..400 | 404 | 405), why } => {
                rejected(format!("check that the base URL is right, and that {model:?} is a model there"), &why)
            }
            Trouble::Rejected { why, .. }
            | Trouble::Overflow(why)
            | Trouble::StaleReasoning(why)
            | Trouble::Refused(why) => {
                rejected(format!("check that {model:?} is a model there that can call tools, at this effort"), &why)
            }
            Trouble::Busy { why, .. } | Trouble::Failing { why, .. } => {
                ("provider_unavailable", "wait a while".to_owned(), format!("{url} kept failing: {why}"))
            }
        };
        miette!(code = code, help = help, "{message}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_sorted_by_what_to_do() {
        let second = Some(Duration::from_secs(1));
        let typed = |kind: &str| json!({"message": "m", "metadata": {"error_type": kind}});
        let passed_on =
            |raw: Value| json!({"message": "Provider returned error", "metadata": {"raw": raw.to_string()}});
        let quota = json!({"message": "Quota exceeded: input token count", "details": [{}, {"retryDelay": "26s"}]});
        for (status, error, after, expected) in [
            (Some(402), json!({"message": "no credit"}), None, "NoCredit"),
            (Some(402), json!({"message": "in flight"}), second, "Busy"),
            (Some(429), json!({"message": "m", "code": "insufficient_quota"}), None, "NoCredit"),
            (
                Some(429),
                quota,
                None,
                "Busy { why: \"Quota exceeded: input token count (HTTP 429)\", after: Some(26s) }",
            ),
            (Some(403), json!({"message": "m", "metadata": {"reasons": ["x"]}}), None, "Refused"),
            (None, json!({"message": "This content was flagged for possible risk.", "code": 502}), None, "Refused"),
            (Some(429), json!({"message": "Request too large for m", "code": "rate_limit_exceeded"}), None, "Overflow"),
            (Some(403), json!("forbidden"), None, "BadKey"),
            (Some(502), typed("refusal"), second, "Refused"),
            (Some(400), json!({"message": "m", "code": "cyber_policy"}), None, "Refused"),
            (Some(502), passed_on(json!({"error": {"message": "m", "code": "bio_policy"}})), None, "Refused"),
            (
                Some(400),
                passed_on(json!([{"error": {"message": "The input token count (9) exceeds"}}])),
                None,
                "Overflow",
            ),
            (Some(400), json!({"message": "This model's maximum context length is 8 tokens"}), None, "Overflow"),
            (Some(404), json!({"message": "No endpoints match your guardrail and data policy"}), None, "Rejected"),
            (None, json!({"code": "server_error", "message": "m"}), None, "Failing"),
            (None, json!({"type": "overloaded_error", "message": "m"}), None, "Busy"),
            (None, json!({"code": "of_tomorrow", "message": "m"}), None, "Rejected"),
            (None, json!({"code": 401, "message": "m"}), None, "BadKey"),
            (None, typed("context_length_exceeded"), None, "Overflow"),
        ] {
            let sorted = format!("{:?}", Trouble::classify(status, &error, after));
            assert!(sorted.starts_with(expected), "{error} became {sorted}");
        }
    }
}
