//! Text from a target or a model, with nothing left in it that a terminal or a reader could be fooled by.

/// Whether `character` could move the cursor, start an escape sequence, reorder text or hide in it.
fn deceives(character: char) -> bool {
    (character.is_control() && character != '\n' && character != '\t')
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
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
    escape(json, |character| format!("\\u{:04x}", u32::from(character)))
}
