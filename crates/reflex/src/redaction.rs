//! What may leave the machine, or stay in a record: redacted first, then capped.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use serde_json::Value;

use crate::{Test, pattern, replace};

/// In characters.
pub(crate) const PROMPT: usize = 3000;
pub(crate) const INPUT: usize = 1500;
pub(crate) const RESULT: usize = 6000;
pub(crate) const MESSAGE: usize = 4000;
pub(crate) const REQUEST: usize = 1200;

const GAP: &str = " […] ";
const SECRET_NAME: &str = r"[\w-]*(?:passw(?:or)?d|passphrase|pwd|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|credential|session[_-]?id)s?(?:[_-]?key)?";

/// Each shape with what stands in its place.
static SHAPES: LazyLock<[(Regex, &str); 8]> = LazyLock::new(|| {
    [
        (r"(?s) -----BEGIN[\x20A-Z]*PRIVATE\x20KEY[\x20A-Z]*----- .*? (?: -----END[\x20A-Z]*----- | \z )".into(), "[redacted]"),
        (r"( \b[a-z][a-z0-9+.-]*:// ) [^\s/'\x22]* @".into(), "$1[redacted]@"),
        (r"( \b[a-z][a-z0-9+.-]*:// [^\s?\#'\x22]* [?\#] ) [^\s'\x22]+".into(), "$1[redacted]"),
        (r"( \b(?:cookie|authorization)s? \\?['\x22]? [\x20\t]*[:=][\x20\t]* \\?['\x22]? ) [^\r\n]+".into(), "$1[redacted]"),
        (r"( \bbearer \s+ ) [\w.~+/=-]{8,}".into(), "$1[redacted]"),
        (
            format!(
                r"( --{SECRET_NAME} \x20+ | \b{SECRET_NAME} \\?['\x22]? (?: [\x20\t]*[:=]>?[\x20\t]* | \x20is\x20 ) )
                  (?: \\?\x22 [^\x22\n]* \x22 | ' [^'\n]* ' | \S+ )"
            ),
            "$1[redacted]",
        ),
        (r"(?-i) \beyJ[\w-]{4,} \. [\w-]{4,} \. [\w-]*".into(), "[redacted]"),
        (
            r"(?-i) (?: \b[sprw]k[-_] | \bgh[pousr]_ | github_pat_ | glpat- | \bxox[a-z]- | \bxapp- | \bAIza | \bya29\. | \bnpm_ | \bhf_
                | \bpypi- | \bSG\. | \bwhsec_ | \bgsk_ | \bxai- | \bdop_v1_ | \bshpat_ ) [\w.-]{16,} | (?:AKIA|ASIA)[A-Z0-9]{16}"
                .into(),
            "[redacted]",
        ),
    ]
    .map(|(source, stand_in): (String, _)| (pattern(&source), stand_in))
});

/// Compiles the shapes, for a caller that has time for that now and may need them later.
pub(crate) fn prepare() {
    LazyLock::force(&SHAPES);
}

/// `text` without the keys that reprove knows, and without what looks like anyone's.
fn redact(text: &str) -> String {
    let known = settings::redact(text).into_owned().into_bytes();
    let bytes = SHAPES.iter().fold(known, |bytes, (shape, stand_in)| replace(shape, &bytes, stand_in));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// `text` redacted, and then as its head and tail in at most `most` characters.
pub fn fit(text: &str, most: usize) -> String {
    let text = redact(text);
    let (count, room) = (text.chars().count(), most.saturating_sub(GAP.chars().count()));
    if count <= most {
        return text;
    }
    let tail = text.chars().skip(count - room / 3);
    text.chars().take(room - room / 3).chain(GAP.chars()).chain(tail).collect()
}

/// A tool's input as `key: value` lines. JSON's escapes would hide a secret's shape.
pub(crate) fn fit_input(input: &Value) -> String {
    fn lines(key: &str, value: &Value, secret: &Test) -> String {
        match value {
            Value::Object(fields) => fields.iter().map(|(key, value)| lines(key, value, secret)).collect(),
            Value::Array(items) => items.iter().map(|item| lines(key, item, secret)).collect(),
            _ if secret.is_match(key.as_bytes()) => format!("{key}: [redacted]\n"),
            Value::String(text) => format!("{key}: {text}\n"),
            _ => format!("{key}: {value}\n"),
        }
    }
    fit(&lines("", input, &Test::new(&format!("^{SECRET_NAME}$"))), INPUT)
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
        let code = "int next_token(char *s) { return sk_count + 1; } // see https://example.org/a";
        assert_eq!(redact(code), code);
    }
}
