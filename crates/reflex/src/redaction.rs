//! What may leave the machine, or stay in a record: redacted first, then capped.

use serde_json::Value;
use settings::secrets;

/// In characters.
pub(crate) const PROMPT: usize = 3000;
pub(crate) const INPUT: usize = 1500;
pub(crate) const RESULT: usize = 6000;
pub(crate) const MESSAGE: usize = 4000;
pub(crate) const REQUEST: usize = 1200;

const GAP: &str = " […] ";

/// `text` redacted, and then as its head and tail in at most `most` characters.
pub fn fit(text: &str, most: usize) -> String {
    let text = secrets::mask(text);
    let count = text.chars().count();
    let room = most.saturating_sub(GAP.chars().count());
    if count <= most {
        return text;
    }
    let tail = text.chars().skip(count - room / 3);
    text.chars().take(room - room / 3).chain(GAP.chars()).chain(tail).collect()
}

/// A tool's input as `key: value` lines. JSON's escapes would hide a secret's shape.
pub(crate) fn fit_input(input: &Value) -> String {
    fn lines(key: &str, value: &Value) -> String {
        match value {
            Value::Object(fields) => fields.iter().map(|(key, value)| lines(key, value)).collect(),
            Value::Array(items) => items.iter().map(|item| lines(key, item)).collect(),
            _ if secrets::is_field(key) => format!("{key}: {}\n", secrets::MASK),
            Value::String(text) => format!("{key}: {text}\n"),
            _ => format!("{key}: {value}\n"),
        }
    }
    fit(&lines("", input), INPUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_shape_of_secret_survives_wherever_the_cut_falls() {
        let secret = "Zq7madeUp0Zq7madeUp0";
        let shapes = [
            "sk-ant-api03-#",
            "ghp_#",
            "xoxb-#",
            "AIza#",
            "eyJhbGc.eyJzdWI.#",
            "Bearer #",
            "password=#",
            "--token #",
            "DB_PASSWORD: 'a #'",
            "\"api_key\": \"a #\"",
            "{\\\"token\\\":\\\"#\\\"}",
            "Cookie: a=1; b=#",
            "my password is #",
            "Authorization: Basic #",
            "https://me:#@example.org/",
            "postgres://me:p@#@db/x",
            "https://example.org/a?sig=#",
            "AWS_SECRET_ACCESS_KEY=#",
            "-----BEGIN RSA PRIVATE KEY-----\n#\n-----END RSA PRIVATE KEY-----",
        ];
        for (seed, shape) in (0..2000_usize).zip(shapes.iter().cycle()) {
            let text =
                format!("{} {}\n{}", "é".repeat(seed * 7 % 90), shape.replace('#', secret), "b".repeat(seed * 13 % 90));
            let fitted = fit(&text, 100);
            assert!(fitted.chars().count() <= 100 && !fitted.contains("Zq7") && !fitted.contains("Up0"), "{fitted}");
        }
    }
}
