//! Finds what may not cross: code, addresses, and names or long strings taken from the original.
//!
//! It catches copying, not paraphrase. Names and strings are looked for in the file's raw bytes, so
//! the same rules hold for every format.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use miette::{IntoDiagnostic, Result};
use regex::Regex;
use tools::Context;

use crate::probe;
use crate::wording::pattern;

/// A run of this many bytes that the original also holds was copied from it.
const LONG_STRING: usize = 32;
/// Shorter names turn up by chance in any binary.
const SHORTEST_NAME: usize = 5;
/// Smaller numbers are far more often sizes and masks.
const LOWEST_ADDRESS: u64 = 0x400;
const SECTIONS: [&str; 5] = ["behaviou?r", "inputs", "outputs", "edge cases", "unknowns"];

pub static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9_]+"));
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^((FUN|DAT|LAB|PTR|sub|loc|off|unk|local|func|fcn)_(0x)?[0-9a-fA-F]{2,} | param_\d+
        | [a-z]{0,3}(Var|Stack)_?\d[0-9a-f]*|(undefined|unku?int|CONCAT|[SZ]EXT)\d+)$",
    )
});
static STANDARD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(u?int(\d+|ptr)_t|s?size_t|u?int\d+|float\d+|_Nullable|function_\d+)$"));
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^\s*(```|~~~) | ^\s*\#\s*(include|define)\b | [{]\s*$ | ^\s*[}] | \bgoto\s+\w+; | \w->\w
        | \b(if|while|for|switch)\s*\(.*\)\s*([{]|\w.*;) | \breturn\s+[\w\[\]]+(\s*[-+*/%&|^<>]+\s*[\w()]+)*;\s*(`|$)
        | [\w\]]\s*(\+|-|\*|/|%|&|\||\^|<<|>>)=\s*[\w(] | \w(\+\+|--)\s*[;)\]]
        | ^\s*(\[\w+\]\s*)?[\w\s*\[\]]{1,30}=[^=]+;\s*$
        | (?i:\b([re][abcd]x|[re][sd]i|[re][sb]p|[xyz]mm\d+)\b)
        | (?i:\b(mov\w*|lea|cmp|xor|imul|sh[lr]|ldr\w*|str[bh]?|add|sub)\s+[rwx]\d{1,2}[dwb]?\s*,)",
    )
});

pub struct Filter {
    originals: Vec<Vec<u8>>,
    functions: HashSet<String>,
    starts: HashSet<u64>,
    mapped: Vec<Range<u64>>,
    allowed: Vec<String>,
}

/// What some texts have in common with the original.
#[derive(Default)]
struct Shared<'a> {
    words: HashSet<&'a [u8]>,
    runs: HashSet<&'a [u8]>,
}

