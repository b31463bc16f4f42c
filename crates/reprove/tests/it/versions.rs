//! An edit to the oracle's source makes stale the verdicts of the kinds that it could change, and no others.

#[path = "../../../oracle/versions.rs"]
mod rule;

use rule::{KINDS, Source};

use crate::bench::repository;
use crate::checking::Subject;

const ALL: [&str; 5] = ["function", "program", "scenario", "script", "bytecode"];

/// The kinds whose version changes when `path` is edited, or added.
fn reopened(source: &Source, path: &str) -> Vec<&'static str> {
    let mut edited = source.clone();
    edited.0.entry(path.into()).or_default().push(b'\n');
    assert_ne!(edited.whole(), source.whole());
    KINDS.into_iter().filter(|(_, own)| edited.of_kind(own) != source.of_kind(own)).map(|(kind, _)| kind).collect()
}

#[test]
fn a_kinds_version_has_its_own_folders_those_that_they_use_and_all_that_no_kind_names() {
    let files = [
        ("lib.rs", "script::verify(); function::verify();"),
        ("function/mod.rs", "use formats::javascript::Script;"),
        ("guest/x86/immediates.rs", ""),
        ("program/mod.rs", "use crate::{Spot, guest::x86};"),
        ("scenario/mod.rs", "use crate::program as whole;"),
        ("script/runner.js", "// function::verify"),
    ];
    let source = Source(files.into_iter().map(|(path, text)| (path.into(), text.into())).collect());
    let expected: [(&str, &[&str]); 11] = [
        ("script/runner.js", &["script"]),
        ("scenario/mod.rs", &["scenario"]),
        ("program/mod.rs", &["program", "scenario"]),
        ("guest/x86/immediates.rs", &["function", "program", "scenario"]),
        ("function/mod.rs", &["function"]),
        ("placed/mod.rs", &["function"]),
        ("machine/lib.rs", &["function"]),
        ("cdecl/lib.rs", &["function"]),
        ("lib.rs", &ALL),
        ("script.rs", &ALL),
        ("newcomer/script/mod.rs", &ALL),
    ];
    for (path, kinds) in expected {
        assert_eq!(reopened(&source, path), kinds, "{path}");
    }
}

#[test]
fn an_edit_to_the_javascript_engine_leaves_native_verdicts_current_and_the_other_way_round() {
    let mut source = Source::default();
    source.add("", &repository("crates/oracle/src")).unwrap();
    assert!(source.0.contains_key("script/mod.rs") && source.0.contains_key("function/mod.rs"));
    assert_eq!(reopened(&source, "script/mod.rs"), ["script", "bytecode"]);
    assert!(!reopened(&source, "function/mod.rs").contains(&"script"));
    assert_eq!(reopened(&source, "verdict.rs"), ALL);
}

#[test]
fn a_verdict_has_the_version_of_its_kind() {
    let result = Subject::new("int f(int n)", "int f(int n) { return n ^ 5; }").right(&["--count", "500"], 0);
    let version = result["fingerprint"]["oracle"].as_str().unwrap();
    assert!(version.contains("+function."), "{version}");
    assert_eq!(oracle::current_version(version), Some(version));
    assert_eq!(oracle::current_version(oracle::VERSION), None);
}
