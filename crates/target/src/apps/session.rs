//! The host's side of an app's worker: it hands over files, and turns the worker's end into an error.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use formats::{HostFile, MAX_MEMBER_BYTES};
use miette::{IntoDiagnostic, Result, miette};
use sandbox::{Command, Process, Sandbox, Sandboxes, Spec, frame};
use serde::de::DeserializeOwned;

use super::worker::{Opening, Reply, Request};
use super::writing::Entry;
use super::{Origin, format_of};
use crate::session::complaints;

pub(super) const TOO_DEEP: &str = "it is nested too deeply";
/// Tells the worker what its index must say of where it was made.
pub(super) const DISCLOSURE: &str = "REPROVE_DISCLOSURE";
/// For one request: a base, and more for each MiB.
const SECONDS: (u64, u64) = (120, 2);

type Write<'a> = dyn FnMut(Entry, &[u8]) -> Result<()> + 'a;

struct Worker {
    process: Process,
    complaints: JoinHandle<String>,
    is_open: bool,
}

pub(super) struct Session {
    pub sandboxes: Sandboxes,
    pub origin: Origin,
    size: OnceLock<u64>,
    worker: Mutex<Option<(Worker, Sandbox)>>,
    /// The member that the last worker ended on, and how.
    casualty: Mutex<Option<(String, String)>>,
}

impl Worker {
    fn start(sandbox: &Sandbox) -> Result<Self> {
        let command =
            sandbox.limitation().into_iter().fold(Command::worker("apps"), |all, said| all.env(DISCLOSURE, said));
        let mut process = sandbox.spawn(&command)?;
        Ok(Self { complaints: complaints(&mut process), process, is_open: false })
    }
}

impl Session {
    pub fn new(sandboxes: Sandboxes, origin: Origin) -> Self {
        Self { sandboxes, origin, size: OnceLock::new(), worker: Mutex::default(), casualty: Mutex::default() }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.origin == other.origin
    }

    pub fn size(&self) -> u64 {
        let sizes = self.origin.files.iter().filter_map(|(_, path)| path.metadata().ok()).map(|status| status.len());
        *self.size.get_or_init(|| sizes.sum())
    }

    pub fn take_casualty(&self) -> Option<(String, String)> {
        self.casualty.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub fn value<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        postcard::from_bytes(&self.ask(request)?.pop().unwrap_or_default()).into_diagnostic()
    }

    pub fn ask(&self, request: &Request) -> Result<Vec<Vec<u8>>> {
        self.ask_own(request, &mut |_, _| Ok(()))
    }

    pub fn stream(&self, request: &Request, write: &mut Write) -> Result<()> {
        self.ask_own(request, write).map(drop)
    }

    /// Asks a worker in the caller's sandbox, which then ends.
    pub fn ask_in(&self, sandbox: &Sandbox, request: &Request) -> Result<()> {
        self.talk(Worker::start(sandbox)?, request, &mut |_, _| Ok(())).map(drop)
    }

    fn ask_own(&self, request: &Request, write: &mut Write) -> Result<Vec<Vec<u8>>> {
        let mut slot = self.worker.lock().unwrap_or_else(PoisonError::into_inner);
        let (worker, sandbox) = match slot.take() {
            Some(running) => running,
            None => {
                let sandbox = self.sandboxes.open_for_reading(Spec::default())?;
                (Worker::start(&sandbox)?, sandbox)
            }
        };
        let (worker, frames) = self.talk(worker, request, write)?;
        *slot = Some((worker, sandbox));
        Ok(frames)
    }

