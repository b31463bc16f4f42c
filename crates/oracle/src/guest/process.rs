//! The other end of `c/guest.c`: a process that maps, writes and runs what it is told to.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use nix::fcntl::{FcntlArg, fcntl};

use crate::function::wire::{Edge, Manner, Outcomes};
use crate::harness::guest::GUEST;
use crate::harness::platform::Platform;

pub(super) const READ: u64 = 1;
pub(super) const READ_WRITE: u64 = 3;
pub(super) const READ_EXECUTE: u64 = 5;
pub(super) const ALL: u64 = 7;

/// What a case did that no outcome shows.
pub(super) const WROTE_GLOBALS: u64 = 1;
pub(super) const UNTYPED: u64 = 2;
pub(super) const PADDING: u64 = 4;
pub(super) const TOO_DEEP: u64 = 8;
pub(super) const REPORTED: u64 = 16;
pub(super) const STRAYED: u64 = 32;
pub(super) const WIDER: u64 = 64;
pub(super) const UNFORMATTED: u64 = 128;
pub(super) const FORMATTED: u64 = 256;
pub(super) const COMPARED_TWINS: u64 = 512;
/// A case logs this many reads at most.
pub(super) const LOGGED: usize = 1 << 13;
const SCRATCH: &str = "/work/scratch";
const MAX_ANSWER: u64 = 512 << 20;
const PIPE_BYTES: i32 = 1 << 19;
/// Enough for a batch of short cases.
pub(super) const BUFFER_BYTES: usize = 128 << 10;
/// The size of `batch` in `c/guest.c`.
const HEAD_WORDS: u64 = 11;
/// Leaks are the strict heap's to find.
const SANITIZER_SETTINGS: &str = "detect_leaks=0:allocator_may_return_null=1:print_legend=0";

#[derive(Clone, Copy)]
enum Order {
    Open = 1,
    Symbol,
    Map,
    Poke,
    Peek,
    Protect,
    Keep,
    Lacking,
    Trace,
    Copies,
    Cases,
    Run,
    Extent,
    Copy,
}

/// Where the system's loader looks first for a file's imports.
#[derive(Clone, Copy)]
pub(super) enum Opening {
    OwnFirst,
    /// In a namespace of its own.
    Apart,
    GuestFirst,
}

/// How much a traced case logs.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    Quiet,
    NewReads,
    AllReads,
}

pub(super) struct Job {
    /// Their bytes in the batch.
    pub cases: Range<usize>,
    pub fuel: u64,
    /// The guest stops after an outcome with another hash than this, unless it is 0.
    pub expected: u64,
}

#[derive(Clone, Copy)]
pub(super) struct How {
    pub fresh_globals: bool,
    pub traced: Option<Detail>,
    pub patience_ms: u64,
    pub original: bool,
    pub manner: Manner,
}

#[derive(Clone, Copy)]
pub(super) struct Logged {
    pub site: u64,
    pub left: u64,
    pub right: u64,
}

pub(super) struct Trace {
    pub fuel: u64,
    pub last_way: u64,
    /// Hashes: of the ways taken, of what a watched instruction gave, and of the outcome.
    pub decisions: u64,
    pub watched: u64,
    pub outcome: u64,
    pub ways: Vec<(usize, u32)>,
    pub comparisons: Vec<Logged>,
    /// A site, and the address that it read or went to.
    pub reads: Vec<(usize, u64)>,
}

/// The cases up to the first that hung, went astray or was not as expected.
pub(super) struct Ran {
    pub outcomes: Outcomes,
    pub traces: Vec<Trace>,
    pub notes: u64,
    /// Whether there may be cases left.
    pub stopped: bool,
    /// The hash of the globals, after traced cases of a rebuild that did not get them fresh.
    pub globals: u64,
    /// Where the last case went, if that code has no copy; and what it touched, if that is an import that nothing gives.
    pub missed: Option<u64>,
    pub lacked: Option<u64>,
}

pub(super) struct Guest {
    pub platform: Platform,
    /// Addresses in the guest, by name.
    pub offers: BTreeMap<String, u64>,
    child: Child,
    to: BufWriter<ChildStdin>,
    from: BufReader<ChildStdout>,
}

fn bytes_of(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// So that a batch is written at once. A narrow pipe only costs time.
pub(super) fn widen(pipe: &impl AsFd) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
}

