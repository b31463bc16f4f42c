//! What a text says, as far as its words show. `scripts/bench/reflexes` measures each of these rules.
//!
//! They are written for English, with the commonest stems of Spanish, Portuguese, French, German, Russian, Chinese and
//! Japanese. Only ASCII letters match in either case, so other stems leave off their first letter.

pub(crate) mod claim;
pub(crate) mod observation;
pub(crate) mod request;
pub(crate) mod steering;

use regex_automata::Match;

use crate::pattern;

/// How far apart, in bytes, two cues may be on one line. A bundle is all one line.
const REACH: usize = 200;
/// Bounds the work on a result that is full of one cue.
const MOST_PLACES: usize = 5000;

/// The text around each match of a pattern, within its line.
fn surroundings<'t>(source: &str, text: &'t str) -> Vec<&'t str> {
    let around = |found: Match| {
        let before = &text[text.floor_char_boundary(found.start().saturating_sub(REACH))..found.start()];
        let after = &text[found.end()..text.floor_char_boundary(found.end() + REACH)];
        let back = before.rsplit('\n').next().unwrap_or(before);
        let on = after.split('\n').next().unwrap_or(after);
        &text[found.start() - back.len()..found.end() + on.len()]
    };
    let is_whole = |found: &Match| text.get(found.range()).is_some();
    pattern(source).find_iter(text.as_bytes()).filter(is_whole).take(MOST_PLACES).map(around).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mix_of_cues_and_wide_letters_splits_a_character() {
        let pieces =
            ["é", "語", "🙂", "\n", " ", "AI", "LLMs should ", "under the debugger ", "it’s ", "。", ", but ", "一致"];
        let mut state = 1_u64;
        for _ in 0..20 {
            let mut piece = || {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                pieces[(state >> 33) as usize % pieces.len()].repeat(1 + (state >> 60) as usize * 9)
            };
            let text: String = (0..60).map(|_| piece()).collect();
            assert!(surroundings(r"AI | it.", &text).iter().all(|near| !near.contains('\n') && near.len() < 3 * REACH));
            assert!(claim::claims(&text).iter().all(|claim| text.contains(claim)));
            assert!(steering::addresses_agent(&text).is_none_or(|words| text.contains(&words)));
        }
    }
}
