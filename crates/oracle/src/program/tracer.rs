//! Follows a program with ptrace: to plant a fault in it, or to see its conditions through breakpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::invocation::End;
use super::sites::Sites;

/// What to do to a program that has stopped at its start.
pub(super) enum Meddling<'a> {
    Patch(&'a Sites, u64, &'a [u8]),
    Watch(&'a Sites, &'a mut BTreeMap<u64, [bool; 4]>),
}

fn memory(pid: Pid) -> io::Result<File> {
    File::options().write(true).open(format!("/proc/{pid}/mem"))
}

/// How far above its file's addresses the program was loaded.
fn load_bias(pid: Pid, sites: &Sites) -> io::Result<u64> {
    let vector = std::fs::read(format!("/proc/{pid}/auxv"))?;
    let pairs = vector.as_chunks::<8>().0.as_chunks::<2>().0;
    let entry =
        pairs.iter().find(|[key, _]| u64::from_le_bytes(*key) == libc::AT_ENTRY).ok_or(io::ErrorKind::NotFound)?;
    Ok(u64::from_le_bytes(entry[1]).wrapping_sub(sites.entry))
}

fn ended(status: WaitStatus) -> Option<End> {
    match status {
        WaitStatus::Exited(_, status) => Some(End::Status(status)),
        WaitStatus::Signaled(_, signal, _) => Some(End::Signal(signal as i32)),
        _ => None,
    }
}

/// Waits for the program's end. With `meddling`, it must have asked to be traced.
pub(super) fn follow(pid: Pid, meddling: Option<Meddling<'_>>) -> io::Result<End> {
    if let Some(end) = ended(waitpid(pid, None)?) {
        return Ok(end);
    }
    match meddling {
        Some(Meddling::Watch(sites, events)) => return watch(pid, sites, events),
        Some(Meddling::Patch(sites, address, bytes)) => {
            memory(pid)?.write_all_at(bytes, load_bias(pid, sites)? + address)?;
            ptrace::detach(pid, None)?;
        }
        None => {}
    }
    follow(pid, None)
}

fn watch(main: Pid, sites: &Sites, events: &mut BTreeMap<u64, [bool; 4]>) -> io::Result<End> {
    let bias = load_bias(main, sites)?;
    memory(main)?.write_all_at(&sites.armed, bias + sites.start)?;
    // Children and threads inherit the breakpoints, so they are followed too, until they become another program.
    let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::setoptions(main, children | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)?;
    ptrace::cont(main, None)?;
    let (mut known, mut hits, mut stepping) =
        (BTreeSet::from([main]), BTreeMap::<u64, u32>::new(), BTreeMap::<Pid, u64>::new());
    loop {
        let status = waitpid(None, Some(WaitPidFlag::__WALL))?;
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
                    let address = regs.rip.wrapping_sub(bias + 1);
                    let Some(site) = sites.all.get(&address) else { return ptrace::cont(pid, Signal::SIGTRAP) };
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
                        regs.rip = bias + if now[1] { instruction.near_branch_target() } else { instruction.next_ip() };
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
