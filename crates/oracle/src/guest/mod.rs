//! The runner of a compiled function, on every platform. It lives in a side's sandbox, and answers the host.
//!
//! The code under test runs in two guests, small programs in C that are built for its processor: one runs it as it is,
//! and one runs an instrumented copy. Loading, decoding, instrumenting and planting are all done from here.

mod aarch64;
mod constants;
mod copy;
mod flow;
mod goals;
mod image;
mod interval;
mod isa;
mod keywords;
mod liveness;
mod openings;
mod process;
mod ranges;
mod state;
mod survey;
mod tables;
mod trial;
mod wasted;
pub(crate) mod x86;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::personality::{self, Persona};
use sandbox::frame;

use self::copy::Traced;
use self::goals::Goals;
use self::image::Image;
use self::isa::Step;
use self::keywords::Keywords;
use self::process::{Detail, How, Job, Ran, Trace};
use crate::function::wire::{self, Constants, Entry, Feedback, Goal, Manner, Mode, Outcomes, Request, Status};
use crate::harness::guest::{LACKS, Start};
use crate::harness::platform::Processor;

/// Fuel bounds a traced call's own loops. This bounds what it calls outside.
const TRACED_PATIENCE_MS: u64 = 2000;
/// After this many calls in one batch have run out of fuel, the rest are not run.
const HANGS_PER_BATCH: usize = 8;
/// An emulated processor is about this many times slower.
const EMULATED: u64 = 4;
/// A driver's case costs about this much fuel in system calls.
const DRIVER_FUEL: u64 = 2000;
/// For a case that is traced only to see what it compares.
const AMPLE_FUEL: u64 = 1 << 23;
/// A guest whose pipe has closed is waited for this many milliseconds.
const ENDING_MS: usize = 400;

/// One case of a batch.
struct Listed {
    flags: u8,
    bytes: Range<usize>,
    /// Of its buffers.
    size: usize,
}

struct Runner {
    start: Start,
    plain: Image,
    traced: Traced,
    goals: Goals,
    original: bool,
    fresh_globals: bool,
    notes: u64,
    keywords: Keywords,
    /// The hash of a rebuild's globals after the last traced batch, and how many batches changed it.
    globals: Option<u64>,
    global_changes: usize,
    /// For each indirect jump or call, where it went.
    targets: BTreeMap<u64, BTreeSet<u64>>,
    /// For each load or store, a global that it touched and the check does not set.
    undeclared: BTreeMap<u64, u64>,
    /// The functions that the driver has called.
    entered: BTreeSet<u64>,
}

pub(crate) fn serve() -> io::Result<()> {
    // The guests inherit this, where it is allowed, so that a seed replays a run.
    let _ = personality::get().and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
    let mut input = BufReader::with_capacity(process::BUFFER_BYTES, stream(io::stdin())?);
    let mut output = stream(io::stdout())?;
    let mut runner = match Runner::load(frame::read(&mut input)?) {
        Ok(runner) => runner,
        Err(why) => return frame::write(&mut output, &Err::<Constants, _>(why.to_string())),
    };
    frame::write(&mut output, &Ok::<_, String>(constants::constants(&runner)))?;
    let mut batch = Vec::new();
    let mut answer = |runner: &mut Runner, request, input: &mut BufReader<_>| match request {
        Request::Run { mode, manner, fresh_globals } => {
            frame::read_bytes(input, &mut batch)?;
            runner.fresh_globals = fresh_globals;
            let (outcomes, feedback) = match (mode, manner) {
                (Mode::Traced { fuel }, _) => runner.run_traced(&batch, fuel)?,
                (Mode::Plain { patience_ms }, Manner::Apart) => {
                    (runner.run_apart(&batch, patience_ms)?, runner.feedback())
                }
                (Mode::Plain { patience_ms }, _) => (runner.run_plain(&batch, patience_ms, manner)?, runner.feedback()),
            };
            // In one piece, since each write wakes the host.
            let mut frames = Vec::with_capacity(outcomes.bytes.len() + process::BUFFER_BYTES);
            frame::write_bytes(&mut frames, &outcomes.bytes)?;
            frame::write(&mut frames, &feedback)?;
            output.write_all(&frames)
        }
        Request::Survey { trust_domains, ruled_out } => {
            frame::write(&mut output, &survey::survey(runner, trust_domains, ruled_out))
        }
        Request::Plant { faults, fuel, fresh_globals } => {
            frame::read_bytes(input, &mut batch)?;
            runner.fresh_globals = fresh_globals;
            let trial = runner.prepare_trial(&batch, fuel, faults.len())?;
            frame::write(&mut output, &())?;
            faults.iter().try_for_each(|fault| frame::write(&mut output, &runner.try_fault(fault, &trial)?))
        }
    };
    while let Ok(request) = frame::read(&mut input) {
        // The host knows what to do when the code under test ends its runner, so this ends as the guest did.
        if let Err(error) = answer(&mut runner, request, &mut input) {
            if error.kind() == io::ErrorKind::Other {
                return Err(error);
            }
            match runner.ending().and_then(|status| status.code()) {
                Some(code) => std::process::exit(code),
                None => std::process::abort(),
            }
        }
    }
    Ok(())
}

