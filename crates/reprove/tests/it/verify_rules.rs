//! The rules that every verdict keeps to, each run on every kind of side.
//!
//! Every kind computes a number from a number `x`, by a body that reads the same in all their languages. A new kind is
//! one entry in `kinds!`, and a new rule is a function and its name in `rules!`. Every rule applies to every kind.

use serde_json::{Value, json};

use crate::agents::mcp::Client;
use crate::bench::{Bench, assert_contains};
use crate::checking::kinds;

const RIGHT: &str = "return x > 20 ? x - 5 : x + 100;";
const WRONG: &str = "return x > 21 ? x - 5 : x + 100;";
/// They take both ways of [`RIGHT`], and show where it turns.
const INPUTS: [u8; 4] = [5, 20, 21, 30];

struct Kind {
    /// The ending of a source file's name.
    language: &'static str,
    /// A source file, with `BODY` for the body.
    source: &'static str,
    /// A shell command that makes the original from `original.LANGUAGE`.
    build: &'static str,
    /// The original, and what else the check needs, as the fields of the `verify` tool.
    check: fn() -> Value,
    /// How many cases a search needs.
    count: u32,
    /// A case that gives `x`, or nothing where the check itself gives the [`INPUTS`].
    case: Option<fn(u8) -> Value>,
    /// Two statements that end a call in two ways.
    crashes: [&'static str; 2],
    /// A field of the tool that narrows what is compared.
    narrowing: (&'static str, &'static str),
    /// The name of a rebuild that takes its answers from the original, a command that writes it, and why it is refused.
    borrower: [&'static str; 3],
}

const FUNCTION: Kind = Kind {
    language: "c",
    source: "#include <stdlib.h>\nint f(unsigned char x) { BODY }",
    build: "cc -O1 -shared -fPIC -s original.c -o original",
    check: || json!({"original": "./original", "function": "f", "signature": "int f(uint8_t x)"}),
    count: 2000,
    case: Some(|x| json!({"x": x})),
    crashes: ["abort();", "*(volatile int *)0 = 0;"],
    narrowing: ("domain", "x=0..99"),
    borrower: ["mine.c", "echo 'int f(); int rebuild(unsigned char x) { return f(x); }'", "function under test"],
};

const PROGRAM: Kind = Kind {
    source: "#include <stdio.h>\n#include <stdlib.h>\n__attribute__((noinline)) int f(int x) { BODY }
             int main(int count, char **words) { printf(\"%d\\n\", f(atoi(words[1]))); }",
    build: "cc -O1 -s original.c -o original",
    check: || json!({"original": "./original", "args": ["{int:18..23}"]}),
    count: 48,
    case: Some(|x| json!({"args": [x.to_string()]})),
    narrowing: ("mask", "never shown"),
    borrower: ["mine", "cat original", "is the original file"],
    ..FUNCTION
};

const METHOD: Kind = Kind {
    language: "java",
    source: "class A { static int f(int x) { BODY } }",
    build: "javac -g --release 8 original.java; zip -q original.jar A.class",
    check: || json!({"original": "original.jar", "function": "A.f"}),
    count: 1000,
    case: Some(|x| json!([x])),
    crashes: ["throw new IllegalStateException();", "throw new IllegalArgumentException();"],
    narrowing: ("domain", "x=0..99"),
    borrower: ["mine.jar", "cat original.jar", "is the original file"],
};

macro_rules! rules {
    ($kind:ident) => {
        rules!(
            $kind: a_right_rebuild_is_verified
            a_wrong_rebuild_differs_on_a_case_that_replays
            a_way_that_no_case_takes_is_weak
            no_finished_case_is_no_pass
            two_different_crashes_differ
            what_a_model_narrowed_is_weak
            a_rebuild_that_uses_the_original_is_refused
            one_seed_gives_one_result
        );
    };
    ($kind:ident: $($rule:ident)*) => {
        $(#[test]
        fn $rule() {
            super::$rule(&$kind);
        })*
    };
}

macro_rules! kinds {
    ($($name:ident: $kind:expr,)*) => {
        $(mod $name {
            use super::*;
            const KIND: Kind = $kind;
            rules!(KIND);
        })*
    };
}

kinds! {
    function: FUNCTION,
    function_with_state: Kind {
        source: "#include <stdlib.h>\nint last; static int g(int x) { BODY } void f(unsigned char x) { last = g(x); }",
        check: || json!({"original": "./original", "function": "f", "signature": "void f(uint8_t x)", "declare": ["int last;"]}),
        ..FUNCTION
    },
    function_for_i386: Kind { build: "cc -m32 -O1 -shared -fPIC -s original.c -o original", ..FUNCTION },
    function_in_place: Kind { check: || json!({"original": "./original", "function": "f"}), ..FUNCTION },
    program: PROGRAM,
    scenario: Kind {
        source: "#include <stdio.h>\n#include <stdlib.h>\n__attribute__((noinline)) int f(int x) { BODY }
                 int main(void) { for (int x; scanf(\"%d\", &x) == 1;) printf(\"%d\\n\", f(x)); }",
        build: r#"cc -O1 -s original.c -o original
                  printf %s 'steps = [{ type = "5 20 21 30\n" }, { keys = "ctrl+d" }]' > s.toml"#,
        check: || json!({"original": "./original", "scenario": "s.toml"}),
        case: None,
        ..PROGRAM
    },
    script: Kind {
        language: "js",
        source: "export function f(x) { BODY }",
        build: "mkdir lib; mv original.js lib/original.mjs",
        check: || json!({"original": "lib/original.mjs", "function": "f", "signature": "f(x: integer)"}),
        count: 300,
        crashes: ["throw new RangeError('no');", "throw new TypeError('no');"],
        borrower: ["mine.js", "echo \"export { f } from './lib/original.mjs'\"", "holds the original file"],
        ..FUNCTION
    },
    jvm: METHOD,
    dex: Kind {
        build: concat!(
            "javac --release 7 original.java; java -cp ",
            env!("CARGO_MANIFEST_DIR"),
            "/../../target/apps/dx.jar com.android.dx.command.Main --dex --output=original.dex A.class"
        ),
        check: || json!({"original": "original.dex", "function": "A.f"}),
        narrowing: ("domain", "p0=0..99"),
        borrower: ["mine.dex", "cat original.dex", "is the original file"],
        ..METHOD
    },
    dotnet: Kind {
        language: "cs",
        build: "mcs -optimize -nowarn:162 -target:library original.cs",
        check: || json!({"original": "original.dll", "function": "A.f"}),
        crashes: ["throw new System.FormatException();", "throw new System.ArgumentException();"],
        borrower: ["mine.dll", "cat original.dll", "is the original file"],
        ..METHOD
    },
    webassembly: Kind {
        language: "c",
        source: "__attribute__((export_name(\"f\"))) int f(int x) { BODY }",
        build: "clang --target=wasm32 -O1 -nostdlib -Wl,--no-entry original.c -o original.wasm",
        check: || {
            let build = "clang --target=wasm32 -nostdlib -Wl,--no-entry mine.c -o $OUT";
            json!({"original": "original.wasm", "function": "f", "build": build})
        },
        crashes: ["__builtin_trap();", "*(volatile int *)-8 = 0;"],
        narrowing: ("domain", "p0=0..99"),
        borrower: ["mine.wasm", "cat original.wasm", "is the original file"],
        ..METHOD
    },
}

/// An original of one kind, and a rebuild of it.
struct Pair<'a> {
    kind: &'a Kind,
    bench: Bench,
    rebuild: String,
}

impl<'a> Pair<'a> {
    fn new(kind: &'a Kind, original: &str, rebuild: &str) -> Self {
        let pair = Pair { kind, bench: Bench::new(), rebuild: format!("mine.{}", kind.language) };
        pair.bench.write(&format!("original.{}", kind.language), kind.source.replace("BODY", original));
        pair.bench.shell(kind.build);
        // The comment keeps it from being the original's very file.
        pair.bench.write(&pair.rebuild, kind.source.replace("BODY", rebuild) + " // Mine.");
        pair
    }

    fn fields(&self) -> Value {
        let mut fields = (self.kind.check)();
        fields["rebuild"] = json!(self.rebuild);
        fields["seed"] = json!(1);
        fields["count"] = json!(self.kind.count);
        fields
    }

    #[track_caller]
    fn verify(&self, more: &[&str], code: i32) -> Value {
        let mut flags = Vec::new();
        for (name, values) in self.fields().as_object().unwrap() {
            for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
                flags.push(format!("--{name}={}", value.as_str().map_or(value.to_string(), str::to_owned)));
            }
        }
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        self.bench.json(&[&["verify"], &flags[..], more].concat(), code)
    }

    #[track_caller]
    fn verify_only(&self, cases: &[Value], code: i32) -> Value {
        self.bench.write("cases.jsonl", cases.iter().map(|case| format!("{case}\n")).collect::<String>());
        self.verify(if cases.is_empty() { &[] } else { &["--cases", "cases.jsonl", "--no-generate"] }, code)
    }

    #[track_caller]
    fn verify_on(&self, inputs: &[u8], code: i32) -> Value {
        self.verify_only(&Vec::from_iter(inputs.iter().filter_map(|x| Some(self.kind.case?(*x)))), code)
    }
}

fn a_right_rebuild_is_verified(kind: &Kind) {
    let result = Pair::new(kind, RIGHT, RIGHT).verify(&[], 0);
    assert_eq!((&result["verdict"], &result["blind_spots"]), (&json!("verified"), &json!([])));
    assert_eq!(result["questions"].as_array().unwrap().len(), 5);
    for measure in [&result["cases"], &result["coverage"]["taken"], &result["planted"]["caught"]] {
        assert!(measure.as_u64().unwrap() >= 2, "{result}");
    }
}

fn a_wrong_rebuild_differs_on_a_case_that_replays(kind: &Kind) {
    let pair = Pair::new(kind, RIGHT, WRONG);
    let found = pair.verify(&[], 1)["counterexample"].take();
    assert_contains(&found["input"], "21");
    assert_contains(&found["original"], "16");
    assert_contains(&found["rebuild"], "121");
    assert_eq!(pair.verify_only(&[found["input"].clone()], 1)["counterexample"], found);
}

fn a_way_that_no_case_takes_is_weak(kind: &Kind) {
    let result = Pair::new(kind, &format!("if (x == 77) return 1; {RIGHT}"), RIGHT).verify_on(&INPUTS, 3);
    assert!(kinds(&result["blind_spots"]).contains(&"condition"), "{result}");
}

fn no_finished_case_is_no_pass(kind: &Kind) {
    let result = Pair::new(kind, "for (;;) {}", "for (;;) {}").verify_on(&INPUTS[..1], 3);
    // A scenario compares screens, which a program that never ends has too.
    assert_contains(&result["blind_spots"], if kind.case.is_some() { "no case was compared" } else { "still running" });
}

fn two_different_crashes_differ(kind: &Kind) {
    let [original, rebuild] = kind.crashes.map(|crash| format!("if (x == 21) {crash} {RIGHT}"));
    let found = Pair::new(kind, &original, &rebuild).verify_on(&INPUTS, 1)["counterexample"].take();
    assert_contains(&found["input"], "21");
    assert_ne!(found["original"], found["rebuild"]);
}

fn what_a_model_narrowed_is_weak(kind: &Kind) {
    let pair = Pair::new(kind, RIGHT, RIGHT);
    let (field, value) = kind.narrowing;
    let mut fields = pair.fields();
    fields[field] = json!([value]);
    let (_, text) = Client::start(&pair.bench, &[]).call("verify", fields);
    assert_contains(&text, "weak");
    assert_contains(&text, &format!("the {field} {value}, which you have not approved"));
}

fn a_rebuild_that_uses_the_original_is_refused(kind: &Kind) {
    let [name, command, why] = kind.borrower;
    let pair = Pair { rebuild: name.into(), ..Pair::new(kind, RIGHT, RIGHT) };
    pair.bench.shell(&format!("{command} > {name}"));
    assert_contains(&pair.verify(&[], 2)["error"]["message"], why);
}

fn one_seed_gives_one_result(kind: &Kind) {
    let pair = Pair::new(kind, RIGHT, RIGHT);
    let [first, again] = [(); 2].map(|()| {
        let mut result = pair.verify(&[], 0);
        result.as_object_mut().unwrap().retain(|key, _| !["seconds", "evidence"].contains(&key.as_str()));
        result
    });
    assert_eq!(first, again);
}
