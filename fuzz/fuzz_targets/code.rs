//! The instruction decoders and the search for functions. The first byte picks the processor.
#![no_main]

const PROCESSORS: [&str; 8] = ["x86-16", "x86", "x86-64", "aarch64", "arm", "thumb", "mips", "powerpc"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, code)) = bytes.split_first() else { return };
    let load = native::Load { processor: PROCESSORS[usize::from(choice % 8)].parse().ok(), base: Some(0x1000.into()) };
    native::index("sample", code.to_vec(), load, &mut |_| None, &mut |_| {}).ok();
});