/// Without the standard library's buffering by lines.
fn stream(standard: impl AsFd) -> io::Result<File> {
    process::widen(&standard);
    Ok(standard.as_fd().try_clone_to_owned()?.into())
}

impl Runner {
    fn load(start: Start) -> io::Result<Self> {
        let plain = Image::load(&start, false)?;
        let traced = Traced::new(Image::load(&start, true)?)?;
        if let Some(declared) = start.harness.popped
            && start.platform.processor == Processor::X86
        {
            check_convention(&traced, declared)?;
        }
        let original = matches!(start.load.entry, Entry::Original { .. });
        if !original && !start.load.signature.rich {
            check_imports(&traced)?;
        }
        Ok(Self {
            start,
            plain,
            traced,
            goals: Goals::default(),
            original,
            fresh_globals: false,
            notes: 0,
            keywords: Keywords::default(),
            globals: None,
            global_changes: 0,
            targets: BTreeMap::new(),
            undeclared: BTreeMap::new(),
            entered: BTreeSet::new(),
        })
    }

    /// How the guest that stopped answering ended.
    fn ending(&mut self) -> Option<ExitStatus> {
        (0..ENDING_MS).find_map(|_| {
            std::thread::sleep(Duration::from_millis(1));
            self.plain.guest.ending().or_else(|| self.traced.image.guest.ending())
        })
    }

    fn is_driven(&self) -> bool {
        self.start.harness.driver.is_some()
    }

    fn how(&self, traced: Option<Detail>, patience_ms: u64) -> How {
        How {
            fresh_globals: self.fresh_globals || self.is_driven(),
            traced,
            patience_ms: patience_ms * self.slowness(),
            original: self.original,
            manner: Manner::Usual,
        }
    }

    fn slowness(&self) -> u64 {
        if self.start.platform.emulator().is_empty() { 1 } else { EMULATED }
    }

    fn cases(&self, batch: &[u8]) -> Vec<Listed> {
        let mut rest = batch;
        let mut arguments = Vec::new();
        let mut cases = Vec::new();
        let mut start = 0;
        while let Some(flags) = wire::take_case(&self.start.load.signature, &mut rest, &mut arguments) {
            let end = batch.len() - rest.len();
            cases.push(Listed { flags, bytes: start..end, size: arguments.iter().map(|(_, bytes)| bytes.len()).sum() });
            start = end;
        }
        cases
    }

    /// Runs some of the jobs' cases, at least one, copying any code that they turn out to reach.
    fn run_some(&mut self, jobs: &[Job], how: How) -> io::Result<Ran> {
        loop {
            let image = if how.traced.is_some() { &mut self.traced.image } else { &mut self.plain };
            let mut ran = image.guest.run(jobs, how)?;
            if let Some(address) = ran.lacked {
                let side = if self.original { "the original" } else { "the rebuild" };
                return Err(io::Error::other(format!("{LACKS}{side} uses {}", image.lacking(address))));
            }
            if how.manner == Manner::Usual {
                self.notes |= ran.notes;
            }
            let Some(missed) = ran.missed.filter(|missed| image.is_code(*missed)) else { return Ok(ran) };
            self.traced.add_root(missed)?;
            ran.traces.pop();
            ran.outcomes.pop();
            if !ran.traces.is_empty() {
                return Ok(ran);
            }
        }
    }

    /// The instrumented copy runs these, since it can tell whether two pointers were compared.
    fn run_apart(&mut self, batch: &[u8], patience_ms: u64) -> io::Result<Outcomes> {
        self.traced.image.guest.cases(batch)?;
        let usual = self.how(Some(Detail::Quiet), patience_ms);
        let cases = self.cases(batch);
        let mut outcomes = Outcomes::default();
        for case in &cases {
            let job = [Job { cases: case.bytes.clone(), fuel: AMPLE_FUEL, expected: 0 }];
            let mut ran = self.run_some(&job, How { manner: Manner::Apart, ..usual })?;
            if ran.notes & process::COMPARED_TWINS != 0 {
                ran = self.run_some(&job, usual)?;
            }
            outcomes.append(ran.outcomes);
            if outcomes.ends_hung() {
                break;
            }
        }
        outcomes.skip_to(cases.len());
        Ok(outcomes)
    }

    /// Most batches go to the guest and come back whole, and no case of theirs is looked at here.
    fn run_plain(&mut self, batch: &[u8], patience_ms: u64, manner: Manner) -> io::Result<Outcomes> {
        if batch.is_empty() {
            return Ok(Outcomes::default());
        }
        self.plain.guest.cases(batch)?;
        let how = How { manner, ..self.how(None, patience_ms) };
        let rest = |start: usize| [Job { cases: start..batch.len(), fuel: 0, expected: 0 }];
        let Ran { mut outcomes, stopped, .. } = self.run_some(&rest(0), how)?;
        if stopped {
            let cases = self.cases(batch);
            while let Some(next) = cases.get(outcomes.len())
                && !outcomes.ends_hung()
            {
                outcomes.append(self.run_some(&rest(next.bytes.start), how)?.outcomes);
            }
            outcomes.skip_to(cases.len());
        }
        Ok(outcomes)
    }

