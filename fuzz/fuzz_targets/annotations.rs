//! Files of annotations. What parses must come back unchanged from its own text.
#![no_main]

use target::{Notebook, parse_annotations};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok((sha256, annotations)) = parse_annotations("sample", text) else { return };
    let written = Notebook::text("sample", &sha256, annotations.clone()).expect("annotations can be written");
    let (_, again) = parse_annotations("written", &written).expect("written annotations parse");
    assert!(again == annotations || written.contains("\\r"));
});
