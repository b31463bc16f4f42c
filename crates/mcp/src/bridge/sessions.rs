//! The bridge's sessions: a process and a folder for each, and the calls that wait on it.
//!
//! All of this runs on one thread, so a process id is known to be a session's until `reap` has removed it.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::rules::PREFIXES;

/// How many calls a session may have open, and how many messages may wait in any queue.
const MOST_WAITING: usize = 32;

pub(super) struct Sessions {
    folder: TempDir,
    roots: Vec<PathBuf>,
    open: HashMap<String, Session>,
    /// Each process that has not been seen to end, with its folder.
    processes: HashMap<Pid, TempDir>,
}

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Sessions>>);

struct Session {
    process: Pid,
    input: Sender<String>,
    /// By the JSON text of the request's id.
    calls: HashMap<String, Waiting>,
    used: Instant,
}

struct Waiting {
    progress_token: Option<Value>,
    messages: Sender<Value>,
}

pub(super) enum Refusal {
    Full,
    Unknown,
    SameId,
    Busy,
    Failed(io::Error),
}

/// A request that waits for its answer. Dropping it before then cancels the work.
pub(super) struct Call {
    sessions: Shared,
    session: String,
    id: Value,
    /// Progress, then the response. It closes early if the call is cancelled or the session ends.
    pub messages: Receiver<Value>,
}

impl Shared {
    pub fn new(roots: Vec<PathBuf>) -> io::Result<Shared> {
        let folder = TempDir::with_prefix("reprove-sessions-")?;
        Ok(Shared(Arc::new(Mutex::new(Sessions { folder, roots, open: HashMap::new(), processes: HashMap::new() }))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Sessions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a session and returns its id.
    pub fn start(&self, most: usize) -> Result<String, Refusal> {
        let mut sessions = self.lock();
        if sessions.count() >= most {
            return Err(Refusal::Full);
        }
        let (process, socket) = sessions.spawn().map_err(Refusal::Failed)?;
        let id = uuid::Uuid::new_v4().simple().to_string();
        let (input, mut lines) = mpsc::channel(MOST_WAITING);
        sessions.open.insert(id.clone(), Session { process, input, calls: HashMap::new(), used: Instant::now() });
        let (from, mut to) = socket.into_split();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && to.write_all(String::as_bytes(&line)).await.is_ok()
            {}
        });
        let shared = self.clone();
        let session = id.clone();
        tokio::spawn(async move {
            let mut lines = BufReader::new(from).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                if let (Some(open), Ok(message)) = (shared.lock().open.get_mut(&session), serde_json::from_str(&line)) {
                    open.deliver(message);
                }
            }
            shared.lock().end(&session);
        });
        Ok(id)
    }

    /// Passes a message on. A request gets a call to wait on.
    pub fn send(&self, session: &str, message: &Value) -> Result<Option<Call>, Refusal> {
        let mut sessions = self.lock();
        let open = sessions.open.get_mut(session).ok_or(Refusal::Unknown)?;
        open.used = Instant::now();
        let id = message.get("id").filter(|_| message.get("method").is_some());
        match id {
            Some(id) if open.calls.contains_key(&id.to_string()) => return Err(Refusal::SameId),
            Some(_) if open.calls.len() >= MOST_WAITING => return Err(Refusal::Busy),
            _ => open.input.try_send(format!("{message}\n")).map_err(|_| Refusal::Busy)?,
        }
        if message["method"] == "notifications/cancelled" {
            open.calls.remove(&message["params"]["requestId"].to_string());
        }
        Ok(id.map(|id| {
            let (sender, messages) = mpsc::channel(MOST_WAITING);
            let progress_token = message.pointer("/params/_meta/progressToken").cloned();
            open.calls.insert(id.to_string(), Waiting { progress_token, messages: sender });
            Call { sessions: self.clone(), session: session.to_owned(), id: id.clone(), messages }
        }))
    }
}

impl Session {
    fn deliver(&mut self, message: Value) {
        let waiting = if message.get("method").is_none() {
            self.used = Instant::now();
            self.calls.remove(&message["id"].to_string()).map(|call| call.messages)
        } else {
            let token = message.pointer("/params/progressToken");
            let call = self.calls.values().find(|call| token.is_some() && call.progress_token.as_ref() == token);
            // A slow reader loses progress, and the last place stays free for the response.
            call.map(|call| call.messages.clone()).filter(|messages| messages.capacity() > 1)
        };
        drop(waiting.map(|messages| messages.try_send(message)));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // While the channel is open, the waiting call of this id is this one and no later one.
        if !self.messages.is_closed() {
            let params = json!({"requestId": self.id, "reason": "the client has gone"});
            let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
            drop(self.sessions.send(&self.session, &cancel));
        }
    }
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.open.len()
    }

    pub fn has(&self, session: &str) -> bool {
        self.open.contains_key(session)
    }

    fn spawn(&mut self) -> io::Result<(Pid, tokio::net::UnixStream)> {
        let folder = TempDir::with_prefix_in("session-", &self.folder)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let ours = tokio::net::UnixStream::from_std(ours)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["__worker", "session"]).arg(folder.path()).args(&self.roots).env("TMPDIR", folder.path());
        for (name, _) in std::env::vars_os() {
            if PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        // What a session says on stderr may quote a request, and no body belongs in a log.
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
        let process = Pid::from_child(&command.process_group(0).spawn()?);
        self.processes.insert(process, folder);
        Ok((process, ours))
    }

    /// Returns whether there was such a session. Its sandboxes end with its process.
    pub fn end(&mut self, session: &str) -> bool {
        let process = self.open.remove(session).map(|session| session.process);
        if let Some(process) = process.filter(|process| self.processes.contains_key(process)) {
            let _ = kill_process_group(process, Signal::KILL);
        }
        process.is_some()
    }

    /// Ends the sessions that have had nothing to do for `idle`; with `None`, all of them.
    pub fn end_idle(&mut self, idle: Option<Duration>) {
        let is_idle =
            |session: &Session| idle.is_none_or(|idle| session.calls.is_empty() && session.used.elapsed() >= idle);
        let ids: Vec<String> =
            self.open.iter().filter(|(_, session)| is_idle(session)).map(|(id, _)| id.clone()).collect();
        for id in ids {
            self.end(&id);
        }
    }

    /// Collects every child that has ended, and the orphans that come to a container's first process.
    /// Returns whether any session's process is left.
    pub fn reap(&mut self) -> bool {
        while let Ok(Some((process, _))) = wait(WaitOptions::NOHANG) {
            self.processes.remove(&process);
        }
        !self.processes.is_empty()
    }
}
