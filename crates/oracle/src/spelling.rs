//! Naming the word that a misspelt one was meant to be.

/// `; did you mean NAME?`, or nothing if no known name is close.
pub(crate) fn suggestion(word: &str, known: &[impl AsRef<str>]) -> String {
    let distance = |name: &&str| strsim::damerau_levenshtein(&word.to_lowercase(), &name.to_lowercase());
    let nearest = known.iter().map(AsRef::as_ref).min_by_key(distance);
    nearest.filter(|name| distance(name) <= 2).map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}
