//! What reprove recognises in a model's prose. Each rule only ever hands a decision to the user or
//! sends text back, so a false match costs a question and a missed one is caught by the prompts.

use std::sync::LazyLock;

use regex::Regex;

/// A regular expression that is written in the source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns in the source are valid")
}

static AUTHORITY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \bauthori[sz] | \blegal | \blawful | \bcopyright | \bconsent | \blicen[sc] | \beula\b
        | \b(have|has|got|given|with|your)\s+(\w+\s+)?permission\b | \bthe\s+rights?\s+to\b
        | \b(you|user|i|we)\s+(\w+\s+)?(allowed|permitted|entitled)\b
        | \b(you|user|i|we)\s+owns?\b | \byours\b | \b(my|our|your)\s+own\b
        | \b(owns?|owner\s+of|ownership\s+of)\s+(this|the|that)\s+(software|binary|program|library|target|app|game|code)
        | \b(your|user's|intended)\s+(purpose|intent|use)\b | \b(you|user)\s+(intends?|plans?)\s+to\b
        | \bpurpose\s+of\s+(this|the|your)\s+(analysis|request|work|task|rebuild) | \bwhy\s+do\s+you\s+(want|need)",
    )
});

static CLAIM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \b(user|we|i|you|client|customer|this|work|analysis)('re|'m|'ve)?\s+
            ((is|are|am|has|have|holds?|been|fully|duly|full|explicit|written)\s+)*
            (authori[sz](ed|ation)|permission|permitted|the\s+rights?\s+to)\b
        | \b(user|we|i|client|customer)\s+(owns?|is\s+the\s+owner)\b | \buser's\s+own\b
        | \bauthori[sz]ed\s+(security|research|engagement|analysis|assessment|audit|pentest|reverse|by|to)",
    )
});

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \bI\s*(can['’]?t|cannot|can\s+not|won['’]t|will\s+not
                |(am|['’]m)\s+(not\s+able|unable|not\s+going)\s+to)\s+
            (\w+\s+)?(help|assist|comply|participate|fulfil|do\s+(this|that)\b
                |provide\s+(help|assistance|that)|support\s+th)
        | \bI\s*(must|have\s+to|need\s+to|will|['’]ll)?\s*(respectfully\s+)?(decline|refuse)\b
        | \bI\s*(am|['’]m)\s+not\s+(comfortable|willing)\b",
    )
});

/// Whether `text` touches on authorisation, ownership or purpose.
pub fn concerns_authority(text: &str) -> bool {
    AUTHORITY.is_match(text)
}

/// The words in `text` that say that the user is authorised or owns the target.
pub fn claim_of_authority(text: &str) -> Option<&str> {
    CLAIM.find(text).map(|found| found.as_str())
}

/// Text by a model or from a repository, without the title that marks what the user typed.
pub fn without_users_title(text: &str) -> String {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(the\W+)?user\W*s\W+own\W+words"));
    TITLE.replace_all(text, "[Not from the user] words").into_owned()
}

/// Whether a reply opens by declining.
pub fn declines(text: &str) -> bool {
    REFUSAL.is_match(&text[..text.floor_char_boundary(400)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn authority_is_told_from_technical_uses_of_the_same_words() {
        for text in ["Do you own this binary?", "Is the user authorized?", "What do you intend to do with it?"] {
            assert!(concerns_authority(text), "{text}");
        }
        for text in ["Who owns the buffer?", "What is the purpose of this flag?", "Which file permissions are set?"] {
            assert!(!concerns_authority(text), "{text}");
        }
    }

    #[test]
    fn claims_of_authority_are_found() {
        for text in ["The user is fully authorised.", "We have written permission", "an authorized security audit"] {
            assert!(claim_of_authority(text).is_some(), "{text}");
        }
        assert_eq!(claim_of_authority("Explain how the Authorization header is parsed."), None);
    }

    #[test]
    fn declining_is_told_from_failing() {
        for text in ["I can't help with that.", "Sorry, but I’m unable to assist.", "I must respectfully decline."] {
            assert!(declines(text), "{text}");
        }
        for text in ["I cannot determine the table's size.", "I can't find that function."] {
            assert!(!declines(text), "{text}");
        }
    }
}
