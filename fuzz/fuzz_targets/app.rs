//! Archives, scripts, pages, source maps and bytecode: indexed, and then shown.
#![no_main]

use std::collections::BTreeMap;

use target::formats::{Format, HEAD_BYTES, HostFile, Reader, Tree};

fn read(name: &str, bytes: &[u8]) -> Option<()> {
    let format = Format::of(name, &bytes[..bytes.len().min(HEAD_BYTES)]);
    let file = HostFile { path: name.into(), size: bytes.len() as u64, format, executable: false };
let bytes = bytes.to_vec();
    let mut reader = Reader::new(Tree::new(vec![file], Box::new(move |_| Ok(bytes.clone()))), name).ok()?;
    reader.carried().ok();
    reader.inside(name).ok();
    let code = reader.index(false, &BTreeMap::new(), &mut |_| {}).ok()?.code;
    for function in code.functions.iter().filter(|function| function.file.is_some()).take(8) {
        reader.source(&code.files, function).ok();
    }
    reader.text(name).ok().map(drop)
}

libfuzzer_sys::fuzz_target!(
    // The reader reports a parser's panic as a damaged file. Without libFuzzer's hook, only one that escapes is a crash.
    init: drop(std::panic::take_hook()),
    |bytes: &[u8]| {
        // Binary formats are known by their first bytes, and text by its name.
        let name = match bytes {
            [b'<', ..] => "sample.html",
            [2, 0, 12, 0, ..] => "resources.arsc",
            [_, _, b'\r', b'\n', ..] => "sample.pyc",
            _ => "sample.js",
        };
        read(name, bytes);
    }
);
