//! Ranking texts by the words that they share with a query: BM25, over the parts of identifiers.

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// Words that agree in this many letters are taken for forms of one word.
const STEM: usize = 6;

/// A score for each text. It is zero where no word is shared.
pub fn rank_by_words(query: &str, texts: &[impl AsRef<str>]) -> Vec<f64> {
    let texts: Vec<Vec<String>> = texts.iter().map(|text| words(text.as_ref())).collect();
    let count = texts.len() as f64;
    let mut scores = vec![0.0; texts.len()];
    let mean = (texts.iter().map(Vec::len).sum::<usize>() as f64 / count).max(1.0);
    for word in words(query).into_iter().collect::<std::collections::BTreeSet<_>>() {
        let uses: Vec<f64> =
            texts.iter().map(|text| text.iter().filter(|other| **other == word).count() as f64).collect();
        let holders = uses.iter().filter(|uses| **uses > 0.0).count() as f64;
        let rarity = ((count - holders + 0.5) / (holders + 0.5)).ln_1p();
        for ((score, uses), text) in scores.iter_mut().zip(uses).zip(&texts) {
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * text.len() as f64 / mean;
            *score += rarity * uses * (SATURATION + 1.0) / (uses + SATURATION * length);
        }
    }
    scores
}

fn words(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().collect();
    let joined = |one: &char, next: &char| {
        one.is_alphanumeric()
            && next.is_alphanumeric()
            && one.is_numeric() == next.is_numeric()
            && !(one.is_lowercase() && next.is_uppercase())
    };
    let stem = |word: &[char]| {
        let word = String::from_iter(word).to_lowercase();
        word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&word).chars().take(STEM).collect()
    };
    letters.chunk_by(joined).filter(|word| word[0].is_alphanumeric()).map(stem).collect()
}
