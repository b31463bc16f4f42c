//! Separate DWARF and PDB files, for the program whose path is in `FUZZ_PROGRAM`.
#![no_main]

use std::sync::LazyLock;

static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
    std::fs::read(std::env::var("FUZZ_PROGRAM").expect("set FUZZ_PROGRAM")).expect("read FUZZ_PROGRAM")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    native::index("sample", PROGRAM.clone(), native::Load::default(), &mut |_| Some(bytes.to_vec()), &mut |_| {}).ok();
});
