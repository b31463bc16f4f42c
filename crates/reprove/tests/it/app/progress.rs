//! Progress, and the report that shares its page.

use super::App;
use super::chromium::{ALT, Tab};
use super::scenes::{JAR, functions_file, mixed_checks, shop};
use crate::bench::assert_contains;

/// The last bytes of both results, as the ledger has them.
const WHOLE: &str =
    "[...document.querySelectorAll('.pair .listing')].filter(e => /[0-9a-f]{802}\"/.test(e.textContent)).length == 2";

#[test]
fn every_check_opens_its_verdict_and_a_long_counterexample_is_whole_in_the_report_too() {
    let bench = mixed_checks();
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("progress"));
    tab.sees(".listed td", "the results differ, first at byte 400");
    tab.look("mixed");
    tab.click(".listed td", "the results differ");
    tab.until(WHOLE);
    tab.sees(".original", "stir");
    tab.look("long-counterexample");

    tab.press("3", ALT);
    tab.click(".listed a", "script");
    tab.sees(".judged", "verified");
    tab.sees(".original", "sum * 2");
    assert!(tab.field("#editor").contains("sum + sum"));
    tab.click("header a", "Explore");
    tab.sees(".stand", "verified");
    tab.press("3", ALT);
    tab.click(".listed a", "program");
    tab.sees(".pair", "hullo");
    tab.look("program");

    bench.run(&["report"]).exits(0);
    tab.go(&format!("file://{}", bench.path("report.html").display()));
    tab.click(".treemap a", "stir");
    tab.click("tr:target summary", "The whole verdict");
    tab.until(&WHOLE.replace(".pair", ":target .pair"));
    tab.sees(".listed td", "script");
    tab.look("report");
}

#[test]
fn a_state_filter_leaves_the_navigation_in_place() {
    let bench = shop();
    bench.write("reprove.toml", "target = 'libz.so.1'\n");
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("progress"));
    tab.click(".filter label", "untouched");
    tab.until("document.querySelector('[value=untouched]').checked");
    assert_eq!(tab.value("document.querySelector('nav').getBoundingClientRect().top"), 0);
    tab.click(".functions a", "adler32");
    tab.sees("button", "Rebuild this function");
    tab.was_clean();
}

#[test]
fn a_target_that_is_missing_or_not_tracked_is_named_as_such() {
    let bench = shop();
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("progress"));
    tab.sees("main", "There are no checks yet.");
    for (target, said) in [("./nowhere.so", "is missing"), (JAR, "is not tracked: only machine code")] {
        bench.write("reprove.toml", format!("target = '{target}'\n"));
        tab.go(&app.page("progress"));
        tab.sees(".limitation", &format!("The project's target, {target}, {said}"));
    }
    tab.was_clean();
}

#[test]
fn a_function_that_differs_in_its_place_is_not_made_good_by_another_check() {
    let bench = shop();
    bench.json(&["rebuild", "libshop.so", "--out", "whole"], 0);
    let file = functions_file(&bench, "whole");
    bench.write(&file, bench.read(&file).replacen("return 0;", "return 1;", 1));
    let inside = |line: &str| {
        let mut command = bench.command(&line.split(' ').collect::<Vec<_>>());
        command.current_dir(bench.path("whole")).output().unwrap().status.code()
    };
    assert_eq!(inside("rebuild ../libshop.so total --out copy.c --save copy"), Some(0));
    assert_eq!(inside("recheck"), Some(1));
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.page("projects"));
    tab.fill("#folder", "whole");
    tab.keys("\n");
    tab.sees("a.project", "whole");
    tab.press("3", ALT);
    tab.click("tr[data-state=differs] a", "total");
    tab.click(".spot a", "copy");
    tab.sees(".judged", "verified");
    tab.was_clean();
}

#[test]
fn a_proof_does_not_mark_a_way_that_no_case_can_take_as_taken() {
    let bench = shop();
    bench.write("dead.c", "int dead(int x) {\n if (x > 5) { if (x * 2L > 3) return x; return 2; }\n return 3;\n}\n");
    bench.shell("cc -O0 -shared -fPIC -s dead.c -o libdead.so");
    let result = bench.json(&["verify", "--original", "libdead.so", "--function", "dead", "--rebuild", "dead.c"], 0);
    let picture = App::start(&bench, &["--no-open"]).evidence(result["evidence"].as_str().unwrap());
    assert_eq!(result["proved"], true);
    assert_contains(&picture, "3 of 4");
    assert!(!picture.contains("both ways taken"), "{picture}");
}
