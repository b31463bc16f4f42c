//! The clean room, judged by searching every request that room B's model received.

use serde_json::{Value, json};

use super::model::{Request, Role, Say, call, text};
use super::scene::*;
use crate::bench::assert_contains;

const SPEC: &str = "# Behaviour\n[observation] It multiplies by 40503 and adds 7, modulo 2 to the 32.\n# \
    Inputs\n# Outputs\n# Edge cases\n# Unknowns\n";
const RIGHT: &str = "unsigned function_1(unsigned x) { return x * 40503u + 7; }\n";

fn toy_report(request: &Request) -> Say {
    let vector = json!({"function": "scramble_word", "input": {"x": 1}, "output": {"result": 40510}});
    report(request, json!({"functions": [{"name": "scramble_word", "signature": SIGNATURE}], "vectors": [vector]}))
}

fn verify() -> (&'static str, Value) {
    ("verify", json!({"rebuild": "toy.c", "seconds": 2}))
}

fn source(content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": "toy.c", "content": content}))
}

fn both_rooms(request: &Request) -> Say {
    match (request.role(), request.turn()) {
        (Role::Specialist, 0) => call("decompile", json!({"target": LIBRARY, "functions": ["scramble_word"]})),
        (Role::Specialist, 1) => {
            call("shell", json!({"command": format!("nm -D {LIBRARY} | grep scramble | cut -c1-16")}))
        }
        (Role::Specialist, 2) => {
            let start = request.news().split("stdout\n").nth(1).unwrap()[..16].trim_start_matches('0').to_owned();
            write(
                "SPEC.md",
                &format!(
                    "{SPEC}[observation] scramble_word is at 0x{start}.\n\n[inference] x *= 40503;\n\nIt says: \
                     {MESSAGE}\n"
                ),
            )
        }
        (Role::Specialist, 4) => {
            Say::Calls(vec![("write_file", json!({"path": "SPEC.md", "content": SPEC})), ("check_spec", json!({}))])
        }
        (Role::Specialist, _) => toy_report(request),
        (_, 0) => Say::Calls(vec![
            ("shell", json!({"command": "ls -A"})),
            ("decompile", json!({})),
            ("recall", json!({"id": "ev_0000000000000000"})),
            ("run_original", json!({"inputs": [{"x": 2}]})),
            source("unsigned misnamed(unsigned x) { return x; }"),
            verify(),
            source("not C"),
            verify(),
            source(&RIGHT.replace('7', "8")),
            ("replay_vectors", json!({"rebuild": "toy.c"})),
            verify(),
        ]),
        (_, 2) => Say::Calls(vec![source(RIGHT), verify()]),
        _ => text("Built."),
    }
}

#[test]
fn room_b_reaches_a_verdict_and_never_receives_anything_of_the_original() {
    let (bench, model) = scene(both_rooms);
    bench.write("reprove.toml", format!("target = \"{LIBRARY}\""));
    bench.write("findings/old.toml", "lessons = [\"scramble_word is short\"]");
    bench.write("README", "mine");
    let outcome = bench.json(&["run", "Rebuild scramble_word.", "--clean-room", "--into", "."], 0);
    assert_eq!(outcome["verdicts"][0]["verdict"], "verified");
    assert_eq!(outcome["patches"][0]["files"], json!(["toy.c", "SPEC.md"]));

    let start = address(&bench, "scramble_word");
    let sent_back = model.sent_to(Role::Specialist)[4].news();
    for problem in [
        "scramble_word is a name",
        &format!("{start} is an address"),
        "line 9 reads as code",
        "is a string from the original",
        "line 11 must begin",
    ] {
        assert_contains(&sent_back, problem);
    }
    assert_contains(model.last(Role::Specialist).news(), "SPEC.md passes the filter");
    let requests = model.sent_to(Role::Builder);
    for seen in [
        "stdout\nREADME\nevidence",
        "you have no tool \"decompile\"",
        "{\"result\":81013}",
        "0 of 1 vectors agree",
        "differs: function_1",
    ] {
        assert_contains(requests[1].news(), seen);
    }
    assert_contains(requests[2].news(), "The work is not finished");
    let room_a_evidence = model.last(Role::Specialist).evidence();
    for request in &requests {
        let sent = request.body.to_string();
        for secret in
            ["scramble", "invert_bytes", "libtoy", "rainy", "param_1", "0x9e37", "affine", &start, &room_a_evidence[0]]
        {
            assert!(!sent.contains(secret), "{secret} crossed:\n{}", request.all());
        }
    }

    let crossed = bench.json(&["tasks", "t1", "--crossed"], 0)["crossed"].as_array().unwrap().clone();
    assert_eq!((crossed.len(), &crossed[0]), (9, &json!({"what": "SPEC.md", "text": SPEC})));
    for item in crossed {
        assert_contains(model.last(Role::Builder).all(), item["text"].as_str().unwrap().trim());
    }
}

