//! The host's side of one target: its cached index, and the worker that it starts when the cache is not enough.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use formats::Format;
use miette::{IntoDiagnostic, Report, Result, miette};
use native::{Annotations, Data, DebugFile, Function, Load, Patch, Reference, Summary, Text};
use sandbox::{Command, Process, Sandbox, Sandboxes, Spec, frame};
use serde::de::DeserializeOwned;

use crate::cache::{Cache, PARTS, RESUMED};
use crate::hashing::{digest, stamp, unreadable};
use crate::names::NameIndex;
use crate::worker::{Opening, Reply, Request};
use crate::{Progress, Targets, debug_files, format_of};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// For indexing and loading: a base, and more for each MiB.
const OPENING_SECONDS: (u64, u64) = (60, 2);

/// The debug files that indexing asked for, how they stood then, and what indexing must disclose.
type Provenance = (Vec<DebugFile>, Vec<Option<String>>, Option<String>);

struct Worker {
    process: Process,
    complaints: JoinHandle<String>,
    annotations: Annotations,
    sandbox: Sandbox,
}

pub(crate) struct Analysis {
    pub path: PathBuf,
    pub name: String,
    pub sha256: String,
    pub size: u64,
    pub cache: Cache,
    stamp: String,
    load: Load,
    sandboxes: Sandboxes,
    worker: Mutex<Option<Worker>>,
    provenance: OnceLock<Provenance>,
    pub summary: OnceLock<Summary>,
    pub functions: OnceLock<Vec<Function>>,
    /// By their places in `functions`.
    pub function_names: OnceLock<NameIndex<usize>>,
    pub data: OnceLock<Vec<Data>>,
    pub references: OnceLock<Vec<Reference>>,
    pub strings: OnceLock<Vec<Text>>,
    pub patches: OnceLock<Vec<Patch>>,
}

impl Analysis {
    pub fn new(targets: &Targets, path: &Path, load: Load) -> Result<Self> {
        let status = path.metadata().map_err(|error| unreadable(path, error))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if status.len() > MAX_FILE_BYTES {
            return Err(miette!(code = "too_large", help = "cut out the part to study", "{name} is larger than 1 GiB"));
        }
        let sha256 = targets.sha256(path)?;
        Ok(Self {
            path: path.to_owned(),
            name,
            size: status.len(),
            cache: Cache::new(&targets.cache_dir, &sha256, load),
            sha256,
            stamp: stamp(&status),
            load,
            sandboxes: targets.sandboxes.clone(),
            worker: Mutex::default(),
            provenance: OnceLock::new(),
            summary: OnceLock::new(),
            functions: OnceLock::new(),
            function_names: OnceLock::new(),
            data: OnceLock::new(),
            references: OnceLock::new(),
            strings: OnceLock::new(),
            patches: OnceLock::new(),
        })
    }

