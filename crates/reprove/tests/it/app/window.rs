//! The Tauri window, under Xvfb.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::App;
use crate::agents::scene::{LIBRARY, compile, is_running, wait_until};
use crate::bench::Bench;

const MAIN: &str = " reprove$";
const PICKER: &str = "^Choose a target";

struct Display(Child);

impl Drop for Display {
    fn drop(&mut self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id() as i32), nix::sys::signal::SIGTERM).unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn the_window_opens_picks_a_target_and_closes_with_reprove() {
    let program = std::env::var("REPROVE_TEST_DESKTOP").expect("scripts/test builds desktop/, and names it here");
    let mut bench = Bench::new();
    compile(&bench, 3);
    bench.json(&["config", "set", "caps.turns", "9"], 0);
    let mut command = Command::new("Xvfb");
    command.args(["-displayfd", "1", "-screen", "0", "1360x860x24", "-nolisten", "tcp"]).stdout(Stdio::piped());
    let mut display = Display(command.spawn().unwrap());
    let number = BufReader::new(display.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    bench.shell(&format!("mkdir bin; ln -s '{program}' bin/reprove-desktop"));
    bench.set("DISPLAY", &format!(":{number}"));
    bench.set("PATH", &format!("{}:{}", bench.path("bin").display(), std::env::var("PATH").unwrap()));
    let app = App::start(&bench, &[]);

    let x = |line: &str| bench.shell(&format!("DISPLAY=:{number} xdotool {line} || true"));
    let shows = |title: &str| !x(&format!("search --onlyvisible --name '{title}'")).is_empty();
    // With no window manager, nothing else gives a window the focus.
    let send = |title: &str, keys: &str| {
        x(&format!("search --onlyvisible --name '{title}' windowfocus"));
        x(keys);
    };
    wait_until("the window opened", || shows("New task"));
    // A title is all that can be read from outside, and it does not say when a page or a picker takes keys. So the
    // whole sequence is tried again, more slowly each time.
    let is_picked = [1, 2, 4, 8, 16].into_iter().any(|pause| {
        if shows(PICKER) {
            send(PICKER, &format!("key Escape sleep {pause} key Escape sleep {pause}"));
        }
        send(MAIN, &format!("sleep {pause} key alt+2 sleep {pause} key Tab Return sleep {pause} sleep {pause}"));
        if !shows(PICKER) {
            return false;
        }
        send(
            PICKER,
            &format!(
                "sleep {pause} key ctrl+l sleep {pause} type --delay {pause}0 '{}'",
                bench.path(LIBRARY).display()
            ),
        );
        x(&format!("sleep {pause} key Return sleep {pause}"));
        send(MAIN, &format!("sleep {pause} key Return sleep {pause}"));
        shows(&format!("^{}.*reprove$", bench.path(LIBRARY).display()))
    });
    assert!(is_picked, "the windows are: {}", x("search --onlyvisible --name . getwindowname %@"));

    let window = bench.path("bin/reprove-desktop").display().to_string();
    assert!(is_running(&window));
    drop(app);
    wait_until("the window closed", || !is_running(&window));
}