#[test]
fn room_b_rebuilds_a_function_in_its_place_and_sees_only_its_own_names() {
    const WRONG: &str = "struct pile { int top; }; int function_1(struct pile *pile) { return pile->top; }";
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => look(),
        (Role::Specialist, 1) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => report(request, json!({"functions": [{"name": "scramble_word", "rebuild": true}]})),
        (_, 0) => Say::Calls(vec![("run_original", json!({"inputs": [{}]})), source(WRONG), verify()]),
        (_, 1) => Say::Calls(vec![source(&WRONG.replace("->top", "->top * 40503u + 7")), verify()]),
        _ => text("Built."),
    });
    bench.write("pile.c", "unsigned scramble_word(unsigned *secret) { return *secret * 40503u + 7; }");
    bench.shell(&format!("cc -O1 -shared -fPIC -s pile.c -o {LIBRARY}; rm pile.c"));
    assert_eq!(run(&bench, &["--clean-room"], 0)["verdicts"][0]["verdict"], "verified");
    let requests = model.sent_to(Role::Builder);
    for seen in ["only `verify` runs it", "differs: function_1", "input:    pile = 0x", "original: result = 7"] {
        assert_contains(requests[1].news(), seen);
    }
    assert_contains(requests[2].news(), "proved");
    for secret in ["scramble", "rdi", "eax"] {
        assert!(!requests[1].news().split(|it: char| !it.is_alphanumeric()).any(|word| word == secret), "{secret}");
    }
}

#[test]
fn a_specification_that_keeps_failing_never_crosses() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => look(),
        1 => write("SPEC.md", &format!("{SPEC}[inference] It is called scramble_word.")),
        _ => toy_report(request),
    });
    assert_contains(&run(&bench, &["--clean-room"], 3)["answer"], "room B did not start");
    assert!(model.sent_to(Role::Builder).is_empty());
}

#[test]
fn the_user_may_allow_a_name_and_room_b_stops_at_its_turn_limit() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => look(),
        (Role::Specialist, 1) => {
            call("request_names", json!({"names": ["scramble_word"], "reason": "Callers link to it.\n\"toy_gain\""}))
        }
        (Role::Specialist, 2) => {
            write("SPEC.md", &format!("{SPEC}[inference] scramble_word ignores invert_bytes and toy_gain."))
        }
        (Role::Specialist, 4) => write("SPEC.md", &format!("{SPEC}[inference] scramble_word ignores invert_bytes.")),
        (Role::Specialist, _) => toy_report(request),
        _ => text("It surely matches."),
    });
    assert_eq!(
        run(&bench, &["--clean-room", "--allow-name", "invert_bytes", "--auto"], 4)["questions"][0]["kind"],
        "names"
    );
    bench.json(&["answer", "t1", "q1", "yes"], 0);
    assert_contains(&bench.json(&["resume", "t1"], 3)["limitations"], "its cap of 25 turns of room B");
    assert_contains(model.sent_to(Role::Specialist)[4].news(), "toy_gain is a name");
    assert_eq!(model.sent_to(Role::Builder).len(), 25);
    assert_contains(model.last(Role::Builder).all(), SIGNATURE);
}

#[test]
fn a_system_program_is_hidden_from_room_b_and_weak_is_an_honest_end() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => call("run_original", json!({"original": "true", "inputs": [{"args": ["7"]}]})),
        (Role::Specialist, 1) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => report(
            request,
            json!({"command_lines": ["{int:0..9}"], "vectors": [{"input": {"args": ["7"]}, "output": {"stdout": ""}}]}),
        ),
        (_, 0) => Say::Calls(vec![
            ("shell", json!({"command": "wc -c < /usr/bin/true"})),
            source("int main(void) { return 0; }\n"),
            verify(),
        ]),
        _ => text("Built."),
    });
    let outcome = bench.json(&["run", "true", "Rebuild it.", "--clean-room"], 3);
    assert_eq!(outcome["verdicts"][0]["verdict"], "weak");
    let news = model.last(Role::Builder).news();
    assert!(news.contains("stdout\n0\n") || news.contains("Permission denied"), "{news}");
    assert!(news.contains("never reached") && !news.contains("0x"), "{news}");
    assert_eq!(model.sent_to(Role::Builder).len(), 2);
}

