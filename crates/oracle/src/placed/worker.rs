//! The worker that holds one original and one check at a time, and the host's end of the talk with it.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use machine::{CaseText, Check, Domain, Index, Loaded};
use miette::{IntoDiagnostic, Result, miette};
use sandbox::{Command, Sandbox, Spec, frame};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::{Original, Session};

/// Each request is bounded by work. This is for when that is not enough.
const DEADLINE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Open {
        name: String,
        object: Vec<u8>,
        subject: machine::Subject,
        domains: Vec<Domain>,
        trusts_domains: bool,
        seed: u64,
    },
    Digest {
        name: String,
        object: Vec<u8>,
        subject: machine::Subject,
    },
    Admits(CaseText),
    /// These three are answered with a [`Standing`]. Given states count, and remembered ones do not.
    Try {
        states: Vec<CaseText>,
        counts: bool,
    },
    Batch(usize),
    Close,
    /// Each stage gets little effort from now on.
    Hurry,
    /// What is asked after this ends within so long from now.
    Within(Duration),
    Solve(machine::Asked),
    CheckDomains,
    Simpler,
    TrySimpler(usize),
    Counterexample,
    Faults,
    Plant(Vec<usize>),
    Findings,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Standing {
    pub tried: u64,
    pub compared: u64,
    pub ways: usize,
    pub differs: bool,
    pub is_settled: bool,
    pub is_closed: bool,
}

/// An error's code, message and help.
type Failure = [String; 3];

pub(super) struct Worker {
    link: Link,
    _sandbox: Sandbox,
}

impl Worker {
    pub(super) fn start(session: Session<'_>, original: &Original, index: &Index<'_>) -> Result<Self> {
        let file = std::fs::read(&original.path).into_diagnostic()?;
        let sandbox = session.sandboxes.open(Spec::default())?;
        let mut link = Link::open(&sandbox, &Command::worker("oracle").arg("placed"))?;
        link.send(DEADLINE, |to| frame::write_bytes(to, &file).and_then(|()| frame::write(to, index)));
        Ok(Self { link, _sandbox: sandbox })
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.link.send(DEADLINE, |to| frame::write(to, request));
        let answer = self.link.receive(DEADLINE, |from| frame::read::<Result<T, Failure>>(from));
        let answer = answer.map_err(|death| miette!(code = "runner_failed", "the check in place stopped: {death}"))?;
        answer.map_err(|[code, message, help]| match help.as_str() {
            "" => miette!(code = code, "{message}"),
            _ => miette!(code = code, help = help, "{message}"),
        })
    }
}

fn reply<T: Serialize>(to: &mut impl Write, answer: Result<T, &miette::Report>) -> io::Result<()> {
    let text = |part: Option<Box<dyn std::fmt::Display + '_>>| part.map(|part| part.to_string()).unwrap_or_default();
    frame::write(to, &answer.map_err(|error| [text(error.code()), error.to_string(), text(error.help())]))
}

fn standing(check: &Check) -> Standing {
    Standing {
        tried: check.tried,
        compared: check.compared(),
        ways: check.ways_taken(),
        differs: check.differs(),
        is_settled: check.is_settled(),
        is_closed: check.is_closed(),
    }
}

pub(crate) fn serve() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let output = &mut BufWriter::new(io::stdout().lock());
    let mut file = Vec::new();
    frame::read_bytes(&mut input, &mut file)?;
    let loaded = Loaded::new(file, frame::read(&mut input)?);
    let mut open = None;
    while let Ok(request) = frame::read(&mut input) {
        match (&loaded, request, &mut open) {
            (Err(error), ..) => reply::<()>(output, Err(error))?,
            (Ok(loaded), Request::Open { name, object, subject, domains, trusts_domains, seed }, _) => {
                let check = loaded.check(&name, &object, &subject, domains, trusts_domains, seed);
                reply(output, check.as_ref().map(drop))?;
                open = check.ok();
            }
            (Ok(loaded), Request::Digest { name, object, subject }, _) => {
                reply(output, loaded.digest(&name, &object, &subject).as_ref())?;
            }
            (_, request, Some(check)) => answer(check, request, output)?,
            (_, _, None) => return Err(io::Error::other("no check was opened")),
        }
    }
    Ok(())
}

fn answer(check: &mut Check, request: Request, output: &mut impl Write) -> io::Result<()> {
    match request {
        Request::Try { states, counts } => check.try_given(&states, counts),
        Request::Batch(most) => check.try_batch(most),
        Request::Close => check.close(),
        Request::Open { .. } | Request::Digest { .. } => return Err(io::Error::other("that is not asked of a check")),
        Request::Within(time) => {
            check.stop_at(Instant::now() + time);
            return reply(output, Ok(()));
        }
        Request::Hurry => {
            check.pace = machine::Pace::QUICK;
            return reply(output, Ok(()));
        }
        Request::Solve(asked) => return reply(output, Ok(check.solve(&asked))),
        Request::Admits(state) => return reply(output, Ok(check.admits(&state))),
        Request::CheckDomains => return reply(output, check.check_domains().as_ref()),
        Request::Simpler => return reply(output, Ok(check.simpler())),
        Request::TrySimpler(start) => return reply(output, Ok(check.try_simpler(start))),
        Request::Counterexample => return reply(output, Ok(check.counterexample())),
        Request::Faults => return reply(output, Ok(check.faults())),
        Request::Plant(faults) => {
            return reply(output, Ok(Vec::from_iter(faults.into_iter().map(|it| check.plant(it)))));
        }
        Request::Findings => return reply(output, Ok(check.findings())),
    }
    reply(output, Ok(standing(check)))
}
