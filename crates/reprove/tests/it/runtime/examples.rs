//! The examples of `verify` that have a script.

use crate::bench::{Bench, assert_contains};

/// What the script printed, from each verdict on.
fn verdicts<const N: usize>(name: &str, expected: [&str; N]) -> [String; N] {
    let mut text = Bench::new().example(name, &[]);
    let starts = expected.map(|verdict| text.find(verdict).unwrap_or_else(|| panic!("{verdict} in {text}")));
    let mut parts = std::array::from_fn(|index| text.split_off(starts[N - 1 - index]));
    parts.reverse();
    parts
}

#[test]
fn expand_is_rebuilt_in_python() {
    let [draft, right] = verdicts("expand-in-python", ["differs: draft.py", "weak: expand.py"]);
    assert_contains(draft, "stdin");
    assert_contains(right, "cases      60 in");
}

#[test]
fn the_audit_names_the_branch_that_the_percent_keys_cases_miss() {
    let expected = ["weak: forgetful.c", "differs: forgetful.c", "verified: right.c"];
    let [audit, search, _] = verdicts("calculator-percent", expected);
    assert_contains(&audit, "2 of 4 ways");
    assert_contains(audit, "0x2a");
    assert!(search.contains("\"pending\":42") || search.contains("\"pending\":47"), "{search}");
}
