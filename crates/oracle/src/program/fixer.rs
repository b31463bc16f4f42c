//! Answers a traced program's questions about the time, its id and random bytes from its case's world.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant, SystemTime};

use libc::user_regs_struct as Registers;
use nix::sys::ptrace;
use nix::unistd::{Pid, getpid};
use sha2::{Digest, Sha256};

use super::calls::{self, Topic};
use super::memory::{read, write};
use super::tracer::Resume;
use super::world::{Drawn, World};

const RANDOM_DEVICES: [&[u8]; 2] = [b"/dev/urandom", b"/dev/random"];
/// What is opened in place of a random device.
const RANDOM_FILE: &str = "/work/random";
const RANDOM_FILE_BYTES: usize = 256 << 10;
/// The kernel gives no more to one call.
const MOST_RANDOM_BYTES: u64 = 32 << 20;
/// The number of the sequence that plain requests read. Each size of the others has its own.
const PLAIN: u64 = 0;
const PATH_BYTES: usize = 256;
/// A function may use this much below its stack pointer.
const RED_ZONE: u64 = 128;
const WORD: u64 = 8;
const CODE_SEGMENT_64: u64 = 0x33;
/// Where `siginfo_t` has the id of a signal's sender.
const SENDER_OFFSET: usize = 16;
const NO_CALL: u64 = u64::MAX;

/// A process's id, and the one that programs are told.
#[derive(Clone, Copy)]
struct Alias {
    real: i32,
    shown: i32,
}

pub(super) struct Fixer {
    world: World,
    started: Instant,
    clock_readings: u64,
    /// The program's, and its parent's.
    aliases: [Alias; 2],
    /// How far each sequence of random bytes has been read.
    positions: BTreeMap<u64, u64>,
    /// The registers with which each thread entered a call that is to be seen out.
    entered: BTreeMap<Pid, Registers>,
}

fn argument(registers: &mut Registers, place: usize) -> &mut u64 {
    let Registers { rdi, rsi, rdx, r10, .. } = registers;
    match place {
        0 => rdi,
        1 => rsi,
        2 => rdx,
        _ => r10,
    }
}

fn word_at(pid: Pid, address: u64) -> io::Result<u64> {
    Ok(ptrace::read(pid, address as *mut _)? as u64)
}

/// A `timespec` or a `timeval`.
fn time_bytes(seconds: u64, fraction: u32) -> Vec<u8> {
    [seconds.to_le_bytes(), u64::from(fraction).to_le_bytes()].concat()
}

/// Keeps a program that has just been loaded from finding the vDSO, which tells the time without a system call.
pub(super) fn hide_vdso(pid: Pid) -> io::Result<()> {
    let registers = ptrace::getregs(pid)?;
    if registers.cs != CODE_SEGMENT_64 {
        return Ok(());
    }
    // The stack has the count of the arguments, then they and the environment as lists, then pairs of key and value.
    let mut at = registers.rsp + (word_at(pid, registers.rsp)? + 2) * WORD;
    while word_at(pid, at)? != 0 {
        at += WORD;
    }
    at += WORD;
    loop {
        match word_at(pid, at)? {
            libc::AT_NULL => return Ok(()),
            libc::AT_SYSINFO_EHDR => return Ok(ptrace::write(pid, at as *mut _, libc::AT_IGNORE as i64)?),
            _ => at += 2 * WORD,
        }
    }
}

impl Fixer {
    pub(super) fn new(world: World, program: Pid) -> Self {
        let aliases = [
            Alias { real: program.as_raw(), shown: world.pid },
            Alias { real: getpid().as_raw(), shown: world.pid - 1 },
        ];
        Self {
            world,
            started: Instant::now(),
            clock_readings: 0,
            aliases,
            positions: BTreeMap::new(),
            entered: BTreeMap::new(),
        }
    }

