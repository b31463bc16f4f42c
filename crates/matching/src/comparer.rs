//! The host's side of the worker that holds one original.

use std::io::{self, BufWriter, Read};
use std::time::Duration;

use miette::{Report as Error, Result, miette};
use sandbox::{Command, Process, Sandbox, Sandboxes, Spec, frame};

use crate::original::Index;
use crate::source::comments::Comment;
use crate::worker::{Reply, Request, Resolved, Subject};
use crate::{Pin, Report};

const DEADLINE: Duration = Duration::from_secs(300);

pub struct Comparer {
    process: Process,
    sandbox: Sandbox,
    units: u32,
}

/// An object that a [`Comparer`] has read.
#[derive(Clone, Debug)]
pub struct Loaded {
    id: u32,
    name: String,
}

impl Comparer {
    pub fn open(sandboxes: &Sandboxes, file: &[u8], index: &Index<'_>) -> Result<Self> {
        let sandbox = sandboxes.open_for_reading(Spec::default())?;
        let process = sandbox.spawn(&Command::worker("matching").arg("compare"))?;
        let mut comparer = Self { process, sandbox, units: 0 };
        comparer.talk(|process| {
            let mut to = BufWriter::new(&mut process.stdin);
            frame::write(&mut to, &crate::VERSION)?;
            frame::write_bytes(&mut to, file)?;
            frame::write(&mut to, index)
        })?;
        Ok(comparer)
    }

    /// What a result must disclose.
    pub fn limitation(&self) -> Option<&str> {
        self.sandbox.limitation()
    }

    fn talk<T>(&mut self, talk: impl FnOnce(&mut Process) -> io::Result<T>) -> Result<T> {
        let handle = self.process.handle.clone();
        let why = match handle.within(DEADLINE, || talk(&mut self.process)) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) => {
                handle.kill();
                let mut said = String::new();
                self.process.stderr.by_ref().take(2048).read_to_string(&mut said).ok();
                if said.trim().is_empty() {
                    error.to_string()
                } else {
                    said.split_whitespace().collect::<Vec<_>>().join(" ")
                }
            }
            None => "it ran out of time".into(),
        };
        Err(miette!(
            code = "worker_failed",
            help = "the original or the object may be damaged",
            "the comparison stopped: {why}"
        ))
    }

    fn ask(&mut self, name: &str, request: &Request) -> Result<Reply> {
        let reply = self.talk(|process| {
            frame::write(&mut process.stdin, request).and_then(|()| frame::read(&mut process.stdout))
        })?;
        match reply {
            Reply::Unreadable(why) => {
                let help = "give C or C++ source with the original's compiler as --cc, or that compiler's object file";
                Err(miette!(code = "bad_rebuild", help = help, "the rebuild {name} {why}"))
            }
            Reply::NoSymbol(why) => {
                let help =
                    "name the function with --symbol; a static one that was inlined or never used is in no object";
                Err(miette!(code = "unknown_symbol", help = help, "the rebuild {name} {why}"))
            }
            Reply::Refused(why) => Err(crate::refusal(name, &why)),
            reply => Ok(reply),
        }
    }

    /// `files` are the sources that `object` was made from.
    pub fn load(&mut self, name: &str, files: Vec<String>, object: Vec<u8>) -> Result<Loaded> {
        self.units += 1;
        self.ask(name, &Request::Load { unit: self.units, files, object })?;
        Ok(Loaded { id: self.units, name: name.to_owned() })
    }

    /// Adds to what is known of names.
    pub fn pin(&mut self, pins: Vec<Pin>) -> Result<()> {
        if pins.is_empty() { Ok(()) } else { self.ask("", &Request::Pin(pins)).map(drop) }
    }

    pub fn resolve(&mut self, unit: &Loaded, comments: Vec<Comment>) -> Result<Vec<Resolved>> {
        let count = comments.len();
        match self.ask(&unit.name, &Request::Resolve { unit: unit.id, comments })? {
            Reply::Resolved(resolved) if resolved.len() == count => Ok(resolved),
            _ => Err(out_of_turn()),
        }
    }

    pub fn compare(&mut self, unit: &Loaded, subject: &Subject) -> Result<Report> {
        match self.ask(&unit.name, &Request::Compare { unit: unit.id, subject: subject.clone() })? {
            Reply::Report(report) => Ok(*report),
            _ => Err(out_of_turn()),
        }
    }
}

fn out_of_turn() -> Error {
    miette!(code = "worker_failed", "the worker answered out of turn")
}
