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
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes[2..].as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)).into_owned(),
    };
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}
