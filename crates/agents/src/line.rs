//! One agent's request in flight.

use std::cell::RefCell;
use std::time::Duration;

use miette::Result;
use serde_json::Value;

use crate::chat::{Listener, Usage};
use crate::draft::Draft;
use crate::event::Event;
use crate::run::Run;

/// Listens to one request: shows its progress, and keeps what the provider sent.
pub struct Line<'a> {
    run: &'a Run,
    agent: &'a str,
    chunks: RefCell<Vec<Value>>,
    draft: RefCell<Draft>,
}

impl<'a> Line<'a> {
    pub fn new(run: &'a Run, agent: &'a str) -> Line<'a> {
        Line { run, agent, chunks: RefCell::default(), draft: RefCell::new(Draft::new(run, agent)) }
    }
}

impl Listener for Line<'_> {
    fn chunk(&self, raw: &Value, text: &str) {
        let mut chunks = self.chunks.borrow_mut();
        chunks.push(raw.clone());
        self.draft.borrow_mut().show(text);
        match text.lines().next_back() {
            Some(line) => self.run.context.progress(&format!("{}: {line}", self.agent)),
            None => self.run.context.progress(&format!("{}: thinking ({})", self.agent, chunks.len())),
        }
    }

    fn before_retry(&self) -> Result<()> {
        self.run.checkpoint()
    }

    fn wasted(&self, usage: Usage) -> Result<()> {
        self.run.record(Event::Spent { agent: self.agent.to_owned(), usage })
    }

    fn pausing(&self, why: &str, pause: Duration) -> Result<()> {
        let seconds = pause.as_secs_f64();
        self.run.record(Event::Paused { agent: self.agent.to_owned(), why: why.to_owned(), seconds })?;
        self.run.context.progress(&format!("{}: waiting {seconds:.0} s for its provider", self.agent));
        self.run.check_time_for(pause)
    }

    fn check(&self) -> Result<()> {
        self.run.check_time()
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        let task = self.run.state().id;
        let chunks = self.chunks.take();
        // This copy is for people who debug a provider. If the disk fails, the event that follows says so.
        if !chunks.is_empty() {
            drop(self.run.context.ledger.append_raw(task, self.agent, &chunks.into()));
        }
    }
}
