//! The behaviour oracle: runs an original and a rebuild on the same inputs, then plants faults in
//! the original to learn whether those inputs would have caught them.
//!
//! Each side runs in a sandbox of its own and only the host compares. [`verify`] gives a verdict;
//! [`observe_original`] and [`observe_rebuild`] give what one side does on given cases.
//!
//! Sandboxes are Linux, so other hosts leave out the workers, and with them half of the uses of what both ends share.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod bytecode;
mod bytes_text;
pub mod cases;
mod function;
#[cfg(target_os = "linux")]
mod guest;
mod harness;
mod link;
mod loadable;
mod placed;
mod probes;
mod program;
mod rebuild;
mod report;
mod scenario;
mod script;
mod search;
mod signals;
mod spelling;
mod verdict;
mod version;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use miette::{Result, miette};
use sandbox::{Sandbox, Sandboxes, Spec};
use serde_json::Value as Json;

pub use bytecode::{Code, Method, Runtime};
pub use function::signature::Signature;
pub use harness::{Harness, Reach, Setup, Surroundings, Text};
pub use machine::{Domain, Index, Name};
pub use placed::{Compiled, Compiler, Indexed, Placed, Placer};
pub use program::tracing::check_tracing;
pub use rebuild::{Files, Rebuild};
pub use report::{Answered, Counterexample, Coverage, Planted, Report, Spot, SpotKind, Verdict};
pub use scenario::Scenario;
pub use script::{Script, Signature as ScriptSignature};
pub use version::{FUNCTION as FUNCTION_VERSION, current_version};

/// Changes whenever any of the oracle's source does. A verdict has [`Subject::version`], which changes less often.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("ORACLE_SOURCE"));

/// What the oracle needs from its caller.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub sandboxes: &'a Sandboxes,
    pub progress: &'a dyn Fn(&str),
    pub cancel: &'a AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Original {
    pub path: PathBuf,
    /// The file name that the user knows it by. Whole programs run under it.
    pub name: String,
    pub sha256: String,
}

/// What is compared.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a check has one")]
pub enum Subject {
    Function(Function),
    /// A function with no signature.
    Placed(Placed),
    Program(Program),
    Scenario(Scenario),
    Script(Script),
    /// A method in bytecode, or a WebAssembly function.
    Method(Method),
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Command lines with holes.
    pub args: Vec<String>,
    /// Regular expressions for output that is not compared.
    pub masks: Vec<String>,
    /// Real inputs, to try and to vary.
    pub samples: Vec<Vec<u8>>,
    /// Libraries that count as part of the original.
    pub libraries: Vec<Original>,
    /// The command line with which each side reads what the other wrote.
    pub round_trip: Option<String>,
    /// Whether two runs that fail with one status agree, whatever they wrote.
    pub loose_rejects: bool,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// As in the original's file.
    pub address: u64,
    pub signature: Signature,
    pub harness: Harness,
}

/// Which inputs are tried. Cases are JSON, as a case file holds them.
#[derive(Clone, Debug)]
pub struct Search {
    /// Run first. They count towards coverage, and the search builds on them.
    pub cases: Vec<cases::Given>,
    /// Counterexamples to earlier rebuilds. They are compared, and have no other effect.
    pub remembered: Vec<Json>,
    pub generate: bool,
    pub seed: u64,
    pub budget: Budget,
    /// Each domain, mask or leniency that a model chose, and not the user. With any, nothing is `verified`.
    pub unapproved: Vec<String>,
    /// For a function with a signature: the same function as the solver takes it.
    pub solvable: Option<Placed>,
}

