//! The outer end of process 1's socket: sets it up and hands it jobs.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::sys::stat::{Mode, fchmod};

use crate::process::Control;
use crate::wire::Submitted;
use crate::{Command, Exit, Handle, Process, frame};

/// Hands process 1 three pipes and a socket for this one job, then the command on that socket.
pub(crate) fn submit(control: &UnixStream, command: &Command) -> Submitted {
    let (mut job, inner) = UnixStream::pair()?;
    let (their_in, stdin) = io::pipe()?;
    let (stdout, their_out) = io::pipe()?;
    let (stderr, their_err) = io::pipe()?;
    // Inside may be another user, who must still be able to open /dev/stdin and its kin.
    for pipe in [their_in.as_fd(), their_out.as_fd(), their_err.as_fd()] {
        fchmod(pipe, Mode::from_bits_truncate(0o666))?;
    }
    let fds = [inner.as_raw_fd(), their_in.as_raw_fd(), their_out.as_raw_fd(), their_err.as_raw_fd()];
    let rights = [ControlMessage::ScmRights(&fds)];
    sendmsg::<()>(control.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    drop(inner);
    frame::write(&mut job, command)?;
    let started: Result<(), String> = frame::read(&mut job)?;
    Ok(started.map(|()| Process {
        stdin: Box::new(stdin),
        stdout: Box::new(stdout),
        stderr: Box::new(stderr),
        handle: Handle(Arc::new(Job { socket: job, exit: OnceLock::new() })),
    }))
}

/// Process 1 writes the exit on the job's socket, and kills the job when this half closes.
struct Job {
    socket: UnixStream,
    exit: OnceLock<Exit>,
}

impl Control for Job {
    fn kill(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    fn wait(&self) -> Exit {
        *self.exit.get_or_init(|| frame::read(&mut &self.socket).unwrap_or(Exit::KILLED))
    }
}
