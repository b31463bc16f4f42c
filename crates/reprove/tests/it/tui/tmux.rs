//! A real tmux, on a socket of its own, with a shell in its one pane.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::bench::{Bench, Ran};

pub struct Tmux {
    socket: PathBuf,
}

impl Tmux {
    /// Runs `line` in a pane of 80×24, with the bench's environment. `$REPROVE` is the binary.
    pub fn start(bench: &Bench, line: &str) -> Tmux {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let socket = bench.path(&format!("../tmux-{}", STARTED.fetch_add(1, Ordering::Relaxed)));
        let (tmux, mut server) = (Tmux { socket }, bench.program("tmux"));
        server
            .arg("-u")
            .arg("-S")
            .arg(&tmux.socket)
            .env("LANG", "C.UTF-8")
            .env("REPROVE", env!("CARGO_BIN_EXE_reprove"));
        server.args(["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "sh"]);
        Ran::from(server.output().unwrap()).exits(0);
        tmux.enter(line);
        tmux
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.arg("-u").arg("-S").arg(&self.socket).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        Ran::from(self.command(arguments).output().unwrap()).exits(0).stdout
    }

    /// Keys by tmux's names for them.
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn write(&self, text: &str) {
        self.press(&["-l", "--", text]);
    }

    pub fn enter(&self, text: &str) {
        self.write(text);
        self.press(&["Enter"]);
    }

    pub fn paste(&self, text: &str) {
        self.run(&["set-buffer", "--", text, ";", "paste-buffer", "-p"]);
    }

    /// Escape, by the code that no key after it can be mistaken for a part of.
    pub fn back(&self) {
        self.write("\x1b[27u");
    }

    /// Clicks on the last place that shows `part`.
    #[track_caller]
    pub fn click(&self, part: &str) {
        self.click_beside(part, 0);
    }

    #[track_caller]
    pub fn click_beside(&self, part: &str, columns: isize) {
        let screen = self.shows(part);
        let place = |(y, row): (usize, &str)| Some((row[..row.find(part)?].chars().count(), y));
        let (x, y) = screen.lines().enumerate().filter_map(place).last().unwrap();
        self.write(&format!("\x1b[<0;{0};{1}M\x1b[<0;{0};{1}m", x as isize + columns + 1, y + 1));
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    /// The screen with its colours, as escape sequences.
    pub fn styled(&self) -> String {
        self.run(&["capture-pane", "-p", "-e"])
    }

    /// With `REPROVE_SCREENSHOTS=FOLDER`, saves the screen with its colours.
    pub fn look(&self, name: &str) {
        if let Some(folder) = std::env::var_os("REPROVE_SCREENSHOTS") {
            std::fs::write(PathBuf::from(folder).join(format!("{name}.ansi")), self.styled()).unwrap();
        }
    }

    /// What tmux knows of the pane, such as `#{alternate_on}`.
    pub fn state(&self, format: &str) -> String {
        self.run(&["display-message", "-p", format]).trim().to_owned()
    }

    /// Waits until the screen shows `part`, and returns it.
    #[track_caller]
    pub fn shows(&self, part: &str) -> String {
        self.until(&format!("showed {part:?}"), |screen| screen.contains(part))
    }

    #[track_caller]
    pub fn loses(&self, part: &str) -> String {
        self.until(&format!("lost {part:?}"), |screen| !screen.contains(part))
    }

    /// A frame can be caught half drawn, so the screen must hold twice.
    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        let mut held = false;
        loop {
            let screen = self.screen();
            if std::mem::replace(&mut held, holds(&screen)) && held {
                return screen;
            }
            assert!(started.elapsed() < Duration::from_secs(120), "the screen never {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(40));
        }
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        drop(self.command(&["kill-server"]).output());
    }
}
