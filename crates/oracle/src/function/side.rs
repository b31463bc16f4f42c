//! The host's hold on one side's runner, which it starts again whenever the code under test kills it.

use std::io::{self, Read};
use std::time::Duration;

use machine::RuledOut;
use miette::{Report, Result, miette};
use sandbox::{Command, Exit, Sandbox, frame};
use serde::de::DeserializeOwned;

use super::wire::{Batch, Constants, Fate, Fault, Feedback, Manner, Mode, Outcomes, Request, Status, Survey};
use crate::harness::guest::Start;
use crate::link::{Death, Link};

/// A runner ends a hung call by itself. This is for one that is wedged altogether.
const DEADLINE: Duration = Duration::from_secs(60);
/// An interpreter is allowed this many times a native call's patience.
const SCRIPT_PATIENCE: u64 = 5;
const SCRIPT_BATCH_MS: u64 = 4000;
/// Otherwise a runner gives its memory back after each batch, and takes a page fault for each page of the next.
const KEEP_MEMORY: &str = "glibc.malloc.trim_threshold=4194304:glibc.malloc.mmap_threshold=2097152";

/// How to start a runner.
pub(crate) enum Runner {
    Guest(Box<Start>),
    /// It takes batches alone, and answers in JSON where a guest's uses postcard.
    Script(Command),
}

pub(crate) struct Side {
    /// For messages: `the original` or `the rebuild`.
    name: &'static str,
    runner: Runner,
    link: Link,
    pub constants: Constants,
    pub fresh_globals: bool,
    /// Only a runner that [`Self::takes_manners`] heeds it.
    pub manner: Manner,
    pub sandbox: Sandbox,
}

