//! What only Linux has: two of the back ends, and process 1 of every sandbox.

pub(crate) mod bubblewrap;
pub(crate) mod contained;
pub(crate) mod init;
mod jobs;
pub(crate) mod relay;

use std::io;

use nix::sys::resource::{Resource, setrlimit};

use crate::Limits;

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// The parts of /etc that programs need in order to start. The rest describes the host.
const SETTINGS: [&str; 9] = [
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/fonts",
    "/etc/X11/app-defaults",
    "/etc/java-17-openjdk/security",
    "/etc/java-21-openjdk/security",
    "/etc/java-25-openjdk/security",
];
const NETWORK_SETTINGS: [&str; 4] = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs"];

impl Limits {
    /// Binds the calling process and its descendants. Safe to call between `fork` and `exec`.
    pub(crate) fn bind_memory(&self) -> io::Result<()> {
        // Not RLIMIT_AS: V8 and the JVM reserve far more address space than they use.
        setrlimit(Resource::RLIMIT_DATA, self.memory_bytes, self.memory_bytes)?;
        Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)
    }
}
