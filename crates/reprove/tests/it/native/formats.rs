//! Every format and processor.

use super::{build, column, names, source, workshop};
use crate::bench::assert_contains;

#[track_caller]
fn reads_the_shop(target: &str, format: &str, processor: &str) {
    let bench = workshop();
    let library = build(&bench, "shop.c", target);
    let overview = bench.json(&["inspect", &library], 0);
    assert_eq!((overview["format"].as_str(), overview["processor"].as_str()), (Some(format), Some(processor)));
    // Six exported functions; two that only calls lead to, and two that only a table in data does.
    assert_eq!(names(&bench, &library).len(), 10, "{target}");
    for file in [library, format!("{target}.o")] {
        let text = source(&bench, &file, &["receipt", "choose", "taxed", "dispatch"]);
        for part in ["printf(\"you owe %d coins\\n\",iVar1)", "total(param_1,7)", "case 6:", "1.175", "(**(code **)"] {
            assert_contains(&text, part);
        }
    }
}

#[test]
fn elf_on_each_processor() {
    reads_the_shop("x86_64-linux-gnu", "elf", "x86-64");
    reads_the_shop("i686-linux-gnu", "elf", "x86");
    reads_the_shop("aarch64-linux-gnu", "elf", "aarch64");
    reads_the_shop("armv7a-linux-gnueabihf", "elf", "arm");
    reads_the_shop("thumbv7a-linux-gnueabihf", "elf", "arm");
}

#[test]
fn pe_and_coff_on_each_processor() {
    reads_the_shop("x86_64-pc-windows-msvc", "pe", "x86-64");
    reads_the_shop("i686-pc-windows-msvc", "pe", "x86");
    reads_the_shop("aarch64-pc-windows-msvc", "pe", "aarch64");
}

#[test]
fn mach_o_on_each_processor() {
    reads_the_shop("x86_64-apple-macos11", "mach-o", "x86-64");
    reads_the_shop("arm64-apple-macos11", "mach-o", "aarch64");
}

#[test]
fn a_universal_binary_shows_the_program_that_is_chosen() {
    let bench = workshop();
    let parts = ["x86_64-apple-macos11", "arm64-apple-macos11"].map(|target| build(&bench, "shop.c", target));
    bench.shell(&format!("$(llvm-config --bindir)/llvm-lipo -create {} -output both", parts.join(" ")));
    assert_contains(&bench.json(&["inspect", "both"], 0)["limitations"], "x86-64 program of x86-64, aarch64");
    bench.json(&["annotate", "both", "--processor", "aarch64"], 0);
    assert_eq!(source(&bench, "both", &["receipt"]), source(&bench, &parts[1], &["receipt"]));
    assert_contains(bench.json(&["annotate", "both", "--processor", "mips"], 2), "has no program for mips");
}

#[test]
fn raw_images_decompile_at_the_base_that_is_given() {
    let bench = workshop();
    bench.write("raw.c", "int first(void) { return 1; } int second(int a, int b) { return (a ^ 0x1234) + b; }");
    for (target, processor) in
        [("thumbv7m-none-eabi", "thumb"), ("mips-linux-gnu", "mips"), ("powerpc-linux-gnu", "powerpc")]
    {
        let offset = bench.shell(&format!(
            "clang -O2 -fno-pic --target={target} -c raw.c; llvm-objcopy -O binary -j .text raw.o {processor}; llvm-nm raw.o | grep second"
        ));
        let address = format!("{:#x}", 0x8000 + u64::from_str_radix(&offset[..8], 16).unwrap());
        assert_eq!(bench.json(&["inspect", processor], 2)["error"]["code"], "unknown_format");
        bench.json(&["annotate", processor, "--base", "0x8000", "--processor", processor], 0);
        assert_contains(source(&bench, processor, &[&address]), "(param_1 ^ 0x1234) + param_2");
    }
}

