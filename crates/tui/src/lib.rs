//! reprove's face in a terminal. It lays out what `desk` knows and passes on what the user decides.

mod action;
mod app;
mod browser;
mod canvas;
mod cards;
mod chat;
mod commands;
mod completion;
mod editor;
mod evidence;
mod finder;
mod first_run;
mod frame;
mod function;
mod help;
mod home;
mod jobs;
mod keys;
mod overview;
mod pager;
mod para;
mod progress;
mod rebuilding;
mod rich;
mod screen;
mod settings;
mod sheet;
mod tasks;
mod theme;
mod verdict;
mod workbench;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use miette::{Result, miette};
use ratatui::crossterm::event::{self, Event, KeyCode};

use crate::app::{App, Wish};
use crate::jobs::News;
pub use crate::screen::Screen;
use crate::theme::Theme;

const TICK: Duration = Duration::from_millis(100);

/// Whether there is a terminal to draw on and to read keys from.
pub fn is_possible() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Runs until the user leaves. With a `target`, it begins in the target browser.
pub fn run(working_folder: &Path, target: Option<String>) -> Result<()> {
    if !is_possible() {
        let help = "in a script, use `reprove inspect`, `reprove functions` or `reprove run`";
        return Err(miette!(code = "usage", help = help, "the terminal UI needs a terminal"));
    }
    let (sender, news) = channel();
    let mut app = App::new(desk::Desk::open(working_folder)?, Theme::wanted()?, sender.clone());
    app.check_key();
    match target {
        Some(target) => app.open_target(&target),
        None if app.desk.is_first_run() => app.welcome(),
        None => {}
    }
    attend(&mut app, sender, &news).map_err(|error| miette!("the terminal failed: {error}"))
}

fn attend(app: &mut App, sender: Sender<News>, news: &Receiver<News>) -> io::Result<()> {
    let ending = sender.clone();
    host::on_signals(&[host::SIGHUP, host::SIGINT, host::SIGTERM], move |_| drop(ending.send(News::Ended)))?;
    let mut screen = Screen::enter()?;
    std::thread::spawn(move || {
        while let Ok(event) = event::read() {
            drop(sender.send(News::Input(event)));
        }
        drop(sender.send(News::Ended));
    });
    let mut has_changed = true;
    loop {
        if app.tick() || has_changed {
            screen.set_mouse(app.has_mouse)?;
            screen.terminal.draw(|frame| app.draw(frame.buffer_mut()))?;
        }
        let mut next = news.recv_timeout(TICK).ok();
        has_changed = next.is_some();
        while let Some(item) = next {
            // Any other key may depend on what the frame after this one shows.
            let is_typing = matches!(item, News::Input(Event::Key(key))
                if matches!(key.code, KeyCode::Char(_)) && !key.modifiers.contains(event::KeyModifiers::CONTROL));
            match item {
                News::Input(event) => app.take(event),
                News::Done(change) => change(app),
                News::Ended => return Ok(()),
            }
            next = is_typing.then(|| news.try_recv().ok()).flatten();
        }
        match app.wish.take() {
            Some(Wish::Quit) => return Ok(()),
            Some(Wish::Suspend) => screen.suspend()?,
            Some(Wish::Repaint) => screen.repaint()?,
            None => {}
        }
    }
}
