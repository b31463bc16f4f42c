//! Types and names in a whole rebuild.

use serde_json::Value;

use super::{inside, rebuild};
use crate::bench::{Bench, assert_contains};

const HEADER: &str = "struct item { struct item *next; int count; unsigned short prices[6]; const char *label; };
    long total(struct item *first, int grade);
    int describe(struct item *item);";

const SOURCE: &str = r#"#include "shop.h"
    int puts(const char *);
    static int calls;
    static __attribute__((noinline)) long worth(struct item *item, int grade) { calls++; return item->count * item->prices[grade & 3]; }
    long total(struct item *first, int grade) { long sum = 0; for (; first; first = first->next) sum += worth(first, grade); return sum; }
    int describe(struct item *item) { puts(item->label ? item->label : "no label"); return worth(item, 1) + calls; }"#;

const TARGET: &str = "../libshop.so";

fn shop() -> Bench {
    let bench = Bench::new();
    bench.write("shop.h", HEADER);
    bench.write("shop.c", SOURCE);
    bench.shell("cc -O2 -shared -fPIC -s shop.c -o libshop.so");
    assert_eq!(rebuild(&bench, "./libshop.so", &[])["passing"], 3);
    bench
}

fn code(bench: &Bench) -> String {
    bench.shell("cat $(ls out/src/*.c | grep -v data.c)")
}

/// The first word of the code that starts so.
fn word(bench: &Bench, start: &str) -> String {
    let code = code(bench);
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .find(|word| word.starts_with(start))
        .unwrap()
        .into()
}

#[track_caller]
fn annotate(bench: &Bench, arguments: &[&str], exit: i32) -> Value {
    let (code, answer) = inside(bench, &[&["annotate", TARGET], arguments].concat());
    assert_eq!(code, Some(exit), "{answer}");
    answer
}

#[track_caller]
fn assert_still_passes(bench: &Bench) {
    let (code, rechecked) = inside(bench, &["recheck"]);
    assert_eq!(code, Some(0), "{rechecked}");
    bench.shell("make -s -C out");
}

#[test]
fn structs_are_inferred_and_a_header_gives_them_their_names() {
    let bench = shop();
    let inferred = code(&bench);
    for part in ["total(struct rec1 *rec1", "rec1 = rec1->field_0;", "rec1->field_c[", "\"no label\""] {
        assert_contains(&inferred, part);
    }
    assert!(!inferred.contains("*)("), "{inferred}");

    let imported = annotate(&bench, &["--import", "../shop.h"], 0);
    assert_contains(&imported["limitations"], "reprove rebuild");
    assert_eq!(rebuild(&bench, "./libshop.so", &[])["passing"], 3);
    for part in ["total(struct item *first, i32 grade)", "first = first->next;", "->prices[", "item->label"] {
        assert_contains(code(&bench), part);
    }

    bench.shell("echo '// mine' >> out/src/program.h");
    annotate(&bench, &["total", "--type", "long total(struct item *head, int grade)"], 0);
    let refused = bench.json(&["rebuild", "./libshop.so", "--out", "out"], 2);
    assert_contains(&refused["error"]["message"], "would replace edits");
}

#[test]
fn a_new_name_reaches_every_use_and_breaks_no_check() {
    let bench = shop();
    let [function, global] = ["sub_", "data_"].map(|start| word(&bench, start));
    assert_eq!(annotate(&bench, &[&function, "--name", "worth"], 0)["rewritten"], 2);
    annotate(&bench, &[&global.replace("data_", "0x"), "--name", "calls"], 0);
    annotate(&bench, &["rec1.field_0", "--name", "next"], 0);
    annotate(&bench, &["struct rec1", "--name", "item"], 0);
    for part in ["worth(rec1", "calls++", "rec1 = rec1->next;", "total(struct item *rec1"] {
        assert_contains(code(&bench), part);
    }
    assert_still_passes(&bench);

    let before = code(&bench);
    for (place, name, cause) in
        [("worth", "puts", "taken"), ("item.field_8", "next", "taken"), ("total", "sum", "exported")]
    {
        assert_contains(&annotate(&bench, &[place, "--name", name], 2)["error"]["message"], cause);
    }
    assert_eq!(code(&bench), before);

    bench.shell(
        "sed -i 's/ worth(/ value(/; s/i32 field_8;/i32 count;/; s/define calls/define visits/; s/struct item/struct line/' out/src/program.h",
    );
    annotate(&bench, &["describe", "--comment", "Says what it is."], 0);
    annotate(&bench, &["--import", "src/program.h"], 0);
    for part in ["value(rec1", "visits++", "rec1->count", "struct line *rec1"] {
        assert_contains(code(&bench), part);
    }
    assert_contains(&annotate(&bench, &[], 0)["annotations"], "visits");
    assert_still_passes(&bench);
}
