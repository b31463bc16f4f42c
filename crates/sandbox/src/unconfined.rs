//! The stand-in where no sandbox can start: reprove's own workers as limited child processes.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use tempfile::TempDir;

use crate::process::Control;
use crate::workspace::Backend;
use crate::{Command, Exit, Handle, Limits, Process};

pub(crate) struct Unconfined {
    program: PathBuf,
    /// Only Linux limits the memory of a child.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    limits: Limits,
    folder: TempDir,
    children: Mutex<Vec<Weak<Worker>>>,
}

impl Unconfined {
    pub(crate) fn new(program: &Path, limits: Limits) -> Result<Self> {
        let folder = TempDir::with_prefix("reprove-").into_diagnostic().wrap_err("cannot make a scratch folder")?;
        Ok(Self { program: program.into(), limits, folder, children: Mutex::default() })
    }
}

impl Backend for Unconfined {
    fn spawn(&self, command: &Command) -> Result<Process> {
        if let Some(program) = &command.program {
            return Err(miette!(code = "no_sandbox", "{program} is not run, because there is no sandbox"));
        }
        let mut child = std::process::Command::new(&self.program);
        child.args(&command.args).env_clear().envs(["TMPDIR", "TMP"].map(|name| (name, self.folder.path())));
        child.envs(host::NEEDED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        child.envs(command.env.clone());
        child.current_dir(&self.folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(target_os = "linux")]
        {
            let limits = self.limits;
            // SAFETY: the closure makes system calls only, and allocates nothing.
            unsafe { std::os::unix::process::CommandExt::pre_exec(&mut child, move || limits.bind_memory()) };
        }
        let mut child = child.spawn().into_diagnostic().wrap_err("cannot start reprove's worker")?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three streams are piped")
        };
        let worker = Arc::new(Worker(Mutex::new(child)));
        self.children.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&worker));
        Ok(Process {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            handle: Handle(worker),
        })
    }
}

impl Drop for Unconfined {
    fn drop(&mut self) {
        let children = self.children.get_mut().unwrap_or_else(PoisonError::into_inner);
        for worker in children.iter().filter_map(Weak::upgrade) {
            worker.kill();
        }
    }
}

struct Worker(Mutex<Child>);

impl Control for Worker {
    fn kill(&self) {
        let mut child = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        let _ = child.wait();
    }

    fn wait(&self) -> Exit {
        // Polled, because a blocking wait would hold the lock that `kill` needs.
        loop {
            let status = self.0.lock().unwrap_or_else(PoisonError::into_inner).try_wait();
            match status {
                Ok(Some(status)) => {
                    #[cfg(unix)]
                    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
                        return Exit::Signal(signal);
                    }
                    return status.code().map_or(Exit::KILLED, Exit::Code);
                }
                Ok(None) => std::thread::sleep(Duration::from_millis(2)),
                Err(_) => return Exit::KILLED,
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