#[test]
fn dos_programs_decompile() {
    let bench = workshop();
    // call +5; mov ax, 0x4c00; int 0x21; then: mov ax, bx; add ax, 0x1234; ret
    let code = b"\xe8\x05\x00\xb8\x00\x4c\xcd\x21\x89\xd8\x05\x34\x12\xc3";
    let mut header = *b"MZ\x2e\0\x01\0\0\0\x02\0\0\0\xff\xff\0\0\0\0\0\0\0\0\0\0\x1c\0\0\0\0\0\0\0";
    header[2] = (header.len() + code.len()) as u8;
    bench.write("tiny.com", code);
    bench.write("tiny.exe", [&header[..], code].concat());
    for (file, helper) in [("tiny.com", "sub_10108"), ("tiny.exe", "sub_10008")] {
        assert_eq!(names(&bench, file), ["entry", helper]);
        assert_contains(source(&bench, file, &[helper]), "return param_1 + 0x1234;");
    }
}

#[test]
fn functions_are_found_without_symbols_or_unwind_tables() {
    let bench = workshop();
    let library = "/usr/lib/x86_64-linux-gnu/liblua5.4.so.0";
    bench.shell(&format!(
        "objcopy -R .note.gnu.build-id -R .gnu_debuglink -R .eh_frame -R .eh_frame_hdr {library} bare.so"
    ));
    let starts = |file| column(&bench.json(&["functions", file, "--limit", "0"], 0)["functions"], "address");
    assert_eq!(bench.json(&["inspect", library], 0)["debug_information"], "separate DWARF");
    assert!(bench.json(&["inspect", "bare.so"], 0)["debug_information"].is_null());
    let truth = starts(library);
    let found = starts("bare.so");
    let right = found.iter().filter(|start| truth.contains(start)).count();
    assert!(
        truth.len() > 600 && 100 * right >= 95 * truth.len().max(found.len()),
        "{right} of {}, {}",
        truth.len(),
        found.len()
    );
}

#[test]
fn packed_relocations_are_read_as_plain_ones_are() {
    let bench = workshop();
    bench.write(
        "packed.c",
        r#"char *getenv(const char *); extern int outside[];
        const char *const names[] = {"alpha-name", "beta-name", "c", "d", "e", "f", "g", "h", "i", "j"};
        void *const mixed[] = {getenv, outside + 1, outside + 5};
        const char *second(void) { return *(const char *const volatile *)&names[1]; }
        void *lookup(void) { return getenv; }"#,
    );
    for target in ["x86_64-linux-android", "aarch64-linux-android", "armv7a-linux-androideabi"] {
        let read = |packing: &str| {
            let cc = format!("clang -O2 -fPIC --target={target} -c packed.c");
            bench.shell(&format!(
                "{cc}; ld.lld -shared -s -Bsymbolic --section-start=.rodata=0x10000 {packing} packed.o -o packed.so"
            ));
            let references = bench.json(&["xrefs", "packed.so", "getenv"], 0)["total"].as_u64().unwrap();
            (source(&bench, "packed.so", &["second", "lookup"]), references)
        };
        let plain = read("");
        assert!(!plain.0.contains("return 0") && plain.0.contains("getenv") && plain.1 > 0, "{plain:?}");
        assert_eq!(read("--pack-dyn-relocs=android"), plain, "{target}");
        assert_eq!(read("--pack-dyn-relocs=android+relr --use-android-relr-tags"), plain, "{target}");
    }
}

#[test]
fn a_forwarded_export_is_named() {
    let bench = workshop();
    bench.write("own.c", "int own(void) { return 1; }");
    bench.write("own.def", "EXPORTS\nown\nnap = KERNEL32.Sleep\n");
    bench.shell("x86_64-w64-mingw32-gcc -shared -s own.c own.def -o own.dll");
    assert_contains(&bench.json(&["inspect", "own.dll"], 0)["limitations"], "nap is KERNEL32.Sleep");
}

#[test]
fn a_catch_block_that_is_left_out_is_noted() {
    let bench = workshop();
    bench.write(
        "catches.cc",
        r#"extern "C" {
        int plain(int (*work)()) { return work() + 1; }
        int careful(int (*work)()) { try { return work() + 1; } catch (int) { return 77; } } }"#,
    );
    for compiler in ["g++ -fPIC", "x86_64-w64-mingw32-g++"] {
        bench.shell(&format!("{compiler} -O2 -shared -s catches.cc -o catches.bin"));
        let notes = |function| bench.json(&["decompile", "catches.bin", function], 0).to_string();
        assert_contains(notes("careful"), "catch block");
        assert!(!notes("plain").contains("catch block"));
    }
}
