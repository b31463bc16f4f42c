//! Confinement. A [`Sandbox`] is a workspace with `put`, `get` and `spawn`.
//!
//! Files cross the boundary only through a process that runs inside, so a link made there is
//! resolved there and can never lead to a host file.

mod command;
mod docker;
mod files;
pub mod frame;
#[cfg(target_os = "linux")]
mod linux;
mod places;
mod process;
mod spec;
mod system;
mod unconfined;
mod wire;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result, WrapErr};

pub use command::Command;
pub use files::{Entry, EntryKind};
#[cfg(target_os = "linux")]
pub use linux::allow_reserving;
#[cfg(target_os = "linux")]
pub use linux::bubblewrap::apparmor;
pub use places::inside;
pub use process::{Exit, Handle, Output, Process};
pub use spec::{Limits, Spec, Toolchain};
pub use system::{is_system, nix_programs};
pub use workspace::Sandbox;

/// The working folder and `HOME` inside a sandbox. Relative paths start here.
/// A worker that opens a path below it goes through [`inside`].
pub const WORK: &str = "/work";

/// What does the confining.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Engine {
    Bubblewrap,
    /// reprove runs in a container, which the user has declared to be the boundary.
    Container,
    /// Toolchains are not shown to it: its image must hold them.
    Docker {
        /// `DOCKER_HOST`, or the usual socket, unless given.
        host: Option<String>,
        image: String,
        /// What the image's reprove must say that it is.
        version: String,
    },
}

/// Opens sandboxes. Cheap to make and to clone.
#[derive(Clone, Debug)]
pub struct Sandboxes {
    engine: Engine,
    program: PathBuf,
}

impl Sandboxes {
    /// Sandboxes whose workers are the running program.
    pub fn new(engine: Engine) -> Result<Self> {
        let program = std::env::current_exe().into_diagnostic().wrap_err("cannot find reprove's own program")?;
        Ok(Self::with_program(engine, program))
    }

    /// Sandboxes whose workers are the given `reprove` binary.
    pub fn with_program(engine: Engine, program: PathBuf) -> Self {
        Self { engine, program }
    }

    /// A fresh, empty sandbox. Everything in it ends when it is dropped, or when reprove ends.
    pub fn open(&self, spec: Spec) -> Result<Sandbox> {
        let backend: Box<dyn workspace::Backend> = match &self.engine {
            #[cfg(target_os = "linux")]
            Engine::Bubblewrap => Box::new(linux::bubblewrap::start(&self.program, &spec)?),
            #[cfg(target_os = "linux")]
            Engine::Container => Box::new(linux::contained::start(&self.program, &spec)?),
            #[cfg(not(target_os = "linux"))]
            Engine::Bubblewrap | Engine::Container => {
                let help = "set REPROVE_SANDBOX=docker";
                return Err(miette::miette!(code = "no_sandbox", help = help, "that kind of sandbox needs Linux"));
            }
            Engine::Docker { host, image, version } => Box::new(docker::start(host.as_deref(), image, version, &spec)?),
        };
        Ok(Sandbox::new(backend, spec.limits, None))
    }

    /// As [`Self::open`], for parsers. Where no sandbox can start, this gives a limited child
    /// process that runs reprove's own workers only, and [`Sandbox::limitation`] says so.
    pub fn open_for_reading(&self, spec: Spec) -> Result<Sandbox> {
        let limits = spec.limits;
        self.open(spec).or_else(|error| {
            // There the child would share a user with the server, and could read its token.
            if self.engine == Engine::Container {
                return Err(error);
            }
            let backend = unconfined::Unconfined::new(&self.program, limits)?;
            let limitation = format!("Read in a limited child process, not in a sandbox: {error}");
            Ok(Sandbox::new(Box::new(backend), limits, Some(limitation)))
        })
    }
}

/// The entry of `reprove __worker sandbox ARGS…`: this crate's half inside the boundary.
pub fn worker(args: &[String]) -> ExitCode {
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    #[cfg(target_os = "linux")]
    let control = || std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned().map(Into::into);
    exit_code(match args[..] {
        #[cfg(target_os = "linux")]
        ["init"] => control().and_then(|control| linux::init::serve(control, None)),
        #[cfg(target_os = "linux")]
        ["contain"] => control().and_then(linux::contained::domain::serve),
        _ => files::serve(&args),
    })
}

/// The entry of `reprove __worker container`: process 1 under [`Engine::Docker`].
#[cfg(target_os = "linux")]
pub fn container_worker(version: &str) -> ExitCode {
    exit_code(linux::relay::serve(version))
}

/// Ends a worker. The host reads its stderr when it fails.
pub fn exit_code(done: std::io::Result<()>) -> ExitCode {
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
