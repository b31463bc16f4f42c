//! Cases at the edges that no branch marks: of classes of characters, of roundings, and of numbers' widths.

use std::collections::BTreeSet;

use super::generate::{INHERITED, ODD_NUMBERS, is_letter};
use super::pattern::SPACES;
use super::run::{BATCH, Run, Stop};
use super::value::Value;

/// Of a case, the parts that are changed.
const PARTS: usize = 16;
const LONGEST_CONTEXT: usize = 40;
const MOST_CONTEXTS: usize = 12;
const CONTEXTS_PER_TEXT: usize = 3;
/// How many texts are replaced whole, and how many numbers.
const WHOLE_TEXTS: usize = 2;
const WHOLE_NUMBERS: usize = 6;
/// How many texts have their words replaced, and how many words of each.
const WORDY_TEXTS: usize = 8;
const WORDS_PER_TEXT: usize = 8;
/// What `replace` and `replaceAll` do not take as it stands.
const REPLACEMENTS: [&str; 2] = ["$$", "$&"];
const MOST_CHARACTERS: usize = 300;
const BLOCK: usize = 512;
/// Past the first 65,536 code points, one in so many is tried.
const ASTRAL_STEP: usize = 61;
/// Often taken for white space, which they are not.
const LIKE_SPACES: [u32; 5] = [0x85, 0x180e, 0x200b, 0x200d, 0x2060];
const MOST_NUMBER_CASES: usize = 3000;
/// Where the ways to round part company.
const HALVES: [f64; 9] = [0.5, 1.5, 2.5, 0.499_999_999_999_999_94, 0.25, 1.0, 2.0, 1.005, 4_503_599_627_370_497.0];
/// Of the integers that a number may be cut to, with and without a sign; and of those that a `Float32Array` holds.
const WIDTHS: [i32; 7] = [7, 8, 15, 16, 24, 31, 32];

fn both_signs(sizes: impl IntoIterator<Item = f64>) -> Vec<f64> {
    sizes.into_iter().flat_map(|size| [size, -size]).collect()
}

fn width_edges() -> Vec<f64> {
    both_signs(WIDTHS.into_iter().flat_map(|bits| [-1.0, 0.0, 1.0].map(|by| 2f64.powi(bits) + by)))
}

/// Guesses at the input that turns an operand into `edge`, if the operand is a multiple of `own` or a sum with it.
fn steered(own: f64, operand: f64, edge: f64) -> Vec<f64> {
    let scaled = own * edge / operand;
    // The operand was itself rounded, which leaves the quotient a little off.
    let tidied = format!("{scaled:.12e}").parse().unwrap_or(scaled);
    let mut guesses = vec![tidied, own + (edge - operand)];
    guesses.dedup();
    guesses
}

/// Characters of one kind tend to be read by the same part of a pattern.
fn kind(unit: u16) -> u8 {
    match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_digit() => b'0',
        Ok(byte) if byte.is_ascii_alphabetic() => b'a',
        Ok(byte) if byte.is_ascii_whitespace() => b' ',
        _ => b'.',
    }
}

fn units(code: u32) -> Vec<u16> {
    match char::from_u32(code) {
        Some(character) => character.encode_utf16(&mut [0; 2]).to_vec(),
        None => vec![code as u16],
    }
}

/// Every code unit, in texts of a length that most functions take.
fn blocks() -> Vec<Value> {
    let codes: Vec<u32> = (0..0x1_0000).chain((0x1_0000..0x2_0000).step_by(ASTRAL_STEP)).collect();
    codes.chunks(BLOCK).map(|block| Value::Text(block.iter().copied().flat_map(units).collect())).collect()
}

/// Each character alone, around a text, and among all the others.
fn as_whole_texts(seeds: &[Value], characters: &[Vec<u16>]) -> Vec<Value> {
    let mut left = WHOLE_TEXTS;
    let mut others = |part: &Value| match part {
        Value::Text(text) if left > 0 && (1..=LONGEST_CONTEXT).contains(&text.len()) => {
            left -= 1;
            let alone = characters.iter().cloned();
            let around = characters.iter().map(|it| [&it[..], &text[..], &it[..]].concat());
            alone.chain(around).map(Value::Text).chain(blocks()).collect()
        }
        _ => Vec::new(),
    };
    seeds.iter().flat_map(|seed| seed.variants(PARTS, &mut others)).collect()
}