    pub(super) fn drawn(&self) -> Drawn {
        let plain = self.positions.get(&PLAIN).copied().unwrap_or(0);
        Drawn { clock_readings: self.clock_readings, plain, incidental: self.positions.values().sum::<u64>() - plain }
    }

    /// At a call that the filter stopped. `live` is every traced thread. After an error the call is made as it is.
    pub(super) fn enter(&mut self, pid: Pid, live: &BTreeSet<Pid>) -> io::Result<Resume> {
        let entered = ptrace::getregs(pid)?;
        let mut changed = entered;
        let Some(topic) = calls::topic(entered.orig_rax) else { return Ok(Resume::ON) };
        let stand_in = match topic {
            Topic::Seconds | Topic::TimeOfDay | Topic::Clock | Topic::Random => {
                let result = self.answer(pid, topic, &entered)?;
                ptrace::setregs(pid, Registers { orig_rax: NO_CALL, rax: result, ..entered })?;
                return Ok(Resume::ON);
            }
            Topic::GivesId => None,
            Topic::TakesIds(places) => {
                for place in places {
                    let id = argument(&mut changed, *place);
                    *id = self.real(*id as i32, live) as u64;
                }
                None
            }
            Topic::PointsToId(place) => {
                let mut id = [0; size_of::<i32>()];
                read(pid, *argument(&mut changed, place), &mut id)?;
                Some((place, self.real(i32::from_le_bytes(id), live).to_le_bytes().to_vec()))
            }
            Topic::Deadline(place) => Some((place, self.real_deadline(pid, *argument(&mut changed, place))?)),
            Topic::Path(place) => match self.real_path(pid, *argument(&mut changed, place), entered.orig_rax)? {
                Some(path) => Some((place, path)),
                None => return Ok(Resume::ON),
            },
        };
        if let Some((place, bytes)) = stand_in {
            let address = entered.rsp.wrapping_sub(RED_ZONE + bytes.len() as u64) / WORD * WORD;
            write(pid, address, &bytes)?;
            *argument(&mut changed, place) = address;
        }
        ptrace::setregs(pid, changed)?;
        self.entered.insert(pid, entered);
        Ok(Resume::ToEndOfCall)
    }

    /// At the end of a call that was seen out. A program may count on finding its arguments as it left them.
    pub(super) fn leave(&mut self, pid: Pid) -> io::Result<()> {
        let Some(Registers { rdi, rsi, rdx, r10, orig_rax, .. }) = self.entered.remove(&pid) else { return Ok(()) };
        let mut registers = Registers { rdi, rsi, rdx, r10, ..ptrace::getregs(pid)? };
        if matches!(calls::topic(orig_rax), Some(Topic::GivesId)) {
            registers.rax = self.shown(registers.rax as i32) as u64;
        }
        Ok(ptrace::setregs(pid, registers)?)
    }

    /// The C library heeds its own signals only if their sender has the id that `getpid` gives.
    #[allow(unsafe_code)]
    pub(super) fn rename_sender(&self, pid: Pid) -> io::Result<()> {
        let mut signal = ptrace::getsiginfo(pid)?;
        if [libc::SI_USER, libc::SI_TKILL, libc::SI_QUEUE].contains(&signal.si_code) {
            // SAFETY: with these codes the structure has an aligned `pid_t` at that offset, within its size.
            let sender = unsafe { &mut *(&raw mut signal).byte_add(SENDER_OFFSET).cast::<i32>() };
            *sender = self.shown(*sender);
            ptrace::setsiginfo(pid, &signal)?;
        }
        Ok(())
    }

