//! The runner for every check that has a [`crate::Harness`]: other platforms, state, stubs and drivers.
//!
//! It runs in a side's sandbox and answers the host as [`crate::runner`] does. The code under test runs in two
//! guests, small programs in C that are built for its processor: one runs it as it is, and one runs an
//! instrumented copy. Loading, decoding, instrumenting and planting are all done from here.

mod aarch64;
mod copy;
mod flow;
mod image;
mod isa;
mod process;
mod ranges;
mod survey;
mod trial;
mod wasted;
mod word;
mod x86;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, BufWriter};

use sandbox::frame;

use self::copy::Traced;
use self::image::Image;
use self::isa::Step;
use self::process::{Detail, How, Job, Ran, Trace};
use crate::function::case_text::REMARKS;
use crate::function::wire::{
    self, Constants, Entry, Feedback, Goal, Load, Manner, Mode, Outcome, Outcomes, Request, Status,
};
use crate::harness::guest::{LACKS, Start};
use crate::harness::platform::Processor;
use crate::harness::seen;
use crate::runner::goals::{self, Goals};
use crate::runner::remarks;
use crate::runner::survey::OwnGlobals;

const TRACED_PATIENCE_MS: u64 = 2000;
const HANGS_PER_BATCH: usize = 8;
/// An emulated processor is about this many times slower.
const EMULATED: u64 = 4;
/// A driver's case costs about this much fuel in system calls.
const DRIVER_FUEL: u64 = 2000;
/// For a case that is traced only to see what it compares.
const AMPLE_FUEL: u64 = 1 << 23;
/// The size of `rp_remarks_t` in `c/guest.h`.
const REMARKS_BYTES: usize = 16;

struct Runner {
    start: Start,
    plain: Image,
    traced: Traced,
    goals: Goals,
    original: bool,
    fresh_globals: bool,
    notes: u64,
    own_globals: OwnGlobals,
    /// For each indirect jump or call, where it went.
    targets: BTreeMap<u64, BTreeSet<u64>>,
    /// For each load or store, a global that it touched and the check does not set.
    undeclared: BTreeMap<u64, u64>,
    /// The functions that the driver has called.
    entered: BTreeSet<u64>,
}

pub(crate) fn serve() -> io::Result<()> {
    crate::runner::fix_addresses();
    let (mut input, mut output) = (BufReader::new(io::stdin()), BufWriter::new(io::stdout()));
    let mut runner = match Runner::load(frame::read(&mut input)?) {
        Ok(runner) => runner,
        Err(why) => return frame::write(&mut output, &Err::<Constants, _>(why.to_string())),
    };
    frame::write(&mut output, &Ok::<_, String>(survey::constants(&runner)))?;
    let mut batch = Vec::new();
    let mut answer = |runner: &mut Runner, request, input: &mut BufReader<_>| match request {
        Request::Run { mode, manner, fresh_globals } => {
            frame::read_bytes(input, &mut batch)?;
            runner.fresh_globals = fresh_globals;
            let (outcomes, feedback) = match (manner, mode) {
                (Manner::Apart, Mode::Plain { patience_ms }) => {
                    (runner.run_apart(&batch, patience_ms)?, Feedback::default())
                }
                _ => runner.run(&batch, mode, manner)?,
            };
            frame::write_bytes(&mut output, &outcomes.bytes).and_then(|()| frame::write(&mut output, &feedback))
        }
        Request::Survey { trust_domains } => frame::write(&mut output, &survey::survey(runner, trust_domains)),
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
            let died = !matches!(error.kind(), io::ErrorKind::Other);
            match died.then(|| runner.plain.guest.ending().or_else(|| runner.traced.image.guest.ending())) {
                Some(Some(Some(code))) => std::process::exit(code),
                Some(_) => std::process::abort(),
                None => return Err(error),
            }
        }
    }
    Ok(())
}

