//! Trees with address comments, and what their reprove.toml may ask for.

use serde_json::{Value, json};

use super::{address, compare, library};
use crate::bench::{Bench, assert_contains};

const SHAPES_H: &str = "typedef int Length;
// VTABLE: GAME @square
class Square {
public:
    // FUNCTION: GAME @sides
    virtual int sides() const { return 4; }
    virtual int area() const;
    int scale(Length by);
    int scale(double by);
    int side;
};
struct Odd {};
struct Even {};
extern \"C\" int outside(void *);
";
const SHAPES: &str = "#include \"shapes.h\"
// GLOBAL: GAME @made
int made = 5;
// FUNCTION: GAME @area
// FUNCTION: OTHER 0x10
int Square::area() const { return side * side + made; }
// FUNCTION: GAME @by_int
int Square::scale(Length by) { return side *= by; }
// FUNCTION: GAME @by_double
int Square::scale(double by) { return side * by > 128.0; }
";
const GAME: &str = "#include <shapes.h>
// FUNCTION: GAME @play
int play(Square *other) {
    Square square;
    try { outside(&square); } catch (Odd &) { return other->scale(STEP); }
    return 0;
}
";

/// Builds the tree, then fills in its comments from the symbols of the unstripped result.
fn game(cc: &str, link: &str, symbols: [(&str, &str); 7], addresses: impl Fn(&Bench, &str) -> String) -> Bench {
    let bench = Bench::new();
    let files = [("include/shapes.h", SHAPES_H), ("src/shapes.cpp", SHAPES), ("src/game.cpp", GAME)];
    for (name, text) in files.iter() {
        bench.write(name, text);
    }
    bench.shell(&format!("{cc} -Iinclude -O2 -c src/shapes.cpp -o shapes.o; {cc} -Iinclude -O1 -DSTEP=3 -c src/game.cpp -o game.o; {link}"));
    for (name, text) in files {
        let filled = symbols.iter().fold(text.to_owned(), |text, (mark, symbol)| match text.contains(mark) {
            true => text.replace(mark, &addresses(&bench, symbol)),
            false => text,
        });
        bench.write(name, filled.replace('\n', "\r\n"));
    }
    let settings =
        "module = \"GAME\"\ninclude = [\"include\"]\n[[match.file]]\npath = \"src/g*.cpp\"\nflags = \"-O1 -DSTEP=3\"\n";
    bench.write("reprove.toml", format!("target = \"original\"\n[match]\ncc = \"{cc} -O2\"\n{settings}"));
    bench
}

/// The reason of the one check that does not pass once `old` is `new` in `file`.
#[track_caller]
fn fault(bench: &Bench, file: &str, old: &str, new: &str, function: &str) -> Value {
    let text = bench.read(file);
    assert!(text.contains(old));
    bench.write(file, text.replace(old, new));
    let result = bench.json(&["match"], 1);
    bench.write(file, text);
    let check = result["checks"].as_array().unwrap().iter().find(|check| check["function"] == function).unwrap();
    assert_eq!(check["state"], "differs", "{result:#}");
    check["reason"].clone()
}

fn holds_to_everything(bench: &Bench) {
    let result = bench.json(&["match"], 0);
    assert_eq!(result["counts"], json!({"exact": 7}));
    assert_eq!(bench.json(&["match"], 0)["rerun"], json!([]));
    assert_contains(fault(bench, "src/game.cpp", "(Odd &)", "(Even &)", "play"), "; the original ");
    assert_contains(
        fault(bench, "src/shapes.cpp", "= 5", "= 6", "made"),
        "starts made at 6; the original starts it at 5",
    );
    let declared = "virtual int area() const;";
    fault(bench, "include/shapes.h", declared, "int area() const;", "Square");
    // One function by itself finds its callee's address among the comments of a file that is not its own.
    bench.json(&["match", "--function", "play", "--rebuild", "src/game.cpp"], 0);
}

#[test]
fn a_cpp_tree_for_elf_is_matched_with_its_vtables_and_exception_tables() {
    let symbols = [
        ("@square", "_ZTV6Square"),
        ("@sides", "_ZNK6Square5sidesEv"),
        ("@made", "made"),
        ("@area", "_ZNK6Square4areaEv"),
        ("@by_int", "_ZN6Square5scaleEi"),
        ("@by_double", "_ZN6Square5scaleEd"),
        ("@play", "_Z4playP6Square"),
    ];
    let link = "g++ -shared shapes.o game.o -o full; strip full -o original";
    holds_to_everything(&game("g++ -fPIC -fvisibility=hidden", link, symbols, |bench, symbol| {
        address(bench, "full", symbol)
    }));
}

