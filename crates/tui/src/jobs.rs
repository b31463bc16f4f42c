//! Slow calls, made off the drawing thread. Each comes back as a change to make to the app.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;

use miette::{Result, miette};
use ratatui::crossterm::event::Event;

use crate::app::App;

pub enum News {
    Input(Event),
    Done(Box<dyn FnOnce(&mut App) + Send>),
    /// A signal asked the program to end, or the terminal is gone.
    Ended,
}

pub struct Jobs {
    news: Sender<News>,
    running: Vec<(u64, &'static str)>,
    started: u64,
}

impl Jobs {
    pub fn new(news: Sender<News>) -> Jobs {
        Jobs { news, running: Vec::new(), started: 0 }
    }

    /// What the newest job that has a label is doing.
    pub fn doing(&self) -> Option<&'static str> {
        self.running.iter().rev().map(|(_, label)| *label).find(|label| !label.is_empty())
    }

    pub fn is_doing(&self, label: &str) -> bool {
        self.running.iter().any(|(_, running)| *running == label)
    }
}

impl App {
    /// Runs `work` on a thread of its own, and then `then` here with its result.
    pub fn attempt<T: Send + 'static>(
        &mut self,
        label: &'static str,
        work: impl FnOnce(&desk::Desk) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut App, Result<T>) + Send + 'static,
    ) {
        self.jobs.started += 1;
        let id = self.jobs.started;
        let news = self.jobs.news.clone();
        let desk = self.desk.clone();
        self.jobs.running.push((id, label));
        std::thread::spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&desk))).unwrap_or_else(|panic| {
                let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(miette!(help = "this is a bug in reprove", "a call panicked: {}", said.unwrap_or("no message")))
            });
            // Nobody listens once the user has left.
            let _ = news.send(News::Done(Box::new(move |app| {
                app.jobs.running.retain(|(running, _)| *running != id);
                if result.is_ok() {
                    app.put_right(label);
                }
                app.cause = label;
                then(app, result);
                app.cause = "";
            })));
        });
    }

    /// The same, with a failure shown as an error.
    pub fn run<T: Send + 'static>(
        &mut self,
        label: &'static str,
        work: impl FnOnce(&desk::Desk) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut App, T) + Send + 'static,
    ) {
        self.attempt(label, work, |app, result| match result {
            Ok(value) => then(app, value),
            Err(report) => app.fail(&report),
        });
    }
}
