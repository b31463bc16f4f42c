//! The size and alignment of data, which only the original's layout shows.

use super::{compare, library};
use crate::bench::assert_contains;

/// `source` is exact, and with `piece` replaced it differs, for the reason `said`.
#[track_caller]
fn differs(source: &str, piece: &str, with: &str, said: &str) {
    let bench = library(source);
    compare(&bench, "f", source, &[], 0);
    assert_contains(&compare(&bench, "f", &source.replace(piece, with), &[], 1)["difference"]["what"], said);
}

#[test]
fn a_table_that_lost_its_terminator_differs() {
    let pairs = r#"static const struct { const char *key; long value; } units[] = {{"kB", 1000}, {"KiB", 1024}, {0, 0}};
        const void *f(int i) { return &units[i]; }"#;
    differs(pairs, ", {0, 0}", "", "16 more zeros");
    for kind in ["static const int", "static short", "static const char"] {
        differs(
            &format!("{kind} steps[] = {{7, 9, 4, 0}}; const void *f(int i) {{ return steps + i; }}"),
            ", 0",
            "",
            "zeros",
        );
    }
    let unended = r#"static const char word[] = "magic"; const char *f(void) { return word; }"#;
    differs(unended, "[]", "[5]", "1 more zeros");
}

#[test]
fn a_buffer_that_is_too_short_differs_at_the_end_of_its_section_or_before_another() {
    differs("static char line[200]; char *f(void) { return line; }", "200", "180", "more zeros");
    let two = "static char first[256], second[256]; char *f(int i) { return i ? first : second; }";
    differs(two, "first[256]", "first[200]", "ends first after 200 bytes");
    differs(two, "second[256]", "second[200]", "ends second after 200 bytes");
    let shared = "static char ours[256], theirs[256]; char *f(void) { return ours; } char *g(void) { return theirs; }";
    differs(shared, "ours[256]", "ours[128]", "ends ours after 128 bytes");
}

#[test]
fn an_alignment_that_is_lost_or_added_differs() {
    for (datum, alignment) in
        [("static int ring[40]", 64), ("static const int ring[] = {1, 2, 3}", 256), ("int ring[9] = {5}", 1024)]
    {
        let plain = format!("{datum}; const int *f(int i) {{ return ring + i; }}");
        let mark = format!("_Alignas({alignment})");
        differs(&format!("{mark} {plain}"), &mark, "", &format!("aligns its data there to {alignment} bytes"));
        differs(&format!("/**/ {plain}"), "/**/", &mark, &format!("aligns ring to {alignment} bytes"));
    }
}

#[test]
fn what_another_datum_could_explain_is_no_difference() {
    let f = "static char name[64]; char *f(void) { return name; }";
    let with_neighbour = |alignment| {
        library(&format!("{f} static _Alignas({alignment}) char page[{alignment}]; char *g(void) {{ return page; }}"))
    };
    assert_contains(&compare(&with_neighbour(64), "f", f, &[], 0)["limitations"], "size or alignment of name");

    let bench = with_neighbour(4096);
    let doubt = compare(&bench, "f", f, &[], 3)["unsettled"][0].take();
    assert_contains(&doubt["what"], "may need aligning");
    bench.write("map.txt", doubt["entry"].as_str().unwrap());
    compare(&bench, "f", f, &["--symbols", "map.txt"], 0);
}
