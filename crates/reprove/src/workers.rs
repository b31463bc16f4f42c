//! `reprove __worker NAME ARGS…`: the processes that reprove starts from its own binary.

use std::ffi::OsString;
use std::process::ExitCode;

type Worker = fn(&[String]) -> ExitCode;

/// Each worker is given the arguments after its name.
const WORKERS: &[(&str, Worker)] = &[
    ("native", target::worker),
    ("apps", target::apps_worker),
    #[cfg(unix)]
    ("relay", mcp::relay),
    #[cfg(target_os = "linux")]
    ("session", mcp::session_worker),
    ("task", desk::worker),
    #[cfg(unix)]
    ("tether", agents::tether),
    ("workspace", agents::worker),
    ("sandbox", sandbox::worker),
    #[cfg(target_os = "linux")]
    ("container", |_| sandbox::container_worker(oracle::VERSION)),
    #[cfg(target_os = "linux")]
    ("oracle", oracle::worker),
    ("matching", matching::worker),
];

pub fn run(arguments: &[OsString]) -> ExitCode {
    let arguments: Vec<String> = arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let name = arguments.first().cloned().unwrap_or_default();
    match WORKERS.iter().find(|(known, _)| name == *known) {
        Some((_, worker)) => worker(&arguments[1..]),
        None => {
            crate::terminal::note(&format!("error: reprove has no worker {name:?}"));
            ExitCode::from(2)
        }
    }
}