    /// Does a call's work in place of the kernel, and gives its result.
    fn answer(&mut self, pid: Pid, topic: Topic, call: &Registers) -> io::Result<u64> {
        let now = self.now();
        self.clock_readings += u64::from(!matches!(topic, Topic::Random));
        let fill = |address: u64, bytes: &[u8]| if address == 0 { Ok(()) } else { write(pid, address, bytes) };
        match topic {
            Topic::Seconds => fill(call.rdi, &now.as_secs().to_le_bytes()).map(|()| now.as_secs()),
            Topic::TimeOfDay => {
                fill(call.rdi, &time_bytes(now.as_secs(), now.subsec_micros()))?;
                let utc = [0; 2 * size_of::<i32>()];
                fill(call.rsi, &utc).map(|()| 0)
            }
            Topic::Clock => write(pid, call.rsi, &time_bytes(now.as_secs(), now.subsec_nanos())).map(|()| 0),
            _ => {
                // What a runtime takes for itself must not move the bytes that its program gets.
                let length = call.rsi.min(MOST_RANDOM_BYTES);
                let is_plain = call.rdx as u32 & !libc::GRND_RANDOM == 0;
                let bytes = self.draw(if is_plain { PLAIN } else { length }, length as usize);
                write(pid, call.rdi, &bytes).map(|()| length)
            }
        }
    }

    fn now(&self) -> Duration {
        let start = Duration::from_secs(self.world.time) + Duration::from_micros(self.world.microseconds.into());
        if self.world.ticks { start + self.started.elapsed() } else { start }
    }

    /// The next bytes of a sequence. They are the same however the reading is cut into calls.
    fn draw(&mut self, sequence: u64, length: usize) -> Vec<u8> {
        let seed = u64::from(self.world.random);
        let block = |number: u64| Sha256::digest([seed, sequence, number].map(u64::to_le_bytes).concat());
        let block_bytes = Sha256::output_size() as u64;
        let position = self.positions.entry(sequence).or_default();
        let bytes = (*position / block_bytes..).flat_map(block).skip((*position % block_bytes) as usize);
        *position += length as u64;
        bytes.take(length).collect()
    }

    fn shown(&self, id: i32) -> i32 {
        self.aliases.iter().find(|alias| alias.real == id).map_or(id, |alias| alias.shown)
    }

    /// A negative id is a group's.
    fn real(&self, id: i32, live: &BTreeSet<Pid>) -> i32 {
        let alias = self.aliases.iter().find(|alias| alias.shown == id.saturating_abs());
        match alias {
            Some(alias) if !live.contains(&Pid::from_raw(alias.shown)) => alias.real * id.signum(),
            _ => id,
        }
    }

    /// A wait lasts as long as it would by the program's clock.
    fn real_deadline(&self, pid: Pid, address: u64) -> io::Result<Vec<u8>> {
        let seconds = Duration::from_secs(word_at(pid, address)?);
        let deadline = seconds.saturating_add(Duration::from_nanos(word_at(pid, address.wrapping_add(WORD))?));
        let real_now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let real = real_now.saturating_add(deadline.saturating_sub(self.now()));
        Ok(time_bytes(real.as_secs().min(i64::MAX as u64), real.subsec_nanos()))
    }

    /// The path to use in place of the one at `address`, with its terminator.
    fn real_path(&mut self, pid: Pid, address: u64, call: u64) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = [0; PATH_BYTES];
        let length = read(pid, address, &mut bytes)?;
        let Some(end) = bytes[..length].iter().position(|byte| *byte == 0) else { return Ok(None) };
        let opens = [libc::SYS_open, libc::SYS_openat].contains(&(call as i64));
        if opens && RANDOM_DEVICES.contains(&&bytes[..end]) {
            let file = sandbox::inside(RANDOM_FILE);
            // An earlier one may still be open.
            let _ = fs::remove_file(&file);
            fs::write(&file, self.draw(PLAIN, RANDOM_FILE_BYTES))?;
            return Ok(Some([file.into_os_string().into_vec(), vec![0]].concat()));
        }
        let [Alias { real, shown }, _] = self.aliases;
        Ok(match bytes[..=end].strip_prefix(format!("/proc/{shown}").as_bytes()) {
            Some(rest @ [b'/' | 0, ..]) => Some([format!("/proc/{real}").as_bytes(), rest].concat()),
            _ => None,
        })
    }
}