/// Each character in the place of one of every kind, after one of every kind.
fn within_texts(seeds: &[Value], characters: &[Vec<u16>]) -> Vec<Value> {
    let mut contexts = BTreeSet::new();
    let mut others = |part: &Value| {
        let mut texts = Vec::new();
        let Value::Text(text) = part else { return texts };
        let enough = MOST_CONTEXTS.min(contexts.len() + CONTEXTS_PER_TEXT);
        for at in 1..text.len().min(LONGEST_CONTEXT) {
            if contexts.len() < enough && contexts.insert((kind(text[at - 1]), kind(text[at]))) {
                let with = |it: &Vec<u16>| Value::Text([&text[..at], &it[..], &text[at + 1..]].concat());
                texts.extend(characters.iter().map(with));
            }
        }
        texts
    };
    seeds.iter().flat_map(|seed| seed.variants(PARTS, &mut others)).collect()
}

/// Each name on a prototype as a text's first word, and as the word after each separator: its own, and the sources'.
fn as_words(seeds: &[Value], known: &[u16]) -> Vec<Value> {
    let mut left = WORDY_TEXTS;
    let mut others = |part: &Value| {
        let mut texts = Vec::new();
        let Value::Text(text) = part else { return texts };
        if left == 0 {
            return texts;
        }
        left -= 1;
        let appended =
            known.iter().take(WORDS_PER_TEXT).map(|separator| ([&text[..], &[*separator]].concat(), &[][..]));
        let mut around: Vec<(Vec<u16>, &[u16])> = appended.collect();
        let mut separators = BTreeSet::new();
        let starts =
            (0..=text.len()).filter(|at| *at == 0 || !is_letter(&text[at - 1]) && separators.insert(text[at - 1]));
        for start in starts.take(WORDS_PER_TEXT) {
            let end = start + text[start..].iter().take_while(|unit| is_letter(unit)).count();
            around.push((text[..start].to_vec(), &text[end..]));
        }
        for name in INHERITED.into_iter().chain(REPLACEMENTS) {
            let name: Vec<u16> = name.encode_utf16().collect();
            texts.extend(around.iter().map(|(before, after)| Value::Text([before, &name[..], after].concat())));
        }
        texts
    };
    seeds.iter().flat_map(|seed| seed.variants(PARTS, &mut others)).collect()
}

impl Run<'_> {
    fn try_all(&mut self, mut cases: Vec<Value>) -> Result<(), Stop> {
        cases.retain(|case| self.signature.holds(case));
        for batch in cases.chunks(BATCH) {
            self.compare(batch, false)?;
            // The verdict is weak by now, and each case that does not finish is slow.
            if self.troubles.unfinished.is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Two classes that differ do so at an end of one of their ranges, or just past it.
    pub(super) fn try_characters(&mut self, seeds: &[Value]) -> Result<(), Stop> {
        let mut codes: BTreeSet<u32> = (0..0x80).chain(LIKE_SPACES).collect();
        codes.extend(SPACES.into_iter().flat_map(|(low, high)| low..=high));
        for (low, high) in self.generator.ranges() {
            if codes.len() < MOST_CHARACTERS {
                codes.extend([low.saturating_sub(1), low, high, high + 1]);
            }
        }
        let words = as_words(seeds, &self.generator.separators());
        let characters: Vec<_> = codes.into_iter().map(units).collect();
        self.try_all([as_whole_texts(seeds, &characters), within_texts(seeds, &characters), words].concat())
    }

    /// Gives each edge as an input, and steers the operand of each rounding and bit operator, on either side, to each.
    pub(super) fn try_numbers(&mut self, seeds: &[Value]) -> Result<(), Stop> {
        let edges = [both_signs(HALVES), width_edges(), ODD_NUMBERS.into()].concat();
        let mut left = WHOLE_NUMBERS;
        let mut as_inputs = |part: &Value| match part {
            Value::Number(_) if left > 0 => {
                left -= 1;
                edges.iter().copied().map(Value::Number).collect()
            }
            _ => Vec::new(),
        };
        let mut cases: Vec<_> = seeds.iter().flat_map(|seed| seed.variants(PARTS, &mut as_inputs)).collect();

        let mut cuts = [self.sides[0].cuts(seeds)?, self.sides[1].cuts(seeds)?].concat();
        cuts.sort_by_key(|cut| !cut.rounded);
        for cut in cuts {
            let Some(seed) = seeds.get(cut.case) else { continue };
            if cases.len() > MOST_NUMBER_CASES {
                break;
            }
            let whole = cut.operand.abs().floor();
            let edges =
                if cut.rounded { both_signs(HALVES.into_iter().chain([whole, whole + 0.5])) } else { width_edges() };
            cases.extend(seed.variants(PARTS, |part| match part {
                Value::Number(own) => {
                    edges.iter().flat_map(|edge| steered(*own, cut.operand, *edge)).map(Value::Number).collect()
                }
                _ => Vec::new(),
            }));
        }
        self.try_all(cases)
    }
}
