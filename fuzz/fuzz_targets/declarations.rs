//! C headers and single declarations, as annotations and checks read them.
#![no_main]

use cdecl::{Platform, Purpose};
use native::declarations::Declarations;
use native::{Machine, Processor};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut annotations = Declarations::new(Machine { processor: Processor::X86, windows: true, go: false });
    annotations.read(text).ok();
    annotations.one(text).ok();

    // What follows a form feed is the file that every #include finds.
    let (header, included) = text.split_once('\x0c').unwrap_or((text, ""));
    let mut known = cdecl::Declarations::new(Platform::X86_64_LINUX, Purpose::Check);
    known.read_file("a.h", header, &|_| Some(included.to_owned())).ok();
    for symbol in &known.symbols {
        let size = known.layout(&symbol.declared.kind).map_or(0, |layout| layout.size);
        assert!(known.path_at(&symbol.declared.kind, size).is_none());
        known.path_at(&symbol.declared.kind, size / 2);
    }
});
