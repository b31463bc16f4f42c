//! The back end for Linux hosts: one bubblewrap per sandbox, with reprove's own process 1 inside.
//!
//! The host holds one end of a socket and process 1 the other. When the host's end closes, for
//! whatever reason, process 1 exits and the kernel kills the rest.

pub mod apparmor;
mod launch;

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use miette::{Report, Result, miette};

use super::jobs;
use crate::wire::{self, Setup};
use crate::workspace::Backend;
use crate::{Command, Process, Spec, frame};

pub(crate) struct Bubblewrap {
    control: UnixStream,
    child: Child,
}

pub(crate) fn start(program: &Path, spec: &Spec) -> Result<Bubblewrap> {
    let (mut control, inner) = UnixStream::pair().map_err(unavailable)?;
    let environment = spec.environment(&crate::nix_programs());
    let setup = Setup { limits: spec.limits, count_processes: true, environment };
    frame::write(&mut control, &setup).map_err(unavailable)?;
    let mut child = launch::launch(program, spec, inner).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => unavailable("bubblewrap (bwrap) is not installed"),
        _ => unavailable(error),
    })?;
    if frame::read::<()>(&mut control).is_err() {
        let _ = child.kill();
        let said = child.wait_with_output().map_err(unavailable)?.stderr;
        return Err(refused(program, String::from_utf8_lossy(&said).trim()));
    }
    Ok(Bubblewrap { control, child })
}

/// bubblewrap ended, and `said` why.
fn refused(program: &Path, said: &str) -> Report {
    let is_denied = said.to_lowercase().contains("permission") || said.contains("not permitted");
    if !is_denied || !apparmor::is_restricting() {
        return unavailable(said);
    }
    miette!(
        code = "no_sandbox",
        help = format!("run `{}` once, which gives bubblewrap a profile for reprove", apparmor::command(program)),
        "cannot start a sandbox, since AppArmor restricts user namespaces: {said}"
    )
}

fn unavailable(why: impl std::fmt::Display) -> Report {
    miette!(
        code = "no_sandbox",
        help = "install bubblewrap 0.8 or later and allow unprivileged user namespaces, or set REPROVE_SANDBOX=docker",
        "cannot start a sandbox: {why}"
    )
}

impl Backend for Bubblewrap {
    fn spawn(&self, command: &Command) -> Result<Process> {
        wire::explain(command, jobs::submit(&self.control, command))
    }
}

impl Drop for Bubblewrap {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Write);
        // The socket closes once process 1 is gone, and bubblewrap follows it when all the rest are.
        let _ = self.control.set_read_timeout(Some(Duration::from_secs(5)));
        if self.control.read(&mut [0]).is_err() {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}