#[test]
fn a_cpp_tree_for_32_bit_windows_is_matched_through_a_cl_driver() {
    let symbols = [
        ("@square", "??_7Square@@6B@"),
        ("@sides", "?sides@Square@@UBEHXZ"),
        ("@made", "?made@@3HA"),
        ("@area", "?area@Square@@UBEHXZ"),
        ("@by_int", "?scale@Square@@QAEHH@Z"),
        ("@by_double", "?scale@Square@@QAEHN@Z"),
        ("@play", "?play@@YAHPAVSquare@@@Z"),
    ];
    let link = r#"printf 'LIBRARY others.dll\nEXPORTS\noutside\n__CxxFrameHandler3\n' > others.def
        llvm-dlltool -m i386 -d others.def -l others.lib
        echo 'int _fltused; int table __asm__("??_7type_info@@6B@") = 1;' | clang --target=i686-pc-windows-msvc -xc -c - -o runtime.o
        lld-link /dll /noentry /nodefaultlib /opt:noref /map:map shapes.o game.o runtime.o others.lib /out:original"#;
    let listed = |bench: &Bench, symbol: &str| {
        let map = bench.read("map");
        let mut words = map.split_whitespace().skip_while(|word| *word != symbol);
        format!("0x{}", words.nth(1).unwrap().trim_start_matches('0'))
    };
    let bench = game("clang --driver-mode=cl --target=i686-pc-windows-msvc -EHs -GS-", link, symbols, listed);
    assert_contains(bench.run(&["match"]).exits(3).stdout, "type_info::`vftable' is only declared");
    bench.write("symbols.txt", format!("??_7type_info@@6B@ = {}", listed(&bench, "??_7type_info@@6B@")));
    holds_to_everything(&bench);
}

#[test]
fn a_project_shows_its_compiler_only_its_own_toolchains_and_those_that_the_user_allows() {
    let bench = library("int f(void) { return 7; }");
    let root = bench.home().parent().unwrap().to_owned();
    for folder in ["old", "../elsewhere", ".private"] {
        bench.write(&format!("{folder}/bin/oldcc"), "#!/bin/sh\nexec gcc -O2 -I/toolchain/old/include \"$@\"\n");
        bench.write(&format!("{folder}/include/seven.h"), "#define SEVEN 7\n");
        bench.shell(&format!("chmod +x {folder}/bin/oldcc"));
    }
    bench.shell("ln -s ../elsewhere link");
    bench.write("f.c", "#include <seven.h>\nint f(void) { return SEVEN; }");
    let run = |folder: &str, code| {
        bench.write(
            "reprove.toml",
            format!("target = \"original.so\"\n[match]\ncc = \"oldcc\"\ntoolchains.old = \"{folder}\"\n"),
        );
        bench.json(&["match", "--function", "f", "--rebuild", "f.c", "--save", "f"], code)
    };
    run("old", 0);
    bench.write("old/include/seven.h", "#define SEVEN 77\n");
    assert_eq!(bench.json(&["status"], 0)["checks"][0]["reason"], "the compiler changed");
    for folder in ["../elsewhere", "link", ".private"] {
        assert_contains(&run(folder, 2)["error"]["hint"], "reprove config set sandbox.toolchains");
    }
    bench.run(&["config", "set", "sandbox.toolchains", &root.display().to_string()]).exits(0);
    run("~/elsewhere", 0);
    for folder in ["~", ".", "../home", "../home/cache"] {
        assert_contains(&run(folder, 2)["error"]["message"], "would show the sandbox");
    }
}

#[test]
fn an_include_does_not_bring_a_hidden_or_outside_file_to_the_compiler() {
    let bench = library("int f(void) { return 7; }");
    bench.write("../notes", "made-up-secret");
    bench.write(".env", "made-up-secret");
    bench.shell("ln -s ../notes notes.h");
    for name in ["../notes", ".env", "notes.h"] {
        let error =
            compare(&bench, "f", &format!("#include \"{name}\"\nint f(void) {{ return 7; }}"), &[], 2).to_string();
        assert!(error.contains("No such file") && !error.contains("made-up-secret"), "{error}");
    }
}
