//! Follows a program with ptrace: to plant a fault in it, or to see its conditions through breakpoints.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::code::{Code, Events};
use super::invocation::End;
use super::wire::FILE_SHIFT;

/// What to do to a program that has stopped at its start.
pub(crate) enum Meddling<'a> {
    Patch(&'a Code, u64, Vec<u8>),
    Watch(&'a Code, &'a mut Events),
}

fn memory(pid: Pid) -> io::Result<File> {
    File::options().write(true).open(format!("/proc/{pid}/mem"))
}

/// Does to a process of its own each kind of thing that [`follow`] does to a program.
pub(crate) fn trial() -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure makes one system call, and allocates nothing.
    let mut child = unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) }.spawn()?;
    let pid = Pid::from_raw(child.id() as i32);
    let stopped = || match waitpid(pid, None)? {
        WaitStatus::Stopped(_, Signal::SIGTRAP) => Ok(()),
        _ => Err(io::Error::other("a traced process did not stop")),
    };
    // If it has ended, its id is no longer its own.
    stopped()?;
    let meddle = || {
        let registers = ptrace::getregs(pid)?;
        let own = ptrace::read(pid, registers.rip as *mut _)? as u8;
        set_byte(pid, registers.rip, own)?;
        memory(pid)?.write_all_at(&[own], registers.rip)?;
        ptrace::setregs(pid, registers)?;
        ptrace::step(pid, None)?;
        stopped()
    };
    let meddled = meddle();
    let _ = child.kill();
    let _ = child.wait();
    meddled
}

/// How far above its addresses each file was loaded. If there are libraries, the program is run to its
/// entry first, and the answer is its end if it never gets there.
fn load_biases(pid: Pid, code: &Code) -> io::Result<Result<Vec<u64>, End>> {
    let vector = std::fs::read(format!("/proc/{pid}/auxv"))?;
    let pairs = vector.as_chunks::<8>().0.as_chunks::<2>().0;
    let entry =
        pairs.iter().find(|[key, _]| u64::from_le_bytes(*key) == libc::AT_ENTRY).ok_or(io::ErrorKind::NotFound)?;
    let entry = u64::from_le_bytes(entry[1]);
    let mut biases = vec![entry.wrapping_sub(code.files[0].entry)];
    if code.libraries.is_empty() {
        return Ok(Ok(biases));
    }
    let (own, mut signal) = (ptrace::read(pid, entry as *mut _)? as u8, None);
    set_byte(pid, entry, 0xcc)?;
    loop {
        ptrace::cont(pid, signal)?;
        match waitpid(pid, None)? {
            WaitStatus::Stopped(_, Signal::SIGTRAP) => break,
            WaitStatus::Stopped(_, other) => signal = Some(other),
            status => return Ok(Err(ended(status).unwrap_or(End::Hung))),
        }
    }
    set_byte(pid, entry, own)?;
    ptrace::setregs(pid, libc::user_regs_struct { rip: entry, ..ptrace::getregs(pid)? })?;
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps"))?;
    for (paths, sites) in code.libraries.iter().zip(&code.files[1..]) {
        let first = maps.lines().find(|line| paths.iter().any(|path| line.ends_with(&format!(" {path}"))));
        let start = first.and_then(|line| u64::from_str_radix(line.split('-').next()?, 16).ok());
        let start = start.ok_or_else(|| io::Error::other(format!("it does not load {} when it starts", paths[1])))?;
        biases.push(start.wrapping_sub(sites.base));
    }
    Ok(Ok(biases))
}

fn ended(status: WaitStatus) -> Option<End> {
    match status {
        WaitStatus::Exited(_, status) => Some(End::Status(status)),
        WaitStatus::Signaled(_, signal, _) => Some(End::Signal(signal as i32)),
        _ => None,
    }
}

