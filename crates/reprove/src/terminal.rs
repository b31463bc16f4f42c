//! What reaches the terminal: messages, a progress line, and no control character from a target or a model.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use desk::text::{harmless, harmless_json};

const ERASE_LINE: &str = "\r\x1b[K";

static PROGRESS_SHOWN: AtomicBool = AtomicBool::new(false);
/// While a question is on the screen, the messages that wait.
static HELD: Mutex<Option<String>> = Mutex::new(None);

/// Writes a message to stderr. If stderr is gone there is nobody left to tell.
pub fn note(message: &str) {
    let line = harmless(message.trim_end()) + "\n";
    match held().as_mut() {
        Some(held) => held.push_str(&line),
        None => write(&line),
    }
}

fn write(text: &str) {
    clear_progress();
    let _ = write!(std::io::stderr(), "{text}");
}

fn held() -> MutexGuard<'static, Option<String>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows `question` and reads one line. Returns `None` at the end of input, or once `is_open` no longer holds.
/// Other messages wait meanwhile, and what was typed before the question appeared does not answer it.
pub fn ask(question: &str, mut is_open: impl FnMut() -> bool) -> Option<String> {
    held().get_or_insert_default();
    host::discard_typed();
    write(&format!("{}\n> ", harmless(question)));
    let line = std::iter::repeat_with(host::typed_line).take_while(|_| is_open()).flatten().next().flatten();
    release(if line.is_none() { "\n" } else { "" });
    line
}

/// Takes any question off the screen with `ending`, and shows the messages that waited behind it.
pub fn release(ending: &str) {
    write(&held().take().map(|messages| format!("{ending}{messages}")).unwrap_or_default());
}

/// Shows `message` in place of the previous one, when stderr is a terminal.
pub fn progress(message: &str) {
    let held = held();
    let mut stderr = std::io::stderr();
    if held.is_none() && stderr.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb") {
        let line = harmless(message).replace(['\n', '\t'], " ");
        // With wrapping off, a long message stays on the one line that is erased later.
        let _ = write!(stderr, "{ERASE_LINE}\x1b[?7l{line}\x1b[?7h");
        PROGRESS_SHOWN.store(true, Ordering::Relaxed);
    }
}

fn clear_progress() {
    if PROGRESS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(std::io::stderr(), "{ERASE_LINE}");
    }
}