/// As `rp_manner_t` in `c/guest.h`.
fn words_of(manner: Manner) -> [u64; 4] {
    match manner {
        Manner::Usual => [0; 4],
        Manner::Errno { is_set } => [1, is_set.into(), 0, 0],
        Manner::Strict(Edge::Start) => [2, 0, 0, 0],
        Manner::Strict(Edge::End) => [3, 0, 0, 0],
        Manner::Overlap { written, other, shift } => [4, written as u64, other as u64, shift as u64],
        Manner::Apart => [5, 0, 0, 0],
        Manner::FirstValue { global } => [6, global as u64, 0, 0],
        Manner::X87 { control } => [7, control.into(), 0, 0],
    }
}

impl Guest {
    /// `preload` is the sanitizers' libraries, for a file that needs them.
    pub(super) fn start(platform: Platform, preload: Option<&str>) -> io::Result<Self> {
        let scratch = sandbox::inside(SCRATCH);
        let program = sandbox::inside(GUEST);
        std::fs::create_dir_all(&scratch)?;
        let words: Vec<&OsStr> = platform.emulator().iter().map(OsStr::new).chain([program.as_os_str()]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&scratch).env("RP_SCRATCH", &scratch);
        // Fresh and freed memory hold the same bytes each time.
        command.env("GLIBC_TUNABLES", "glibc.malloc.perturb=90:glibc.malloc.tcache_count=0");
        if let Some(libraries) = preload {
            sandbox::allow_reserving()?;
            command.env("LD_PRELOAD", libraries).env("ASAN_OPTIONS", SANITIZER_SETTINGS);
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (to, from) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        widen(&to);
        widen(&from);
        let to = BufWriter::with_capacity(BUFFER_BYTES, to);
        let from = BufReader::with_capacity(BUFFER_BYTES, from);
        let mut guest = Self { platform, offers: BTreeMap::new(), child, to, from };
        while let (address @ 1.., name) = guest.answer()? {
            guest.offers.insert(name, address);
        }
        Ok(guest)
    }

    pub(super) fn ending(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok()?
    }

    fn order(&mut self, order: Order, [a, b, c]: [u64; 3], bytes: &[u8]) -> io::Result<()> {
        self.to.write_all(&bytes_of([order as u64, a, b, c, bytes.len() as u64]))?;
        self.to.write_all(bytes)
    }

    fn bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        self.to.flush()?;
        let mut bytes = vec![0; count.min(MAX_ANSWER) as usize];
        self.from.read_exact(&mut bytes).map(|()| bytes)
    }

