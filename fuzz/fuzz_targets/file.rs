//! ELF, PE, Mach-O, object and DOS files, with their unwind tables, DWARF, and Go, Objective-C and C++ tables.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    native::index("sample", bytes.to_vec(), native::Load::default(), &mut |_| None, &mut |_| {}).ok();
});
