//! Checks as JUnit XML, which CI systems show as tests.

use std::collections::BTreeMap;

use crate::standing::{Standing, State};

/// XML 1.0 has no way to write most control characters, even escaped.
fn escape(text: &str) -> String {
    let character = |c: char| match c {
        '&' | '<' | '>' | '"' | '\n' | '\t' => format!("&#{};", u32::from(c)),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(character).collect()
}

/// A weak or unchecked check is a failure too: a skipped test would pass quietly.
pub(crate) fn render(checks: &[Standing], seconds: &BTreeMap<String, f64>) -> String {
    let case = |check: &Standing| {
        let name = escape(&check.name);
        let time = seconds.get(&check.name).copied().unwrap_or(0.0);
        let state = check.state;
        let reason = escape(check.reason.as_deref().unwrap_or_default());
        let inside = match state {
            State::Exact | State::Verified => String::new(),
            State::Failed => format!("<error type=\"{state}\" message=\"{reason}\"/>"),
            _ => format!("<failure type=\"{state}\" message=\"{reason}\"/>"),
        };
        format!("    <testcase classname=\"checks\" name=\"{name}\" time=\"{time:.3}\">{inside}</testcase>\n")
    };
    let count = |state| checks.iter().filter(|check| check.state == state).count();
    let tests = checks.len();
    let errors = count(State::Failed);
    let cases = checks.iter().map(case).collect::<String>();
    let counts = format!(
        "tests=\"{tests}\" failures=\"{}\" errors=\"{errors}\"",
        tests - errors - count(State::Verified) - count(State::Exact)
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"reprove\" {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}
