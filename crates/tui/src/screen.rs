//! Takes the terminal over, and gives it back however the program ends.

use std::io::{self, Stdout, stdout};

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};

/// The terminal in raw mode, on its alternate screen, until this is dropped or its thread panics.
pub struct Screen {
    pub(crate) terminal: Terminal<CrosstermBackend<Stdout>>,
    has_mouse: bool,
}

impl Screen {
    pub fn enter() -> io::Result<Screen> {
        let drawing = std::thread::current().id();
        let report = std::panic::take_hook();
        // The message must come after the screen is left, or it goes with it. Any other thread's
        // panic is caught, and shown as an error.
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == drawing {
                leave();
                report(panic);
            }
        }));
        let mut screen = Screen { terminal: Terminal::new(CrosstermBackend::new(stdout()))?, has_mouse: true };
        screen.take()?;
        Ok(screen)
    }

    fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        if self.has_mouse {
            execute!(stdout(), EnableMouseCapture)?;
        }
        self.repaint()
    }

    /// Forgets what is on the screen, so that the next frame is drawn whole.
    pub(crate) fn repaint(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    /// Without the mouse, the terminal's own selection works.
    pub(crate) fn set_mouse(&mut self, wanted: bool) -> io::Result<()> {
        match (std::mem::replace(&mut self.has_mouse, wanted), wanted) {
            (false, true) => execute!(stdout(), EnableMouseCapture),
            (true, false) => execute!(stdout(), DisableMouseCapture),
            _ => Ok(()),
        }
    }

    /// Goes back to the shell, and returns after `fg`.
    pub(crate) fn suspend(&mut self) -> io::Result<()> {
        leave();
        host::suspend()?;
        self.take()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Leaving twice would move the cursor back over the panic's message.
        if !std::thread::panicking() {
            leave();
        }
    }
}

/// If this fails the terminal is gone, and there is nothing to restore.
fn leave() {
    let _ = execute!(stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}
