//! The Tauri window, under Xvfb.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::App;
use crate::agents::scene::{LIBRARY, compile, is_running, wait_until};
use crate::bench::Bench;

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
    // With no window manager, nothing else gives a window the focus.
    let focus = |title: &str| {
        wait_until(title, || !x(&format!("search --onlyvisible --name '{title}'")).is_empty());
        x(&format!("search --onlyvisible --name '{title}' windowfocus --sync"));
    };
    let until = |title: &str, keys: &str| {
        wait_until(title, || !x(&format!("{keys} sleep 0.5 search --onlyvisible --name '{title}'")).is_empty())
    };
    focus("New task");
    until("Explore", "key alt+2");
    x("sleep 1 key Tab Return");
    focus("Choose a target");
    x(&format!("sleep 1 key ctrl+l type '{}'", bench.path(LIBRARY).display()));
    wait_until("the picker closed", || {
        x("sleep 0.5 key Return sleep 0.5 search --onlyvisible --name 'Choose a'").is_empty()
    });
    focus("Explore");
    until(LIBRARY, "key Return");

    let window = bench.path("bin/reprove-desktop").display().to_string();
    assert!(is_running(&window));
    drop(app);
    wait_until("the window closed", || !is_running(&window));
}