    fn run_traced(&mut self, batch: &[u8], fuel: u64) -> io::Result<(Outcomes, Feedback)> {
        self.traced.image.guest.cases(batch)?;
        let how = self.how(Some(Detail::NewReads), TRACED_PATIENCE_MS);
        let cases = self.cases(batch);
        let mut outcomes = Outcomes::default();
        let mut logs = Vec::new();
        let mut used = 0;
        let mut hangs = 0;
        let mut globals = self.globals;
        while let Some(next) = cases.get(outcomes.len())
            && hangs < HANGS_PER_BATCH
        {
            let ran = self.run_some(&[Job { cases: next.bytes.start..batch.len(), fuel, expected: 0 }], how)?;
            let first = outcomes.len();
            outcomes.append(ran.outcomes);
            globals = Some(ran.globals);
            for ((index, case), trace) in cases.iter().enumerate().skip(first).zip(&ran.traces) {
                used += trace.fuel + u64::from(self.is_driven()) * DRIVER_FUEL;
                if outcomes.get(index).status() == Status::Hung {
                    // With fuel to spare it was stopped by the clock, which is too slow to do twice.
                    hangs += if trace.fuel < fuel { HANGS_PER_BATCH } else { 1 };
                    continue;
                }
                self.credit(trace, index, 4 + trace.fuel + case.size as u64 / 4);
                if case.flags & wire::LOG != 0 {
                    logs.push((index, goals::thinned(&self.traced.comparisons, &trace.comparisons)));
                }
            }
        }
        outcomes.skip_to(cases.len());
        if self.globals.is_some() && self.globals != globals {
            self.global_changes += 1;
        }
        self.globals = globals;
        Ok((outcomes, Feedback { logs, fuel: used * self.slowness(), ..self.feedback() }))
    }

    fn feedback(&mut self) -> Feedback {
        Feedback {
            claims: std::mem::take(&mut self.goals.claims).into_iter().collect(),
            wrote_globals: self.original && !self.is_driven() && self.notes & process::WROTE_GLOBALS != 0,
            ..Feedback::default()
        }
    }

    fn credit(&mut self, trace: &Trace, case: usize, cost: u64) {
        let Traced { image, ways, comparisons, owners, flow, .. } = &self.traced;
        if !trace.ways.is_empty() {
            let taken = trace.ways.iter().copied().filter(|(way, times)| *way < ways.len() && *times > 0);
            self.goals.credit_ways(ways, image.base, trace.last_way, taken, (case, cost));
        }
        self.goals.credit_comparisons(comparisons, image.base, &trace.comparisons, (case, cost));
        for &(site, address) in &trace.reads {
            self.entered.extend((owners.get(site) == Some(&copy::NOBODY)).then_some(address));
            let Some(node) = owners.get(site).and_then(|owner| flow.nodes.get(owner)) else { continue };
            let owner = node.instruction.address;
            if keywords::is_keyword(address) {
                if let Some(met) = self.keywords.see(image, owner, address) {
                    self.goals.claims.insert(Goal::Entry { address: met.wrapping_sub(image.base) }, case);
                }
            } else if !self.traced.logs_read(owner, site) {
                self.targets.entry(owner).or_default().insert(address);
            } else if image.is_constant(address) && node.instruction.step == Step::Next {
                self.goals.reads.entry(owner).or_default().insert(address);
                self.goals.claims.insert(Goal::Entry { address: address.wrapping_sub(image.base) }, case);
            } else if image.is_undeclared(address) {
                self.undeclared.entry(owner).or_insert(address);
                // A store of what is there already changes nothing here, and does in a program that has run for a while.
                if node.instruction.stores {
                    self.notes |= process::WROTE_GLOBALS;
                }
            }
        }
    }
}

/// With no stubs, a rebuild that can call what nothing gives is simply incomplete.
fn check_imports(Traced { image, flow, .. }: &Traced) -> io::Result<()> {
    match flow.nodes.values().filter_map(|node| node.import.as_ref()).find(|name| image.lacks.contains(*name)) {
        Some(name) if !image.guest.platform.windows => {
            Err(io::Error::other(format!("it cannot be loaded: undefined symbol: {name}")))
        }
        _ => Ok(()),
    }
}

/// A 32-bit function that is called by the wrong convention reads the wrong arguments, and its `ret` shows it.
fn check_convention(traced: &Traced, declared: u16) -> io::Result<()> {
    let pops: BTreeSet<u16> = traced.image.entries.iter().flat_map(|(_, entry)| traced.flow.pops(*entry)).collect();
    match pops.first().filter(|_| !pops.contains(&declared)) {
        Some(bytes) => Err(io::Error::other(format!(
            "it takes {bytes} bytes of arguments off the stack, and by the signature it should take {declared}; \
             check the parameters, and __cdecl, __stdcall, __fastcall or __thiscall"
        ))),
        None => Ok(()),
    }
}