impl Runner {
    fn load(start: Start) -> io::Result<Self> {
        let Start { load: Load { file, guide, entry, .. }, platform, harness, preload } = &start;
        let plain = Image::load(file, *platform, entry, harness, false, preload.as_deref())?;
        let mut traced =
            Traced::new(Image::load(guide.as_ref().unwrap_or(file), *platform, entry, harness, true, None)?)?;
        if let Some(declared) = harness.popped.filter(|_| platform.processor == Processor::X86) {
            check_convention(&traced, declared)?;
        }
        let original = matches!(entry, Entry::Original { .. });
        let own_globals = OwnGlobals::new(traced.image.guest.globals_hash()?);
        let (goals, targets, undeclared, entered) = Default::default();
        Ok(Self {
            start,
            plain,
            traced,
            goals,
            original,
            fresh_globals: false,
            notes: 0,
            own_globals,
            targets,
            undeclared,
            entered,
        })
    }

    fn is_driven(&self) -> bool {
        self.start.harness.driver.is_some()
    }

    fn how(&self, traced: Option<Detail>, patience_ms: u64) -> How {
        let fresh_globals = self.fresh_globals || self.original || self.is_driven();
        How {
            fresh_globals,
            traced,
            patience_ms: patience_ms * self.slowness(),
            original: self.original,
            manner: Manner::Usual,
        }
    }

    fn slowness(&self) -> u64 {
        if self.start.platform.emulator().is_empty() { 1 } else { EMULATED }
    }

    /// Each case's flags, offset and size.
    fn cases(&self, batch: &[u8]) -> Vec<(u8, usize, usize)> {
        let (mut rest, mut arguments, mut cases, mut offset) = (batch, Vec::new(), Vec::new(), 0);
        while let Some(flags) = wire::take_case(&self.start.load.signature, &mut rest, &mut arguments) {
            cases.push((flags, offset, arguments.iter().map(|(_, bytes)| bytes.len()).sum()));
            offset = batch.len() - rest.len();
        }
        cases
    }

