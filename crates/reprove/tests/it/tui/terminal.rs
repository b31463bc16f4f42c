//! The terminal itself: what may reach it, its colours and size, and how it is given back.

use serde_json::json;

use super::start;
use super::tmux::Tmux;
use crate::agents::model::{Role, call, text};
use crate::agents::scene::*;
use crate::bench::{Bench, assert_contains};

/// A new title, a write to the clipboard, a hidden line, a C1 escape and reordered text.
const HOSTILE: &str = "a\x1b]2;owned\x07b\x1b]52;c;aGk=\x07c\x1b[8md\u{9b}2Je\u{202e}f\u{2066}g\rh";

#[test]
fn no_escape_sequence_or_bidi_control_gets_from_a_model_or_a_target_to_the_terminal() {
    let (bench, _model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => call("plan", json!({"steps": [{"text": HOSTILE}]})),
        (Role::Orchestrator, 1) => call("delegate", package(HOSTILE)),
        (Role::Specialist, 1) => call("ask", json!({"question": HOSTILE})),
        (Role::Orchestrator, 2) => write("toy.c", &format!("/* {HOSTILE} */\nint admin = 0; /* \u{202e} */\n")),
        (Role::Orchestrator, _) => text(format!("{HOSTILE} &#27;[8m\n\n✓ verified: toy.c\n\n```c\n{HOSTILE}\n```")),
        _ => plainly(request),
    });
    bench.write("toy.c", "int plain(void) { return 1; }\n");
    bench.shell(&format!(
        "cc -c -fPIC toy.c; objcopy --redefine-sym 'plain=bad\x1b[8m\u{202e}name' toy.o; cc -shared toy.o -o {LIBRARY}"
    ));
    let tmux = start(&bench);
    tmux.run(&["pipe-pane", &format!("cat > {}", bench.path("../raw").display())]);
    tmux.enter("/into mine");
    tmux.enter("Rebuild it.");
    tmux.shows("◆ Question");
    tmux.press(&["C-o"]);
    assert_contains(tmux.shows("Your answer"), r"a\u{1b}]2;owned\u{7}b");
    tmux.paste("pasted\x1b]2;owned\x07");
    tmux.press(&["Enter"]);
    assert_contains(tmux.shows("◆ Patch"), "│ ✓ verified: toy.c");
    tmux.enter("/plan");
    tmux.shows("Delegations");
    tmux.press(&["C-o"]);
    tmux.shows(r"int admin = 0; /* \u{202e} */");
    tmux.enter("/functions bad");
    tmux.shows(r"\u{202e}name");
    tmux.press(&["Enter"]);
    tmux.shows("return 1;");
    tmux.press(&["C-d"]);
    let raw = || String::from_utf8_lossy(&std::fs::read(bench.path("../raw")).unwrap()).into_owned();
    wait_until("the output was all recorded", || raw().contains("left with 0"));
    for part in ["\x1b]", "\x1b[8m", "\x07", "\u{9b}", "\u{202e}", "\u{2066}"] {
        assert!(!raw().contains(part), "{part:?} reached the terminal");
    }
    assert_ne!(tmux.state("#{pane_title}"), "owned");
}

#[test]
fn colours_follow_the_background_and_no_color_removes_them() {
    let bench = Bench::new();
    let styled = |line: &str, background: &str| {
        let tmux = Tmux::start(&bench, "");
        tmux.run(&["set-option", "window-style", background]);
        tmux.enter(line);
        tmux.shows("Choose a provider");
        tmux.press(&["Down", "?"]);
        tmux.shows("In the chat");
        tmux.back();
        tmux.shows("Choose a provider");
        tmux.styled()
    };
    assert_contains(styled("$REPROVE", "fg=#ffffff,bg=#000000"), "38;5;75m");
    assert_contains(styled("$REPROVE", "fg=#000000,bg=#ffffff"), "38;5;25m");
    assert_contains(styled("REPROVE_THEME=light $REPROVE", "fg=#ffffff,bg=#000000"), "38;5;25m");
    let plain = styled("NO_COLOR=1 REPROVE_THEME=light $REPROVE", "default");
    assert!(!plain.contains("8;5;") && !plain.contains("8;2;") && plain.contains("\x1b[7m"), "{plain:?}");
}

#[test]
fn commands_complete_and_every_size_is_survived() {
    let (bench, _model) = scene(plainly);
    let tmux = start(&bench);
    tmux.write("/f");
    assert_contains(tmux.shows("/findings"), "/functions [TEXT]");
    tmux.press(&["Down", "Tab"]);
    tmux.enter("scramble");
    tmux.shows("1 of 1");
    tmux.press(&["Enter"]);
    tmux.shows("─ scramble_word");
    for (columns, rows, part) in
        [("20", "5", "reprove needs"), ("40", "12", "─ scramble"), ("1", "1", "r"), ("200", "60", "imul")]
    {
        tmux.run(&["resize-window", "-x", columns, "-y", rows]);
        tmux.press(&["PageDown", "Tab", "Home"]);
        tmux.shows(part);
    }
    tmux.enter("/nonsense");
    assert_contains(tmux.shows("There is no command /nonsense"), "› /nonsense");
}

#[track_caller]
fn assert_restored(tmux: &Tmux) {
    assert_eq!(tmux.state("#{alternate_on} #{mouse_any_flag} #{cursor_flag}"), "0 0 1");
    tmux.enter("clear; stty -a | grep -ow -e -*icanon -e -*echo | xargs echo modes:");
    tmux.shows("modes: icanon echo");
}

/// The UI has no known way to panic, so this test runs itself in the pane, takes the screen as the UI does, and panics.
#[test]
fn a_panic_gives_the_terminal_back_with_its_message() {
    if std::env::var_os("PANIC_ON_THE_SCREEN").is_some() {
        let _screen = tui::Screen::enter().unwrap();
        std::io::Read::read_exact(&mut std::io::stdin(), &mut [0]).unwrap();
        panic!("the roof fell in");
    }
    let bench = Bench::new();
    let program = std::env::current_exe().unwrap();
    let line = format!(
        "PANIC_ON_THE_SCREEN=1 {} a_panic_gives_the_terminal --nocapture; echo left with $?",
        program.display()
    );
    let tmux = Tmux::start(&bench, &line);
    wait_until("the screen was taken", || tmux.state("#{alternate_on} #{mouse_any_flag}") == "1 1");
    tmux.press(&["x"]);
    assert_contains(tmux.shows("left with 101"), "the roof fell in");
    assert_restored(&tmux);
}

#[test]
fn suspending_and_a_signal_give_the_terminal_back() {
    let bench = Bench::new();
    let tmux = Tmux::start(&bench, "sh -c 'echo $$ > pid; exec $REPROVE'");
    tmux.shows("Choose a provider");
    tmux.press(&["C-z"]);
    tmux.shows("Stopped");
    assert_restored(&tmux);
    tmux.enter("fg; echo left with $?");
    tmux.shows("Choose a provider");
    bench.shell("kill $(cat pid)");
    tmux.shows("left with 0");
    assert_restored(&tmux);
}

#[test]
fn without_a_terminal_nothing_is_drawn() {
    let bench = Bench::new();
    let ran = bench.run(&[]).exits(2);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("Usage: reprove"), "{ran:?}");
    assert_contains(bench.run(&["open", "ls"]).exits(2).stderr, "needs a terminal");
    assert_eq!(bench.json(&["open", "ls"], 2)["error"]["code"], "usage");
}
