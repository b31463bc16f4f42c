//! A conversation with a process in a sandbox, in which every turn has a deadline.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use miette::Result;
use sandbox::{Command, Exit, Handle, Sandbox};

const WATCH_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Watch {
    deadline: Option<Instant>,
    expired: bool,
}

pub(crate) struct Link {
    to: BufWriter<Box<dyn Write + Send>>,
    from: BufReader<Box<dyn Read + Send>>,
    stderr: Box<dyn Read + Send>,
    handle: Handle,
    watch: Arc<Mutex<Watch>>,
}

/// How the other end went.
pub(crate) struct Death {
    /// `None` if it was killed for missing its deadline.
    pub exit: Option<Exit>,
    pub said: String,
}

impl Link {
    pub(crate) fn open(sandbox: &Sandbox, command: &Command) -> Result<Self> {
        let process = sandbox.spawn(command)?;
        let watch = Arc::new(Mutex::new(Watch::default()));
        // One thread for the link's life: one for each turn would cost more than a small batch does.
        let watched = Arc::downgrade(&watch);
        let handle = process.handle.clone();
        std::thread::spawn(move || {
            while let Some(watch) = watched.upgrade() {
                let mut watch = watch.lock().unwrap_or_else(PoisonError::into_inner);
                if watch.deadline.is_some_and(|deadline| deadline < Instant::now()) {
                    watch.expired = true;
                    return handle.kill();
                }
                drop(watch);
                std::thread::sleep(WATCH_EVERY);
            }
        });
        let to = BufWriter::new(process.stdin);
        let from = BufReader::new(process.stdout);
        Ok(Self { to, from, stderr: process.stderr, handle: process.handle, watch })
    }

    fn timed<T>(&mut self, limit: Duration, turn: impl FnOnce(&mut Self) -> T) -> T {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner).deadline = Some(Instant::now() + limit);
        let done = turn(self);
        self.watch.lock().unwrap_or_else(PoisonError::into_inner).deadline = None;
        done
    }

    /// A failure to send shows when the answer is read.
    pub(crate) fn send(&mut self, limit: Duration, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let _ = self.timed(limit, |link| write(&mut link.to));
    }

    pub(crate) fn receive<T>(
        &mut self,
        limit: Duration,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T, Death> {
        self.timed(limit, |link| read(&mut link.from)).map_err(|_| self.end())
    }

    fn end(&mut self) -> Death {
        let exit = self.handle.within(Duration::from_secs(1), || self.handle.wait());
        self.handle.kill();
        let mut stderr = std::mem::replace(&mut self.stderr, Box::new(io::empty()));
        // On a thread, since something that the process left behind may hold the pipe open.
        let (tell, told) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut said = Vec::new();
            let _ = stderr.by_ref().take(4096).read_to_end(&mut said);
            let _ = tell.send(said);
        });
        let said =
            String::from_utf8_lossy(&told.recv_timeout(Duration::from_secs(1)).unwrap_or_default()).trim().to_owned();
        Death { exit: exit.filter(|_| !self.watch.lock().unwrap_or_else(PoisonError::into_inner).expired), said }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.handle.kill();
    }
}

impl std::fmt::Display for Death {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.exit {
            None => write!(f, "it stopped answering"),
            Some(_) if !self.said.is_empty() => write!(f, "{}", self.said),
            Some(Exit::Signal(signal)) => write!(f, "it crashed with {}", crate::signals::name(signal)),
            Some(exit) => write!(f, "it ended with {exit}"),
        }
    }
}
