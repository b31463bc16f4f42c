//! Patterns that are written in the source. A hook compiles them on every start, and uses most of them once.

use std::cell::RefCell;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::syntax;

/// In any case and with free spacing. ASCII classes compile many times sooner.
fn dialect() -> syntax::Config {
    syntax::Config::new().unicode(false).utf8(false).case_insensitive(true).ignore_whitespace(true)
}

/// A pattern that only says whether it matches. It needs no second automaton to find where, and so compiles sooner.
pub(crate) struct Test(DFA, RefCell<Cache>);

impl Test {
    pub(crate) fn new(source: &str) -> Test {
        let automaton = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
        let built = DFA::builder().syntax(dialect()).thompson(automaton).build(source);
        let forward = built.expect("patterns in the source are valid");
        let cache = RefCell::new(forward.create_cache());
        Test(forward, cache)
    }

    pub(crate) fn is_match(&self, text: &[u8]) -> bool {
        let found = self.0.try_search_fwd(&mut self.1.borrow_mut(), &Input::new(text).earliest(true));
        found.expect("with ASCII boundaries and no limit on its cache, a search cannot give up").is_some()
    }
}

/// A prefilter for so many words takes longer to make than it saves.
pub(crate) fn pattern(source: &str) -> Regex {
    let engine = Regex::config().utf8_empty(false).auto_prefilter(false).onepass(false);
    Regex::builder().syntax(dialect()).configure(engine).build(source).expect("patterns in the source are valid")
}

/// Whether a pattern that is used once matches.
pub(crate) fn matches(source: &str, text: &str) -> bool {
    Test::new(source).is_match(text.as_bytes())
}

/// The first match of a pattern, as text. A miss is the usual answer, and is spared the slower compiling.
pub(crate) fn find(source: &str, text: &str) -> Option<String> {
    matches(source, text).then_some(())?;
    pattern(source).find(text).map(|found| String::from_utf8_lossy(&text.as_bytes()[found.range()]).into_owned())
}

/// `text` with `stand_in` for each match, in which `$1` is the first group.
pub(crate) fn replace(pattern: &Regex, text: &[u8], stand_in: &str) -> Vec<u8> {
    let mut done = Vec::with_capacity(text.len());
    let mut from = 0;
    for groups in pattern.captures_iter(text) {
        let Some(found) = groups.get_match() else { continue };
        done.extend_from_slice(&text[from..found.start()]);
        groups.interpolate_bytes_into(text, stand_in.as_bytes(), &mut done);
        from = found.end();
    }
    done.extend_from_slice(&text[from..]);
    done
}
