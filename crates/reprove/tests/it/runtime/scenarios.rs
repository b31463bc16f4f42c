//! Scenarios: less on a pseudo-terminal, and xmessage under Xvfb.

use serde_json::json;

use super::{number, run, write_with};
use crate::bench::{Bench, assert_contains};

const PAGER: &str = include_str!("../../../../../examples/scenarios/pager.c");
const MESSAGE: &str = include_str!("../../../../../examples/scenarios/message.c");
const LESS: &str = "verify --original less --rebuild pager.c --scenario less.toml --seed 1 --count 12";
const XMESSAGE: &str = "verify --original xmessage --rebuild message.c --build 'cc -O2 message.c -lX11 -o $OUT' \
                        --scenario xmessage.toml --mask '(?stderr)Warning: .*\\n' --seed 1 --count 3";

fn bench() -> Bench {
    let bench = Bench::new();
    bench.write("pager.c", PAGER);
    bench.write("message.c", MESSAGE);
    bench.write("less.toml", include_str!("../../../../../examples/scenarios/less.toml"));
    bench.write("xmessage.toml", include_str!("../../../../../examples/scenarios/xmessage.toml"));
    bench.write("notes.txt", include_str!("../../../../../examples/scenarios/notes.txt"));
    bench
}

#[test]
fn a_right_pager_shows_every_screen_that_less_does() {
    let bench = bench();
    let result = run(&bench, &format!("{LESS} --save pager"), 3);
    assert_eq!((&result["cases"], &result["counterexample"]), (&json!(14), &json!(null)), "{result}");
    assert!(number(&result, "/coverage/taken") > 300 && number(&result, "/planted/caught") > 0, "{result}");

    assert_eq!(run(&bench, "status", 0)["checks"][0]["state"], "weak");
    bench.write("notes.txt", bench.read("notes.txt") + "one more\n");
    assert_eq!(run(&bench, "status", 0)["checks"][0]["reason"], "the scenario changed");
    write_with(&bench, "pager.c", PAGER, "if (to == top) putchar('\\a');", "");
    assert_contains(run(&bench, "recheck", 1)["checks"][0]["reason"].as_str().unwrap(), r#"{"bell":"rang"}"#);
}

#[test]
fn subtly_wrong_pagers_are_caught_at_the_step_that_shows_it() {
    let bench = bench();
    for (piece, with, step, shown) in [
        ("' ' ? page :", "' ' ? page - 1 :", json!({"keys": "space"}), "line 12 of 40"),
        ("%.*s\\033[7m", "%.*s\\033[1m", json!({"type": "/7 of\n"}), "line ‹bold:7› ‹bold:of› 40"),
        ("tcsetattr(0, TCSANOW, &cooked);", "", json!({"keys": "q"}), "no echo"),
    ] {
        write_with(&bench, "pager.c", PAGER, piece, with);
        let found = run(&bench, LESS, 1)["counterexample"].take();
        assert_eq!(found["input"]["steps"].as_array().unwrap().last(), Some(&step));
        assert_contains(&found["rebuild"], shown);
    }
}

#[test]
fn a_right_window_has_every_pixel_of_xmessage() {
    let result = run(&bench(), XMESSAGE, 3);
    assert_eq!((&result["cases"], &result["counterexample"]), (&json!(6), &json!(null)), "{result}");
    assert!(number(&result, "/coverage/taken") > 20, "{result}");
}

#[test]
fn subtly_wrong_windows_are_caught_and_drawn() {
    let bench = bench();
    write_with(&bench, "message.c", MESSAGE, "== XK_Return", "== XK_space");
    assert_eq!(run(&bench, XMESSAGE, 1)["counterexample"]["rebuild"]["program"], "exited with 10");
    write_with(&bench, "message.c", MESSAGE, "if (event.type == EnterNotify) lit = which;", "");
    let found = run(&bench, &format!("{XMESSAGE} --diff-image odd.png"), 1)["counterexample"].take();
    assert_eq!(found["rebuild"]["pixels"]["within"], json!({"x": 40, "y": 31, "width": 20, "height": 17}));
    let red = bench.shell("pngtopnm odd.png | ppmhist -noheader | awk '$1 == 255 && $2 == 0 { print $5 }'");
    assert_eq!(red.trim(), found["rebuild"]["pixels"]["count"].to_string());

    write_with(&bench, "message.c", MESSAGE, "ink, 2, 13", "ink, 3, 13");
    run(&bench, XMESSAGE, 1);
    let masked = "masks = [{ x = 6, y = 6, width = 110, height = 16 }]\n".to_owned() + &bench.read("xmessage.toml");
    bench.write("xmessage.toml", masked);
    assert_contains(&run(&bench, XMESSAGE, 3)["blind_spots"], "height = 16 } is masked, and was not compared");
}

fn scripts(original: &str, rebuild: &str, scenario: &str) -> Bench {
    let bench = Bench::new();
    bench.write("tool", format!("#!/bin/sh\n{original}"));
    bench.write("mine", format!("#!/bin/sh\n{rebuild}"));
    bench.write("s.toml", scenario);
    bench
}

const SCRIPTS: &str = "verify --original ./tool --rebuild mine --scenario s.toml";

#[test]
fn what_scrolled_away_and_what_was_written_are_compared() {
    let differs = |original, rebuild| {
        run(&scripts(original, rebuild, "steps = [{ type = \"hi\\n\" }]"), SCRIPTS, 1)["counterexample"]["rebuild"]
            .take()
    };
    assert_eq!(differs("seq 1 99", "seq 1 99 | sed 's/^5$/five/'"), json!({"scrolled row 4": "five"}));
    assert_eq!(differs("head -n 1 > out", "head -c 2 > out")["files"], json!({"out": "hi"}));
}

#[test]
fn what_comes_just_after_the_last_step_is_seen_and_a_program_that_goes_on_is_said_to() {
    let scenario = "steps = [{ type = \"go\\n\" }]";
    let late = |word: &str| format!("read -r _; sleep 0.15; echo {word}; read -r _");
    let found = run(&scripts(&late("saved"), &late("lost"), scenario), SCRIPTS, 1)["counterexample"].take();
    assert_eq!(found["rebuild"]["row 1"], "lost");
    let result = run(&scripts(&late("saved"), &late("sav'ed'"), scenario), SCRIPTS, 3);
    assert_contains(&result["blind_spots"], "still running after the last step");
}

#[test]
fn a_screen_that_changes_by_itself_is_offered_a_mask() {
    let bench = scripts("echo at $(tr -dc 0-9 </proc/uptime)", "echo at 0", "steps = []");
    assert_contains(&run(&bench, SCRIPTS, 3)["blind_spots"][0]["what"], "to masks");
    assert_eq!(run(&bench, &format!("{SCRIPTS} --mask '[0-9]+'"), 3)["cases"], 2);
}

#[test]
fn both_sides_get_one_world_which_a_counterexample_keeps() {
    let shows = "echo $(date +%s) $$ $(od -An -N4 -tu4 /dev/urandom)";
    let bench = scripts(shows, &format!("true; {shows}"), "steps = []");
    assert_eq!(run(&bench, &format!("{SCRIPTS} --seed 1 --count 1"), 3)["cases"], 2);

    bench.write("mine", format!("#!/bin/sh\n{shows} more"));
    let found = run(&bench, &format!("{SCRIPTS} --seed 1 --count 1"), 1)["counterexample"].take();
    let world = &found["input"]["world"];
    assert_contains(&found["original"]["row 0"], &format!("{} {} ", world["time"], world["pid"]));

    bench.write("s.toml", "world = { time = 86400, pid = 777 }\nsteps = [{ wait = \"86400 777\" }]");
    let found = run(&bench, &format!("{SCRIPTS} --seed 2 --count 1"), 1)["counterexample"].take();
    assert_contains(&found["rebuild"]["row 0"], "more");
}

#[test]
fn a_mode_and_a_file_in_tmp_are_compared() {
    let bench = scripts("touch /tmp/lock; chmod 600 /tmp/lock", "touch /tmp/lock", "steps = []");
    assert_eq!(run(&bench, SCRIPTS, 1)["counterexample"]["original"]["modes"], json!({"/tmp/lock": "600"}));
}

#[test]
fn a_wait_in_vain_is_a_difference_in_the_rebuild_and_a_mistake_in_the_original() {
    let scenario = "steps = [{ wait = \"ready\" }]";
    let found = run(&scripts("sleep 0.3; echo ready", "echo readt", scenario), SCRIPTS, 1)["counterexample"].take();
    assert_eq!(found["rebuild"]["waited in vain for"], "ready");
    let error = run(&scripts("echo other", "echo ready", scenario), SCRIPTS, 2)["error"]["message"].take();
    assert_contains(error, "the original never showed");
}

#[test]
fn a_rebuild_that_starts_the_original_is_refused() {
    let bench = bench();
    bench.write("wraps", "#!/bin/sh\nexec less \"$@\"");
    let error = run(&bench, "verify --original less --rebuild wraps --scenario less.toml", 2)["error"].take();
    assert_contains(&error["message"], "loads or starts the original");
}
