//! The host's hold on one side's runner, which it starts again whenever the code under test kills it.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use miette::{Report, Result, miette};
use sandbox::{Command, Exit, Sandbox, Spec, frame};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::Method;
use super::outcome::Outcome;
use super::runtime::{Code, Runtime};
use super::shape::{Case, Shape};
use crate::link::{Death, Link};
use crate::probes::wire::{Description, Event, Fault, Reply, Site, take_events};
use crate::report::abridge;
use crate::{Original, Session};

const LOADING: Duration = Duration::from_secs(300);
/// Fuel ends a case that loops. This is for one that is stuck in a library.
const BATCH: Duration = Duration::from_secs(60);
const SINGLE: Duration = Duration::from_secs(20);
const OPAQUE: &str = "{\"$opaque\":\"";

#[derive(Default)]
pub(super) struct Ran {
    pub outcome: Outcome,
    pub events: Vec<Event>,
}

pub(super) struct Side {
    /// For messages.
    name: String,
    pub runtime: Runtime,
    sandbox: Sandbox,
    entry: Vec<String>,
    /// Whether the code runs as it is, with no probes and no fuel.
    is_plain: bool,
    link: Option<Link>,
    pub description: Description,
    pub sites: Vec<Site>,
    /// What it has handed out that could not be looked into.
    pub opaque: BTreeSet<String>,
}

impl Side {
    /// A rebuild is given the `original` that it may not see.
    pub(super) fn start(
        session: Session<'_>,
        method: &Method,
        code: &Code,
        entry: Vec<String>,
        original: Option<&Original>,
    ) -> Result<Self> {
        let hidden = original.iter().filter(|it| sandbox::is_system(&it.path)).map(|it| it.path.display().to_string());
        let sandbox = session.sandboxes.open(Spec { hidden: hidden.collect(), ..Spec::default() })?;
        code.runtime.install(session, method, &sandbox)?;
        for (name, bytes) in &code.files {
            sandbox.put(&format!("code/{name}"), bytes, false)?;
        }
        sandbox.put("code/translate.py", method.translator.as_bytes(), false)?;
        let mut side = Self {
            name: if original.is_some() { "the rebuild".into() } else { method.name.clone() },
            runtime: code.runtime,
            sandbox,
            entry,
            is_plain: false,
            link: None,
            description: Description::default(),
            sites: Vec::new(),
            opaque: BTreeSet::new(),
        };
        if code.runtime == Runtime::Wasm {
            let output = side.sandbox.run(&Command::worker("oracle").arg("wasm").args(&side.entry), &[])?;
            if !output.success() {
                return Err(side.unloadable(&output.complaint()));
            }
        }
        side.open()?;
        Ok(side)
    }

    fn unloadable(&self, why: &str) -> Report {
        if why.contains("needs enjarify") || why.contains("org/objectweb") || why.contains("Mono.Cecil, Version") {
            return self.runtime.missing(why);
        }
        let help = "`functions` lists the original's methods, and `symbol` names the rebuild's";
        miette!(code = "cannot_load", help = help, "{} cannot be called: {}", self.name, abridge(why))
    }

    fn open(&mut self) -> Result<()> {
        let command = self.runtime.runner().arg(if self.is_plain { "plain" } else { "probed" }).args(&self.entry);
        self.link = Some(Link::open(&self.sandbox, &command)?);
        match self.receive(LOADING) {
            Ok((description, _)) => self.description = description,
            Err(Death { exit: Some(Exit::Code(127)), said }) => return Err(self.runtime.missing(&said)),
            Err(death) => return Err(self.unloadable(&death.to_string())),
        }
        Ok(())
    }

    /// The next request starts a new runner.
    pub(super) fn restart(&mut self) {
        self.link = None;
    }

