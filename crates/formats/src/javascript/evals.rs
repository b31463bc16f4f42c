//! Takes modules out of the strings that webpack's development mode hands to `eval`.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// The character that the text after a backslash stands for, and how many bytes spell it.
fn escaped(rest: &str) -> Option<(char, usize)> {
    Some(match rest.chars().next()? {
        'n' => ('\n', 1),
        'r' => ('\r', 1),
        't' => ('\t', 1),
        'b' => ('\x08', 1),
        'f' => ('\x0c', 1),
        'u' => (char::from_u32(u32::from_str_radix(rest.get(1..5)?, 16).ok()?).unwrap_or('\u{fffd}'), 5),
        other => (other, other.len_utf8()),
    })
}

/// The bundle with each such call replaced by its code and padded to the same length; and from each offset of that
/// on, how much further into the bundle the text really is. `None` if there is no such call.
pub(super) fn unquote(bundle: &str) -> Option<(String, Vec<(u32, u32)>)> {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?mR)^eval\((?:__webpack_require__\.ts\()?"(.*//# sourceURL=webpack.*)"\)+;?$"#));
    memchr::memmem::find(bundle.as_bytes(), br"\n//# sourceURL=webpack")?;
    let mut code = String::with_capacity(bundle.len());
    let mut shifts = Vec::new();
    for (call, quoted) in CALL.captures_iter(bundle).filter_map(|found| found.get(0).zip(found.get(1))) {
        code += &bundle[code.len()..call.start()];
        let mut rest = quoted.as_str();
        loop {
            shifts.push((code.len() as u32, (quoted.end() - rest.len() - code.len()) as u32));
            let Some((plain, after)) = rest.split_once('\\') else { break };
            let (letter, length) = escaped(after)?;
            code += plain;
            code.push(letter);
            rest = &after[length..];
        }
        code += rest;
        shifts.push((code.len() as u32, 0));
        // These end the last comment, and are not shown.
        code += &"\r".repeat(call.end() - code.len());
    }
    code += &bundle[code.len()..];
    (!shifts.is_empty()).then_some((code, shifts))
}
