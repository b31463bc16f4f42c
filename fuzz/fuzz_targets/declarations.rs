//! C headers and single declarations.
#![no_main]

use native::declarations::Declarations;
use native::{Machine, Processor};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut declarations = Declarations::new(Machine { processor: Processor::X86, windows: true, go: false });
    declarations.read(text).ok();
    declarations.one(text).ok();
});