    /// Does some work in a fresh process, on the code as it is.
    pub(super) fn plainly<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let probed = self.link.take();
        self.is_plain = true;
        let done = work(self);
        self.is_plain = false;
        self.link = probed;
        done
    }

    fn receive<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<(T, Vec<u8>), Death> {
        let mut link = self.link.take().ok_or(Death { exit: None, said: String::new() })?;
        let mut json = Vec::new();
        let mut events = Vec::new();
        let reply: Reply<T> = link.receive(limit, |from| {
            frame::read_bytes(from, &mut json)?;
            frame::read_bytes(from, &mut events)?;
            serde_json::from_slice(&json).map_err(io::Error::other)
        })?;
        self.link = Some(link);
        if !self.is_plain {
            let known = self.sites.len().saturating_sub(reply.first);
            self.sites.extend(reply.sites.into_iter().skip(known));
        }
        if let Some((_, rest)) = String::from_utf8_lossy(&json).split_once(OPAQUE) {
            self.opaque.extend(rest.split('"').next().map(abridge));
        }
        Ok((reply.value, events))
    }

    fn ask<T: DeserializeOwned>(&mut self, words: &[i64], limit: Duration) -> Result<Result<(T, Vec<u8>), Death>> {
        if self.link.is_none() {
            self.open()?;
        }
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        if let Some(link) = &mut self.link {
            link.send(BATCH, |to| frame::write_bytes(to, &bytes));
        }
        Ok(self.receive(limit))
    }

    /// `None` if the runner did not live through them.
    fn try_run(&mut self, shape: &Shape, cases: &[Case], fuel: i64, fault: Option<Fault>) -> Result<Option<Vec<Ran>>> {
        let (site, change) = fault.map_or((-1, 0), |(site, change)| (site as i64, change as i64));
        let mut words = vec![0, site, change, fuel, cases.len() as i64];
        for case in cases {
            shape.push_words(case, self.runtime, &mut words);
        }
        let limit = if cases.len() == 1 || fault.is_some() { SINGLE } else { BATCH };
        let Ok((outcomes, events)) = self.ask::<Vec<Outcome>>(&words, limit)? else { return Ok(None) };
        let mut words = events.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word));
        let ran = |outcome| Some(Ran { outcome, events: take_events(&mut words, self.sites.len())? });
        Ok(outcomes.into_iter().map(ran).collect::<Option<Vec<_>>>().filter(|all| all.len() == cases.len()))
    }

    /// A case that kills the runner did not finish, and nor did those after it.
    pub(super) fn run(&mut self, shape: &Shape, cases: &[Case], fuel: i64) -> Result<Vec<Ran>> {
        if let Some(all) = self.try_run(shape, cases, fuel, None)? {
            return Ok(all);
        }
        let mut all = Vec::new();
        while cases.len() > 1 && all.len() < cases.len() {
            let Some(one) = self.try_run(shape, &cases[all.len()..=all.len()], fuel, None)? else { break };
            all.extend(one);
        }
        all.resize_with(cases.len(), || Ran { outcome: Outcome::unfinished(), events: Vec::new() });
        Ok(all)
    }

    /// `None` if the fault brought the runner down, which catches it.
    pub(super) fn plant(&mut self, shape: &Shape, cases: &[Case], fuel: i64, fault: Fault) -> Result<Option<Vec<Ran>>> {
        self.try_run(shape, cases, fuel, Some(fault))
    }

    /// What each of these static fields holds now.
    pub(super) fn state(&mut self, fields: &[String]) -> Result<Vec<Json>> {
        let mut words = vec![1, -1, 0, 0, fields.len() as i64];
        for field in fields {
            words.push(field.encode_utf16().count() as i64);
            words.extend(field.encode_utf16().map(i64::from));
        }
        let opaque = self.opaque.clone();
        let answer = self.ask(&words, BATCH)?;
        self.opaque = opaque;
        Ok(answer.map_err(|death| miette!(code = "runner_failed", "the runner of {} failed: {death}", self.name))?.0)
    }
}
