//! A program to start inside a sandbox.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A command line, with the workspace as its folder and a fixed, small environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    /// `None` is reprove's own binary.
    pub(crate) program: Option<String>,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) timeout: Duration,
}

impl Command {
    /// A program found on the sandbox's `PATH`, or by its path inside.
    pub fn new(program: impl Into<String>) -> Self {
        Self::of(Some(program.into()))
    }

    /// A script for `sh -c`.
    pub fn shell(script: impl Into<String>) -> Self {
        Self::new("sh").arg("-c").arg(script)
    }

    /// `reprove __worker NAME`.
    pub fn worker(name: &str) -> Self {
        Self::of(None).arg("__worker").arg(name)
    }

    fn of(program: Option<String>) -> Self {
        Self { program, args: Vec::new(), env: Vec::new(), timeout: Duration::from_secs(120) }
    }

    #[must_use]
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// How long [`crate::Sandbox::run`] waits; two minutes unless set. A spawned process has no
    /// deadline until its owner sets one with [`crate::Handle::within`].
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(crate) fn name(&self) -> &str {
        self.program.as_deref().unwrap_or("reprove's worker")
    }
}
