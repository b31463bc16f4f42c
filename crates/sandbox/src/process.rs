//! A process inside a sandbox, as the host sees it.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How long output may trail the exit. A process left in the background can hold the pipes for ever.
const TRAILING_OUTPUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub(crate) const KILLED: Self = Self::Signal(9);
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

/// What a back end provides for one process.
pub(crate) trait Control: Send + Sync {
    /// Kills the process and its group.
    fn kill(&self);
    fn wait(&self) -> Exit;
}

/// Kills or awaits a process, from any thread.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<dyn Control>);

impl Handle {
    pub fn kill(&self) {
        self.0.kill();
    }

    pub fn wait(&self) -> Exit {
        self.0.wait()
    }

    /// Does `work`, which talks to the process. If that takes longer than `deadline` the process is
    /// killed, which ends any read or write that `work` is blocked in, and the answer is `None`.
    pub fn within<T>(&self, deadline: Duration, work: impl FnOnce() -> T) -> Option<T> {
        let (finished, watch) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                let late = watch.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout);
                if late {
                    self.kill();
                }
                late
            });
            let done = work();
            drop(finished);
            matches!(watchdog.join(), Ok(false)).then_some(done)
        })
    }
}

/// A running process. It lives until it exits, is killed, or its sandbox is dropped.
/// Dropping `stdin` closes it.
pub struct Process {
    pub stdin: Box<dyn Write + Send>,
    pub stdout: Box<dyn Read + Send>,
    pub stderr: Box<dyn Read + Send>,
    pub handle: Handle,
}

/// What a finished command left.
#[derive(Clone, Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// It was killed at its deadline.
    pub timed_out: bool,
    /// It was killed for writing past the output limit; what came first is kept.
    pub truncated: bool,
}

impl Output {
    pub fn success(&self) -> bool {
        self.exit == Exit::Code(0) && !self.timed_out && !self.truncated
    }

    /// Why it failed, in its own words where it has any.
    pub fn complaint(&self) -> String {
        let said = String::from_utf8_lossy(&self.stderr);
        match said.trim() {
            _ if self.timed_out => "it ran out of time".into(),
            _ if self.truncated => "it wrote past the output limit".into(),
            "" => format!("it ended with {}", self.exit),
            said => said.into(),
        }
    }
}

impl Process {
    /// Feeds `input` and collects the output, within a deadline and a size for each stream.
    pub(crate) fn finish(self, mut input: impl Read + Send + 'static, deadline: Duration, limit: usize) -> Output {
        let Self { mut stdin, stdout, stderr, handle } = self;
        // A program need not read its input, so a broken pipe is no failure.
        thread::spawn(move || io::copy(&mut input, &mut stdin));
        let (open, closed) = mpsc::channel::<()>();
        let streams = [stdout, stderr].map(|stream| {
            let kept = Arc::new(Mutex::new(Vec::new()));
            let into = Arc::clone(&kept);
            let handle = handle.clone();
            let open = open.clone();
            thread::spawn(move || {
                collect(stream, &into, limit, &handle);
                drop(open);
            });
            kept
        });
        drop(open);
        let exit = handle.within(deadline, || handle.wait());
        let _ = closed.recv_timeout(TRAILING_OUTPUT);
        let [mut stdout, mut stderr] =
            streams.map(|kept| std::mem::take(&mut *kept.lock().unwrap_or_else(PoisonError::into_inner)));
        let truncated = stdout.len() > limit || stderr.len() > limit;
        stdout.truncate(limit);
        stderr.truncate(limit);
        Output { exit: exit.unwrap_or(Exit::KILLED), stdout, stderr, timed_out: exit.is_none(), truncated }
    }
}

fn collect(mut stream: Box<dyn Read + Send>, into: &Mutex<Vec<u8>>, limit: usize, handle: &Handle) {
    let mut chunk = vec![0; 64 << 10];
    loop {
        let count = match stream.read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(count) => count,
        };
        let mut kept = into.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend_from_slice(&chunk[..count]);
        if kept.len() > limit {
            return handle.kill();
        }
    }
}
