//! A pseudo-terminal, with an emulator on its other end.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU16;
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::poll::{PollFd, PollFlags, poll};
use vt100::{Color, MouseProtocolEncoding, MouseProtocolMode, Parser, Screen};

use super::file::Step;
use super::frame::{self, Cell, Frame};
use super::keys;
use super::runner::Stage;

const SCROLLED_ROWS: usize = 10_000;
const MOST_UNKNOWN: usize = 16;

#[derive(Default)]
struct Heard {
    bells: u32,
    title: String,
    /// Answers to the program's questions, not yet sent.
    replies: String,
    unknown: BTreeSet<String>,
}

impl Heard {
    fn ignore(&mut self, sequence: String) {
        if self.unknown.len() < MOST_UNKNOWN {
            self.unknown.insert(crate::report::abridge(&sequence).escape_debug().to_string());
        }
    }
}

impl vt100::Callbacks for Heard {
    fn audible_bell(&mut self, _: &mut Screen) {
        self.bells += 1;
    }

    fn visual_bell(&mut self, _: &mut Screen) {
        self.bells += 1;
    }

    fn set_window_title(&mut self, _: &mut Screen, title: &[u8]) {
        self.title = String::from_utf8_lossy(title).into_owned();
    }

    fn copy_to_clipboard(&mut self, _: &mut Screen, _: &[u8], data: &[u8]) {
        self.ignore(format!("ESC]52;{}", String::from_utf8_lossy(data)));
    }

    fn unhandled_char(&mut self, _: &mut Screen, character: char) {
        self.ignore(character.escape_unicode().to_string());
    }

    fn unhandled_escape(&mut self, _: &mut Screen, first: Option<u8>, _: Option<u8>, last: u8) {
        // The first chooses ASCII, and the second ends a string.
        if !matches!((first, last), (Some(b'('), b'B') | (None, b'\\')) {
            self.ignore(format!("ESC{}", first.into_iter().chain([last]).map(char::from).collect::<String>()));
        }
    }

    fn unhandled_csi(&mut self, screen: &mut Screen, first: Option<u8>, _: Option<u8>, params: &[&[u16]], last: char) {
        let (row, column) = screen.cursor_position();
        let params: Vec<_> = params.concat().iter().map(u16::to_string).collect();
        match &*format!("{}{}{last}", first.map(char::from).map(String::from).unwrap_or_default(), params.join(";")) {
            "6n" => self.replies += &format!("\x1b[{};{}R", row + 1, column + 1),
            "5n" => self.replies += "\x1b[0n",
            "c" | "0c" => self.replies += "\x1b[?1;2c",
            // Modes that are already so, or that change nothing on the screen.
            "4l" | "?7h" | "?12l" | "?12h" | "?1034h" | "?1034l" | "22;0;0t" | "23;0;0t" => {}
            other => self.ignore(format!("ESC[{other}")),
        }
    }

    fn unhandled_osc(&mut self, _: &mut Screen, params: &[&[u8]]) {
        self.ignore(format!("ESC]{}", String::from_utf8_lossy(&params.join(&b';'))));
    }
}

pub(super) struct Terminal {
    master: File,
    slave: File,
    parser: Parser<Heard>,
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn side(length: u16) -> NonZeroU16 {
    NonZeroU16::new(length).unwrap_or(NonZeroU16::MIN)
}

fn cell(cell: &vt100::Cell) -> Cell {
    let text = if cell.has_contents() || cell.is_wide_continuation() { cell.contents() } else { " " };
    // The colour and weight of a space's ink do not show.
    let inked = text != " " || cell.inverse() || cell.underline();
    let colour = |word, colour| match colour {
        Color::Default => None,
        Color::Idx(index) => Some(format!("{word} {index}")),
        Color::Rgb(red, green, blue) => Some(format!("{word} #{red:02x}{green:02x}{blue:02x}")),
    };
    let flags = [
        ("bold", cell.bold()),
        ("dim", cell.dim()),
        ("italic", cell.italic()),
        ("underline", cell.underline()),
        ("inverse", cell.inverse()),
    ];
    let flags = flags.into_iter().filter(|(_, set)| *set && inked).map(|(word, _)| word.to_owned());
    let words = flags.chain(colour("colour", cell.fgcolor()).filter(|_| inked)).chain(colour("on", cell.bgcolor()));
    Cell { text: text.into(), style: words.collect::<Vec<_>>().join(" ") }
}

fn row(screen: &Screen, row: u16) -> Vec<Cell> {
    (0..screen.size().1.get()).filter_map(|column| screen.cell(row, column)).map(cell).collect()
}

impl Terminal {
    /// Makes it the terminal of `command`.
    pub(super) fn open([columns, rows]: [u16; 2], command: &mut Command) -> io::Result<Self> {
        let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
        let master = File::options().read(true).write(true).custom_flags(flags).open("/dev/ptmx")?;
        // SAFETY: plain calls on an open descriptor. The one that comes back is new, and nothing else owns it.
        let slave = unsafe {
            checked(libc::unlockpt(master.as_raw_fd()))?;
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            File::from_raw_fd(checked(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags))?)
        };
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave.try_clone()?);
        // The emulator has no line-drawing set, so curses is told to draw in UTF-8.
        command.envs([("TERM", "xterm-256color"), ("NCURSES_NO_UTF8_ACS", "1")]);
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(|| checked(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)) };
        let parser = Parser::new_with_callbacks(side(rows), side(columns), SCROLLED_ROWS, Heard::default());
        let mut terminal = Self { master, slave, parser };
        terminal.act(&Step::Resize([columns, rows])).map(|()| terminal)
    }

    fn send(&mut self, text: &str) -> io::Result<()> {
        match self.master.write_all(text.as_bytes()) {
            // A program that reads no keys leaves no room for more.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            sent => {
                // The kernel delivers the bytes later, unless someone polls for them.
                let _ = poll(&mut [PollFd::new(self.slave.as_fd(), PollFlags::POLLIN)], 0u8);
                sent
            }
        }
    }

    /// What a button, or with 32 added a movement, is reported as in the mode that the program has asked for.
    fn mouse(&self, code: u16, [x, y]: [u16; 2], release: bool) -> String {
        let screen = self.parser.screen();
        let wanted = match screen.mouse_protocol_mode() {
            MouseProtocolMode::None => false,
            MouseProtocolMode::Press => code < 32 && !release,
            MouseProtocolMode::PressRelease => code < 32,
            MouseProtocolMode::ButtonMotion => code != 35,
            _ => true,
        };
        match screen.mouse_protocol_encoding() {
            _ if !wanted => String::new(),
            MouseProtocolEncoding::Sgr => {
                format!("\x1b[<{code};{};{}{}", x + 1, y + 1, if release { 'm' } else { 'M' })
            }
            _ => {
                let numbers = [if release { 3 } else { code }, x + 1, y + 1];
                "\x1b[M".chars().chain(numbers.iter().filter_map(|it| char::from_u32(u32::from(*it) + 32))).collect()
            }
        }
    }
}

