//! Lists of addresses and names.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(target::parse_symbols(text).unwrap_or_default().iter().all(|(_, name)| !name.is_empty()));
});
