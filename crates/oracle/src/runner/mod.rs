//! The persistent process, inside a sandbox, that runs one side's machine code on batches of cases.
//!
//! It runs the code as it is, or as an instrumented copy that reports coverage and comparisons and
//! can be given planted faults.
#![allow(unsafe_code)]

mod arena;
pub(crate) mod cache;
mod call;
pub(crate) mod conditions;
pub(crate) mod faults;
pub(crate) mod flow;
pub(crate) mod goals;
mod heap;
pub(crate) mod interval;
pub(crate) mod locale;
mod manners;
mod memory;
mod module;
pub(crate) mod operands;
mod probes;
pub(crate) mod ranges;
pub(crate) mod remarks;
pub(crate) mod state;
mod strings;
pub(crate) mod survey;
pub(crate) mod tables;
pub(crate) mod traced;
mod trial;
pub(crate) mod wasted;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::personality::{self, Persona};
use sandbox::frame;

use self::arena::Arena;
use self::call::{Ended, Registers};
use self::goals::Goals;
use self::module::Module;
use self::survey::OwnGlobals;
use self::traced::Traced;
use crate::function::wire::{
    self, Argument, Constants, Entry, Feedback, Load, Manner, Mode, Outcomes, Request, Status,
};

/// Fuel bounds a traced call's own loops. This bounds what it calls outside.
const TRACED_PATIENCE_MS: u64 = 2000;
/// After this many calls in one batch have run out of fuel, the rest are not run.
const HANGS_PER_BATCH: usize = 8;
/// Nonzero as an integer of any size, an ordinary number as a float or a double, and no address.
const JUMBLED: u64 = 0x4011_2233_4044_5567;
pub(crate) const SANITIZER_OPTIONS: &str = "ASAN_OPTIONS";
/// Leaks are the strict heap's to find.
pub(crate) const SANITIZER_SETTINGS: &str = "detect_leaks=0:allocator_may_return_null=1:print_legend=0";

struct Runner {
    arena: Arena,
    /// The build whose results count, where that is not the traced one.
    optimised: Option<Module>,
    traced: Traced,
    goals: Goals,
    original: bool,
    fresh_globals: bool,
    /// Whether the original has returned more than the 32 bits that the signature gives its result.
    returned_more: bool,
    own_globals: OwnGlobals,
}

pub(crate) fn serve() -> io::Result<()> {
    fix_addresses();
    let (mut input, mut output) = take_streams()?;
    let load: Load = frame::read(&mut input)?;
    let mut runner = match Runner::load(load) {
        Ok(runner) => runner,
        Err(why) => return frame::write(&mut output, &Err::<Constants, _>(why)),
    };
    frame::write(&mut output, &Ok::<_, String>(survey::constants(&runner.traced)))?;
    let (mut batch, mut outcomes) = (Vec::new(), Outcomes::default());
    while let Ok(request) = frame::read(&mut input) {
        match request {
            Request::Run { mode, manner, fresh_globals } => {
                frame::read_bytes(&mut input, &mut batch)?;
                runner.fresh_globals = fresh_globals;
                runner.arena.manner = manner;
                outcomes.clear();
                let feedback = runner.run(&batch, mode, &mut outcomes)?;
                runner.arena.manner = Manner::Usual;
                frame::write_bytes(&mut output, &outcomes.bytes)?;
                frame::write(&mut output, &feedback)?;
            }
            Request::Survey { trust_domains } => {
                frame::write(&mut output, &survey::survey(&mut runner, trust_domains))?
            }
            Request::Plant { faults, fuel, fresh_globals } => {
                frame::read_bytes(&mut input, &mut batch)?;
                runner.fresh_globals = fresh_globals;
                let (mut rest, mut cases, mut arguments) = (&batch[..], Vec::new(), Vec::new());
                while wire::take_case(&runner.arena.signature, &mut rest, &mut arguments).is_some() {
                    cases.push(arguments.clone());
                }
                call::set_patience(TRACED_PATIENCE_MS);
                let clean = runner.run_clean(cases, fuel)?;
                frame::write(&mut output, &())?;
                faults.iter().try_for_each(|fault| frame::write(&mut output, &runner.try_fault(fault, &clean)))?;
            }
        }
    }
    Ok(())
}

/// Starts again as [`serve`], under the sanitizers' `runtime`. That can crash while addresses are randomised.
pub(crate) fn serve_sanitized(runtime: &str) -> io::Result<()> {
    fix_addresses();
    let mut runner = std::process::Command::new("/proc/self/exe");
    runner.args(std::env::args_os().skip(1).take(2)).arg("function").env("LD_PRELOAD", runtime);
    Err(runner.env(SANITIZER_OPTIONS, SANITIZER_SETTINGS).exec())
}

fn is_sanitized() -> bool {
    std::env::var_os(SANITIZER_OPTIONS).is_some()
}

/// Starts again without address randomisation, where that is allowed, so that a seed replays a run.
pub(crate) fn fix_addresses() {
    if let Ok(persona) = personality::get()
        && !persona.contains(Persona::ADDR_NO_RANDOMIZE)
        && personality::set(persona | Persona::ADDR_NO_RANDOMIZE).is_ok()
    {
        let _ = std::process::Command::new("/proc/self/exe").args(std::env::args_os().skip(1)).exec();
    }
}