/// Waits for the program's end. With `meddling`, it must have asked to be traced.
pub(crate) fn follow(pid: Pid, meddling: Option<Meddling<'_>>) -> io::Result<End> {
    if let Some(end) = ended(waitpid(pid, None)?) {
        return Ok(end);
    }
    if let Some(meddling @ (Meddling::Watch(code, _) | Meddling::Patch(code, ..))) = meddling {
        match (load_biases(pid, code)?, meddling) {
            (Err(end), _) => return Ok(end),
            (Ok(biases), Meddling::Watch(_, events)) => return watch(pid, code, &biases, events),
            (Ok(biases), Meddling::Patch(_, address, bytes)) => {
                memory(pid)?.write_all_at(&bytes, biases[(address >> FILE_SHIFT) as usize].wrapping_add(address))?;
                ptrace::detach(pid, None)?;
            }
        }
    }
    follow(pid, None)
}

fn watch(main: Pid, code: &Code, biases: &[u64], events: &mut Events) -> io::Result<End> {
    let files = || code.files.iter().zip(biases.iter().copied());
    files().try_for_each(|(sites, bias)| memory(main)?.write_all_at(&sites.armed, bias.wrapping_add(sites.start)))?;
    // Children and threads inherit the breakpoints, so they are followed too, until they become another program.
    let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::setoptions(main, children | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)?;
    ptrace::cont(main, None)?;
    let (mut known, mut hits, mut stepping) =
        (BTreeSet::from([main]), BTreeMap::<u64, u32>::new(), BTreeMap::<Pid, u64>::new());
    loop {
        let status = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD))?;
        // A tracee may be killed at any moment, and then none of this matters.
        let _ = match status {
            WaitStatus::Exited(pid, _) | WaitStatus::Signaled(pid, ..) if pid == main => {
                return Ok(ended(status).unwrap_or(End::Hung));
            }
            WaitStatus::PtraceEvent(pid, _, event) if event == Event::PTRACE_EVENT_EXEC as i32 => {
                ptrace::detach(pid, None)
            }
            WaitStatus::PtraceEvent(pid, ..) => ptrace::cont(pid, None),
            WaitStatus::Stopped(pid, Signal::SIGSTOP) if known.insert(pid) => ptrace::cont(pid, None),
            WaitStatus::Stopped(pid, Signal::SIGTRAP) => match stepping.remove(&pid) {
                Some(address) => set_byte(pid, address, 0xcc).and_then(|()| ptrace::cont(pid, None)),
                None => ptrace::getregs(pid).and_then(|mut regs| {
                    let found = files().find_map(|(sites, bias)| {
                        Some((sites, bias, sites.all.get_key_value(&(regs.rip - 1).wrapping_sub(bias))?))
                    });
                    let Some((sites, bias, (&address, site))) = found else {
                        return ptrace::cont(pid, Signal::SIGTRAP);
                    };
                    let libc::user_regs_struct {
                        rax,
                        rcx,
                        rdx,
                        rbx,
                        rsp,
                        rbp,
                        rsi,
                        rdi,
                        r8,
                        r9,
                        r10,
                        r11,
                        r12,
                        r13,
                        r14,
                        r15,
                        ..
                    } = regs;
                    let now = site.events(regs.eflags, |number| {
                        [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15][number]
                    });
                    let (all, count) = (events.entry(address).or_default(), hits.entry(address).or_default());
                    (*all, *count) = (std::array::from_fn(|event| all[event] || now[event]), *count + 1);
                    let (retire, instruction) =
                        (*count >= site.hits_allowed() || site.is_done(*all), &site.instruction);
                    if instruction.is_jcc_short_or_near() && !retire {
                        let next = if now[1] { instruction.near_branch_target() } else { instruction.next_ip() };
                        regs.rip = bias.wrapping_add(next);
                        return ptrace::setregs(pid, regs).and_then(|()| ptrace::cont(pid, None));
                    }
                    regs.rip -= 1;
                    set_byte(pid, regs.rip, sites.own_bytes(instruction)[0])?;
                    ptrace::setregs(pid, regs)?;
                    if retire {
                        return ptrace::cont(pid, None);
                    }
                    stepping.insert(pid, regs.rip);
                    ptrace::step(pid, None)
                }),
            },
            WaitStatus::Stopped(pid, signal) => ptrace::cont(pid, signal),
            _ => Ok(()),
        };
    }
}

fn set_byte(pid: Pid, address: u64, byte: u8) -> nix::Result<()> {
    let word = ptrace::read(pid, address as *mut _)?;
    ptrace::write(pid, address as *mut _, word & !0xff | i64::from(byte))
}