impl Filter {
    pub fn new<'a>(context: &Context, files: impl Iterator<Item = &'a String>, allowed: &[String]) -> Result<Filter> {
        let mut filter = Filter {
            originals: Vec::new(),
            functions: HashSet::new(),
            starts: HashSet::new(),
            mapped: Vec::new(),
            allowed: allowed.into(),
        };
        for file in files {
            let path = context.target(file)?;
            let bytes = std::fs::read(&path).into_diagnostic()?;
            let format = target::format_of(&path);
            // An archive's bytes are compressed, so its members' are what must not be copied.
            if let Some(app) = format.is_archive().then(|| context.open_app(file)).transpose()?.flatten() {
                filter
                    .originals
                    .extend(app.hashes()?.keys().map(|member| app.bytes(member)).collect::<Result<Vec<_>>>()?);
            } else if let Some(layout) =
                (!format.is_script()).then(|| probe::layout(context, file)).transpose()?.flatten()
            {
                filter.starts.extend(layout.symbols.iter().map(|(_, address)| address));
                filter.functions.extend(layout.symbols.into_iter().map(|(name, _)| name));
                filter.mapped.extend(layout.mapped);
            }
            filter.originals.push(bytes);
        }
        filter.allowed.sort_by_key(|name| std::cmp::Reverse(name.len()));
        Ok(filter)
    }

    /// The addresses, names and long strings of the original that are in `text`.
    pub fn leaks(&self, text: &str) -> Vec<String> {
        self.leaks_of_each(&[text]).concat()
    }

    /// As [`Self::leaks`], with one pass over the original for all of `texts`.
    pub fn leaks_of_each(&self, texts: &[&str]) -> Vec<Vec<String>> {
        let texts: Vec<String> = texts.iter().map(|text| self.without_allowed(text)).collect();
        let shared = self.shared_with(&texts);
        texts.iter().map(|text| self.leaks_among(text, &shared)).collect()
    }

    fn shared_with<'a>(&self, texts: &'a [String]) -> Shared<'a> {
        let words: HashSet<&[u8]> = texts.iter().flat_map(|text| long_words(text.as_bytes())).collect();
        let runs: HashSet<&[u8]> = texts.iter().flat_map(|text| long_runs(text.as_bytes())).collect();
        let mut shared = Shared::default();
        for original in &self.originals {
            // Without its zero bytes, UTF-16 text reads as ASCII.
            let narrowed: Vec<u8> = original.iter().copied().filter(|byte| *byte != 0).collect();
            shared.runs.extend(long_runs(&narrowed).filter_map(|run| runs.get(run)));
            shared.words.extend(long_words(original).filter_map(|word| words.get(word)));
        }
        // Rules and padding are in any text, and say nothing.
        shared.runs.retain(|run| is_varied(run));
        shared
    }

    fn leaks_among(&self, text: &str, shared: &Shared) -> Vec<String> {
        let mut leaks = BTreeSet::new();
        for found in WORD.find_iter(text) {
            let word = found.as_str();
            let before = &text[..found.start()];
            let after = &text[found.end()..];
            let as_code = after.starts_with('(') || (before.ends_with('`') && after.starts_with('`'));
            let is_function = word != "main" && self.functions.contains(word) && (as_code || is_identifier(word));
            let is_shared = shared.words.contains(word.as_bytes()) && is_identifier(word) && !STANDARD.is_match(word);
            if GENERATED.is_match(word) {
                leaks.insert(format!("{word} is a name from pseudocode"));
            } else if self.is_address(word) {
                leaks.insert(format!(
                    "{word} is an address in the original; if you mean a number, write it in decimal or as a sum"
                ));
            } else if is_function || is_shared {
                leaks.insert(format!("{word} is a name from the original"));
            }
        }
        let runs = text.as_bytes().windows(LONG_STRING).enumerate();
        let copied: Vec<usize> = runs.filter(|(_, run)| shared.runs.contains(run)).map(|(at, _)| at).collect();
        for run in copied.chunk_by(|one, next| one + 1 == *next) {
            let string = String::from_utf8_lossy(&text.as_bytes()[run[0]..run[run.len() - 1] + LONG_STRING]);
            leaks.insert(format!("{string:?} is a string from the original"));
        }
        leaks.into_iter().collect()
    }

    /// An allowed name is taken out only where it stands whole: `crc32` does not allow `crc32_z`.
    fn without_allowed(&self, text: &str) -> String {
        let in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
        self.allowed.iter().filter(|name| !name.is_empty()).fold(text.to_owned(), |text, name| {
            let mut kept = String::new();
            let mut from = 0;
            for (at, _) in text.match_indices(name.as_str()) {
                let end = at + name.len();
                let joined = (name.starts_with(in_word) && text[..at].ends_with(in_word))
                    || (name.ends_with(in_word) && text[end..].starts_with(in_word));
                if !joined {
                    kept += &text[from..at];
                    kept.push('\n');
                    from = end;
                }
            }
            kept + &text[from..]
        })
    }

    pub fn is_address(&self, word: &str) -> bool {
        let word = word.to_ascii_lowercase();
        let padded = word.len() >= 8 && word.starts_with("00");
        let marked = word
            .strip_prefix("0x")
            .or(word.strip_suffix('h').filter(|_| word.starts_with(|first: char| first.is_ascii_digit())))
            .or(padded.then_some(&word));
        let is_round = |number: u64| number.is_power_of_two() || number.wrapping_add(1).is_power_of_two();
        match marked.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            Some(number) if number < LOWEST_ADDRESS => false,
            Some(number) => {
                self.starts.contains(&number)
                    || (!is_round(number) && self.mapped.iter().any(|range| range.contains(&number)))
            }
            // Written without a mark, only the very start of a function is taken for an address.
            None if !word.contains(|digit: char| digit.is_ascii_digit()) => false,
            None => word.parse().or_else(|_| u64::from_str_radix(&word, 16)).is_ok_and(|number| {
                number >= 10 * LOWEST_ADDRESS && !is_round(number) && self.starts.contains(&number)
            }),
        }
    }
}

/// Whether `word` is written as programmers write names, and prose does not.
fn is_identifier(word: &str) -> bool {
    let humped = word.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    !word.starts_with(|first: char| first.is_ascii_digit())
        && word.contains(|letter: char| letter.is_ascii_alphabetic())
        && (humped || word.contains(|mark: char| mark == '_' || mark.is_ascii_digit()))
}