impl Stage for Terminal {
    fn act(&mut self, step: &Step) -> io::Result<()> {
        let text = match *step {
            Step::Keys(ref name) => {
                keys::for_terminal(name, self.parser.screen().application_cursor()).unwrap_or_default()
            }
            Step::Type(ref text) => text.replace('\n', "\r"),
            Step::Click(at) => self.mouse(0, at, false) + &self.mouse(0, at, true),
            Step::RightClick(at) => self.mouse(2, at, false) + &self.mouse(2, at, true),
            Step::Move(at) => self.mouse(35, at, false),
            Step::Drag([x, y, to @ ..]) => {
                self.mouse(0, [x, y], false) + &self.mouse(32, to, false) + &self.mouse(0, to, true)
            }
            Step::Resize([columns, rows]) => {
                self.parser.set_size(side(rows), side(columns));
                let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
                // SAFETY: a plain system call on an initialised structure.
                return checked(unsafe { libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &size) }).map(drop);
            }
            Step::Wait(_) | Step::Pause(_) => return Ok(()),
        };
        self.send(&text)
    }

    fn listen(&mut self) -> io::Result<bool> {
        let mut bytes = [0; 16 << 10];
        let Ok(count @ 1..) = self.master.read(&mut bytes) else { return Ok(false) };
        self.parser.process(&bytes[..count]);
        let replies = std::mem::take(&mut self.parser.callbacks_mut().replies);
        if replies.is_empty() { Ok(true) } else { self.send(&replies).map(|()| true) }
    }

    fn shows(&mut self, text: &str) -> io::Result<bool> {
        let screen = self.parser.screen();
        let padded = |y| row(screen, y).iter().map(|cell| &*cell.text).collect::<String>();
        let trimmed: Vec<_> = (0..screen.size().0.get()).map(|y| frame::text(&row(screen, y))).collect();
        Ok(trimmed.join("\n").contains(text)
            || (0..screen.size().0.get()).map(padded).collect::<String>().contains(text))
    }

    fn frame(&mut self, ended: bool) -> io::Result<Frame> {
        let (screen, heard) = self.parser.screen_and_callbacks_mut();
        let mut frame = Frame::default();
        for back in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(back);
            frame.scrolled.push(row(screen, 0));
        }
        screen.set_scrollback(0);
        screen.clear_scrollback();
        frame.rows = (0..screen.size().0.get()).map(|y| row(screen, y)).collect();
        let (y, x) = screen.cursor_position();
        frame.cursor = (!screen.hide_cursor()).then_some([x.into(), y.into()]);
        if frame.scrolled.len() == SCROLLED_ROWS {
            heard.ignore(format!("more than {SCROLLED_ROWS} rows in one step"));
        }
        frame.facts.insert("title".into(), heard.title.clone());
        frame.facts.insert("bell".into(), if std::mem::take(&mut heard.bells) > 0 { "rang" } else { "silent" }.into());
        if ended {
            // SAFETY: any bytes are a valid `termios`, and the call only fills it.
            let modes = unsafe {
                let mut modes: libc::termios = std::mem::zeroed();
                checked(libc::tcgetattr(self.slave.as_raw_fd(), &mut modes)).map(|_| modes.c_lflag)?
            };
            let left = [
                ("no echo", modes & libc::ECHO == 0),
                ("raw input", modes & libc::ICANON == 0),
                ("the alternate screen", screen.alternate_screen()),
                ("mouse reports", screen.mouse_protocol_mode() != MouseProtocolMode::None),
                ("a style", screen.attributes_formatted().len() > "\x1b[m".len()),
            ];
            let left: Vec<_> = left.into_iter().filter(|(_, left)| *left).map(|(mode, _)| mode).collect();
            frame.facts.insert("terminal left with".into(), left.join(", "));
        }
        Ok(frame)
    }

    fn unknown(&self) -> Vec<String> {
        self.parser.callbacks().unknown.iter().cloned().collect()
    }
}
