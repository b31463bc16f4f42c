//! Damaged files give a partial result or an error: never a panic, a hang or a huge allocation.

use native_code::{Function, Load, Processor, Subject, Workbench};

use super::{build, names, workshop};
use crate::bench::assert_contains;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn damage(&mut self, whole: &[u8]) -> Vec<u8> {
        let mut bytes = whole.to_vec();
        for _ in 0..=self.below(8) {
            // Most of a small file is zeros between its parts, so aim near bytes that are not.
            let reach = [bytes.len(), bytes.len().min(1024)][self.below(2)];
            let near = (0..20).map(|_| self.below(reach)).find(|place| bytes[*place] != 0).unwrap_or(0);
            let length = [1, 1, 2, 4, 8][self.below(5)];
            let fill = [0, 0xff, 0x7f, 0x80, self.below(256) as u8][self.below(5)];
            for byte in bytes.iter_mut().skip(near / length * length).take(length) {
                *byte = fill;
            }
        }
        bytes.truncate(if self.below(8) == 0 { self.below(bytes.len()) } else { usize::MAX });
        bytes
    }
}

/// Indexes in this process, where any arithmetic overflow panics. False if the file was refused.
fn index(bytes: Vec<u8>, load: Load, debug: Option<Vec<u8>>) -> bool {
    let Ok((index, memory)) = native_code::index("sample", bytes, load, &mut |_| debug.clone(), &mut |_| {}) else {
        return false;
    };
    assert!(
        index.functions.windows(2).all(|pair| pair[0].end() <= pair[1].address && pair[0].address < pair[1].address)
    );
    assert!(index.summary.regions.windows(2).all(|pair| pair[0].range().end <= pair[1].address));
    let some: Vec<Function> = index.functions.iter().take(12).cloned().collect();
    let native_code::Index { summary, functions, data, types, landmarks, .. } = index;
    if some.len().is_multiple_of(4) {
        let workbench =
            Workbench::new(Subject { summary, memory, functions, data, types, landmarks }, std::env::temp_dir());
        assert!(some.iter().all(|function| workbench.constants(function).len() < 300));
    }
    true
}

#[test]
fn randomly_damaged_files_of_each_format_are_read_in_part_or_refused() {
    let bench = workshop();
    let mut files = Vec::new();
    for (sample, target) in [
        ("shapes.cc", "x86_64-linux-gnu"),
        ("shop.c", "thumbv7a-linux-gnueabihf"),
        ("shop.c", "mips-linux-gnu"),
        ("shapes.cc", "x86_64-pc-windows-msvc"),
        ("shop.c", "i686-pc-windows-msvc"),
        ("counter.m", "arm64-apple-macos11"),
    ] {
        files.extend([build(&bench, sample, target), format!("{target}.o")]);
    }
    bench.shell("gcc -g -O2 -w -no-pie -nostdlib -Wl,--unresolved-symbols=ignore-all,-e,receipt,-z,noseparate-code shop.c -o dwarf");
    bench.shell("ld.lld -shared -s --pack-dyn-relocs=android x86_64-linux-gnu.o -o packed");
    let read = |name: &str| std::fs::read(bench.path(name)).unwrap();
    let mut random = Random(1);
    for name in files.iter().map(String::as_str).chain(["dwarf", "packed"]) {
        let whole = read(name);
        let accepted = (0..300).filter(|_| index(random.damage(&whole), Load::default(), None)).count();
        assert!((30..300).contains(&accepted), "{name}: {accepted}");
    }
    let library = read("i686-pc-windows-msvc.bin");
    let pdb = read("i686-pc-windows-msvc.aside");
    assert!((0..200).all(|_| index(library.clone(), Load::default(), Some(random.damage(&pdb)))));
}

#[test]
fn random_bytes_are_read_as_code_of_each_processor() {
    let mut random = Random(2);
    for name in ["x86-16", "x86", "x86-64", "aarch64", "arm", "thumb", "mips", "mips64el", "powerpc", "powerpc64le"] {
        let load = Load { processor: Some(name.parse::<Processor>().unwrap()), base: Some(0x1000.into()) };
        assert!((0..500).all(|_| index((0..2048).map(|_| random.below(256) as u8).collect(), load, None)));
    }
}

#[test]
fn a_truncated_file_says_what_is_missing() {
    let bench = workshop();
    bench.shell(
        "z=/usr/lib/x86_64-linux-gnu/libz.so.1; head -c -2000 $z > no-sections; head -c 40 $z > no-header; : > empty
         head -c 200 /usr/i686-w64-mingw32/lib/zlib1.dll > short.dll",
    );
    assert!(names(&bench, "no-sections").contains(&"adler32_z".to_owned()));
    assert_contains(&bench.json(&["functions", "no-sections"], 0)["limitations"], "section table");
    for (file, code) in [
        ("no-header", "damaged_file"),
        ("short.dll", "damaged_file"),
        ("empty", "empty_file"),
        ("shop.c", "unknown_format"),
        ("absent", "unreadable_file"),
    ] {
        assert_eq!(bench.json(&["inspect", file], 2)["error"]["code"], code, "{file}");
    }
}

#[test]
fn a_damaged_cache_is_made_again() {
    let bench = workshop();
    let before = names(&bench, "libz.so.1");
    let emptied =
        bench.shell(&format!("find {} -name functions -print -exec truncate -s 9 {{}} +", bench.home().display()));
    assert_eq!(emptied.lines().count(), 1);
    assert_eq!(names(&bench, "libz.so.1"), before);
}
