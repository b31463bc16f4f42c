//! A check's name is its own, and what the user wrote in its file stays there.

use serde_json::json;

use super::{REBUILD, VERIFY};
use crate::agents::model::{call, text};
use crate::agents::scene::{LIBRARY, SIGNATURE, address, compile, run, scene, write};
use crate::bench::{Bench, assert_contains, column};

const SAVE: [&str; 4] = ["--count", "2000", "--save", "mine"];

fn saved() -> Bench {
    let bench = Bench::new();
    compile(&bench, 40503);
    bench.write("mine.c", REBUILD);
    bench.json(&[&VERIFY[..], &SAVE].concat(), 0);
    bench
}

#[test]
fn a_name_that_another_check_has_is_refused_before_anything_is_written() {
    let bench = saved();
    bench.shell(&format!("cp mine.c other.c; cp {LIBRARY} other.so"));
    let before = bench.shell("cat checks/* mine.c");
    let with = |old: &str, new: &'static str| VERIFY.map(|word| if word == old { new } else { word }).to_vec();
    let bytes = ["match", "--original", LIBRARY, "--function", "scramble_word", "--rebuild", "mine.c"];
    let decompiled = ["rebuild", LIBRARY, "invert_bytes", "--signature", "void f(char b[n], int n)", "--out", "mine.c"];
    for (command, why) in [
        (with("scramble_word", "invert_bytes"), "it has function = \"scramble_word\""),
        (with("mine.c", "other.c"), "it has rebuild = \"mine.c\""),
        (with(LIBRARY, "other.so"), "it has original = \"libtoy.so\""),
        (bytes.to_vec(), "it has no kind"),
        (decompiled.to_vec(), "it has function = \"scramble_word\""),
    ] {
        let refused = bench.run(&[&command[..], &["--save", "mine"]].concat()).exits(2);
        assert_contains(refused.stderr, &format!("checks/mine.toml is another check: {why}"));
    }
    assert_eq!(bench.shell("cat checks/* mine.c"), before);

    let at = address(&bench, "scramble_word");
    let respelt = ["verify", "--original", "./libtoy.so", "--function", &at, "--rebuild", "./mine.c"];
    bench.json(&[&respelt[..], &SAVE].concat(), 0);
}

#[test]
fn of_two_checks_that_are_saved_under_one_name_at_once_one_is_refused() {
    let bench = saved();
    bench.shell("cp mine.c other.c; rm -r checks");
    let save = |rebuild| bench.run(&[&VERIFY[..8], &[rebuild, "--seconds", "1", "--save", "mine"]].concat()).code;
    let mut codes = std::thread::scope(|scope| {
        ["mine.c", "other.c"].map(|rebuild| scope.spawn(move || save(rebuild))).map(|saving| saving.join().unwrap())
    });
    codes.sort();
    assert_eq!(codes, [Some(0), Some(2)]);
}

#[test]
fn saving_again_keeps_and_uses_what_was_written_by_hand() {
    let bench = saved();
    let by_hand =
        "# Larger words never occur.\ndomain = [\n  'x=0..999', # measured\n]\nseconds = 0.25 # enough\n# The end.\n";
    let check = format!("# Mine.\n{}{by_hand}", bench.read("checks/mine.toml"));
    let cases = bench.read("checks/mine.cases.jsonl") + "# From the field.\n{\"x\": 5}";
    bench.write("checks/mine.toml", &check);
    bench.write("checks/mine.cases.jsonl", &cases);
    bench.write("mine.c", REBUILD.replace("x * 40503u", "(x & 1023) * 40503u"));

    let again = bench.json(&[&VERIFY[..], &["--save", "mine"]].concat(), 0);
    assert_eq!(again["domain"], json!(["x=0..999"]));
    assert_eq!(bench.read("checks/mine.toml"), check);
    assert!(bench.read("checks/mine.cases.jsonl").starts_with(&cases));
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));

    bench.json(&[&VERIFY[..], &["--domain", "x=0..500", "--seconds", "0.5", "--save", "mine"]].concat(), 0);
    assert_eq!(bench.read("checks/mine.toml"), check.replace("'x=0..999'", "\"x=0..500\"").replace("0.25", "0.5"));
    assert_eq!(bench.json(&["status"], 0)["counts"], json!({"verified": 1}));
}

