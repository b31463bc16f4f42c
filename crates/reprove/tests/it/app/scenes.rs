//! What the tests of both faces set up: small programs of our own, projects in some state, and scripted tasks.

use serde_json::json;

use crate::agents::model::{Model, Request, Role, Say, call, error, text};
use crate::agents::scene::*;
use crate::bench::Bench;

pub const JAR: &str = "/usr/share/java/commons-cli.jar";
pub const MSCORLIB: &str = "/usr/lib/mono/4.5/mscorlib.dll";

const SHOP: &str = r#"
#include <stdio.h>
int tax(int price) { return price > 100 ? price / 5 : price / 10; }
int total(int price, int count) { if (count <= 0) return 0; return price * count + tax(price); }
int greet(int visits) { if (visits > 3) return puts("welcome back to the shop"); return 0; }
"#;

const SCRAMBLE: &str = "unsigned scramble_word(unsigned x) { return x * 40503u + 7; }\n";

/// Adds `libshop.so`, and skips the first run.
pub fn add_shop(bench: &Bench) {
    bench.write("../shop.c", SHOP);
    bench.shell("cc -O1 -shared -fPIC -s ../shop.c -o libshop.so");
    bench.json(&["config", "set", "caps.turns", "200"], 0);
}

pub fn shop() -> Bench {
    let bench = Bench::new();
    add_shop(&bench);
    bench
}

/// The one file of functions in a whole rebuild of the shop.
pub fn functions_file(bench: &Bench, folder: &str) -> String {
    bench.shell(&format!("grep -l 'FUNCTION:' {folder}/src/*.c")).trim().to_owned()
}

/// Checks of a function that differs only on 401 bytes, of a script and of a program.
pub fn mixed_checks() -> Bench {
    let bench = shop();
    let stir = "void stir(unsigned char *bytes) { for (int i = 0; i < 401; i++) bytes[i] += i + 1; }\n";
    bench.write("stir.c", stir);
    bench.shell("cc -O1 -shared -fPIC -s stir.c -o libstir.so");
    bench.write("stir.c", stir.replace("i < 401", "i < 400"));
    let verify = |line: &str, more: &[&str], code| {
        bench.json(&[&["verify"], &line.split(' ').collect::<Vec<_>>()[..], more].concat(), code)
    };
    let signature = ["--signature", "void stir(uint8_t bytes[401])"];
    verify("--original libstir.so --function stir --rebuild stir.c --save stir", &signature, 1);

    bench.write("fee.js", "export function fee(sum) { return sum * 2; }\n");
    bench.write("mine.js", "export function fee(sum) { return sum + sum; }\n");
    let signature = ["--signature", "fee(sum: number)"];
    verify("--original fee.js --function fee --rebuild mine.js --count 300 --save script", &signature, 0);

    bench.write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); return 0; }\n");
    bench.shell("cc hello.c -o hello; sed -i s/hello/hullo/ hello.c");
    verify("--original ./hello --rebuild hello.c --count 3 --save program", &[], 1);
    bench
}

/// A script as a bundler leaves it: eight functions have one name, and each uses the same string.
pub fn add_namesakes(bench: &Bench) {
    let module = |number: usize| {
        format!(
            "(function(){{function e(t){{var n=t+{number};if(n>9{number})throw Error(\"Request failed\");return n}}window.m{number}=e}})();"
        )
    };
    bench.write("bundle.js", (1..=8).map(module).collect::<String>() + "alert(\"Another string\");");
}

/// The first 60,000 bytes of a real program.
pub fn add_truncated(bench: &Bench) {
    bench.shell("head -c 60000 /usr/bin/gzip > cut");
}

/// Verifies a rebuild. The follow-up "Fail." fails, and any other changes nothing.
pub fn rebuilding(request: &Request) -> Say {
    let check = json!({"original": LIBRARY, "function": "scramble_word", "rebuild": "toy.c", "count": 300});
    match request.turn() {
        0 => Say::Calls(vec![("write_file", json!({"path": "toy.c", "content": SCRAMBLE})), ("verify", check)]),
        _ if request.news().contains("Fail.") && !request.news().contains("Go on.") => {
            error(401, "", json!({"message": "No such key."}))
        }
        _ if request.all().contains("Go on.") => text("Nothing more to change."),
        _ => text("It is rebuilt."),
    }
}

/// Room A asks to pass a name on, and room B rebuilds from the specification.
pub fn clean_room(request: &Request) -> Say {
    const SPEC: &str = "# Behaviour\n[observation] scramble_word multiplies by 40503 and adds 7, modulo 2 to the 32.\n\
        # Inputs\n# Outputs\n# Edge cases\n# Unknowns\n";
    match (request.role(), request.turn()) {
        (Role::Specialist, 0) => look(),
        (Role::Specialist, 1) => {
            call("request_names", json!({"names": ["scramble_word"], "reason": "Callers use it."}))
        }
        (Role::Specialist, 2) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => report(request, json!({"functions": [{"name": "scramble_word", "rebuild": true}]})),
        (_, 0) => Say::Calls(vec![
            ("write_file", json!({"path": "toy.c", "content": SCRAMBLE})),
            ("verify", json!({"rebuild": "toy.c"})),
        ]),
        _ => text("Built."),
    }
}

/// The first specialist declines, and the orchestrator would delegate again.
pub fn declining(request: &Request) -> Say {
    match (request.role(), request.turn()) {
        (Role::Specialist, 0) if !request.all().contains("Merely describe it.") => Say::Refusal,
        (Role::Orchestrator, 1) => call("delegate", package("Merely describe it.")),
        _ => plainly(request),
    }
}

pub fn asking(request: &Request) -> Say {
    match (request.role(), request.turn()) {
        (Role::Specialist, 1) => call("ask", json!({"question": "Which byte order?"})),
        _ => plainly(request),
    }
}

/// A bench with a model and no key.
pub fn keyless() -> (Bench, Model) {
    let bench = Bench::new();
    let model = Model::start(|_| text("Seen."));
    compile(&bench, 3);
    (bench, model)
}
