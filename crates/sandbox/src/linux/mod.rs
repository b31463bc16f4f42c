//! What only Linux has: two of the back ends, and process 1 of every sandbox.

pub(crate) mod bubblewrap;
pub(crate) mod contained;
pub(crate) mod init;
mod jobs;
pub(crate) mod relay;

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::Limits;

impl Limits {
    /// Binds the calling process and its descendants. Safe to call between `fork` and `exec`.
    pub(crate) fn bind_memory(&self) -> io::Result<()> {
        // Not RLIMIT_AS: V8 and the JVM reserve far more address space than they use.
        // It makes a runaway allocation fail at once. Shared memory gets past it, so what binds is `init`'s count.
        let (_, most) = getrlimit(Resource::RLIMIT_DATA)?;
        setrlimit(Resource::RLIMIT_DATA, self.memory_bytes.min(most), most)?;
        Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)
    }
}

/// Lets a worker and its children reserve terabytes, as a sanitizer does. What they use still counts.
pub fn allow_reserving() -> io::Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_DATA)?;
    Ok(setrlimit(Resource::RLIMIT_DATA, most, most)?)
}