fn json_frame<T: DeserializeOwned>(from: &mut dyn Read) -> io::Result<T> {
    let mut bytes = Vec::new();
    frame::read_bytes(from, &mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

impl Side {
    pub(crate) fn start(name: &'static str, sandbox: Sandbox, runner: Runner) -> Result<Self> {
        let (link, constants) = Self::connect(name, &sandbox, &runner)?;
        Ok(Self { name, runner, link, constants, fresh_globals: false, manner: Manner::Usual, sandbox })
    }

    pub(crate) fn connect(name: &str, sandbox: &Sandbox, runner: &Runner) -> Result<(Link, Constants)> {
        let mut link;
        let loaded: Result<Result<Constants, String>, Death> = match runner {
            Runner::Guest(start) => {
                link = Link::open(sandbox, &Command::worker("oracle").arg("guest").env("GLIBC_TUNABLES", KEEP_MEMORY))?;
                link.send(DEADLINE, |to| frame::write(to, start));
                link.receive(DEADLINE, |from| frame::read(from))
            }
            Runner::Script(command) => {
                link = Link::open(sandbox, command)?;
                link.receive(DEADLINE, json_frame)
            }
        };
        match loaded.unwrap_or_else(|death| Err(death.to_string())) {
            Ok(constants) => Ok((link, constants)),
            Err(why) => Err(crate::rebuild::refusal_in(&why).unwrap_or_else(|| {
                let help = "a rebuild must export the function and need no library but C's; `symbol` gives the function's name";
                match name {
                    super::REBUILD => miette!(code = "cannot_run", help = help, "{name} cannot be run: {why}"),
                    _ => miette!(code = "cannot_run", help = "`inspect` says what the file is and what it needs", "{name} cannot be run: {why}"),
                }
            })),
        }
    }

    fn restart(&mut self) -> Result<()> {
        self.link = Self::connect(self.name, &self.sandbox, &self.runner)?.0;
        Ok(())
    }

    fn lost(&self, death: &Death) -> Report {
        let failed = || miette!(code = "runner_failed", "the runner of {} failed: {death}", self.name);
        crate::rebuild::refusal_in(&death.said).unwrap_or_else(failed)
    }

    pub(crate) fn is_script(&self) -> bool {
        matches!(self.runner, Runner::Script(_))
    }

    pub(crate) fn takes_manners(&self) -> bool {
        match &self.runner {
            Runner::Guest(start) => start.harness.driver.is_none(),
            Runner::Script(_) => false,
        }
    }

    /// How its runner was started, if that runs machine code.
    pub(crate) fn guest(&self) -> Option<&Start> {
        if let Runner::Guest(start) = &self.runner { Some(start) } else { None }
    }

    pub(crate) fn send(&mut self, mode: Mode, batch: &[u8]) {
        let request = Request::Run { mode, manner: self.manner, fresh_globals: self.fresh_globals };
        let script = self.is_script();
        self.link.send(DEADLINE, |to| {
            if !script {
                frame::write(to, &request)?;
            }
            frame::write_bytes(to, batch)
        });
    }

    fn read(&mut self, mode: Mode, count: usize) -> Result<(Outcomes, Feedback), Death> {
        let script = self.is_script();
        let limit = match mode {
            Mode::Plain { patience_ms } if script && count == 1 => {
                Duration::from_millis((patience_ms * SCRIPT_PATIENCE).max(1000))
            }
            _ if script => Duration::from_millis(SCRIPT_BATCH_MS),
            _ => DEADLINE,
        };
        self.link.receive(limit, |from| {
            let mut bytes = Vec::new();
            frame::read_bytes(from, &mut bytes)?;
            let outcomes = Outcomes::parse(bytes, count).ok_or(io::ErrorKind::InvalidData)?;
            let mut feedback: Feedback = if script { Feedback::default() } else { frame::read(from)? };
            feedback.claims.retain(|(_, case)| *case < count);
            feedback.logs.retain(|(case, _)| *case < count);
            Ok((outcomes, feedback))
        })
    }

    /// The answer to [`Self::send`]. If the runner died, the cases are run singly up to the one that kills it.
    pub(crate) fn receive(&mut self, mode: Mode, batch: &Batch) -> Result<(Outcomes, Feedback)> {
        let mut death = match self.read(mode, batch.len()) {
            Ok(answer) => return Ok(answer),
            Err(death) => Some(death),
        };
        let mut outcomes = Outcomes::default();
        let mut feedback = Feedback::default();
        if batch.len() > 1 {
            self.replace(death.take())?;
        }
        while death.is_none() && outcomes.len() < batch.len() {
            let index = outcomes.len();
            self.send(mode, batch.raw(index));
            match self.read(mode, 1) {
                Ok((one, more)) => {
                    outcomes.append(one);
                    feedback.claims.extend(more.claims.into_iter().map(|(goal, _)| (goal, index)));
                }
                Err(died) => death = Some(died),
            }
        }
        if let Some(exit) = death.as_ref().map(|death| death.exit) {
            let (status, value) = match exit {
                None => (Status::Hung, 0),
                Some(Exit::Code(code)) => (Status::Exited, code as u64),
                Some(Exit::Signal(signal)) => (Status::Crashed, signal as u64),
            };
            outcomes.push(status, value, |_| {});
            outcomes.skip_to(batch.len());
            self.replace(death)?;
        }
        Ok((outcomes, feedback))
    }

    /// Starts another runner, unless the last one's dying words were a refusal of the rebuild.
    fn replace(&mut self, death: Option<Death>) -> Result<()> {
        death.and_then(|death| crate::rebuild::refusal_in(&death.said)).map_or_else(|| self.restart(), Err)
    }

    pub(crate) fn run(&mut self, mode: Mode, batch: &Batch) -> Result<Outcomes> {
        if batch.len() == 0 {
            return Ok(Outcomes::default());
        }
        self.send(mode, &batch.bytes);
        Ok(self.receive(mode, batch)?.0)
    }

    pub(crate) fn imports(&mut self) -> Result<Vec<String>> {
        Ok(self.survey(false, &RuledOut::default())?.imports)
    }

    pub(crate) fn survey(&mut self, trust_domains: bool, ruled_out: &RuledOut) -> Result<Survey> {
        let survey = if self.is_script() {
            self.link.send(DEADLINE, |to| frame::write_bytes(to, &[]));
            self.link.receive(DEADLINE, json_frame)
        } else {
            let request = Request::Survey { trust_domains, ruled_out: ruled_out.clone() };
            self.link.send(DEADLINE, |to| frame::write(to, &request));
            self.link.receive(DEADLINE, |from| frame::read(from))
        };
        survey.map_err(|death| self.lost(&death))
    }

    /// Tries each fault on the batch, for as long as `go_on` says. One that kills the runner is caught.
    pub(crate) fn plant(
        &mut self,
        faults: &[Fault],
        batch: &Batch,
        fuel: u64,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Vec<Fate>> {
        let mut fates = Vec::new();
        while fates.len() < faults.len() {
            let request =
                Request::Plant { faults: faults[fates.len()..].to_vec(), fuel, fresh_globals: self.fresh_globals };
            self.link
                .send(DEADLINE, |to| frame::write(to, &request).and_then(|()| frame::write_bytes(to, &batch.bytes)));
            self.link.receive(DEADLINE, |from| frame::read::<()>(from)).map_err(|death| self.lost(&death))?;
            while fates.len() < faults.len() {
                if !go_on() {
                    return self.restart().map(|()| fates);
                }
                let fate = self.link.receive(DEADLINE, |from| frame::read(from));
                fates.push(fate.as_ref().copied().unwrap_or(Fate::Caught(None)));
                if fate.is_err() {
                    self.restart()?;
                    break;
                }
            }
        }
        Ok(fates)
    }
}
