//! A target explored with no model, and a verdict marked on its pseudocode.

use super::tmux::Tmux;
use crate::bench::{Bench, assert_contains};

const SHOP: &str = r#"
const char *greeting(void) { return "welcome to the shop"; }
__attribute__((noinline)) static int tax(int price) { return price / 5; }
int total(int price) { if (price == 1234567) return tax(price) * 3; return price + tax(price); }
"#;

fn shop() -> Bench {
    let bench = Bench::new();
    bench.write("shop.c", SHOP);
    bench.shell("cc -O1 -shared -fPIC shop.c -o libshop.so");
    bench
}

#[test]
fn functions_and_strings_are_searched_followed_and_renamed() {
    let bench = shop();
    let tmux = Tmux::start(&bench, "$REPROVE open libshop.so");
    tmux.shows("greeting");
    tmux.enter("TOTA");
    let page = tmux.shows("─ total");
    assert!(page.lines().any(|row| row.split_once('│').is_some_and(|(_, right)| right.contains("cmp"))), "{page}");
    for _ in 0..page.lines().skip(2).position(|row| row.split('│').next().unwrap().contains("tax(")).unwrap() {
        tmux.press(&["Down"]);
    }
    tmux.press(&["Enter"]);
    tmux.shows("─ tax");
    tmux.press(&["r"]);
    tmux.enter("levy");
    tmux.shows("─ levy");
    tmux.press(&["x"]);
    assert_contains(tmux.shows("Used by"), "total");
    tmux.press(&["q", "q"]);
    tmux.shows("levy(");
    assert_eq!(bench.json(&["functions", "libshop.so", "--match", "levy"], 0)["total"], 1);

    tmux.enter("/strings welcome");
    tmux.shows("1 of 1");
    tmux.press(&["Enter"]);
    tmux.shows("Used by");
    tmux.press(&["Down", "Enter"]);
    tmux.shows("─ greeting");
}

#[test]
fn a_long_list_is_fetched_as_it_is_scrolled() {
    let bench = Bench::new();
    bench.write(
        "many.c",
        (0..450).map(|at| format!("int many_{at:03}(int x) {{ return x + {at}; }}\n")).collect::<String>(),
    );
    bench.shell("cc -shared -fPIC many.c -o libmany.so");
    let tmux = Tmux::start(&bench, "$REPROVE open libmany.so");
    tmux.shows("many_000");
    tmux.write("many_");
    tmux.shows("1 of 450");
    crate::agents::scene::wait_until("the end showed", || {
        tmux.press(&["End"]);
        tmux.screen().contains("450 of 450")
    });
    tmux.shows("many_449");
}

#[test]
fn a_missed_branch_is_marked_on_its_line() {
    let bench = shop();
    bench.write("cases.jsonl", "{\"price\": 5}\n{\"price\": 100}\n");
    bench.write("total.c", "int total(int price) { return price + price / 5; }\n");
    let check = "verify --original libshop.so --function total --rebuild total.c --cases cases.jsonl --no-generate";
    let arguments: Vec<_> = check.split(' ').chain(["--signature", "int total(int price)"]).collect();
    let evidence = bench.json(&arguments, 3)["evidence"].take();
    let tmux = Tmux::start(&bench, "$REPROVE");
    tmux.click("Skip this");
    tmux.shows("New task");
    tmux.enter(&format!("/evidence {}", evidence.as_str().unwrap()));
    let picture = tmux.shows("! weak");
    assert_contains(&picture, "1 of 2 taken");
    assert!(picture.lines().any(|row| row.starts_with(" ✗") && row.contains("if (")), "{picture}");
}

#[test]
fn a_missing_target_or_model_is_named_and_javascript_is_browsed_too() {
    let bench = Bench::new();
    bench.write("app.js", "function twice(x) { return x * 2; }\nfunction main() { return twice(21); }\n");
    let tmux = Tmux::start(&bench, "$REPROVE open no-such-thing");
    assert_contains(tmux.shows("Ctrl-X dismisses"), "no-such-thing");
    tmux.press(&["C-x"]);
    tmux.enter("/open app.js");
    tmux.shows("twice");
    tmux.enter("main");
    tmux.shows("twice(21)");
    tmux.press(&["C-c"]);
    tmux.enter("Explain it.");
    tmux.shows("A task needs a model.");
    tmux.click("Skip this");
    tmux.shows("› Explain it.");
}
