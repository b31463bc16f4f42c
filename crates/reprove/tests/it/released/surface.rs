//! Every line of `surface.txt` must stay true. `scripts/references` adds what is new to it, and removes nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::HERE;
use crate::agents::mcp::Client;
use crate::agents::scene::{LIBRARY, SIGNATURE, plainly, scene};
use crate::bench::{Bench, assert_contains};

/// Each path in a document, with its type. Null says nothing of a type.
fn shape(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                shape(&format!("{path}.{name}"), field, lines);
            }
            return;
        }
        Value::Array(items) => {
            for item in items.iter() {
                shape(&format!("{path}[]"), item, lines);
            }
            " array"
        }
        Value::Null => "",
        Value::Bool(_) => " boolean",
        Value::Number(_) => " number",
        Value::String(_) => " string",
    };
    lines.extend([path.to_owned(), format!("{path}{kind}")]);
}

fn surface() -> BTreeSet<String> {
    let (bench, _model) = scene(plainly);
    let mut lines = BTreeSet::new();
    let mut command = "";
    let commands = bench.run(&["reference", "commands"]).exits(0).stdout;
    for line in commands.lines() {
        command = line.strip_prefix("## ").unwrap_or(command);
        let flag = line.get(6..).filter(|flag| flag.starts_with("--") && !flag.starts_with("--help"));
        lines.insert(format!("{command} {}", flag.unwrap_or_default().split(' ').next().unwrap()).trim().to_owned());
    }
    lines.remove("");
    for tool in Client::start(&bench, &[]).ask("tools/list", json!({}))["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        let schema = &tool["inputSchema"];
        lines.insert(format!("tool {name} requires {}", schema.get("required").unwrap_or(&json!([]))));
        for (field, about) in schema["properties"].as_object().unwrap() {
            lines.insert(format!("tool {name} {field} {}", about["type"].as_str().unwrap_or("any")));
        }
    }
    bench.write("right.c", "unsigned scramble_word(unsigned x) { return x * 40503u + 7; }\n");
    bench.write("wrong.c", "unsigned scramble_word(unsigned x) { return x * 40503u + 8; }\n");
    let pair = format!("--original {LIBRARY} --function scramble_word");
    let search = format!("--signature '{SIGNATURE}' --seed 1 --count 2000");
    let calls = [
        (format!("inspect {LIBRARY}"), 0),
        (format!("functions {LIBRARY}"), 0),
        (format!("decompile {LIBRARY} scramble_word"), 0),
        (format!("disassemble {LIBRARY} scramble_word"), 0),
        (format!("strings {LIBRARY}"), 0),
        ("xrefs libz.so.1 deflateEnd".into(), 0),
        ("calls libz.so.1 compress2".into(), 0),
        (format!("verify {pair} --rebuild right.c {search} --save right"), 0),
        (format!("verify {pair} --rebuild wrong.c {search}"), 1),
        (format!("match {pair} --rebuild right.c --cc 'cc -O1'"), 0),
        (format!("match {pair} --rebuild wrong.c --cc 'cc -O1'"), 1),
        ("status".into(), 0),
        (format!("run {LIBRARY} Explain"), 0),
        ("tasks".into(), 0),
        ("evidence list --limit 1".into(), 0),
        ("inspect absent".into(), 2),
    ];
    for (line, code) in calls {
        let words = shlex::split(&line).unwrap();
        let mut answer = bench.json(&words.iter().map(String::as_str).collect::<Vec<_>>(), code);
        // These hold whatever the last call was given.
        answer.pointer_mut("/evidence/0/input").map(Value::take);
        shape(&format!("json {} (exit {code}) ", words[0]), &answer, &mut lines);
    }
    lines
}

#[test]
fn no_command_flag_tool_or_field_has_gone() {
    let path = format!("{HERE}/surface.txt");
    let now = surface();
    let pinned: BTreeSet<String> = std::fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    assert_eq!(pinned.difference(&now).collect::<Vec<_>>(), Vec::<&String>::new());
    if std::env::var_os("REPROVE_PIN").is_some() {
        let is_implied = |line: &&String| {
            line.starts_with("json")
                && now.range(format!("{line} ")..).next().is_some_and(|next| next.starts_with(&format!("{line} ")))
        };
        std::fs::write(
            path,
            now.iter().filter(|line| !is_implied(line)).map(|line| format!("{line}\n")).collect::<String>(),
        )
        .unwrap();
    } else {
        assert!(pinned.contains("reprove verify --seed") && pinned.contains("tool inspect target string"));
    }
}

#[test]
fn the_manuals_references_are_those_of_this_code() {
    for page in ["commands", "tools"] {
        let written = std::fs::read_to_string(format!("{HERE}/../../../../../docs/{page}.md")).unwrap();
        assert!(Bench::new().run(&["reference", page]).exits(0).stdout == written, "run scripts/references");
    }
}

#[test]
fn bash_completes_a_flag_and_man_shows_every_command() {
    let bench = Bench::new();
    bench.write("reprove.bash", bench.run(&["completions", "bash"]).exits(0).stdout);
    let complete = ". ./reprove.bash; COMP_WORDS=(reprove verify --sig) COMP_CWORD=2; _reprove reprove --sig verify; echo $COMPREPLY";
    assert_eq!(bench.shell(&format!("bash -c '{complete}'")), "--signature\n");
    bench.write("reprove.1", bench.run(&["reference", "man"]).exits(0).stdout);
    let shown = bench.shell("groff -man -Tascii -P-cbou reprove.1");
    for part in ["REPROVE PATCH APPLY", "--signature", "EXIT STATUS"].iter() {
        assert_contains(&shown, part);
    }
}
