//! The host's hold on the runner of one whole program, with or without a scenario.

use std::time::Duration;

use miette::{Report, Result, miette};
use sandbox::{Command, Sandbox, frame};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::invocation::{Invocation, Ran};
use super::masks::Masks;
use super::wire::{Answer, Measure, Request, Start};
use crate::function::wire::Fault;
use crate::link::Link;
use crate::rebuild::Built;
use crate::{Original, Rebuild, Session};

/// Processor time for a run: as a rule, and before it is called a hang.
pub(super) const USUAL_MS: u64 = 1500;
pub(super) const PATIENT_MS: u64 = 10_000;
const DEADLINE: Duration = Duration::from_secs(300);

/// How two whole programs are to be started.
pub(crate) struct Setting<'a> {
    pub session: Session<'a>,
    pub original: &'a Original,
    pub libraries: &'a [Original],
    pub masks: &'a [String],
    /// The worker that runs each side.
    pub worker: &'static str,
    /// What to tell the user if it cannot.
    pub help: &'static str,
}

pub(crate) struct Side {
    name: &'static str,
    help: &'static str,
    link: Link,
    pub masks: Masks,
    pub measure: Measure,
    sandbox: Sandbox,
}

impl Setting<'_> {
    fn start(&self, name: &'static str, sandbox: Sandbox, start: &Start) -> Result<Side> {
        let masks = Masks::read(self.masks)?;
        let link = Link::open(&sandbox, &Command::worker("oracle").arg(self.worker))?;
        let mut side = Side { name, help: self.help, link, masks, measure: Measure::NotNative, sandbox };
        side.measure = side.ask(start)?;
        Ok(side)
    }

    pub(crate) fn start_original(&self) -> Result<Side> {
        let sandbox = self.original.sandbox(self.session)?;
        let mut libraries = Vec::new();
        for library in self.libraries {
            let place = format!("{}/{}", super::wire::LIBRARIES, library.name);
            sandbox.put_copy(&place, &library.path)?;
            libraries.push([place, library.path.to_string_lossy().into_owned()]);
        }
        let start =
            Start { file: self.original.place(), words: vec![self.original.name.clone()], own: true, libraries };
        self.start("the original", sandbox, &start)
    }

    /// The rebuild may use neither the original nor its libraries.
    pub(crate) fn start_both(&self, rebuild: &Rebuild) -> Result<([Side; 2], Built)> {
        let ours = self.start_original()?;
        let rebuild = rebuild.barred_from(self.libraries);
        let (built, sandbox) = rebuild.prepare(self.session, self.original, &ours.sandbox, None)?;
        let (file, words) = built.program();
        let start = Start { own: words.len() == 1, file, words, libraries: Vec::new() };
        Ok(([ours, self.start("the rebuild", sandbox, &start)?], built))
    }
}

impl Side {
    fn failed(&self, why: impl std::fmt::Display) -> Report {
        miette!(code = "cannot_run", help = self.help, "{} cannot be run: {why}", self.name)
    }

    pub(crate) fn tell(&mut self, request: &impl Serialize) {
        self.link.send(DEADLINE, |to| frame::write(to, request));
    }

    fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.link.receive(DEADLINE, |from| frame::read(from)).map_err(|death| self.failed(death))
    }

    pub(crate) fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        self.tell(request);
        self.hear()
    }

    /// The answer for the next case that was sent, masked.
    pub(super) fn receive(&mut self) -> Result<Answer> {
        let answer = self.hear::<Result<Answer, String>>()?.map_err(|why| self.failed(why))?;
        Ok(Answer { ran: answer.ran.masked(&self.masks), ..answer })
    }

    pub(super) fn run(&mut self, case: &Invocation, patience_ms: u64, fault: Option<&Fault>) -> Result<Ran> {
        self.tell(&Request::Run { cases: vec![(case.clone(), false)], patience_ms, fault: fault.cloned() });
        Ok(self.receive()?.ran)
    }
}