    /// Runs some of the jobs, at least one, copying any code that they turn out to reach.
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
            if !ran.traces.is_empty() {
                return Ok(ran);
            }
        }
    }

    /// Adds an outcome, with the guest's remarks put into words.
    fn record(&self, outcome: Outcome<'_>, into: &mut Outcomes) {
        let (Status::Returned, Some((shown, remarks))) = (outcome.status(), outcome.rest().split_last_chunk()) else {
            return into.push(outcome.status(), outcome.value(), |rest| rest.extend(outcome.rest()));
        };
        let remarks = in_words(remarks);
        into.push(Status::Returned, outcome.value(), |rest| {
            rest.extend(shown);
            if !self.start.load.signature.rich {
                rest.extend(remarks.as_bytes());
            } else if !remarks.is_empty() {
                seen::add_text(REMARKS, &remarks.trim_end().replace('\n', "; "), rest);
            }
        });
    }

    /// The instrumented copy runs these, since it can tell whether two pointers were compared.
    fn run_apart(&mut self, batch: &[u8], patience_ms: u64) -> io::Result<Outcomes> {
        self.traced.image.guest.cases(batch)?;
        let usual = self.how(Some(Detail::Quiet), patience_ms);
        let mut outcomes = Outcomes::default();
        let mut has_hung = false;
        for (_, offset, _) in self.cases(batch) {
            if has_hung {
                outcomes.push(Status::Skipped, 0, |_| {});
                continue;
            }
            let job = [Job { offset, fuel: AMPLE_FUEL, expected: 0 }];
            let mut ran = self.run_some(&job, How { manner: Manner::Apart, ..usual })?;
            if ran.notes & process::COMPARED_TWINS != 0 {
                ran = self.run_some(&job, usual)?;
            }
            has_hung = ran.outcomes.get(0).status() == Status::Hung;
            self.record(ran.outcomes.get(0), &mut outcomes);
        }
        Ok(outcomes)
    }

    fn run(&mut self, batch: &[u8], mode: Mode, manner: Manner) -> io::Result<(Outcomes, Feedback)> {
        let (how, fuel, allowed) = match mode {
            Mode::Plain { patience_ms } => (How { manner, ..self.how(None, patience_ms) }, 0, 1),
            Mode::Traced { fuel } => (self.how(Some(Detail::NewReads), TRACED_PATIENCE_MS), fuel, HANGS_PER_BATCH),
        };
        if how.traced.is_some() { &mut self.traced.image } else { &mut self.plain }.guest.cases(batch)?;
        let cases = self.cases(batch);
        let jobs: Vec<Job> = cases.iter().map(|&(_, offset, _)| Job { offset, fuel, expected: 0 }).collect();
        let (mut outcomes, mut feedback, mut hangs) = (Outcomes::default(), Feedback::default(), 0);
        while outcomes.len() < jobs.len() && hangs < allowed {
            let ran = self.run_some(&jobs[outcomes.len()..], how)?;
            for number in 0..how.traced.map_or(ran.outcomes.len(), |_| ran.traces.len()) {
                let (index, outcome, trace) = (outcomes.len(), ran.outcomes.get(number), ran.traces.get(number));
                self.record(outcome, &mut outcomes);
                feedback.fuel +=
                    trace.map_or(0, |it| it.fuel + u64::from(self.is_driven()) * DRIVER_FUEL) * self.slowness();
                if outcome.status() == Status::Hung {
                    // With fuel to spare it was stopped by the clock, which is too slow to do twice.
                    hangs += if trace.is_some_and(|trace| trace.fuel < fuel) { allowed } else { 1 };
                } else if let Some(trace) = trace {
                    self.credit(trace, index, 4 + trace.fuel + cases[index].2 as u64 / 4);
                    if cases[index].0 & wire::LOG != 0 {
                        feedback.logs.push((index, goals::thinned(&self.traced.comparisons, &trace.comparisons)));
                    }
                }
            }
        }
        (outcomes.len()..jobs.len()).for_each(|_| outcomes.push(Status::Skipped, 0, |_| {}));
        feedback.claims = std::mem::take(&mut self.goals.claims).into_iter().collect();
        feedback.wrote_globals = self.original && !self.is_driven() && self.notes & process::WROTE_GLOBALS != 0;
        if how.traced.is_some() && !how.fresh_globals {
            self.own_globals.see(self.traced.image.guest.globals_hash()?);
        }
        Ok((outcomes, feedback))
    }

    fn credit(&mut self, trace: &Trace, case: usize, cost: u64) {
        let Traced { image, ways, comparisons, owners, flow, .. } = &self.traced;
        let taken = trace.ways.iter().copied().filter(|(way, times)| *way < ways.len() && *times > 0);
        self.goals.credit_ways(ways, image.base, trace.last_way, taken, (case, cost));
        self.goals.credit_comparisons(comparisons, image.base, &trace.comparisons, (case, cost));
        for &(site, address) in &trace.reads {
            self.entered.extend((owners.get(site) == Some(&copy::NOBODY)).then_some(address));
            let Some(node) = owners.get(site).and_then(|owner| flow.nodes.get(owner)) else { continue };
            let owner = node.instruction.address;
            if !self.traced.logs_read(owner, site) {
                self.targets.entry(owner).or_default().insert(address);
            } else if image.is_constant(address) && node.instruction.step == Step::Next {
                self.goals.reads.entry(owner).or_default().insert(address);
                self.goals.claims.insert(Goal::Entry { address: address.wrapping_sub(image.base) }, case);
            } else if image.is_undeclared(address) {
                self.undeclared.entry(owner).or_insert(address);
            }
        }
    }
}

/// Reads `rp_remarks_t`.
fn in_words(bytes: &[u8; REMARKS_BYTES]) -> String {
    let [leaked @ .., e0, e1, e2, e3, copied, _, changed, _] = *bytes;
    let leaked = u64::from_le_bytes(leaked);
    let misused = if copied == 0 { 0 } else { remarks::COPIED_ONTO_ITSELF };
    let mut words = String::from(if changed == 0 { "" } else { remarks::FLOATING_POINT });
    words += &remarks::errno(i32::from_le_bytes([e0, e1, e2, e3]));
    words + &remarks::heap(misused, (leaked > 0).then_some(leaked))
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
