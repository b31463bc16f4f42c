//! What bytecode refers to by a way round: an import, an interface, a table, an id, an initialiser.

use super::*;
use crate::bench::assert_contains;

fn uses(bench: &Bench, target: &str, name: &str) -> String {
    bench.run(&["xrefs", target, name]).exits(0).stdout
}

#[test]
fn a_method_is_reached_through_its_interface_and_its_base_class() {
    let bench = Bench::new();
    bench.write(
        "A.java",
        "interface Shape { int area(); } class Base { int side() { return 1; } }
         class Square extends Base implements Shape { public int area() { return 4; } int side() { return 2; } }
         class A { int one(Shape s) { return s.area(); } int two(Base b) { return b.side(); } int three(String s) { return s.length(); } }",
    );
    bench.write(
        "a.cs",
        "interface Shape { int area(); } class Base { public virtual int side() { return 1; } }
         class Square : Base, Shape { public int area() { return 4; } public override int side() { return 2; } }
         class A { int one(Shape s) { return s.area(); } int two(Base b) { return b.side(); } }",
    );
    build(&bench, "javac --release 7 A.java; zip -q a.jar *.class; dx --output=a.dex a.jar; mcs -target:library a.cs");
    for target in ["a.jar", "a.dex", "a.dll"] {
        assert_contains(uses(&bench, target, "Square.area"), "A.one");
        assert_contains(uses(&bench, target, "Square.side"), "A.two");
    }
    assert_contains(uses(&bench, "a.dex", "length"), "A.three");
}

#[test]
fn webassembly_has_its_tables_its_memory_and_pseudocode() {
    let bench = Bench::new();
    bench.write(
        "a.wat",
        r#"(module (memory 1) (data (i32.const 1024) "caf\e9 au lait") (table 1 funcref) (elem (i32.const 0) $triple)
           (func $triple (param i32) (result i32) local.get 0 i32.const 3 i32.mul)
           (func $choose (param i32) (result i32) local.get 0 local.get 0 call_indirect (param i32) (result i32)))"#,
    );
    bench.shell("wat2wasm --debug-names a.wat");
    assert_contains(uses(&bench, "a.wasm", "triple"), "choose");
    assert_contains(source(&bench, "a.wasm", "triple"), "return a * 3");
    assert_contains(bench.run(&["read", "a.wasm", "memory:0x400"]).exits(0).stdout, "636166e9");
    assert_contains(refusal(&bench, &["read", "a.wasm", "memory:0x400", "--as", "u32"], "usage"), "--as");
}

#[test]
fn a_resource_is_found_by_its_name_with_its_uses() {
    let bench = Bench::new();
    bench.write("AndroidManifest.xml", r#"<manifest package="a.b"/>"#);
    bench.write("res/values/strings.xml", r#"<resources><string name="weather">warm 🌞 today</string></resources>"#);
    bench.write("Main.java", "package a.b; class Main { int title() { return R.string.weather; } }");
    build(
        &bench,
        "aapt2 compile res/values/strings.xml -o .; aapt2 link --manifest AndroidManifest.xml --java . *.flat -o a.apk; \
         javac --release 7 -d . Main.java a/b/R.java; dx --output=classes.dex a/b/Main.class; zip -q a.apk classes.dex",
    );
    assert_contains(uses(&bench, "a.apk", "R.string.weather"), "a.b.Main.title");
    assert_contains(&bench.json(&["strings", "a.apk", "--match", "warm"], 0)["strings"], "warm 🌞 today");
}

#[test]
fn an_arrays_initialiser_is_shown() {
    let bench = Bench::new();
    bench.write("a.cs", "class A { static int[] Primes() { return new[] { 2, 3, 5, 7, 11, -13 }; } }");
    bench.shell("mcs -target:library a.cs");
    assert_contains(bench.run(&["disassemble", "a.dll", "A.Primes"]).exits(0).stdout, "2, 3, 5, 7, 11, -13");
}

#[test]
fn text_that_is_not_utf8_is_shown_without_loss() {
    let bench = Bench::new();
    let literal = r#""lone \ud800 half""#;
    bench.write("A.java", format!("class A {{ String f() {{ return {literal}; }} }}"));
    bench.write("a.cs", format!("class A {{ string f() {{ return {literal}; }} }}"));
    bench.write("a.js", format!("function f() {{ return {literal}; }}"));
    build(&bench, "javac --release 7 A.java; dx --output=a.dex A.class; mcs -target:library a.cs");
    for target in ["A.class", "a.dex", "a.dll", "a.js"] {
        assert_contains(bench.run(&["strings", target, "--match", "lone"]).exits(0).stdout.to_lowercase(), "d800");
    }
}

#[test]
fn every_frame_of_a_compressed_tar_is_read() {
    let bench = Bench::new();
    bench.shell("echo 1 > a; echo 2 > b; tar cf t a b; (head -c 1024 t | zstd; tail -c +1025 t | zstd) > two.tar.zst");
    assert_eq!(column(&list(&bench, "two.tar.zst", "members"), "name"), ["a", "b"]);
}

#[test]
fn a_name_and_a_comment_stay_with_a_function() {
    let bench = Bench::new();
    bench.write("a.cs", "class A { int q() { return 1; } int r() { return q(); } }");
    bench.write("a.js", "function q() { return 1; } function r() { return q(); }");
    bench.shell("mcs -target:library a.cs");
    for target in ["a.dll", "a.js"] {
        bench.run(&["annotate", target, "q", "--name", "readKey", "--comment", "always one"]).exits(0);
        assert_contains(dossier(&bench, target, "readKey"), "always one");
        assert_contains(&dossier(&bench, target, "r")["callees"], "readKey");
    }
}

#[test]
fn java_from_dex_keeps_its_catch_and_its_breaks() {
    let bench = Bench::new();
    bench.write(
        "A.java",
        "class A { static int f(int x) {
            int y = 0;
            switch (x) { case 1: y = 10; break; case 2: y += 20; case 3: y += 30; break; default: y = x < 9 ? 1 : 2; }
            try { y += 24 / x; } catch (ArithmeticException e) { y = 5; } finally { y += 1; }
            return y;
        } }",
    );
    build(&bench, "javac --release 7 A.java; dx --output=a.dex A.class");
    let shown = bench.json(&["decompile", "a.dex", "A.f"], 0);
    assert_contains(&shown, "may be wrong");
    bench.write("Mine.java", shown["functions"][0]["source"].as_str().unwrap());
    let check = ["verify", "--original", "a.dex", "--function", "A.f", "--rebuild", "Mine.java", "--count", "2000"];
    assert_eq!(bench.json(&check, 0)["verdict"], "verified");
}
