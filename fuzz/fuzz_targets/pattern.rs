//! What `search` is asked to look for.
#![no_main]

use target::{Pattern, Processor};

libfuzzer_sys::fuzz_target!(|text: &str| {
    Pattern::bytes(text).ok();
    Pattern::number(text, Processor::Mips).ok();
});
