//! On Windows, Claude Code cannot be the specialist: its tools reach it by a Unix socket.

use miette::{Report, Result, miette};

fn unavailable() -> Report {
    let help = "set REPROVE_SPECIALIST=builtin, or run reprove under WSL";
    miette!(code = "specialist", help = help, "Claude Code can be the specialist only on Linux and macOS")
}

pub fn check_installed(_: &settings::Model) -> Result<()> {
    Err(unavailable())
}

pub fn work(_: &crate::agent::Agent) -> Result<()> {
    Err(unavailable())
}