#[test]
fn a_task_s_check_is_offered_under_a_name_that_no_other_has() {
    let (bench, _model) = scene(|request| match request.turn() {
        0 => write("new.c", REBUILD),
        1 => call(
            "verify",
            json!({"original": LIBRARY, "function": "scramble_word", "signature": SIGNATURE, "rebuild": "new.c", "count": 2000}),
        ),
        _ => text("It is rebuilt."),
    });
    bench.write("mine.c", REBUILD);
    bench.json(&[&VERIFY[..], &["--count", "2000", "--save", "scramble_word"]].concat(), 0);
    run(&bench, &["--into", "out"], 0);
    let command = bench.json(&["patch", "apply"], 0)["next"][0].take();
    let words = shlex::split(command.as_str().unwrap()).unwrap();
    bench.json(&words[1..].iter().map(String::as_str).collect::<Vec<_>>(), 0);
    assert_eq!(column(&bench.json(&["status"], 0)["checks"], "name"), ["scramble_word", "scramble_word-2"]);
    assert_contains(bench.read("checks/scramble_word.toml"), "rebuild = \"mine.c\"");
}

#[test]
fn checks_in_folders_count_and_a_check_s_own_files_do_not() {
    let bench = saved();
    bench.json(&[&VERIFY[..], &["--count", "2000", "--save", "sub/good"]].concat(), 0);
    bench.write("checks/sub/bad.toml", "not = a check");
    let rechecked = bench.json(&["recheck"], 2);
    assert_eq!(column(&rechecked["checks"], "name"), ["mine", "sub/bad", "sub/good"]);
    assert_eq!(column(&rechecked["checks"], "state"), ["verified", "failed", "verified"]);
    assert_contains(bench.run(&["status"]).exits(0).stdout, "checks/sub/bad.toml: line 1");

    bench.shell("rm -r checks/sub; mkdir shared; ln -s ../shared checks/linked");
    bench.write("checks/program.toml", "original = 'cat'\nrebuild = 'mine.c'\nsamples = './checks/samples'\n");
    bench.write("checks/samples/one.toml", "any = 'thing'");
    let checks = bench.json(&["status"], 0)["checks"].take();
    assert_eq!(column(&checks, "name"), ["linked/*", "mine", "program"]);
    assert_contains(&checks[0]["reason"], "it is behind a link");
}

#[test]
fn a_tilde_in_a_check_or_in_the_match_table_is_the_home_folder() {
    let bench = Bench::new();
    compile(&bench, 40503);
    let at = address(&bench, "scramble_word");
    bench.write("../code/mine.c", REBUILD);
    bench.write("src/bytes.c", format!("#include \"factor.h\"\n{}", REBUILD.replace("40503u", "FACTOR")));
    bench.write("headers/factor.h", "#define FACTOR 40503u\n");
    bench.write("names.txt", format!("pinned = {at};\n"));
    bench.write(
        "reprove.toml",
        "[match]\ninclude = ['~/work/headers']\nsymbols = '~/work/names.txt'\nsources = ['~/work/src']\n\
         [[match.file]]\npath = '~/work/src'\ncc = 'cc -O1'\n",
    );
    let original = format!("original = '~/work/{LIBRARY}'\n");
    bench.write(
        "checks/bytes.toml",
        format!("kind = 'match'\n{original}function = 'pinned'\nrebuild = '~/work/src/bytes.c'\n"),
    );
    let behaviour = format!("function = '{at}'\nsignature = '{SIGNATURE}'\nrebuild = '~/code/mine.c'\nseconds = 0.2\n");
    bench.write("checks/behaviour.toml", original + &behaviour);
    assert_eq!(bench.json(&["recheck"], 0)["counts"], json!({"exact": 1, "verified": 1}));
}