/// Moves the conversation off the standard streams, which the code under test may use.
fn take_streams() -> io::Result<(BufReader<File>, BufWriter<File>)> {
    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    for pipe in [&input, &output] {
        let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1 << 20));
    }
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    std::panic::set_hook(Box::new(move |panic| drop(writeln!(&stderr, "{panic}"))));
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    // The sanitizers report there.
    if !is_sanitized() {
        nix::unistd::dup2_stderr(&null)?;
    }
    Ok((BufReader::new(input.into()), BufWriter::new(output.into())))
}

impl Runner {
    fn load(load: Load) -> Result<Self, String> {
        let module = Module::load(&load.file, &load.entry)?;
        let (optimised, traced) = match &load.guide {
            Some(guide) => (Some(module), Module::load(guide, &load.entry)?),
            None => (None, module),
        };
        let prepared = call::prepare().and_then(|()| Ok((Arena::new(load.signature)?, Traced::new(traced)?)));
        let (arena, traced) = prepared.map_err(|error| error.to_string())?;
        let original = matches!(load.entry, Entry::Original { .. });
        let own_globals = OwnGlobals::new(traced.module.globals_hash());
        let goals = Goals::default();
        Ok(Self { arena, optimised, traced, goals, original, fresh_globals: false, returned_more: false, own_globals })
    }

    fn run(&mut self, mut batch: &[u8], mode: Mode, outcomes: &mut Outcomes) -> io::Result<Feedback> {
        let (mut feedback, mut arguments, mut hangs) = (Feedback::default(), Vec::new(), 0);
        let (patience, allowed) = match mode {
            Mode::Plain { patience_ms } => (patience_ms, 1),
            Mode::Traced { .. } => (TRACED_PATIENCE_MS, HANGS_PER_BATCH),
        };
        call::set_patience(patience);
        while let Some(flags) = wire::take_case(&self.arena.signature, &mut batch, &mut arguments) {
            let index = outcomes.len();
            if flags & wire::SKIP != 0 || hangs >= allowed {
                outcomes.push(Status::Skipped, 0, |_| {});
                continue;
            }
            self.arena.spare = if flags & wire::JUMBLE == 0 { 0 } else { JUMBLED };
            if let Mode::Traced { fuel } = mode {
                let used = self.run_traced(&arguments, fuel, outcomes)?;
                feedback.fuel += used;
                if outcomes.get(index).status() == Status::Hung {
                    self.forget_reads(None);
                    // With fuel to spare it was stopped by the clock, which is too slow to do twice.
                    hangs += if used < fuel { allowed } else { 1 };
                    continue;
                }
                let bytes: usize = arguments.iter().map(|(_, bytes)| bytes.len()).sum();
                self.goals.credit(&mut self.traced, index, 4 + used + bytes as u64 / 4);
                if flags & wire::LOG != 0 {
                    feedback.logs.push((index, goals::comparisons(&mut self.traced)));
                }
            } else {
                let module = self.optimised.as_ref().unwrap_or(&self.traced.module);
                if self.fresh_globals {
                    module.restore_globals();
                }
                let (ended, remarks) = manners::call(&mut self.arena, module, self.original, &arguments)?;
                hangs += usize::from(matches!(ended.0, Ended::Hung));
                self.returned_more |= self.original && flags & wire::JUMBLE == 0 && self.is_wider_than_declared(&ended);
                self.arena.record(ended, &arguments, &remarks, outcomes);
            }
        }
        self.arena.spare = 0;
        feedback.claims = std::mem::take(&mut self.goals.claims).into_iter().collect();
        feedback.wrote_globals =
            self.original && (self.traced.module.globals_changed() || self.traced.stores_to_globals());
        if !self.original && matches!(mode, Mode::Traced { .. }) {
            self.own_globals.see(self.traced.module.globals_hash());
        }
        Ok(feedback)
    }

    /// A 32-bit result leaves the register's upper half empty, or a copy of its sign. Narrower ones leave anything.
    fn is_wider_than_declared(&self, (ended, registers): &(Ended, Registers)) -> bool {
        let is_narrow = self.arena.signature.result.is_some_and(|result| !result.is_float() && result.size() == 4);
        let fits = u32::try_from(registers.rax).is_ok() || i32::try_from(registers.rax as i64).is_ok();
        is_narrow && matches!(ended, Ended::Returned) && !fits
    }

    /// Runs a case to its end, copying any code that it turns out to reach. Gives the fuel used.
    fn run_traced(&mut self, arguments: &[Argument<'_>], fuel: u64, outcomes: &mut Outcomes) -> io::Result<u64> {
        loop {
            let ended = self.call_traced(arguments, fuel);
            let cells = self.traced.cache.cells();
            let (left, target) = (cells.fuel, cells.target);
            if cells.missed == 0 {
                self.returned_more |= self.original && self.arena.spare == 0 && self.is_wider_than_declared(&ended);
                self.arena.record(ended, arguments, "", outcomes);
                return Ok(fuel - left);
            }
            self.forget_reads(None);
            self.traced.add_root(target)?;
        }
    }

    fn call_traced(&mut self, arguments: &[Argument<'_>], fuel: u64) -> (Ended, Registers) {
        if self.fresh_globals {
            self.traced.module.restore_globals();
        }
        let ways = self.traced.ways.len();
        let cells = self.traced.cache.cells();
        cells.counters[..ways].fill(0);
        (cells.fuel, cells.probe, cells.missed, cells.compared, cells.first_reads) = (fuel, 0, 0, 0, 0);
        strings::forget_keywords();
        let (ended, registers) = self.arena.call(self.traced.entry, arguments);
        (if self.traced.cache.cells().fuel == 0 { Ended::Hung } else { ended }, registers)
    }
}
