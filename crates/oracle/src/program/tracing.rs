//! Whether ptrace works in a sandbox. A seccomp filter or Yama can deny it, and Rosetta and QEMU lack it.

use miette::{Result, miette};
use sandbox::{Command, Sandbox};

pub(crate) const REMEDY: &str = "use an x86-64 machine, since ptrace does not work under Rosetta or QEMU's user mode; \
    there, let no seccomp filter deny it, and keep kernel.yama.ptrace_scope below 2";

/// Tries, in `sandbox`, all that the checks of whole programs and scenarios ask of ptrace.
pub fn check_tracing(sandbox: &Sandbox) -> Result<()> {
    let output = sandbox.run(&Command::worker("oracle").arg("trace"), b"")?;
    if output.success() {
        return Ok(());
    }
    let why = output.complaint();
    Err(miette!(code = "no_ptrace", help = REMEDY, "ptrace does not work, so no whole program can be verified: {why}"))
}
