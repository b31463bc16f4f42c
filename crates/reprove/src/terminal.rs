//! What reaches the terminal: messages, a progress line, and no control character from a target or a model.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

const ERASE_LINE: &str = "\r\x1b[K";

static PROGRESS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Whether `character` could move the cursor, start an escape sequence, reorder text or hide in it.
fn deceives(character: char) -> bool {
    (character.is_control() && character != '\n' && character != '\t')
        || matches!(
            character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
        )
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if deceives(character) { safe.push_str(&spell(character)) } else { safe.push(character) }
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

/// Writes a message to stderr. If stderr is gone there is nobody left to tell.
pub fn note(message: &str) {
    clear_progress();
    let _ = writeln!(std::io::stderr(), "{}", harmless(message.trim_end()));
}

/// Shows `message` in place of the previous one, when stderr is a terminal.
pub fn progress(message: &str) {
    let mut stderr = std::io::stderr().lock();
    if stderr.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb") {
        let line = harmless(message).replace(['\n', '\t'], " ");
        // With wrapping off, a long message stays on the one line that is erased later.
        let _ = write!(stderr, "{ERASE_LINE}\x1b[?7l{line}\x1b[?7h");
        PROGRESS_SHOWN.store(true, Ordering::Relaxed);
    }
}

pub fn clear_progress() {
    if PROGRESS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(std::io::stderr(), "{ERASE_LINE}");
    }
}