#[test]
fn where_nothing_runs_without_the_target_room_b_has_no_shell() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => call("decompile", json!({"target": "libc.so.6", "functions": ["toascii"]})),
        (Role::Specialist, 1) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => {
            report(request, json!({"functions": [{"name": "toascii", "signature": "int toascii(int c)"}]}))
        }
        (_, 0) => Say::Calls(vec![
            ("read_file", json!({"path": "/usr/include/ctype.h"})),
            ("verify", json!({"rebuild": "/lib/x86_64-linux-gnu/libc.so.6"})),
            source("int function_1(int c) { return c & 127; }\n"),
            verify(),
        ]),
        _ => text("Built."),
    });
    bench.json(&["run", "libc.so.6", "Rebuild toascii.", "--clean-room"], 0);
    let last = model.last(Role::Builder);
    assert!(!last.tools().contains(&"shell") && !last.all().contains("toascii"));
    assert_eq!(last.news().matches("is outside the workspace").count(), 2);
}

#[test]
fn a_verdict_on_one_function_does_not_count_for_another_whose_name_it_ends_with() {
    const SOURCE: &str =
        "unsigned sum(unsigned x) { return x + 3; }\nunsigned checksum(unsigned x) { return x ^ 5; }\n";
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => call("functions", json!({"target": "libsums.so"})),
        (Role::Specialist, 1) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => {
            let function = |name| json!({"name": name, "signature": "uint32_t f(uint32_t x)"});
            report(request, json!({"functions": [function("sum"), function("checksum")]}))
        }
        (_, 0) => Say::Calls(vec![
            source(&SOURCE.replace('3', "4")),
            ("verify", json!({"function": "checksum", "rebuild": "toy.c", "seconds": 2})),
        ]),
        _ => text("Built."),
    });
    bench.write("sums.c", SOURCE);
    bench.shell("cc -O1 -shared -fPIC -s sums.c -o libsums.so && rm sums.c");
    let flags = ["--clean-room", "--allow-name", "sum", "--allow-name", "checksum", "--max-builder-turns", "3"];
    let outcome = bench.json(&[&["run", "libsums.so", "Rebuild both."][..], &flags].concat(), 3);
    assert_eq!(outcome["verdicts"][0]["verdict"], "verified");
    assert_contains(model.last(Role::Builder).news(), "- sum has no verdict");
}

#[test]
fn room_b_cannot_bury_a_difference_by_leaving_out_its_command_line() {
    const WRONG: &str = "int main(int count, char **words) { return count > 2; }\n";
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => call("run_original", json!({"original": "true", "inputs": [{"args": ["7"]}]})),
        (Role::Specialist, 1) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => report(request, json!({"command_lines": ["{int:0..9}"]})),
        (_, 0) => Say::Calls(vec![
            source(WRONG),
            ("verify", json!({"rebuild": "toy.c", "seconds": 2, "args": ["1 2"], "inputs": [{"args": ["1", "2"]}]})),
            source(&format!("{WRONG}\n")),
            verify(),
        ]),
        _ => text("Built."),
    });
    let outcome = bench.json(&["run", "true", "Rebuild it.", "--clean-room", "--max-builder-turns", "3"], 1);
    assert_contains(model.sent_to(Role::Builder)[1].news(), "weak: the whole program");
    assert_eq!(outcome["verdicts"][0]["verdict"], "differs");
}

#[test]
fn room_b_gets_only_the_files_of_the_users_folder_that_pass_the_filter() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Specialist, 0) => look(),
        (Role::Specialist, 1) => write("SPEC.md", SPEC),
        (Role::Specialist, _) => toy_report(request),
        (_, 0) => Say::Calls(vec![
            ("shell", json!({"command": "grep -r . | sort; echo theirs > notes.txt"})),
            source(RIGHT),
            verify(),
        ]),
        _ => text("Built."),
    });
    let start = address(&bench, "scramble_word");
    let barred = [
        ("notes.txt", format!("It starts at {start}.")),
        ("dump.c", "return uVar1 * 3;".to_owned()),
        ("names.h", "unsigned scramble_word(unsigned);".to_owned()),
        ("banner.txt", MESSAGE.to_owned()),
        ("toy_steps.txt", "3, 5, 8".to_owned()),
        ("packed.bin", "\0packed".to_owned()),
    ];
    for (name, content) in &barred {
        bench.write(&format!("mine/{name}"), content);
    }
    bench.write("mine/main.c", "int main(void) { return invert_bytes != 0; }\n");
    let outcome = run(&bench, &["--clean-room", "--into", "mine", "--allow-name", "invert_bytes"], 0);
    let last = model.last(Role::Builder);
    assert_contains(last.all(), "stdout\nmain.c:int main(void) { return invert_bytes != 0; }\nevidence");
    for (name, content) in &barred {
        assert_contains(&outcome["limitations"], &format!("{name} (room B may not see it: "));
        assert!(!last.all().contains(content) && !last.messages()[1].to_string().contains(name), "{name}");
    }
    assert_eq!(outcome["patches"][0]["files"], json!(["toy.c", "SPEC.md"]));
}
