//! What a sandbox holds and how much it may use.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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
    /// The whole environment of a process inside, before its command adds to it. `more` goes last on its `PATH`.
    pub(crate) fn environment(&self, more: &[String]) -> Vec<(String, String)> {
        let mut path: Vec<String> = self.toolchains.iter().map(|toolchain| toolchain.place() + "/bin").collect();
        path.push("/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin".into());
        path.extend_from_slice(more);
        vec![("PATH".into(), path.join(":")), ("HOME".into(), crate::WORK.into()), ("LANG".into(), "C.UTF-8".into())]
    }
}
