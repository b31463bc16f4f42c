//! Process 1 of a sandbox: starts what the host asks for, reports exits and holds the limits.
//!
//! Its loop needs no new thread, so that a sandbox at its process limit can still be told to kill things.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid};

use crate::wire::{PROGRAM, Setup};
use crate::{Command, Exit, Limits, frame};

const MEMORY_CHECK_MS: u16 = 250;

struct Job {
    socket: UnixStream,
    killed: bool,
}

/// Each job enters a Landlock domain of its own with `rules`, if there are any.
pub(crate) fn serve(mut control: UnixStream, rules: Option<OwnedFd>) -> io::Result<()> {
    if rules.is_none() && std::process::id() != 1 {
        return Err(io::Error::other("this is no sandbox"));
    }
    // Keeps the processes inside from tracing this one or taking its socket.
    nix::sys::prctl::set_dumpable(false)?;
    let setup: Setup = frame::read(&mut control)?;
    if setup.count_processes {
        setrlimit(Resource::RLIMIT_NPROC, setup.limits.processes, setup.limits.processes)?;
    }
    let children = SigSet::from(Signal::SIGCHLD);
    children.thread_block()?;
    let exits = SignalFd::with_flags(&children, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    frame::write(&mut control, &())?;

    let mut jobs: BTreeMap<Pid, Job> = BTreeMap::new();
    let mut measured = Instant::now();
    loop {
        let watched = jobs.values().filter(|job| !job.killed).map(|job| job.socket.as_fd());
        let mut fds: Vec<_> = [control.as_fd(), exits.as_fd()]
            .into_iter()
            .chain(watched)
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let _ = poll(&mut fds, MEMORY_CHECK_MS);
        let ready: Vec<bool> = fds.iter().map(|fd| fd.any().unwrap_or(true)).collect();

        for ((pid, job), _) in
            jobs.iter_mut().filter(|(_, job)| !job.killed).zip(&ready[2..]).filter(|(_, ready)| **ready)
        {
            job.killed = true;
            let _ = killpg(*pid, Signal::SIGKILL);
        }
        while let Ok(Some(_)) = exits.read_signal() {}
        reap(&mut jobs);
        if ready[0] {
            let Some([socket, stdin, stdout, stderr]) = receive(&control) else { return Ok(()) };
            let mut socket = UnixStream::from(socket);
            let rules = rules.as_ref().map(AsRawFd::as_raw_fd);
            let started =
                frame::read(&mut socket).and_then(|command| start(&setup, &command, rules, [stdin, stdout, stderr]));
            let _ = frame::write(&mut socket, &started.as_ref().map(drop).map_err(ToString::to_string));
            jobs.extend(started.map(|pid| (pid, Job { socket, killed: false })));
        }
        if measured.elapsed() >= Duration::from_millis(MEMORY_CHECK_MS.into()) {
            hold(setup.limits);
            measured = Instant::now();
        }
    }
}

/// The next job's socket and streams, or `None` once the host has gone.
fn receive(control: &UnixStream) -> Option<[OwnedFd; 4]> {
    let mut byte = [0];
    let mut space = nix::cmsg_space!([RawFd; 4]);
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message =
        recvmsg::<()>(control.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC).ok()?;
    let ControlMessageOwned::ScmRights(fds) = message.cmsgs().ok()?.next()? else { return None };
    // SAFETY: the kernel has just made these descriptors for this process, and nothing else has them.
    let fds: Vec<_> = fds.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
    fds.try_into().ok()
}

fn start(
    setup: &Setup,
    command: &Command,
    rules: Option<RawFd>,
    [stdin, stdout, stderr]: [OwnedFd; 3],
) -> io::Result<Pid> {
    let mut child = std::process::Command::new(command.program.as_deref().unwrap_or(PROGRAM));
    child.args(&command.args).env_clear().envs(setup.environment.iter().chain(&command.env).cloned());
    child.stdin(stdin).stdout(stdout).stderr(stderr);
    let limits = setup.limits;
    let prepare = move || {
        setsid()?;
        SigSet::all().thread_unblock()?;
        if let Some(rules) = rules {
            // SAFETY: a plain system call, on a descriptor that outlives the spawn.
            Errno::result(unsafe { nix::libc::syscall(nix::libc::SYS_landlock_restrict_self, rules, 0) })?;
        }
        limits.bind_memory()
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { child.pre_exec(prepare) };
    Ok(Pid::from_raw(child.spawn()?.id() as i32))
}

/// Collects every child that has ended, orphans too, and tells the host of its own.
fn reap(jobs: &mut BTreeMap<Pid, Job>) {
    loop {
        let (pid, exit) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) => (pid, Exit::Code(code)),
            Ok(WaitStatus::Signaled(pid, signal, _)) => (pid, Exit::Signal(signal as i32)),
            Ok(WaitStatus::StillAlive) | Err(_) => return,
            Ok(_) => continue,
        };
        if let Some(mut job) = jobs.remove(&pid) {
            let _ = frame::write(&mut job.socket, &exit);
        }
    }
}

/// A resource limit binds each process alone. This kills the largest when all together pass it, and
/// all of them when there are more than the limit, which happens only where the kernel does not count them.
fn hold(limits: Limits) {
    // In a container, /proc lists others too. Only this sandbox's can be signalled.
    let is_ours = |pid: &i32| *pid as u32 != std::process::id() && kill(Pid::from_raw(*pid), None).is_ok();
    let Ok(processes) = std::fs::read_dir("/proc") else { return };
    let resident = |entry: io::Result<std::fs::DirEntry>| {
        let pid: i32 = entry.ok()?.file_name().to_str()?.parse().ok().filter(is_ours)?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let own = status.lines().filter(|line| line.starts_with("RssAnon:") || line.starts_with("RssShmem:"));
        let kib: u64 = own.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum();
        Some((kib << 10, pid))
    };
    let sizes: Vec<_> = processes.filter_map(resident).collect();
    if sizes.len() as u64 > limits.processes {
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
    } else if sizes.iter().map(|(bytes, _)| bytes).sum::<u64>() > limits.memory_bytes
        && let Some((_, largest)) = sizes.into_iter().max()
    {
        let _ = kill(Pid::from_raw(largest), Signal::SIGKILL);
    }
}
