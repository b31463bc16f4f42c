//! The reading tools on apps, and `observe`. Targets come from packages, or are built by the real tools.

mod android;
mod bundles;
mod carried;
mod containers;
mod damaged;
mod dotnet;
mod electron;
mod jvm;
mod observing;
mod packages;
mod references;
mod scripts;
mod wasm;

use serde_json::Value;

use crate::bench::{Bench, column};

/// Where scripts/packages/apps.sh installs.
pub const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/apps");

pub fn package(name: &str) -> String {
    let path = format!("{INSTALLED}/node_modules/{name}");
    assert!(std::path::Path::new(&path).exists(), "{path} is missing: run scripts/packages/apps.sh");
    path
}

/// Runs a shell command with the installed npm programs and `dx` at hand.
pub fn build(bench: &Bench, script: &str) -> String {
    let programs = package(".bin");
    let dx = format!("java -cp {INSTALLED}/dx.jar com.android.dx.command.Main --dex");
    bench.shell(&format!("export PATH={programs}:$PATH NODE_PATH={programs}/..; dx() {{ {dx} \"$@\"; }}; {script}"))
}

fn count(bench: &Bench, script: &str) -> u64 {
    bench.shell(&format!("{script} | wc -l")).trim().parse().unwrap()
}

/// All the rows of one of `inspect`'s lists.
fn list(bench: &Bench, target: &str, topic: &str) -> Value {
    bench.json(&["inspect", target, "--list", topic, "--limit", "0"], 0)[topic].take()
}

#[track_caller]
fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {rows:.2000}"))
}

fn dossier(bench: &Bench, target: &str, function: &str) -> Value {
    bench.json(&["decompile", target, function], 0)["functions"][0].take()
}

fn source(bench: &Bench, target: &str, function: &str) -> String {
    dossier(bench, target, function)["source"].as_str().unwrap().to_owned()
}

/// The functions that the matches of a search are in.
fn found_in(bench: &Bench, target: &str, flag: &str, sought: &str) -> Vec<String> {
    let matches = bench.json(&["search", target, flag, sought], 0)["matches"].take();
    matches.as_array().unwrap().iter().filter_map(|one| Some(one["functions"][0].as_str()?.to_owned())).collect()
}

/// The error of a command that must fail.
#[track_caller]
fn refusal(bench: &Bench, arguments: &[&str], code: &str) -> String {
    let error = bench.json(arguments, 2)["error"].take();
    assert_eq!(error["code"], code, "{error}");
    error.to_string()
}

/// A bench whose `PATH` has only these programs of the machine's, the sandbox, and whatever is put in `tools/`.
fn with_only(programs: &[&str]) -> Bench {
    let mut bench = Bench::new();
    bench.shell(&format!(
        "mkdir tools; for one in bwrap {}; do ln -s $(command -v $one) tools; done",
        programs.join(" ")
    ));
    bench.set("PATH", &bench.path("tools").display().to_string());
    bench
}
