//! From C and C++ text to an object, and what the text says about the original.

mod assembly;
pub(crate) mod command;
pub(crate) mod comments;
pub(crate) mod compiler;
pub(crate) mod gather;
pub(crate) mod map;
mod tokens;

/// Source text, however it was saved: without a byte-order mark, and with plain line endings.
fn decode(bytes: &[u8]) -> String {
    let text = host::lossy_text(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }
}
