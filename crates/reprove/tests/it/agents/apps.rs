//! A task on an archive or a folder, and a contract about what is inside.

use serde_json::{Value, json};

use super::model::{Request, Role, Say, call};
use super::scene::*;
use crate::bench::{Bench, assert_contains};

const CRC: &str = "// A checksum.\nexports.sum = function sum(text) {\n  return text.length % 65521;\n};\nfunction other() { return 99; }\n";

fn delegate_on(file: &str) -> Say {
    let mut package = package("Explain sum.");
    package["files"] = json!([file]);
    call("delegate", package)
}

fn write_app(bench: &Bench) {
    bench.write("app/lib/crc.js", CRC);
    bench.write("app/private/key.js", "function hidden() {}");
    bench.write("Tax.java", "class Tax { static int on(int cents) { return cents * 119; } }");
    bench.shell("javac -d app/lib Tax.java; cd app; zip -qr ../app.zip lib");
}

fn contract(name: &str, modulus: u32, rate: u32, line: u32) -> Value {
    json!({
        "functions": [{"name": name}, {"name": "tax", "in": "Tax.on(int):int"}],
        "constants": [
            {"name": "modulus", "value": modulus, "in": "lib/crc.js:2:15"},
            {"name": "rate", "value": rate, "in": "Tax.on"},
            {"name": "again", "value": 65521, "file": "app.zip!lib/crc.js", "lines": [line, line]},
        ],
    })
}

#[test]
fn a_contract_about_an_archive_is_checked_against_its_members() {
    let (bench, model) = scene(|request: &Request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => delegate_on("app.zip!lib/crc.js"),
        (Role::Specialist, 0) => call("decompile", json!({"target": "app.zip", "functions": ["sum"]})),
        (Role::Specialist, 1) => report(request, contract("total", 99, 120, 1)),
        (Role::Specialist, _) => report(request, contract("sum", 65521, 119, 3)),
        _ => plainly(request),
    });
    write_app(&bench);
    assert_eq!(bench.json(&["run", "app.zip", "Explain it."], 0)["delegations"][0]["contract"], "checked");
    let told = model.last(Role::Specialist).news();
    for problem in [
        "has no function \"total\"",
        "99 is not in the code of sum",
        "120 is not in the code of Tax.on",
        "65521 is not on those lines",
    ] {
        assert_contains(&told, problem);
    }
    assert_eq!((model.last(Role::Specialist).turn(), told.matches("\n- ").count()), (2, 4), "{told}");
}

#[test]
fn a_specialist_sees_a_large_folder_as_one_app_but_only_its_listed_files() {
    let (bench, model) = scene(|request: &Request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => delegate_on("lib"),
        (Role::Specialist, 0) => call("functions", json!({"target": ".", "match": "^(sum|hidden)$"})),
        (Role::Specialist, 1) => call("read", json!({"target": ".!private/key.js"})),
        (Role::Specialist, 2) => call("shell", json!({"command": "ls lib | wc -l"})),
        (Role::Specialist, _) => report(request, json!({"functions": [{"name": "sum", "file": "."}]})),
        _ => plainly(request),
    });
    write_app(&bench);
    for n in 0..700 {
        bench.write(&format!("app/lib/{n}.js"), "exports.n = 1;");
    }
    assert_eq!(bench.json(&["run", "app", "Explain it."], 0)["delegations"][0]["contract"], "checked");
    let seen = model.last(Role::Specialist).all();
    for part in ["lib/crc.js:2:15  sum(text)", "has no member \"private/key.js\"", "702"].iter() {
        assert_contains(&seen, part);
    }
    assert!(!seen.contains("hidden()"));
}

#[test]
fn an_mcp_client_reaches_members_and_companions_only_below_its_roots() {
    let bench = Bench::new();
    write_app(&bench);
    bench.write(
        "outside.map",
        r#"{"version": 3, "sources": ["s.js"], "sourcesContent": ["secret"], "names": [], "mappings": ""}"#,
    );
    bench.shell("cp app.zip app/inner.zip; ln -s ../../outside.map app/lib/crc.js.map");
    assert_eq!(bench.json(&["read", "app/lib/crc.js!s.js"], 0)["text"], "secret\n");
    let mut client = super::mcp::Client::start(&bench, &["--root", "app"]);
    let mut read = |target: &str| client.call("read", json!({"target": target}));
    assert_contains(read("app/inner.zip!lib/crc.js").1, "% 65521");
    assert_contains(read("app.zip!lib/crc.js").1, "below this server's roots");
    assert_contains(read("app/lib/crc.js!s.js").1, "has no member");
    assert_contains(
        client.call("observe", json!({"target": "app/lib/crc.js", "eval": "1"})).1,
        "is for the user alone",
    );
    client.leave();
}
