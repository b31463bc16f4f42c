//! The other end of `c/guest.c`: a process that maps, writes and runs what it is told to.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::function::wire::{Edge, Manner, Outcomes};
use crate::harness::guest::GUEST;
use crate::harness::platform::Platform;
use crate::runner::cache::Logged;
use crate::runner::{SANITIZER_OPTIONS, SANITIZER_SETTINGS};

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
    Manner,
    Letters,
    Copy,
    Hash,
}

/// How much a traced case logs.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    Quiet,
    NewReads,
    AllReads,
}

#[derive(Clone, Copy)]
pub(super) struct Job {
    /// Of the case, in the batch.
    pub offset: usize,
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

/// The jobs up to the first that hung, went astray or was not as expected.
pub(super) struct Ran {
    pub outcomes: Outcomes,
    pub traces: Vec<Trace>,
    pub notes: u64,
    /// Where the last job went, if that code has no copy; and what it touched, if that is an import that nothing gives.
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

/// As `rp_manner_t` in `c/guest.h`.
fn words_of(manner: Manner) -> [u64; 4] {
    match manner {
        Manner::Usual => [0; 4],
        Manner::Errno => [1, 0, 0, 0],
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
        let (scratch, program) = (sandbox::inside(SCRATCH), sandbox::inside(GUEST));
        std::fs::create_dir_all(&scratch)?;
        let words: Vec<&OsStr> = platform.emulator().iter().map(OsStr::new).chain([program.as_os_str()]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&scratch).env("RP_SCRATCH", &scratch);
        // Fresh and freed memory hold the same bytes each time.
        command.env("GLIBC_TUNABLES", "glibc.malloc.perturb=90:glibc.malloc.tcache_count=0");
        if let Some(libraries) = preload {
            sandbox::allow_reserving()?;
            command.env("LD_PRELOAD", libraries).env(SANITIZER_OPTIONS, SANITIZER_SETTINGS);
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (to, from) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        for pipe in [std::os::fd::AsFd::as_fd(&to), std::os::fd::AsFd::as_fd(&from)] {
            let _ = nix::fcntl::fcntl(pipe, nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 19));
        }
        let (to, from) = (BufWriter::with_capacity(1 << 16, to), BufReader::with_capacity(1 << 16, from));
        let mut guest = Self { platform, offers: BTreeMap::new(), child, to, from };
        while let (address @ 1.., name) = guest.answer()? {
            guest.offers.insert(name, address);
        }
        guest.order(Order::Letters, [0; 3], &crate::runner::locale::latin_1_tables())?;
        Ok(guest)
    }

    /// How the guest ended, if it has: its exit code, or `None` for a signal.
    pub(super) fn ending(&mut self) -> Option<Option<i32>> {
        let ended = (0..100).find_map(|_| {
            self.child.try_wait().ok()?.or_else(|| {
                std::thread::sleep(std::time::Duration::from_millis(2));
                None
            })
        });
        ended.map(|status| status.code().filter(|code| *code < 128))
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
    pub(super) fn open(&mut self, path: &str, apart: bool) -> io::Result<u64> {
        self.order(Order::Open, [apart.into(), 0, 0], format!("{path}\0").as_bytes())?;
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

    /// Changes whenever a global does.
    pub(super) fn globals_hash(&mut self) -> io::Result<u64> {
        self.order(Order::Hash, [0; 3], &[])?;
        Ok(self.answer()?.0)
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
        let jobs = bytes_of(jobs.iter().flat_map(|job| [job.offset as u64, job.fuel, job.expected]));
        let flags = u64::from(how.fresh_globals) | u64::from(how.traced.is_some()) << 1 | u64::from(how.original) << 2;
        self.order(Order::Manner, [0; 3], &bytes_of(words_of(how.manner)))?;
        self.order(Order::Run, [flags, how.traced.unwrap_or(Detail::Quiet) as u64, how.patience_ms], &jobs)?;
        let head = self.words(6)?;
        let outcomes = Outcomes::parse(self.bytes(head[4])?, head[0] as usize).filter(|it| it.len() > 0);
        let (outcomes, words) = (outcomes.ok_or(io::ErrorKind::InvalidData)?, self.words(head[5] / 8)?);
        let mut rest = &words[..];
        let traces = (0..outcomes.len()).filter(|_| how.traced.is_some()).map(|_| Trace::take(&mut rest));
        let traces = traces.collect::<Option<_>>().ok_or(io::ErrorKind::InvalidData)?;
        let [missed, lacked] = [head[2], head[3]].map(|address| (address != 0).then_some(address));
        Ok(Ran { outcomes, traces, notes: head[1], missed, lacked })
    }
}

impl Trace {
    fn take(rest: &mut &[u64]) -> Option<Self> {
        let [fuel, last_way, decisions, watched, outcome, ways, compared, reads] =
            rest.split_off(..8)?.try_into().ok()?;
        let mut take = |count: u64, each: usize| rest.split_off(..(count as usize).checked_mul(each)?);
        let ways = take(ways, 1)?.iter().map(|word| (*word as u32 as usize, (word >> 32) as u32)).collect();
        let comparisons =
            take(compared, 3)?.as_chunks().0.iter().map(|&[site, left, right]| Logged { site, left, right });
        let reads = take(reads, 2)?.as_chunks().0.iter().map(|&[site, address]| (site as usize, address)).collect();
        Some(Self { fuel, last_way, decisions, watched, outcome, ways, comparisons: comparisons.collect(), reads })
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