    /// Whether `other` would find what this has found.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.path, &self.stamp, &self.cache) == (&other.path, &other.stamp, &other.cache)
            && self.provenance.get().is_none_or(|provenance| self.is_current(provenance))
    }

    fn is_current(&self, (wanted, state, _): &Provenance) -> bool {
        debug_files::state(&self.path, wanted) == *state
    }

    fn lock(&self) -> MutexGuard<'_, Option<Worker>> {
        self.worker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes sure that the cache holds an index that is up to date. Gives what indexing must disclose.
    pub fn prepare(&self, progress: &Progress) -> Result<Option<&str>> {
        if self.provenance.get().is_none() {
            let mut worker = self.lock();
            let cached = self.cache.read("provenance").filter(|provenance| self.is_current(provenance));
            let provenance = cached.map_or_else(|| self.index(&mut worker, progress), Ok)?;
            self.provenance.get_or_init(|| provenance);
        }
        Ok(self.provenance.get().and_then(|(.., limitation)| limitation.as_deref()))
    }

    /// A name for what was derived from this index and `inputs`.
    pub fn key(&self, inputs: impl std::fmt::Debug) -> String {
        digest(format!("{:?} {inputs:?}", self.provenance.get()))
    }

    /// One part of the index. If its file is missing or damaged, the target is indexed again.
    pub fn part<'a, T: DeserializeOwned>(
        &self,
        slot: &'a OnceLock<T>,
        name: &str,
        progress: &Progress,
    ) -> Result<&'a T> {
        if let Some(part) = slot.get() {
            return Ok(part);
        }
        let part = self.cache.read(name).map(Ok).unwrap_or_else(|| {
            self.index(&mut self.lock(), progress)?;
            self.cache.read(name).ok_or_else(|| {
                miette!(
                    code = "cache",
                    help = "run the command again",
                    "the cached {name} of {} went missing",
                    self.name
                )
            })
        })?;
        Ok(slot.get_or_init(|| part))
    }

    /// The target's file, provided that it is still the one that was hashed.
    pub fn file(&self) -> Result<std::fs::File> {
        let file = std::fs::File::open(&self.path).map_err(|error| unreadable(&self.path, error))?;
        if stamp(&file.metadata().into_diagnostic()?) != self.stamp {
            return Err(miette!(
                code = "target_changed",
                help = "run the command again",
                "{} changed while it was being read",
                self.name
            ));
        }
        Ok(file)
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file()?.read_to_end(&mut bytes).map_err(|error| unreadable(&self.path, error))?;
        Ok(bytes)
    }

    fn start(&self) -> Result<Worker> {
        let sandbox = self.sandboxes.open_for_reading(Spec::default())?;
        let mut process = sandbox.spawn(&Command::worker("native"))?;
        let complaints = complaints(&mut process);
        Ok(Worker { process, complaints, annotations: Annotations::default(), sandbox })
    }

    /// Talks to the worker within a deadline. A worker that fails or is late is ended; lateness gives `None`.
    fn talk<T>(
        &self,
        slot: &mut Option<Worker>,
        deadline: Duration,
        talk: impl FnOnce(&mut Process) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let mut worker = slot.take().map_or_else(|| self.start(), Ok)?;
        let handle = worker.process.handle.clone();
        match handle.within(deadline, || talk(&mut worker.process)) {
            Some(Ok(answer)) => {
                *slot = Some(worker);
                Ok(Some(answer))
            }
            Some(Err(error)) => {
                handle.kill();
                drop(worker.sandbox);
                let said = worker.complaints.join().ok().filter(|said| !said.is_empty()).unwrap_or(error.to_string());
                Err(miette!(
                    code = "worker_failed",
                    help = "the file may be damaged or need too much memory",
                    "reading {} stopped: {said}",
                    self.name
                ))
            }
            None => Ok(None),
        }
    }

    fn open<T>(&self, slot: &mut Option<Worker>, talk: impl FnOnce(&mut Process) -> io::Result<T>) -> Result<T> {
        let seconds = OPENING_SECONDS.0 + OPENING_SECONDS.1 * (self.size >> 20);
        *slot = None;
        self.talk(slot, Duration::from_secs(seconds), talk)?.ok_or_else(|| {
            miette!(
                code = "timeout",
                help = "the file may be damaged, or the machine busy",
                "reading {} took more than {seconds} s",
                self.name
            )
        })
    }

    fn index(&self, slot: &mut Option<Worker>, progress: &Progress) -> Result<Provenance> {
        let file = self.bytes()?;
        let mut wanted = Vec::new();
        let is_slow = self.size > 8 << 20;
        let parts = self.open(slot, |process| {
            frame::write(&mut process.stdin, &Opening::Index { name: self.name.clone(), load: self.load })?;
            frame::write_bytes(&mut process.stdin, &file)?;
            drop(file);
            loop {
                match frame::read(&mut process.stdout)? {
                    Reply::Progress(step) if is_slow => progress(&format!("indexing {}: {step}", self.name)),
                    Reply::Progress(_) => {}
                    Reply::Wants(file) if wanted.len() < 8 => {
                        let path = debug_files::find(&self.path, &file)
                            .filter(|path| path.metadata().is_ok_and(|status| status.len() <= MAX_FILE_BYTES));
                        frame::write_bytes(
                            &mut process.stdin,
                            &path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default(),
                        )?;
                        wanted.push(file);
                    }
                    Reply::Done => break,
                    other => return Ok(Err(unexpected(other))),
                }
            }
            let mut parts = PARTS.map(|_| Vec::new());
            parts.iter_mut().try_for_each(|part| frame::read_bytes(&mut process.stdout, part))?;
            Ok(Ok(parts))
        })?;
        let parts = parts.inspect_err(|_| *slot = None).map_err(|error| self.unless_an_app(error))?;
        PARTS.iter().zip(&parts).try_for_each(|(name, part)| self.cache.write(name, part))?;
        let limitation = slot.as_ref().and_then(|worker| worker.sandbox.limitation()).map(String::from);
        let state = debug_files::state(&self.path, &wanted);
        let provenance = (wanted, state, limitation);
        self.cache.write("provenance", &postcard::to_stdvec(&provenance).into_diagnostic()?)?;
        self.cache.sweep();
        Ok(provenance)
    }

    /// The worker advises reading an unknown file as a raw image, which is wrong for an archive, a script or bytecode.
    fn unless_an_app(&self, error: Report) -> Report {
        let format = format_of(&self.path);
        let name = &self.name;
        if format == Format::Data || error.code().is_none_or(|code| code.to_string() != "unknown_format") {
            return error;
        }
        let help = match format.is_archive() {
            true => format!("this command is for machine code; name a member that holds some, as in '{name}!MEMBER'"),
            false => "this command is for machine code; `inspect` and `decompile` read this file".to_owned(),
        };
        miette!(code = "unknown_format", help = help, "{error}: its format is {format}")
    }

    fn resume(&self, slot: &mut Option<Worker>, progress: &Progress) -> Result<()> {
        let resumed = RESUMED.iter().map(|name| self.cache.bytes(name)).collect::<Option<Vec<_>>>().map(|parts| {
            let file = self.bytes()?;
            self.open(slot, |process| {
                frame::write(&mut process.stdin, &Opening::Resume)?;
                [&file].into_iter().chain(&parts).try_for_each(|part| frame::write_bytes(&mut process.stdin, part))?;
                frame::write(&mut process.stdin, &Request::Annotate(serde_json::to_string(&Annotations::default())?))?;
                frame::read::<Reply>(&mut process.stdout)
            })
        });
        // A part that is missing or damaged is made again.
        if resumed.is_some_and(|resumed| resumed.is_ok()) { Ok(()) } else { self.index(slot, progress).map(drop) }
    }

    /// The worker's answer, or `None` if it took longer than `deadline`.
    pub fn ask(
        &self,
        request: &Request,
        annotations: &Annotations,
        deadline: Duration,
        progress: &Progress,
    ) -> Result<Option<Reply>> {
        let mut slot = self.lock();
        if slot.is_none() {
            self.resume(&mut slot, progress)?;
        }
        let exchange = |slot: &mut Option<Worker>, request: &Request| {
            let reply = self.talk(slot, deadline, |process| {
                frame::write(&mut process.stdin, request).and_then(|()| frame::read(&mut process.stdout))
            })?;
            match reply {
                Some(failed @ Reply::Failed { .. }) => Err(unexpected(failed)),
                reply => Ok(reply),
            }
        };
        if slot.as_ref().is_some_and(|worker| worker.annotations != *annotations) {
            exchange(&mut slot, &Request::Annotate(serde_json::to_string(annotations).into_diagnostic()?))?;
            let Some(worker) = slot.as_mut() else { return Ok(None) };
            worker.annotations.clone_from(annotations);
        }
        exchange(&mut slot, request)
    }
}

/// The start of what a worker writes to stderr, once it has ended.
pub(crate) fn complaints(process: &mut Process) -> JoinHandle<String> {
    let mut stderr = std::mem::replace(&mut process.stderr, Box::new(io::empty()));
    std::thread::spawn(move || {
        let mut said = Vec::new();
        stderr.by_ref().take(2048).read_to_end(&mut said).and_then(|_| io::copy(&mut stderr, &mut io::sink())).ok();
        String::from_utf8_lossy(&said).split_whitespace().collect::<Vec<_>>().join(" ")
    })
}

/// The error for a reply that is not the answer.
pub(crate) fn unexpected(reply: Reply) -> Report {
    match reply {
        Reply::Failed { code, message, help } => miette!(code = code, help = help, "{message}"),
        _ => miette!(code = "worker_failed", "the worker answered out of turn"),
    }
}
