//! Text from a target or a model, with nothing left in it that a terminal or a reader could be fooled by.

/// Whether `character` could move the cursor, start an escape sequence, reorder text or hide in it.
fn deceives(character: char) -> bool {
    (character.is_control() && character != '\n' && character != '\t')
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(character, '\u{ad}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{3164}' | '\u{ffa0}')
        || matches!(character, '\u{e0000}'..='\u{e01ef}')
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        // A carriage return that ends a line overwrites nothing, and a diff needs it.
        if deceives(character) && !text[at..].starts_with("\r\n") {
            safe.push_str(&spell(character))
        } else {
            safe.push(character)
        }
    }
    safe
}

/// `text` with such characters spelled out.
pub fn harmless(text: &str) -> String {
    escape(text, |character| character.escape_default().to_string())
}

/// The same JSON value, with such characters as JSON escapes.
pub fn harmless_json(json: &str) -> String {
    escape(json, |character| character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect())
}

/// As [`harmless`], for code. Joiners and variation selectors shape words and emoji, but make two names look like one.
pub(super) fn harmless_code(code: &str) -> String {
    let spell = |character: char| match character {
        '\u{200c}' | '\u{200d}' | '\u{34f}' | '\u{fe00}'..='\u{fe0f}' => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    if code.is_ascii() { harmless(code) } else { harmless(code).chars().map(spell).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_show_and_json_keeps_its_value() {
        let text = "a\u{e0041}\u{200d}\u{3164}";
        assert_eq!(harmless_code(text), r"a\u{e0041}\u{200d}\u{3164}");
        let json = harmless_json(&serde_json::json!(text).to_string());
        assert!(!json.contains('\u{e0041}'));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
