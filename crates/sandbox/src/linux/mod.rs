//! What only Linux has: two of the back ends, and process 1 of every sandbox.

pub(crate) mod bubblewrap;
pub(crate) mod contained;
pub(crate) mod init;
mod jobs;
pub(crate) mod relay;

use std::io;

use nix::sys::resource::{Resource, setrlimit};

use crate::Limits;

impl Limits {
    /// Binds the calling process and its descendants. Safe to call between `fork` and `exec`.
    pub(crate) fn bind_memory(&self) -> io::Result<()> {
        // Not RLIMIT_AS: V8 and the JVM reserve far more address space than they use.
        setrlimit(Resource::RLIMIT_DATA, self.memory_bytes, self.memory_bytes)?;
        Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)
    }
}
