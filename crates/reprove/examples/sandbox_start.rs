//! A benchmark: the time to start a sandbox, run `true` in it and end it, beside bubblewrap alone.
//!
//!     cargo run --release --example sandbox_start -- target/release/reprove

use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, miette};
use sandbox::{Command, Engine, Sandboxes, Spec};

fn median(mut work: impl FnMut() -> Result<bool>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..41 {
        let start = Instant::now();
        work()?.then_some(()).ok_or_else(|| miette!("`true` failed"))?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}

fn main() -> Result<()> {
    let program = std::env::args().nth(1).ok_or_else(|| miette!("give the path of a reprove binary"))?;
    let sandboxes = Sandboxes::with_program(Engine::Bubblewrap, std::fs::canonicalize(program).into_diagnostic()?);
    let ours = median(|| Ok(sandboxes.open(Spec::default())?.run(&Command::new("true"), &[])?.success()))?;
    let mut bare = std::process::Command::new("bwrap");
    bare.args(["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]);
    let bare = median(|| Ok(bare.status().into_diagnostic()?.success()))?;
    println!("reprove {ours:.1?}, bubblewrap alone {bare:.1?}");
    Ok(())
}
