//! Other agents' ways in: the HTTP bridge, the container, `setup`, `doctor`, mounts and live memory.

mod bridge;
mod container;
mod doctor;
mod memory;
mod mounts;
mod peers;
mod setup;

use std::path::Path;
use std::process::Command;

use crate::bench::{Bench, Ran, repository as in_repository};

/// Runs `test` where there is no network but a loopback of its own. That takes root.
pub fn offline(test: impl FnOnce() + Send + 'static) {
    let apart = std::thread::spawn(move || {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
        test();
    });
    apart.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// An agent's command line, with the bench's empty environment and fresh home, and reprove on its `PATH`.
pub fn agent(bench: &Bench, program: &str, arguments: &[&str]) -> Ran {
    let mut command = bench.program(in_repository(program));
    command.args(arguments);
    let folder = Path::new(env!("CARGO_BIN_EXE_reprove")).parent().unwrap();
    command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())).output().unwrap().into()
}

pub const CLAUDE: &str = "target/claude-code/node_modules/.bin/claude";

pub fn script_claude(bench: &mut Bench, url: &str) {
    bench.set("ANTHROPIC_BASE_URL", url);
    bench.set("ANTHROPIC_API_KEY", "sk-ant-made-up-for-tests");
    bench.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    bench.set("ENABLE_TOOL_SEARCH", "false");
}