fn long_words(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').filter(|word| word.len() >= SHORTEST_NAME)
}

/// Every stretch of [`LONG_STRING`] bytes with no control character in it.
fn long_runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte < b' ').flat_map(|line| line.windows(LONG_STRING))
}

fn is_varied(run: &[u8]) -> bool {
    run.iter().collect::<HashSet<_>>().len() >= 8
}

/// The lines of `text` that read as code.
pub fn code(text: &str) -> Vec<String> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| CODE.is_match(line));
    lines.map(|(number, line)| format!("line {number} reads as code; say it in prose: {:.80}", line.trim())).collect()
}

/// What `text` lacks of a specification's form: its sections, and a label on each claim.
pub fn shape(text: &str) -> Vec<String> {
    static LABELLED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^\s*([-*+]|\d+[.)])?\s*[*_]*\[(observation|inference|unknown)\]"));
    static ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([-*+]|\d+[.)])\s"));
    let missing = SECTIONS.iter().filter(|title| !pattern(&format!(r"(?im)^#+\s*{title}\b")).is_match(text));
    let mut problems: Vec<String> =
        missing.map(|title| format!("it has no heading \"{}\"", title.replace('?', ""))).collect();
    let mut opens = true;
    for (number, line) in (1..).zip(text.lines()) {
        let is_frame = line.trim().is_empty() || line.starts_with(['#', '|']);
        // An indented line belongs to the claim above it.
        let is_claim = !is_frame && !line.starts_with([' ', '\t']) && (opens || ITEM.is_match(line));
        if is_claim && !LABELLED.is_match(line) {
            problems.push(format!("line {number} must begin with [observation], [inference] or [unknown]"));
        }
        opens = is_frame;
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;

    const MESSAGE: &str = "the checksum of this block is not what its header says";

    fn filter(allowed: &[&str]) -> Filter {
        let wide: Vec<u8> = "every window is too small for that stream".bytes().flat_map(|byte| [byte, 0]).collect();
        Filter {
            originals: vec![[b"\0mix_block\0mix_block_z\0uint32_t\0", MESSAGE.as_bytes(), b"\0\x01", &wide].concat()],
            functions: ["compress".to_owned()].into(),
            starts: [0x3a40].into(),
            mapped: vec![0..0x2000, 0x3000..0x20000],
            allowed: allowed.iter().map(|name| (*name).to_owned()).collect(),
        }
    }

    #[test]
    fn what_is_taken_from_the_original_is_found_wherever_it_stands() {
        let filler = "[inference] It can compress each uint32_t, größer als 0xffff or 65521, into 0x10000 parts. ";
        assert_eq!(filter(&[]).leaks(filler), [""; 0]);
        let taken = [
            "mix_block",
            "`compress`",
            "0x3A44",
            "00003a44",
            "14912",
            "FUN_00103a40",
            "uVar3",
            &MESSAGE[4..40],
            "window is too small for that stream",
        ];
        for (leak, (at, _)) in taken.iter().flat_map(|leak| filler.match_indices(' ').map(move |space| (leak, space))) {
            let text = format!("{} {leak}{}", &filler[..at], &filler[at..]);
            assert_eq!(filter(&[]).leaks(&text).len(), 1, "{text}");
        }
    }

    #[test]
    fn an_allowed_name_allows_only_itself() {
        let leaks =
            filter(&["mix_block", MESSAGE]).leaks(&format!("mix_block calls mix_block_z, then says {MESSAGE}."));
        assert_eq!(leaks, ["mix_block_z is a name from the original"]);
    }

    #[test]
    fn code_is_told_from_prose() {
        for line in [
            "```c",
            "a += b[i]",
            "if (n > 3) return 0;",
            "[inference] sum = sum % 7;",
            "mov eax, 1",
            "p->next",
            "ldr x0, [x1]",
        ] {
            assert_eq!(code(line).len(), 1, "{line}");
        }
        for line in [
            "- [inference] If n = 0 (no input), return 1; otherwise add 2.",
            "Let b be (a + 1) mod 7.",
            "Pad with ==, or use --wrap=COLS.",
        ] {
            assert_eq!(code(line), [""; 0]);
        }
    }

    #[test]
    fn each_claim_needs_a_label() {
        let text = "# Behavior\n[observation] A\nand more.\n\n## Inputs\n- [inference] B\n  - detail\n- C\n## \
            Outputs\n| a |\n## Edge cases\n";
        assert_eq!(
            shape(text),
            ["it has no heading \"unknowns\"", "line 8 must begin with [observation], [inference] or [unknown]"]
        );
    }
}
