//! Checks of the system zlib's functions, each against its own decompiled C.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::process::Command;

use native::{Function, FunctionKind, Workbench};
use reprove_machine::{Check, Domain, Index, Loaded, Subject};

const ZLIB: &str = "libz.so.1";
const FLAGS: &str = "-O2 -g -w -fPIC -fno-builtin -fno-jump-tables -ffunction-sections -fdata-sections -c f.c";

struct Library {
    loaded: Loaded,
    /// The smaller functions, in a seeded order.
    functions: Vec<Function>,
    workbench: Workbench,
    folder: tempfile::TempDir,
}

impl Library {
    /// `change` alters the file that is checked, after it has been indexed and for the check alone.
    fn open(name: &str, change: impl FnOnce(&mut [u8], &native::Index)) -> Library {
        let path = Command::new("cc").arg(format!("-print-file-name={name}")).output().unwrap().stdout;
        let mut file = std::fs::read(String::from_utf8(path).unwrap().trim()).unwrap();
        let (index, memory) =
            native::index(name, file.clone(), Default::default(), &mut |_| None, &mut |_| {}).unwrap();
        change(&mut file, &index);
        let parts = Index {
            summary: std::borrow::Cow::Borrowed(&index.summary),
            functions: index.functions.as_slice().into(),
            data: index.data.as_slice().into(),
            patches: index.patches.as_slice().into(),
            references: index.references.as_slice().into(),
        };
        let loaded = Loaded::new(file, parts).unwrap();
        let mut functions = index.functions.clone();
        functions.retain(|function| function.kind == FunctionKind::Function && function.instructions <= 150);
        fastrand::Rng::with_seed(1).shuffle(&mut functions);
        let native::Index { summary, functions: all, data, types, landmarks, .. } = index;
        let folder = tempfile::tempdir().unwrap();
        let subject = native::Subject { summary, memory, functions: all, data, types, landmarks };
        Library { loaded, functions, workbench: Workbench::new(subject, folder.path().into()), folder }
    }

    fn check(&mut self, function: &Function) -> Option<Check> {
        let source = self.workbench.compilable_in_place(function).ok()?.source;
        std::fs::write(self.folder.path().join("f.c"), source).unwrap();
        assert!(Command::new("cc").args(FLAGS.split(' ')).current_dir(&self.folder).status().unwrap().success());
        let object = std::fs::read(self.folder.path().join("f.o")).unwrap();
        let subject = Subject { address: function.address, guess: true, ..Subject::default() };
        Some(self.loaded.check("f.c", &object, &subject, Vec::new(), true, 1).unwrap())
    }
}

/// `REPROVE_FAULTS` sets how many faults are tried. The benchmark takes 2,000, which is more than zlib has.
#[test]
fn no_fault_that_a_state_shows_is_proved() {
    let wanted: usize = std::env::var("REPROVE_FAULTS").map_or(100, |count| count.parse().unwrap());
    let mut tried = 0;
    let mut proved_functions = 0;
    for name in [ZLIB, "liblzma.so.5"] {
        let mut library = Library::open(name, |_, _| {});
        for function in library.functions.clone() {
            let Some(mut check) = library.check(&function) else { continue };
            check.try_batch(usize::MAX);
            // Only where the proof holds without the fault does its failing show anything.
            if check.is_proved() {
                let (count, proved) = check.prove_faults(wanted / 10);
                assert_eq!(proved, [], "in {}", function.name);
                tried += count;
                proved_functions += 1;
            }
            if tried >= wanted {
                println!("none of {tried} faults in {proved_functions} proved functions was proved");
                return;
            }
        }
    }
    panic!("only {tried} faults in {proved_functions} proved functions; is z3 installed?");
}

#[test]
fn damaged_code_is_run_or_refused() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut zlib = Library::open(ZLIB, |file, index| {
        let text = index.summary.regions.iter().find(|region| region.name == ".text").unwrap();
        for _ in 0..text.size / 40 {
            file[(text.file_offset + rng.u64(..text.size)) as usize] = rng.u8(..);
        }
    });
    let mut differing = 0;
    for function in &zlib.functions.clone()[..25] {
        let Some(mut check) = zlib.check(function) else { continue };
        check.try_batch(32);
        check.findings();
        differing += usize::from(check.counterexample().is_some());
    }
    assert!(differing >= 3, "{differing}");
}

#[test]
fn odd_states_and_domains_are_read_or_refused() {
    let mut zlib = Library::open(ZLIB, |_, _| {});
    let function = zlib.functions.iter().find(|function| function.name == "deflateEnd").unwrap().clone();
    let mut check = zlib.check(&function).unwrap();
    let pieces: Vec<_> =
        "rdi|xmm0|0x100800010000|0xffffffffffffffe0|@|/|:|+|-|4|8|16|255|0|fails|other bytes|=|..| |é|1e9"
            .split('|')
            .collect();
    let mut rng = fastrand::Rng::with_seed(3);
    let mut text = || (0..rng.usize(1..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    let mut admitted = 0;
    for _ in 0..30_000 {
        let state = vec![(text(), text())];
        admitted += usize::from(check.admits(&state).is_ok());
        check.try_given(&[state], false);
        if let Ok(domain) = Domain::read(&(text() + "=" + &text())) {
            assert!(domain.least <= domain.greatest);
        }
    }
    assert!(admitted > 30, "{admitted}");
    assert!(!check.differs());
}
