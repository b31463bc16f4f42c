//! The WebAssembly modules that a script holds, in base 64 or as an array of numbers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::bytes::Regex;

/// Each with a name for it as a member, and its offset in the script.
pub(crate) fn embedded_wasm(script: &[u8]) -> Vec<(String, usize, Vec<u8>)> {
    let has = |mark: &[u8]| memchr::memmem::find(script, mark).is_some();
    if !has(b"AGFzbQE") && !has(b"97,115,109") && !has(b"97, 115, 109") {
        return Vec::new();
    }
    let forms = Regex::new(r"(?-u)AGFzbQE[A-Za-z0-9+/]*|\[\s*0,\s*97,\s*115,\s*109,[\d,\s]*");
    let forms = forms.unwrap_or_else(|error| unreachable!("{error}"));
    let decoded = |text: &[u8]| match text {
        [b'[', numbers @ ..] => {
            let numbers = str::from_utf8(numbers).ok()?.split(',').map(str::trim).filter(|number| !number.is_empty());
            numbers.map(|number| number.parse().ok()).collect()
        }
        _ => STANDARD_NO_PAD.decode(text).ok(),
    };
    let modules = forms.find_iter(script).filter_map(|found| Some((found.start(), decoded(found.as_bytes())?)));
    modules.zip(1..).map(|((at, module), number)| (format!("embedded-{number}.wasm"), at, module)).collect()
}
