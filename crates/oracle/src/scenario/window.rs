//! A display of its own: Xvfb draws into a file, and xdotool presses the keys.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};

use sandbox::inside;

use super::file::Step;
use super::frame::{Frame, Pixels};
use super::keys;
use super::runner::Stage;

const SCREEN_FILE: &str = "/work/Xvfb_screen0";
const LOG: &str = "/work/Xvfb.log";
/// The windows that a window manager would know of.
const TOP_WINDOWS: [&str; 6] = ["search", "--onlyvisible", "--maxdepth", "1", "--name", "."];

pub(super) struct Window {
    display: String,
    /// The windows as they were when one was last given the keyboard.
    focused: String,
}

fn missing(error: io::Error) -> io::Error {
    io::Error::other(format!("a window needs Xvfb and xdotool (apt install xvfb xdotool): {error}"))
}

impl Window {
    /// Makes it the display of `command`. The server ends with the runner's other descendants.
    pub(super) fn open([width, height]: [u16; 2], command: &mut Command) -> io::Result<Self> {
        let mut server = Command::new("Xvfb");
        server.args(["-displayfd", "1", "-nocursor", "-noreset", "-nolisten", "tcp", "-dpi", "96"]);
        server.arg("-fbdir").arg(inside(sandbox::WORK));
        server.args(["-screen", "0", &format!("{width}x{height}x24")]);
        let server = server.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(inside(LOG))?).spawn();
        let mut number = String::new();
        server.map_err(missing)?.stdout.map(|said| BufReader::new(said).read_line(&mut number)).transpose()?;
        if number.trim().is_empty() {
            return Err(io::Error::other(format!("Xvfb did not start: {}", fs::read_to_string(inside(LOG))?.trim())));
        }
        let window = Self { display: format!(":{}", number.trim()), focused: String::new() };
        command.env("DISPLAY", &window.display).stdin(Stdio::null());
        window.act_by(&format!("mousemove {} {}", width - 1, height - 1), None).map(|()| window)
    }

    fn xdotool(&self, words: &[&str]) -> io::Result<std::process::Output> {
        Command::new("xdotool").args(words).env("DISPLAY", &self.display).output().map_err(missing)
    }

    /// A step that silently did nothing would do nothing on both sides, and pass.
    fn act_by(&self, words: &str, text: Option<&str>) -> io::Result<()> {
        let output = self.xdotool(&words.split(' ').chain(text).collect::<Vec<_>>())?;
        let said = String::from_utf8_lossy(&output.stderr);
        let done = output.status.success() && said.is_empty();
        done.then_some(()).ok_or_else(|| io::Error::other(format!("xdotool {words}: {}", said.trim())))
    }

    /// Runs a command on the top windows, of which there may be none.
    fn each(&self, words: &[&str]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.xdotool(&[&TOP_WINDOWS, words].concat())?.stdout).into_owned())
    }

    /// As a window manager would, gives the keyboard to the newest window.
    fn focus(&mut self) -> io::Result<()> {
        let windows = self.each(&[])?;
        if let Some(newest) = windows.lines().last().filter(|_| windows != self.focused) {
            self.xdotool(&["windowfocus", newest])?;
        }
        self.focused = windows;
        Ok(())
    }
}

/// From the XWD format: a header of big-endian words, a colour map, and rows of 32-bit pixels.
fn pixels(dump: &[u8]) -> Option<Pixels> {
    let word = |index: usize| Some(u32::from_be_bytes(*dump.get(index * 4..)?.first_chunk()?) as usize);
    let start = word(0)? + word(19)? * 12;
    let width = word(4)?;
    let height = word(5)?;
    let row = word(12)?;
    let mut all = Vec::with_capacity(width * height);
    for y in 0..height {
        let row = dump.get(start + y * row..)?.get(..width * 4)?;
        all.extend(row.as_chunks::<4>().0.iter().map(|pixel| u32::from_le_bytes(*pixel) & 0xff_ffff));
    }
    Some(Pixels::new(width, &all))
}

impl Stage for Window {
    fn act(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Keys(name) => self.focus().and_then(|()| self.act_by("key", Some(&keys::for_window(name)))),
            Step::Type(text) => self.focus().and_then(|()| self.act_by("type --", Some(&text.replace('\n', "\r")))),
            Step::Click([x, y]) => self.act_by(&format!("mousemove {x} {y} mousedown 1 mouseup 1"), None),
            Step::RightClick([x, y]) => self.act_by(&format!("mousemove {x} {y} mousedown 3 mouseup 3"), None),
            Step::Move([x, y]) => self.act_by(&format!("mousemove {x} {y}"), None),
            Step::Drag([x, y, to_x, to_y]) => {
                self.act_by(&format!("mousemove {x} {y} mousedown 1 mousemove {to_x} {to_y} mouseup 1"), None)
            }
            Step::Resize([width, height]) => {
                self.each(&["windowsize", "%1", &width.to_string(), &height.to_string()]).map(drop)
            }
            Step::Wait(_) | Step::Pause(_) => Ok(()),
        }
    }

    fn shows(&mut self, text: &str) -> io::Result<bool> {
        Ok(self.each(&["getwindowname", "%@"])?.lines().any(|title| title.contains(text)))
    }

    fn frame(&mut self, _: bool) -> io::Result<Frame> {
        let pixels =
            pixels(&fs::read(inside(SCREEN_FILE))?).ok_or_else(|| io::Error::other("Xvfb's screen is malformed"))?;
        let title = self.each(&["getwindowname", "%@"])?.trim_end().to_owned();
        Ok(Frame { pixels, facts: [("title".into(), title)].into(), ..Frame::default() })
    }
}
