//! Patterns that are written in the source. A hook compiles them on every start, and uses most of them once.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

/// In any case and with free spacing. ASCII classes compile many times sooner, and a prefilter for so many words takes
/// longer to make than it saves.
pub(crate) fn pattern(source: &str) -> Regex {
    let syntax = syntax::Config::new().unicode(false).utf8(false).case_insensitive(true).ignore_whitespace(true);
    let engine = Regex::config().utf8_empty(false).auto_prefilter(false).onepass(false);
    Regex::builder().syntax(syntax).configure(engine).build(source).expect("patterns in the source are valid")
}

/// The first match of a pattern, as text.
pub(crate) fn find(source: &str, text: &str) -> Option<String> {
    pattern(source).find(text).map(|found| String::from_utf8_lossy(&text.as_bytes()[found.range()]).into_owned())
}

/// `text` with `stand_in` for each match, in which `$1` is the first group.
pub(crate) fn replace(pattern: &Regex, text: &[u8], stand_in: &str) -> Vec<u8> {
    let (mut done, mut from) = (Vec::with_capacity(text.len()), 0);
    for groups in pattern.captures_iter(text) {
        let Some(found) = groups.get_match() else { continue };
        done.extend_from_slice(&text[from..found.start()]);
        groups.interpolate_bytes_into(text, stand_in.as_bytes(), &mut done);
        from = found.end();
    }
    done.extend_from_slice(&text[from..]);
    done
}