impl Search {
    /// Whether a domain excuses the code that it rules out.
    fn trusts_domains(&self) -> bool {
        self.unapproved.is_empty()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Budget {
    Time(Duration),
    Count(u64),
}

pub fn verify(
    session: Session<'_>,
    original: &Original,
    subject: &Subject,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Report> {
    let record = match subject {
        Subject::Function(function) => placed::solving::verify(session, original, function, rebuild, search),
        Subject::Placed(placed) => placed::verify(session, original, placed, rebuild, search),
        Subject::Program(program) => program::verify(session, original, program, rebuild, search),
        Subject::Scenario(scenario) => scenario::verify(session, original, scenario, rebuild, search),
        Subject::Script(script) => script::verify(session, original, script, rebuild, search),
        Subject::Method(method) => bytecode::verify(session, original, method, rebuild, search),
    };
    Ok(record?.conclude(search.seed, &search.unapproved))
}

/// What the original does on each case. For a function that is `{"result": …}` with each writable
/// buffer by name, or `{"failure": …}`; for a program, `stdout`, `status` and `files`.
pub fn observe_original(
    session: Session<'_>,
    original: &Original,
    subject: &Subject,
    cases: &[Json],
) -> Result<Vec<Json>> {
    match subject {
        Subject::Function(function) => function::observe(session, original, function, None, cases),
        Subject::Program(program) => program::observe(session, original, program, None, cases),
        Subject::Script(script) => script::observe(session, original, script, None, cases),
        Subject::Method(method) => bytecode::observe(session, original, method, None, cases),
        Subject::Scenario(_) => Err(miette!(code = "usage", "a scenario has no vectors")),
        Subject::Placed(placed) => Err(placed.has_no_vectors()),
    }
}

/// As [`observe_original`]. A rebuild that takes a shortcut is refused, as by [`verify`].
pub fn observe_rebuild(
    session: Session<'_>,
    original: &Original,
    subject: &Subject,
    rebuild: &Rebuild,
    cases: &[Json],
) -> Result<Vec<Json>> {
    match subject {
        Subject::Function(function) => function::observe(session, original, function, Some(rebuild), cases),
        Subject::Program(program) => program::observe(session, original, program, Some(rebuild), cases),
        Subject::Script(script) => script::observe(session, original, script, Some(rebuild), cases),
        Subject::Method(method) => bytecode::observe(session, original, method, Some(rebuild), cases),
        Subject::Scenario(_) => Err(miette!(code = "usage", "a scenario has no vectors")),
        Subject::Placed(placed) => Err(placed.has_no_vectors()),
    }
}

impl Subject {
    /// The name of the function, if it is one.
    pub fn function(&self) -> Option<&String> {
        match self {
            Self::Function(function) => Some(&function.name),
            Self::Placed(placed) => Some(&placed.name),
            Self::Script(script) => Some(&script.function),
            Self::Method(method) => Some(&method.name),
            _ => None,
        }
    }

    /// The address of the function, if it is native code.
    pub fn address(&self) -> Option<u64> {
        match self {
            Self::Function(function) => Some(function.address),
            Self::Placed(placed) => Some(placed.address),
            _ => None,
        }
    }

    /// Whether this is a case of it, within its domains.
    pub fn accepts(&self, case: &Json) -> bool {
        match self {
            Self::Function(function) => function::case_text::read(&function.signature, case).is_ok(),
            Self::Placed(_) => placed::state(case).is_ok(),
            Self::Program(_) => program::invocation::Invocation::read(case).is_ok(),
            Self::Scenario(scenario) => scenario.accepts(case),
            Self::Script(script) => script.accepts(case),
            // Its types are known only once it is loaded.
            Self::Method(_) => case.is_object(),
        }
    }

    /// Whether every field of `claimed`, however it spells its numbers and bytes, is as `observed`
    /// has it. A bare value stands for a function's `result`, or a program's `stdout`.
    pub fn confirms(&self, observed: &Json, claimed: &Json) -> Result<bool> {
        let claimed = match self {
            Self::Function(function) => function::case_text::respell_outcome(&function.signature, claimed),
            Self::Program(_) | Self::Scenario(_) => program::invocation::respell_outcome(claimed),
            Self::Placed(placed) => return Err(placed.has_no_vectors()),
            Self::Script(_) => Ok(script::respell_outcome(claimed)),
            Self::Method(_) => Ok(bytecode::respell_outcome(claimed)),
        };
        let claimed = claimed.map_err(|why| miette!(code = "bad_case", "the expected output is malformed: {why}"))?;
        Ok(claimed.as_object().is_some_and(|fields| {
            !fields.is_empty() && fields.iter().all(|(name, value)| observed.get(name) == Some(value))
        }))
    }
}

impl Session<'_> {
    fn check(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(miette!(code = "cancelled", "interrupted")) } else { Ok(()) }
    }
}

impl Original {
    /// Its path inside the sandbox that [`Self::sandbox`] gives.
    fn place(&self) -> String {
        format!("{}/bin/{}", sandbox::WORK, self.name)
    }

    fn sandbox(&self, session: Session<'_>) -> Result<Sandbox> {
        let sandbox = session.sandboxes.open(Spec::default())?;
        sandbox.put_copy(&self.place(), &self.path)?;
        Ok(sandbox)
    }
}

/// What runs the code. The loader picks some functions by the processor, so its model is part of a verdict.
pub fn executor() -> String {
    let about = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model =
        about.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':')).map(|(_, model)| model.trim());
    format!("native {} on {}", std::env::consts::ARCH, model.unwrap_or("an unknown processor"))
}

/// The entry of `reprove __worker oracle ARGS…`.
#[cfg(target_os = "linux")]
pub fn worker(args: &[String]) -> std::process::ExitCode {
    sandbox::exit_code(match args.split_first().map(|(name, rest)| (name.as_str(), rest)) {
        Some(("guest", [])) => guest::serve(),
        Some(("placed", [])) => placed::worker::serve(),
        Some(("program", [])) => program::runner::serve(),
        Some(("scenario", [])) => scenario::runner::serve(),
        Some(("javascript", [])) => script::source::serve(),
        Some(("wasm", entry)) => probes::wasm::serve(entry),
        Some(("wasm-whole", [name])) => probes::wasm::serve_whole(name),
        Some(("screen", [])) => rebuild::screen::serve(),
        Some(("trace", [])) => program::tracer::trial(),
        Some(("watch", paths)) => rebuild::watch::serve(paths),
        _ => Err(std::io::Error::other(format!("unknown request {args:?}"))),
    })
}