    fn words(&mut self, count: u64) -> io::Result<Vec<u64>> {
        Ok(self.bytes(count * 8)?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    fn answer(&mut self) -> io::Result<(u64, String)> {
        let head = self.words(2)?;
        Ok((head[0], String::from_utf8_lossy(&self.bytes(head[1])?).into_owned()))
    }

    /// Gives how far above its own addresses the file was loaded.
    pub(super) fn open(&mut self, path: &str, opening: Opening) -> io::Result<u64> {
        self.order(Order::Open, [opening as u64, 0, 0], format!("{path}\0").as_bytes())?;
        match self.answer().map_err(|_| io::Error::other("it crashed while it was being loaded"))? {
            (base, why) if why.is_empty() => Ok(base),
            (_, why) => {
                Err(io::Error::other(format!("it cannot be loaded: {}", why.replace(&format!("{path}: "), ""))))
            }
        }
    }

    /// In the file that was opened last.
    pub(super) fn symbol(&mut self, name: &str) -> io::Result<Option<u64>> {
        self.order(Order::Symbol, [0; 3], format!("{name}\0").as_bytes())?;
        Ok(Some(self.answer()?.0).filter(|address| *address != 0))
    }

    /// Memory with no rights: at `hint` if that is free, or with a `step`, at the nearest free place.
    pub(super) fn map(&mut self, hint: u64, size: u64, step: u64) -> io::Result<u64> {
        self.order(Order::Map, [hint, size, step], &[])?;
        Some(self.answer()?.0).filter(|address| *address != 0).ok_or_else(|| io::Error::other("it cannot be mapped"))
    }

    /// The pages keep these rights, which must include writing.
    pub(super) fn poke(&mut self, address: u64, rights: u64, bytes: &[u8]) -> io::Result<()> {
        self.order(Order::Poke, [address, rights, 0], bytes)
    }

    pub(super) fn point(&mut self, slot: u64, rights: u64, to: u64) -> io::Result<()> {
        self.poke(slot, rights, &to.to_le_bytes()[..self.platform.word()])
    }

    pub(super) fn peek(&mut self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        self.order(Order::Peek, [range.start, range.end - range.start, 0], &[])?;
        self.bytes(range.end - range.start)
    }

    pub(super) fn protect(&mut self, range: &Range<u64>, rights: u64) -> io::Result<()> {
        self.order(Order::Protect, [range.start, range.end - range.start, rights], &[])
    }

    /// Globals, to be put back as they are now.
    pub(super) fn keep(&mut self, range: &Range<u64>) -> io::Result<()> {
        self.order(Order::Keep, [range.start, range.end - range.start, 0], &[])
    }

    /// Fills `range` from the variable of this name in the guest's own libraries.
    pub(super) fn copy_variable(&mut self, range: &Range<u64>, name: &str) -> io::Result<()> {
        self.order(Order::Copy, [range.start, range.end - range.start, 0], format!("{name}\0").as_bytes())
    }

    pub(super) fn watch_for_lacking(&mut self, start: u64, size: u64) -> io::Result<()> {
        self.order(Order::Lacking, [start, size, 0], &[])
    }

    /// Says where the file under test lies.
    pub(super) fn set_extent(&mut self, extent: &Range<u64>) -> io::Result<()> {
        self.order(Order::Extent, [extent.start, extent.end - extent.start, 0], &[])
    }

    /// Gives the address of the table of sites.
    pub(super) fn trace(&mut self, image: &Range<u64>, text: &Range<u64>, cell: u64) -> io::Result<u64> {
        self.order(Order::Trace, [image.start, image.end - image.start, cell], &bytes_of([text.start, text.end]))?;
        Ok(self.answer()?.0)
    }

    pub(super) fn copies(&mut self, pairs: impl Iterator<Item = [u64; 2]>) -> io::Result<()> {
        self.order(Order::Copies, [0; 3], &bytes_of(pairs.flatten()))
    }

    pub(super) fn cases(&mut self, batch: &[u8]) -> io::Result<()> {
        self.order(Order::Cases, [0; 3], batch)
    }

    pub(super) fn run(&mut self, jobs: &[Job], how: How) -> io::Result<Ran> {
        let jobs = jobs.iter().flat_map(|job| [job.cases.start as u64, job.cases.end as u64, job.fuel, job.expected]);
        let message = bytes_of(words_of(how.manner).into_iter().chain(jobs));
        let flags = u64::from(how.fresh_globals) | u64::from(how.traced.is_some()) << 1 | u64::from(how.original) << 2;
        self.order(Order::Run, [flags, how.traced.unwrap_or(Detail::Quiet) as u64, how.patience_ms], &message)?;
        let [done, notes, missed, lacked, outcome_bytes, trace_bytes, stop, globals, ..] = self.words(HEAD_WORDS)?[..]
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let outcomes = Outcomes::parse(self.bytes(outcome_bytes)?, done as usize).filter(|it| it.len() > 0);
        let outcomes = outcomes.ok_or(io::ErrorKind::InvalidData)?;
        let words = self.bytes(trace_bytes)?;
        let mut rest = words.as_chunks().0;
        let mut traces = Vec::with_capacity(if how.traced.is_some() { outcomes.len() } else { 0 });
        while how.traced.is_some() && traces.len() < outcomes.len() {
            traces.push(Trace::take(&mut rest).ok_or(io::ErrorKind::InvalidData)?);
        }
        let [missed, lacked] = [missed, lacked].map(|address| (address != 0).then_some(address));
        Ok(Ran { outcomes, traces, notes, stopped: stop != 0, globals, missed, lacked })
    }
}

impl Trace {
    fn take(rest: &mut &[[u8; 8]]) -> Option<Self> {
        let word = u64::from_le_bytes;
        let head: [_; 8] = rest.split_off(..8)?.try_into().ok()?;
        let [fuel, last_way, decisions, watched, outcome, ways, compared, reads] = head.map(word);
        let mut take = |count: u64, each: usize| rest.split_off(..(count as usize).checked_mul(each)?);
        let way = |bytes: &[u8; 8]| (word(*bytes) as u32 as usize, (word(*bytes) >> 32) as u32);
        let logged = |&[site, left, right]: &[_; 3]| Logged { site: word(site), left: word(left), right: word(right) };
        let read = |&[site, address]: &[_; 2]| (word(site) as usize, word(address));
        let ways = take(ways, 1)?.iter().map(way).collect();
        let comparisons = take(compared, 3)?.as_chunks().0.iter().map(logged).collect();
        let reads = take(reads, 2)?.as_chunks().0.iter().map(read).collect();
        Some(Self { fuel, last_way, decisions, watched, outcome, ways, comparisons, reads })
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
