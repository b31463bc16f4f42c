//! Annotations last, change pseudocode, and travel as text.

use super::{build, names, source, workshop};
use crate::bench::{Bench, assert_contains};

const ITEM: &str = "struct item { int count, price; struct item *next; };";

fn shop() -> Bench {
    let bench = workshop();
    let library = build(&bench, "shop.c", "x86_64-linux-gnu");
    bench.shell(&format!("mv {library} shop"));
    bench
}

#[test]
fn annotations_follow_the_hash_and_come_back_from_an_export() {
    let bench = shop();
    let variables = ["--variable", "param_1=struct item *first", "--variable", "iVar1=sum"];
    bench.json(
        &[
            &["annotate", "shop", "total", "--name", "add_up", "--comment", "In coins.", "--types", ITEM],
            &variables[..],
        ]
        .concat(),
        0,
    );
    bench.shell("cp shop renamed");
    let text = source(&bench, "renamed", &["add_up", "receipt"]);
    for part in
        ["// In coins.\nint add_up(item *first,", "sum = sum + first->price * first->count;", "= add_up(param_1,7)"]
    {
        assert_contains(&text, part);
    }
    bench.json(&["annotate", "shop", "--export", "annotations/shop.toml"], 0);

    let clone = Bench::new();
    clone.write("shop", std::fs::read(bench.path("shop")).unwrap());
    clone.write(
        "annotations/shop.toml",
        format!("\u{feff}{}", bench.read("annotations/shop.toml").replace('\n', "\r\n")),
    );
    assert_eq!(source(&clone, "shop", &["add_up", "receipt"]), text);
    clone.json(&["annotate", "shop", "--export", "again.toml"], 0);
    assert_eq!(clone.read("again.toml"), bench.read("annotations/shop.toml"));
    clone.json(&["annotate", "shop", "add_up", "--name", ""], 0);
    assert_contains(source(&clone, "shop", &["total"]), "int total(item *first,");
}

#[test]
fn a_header_and_a_symbol_list_are_imported() {
    let bench = shop();
    bench.shell("ld.lld -shared x86_64-linux-gnu.o -o named; nm named > shop.sym");
    bench.write("shop.h", format!("#ifndef SHOP\r\n#define SHOP\r\n#include <stdint.h>\r\n{ITEM}\r\nint scramble(uint32_t seed);\r\nint total(struct item *list, int off);\r\n#endif\r\n"));
    assert_contains(&bench.json(&["annotate", "shop", "--import", "shop.h"], 0)["limitations"], "scramble");
    bench.json(&["annotate", "shop", "--import", "shop.sym"], 0);
    assert!(names(&bench, "shop").iter().all(|name| !name.starts_with("sub_")));
    let text = source(&bench, "shop", &["total", "scramble"]);
    assert_contains(&text, "list->next");
    assert_contains(&text, "int scramble(uint seed)");
}

#[test]
fn a_bad_annotation_is_refused_and_loses_nothing() {
    let bench = shop();
    bench.json(&["annotate", "shop", "total", "--name", "kept"], 0);
    let before = bench.json(&["annotate", "shop"], 0)["annotations"].clone();
    for (arguments, cause) in [
        (["kept", "--type", "int f(widget *w)"], "the type \\\"widget\\\" is not declared"),
        (["kept", "--variable", "nothing=x"], "has no variable"),
        (["0xdead0000", "--name", "far"], "has nothing at 0xdead0000"),
        (["kept", "--name", "two\nlines"], "cannot be a name"),
    ] {
        assert_contains(bench.json(&[&["annotate", "shop"], &arguments[..]].concat(), 2), cause);
    }
    assert_eq!(bench.json(&["annotate", "shop"], 0)["annotations"], before);
}
