//! Keeps keys out of records, logs and prompts.

use std::borrow::Cow;
use std::fmt;
use std::sync::{PoisonError, RwLock};

use miette::{Result, miette};
use serde_json::Value;

use crate::secrets::MASK;

/// Local servers take placeholders such as `none`. Masking those would mangle ordinary text.
const SHORTEST_KEY: usize = 8;

/// Beside the providers' own.
const KEY_VARIABLES: [&str; 6] = [
    "REPROVE_API_KEY",
    "REPROVE_SPECIALIST_API_KEY",
    "REPROVE_JEV_API_KEY",
    "GOOGLE_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
];

static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// A key. Making one teaches [`redact`] to mask it for the rest of the process.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub const MAX_BYTES: usize = 8192;

    /// A key as the user typed or pasted it.
    pub fn typed(text: &str) -> Result<Secret> {
        let key = text.trim();
        if key.is_empty() || text.len() > Secret::MAX_BYTES || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            let help = "give the key alone, on one line";
            let most = Secret::MAX_BYTES;
            return Err(miette!(code = "bad_key", help = help, "a key is 1 to {most} ASCII characters with no spaces"));
        }
        Ok(Secret::new(key))
    }

    pub fn new(text: &str) -> Secret {
        let text = text.trim().to_owned();
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        if text.len() >= SHORTEST_KEY && !known.contains(&text) {
            known.push(text.clone());
            // A key that contains another must be masked first, or its remainder would show.
            known.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
        Secret(text)
    }

    pub fn from_variable(name: &str) -> Option<Secret> {
        std::env::var(name).ok().filter(|text| !text.trim().is_empty()).map(|text| Secret::new(&text))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

pub(crate) fn learn_environment() {
    for name in crate::Provider::key_variables().chain(KEY_VARIABLES) {
        Secret::from_variable(name);
    }
}

/// `text` with every key that this process knows masked.
pub fn redact(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.iter().fold(Cow::Borrowed(text), |text, key| {
        if text.contains(key.as_str()) { Cow::Owned(text.replace(key.as_str(), MASK)) } else { text }
    })
}

/// Whether `bytes` hold a key that this process knows.
pub fn holds_key(bytes: &[u8]) -> bool {
    matches!(redact(&String::from_utf8_lossy(bytes)), Cow::Owned(_))
}

/// Masks keys in every string of `value`.
pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = redact(text) {
                *text = masked;
            }
        }
        Value::Array(items) => {
            for item in items {
                redact_json(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                redact_json(field);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_contains_another_is_masked_whole() {
        Secret::new("sk-made-up-1");
        Secret::new("sk-made-up-1-and-more\n");
        Secret::new("none");
        let mut value = serde_json::json!({"a": ["none of sk-made-up-1-and-more", {"b": "sk-made-up-1."}]});
        redact_json(&mut value);
        assert_eq!(value, serde_json::json!({"a": ["none of [redacted]", {"b": "[redacted]."}]}));
    }
}
