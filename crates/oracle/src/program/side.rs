//! The host's hold on one program's runner.

use std::time::Duration;

use miette::{Report, Result, miette};
use sandbox::{Command, Sandbox, frame};

use super::invocation::{Invocation, Ran};
use super::masks::Masks;
use super::wire::{Answer, Measure, Reached, Request, Start};
use crate::function::wire::Fault;
use crate::link::Link;

/// Processor time for a run: as a rule, and before it is called a hang.
pub(super) const USUAL_MS: u64 = 1500;
pub(super) const PATIENT_MS: u64 = 10_000;
const DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Side {
    name: &'static str,
    link: Link,
    masks: Masks,
    pub measure: Measure,
    pub sandbox: Sandbox,
}

fn failed(name: &str, why: impl std::fmt::Display) -> Report {
    let help = "a whole program must be an x86-64 Linux program, a script, a jar or a .NET program; to compare one function, name it and give its signature";
    miette!(code = "cannot_run", help = help, "{name} cannot be run: {why}")
}

impl Side {
    pub(super) fn start(name: &'static str, sandbox: Sandbox, start: &Start, masks: Masks) -> Result<Self> {
        let mut link = Link::open(&sandbox, &Command::worker("oracle").arg("program"))?;
        link.send(DEADLINE, |to| frame::write(to, start));
        let measure = link.receive(DEADLINE, |from| frame::read(from)).map_err(|death| failed(name, death))?;
        Ok(Self { name, link, masks, measure, sandbox })
    }

    pub(super) fn send(&mut self, cases: Vec<(Invocation, bool)>, patience_ms: u64, fault: Option<&Fault>) {
        self.link.send(DEADLINE, |to| frame::write(to, &Request::Run { cases, patience_ms, fault: fault.cloned() }));
    }

    /// The answer for the next case that was sent, masked.
    pub(super) fn receive(&mut self) -> Result<Answer> {
        let answer: Result<Answer, String> =
            self.link.receive(DEADLINE, |from| frame::read(from)).map_err(|death| failed(self.name, death))?;
        answer
            .map(|answer| Answer { ran: answer.ran.masked(&self.masks), ..answer })
            .map_err(|why| failed(self.name, why))
    }

    pub(super) fn run(&mut self, case: &Invocation, patience_ms: u64, fault: Option<&Fault>) -> Result<Ran> {
        self.send(vec![(case.clone(), false)], patience_ms, fault);
        Ok(self.receive()?.ran)
    }

    pub(super) fn survey(&mut self) -> Result<Reached> {
        self.link.send(DEADLINE, |to| frame::write(to, &Request::Survey));
        self.link.receive(DEADLINE, |from| frame::read(from)).map_err(|death| failed(self.name, death))
    }
}
