//! The browser's links go by id and to the line, and it hides nothing that could not be read.

use super::App;
use super::chromium::{ALT, Tab};
use super::scenes::{JAR, MSCORLIB, add_namesakes, add_truncated, shop};

/// Whether the marked line of the source is in sight.
const IN_SIGHT: &str = "(row => row && document.elementFromPoint(row.getBoundingClientRect().x + 9, \
    row.getBoundingClientRect().y + 9).closest('.row') == row)(document.querySelector('#pseudocode .chosen'))";

fn find_string(tab: &mut Tab, app: &App, target: &str, text: &str) {
    tab.go(&app.page(&format!("browse?target={target}")));
    tab.click(".finder label", "Strings");
    tab.fill("#search", text);
    tab.sees("#list .caption", "1 string");
}

#[test]
fn a_link_in_bytecode_opens_its_own_overload_at_its_line() {
    let bench = shop();
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    find_string(&mut tab, &app, JAR, "cmdLineSyntax not provided");
    tab.click(".string a", "printHelp(PrintWriter, int, String, String, Options, int, int, String, boolean)");
    tab.sees("#pseudocode .chosen", "cmdLineSyntax not provided");
    tab.sees("#instructions .chosen", "000fldc");
    tab.look("java");
    tab.click("#pseudocode .row", "printUsage(pw, width, cmdLineSyntax);");
    tab.sees("#instructions .chosen", "printUsage(java.io.PrintWriter,int,java.lang.String):void");
    assert_eq!((tab.count("#instructions .chosen"), tab.count("#name")), (1, 1));
    tab.click("#pseudocode .chosen a", "printUsage");
    tab.sees("#pane h1", "printUsage(PrintWriter, int, String):void");
    tab.click(".references a", "printHelp");
    tab.sees("#pseudocode .chosen", "printUsage(pw, width, cmdLineSyntax);");
    tab.click(".finder label", "Functions");
    tab.replace("#search", "printHelp");
    tab.sees("#list a", "printHelp(String, Options):voidHelpFormatter.class");
    tab.look("overloads");

    find_string(&mut tab, &app, MSCORLIB, "Index and length must refer to a location within the string");
    tab.click(".string a", "Substring(int, int)");
    tab.sees("#pseudocode .chosen", "Index and length must refer");
    tab.until(IN_SIGHT);
    assert_eq!(tab.count("#instructions"), 0);
    tab.look("dotnet");
    tab.was_clean();
}

#[test]
fn every_use_of_a_string_in_a_bundle_opens_its_own_function() {
    let bench = shop();
    add_namesakes(&bench);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    find_string(&mut tab, &app, "bundle.js", "Request failed");
    tab.click(".string summary", "2 more uses");
    for number in 1..=8 {
        tab.value(&format!(
            "all('.string a').forEach((link, place) => (link.id = place == {} ? 'it' : ''))",
            number - 1
        ));
        tab.click("#it", "");
        tab.sees("#pseudocode", &format!("t + {number}"));
        tab.sees("#pseudocode .chosen", "Request failed");
    }
    tab.was_clean();
}

#[test]
fn a_string_opens_at_its_line_pointers_are_uses_and_a_truncated_file_says_so() {
    let bench = shop();
    add_truncated(&bench);
    let app = App::start(&bench, &["--no-open"]);
    let mut tab = Tab::open(&bench, &app.address);
    find_string(&mut tab, &app, "libz.so.1", "incorrect length check");
    tab.click(".string a", "inflate");
    tab.sees("#pseudocode .chosen", "incorrect length check");
    tab.until(IN_SIGHT);

    bench.write("table.c", "static int one(void) { return 1; }\nint (*const table[])(void) = {one, one, one};\n");
    bench.shell("cc -shared -fPIC table.c -o libtable.so");
    tab.go(&app.page("browse?target=libtable.so&function=one"));
    tab.sees(".references", "table+0x10 pointer at 0x");
    assert_eq!(tab.count(".references > :first-child .links > *"), 3);

    tab.go(&app.page("browse?target=cut"));
    tab.sees("#pane .limitation", "The file ends inside");
    tab.sees("#list .limitation", "This list may lack some");
    tab.look("truncated");
    tab.was_clean();
}

#[test]
fn the_search_takes_an_address_and_an_old_name_and_the_browser_keeps_its_place() {
    let bench = shop();
    let app = App::start(&bench, &["--no-open", "libshop.so"]);
    let mut tab = Tab::open(&bench, &app.address);
    tab.sees("#list a", "tax");
    tab.keys("greet\n");
    tab.sees("#pane h1", "greet");
    tab.fill("#name", "salute");
    tab.keys("\n");
    tab.sees("#pane h1", "salute");
    tab.sees("#list a", "was greet");
    assert_eq!((tab.field("#search"), tab.count("#list a")), ("greet".into(), 1));

    tab.press("4", ALT);
    tab.sees("h1", "Settings");
    tab.press("2", ALT);
    tab.sees("#pane h1", "salute");
    assert_eq!(tab.field("#search"), "greet");

    let start = bench.shell("nm -D libshop.so | grep -w total | cut -c1-16");
    let inside = u64::from_str_radix(start.trim(), 16).unwrap() + 2;
    tab.replace("#search", &format!("{inside:#x}"));
    tab.keys("\n");
    tab.sees("#pane h1", "total");
    tab.was_clean();
}
