//! The back end for a container that is itself the boundary, where no namespace can be made.
//!
//! Each sandbox is a folder, a Landlock domain and a seccomp filter. Nothing can be mounted at the usual places,
//! so commands are rewritten to name the real ones, and workers ask [`crate::inside`].

mod calls;
pub(crate) mod domain;

use std::io::Read;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use miette::{Report, Result, miette};
use tempfile::TempDir;

use crate::places::{FOLDER_VARIABLE, Places};

use super::jobs;
use crate::wire::{self, Setup};
use crate::workspace::Backend;
use crate::{Command, Process, Spec, frame};

pub(crate) struct Contained {
    control: UnixStream,
    child: Child,
    places: Places,
    _folder: TempDir,
}

pub(crate) fn start(program: &Path, spec: &Spec) -> Result<Contained> {
    if nix::unistd::geteuid().is_root() {
        return Err(unavailable("reprove runs as root"));
    }
    let scratch = std::env::temp_dir().canonicalize().and_then(|base| TempDir::with_prefix_in("reprove-", base));
    let scratch = scratch.map_err(unavailable)?;
    let folder = scratch.path().to_string_lossy().into_owned();
    for name in ["work", "tmp"] {
        std::fs::create_dir(scratch.path().join(name)).map_err(unavailable)?;
    }
    let places = Places::new(&folder, program, &spec.toolchains);
    let usual = spec.environment(&crate::nix_programs());
    let mut environment: Vec<_> = usual.into_iter().map(|(name, to)| (name, places.real(&to))).collect();
    environment.extend([("TMPDIR".into(), format!("{folder}/tmp")), (FOLDER_VARIABLE.into(), folder.clone())]);
    let reach = domain::Reach {
        folder: scratch.path().into(),
        shown: spec.toolchains.iter().map(|toolchain| toolchain.folder.clone()).chain([program.into()]).collect(),
        hidden: spec.hidden.iter().filter_map(|path| std::fs::canonicalize(path).ok()).collect(),
        network: spec.network,
        file_bytes: spec.limits.scratch_bytes,
    };

    let (mut control, inner) = UnixStream::pair().map_err(unavailable)?;
    frame::write(&mut control, &reach).map_err(unavailable)?;
    // Every sandbox has the same user, so the kernel's count of processes would be shared.
    frame::write(&mut control, &Setup { limits: spec.limits, count_processes: false, environment })
        .map_err(unavailable)?;
    let mut child = std::process::Command::new(program)
        .args(["__worker", "sandbox", "contain"])
        .env_clear()
        .current_dir(scratch.path().join("work"))
        .stdin(OwnedFd::from(inner))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(unavailable)?;
    if frame::read::<()>(&mut control).is_err() {
        let _ = child.kill();
        let said = child.wait_with_output().map_err(unavailable)?.stderr;
        return Err(unavailable(String::from_utf8_lossy(&said).trim()));
    }
    Ok(Contained { control, child, places, _folder: scratch })
}

fn unavailable(why: impl std::fmt::Display) -> Report {
    miette!(
        code = "no_sandbox",
        help = "REPROVE_SANDBOX=container needs a user other than root, a writable /tmp, and Linux 6.12 or later \
                with Landlock turned on",
        "cannot start a sandbox: {why}"
    )
}

impl Backend for Contained {
    fn spawn(&self, command: &Command) -> Result<Process> {
        let real = |text: &String| self.places.real(text);
        let rewritten = Command {
            program: Some(self.places.real(command.program.as_deref().unwrap_or(wire::PROGRAM))),
            args: command.args.iter().map(real).collect(),
            env: command.env.iter().map(|(name, value)| (name.clone(), real(value))).collect(),
            timeout: command.timeout,
        };
        wire::explain(command, jobs::submit(&self.control, &rewritten))
    }

    fn restate(&self, text: &str) -> String {
        self.places.usual(text)
    }

    fn has_loopback(&self) -> bool {
        false
    }
}

impl Drop for Contained {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Write);
        // The socket closes once everything in the domain is gone. Killing its first process would leave the rest.
        let _ = self.control.read(&mut [0]);
        let _ = self.child.wait();
    }
}
