//! What a sandbox holds and how much it may use.

use std::io;
use std::path::PathBuf;

use nix::sys::resource::{Resource, setrlimit};
use serde::{Deserialize, Serialize};

pub(crate) const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// The parts of /etc that programs need in order to start. The rest describes the host.
pub(crate) const SETTINGS: [&str; 9] = [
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
pub(crate) const NETWORK_SETTINGS: [&str; 4] =
    ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs"];

/// How a sandbox is set up. The default has a read-only system, an empty workspace and no network.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub limits: Limits,
    /// Only the user grants this.
    pub network: bool,
    pub toolchains: Vec<Toolchain>,
    /// System files that read as empty inside, or in a container not at all. Paths that the system lacks are passed over.
    pub hidden: Vec<String>,
}

/// Time is limited for each command: see [`crate::Command::timeout`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// For one process, and for all of them together.
    pub memory_bytes: u64,
    /// Threads count.
    pub processes: u64,
    /// For each of the workspace and `/tmp`.
    pub scratch_bytes: u64,
    /// For each of stdout and stderr of one `run`.
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 4 << 30, processes: 256, scratch_bytes: 2 << 30, output_bytes: 16 << 20 }
    }
}

impl Limits {
    /// Binds the calling process and its descendants. Safe to call between `fork` and `exec`.
    pub(crate) fn bind_memory(&self) -> io::Result<()> {
        // Not RLIMIT_AS: V8 and the JVM reserve far more address space than they use.
        setrlimit(Resource::RLIMIT_DATA, self.memory_bytes, self.memory_bytes)?;
        Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)
    }
}

/// A compiler installed outside the system's folders. It is shown read-only as
/// `/toolchain/NAME`, with its `bin` on `PATH`.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub name: String,
    pub folder: PathBuf,
}

impl Toolchain {
    /// The user's Rust toolchain, unless there is none or it is part of the system.
    pub fn rust() -> Option<Self> {
        // From `/`, so that no rust-toolchain.toml in a studied folder picks the program.
        let asked = std::process::Command::new("rustc").args(["--print", "sysroot"]).current_dir("/").output().ok()?;
        let folder = PathBuf::from(String::from_utf8(asked.stdout).ok()?.trim());
        (asked.status.success() && !folder.starts_with("/usr/lib") && folder.as_os_str() != "/usr")
            .then(|| Self { name: "rust".into(), folder })
    }

    pub(crate) fn place(&self) -> String {
        format!("/toolchain/{}", self.name)
    }
}

impl Spec {
    /// The whole environment of a process inside, before its command adds to it.
    pub(crate) fn environment(&self) -> Vec<(String, String)> {
        let toolchains: String = self.toolchains.iter().map(|toolchain| toolchain.place() + "/bin:").collect();
        vec![
            ("PATH".into(), format!("{toolchains}/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")),
            ("HOME".into(), crate::WORK.into()),
            ("LANG".into(), "C.UTF-8".into()),
        ]
    }
}