    fn talk(&self, mut worker: Worker, request: &Request, write: &mut Write) -> Result<(Worker, Vec<Vec<u8>>)> {
        let handle = worker.process.handle.clone();
        let seconds = SECONDS.0 + SECONDS.1 * (self.size() >> 20);
        let mut reading = String::new();
        let talked =
            handle.within(Duration::from_secs(seconds), || self.exchange(&mut worker, request, &mut reading, write));
        let (code, cause) = match talked {
            Some(Ok(Ok(frames))) => return Ok((worker, frames)),
            Some(Ok(Err(error))) => return Err(error),
            None => ("timeout", format!("it took more than {seconds} s")),
            Some(Err(error)) => {
                handle.kill();
                match worker.complaints.join().unwrap_or_default() {
                    said if said.contains("overflowed its stack") => ("damaged_file", TOO_DEEP.to_owned()),
                    said if said.contains("memory allocation") || said.contains("out of memory") => {
                        ("too_large", "it needs more memory than the sandbox allows".to_owned())
                    }
                    said => ("worker_failed", if said.is_empty() { error.to_string() } else { said }),
                }
            }
        };
        let error = miette!(code = code, help = "the file may be damaged", "cannot read {}: {cause}", self.origin.name);
        let is_to_blame = !reading.is_empty() && code != "timeout";
        *self.casualty.lock().unwrap_or_else(PoisonError::into_inner) = is_to_blame.then_some((reading, cause));
        Err(error)
    }

    fn opening(&self) -> Opening {
        let describe = |(name, path): &(String, std::path::PathBuf)| {
            let (size, executable) =
                path.metadata().map_or((0, false), |status| (status.len(), host::is_executable(&status)));
            HostFile { path: name.clone(), size, format: format_of(path), executable }
        };
        (self.origin.files.iter().map(describe).collect(), self.origin.scope.clone())
    }

    /// With its size.
    fn file(&self, place: usize) -> io::Result<(File, u64)> {
        let (_, path) = self.origin.files.get(place).ok_or(io::ErrorKind::NotFound)?;
        match path.metadata()? {
            status if !status.is_file() => Err(io::Error::other("it is not a plain file")),
            status if status.len() > MAX_MEMBER_BYTES => Err(io::Error::other("it is larger than the limit of 1 GiB")),
            status => Ok((File::open(path)?, status.len())),
        }
    }

    /// A small file goes in one write, so that the worker is woken once. A large one is never held whole.
    fn hand_over(&self, place: usize, to: &mut dyn io::Write) -> io::Result<()> {
        let (file, size) = match self.file(place) {
            Ok(opened) => opened,
            Err(why) => return frame::write(to, &Err::<u64, _>(why.to_string())),
        };
        let mut head = Vec::new();
        frame::write(&mut head, &Ok::<_, String>(size))?;
        let mut to = BufWriter::with_capacity(1 << 17, to);
        if io::copy(&mut head.as_slice().chain(file.take(size)), &mut to)? < head.len() as u64 + size {
            return Err(io::Error::other("a file grew shorter while it was read"));
        }
        io::Write::flush(&mut to)
    }

    fn exchange(
        &self,
        worker: &mut Worker,
        request: &Request,
        reading: &mut String,
        write: &mut Write,
    ) -> io::Result<Result<Vec<Vec<u8>>>> {
        let Process { stdin, stdout, .. } = &mut worker.process;
        if !std::mem::replace(&mut worker.is_open, true) {
            frame::write(stdin, &self.opening())?;
        }
        frame::write(stdin, request)?;
        let mut bytes = Vec::new();
        loop {
            match frame::read(stdout)? {
                Reply::Wants(place) => self.hand_over(place, stdin)?,
                Reply::Reading(member) => *reading = member,
                Reply::Entry(entry) => {
                    frame::read_bytes(stdout, &mut bytes)?;
                    if let Err(error) = write(entry, &bytes) {
                        return Ok(Err(error));
                    }
                }
                Reply::Done(count) => {
                    let mut frames = vec![Vec::new(); count.min(2)];
                    frames.iter_mut().try_for_each(|frame| frame::read_bytes(stdout, frame))?;
                    return Ok(Ok(frames));
                }
                Reply::Failed { code, message, help } if help.is_empty() => {
                    return Ok(Err(miette!(code = code, "{message}")));
                }
                Reply::Failed { code, message, help } => {
                    return Ok(Err(miette!(code = code, help = help, "{message}")));
                }
            }
        }
    }
}
