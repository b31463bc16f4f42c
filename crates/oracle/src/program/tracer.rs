//! Follows a program, its threads and its children with ptrace, and hands each stop to whoever it concerns.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use super::calls::FILTER;
use super::fixer::{self, Fixer};
use super::invocation::End;
use super::meddler::{self, Meddler, Meddling};
use super::memory;
use super::world::{Drawn, World};

/// With `PTRACE_O_TRACESYSGOOD`, the signal of a stop at the end of a system call.
const END_OF_CALL: i32 = libc::SIGTRAP | 0x80;
/// Where a wait status has the number of a ptrace event.
const EVENT_SHIFT: u32 = 16;
/// A call that the filter hands to no tracer fails, so every descendant is followed to its end.
const OPTIONS: Options = Options::PTRACE_O_TRACEFORK
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACESECCOMP)
    .union(Options::PTRACE_O_TRACESYSGOOD)
    .union(Options::PTRACE_O_EXITKILL);

/// How a stopped thread goes on.
#[derive(Clone, Copy)]
pub(super) enum Resume {
    /// With the signal to deliver, or 0.
    With(i32),
    OneStep,
    ToEndOfCall,
}

impl Resume {
    pub(super) const ON: Resume = Resume::With(0);
}

/// Makes `command` stop at its start, and at each call about its world. It must be the last step of its setting up.
pub(crate) fn ask_to_be_traced(command: &mut Command) {
    let filter = FILTER.as_slice();
    let prepare = move || {
        ptrace::traceme()?;
        nix::sys::prctl::set_no_new_privs()?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
        // SAFETY: the kernel only reads the program, and its steps are never freed.
        let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
        Ok(Errno::result(result).map(drop)?)
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Does to a process of its own each kind of thing that a [`Tracer`] does to a program.
pub(crate) fn trial() -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    ask_to_be_traced(&mut command);
    let mut child = command.spawn()?;
    let pid = Pid::from_raw(child.id() as i32);
    let stopped = || match waitpid(pid, None)? {
        WaitStatus::Stopped(_, Signal::SIGTRAP) => Ok(()),
        _ => Err(io::Error::other("a traced process did not stop")),
    };
    // If it has ended, its id is no longer its own.
    stopped()?;
    let meddle = || {
        let registers = ptrace::getregs(pid)?;
        ptrace::setoptions(pid, OPTIONS)?;
        let mut own = [0];
        memory::read(pid, registers.rip, &mut own)?;
        meddler::set_byte(pid, registers.rip, own[0])?;
        memory::write(pid, registers.rip, &own)?;
        ptrace::setregs(pid, registers)?;
        ptrace::step(pid, None)?;
        stopped()
    };
    let meddled = meddle();
    let _ = child.kill();
    let _ = child.wait();
    meddled
}

/// The next change in any process that this thread started or traces. nix has no name for a real-time signal.
fn wait() -> nix::Result<(Pid, i32)> {
    let mut status = 0;
    // SAFETY: a plain system call that writes one integer.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    Ok((Pid::from_raw(Errno::result(pid)?), status))
}

/// It fails only if the thread has been killed meanwhile.
fn resume(pid: Pid, how: Resume) {
    let (request, signal) = match how {
        Resume::With(signal) => (libc::PTRACE_CONT, signal),
        Resume::OneStep => (libc::PTRACE_SINGLESTEP, 0),
        Resume::ToEndOfCall => (libc::PTRACE_SYSCALL, 0),
    };
    // SAFETY: these requests touch no memory of this process.
    unsafe { libc::ptrace(request, pid.as_raw(), 0_usize, signal as usize) };
}

/// It belongs to the thread that started the program. One that did not ask to be traced is only waited for.
pub(crate) struct Tracer<'a> {
    program: Pid,
    /// Every thread that has stopped once and not ended.
    live: BTreeSet<Pid>,
    fixer: Fixer,
    meddler: Option<Meddler<'a>>,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(program: Pid, world: World, meddling: Option<Meddling<'a>>) -> Self {
        Self { program, live: BTreeSet::new(), fixer: Fixer::new(world, program), meddler: meddling.map(Meddler::new) }
    }

    pub(crate) fn drawn(&self) -> Drawn {
        self.fixer.drawn()
    }

    /// Serves the program up to its end.
    pub(crate) fn follow(&mut self) -> io::Result<End> {
        loop {
            match self.serve()? {
                (pid, Some(end)) if pid == self.program => return Ok(end),
                _ => {}
            }
        }
    }

    /// Serves what the program left running, until the last of it has ended.
    pub(crate) fn linger(&mut self) {
        while self.serve().is_ok() {}
    }

    /// Ends what the program left running.
    pub(crate) fn end_the_rest(&mut self) {
        for pid in std::mem::take(&mut self.live) {
            let _ = kill(pid, Signal::SIGKILL);
        }
        while let Ok((pid, status)) = wait() {
            if libc::WIFSTOPPED(status) {
                let _ = kill(pid, Signal::SIGKILL);
            }
        }
    }

    /// Deals with one change in one thread, and says if that was its end.
    fn serve(&mut self) -> io::Result<(Pid, Option<End>)> {
        let (pid, status) = wait()?;
        if !libc::WIFSTOPPED(status) {
            self.live.remove(&pid);
            let end = match libc::WIFEXITED(status) {
                true => End::Status(libc::WEXITSTATUS(status)),
                false => End::Signal(libc::WTERMSIG(status)),
            };
            return Ok((pid, Some(end)));
        }
        let is_new = self.live.insert(pid);
        let how = if is_new && pid == self.program {
            self.begin()?
        } else if is_new {
            Resume::ON
        } else {
            match self.stopped(pid, libc::WSTOPSIG(status), status >> EVENT_SHIFT) {
                // The thread may have been killed, or have given a call a bad address, which the kernel will tell it.
                Err(error) if error.raw_os_error().is_some() => Resume::ON,
                how => how?,
            }
        };
        resume(pid, how);
        Ok((pid, None))
    }

    fn begin(&mut self) -> io::Result<Resume> {
        ptrace::setoptions(self.program, OPTIONS)?;
        fixer::hide_vdso(self.program)?;
        if let Some(meddler) = &mut self.meddler {
            meddler.begin(self.program)?;
        }
        Ok(Resume::ON)
    }

    fn stopped(&mut self, pid: Pid, signal: i32, event: i32) -> io::Result<Resume> {
        match event {
            libc::PTRACE_EVENT_SECCOMP => self.fixer.enter(pid, &self.live),
            libc::PTRACE_EVENT_EXEC => {
                // The thread that did it has taken its process's id.
                self.live.remove(&Pid::from_raw(ptrace::getevent(pid)? as i32));
                self.live.insert(pid);
                fixer::hide_vdso(pid).map(|()| Resume::ON)
            }
            1.. => Ok(Resume::ON),
            _ if signal == END_OF_CALL => self.fixer.leave(pid).map(|()| Resume::ON),
            _ => {
                if let Some(meddler) = &mut self.meddler
                    && let Some(how) = meddler.signalled(pid, signal)?
                {
                    return Ok(how);
                }
                self.fixer.rename_sender(pid).map(|()| Resume::With(signal))
            }
        }
    }
}
