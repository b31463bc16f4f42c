//! Changes a traced program's code: to plant a fault in it, or to see its conditions through breakpoints.

use std::collections::BTreeMap;
use std::fs;
use std::io;

use libc::user_regs_struct as Registers;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::code::{Code, Events};
use super::memory;
use super::tracer::Resume;
use super::wire::{Event, FILE_SHIFT};

const BREAKPOINT: u8 = 0xcc;

/// What to do to a program once it and its libraries are loaded.
pub(crate) enum Meddling<'a> {
    Patch(&'a Code, u64, Vec<u8>),
    Watch(&'a Code, &'a mut Events),
}

pub(super) struct Meddler<'a> {
    code: &'a Code,
    meddling: Meddling<'a>,
    /// How far above its addresses each file was loaded.
    biases: Vec<u64>,
    /// While the libraries load: the program's entry, which has a breakpoint, and its own byte there.
    entry: Option<(u64, u8)>,
    hits: BTreeMap<u64, u32>,
    /// The breakpoint that each thread is being stepped over.
    stepping: BTreeMap<Pid, u64>,
}

/// Gives the byte that was there.
pub(super) fn set_byte(pid: Pid, address: u64, byte: u8) -> io::Result<u8> {
    let word = ptrace::read(pid, address as *mut _)?;
    ptrace::write(pid, address as *mut _, word & !0xff | i64::from(byte))?;
    Ok(word as u8)
}

fn entry(pid: Pid) -> io::Result<u64> {
    let vector = fs::read(format!("/proc/{pid}/auxv"))?;
    let pairs = vector.as_chunks::<8>().0.as_chunks::<2>().0;
    let pair = pairs.iter().find(|[key, _]| u64::from_le_bytes(*key) == libc::AT_ENTRY);
    Ok(u64::from_le_bytes(pair.ok_or(io::ErrorKind::NotFound)?[1]))
}

/// By the numbers that instructions give them.
fn general(registers: &Registers) -> [u64; 16] {
    let it = registers;
    [
        it.rax, it.rcx, it.rdx, it.rbx, it.rsp, it.rbp, it.rsi, it.rdi, it.r8, it.r9, it.r10, it.r11, it.r12, it.r13,
        it.r14, it.r15,
    ]
}

impl<'a> Meddler<'a> {
    pub(super) fn new(meddling: Meddling<'a>) -> Self {
        let (Meddling::Watch(code, _) | Meddling::Patch(code, ..)) = meddling;
        Self { code, meddling, biases: Vec::new(), entry: None, hits: BTreeMap::new(), stepping: BTreeMap::new() }
    }

    /// At the program's first stop, when only its own file is loaded.
    pub(super) fn begin(&mut self, pid: Pid) -> io::Result<()> {
        let entry = entry(pid)?;
        self.biases.push(entry.wrapping_sub(self.code.files[0].entry));
        if self.code.libraries.is_empty() {
            return self.meddle(pid);
        }
        self.entry = Some((entry, set_byte(pid, entry, BREAKPOINT)?));
        Ok(())
    }

    /// `None` for a signal that is the program's own.
    pub(super) fn signalled(&mut self, pid: Pid, signal: i32) -> io::Result<Option<Resume>> {
        let is_trap = signal == libc::SIGTRAP;
        if let Some(address) = self.stepping.remove(&pid) {
            set_byte(pid, address, BREAKPOINT)?;
            return Ok(is_trap.then_some(Resume::ON));
        }
        if !is_trap {
            return Ok(None);
        }
        let Some((entry, own)) = self.entry.take() else { return self.at_breakpoint(pid) };
        set_byte(pid, entry, own)?;
        ptrace::setregs(pid, Registers { rip: entry, ..ptrace::getregs(pid)? })?;
        self.find_libraries(pid)?;
        // Unlike a thread's sudden end, this is not to be passed over.
        self.meddle(pid).map_err(io::Error::other)?;
        Ok(Some(Resume::ON))
    }

    fn find_libraries(&mut self, pid: Pid) -> io::Result<()> {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        for (paths, sites) in self.code.libraries.iter().zip(&self.code.files[1..]) {
            let first = maps.lines().find(|line| paths.iter().any(|path| line.ends_with(&format!(" {path}"))));
            let start = first.and_then(|line| u64::from_str_radix(line.split('-').next()?, 16).ok());
            let start =
                start.ok_or_else(|| io::Error::other(format!("it does not load {} when it starts", paths[1])))?;
            self.biases.push(start.wrapping_sub(sites.base));
        }
        Ok(())
    }

    fn meddle(&self, pid: Pid) -> io::Result<()> {
        if let Meddling::Patch(_, address, bytes) = &self.meddling {
            return memory::write(pid, self.biases[(address >> FILE_SHIFT) as usize].wrapping_add(*address), bytes);
        }
        for (sites, bias) in self.code.files.iter().zip(&self.biases) {
            memory::write(pid, bias.wrapping_add(sites.start), &sites.armed)?;
        }
        Ok(())
    }

    fn at_breakpoint(&mut self, pid: Pid) -> io::Result<Option<Resume>> {
        let Meddling::Watch(_, events) = &mut self.meddling else { return Ok(None) };
        let mut registers = ptrace::getregs(pid)?;
        registers.rip -= 1;
        let found = self.code.files.iter().zip(&self.biases).find_map(|(sites, bias)| {
            Some((sites, *bias, sites.all.get_key_value(&registers.rip.wrapping_sub(*bias))?))
        });
        let Some((sites, bias, (&address, site))) = found else { return Ok(None) };

        let now = site.events(registers.eflags, |number| general(&registers)[number]);
        let all = events.entry(address).or_default();
        *all = std::array::from_fn(|event| all[event] || now[event]);
        let hits = self.hits.entry(address).or_default();
        *hits += 1;
        let retire = *hits >= site.hits_allowed() || site.is_done(*all);
        let instruction = &site.instruction;
        if instruction.is_jcc_short_or_near() && !retire {
            let next = if now[Event::Held as usize] { instruction.near_branch_target() } else { instruction.next_ip() };
            ptrace::setregs(pid, Registers { rip: bias.wrapping_add(next), ..registers })?;
            return Ok(Some(Resume::ON));
        }
        set_byte(pid, registers.rip, sites.own_bytes(instruction)[0])?;
        ptrace::setregs(pid, registers)?;
        if retire {
            return Ok(Some(Resume::ON));
        }
        self.stepping.insert(pid, registers.rip);
        Ok(Some(Resume::OneStep))
    }
}
