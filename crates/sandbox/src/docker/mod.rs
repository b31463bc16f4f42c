//! The back end on the Docker Engine API: Docker or Podman, on this machine or at `DOCKER_HOST`.
//!
//! A sandbox is one container, and one attached stream carries all of its jobs. Nothing is mounted
//! from the host. When the stream closes, process 1 exits and the engine removes the container.

mod container;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use miette::Result;

use self::container::Container;
use crate::process::Control;
use crate::wire::{self, CHUNK_BYTES, Down, Setup, Submitted, Up};
use crate::workspace::Backend;
use crate::{Command, Exit, Handle, Process, Spec, frame};

/// Where the news of one job goes. Dropping a sender ends its stream.
struct Inbox {
    started: Option<Sender<Result<(), String>>>,
    streams: [Option<Sender<Vec<u8>>>; 2],
    exit: Option<Sender<Exit>>,
}

struct Line {
    to: Mutex<Box<dyn Write + Send>>,
    /// `None` once the container has gone.
    inboxes: Mutex<Option<HashMap<u64, Inbox>>>,
}

impl Line {
    fn send(&self, job: u64, message: Down) -> io::Result<()> {
        let mut bytes = Vec::new();
        frame::write(&mut bytes, &(job, message))?;
        let mut to = self.to.lock().unwrap_or_else(PoisonError::into_inner);
        to.write_all(&bytes).and_then(|()| to.flush())
    }

    fn deliver(&self, mut from: impl Read) {
        while let Ok((job, message)) = frame::read::<(u64, Up)>(&mut from) {
            let mut all = self.inboxes.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(inbox) = all.as_mut().and_then(|all| all.get_mut(&job)) else { continue };
            match message {
                Up::Started(started) => drop(inbox.started.take().map(|sender| sender.send(started))),
                Up::Output(stream, bytes) => {
                    let stream = &mut inbox.streams[usize::from(stream == 1)];
                    *stream = stream.take().filter(|stream| !bytes.is_empty() && stream.send(bytes).is_ok());
                }
                Up::Exited(exit) => drop(inbox.exit.take().map(|sender| sender.send(exit))),
            }
            // A quick job can be over before the word that it started has come.
            if inbox.started.is_none() && inbox.exit.is_none() && inbox.streams.iter().all(Option::is_none) {
                all.as_mut().map(|all| all.remove(&job));
            }
        }
        *self.inboxes.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

pub(crate) struct Docker {
    line: Arc<Line>,
    jobs: AtomicU64,
    _container: Container,
}

pub(crate) fn start(host: Option<&str>, image: &str, version: &str, spec: &Spec) -> Result<Docker> {
    let (container, mut to, mut from) = Container::start(host, image, spec)?;
    // Plain text comes first, which any version can say and read.
    let mut theirs = Vec::new();
    frame::read_bytes(&mut from, &mut theirs)
        .map_err(|_| container::stale(image, &format!("it did not start: {}", from.complaint())))?;
    if theirs != version.as_bytes() {
        return Err(container::stale(
            image,
            &format!("it holds reprove {}, and this is {version}", String::from_utf8_lossy(&theirs)),
        ));
    }
    let environment = Spec { toolchains: Vec::new(), ..spec.clone() }.environment(&[]);
    frame::write(&mut to, &Setup { limits: spec.limits, count_processes: false, environment })
        .map_err(container::unavailable)?;
    let line = Arc::new(Line { to: Mutex::new(Box::new(to)), inboxes: Mutex::new(Some(HashMap::new())) });
    let delivering = Arc::clone(&line);
    std::thread::spawn(move || delivering.deliver(from));
    Ok(Docker { line, jobs: AtomicU64::new(0), _container: container })
}

impl Docker {
    fn submit(&self, command: &Command) -> Submitted {
        let job = self.jobs.fetch_add(1, Ordering::Relaxed);
        let line = &self.line;
        let gone = || io::Error::other("its container is gone");
        let (started, answer) = mpsc::channel();
        let (exit, exited) = mpsc::channel();
        let (out, stdout) = mpsc::channel();
        let (err, stderr) = mpsc::channel();
        let inbox = Inbox { started: Some(started), streams: [Some(out), Some(err)], exit: Some(exit) };
        line.inboxes.lock().unwrap_or_else(PoisonError::into_inner).as_mut().ok_or_else(gone)?.insert(job, inbox);
        line.send(job, Down::Spawn(command.clone()))?;
        let output = |stream, chunks| {
            Box::new(Output { line: Arc::clone(line), job, stream, chunks, chunk: io::Cursor::default() })
        };
        Ok(answer.recv().map_err(|_| gone())?.map(|()| Process {
            stdin: Box::new(Input { line: Arc::clone(line), job }),
            stdout: output(0, stdout),
            stderr: output(1, stderr),
            handle: Handle(Arc::new(Job {
                line: Arc::clone(line),
                job,
                exited: Mutex::new(exited),
                exit: OnceLock::new(),
            })),
        }))
    }
}

impl Backend for Docker {
    fn spawn(&self, command: &Command) -> Result<Process> {
        wire::explain(command, self.submit(command))
    }
}

struct Input {
    line: Arc<Line>,
    job: u64,
}

impl Write for Input {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.line.send(self.job, Down::Input(bytes.to_vec())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        let _ = self.line.send(self.job, Down::CloseInput);
    }
}

struct Output {
    line: Arc<Line>,
    job: u64,
    stream: u8,
    chunks: Receiver<Vec<u8>>,
    chunk: io::Cursor<Vec<u8>>,
}

impl Read for Output {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Ok(chunk) = self.chunks.recv()
        {
            self.chunk = io::Cursor::new(chunk);
            let _ = self.line.send(self.job, Down::Taken(self.stream));
        }
        self.chunk.read(into)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let _ = self.line.send(self.job, Down::CloseOutput(self.stream));
    }
}

struct Job {
    line: Arc<Line>,
    job: u64,
    exited: Mutex<Receiver<Exit>>,
    exit: OnceLock<Exit>,
}

impl Control for Job {
    fn kill(&self) {
        let _ = self.line.send(self.job, Down::Kill);
    }

    fn wait(&self) -> Exit {
        *self
            .exit
            .get_or_init(|| self.exited.lock().unwrap_or_else(PoisonError::into_inner).recv().unwrap_or(Exit::KILLED))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_ends_before_it_is_known_to_have_started_has_started() {
        let (started, answer) = mpsc::channel();
        let (exit, _exited) = mpsc::channel();
        let inbox = Inbox { started: Some(started), streams: [None, None], exit: Some(exit) };
        let line = Line { to: Mutex::new(Box::new(io::sink())), inboxes: Mutex::new(Some([(7, inbox)].into())) };
        let mut said = Vec::new();
        for message in [Up::Exited(Exit::Code(0)), Up::Started(Ok(()))] {
            frame::write(&mut said, &(7_u64, message)).unwrap();
        }
        line.deliver(&said[..]);
        assert_eq!(answer.recv(), Ok(Ok(())));
    }
}
