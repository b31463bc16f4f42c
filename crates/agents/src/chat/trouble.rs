//! Sorts a provider's errors by what to do about them.

use std::time::Duration;

use miette::{Report, miette};
use serde_json::Value;
use settings::Endpoint;

#[derive(Debug)]
pub(super) enum Trouble {
    Unreachable(String),
    /// Worth another try.
    Passing {
        why: String,
        after: Option<Duration>,
    },
    Overflow(String),
    Refused(String),
    Rejected {
        status: Option<u16>,
        why: String,
    },
    /// The listener gave up.
    Abandoned(Report),
}

const REFUSALS: [&str; 4] = ["refusal", "content_policy_violation", "content_filter", "content exists risk"];
const OVERFLOWS: [&str; 6] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "prompt is too long",
];
const PASSING: [&str; 5] = ["rate_limit_exceeded", "provider_overloaded", "provider_unavailable", "timeout", "server"];

impl Trouble {
    pub fn broken(why: impl std::fmt::Display) -> Trouble {
        Trouble::Passing { why: format!("the reply broke off: {why}"), after: None }
    }

    /// `status` is `None` for an error inside a stream, which came under HTTP 200.
    pub fn classify(status: Option<u16>, error: &Value, after: Option<Duration>) -> Trouble {
        let code = &error["code"];
        let numeric = code.as_u64().and_then(|code| u16::try_from(code).ok()).or_else(|| code.as_str()?.parse().ok());
        let status = status.or(numeric);
        let said = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        let why = status.map_or_else(|| format!("{said:.600}"), |status| format!("{said:.600} (HTTP {status})"));
        let kind = error["metadata"]["error_type"].as_str().unwrap_or_default();
        let labels = format!("{kind} {} {}", error["type"], code).to_lowercase();
        let said = said.to_lowercase();

        let moderated = status == Some(403)
            && (error["metadata"]["reasons"].is_array()
                || ["moderation", "flagged", "guardrail"].iter().any(|word| said.contains(word)));
        if moderated || REFUSALS.iter().any(|label| labels.contains(label) || said == *label) {
            return Trouble::Refused(why);
        }
        if status == Some(413) || OVERFLOWS.iter().any(|label| labels.contains(label) || said.contains(label)) {
            return Trouble::Overflow(why);
        }
        let passing = match status {
            _ if labels.contains("insufficient_quota") => false,
            // Only a budget for requests in flight says when to come back. Other 402s need money.
            Some(402) => after.is_some(),
            Some(status) => matches!(status, 408 | 429 | 500..) || PASSING.contains(&kind),
            None => kind != "payment_required",
        };
        if error["availability"]["retryable"].as_bool().unwrap_or(passing) {
            let after = after.or_else(|| error["availability"]["retry_after"].as_u64().map(Duration::from_secs));
            return Trouble::Passing { why, after };
        }
        Trouble::Rejected { status, why }
    }

    pub fn report(self, endpoint: &Endpoint) -> Report {
        let (url, name) = (&endpoint.provider.base_url, endpoint.provider.name());
        let (code, help, message) = match self {
            Trouble::Abandoned(report) => return report,
            Trouble::Unreachable(why) if why.contains("certificate") => (
                "provider_unreachable",
                "if you trust its issuer, add that to the system's certificates or name it in SSL_CERT_FILE".to_owned(),
                format!("cannot trust {url}: {why}"),
            ),
            Trouble::Unreachable(why) => (
                "provider_unreachable",
                "check REPROVE_BASE_URL, and that the server is running".to_owned(),
                format!("cannot reach {url}: {why}"),
            ),
            Trouble::Rejected { status: Some(401 | 403), why } => (
                "provider_key",
                format!(
                    "set the key with `reprove key set {name}`, or in REPROVE_API_KEY (REPROVE_SPECIALIST_API_KEY)"
                ),
                format!("{url} {}: {why}", if endpoint.key.is_some() { "rejected the key" } else { "needs a key" }),
            ),
            Trouble::Rejected { status: Some(402), why } => (
                "provider_credit",
                format!("add credit to your account at {name}"),
                format!("{url} wants payment: {why}"),
            ),
            Trouble::Rejected { why, .. } | Trouble::Overflow(why) | Trouble::Refused(why) => (
                "provider_rejected",
                format!(
                    "check that the base URL is right, and that {:?} is a model there that can call tools",
                    endpoint.model
                ),
                format!("{url} rejected the request: {why}"),
            ),
            Trouble::Passing { why, .. } => {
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
        for (status, error, after, expected) in [
            (Some(402), json!({"message": "no credit"}), None, "Rejected"),
            (Some(402), json!({"message": "in flight"}), second, "Passing"),
            (Some(429), json!({"message": "m", "code": "insufficient_quota"}), None, "Rejected"),
            (Some(403), json!({"message": "m", "metadata": {"reasons": ["x"]}}), None, "Refused"),
            (Some(403), json!("forbidden"), None, "Rejected"),
            (Some(502), typed("refusal"), second, "Refused"),
            (Some(400), json!({"message": "This model's maximum context length is 8 tokens"}), None, "Overflow"),
            (None, json!({"code": "server_error", "message": "m"}), None, "Passing"),
            (None, json!({"code": 401, "message": "m"}), None, "Rejected"),
            (None, typed("context_length_exceeded"), None, "Overflow"),
        ] {
            let sorted = format!("{:?}", Trouble::classify(status, &error, after));
            assert!(sorted.starts_with(expected), "{error} became {sorted}");
        }
    }
}
